"""Timing where a container has taken something away. Each test restricts a process of its own."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.usefixtures("timing_host", "x86_host")

PRELUDE = """
import ctypes, json, struct, sys
prctl = ctypes.CDLL(None).prctl
prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
"""
# This filter answers as gVisor does: seccomp() with any flag is an invalid argument.
REFUSE_SECCOMP_FLAGS = """
LOAD, IF_EQUAL, RETURN, SECCOMP, EINVAL, ALLOW = 0x20, 0x15, 0x06, 317, 0x50016, 0x7FFF0000
rules = [(LOAD, 0, 0, 0), (IF_EQUAL, 0, 3, SECCOMP), (LOAD, 0, 0, 24), (IF_EQUAL, 1, 0, 0)]
rules += [(RETURN, 0, 0, EINVAL), (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
program = ctypes.create_string_buffer(struct.pack("HP", 6, ctypes.addressof(code)))
refused = prctl(38, 1, 0, 0, 0) or prctl(22, 2, ctypes.addressof(program), 0, 0)
"""
FORCE_STORE_BYPASS_OFF = "refused = prctl(53, 0, 8, 0, 0)"


def restricted(restriction, expression):
    lines = [PRELUDE, restriction, "if refused: sys.exit(77)", "import roofbench as rb"]
    script = "\n".join([*lines, f"print(json.dumps({expression}))"])
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("this kernel does not offer the restriction")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_blocks_run_where_seccomp_takes_no_flags():
    assert restricted(REFUSE_SECCOMP_FLAGS, "rb.time_block('90', budget=0.02).status") in ("ok", "noisy")


def test_results_and_the_doctor_say_that_store_bypass_is_disabled():
    copy, add, call, advice = restricted(
        FORCE_STORE_BYPASS_OFF,
        "[*(one.flags for one in rb.time_blocks(['488b06488907', '4801d8'], budget=0.02)),"
        " rb.time_call(int, budget=0.01).flags, rb.diagnose(seconds=0.01).advice]",
    )
    assert ["store_bypass_disabled" in flags for flags in (copy, add, call)] == [True, False, True]
    assert any("store bypass is disabled" in sentence for sentence in advice)
