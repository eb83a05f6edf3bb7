"""Shares of time, groups, --fail-under, and executors."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import roofbench as rb
from roofbench._classify import passes

MODEL = rb.RooflineModel("test", {"fp32": 100}, {"dram": 10})
CEILINGS = ["--peak", "100", "--bandwidth", "10B/s"]
KERNELS = """kernel,layer,flops,bytes,seconds
gemm,1,900,1,10
gemm,2,100,1,10
copy,1,0,10,4
add,1,10,10,16
"""


def test_time_by_bound_and_the_kernels_with_most_to_gain(table):
    result = rb.classify_table(table(KERNELS + "bad,1,x,1,1000\n"), MODEL)
    assert result.limits.rows() == [("memory", "dram", 2, 20, 2), ("compute", "fp32", 2, 20, 10)]
    assert result.groups.rows() == [
        ("add", 1, "memory", 1 / 16, 16, 1, 15),
        ("gemm", 2, "compute", 0.5, 20, 10, 10),
        ("copy", 1, "memory", 0.25, 4, 1, 3),
    ]
    by_layer = rb.classify_table(table(KERNELS), MODEL, by="Layer")
    assert (by_layer.by, by_layer.groups["seconds_to_gain"].to_list()) == ("layer", [19, 9])
    with pytest.raises(rb.InputError, match="no column 'absent' to group by"):
        rb.classify_table(table(KERNELS), MODEL, by="absent")


def test_a_sample_above_the_roof_hides_no_gain_of_another(table):
    result = rb.classify_table(table("name,flops,bytes,seconds\na,900,1,1\na,100,1,3\n"), MODEL)
    assert result.groups["seconds_to_gain"].item() == 2


def test_names_that_look_the_same_are_one_group(table):
    content = "name,flops,bytes,seconds\n\xe9,1,1,1\n e\N{COMBINING ACUTE ACCENT} ,1,1,1\n"
    assert rb.classify_table(table(content), MODEL).groups["samples"].to_list() == [2]


def test_without_times_groups_go_by_efficiency(cli, table):
    stdout = cli("classify", table("name,ai,FLOP/s\ngood,20,90\npoor,20,10\npoor,20,20\n"), *CEILINGS).stdout
    assert " ".join(stdout.split()).endswith("2 compute 15% poor 1 compute 90% good")


def test_names_without_end_are_ranked_only_on_request(monkeypatch):
    monkeypatch.setattr(passes, "MOST_UNASKED_GROUPS", 1000)
    frame = pl.DataFrame({"name": np.arange(300_000), "flops": 1, "bytes": 1, "seconds": 1})
    result = rb.classify_table(frame, MODEL)
    assert (result.groups, result.summary.total) == (None, 300_000)
    assert "only with --by" in result.notes[-1]
    assert len(rb.classify_table(frame, MODEL, by="name").groups) == 300_000


def test_names_stay_text_in_the_terminal(cli, table):
    outcome = cli(
        "classify", table("name,flops,bytes,seconds\n[red]\x1b[2J,1,1,1\nb,\x1b[2J,1,1\n"), *CEILINGS
    )
    assert "[red]\\x1b[2J" in outcome.stdout
    assert "\x1b" not in outcome.stdout + outcome.stderr


def test_json_holds_the_answers(cli, table):
    document = json.loads(cli("classify", table(KERNELS), *CEILINGS, "--json").stdout)
    assert [limit["seconds"] for limit in document["limits"]] == [20, 20]
    assert (document["by"], document["groups"][0]["name"]) == ("kernel", "add")


@pytest.mark.parametrize(
    ("extra", "options", "status", "message"),
    [
        ("", ["0.0625"], 0, ""),
        ("", ["20%"], 1, "2 of 4 samples are under 20%; the lowest: 'add' at 6.25%, 'gemm' at 10%"),
        ("", ["0.2", "--by", "layer"], 1, "1 of 2 groups are under 20%; the lowest: '2' at 10%"),
        ("add,1,990,990,99\n", ["0.2", "--by", "kernel"], 0, ""),
        ("bad,1,x,1,1\n", ["0"], 1, "1 of 5 samples are invalid"),
        ("untimed,1,1,1,\n", ["0"], 1, "no measured efficiency"),
        ("gemm,1,9000,1,0\n", ["0", "--by", "kernel"], 1, "a time of 0 was taken as not measured"),
        ("", ["40"], 2, "a share of at most 1"),
    ],
)
def test_fail_under(cli, table, tmp_path, extra, options, status, message):
    outcome = cli(
        "classify", table(KERNELS + extra), *CEILINGS, "-o", tmp_path / "o.csv", "--fail-under", *options
    )
    assert outcome.status == status
    assert message in outcome.stderr
    assert (tmp_path / "o.csv").exists() == (status != 2)


def test_no_samples_do_not_pass(cli, table):
    assert cli("classify", table("flops,bytes,seconds\n"), *CEILINGS, "--fail-under", "0").status == 1


@pytest.fixture(scope="module", params=["threads", "processes"])
def executor(request):
    processes = request.param == "processes"
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        if processes
        else ThreadPoolExecutor(2) as pool
    ):
        yield pool


@pytest.fixture
def many(tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "_ROWS_A_TASK", 400)
    random = np.random.default_rng(0)
    flops, traffic, seconds = random.integers(-1, 1000, (3, 1000))
    frame = pl.DataFrame({"name": flops % 7, "flops": flops, "bytes": traffic, "seconds": seconds | 1})
    frame.write_parquet(tmp_path / "a.parquet")
    (tmp_path / "b.csv").write_text(KERNELS + "bad,1,x,1,1\n")
    return [tmp_path / "a.parquet", tmp_path / "b.csv"]


def assert_same_answers(files, executor, tmp_path):
    here = rb.classify_table(files, MODEL, output=tmp_path / "here.parquet")
    there = rb.classify_table(files, MODEL, output=tmp_path / "there.parquet", executor=executor)
    assert (here.summary, here.first_invalid) == (there.summary, there.first_invalid)
    assert_frame_equal(here.groups, there.groups)
    assert_frame_equal(*(pl.read_parquet(tmp_path / f"{name}.parquet") for name in ("here", "there")))
    assert rb.classify_table(files, MODEL, executor=executor).summary == here.summary
    assert not list(tmp_path.glob(".*"))


def test_an_executor_gives_the_same_answers(many, executor, tmp_path):
    assert_same_answers(many, executor, tmp_path)


def test_a_worker_that_lacks_the_file_loses_no_rows(many, monkeypatch, tmp_path):
    monkeypatch.setattr(passes, "_run_task", lambda task: task)
    with ThreadPoolExecutor(1) as pool:
        assert_same_answers(many, pool, tmp_path)


def test_the_check_of_fail_under_from_python():
    frame = pl.DataFrame({"name": ["a", "a"], "flops": 100, "bytes": 1, "seconds": [1, 3]})
    result = rb.classify_table(frame, rb.RooflineModel("m", {"fp32": 100}, {"dram": 100}))
    assert result.shortfall(0.4) == "1 of 2 samples are under 40%; the lowest: 'a' at 33.33%"
    assert result.shortfall(0.4, by_group=True) is None
    for wrong in ("50%", 50, -1):
        with pytest.raises(rb.InputError, match="a fraction from 0 to 1"):
            result.shortfall(wrong)
