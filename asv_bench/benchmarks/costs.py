"""Plain time and peak memory of every kernel, on made-up input. Peaks include Python and that input."""

import os
import platform
import shutil
import tempfile
from pathlib import Path

import numpy as np
from asv_runner.benchmarks.mark import SkipNotImplemented

import roofbench as rb
from roofbench._demo.examples import BLOCKS
from roofbench._native import core

from . import classify, tables, traces
from .calls import require_timing
from .common import QUICK
from .judging import lower_is_better

SAMPLES, ROWS, NODES, BLOCK_COUNT = (10_000, 5000, 2000, 8) if QUICK else (4_000_000, 10**6, 500_000, 200)


class _InFolder:
    """asv sets up before every sample, so slow work gets a few samples of one call each."""

    number, repeat, warmup_time, timeout = 1, (3, 10, 5.0), 0, 300

    def setup(self, *_parameters):
        self.folder = Path(tempfile.mkdtemp())

    def teardown(self, *_parameters):
        shutil.rmtree(self.folder)


class Classify:
    params = [["scalar"] if QUICK else ["scalar", "neon", "avx2", "avx512"], ["float32", "float64"]]
    param_names = ["isa", "dtype"]

    def setup(self, isa, dtype):
        os.environ["ROOFBENCH_ISA"] = isa
        if core.active_isa() != isa:
            raise SkipNotImplemented(f"this processor lacks {isa}")
        self.samples = [column.astype(dtype) for column in classify.samples(SAMPLES)]
        self.result = classify.MODEL.classify_batch(*self.samples)

    def time_reused_outputs(self, *_):
        classify.MODEL.classify_batch(*self.samples, out=self.result)

    def time_new_outputs(self, *_):
        classify.MODEL.classify_batch(*self.samples)

    def time_summarize(self, *_):
        classify.MODEL.summarize(*self.samples)

    peakmem_new_outputs = time_new_outputs

    @lower_is_better("rounding errors", floor=1)
    def track_worst_error(self, _isa, dtype):
        """Of the efficiency, against the widest floats that NumPy has."""
        intensity, achieved = (column.astype(np.longdouble) for column in self.samples)
        exact = achieved / np.minimum(classify.COMPUTE, intensity * classify.BANDWIDTH)
        return float(np.abs(self.result.efficiency / exact - 1).max() / np.finfo(dtype).eps)


class Tables(_InFolder):
    params = ["csv", "parquet"]
    param_names = ["input"]

    def setup_cache(self):
        rows = tables.samples(ROWS)
        rows.write_csv("samples.csv")
        rows.write_parquet("samples.parquet")
        return Path.cwd()

    def time_summary(self, inputs, suffix):
        rb.classify_table(inputs / f"samples.{suffix}", classify.MODEL)

    def time_to_parquet(self, inputs, suffix):
        rb.classify_table(inputs / f"samples.{suffix}", classify.MODEL, output=self.folder / "out.parquet")

    peakmem_summary, peakmem_to_parquet = time_summary, time_to_parquet


class Pictures(_InFolder):
    params = ["png", "html"]
    param_names = ["output"]

    def setup(self, suffix):
        super().setup()
        self.points, self.output = classify.samples(SAMPLES), self.folder / f"roofline.{suffix}"
        rb.plot(classify.MODEL, output=self.output)  # loads the library

    def time_plot(self, _suffix):
        rb.plot(classify.MODEL, self.points, output=self.output)

    peakmem_plot = time_plot


class Traces(_InFolder):
    def setup_cache(self):
        traces.write_chain("chain.0.et", *traces.node_arrays(NODES))
        traces.write_chain("short.json", *traces.node_arrays(NODES // 50))
        return Path("chain.0.et").resolve()

    def time_read_and_classify(self, path):
        traces.classify(path)

    def time_write(self, _path):
        traces.write_chain(self.folder / "chain.0.et", *traces.node_arrays(NODES))

    def time_check(self, path):
        rb.chakra.check(path, roofline=True)

    def time_retime(self, path):
        rb.chakra.retime(path, traces.MODEL, self.folder)

    def time_json_both_ways(self, path):
        rb.chakra.read(path.with_name("short.json")).write(self.folder / "short.json")

    peakmem_read_and_classify, peakmem_write = time_read_and_classify, time_write
    peakmem_check, peakmem_retime, peakmem_json_both_ways = time_check, time_retime, time_json_both_ways


class Timing:
    """These wait for a quiet core, so they follow the machine more than the others do."""

    number, repeat, warmup_time, timeout = 1, (3, 10, 5.0), 0, 300

    def setup(self):
        require_timing()
        self.blocks = list(BLOCKS[platform.machine()].values())[:4] * (BLOCK_COUNT // 4)
        rb.time_blocks(self.blocks[:4])  # starts the monitors

    def time_blocks(self):
        rb.time_blocks(self.blocks)

    def time_call(self):
        rb.time_call(int)

    peakmem_blocks, peakmem_call = time_blocks, time_call


class Host:
    number, repeat, rounds, warmup_time, timeout = 1, 3, 1, 0, 300

    def setup(self):
        require_timing()

    def time_measure(self):
        rb.measure_host()

    peakmem_measure = time_measure


class Symbols:
    """Reading a function's blocks from a large library, which is NumPy's own extension."""

    number, repeat, warmup_time, timeout = 1, 3, 0, 300

    def setup(self):
        require_timing()
        self.library = next(Path(np.__file__).parent.glob("*core/_multiarray_umath*.so"))

    def time_read_blocks(self):
        rb.read_blocks(self.library, symbol="PyInit__multiarray_umath")

    peakmem_read_blocks = time_read_blocks


def timeraw_import():
    return "import roofbench"
