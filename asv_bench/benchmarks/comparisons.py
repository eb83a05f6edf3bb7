"""Comparisons whose answer is known: equal functions, planted slowdowns, and builds of a dot product."""

import ctypes
import itertools
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from asv_runner.benchmarks.mark import SkipNotImplemented

import roofbench as rb
from roofbench._host.topology import choose_cpus, read_topology

from .common import QUICK
from .judging import SHARE, context, lower_is_better
from .timing_suites import figure, measured, share

SOURCE = Path(__file__).parent / "loop_sources" / "dot.c"
BUILDS = {
    "scalar": "-O2 -fno-tree-vectorize",
    "avx2": "-O3 -march=skylake -ffast-math",
    "accumulators": "-O3 -march=skylake -ffast-math -DSUMS=16",
}
QUIET = 0.6


def build(folder, name, copy=""):
    if not shutil.which("gcc") or "avx2" not in Path("/proc/cpuinfo").read_text().split():
        raise SkipNotImplemented("the builds need gcc and AVX2")
    path = Path(folder, f"{name}{copy}.so")
    subprocess.run(
        ["gcc", *BUILDS[name].split(), "-shared", "-fPIC", "-nostartfiles", SOURCE, "-o", path], check=True
    )
    dot = ctypes.CDLL(path).dot
    dot.argtypes, dot.restype = [ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p], ctypes.c_double
    return path, dot


def aligned_ones(count):
    array = np.ones(count + 8)
    return array[-array.ctypes.data % 64 // 8 :][:count]


def python_loop():
    """A new function each time, with code of its own."""
    names = {}
    exec("def total(n):\n result = 0\n for i in range(n): result += i & 7\n return result", names)
    return names["total"]


def equal_functions():
    """Two copies of each function, at different addresses. A quarter of them are Python."""
    results, data = [], aligned_ones(1 << 26 if not QUICK else 1 << 16)
    with tempfile.TemporaryDirectory() as folder:
        pairs = {name: [build(folder, name, copy)[1] for copy in "ab"] for name in BUILDS}
        for seconds, kind in zip(
            np.geomspace(5e-8, 5e-2, 200)[:: 40 if QUICK else 1], itertools.cycle([*BUILDS, None])
        ):
            functions = pairs[kind] if kind else [python_loop(), python_loop()]
            arrays, count = (data, data) if kind else (), 16
            for _ in range(3):
                taken = rb.time_call(functions[0], (count, *arrays), budget=0.002).seconds
                count = min(max(round(count * seconds / taken / 16), 1) * 16, len(data))
            results.append(
                found := rb.compare_calls(*functions, (count, *arrays), budget=0.1 if QUICK else None)
            )
            if found.verdict != "same":
                print(f"{seconds:.1e}", kind, found, file=sys.stderr)
    return {
        "false_alarms": share(each.verdict in ("faster", "slower") for each in results),
        "same_when_quiet": share(each.verdict == "same" for each in results if each.clean_share > QUIET),
        "same": share(each.verdict == "same" for each in results),
        "quiet": share(each.clean_share > QUIET for each in results),
    }


class EqualFunctions:
    timeout = 1800

    def setup_cache(self):
        return measured(equal_functions)

    track_false_alarms = figure("false_alarms", lower_is_better("share", floor=0.005), "0.01")
    track_same_when_quiet = figure("same_when_quiet", SHARE, "0.8")
    track_context_same_in_all_phases = figure("same", context("share"))
    track_context_quiet = figure("quiet", context("share"))


def planted_slowdowns():
    """The slower side does that much more of the same work."""
    beyond = sum(own[0].size for own in read_topology(choose_cpus(1)).caches.values()) // 2
    figures, times = {}, []
    with tempfile.TemporaryDirectory() as folder:
        _, dot = build(folder, "avx2")
        for level, count, factor in (("l1", 3200, 1.03), ("dram", 1 << 16 if QUICK else beyond, 1.1)):
            more = round(count * factor)
            x = aligned_ones(more)
            y = x if level == "l1" else aligned_ones(more)
            caught, ratios = [], []
            for _ in range(1 if QUICK else 40):
                start = time.perf_counter()
                found = rb.compare_calls(dot, dot, (count, x, y), new_args=(more, x, y))
                times.append(time.perf_counter() - start)
                caught.append(found.verdict == "slower" and times[-1] < 2)
                ratios.append(found.ratio)
            print(level, np.round(ratios, 3), file=sys.stderr)
            figures[level] = share(caught)
    return figures | {"seconds": statistics.median(times)}


class PlantedSlowdowns:
    timeout = 600

    def setup_cache(self):
        return measured(planted_slowdowns)

    track_3_percent_in_l1 = figure("l1", SHARE, "0.95")
    track_10_percent_in_dram = figure("dram", SHARE, "0.95")
    track_context_median = figure("seconds", context("seconds"))


def dot_builds():
    """The truth is the time for further elements, which leaves out a call's start and its final sum."""
    x, y = aligned_ones(1920), aligned_ones(1920)
    with tempfile.TemporaryDirectory() as folder:
        built = {name: build(folder, name) for name in BUILDS}

        def cycles(name, count):
            timings = [
                rb.time_call(built[name][1], (count, x, y), budget=0.1 if QUICK else 2) for _ in range(3)
            ]
            return min(timing.cycles for timing in timings)

        whole = {name: cycles(name, len(x)) for name in BUILDS}
        further = {name: whole[name] - cycles(name, len(x) // 2) for name in BUILDS}
        errors, whole_errors, ranks = [], [], []
        for old, new in itertools.combinations(BUILDS, 2):
            row = rb.compare(built[old][0], built[new][0], symbol="dot").row(0, named=True)
            errors.append(abs(row["ratio"] * further[old] / further[new] - 1))
            whole_errors.append(abs(row["ratio"] * whole[old] / whole[new] - 1))
            ranks.append(row["verdict"] == ("faster" if whole[new] < whole[old] else "slower"))
            print(
                old, new, row["ratio"], further[new] / further[old], whole[new] / whole[old], file=sys.stderr
            )
    return {"ranked": share(ranks), "error": max(errors), "whole_error": max(whole_errors)}


class DotBuilds:
    timeout = 300

    def setup_cache(self):
        return measured(dot_builds)

    track_ranked_rightly = figure("ranked", SHARE, "1")
    track_worst_ratio_against_whole_calls = figure(
        "whole_error", lower_is_better("relative error", floor=0.01), "0.1"
    )
    track_worst_ratio_against_further_elements = figure(
        "error", lower_is_better("relative error", floor=0.01), "0.1"
    )
