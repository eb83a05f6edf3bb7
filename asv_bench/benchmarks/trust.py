"""Whether an `ok` figure and its interval hold: beside neighbours, on known blocks and on large ones."""

import csv
import random
import re
import statistics
import time

import roofbench as rb
from roofbench._blocks import pool
from roofbench._blocks.diagnosis import QUIET_SHARE
from roofbench._host.processor import cpu_name

from .common import QUICK, corpus_file
from .judging import COVERAGE, SHARE, context, lower_is_better
from .timing_suites import (
    application_blocks,
    clean_share,
    figure,
    measured,
    share,
)

RUNS, BUSY_RUNS = (2, 1) if QUICK else (24, 6)
PAUSE_SECONDS = 0 if QUICK else 5


def fresh_run(blocks, seed):
    """Times the blocks shuffled, with new processes and calibration, and returns them in order."""
    pool.close_all()
    order = random.Random(seed).sample(range(len(blocks)), len(blocks))
    timings = dict(zip(order, rb.time_blocks([blocks[index] for index in order]), strict=True))
    return [timings[index] for index in range(len(blocks))]


def run_share(timings):
    """The clean share of a whole run, in which a block that waited long counts for more."""
    shares = [one.conditions.clean_share for one in timings if one.cycles is not None]
    return statistics.harmonic_mean([max(each, 1e-3) for each in shares])


def is_near(cycles, truth, relative, absolute):
    return abs(cycles - truth) <= max(relative * truth, absolute)


def neighbours():
    """The quiet figure of a block is the median of its `ok` ones in the quietest half of the runs."""
    blocks, runs = application_blocks()[:1000], []
    for seed in range(RUNS):
        runs.append(fresh_run(blocks, seed))
        time.sleep(PAUSE_SECONDS)
    runs.sort(key=run_share)
    busy, quiet = runs[:BUSY_RUNS], runs[RUNS // 2 :]
    figures = [[one.cycles for one in own if one.status == "ok"] for own in zip(*quiet, strict=True)]
    truths = [statistics.median(own) if own else None for own in figures]

    def worst_agreement(relative, absolute):
        return min(
            share(
                is_near(one.cycles, truth, relative, absolute)
                for one, truth in zip(run, truths, strict=True)
                if one.status == "ok" and truth is not None
            )
            or 0
            for run in busy
        )

    return {
        "least_ok": min(share(one.status == "ok" for one in run) for run in busy),
        "least_within_3_percent": worst_agreement(0.03, 0.03),
        "least_within_1_percent": worst_agreement(0.01, 0.02),
        "busiest_clean_share": run_share(busy[0]),
        "clean_share": statistics.mean(map(run_share, busy)),
        "quiet_clean_share": statistics.mean(map(run_share, quiet)),
    }


class Neighbours:
    """The worst of the six busiest among 24 runs of 1,000 real blocks, which are spread over some minutes."""

    timeout = 7200

    def setup_cache(self):
        return measured(neighbours)

    track_least_ok = figure("least_ok", SHARE, 0.9)
    track_least_within_3_percent = figure("least_within_3_percent", SHARE, 0.99)
    track_least_within_1_percent = figure("least_within_1_percent", SHARE, 0.9)
    track_context_busiest_clean_share = figure("busiest_clean_share", context("share"))
    track_context_clean_share = figure("clean_share", context("share"))
    track_context_quiet_clean_share = figure("quiet_clean_share", context("share"), f"over {QUIET_SHARE}")


def published_figures():
    """Returns each block's cycles on this processor, or None if they are only known to be whole."""
    with corpus_file("blocks/instructions-zen4.csv").open() as file:
        rows = list(csv.DictReader(file))[:: 40 if QUICK else 1]
    family, _, model = cpu_name().rpartition("(family ")[2].rstrip(")").partition(", model ")
    if family == "25":
        is_zen4 = int(model) >> 4 not in (0, 2, 3, 4, 5)
        return {row["hex"]: float(row["cycles"]) for row in rows if is_zen4 or row["also_zen3"] == "1"}
    # The micro-ops of a horizontal sum or a shift by cl compete for ports, so their cycles need not be whole.
    chains = (row for row in rows if row["kind"] == "latency")
    return {
        row["hex"]: None for row in chains if not re.match(r"v?ph(add|sub)|.*, cl$", row["first_instruction"])
    }


def instructions():
    published = published_figures()
    runs = [fresh_run(list(published), seed) for seed in range(2 if QUICK else 5)]
    pairs = []
    for truth, *own in zip(published.values(), *runs, strict=True):
        ok = [one for one in own if one.status == "ok"]
        if truth is None and ok:
            # What is far from a whole number is no chain on this processor.
            typical = statistics.median(one.cycles for one in ok)
            truth = round(typical) if typical > 0.9 and is_near(typical, round(typical), 0.05, 0) else None
        pairs += [(one, truth) for one in ok if truth]
    return {
        "within_2_percent": share(is_near(one.cycles, truth, 0.02, 0) for one, truth in pairs),
        "coverage": share(abs(one.cycles - truth) <= one.uncertainty for one, truth in pairs),
        "median_uncertainty": statistics.median(one.uncertainty / truth for one, truth in pairs)
        if pairs
        else None,
        "offset": statistics.median(one.cycles / truth - 1 for one, truth in pairs) if pairs else None,
        "figures": len(pairs),
        "clean_share": statistics.mean(map(run_share, runs)),
    }


class Instructions:
    """Single instructions against their published cycles on Zen 3 and Zen 4. On other processors the latency
    chains alone are timed, against the nearest whole number."""

    timeout = 3600

    def setup_cache(self):
        return measured(instructions)

    track_within_2_percent = figure("within_2_percent", SHARE, 0.99)
    track_coverage = figure("coverage", COVERAGE, "0.93 to 0.98")
    track_median_uncertainty = figure(
        "median_uncertainty", lower_is_better("share of the figure"), "at most 0.01"
    )
    track_context_offset = figure("offset", context("share of the figure"))
    track_context_figures = figure("figures", context("results"))
    track_context_clean_share = figure("clean_share", context("share"))


# Each takes three cycles for its multiply, and needs four instructions a cycle to keep up with that.
UNITS = [
    "imul rax,rax; .rept 11; mov r8,r9; .endr",
    "imul rax,rax; .rept 5; mov r8,r9; .nops 8; .endr; mov r10,[rsi+256]",
]
UNIT_INSTRUCTIONS = 12
SIZES = (
    (100, 1200) if QUICK else (100, 200, 300, 450, 600, 900, 1200, 1800, 2400, 3000, 3600, 4200, 5000, 6000)
)


def large_blocks():
    results, shares, multiply = [], [clean_share()], rb.time_block("480fafc0", budget=5)
    for unit in UNITS:
        code = rb.assemble(unit)[0].hex
        timings = rb.time_blocks([code * (size // UNIT_INSTRUCTIONS) for size in SIZES], budget=5)
        for size, timing in zip(SIZES, timings, strict=True):
            if multiply.status == timing.status == "ok":
                error = abs(timing.cycles / (size // UNIT_INSTRUCTIONS * round(multiply.cycles)) - 1)
                results.append((size, error, "op_cache_misses" in timing.flags))
    return {
        "worst_unflagged_error": max((error for _, error, flagged in results if not flagged), default=None),
        "ok": len(results) / len(UNITS) / len(SIZES),
        "largest_unflagged": max((size for size, _, flagged in results if not flagged), default=None),
        "worst_flagged_error": max((error for _, error, flagged in results if flagged), default=None),
        "clean_share": statistics.mean([*shares, clean_share()]),
    }


class LargeBlocks:
    timeout = 1800

    def setup_cache(self):
        return measured(large_blocks)

    track_worst_unflagged_error = figure(
        "worst_unflagged_error", lower_is_better("relative error", 0.01), "at most 0.03"
    )
    track_ok = figure("ok", SHARE)
    track_context_largest_unflagged = figure("largest_unflagged", context("instructions"))
    track_context_worst_flagged_error = figure("worst_flagged_error", context("relative error"))
    track_context_clean_share = figure("clean_share", context("share"))
