"""Work that is known to be only FMAs, or mostly loads, goes under a lower roof by every route."""

import pickle
from dataclasses import replace

import polars as pl
import pytest

import roofbench as rb
from roofbench._blocks.placement import CoreRoof
from roofbench._blocks.rows import row_batches, to_row
from roofbench._report.summary_tables import summary_lines
from roofbench._roofline.ceilings import nearest_precision

# With a clock rate of 1, these are rates per cycle.
MODEL = rb.RooflineModel(
    "core",
    {"fp64": 24, "fp64_fma": 16, "bf16": 1024, "bf16_vector": 64},
    {"l1": 96, "dram": 12},
    peak_read_bandwidth={"L1": 64, "dram": 6},
    metadata={"clock_hertz": 1},
)
FMA, ADD, LOAD, STORE = "c4c28db8c7", "c4410d58d7", "c5fd1006", "c5fd1117"  # each of 256 bits
VDPBF16PS, TDPBF16PS = "62f2764852c2", "c4e2425cc6"


@pytest.fixture
def block(x86_host):
    pytest.importorskip("iced_x86", reason="the x86 decoder is installed only on x86-64 Linux")
    return lambda code: rb.BlockTiming(hex=code, status=rb.Status.OK, cycles=100.0, uncertainty=0.0)


def efficiencies(points, model=MODEL, **options):
    return rb.classify_table(points, model, **options).rows.collect()["efficiency"].to_list()


@pytest.mark.parametrize(
    ("code", "ideal_cycles"),
    [
        pytest.param(FMA * 2, 1, id="FMAs"),
        pytest.param((FMA + ADD) * 2, 1, id="FMAs and adds"),
        pytest.param(LOAD * 2, 1, id="loads"),
        pytest.param(LOAD * 20 + STORE + FMA, 10, id="few stores"),
        pytest.param(LOAD * 2 + STORE, 1, id="a store for two loads"),
        pytest.param(LOAD * 3 + STORE * 3, 2, id="many stores"),
        pytest.param(VDPBF16PS, 1, id="vector bf16"),
        pytest.param(TDPBF16PS + ADD * 24, 16, id="tiles beside vectors"),
    ],
)
def test_a_block_by_every_route(block, tmp_path, code, ideal_cycles):
    expected = [pytest.approx(ideal_cycles / 100)]
    (saved,) = row_batches([CoreRoof(MODEL).place(to_row(block(code)))], with_roofline=True)
    assert saved["efficiency"].to_list() == efficiencies([block(code)]) == expected
    released, foreign = saved.drop("flop_kind"), saved.with_columns(clock=pl.lit("cntvct"))
    for frame in saved, released, foreign, saved.drop("hex"):
        frame.write_csv(tmp_path / "t.csv")
        assert efficiencies(frame, level="l1") == efficiencies(tmp_path / "t.csv", level="l1") == expected


def test_a_model_without_lower_roofs_places_blocks_as_before(block):
    plain = rb.RooflineModel("core", {"fp64": 24}, {"l1": 96}, metadata=MODEL.metadata)
    assert efficiencies([block(FMA * 3), block(LOAD * 3)], plain) == pytest.approx([0.01, 0.01])


def test_a_users_table_that_tells_loads_from_stores(tmp_path):
    lines = ["flops,bytes,seconds,bytes_loaded,bytes_stored"]
    lines += [f"1,12,2,{cells}" for cells in ("12,0", "9,3", "3,9", ",", "12,many", "12,-1")]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    result = rb.classify_table(tmp_path / "t.csv", MODEL, "fp64")
    assert result.rows.collect()["efficiency"].to_list() == pytest.approx([1, 0.75, 0.5, 0.5, 0.5, 0.5])
    assert "dram_read 6 B/s" in summary_lines(result)[1]


def test_loads_and_stores_belong_to_the_level_whose_bytes_they_add_up_to():
    rows = {"flops": 1, "l1_bytes": [128, 64, 12], "dram_bytes": 12, "seconds": 2, "bytes_stored": 0}
    frame = pl.DataFrame(rows | {"bytes_loaded": rows["l1_bytes"]})
    assert efficiencies(frame, precision="fp64") == [1, 0.5, 1]
    assert efficiencies(frame, precision="fp64", level="dram") == [0.5, 0.5, 1]


def test_a_picture_shows_the_roofs_that_bind(block):
    def labels(axes):
        return {text.get_text().partition("  ")[0] for text in axes.texts}

    ceilings = (MODEL.peak_compute, MODEL.peak_bandwidth, MODEL.peak_read_bandwidth)
    compute, bandwidth, reads = ({label: 1e9 * rate for label, rate in own.items()} for own in ceilings)
    model = rb.RooflineModel(
        "1 GHz", compute, bandwidth, peak_read_bandwidth=reads, metadata={"clock_hertz": 1e9}
    )
    axes = rb.plot(model, [block(LOAD * 2), block(FMA)]).axes[0]
    assert labels(axes) >= {"L1", "L1 read", "FP64 FMA"}
    # Without FLOPs, a point lies at the left edge, as high as its bytes a second would put a slope.
    left, height = min(tuple(place) for markers in axes.collections for place in markers.get_offsets())
    assert height / left == pytest.approx(0.64e9)
    assert not any("read" in label or "vector" in label for label in labels(rb.plot(model).axes[0]))


def test_a_traces_products_go_under_the_fma_ceiling():
    assert nearest_precision(MODEL, rb.Precision.FP64_MATRIX) == ("fp64_fma", None)
    assert nearest_precision(MODEL, rb.Precision.BF16) == ("bf16", None)


def test_read_only_bandwidth_is_saved_and_is_no_level(tmp_path):
    MODEL.save(tmp_path / "m.json")
    report = rb.ErtReport.from_model(MODEL)
    report.to_json(tmp_path / "ert.json")
    assert rb.load_model(tmp_path / "m.json") == pickle.loads(pickle.dumps(MODEL)) == MODEL
    assert rb.load_model(tmp_path / "ert.json").peak_read_bandwidth == {"l1": 64, "dram": 6}
    assert list(report.gbytes_per_sec) == ["L1", "DRAM"]
    assert replace(MODEL, peak_bandwidth={"dram": 12}).peak_read_bandwidth == {"dram": 6}
    with pytest.raises(rb.InputError, match=r"peak_read_bandwidth\['l1'\] must be a positive"):
        replace(MODEL, peak_read_bandwidth={"l1": 0})
