"""No test here depends on a speed."""

import ctypes
import functools
import shutil
import subprocess
from pathlib import Path

import pytest

import roofbench as rb


@pytest.fixture
def quickly(timing_host):
    """time_call that does not wait for a quiet core."""
    return functools.partial(rb.time_call, budget=0.002)


@pytest.fixture(scope="session")
def library_path(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler on PATH")
    path = tmp_path_factory.mktemp("callees") / "libcallees.so"
    source = Path(__file__).with_name("callees.c")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-pthread", source, "-o", path], check=True)
    return path


@pytest.fixture
def library(library_path):
    """With no types declared, and nothing recorded."""
    library = ctypes.CDLL(library_path)
    library.values = (ctypes.c_double * 32).in_dll(library, "seen")
    library.bits = ctypes.c_uint64.in_dll(library, "seen_bits")
    library.values[:] = [0] * 32
    library.bits.value = 12345
    return library
