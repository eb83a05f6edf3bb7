import random
import subprocess
import sys

import pytest
from msgspec.structs import astuple

import roofbench as rb
from roofbench._base.status import NotTimeableError
from roofbench._blocks.settings import Settings
from roofbench._blocks.starts import starts
from roofbench._code.hexcode import to_code
from roofbench._code.isa import interface
from roofbench._code.isa.native import decoded
from roofbench._native import core

READ, WRITE = core.ACCESS_READ, core.ACCESS_WRITE
MULTIPLY = "007c009b"  # mul x0, x0, x0


def refusal(isa, block):
    with pytest.raises(NotTimeableError) as caught:
        isa.check_order(isa.decoded(to_code(block)))
    return caught.value.status, caught.value.detail


def first_start(isa, code, **options):
    return next(starts(isa.decoded(code).block, Settings(**options)))


def test_text(isa, code):
    listing = isa.decoded(code("1: mul x0, x0, x0; ldr d0, 1b; nop; .inst 0xffffffff")).listing
    assert listing == [(0, "mul x0, x0, x0"), (4, "ldr d0, .-0x4"), (8, "nop"), (12, ".inst 0xffffffff")]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ("b .|bl .|br x0|blr x1|ret|retaa|braa x0, x1|eret", "flow of control"),
        ("b.ne .|bc.eq .|cbz x0, .|cbnz w0, .|tbz x0, 40, .|tbnz w0, 1, .", "flow of control"),
        ("svc 0|hvc 0|smc 0", "system call"),
        ("smstart|smstop za|zero {za}|fmopa za0.s, p0/m, p0/m, z0.s, z1.s", "SME"),
    ],
)
def test_what_is_no_basic_block_is_rejected(isa, code, texts, cause):
    for text in texts.split("|"):
        status, detail = refusal(isa, code(f"add x0, x0, 1; {text}"))
        assert (status, cause in detail, "at byte 4" in detail) == ("rejected", True, True), text


def test_what_is_not_whole_instructions_is_invalid(isa):
    assert refusal(isa, MULTIPLY + "ffffffff") == ("invalid", "no known AArch64 instruction starts at byte 4")
    assert "byte 4 is cut off: this host runs AArch64" in refusal(isa, "4801d84801c3")[1]


@pytest.mark.parametrize("given", ["9b007c00", "0x9b007c00", "9b007c00 8b010000", "f9400001aa0103e0"])
def test_objdumps_words_are_caught_and_put_right(isa, given):
    words = bytes.fromhex(given.removeprefix("0x"))
    right = b"".join(words[start : start + 4][::-1] for start in range(0, len(words), 4))
    status, detail = refusal(isa, given)
    assert (status, "memory order" in detail, right.hex() in detail) == ("invalid", True, True)
    assert isa.check_order(isa.decoded(right)).flags == ()


def test_a_reversed_word_that_is_a_rare_instruction_is_flagged(isa, code):
    right = code("add x4, x4, x6")
    block = isa.check_order(isa.decoded(right[::-1]))
    assert (block.flags, right.hex() in block.advice) == (("byte_order",), True)
    assert isa.decoded(right[::-1]).block.flags == ()


@pytest.mark.parametrize(
    "given", ["00 7c 00 9b", "0x00, 0x7c, 0x00, 0x9b", r"\x00\x7c\x00\x9b", " 007C009B "]
)
def test_bytes_are_in_memory_order_however_they_are_written(given):
    assert to_code(given).hex() == MULTIPLY


def test_groups_that_make_sense_only_in_memory_order_are_taken_so():
    assert to_code(f"{MULTIPLY} {MULTIPLY}").hex() == 2 * MULTIPLY


@pytest.mark.parametrize(
    ("text", "operands"),
    [
        ("ldrsh x0, [x1, -6]!", [(1, -1, 1, -6, 2, READ)]),
        ("str w0, [sp], 16", [(31, -1, 1, 0, 4, WRITE)]),
        ("ldr d0, [x1, w2, sxtw 3]", [(1, 2, 8, 0, 8, READ | core.ACCESS_INDEX_SXTW)]),
        ("stp q0, q1, [x2, 32]", [(2, -1, 1, 32, 16, WRITE), (2, -1, 1, 48, 16, WRITE)]),
        ("ldaddal w0, w1, [x2]", [(2, -1, 1, 0, 4, READ | WRITE)]),
        ("prfm pldl1keep, [x3, 64]", [(3, -1, 1, 64, 1, 0)]),
        ("ld1w z0.s, p0/z, [x1, 2, mul vl]", [(1, -1, 1, 64, 32, READ)]),
        ("adrp x0, .; add x0, x0, 32; ldr q0, [x0, 16]", [(-1, -1, 1, core.NEAR_DATA + 540720, 16, READ)]),
    ],
)
def test_memory_operands(isa, code, vector_length, text, operands):
    vector_length(32)
    assert [astuple(operand) for _, operand in isa.decoded(code(text)).block.accesses] == operands


@pytest.mark.parametrize(
    ("text", "pointers", "small"),
    [
        ("ldr s0, [x1, x3, lsl 2]; str s0, [x2, x3, lsl 2]; add x3, x3, 1", [1, 2], [3]),
        ("ld1 {v0.4s}, [x1], x4; st1 {v0.4s}, [x2], 16", [1, 2], [4]),
        ("ldr x0, [x1]; add x1, x1, x5", [1], [5]),
        ("madd x0, x2, x3, x1; ldr d0, [x0]", [1], [2, 3]),
        ("add x0, x2, w1, sxtw 3; ldr d0, [x0]", [2], [1]),
        ("ld1d z0.d, p0/z, [x1]; addvl x1, x1, 1; incd x8; whilelo p0.d, x8, x9", [1], [8]),
        ("sub x0, x2, x1; ldr d0, [x0]", [2], [1]),
        ("adrp x0, .; add x0, x1, x0; ldr d0, [x0]", [], [1]),
        ("mrs x0, tpidr_el0; ldr w2, [x1, x0]", [], [1]),
    ],
)
def test_pointers_get_regions_and_offsets_are_small(isa, code, text, pointers, small):
    registers = first_start(isa, code(text)).registers
    regions = {registers[number] >> 20 for number in pointers}
    assert len(regions) == len(pointers)
    assert all(region >= 0x100 for region in regions)
    assert all(0 < registers[number] < 512 for number in small)
    assert (len(registers), registers[31] % 16) == (32, 0)


def test_each_pointer_of_a_pair_gets_a_region(isa, code):
    start = first_start(isa, code("ldp x2, x3, [x1, 16]; ldr d0, [x2]; fadd d0, d0, d1; str d0, [x3]"))
    (first, _, source, _), (second, _, target, _) = start.fills
    assert (first, second) == (start.registers[1] + 16, start.registers[1] + 24)
    assert len({start.registers[1] >> 20, source >> 20, target >> 20}) == 3
    assert start.memory_word == start.vector_word
    assert start.vector_word >> 52 == 0x3FF


def test_relative_operands_share_data_only_if_they_name_one_address(isa, code):
    block = isa.decoded(
        code("ldr d0, 1f; ldr d1, 2f; ldr d2, 1f; adr x0, 1f; adrp x1, 1f; 1: nop; nop; 2:")
    ).block
    offsets, _, targets = zip(*block.relocations, strict=True)
    assert offsets == (0, 4, 8, 12, 16)
    assert (targets[0] == targets[2], len(set(targets))) == (True, 4)
    assert targets[3] % 4096 == targets[4] % 4096 == 0


def test_a_loop_counts_in_a_register_that_nothing_touches(isa, code):
    def free(text):
        return isa.decoded(code(text)).block.free_register

    assert [free(text) for text in ("nop", "paciasp", "stp x29, x30, [sp, -16]!")] == [30, 29, 28]
    assert free(";".join(f"cmp x{number}, 0" for number in range(31) if number != 17)) == 17
    assert free(";".join(f"mov x{number}, 0" for number in range(31))) == -1


def test_registers_are_set_by_arms_names(isa, code):
    given = {"X0": 5, "lr": 6, "sp": 0x10000, "v31": -1, "d2": 7}
    block = isa.decoded(code("add x0, x0, x30; fadd d0, d2, d31")).block
    start = next(starts(block, Settings(registers=given)))
    assert (start.registers[0], *start.registers[30:]) == (5, 6, 0x10000)
    assert start.vectors == {31: 2**128 - 1, 2: 7}
    assert start.describe(block).startswith("x0=0x5 x30=0x6 vectors=")
    for name in "rax", "w0", "x31", "z0":
        with pytest.raises(rb.InputError, match="x0 to x30, sp"):
            Settings(registers={name: 1})
    with pytest.raises(rb.InputError, match="fits 32 bits"):
        Settings(registers={"s0": 2**32})


def test_any_word_gives_a_block_or_a_refusal(isa):
    draw, blocks = random.Random(0), 0
    for _ in range(3000):
        word = draw.randbytes(4)
        isa.decoded(word).work, isa.decoded(word).chain, isa.locate(word + b"\0", 0x1000)
        try:
            assert list(starts(isa.decoded(word).block, Settings()))
            isa.fixed_loads(isa.decoded(word), 0x1000)
            blocks += 1
        except NotTimeableError:
            pass
    assert 500 < blocks < 1500


@pytest.mark.parametrize(
    ("package", "own", "other"), [("aarch64", "capstone", "iced_x86"), ("x86", "iced_x86", "capstone")]
)
def test_only_the_hosts_decoder_is_loaded(package, own, other):
    pytest.importorskip(own, reason=f"{own} has no build for this host")
    program = (
        "import sys, roofbench._cli, roofbench._blocks.scheduler, roofbench._code.sources.program\n"
        f"from roofbench._code.isa import native; native.PACKAGE = '{package}'\n"
        f"assert '{own}' not in sys.modules; native.native_isa()\n"
        f"assert '{own}' in sys.modules and '{other}' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_block_is_decoded_once_and_its_flag_is_not_shared(isa, code, monkeypatch):
    reversed_word, passes, split = code("add x4, x4, x6")[::-1], [], isa.split
    interface.short_blocks.cache_clear()
    monkeypatch.setitem(vars(isa), "split", lambda code: passes.append(code) or split(code))
    assert isa.check_order(decoded(reversed_word)).flags == ("byte_order",)
    assert decoded(reversed_word).block.flags == ()
    assert all(getattr(decoded(reversed_word), name) for name in ("work", "chain", "listing"))
    assert isa.fixed_loads(decoded(reversed_word), 0) == []
    assert passes == [reversed_word]
