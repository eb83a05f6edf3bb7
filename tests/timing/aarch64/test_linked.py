"""Names, loops and callers in an AArch64 library, as a profile needs them."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest

from roofbench._code.aarch64.running import RUNNING
from roofbench._code.linked.module import Module
from roofbench._code.linked.unwind import ReturnRule

SOURCE = """
double step(double);
double leaf(long n, const double *x) { double sum = 0; while (n--) sum += x[n]; return sum; }
double caller(long n, double x) { while (n--) x = step(x); return x; }
"""


def test_functions_loops_and_return_addresses(tmp_path):
    compiler = shutil.which("aarch64-linux-gnu-gcc") or pytest.skip("aarch64-linux-gnu-gcc is not on PATH")
    library = tmp_path / "library.so"
    subprocess.run(
        [compiler, "-O2", "-shared", "-xc", "-", "-o", library], input=SOURCE, text=True, check=True
    )
    with ExitStack() as files:
        module = Module(library, files)
        found = {
            module.symbol_of(one): one for span in module.code_ranges for one in module.functions_in(span)
        }
        rules = {}
        for name, instruction in {"leaf": "fadd", "caller": "bl"}.items():
            start, end, frame, _ = found[name]
            graph = RUNNING.flow_graph(module.read(start, end - start), start)
            (loop,) = graph.loops
            first, last = graph.starts[loop.blocks[0]], graph.ends[loop.blocks[-1]]
            listed = RUNNING.list_code(module.read(first, last - first), first)
            assert instruction in [text.split()[0] for _, text in listed]
            rules[name] = module.unwind.return_rule(frame, first)
    assert rules == {"leaf": ReturnRule(30, None), "caller": ReturnRule(31, 8)}
    assert RUNNING.sampled_registers[31] == RUNNING.stack_pointer
