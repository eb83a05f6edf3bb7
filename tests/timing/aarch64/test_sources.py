from pathlib import Path

import numpy as np
import pytest

import roofbench as rb

PORTABLE, NEON = Path(__file__).parents[1] / "sources/kernels.c", Path(__file__).parent / "kernels.c"
MULTIPLY, ADD = "007c019b", "00040091"  # x0 with x1, and with 1


def counts(block):
    return block.flops, block.bytes_loaded, block.bytes_stored


@pytest.mark.usefixtures("each_assembler")
@pytest.mark.parametrize(
    "text",
    [
        "mul x0, x0, x1; add x0, x0, #1",
        "MUL X0,X0,X1\r\nADD\xa0X0,X0,1\r",
        "# one\n  mul x0, x0, x1 // two #3\n/* four */ add x0, x0, # 1",
        ".inst 0x9b017c00\n.word 0x91000400",
        "mul x0, x0, x1; add x0, x0, #1; ret; .word 0x12345678",
        "nop\n// LLVM-MCA-BEGIN\nmul x0, x0, x1\nadd x0, x0, #1 # LLVM-MCA-END\nnop",
    ],
)
def test_the_same_code_however_it_is_written(text):
    assert [block.hex for block in rb.assemble(text)] == [MULTIPLY + ADD]


@pytest.mark.usefixtures("each_assembler")
def test_extensions_need_no_directive():
    (block,) = rb.assemble(
        "fadd h0, h1, h2; bfdot v0.4s, v1.8h, v2.8h; ldadd x0, x1, [x2]; aese v0.16b, v1.16b; ptrue p0.s"
    )
    assert counts(block) == (17, 8, 8)


@pytest.mark.usefixtures("each_assembler")
@pytest.mark.parametrize("closing", ["ret", "b.ne away", "cbz x0, away", "tbz x0, 3, away", "br x1", "bl f"])
def test_a_closing_branch_is_dropped_and_flagged(closing):
    (block,) = rb.assemble(f"add x0, x0, 1; {closing}; .p2align 4")
    assert (block.hex, block.flags, block.is_loop) == (ADD, ("branch_dropped",), False)


@pytest.mark.usefixtures("gnu_as")
def test_a_loop_takes_the_path_without_taken_branches():
    loop, other = rb.assemble(
        "1: mul x0, x0, x1; tbz x0, 0, 2f; add x0, x0, 1; b 3f; 2: neg x0, x0; 3: cbnz x2, 1b"
    )
    assert (loop.hex, loop.is_loop, other.is_loop) == (MULTIPLY + ADD, True, False)
    assert loop.flags == ("branch_dropped", "one_path", "dependency_chain")


@pytest.mark.usefixtures("each_assembler")
def test_a_literal_pool_is_data():
    (block,) = rb.assemble("ldr x0, =0x123456789abc; ldr d0, half; ldr x1, =half; half: .double 0.5")
    number, half, address = (word for _, word in block.constants)
    assert (len(block.hex), number, half) == (24, 0x123456789ABC, 0x3FE << 52)
    assert address > 0x10000
    assert [len(block.hex) for block in rb.assemble("ldr x0, =0x123456789abc")] == [8]


@pytest.mark.usefixtures("each_assembler")
def test_a_constant_is_found_across_a_page_boundary_and_a_dropped_branch():
    blocks = rb.assemble(
        ".section .rodata; first: .double 1.5, 2.5\n.text; ret; .rept 1021; nop; .endr\n"
        "1: adrp x0, first; cbz x5, 2f; adrp x1, first; add x1, x1, :lo12:first; ldr d0, [x0, :lo12:first]\n"
        "ldr d1, [x1, 8]; cbnz x6, 1b; 2:"
    )
    (first, one), (second, other) = blocks[0].constants
    assert second.start - first.start == 8
    assert np.array([one, other], np.uint64).view(np.float64).tolist() == [1.5, 2.5]


@pytest.mark.usefixtures("gnu_as")
def test_exegesis_annotations_name_arms_registers():
    (block,) = rb.assemble("// LLVM-EXEGESIS-DEFREG W3 12\n# LLVM-EXEGESIS-DEFREG D1 3ff0000000000000\nnop")
    assert dict(block.registers) == {"x3": 0x12, "d1": 0x3FF << 52}
    assert rb.assemble("# LLVM-EXEGESIS-DEFREG NZCV 0\nnop")[0].flags == ("annotation_ignored",)


@pytest.mark.usefixtures("each_assembler")
@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("nop\nimul rax, rbx", {}, r"^asm:2: .*\n    imul rax, rbx$"),
        ("add x0, x0, 1 ; one more", {}, "`//` a comment"),
        ("nop", {"syntax": "intel"}, "this host runs AArch64"),
        ("# LLVM-EXEGESIS-DEFREG RAX 1", {}, "not an AArch64 register"),
    ],
)
def test_mistakes_are_named(text, options, message):
    with pytest.raises(rb.InputError, match=message):
        rb.assemble(text, **options)


@pytest.mark.usefixtures("each_assembler")
def test_an_address_without_brackets_is_not_passed_over():
    with pytest.warns(rb.InputWarning, match="'x32' is not a register"):
        rb.assemble("ldr x0, x32")


@pytest.mark.usefixtures("gnu_as")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("k.s", "-S -g -fverbose-asm"),
        ("k.o", "-c -ffunction-sections -mbranch-protection=standard"),
        ("k.so", "-shared -fPIC -s"),
        ("program", "-no-pie -nostdlib -Wl,-e,dot"),
    ],
)
def test_compiled_loops_have_their_known_counts(compiled, name, options):
    path = compiled(name, f"-O3 {options}", PORTABLE)
    assert [symbol.name for symbol in rb.list_symbols(path)] == ["saxpy", "dot", "polynomial"]
    saxpy, dot, polynomial = (rb.read_blocks(path, symbol=each)[0] for each in ("saxpy", "dot", "polynomial"))
    # A compiler may unroll each, and vectorise the dot product too.
    for loop, flops, loaded, stored in (saxpy, 8, 32, 16), (dot, 2, 16, 0), (polynomial, 16, 16, 16):
        times = max(loop.flops // flops, 1)
        assert (loop.is_loop, counts(loop)) == (True, (times * flops, times * loaded, times * stored))
        assert ("dependency_chain" in loop.flags) == (loop is dot)


def test_a_matrix_tile_and_structure_loads(compiled):
    path = compiled("k.o", "-O3 -c", NEON)
    tile, product = (rb.read_blocks(path, symbol=each)[0] for each in ("dgemm_tile", "complex_product"))
    assert (counts(tile), "dependency_chain" in tile.flags) == ((32, 64, 0), False)
    assert counts(product) == (24, 64, 32)


def test_a_loop_for_sve_is_counted_or_says_that_it_is_not(compiled, vector_length):
    path = compiled("k.o", "-O3 -c -march=armv8.2-a+sve", PORTABLE)
    vector_length(32)
    assert counts(rb.read_blocks(path, symbol="saxpy")[0]) == (16, 64, 32)
    vector_length(None)
    loop = rb.read_blocks(path, symbol="saxpy")[0]
    assert (counts(loop), loop.flags[-1]) == ((None, None, None), "flops_uncounted")


@pytest.mark.usefixtures("gnu_as")
@pytest.mark.parametrize(
    "options", ["-S", "-c -fPIC", "-c -mcmodel=tiny", "-shared -fPIC", "-no-pie -nostdlib -Wl,-e,dot"]
)
def test_a_polynomial_gets_its_coefficients(compiled, tmp_path, options):
    (source := tmp_path / "p.c").write_text(
        "double dot(double x) { return (0.1234 * x + 0.5678) * x + 0.9012; }"
    )
    (block,) = rb.read_blocks(compiled("k", f"-O2 {options}", source), symbol="dot")
    words = np.array([word for _, word in block.constants], np.uint64)
    assert sorted(words.view(np.float64)) == [0.1234, 0.5678, 0.9012]


def test_code_for_another_processor_is_named(compiled):
    path = compiled("k.o", "-O2 -c", PORTABLE)
    data = path.read_bytes()
    path.write_bytes(data[:18] + b"\x3e" + data[19:])
    with pytest.raises(rb.InputError, match="x86-64 code, not AArch64"):
        rb.list_symbols(path)
    with pytest.raises(rb.InputError, match="big-endian"):
        rb.list_symbols(compiled("big.o", "-O2 -c -mbig-endian", PORTABLE))


def test_a_damaged_file_gives_blocks_or_an_input_error(compiled, refusals_when_damaged):
    path = compiled("k.o", "-O2 -c", PORTABLE)
    assert 0 < refusals_when_damaged(path) < 150
