"""The plan of a run with a deadline is tested against a made-up timer, and its results on real blocks."""

import json
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import roofbench as rb
from roofbench._blocks import deadline, progress
from roofbench._blocks.lanes import CoreState
from roofbench._blocks.settings import Job, Settings
from roofbench._native import core

pytestmark = pytest.mark.usefixtures("timing_host")


def figure(uncertainty, status="noisy"):
    return rb.BlockTiming(hex="90", status=rb.Status(status), cycles=1.0, uncertainty=uncertainty)


def by_deadline(first, second, *, is_interrupted=lambda: False):
    """`first` and `second` give each pass's results by index. A pass ends at a block that has none."""
    asked = []

    def timer(jobs, _should_stop):
        for index, job in jobs:
            results = first if job.effort == core.FIRST_FIGURE else second
            if index not in results:
                return
            asked.append(index)
            yield index, results[index]

    jobs = enumerate(Job(block, Settings()) for block in ["90", "90", "90", "90", "zz"])
    ends_at = time.monotonic() + 600
    return dict(
        deadline.time_by_deadline(jobs, timer, is_interrupted, ends_at=ends_at, total=5, cores=1)
    ), asked


FIRST = {0: figure(0.1), 1: figure(0.01, "ok"), 2: figure(0.3), 3: figure(0.2), 4: figure(0.01, "ok")}


def test_the_time_left_goes_to_the_least_certain_and_the_better_figure_is_kept():
    results, asked = by_deadline(FIRST, {2: figure(0.02, "ok"), 3: figure(0.4)})
    assert asked == [0, 1, 2, 3, 4, 2, 3]
    assert [results[index].uncertainty for index in range(4)] == [0.1, 0.01, 0.02, 0.2]


def test_a_block_that_was_never_reached_says_so_unless_it_is_no_code():
    results, _ = by_deadline({0: figure(0.1)}, {})
    assert [results[index].status for index in range(5)] == ["noisy", *["timeout"] * 3, "invalid"]
    assert (results[2].cycles, "deadline" in results[2].detail) == (None, True)


def test_an_interrupted_run_gives_only_final_results_so_that_it_can_be_resumed():
    assert by_deadline(FIRST, {}, is_interrupted=lambda: True)[0].keys() == {1, 4}


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=0.0)
    for module in (deadline, progress):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    return now


@pytest.mark.parametrize("overhead", [0.0002, 0.0008])
def test_the_first_pass_fills_most_of_the_time_whatever_a_block_costs(clock, overhead):
    pace, in_flight = deadline._Pace(5, 5000, 1), []
    for number in range(5000 + 192):
        if number < 5000:
            in_flight.append(Job("90", None, budget=pace.next_budget()))
        if number >= 192:
            clock.seconds += overhead + in_flight[0].budget
            pace.note_finished(in_flight.pop(0))
    assert 4.3 < clock.seconds < 4.8


@pytest.mark.parametrize("threads", [0, 2])
def test_every_block_gets_a_figure_well_before_a_generous_deadline(sample, threads):
    blocks = [sample.add, sample.illegal, sample.load] * 10
    with ThreadPoolExecutor(2) as executor:
        timings = rb.time_blocks(blocks, deadline=300, budget=0.02, executor=executor if threads else None)
    assert [timing.cycles is not None for timing in timings] == [True, False, True] * 10
    assert timings[1].status == "illegal"


def test_a_deadline_too_short_for_a_stream_still_gives_every_row_in_order(sample):
    blocks = [sample.add, sample.load] * 50_000
    timings = list(rb.iter_block_timings(iter(blocks), deadline=0.05))
    assert [timing.hex for timing in timings] == blocks
    assert (timings[-1].status, timings[-1].cycles) == ("timeout", None)


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), "soon"])
def test_a_deadline_is_a_positive_number(seconds):
    with pytest.raises(rb.InputError, match="deadline"):
        rb.time_blocks(["90"], deadline=seconds)


def test_a_stopped_run_resumes_under_a_deadline(sample, tmp_path):
    source, output = tmp_path / "blocks.hex", tmp_path / "timings.json"
    source.write_text(f"zz\n{sample.add}\n" * 400)
    with rb.TimingRun(source, output=output, budget=0.002, workers=1) as run:
        for _ in run:
            run.stop()
        assert 0 < run.timed < 800
    options = ["-i", source, "-o", output, "--resume", "--deadline", "300", "--budget", "0.002"]
    subprocess.run([sys.executable, "-m", "roofbench", "time", *options], check=True)
    assert [row["cycles"] is not None for row in json.loads(output.read_text())["rows"]] == [
        False,
        True,
    ] * 400


def test_a_starved_run_says_once_how_long_it_will_take_and_names_the_option(clock):
    run, starved = progress.Progress(10_000, budget=1), [CoreState(clean_share=0.02)]
    with warnings.catch_warnings(action="error"):
        run.note(starved)
        clock.seconds, run.timed = 4, 100
        run.note([CoreState(clean_share=0.5)])
    with pytest.warns(rb.MeasurementWarning, match=r"2% of the time.*about 7 minutes.*--deadline"):
        run.note(starved)
    with warnings.catch_warnings(action="error"):
        run.note(starved)
