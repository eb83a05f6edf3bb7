"""Bounded costs, forks, signals and the system's refusals, as a shell meets them."""

import gzip
import os
import signal
import subprocess
import sys
import sysconfig

import pytest

import roofbench as rb

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's shell and limits")
ROOF = "--peak 100GFLOP/s --bandwidth 50GB/s"
ROW = "kernel,flops,bytes,seconds\n"


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "s.csv").write_text(ROW + "".join(f"k{n},{n + 1}e6,8e6,1\n" for n in range(20_000)))
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    environment["PATH"] = sysconfig.get_path("scripts") + os.pathsep + environment["PATH"]

    def start(command, **streams):
        return subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=tmp_path,
            env=environment,
            text=True,
            stderr=subprocess.PIPE,
            **streams,
        )

    def run(command):
        with start(command, stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL) as process:
            return process.communicate(timeout=60)[1], process.returncode

    run.start = start
    return run


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"roofbench classify - {ROOF} < /dev/zero", "nothing but zero bytes"),
        ("roofbench time -i /dev/zero", "is a device"),
        (
            "roofbench trace generate one_comp_node --num_npus 1 2> /dev/null; roofbench trace check "
            "one_comp_node --comm-groups /dev/zero",
            "the limit",
        ),
        (f"roofbench classify - -o s.csv {ROOF} < s.csv", "standard input comes from"),
        ("roofbench time -i - -o s.csv < s.csv", "standard input comes from"),
        (f"ulimit -f 100; roofbench classify s.csv -o o.jsonl {ROOF}", "File too large"),
        (f"ulimit -v 900000; OPENBLAS_NUM_THREADS=1 roofbench classify s.csv {ROOF}", "ulimit -v"),
        (f"roofbench classify {'n' * 300}.csv {ROOF}", "name too long"),
        (f"roofbench trace check {'n' * 300}", "name too long"),
    ],
)
def test_one_line_and_nothing_left(shell, tmp_path, request, command, message):
    if " time " in command:
        request.getfixturevalue("timing_host")
    before = (tmp_path / "s.csv").read_bytes()
    said, status = shell(command)
    assert (status, said.count("\n")) == (1, 1), said
    assert message in said
    assert ((tmp_path / "s.csv").read_bytes(), os.listdir(tmp_path / "tmp")) == (before, [])  # noqa: PTH208


def test_a_file_size_limit_is_named_when_it_stops_timing(shell, timing_host):
    said, status = shell("ulimit -f 2000; roofbench time 90")
    assert (status, "ulimit -f" in said) == (1, True), said


def test_a_reader_that_leaves_is_no_failure(shell):
    assert shell(f"roofbench classify s.csv {ROOF} --json | head -c 10") == ("", 0)


@pytest.mark.parametrize("name", ["long.csv", "long.csv.gz", "long.jsonl.gz"])
def test_a_line_past_the_limit(tmp_path, name):
    start = '{"flops": 1}\n{"a": "' if "json" in name else ROW + "k,1,1,1\n" * 200_000
    text = start.encode() + b"x" * (17 << 20)
    (tmp_path / name).write_bytes(gzip.compress(text, 1) if "gz" in name else text)
    with pytest.raises(rb.InputError, match="line of over 16 MiB"):
        rb.classify_table(tmp_path / name, "h100-sxm", "fp32")


@pytest.mark.parametrize(
    "call",
    [rb.load_model, lambda path: rb.classify_table(path, "h100-sxm"), lambda path: rb.chakra.read(path)],
)
def test_a_nul_in_a_path(call):
    with pytest.raises(rb.InputError, match="NUL"):
        call("a\0b.csv")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_no_copy_of_standard_input(shell, tmp_path, number):
    with shell.start(f"exec roofbench classify - {ROOF}", stdin=subprocess.PIPE) as process:
        process.stdin.write(ROW * 200_000)  # More than a pipe holds, so the copy has begun.
        process.stdin.flush()
        process.send_signal(number)
        assert process.wait() == -number
    assert not any((tmp_path / "tmp").iterdir())


def test_ctrl_c_while_importing(shell, tmp_path):
    (tmp_path / "numpy.py").write_text("import time\nprint(flush=True)\ntime.sleep(60)\n")
    with shell.start(f"exec {sys.executable} -m roofbench models", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == ("", 130)


FORKING = """
import multiprocessing, os, warnings, roofbench as rb
from concurrent.futures import ProcessPoolExecutor

def count(**options):
    return rb.classify_table("s.csv", "h100-sxm", "fp32", **options).summary.total

count()
with warnings.catch_warnings(record=True) as caught:
    assert count(executor=ProcessPoolExecutor(2, multiprocessing.get_context("fork"))) == 20_000
assert "spawn" in str(caught[0].message)
if not os.fork():
    rb.presets.rtx_4090().classify_batch([1.0] * 99_999, 1.0, "fp32")
    try:
        count()
    except rb.UnsupportedHostError as error:
        os.write(2, str(error).encode())
    os._exit(0)  # Polars 2.0 hangs in any forked child that shuts Python down.
os.wait()
"""


def test_nothing_hangs_after_a_fork(shell, tmp_path):
    (tmp_path / "forking.py").write_text(FORKING)
    said, status = shell(f"{sys.executable} forking.py")
    assert (status, "forked after its parent had used Polars" in said) == (0, True), said
