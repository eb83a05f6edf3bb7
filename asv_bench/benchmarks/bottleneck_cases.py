"""Blocks and compiled loops whose bottleneck is the same on every large x86-64 core since Skylake and Zen 2.

In each, one kind of work needs clearly more time than any other, by the makers' own figures for ports and
latencies. The rule was developed on FIRST_SET, and SECOND_SET was written once it was fixed.
"""

from typing import NamedTuple

GENERAL = ["r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rbx", "rbp", "rax", "rdx"]
SCALAR, AVX2 = "-O2 -fno-tree-vectorize", "-O3 -march=skylake"


class Compiled(NamedTuple):
    """The main loop of a function in loop_sources/bottlenecks.c."""

    function: str
    flags: str


def repeat(count, text):
    """In each copy, {r} is another general register, {v} a vector's number and {o} an offset."""
    return "; ".join(text.format(r=GENERAL[n % 12], v=2 + n % 14, o=64 * n) for n in range(count))


FIRST_SET = [
    ("latency", "imul rax, rax"),
    ("latency", "add rax, rbx; xor rax, rcx; sub rax, rdx"),
    ("latency", "mov rax, [rax]"),
    ("latency", "vaddpd ymm0, ymm0, [rsi]"),
    ("latency", "sqrtsd xmm0, xmm0"),
    ("latency", "vfmadd231pd ymm0, ymm1, ymm2; vfmadd231pd ymm3, ymm1, ymm2"),
    ("latency", "movsd xmm0, [rdi]; addsd xmm0, xmm1; movsd [rdi], xmm0"),
    ("latency", Compiled("dot", SCALAR)),
    ("latency", Compiled("fnv", SCALAR)),
    ("latency", Compiled("crc_table", SCALAR)),
    ("latency", Compiled("iir", SCALAR)),
    ("latency", Compiled("through_memory", SCALAR)),
    ("front_end", repeat(24, "nop")),
    ("front_end", repeat(12, "xor eax, eax")),
    ("front_end", repeat(4, "add {r}, rcx; vaddps xmm{v}, xmm0, xmm1; nop; nop; nop; nop; nop; nop; nop")),
    ("front_end", repeat(6, "mov {r}, [rsi+{o}]; xor ecx, ecx; nop; nop; xor edi, edi; nop; nop")),
    ("integer", repeat(12, "rorx {r}, rcx, 7")),
    ("integer", repeat(12, "shlx {r}, rcx, rsi")),
    ("integer", repeat(12, "bt rcx, rsi; rorx {r}, rcx, 9")),
    ("integer", repeat(12, "and {r}, rcx")),
    ("multiply", repeat(12, "imul {r}, rcx, 77")),
    ("multiply", repeat(8, "imul {r}, rcx, 77") + "; add rax, rcx; mov rdx, [rsi]"),
    ("multiply", repeat(6, "mulx {r}, rsi, rcx")),
    ("divide", repeat(4, "vdivpd ymm{v}, ymm0, ymm1")),
    ("divide", repeat(4, "vsqrtpd ymm{v}, ymm0")),
    ("divide", "mov eax, esi; xor edx, edx; div ecx"),
    ("divide", Compiled("divide", AVX2)),
    ("divide", Compiled("modulo", SCALAR)),
    ("divide", Compiled("norm", f"{AVX2} -fno-math-errno")),
    ("floating_point", repeat(14, "vfmadd231pd ymm{v}, ymm0, ymm1")),
    ("floating_point", repeat(8, "vmulps ymm{v}, ymm0, ymm1")),
    ("floating_point", repeat(8, "vaddsd xmm{v}, xmm0, xmm1") + "; mov rax, [rsi]"),
    ("floating_point", Compiled("horner", AVX2)),
    ("shuffle", repeat(8, "vpermpd ymm{v}, ymm0, 27")),
    ("shuffle", repeat(8, "vpermd ymm{v}, ymm0, ymm1") + "; vaddps ymm15, ymm0, ymm1"),
    ("shuffle", repeat(8, "vperm2f128 ymm{v}, ymm0, ymm1, 33")),
    ("load", repeat(12, "mov {r}, [rsi+{o}]")),
    ("load", repeat(8, "vmovups ymm{v}, [rsi+{o}]")),
    ("load", repeat(12, "vpor ymm{v}, ymm0, [rsi+{o}]")),
    ("load", Compiled("any_of_eight", AVX2)),
    ("store", repeat(8, "mov [rdi+{o}], rax")),
    ("store", repeat(8, "vmovups [rdi+{o}], ymm0")),
    ("store", repeat(6, "mov [rdi+{o}], ecx") + "; mov rax, [rsi]; add rbx, rcx"),
    ("store", Compiled("fan_out", AVX2)),
]
SECOND_SET = [
    ("latency", "crc32 rax, qword ptr [rsi]; add rsi, 8"),
    ("latency", "vpermd ymm0, ymm1, ymm0; vaddps ymm2, ymm3, ymm3"),
    ("latency", "vmovq xmm0, rax; vmovq rax, xmm0"),
    ("latency", Compiled("walk_list", SCALAR)),
    ("latency", Compiled("xorshift", SCALAR)),
    ("latency", Compiled("kahan", SCALAR)),
    ("latency", Compiled("running_product", SCALAR)),
    ("front_end", repeat(8, "vxorps xmm{v}, xmm{v}, xmm{v}; xor eax, eax; nop")),
    ("front_end", repeat(5, "imul {r}, rcx, 3; nop; nop; nop; nop; nop; nop; nop; nop; nop; nop; nop")),
    ("integer", repeat(10, "sarx {r}, rsi, rcx") + "; vmovups ymm0, [rdi]"),
    ("integer", repeat(12, "cmovz {r}, rcx")),
    ("multiply", repeat(10, "imul {r}, qword ptr [rsi+{o}], 9; imul edi, ecx, 5")),
    ("multiply", repeat(4, "mov eax, esi; mul rcx")),
    ("divide", repeat(6, "vdivss xmm{v}, xmm0, xmm1") + "; imul rax, rcx, 3"),
    ("divide", Compiled("inverse_cubes", f"{AVX2} -fno-math-errno")),
    ("divide", Compiled("quotients", SCALAR)),
    ("floating_point", repeat(6, "vpmulld ymm{v}, ymm0, ymm1")),
    ("floating_point", repeat(10, "vcvtdq2ps ymm{v}, ymm0")),
    ("floating_point", Compiled("estrin", AVX2)),
    ("shuffle", repeat(10, "vpermq ymm{v}, ymm1, 78") + "; mov [rdi], rax"),
    ("shuffle", repeat(6, "vpermps ymm{v}, ymm1, ymm0")),
    ("load", repeat(10, "vbroadcastss ymm{v}, dword ptr [rsi+{o}]")),
    ("load", Compiled("sum_of_six", AVX2)),
    ("store", repeat(10, "mov byte ptr [rdi+{o}], 1")),
    ("store", Compiled("fill_three", AVX2)),
]
