"""`roofbench measure` against likwid-bench: the time that each takes, and the ceilings that each finds."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time

from asv_runner.benchmarks.mark import SkipNotImplemented

import roofbench as rb
from roofbench._host.topology import read_topology

from .common import QUICK
from .judging import SPEEDUP, higher_is_better, nearer_is_better

LABELS = [
    *("fp64", "fp32", "fp64_fma", "fp32_fma", "fp64_no_fma", "fp32_no_fma", "fp64_scalar", "fp32_scalar"),
    *("l1", "l2", "l3", "dram", "l1_read", "l2_read", "l3_read", "dram_read"),
]
if QUICK:
    LABELS = ["fp64", "l1"]
LIKWID_ISAS = {"sse2": "sse", "avx2": "avx", "avx512": "avx512"}
# Two FMA units a core; without FMA, two multipliers and two adders.
FP64_LIMITS = {"sse2": 8, "avx2": 16, "avx512": 32}
LIKWID_MEMORY_BYTES = 10**8 if QUICK else 10**9
SHORT_RUN_SECONDS = 0.01 if QUICK else 0.25


def reason_to_skip():
    if not shutil.which("likwid-bench"):
        return "likwid-bench is not installed"
    if os.uname().machine != "x86_64":
        return "the peer's kernels are chosen for x86-64"
    return None


def run_measure(*options):
    """The whole command, start-up included, with the user's cache left alone."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "roofbench", "measure", "--json", *options]
        return json.loads(subprocess.check_output(command, env=os.environ | {"ROOFBENCH_CACHE_DIR": cache}))


def likwid(kernel, size, threads, iterations=None):
    """FLOP/s for a peak kernel, and bytes/s for the others. `size` is all threads' bytes."""
    command = ["likwid-bench", "-t", kernel, "-W", f"N:{size // 1000}kB:{threads}"]
    command += ["-i", str(iterations)] if iterations else []
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    unit = "MFlops/s" if kernel.startswith("peakflops") else "MByte/s"
    return float(re.search(rf"^{unit}:\s*([\d.]+)", printed, re.MULTILINE)[1]) * 1e6


def likwid_kernels(label, isa):
    """likwid-bench's kernels for one of our ceilings."""
    vector, fma = LIKWID_ISAS[isa], "" if isa == "sse2" else "_fma"
    if label.startswith("fp"):
        peak = "peakflops_sp" if label.startswith("fp32") else "peakflops"
        return [{"_no_fma": f"{peak}_{vector}", "_scalar": peak}.get(label[4:], f"{peak}_{vector}{fma}")]
    if label.endswith("_read"):
        return [f"load_{vector}"]
    kernels = [f"load_{vector}", f"update_{vector}", f"daxpy_{vector}{fma}"]
    stream = "stream_mem_avx512" if isa == "avx512" else f"stream_mem_{vector}{fma}"
    return kernels + ([f"copy_mem_{vector}", stream] if label == "dram" else [])


def likwid_size(label, facts):
    """Our own working set in a cache, and more than ours in main memory."""
    if label.startswith("fp"):
        return 16_000 * facts["threads"]
    ours = facts["ceilings"][label]["working_set_bytes"]
    return max(LIKWID_MEMORY_BYTES, 0 if QUICK else ours) if label.startswith("dram") else ours


@SPEEDUP
def track_time_vs_likwid():
    """Bar: 10. Two peaks, loads at four sizes and four DRAM kernels, with likwid-bench's default options."""
    if reason := reason_to_skip():
        raise SkipNotImplemented(reason)
    start = time.perf_counter()
    facts = run_measure()["metadata"]
    ours = time.perf_counter() - start

    isa = facts["isa"]
    runs = [(likwid_kernels(label, isa)[0], label) for label in ("fp64", "fp32", "l1", "l2", "l3", "dram")]
    runs += [(kernel, "dram") for kernel in likwid_kernels("dram", isa)[1:]]
    start = time.perf_counter()
    for kernel, label in runs[:1] if QUICK else runs:
        if label in facts["ceilings"]:
            likwid(kernel, likwid_size(label, facts), facts["threads"], 10 if QUICK else None)
    theirs = time.perf_counter() - start
    print(f"roofbench {ours:.2f} s, likwid-bench {theirs:.1f} s", file=sys.stderr)
    return theirs / ours


track_time_vs_likwid.timeout = 600


def compare_ceilings(*options):
    """Each ceiling with likwid-bench's best. Its runs are short, which helps it to meet a quiet moment."""
    if reason_to_skip():
        return {}
    model = run_measure(*options)
    facts, compared = model["metadata"], {}
    ceilings = model["peak_compute"] | model["peak_bandwidth"]
    ceilings |= {f"{level}_read": rate for level, rate in model["peak_read_bandwidth"].items()}
    # Main memory first: what a guest gets of it changes within seconds.
    for label, ours in sorted(ceilings.items(), key=lambda item: not item[0].startswith("dram")):
        if label not in LABELS:
            continue
        size = likwid_size(label, facts)
        # likwid-bench's peak kernels do about 4 FLOPs a byte.
        iterations = max(round(SHORT_RUN_SECONDS * ours / size / (4 if label.startswith("fp") else 1)), 10)
        kernels = likwid_kernels(label, facts["isa"])[: 1 if QUICK else None]
        compared[label] = (
            ours,
            *max((likwid(name, size, facts["threads"], iterations), name) for name in kernels),
        )
    return compared


class _Ceilings:
    params = LABELS
    param_names = ["ceiling"]
    timeout = 600

    @higher_is_better("times the peer's best")
    def track_vs_likwid(self, compared, label):
        """Bar: 0.95."""
        if label not in compared:
            raise SkipNotImplemented(reason_to_skip() or f"{label} was not measured")
        ours, theirs, kernel = compared[label]
        print(f"{ours / 1e9:.1f} against {theirs / 1e9:.1f} by {kernel}", file=sys.stderr)
        return ours / theirs


class AllThreads(_Ceilings):
    def setup_cache(self):
        return compare_ceilings()


class OneThread(_Ceilings):
    def setup_cache(self):
        return compare_ceilings("--threads", "1")


@nearer_is_better("times the limit", 1)
def track_share_of_fma_limit():
    """Bar: at most 1. The higher of FP64 and FP32 with FMAs alone, at the model's clock rate."""
    try:
        model = rb.measure_host()
    except rb.UnsupportedHostError as error:
        raise SkipNotImplemented(str(error)) from error
    facts = model.metadata
    kind = "" if facts["isa"] == "sse2" else "_fma"
    peak = max(model.peak_compute[f"fp64{kind}"], model.peak_compute[f"fp32{kind}"] / 2)
    per_cycle = peak / facts["cores"] / facts["clock_hertz"]
    if facts["isa"] in FP64_LIMITS:
        return per_cycle / FP64_LIMITS[facts["isa"]]
    if not (design := read_topology(facts["cpus"]).design):
        raise SkipNotImplemented("these Arm cores are not of one known design")
    return per_cycle / design.fma_limit(per_cycle)


@higher_is_better("times the peer's best")
def track_dram_in_turns():
    """The best of as many measurements as likwid-bench has kernels, taken in turns with them.

    A guest's DRAM bandwidth can jump between levels, and five runs meet the higher more often than one.
    """
    if reason := reason_to_skip():
        raise SkipNotImplemented(reason)
    ours, theirs = [], []
    for turn in range(1 if QUICK else 5):
        model = rb.measure_host()
        facts = model.metadata
        ours.append(model.peak_bandwidth["dram"])
        kernel = likwid_kernels("dram", facts["isa"])[turn]
        theirs.append(likwid(kernel, likwid_size("dram", facts), facts["threads"], 10))
        print(f"{ours[-1] / 1e9:.1f} against {theirs[-1] / 1e9:.1f} by {kernel}", file=sys.stderr)
    return max(ours) / max(theirs)


track_dram_in_turns.timeout = 600
