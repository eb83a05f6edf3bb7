"""Loops run with their own branch at their own offset, or say what ran in its place."""

import pytest

import roofbench as rb

RAN = ("ok", "noisy")

pytestmark = pytest.mark.usefixtures("assembler")


def loop_of(text):
    return rb.assemble(f".intel_syntax noprefix\n{text}")[0]


@pytest.mark.parametrize(
    "ending",
    [
        "add rax, 1; cmp rdi, rax; jne 1b",
        "add rax, 32; cmp rax, rdi; jb 1b",
        "inc eax; cmp eax, edi; jle 1b",
        "sub rax, 1; cmp rdi, rax; jl 1b",
        "add rax, 4; cmp rax, 4096; jne 1b",
        "dec rdi; jnz 1b",
        "sub edi, 8; jge 1b",
        "sub rdi, 1; jnc 1b",
        "add rdi, 16; jnc 1b",
        "sub rdi, 1; jns 1b",
        "mov rdx, rax; lea rax, [rax + 1]; cmp rdi, rdx; jne 1b",
        "add rax, r8; cmp rax, rdi; lea r9, [r9 + 1]; jne 1b",
        "sub rdi, 1; test rdi, rdi; {disp32} jg 1b",
    ],
)
def test_a_loop_keeps_its_branch_and_runs_exactly_as_often_as_it_says(quickly, unless_zero, ending):
    # It counts its iterations in memory, and faults in the eleventh.
    count = "inc qword ptr [rbx]; xor esi, esi; cmp qword ptr [rbx], 10; setg sil; " + unless_zero("esi")
    loop = loop_of(f"1: {count}; {ending}")
    timing = quickly(loop, unroll=(3, 10), memory_fill=0)
    assert (timing.status in RAN, timing.conditions.loop_branch) == (True, "own")
    assert "branch_dropped" not in timing.flags
    assert quickly(loop, unroll=(3, 11), memory_fill=0).status == "fault"
    assert quickly(loop_of(f"1: add ecx, [rsi]; {ending}")).conditions.loop_branch == "own"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1: mov rax, [rax]; test rax, rax; jne 1b", {}),
        ("1: add rax, 1; cmp rax, [rsp]; jne 1b", {}),
        ("1: shr rax, 1; jnz 1b", {}),
        ("1: add rax, 1; cmp rax, rdi; je 1b", {}),
        ("1: add rax, 1; cmp rax, 5; jb 1b", {}),
        ("1: add rax, 1; loop 1b", {}),
        ("1: dec rdi; jnz 1b", {"registers": {"rdi": 5}}),
    ],
)
def test_a_loop_whose_trip_count_cannot_be_set_says_that_a_counter_ran(quickly, text, options):
    timing = quickly(loop_of(text), **options)
    assert (timing.status in RAN, timing.conditions.loop_branch) == (True, "counter")
    assert "branch_dropped" in timing.flags


def test_a_counter_that_is_an_index_still_shrinks_to_fit_l1(quickly):
    timing = quickly(loop_of("1: add ecx, [rsi + rax]; add rax, 192; jnz 1b"))
    assert (timing.conditions.loop_branch, timing.conditions.unroll) == ("own", (192, 384))
    assert "cache_misses" not in timing.flags


def test_hex_that_ends_in_a_comparison_gets_the_branch_that_it_suggests(timing_host):
    prefix_sum, chain = rb.time_blocks(["030c82890c8648ffc04839c7", "480fafc0"], mode="loop")
    assert (prefix_sum.conditions.loop_branch, chain.conditions.loop_branch) == ("assumed", "counter")
    if prefix_sum.status == "ok" and not prefix_sum.flags:
        assert 0.95 < prefix_sum.cycles < 2.1


@pytest.mark.parametrize("offset", [0, 16, 49, 63])
def test_a_loop_runs_at_its_own_offset_in_a_line(quickly, offset):
    loop = loop_of(f".fill {offset}, 1, 0x90; 1: add rax, 1; cmp rdi, rax; jne 1b")
    assert (loop.line_offset, loop.closing_branch) == (offset, "75f7")
    assert quickly(loop).conditions.line_offset == offset


def test_an_objects_loop_is_flagged_if_the_linker_could_move_it_across_a_line():
    def flags(alignment, nops):
        head = f".p2align {alignment}; .type f, @function; f: 1: .nops {nops}"
        return loop_of(f"{head}; dec rdi; jnz 1b; ret; .size f, . - f").flags

    assert ["alignment_assumed" in each for each in (flags(4, 30), flags(6, 30), flags(4, 4))] == [
        True,
        False,
        False,
    ]


def test_a_large_block_runs_as_one_copy_and_is_flagged_beyond_any_op_cache(quickly):
    large, huge = quickly("4989c0" * 600), quickly("4989c0" * 10_000)
    assert (large.conditions.mode, large.conditions.loop_branch, large.conditions.unroll) == (
        "unroll",
        "counter",
        (4, 12),
    )
    assert "op_cache_misses" in huge.flags
    assert "op_cache_misses" not in quickly("4989c0" * 150).flags
