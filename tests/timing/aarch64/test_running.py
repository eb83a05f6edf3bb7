"""No test here depends on a speed. What a block saw is told by blocks that fault unless it was right."""

import json
import platform
import random
import struct
from pathlib import Path

import pytest

import roofbench as rb
from roofbench._code.aarch64.scalable import vector_length
from roofbench._code.aarch64.statement import parse

pytestmark = [
    pytest.mark.skipif(platform.machine() != "aarch64", reason="its blocks are AArch64 code"),
    pytest.mark.usefixtures("timing_host"),
]
RAN = ("ok", "noisy")
QUICKLY = ("--budget", "0.002")
KERNELS = Path(__file__).parents[1] / "sources/kernels.c", Path(__file__).parent / "kernels.c"


def unless_equal(first, second):
    """Reads address zero unless they are equal."""
    return f"\ncmp {first}, {second}; mov x15, 0x300000; csel x15, x15, xzr, eq; ldr x15, [x15];"


@pytest.fixture
def run(quickly, gnu_as):
    return lambda text, **options: quickly(*rb.assemble(text), **options)


def test_a_result_says_how_it_came_about(quickly):
    timing = quickly("00 7C 00 9B")
    assert (timing.hex, timing.pages, timing.flags, timing.status in RAN) == ("007c009b", 0, (), True)
    assert timing.cycles > 0
    assert (timing.conditions.clock, timing.conditions.start_values[:5]) == ("cntvct", "x0=0x")


@pytest.mark.parametrize("options", [{}, {"mode": "loop"}, {"memory": "bhive"}])
@pytest.mark.parametrize(
    "text",
    [
        "ldr x0, [x0]",
        "stp x29, x30, [sp, -32]!; mov x29, sp",
        "ldp x29, x30, [sp], 32",
        "mov sp, x0; mov x30, xzr",
        "udiv x0, x1, xzr",
        "adrp x0, v; ldr x1, [x0, :lo12:v]; add x1, x1, 1; str x1, [x0, :lo12:v]",
        "adrp x0, :got:v; ldr x0, [x0, :got_lo12:v]; ldr x0, [x0]",
        "adr x0, .; str x1, [x0, x2]",
        "mrs x0, tpidr_el0; ldr x1, [x0, 16]; ldr x1, [x1]",
        "ld4 {v0.4s-v3.4s}, [x0], x2; st1 {v0.s}[1], [x1], 4",
        "ldaxr x0, [x1]; stlxr w2, x0, [x1]; dmb ish",
        "dc zva, x0; prfm pldl1keep, [x1]",
        "ldr w0, [x1]; ldr x2, [x3, w0, sxtw 3]",
    ],
)
def test_awkward_blocks_run(run, text, options):
    timing = run(text, **options)
    assert (timing.status in RAN, "reloaded" in timing.flags) == (True, False), timing.detail


@pytest.mark.parametrize(
    ("text", "status", "detail"),
    [
        ("mov x0, 0; ldr x0, [x0]", "fault", "`ldr x0, [x0]` at byte 4 touched 0x0"),
        ("mov x0, 0x300000; add x0, x0, 15; ldaxr x1, [x0]", "fault", "its address is misaligned"),
        ("nop; brk 1", "fault", "`brk #1` at byte 4 trapped"),
        ("nop; udf 0", "illegal", "at byte 4 is an illegal instruction"),
        ("mrs x0, sctlr_el1", "illegal", "not open to programs"),
        ("svc 0", "rejected", "system call"),
    ],
)
def test_a_failure_names_the_instruction_and_the_cause(run, text, status, detail):
    timing = run(text)
    assert (timing.status, detail in timing.detail) == (status, True), timing.detail


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("ldr q0, [x1], 16; str q0, [x2], 16", ()),
        ("ldr q0, [x1, 56]", ("misaligned",)),
        ("str x0, [x1]; ldr x0, [x1]", ("store_forwarding",)),
    ],
)
def test_flags(run, text, flags):
    assert run(text).flags == flags


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("mov x0, x30", {"registers": {"lr": 77}}),
        ("sub x0, sp, 3", {"registers": {"sp": 80}}),
        ("mov x0, v31.d[1]", {"registers": {"v31": 77 << 64}}),
        ("ldr x0, [x1]", {"memory_fill": 77}),
        ("mov x1, 0x200000; ldr x0, [x1, 8]", {"memory_values": {0x200008: 77}}),
    ],
)
def test_the_block_sees_the_users_values(run, text, options):
    assert run(text + unless_equal("x0", 77), **options).status in RAN
    assert run(text + unless_equal("x0", 77)).status == "fault"


@pytest.mark.parametrize(
    "load", ["ldr d0, near", "adr x0, near; ldr d0, [x0]", "adrp x0, far; ldr d0, [x0, :lo12:far]"]
)
def test_constants_hold_their_values(run, load):
    def check(expected):
        (bits,) = struct.unpack("<Q", struct.pack("<d", expected))
        data = "ret; near: .double 2.5; .section .rodata; .balign 8; .double 0; far: .double 2.5"
        return run(f"{load}; fmov x0, d0; ldr x1, ={bits}" + unless_equal("x0", "x1") + data).status

    assert (check(2.5) in RAN, check(3.5)) == (True, "fault")


def test_loop_mode_leaves_every_register_to_the_block(run):
    names = [f"x{number}" for number in range(31) if number != 15]
    for used in names, names[:-1]:
        text = "".join(unless_equal(name, 7) for name in used)
        timing = run(text, mode="loop", registers=dict.fromkeys(used, 7), unroll=(5, 19))
        assert timing.status in RAN, timing.detail


def test_floating_point_inputs_are_normal_numbers(run):
    text = "ldp x1, x2, [sp]; ldr d1, [x2]; fadd d0, d0, d1; fmov x0, d1; lsr x0, x0, 52"
    timing = run(text + unless_equal("x0", 0x3FF))
    assert (timing.status in RAN, timing.conditions.start) == (True, "separate")


def test_no_mode_reaches_the_next_block(run):
    assert run("mov x0, 0xc00000; msr fpcr, x0; msr tpidr_el0, xzr", workers=1).status in RAN
    witness = "mrs x0, fpcr; and x0, x0, 0xc00000; mrs x1, tpidr_el0; ldr x1, [x1]"
    assert run(witness + unless_equal("x0", 0), workers=1).status in RAN


def test_sve_runs_with_every_lane_or_is_named_as_missing(run):
    text = "ld1b z0.b, p0/z, [x1, x3]; cntp x0, p0, p0.b; incb x3; whilelo p0.b, x3, x2"
    timing = run(text + unless_equal("x0", vector_length() or 0))
    assert timing.status in RAN if vector_length() else "needs SVE" in timing.detail


def test_only_hex_is_suspected_of_the_wrong_byte_order(run, quickly):
    assembled = run("ldnp x10, x19, [x6, -512]")
    assert (assembled.flags, quickly(assembled.hex).flags) == ((), ("byte_order",))


def test_a_block_at_the_size_limit_runs(quickly, sample):
    assert quickly(sample.load * 8192).status in RAN


def test_random_instructions_each_get_a_row(sample):
    draw = random.Random(1)
    words = [
        word.to_bytes(4, "little") for word in (draw.getrandbits(32) for _ in range(1500)) if parse(word)
    ]
    timings = rb.time_blocks([*words, sample.nop], budget=1e-6)
    assert (len(timings), timings[-1].status in RAN) == (len(words) + 1, True)
    assert not [
        timing for timing in timings if "killed" in timing.detail or "after the block" in timing.detail
    ]


@pytest.mark.parametrize("options", ["-O0 -c", "-O3 -shared -fPIC"])
@pytest.mark.parametrize("source", KERNELS, ids=["portable", "neon"])
def test_compiled_functions_run_and_take_their_place_on_the_roofline(
    cli, compiled, tmp_path, options, source
):
    model = rb.RooflineModel(
        "core", {"fp64": 1e12, "fp32": 2e12}, {"l1": 1e12}, metadata={"clock_hertz": 1e9}
    )
    model.save(tmp_path / "core.json")
    path = compiled("k", options, source)
    done = cli("time", "-i", path, "--symbol", "*", "-m", tmp_path / "core.json", "--json", *QUICKLY)
    rows = json.loads(done.stdout)["rows"]
    assert all(row["status"] in RAN for row in rows), [row["detail"] for row in rows]
    assert (rows[0]["mode"], rows[0]["flops"] > 0, rows[0]["efficiency"] > 0) == ("loop", True, True)


def test_the_command_takes_arms_options(cli):
    options = "--register x1=0x200000 --memory-value 0x200000=7 --memory-fill -1 --clock cntvct --json"
    (row,) = json.loads(cli("time", "200040f9", *options.split(), *QUICKLY).stdout)["rows"]
    assert row["start_values"] == "x1=0x200000 memory=0xffffffffffffffff [0x200000:0x200008]=0x7"
    shown = cli("time", "007c009b", "9b007c00", *QUICKLY).stdout
    assert "mul x0, x0, x0" in shown
    assert "memory order" in shown
