"""The C code against other systems' headers, and with Clang. Nothing is run."""

import json
import shlex
import sys

import pytest

pytestmark = pytest.mark.timeout(900)

ZIG = [sys.executable, "-m", "ziglang", "cc"]


@pytest.fixture(scope="module")
def portable(root, tmp_path_factory, run):
    """The options and the sources, as CMake has them."""
    folder = tmp_path_factory.mktemp("portable")
    options = ["ROOFBENCH_TIMING=OFF", "ROOFBENCH_WERROR=ON", "CMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    run("cmake", "-S", root, "-B", folder, "-G", "Ninja", *(f"-D{option}" for option in options))
    commands = json.loads((folder / "compile_commands.json").read_text())
    words = shlex.split(commands[0]["command"])
    return [*words[1 : words.index("-o")], "-O1"], [command["file"] for command in commands]


@pytest.mark.parametrize("target", ["aarch64-macos", "x86_64-macos"])
def test_it_links_for_macos(target, portable, tmp_path, run):
    options, sources = portable
    run(*ZIG, "-target", target, *options, "-dynamiclib", *sources, "-lm", "-o", tmp_path / "core.dylib")
    assert (tmp_path / "core.dylib").read_bytes().startswith(bytes.fromhex("cffaedfe"))


def test_it_compiles_for_windows(portable, tmp_path, run):
    """To link, Zig would first build MinGW's whole runtime, which takes minutes."""
    options, sources = portable
    for source in sources:
        run(*ZIG, "-target", "x86_64-windows-gnu", *options, "-c", source, "-o", tmp_path / "part.obj")
        assert (tmp_path / "part.obj").read_bytes().startswith(bytes.fromhex("6486"))


def test_clang_assembles_the_arm_timing_code(root, tmp_path, run):
    """`make test-aarch64` uses GCC, whose assembler expands macros differently."""
    csrc = root / "csrc"
    options = ["-target", "aarch64-linux-gnu", "-O1", "-D_GNU_SOURCE", f"-I{csrc}"]
    for source in "blocks/runner.c", "calls/aarch64.c", "ceilings/aarch64/neon.c", "ceilings/core_sensor.c":
        run(*ZIG, *options, "-c", csrc / source, "-o", tmp_path / "part.o")
        assert (tmp_path / "part.o").read_bytes()[18:20] == bytes.fromhex("b700")  # EM_AARCH64
