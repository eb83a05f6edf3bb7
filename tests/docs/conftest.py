"""The files that the examples name, as a user would have them."""

import csv
import gzip
import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import polars as pl
import pytest

import roofbench as rb

KERNELS = """kernel,layer,flops,bytes,Time (ms)
gemm,1,4e11,1e9,1.0
softmax,1,2e9,2e9,1.2
gemm,2,8e11,1e9,1.5
"""
C_SOURCE = """
void saxpy(int n, float a, const float *restrict x, float *restrict y) {
    for (int i = 0; i < n; i++) y[i] += a * x[i];
}
double dot(int n, const double *x, const double *y) {
    double sum = 0;
    for (int i = 0; i < n; i++) sum += x[i] * y[i];
    return sum;
}
"""
# A100 at its base clock.
PROFILE = {
    "gpu__time_duration.sum": ("us", 250),
    "sm__cycles_elapsed.avg.per_second": ("Ghz", 1.095),
    "dram__bytes.sum.per_second": ("Gbyte/s", 400),
    "dram__bytes.sum.peak_sustained": ("Kbyte/cycle", 1.28),
    "dram__cycles_elapsed.avg.per_second": ("Ghz", 1.215),
    "sm__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained": ("inst/cycle", 6912),
    **{
        f"sm__sass_thread_inst_executed_op_f{kind}_pred_on.sum.per_cycle_elapsed": ("inst/cycle", 100)
        for kind in ("add", "mul", "fma")
    },
}


def _write_tables(folder):
    for name in ("kernels.csv", "samples.csv", "before.csv", "after.csv"):
        (folder / name).write_text(KERNELS)
    pl.read_csv(folder / "samples.csv").write_parquet(folder / "samples.parquet")
    model = rb.RooflineModel("example", {"fp64": 1e15}, {"dram": 1e13})
    rb.ErtReport.from_model(model).to_json(folder / "roofline.json")
    with (folder / "profile.csv").open("w", newline="") as file:
        units, values = zip(*PROFILE.values(), strict=True)
        rows = [["ID", "Process ID", "Kernel Name", *PROFILE], ["", "", "", *units], [0, 1, "scale", *values]]
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)


def _write_other_profilers_files(folder):
    shutil.copy(Path(__file__).parents[1] / "classify/typed/made_up_regions.csv", folder / "likwid.txt")
    (workload := folder / "workloads/run/MI200").mkdir(parents=True)
    counters = [f"SQ_INSTS_VALU_{kind}_F32" for kind in ("ADD", "MUL", "TRANS", "FMA")]
    counters += [f"TCC_EA_{request}_sum" for request in ("RDREQ", "RDREQ_32B", "WRREQ", "WRREQ_64B")]
    dispatch = {"Dispatch_ID": 0, "Kernel_Name": "scale", "Start_Timestamp": 0, "End_Timestamp": 9000}
    pl.DataFrame(dispatch | dict.fromkeys(counters, 1000)).write_csv(workload / "pmc_perf.csv")
    (workload / "roofline.csv").write_text("device,HBMBw,FP32Flops\n0,1400,20000\n")


def _write_profiles(folder):
    product = {"Input Dims": [[4096, 4096]] * 2, "Input type": ["c10::Half"] * 2}
    events = [
        {"cat": "cpu_op", "name": "aten::mm", "ts": 0, "dur": 9, "args": product},
        {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": 1, "dur": 2, "args": {"correlation": 1}},
        {"cat": "kernel", "name": "gemm", "ts": 5, "dur": 200, "args": {"correlation": 1, "device": 0}},
    ]
    profile = {
        "deviceProperties": [{"id": 0, "name": "NVIDIA H200"}],
        "traceEvents": [event | {"ph": "X"} for event in events],
    }
    (folder / "ranks").mkdir()
    for name in ("trace.pt.trace.json.gz", "ranks/0.json.gz"):
        (folder / name).write_bytes(gzip.compress(json.dumps(profile).encode()))


def _write_code(folder):
    (folder / "blocks.hex").write_text("480fafc0\n4801d8\n")
    (folder / "loop.s").write_text("addq %rbx, %rax\n")
    (folder / "train.py").write_text(
        "import numpy as np\nfor _ in range(9): np.ones((700, 700)) @ np.eye(700)\n"
    )
    (folder / "dot.c").write_text(C_SOURCE)
    if shutil.which("cc"):
        for name, option in (("k.o", "-c"), ("lib.so", "-shared"), ("libkernels.so", "-shared")):
            subprocess.run(["cc", "-O2", "-fPIC", option, "dot.c", "-o", name], cwd=folder, check=True)
        for name in ("old.so", "new.so"):
            shutil.copy(folder / "lib.so", folder / name)


def _write_traces(folder):
    (folder / "work").mkdir()
    builder = rb.chakra.TraceBuilder(rank=0)
    builder.compute("matmul", num_ops=2 * 4096**3, tensor_size=6 * 4096**2, duration_micros=150)
    for name in ("model.0.et", "work/model.0.et"):
        builder.write(folder / name)

    def matrices(count):
        tensor = [1, 1, 0, 4096**2, 4, "cuda:0"], [4096, 4096], "Tensor(float)"
        return {
            part: repr([one] * count) for part, one in zip(("values", "shapes", "types"), tensor, strict=True)
        }

    product = {"name": "aten::mm", "type": "COMP_NODE", "inputs": matrices(2), "outputs": matrices(1)}
    kernel = {"id": 2, "name": "volta_sgemm_128x64_nn", "ctrlDeps": [1], "durationMicros": 15_000}
    nodes = [
        product | {"id": 1, "attr": [{"name": "is_cpu_op", "boolVal": True}]},
        product | kernel | {"attr": [{"name": "is_cpu_op", "boolVal": False}]},
    ]
    (folder / "resnet.json").write_text(json.dumps(nodes))
    rb.chakra.read(folder / "resnet.json").write(folder / "resnet.0.et")


@pytest.fixture(scope="session")
def _files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for write in (_write_tables, _write_other_profilers_files, _write_profiles, _write_code, _write_traces):
        write(folder)
    return folder


@pytest.fixture
def workspace(_files, tmp_path, monkeypatch):
    """A copy of the files as the working folder. All pages share one measurement of this host."""
    monkeypatch.chdir(shutil.copytree(_files, tmp_path / "work"))
    monkeypatch.setenv("ROOFBENCH_CACHE_DIR", str(_files.with_name("examples-cache")))
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
