"""Retiming against a loop over the protobuf library, and the cost rules on a real trace."""

import os
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import roofbench as rb
from roofbench._readers.traces.samples import trace_source
from roofbench.chakra import _schema

from .classify import peak_growth_mb
from .common import QUICK, corpus_file
from .judging import SPEEDUP, higher_is_better, lower_is_better, nearer_is_better
from .traces import BANDWIDTH, MODEL, PEAK, ROUNDS, node_arrays, write_chain

MILLION = 10_000 if QUICK else 1_000_000


def protobuf_retime(source, target):
    """The least that gives the same file and critical path: one pass, one message, no checks."""
    data, node, output, finish = source.read_bytes(), _schema.Node(), bytearray(), {}
    at = 1 + data[0]
    while at < len(data):
        size = data[at]  # Every record here has a length of one byte.
        node.ParseFromString(data[at + 1 : at + 1 + size])
        at += 1 + size
        seconds = node.duration_micros / 1e6
        if node.type == 4:
            for attribute in node.attr:
                name = attribute.name
                if name == "num_ops":
                    operations = attribute.int64_val
                elif name == "tensor_size":
                    moved = attribute.uint64_val
            seconds = max(operations / PEAK, moved / BANDWIDTH)
            node.duration_micros = round(seconds * 1e6)
        start = 0.0
        for parent in node.data_deps:
            start = max(start, finish[parent])
        finish[node.id] = start + seconds
        record = node.SerializeToString()
        output.append(len(record))
        output += record
    with target.open("wb") as file:
        file.writelines((data[: 1 + data[0]], output))
        file.flush()
        os.fsync(file.fileno())  # As roofbench does for every output.
    return max(finish.values())


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


class Retime:
    timeout = 600

    def setup(self):
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)

    def teardown(self):
        self.scratch.cleanup()

    def chain(self, count):
        path = self.folder / f"chain-{count}.0.et"
        write_chain(path, *node_arrays(count))
        return path

    def retime(self, path, output="out"):
        return rb.chakra.retime(path, MODEL, self.folder / output).ranks[0]

    @SPEEDUP
    def track_million_nodes_speedup(self):
        """From file to file. Target: 10."""
        path, ratios = self.chain(MILLION), []
        for turn in range(ROUNDS):
            theirs = self.folder / f"peer-{turn}.0.et"
            peer_seconds, critical_path = timed(protobuf_retime, path, theirs)
            seconds, rank = timed(self.retime, path, f"out-{turn}")
            ratios.append(peer_seconds / seconds)
        np.testing.assert_allclose(rank.critical_path_seconds_after, critical_path)
        for name in ("duration_micros", "num_ops", "tensor_size"):
            np.testing.assert_array_equal(
                *(rb.chakra.read(each).column(name) for each in (rank.file, theirs))
            )
        return statistics.median(ratios)

    def growth(self, cost):
        small, large = (cost(self.chain(count)) / count for count in (MILLION, 10 * MILLION))
        return large / small

    @lower_is_better("times that at a million")
    def track_time_per_node_at_ten_million(self):
        """Target: about 1."""
        return self.growth(lambda path: min(timed(self.retime, path)[0] for _ in range(ROUNDS)))

    @lower_is_better("times that at a million")
    def track_memory_per_node_at_ten_million(self):
        """Target: about 1."""
        return self.growth(lambda path: max(peak_growth_mb(lambda: self.retime(path)), 1))


class ResNet:
    def setup(self):
        self.path = corpus_file("chakra/pytorch/resnet-gpu-times.0.et.gz")
        self.model = rb.load_model("h100-sxm")
        self.rows = trace_source(self.path, "resnet", self.model, None).frame.collect()

    @higher_is_better("%")
    def track_gpu_time_covered(self):
        """Target: 95."""
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            (rank,) = rb.chakra.retime(self.path, self.model, folder).ranks
        return 100 * self.rows["seconds"].sum() / rank.compute_seconds_before

    @nearer_is_better("GFLOP", 780)
    def track_gflop(self):
        """Target: within 5% of 780."""
        return self.rows["flops"].sum() / 1e9

    @nearer_is_better("operators", 53)
    def track_backward_convolutions(self):
        """Target: 53."""
        return len(self.rows.filter(pl.col("name") == "aten::convolution_backward"))
