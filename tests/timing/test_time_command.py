import io
import json
import os
import pty
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

pytestmark = pytest.mark.usefixtures("timing_host")
QUICKLY = ("--budget", "0.002")
READERS = {
    "csv": lambda path: pl.read_csv(path, schema_overrides={"hex": pl.String}).to_dicts(),
    "parquet": lambda path: pl.read_parquet(path).to_dicts(),
    "json": lambda path: json.loads(path.read_text())["rows"],
    "jsonl": lambda path: [json.loads(line) for line in path.read_text().splitlines()],
}


@pytest.mark.usefixtures("x86_host")
def test_the_terminal_shows_instructions_and_causes(cli):
    done = cli("time", "480fafc0", "0f0b", "\x1b[2J", *QUICKLY)
    assert done.status == 0
    assert "imul rax, rax" in done.stdout
    assert "illegal instruction" in done.stdout
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.usefixtures("x86_host")
def test_every_format_has_a_row_for_each_block(cli, tmp_path, suffix):
    (tmp_path / "in.csv").write_text("31e4,0.5\n,0.1\n0f05,0.2\n")
    output = tmp_path / f"out.{suffix}"
    done = cli("time", "90", "-i", tmp_path / "in.csv", "-o", output, "--tolerance", "5%", *QUICKLY)
    rows = READERS[suffix](output)
    assert (done.status, done.stdout) == (0, "")
    assert [row["hex"] for row in rows] == ["90", "31e4", "", "0f05"]
    assert [row["cycles"] is None for row in rows] == [False, False, True, True]
    assert (rows[0]["tolerance"], rows[0]["unroll_short"], rows[0]["unroll_long"]) == (0.05, 200, 800)
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", output.name}


@pytest.mark.usefixtures("x86_host")
def test_options_reach_the_block(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"488b03\n")))
    options = "--register rbx=0x200000 --memory-value 0x200000=7 --memory-fill -1"
    options += " --unroll 10,20 --mode loop --clock tsc"
    (row,) = json.loads(cli("time", "-i", "-", "--json", *options.split(), *QUICKLY).stdout)["rows"]
    assert row["start_values"] == "rbx=0x200000 memory=0xffffffffffffffff [0x200000:0x200008]=0x7"
    assert (row["unroll_short"], row["unroll_long"], row["mode"], row["clock"]) == (10, 20, "loop", "tsc")


def test_bhive_format_has_the_ok_figures_times_100(cli, monkeypatch):
    from roofbench import BlockTiming, Status

    timings = [
        BlockTiming(hex="90", status=Status.OK, cycles=0.25, uncertainty=0.01),
        BlockTiming(hex="50", status=Status.NOISY, cycles=2.0, uncertainty=1.0),
    ]
    monkeypatch.setattr(
        "roofbench._blocks.scheduler.time_unordered", lambda *_: (one for one in enumerate(timings))
    )
    done = cli("time", "90", "50", "--format", "bhive")
    assert done.stdout == "90,25.000000\n"
    assert "leaves out the 1" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "give blocks"),
        ("90 --tolerance 2", 2, "such as 2% or 0.02"),
        ("90 --unroll 100", 2, "two numbers"),
        ("90 --register rax", 2, "equals sign"),
        ("90 --resume", 2, "needs the -o"),
        ("90 --format bhive -o out.json", 2, "is CSV"),
        ("-i absent.hex", 1, "cannot read absent.hex"),
        ("-i empty.csv", 1, "no blocks"),
        ("-i empty.csv -o empty.csv", 1, "would replace the input"),
        ("90 -o out.txt", 1, "cannot tell the format"),
        ("90 -o absent/out.csv", 1, "cannot write"),
    ],
)
def test_mistakes_are_named(cli, tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.csv").write_text("hex\n")
    done = cli("time", *arguments.split())
    assert done.status == status
    assert message in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_resumes_without_losing_or_repeating_a_row(cli, tmp_path, numbered_block, stop):
    blocks = list(map(numbered_block, range(3000)))
    source, output, journal = tmp_path / "in.hex", tmp_path / "out.jsonl", tmp_path / "out.jsonl.partial"
    source.write_text("\n".join(blocks))
    output.write_text("earlier")
    arguments = ["time", "-i", source, "-o", output, "--budget", "1e-6"]
    with subprocess.Popen([sys.executable, "-m", "roofbench", *arguments], stderr=subprocess.PIPE) as run:
        while not (journal.exists() and journal.stat().st_size > 10_000):
            assert run.poll() is None
            time.sleep(0.001)
        run.send_signal(signal.SIGSTOP)
        if not journal.exists():
            run.kill()
            pytest.skip("this process was held up until the run had ended")
        assert "another run is writing" in cli(*arguments, "--resume").stderr
        run.send_signal(stop)
        run.send_signal(signal.SIGCONT)
        assert run.wait() == (-stop if stop == signal.SIGKILL else 130)
    assert output.read_text() == "earlier"
    measured = dict(json.loads(line) for line in journal.read_text().split("\n")[1:-1])
    with journal.open("a") as file:
        file.write('[2999,{"hex":"b8')

    assert "continue it with --resume" in cli(*arguments).stderr
    assert "other blocks or options" in cli(*arguments, "--resume", "--mode", "loop").stderr
    assert cli(*arguments, "--resume").status == 0
    rows = READERS["jsonl"](output)
    assert [row["hex"] for row in rows] == blocks
    assert 0 < len(measured) < len(blocks)
    assert all(rows[index]["cycles"] == row["cycles"] for index, row in measured.items())
    assert not journal.exists()


def test_a_terminal_gets_a_progress_bar(tmp_path, sample):
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "roofbench",
        "time",
        sample.nop,
        sample.add,
        "-o",
        tmp_path / "out.csv",
        *QUICKLY,
    ]
    done = subprocess.run(command, stderr=theirs, check=False, env={**os.environ, "TERM": "xterm"})
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert done.returncode == 0, shown
    assert b"0/2" in shown or b"2/2" in shown


def test_doctor_reports_the_clock_and_the_noise(cli):
    assert "self-check" in cli("doctor", "--seconds", "0.01").stdout
    found = json.loads(cli("doctor", "--seconds", "0.01", "--json").stdout)
    assert (found["format"], found["timing_problem"]) == ("roofbench.diagnosis", None)
    for core in found["cores"]:
        assert (core["clock"] == "counter") == (core["counter_problem"] is None)
        assert 0 <= core["clean_share"] <= 1


@pytest.mark.parametrize("options", [(), ("--refresh",)])
def test_the_roofline_can_be_measured_again(cli, monkeypatch, options, sample):
    from roofbench import RooflineModel

    asked = []

    def load(name, *, refresh):
        asked.append((name, refresh))
        return RooflineModel("core", {"fp64": 16e9}, {"l1": 64e9}, metadata={"clock_hertz": 1e9})

    monkeypatch.setattr("roofbench._blocks.run.load_model", load)
    assert cli("time", sample.nop, "--roofline", *options, *QUICKLY).status == 0
    assert asked == [("host-1", bool(options))]
