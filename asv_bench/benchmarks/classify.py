"""Batch classification against NumPy and Numba. Speeds are the peer's time over ours."""

import re
import statistics
import time
import timeit
from pathlib import Path

import numpy as np
from asv_runner.benchmarks.mark import SkipNotImplemented

import roofbench as rb

from . import classify_peers as peers
from .common import QUICK
from .judging import SPEEDUP, lower_is_better

COMPUTE, BANDWIDTH = 1e12, 1e11
MODEL = rb.RooflineModel("benchmark", {"fp64": COMPUTE}, {"dram": BANDWIDTH})
MANY = 200_000 if QUICK else 20_000_000
ROUNDS = 2 if QUICK else 31
SAMPLES_A_TURN = 4_000_000
# OpenMP's threads spin for a while after Numba's loop, on the cores that the next contender needs.
SETTLING_SECONDS = 0.02


def samples(count):
    """Five decades of intensity, in random order, each sample at 1 to 100% of its roof."""
    random = np.random.default_rng(0)
    intensity = 10 ** random.uniform(-2, 3, count)
    return intensity, np.minimum(COMPUTE, intensity * BANDWIDTH) * random.uniform(0.01, 1, count)


def speedup(ours, peer, calls=1):
    """The median over rounds that time the two back to back, since the machine's speed drifts."""

    def seconds(function):
        time.sleep(SETTLING_SECONDS)
        return min(timeit.repeat(function, number=calls, repeat=2))

    return statistics.median(seconds(peer) / seconds(ours) for _ in range(ROUNDS))


def check_same_answers(result, outputs):
    for ours, theirs in zip((result.bound, result.peak_throughput, result.efficiency), outputs, strict=True):
        # Given float32, the peers round every step to it.
        np.testing.assert_allclose(theirs, ours, rtol=4e-7 if ours.dtype == np.float32 else 1e-15)


def peak_growth_mb(function):
    """How far resident memory rises above its present level while `function` runs."""

    def megabytes(name):
        return int(re.search(rf"{name}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    try:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    except OSError as error:
        raise SkipNotImplemented(f"cannot reset the peak of resident memory: {error}") from error
    before = megabytes("VmRSS")
    function()
    return megabytes("VmHWM") - before


class ManySamples:
    timeout = 300

    def setup(self):
        self.samples = samples(MANY)
        self.arguments = (*self.samples, COMPUTE, BANDWIDTH)
        self.result = MODEL.classify_batch(*self.samples)
        self.outputs = peers.new_outputs(MANY)

    def against(self, ours, peer):
        check_same_answers(self.result, peer())
        return speedup(ours, peer)

    def reused(self):
        return MODEL.classify_batch(*self.samples, out=self.result)

    def new(self):
        return MODEL.classify_batch(*self.samples)

    def summary(self):
        return MODEL.summarize(*self.samples)

    def numpy_in_place(self):
        return peers.numpy_in_place(*self.arguments, self.outputs)

    def numpy_allocating(self):
        return peers.numpy_allocating(*self.arguments)

    @SPEEDUP
    def track_reused_vs_numpy_in_place(self):
        """Bar: 4.5."""
        return self.against(self.reused, self.numpy_in_place)

    @SPEEDUP
    def track_reused_vs_numpy_allocating(self):
        return self.against(self.reused, self.numpy_allocating)

    @SPEEDUP
    def track_reused_vs_numba(self):
        """Bar: 1.3."""
        numba = peers.compile_numba_classify()
        return self.against(self.reused, lambda: numba(*self.arguments, self.outputs))

    @SPEEDUP
    def track_new_vs_numpy(self):
        """Bar: 2.2."""
        return self.against(self.new, self.numpy_allocating)

    @SPEEDUP
    def track_new_vs_numba(self):
        """Bar: 1."""
        numba = peers.compile_numba_classify()
        return self.against(self.new, lambda: numba(*self.arguments, peers.new_outputs(MANY)))

    @SPEEDUP
    def track_summarize_vs_numpy_in_place(self):
        """Bar: 5."""
        return self.against(self.summary, self.numpy_in_place)

    @SPEEDUP
    def track_summarize_vs_numpy_allocating(self):
        return self.against(self.summary, self.numpy_allocating)


@SPEEDUP
def track_100_samples_vs_numpy():
    """Bar: 1."""
    intensity, achieved = samples(100)
    check_same_answers(
        MODEL.classify_batch(intensity, achieved), peers.numpy_few(intensity, achieved, COMPUTE, BANDWIDTH)
    )
    return speedup(
        lambda: MODEL.classify_batch(intensity, achieved),
        lambda: peers.numpy_few(intensity, achieved, COMPUTE, BANDWIDTH),
        calls=2000,
    )


class EverySize:
    """Reused outputs, from batches where the call is the cost to those where memory is."""

    params = (
        [1000] if QUICK else [100, 1000, 4000, 16_000, 50_000, 200_000, 1_000_000, 4_000_000, MANY],
        ["float32", "float64"],
    )
    param_names = ["samples", "type"]
    timeout = 300

    @SPEEDUP
    def track_vs_numpy_in_place(self, count, dtype):
        """Bar: 1.5, and 3 from 200,000 samples."""
        intensity, achieved = (values.astype(dtype) for values in samples(count))
        result, outputs = MODEL.classify_batch(intensity, achieved), peers.new_outputs(count, dtype)

        def peer():
            return peers.numpy_in_place(intensity, achieved, COMPUTE, BANDWIDTH, outputs)

        check_same_answers(result, peer())
        calls = min(max(SAMPLES_A_TURN // count, 1), 2000)
        return speedup(lambda: MODEL.classify_batch(intensity, achieved, out=result), peer, calls)


class Memory:
    params = [MANY // 10, MANY]
    param_names = ["samples"]

    def setup(self, count):
        self.samples = samples(count)

    @lower_is_better("MB", floor=2)
    def track_beyond_new_outputs(self, count):
        """Bar: nothing that grows with the samples."""
        return peak_growth_mb(lambda: MODEL.classify_batch(*self.samples)) - count * (1 + 8 + 8) / 1e6

    @lower_is_better("MB", floor=2)
    def track_summarize(self, count):
        """Bar: nothing that grows with the samples."""
        return peak_growth_mb(lambda: MODEL.summarize(*self.samples))
