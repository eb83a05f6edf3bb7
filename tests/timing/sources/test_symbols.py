import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import roofbench as rb

pytestmark = pytest.mark.usefixtures("x86_host", "timing_host")
QUICKLY = ("--budget", "0.002")
OUTPUTS = {
    "k.s": "-O2 -S",
    "debug.s": "-O3 -g -S -fverbose-asm",
    "intel.s": "-O2 -S -masm=intel",
    "plain.o": "-O0 -c",
    "sections.o": "-O3 -c -fno-pie -ffunction-sections",
    "k.so": "-O3 -shared -fPIC",
    "stripped.so": "-O2 -shared -fPIC -s",
    "program": "-O2 -no-pie -nostdlib -Wl,-e,dot",
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_compiled_loops_are_found_timed_and_flagged(cli, compiled, name):
    path = compiled(name, OUTPUTS[name])
    assert {"saxpy", "dot", "polynomial"} <= {symbol.name for symbol in rb.list_symbols(path)}
    for symbol, flops_per_element in ("saxpy", 2), ("dot", 2), ("polynomial", 8):
        rows = json.loads(cli("time", "-i", path, "--symbol", symbol, "--json", *QUICKLY).stdout)["rows"]
        blocks = rb.read_blocks(path, symbol=symbol)
        assert [(row["name"], row["hex"]) for row in rows] == [(block.name, block.hex) for block in blocks]
        assert all(row["status"] in ("ok", "noisy") for row in rows)
        assert (rows[0]["mode"], rows[-1]["mode"]) == ("loop", "unroll")
        assert blocks[0].flops > 0
        assert blocks[0].flops % flops_per_element == 0
        assert ("dependency_chain" in (rows[0]["flags"] or "")) == (symbol == "dot")


@pytest.mark.parametrize("options", ["-S", "-c -fno-pie", "-shared -fPIC", "-no-pie -nostdlib -Wl,-e,dot"])
def test_a_polynomial_gets_its_coefficients(compiled, options):
    loop = rb.read_blocks(compiled("k", f"-O0 {options}"), symbol="poly*")[0]
    words = np.array([word for _, word in loop.constants], np.uint64)
    assert sorted(words.view(np.float64)) == [0.1, 0.2, 0.3, 0.7, 1.5]


def test_the_inner_loop_of_dgemm_comes_first(quickly, needs):
    libraries = list(Path(np.__file__).parents[1].glob("numpy.libs/*openblas*"))
    if not any(
        symbol.name == "dgemm_kernel_HASWELL" for path in libraries for symbol in rb.list_symbols(path)
    ):
        pytest.skip("this NumPy has no OpenBLAS with a dgemm_kernel_HASWELL symbol")
    blocks = rb.read_blocks(libraries[0], symbol="dgemm_kernel_HASWELL")
    first, loops = blocks[0], [block for block in blocks if block.is_loop]
    assert (first.flops, first.bytes_loaded, first.bytes_stored) == (768, 1024, 0)
    assert first.flags == ("branch_dropped",)
    assert blocks[: len(loops)] == sorted(loops, key=lambda block: -block.flops)
    needs("avx2", "fma")
    assert quickly(first).conditions.mode == "loop"
    assert quickly(first).cycles is not None


def test_a_name_defined_twice(cli, compiled, tmp_path):
    for name, operator in ("a", "+"), ("b", "*"):
        (tmp_path / f"{name}.c").write_text(
            f"static long step(long x) {{ return x {operator} 12345; }}"
            f"long {name}(long x) {{ return step(x); }}"
        )
    path = compiled("both.so", "-O0 -shared -fPIC", tmp_path / "a.c", tmp_path / "b.c")
    listed = json.loads(cli("time", "-i", path, "--list-symbols", "--symbol", "st?p*", "--json").stdout)
    assert [(row["name"], row["source"]) for row in listed["rows"]] == [("step#1", "a.c"), ("step#2", "b.c")]
    assert "step#2  (b.c)" in cli("time", "-i", path, "--list-symbols").stdout
    first, second = rb.read_blocks(path, symbol="step")
    assert first.hex != second.hex
    assert rb.read_blocks(path, symbol="step#2") == [second]


def test_hand_written_functions_need_no_type_or_size(assembler, tmp_path):
    (path := tmp_path / "k.s").write_text(
        "f: nop; inc rax\nagain: dec rbx; jz out; ret; out: inc rcx; ret\ng: inc rdx"
    )
    assert [symbol.name for symbol in rb.list_symbols(path)] == ["f", "g"]
    assert [block.name for block in rb.read_blocks(path, symbol="f")] == ["f+0x0", "f+0xa"]


def test_aliases_count_once_and_a_resolver_is_refused(assembler, tmp_path):
    (path := tmp_path / "k.s").write_text(
        ".globl f, g; f: g: inc %rax; ret\n.type pick, @gnu_indirect_function; pick: lea f(%rip), %rax; ret"
    )
    assert [block.hex for block in rb.read_blocks(path, symbol="*")] == ["48ffc0"]
    with pytest.raises(rb.InputError, match="picks a version"):
        rb.read_blocks(path, symbol="pick")


def test_a_symbol_need_be_in_only_one_input(cli, compiled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    compiled("k.o", "-O2 -c")
    (tmp_path / "other.s").write_text("f: nop")
    done = cli("time", *["-i", "other.s", "-i", "k.o", "--symbol", "dot", "--json"], *QUICKLY)
    assert all(row["name"].startswith("k.o:dot+") for row in json.loads(done.stdout)["rows"])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("-i k.o", 1, "choose a symbol, or '*' for all: k.o has the functions 'saxpy', 'dot'"),
        ("-i k.o --symbol saxpi", 1, "did you mean 'saxpy'?"),
        ("-i k.o --symbol poly", 1, "did you mean 'polynomial'?"),
        ("-i k.o --symbol dot --symbol z*", 1, "no function 'z*'"),
        ("-i arm.o --symbol dot", 1, "AArch64 code, not x86-64"),
        ("-i cut.o --symbol dot", 1, "cut.o is a damaged or cut-off ELF file"),
        ("-i k.a", 1, "ar x"),
        ("-i wide.s", 1, "UTF-16"),
        ("-i absent.s", 1, "cannot read absent.s"),
        ("k.o --symbol dot", 2, "give it with -i"),
        ("-i k.o --list-symbols -o out.csv", 2, "--json"),
    ],
)
def test_mistakes_are_named(cli, compiled, tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    data = compiled("k.o", "-O2 -c").read_bytes()
    Path("arm.o").write_bytes(data[:18] + b"\xb7" + data[19:])
    Path("cut.o").write_bytes(data[:-100])
    Path("k.a").write_bytes(b"!<arch>\n" + data)
    Path("wide.s").write_text("nop", encoding="utf-16")
    done = cli("time", *arguments.split())
    assert done.status == status
    assert message in done.stderr


def test_a_stripped_program_is_named_as_such(compiled):
    if not shutil.which("strip"):
        pytest.skip("strip is not on PATH")
    subprocess.run(["strip", path := compiled("program", OUTPUTS["program"])], check=True)
    with pytest.raises(rb.InputError, match="stripped"):
        rb.read_blocks(path, symbol="dot")


def test_a_damaged_file_gives_blocks_or_an_input_error(compiled, refusals_when_damaged):
    path = compiled("k.o", "-O0 -c")
    assert 0 < refusals_when_damaged(path) < 150
