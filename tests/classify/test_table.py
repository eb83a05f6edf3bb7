import datetime
import gzip
import json
import math
import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import roofbench as rb
from roofbench import Bound

MODEL = rb.RooflineModel("test", {"fp32": 100}, {"l1": 50, "dram": 10})
CEILINGS = ["--peak", "100", "--bandwidth", "10B/s"]
POINT = [
    "arithmetic_intensity",
    "achieved_throughput",
    "peak_throughput",
    "efficiency",
    "distance_to_ridge",
    "bound",
]
ALSO = ["ideal_seconds", "invalid_reason"]
COUNTS = "kernel,flops,bytes,seconds\n31e4,20,10,2\n007,150,5,2\n"
COUNTS_POINTS = [(2, 10, 20, 0.5, 5, "memory"), (30, 75, 100, 0.75, 1 / 3, "compute")]


def points(source):
    return rb.classify_table(source, MODEL).rows.select(POINT).collect().rows()


def test_other_columns_pass_through_as_text(table):
    rows = rb.classify_table(table(COUNTS), MODEL).rows.collect()
    assert rows.columns == ["kernel", "flops", "bytes", "seconds", *POINT, *ALSO]
    assert rows["kernel"].to_list() == ["31e4", "007"]


@pytest.mark.parametrize(
    "content",
    [
        COUNTS,
        "\ufeff" + COUNTS.replace("\n", "\r\n"),
        COUNTS.replace("\n", "\n\n") + ",,,\n  \n",
        COUNTS.replace(",", ", "),
        COUNTS.upper(),
        "Arithmetic Intensity,achieved_throughput\n2,1e1\n30,75",
        "flops,bytes,seconds,arithmetic_intensity,achieved_throughput,distance_to_ridge\n20,10,2,2.5,9,x\n,,,30,75,x\n",
    ],
)
def test_forms_of_one_table(table, content):
    assert points(table(content)) == COUNTS_POINTS


@pytest.mark.parametrize(
    ("row", "point"),
    [
        ("0,8,2", (0, 0, 0, 0.4, math.inf, "memory")),
        ("0,8,", (0, None, 0, None, math.inf, "memory")),
        ("50,0,1", (math.inf, 50, 100, 0.5, 0, "compute")),
        ("20,10,", (2, None, 20, None, 5, "memory")),
        ("0,0,1", (None, 0, None, None, None, "invalid")),
        (",10,1", (None, None, None, None, None, "invalid")),
        ("-20,-10,-2", (None, None, None, None, None, "invalid")),
        ("20,10,2 kg", (2, None, None, None, None, "invalid")),
        ("20,10,inf", (2, None, None, None, None, "invalid")),
        ("20,10,NaN", (2, None, 20, None, 5, "memory")),
        ("20,10,NA", (2, None, 20, None, 5, "memory")),
        ("20,-0,2", (math.inf, 10, 100, 0.1, 0, "compute")),
    ],
)
def test_unusual_rows(table, row, point):
    path = table(f"flops,bytes,seconds\n{row}\n")
    assert points(path) == [point]
    summary = rb.classify_table(path, MODEL).summary
    assert summary.counts[Bound[point[-1].upper()]] == summary.total == 1
    np.testing.assert_equal(summary.efficiency_quantile(0.5), point[3] or math.nan)


def test_frames_parquet_and_several_files(table, tmp_path):
    frame = pl.DataFrame(
        {"flops": [20, 150], "bytes": [10, 5], "seconds": [datetime.timedelta(seconds=2)] * 2}
    )
    frame.write_parquet(tmp_path / "a.pq")
    assert points(frame) == points(frame.lazy()) == points(tmp_path / "a.pq") == COUNTS_POINTS
    other = table("arithmetic_intensity,achieved_throughput\n2,10\n", "other.csv")
    assert points([table(COUNTS), other]) == [*COUNTS_POINTS, COUNTS_POINTS[0]]


def test_a_long_table_is_counted_once_and_written_in_order(tmp_path):
    intensity, achieved = np.random.default_rng(0).uniform(-1, 30, (2, 400_000))
    frame = pl.DataFrame({"arithmetic_intensity": intensity, "achieved_throughput": achieved})
    frame.write_parquet(tmp_path / "in.parquet", row_group_size=30_000)
    result = rb.classify_table(tmp_path / "in.parquet", MODEL, level="L1", output=tmp_path / "out.parquet")
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert_frame_equal(written, pickle.loads(pickle.dumps(result)).rows.collect())
    assert result.summary == MODEL.summarize(intensity, achieved, level="l1")
    assert result.summary == rb.classify_table(frame, MODEL, level="l1").summary
    np.testing.assert_equal(
        written["efficiency"].to_numpy(), MODEL.classify_batch(intensity, achieved, level="l1").efficiency
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json", "jsonl"])
def test_an_output_is_valid_input(table, tmp_path, suffix):
    rb.classify_table(table(COUNTS), "v100-sxm", "fp64", output=tmp_path / f"out.{suffix}")
    assert points(tmp_path / f"out.{suffix}") == COUNTS_POINTS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("flops bytes seconds\n1 2 3\n", "commas, semicolons or tabs must separate"),
        ("a,b\n1,2\n", "needs columns that give an intensity.*it has 'a', 'b'"),
        ("flops,bytes,seconds,seconds\n1,2,3,4\n", "2 columns for time"),
        ("flops,bytes,seconds\n1,2,3\n1,000,2,3\n", "line 3 has 4 cells under a header of 3"),
        (b"flops,bytes,seconds,name\n1,2,3,\xe9\n", "line 2 is not UTF-8"),
        ('name,flops,bytes,seconds\n"a,1,2,3\nb,1,2,3\n', "line 2 has an unmatched quote"),
        (COUNTS.encode("utf-16"), "UTF-16"),
        (b"PK\x03\x04", "workbook"),
        (gzip.compress(COUNTS.encode())[:-12], "cut-off gzip"),
        ('{"flops": 1, "bytes": 1}\n{"flops": 1, "by', "line 2 is not JSON"),
        ("flops,bytes,ms\n1,2,3\n\nflops,bytes,us\n1,2,3\n", "row 4 starts another table"),
        (b"PAR1 cut short", "cannot read"),
    ],
)
def test_an_unusable_file_leaves_the_earlier_output(table, content, message):
    output = table("earlier", "out.csv")
    with pytest.raises(rb.InputError, match=message):
        rb.classify_table(table(content), MODEL, output=output)
    assert output.read_text() == "earlier"


def test_unusable_arguments(table, tmp_path):
    with pytest.raises(rb.RoofbenchError, match="No such file"):
        rb.classify_table(tmp_path / "absent.csv", MODEL)
    with pytest.raises(rb.InputError, match="would replace the input"):
        rb.classify_table(table(COUNTS), MODEL, output=table(COUNTS))
    with pytest.raises(rb.InputError, match=r"such as .*work\.0\.et"):
        rb.classify_table(table("", "work.0.et").with_name("work"), MODEL)
    with pytest.raises(rb.InputError, match="not a dict"):
        rb.classify_table({"flops": [1]}, MODEL)
    with pytest.raises(rb.InputError, match="'flops' holds Boolean"):
        rb.classify_table(pl.DataFrame({"flops": [True], "bytes": [1], "seconds": [1]}), MODEL)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json"])
def test_a_failed_write_is_blamed_on_the_output(table, tmp_path, suffix):
    source = table("flops,bytes,seconds\n" + "".join(f"{n},7,3\n" for n in range(50_000)))
    # Without -B, the limit would cut off Python's bytecode too.
    command = [sys.executable, "-Bm", "roofbench", "classify", source, *CEILINGS, "-o", f"out.{suffix}"]
    limited = ["sh", "-c", 'ulimit -f 64; exec "$@"', "sh", *command]
    finished = subprocess.run(limited, cwd=tmp_path, capture_output=True, text=True)
    assert finished.stderr.startswith(f"error: cannot write out.{suffix}: File too large")
    assert list(tmp_path.iterdir()) == [source]


def test_the_command_prints_a_summary_and_writes_rows(cli, table, tmp_path):
    MODEL.save(tmp_path / "m.json")
    status, stdout, stderr = cli(
        "classify", table(COUNTS), "--model", tmp_path / "m.json", "-o", tmp_path / "o.jsonl"
    )
    assert (status, stderr) == (0, "")
    lines = [" ".join(line.split()) for line in stdout.splitlines()]
    assert lines[:2] == ["2 samples on test", "fp32 100 FLOP/s, dram 10 B/s, ridge at 10 FLOP/byte"]
    assert {"memory 1 50.0% 2 s 50.0% 1 s", "efficiency 50% 52.5% 62.5% 72.5% 75% 0"} <= set(lines)
    assert pl.read_ndjson(tmp_path / "o.jsonl").select(POINT).rows() == COUNTS_POINTS


def test_the_command_prints_json_and_warns_beside_it(cli, table):
    status, stdout, stderr = cli("classify", table(COUNTS + "bad,x,1,1\nfast,200,0,1\n"), *CEILINGS, "--json")
    document = json.loads(stdout)
    assert (status, document["format"]) == (0, "roofbench.samples")
    assert document["summary"]["counts"] == {"memory": 1, "compute": 2, "invalid": 1}
    assert [row["efficiency"] for row in document["rows"]] == [0.5, 0.75, None, 2]
    assert document["rows"][-1]["arithmetic_intensity"] == "Infinity"
    assert "1 of 4 samples are invalid" in stderr
    assert "in[1].csv, row 4: flops: 'x' is not a number" in stderr
    assert "1 of 4 samples are above the roof" in stderr


def test_a_table_without_rows(cli, table, tmp_path):
    outcome = cli("classify", table("flops,bytes,seconds\n"), *CEILINGS, "-o", tmp_path / "o.csv")
    assert outcome.stdout.startswith("0 samples")
    assert (tmp_path / "o.csv").read_text() == ",".join(["flops,bytes,seconds", *POINT, *ALSO]) + "\n"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ([], 1, "holds no ceilings of its own; give --model"),
        (["--peak", "1"], 2, "both --peak and --bandwidth"),
        (["--model", "b200", *CEILINGS], 2, "either --model"),
        (["--peak", "1", "--bandwidth", "9Gb/s"], 2, "B is bytes"),
        (["--model", "b200"], 1, "choose a precision"),
        ([*CEILINGS, "-o", "out.xlsx"], 1, ".parquet"),
    ],
)
def test_bad_options(cli, table, options, status, message):
    outcome = cli("classify", table(COUNTS), *options)
    assert outcome.status == status
    assert message in outcome.stderr
