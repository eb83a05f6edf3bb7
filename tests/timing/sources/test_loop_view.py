"""What is said of a function's loops, and choosing among them."""

import json
import subprocess
import sys

import pytest

import roofbench as rb

SOURCE = """
extern "C" void report(long);
namespace maths {
double dot(long n, const double *x, const double *y) {
    double sum = 0;
    for (long i = 0; i < n; i++) sum += x[i] * y[i];
    return sum;
}
}
extern "C" void each(long n, const long *x) { for (long i = 0; i < n; i++) report(x[i] + 1); }
extern "C" long plain(long x) { return 3 * x; }
"""
BRANCHY = """
    .type f, @function
f:  mov eax, [rsi]
    test eax, eax
    js 2f
    add ebx, eax
1:  add rsi, 4
    cmp eax, 7
    je 3f
    cmp rsi, rdi
    jne f
3:  ret
2:  imul ebx, eax
    jmp 1b
    .size f, . - f
"""


@pytest.fixture
def build(compiled, tmp_path):
    (tmp_path / "k.cpp").write_text(SOURCE)
    return lambda name, options: compiled(name, options, tmp_path / "k.cpp")


@pytest.mark.parametrize("form", ["-shared -fPIC", "-c", "-c -ffunction-sections", "-S"])
def test_names_and_lines(build, form):
    loop = rb.read_blocks(build("k.s" if form == "-S" else "k", f"-O2 -g {form}"), symbol="maths::dot")[0]
    assert loop.name.startswith("_ZN5maths3dot")
    assert loop.function == "maths::dot(long, double const*, double const*)"
    assert loop.source.endswith("k.cpp:6")


@pytest.mark.parametrize(
    ("body", "bits", "elements"),
    [
        ("movsd xmm0, [rsi+rax*8]; andpd xmm0, xmm2; addsd xmm1, xmm0; inc rax", 0, 1),
        ("movups xmm0, [rsi]; addpd xmm1, xmm0; add rsi, 16", 128, 2),
        ("vaddps ymm0, ymm0, [rsi]; vaddps ymm1, ymm1, [rsi+32]; sub rsi, -64", 256, 16),
        ("vmovdqu ymm0, [rsi]; vpsadbw ymm0, ymm0, ymm1; lea rax, [rsi+32]; mov rsi, rax", 256, 32),
        ("movsd xmm0, [rsi]; mulsd xmm0, [rdx]; add rsi, 8; add rdx, 4096", 0, 1),
        ("mov rsi, [rsi]", 0, None),
    ],
)
def test_width_and_elements(assembler, body, bits, elements):
    (loop,) = rb.assemble(f"1: {body}; cmp rsi, rdi; jne 1b", syntax="intel")
    assert (loop.vector_bits, loop.elements) == (bits, elements)


def test_a_loop_with_a_call_is_listed_and_keeps_its_blocks(build):
    loop, *others = rb.read_blocks(build("k.so", "-O1 -shared -fPIC"), symbol="each")
    assert (loop.is_loop, "makes_calls" in loop.flags, "one_path" in loop.flags) == (True, True, False)
    assert [block.is_loop for block in others if block.name == loop.name] == [False]


def test_choosing_a_path(assembler):
    def mnemonics(**options):
        loop = rb.assemble(BRANCHY, syntax="intel", **options)[0]
        return loop.branches, "0fafd8" in loop.hex, "01c3" in loop.hex

    assert mnemonics() == (("f+0x4", "f+0xf"), False, True)
    assert mnemonics(take="f+0x4") == mnemonics(take=["+0x4"]) == (("f+0x4", "f+0xf"), True, False)
    with pytest.raises(rb.InputError, match="leaves its loop"):
        mnemonics(take="0xf")
    with pytest.raises(rb.InputError, match=r"no conditional branch .* f\+0x4, f\+0xf"):
        mnemonics(take="0x5")


def test_a_stripped_function_by_its_address(build):
    path = build("k.so", "-O2 -shared -fPIC -fvisibility=hidden")
    (symbol,) = rb.list_symbols(path, symbol="maths::dot")
    named = rb.read_blocks(path, symbol=symbol.name)
    subprocess.run(["strip", path], check=True)
    found = rb.read_blocks(path, symbol=hex(symbol.address + 3))
    assert [block.hex for block in found] == [block.hex for block in named]
    assert found[0].name.startswith(f"{symbol.address:#x}+")
    with pytest.raises(rb.InputError, match="no function at 0x10"):
        rb.read_blocks(path, symbol="0x10")


def test_the_view(build, cli, monkeypatch):
    options = ["time", "-i", build("k.so", "-O2 -g -shared -fPIC"), "--budget", "0.02", "--symbol"]
    shown = cli(*options, "maths::dot", "--loops")
    _, line = shown.stdout.splitlines()
    assert all(word in line for word in ("scalar", "maths::dot(long", "k.cpp:6"))
    assert "outside innermost loops" in shown.stderr
    assert "per element" not in cli(*options, "maths::dot").stdout
    assert "no innermost loop" in cli(*options, "plain", "--loops").stderr

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True, raising=False)
    assert "per element" in cli(*options, "maths::dot").stdout
    assert "lea" in cli(*options, "plain").stdout
    loop, *others = json.loads(cli(*options, "maths::dot", "--json").stdout)["rows"]
    assert others
    assert (loop["name"][:3], loop["elements"], loop["cycles_per_element"]) == ("_ZN", 1, loop["cycles"])
