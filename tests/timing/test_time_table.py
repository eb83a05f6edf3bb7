"""What the `time` command does, from Python."""

import json
import math
import pickle

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import roofbench as rb

pytestmark = pytest.mark.usefixtures("timing_host")
CORE = rb.RooflineModel("core", {"fp64": 32e9, "fp32": 64e9}, {"l1": 128e9}, metadata={"clock_hertz": 2e9})
QUICKLY = {"budget": 0.002}
SUFFIXES = ["csv", "parquet", "json", "jsonl"]


@pytest.fixture
def blocks(sample):
    named = rb.SourceBlock(name="=f+0x10", hex=sample.load)
    return [sample.add, named, sample.system_call, sample.faulting, "@zz", "", "31e4"]


@pytest.mark.parametrize("model", [None, CORE])
def test_the_frame_is_the_commands_table(cli, tmp_path, sample, model):
    CORE.save(tmp_path / "core.json")
    roofline = ["--model", tmp_path / "core.json"] if model else []
    cli("time", sample.add, "zz", "-o", tmp_path / "theirs.parquet", "--budget", 0.002, *roofline)
    frame = rb.time_table([sample.add, "zz"], model=model, output=tmp_path / "ours.parquet", **QUICKLY)
    assert_frame_equal(frame, pl.read_parquet(tmp_path / "ours.parquet"))
    assert frame.schema == pl.read_parquet(tmp_path / "theirs.parquet").schema
    assert ("efficiency" in frame.columns, frame["status"][1]) == (bool(model), "invalid")
    assert rb.time_table([], model=model).equals(frame.clear())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_saved_timings_come_back_equal(tmp_path, blocks, monkeypatch, suffix):
    timings = rb.time_blocks(blocks, **QUICKLY)
    assert [timing.name for timing in timings[:2]] == [None, "=f+0x10"]
    monkeypatch.setattr(
        "roofbench._blocks.scheduler.time_unordered", lambda *_: (one for one in enumerate(timings))
    )
    frame = rb.time_table(blocks, output=tmp_path / f"t.{suffix}")
    assert rb.read_timings(tmp_path / f"t.{suffix}") == rb.read_timings(frame) == timings


def test_timings_that_a_spreadsheet_saved_again_come_back_equal(tmp_path, sample):
    frame = rb.time_table([sample.add, sample.system_call], **QUICKLY)
    text = frame.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    text = text.replace(";rejected;", "; Rejected ;")
    (tmp_path / "t.csv").write_text(f"\ufeffMy timings\r\n\r\n{text};;;\r\n  \r\n# end\r\n", newline="")
    assert rb.read_timings(tmp_path / "t.csv") == rb.read_timings(frame)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("90,25.0\n", "lacks hex, status, cycles, uncertainty"),
        ("hex,status,cycles,uncertainty\n90,ok,1,0\n90,fine,1,0\n", "row 3: .*'fine'.*status"),
        ("hex,status,cycles,uncertainty\n90,ok,fast,0\n", "row 2: .*cycles"),
        ("hex,status,cycles,uncertainty\n90,ok,NaN,0\n", "row 2: .*cycles"),
        ("hex,status,cycles,uncertainty\n90,,,\n", "row 2: .*status"),
        ("hex,status,cycles,uncertainty\n90,ok,,0\n", "row 2: .*cycles"),
    ],
)
def test_what_is_no_table_of_timings_is_named(tmp_path, content, message):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(rb.InputError, match=message):
        rb.read_timings(tmp_path / "t.csv")


def test_an_interrupted_run_resumes(tmp_path, numbered_block):
    blocks, output = list(map(numbered_block, range(400))), tmp_path / "t.csv"
    with rb.TimingRun(blocks, output=output, budget=1e-6) as run:
        first = next(iter(run))
    assert (len(run), 0 < run.timed < 400, output.exists()) == (400, True, False)
    with pytest.raises(rb.InputError, match="unfinished run"):
        rb.time_table(blocks, output=output, budget=1e-6)
    frame = rb.time_table(blocks, output=output, resume=True, budget=1e-6)
    assert (frame["hex"].to_list(), frame["cycles"][0]) == (blocks, first["cycles"])
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.parametrize("form", ["{}\n{}\nzz\n", "{},1.5\n{},2\nzz,3\n", "name,hex\na,{}\nb,{}\nc,zz\n"])
def test_a_file_of_hex_gives_the_same_rows_however_it_is_passed(tmp_path, sample, form):
    (path := tmp_path / "blocks.txt").write_text(form.format(sample.add, sample.load.upper()))
    blocks = rb.read_blocks(path)
    assert [(one.hex, one.bytes_loaded) for one in blocks] == [
        (sample.add, 0),
        (sample.load, 8),
        ("zz", None),
    ]
    for given in (blocks, path, str(path), [path]):
        rows = rb.time_table(given, **QUICKLY).select("hex", "name", pl.col("status") == "invalid").rows()
        assert rows == [(one.hex, str(path), one.hex == "zz") for one in blocks]


@pytest.mark.usefixtures("x86_host")
def test_assembly_under_any_name_is_still_read_as_assembly(tmp_path):
    (tmp_path / "kernel.txt").write_text("code:\n  add %rax, %rbx\n  fabs\n  dec %rcx\n  add %rax, %rdx\n")
    assert [len(block.hex) for block in rb.read_blocks(tmp_path / "kernel.txt")] == [22]


@pytest.mark.usefixtures("x86_host")
def test_a_block_without_traffic_has_an_infinite_intensity_in_every_output(tmp_path):
    frame = rb.time_table(["f20f58c1"], model=CORE, output=tmp_path / "t.jsonl", **QUICKLY)
    assert frame["arithmetic_intensity"][0] == math.inf
    assert json.loads((tmp_path / "t.jsonl").read_text())["arithmetic_intensity"] == "Infinity"


@pytest.mark.usefixtures("x86_host")
def test_timed_blocks_are_classified_and_drawn_in_any_form(tmp_path):
    blocks = [*rb.assemble("addsd (%rdi), %xmm0"), "0f05"]
    plain = rb.time_table(blocks, output=tmp_path / "t.csv", **QUICKLY)
    timings = rb.read_timings(plain)
    expected = [pytest.approx(8 / timings[0].cycles / 64), None]
    for given in (timings, plain, tmp_path / "t.csv"):
        rows = rb.classify_table(given, CORE).rows.collect()
        assert (rows["efficiency"].to_list(), rows["bound"].to_list()) == (expected, ["memory", "invalid"])
        assert rows["block_bound"][0] in ("dependency", "neither")
    for given in (timings, plain, {"sum": timings[0], "call": timings[1]}):
        figure = rb.plot(CORE, given)
        (markers,) = figure.axes[0].collections
        assert markers.get_offsets().tolist() == [[0.125, pytest.approx(2e9 / timings[0].cycles)]]
        assert "1 that could not be timed" in figure.texts[0].get_text()
    with pytest.raises(rb.InputError, match="such as host-1"):
        rb.classify_table(timings)


def test_timed_calls_are_classified_beside_frames():
    call = rb.time_call(int, flops=64, bytes=8, budget=0.01, name="f")
    frame = pl.DataFrame({"name": ["g"], "flops": [32e9], "bytes": [1], "seconds": [2]})
    rows = rb.classify_table([call, frame], CORE, "fp64").rows.collect()
    assert rows.select("name", "efficiency").rows() == [("f", pytest.approx(2e-9 / call.seconds)), ("g", 0.5)]
    with pytest.raises(rb.InputError, match="flops= and bytes="):
        rb.classify_table(rb.time_call(int, budget=0.01), CORE, "fp64")


def test_a_diagnosis_is_immutable_and_picklable():
    found = rb.diagnose(seconds=0.01)
    assert (found.timing_problem, len(found.cores) > 0) == (None, True)
    assert hash(pickle.loads(pickle.dumps(found))) == hash(found)
    with pytest.raises(rb.InputError, match="seconds must be"):
        rb.diagnose(seconds=0)


def test_a_run_is_saved_as_soon_as_its_last_row_is_seen(tmp_path, sample):
    with rb.TimingRun([sample.add, "zz"], model=CORE, output=tmp_path / "t.parquet", **QUICKLY) as run:
        rows = [row for _, row in zip(range(len(run)), run, strict=False)]
    assert rows == pl.read_parquet(tmp_path / "t.parquet").to_dicts()
    assert [path.name for path in tmp_path.iterdir()] == ["t.parquet"]
    with pytest.raises(rb.InputError, match="only inside its `with`"):
        run.rows()
