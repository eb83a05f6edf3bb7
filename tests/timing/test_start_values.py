"""Start values that real data would give. To check what a block saw, it is made to fault on a wrong value."""

import pytest

import roofbench as rb

RAN = ("ok", "noisy")

HISTOGRAM = "movzx eax, byte ptr [rdx]; add rdx, 1; add dword ptr [rsi + rax*4], 1"


def test_loaded_indices_vary_and_a_histogram_says_that_its_data_matters(quickly, asm):
    timing = quickly(asm(HISTOGRAM), mode="loop")
    assert "data_dependent" in timing.flags
    assert "=random&0xffffffffffffffff" in timing.conditions.start_values
    # A page for each value of the index shows how many values there were.
    spread = "movzx eax, byte ptr [rdx]; add rdx, 1; shl eax, 12; mov ecx, [rsi + rax]"
    assert quickly(asm(spread), unroll=(4, 8), memory_values={1 << 20: 0}).pages >= 8


@pytest.mark.parametrize(
    ("text", "is_flagged"),
    [
        ("xor edx, edx; div rbx", True),
        ("movzx eax, byte ptr [rdx]; add rdx, 1; add ecx, [rsi + rax*4]", False),
        ("add dword ptr [rsi + rax*4], 1; add rax, 1", False),
    ],
)
def test_only_what_depends_on_its_data_is_flagged(quickly, asm, text, is_flagged):
    assert ("data_dependent" in quickly(asm(text)).flags) == is_flagged


@pytest.mark.parametrize(
    ("feature", "text", "is_reloaded"),
    [
        ("avx2", "vpcmpeqd ymm2, ymm2, ymm2; vgatherqpd ymm0, [rsi + ymm1*8], ymm2", False),
        ("avx2", "vgatherdps ymm0, [rax + ymm1*4], ymm2", True),
        ("avx2", "vgatherdps xmm0, [rax + xmm1*4], xmm10", True),
        (
            "avx2",
            "vmovdqu ymm1, [rdi]; add rdi, 32; vmovaps ymm4, ymm3; vgatherqpd ymm0, [rax + ymm1*8], ymm4",
            False,
        ),
        ("avx512f", "vgatherqpd zmm0{k1}, [rax + zmm17*8]", True),
        ("avx512f", "kmovw k2, k1; vpscatterdd [rax + zmm1*4]{k2}, zmm0", False),
    ],
)
def test_gathers_get_valid_indices_and_set_masks(quickly, asm, needs, feature, text, is_reloaded):
    needs(feature)
    timing = quickly(asm(text))
    assert (timing.status in RAN, timing.conditions.start) == (True, "separate")
    assert 1 + ("rdi" in text) <= timing.pages <= 8
    assert ("reloaded" in timing.flags) == is_reloaded


def test_a_mask_is_set_in_every_copy(quickly, unless_zero, asm, needs):
    needs("avx2")
    block = "vmovmskps edx, ymm2; vgatherdps ymm0, [rax + ymm1*4], ymm2; sub edx, 255; " + unless_zero("edx")
    assert quickly(asm(block)).status in RAN


@pytest.mark.parametrize(
    ("feature", "text"),
    [
        ("avx", "vmovapd [rbp - 0x10], xmm0; vmovupd [rbp - 0x98], ymm1; vmovapd [rbp - 0x330], ymm6"),
        ("avx512f", "vmovapd [rbp - 0x50], ymm0; vmovapd [rbp - 0x330], zmm6"),
        ("sse2", "mov rax, [rbp - 4]; movaps xmm0, [rbp - 0x24]; mulps xmm0, [rax]"),
    ],
)
def test_a_frame_meets_all_its_alignments(quickly, asm, needs, feature, text):
    needs(feature)
    timing = quickly(asm(text))
    assert (timing.status in RAN, timing.conditions.start) == (True, "aligned")


def test_tiles_are_configured(quickly, asm, needs):
    needs("amx_bf16")
    text = "tileloadd tmm1, [rsi + rdx]; tdpbf16ps tmm0, tmm1, tmm2; tilestored [rdi + rdx], tmm0"
    timing = quickly(asm(text))
    assert timing.status in RAN, timing.detail
    assert quickly(asm("tilerelease; tilezero tmm0")).status == "illegal"


@pytest.mark.usefixtures("timing_host")
def test_clearing_the_upper_halves_is_no_chain(asm):
    (loop,) = rb.assemble("1: vzeroupper; dec rcx; jnz 1b")
    assert "dependency_chain" not in loop.flags
