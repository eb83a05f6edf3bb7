import ctypes
import math
import pickle
import time

import numpy as np
import pytest

import roofbench as rb
from roofbench._base.intervals import half_interval
from roofbench._base.verdict import judge
from roofbench._calls.ratios import Turn, ratio_of
from roofbench._native import core


@pytest.mark.parametrize(
    ("ratio", "uncertainty", "verdict"),
    [
        (1.03, 0.01, "slower"),
        (0.97, 0.01, "faster"),
        (1.004, 0.005, "same"),
        (1.015, 0.01, "inconclusive"),
        (1, 0.02, "inconclusive"),
        (9, math.inf, "inconclusive"),
    ],
)
def test_verdicts(ratio, uncertainty, verdict):
    assert judge(ratio, uncertainty, 0.01) == verdict


@pytest.mark.parametrize(("count", "quantile"), [(2, 63.657), (3, 9.925), (5, 4.604), (16, 2.947)])
def test_students_quantiles(count, quantile):
    assert half_interval(math.sqrt(count), count, 0.99) == pytest.approx(quantile, rel=0.005)


@pytest.mark.parametrize("count", [8, 40, 400])
def test_intervals_hold_the_truth_through_phases_and_spikes(count):
    draw, held = np.random.default_rng(count), 0
    for _ in range(300):
        phase = np.repeat(draw.choice([1, 1.6], count // 4), 4)[:, None]
        spikes = np.where(draw.random((count, 2)) < 0.03, 3, 1)
        times = phase * spikes * [1, 1.03] * draw.lognormal(0, 0.02, (count, 2))
        ratio = ratio_of([Turn(old, new, False, False) for old, new in times], 0.01)
        held += abs(ratio.value - 1.03) <= ratio.uncertainty
    assert held >= 291


def test_rare_slow_calls_count():
    ratio = ratio_of([Turn(1, 11 if number % 20 == 0 else 1, True, False) for number in range(640)], 0.01)
    assert (ratio.value, ratio.is_uneven) == (pytest.approx(1.5), True)


def test_a_function_that_does_fifty_times_the_work_is_never_faster(timing_host):
    found = rb.compare_calls(sum, sum, (range(100),), new_args=(range(5000),), budget=0.3)
    assert found.verdict in ("slower", "inconclusive")
    assert found.ratio > 2
    assert pickle.loads(pickle.dumps(found)) == found


def test_one_turn_gives_no_verdict(timing_host):
    found = rb.compare_calls(time.sleep, time.sleep, (0.002,), budget=0.001)
    assert (found.turns, found.uncertainty, found.verdict) == (1, math.inf, "inconclusive")


@pytest.mark.parametrize("compares", [False, True])
def test_setup_runs_before_every_call_and_is_not_timed(timing_host, compares):
    events = []

    def setup():
        events.append("setup")
        time.sleep(0.004)

    options = {"args": ("call",), "setup": setup, "budget": 0.1}
    if compares:
        seconds = rb.compare_calls(events.append, events.append, **options).old_seconds
    else:
        timing = rb.time_call(events.append, **options)
        seconds = timing.seconds
        assert (timing.conditions.has_setup, "waits" in timing.flags) == (True, False)
    assert events == ["setup", "call"] * (len(events) // 2)
    assert seconds < 0.002


def test_a_failing_setup_stops_a_native_function(quickly, library):
    counts = iter(range(4))
    with pytest.raises(StopIteration):
        quickly(library.whole, (ctypes.c_uint64(1),), setup=counts.__next__, budget=5)


def test_cold_flushes_the_arguments_after_setup(quickly, monkeypatch):
    data, events, flush = np.ones(1001), [], core.flush_lines
    monkeypatch.setattr(core, "flush_lines", lambda *extent: (events.append(extent), flush(*extent)))
    timing = quickly(np.sum, (data,), setup=lambda: events.append("setup"), cold=True)
    assert timing.conditions.cold
    assert events == ["setup", (data.ctypes.data, 8008)] * (len(events) // 2) != []


@pytest.mark.parametrize(
    ("options", "message"),
    [({"setup": 3}, "setup must be a function"), ({"cold": True, "overlap": True}, "overlap")],
)
def test_refusals(quickly, library, options, message):
    with pytest.raises(rb.InputError, match=message):
        quickly(library.whole, (1,), **options)
