import csv
import datetime
import json
import math

import polars as pl
import pytest

from roofbench import InputError
from roofbench._base.options import TABLE_FORMATS, output_format
from roofbench._base.streaming import batches_of
from roofbench._base.tables import json_table, write_table


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def csv_rows(frame, folder):
    write_table(batches_of(frame), folder / "out.csv", kind="test")
    with (folder / "out.csv").open(newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream))


def test_the_suffix_picks_the_format():
    names = ["a.csv", "a.PARQUET", "a.b.json", "a.jsonl"]
    assert [output_format(name, TABLE_FORMATS) for name in names] == ["csv", "parquet", "json", "jsonl"]
    with pytest.raises(InputError, match=r"a\.xlsx.*\.csv, \.parquet"):
        output_format("a.xlsx", TABLE_FORMATS)


def test_json_keeps_infinity_apart_from_missing(tmp_path):
    values = [1.5, 1e300, math.inf, -math.inf, math.nan, None]
    write_table(batches_of(pl.LazyFrame({"x": values})), tmp_path / "out.json", kind="test")
    assert strict_json((tmp_path / "out.json").read_text()) == {
        "format": "roofbench.test",
        "version": 1,
        "rows": [{"x": x} for x in [1.5, 1e300, "Infinity", "-Infinity", None, None]],
    }


def test_json_lines_hold_any_name_and_nested_values(tmp_path):
    rows = [
        {"*": 'é"\n}', "^a$": [1.0, math.inf], 'q"': {"*": True, "f": ["x", None]}, "b": b"\x0f"},
        {"*": None, "^a$": [], 'q"': None, "b": None},
    ]
    write_table(batches_of(pl.LazyFrame(rows)), tmp_path / "out.jsonl", kind="test")
    lines = (tmp_path / "out.jsonl").read_text(encoding="utf-8").splitlines()
    assert [strict_json(line) for line in lines] == [rows[0] | {"^a$": [1, "Infinity"], "b": "0f"}, rows[1]]


@pytest.mark.parametrize("length", [0, 1, 250_000])
def test_a_streamed_document_is_whole_at_any_length(length):
    batches = batches_of(pl.LazyFrame().select(n=pl.int_range(length)))
    document = strict_json("".join(json_table(batches, "k", {"unit": "s"})))
    assert document["unit"] == "s"
    assert [row["n"] for row in document["rows"]] == list(range(length))


def test_csv_neutralises_formulas_and_leaves_numbers(tmp_path):
    formulas = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\tx", " =A1"]
    harmless = ["-1.5", "+3e-4", "-1,5", "-inf", "-", "a=b", "31e4"]
    frame = pl.LazyFrame({"=name": formulas + harmless}).with_columns(n=-1.5)
    header, *rows = csv_rows(frame, tmp_path)
    assert header == ["'=name", "n"]
    assert rows == [[text, "-1.5"] for text in [f"'{formula}" for formula in formulas] + harmless]


def test_csv_holds_every_column_type(tmp_path):
    columns = {"list": [["a"]], "bytes": [b"\x01"], "span": [datetime.timedelta(seconds=2)], "kind": ["=x"]}
    frame = pl.LazyFrame(columns, schema_overrides={"kind": pl.Categorical})
    assert csv_rows(frame, tmp_path)[1] == ['["a"]', "01", "PT2S", "'=x"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json", "jsonl"])
def test_a_failed_write_leaves_the_earlier_output(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    path.write_text("earlier")
    with pytest.raises(pl.exceptions.InvalidOperationError):
        write_table(batches_of(pl.LazyFrame({"x": ["one"]}).cast(pl.Int64)), path, kind="test")
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [(path.name, "earlier")]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json", "jsonl"])
def test_an_error_between_batches_reaches_the_caller_as_it_is(tmp_path, suffix):
    def batches():
        yield from [pl.DataFrame({"x": range(1000)})] * 10
        raise InputError("row 10,001 is bad")

    with pytest.raises(InputError, match="row 10,001"):
        write_table(batches(), tmp_path / f"out.{suffix}", kind="test")
    assert list(tmp_path.iterdir()) == []
