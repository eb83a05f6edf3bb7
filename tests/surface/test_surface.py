"""Two promises: programs keep working, and what users stored keeps opening.

A line of pinned.txt or a file of saved/ may be added. Once released, none may change or go.
"""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import roofbench as rb

HERE = Path(__file__).parent
SAVED = HERE / "saved"
TABLES = ["csv", "parquet", "json", "jsonl"]


def gains_only_optional_keywords(old, new):
    """Whether the signature `new` is `old` with more optional keywords at its end."""
    if old.endswith(", **options)") and new.endswith(", **options)"):
        old, new = old.replace(", **options", ""), new.replace(", **options", "")
    added = new.removeprefix(old.removesuffix(")") + ", ")
    keywords = added.removeprefix("*, ").split(", ")
    is_keyword_only = "*, " in old or added.startswith("*, ")
    return added != new and is_keyword_only and all("=" in keyword for keyword in keywords)


def test_names_signatures_flags_and_columns():
    described = subprocess.check_output([sys.executable, HERE / "describe.py"], text=True).splitlines()
    pinned = (HERE / "pinned.txt").read_text().splitlines()
    changed = [line for line in pinned if line not in described]
    broken = [old for old in changed if not any(gains_only_optional_keywords(old, new) for new in described)]
    assert broken == [], "these promises are broken"
    assert [line for line in described if line not in pinned] == [], "add these to pinned.txt"


def test_models():
    model = rb.load_model(SAVED / "model.json")
    assert model == rb.RooflineModel(
        "saved",
        {"fp64": 5e10, "fp32": 1e11},
        {"l1": 2e11, "dram": 1e10},
        metadata={"clock_hertz": 3e9, "threads": 1},
    )
    ert = rb.load_model(SAVED / "ert.json")
    assert (ert.peak_compute, ert.peak_bandwidth) == (model.peak_compute, model.peak_bandwidth)


def test_pickled_results():
    saved = pickle.loads((SAVED / "results.pickle").read_bytes())
    assert saved["model"] == rb.load_model(SAVED / "model.json")
    assert saved["point"] == saved["model"].classify(1, 5e9, "fp64")
    assert saved["summary"].counts[rb.Bound.COMPUTE] == 1
    assert (saved["block"].hex, saved["block"].conditions.host) == ("f20f5807", "saved")
    assert (saved["call"].bytes, saved["source"].flops, saved["symbol"].size) == (8, 1, 4)


@pytest.mark.parametrize("suffix", TABLES)
def test_classified_samples(suffix):
    rows = rb.classify_table(SAVED / f"samples.{suffix}", SAVED / "model.json").rows.collect()
    assert rows.select("kernel", "arithmetic_intensity", "efficiency", "bound", "bound_level").rows() == [
        ("gemm", 100, 0.5, "compute", "dram"),
        ("copy", 0, 0.25, "memory", "dram"),
        ("chain", float("inf"), 0.1, "compute", "dram"),
        ("broken", 1, None, "invalid", None),
    ]


@pytest.mark.parametrize("suffix", TABLES)
def test_timings(suffix):
    rows = rb.classify_table(SAVED / f"timings.{suffix}", SAVED / "model.json", level="l1").rows.collect()
    assert rows["hex"].to_list() == ["f20f5807", "0f05"]
    assert rows["status"].to_list() == ["ok", "rejected"]
    assert rows["efficiency"][0] == pytest.approx(pl.read_parquet(SAVED / "timings.parquet")["efficiency"][0])


@pytest.mark.parametrize("name", ["timings.csv", "bhive.csv"])
def test_timed_blocks_can_be_timed_again(cli, timing_host, x86_host, name):
    rows = json.loads(cli("time", "-i", SAVED / name, "--budget", "0.02", "--json").stdout)["rows"]
    assert rows[0]["hex"] == "f20f5807"


def test_a_journal_resumes(cli, timing_host, x86_host, tmp_path):
    shutil.copy(SAVED / "journal.jsonl", tmp_path / "t.csv.partial")
    assert cli("time", "f20f5807", "0f05", "-o", tmp_path / "t.csv", "--resume").status == 0
    assert pl.read_csv(tmp_path / "t.csv").select("host", "status").rows() == [
        ("saved", "ok"),
        (None, "rejected"),
    ]


@pytest.mark.parametrize("name", ["step.0.et", "step.json", "step.jsonl", "step.et.gz"])
def test_traces(name):
    trace = rb.chakra.read(SAVED / name)
    assert trace.to_bytes() == (SAVED / "step.0.et").read_bytes()
    assert trace.column("num_ops").tolist() == [10**9, 10**6]


def test_a_retimed_trace():
    result = rb.classify_table(SAVED / "retimed.0.et", SAVED / "model.json", "fp32")
    assert result.rows.collect()["efficiency"].to_list() == pytest.approx([1, 1])


def key_paths(value, path=""):
    if isinstance(value, dict):
        return {path}.union(*(key_paths(item, f"{path}.{key}") for key, item in value.items()))
    return {path}.union(*(key_paths(item, path) for item in value)) if isinstance(value, list) else {path}


REPORTS = {
    "samples": "classify samples.csv --model model.json",
    "trace-check": "trace check step --ranks 2",
    "trace-generate": "trace generate one_comp_node --num_npus 1",
    "trace-retime": "trace retime step --model model.json --precision fp32 -o retimed",
}


@pytest.mark.parametrize("kind", REPORTS)
def test_reports_lose_no_key(cli, monkeypatch, tmp_path, kind):
    monkeypatch.chdir(shutil.copytree(SAVED, tmp_path / "saved"))
    saved, today = json.loads(Path(f"{kind}.report.json").read_text()), cli(*REPORTS[kind].split(), "--json")
    assert json.loads(today.stdout)["format"] == saved["format"] == f"roofbench.{kind}"
    assert key_paths(saved) <= key_paths(json.loads(today.stdout))


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_profiles(suffix):
    rows = rb.classify_table(SAVED / f"profile.{suffix}", SAVED / "model.json").rows.collect()
    loop = rows.filter(kind="loop").row(0, named=True)
    assert (loop["function"], loop["flops"], loop["bytes"], loop["bound_level"]) == ("dot", 2e8, 16e8, "l1")
    assert loop["ideal_seconds"] == pytest.approx(16e8 / 2e11)


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_comparisons(suffix):
    path = SAVED / f"comparison.{suffix}"
    saved = pl.read_csv(path) if suffix == "csv" else pl.DataFrame(json.loads(path.read_text())["rows"])
    today = rb.compare(SAVED / "operators.csv", SAVED / "operators.csv")
    assert set(saved.columns) <= set(today.columns)
    assert (
        saved["name", "ratio"].rows()
        == today["name", "ratio"].rows()
        == [("mm half 4096x4096, 4096x4096", 1)]
    )
    assert rb.plot("h100-sxm", saved, precision="fp16").axes


def test_a_pytorch_profiles_operators():
    row = rb.classify_table(SAVED / "operators.csv", "h200-sxm").rows.collect().row(0, named=True)
    assert (row["name"], row["flops"], row["efficiency"]) == (
        "aten::mm",
        2 * 4096**3,
        pytest.approx(0.6946, abs=1e-3),
    )


def test_a_model_of_other_work():
    expected = rb.RooflineModel("lattice", {"fp64": 5e9}, {"dram": 1e11}, work_unit="LUP")
    assert rb.load_model(SAVED / "lattice-model.json") == expected


def test_explained_timings():
    (timing,) = rb.read_timings(SAVED / "explained.csv")
    assert (timing.hex, round(timing.cycles)) == ("480fafc0", 3)
    assert pl.read_csv(SAVED / "explained.csv")["bottleneck"].to_list() == ["latency"]
