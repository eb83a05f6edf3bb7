import pickle
import re
from pathlib import Path

import pytest

import roofbench as rb

RAN = ("ok", "noisy")
# Intel's family 6 models that have only small cores, from Bonnell to Darkmont, and the Xeon Phis.
ATOM_MODELS = {28, 38, 39, 53, 54, 55, 74, 76, 77, 87, 90, 92, 93, 95, 117, 122, 133, 134, 138, 150, 156}
ATOM_MODELS |= {175, 182, 190, 221}


@pytest.mark.usefixtures("x86_host")
def test_a_result_is_whole_immutable_and_picklable(quickly):
    timing = quickly("480F AF C0")
    assert (timing.hex, timing.pages, timing.flags) == ("480fafc0", 0, ())
    assert timing.status in RAN
    assert timing.cycles > 0
    assert timing.uncertainty > 0
    assert timing.conditions.clock in ("tsc", "counter")
    assert timing.conditions.unroll == (200, 800)
    assert timing.conditions.start_values.startswith("rax=0x")
    assert pickle.loads(pickle.dumps(timing)) == timing
    with pytest.raises(AttributeError):
        timing.cycles = 1


def has_slow_multiplier():
    """Atom-class cores, the Pentium 4 and AMD's cores before Zen take over 3 cycles. Others are unknown."""
    info = Path("/proc/cpuinfo").read_text()
    vendor, family, model = (
        re.search(rf"^{key}\s*: *(\w+)", info, re.MULTILINE)[1]
        for key in ("vendor_id", "cpu family", "model")
    )
    if vendor in ("AuthenticAMD", "HygonGenuine"):
        return int(family) < 0x17
    return vendor != "GenuineIntel" or family == "15" or (family == "6" and int(model) in ATOM_MODELS)


@pytest.mark.usefixtures("x86_host", "timing_host")
def test_a_chain_of_multiplies_reads_three_cycles():
    if has_slow_multiplier():
        pytest.skip("a 64-bit multiply is not known to take 3 cycles on this processor")
    timings = rb.time_blocks(["480fafc0"] * 5, budget=2)  # imul rax, rax
    assert all(timing.status in RAN for timing in timings)
    figures = [timing.cycles for timing in timings if timing.status == "ok"]
    if not figures:
        pytest.skip(f"no result was ok: {timings[0].detail}")
    assert figures == pytest.approx([3] * len(figures), rel=0.05)


def test_results_come_in_input_order_with_a_row_for_every_failure(timing_host, sample):
    blocks = [
        sample.nop,
        bytes.fromhex(sample.add),
        "zz",
        sample.illegal,
        sample.system_call,
        sample.faulting,
    ]
    blocks = [*blocks, "", None] * 20
    timings = rb.time_blocks(blocks, budget=0.01)
    statuses = ["ran" if timing.status in RAN else timing.status for timing in timings]
    assert statuses == ["ran", "ran", "invalid", "illegal", "rejected", "fault", "invalid", "invalid"] * 20
    assert [timing.hex for timing in timings[:4]] == [sample.nop, sample.add, "zz", sample.illegal]
    assert all((timing.cycles is not None) == (timing.status in RAN) for timing in timings)


def test_streaming_reads_only_a_bounded_way_ahead(timing_host):
    taken = []
    blocks = (taken.append(number) or "zz" for number in range(10**9))
    timings = rb.iter_block_timings(blocks)
    assert next(timings).status == "invalid"
    timings.close()
    assert len(taken) < 10_000


def test_an_error_in_the_input_loses_no_finished_result(timing_host):
    def blocks():
        yield "zz"
        raise KeyError

    timings = rb.iter_block_timings(blocks())
    assert next(timings).hex == "zz"
    with pytest.raises(KeyError):
        next(timings)


@pytest.mark.parametrize(
    "text",
    [
        "mov byte ptr [rip], al",
        "mulps xmm0, [rip + 3]; movaps xmm1, [rip + 0x101]",
        "lea rax, [rip + 64]; mov rbx, [rax + rcx*8]",
        "mov rax, fs:[0x28]",
        "mov rax, gs:[0x28]; mov gs:[0x30], rax",
        "push rax; push rbx",
        "pop rax; pop rsp",
        "xor esp, esp",
        "movsq",
        "std; movsq",
        "rep stosq",
        "mov ecx, 100; rep movsb",
        "leave",
        "xlatb",
        "movaps xmm2, [rcx - 0x74]; movaps [r9 + 8], xmm2",
        "bt [rbx], rax",
        "div rbx",
        "cdq; idiv dword ptr [rsi + 4]",
        "mov eax, [eax]",
        "mov rax, [rax]; mov rax, [rax + 8]; mov rax, [rax + 16]",
        "lock add [rdi], eax",
        "paddb mm0, [rax]; emms",
        "fxsave [rax]; fxrstor [rax]",
        "pushfq; popfq",
        "prefetcht0 [rax + 512]; add rax, 64",
        "rdtsc",
    ],
)
@pytest.mark.parametrize("options", [{}, {"memory": "bhive"}, {"mode": "loop"}])
def test_awkward_blocks_run(quickly, asm, text, options):
    timing = quickly(asm(text), **options)
    assert timing.status in RAN, timing.detail


@pytest.mark.parametrize(
    ("features", "text"),
    [
        (["avx2"], "vpcmpeqd ymm2, ymm2, ymm2; vpgatherdd ymm0, [rax + ymm1*4], ymm2"),
        (["fma"], "vfmadd231pd ymm15, ymm9, [rax]; vmulpd ymm8, ymm8, ymm1"),
        (["avx512f"], "vaddps zmm31{k1}, zmm17, [rax]; vmulps zmm8, zmm24, zmm3"),
    ],
)
def test_vector_blocks_run(quickly, asm, needs, features, text):
    needs(*features)
    assert quickly(asm(text)).status in RAN


@pytest.mark.parametrize(
    ("text", "status", "detail"),
    [
        ("nop; xor eax, eax; mov rbx, [rax + 8]", "fault", "`mov rbx, [rax+8]` at byte 3 touched 0x8"),
        (
            "mov rbx, [rsi]; mov [rdi], rbx; xor ecx, ecx; div ecx",
            "fault",
            "`div ecx` at byte 8 divided by zero",
        ),
        ("mov rax, 0x8000000000000000; mov rax, [rax]", "fault", "at byte 10 raised a protection fault"),
        ("mov rax, -4096; mov rax, [rax]", "fault", "0xfffffffffffff000"),
        ("nop; int3; nop", "fault", "`int3` at byte 1 trapped"),
        ("hlt", "fault", "`hlt`"),
        ("mov ecx, 0x7fffffff; rep stosq", "fault", "more than 1024 pages"),
        ("nop; ud2", "illegal", "`ud2` at byte 1"),
        ("nop; syscall", "rejected", "`syscall` at byte 1 makes a system call"),
        ("int 0x80", "rejected", "system call"),
        ("sysenter", "rejected", "system call"),
        ("1: jmp 1b", "rejected", "not a basic block"),
        ("call rax", "rejected", "not a basic block"),
        ("iretq", "rejected", "not a basic block"),
        (".byte 0x90, 0x48, 0x0f", "invalid", "at byte 1 is cut off"),
        (".byte 0x06, 0x90", "invalid", "starts at byte 0"),
        (".fill 32769, 1, 0x90", "rejected", "longer than 32768 bytes"),
    ],
)
def test_a_failure_names_the_instruction_and_the_cause(quickly, asm, text, status, detail):
    timing = quickly(asm(text))
    assert (timing.status, timing.cycles) == (status, None)
    assert detail in timing.detail


def test_missing_registers_are_blamed_on_their_instruction(quickly, asm):
    timing = quickly(asm("nop; vaddps zmm0, zmm0, zmm1"))
    if timing.status in RAN:
        pytest.skip("this processor has AVX-512")
    assert timing.status == "illegal"
    assert timing.detail.startswith("`vaddps zmm0, zmm0, zmm1` at byte 1 uses AVX or AVX-512")


@pytest.mark.usefixtures("x86_host")
def test_a_block_at_the_size_limit_runs(quickly):
    assert quickly("50" * 32768).status in RAN


@pytest.mark.usefixtures("x86_host")
def test_a_slow_block_times_out(quickly):
    timing = quickly("31c00fa2" * 8000, timeout=0.001, unroll=(50, 100))  # 800,000 cpuid a run
    assert (timing.status, timing.cycles) == ("timeout", None)
    assert quickly("90").status in RAN


STENCIL = (
    "movsd xmm0, [rsi + rax*8 - 8]; addsd xmm0, [rsi + rax*8 + 8]; movsd [rdi + rax*8], xmm0; add rax, 1"
)


@pytest.mark.parametrize(
    ("text", "options", "flags"),
    [
        (STENCIL, {}, set()),
        (STENCIL, {"memory": "bhive"}, {"aliasing"}),
        ("mov [rdi], eax; mov ebx, [rsi]", {"registers": {"rdi": 1 << 20, "rsi": 1 << 20}}, {"aliasing"}),
        ("mov rax, [rbx]; mov rcx, [rbx + 8]; mov edx, [rax]; mov [rcx], edx", {}, set()),
        ("mov [rdi], eax; mov ebx, [rdi + 4096]", {}, {"4k_aliasing"}),
        ("add [rdi], eax", {}, {"store_forwarding"}),
        ("mov rax, [rbx + 60]", {}, {"misaligned"}),
        ("mov rax, [rbx + 56]", {}, set()),
        ("mov rax, [rbx]; add rbx, 4096", {}, {"aliasing"}),
        ("mov rax, [rbx]; add rbx, 4096", {"unroll": (100, 200)}, {"aliasing", "cache_misses"}),
        ("mov rbx, [rax]; xor eax, eax", {}, {"reloaded"}),
        ("fld qword ptr [rax]; fmul st, st(1); fstp qword ptr [rbx]", {}, set()),
        ("lea rsi, [rip]; lea rdi, [rip]; mov ebx, [rsi + rax + 64]; mov [rdi + rax], ebx", {}, set()),
        ("mov rax, [rbx]; add rbx, 4096", {"memory_values": {1 << 20: 1}}, {"cache_misses"}),
        ("rep movsb", {}, {"reloaded"}),
        ("mov ecx, 8; rep movsb", {}, set()),
        ("fld1", {}, {"fp_assists"}),
    ],
)
def test_flags(quickly, asm, text, options, flags):
    timing = quickly(asm(text), **options)
    assert timing.status in RAN
    assert set(timing.flags) == flags


def test_pages_are_those_of_this_block_alone(quickly, asm):
    assert quickly(asm("mov eax, [rbx]; mov eax, [rcx]; mov eax, [rdx]")).pages == 3
    assert quickly(asm("mov eax, [rbx]")).pages == 1


def test_unrolling_shrinks_until_the_data_fits_l1(quickly, asm):
    assert quickly(asm("mov rax, [rbx]; add rbx, 64")).conditions.unroll == (96, 384)


def test_bhive_memory_is_one_value_on_one_physical_page(quickly, unless_zero, asm):
    sees_own_store = "mov ebx, 0x100000; mov dword ptr [rbx], 7; mov eax, [rbx + 8192]; sub eax, 7; "
    block = asm(sees_own_store + unless_zero("eax"))
    assert quickly(block, memory="bhive").status in RAN
    assert quickly(block).status == "fault"
    values = quickly(asm("mov rax, [rbx + rcx]"), memory="bhive").conditions.start_values
    assert values == "rcx=0x12345600 rbx=0x12345600 memory=0x12345600"


def test_other_start_values_are_tried_and_recorded(quickly, asm):
    timing = quickly(asm("mov rbx, rdx; shr rbx, 12; shl rbx, 12; shr rbx, 32; shl rbx, 32; mov ecx, [rbx]"))
    assert timing.status in RAN
    assert (timing.conditions.start, timing.conditions.start_values.split()[0]) == ("high", "rdx=0x100000000")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("lea rax, [r15 - 77]", {"registers": {"R15": 77}}),
        ("lea rax, [rsp + 1]", {"registers": {"%rsp": -1}}),
        ("movq rax, xmm9; sub rax, 5", {"registers": {"xmm9": 5}}),
        ("mov rax, [rbx]; sub rax, 9", {"memory_fill": 9}),
        ("mov rax, [0x200004]; sub rax, 3", {"memory_values": {0x200004: 3}}),
        ("mov rax, [0x201ff8]; sub rax, 3", {"memory_values": {range(0x200000, 0x203000): 3}}),
    ],
)
def test_the_block_sees_the_users_values(quickly, unless_zero, asm, text, options):
    block = asm(f"{text}; {unless_zero('rax')}")
    assert quickly(block, **options).status in RAN
    assert quickly(block).status == "fault"


@pytest.mark.parametrize("mode", ["unroll", "loop"])
def test_the_users_unroll_factors_run_exactly_and_memory_starts_afresh_each_run(
    quickly, unless_zero, asm, mode
):
    # Counts its copies in memory, and faults in the eleventh.
    block = asm("inc qword ptr [rbx]; xor eax, eax; cmp qword ptr [rbx], 10; setg al; " + unless_zero("eax"))
    timing = quickly(block, unroll=(3, 10), memory_fill=0, mode=mode)
    assert timing.status in RAN
    assert (timing.conditions.unroll, timing.conditions.mode) == ((3, 10), mode)
    assert "in copy 11" in quickly(block, unroll=(3, 11), memory_fill=0, mode=mode).detail


def test_loop_mode_leaves_every_register_to_the_block(quickly, unless_zero, asm):
    names = ["rax", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *(f"r{number}" for number in range(8, 16))]
    checks = "; ".join(f"{unless_zero(name)}" for name in names)
    timing = quickly(asm(checks), mode="loop", registers=dict.fromkeys(names, 0), unroll=(5, 19))
    assert timing.status in RAN, timing.detail


@pytest.mark.parametrize(
    ("text", "exponent"),
    [
        ("mulsd xmm0, xmm1; movq rax, xmm1; shr rax, 52", 0x3FF),
        ("mulss xmm0, xmm1; movd eax, xmm1; shr eax, 23", 0x7F),
        ("mov rdx, [rsp + 8]; movsd xmm1, [rdx]; addsd xmm0, xmm1; movq rax, xmm1; shr rax, 52", 0x3FF),
    ],
)
def test_floating_point_inputs_are_normal_numbers(quickly, unless_zero, asm, text, exponent):
    timing = quickly(asm(f"{text}; sub rax, {exponent}; {unless_zero('rax')}"))
    assert (timing.status in RAN, timing.conditions.start) == (True, "separate")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": 2}, "0.02 is 2%"),
        ({"tolerance": float("nan")}, "tolerance"),
        ({"mode": "Loop"}, "'unroll' or 'loop'"),
        ({"unroll": (200, 100)}, "the smaller first"),
        ({"unroll": 100}, "two whole numbers"),
        ({"registers": {"eax": 1}}, "cannot set the register 'eax'"),
        ({"registers": {"rax": 2**64}}, "fits 64 bits"),
        ({"memory": "bhive", "memory_values": {4096: 1}}, "share one page"),
        ({"workers": 0}, "workers"),
    ],
)
@pytest.mark.usefixtures("x86_host")
def test_bad_options_are_refused_before_any_block_is_read(timing_host, options, message):
    with pytest.raises(rb.InputError, match=message):
        rb.iter_block_timings(iter(pytest.fail, None), **options)


def test_one_block_is_not_taken_for_a_list_of_letters():
    with pytest.raises(rb.InputError, match="put it in a list"):
        rb.time_blocks("9090")


@pytest.mark.usefixtures("x86_host")
def test_real_blocks_get_figures(timing_host, corpus):
    blocks = (corpus / "blocks/applications-5000.hex").read_text().split()
    timings = rb.time_blocks(blocks, budget=1e-6)
    ran = [timing for timing in timings if timing.cycles is not None]
    assert [timing.hex for timing in timings] == blocks
    assert len(ran) >= 0.995 * len(blocks)
    assert sum("reloaded" not in timing.flags for timing in ran) >= 0.98 * len(blocks)
