import itertools
from fractions import Fraction

import polars as pl
import pytest

import roofbench as rb
from roofbench._readers.tables.headers import meaning_of

MODEL = rb.RooflineModel("test", {"fp32": 8e9}, {"dram": 2e9})
# One sample, at 2 FLOP/byte and half of its roof.
FIGURES = {"GFLOP": 1, "MB": 500, "Time (ms)": 500, "GFLOP/s": 2, "GB/s": 1, "AI": 2}


def point(cells, **options):
    rows = rb.classify_table(pl.DataFrame([cells]), MODEL, **options).rows
    return rows.select("arithmetic_intensity", "efficiency").collect().row(0)


@pytest.mark.parametrize(
    ("header", "quantity", "scope", "scale"),
    [
        ("Time (ms)", "time", None, "1e-3"),
        ("duration_us", "time", None, "1e-6"),
        ("Elapsed Time [\N{MICRO SIGN}s]", "time", None, "1e-6"),
        ("KernelTimeNs", "time", None, "1e-9"),
        ("avg time in seconds", "time", None, "1"),
        ("Time\N{FULLWIDTH LEFT PARENTHESIS}ms\N{FULLWIDTH RIGHT PARENTHESIS}", "time", None, "1e-3"),
        ("time_s", "time", None, "1"),
        ("CUDA time (ms)", "time", None, "1e-3"),
        ("time_ms_mean", "time", None, "1e-3"),
        ("Time/ms", "time", None, "1e-3"),
        ("dur_us", "time", None, "1e-6"),
        ("bytes_total", "bytes", None, "1"),
        ("Self AI", "intensity", None, "1"),
        ("GF/s", "rate", None, "1e9"),
        ("DRAM Bandwidth", "bandwidth", "dram", None),
        ("l2_cache_bytes", "bytes", "l2", "1"),
        ("float16_flops", "flops", "float16", "1"),
        ("runtime", "time", None, None),
        ("GFLOP/s", "rate", None, "1e9"),
        ("tflops_per_sec", "rate", None, "1e12"),
        ("Performance (GFLOPS)", "rate", None, "1e9"),
        ("achieved_tflops", "rate", None, "1e12"),
        ("Achieved Throughput", "rate", None, "1"),
        ("throughput", "rate", None, None),
        ("Throughput (GB/s)", "bandwidth", None, "1e9"),
        ("Bandwidth GiB/s", "bandwidth", None, 2**30),
        ("Bandwidth (Gb/s)", "bandwidth", None, None),
        ("GiB", "bytes", None, 2**30),
        ("Data moved (kB)", "bytes", None, "1e3"),
        ("FLOP count", "flops", None, "1"),
        ("FLOPs (G)", "flops", None, "1e9"),
        ("num_ops", "flops", None, "1"),
        ("Arithmetic Intensity (FLOP/byte)", "intensity", None, "1"),
        ("flops_per_byte", "intensity", None, "1"),
        ("l2_bytes", "bytes", "l2", "1"),
        ("DRAM traffic (MiB)", "bytes", "dram", 2**20),
        ("AI (L1)", "intensity", "l1", "1"),
        ("flops_fp64", "flops", "fp64", "1"),
        ("SP GFLOP/s", "rate", "fp32", "1e9"),
        ("fp64_matrix_throughput", "rate", "fp64_matrix", "1"),
    ],
)
def test_usual_headers(header, quantity, scope, scale):
    assert meaning_of(header)[:3] == (quantity, scope, scale and Fraction(scale))


@pytest.mark.parametrize(
    "header",
    [
        "times",
        "FLOPs (B)",
        "op",
        "b",
        "s",
        "t",
        "min",
        "top",
        "Time (%)",
        "Time (cycles)",
        "Peak GFLOP/s",
        "peak_throughput",
        "Memory (MB)",
        "bytes/flop",
        "ideal_seconds",
        "bytes_allocated",
        "flops_per_cycle",
        "timestamp",
        "speedup",
        "",
    ],
)
def test_headers_that_are_something_else(header):
    assert meaning_of(header, ["peak"]) is None


def test_every_mix_that_determines_the_point():
    """The figures are powers of FLOPs, bytes and time, so linear algebra says which mixes do."""
    import numpy as np

    powers = dict(
        zip(FIGURES, [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, -1), (0, 1, -1), (1, -1, 0)], strict=True)
    )
    determined = 0
    for mix in itertools.chain.from_iterable(itertools.combinations(FIGURES, n) for n in range(1, 7)):
        rows = [powers[name] for name in mix]
        if np.linalg.matrix_rank([*rows, powers["AI"], powers["GFLOP/s"]]) == np.linalg.matrix_rank(rows):
            assert point({name: FIGURES[name] for name in mix}) == (2, 0.5), mix
            determined += 1
    assert determined == 42


def test_without_a_time_there_are_bounds_and_a_warning():
    with pytest.warns(rb.InputWarning, match="no column for a time or a rate"):
        assert point({"flops": 4, "bytes": 2, "wall": 1}) == (2, None)


@pytest.mark.parametrize(
    "cells",
    [
        {"intensity": 2, "GFLOPS": 2},
        {"flops": 1e9, "gflops": 2, "bytes": 5e8},
        {"GFLOPs": 1, "GFLOP/s": 2, "MB": 500},
        {"Total GFLOPs": 1, "MB": 500, "ms": 500},
        {"flops": 1e9, "bytes": 5e8, "mb": 32, "seconds": 0.5},
    ],
)
def test_other_columns_settle_what_one_leaves_open(cells):
    assert point(cells) == (2, 0.5)


@pytest.mark.parametrize(
    ("cells", "message", "cure"),
    [
        (
            {"GFLOPs": 1, "MB": 500, "ms": 500},
            "--column flops=GFLOPs or --column rate=GFLOPs",
            {"flops": "gflops"},
        ),
        ({"GFLOPS": 2, "MB": 500, "ms": 500}, "'GFLOPS' counts operations or is a rate", {"rate": "GFLOPS"}),
        (
            {"GFLOP": 1, "MB": 500, "time": 500},
            r"unit 'time'.*--column 'time \(ms\)=time'",
            {"time (ms)": "time"},
        ),
        ({"AI": 2, "perf": 2}, "in which unit 'perf'", {"GFLOP/s": "perf"}),
        ({"AI": 2, "Gb/s": 1}, "B is bytes", {"GB/s": "Gb/s"}),
        ({"AI": 2, "MB": 500, "ms": 500, "us": 7}, "2 columns for time, 'ms' and 'us'", {"time": "ms"}),
        ({"x": 2, "y": 2e9}, "it has 'x', 'y'", {"intensity": "x", "rate": "y"}),
    ],
)
def test_what_is_ambiguous_is_refused_and_the_cure_works(cells, message, cure):
    with pytest.raises(rb.InputError, match=message):
        point(cells)
    assert point(cells, columns=cure) == (2, 0.5)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"gflops": 2, "GB/s": 1, "ms": 500}, "read as a rate; if it is a count, give --column flops=gflops"),
        ({"FLOPS": 1e9, "MB": 500, "ms": 500}, "read as a count; if it is a rate, give --column rate=FLOPS"),
        ({"calls": 1, "GFLOP": 1, "MB": 500, "total time (ms)": 500}, "must all be for one call"),
        ({"GFLOP": 1, "MB": 500, "ms": 500, "DRAM BW (GB/s)": 2}, "'DRAM BW .* was set aside"),
    ],
)
def test_the_likelier_reading_comes_with_a_warning(cells, message):
    with pytest.warns(rb.InputWarning, match=message):
        assert point(cells) == (2, 0.5)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"avg flops": 1, "avg bytes": 1, "total time (ms)": 1}, "must all be for one call"),
        ({"Total GFLOPS": 1, "Total AI": 1, "Total Time (s)": 1}, "counts operations or is a rate"),
        ({"GFLOP": 1, "MB": 500, "ms": 500, "HBM (GB)": 16}, "both 'MB' and 'HBM .* for main memory"),
    ],
)
def test_rivals_are_refused(cells, message):
    with pytest.raises(rb.InputError, match=message):
        point(cells)


@pytest.mark.parametrize(
    ("role", "name", "replaces"),
    [
        ("flops", "GFLOPs per call", "GFLOP"),
        ("flops", "selfGFLOP", "GFLOP"),
        ("bytes", "MB/iter", "MB"),
        ("bytes", "sizeMB", "MB"),
        ("time", "best_ms_of_5", "Time (ms)"),
        ("seconds", "wallMs", "Time (ms)"),
    ],
)
def test_a_chosen_column_has_its_unit_anywhere(role, name, replaces):
    cells = {name if one == replaces else one: FIGURES[one] for one in ("GFLOP", "MB", "Time (ms)")}
    assert point(cells, columns={role: name}) == (2, 0.5)


@pytest.mark.parametrize(
    ("role", "name"),
    [
        ("flops", "Work (1e9)"),
        ("flops", "Compute (G)"),
        ("flops", "GFLOP/s"),
        ("bytes", "Size (Mb)"),
        ("time", "Time (min)"),
        ("intensity", "bytes/flop"),
    ],
)
def test_a_chosen_column_of_another_unit_needs_one_in_its_role(role, name):
    with pytest.raises(rb.InputError, match=r"the unit of .* is unclear"):
        point(FIGURES | {name: 1}, columns={role: name})


def test_a_chosen_column_wins():
    counts = {"GFLOP": 1, "MB": 500, "ms": 400}
    assert point(counts | {"x": 2}, columns={"GFLOP/s": "x"}) == (2, 0.5)
    assert point({"GFLOP": 1, "x": 5e8, "dram_bytes": 1, "ms": 500}, columns={"bytes": "x"}) == (2, 0.5)


def test_the_notes_say_how_the_table_was_read():
    frame = pl.DataFrame({"GFLOP": [1], "MiB": [1], "Time (us)": [1], "dtype": ["half"], "bound": ["x"]})
    assert rb.classify_table(frame, MODEL).notes == (
        "Read 'GFLOP' as GFLOP, 'MiB' as MiB, 'Time (us)' as us.",
        "In the classified rows, 'bound' is ours, not the table's.",
        "'dtype' is not used; --column precision=dtype lets it pick each row's roof.",
    )


def test_a_chosen_column_keeps_its_own_unit_and_a_role_can_go_unplayed():
    cells = {"AI": 2, "MB": 500, "Median of 5 (ms)": 500, "precision": 0.93}
    assert point(cells, columns={"seconds": "median of 5 ms", "precision": None}) == (2, 0.5)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"colour": "AI"}, "not a role"),
        ({"flops": "absent"}, "no column 'absent'"),
        ({"flops": "AI", "bytes": "AI"}, "two roles"),
    ],
)
def test_unusable_choices(columns, message):
    with pytest.raises(rb.InputError, match=message):
        point(FIGURES, columns=columns)


def test_columns_that_contradict_each_other_get_a_warning():
    with pytest.warns(rb.InputWarning, match=r"'GFLOP/s' was set aside.*\(1 row\)"):
        assert point(FIGURES | {"GFLOP/s": 2000}) == (2, 0.5)


def test_the_option(cli, table):
    path = table("n,work,traffic,wall\na,1,500,500\n")
    roles = ["GFLOP=work", "bytes (MB)=traffic", "time_ms=wall"]
    options = [word for role in roles for word in ("--column", role)]
    outcome = cli("classify", path, "--peak", "8G", "--bandwidth", "2GB/s", *options)
    assert (outcome.status, outcome.stderr) == (0, "")
    assert "efficiency 50% 50%" in " ".join(outcome.stdout.split())
    assert cli("classify", path, "-m", "b200", "--column", "flops").status == 2
