"""When a block counts as settled, on synthetic rounds, so that a busy machine cannot fail these."""

import platform
import random
from types import SimpleNamespace

import pytest

from roofbench._blocks.case import Case
from roofbench._blocks.settings import Job, Settings
from roofbench._native import core

pytestmark = pytest.mark.usefixtures("timing_host")
NOP = bytes.fromhex("1f2003d5" if platform.machine() == "aarch64" else "90")


MONITOR = SimpleNamespace(cpu=0, lacks_store_bypass=False)


def reply(cycles, seconds=1e-4, shared=0.0, **fields):
    usual = {
        "outcome": "ran",
        "flags": (),
        "pages": 0,
        "copies": (200, 800),
        "may_skip_trial": False,
        "clock": "tsc",
    }
    usual |= {"resolution": 0, "block_error": 0, "loop_error": 0, "multiply_latency": 3, "drop_cause": None}
    return SimpleNamespace(cycles=cycles, sampling_seconds=seconds, shared_seconds=shared, **usual | fields)


def settle(visit, on=MONITOR, **options):
    case = Case(0, NOP, Job(NOP, Settings(**options)))
    for count in range(1, 1000):
        if timing := case.take(visit(count, case), on):
            return timing, count
    pytest.fail("the case never ended")


def test_one_steady_visit_is_not_enough():
    timing, visits = settle(lambda *_: reply([3.0] * 16))
    assert (timing.status, timing.cycles, visits) == ("ok", 3.0, 2)
    assert timing.uncertainty == pytest.approx(0.5 / 600, abs=1e-5)


def test_the_clocks_resolution_widens_rounds_that_agree():
    coarse = reply([3.0] * 16, resolution=0.04)
    timing, _ = settle(lambda *_: coarse)
    assert (timing.status, timing.uncertainty) == ("ok", pytest.approx(0.04, abs=1e-4))
    timing, visits = settle(lambda *_: coarse, tolerance=0.01)
    assert (timing.status, visits) == ("noisy", 2)
    assert "too coarse" in timing.detail


def test_what_known_blocks_were_off_by_widens_every_figure():
    steady = reply([3.0] * 16, block_error=0.1)
    timing, visits = settle(lambda *_: steady)
    assert (timing.status, timing.uncertainty, visits) == ("noisy", pytest.approx(0.3, abs=1e-3), 2)
    assert "known figures" in timing.detail
    assert settle(lambda *_: steady, tolerance=0.15)[0].status == "ok"


def test_a_mispredicted_loop_end_is_spread_over_the_iterations_of_loops_alone():
    steady = reply([3.0] * 16, loop_error=60)
    assert settle(lambda *_: steady)[0].status == "ok"
    timing, _ = settle(lambda *_: steady, mode="loop")
    assert (timing.status, timing.uncertainty) == ("noisy", pytest.approx(60 / 600, abs=1e-3))


def test_a_steadily_wrong_visit_is_outvoted():
    timing, visits = settle(lambda count, _: reply([4.5 if count == 1 else 3.0] * 5))
    assert (timing.status, timing.cycles, visits) == ("ok", 3.0, 5)


def test_visits_that_keep_disagreeing_are_noisy_though_each_is_steady():
    timing, _ = settle(lambda count, _: reply([3.0 + count % 2] * 5))
    assert timing.status == "noisy"
    assert timing.cycles - timing.uncertainty < 3.5 < timing.cycles + timing.uncertainty
    assert "changes from one round to the next" in timing.detail


def test_a_loop_gets_the_rounds_that_would_hold_up_a_batch():
    def status(mode):
        choose = random.Random(0)
        return settle(lambda *_: reply([choose.gauss(10, 2) for _ in range(16)]), mode=mode)[0].status

    assert (status("unroll"), status("loop")) == ("noisy", "ok")


def test_the_tolerance_has_a_floor_in_cycles():
    timing, visits = settle(lambda *_: reply([0.23, 0.24, 0.25, 0.26, 0.27]))
    assert (timing.status, visits) == ("ok", 2)
    assert 0.02 * timing.cycles < timing.uncertainty <= 0.02


def test_a_tighter_tolerance_takes_more_visits():
    def visits(tolerance):
        choose = random.Random(0)
        timing, count = settle(lambda *_: reply([choose.gauss(50, 1) for _ in range(5)]), tolerance=tolerance)
        assert timing.status == "ok"
        assert timing.uncertainty <= tolerance * timing.cycles
        return count

    assert visits(0.005) > 4 * visits(0.02)


def test_a_core_that_is_always_shared_never_gives_ok():
    timing, _ = settle(lambda _, case: reply([], 0.05, 0.05) if case.is_gated else reply([1.5] * 5))
    assert (timing.status, timing.cycles, timing.conditions.clean_share) == ("noisy", 1.5, 0)
    assert timing.cycles - timing.uncertainty <= 1
    assert "unshared core" in timing.detail


@pytest.mark.parametrize(
    ("cause", "words"), [("drift", "known figures read wrong"), ("other_core", "kind of core")]
)
def test_a_block_whose_rounds_were_all_dropped_says_why(cause, words):
    timing, _ = settle(
        lambda _, case: reply([], 0.05, 0.05, drop_cause=cause) if case.is_gated else reply([1.5] * 5)
    )
    assert timing.status == "noisy"
    assert words in timing.detail


def test_rounds_from_a_small_core_are_not_mixed_with_a_large_ones():
    small, large = reply([5.0] * 5, multiply_latency=5), reply([3.0] * 5)
    timing, visits = settle(lambda count, _: small if count % 2 else large)
    assert (timing.status, timing.cycles, visits, timing.flags) == ("ok", 3.0, 4, ())


def test_a_loop_whose_pace_depends_on_its_address_is_flagged():
    def flags(spread):
        choose = random.Random(0)
        return settle(lambda *_: reply([choose.gauss(10, spread) for _ in range(16)]), mode="loop")[0].flags

    assert (flags(0.1), flags(1)) == ((), ("placement_dependent",))


def test_waiting_for_a_quiet_moment_does_not_spoil_the_figure():
    timing, _ = settle(lambda count, _: reply([], 0.05, 0.05) if count < 10 else reply([1.0] * 5, 0.025))
    assert (timing.status, timing.cycles, timing.conditions.clean_share) == ("ok", 1.0, 0.1)


def test_a_negative_figure_is_never_ok():
    timing, _ = settle(lambda *_: reply([-1.0] * 5))
    assert (timing.status, timing.cycles) == ("noisy", 0)


@pytest.mark.parametrize(("visit_spread", "least_coverage"), [(0, 0.93), (0.005, 0.88)])
def test_intervals_cover_the_truth(visit_spread, least_coverage):
    choose = random.Random(0)
    covered = 0
    for _ in range(2000):
        centres = [choose.gauss(1, visit_spread) for _ in range(2)]
        value, uncertainty = core.combine_visits([[choose.gauss(c, 0.01) for _ in range(5)] for c in centres])
        covered += abs(value - 1) <= uncertainty
    assert least_coverage < covered / 2000 < 0.995
