import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import roofbench as rb
from roofbench._classify import passes

MODEL = rb.RooflineModel("mine", {"fp32": 1e12, "fp64": 2e11}, {"dram": 1e11})


def samples(count):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "kernel": random.choice(["axpy", "gemm", "=scan"], count),
            "precision": random.choice(["fp32", "fp64"], count),
            "flops": 10 ** random.uniform(5, 9, count),
            "bytes": 10 ** random.uniform(5, 9, count),
            "seconds": np.where(random.random(count) < 0.01, -1, random.uniform(1e-3, 1e-2, count)),
        }
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_result_is_exact_after_a_worker_is_killed(cluster, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(passes, "_ROWS_A_TASK", 1000)
    source = tmp_path / f"in.{suffix}"
    getattr(samples(20_500), f"write_{suffix}")(source)
    with cluster.losing_a_worker() as executor:
        there = rb.classify_table(source, MODEL, output=tmp_path / "there.csv", executor=executor)
    here = rb.classify_table(source, MODEL, output=tmp_path / "here.csv")

    assert executor.submitted > 20
    assert all(here.summary.counts.values())
    assert (there.summary, there.first_invalid, there.notes) == (here.summary, here.first_invalid, here.notes)
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()
    assert_frame_equal(there.groups, here.groups, rel_tol=1e-12)
    assert_frame_equal(there.limits, here.limits, rel_tol=1e-12)


def test_the_command_gives_the_same_rows_and_no_more_warnings(cli, cluster, tmp_path):
    """A batch of this size is large enough for Dask to complain of."""
    samples(260_000).write_csv(tmp_path / "in.csv")
    MODEL.save(tmp_path / "model.json")
    arguments = ["classify", tmp_path / "in.csv", "--model", tmp_path / "model.json", "-o"]
    here = cli(*arguments, tmp_path / "here.parquet")
    assert here.status == 0
    assert cli(*arguments, tmp_path / "there.parquet", "--cluster", cluster.address) == here
    assert_frame_equal(
        *(pl.read_parquet(tmp_path / f"{name}.parquet") for name in ("here", "there")), check_exact=True
    )


def test_the_example_of_dask_arrays_in_the_docs(cluster):
    import dask

    page = (Path(__file__).parents[2] / "docs/clusters.md").read_text()
    (example,) = [
        code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "map_blocks" in code
    ]
    names = {}
    with dask.config.set(scheduler=cluster.client):
        exec(example, names)
        intensity, achieved, efficiency = dask.compute(
            names["intensity"], names["achieved"], names["efficiency"]
        )
    model = names["model"]
    assert names["summary"] == model.summarize(intensity, achieved, "fp32")
    assert np.array_equal(efficiency, model.classify_batch(intensity, achieved, "fp32").efficiency)
