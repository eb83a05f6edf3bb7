"""Decoding and counting are tested on every host. test_running.py needs an Arm one."""

import os
import platform
import shutil
import subprocess
import sys

import pytest

from roofbench._code.isa import interface, native

TOOL_PREFIX = "" if platform.machine() == "aarch64" else "aarch64-linux-gnu-"

if sys.platform != "linux":
    collect_ignore_glob = ["test_*.py"]


def arm_tool(name):
    return shutil.which(TOOL_PREFIX + name) or pytest.skip(f"{TOOL_PREFIX}{name} is not on PATH")


@pytest.fixture(autouse=True)
def isa(monkeypatch):
    """Makes this host read AArch64 code."""
    monkeypatch.setattr(native, "PACKAGE", "aarch64")
    return native.native_isa()


@pytest.fixture
def vector_length(monkeypatch):
    """Sets the bytes in this host's SVE vectors, or with None takes SVE away."""
    from roofbench._code.aarch64 import effects, instruction, scalable

    def forget():
        effects.effects_of.cache_clear()
        instruction.describe.cache_clear()
        interface.short_blocks.cache_clear()

    def set_to(length):
        forget()
        monkeypatch.setattr(scalable, "vector_length", lambda: length)

    yield set_to
    forget()


@pytest.fixture
def gnu_as(monkeypatch, tmp_path):
    """Makes `as` the one for AArch64."""
    (folder := tmp_path / "bin").mkdir()
    (folder / "as").symlink_to(arm_tool("as"))
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture(params=["as", "llvm-mc"])
def each_assembler(request, monkeypatch, tmp_path):
    tool = arm_tool("as") if request.param == "as" else shutil.which("llvm-mc")
    (tmp_path / request.param).symlink_to(tool or pytest.skip("llvm-mc is not on PATH"))
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.fixture
def code(gnu_as):
    """Assembly to its bytes, branches included."""
    from roofbench._code.sources.program import from_text

    def assemble(text):
        elf = from_text(text, "asm", None)._elf
        ((index, section),) = [each for each in enumerate(elf.sections) if each[1].is_code]
        return elf.code(index, section.address, section.size)

    return assemble


@pytest.fixture
def compiled(tmp_path):
    """Runs the C compiler for AArch64 on a file of the tests, and gives the output's path."""
    compiler, path = arm_tool("gcc"), os.environ["PATH"]

    def compile_to(name, options, source):
        command = [compiler, *options.split(), source, "-o", tmp_path / name]
        subprocess.run(command, check=True, env=os.environ | {"PATH": path})
        return tmp_path / name

    return compile_to
