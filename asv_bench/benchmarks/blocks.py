"""Block timing at default settings: its speed against llvm-mca, its accuracy, and a long hostile batch.

Each suite measures once, in setup_cache, and reports the share of clean probe samples beside its figures.
A phase is quiet when that share is over 0.6.
"""

import csv
import math
import os
import random
import statistics
import time
from pathlib import Path

from asv_runner.benchmarks.mark import SkipNotImplemented

import roofbench as rb
from roofbench._blocks.diagnosis import QUIET_SHARE
from roofbench._host.processor import cpu_name, timing_cpus

from .common import QUICK, corpus_file
from .judging import COVERAGE, SHARE, SPEEDUP, context, higher_is_better, lower_is_better
from .timing_suites import (
    application_blocks,
    as_regions,
    clean_share,
    figure,
    llvm_mca,
    measured,
    predict,
    run_in_phases,
    share,
)

# The loop of y[i] = x[i-1] + x[i+1], without its branch.
STENCIL = "f20f1044c6f8f20f5844c608f20f1104c74883c0014839d0"
HOSTILE = [
    "0f05",
    "ebfe",
    "cc",
    "0f0b",
    "31c0488900",
    "fd48a5",
    "68020304009d",
    "b8000000c00f22c0",
    "48f7f1" * 9,
]


def speed():
    command, blocks = llvm_mca(newest=False), application_blocks()
    os.sched_setaffinity(0, timing_cpus()[-1:])
    rb.time_block("90")
    parts = []
    for start in range(0, len(blocks), 500):
        part = blocks[start : start + 500]
        regions = as_regions(part)
        shares, began = [clean_share()], time.perf_counter()
        rb.time_blocks(part)
        ours = time.perf_counter() - began
        shares.append(clean_share())
        began = time.perf_counter()
        # The peer gets its text ready made, and prints only the summary, which is its fastest way.
        report = predict(command, regions)
        peer = time.perf_counter() - began
        if report.count("Total Cycles") != len(part):
            raise SkipNotImplemented("this llvm-mca cannot predict every block on this processor")
        shares.append(clean_share())
        parts.append((len(part) / ours, len(part) / peer, shares))
    quiet = [(ours, peer) for ours, peer, shares in parts if min(shares) > QUIET_SHARE]
    return {
        "vs_llvm_mca_quiet": statistics.median(ours / peer for ours, peer in quiet) if quiet else None,
        "vs_llvm_mca_all_phases": sum(1 / part[1] for part in parts) / sum(1 / part[0] for part in parts),
        "blocks_a_second_quiet": statistics.median(ours for ours, _ in quiet) if quiet else None,
        "llvm_mca_a_second_quiet": statistics.median(peer for _, peer in quiet) if quiet else None,
        "clean_share": statistics.mean(value for *_, shares in parts for value in shares),
    }


class Speed:
    """Both on one core, in turns of 500 blocks. Our time includes decoding."""

    timeout = 1800

    def setup_cache(self):
        return measured(speed)

    track_vs_llvm_mca_quiet = figure("vs_llvm_mca_quiet", SPEEDUP, 2)
    track_vs_llvm_mca_all_phases = figure("vs_llvm_mca_all_phases", SPEEDUP)
    track_blocks_a_second_quiet = figure("blocks_a_second_quiet", higher_is_better("blocks/s"))
    track_context_llvm_mca_a_second_quiet = figure("llvm_mca_a_second_quiet", context("blocks/s"))
    track_context_clean_share = figure("clean_share", context("share"))


def known_answers():
    with corpus_file("blocks/known-answers.csv").open() as file:
        rows = list(csv.DictReader(file))
    family_and_model = cpu_name().rpartition("(")[2]
    if family_and_model in ("family 25, model 1)", "family 25, model 33)", "family 25, model 80)"):
        answers = {row["hex"]: float(row["zen3"]) for row in rows}
    elif family_and_model in ("family 6, model 85)", "family 6, model 106)", "family 6, model 143)"):
        answers = {row["hex"]: float(row["intel"]) for row in rows if row["intel"]}
    else:
        chains = ("4801d8", "4801d84801c3", "480fafc0", "0fafc0", "480fafc04801d8")
        answers = {row["hex"]: float(row["both"]) for row in rows if row["hex"] in chains}
    timings, shares = run_in_phases(list(answers) * (2 if QUICK else 50), 5 * len(answers))
    ok = {
        block: [one.cycles for one in timings if one.hex == block and one.status == "ok"] for block in answers
    }
    register_only = {row["hex"] for row in rows if "[" not in row["asm"]} & set(answers)

    def right(blocks):
        return share(
            abs(cycles - answers[block]) <= max(0.02 * answers[block], 0.03)
            for block in blocks
            for cycles in ok[block]
        )

    return {
        "least_ok_share": min(map(len, ok.values())) * len(answers) / len(timings),
        "right_share": right(answers),
        "right_share_without_store_forwarding": right(
            set(answers) - {one.hex for one in timings if "store_forwarding" in one.flags}
        ),
        "worst_register_only_error": max(
            (abs(statistics.median(ok[block]) / answers[block] - 1) for block in register_only if ok[block]),
            default=None,
        ),
        "stencil_loop": rb.time_block(STENCIL, mode="loop").cycles,
        "stencil_loop_bhive_memory": rb.time_block(STENCIL, mode="loop", memory="bhive").cycles,
        "clean_share": statistics.mean(shares),
    }


class KnownAnswers:
    timeout = 1800

    def setup_cache(self):
        return measured(known_answers)

    track_least_ok_share = figure("least_ok_share", SHARE, 0.7)
    track_right_share = figure("right_share", SHARE, 0.98)
    track_right_share_without_store_forwarding = figure("right_share_without_store_forwarding", SHARE)
    track_worst_register_only_error = figure(
        "worst_register_only_error", lower_is_better("relative error", floor=0.01), "at most 0.02"
    )
    track_context_stencil_loop = figure("stencil_loop", context("cycles"), "about 2")
    track_context_stencil_loop_bhive_memory = figure("stencil_loop_bhive_memory", context("cycles"))
    track_context_clean_share = figure("clean_share", context("share"))


def applications():
    from roofbench._blocks import pool

    blocks = application_blocks()
    first, first_shares = run_in_phases(blocks)
    pool.close_all()  # The second run gets new processes, pages and calibration.
    order = random.Random(0).sample(range(len(blocks)), len(blocks))
    second, second_shares = run_in_phases([blocks[index] for index in order])
    pairs = [
        (first[index], b)
        for index, b in zip(order, second, strict=True)
        if first[index].status == b.status == "ok"
    ]
    phased = [
        (one.status == "ok", clean > QUIET_SHARE)
        for one, clean in zip(first + second, first_shares + second_shares, strict=True)
        if one.cycles is not None
    ]
    return {
        "agreeing": share(
            abs(a.cycles - b.cycles) <= max(0.03 * min(a.cycles, b.cycles), 0.03) for a, b in pairs
        ),
        "consistent": share(
            abs(a.cycles - b.cycles) <= math.hypot(a.uncertainty, b.uncertainty) for a, b in pairs
        ),
        "median_uncertainty": statistics.median(a.uncertainty / a.cycles for a, _ in pairs)
        if pairs
        else None,
        "ok_when_quiet": share(is_ok for is_ok, is_quiet in phased if is_quiet),
        "ok_when_busy": share(is_ok for is_ok, is_quiet in phased if not is_quiet),
        "with_figure": share(one.cycles is not None for one in first),
        "with_figure_unreloaded": share(
            one.cycles is not None and "reloaded" not in one.flags for one in first
        ),
        "clean_share": statistics.mean(first_shares + second_shares),
    }


class Applications:
    timeout = 3600

    def setup_cache(self):
        return measured(applications)

    track_agreeing = figure("agreeing", SHARE, 0.95)
    # Intervals that are too narrow fall below this bar, and padded ones rise above it.
    track_consistent = figure("consistent", COVERAGE, "0.93 to 0.98")
    track_median_uncertainty = figure("median_uncertainty", lower_is_better("share of the figure"))
    track_ok_when_quiet = figure("ok_when_quiet", SHARE, 0.9)
    track_ok_when_busy = figure("ok_when_busy", SHARE, 0.7)
    track_with_figure = figure("with_figure", SHARE, 0.995)
    track_with_figure_unreloaded = figure("with_figure_unreloaded", SHARE, 0.98)
    track_context_clean_share = figure("clean_share", context("share"))


def resources(pid):
    """Resident megabytes and open descriptors of a process and all below it."""
    megabytes = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    descriptors = len(list(Path(f"/proc/{pid}/fd").iterdir()))
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        more = resources(int(child))
        megabytes, descriptors = megabytes + more[0], descriptors + more[1]
    return megabytes, descriptors


def long_batch():
    real, count = application_blocks(), 1000 if QUICK else 100_000

    def block(index):
        return HOSTILE[index // 100 % len(HOSTILE)] if index % 100 == 99 else real[index % len(real)]

    in_place, marks, shares = 0, [], [clean_share()]
    for index, timing in enumerate(rb.iter_block_timings(map(block, range(count)))):
        in_place += timing.hex == block(index)
        if index in (count // 10, count - count // 10):
            marks.append(resources(os.getpid()))
    return {
        "rows_in_place": in_place / count,
        "memory_growth": marks[1][0] - marks[0][0],
        "descriptor_growth": marks[1][1] - marks[0][1],
        "clean_share": statistics.mean([*shares, clean_share()]),
    }


class LongBatch:
    """100,000 blocks, one in a hundred hostile. Growth is from a tenth of the way to nine tenths."""

    timeout = 7200

    def setup_cache(self):
        return measured(long_batch)

    track_rows_in_place = figure("rows_in_place", SHARE, 1)
    track_memory_growth = figure("memory_growth", lower_is_better("MB", floor=5), "flat")
    track_descriptor_growth = figure("descriptor_growth", lower_is_better("descriptors"), 0)
    track_context_clean_share = figure("clean_share", context("share"))
