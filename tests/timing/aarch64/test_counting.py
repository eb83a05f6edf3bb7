import pytest

import roofbench as rb
from roofbench._blocks.placement import CoreRoof
from roofbench._blocks.rows import to_row
from roofbench._report.timing_text import print_timing

SAXPY = "ldr q1, [x1, x3]; ldr q0, [x2, x3]; fmla v0.4s, v1.4s, v2.4s; str q0, [x2, x3]; add x3, x3, 16"
DOT = "ldr d1, [x1], 8; ldr d2, [x2], 8; fmadd d0, d1, d2, d0; subs x0, x0, 1"
SVE_SAXPY = (
    "ld1w z1.s, p0/z, [x1, x3, lsl 2]; ld1w z2.s, p0/z, [x2, x3, lsl 2]; fmad z1.s, p1/m, z0.s, z2.s;"
    "st1w z1.s, p0, [x2, x3, lsl 2]; incw x3; whilelo p0.s, x3, x0"
)


def accumulators(count):
    return ";".join(f"fmla v{number}.2d, v30.2d, v31.d[1]" for number in range(count))


@pytest.mark.parametrize(
    ("text", "flops", "loaded", "stored"),
    [
        (SAXPY, {"fp32": 8}, 32, 16),
        (DOT, {"fp64": 2}, 16, 0),
        (
            "fadd h0, h1, h2; fnmul s0, s1, s2; fsqrt d0, d1; fnmsub d0, d1, d2, d3",
            {"fp16": 1, "fp32": 1, "fp64": 3},
            0,
            0,
        ),
        ("fmul v0.2s, v1.2s, v2.s[3]; fmls v0.8h, v1.8h, v2.h[7]", {"fp32": 2, "fp16": 16}, 0, 0),
        (
            "fmla d0, d1, v2.d[1]; fdiv v0.2d, v1.2d, v2.2d; fcmla v0.4s, v1.4s, v2.4s, 90",
            {"fp64": 4, "fp32": 8},
            0,
            0,
        ),
        (
            "faddp v0.4s, v1.4s, v2.4s; faddp d0, v1.2d; fmaxv h0, v1.8h",
            {"fp32": 4, "fp64": 1, "fp16": 7},
            0,
            0,
        ),
        ("fmlal v0.4s, v1.4h, v2.4h; fmlsl2 v0.2s, v1.2h, v2.h[1]", {"fp16": 12}, 0, 0),
        ("bfdot v0.4s, v1.8h, v2.8h; bfdot v0.2s, v1.4h, v2.2h[1]", {"bf16": 24}, 0, 0),
        ("bfmmla v0.4s, v1.8h, v2.8h; bfmlalt v0.4s, v1.8h, v2.8h", {"bf16": 40}, 0, 0),
        ("fmov d0, 1.0; fneg d0, d1; fcmp d0, d1; fcvt s0, d1; frintn d0, d1; scvtf d0, x0", {}, 0, 0),
        ("sdot v0.4s, v1.16b, v2.16b; mla v0.4s, v1.4s, v2.4s; madd x0, x1, x2, x3", {}, 0, 0),
        ("ldrb w0, [x1]; ldrsh x0, [x1]; ldrsw x0, [x1]; ldur h0, [x1, -1]; strh wzr, [x1]", {}, 9, 2),
        ("ldp q0, q1, [x0], 32; ldpsw x1, x2, [x0]; stp w1, w2, [sp, -16]!; stnp d0, d1, [x0]", {}, 40, 24),
        ("ld4 {v0.4s-v3.4s}, [x0], 64; st3 {v0.8b-v2.8b}, [x1], x2; ld1 {v31.2d, v0.2d}, [x0]", {}, 96, 24),
        (
            "ld2 {v0.s, v1.s}[3], [x0]; st1 {v0.d}[1], [x0]; ld1r {v0.2d}, [x0]; ld4r {v0.8h-v3.8h}, [x0]",
            {},
            24,
            8,
        ),
        ("ldaddal x0, x1, [x2]; casb w0, w1, [x2]; stlxp w4, x0, x1, [x2]; ldr q0, .", {}, 25, 25),
        ("prfm pldl2keep, [x0]; prfm pldl1keep, .; adrp x0, .; dc civac, x0", {}, 0, 0),
        ("dc zva, x0", {}, None, None),
        ("cpyfp [x0]!, [x1]!, x2!; cpyfm [x0]!, [x1]!, x2!; cpyfe [x0]!, [x1]!, x2!", {}, None, None),
        ("fmopa za0.s, p0/m, p0/m, z0.s, z1.s", None, None, None),
        ("fadd d0, d0, d1; .inst 0xffffffff", None, None, None),
    ],
)
def test_work(isa, code, text, flops, loaded, stored):
    assert isa.decoded(code(text)).work[:3] == (flops, loaded, stored)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("fmla v0.2d, v1.2d, v2.2d; fnmsub d3, d1, d2, d3", "fma"),
        ("fmla v0.2d, v1.2d, v2.2d; fadd d3, d1, d2", "other"),
        ("mul x0, x1, x2", None),
    ],
)
def test_flop_kinds(isa, code, text, kind):
    assert isa.decoded(code(text)).work.flop_kind == kind


@pytest.mark.parametrize(
    ("text", "length", "flops", "loaded", "stored"),
    [
        (SVE_SAXPY, 16, {"fp32": 8}, 32, 16),
        (SVE_SAXPY, 64, {"fp32": 32}, 128, 64),
        (SVE_SAXPY, None, None, None, None),
        (
            "fadda d0, p0, d0, z1.d; faddv s0, p0, z1.s; bfmmla z0.s, z1.h, z2.h",
            32,
            {"fp64": 4, "fp32": 7, "bf16": 64},
            0,
            0,
        ),
        (
            "ld1sb z0.d, p0/z, [x0]; ld1rqw z0.s, p0/z, [x0]; st2d {z0.d, z1.d}, p0, [x0]; str p0, [x0]",
            32,
            {},
            20,
            68,
        ),
        ("ld1w z0.d, p0/z, [x0, z1.d, lsl 2]; ldr z0, [x0]", 32, {}, 48, 0),
        ("ld1rd z0.d, p0/z, [x0]; fadd d0, d1, d2; add z0.s, z1.s, z2.s", None, {"fp64": 1}, 8, 0),
    ],
)
def test_sve_counts_by_the_vector_length(isa, code, vector_length, text, length, flops, loaded, stored):
    vector_length(length)
    assert isa.decoded(code(text)).work[:3] == (flops, loaded, stored)


@pytest.mark.parametrize(
    ("text", "cycles", "dominates"),
    [
        (SAXPY, 0, False),
        (SVE_SAXPY, 0, False),
        ("ld1 {v0.4s}, [x0], x2; st1 {v0.4s}, [x1], 16; subs x3, x3, 4; stp x4, x5, [sp, -16]!", 0, False),
        ("movi v0.4s, 0; fmla v0.4s, v1.4s, v2.4s; cnt v3.8b, v4.8b; trn2 v5.4s, v6.4s, v7.4s", 0, False),
        ("ldr d0, [x0, 8]; fadd d0, d0, d1; str d0, [x0], 8", 0, False),
        (DOT, 4, True),
        ("ldr d0, [x0, -8]; fadd d0, d0, d1; str d0, [x0], 8", 7, True),
        ("ldp d0, d1, [sp]; fadd d1, d1, d2; str d1, [sp, 8]", 7, True),
        ("ldr x0, [x0]", 4, True),
        ("mul x0, x0, x1", 3, True),
        ("madd x0, x1, x2, x0", 1, True),
        ("madd x0, x0, x2, x1", 3, True),
        ("adcs x0, x1, x2; adcs x3, x1, x2", 2, True),
        ("mov v0.s[1], v1.s[0]; fmul v0.4s, v0.4s, v2.4s", 4, True),
        (accumulators(4), 4, True),
        (accumulators(16), 4, False),
    ],
)
def test_chains(isa, code, text, cycles, dominates):
    assert isa.decoded(code(text)).chain == (cycles, dominates)


@pytest.mark.parametrize(
    ("text", "cycles", "bound", "words"),
    [
        (SAXPY, 1.5, "memory", "bound by L1 bandwidth, at 100%"),
        (DOT, 2, "dependency", "fmadd d0, d1, d2, d0"),
        (accumulators(16), 8, "compute", "64 fp64 FLOPs, 8.00 per cycle"),
        (SVE_SAXPY, 2, None, "flags: flops_uncounted"),
    ],
)
def test_verdicts(code, vector_length, capsys, text, cycles, bound, words):
    vector_length(None)
    model = rb.RooflineModel("n1", {"fp64": 16e9, "fp32": 32e9}, {"l1": 64e9}, metadata={"clock_hertz": 2e9})
    timing = rb.BlockTiming(hex=code(text).hex(), status=rb.Status.OK, cycles=cycles, uncertainty=0)
    row = CoreRoof(model).place(to_row(timing))
    print_timing(row)
    assert (row.get("bound"), row["flops"] is None) == (bound, bound is None)
    assert words in capsys.readouterr().out
