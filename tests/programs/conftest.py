import os
import shutil
import subprocess
import warnings
from functools import cache
from pathlib import Path

import polars as pl
import pytest

import roofbench as rb
from roofbench._programs import sandboxing

SOURCES = Path(__file__).parent / "sources"


@pytest.fixture(scope="session", autouse=True)
def _needs_tracing(timing_host):
    if not shutil.which("cc"):
        pytest.skip("no C compiler is on PATH")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Compiles a file of sources/, or any other, once for each set of flags."""

    @cache
    def compiled(source, *flags):
        compiler = "c++" if str(source).endswith(".cpp") else "cc"
        if not shutil.which(compiler):
            pytest.skip(f"{compiler} is not on PATH")
        program = tmp_path_factory.mktemp("program") / Path(source).stem
        options = ["-O2", "-g", "-fno-tree-vectorize", "-pthread", *flags]
        subprocess.run([compiler, SOURCES / source, *options, "-o", program], check=True)
        return program

    return compiled


@pytest.fixture(scope="session")
def model():
    """Roofs that no core reaches, so that nothing has to be measured."""
    levels = {"l1": 4e12, "l2": 2e12, "l3": 1e12, "dram": 5e11}
    metadata = {"clock_hertz": 3e9, "threads": 1}
    return rb.RooflineModel("high", {"fp64": 1e12, "fp32": 2e12}, levels, metadata=metadata)


@pytest.fixture(scope="session")
def profile(model):
    """`rb.profile`, which times no loop in the sandbox and keeps its warnings in the result."""

    def run(command, **options):
        command = command if callable(command) else [os.fspath(one) for one in command]
        with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
            patch.setattr(sandboxing, "time_blocks", lambda *_, **__: [])
            warnings.simplefilter("ignore", rb.MeasurementWarning)
            return rb.profile(command, **{"model": model} | options)

    return run


@pytest.fixture(scope="session")
def total():
    """Sums a column over one function's rows. It is None if nothing was counted."""

    def of_function(result, function, column):
        values = result.rows.filter(pl.col("function") == function)[column].drop_nulls()
        return values.sum() if len(values) else None

    return of_function


@pytest.fixture(params=["perf", "ptrace"])
def sampler(request, monkeypatch):
    monkeypatch.setenv("ROOFBENCH_SAMPLER", request.param)
    return request.param
