"""From made-up slices to figures, and the choice of trials on a made-up clock."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import roofbench as rb
from roofbench._host.arm_designs import Design
from roofbench._host.ceilings import trials as trial_loop
from roofbench._host.ceilings.estimate import SLICE, estimate
from roofbench._host.ceilings.measure import build_model
from roofbench._host.ceilings.plan import Schedule, plan_ceilings
from roofbench._host.topology import Cache, Topology

APART, TOGETHER, UNPAIRED = [[0], [1]], [[0, 1]], [False, False]


def slices(work, clean=1, hertz=3e9):
    """Slices of one second. A thread with no work missed its slice."""
    made = np.zeros(np.shape(work), SLICE)
    made["work"], made["clean"], made["hertz"] = work, clean, hertz
    made["end"] = np.arange(made.shape[1]) + 1
    made["start"] = made["end"] - (made["work"] > 0)
    return made


def test_cores_may_peak_at_different_times_but_a_shared_level_may_not():
    turns = slices([[10] * 4 + [5] * 4, [5] * 4 + [10] * 4])
    assert estimate(turns, 1, APART, UNPAIRED).rate == 20
    assert estimate(turns, 1, APART, UNPAIRED).spread == 0.25
    assert estimate(turns, 1, TOGETHER, UNPAIRED).rate == 15


def test_two_cpus_that_are_one_core_are_not_counted_twice():
    each_fast_alone = slices([[5] * 4 + [10] * 4 + [0] * 4, [5] * 4 + [0] * 4 + [10] * 4])
    assert estimate(each_fast_alone, 1, APART, UNPAIRED).rate == 10
    never_together = estimate(each_fast_alone[:, 4:], 1, APART, UNPAIRED)
    assert (never_together.rate, never_together.unshared) == (10, False)


def test_a_stalled_thread_does_not_count_as_running():
    stalled = slices([[5] * 4 + [8] * 4, [5] * 4 + [2] * 4])
    stalled["stall"][1, 4:] = 0.6
    assert estimate(stalled, 1, APART, UNPAIRED).rate == 10


def test_a_moment_at_the_end_of_a_slice_sets_no_roof():
    late = slices([[10] * 4 + [1] * 4])
    late["start"][0, 4:] += 0.99
    assert estimate(late, 1, [[0]], [False]).rate == 10


def test_the_clock_is_that_of_the_best_slices():
    drifting = slices([[9] * 20 + [10] * 5], hertz=[2.7e9] * 20 + [3e9] * 4 + [1e6])
    assert estimate(drifting, 1, [[0]], [False]).hertz == 3e9


def test_every_thread_needs_clean_slices_unless_the_team_fills_the_core():
    one_shared = slices(np.ones((2, 8)), clean=[[1], [0]])
    figure = estimate(one_shared, 1, APART, UNPAIRED)
    assert (figure.clean_share, figure.unshared) == (0.5, False)
    assert estimate(one_shared, 1, TOGETHER, [True, True]).unshared


ONE_CORE = Topology((0,), ((0,),), (False,), {1: (Cache(32 << 10, (0,)),), 2: (Cache(8 << 20, (0,)),)})


def measure_with(behaviour, free_memory=1e10, design=None):
    """`behaviour(label, kernel, seconds)` gives a trial's rate, and whether its core was unshared."""
    trials = []

    def run_trial(ceiling, kernel):
        trials.append((ceiling.label, kernel))
        rate, clean = behaviour(ceiling.label, kernel, len(trials) / 100)
        return slices([[rate] * 4], clean)

    planned = plan_ceilings(ONE_CORE, ["fp64_fma", "fp32_fma"], free_memory)
    ceilings = [type(ceiling)(**vars(ceiling) | {"schedule": Schedule(1, 1, 4)}) for ceiling in planned]
    records = trial_loop.run_trials(ceilings, run_trial, [False], lambda: len(trials) / 100)
    return build_model(replace(ONE_CORE, design=design), records, 1), Counter(trials)


def test_the_best_pattern_wins_and_gets_most_trials():
    model, trials = measure_with(lambda label, kernel, seconds: (3 if kernel == "accumulate" else 2, True))
    assert model.peak_bandwidth == {"l1": 3, "l2": 3, "dram": 3}
    assert model.metadata["ceilings"]["l1"]["kernel"] == "accumulate"
    assert trials["l1", "accumulate"] > 2 * trials["l1", "load"]
    assert trials.total() / 100 == pytest.approx(trial_loop.MIN_SECONDS, abs=0.1)
    assert model.metadata["warnings"] == []


@pytest.mark.parametrize(
    ("midr", "per_cycle", "expected"),
    [
        (0x410FD083, 3.95, None),  # Cortex-A72
        (0x413FD0C1, 7.9, None),  # Neoverse N1
        (0x413FD0C1, 16, 8),
        (0x410FD4F1, 16.1, None),  # Neoverse V2
        (0x410FD4F1, 8, 16),
        (0x610F0000, 15.9, None),  # a guest on Apple silicon
        (0x610F0000, 12, 16),
    ],
)
def test_an_arm_cores_peak_is_held_against_its_pipes(midr, per_cycle, expected):
    model, _ = measure_with(lambda *_: (per_cycle * 3e9, True), design=Design.from_midr(midr))
    warnings = model.metadata["warnings"]
    assert [f"where {expected} are expected" in text for text in warnings] == [True] * bool(expected)


def test_no_lower_roof_stands_above_its_precision():
    model, _ = measure_with(lambda label, kernel, seconds: (5 if label == "fp64_no_fma" else 4, True))
    assert (model.peak_compute["fp64"], model.peak_compute["fp32"]) == (5, 4)
    assert rb.ErtReport.from_model(model).to_model().peak_compute == model.peak_compute


def test_it_waits_for_an_unshared_core():
    quiet_from = trial_loop.MIN_SECONDS + 0.3
    model, _ = measure_with(lambda label, kernel, seconds: (2, True) if seconds > quiet_from else (1, False))
    assert {*model.peak_compute.values(), *model.peak_bandwidth.values()} == {2}
    assert model.metadata["shared_ceilings"] == []


def test_it_does_not_wait_for_ever():
    model, trials = measure_with(lambda label, kernel, seconds: (1, label != "l1"))
    assert trials.total() / 100 == pytest.approx(trial_loop.PATIENCE_SECONDS, abs=0.1)
    assert model.metadata["shared_ceilings"] == ["l1"]
    assert "shared a core whenever l1 ran" in model.metadata["warnings"][0]


def test_little_memory_earns_a_warning():
    model, _ = measure_with(lambda *_: (1, True), free_memory=48 << 20)
    assert "only 24 MiB behind 8 MiB of caches" in model.metadata["warnings"][0]


def test_a_ceiling_that_never_ran_is_an_error():
    with pytest.raises(rb.UnsupportedHostError, match="too busy to measure: l2"):
        measure_with(lambda label, kernel, seconds: (0 if label == "l2" else 1, False))
