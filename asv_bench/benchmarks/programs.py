"""`rb.profile` on programs whose work is known, and what it adds to their time."""

import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from asv_runner.benchmarks.mark import SkipNotImplemented

import roofbench as rb
from roofbench._host.topology import choose_cpus, read_topology

from .common import QUICK
from .judging import SHARE, context, lower_is_better
from .timing_suites import clean_share, figure, measured, share

SOURCE = Path(__file__).parent / "program_sources" / "kernels.cpp"
KERNELS = ["triad", "dot", "product", "sparse", "interpret", "catching", "horner", "threaded"][
    : 2 if QUICK else None
]
ROUNDS, SCALE = (1, 0.2) if QUICK else (5, 0.5)
ERROR = lower_is_better("relative error", floor=1e-4)
TIMES = lower_is_better("times the program's own")


def build(folder):
    if not shutil.which("c++"):
        raise SkipNotImplemented("no C++ compiler is on PATH")
    program = Path(folder, "kernels")
    flags = ["-O2", "-g", "-march=native", "-fno-tree-vectorize", "-pthread"]
    subprocess.run(["c++", *flags, SOURCE, "-o", program], check=True)
    return program


def quietly_profile(command, **options):
    with warnings.catch_warnings(action="ignore", category=rb.MeasurementWarning):
        return rb.profile(command, **options)


def rows_of(command, function, **options):
    """The rows of the functions that match a pattern. The program's output is discarded."""
    if not callable(command):
        command = ["sh", "-c", 'exec "$@" > /dev/null', "sh", *map(str, command)]
    return quietly_profile(command, **options).rows.filter(pl.col("function").str.contains(function))


def own_report(program, kernel):
    """The FLOPs, bytes and CPU seconds that an undisturbed run gives."""
    return [float(word) for word in subprocess.check_output([program, str(SCALE), kernel]).split()[1:4]]


def count_error(rows, flops, moved):
    return max(abs(rows["flops"].sum() / flops - 1), abs(rows["bytes"].sum() / moved - 1) if moved else 0)


def known_kernels():
    """A profile's time is over the mean of the undisturbed runs on either side, since the machine drifts.

    A kernel counts as flagged if its hottest row is, so a flag on a small row excuses no error.
    """
    counts, errors, flagged, shares = {1: [], 2: []}, {1: [], 2: []}, [], []
    with tempfile.TemporaryDirectory() as folder:
        program = build(folder)
        for kernel in KERNELS:
            ratios, marks = {1: [], 2: []}, []
            flops, moved, before = own_report(program, kernel)
            for passes in [1, 2] * ROUNDS:
                rows = rows_of([program, SCALE, kernel], f"^{kernel}$", passes=passes)
                after = own_report(program, kernel)[2]
                counts[passes].append(count_error(rows, flops, moved))
                ratios[passes].append(2 * rows["seconds"].sum() / (before + after))
                hottest = rows.sort("seconds").row(-1, named=True)
                marks += ["slowed_by_counters" in (hottest["flags"] or "")] * (passes == 1)
                before = after
            shares.append(clean_share())
            flagged.append(statistics.mean(marks) > 0.5)
            for passes, own in ratios.items():
                errors[passes].append(abs(statistics.median(own) - 1))
            print(
                kernel, {key: np.round(own, 2) for key, own in ratios.items()}, flagged[-1], file=sys.stderr
            )
    unflagged = [error for error, is_flagged in zip(errors[1], flagged, strict=True) if not is_flagged]
    return {
        "counts_in_one_run": max(counts[1]),
        "counts_in_two": max(counts[2]),
        "median_time_in_one_run": statistics.median(errors[1]),
        "worst_unflagged_time": max(unflagged, default=None),
        "flagged": share(flagged),
        "worst_time_in_two": max(errors[2]),
        "clean_share": statistics.mean(shares),
    }


class KnownKernels:
    timeout = 1200

    def setup_cache(self):
        return measured(known_kernels)

    track_counts_in_one_run = figure("counts_in_one_run", ERROR, "0.02")
    track_counts_in_two = figure("counts_in_two", ERROR, "0.001")
    track_median_time_in_one_run = figure("median_time_in_one_run", ERROR, "0.1")
    track_worst_unflagged_time = figure("worst_unflagged_time", ERROR, "0.2")
    track_flagged = figure("flagged", lower_is_better("share", floor=0.1), "0.25")
    track_worst_time_in_two = figure("worst_time_in_two", ERROR, "0.05")
    track_context_clean_share = figure("clean_share", context("share"))


def repeating(times, operation):
    def work():
        for _ in range(times):
            operation()

    return work


def numpy_and_levels():
    caches = {f"l{level}": own[0].size for level, own in read_topology(choose_cpus(1)).caches.items()}
    beyond = 8 * sum(caches.values())
    square, short = np.random.default_rng(0).random((1500, 1500)), np.ones(1000)
    a, b, out = np.ones((3, beyond // 24))
    sums = max(int(SCALE * 1e9 / len(a)), 2)
    products, dots = (2, 200_000) if QUICK else (20, 2_000_000)
    cases = [
        (repeating(products, lambda: square @ square), products * 2 * len(square) ** 3, "compute"),
        (repeating(sums, lambda: np.add(a, b, out=out)), sums * len(a), "dram"),
        (repeating(dots, lambda: short.dot(short)), dots * 2 * len(short), "l1"),
    ]
    errors, bounds, levels = [], [], []
    for work, flops, expected in cases:
        rows = rows_of(work, ".")
        top = rows.sort("flops", nulls_last=True, descending=True).row(0, named=True)
        errors.append(abs(rows["flops"].sum() / flops - 1))
        bounds.append(expected == (top["bound"] if expected == "compute" else top["bound_level"]))
        print(expected, errors[-1], top["name"], top["bound"], top["bound_level"], file=sys.stderr)
    sizes = {level: size // 2 for level, size in caches.items()} | {"dram": beyond}
    with tempfile.TemporaryDirectory() as folder:
        program = build(folder)
        for level, size in list(sizes.items())[: 1 if QUICK else None]:
            top = rows_of([program, SCALE, "triad", size], "^triad$").row(0, named=True)
            levels.append(top["bound_level"] == level)
            print(level, size, top["footprint_bytes"], top["bound_level"], file=sys.stderr)
    return {"numpy_flops": max(errors), "numpy_bounds": share(bounds), "triad_levels": share(levels)}


class NumpyAndLevels:
    timeout = 600

    def setup_cache(self):
        return measured(numpy_and_levels)

    track_numpy_flops = figure("numpy_flops", ERROR, "0.02")
    track_numpy_bounds = figure("numpy_bounds", SHARE, "1")
    track_triad_levels = figure("triad_levels", SHARE, "1")


def wall_time():
    """Each profile is over the mean of the plain runs on either side."""
    roofbench = [Path(sysconfig.get_path("scripts"), "roofbench"), "run"]

    def seconds(*command):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        program = build(folder)
        command = [program, "0.02" if QUICK else str(2 / seconds(program, "0.2"))]
        seconds(*roofbench, program, "0.02" if QUICK else "0.3")  # This measures the host.
        ratios, before = {"counting": [], "sampling": []}, seconds(*command)
        for name in [*ratios] * (1 if QUICK else 3):
            profiled = seconds(*roofbench, *["--no-count"] * (name == "sampling"), *command)
            after = seconds(*command)
            ratios[name].append(2 * profiled / (before + after))
            before = after
    print(ratios, file=sys.stderr)
    return {name: statistics.median(own) for name, own in ratios.items()}


class WallTime:
    """Of `roofbench run` on ten seconds of all the kernels, with the report."""

    timeout = 600

    def setup_cache(self):
        return measured(wall_time)

    track_counting = figure("counting", TIMES, "1.3")
    track_sampling = figure("sampling", TIMES, "1.1")
