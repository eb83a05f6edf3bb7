"""From made-up slices to figures."""

import numpy as np

from roofbench._host.ceilings.estimate import SLICE, best_slices, estimate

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


def test_the_work_in_a_cycle_is_that_of_the_clean_slices():
    shared_at_a_high_clock, clean, misread = [29] * 8, [24] * 7, [24]
    measured = slices([shared_at_a_high_clock + clean + misread], [0] * 8 + [1] * 8, [3] * 8 + [2] * 7 + [1])
    figure = estimate(measured, 1, [[0]], [False])
    assert (figure.rate, figure.clean_per_cycle) == (29, 12)
    assert estimate(measured[:, :11], 1, [[0]], [False]).clean_per_cycle == 0


def test_every_thread_needs_clean_slices_unless_the_team_fills_the_core():
    one_shared = slices(np.ones((2, 8)), clean=[[1], [0]])
    figure = estimate(one_shared, 1, APART, UNPAIRED)
    assert (figure.clean_share, figure.unshared) == (0.5, False)
    assert estimate(one_shared, 1, TOGETHER, [True, True]).unshared


def test_the_best_slices_hold_the_same_rate_and_each_threads_clean_ones():
    generator = np.random.default_rng(0)
    work = generator.uniform(1, 2, (4, 200))
    measured = slices(work, clean=work < 1.1)
    measured["stall"][0, work[1] > 1.9] = 0.6
    for groups in [[0], [1], [2], [3]], [[0, 2], [1, 3]], [[0, 1, 2, 3]]:
        kept = best_slices(measured, 1, groups, [False] * 4)
        whole, part = (estimate(one, 1, groups, [False] * 4) for one in (measured, kept))
        assert (part.rate, part.unshared) == (whole.rate, True)
        assert kept.shape[1] <= 20
