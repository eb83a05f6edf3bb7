"""What a user would write in place of `roofbench classify`: python table_peers.py PEER IN.csv OUT.parquet."""

import os
import sys
from functools import partial
from pathlib import Path

COMPUTE, BANDWIDTH = 1e12, 1e11


def with_pandas(source, output):
    import numpy as np
    import pandas as pd

    table = pd.read_csv(source)
    intensity = table["arithmetic_intensity"] = table["flops"] / table["bytes"]
    table["achieved_throughput"] = table["flops"] / table["seconds"]
    table["peak_throughput"] = np.minimum(COMPUTE, intensity * BANDWIDTH)
    table["efficiency"] = table["achieved_throughput"] / table["peak_throughput"]
    table["distance_to_ridge"] = COMPUTE / BANDWIDTH / intensity
    table["bound"] = pd.Categorical.from_codes((intensity >= COMPUTE / BANDWIDTH) * 1, ["memory", "compute"])
    table["ideal_seconds"] = table["flops"] / table["peak_throughput"]
    table.to_parquet(output)


def with_polars(source, output, **options):
    import polars as pl

    intensity, bounds = pl.col("arithmetic_intensity"), pl.Enum(["memory", "compute"])
    (
        pl.scan_csv(source)
        .with_columns(
            arithmetic_intensity=pl.col("flops") / pl.col("bytes"),
            achieved_throughput=pl.col("flops") / pl.col("seconds"),
        )
        .with_columns(peak_throughput=pl.min_horizontal(COMPUTE, intensity * BANDWIDTH))
        .with_columns(
            efficiency=pl.col("achieved_throughput") / pl.col("peak_throughput"),
            distance_to_ridge=COMPUTE / BANDWIDTH / intensity,
            bound=pl.when(intensity < COMPUTE / BANDWIDTH)
            .then(pl.lit("memory", bounds))
            .otherwise(pl.lit("compute", bounds)),
            ideal_seconds=pl.col("flops") / pl.col("peak_throughput"),
        )
        .sink_parquet(output, **options)
    )


def with_polars_as_we_write(source, output):
    """With our codec, and like us it returns only once the file is on the disk."""
    with_polars(source, output, compression="snappy")
    with Path(output).open("r+b") as file:
        os.fsync(file.fileno())


if __name__ == "__main__":
    peers = {"pandas": with_pandas, "polars": with_polars, "flushing polars": with_polars_as_we_write}
    peers["tuned polars"] = partial(with_polars, compression="snappy")
    peers[sys.argv[1]](*sys.argv[2:])
