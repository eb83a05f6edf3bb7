import json
from dataclasses import replace

import pytest

import roofbench as rb

pytest.importorskip("iced_x86", reason="the x86 decoder is installed only on x86-64 hosts")

from roofbench._base.status import NotTimeableError
from roofbench._blocks.placement import CoreRoof
from roofbench._blocks.rows import to_row
from roofbench._code.isa.native import decoded
from roofbench._report.timing_text import print_roof, print_timing

pytestmark = pytest.mark.usefixtures("assembler")
# Per cycle: 16 and 32 FLOPs, and 64 bytes.
MODEL = rb.RooflineModel("core", {"fp64": 32e9, "fp32": 64e9}, {"l1": 128e9}, metadata={"clock_hertz": 2e9})
SAXPY = "vmovups ymm1, [rsi+rax]; vfmadd213ps ymm1, ymm2, [rdi+rax]; vmovups [rdi+rax], ymm1; add rax, 32"
DOT = "movsd xmm1, [rsi+rax*8]; mulsd xmm1, [rdi+rax*8]; inc rax; addsd xmm0, xmm1; cmp rax, rdx"
TDPBF16PS = ".byte 0xc4, 0xe2, 0x42, 0x5c, 0xc6"


def accumulators(count):
    return ";".join(f"vfmadd231pd ymm{number}, ymm14, ymm15" for number in range(count))


def code(text):
    return bytes.fromhex(rb.assemble(text, syntax="intel")[0].hex)


@pytest.mark.parametrize(
    ("text", "flops", "loaded", "stored"),
    [
        (SAXPY, {"fp32": 16}, 64, 32),
        (DOT, {"fp64": 2}, 16, 0),
        ("vfnmsub231sd xmm0, xmm1, [rax]; vfmaddsub132ps xmm0, xmm1, xmm2", {"fp64": 2, "fp32": 8}, 8, 0),
        ("vfmaddpd ymm0, ymm1, ymm2, ymm3", {"fp64": 8}, 0, 0),
        ("vaddpd zmm0{k1}, zmm1, qword ptr [rax]{1to8}", {"fp64": 8}, 8, 0),
        ("sqrtps xmm0, xmm1; divss xmm0, xmm1; maxps xmm0, xmm1; haddps xmm0, xmm1", {"fp32": 13}, 0, 0),
        ("vdpps ymm0, ymm1, ymm2, 0xff; dppd xmm0, xmm1, 0x31", {"fp32": 14, "fp64": 3}, 0, 0),
        (".byte 0x62, 0xf5, 0x74, 0x48, 0x58, 0xc2  # vaddph zmm", {"fp16": 32}, 0, 0),
        ("vdpbf16ps zmm0, zmm1, zmm2", {"bf16": 64}, 0, 0),
        ("fld qword ptr [rax]; fmul dword ptr [rax]; faddp; fstp tbyte ptr [rax]", {"fp64": 2}, 12, 10),
        (
            "xorps xmm0, xmm1; cvtps2pd xmm0, xmm1; cmpltps xmm0, xmm1; pmaxsd xmm0, xmm1",
            {},
            0,
            0,
        ),
        ("lea rax, [rbx+8]; prefetcht0 [rax]; prefetchw [rax]; nop dword ptr [rax]; clflush [rax]", {}, 0, 0),
        ("add dword ptr [rax], 1; push rax; pop qword ptr [rbx]; movsw", {}, 14, 22),
        (
            "vbroadcastsd ymm0, [rax]; vpmovzxbd ymm0, qword ptr [rax]; vextractf128 [rax], ymm0, 1",
            {},
            16,
            16,
        ),
        ("vgatherdpd ymm0, [rax+xmm1*8], ymm2; vgatherqps xmm0, [rax+xmm1*4], xmm2", {}, 40, 0),
        ("vscatterdps [rax+zmm1*4]{k1}, zmm0", {}, 0, 64),
        ("rep movsb", {}, None, None),
        (TDPBF16PS, {"bf16": 16384}, 0, 0),
        (".byte 0xc4, 0xe2, 0x43, 0x5c, 0xc6  # tdpfp16ps", {"fp16": 16384}, 0, 0),
        (".byte 0xc4, 0xe2, 0x43, 0x5e, 0xc6  # tdpbssd", {}, 0, 0),
        (".byte 0xc4, 0xe2, 0x7b, 0x4b, 0x04, 0x08  # tileloadd", {}, 1024, 0),
        (".byte 0xc4, 0xe2, 0x7a, 0x4b, 0x04, 0x08  # tilestored", {}, 0, 1024),
    ],
)
def test_work(text, flops, loaded, stored):
    assert decoded(code(text)).work[:3] == (flops, loaded, stored)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (SAXPY, "fma"),
        ("vfnmsub231sd xmm0, xmm1, xmm2; vfmaddpd ymm0, ymm1, ymm2, ymm3; vdpbf16ps zmm0, zmm1, zmm2", "fma"),
        (f"{SAXPY}; vmaxps ymm1, ymm1, ymm3", "other"),
        (f"{SAXPY}; fmulp", "other"),
        (f"{DOT}; {TDPBF16PS}", "matrix"),
        ("imul rax, rbx", None),
    ],
)
def test_flop_kinds(text, kind):
    assert decoded(code(text)).work.flop_kind == kind


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("d55801c8", "a REX2 prefix like that at byte 0; it reads neither APX"),
        ("9066d51801c8", "a REX2 prefix like that at byte 1; it reads neither APX"),
        ("62f4fc1801d8", "an EVEX prefix like that at byte 0; it reads neither APX"),
        ("62f56d4858cb", "nor AVX10.2"),
        ("62f5", "cut off"),
        ("069090", "no x86-64 instruction starts at byte 0"),
    ],
)
def test_code_that_is_newer_than_the_decoder(block, message):
    with pytest.raises(NotTimeableError, match=message):
        _ = decoded(bytes.fromhex(block)).block


@pytest.mark.parametrize(
    ("text", "cycles", "dominates"),
    [
        (SAXPY, 0, False),
        ("add rsi, rdx; lea rdi, [rdi+8]; dec rcx; vpaddd ymm0, ymm0, ymm1; push rax; pop rbx", 0, False),
        ("mov rax, [rbp-8]; movss xmm0, [rsi+rax*4]; add qword ptr [rbp-8], 1", 0, False),
        ("xorps xmm0, xmm0; addps xmm0, xmm1; xor eax, eax; imul eax, ebx", 0, False),
        ("movsd xmm0, [rsi+rax*8+8]; addsd xmm0, xmm1; movsd [rsi+rax*8], xmm0; inc rax", 0, False),
        ("fld qword ptr [rsi]; fmul st, st(1); fstp qword ptr [rdi]", 0, False),
        (DOT, 3, True),
        ("movsd xmm0, [rsi+rax*8-8]; addsd xmm0, xmm1; movsd [rsi+rax*8], xmm0; inc rax", 7, True),
        ("movsd xmm0, [rsp]; addsd xmm0, xmm1; movsd [rsp], xmm0", 7, True),
        ("fld qword ptr [rsi]; fmul qword ptr [rdi]; faddp", 3, True),
        ("vmulpd ymm2, ymm1, ymm3; vmovapd ymm1, ymm0; vmovapd ymm0, ymm2", 2, True),
        ("mov rax, [rax]", 4, True),
        ("add rax, [rsi]", 1, True),
        ("adc rax, rbx; adc rcx, rbx", 2, True),
        ("cvtsi2sd xmm0, rax", 4, True),
        (accumulators(4), 4, True),
        (accumulators(12), 4, False),
    ],
)
def test_chains(text, cycles, dominates):
    assert decoded(code(text)).chain == (cycles, dominates)


@pytest.mark.parametrize(
    ("text", "cycles", "bound", "efficiency", "words"),
    [
        (SAXPY, 1.5, "memory", 1, "bound by L1 bandwidth, at 100%"),
        (SAXPY, 15, "neither", 0.1, "far below both roofs"),
        (DOT, 4, "dependency", 1 / 16, "dependency chain"),
        (DOT, 40, "neither", 1 / 160, "flags: dependency_chain"),
        (accumulators(4), 4, "dependency", 0.5, "8.00 per cycle"),
        (accumulators(12), 6, "compute", 1, "compute-bound"),
        (accumulators(12), 3, "compute", 2, "is the model this machine's?"),
        ("vaddpd ymm0, ymm2, ymm3; vaddps ymm1, ymm2, ymm3", 1, "compute", 0.5, "4 fp64 + 8 fp32 FLOPs"),
        ("mov rax, [rbx]", 0.5, "integer_only", 0.25, "integer-only, at 25%"),
        ("imul rax, rax", 3, "integer_only", None, "integer-only"),
        ("vdpbf16ps xmm0, xmm1, xmm2", 1, None, None, "no ceiling for its precision"),
        ("addsd xmm0, xmm1; rep stosb", 9, None, None, "depend on its data"),
        (SAXPY, None, None, None, "16 fp32 FLOPs; 64 bytes loaded, 32 stored"),
    ],
)
def test_verdicts(capsys, text, cycles, bound, efficiency, words):
    status = rb.Status.OK if cycles else rb.Status.FAULT
    timing = rb.BlockTiming(hex=code(text).hex(), status=status, cycles=cycles, uncertainty=0)
    row = CoreRoof(MODEL).place(to_row(timing))
    assert (row.get("bound"), row.get("efficiency")) == (bound, efficiency and pytest.approx(efficiency))
    print_timing(row)
    assert words in capsys.readouterr().out


def test_the_heading_names_the_lower_roofs(capsys):
    peaks = {"fp64": 48e9, "fp64_fma": 32e9}
    print_roof(CoreRoof(replace(MODEL, peak_compute=peaks, peak_read_bandwidth={"l1": 64e9})))
    assert "16.0 fp64_fma, 32.0 bytes loaded" in capsys.readouterr().out


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_output_is_input_to_classify(cli, tmp_path, suffix):
    MODEL.save(model := tmp_path / "core.json")
    output = tmp_path / f"out.{suffix}"
    blocks = [code(text).hex() for text in (DOT, "mulsd xmm0, xmm1", "mov rax, [rbx]", "nop", "ud2")]
    done = cli(
        "time", *blocks, "zz", "--roofline", "--model", model, "-o", output, "--json", "--budget", "0.01"
    )
    ours = json.loads(done.stdout)["rows"]
    again = cli("classify", output, "--model", model, "--precision", "fp64", "--level", "l1", "--json")
    theirs = json.loads(again.stdout)["rows"]
    assert [row["bound"] for row in theirs] == [
        "memory",
        "compute",
        "memory",
        "invalid",
        "invalid",
        "invalid",
    ]
    assert [row["efficiency"] for row in theirs] == pytest.approx([row["efficiency"] for row in ours])
    assert ours[0]["flops_per_cycle"] == pytest.approx(2 / ours[0]["cycles"])
    assert ours[0]["achieved_throughput"] == pytest.approx(ours[0]["flops_per_cycle"] * 2e9)


@pytest.mark.parametrize(
    ("bandwidth", "metadata", "message"),
    [
        ({"l1": 1}, {}, "clock_hertz"),
        ({"l1": 1}, {"clock_hertz": "fast"}, "clock_hertz"),
        ({"dram": 1}, {"clock_hertz": 1}, "no l1 ceiling"),
        ({"l1": 1}, {"clock_hertz": 1, "threads": 8}, "for 8 threads"),
    ],
)
def test_a_model_must_be_of_one_core(cli, tmp_path, bandwidth, metadata, message):
    rb.RooflineModel("m", {"fp64": 1}, bandwidth, metadata=metadata).save(tmp_path / "m.json")
    done = cli("time", "90", "--roofline", "--model", tmp_path / "m.json")
    assert done.status == 1
    assert message in done.stderr
