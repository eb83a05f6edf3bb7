import os
import platform
import signal
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

import roofbench as rb
from roofbench._cli import main

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the children that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


class Samples(NamedTuple):
    """Blocks in hex."""

    nop: str
    add: str
    load: str
    illegal: str
    system_call: str
    faulting: str


@pytest.fixture(scope="session")
def sample():
    """In this machine's instruction set."""
    if platform.machine() == "aarch64":
        return Samples("1f2003d5", "0000018b", "000040f9", "00000000", "010000d4", "000080d2000040f9")
    return Samples("90", "4801d8", "488b00", "0f0b", "0f05", "31c0488b00")


@pytest.fixture(scope="session")
def timing_host(sample):
    try:
        rb.time_block(sample.nop, budget=0.01)
    except rb.UnsupportedHostError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def numbered_block():
    """Hex that differs for each number, in this machine's instruction set: a move of that constant."""
    if platform.machine() == "aarch64":
        return lambda number: (0x52800000 | number << 5).to_bytes(4, "little").hex()
    return lambda number: f"b8{number:08x}"


@pytest.fixture(scope="session")
def x86_host():
    if platform.machine() != "x86_64":
        pytest.skip("its blocks are x86-64 code")


@pytest.fixture(scope="session")
def corpus():
    root = os.environ.get("ROOFBENCH_CORPUS")
    if not root:
        pytest.skip("ROOFBENCH_CORPUS does not name the folder of public data")
    return Path(root)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a roofbench command in this process."""
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """No test reads or replaces the user's measured models."""
    folder = tmp_path_factory.getbasetemp() / f"cache-{os.urandom(8).hex()}"
    monkeypatch.setenv("ROOFBENCH_CACHE_DIR", str(folder))
    return folder
