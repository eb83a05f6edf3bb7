"""Where block timing's speed comes from: little clean time, little serial work, and a deadline that holds."""

import os
import statistics
import time
from unittest import mock

from asv_runner.benchmarks.mark import SkipNotImplemented

import roofbench as rb
from roofbench._blocks import deadline, pool
from roofbench._blocks.case import Case
from roofbench._blocks.diagnosis import QUIET_SHARE, watch_cores
from roofbench._host.processor import timing_cpus
from roofbench._native import core

from .common import QUICK
from .judging import SHARE, context, higher_is_better, lower_is_better
from .stand_in import stand_in_monitors
from .timing_suites import application_blocks, figure, measured, share

DEADLINE, BUSY_SHARE = (0.5 if QUICK else 5), 0.15


def clean_time():
    """Sums what the monitors report, for parts of 500 blocks. Spoiled samples count as shared time."""
    blocks, replies, parts, take = application_blocks(), [], [], Case.take

    def noting(case, reply, monitor):
        replies.append(reply)
        return take(case, reply, monitor)

    with mock.patch.object(Case, "take", noting):
        for start in range(0, len(blocks), 500):
            count = len(rb.time_blocks(blocks[start : start + 500], workers=1))
            sampling = sum(reply.sampling_seconds for reply in replies)
            clean = sampling - sum(reply.shared_seconds for reply in replies)
            parts.append((1e6 * clean / count, clean / sampling))
            replies.clear()
    quiet = [used for used, clean_share in parts if clean_share > QUIET_SHARE]
    return {
        "quiet": statistics.median(quiet) if quiet else None,
        "all_phases": statistics.mean(used for used, _ in parts),
        "clean_share": statistics.mean(clean_share for _, clean_share in parts),
    }


class CleanTime:
    timeout = 1800

    def setup_cache(self):
        return measured(clean_time)

    track_quiet = figure("quiet", lower_is_better("us a block"), "at most 80")
    track_all_phases = figure("all_phases", lower_is_better("us a block"))
    track_context_clean_share = figure("clean_share", context("share"))


def scaling():
    if len(timing_cpus()) < 2:
        raise SkipNotImplemented("it needs two cores")
    blocks = application_blocks() * (12 if QUICK else 1)

    def seconds(workers):
        began, own_began = time.perf_counter(), time.thread_time()
        rb.time_blocks(blocks, workers=workers)
        return time.perf_counter() - began, time.thread_time() - own_began

    with stand_in_monitors():
        seconds(2)  # This starts the workers.
        turns = [(seconds(1)[0], *seconds(2)) for _ in range(1 if QUICK else 5)]
    return {
        "serial": statistics.median(1e6 * own / len(blocks) for *_, own in turns),
        "two_cores": statistics.median(one / two for one, two, _ in turns),
    }


class Scaling:
    """5,000 real blocks against stand-in monitors. The serial work is the calling thread's CPU time."""

    timeout = 1800

    def setup_cache(self):
        return measured(scaling)

    track_serial = figure("serial", lower_is_better("us a block"), "at most 15")
    track_two_cores = figure("two_cores", higher_is_better("times one core"), 1.8)


def by_deadline(blocks, cpu):
    """Returns the seconds and the timings of a run on one core, which starts with no process ready."""
    allowed = os.sched_getaffinity(0)
    pool.close_all()
    os.sched_setaffinity(0, [cpu])
    try:
        began = time.perf_counter()
        timings = rb.time_blocks(blocks, deadline=DEADLINE)
        return time.perf_counter() - began, timings
    finally:
        os.sched_setaffinity(0, allowed)


def judged(run, quiet):
    seconds, timings = run
    pairs = [
        (one, truth.cycles)
        for one, truth in zip(timings, quiet, strict=True)
        if one.cycles is not None and truth.status == "ok"
    ]
    return {
        "seconds": seconds,
        "with_figure": share(one.cycles is not None for one in timings),
        "median_error": statistics.median([abs(one.cycles / truth - 1) for one, truth in pairs] or [1]),
        "coverage": share(
            abs(one.cycles - truth) <= one.uncertainty for one, truth in pairs if one.status != "ok"
        ),
        "ok": share(one.status == "ok" for one in timings),
        "ok_within_3_percent": share(
            abs(one.cycles - truth) <= 0.03 * max(truth, 1) for one, truth in pairs if one.status == "ok"
        ),
    }


def busiest_core():
    """Waits up to a minute for a core that is mostly shared."""
    for _ in range(1 if QUICK else 100):
        report = min(watch_cores(0.02 if QUICK else 0.5), key=lambda each: each.clean_share)
        if report.clean_share < BUSY_SHARE:
            break
    return report


def deadlines():
    blocks = application_blocks()
    quiet, busiest = rb.time_blocks(blocks), busiest_core()
    found = judged(by_deadline(blocks, busiest.core), quiet) | {"clean_share": busiest.clean_share}
    with mock.patch.multiple(deadline, _FIRST_EFFORT=core.SHARED_FIGURE, _SECOND_EFFORT=core.SHARED_FIGURE):
        busiest = busiest_core()
        is_busy = busiest.clean_share < BUSY_SHARE
        shared = judged(by_deadline(blocks, busiest.core), quiet) if is_busy else dict.fromkeys(found)
    return found | {f"shared_{name}": value for name, value in shared.items()}


class Deadline:
    """5,000 real blocks in 5 s on the busiest core, against their figures without a deadline. A second run
    throws away every round in which the sibling slept, so its figures are from a core that is shared
    throughout. It loses that time too, and so reaches fewer blocks."""

    timeout = 1800

    def setup_cache(self):
        return measured(deadlines)

    track_seconds = figure("seconds", lower_is_better("s"), "at most 5.5")
    track_shared_median_error = figure(
        "shared_median_error", lower_is_better("relative error"), "at most 0.05"
    )
    track_shared_coverage = figure("shared_coverage", SHARE, 0.9)
    track_with_figure = figure("with_figure", SHARE, 0.995)
    track_ok_within_3_percent = figure("ok_within_3_percent", SHARE, 0.99)
    track_context_median_error = figure("median_error", context("relative error"))
    track_context_noisy_coverage = figure("coverage", context("share"))
    track_context_shared_with_figure = figure("shared_with_figure", context("share"))
    track_context_ok = figure("ok", context("share"))
    track_context_clean_share = figure("clean_share", context("share"))
