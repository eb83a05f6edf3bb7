"""No test here fails on a busy machine. To check what a block saw, it is made to fault on a wrong value."""

import functools
import random
import shutil
import subprocess
from pathlib import Path

import pytest

import roofbench as rb


@pytest.fixture
def quickly(timing_host):
    """time_block that does not wait for a quiet core."""
    return functools.partial(rb.time_block, budget=0.02)


@pytest.fixture(scope="session")
def asm(x86_host, tmp_path_factory):
    """Intel syntax, with semicolons between instructions, to hex."""
    if not (shutil.which("as") and shutil.which("objcopy")):
        pytest.skip("GNU as and objcopy are not on PATH")
    folder = tmp_path_factory.mktemp("asm")

    @functools.cache
    def assemble(text):
        source = f".intel_syntax noprefix\n{text}\n"
        subprocess.run(["as", "-o", folder / "o"], input=source, text=True, check=True)
        subprocess.run(["objcopy", "-O", "binary", "-j", ".text", folder / "o", folder / "bin"], check=True)
        return (folder / "bin").read_bytes().hex()

    return assemble


@pytest.fixture(scope="session")
def unless_zero():
    """Assembly that faults, whatever the start values, unless a register is zero."""
    return lambda register: f"neg {register}; sbb rcx, rcx; shl rcx, 63; cmp byte ptr [rcx + 0x40000000], 0"


@pytest.fixture
def needs():
    def check(*features):
        known = Path("/proc/cpuinfo").read_text().split()
        if missing := [feature for feature in features if feature not in known]:
            pytest.skip(f"this processor lacks {', '.join(missing)}")

    return check


@pytest.fixture
def descendants():
    """The live processes below one, by name."""

    def find(pid):
        found = {}
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, children.read_text().split()):
                name, _, rest = Path(f"/proc/{child}/stat").read_text().partition("(")[2].rpartition(") ")
                if not rest.startswith("Z"):
                    found[child] = name
                    found.update(find(child))
        return found

    if not Path("/proc/thread-self/children").exists():
        pytest.skip("this kernel does not list a process's children")
    return find


@pytest.fixture
def refusals_when_damaged():
    """Of 150 damaged copies of an ELF file. Each of the others must give blocks."""

    def count(path):
        data, draw, refused = path.read_bytes(), random.Random(0), 0
        for _ in range(150):
            damaged = bytearray(data)
            for _ in range(8):
                damaged[draw.randrange(4, len(data))] = draw.randrange(256)
            path.write_bytes(damaged)
            try:
                assert rb.read_blocks(path, symbol="*")
            except rb.InputError:
                refused += 1
        return refused

    return count
