"""A full disk, here a limit on file size, or a kill while writing leaves the earlier output intact."""

import errno
import fcntl
import json
import os
import platform
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import roofbench as rb
from roofbench._base.files import atomic_output, scratch_folder

LIMIT = 100
# Under a limit on file size, some Pythons leave cut-off bytecode, which breaks every later import.
PYTHON = [sys.executable, "-B"]
NOP = "1f2003d5" if platform.machine() == "aarch64" else "90"

PRELUDE = f"""
import ctypes, gc, os, pathlib, resource, signal, sys
import roofbench as rb
from roofbench._cli import main

out, model, limit = sys.argv[1], rb.presets.rtx_4090(), resource.RLIM_INFINITY

def fill_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))

def command(*arguments):
    try:
        main(arguments)
    except SystemExit as stop:
        return stop.code or 0

def classify():
    fill_disk()
    return command("classify", sys.argv[2], "--peak", "1TFLOP/s", "--bandwidth", "1TB/s", "-o", out)

def plot():
    fill_disk()
    return command("plot", "rtx-4090", "-o", out)

def save(write):
    fill_disk()
    try:
        return write(out) or 0
    except rb.RoofbenchError as error:
        print("error:", error, file=sys.stderr)
        return 1

def trace():
    builder = rb.chakra.TraceBuilder()
    for number in range(20):
        builder.compute(f"node {{number}}")
    return builder.build()

def time(*options):
    # The disk fills once the journal is complete.
    write_output = rb.TimingRun._write
    rb.TimingRun._write = lambda *arguments: (fill_disk(), write_output(*arguments))
    try:
        return command("time", *["{NOP}"] * 3, "zz", "--budget", "1e-6", "-o", out, "--resume", *options)
    finally:
        rb.TimingRun._write = write_output
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

def time_for_bhive():
    from roofbench._blocks import scheduler as batch
    timing = rb.BlockTiming(hex="{NOP}" * 40, status=rb.Status.OK, cycles=1.0, uncertainty=0.0)
    batch.time_unordered = lambda jobs, *_: ((index, timing) for index, _ in jobs)
    return time("--format", "bhive")
"""

# Writes once in peace, once to a full disk, and once more to be killed halfway.
THREE_WRITES = f"""
report = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
assert write() == 0 and os.path.getsize(out) > {LIMIT}
pathlib.Path(out).write_text("earlier")
limit = {LIMIT}
print(write(), file=report)
sys.stdin.readline()
gc.collect()  # a file left open by the failed write would be flushed later, and stall there
libc = ctypes.CDLL(None)
libc.signal(signal.SIGXFSZ, libc.pause)
write()
"""

WRITERS = {
    **{f"samples.{suffix}": "classify()" for suffix in ("csv", "parquet", "json", "jsonl")},
    **{f"picture.{suffix}": "plot()" for suffix in ("png", "svg", "pdf", "html")},
    **{f"timings.{suffix}": "time()" for suffix in ("csv", "parquet")},
    "timings-bhive.csv": "time_for_bhive()",
    "trace.et": "save(trace().write)",
    "model.json": "save(model.save)",
    "ert.json": "save(rb.ErtReport.from_model(model).to_json)",
}


def names(folder):
    """But for a timing run's journal, which is meant to stay."""
    return sorted(entry.name for entry in folder.iterdir() if entry.suffix != ".partial")


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_and_then_a_kill(request, tmp_path, name):
    if name.startswith("timings"):
        request.getfixturevalue("timing_host")
    samples, folder = tmp_path / "in.csv", tmp_path / "outputs"
    samples.write_text("arithmetic_intensity,achieved_throughput\n" + "2,1e9\n" * 50)
    folder.mkdir()
    output = folder / name
    program = f"{PRELUDE}\nwrite = lambda: {WRITERS[name]}\n{THREE_WRITES}"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*PYTHON, "-c", program, output, samples], text=True, **pipes) as child:
        try:
            assert (child.stdout.readline() or child.stderr.read()) == "1\n"
            assert (names(folder), output.read_text()) == ([name], "earlier")
            print(file=child.stdin, flush=True)
            while [path.stat().st_size for path in folder.glob(".*.tmp")] != [LIMIT]:
                assert child.poll() is None, child.stderr.read()
                time.sleep(0.005)
        finally:
            child.kill()
        said = child.stderr.read()
    assert child.returncode == -signal.SIGKILL
    assert f"error: cannot write {output}: {os.strerror(errno.EFBIG)}" in said
    assert "Traceback" not in said
    assert output.read_text() == "earlier"

    with atomic_output(output) as scratch:
        scratch.write_text("later")
    assert (names(folder), output.read_text()) == ([name], "later")


@pytest.mark.parametrize("room", [60, 3000])
def test_a_journal_that_fills_the_disk_can_be_resumed(cli, timing_host, tmp_path, room):
    output, journal = tmp_path / "out.jsonl", tmp_path / "out.jsonl.partial"
    output.write_text("earlier")
    arguments = ["time", *[NOP] * 40, "--budget", "1e-6", "-o", str(output)]
    # The sandbox's memory counts as a file, so it is set up first.
    program = (
        f"{PRELUDE}\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        f"rb.time_block('{NOP}', budget=1e-6)\nlimit = {room}\nfill_disk()\nmain({arguments})"
    )
    done = subprocess.run([*PYTHON, "-c", program, output], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith(f"error: cannot write {journal}: {os.strerror(errno.EFBIG)}\n")
    assert output.read_text() == "earlier"
    assert journal.exists() == ("Add --resume" in done.stderr) == (room == 3000)
    kept = dict(map(json.loads, journal.read_text().split("\n")[1:-1])) if journal.exists() else {}

    assert cli(*arguments, "--resume").status == 0
    rows = [json.loads(line) for line in output.read_text().splitlines()]
    assert len(rows) == 40
    assert all(rows[index]["cycles"] == row["cycles"] for index, row in kept.items())


def test_writers_of_one_file_leave_each_other_alone(tmp_path):
    output = tmp_path / "out"

    def write(letter):
        with atomic_output(output) as scratch, scratch.open("w") as file:
            file.write(letter * 10)
        return output.read_text()

    with atomic_output(output) as slow:
        slow.write_text("slow")
        write("a")
    assert output.read_text() == "slow"
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(write, "abcd" * 25)) <= {letter * 10 for letter in "abcd"}
    assert names(tmp_path) == ["out"]


def test_the_pieces_that_kills_leave_do_not_pile_up(tmp_path):
    program = (
        "import os, sys\nfrom roofbench._base.files import scratch_folder\n"
        "with scratch_folder(sys.argv[1]) as folder:\n"
        "    (folder / 'piece').touch()\n    os.kill(os.getpid(), 9)"
    )
    for _ in range(2):
        subprocess.run([*PYTHON, "-c", program, tmp_path / "out"], check=False)
        assert len(list(tmp_path.glob("*/piece"))) == 1
    with scratch_folder(tmp_path / "out"), atomic_output(tmp_path / "out"):
        pass
    assert names(tmp_path) == ["out"]


def test_many_outputs_need_few_descriptors(tmp_path):
    program = (
        f"{PRELUDE}\nresource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))\n"
        "for number in range(150):\n    model.save(f'{out}/{number}.json')\n"
        "sys.exit(command('trace', 'generate', '--num_npus', '150', '-o', f'{out}/traces'))"
    )
    done = subprocess.run([*PYTHON, "-c", program, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(names(tmp_path)) == 151
    assert any(tmp_path.glob("traces/**/*.149.et"))


def test_a_file_system_without_locks_is_written_all_the_same(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with atomic_output(tmp_path / "out") as scratch:
        scratch.write_text("whole")
    assert (names(tmp_path), (tmp_path / "out").read_text()) == (["out"], "whole")


def test_a_name_of_the_greatest_length_can_be_written(tmp_path):
    output = tmp_path / ("\N{ROCKET}" * 62 + ".json")
    rb.presets.rtx_4090().save(output)
    assert rb.load_model(output) == rb.presets.rtx_4090()


def test_a_pipe_is_written_to_and_a_folder_is_refused(tmp_path):
    pipe, model = tmp_path / "pipe", rb.presets.rtx_4090()
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        model.save(pipe)
        assert json.load(reader)["target"] == model.target
    assert pipe.is_fifo()
    with pytest.raises(rb.RoofbenchError, match="Is a directory"):
        model.save(tmp_path)
