"""`roofbench classify` on large files. Every contender is a fresh process, so its imports count."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from . import table_peers
from .common import QUICK
from .judging import SPEEDUP, lower_is_better

ROWS = 20_000 if QUICK else 10_000_000
FILES = 20 if QUICK else 2000
ROUNDS = 1 if QUICK else 5
CEILINGS = ["--peak", str(table_peers.COMPUTE), "--bandwidth", str(table_peers.BANDWIDTH)]


def samples(count):
    """Launches of 50 kernels, over five decades of intensity, each at 1 to 100% of its roof."""
    random = np.random.default_rng(0)
    traffic = (10 ** random.uniform(4, 9, count)).round()
    flops = (traffic * 10 ** random.uniform(-2, 3, count)).round()
    ideal = np.maximum(flops / table_peers.COMPUTE, traffic / table_peers.BANDWIDTH)
    return pl.DataFrame(
        {
            "kernel": pl.Series([f"kernel_{number}" for number in range(50)]).gather(
                random.integers(0, 50, count)
            ),
            "flops": flops.astype(np.int64),
            "bytes": traffic.astype(np.int64),
            "seconds": (ideal / random.uniform(0.01, 1, count)).round(10),
        }
    )


# A process inherits its parent's peak of memory, so a small one stands between.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(*arguments):
    """Seconds, and the peak of resident memory in MB."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *arguments]
    start = time.perf_counter()
    peak = subprocess.check_output(command, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""})
    return time.perf_counter() - start, int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6


def classify(*arguments):
    return run("-m", "roofbench", "classify", *arguments, *CEILINGS)


class CsvToParquet:
    timeout = 600

    def setup_cache(self):
        with tempfile.TemporaryDirectory() as folder:
            source, ours, theirs = (
                Path(folder, name) for name in ("in.csv", "ours.parquet", "theirs.parquet")
            )
            samples(ROWS).write_csv(source)
            os.sync()
            ratios = {"pandas": [], "polars": [], "tuned polars": [], "flushing polars": []}
            for _ in range(ROUNDS):
                seconds, _ = classify(source, "-o", ours)
                # The closest peers go first, since the machine's speed drifts.
                for peer, found in reversed(ratios.items()):
                    found.append(run(table_peers.__file__, peer, source, theirs)[0] / seconds)
                    expected = pl.read_parquet(theirs, n_rows=10_000).cast({"bound": pl.String})
                    written = pl.read_parquet(ours, n_rows=10_000, columns=expected.columns)
                    assert_frame_equal(written.cast(expected.schema), expected)
                    # Nobody waits for another's file to be written back, or to be replaced.
                    theirs.unlink()
                    os.sync()
                ours.unlink()
                os.sync()
        return {peer: statistics.median(found) for peer, found in ratios.items()}

    @SPEEDUP
    def track_vs_pandas(self, ratios):
        """Bar: 1.5."""
        return ratios["pandas"]

    @SPEEDUP
    def track_vs_polars(self, ratios):
        """Bar: 0.91, which is within 10% of its time."""
        return ratios["polars"]

    @SPEEDUP
    def track_vs_polars_with_our_compression(self, ratios):
        return ratios["tuned polars"]

    @SPEEDUP
    def track_vs_polars_with_our_compression_and_flush(self, ratios):
        """Bar: 0.9."""
        return ratios["flushing polars"]


class ManySmallFiles:
    """CSV files of two rows each, classified into one Parquet file."""

    timeout = 300

    @lower_is_better("times that of one file")
    def track_time(self):
        """Bar: at most 10."""
        with tempfile.TemporaryDirectory() as folder:
            files, output = (
                [Path(folder, f"{number}.csv") for number in range(FILES)],
                Path(folder, "out.parquet"),
            )
            for file, rows in zip(files, samples(2 * FILES).iter_slices(2), strict=True):
                rows.write_csv(file)
            os.sync()
            ratios = []
            for _ in range(ROUNDS):
                one, _ = classify(files[0], "-o", output)
                ratios.append(classify(*files, "-o", output)[0] / one)
            owners = pl.read_parquet(output)["file"].to_list()
            assert owners == [str(file) for file in files for _ in range(2)]
        return statistics.median(ratios)


class SummaryAndPlot:
    """Of Parquet files with ten million and a hundred million rows."""

    timeout = 900

    def setup_cache(self):
        part = samples(ROWS).lazy()
        with tempfile.TemporaryDirectory() as folder:
            source, found = Path(folder, "in.parquet"), []
            for copies in (1, 10):
                pl.concat([part] * copies).sink_parquet(source)
                found.append(classify(source, "--plot", Path(folder, "roofline.png")))
        return found

    @lower_is_better("MB")
    def track_peak_memory(self, found):
        """Bar: under 500."""
        return found[1][1]

    @lower_is_better("times that of a tenth of the rows")
    def track_memory_growth(self, found):
        """Bar: at most 1.2."""
        return found[1][1] / found[0][1]

    @lower_is_better("times that of a tenth of the rows")
    def track_growth_of_time(self, found):
        """Bar: at most 10."""
        return found[1][0] / found[0][0]
