"""Reading and writing Chakra traces, against loops over the protobuf library.

The peers check nothing, know that every length takes one byte, and leave the arithmetic to NumPy.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import roofbench as rb
from roofbench.chakra import NodeType, _graph, _schema

from .classify import peak_growth_mb
from .common import QUICK
from .judging import SPEEDUP, lower_is_better

PEAK, BANDWIDTH = 900e12, 1600e9
MODEL = rb.RooflineModel("benchmark", {"bf16": PEAK}, {"dram": BANDWIDTH})
MILLION = 20_000 if QUICK else 1_000_000
ROUNDS = 1 if QUICK else 3


def node_arrays(count):
    """Operations, bytes and microseconds of nodes on both sides of the ridge."""
    random = np.random.default_rng(0)
    return tuple(random.integers(1, limit, count) for limit in (10**12, 2 * 10**9, 5000))


def build_chain(operations, sizes, durations):
    builder = rb.chakra.TraceBuilder()
    builder.add_nodes(
        NodeType.COMP_NODE, chain=True, duration_micros=durations, num_ops=operations, tensor_size=sizes
    )
    return builder.build()


def write_chain(path, *arrays):
    build_chain(*arrays).write(path)


def rows_and_header(*arrays):
    header = _schema.GlobalMetadata(version="1.0.0").SerializeToString()
    rows = zip(range(len(arrays[0])), *(array.tolist() for array in arrays), strict=True)
    return rows, bytearray([len(header)]) + header


def encode_new_messages(*arrays):
    """A message for each node, as Chakra's own tools write."""
    rows, output = rows_and_header(*arrays)
    new_node, compute = _schema.Node, int(NodeType.COMP_NODE)
    for node_id, operations, size, duration in rows:
        node = new_node(id=node_id, name="COMP_NODE", type=compute, duration_micros=duration)
        if node_id:
            node.data_deps.append(node_id - 1)
        add = node.attr.add
        add(name="is_cpu_op", bool_val=False)
        add(name="num_ops", int64_val=operations)
        add(name="tensor_size", uint64_val=size)
        record = node.SerializeToString()
        output.append(len(record))
        output += record
    return output


def encode_one_message(*arrays):
    """The fastest loop: as the nodes all have one shape, it only changes the numbers in a single message."""
    rows, output = rows_and_header(*arrays)
    node = _schema.Node(name="COMP_NODE", type=NodeType.COMP_NODE)
    node.attr.add(name="is_cpu_op", bool_val=False)
    num_ops, tensor_size = node.attr.add(name="num_ops"), node.attr.add(name="tensor_size")
    parents = node.data_deps
    for node_id, num_ops.int64_val, tensor_size.uint64_val, node.duration_micros in rows:
        node.id = node_id
        if node_id > 1:
            parents[0] = node_id - 1
        elif node_id:
            parents.append(0)
        record = node.SerializeToString()
        output.append(len(record))
        output += record
    return output


def write_with_protobuf(path, encode, *arrays):
    with path.open("wb") as file:
        file.write(encode(*arrays))
        file.flush()
        os.fsync(file.fileno())  # As roofbench does for every output.


def classify(path):
    columns = rb.chakra.read(path).columns(["num_ops", "tensor_size", "duration_micros"])
    operations, sizes, durations = (column.filled(0) for column in columns.values())
    result = MODEL.classify_batch(operations / sizes, operations / durations * 1e6)
    return result.bound, result.efficiency


def classify_with_protobuf(path):
    data, node = Path(path).read_bytes(), _schema.Node()
    operations, sizes, durations = [], [], []
    at, end = 1 + data[0], len(data)
    while at < end:
        start = at + 1
        at = start + data[at]
        node.ParseFromString(data[start:at])
        durations.append(node.duration_micros)
        for attribute in node.attr:
            name = attribute.name
            if name == "num_ops":
                operations.append(attribute.int64_val)
            elif name == "tensor_size":
                sizes.append(attribute.uint64_val)
    operations, sizes, durations = (np.array(values, float) for values in (operations, sizes, durations))
    roof = np.minimum(PEAK, operations / sizes * BANDWIDTH)
    return roof >= PEAK, operations / durations * 1e6 / roof


def walk_chain(path, arrays):
    """Writes it, reads it, and finds its critical path."""
    write_chain(path, *arrays)
    trace = rb.chakra.read(path)
    ids, lists = trace.column("id").data, map(trace.dependencies, ("data", "ctrl"))
    data, control = (_graph.Graph(offsets, _graph.find_ids(ids, wanted)) for offsets, wanted in lists)
    longest = _graph.longest_path(data.merged(control), trace.column("duration_micros").data)
    assert (len(longest.nodes), longest.length) == (len(trace), arrays[-1].sum())


def seconds_for(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def speedup(ours, peer):
    """The median over rounds that time the two back to back, since the machine's speed drifts."""
    return statistics.median(seconds_for(*peer) / seconds_for(*ours) for _ in range(ROUNDS))


class Read:
    timeout = 300

    def setup_cache(self):
        """Runs in a process of its own, so what it frees cannot hide the reader's memory."""
        write_chain("million.0.et", *node_arrays(MILLION))
        return Path("million.0.et").resolve()

    @SPEEDUP
    def track_classify_a_million_nodes(self, path):
        """Target: 25."""
        for ours, theirs in zip(classify(path), classify_with_protobuf(path), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-12)
        return speedup((classify, path), (classify_with_protobuf, path))

    @lower_is_better("times the file's size")
    def track_memory(self, path):
        """Target: at most 2."""
        return peak_growth_mb(lambda: classify(path)) * 1e6 / path.stat().st_size


class Scratch:
    timeout = 600

    def setup(self):
        self.scratch = tempfile.TemporaryDirectory()
        self.ours, self.theirs = (Path(self.scratch.name, name) for name in ("ours.0.et", "theirs.0.et"))

    def teardown(self):
        self.scratch.cleanup()


class Write(Scratch):
    @SPEEDUP
    def track_a_million_nodes_to_disk(self):
        """Target: 10."""
        return self.speedup_to_disk(encode_new_messages)

    @SPEEDUP
    def track_a_million_nodes_to_disk_against_one_message(self):
        """Target: 10."""
        return self.speedup_to_disk(encode_one_message)

    @SPEEDUP
    def track_a_million_nodes_in_memory_against_one_message(self):
        arrays = node_arrays(MILLION)
        return speedup((build_chain, *arrays), (encode_one_message, *arrays))

    def speedup_to_disk(self, encode):
        arrays = node_arrays(MILLION)
        ratio = speedup(
            (write_chain, self.ours, *arrays), (write_with_protobuf, self.theirs, encode, *arrays)
        )
        assert self.ours.read_bytes() == self.theirs.read_bytes()
        return ratio


class TenMillion(Scratch):
    def growth(self, cost):
        small, large = (cost(node_arrays(count)) / count for count in (MILLION, 10 * MILLION))
        return large / small

    @lower_is_better("times that at a million")
    def track_seconds_per_node_at_ten_million(self):
        """Target: about 1."""
        return self.growth(lambda arrays: min(seconds_for(walk_chain, self.ours, arrays) for _ in range(2)))

    @lower_is_better("times that at a million")
    def track_memory_per_node_at_ten_million(self):
        """Target: about 1."""
        return self.growth(lambda arrays: max(peak_growth_mb(lambda: walk_chain(self.ours, arrays)), 1))
