"""Block timing on a Dask cluster on loopback, against a local run on the same cores."""

import statistics
import time

from asv_runner.benchmarks.mark import SkipNotImplemented

import roofbench as rb
from roofbench._host.processor import timing_cpus

from .blocks import application_blocks, clean_share, figure, measured
from .common import QUICK
from .judging import context, higher_is_better


def blocks_a_second(blocks, **options):
    began = time.perf_counter()
    rb.time_blocks(blocks, **options)
    return len(blocks) / (time.perf_counter() - began)


def throughput():
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise SkipNotImplemented("Dask is not installed") from None

    blocks, cores = application_blocks(), min(len(timing_cpus()), 4)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=cores, **options) as cluster, Client(cluster) as client:
        ways = {"workers": cores}, {"executor": client}
        for way in ways:
            rb.time_blocks(blocks[:200], **way)
        rates, shares = [], []
        for _ in range(1 if QUICK else 5):
            rates.append([blocks_a_second(blocks, **way) / cores for way in ways])
            shares.append(clean_share())
    return {
        "vs_local": statistics.median(remote / local for local, remote in rates),
        "blocks_a_second_a_core": statistics.median(remote for _, remote in rates),
        "local_blocks_a_second_a_core": statistics.median(local for local, _ in rates),
        "clean_share": statistics.mean(shares),
    }


class Timing:
    """A worker of one thread for each core. The scheduler and the client run on those cores too."""

    timeout = 1800

    def setup_cache(self):
        return measured(throughput)

    track_vs_local = figure("vs_local", higher_is_better("times a local run's speed"), "near 1; at least 0.8")
    track_blocks_a_second_a_core = figure("blocks_a_second_a_core", higher_is_better("blocks/s"))
    track_local_blocks_a_second_a_core = figure("local_blocks_a_second_a_core", higher_is_better("blocks/s"))
    track_context_clean_share = figure("clean_share", context("share"))
