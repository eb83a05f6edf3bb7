"""`rb.chakra.check` on one chain of nodes, whose cost for each node must not grow with its length."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import roofbench as rb
from roofbench.chakra import NodeType

from .blocks import figure
from .common import QUICK
from .judging import lower_is_better

SHORT, LONG = (10_000, 100_000) if QUICK else (1_000_000, 10_000_000)
# In a process of its own, for the peak of memory. Linux hands ru_maxrss on to a child, but not VmHWM.
CHECK = """
import json, re, sys, time
import roofbench as rb
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before, began = peak(), time.perf_counter()
assert rb.chakra.check(sys.argv[1], roofline=True).ok
print(json.dumps([time.perf_counter() - began, peak() - before]))
"""


def cost_of_a_node(count, rank_count):
    """Seconds and bytes. On several ranks every tenth node is an all-reduce, which runs the stall finder."""
    each = count // rank_count
    computing = (np.arange(each) % 10 != 9) | (rank_count == 1)
    builder = rb.chakra.TraceBuilder()
    builder.add_nodes(
        np.where(computing, NodeType.COMP_NODE, NodeType.COMM_COLL_NODE),
        chain=True,
        num_ops=np.ma.array(np.arange(1, each + 1), mask=~computing),
        tensor_size=np.ma.array(np.full(each, 4096), mask=~computing),
        comm_type=np.ma.array(np.zeros(each, int), mask=computing),
        comm_size=np.ma.array(np.arange(each) % 1000 + 1, mask=computing),
    )
    with TemporaryDirectory() as folder:
        for rank in range(rank_count):
            builder.write(Path(folder, f"chain.{rank}.et"))
        del builder
        output = subprocess.run([sys.executable, "-c", CHECK, folder], capture_output=True, check=True).stdout
    return np.array(json.loads(output)) / count


def growth(rank_count):
    short, long = cost_of_a_node(SHORT, rank_count), cost_of_a_node(LONG, rank_count)
    seconds, memory = long / short
    return {"seconds": long[0] * LONG, "bytes": long[1], "time_growth": seconds, "memory_growth": memory}


class OneRank:
    timeout = 600

    def setup_cache(self):
        return growth(1)

    track_seconds = figure("seconds", lower_is_better("seconds"))
    track_bytes = figure("bytes", lower_is_better("bytes a node"))
    track_time_growth = figure("time_growth", lower_is_better("ratio"), "about 1")
    track_memory_growth = figure("memory_growth", lower_is_better("ratio"), "about 1")


class TwoRanks(OneRank):
    def setup_cache(self):
        return growth(2)
