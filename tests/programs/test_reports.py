"""A profile's table, terminal report and page, and what can be done with them later."""

import pickle
import random
import tracemalloc
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import roofbench as rb
from roofbench._programs import footprints, roofs
from roofbench._programs.diagnosis import diagnose_row
from roofbench._programs.recording import Recording, Registers, Stack
from roofbench._programs.spaces import Place

PLACE = ["name", "bound", "bound_level", "arithmetic_intensity", "efficiency", "ideal_seconds"]


@pytest.fixture(scope="module")
def result(profile, build, x86_host):
    return profile([build("processes.c"), "threads"], passes=2)


def placed(rows):
    return rows.filter(pl.col("efficiency").is_not_null()).select(PLACE).sort("name", "efficiency")


def test_a_profile_is_immutable_and_can_be_pickled(result):
    assert_frame_equal(pickle.loads(pickle.dumps(result)).rows, result.rows)
    result.rows.drop_in_place("name")
    assert "name" in result.rows.columns
    with pytest.raises(AttributeError):
        result.seconds = 0


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json", "jsonl"])
def test_saved_rows_are_classified_as_they_were_placed(result, model, tmp_path, suffix):
    from roofbench._programs.api import save_rows

    save_rows(result, path := tmp_path / f"rank.{suffix}")
    again = rb.classify_table(path, model, output=tmp_path / "again.csv")
    assert_frame_equal(placed(again.rows.collect()), placed(result.rows))
    assert any("without counts" in note for note in again.notes)
    assert_frame_equal(
        placed(rb.classify_table(tmp_path / "again.csv", model).rows.collect()), placed(result.rows)
    )
    assert rb.classify_table([path, path], model).summary.total == 2 * again.summary.total


def test_a_profile_brings_its_own_roofs_and_takes_others(result, model):
    assert_frame_equal(placed(rb.classify_table(result).rows.collect()), placed(result.rows))
    assert set(rb.classify_table(result, model, level="dram").rows.collect()["bound_level"]) == {"dram"}
    assert rb.classify_table(result.rows, "h100-sxm").summary.total


def test_a_saved_profile_from_elsewhere_needs_a_model_and_a_bad_cell_is_named(result, model, tmp_path):
    result.rows.with_columns(cpu=pl.lit("other")).write_csv(tmp_path / "other.csv")
    with pytest.raises(rb.InputError, match="another kind of processor"):
        rb.classify_table(tmp_path / "other.csv")
    result.rows.with_columns(flops=pl.lit("many")).write_csv(tmp_path / "bad.csv")
    with pytest.raises(rb.InputError, match="row 2: flops holds 'many'"):
        rb.classify_table(tmp_path / "bad.csv", model)


def test_the_page_has_each_hot_rows_lines_and_instructions_as_text(result, tmp_path):
    hostile = result.rows.with_columns(pl.col("name", "function", "caller").str.replace("^", "<img src=x>"))
    rb.plot(result.model, replace(result, _rows=hostile), output=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    listing = page.partition('class="listing" id="row-0-0"')[2].partition("</div>")[0]
    assert '<a href="#row-0-0">' in page
    assert "sum += a[i] * b[i];" in listing
    assert "mulsd" in listing
    assert "<img src=x>" not in page


@pytest.mark.usefixtures("x86_host")
def test_the_command_times_the_hot_loop_in_l1_and_draws_it(cli, build, model, tmp_path):
    model.save(tmp_path / "model.json")
    files = ["--model", tmp_path / "model.json", "-o", tmp_path / "out.csv", "--plot", tmp_path / "out.svg"]
    outcome = cli("run", *files, build("processes.c"), "plain")
    row = pl.read_csv(tmp_path / "out.csv").row(0, named=True)
    assert (outcome.status, outcome.stdout) == (0, "")
    assert row["cycles_per_iteration"] == pytest.approx(3e9 * row["seconds"] / row["iterations"])
    assert row["seconds_to_gain"] == pytest.approx(row["seconds"] - row["ideal_seconds"])
    assert row["diagnosis"] in " ".join(outcome.stderr.split())
    assert row["name"] in (tmp_path / "out.svg").read_text()
    if row["l1_cycles_per_iteration"] is None:
        pytest.skip("the machine was too busy to time the loop in half a second")
    assert "l1_uncertain" in row["flags"] or 1.9 < row["l1_cycles_per_iteration"] < 4.2


def test_threads_divide_what_they_share():
    levels = {"l1": 8e11, "l2": 4e11, "l3": 2e11, "dram": 4e10}
    whole = rb.RooflineModel("eight", {"fp64": 8e10}, levels, metadata={"threads": 8})
    assert dict(roofs.per_thread(whole, 8).peak_bandwidth) == {
        "l1": 1e11,
        "l2": 5e10,
        "l3": 2.5e10,
        "dram": 5e9,
    }
    assert dict(roofs.per_thread(whole, 2).peak_bandwidth) == {
        "l1": 1e11,
        "l2": 5e10,
        "l3": 1e11,
        "dram": 2e10,
    }
    assert roofs.per_thread(whole, 2).peak_compute["fp64"] == 1e10
    assert roofs.per_thread(replace(whole, metadata={}), 4).peak_compute["fp64"] == 2e10


def loop_row(**figures):
    counts = {"flops": 2e9, "fp64_flops": 2e9, "flops_scalar": 2e9, "bytes": 16e9, "bytes_loaded": 16e9}
    counts |= {"fp32_flops": 0, "fp16_flops": 0, "bf16_flops": 0, "instructions": 6e9}
    return counts | {"seconds": 1.0, "bound_level": "dram", "footprint_bytes": 2e8, "flags": {}} | figures


def test_a_row_far_above_its_levels_roof_moves_to_a_faster_level():
    model = rb.RooflineModel("core", {"fp64": 1e11}, {"l1": 2e11, "l2": 6e10, "dram": 1e10})
    rows = [loop_row(seconds=seconds) for seconds in (2.0, 1.4, 0.5)]
    roofs.place_rows(rows, model)
    assert [row["bound_level"] for row in rows] == ["dram", "dram", "l2"]
    assert [[flag for flag, on in row["flags"].items() if on] for row in rows] == [
        [],
        ["above_roof"],
        ["level_raised"],
    ]


@pytest.mark.parametrize(
    ("figures", "trips", "words"),
    [
        ({"l1_cycles_per_iteration": 2}, 1000, "Memory is the trouble"),
        ({"l1_cycles_per_iteration": 9}, 1000, "The code is the trouble"),
        ({"l1_cycles_per_iteration": 2, "bound_level": "l1"}, 3, "runs 3 times at a go"),
        ({"l1_cycles_per_iteration": 2, "bound_level": "l1"}, 1000, "mispredicted"),
        ({"l1_cycles_per_iteration": 2, "bound_level": "l2", "efficiency": 0.02}, 1000, "aliased stores"),
        ({"efficiency": 0.9, "bound": "memory"}, 1000, "near the DRAM bandwidth roof"),
        ({"flops": 0}, None, "integer code"),
    ],
)
def test_the_diagnosis(figures, trips, words):
    assert words in diagnose_row(loop_row(cycles_per_iteration=9, **figures), trips)


def test_footprints_of_several_arrays_and_of_a_few_scattered_lines():
    generator = random.Random(0)
    arrays = [base + generator.randrange(1 << 20) for base in (1 << 30, 1 << 40) for _ in range(64)]
    assert footprints._covered(footprints._extents(arrays, 8)) == pytest.approx(2 << 20, rel=0.1)
    lines = generator.choices([generator.randrange(1 << 30) for _ in range(20)], k=128)
    assert footprints._covered(footprints._extents(lines, 8)) == pytest.approx(20 * 64, rel=0.3)


def test_memory_does_not_grow_with_the_samples():
    recording, place, sizes = Recording(), Place(object(), 16, None), []
    tracemalloc.start()
    for _ in range(3):
        for thread in range(5000):
            registers = Registers(1, thread + 5000 * len(sizes), bytes(bytearray(128)))
            recording.add(place, registers, 1e-3, 1, is_counted=True)
            recording.add_stack(Stack(place, [], bytes(bytearray(2048))))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[2] < 1.01 * sizes[0]


@pytest.mark.filterwarnings("ignore::roofbench.MeasurementWarning")
def test_a_core_bound_loop_is_explained(build, model, x86_host, monkeypatch):
    monkeypatch.setattr("roofbench._programs.sandboxing._EXPLAINING_SECONDS", 5)
    loop = rb.profile([str(build("chain.c"))], model=model).rows.filter(kind="loop").row(0, named=True)
    if loop["bottleneck"] in (None, "unknown"):
        pytest.skip("the core was too busy for the loop to be explained")
    assert loop["bottleneck"] == "latency"
    assert "waits for the one before" in loop["diagnosis"]
