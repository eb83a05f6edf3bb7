"""Small files are classified in bundles, which must give what each file gives alone."""

import warnings

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import roofbench as rb

MODEL = rb.RooflineModel("test", {"fp64": 1e12}, {"dram": 1e11})
HEADER = "kernel,flops,bytes,seconds\n"
ODD_FILES = {
    "a bad cell": HEADER + "a,1000,10,0.5\nb,many,10,0.5\n",
    "a totals row": HEADER + "a,1000,10,0.5\nTotal,1000,10,0.5\n",
    "decimal commas": "kernel;flops;bytes;seconds\na;1000;10;0,5\n",
    "other units": "kernel,flops,bytes,time (ms)\na,1000,10,0.5\n",
    "another order": "kernel,bytes,flops,seconds\na,1000,10,0.5\n",
    "a repeated header": HEADER + "a,1000,10,0.5\n" + HEADER + "b,10,10,1\n",
    "a row above the roof": HEADER + "a,1e15,10,0.5\n",
}


def classified(paths):
    with warnings.catch_warnings(action="ignore"):
        result = rb.classify_table(paths, MODEL, output=(output := paths[0].with_suffix(".parquet")))
    return result, pl.read_parquet(output).select(
        "kernel", "arithmetic_intensity", "efficiency", "invalid_reason"
    )


@pytest.mark.parametrize("odd", ODD_FILES)
def test_an_odd_file_among_like_ones_is_read_as_it_is_alone(tmp_path, odd):
    paths = [tmp_path / f"{number}.csv" for number in range(5)]
    for number, path in enumerate(paths):
        path.write_text(
            ODD_FILES[odd] if number == 2 else f"{HEADER}a,{number + 1}000,10,0.25\nb,7,1000,2.5\n"
        )
    alone = [classified([path]) for path in paths]
    result, rows = classified(paths)
    assert_frame_equal(rows, pl.concat(rows for _, rows in alone))
    assert result.first_invalid == alone[2][0].first_invalid
    assert result.summary.counts == sum((each.summary for each, _ in alone), rb.Summary()).counts
    owners = [str(path) for path, (_, own) in zip(paths, alone, strict=True) for _ in range(len(own))]
    assert pl.read_parquet(paths[0].with_suffix(".parquet"))["file"].to_list() == owners
