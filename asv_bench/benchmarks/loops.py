"""Compiled loops, against the time that their whole functions take in a harness of their own."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from asv_runner.benchmarks.mark import SkipNotImplemented

import roofbench as rb
from roofbench._host.processor import timing_cpus

from .common import QUICK
from .judging import SHARE, context, lower_is_better
from .timing_suites import as_regions, figure, llvm_mca, measured, predict, share

SOURCES = Path(__file__).parent / "loop_sources"
# The kind of data that each function gets, and its elements.
FUNCTIONS = {
    ("d", 1024): "triad dot dot_fast stencil horner divide iir scale_in_place distance kahan narrow",
    ("d", 896): "sparse_dot",
    ("f", 2048): "saxpy norm relu lerp fir5",
    ("f", 1024): "cmul",
    ("i", 1024): "fnv crc_table histogram modulo xorshift murmur adler translate carry_multiply",
    ("i", 2048): "prefix lookup reverse byte_swap maximum grey",
    ("i", 4096): "saturate",
    ("i", 8192): "sad count_equal",
}
# Each build runs if the processor has the feature.
BUILDS = {
    "-O2": "sse2",
    "-O3 -march=skylake": "avx2",
    "-O3 -march=icelake-server -mprefer-vector-width=512": "avx512_vbmi2",
}
# These flags say that the figure may not be the function's.
UNLIKE_THE_FUNCTION = {
    "aliasing",
    "alignment_assumed",
    "branch_dropped",
    "cache_misses",
    "constants_replaced",
    "data_dependent",
    "one_path",
    "placement_dependent",
    "reloaded",
}
HARNESS_SECONDS, MOST_HARNESS_RUNS = 0.1, 2 if QUICK else 30


def run_harness(harness, library, name, data, elements):
    """Returns the cycles, the clean share, the probe's cycles, and how often each offset ran."""
    command = [harness, library, name, data, str(elements), str(HARNESS_SECONDS)]
    first, *counts = subprocess.check_output(command, text=True).splitlines()
    return *map(float, first.split()), dict(map(int, line.split()) for line in counts)


def whole_functions(harness, cases):
    """Runs each case until three runs have met the quietest probe of all, and takes their median."""
    runs = {case: [] for case in cases}
    for _ in range(MOST_HARNESS_RUNS):
        probes = sorted(run[2] for own in runs.values() for run in own)
        limit = 1.02 * probes[len(probes) // 20] if probes else 0
        quiet = {case: [run for run in own if run[2] <= limit] for case, own in runs.items()}
        for case in [case for case in cases if len(quiet[case]) < 3]:
            runs[case].append(run_harness(harness, *case))
    return {case: sorted(own, key=lambda run: run[0])[len(own) // 2] for case, own in quiet.items() if own}


def hottest_loop(library, name, counts):
    """Returns the loop that ran most, and its iterations."""
    loops = [block for block in rb.read_blocks(library, symbol=name) if block.is_loop]
    runs = [counts.get(int(loop.name.partition("+")[2] or "0", 16), 0) for loop in loops]
    return loops[runs.index(max(runs))], max(runs)


def compiled_loops():
    compiler, features = shutil.which("gcc"), Path("/proc/cpuinfo").read_text().split()
    if compiler is None:
        raise SkipNotImplemented("gcc is not on PATH")
    command = llvm_mca(newest=True)
    os.sched_setaffinity(0, timing_cpus()[-1:])
    builds = [build for build, feature in BUILDS.items() if feature in features][: 1 if QUICK else None]
    with tempfile.TemporaryDirectory() as folder:
        harness = f"{folder}/harness"
        subprocess.run([compiler, "-O2", SOURCES / "harness.c", "-o", harness, "-ldl", "-lm"], check=True)
        cases = []
        for number, build in enumerate(builds):
            library, options = (
                f"{folder}/{number}.so",
                [*build.split(), "-fno-math-errno", "-shared", "-fPIC"],
            )
            subprocess.run([compiler, *options, *SOURCES.glob("*_set.c"), "-o", library], check=True)
            cases += [(library, name, *data) for data, names in FUNCTIONS.items() for name in names.split()]
        truths = whole_functions(harness, cases[: 3 if QUICK else None])
        loops = [hottest_loop(library, name, counts) for (library, name, *_), (*_, counts) in truths.items()]
    if not loops:
        raise SkipNotImplemented("the harness never found the core unshared")

    timings = rb.time_blocks([loop for loop, _ in loops])
    report = predict(command, as_regions(loop.hex + loop.closing_branch for loop, _ in loops))
    predictions = [int(cycles) / 100 for cycles in re.findall(r"Total Cycles:\s*(\d+)", report)]
    if len(predictions) != len(loops):
        raise SkipNotImplemented("this llvm-mca cannot predict every loop on this processor")
    errors, peer_errors, trusted_errors = [], [], []
    for (case, truth), (_, iterations), timing, predicted in zip(
        truths.items(), loops, timings, predictions, strict=True
    ):
        cycles = truth[0] / iterations
        errors.append(abs((timing.cycles or 0) / cycles - 1))
        peer_errors.append(abs(predicted / cycles - 1))
        if timing.status == "ok" and not UNLIKE_THE_FUNCTION.intersection(timing.flags):
            trusted_errors.append(errors[-1])
        if errors[-1] > 0.03 or timing.status != "ok":
            where = f"{timing.name} {builds[int(Path(case[0]).stem)]}"
            print(
                f"{where}: {timing.cycles} for {cycles:.3f}, {timing.status}", *timing.flags, file=sys.stderr
            )
    return {
        "within_5_percent": share(error <= 0.05 for error in errors),
        "worst_trusted_error": max(trusted_errors, default=None),
        "flagged": share(bool(UNLIKE_THE_FUNCTION.intersection(timing.flags)) for timing in timings),
        "mean_error_over_peers": statistics.mean(errors) / statistics.mean(peer_errors),
        "median_error": statistics.median(errors),
        "peers_mean_error": statistics.mean(peer_errors),
        "loops": len(loops),
        "clean_share": statistics.mean(timing.conditions.clean_share or 0 for timing in timings),
    }


class AgainstTheFunction:
    """Thirty-six functions, with the compiler's default alignment, in each build that this processor runs."""

    timeout = 1800

    def setup_cache(self):
        return measured(compiled_loops)

    track_within_5_percent = figure("within_5_percent", SHARE, 0.9)
    track_worst_trusted_error = figure(
        "worst_trusted_error", lower_is_better("relative error", 0.05), "at most 0.15"
    )
    track_flagged = figure("flagged", lower_is_better("share", 0.05), "at most 0.2")
    track_mean_error_over_llvm_mcas = figure(
        "mean_error_over_peers", lower_is_better("ratio", 0.05), "under 0.25"
    )
    track_median_error = figure("median_error", lower_is_better("relative error", 0.01))
    track_context_llvm_mca_mean_error = figure("peers_mean_error", context("relative error"))
    track_context_loops = figure("loops", context("loops"))
    track_context_clean_share = figure("clean_share", context("share"))
