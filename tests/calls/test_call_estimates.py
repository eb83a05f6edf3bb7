"""The grounds for `ok`, on made-up visits."""

import itertools
from types import SimpleNamespace

import msgspec
import pytest

import roofbench as rb
from roofbench._calls import measurement
from roofbench._calls.estimate import Usage, Visit, estimate_long, estimate_short, of_one_kind_of_core

HERTZ = 3e9


def short(cycles, *, gated=True, mean=None, rounds=8):
    usage = Usage(seconds=1e-3, own_seconds=1e-3, waits=0, preemptions=0)
    return Visit(
        cycles=[cycles] * rounds,
        mean_cycles=mean or cycles,
        hertz=HERTZ,
        clean_share=gated,
        is_gated=gated,
        usage=usage,
    )


def long(seconds, *, clean=1, on_cpu=1, waits=0, preemptions=0, hertz=HERTZ):
    usage = Usage(seconds=seconds, own_seconds=seconds * on_cpu, waits=waits, preemptions=preemptions)
    cycles = seconds * hertz
    return Visit(
        cycles=[cycles], mean_cycles=cycles, hertz=hertz, clean_share=clean, is_gated=False, usage=usage
    )


def estimate_of(visits):
    return estimate_long(visits, 0.02, 0.02)


@pytest.mark.parametrize("sign", [{"is_on_small_core": True}, {"multiply_latency": 5}])
def test_visits_to_small_cores_are_not_pooled_with_those_to_large_ones(sign):
    large, small = short(300), msgspec.structs.replace(short(500), **sign)
    assert of_one_kind_of_core([small] * 20 + [large] * 5) == [large] * 5
    assert of_one_kind_of_core([small] * 20 + [large]) == [small] * 20


def test_a_call_on_a_small_core_is_flagged(timing_host, monkeypatch):
    monkeypatch.setattr(measurement, "is_small_core", lambda *_: True)
    assert "small_core" in rb.time_call(int, budget=0.01).flags


def test_gated_visits_alone_give_the_figure():
    estimate = estimate_short([short(450, gated=False), *[short(300)] * 3], 0.02)
    assert (estimate.cycles, estimate.problem, estimate.is_gated) == (300, "", True)
    assert 0 < estimate.uncertainty < 6


def test_a_coarse_clock_widens_visits_that_agree():
    visit = msgspec.structs.replace(short(300), resolution=9)
    estimate = estimate_short([visit] * 3, 0.02)
    assert estimate.uncertainty > 9
    assert "tolerance" in estimate.problem


def test_one_clean_visit_is_not_enough():
    assert "only 8 clean rounds" in estimate_short([short(300)], 0.02).problem


@pytest.mark.parametrize(
    "estimate",
    [estimate_short([short(450, gated=False)] * 20, 0.02), estimate_of([long(0.01, clean=0)] * 20)],
)
def test_a_steady_figure_from_a_shared_core_is_not_ok(estimate):
    assert "as low as half" in estimate.problem
    assert estimate.uncertainty == estimate.cycles / 2


def test_clean_ends_picked_from_a_busy_phase_prove_nothing():
    assert estimate_of([long(0.1, clean=index % 2) for index in range(40)]).problem


def test_a_quiet_stretch_after_a_busy_one_is_found():
    estimate = estimate_of([long(0.15, clean=0)] * 20 + [long(0.1)] * 8)
    assert (estimate.cycles, estimate.problem) == (pytest.approx(0.1 * HERTZ), "")


def test_a_shared_core_gives_its_fastest_visits():
    estimate = estimate_of([long(0.15, clean=0)] * 14 + [long(0.1, clean=0)] * 2)
    assert estimate.cycles == pytest.approx(0.1 * HERTZ)


@pytest.mark.parametrize("preemptions", [0, 9])
def test_calls_that_steadily_lose_the_cpu_are_not_ok(preemptions):
    estimate = estimate_of([long(0.2, on_cpu=0.5, preemptions=preemptions)] * 20)
    assert "other work took the CPU" in estimate.problem
    assert estimate.cycles == pytest.approx(0.1 * HERTZ)
    assert not estimate.flags


def test_too_few_long_calls_are_not_ok():
    assert "only 4 of the 5" in estimate_of([long(1)] * 4).problem
    assert not estimate_of([long(1)] * 5).problem


def test_work_keeps_its_cycles_and_sleep_its_seconds_as_the_clock_drifts():
    rates = [2.7e9, 3.3e9] * 4
    work = estimate_of([long(3e8 / rate, hertz=rate) for rate in rates])
    assert (work.cycles, work.problem) == (pytest.approx(3e8), "")
    sleep = estimate_of([long(0.1, hertz=rate, on_cpu=0.001, waits=1, clean=0) for rate in rates])
    assert (sleep.cycles / sleep.hertz, sleep.problem, sleep.flags) == (pytest.approx(0.1), "", ("waits",))


def test_a_call_that_half_works_needs_an_unshared_core():
    assert estimate_of([long(0.1, on_cpu=0.5, waits=1, clean=0)] * 8).problem


def test_rare_slow_calls_count():
    estimate = estimate_short([short(100, mean=150)] * 8, 0.02)
    assert (estimate.cycles, estimate.uncertainty, estimate.flags) == (150, 50, ("uneven",))
    assert estimate.problem


def test_one_stall_does_not():
    assert not estimate_short([short(100, mean=5000), *[short(100)] * 8], 0.02).problem


def test_other_threads_matter_only_to_a_call_that_could_use_them():
    assert not estimate_short([short(300)] * 3, 0.02).allowing_for_threads(1).problem
    assert not estimate_of([long(0.1)] * 5).allowing_for_threads(0.001).problem
    assert estimate_of([long(0.1)] * 5).allowing_for_threads(1).flags == ("threads",)


class Simulated:
    """A callee on a quiet machine, with a clock that only its calls move."""

    preparation = None

    def __init__(self, seconds):
        self.seconds, self.now, self.calls = seconds, 0, 0

    def spend(self, count):
        seconds = sum(itertools.islice(self.seconds, count))
        self.now += seconds
        self.calls += count
        return seconds

    def try_calls(self, count):
        seconds = self.spend(count)
        return {"seconds": seconds, "own_seconds": seconds, "waits": 0, "preemptions": 0}

    def visit(self, count, rounds, samples, gated):
        started = self.now
        groups = [sorted(self.spend(count) * HERTZ / count for _ in range(samples)) for _ in range(rounds)]
        elapsed = self.now - started
        return {
            "cycles": [(group[samples // 2] + group[(samples - 1) // 2]) / 2 for group in groups],
            "mean_cycles": elapsed * HERTZ / (count * rounds * samples),
            "hertz": HERTZ,
            "multiply_latency": 3,
            "clean_share": 1,
            "is_gated": gated,
            "usage": {"seconds": elapsed, "own_seconds": elapsed, "waits": 0, "preemptions": 0},
        }

    def visit_short(self, _meter, count, gated, _max_wait):
        return self.visit(count, 8, 4, gated)

    def visit_long(self, _meter, count, _watch):
        return self.visit(count, 1, 1, False)


@pytest.fixture
def simulate(monkeypatch):
    def run(seconds, budget=None):
        callee = Simulated(seconds)
        monkeypatch.setattr(measurement, "time", SimpleNamespace(perf_counter=lambda: callee.now))
        monkeypatch.setattr(measurement, "current_meter", lambda: SimpleNamespace(cpu=0))
        monkeypatch.setattr(measurement.core, "current_cpu", lambda: 0)
        monkeypatch.setattr(measurement, "OtherThreads", lambda: SimpleNamespace(recent_share=lambda: 0))
        return measurement.Measurement(callee, 0.02, budget).run(), callee

    return run


@pytest.mark.parametrize("first", [1e-8, 1e-3, 3])
@pytest.mark.parametrize("seconds", [3e-8, 1e-6, 9e-5, 2e-4, 1e-3, 0.05, 0.9])
def test_any_length_is_found_whatever_the_first_call_took(simulate, first, seconds):
    estimate, callee = simulate(itertools.chain([first], itertools.repeat(seconds)))
    assert (estimate.cycles, estimate.problem) == (pytest.approx(seconds * HERTZ), "")
    assert callee.now - first < max(0.04, 7 * seconds)


@pytest.mark.parametrize("period", [10, 100, 1000, 5000])
def test_a_cost_that_few_calls_pay_is_averaged_in(simulate, period):
    estimate, _ = simulate(itertools.cycle([1e-7] * (period - 1) + [1e-7 + 1e-7 * period]), budget=0.3)
    assert estimate.cycles == pytest.approx(
        2e-7 * HERTZ, abs=max(estimate.uncertainty, 0.04 * estimate.cycles)
    )
    assert estimate.cycles == pytest.approx(2e-7 * HERTZ, rel=0.1)


def test_a_function_that_speeds_up_gets_more_repeats(simulate):
    estimate, _ = simulate(itertools.chain([0.02, 0.02], itertools.repeat(1e-6)))
    assert (estimate.cycles, estimate.problem, estimate.is_gated) == (pytest.approx(1e-6 * HERTZ), "", True)


def test_a_very_slow_call_is_made_twice(simulate):
    estimate, callee = simulate(itertools.repeat(60))
    assert (callee.calls, estimate.cycles) == (2, 60 * HERTZ)
    assert estimate.problem
