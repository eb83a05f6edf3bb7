"""The program keeps its streams, signals and exit status, whatever becomes of roofbench."""

import os
import pty
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
import pytest

import roofbench as rb


@pytest.fixture
def run(model, tmp_path):
    model.save(tmp_path / "model.json")
    return [sys.executable, "-m", "roofbench", "run", "--model", tmp_path / "model.json"]


@contextmanager
def started(*command):
    """Yields roofbench's process, and the program's id once it has done some work."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            process.stdout.readline()
            yield process, int(process.stdout.readline())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def status_of(pid, field):
    return Path(f"/proc/{pid}/status").read_text().partition(f"\n{field}:")[2].split()[0]


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def without_glibcs_signals(status):
    """Signals 32 and 33 are its own. Its posix_spawn leaves them ignored, and no program may set them."""
    return re.sub(rb"(?<=Sig...:\t)\w+", lambda mask: b"%x" % (int(mask[0], 16) & ~(3 << 31)), status)


def test_streams_descriptors_environment_and_status_are_the_programs(run, tmp_path):
    script = 'cat; echo "$0" "$1" >&2; cat <&3; env | sort; ls /proc/self/fd; '
    script += "grep 'Sig[BI]' /proc/self/status; exit 5"
    (tmp_path / "third").write_text("from 3\n")

    def outcome(*before):
        shell = ["sh", "-c", 'exec "$@" 3< third', "sh", *before, "sh", "-c", script, "--plot", "a b"]
        return subprocess.run(shell, input=b"in\xff\n", capture_output=True, cwd=tmp_path, env=environment)

    environment = {name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))}
    plain, profiled = outcome(), outcome(*run)
    assert (profiled.returncode, without_glibcs_signals(profiled.stdout)) == (
        5,
        without_glibcs_signals(plain.stdout),
    )
    assert profiled.stderr.startswith(b"--plot a b\n")
    assert b"exit status 5" in profiled.stderr
    assert b"too short to profile" in profiled.stderr


def test_a_crash_is_reported_with_its_profile(run, build, tmp_path):
    command = [*run, "-o", "out.csv", build("processes.c"), "crashes"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == -signal.SIGSEGV
    assert "killed by SIGSEGV" in done.stderr
    assert "dot+0x" in done.stderr
    assert "dot" in pl.read_csv(tmp_path / "out.csv")["function"]
    assert len(done.stderr.splitlines()) <= 24


def test_ctrl_c_at_a_terminal_gives_the_report_so_far(run, build, tmp_path):
    terminal, theirs = pty.openpty()
    script = 'exec < "$0" > "$0" 2>&1; test -t 0 && exec "$@"'
    command = [
        "sh",
        "-c",
        script,
        os.ttyname(theirs),
        *run,
        build("processes.c"),
        "endless",
        tmp_path / "end",
    ]
    seen = b""
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            while seen.count(b"\n") < 2:
                seen += os.read(terminal, 4096)
            os.write(terminal, b"\x03")
            assert process.wait(60) == -signal.SIGINT
        finally:
            (tmp_path / "end").touch()
    while select.select([terminal], [], [], 0.1)[0]:
        seen += os.read(terminal, 4096)
    os.close(terminal)
    os.close(theirs)
    assert b"dot+0x" in seen
    assert b"profile so far" in seen


@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)])
def test_a_signal_reaches_the_program_once(run, build, send, number):
    with started(*run, "--no-count", build("processes.c"), "counts_signals") as (process, _):
        send(process.pid, number)
        assert process.wait(60) == 41


def test_a_program_that_outlives_ctrl_c_is_let_go_and_waited_for(run, build, tmp_path):
    with started(*run, build("processes.c"), "ignores_interrupts", tmp_path / "end") as (process, program):
        os.killpg(process.pid, signal.SIGINT)
        assert any("went on after Ctrl-C" in line for line in process.stderr)
        assert status_of(program, "TracerPid") == "0"
        (tmp_path / "end").touch()
        assert process.wait(60) == 7


def test_job_control_stops_and_continues_the_program(run, build, tmp_path):
    with started(*run, "--no-count", build("processes.c"), "endless", tmp_path / "end") as (process, program):
        os.kill(program, signal.SIGSTOP)
        time.sleep(0.2)
        (tmp_path / "end").touch()
        assert not select.select([process.stdout], [], [], 0.3)[0]
        os.kill(program, signal.SIGCONT)
        assert (process.stdout.readline(), process.wait(60)) == ("finished\n", 0)


@pytest.mark.parametrize("victim", ["roofbench", "tracer"])
def test_the_program_runs_on_if_we_are_killed(run, build, tmp_path, victim):
    with started(*run, build("processes.c"), "endless", tmp_path / "end") as (process, program):
        time.sleep(0.3)
        os.kill(
            process.pid if victim == "roofbench" else int(status_of(program, "TracerPid")), signal.SIGKILL
        )
        eventually(lambda: status_of(program, "TracerPid") == "0")
        (tmp_path / "end").touch()
        assert process.stdout.readline() == "finished\n"
        assert victim == "roofbench" or "tracer was killed" in process.stderr.read()


def test_a_child_that_is_left_running_is_let_go(profile, build, tmp_path):
    script = '"$0" endless end > out & while [ "$(wc -l < out)" != 2 ]; do sleep 0.05; done'
    (tmp_path / "out").touch()
    try:
        result = profile(["sh", "-c", f'cd "$1"; {script}', build("processes.c"), tmp_path])
        assert any("1 of its children ran on" in warning for warning in result.warnings)
        eventually(lambda: status_of(int((tmp_path / "out").read_text().split()[1]), "TracerPid") == "0")
    finally:
        (tmp_path / "end").touch()
    eventually(lambda: "finished" in (tmp_path / "out").read_text())


@pytest.mark.usefixtures("x86_host")
def test_a_second_pass_reads_a_file_again_and_says_that_it_cannot_read_a_pipe(run, build, tmp_path):
    command = [*run, "--passes", "2", "-o", tmp_path / "out.csv", build("processes.c"), "reads_rounds"]
    (tmp_path / "input").write_text("50000\n")
    with (tmp_path / "input").open() as file:
        subprocess.run(command, stdin=file, check=True, capture_output=True)
    assert pl.read_csv(tmp_path / "out.csv").filter(function="dot")["flops"].sum() == 1e8
    piped = subprocess.run(command, input="50000\n", text=True, check=True, capture_output=True)
    assert "the second exited with status 9; the second cannot read a pipe" in piped.stderr


def test_it_works_for_an_ordinary_user(build):
    """Root without capabilities is one, to ptrace and to perf."""
    if os.geteuid():
        pytest.skip("every other test runs as an ordinary user here")
    if not (setpriv := shutil.which("setpriv")):
        pytest.skip("setpriv is not on PATH")
    without_rights = [setpriv, "--bounding-set=-all", "--inh-caps=-all", sys.executable, "-m", "roofbench"]
    done = subprocess.run(
        [*without_rights, "run", "--no-count", build("processes.c"), "plain"], capture_output=True, text=True
    )
    assert (done.returncode, "dot+0x" in done.stderr) == (0, True)


def test_a_callable_fails_like_a_script(profile):
    assert profile(lambda: 1 / 0, count=False).returncode == 1
    assert profile(lambda: sys.exit(4), count=False).returncode == 4
    assert profile(lambda: os.kill(os.getpid(), 9), count=False).returncode == -9


def test_programs_that_cannot_be_profiled_are_named_with_the_cause(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    contents = {
        "old": b"\x7fELF\x01" + bytes(60),
        "owned": b"#!/bin/sh\n",
        "orphan": b"#!/no/such\n",
        "text": b"",
    }
    for (name, data), mode in zip(contents.items(), (0o700, 0o4700, 0o700, 0o600), strict=True):
        Path(name).write_bytes(data)
        Path(name).chmod(mode)
    expected = {
        "./old": (1, "32-bit"),
        "./owned": (1, "setuid"),
        "./orphan": (127, "interpreter or loader"),
        "./text": (126, "Permission denied"),
        "./absent": (127, "no such program"),
        "orphan": (1, "write ./orphan"),
    }
    for name, (status, cause) in expected.items():
        outcome = cli("run", name)
        assert (outcome.status, cause in outcome.stderr) == (status, True), outcome


def test_a_program_that_is_already_traced_gets_a_clear_message(profile, capfd):
    profile([sys.executable, "-m", "roofbench", "run", "true"], count=False)
    assert "true is already traced by process" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        ("ls -l", {}, r"as in \['ls', '-l'\]"),
        ([], {}, "list of arguments or a callable"),
        (["true", 3], {}, "text or paths, not 3"),
        (["true"], {"passes": 3}, "1 or 2"),
        (["true"], {"passes": 2, "count": False}, "only counts"),
        (["true"], {"output": "out.txt"}, "csv"),
        (["true"], {"model": "no-such"}, "no-such"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(command, options, cause):
    with pytest.raises(rb.InputError, match=cause):
        rb.profile(command, **options)


def test_each_rank_needs_a_file_of_its_own(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "3")
    refused = cli("run", "-o", tmp_path / "out.csv", "touch", tmp_path / "ran")
    assert (refused.status, "out-{rank}.csv" in refused.stderr) == (1, True)
    assert "Rank 3: true" in cli("run", "--no-count", "-o", tmp_path / "out-{rank}.csv", "true").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["out-3.csv"]
