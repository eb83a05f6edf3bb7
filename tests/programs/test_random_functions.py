"""Random control flow, full of short blocks and live flags, that counts its own instructions."""

import random
import subprocess

import pytest

pytestmark = pytest.mark.usefixtures("x86_host")

FUNCTIONS, ROUNDS = 30, 400_000
# rax is a hash, r8 the count, and rsi a number that changes. Each of these leaves every flag defined.
BODIES = [
    ["lea rax, [rax+rax*4+7]"],
    ["nop"],
    ["adc rax, rsi"],
    ["setp cl", "add al, cl"],
    ["cmp sil, 100"],
    ["cmovc rax, rsi"],
    ["add rax, [rip+constant]"],
    ["push rax", "pop rdx"],
    ["mov [rsp-120], rax", "bswap rax", "add rax, [rsp-120]"],
    ["mov ecx, 0", "shl rdx, cl"],
    ["mov edx, esi", "lea rax, [rax+rdx]"],
]
PRELUDE = """.intel_syntax noprefix
.section .note.GNU-stack, "", @progbits
.data
constant: .quad 0x1234567
.text
helper: .cfi_startproc; cmp sil, 77; ret; .cfi_endproc
"""


def counted(*lines):
    return [f"lea r8, [r8+{len(lines) + 1}]", *lines]


def block(generator, label, ahead):
    """`ahead` gives the label of some later block."""

    def body():
        return [line for _ in range(generator.randrange(3)) for line in generator.choice(BODIES)]

    def branch():
        return f"j{generator.choice('czspl')} {ahead()}"

    match generator.randrange(7):
        case 0:
            return counted(*body(), "call helper", *["call helper"] * generator.randrange(2), *body())
        case 1:
            return counted(*body(), "call helper", branch())
        case 2:
            return counted(*body(), f"jmp {ahead()}")
        case 3:
            table = [f".long {ahead()}-{label}table" for _ in range(4)]
            index = ["mov ecx, esi", "shr ecx, 9", "and ecx, 3", f"lea rdx, [rip+{label}table]"]
            jump = ["movsxd rcx, dword ptr [rdx+rcx*4]", "add rcx, rdx", "cmp sil, 9", "jmp rcx"]
            return [
                *counted(*index, *jump),
                ".section .rodata",
                ".p2align 2",
                f"{label}table:",
                *table,
                ".text",
            ]
        case 4:
            start = counted("mov r10d, esi", "and r10d, 3", "add r10d, 1")
            early_exit = counted(*body(), branch()) * generator.randrange(2)
            step = f"sub {generator.choice(['r10', 'r10d'])}, 1"
            return [*start, f"{label}loop:", *early_exit, *counted(*body(), step, f"jnz {label}loop")]
        case _:
            return counted(*body(), branch())


def function(name, generator):
    """It takes the number of rounds and where to store its count, and returns its hash."""
    blocks = generator.randrange(3, 14)
    lines = [f".globl {name}", f".type {name}, @function", f"{name}: .cfi_startproc", "xor r8d, r8d"]
    lines += counted("mov r11, rsi", "mov eax, 1", "mov esi, 5")
    lines += [f".L{name}round:", *counted("imul rsi, rsi, 1664525", "rol rsi, 29", "add rsi, rdi")]
    for number in range(blocks):
        ahead = lambda: f".L{name}_{generator.randint(number + 1, blocks)}"  # noqa: B023, E731
        lines += [f".L{name}_{number}:", *block(generator, f".L{name}_{number}", ahead)]
    lines += [f".L{name}_{blocks}:", *counted("dec rdi", f"jnz .L{name}round")]
    return [*lines, "add r8, 4", "mov [r11], r8", "ret", ".cfi_endproc", f".size {name}, .-{name}"]


@pytest.mark.parametrize("seed", [0])
def test_results_stay_and_instructions_are_counted_exactly(profile, build, total, tmp_path, capfd, seed):
    generator, names = random.Random(seed), [f"f{number}" for number in range(FUNCTIONS)]
    lines = (line for name in names for line in function(name, generator))
    (tmp_path / "functions.s").write_text(PRELUDE + "\n".join(lines) + "\n")
    calls = (
        f'long {one}(long, long *); h = {one}({ROUNDS}, &n); printf("%ld %ld\\n", h, n);' for one in names
    )
    (tmp_path / "main.c").write_text(f"#include <stdio.h>\nint main() {{ long h, n; {' '.join(calls)} }}")
    program = build(tmp_path / "main.c", tmp_path / "functions.s")
    expected = subprocess.check_output([program], text=True)

    in_one_run = profile([program])
    assert capfd.readouterr().out == expected
    assert in_one_run.rows["instructions"].sum()

    # The second pass's output is discarded, so the shell checks it.
    (tmp_path / "expected").write_text(expected)
    result = profile(["sh", "-c", '"$0" | cmp - "$1"', program, tmp_path / "expected"], passes=2)
    assert (result.returncode, [one for one in result.warnings if "status" in one]) == (0, [])
    inexact = set(result.rows.filter(result.rows["flags"].str.contains("counts_inexact"))["function"])
    sampled = set(result.rows["function"]) - inexact
    own = {name: int(line.split()[1]) for name, line in zip(names, expected.splitlines(), strict=True)}
    own = {name: count for name, count in own.items() if name in sampled}
    assert len(own) > FUNCTIONS / 2
    assert {name: total(result, name, "instructions") for name in own} == pytest.approx(own, rel=1e-3)
