"""One point has one place, whether it comes as a block, a call, a row, an array or a trace's node."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import roofbench as rb
from roofbench._blocks.placement import CoreRoof
from roofbench._blocks.rows import to_row

HERTZ = 2e9
# vaddpd ymm0, ymm2, ymm3; vaddps ymm1, ymm2, ymm3; vmovups ymm4, [rax]
FOUR_FP64, EIGHT_FP32, LOAD_32_BYTES = "c5ed58c3", "c5ec58cb", "c5fc1020"
CONDITIONS = rb.CallConditions(
    **dict.fromkeys(["cpu", "clock", "kind"], ""),
    **dict.fromkeys(["core", "clock_hertz", "tolerance", "repeats", "rounds", "clean_share", "cpu_share"], 1),
    overlap=False,
    gated=True,
)
per_cycle = st.sampled_from([1, 2, 8, 16, 32, 64]) | st.floats(0.5, 200)
repeats = st.integers(0, 12)


@pytest.fixture(scope="module", autouse=True)
def _decoder(x86_host):
    pytest.importorskip("iced_x86", reason="the x86 decoder is installed only on x86-64 Linux")


def core(fp64, fp32, l1, *, overlap=None, **metadata):
    peaks = {"fp64": fp64 * HERTZ, "fp32": fp32 * HERTZ}
    metadata = {"clock_hertz": HERTZ, **metadata}
    return rb.RooflineModel("core", peaks, {"l1": l1 * HERTZ}, metadata=metadata, precisions_overlap=overlap)


def block(fp64, fp32, loads, cycles):
    code = FOUR_FP64 * fp64 + EIGHT_FP32 * fp32 + LOAD_32_BYTES * loads
    return rb.BlockTiming(hex=code, status=rb.Status.OK, cycles=cycles, uncertainty=0.0)


def place_of(points, model, *ceilings):
    return rb.classify_table(points, model, *ceilings).rows.select("bound", "efficiency").collect().row(0)


def place_in_time_table(timing, model):
    """A block's own bound is finer, so its side of the ridge is read from its distance."""
    row = CoreRoof(model).place(to_row(timing))
    return "memory" if row.get("distance_to_ridge", math.inf) > 1 else "compute", row["efficiency"]


@settings(max_examples=40)
@given(per_cycle, per_cycle, st.tuples(repeats, repeats).filter(any), st.integers(1, 10**4))
def test_one_precision_by_every_route(tmp_path_factory, peak, bandwidth, counts, micros):
    model, seconds = core(peak, 2 * peak, bandwidth), micros / 1e6
    flops, moved = 4.0 * counts[0], 32.0 * counts[1]
    intensity = flops / moved if moved else math.inf
    timing = block(counts[0], 0, counts[1], seconds * HERTZ)
    work = {"flops": flops, "bytes": moved, "seconds": seconds}
    call = rb.CallTiming(
        name="f",
        status=rb.Status.OK,
        cycles=1,
        uncertainty=0,
        arithmetic_intensity=intensity,
        conditions=CONDITIONS,
        **work,
    )
    folder, builder = tmp_path_factory.mktemp("routes"), rb.chakra.TraceBuilder()
    builder.compute(num_ops=int(flops), tensor_size=int(moved), duration_micros=micros)
    builder.write(folder / "node.0.et")
    retimed = rb.chakra.retime(folder / "node", model, folder / "out", precision="fp64").ranks[0]

    ideal = max(flops / peak, moved / bandwidth) / HERTZ
    point = model.classify(intensity, flops / seconds, "fp64")
    expected = point.bound.label, pytest.approx(ideal / seconds, rel=1e-12)
    if not math.isclose(flops / peak, moved / bandwidth):
        assert point.bound.label == ("compute" if flops / peak > moved / bandwidth else "memory")
    assert place_in_time_table(timing, model) == expected
    assert place_of([timing], model) == expected
    assert place_of([call], model, "fp64") == expected
    assert place_of(pl.DataFrame([work]), model, "fp64") == expected
    assert place_of(folder / "node.0.et", model, "fp64") == expected
    assert retimed.compute_seconds_after == pytest.approx(ideal, rel=1e-12)

    batch = model.classify_batch(np.full(100, intensity), flops / seconds, "fp64")
    assert set(batch.bound) == {point.bound}
    for efficiency in (point.efficiency, batch.efficiency[0], batch.efficiency[-1]):
        # An intensity and a rate say nothing of a copy's bandwidth.
        assert efficiency == expected[1] if flops else math.isnan(efficiency)


@settings(max_examples=40)
@given(per_cycle, per_cycle, per_cycle, st.tuples(repeats, repeats, repeats).filter(any), st.booleans())
def test_two_precisions_as_a_block_and_as_a_row(fp64, fp32, bandwidth, counts, overlap):
    model, timing = core(fp64, fp32, bandwidth, overlap=overlap), block(*counts, 50.0)
    work = {"fp64_flops": 4 * counts[0], "fp32_flops": 8 * counts[1], "l1_bytes": 32 * counts[2]}
    computing = (max if overlap else sum)([work["fp64_flops"] / fp64, work["fp32_flops"] / fp32])
    bound, efficiency = place_of(pl.DataFrame([work | {"seconds": 50 / HERTZ}]), model)
    assert efficiency == pytest.approx(max(computing, work["l1_bytes"] / bandwidth) / 50, rel=1e-12)
    assert place_in_time_table(timing, model) == (bound, pytest.approx(efficiency, rel=1e-12))
    assert place_of([timing], model) == (bound, pytest.approx(efficiency, rel=1e-12))


def test_a_cpu_that_is_full_of_two_precisions_is_at_its_roof_by_both_routes():
    model, timing = core(8, 16, 64), block(1, 1, 0, 1.0)
    row = pl.DataFrame([CoreRoof(model).place(to_row(timing))])
    assert (row["efficiency"][0], place_of(row, model, None, "l1")) == (1, ("compute", 1))


@pytest.mark.usefixtures("timing_host")
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_saved_blocks_keep_their_efficiency_under_ceilings_of_other_clock_rates(tmp_path, suffix):
    clocks = {"fp64": {"clock_hertz": 0.8 * HERTZ}, "l1": {"clock_hertz": 1.1 * HERTZ}}
    measured = core(16, 32, 64, ceilings=clocks)
    model = rb.RooflineModel(
        "m", measured.peak_compute, {"l1": 128e9, "dram": 1e10}, metadata=measured.metadata
    )
    path = tmp_path / f"t.{suffix}"
    table = rb.time_table(["f20f58c1", "f20f5807", "488b03"], model=model, output=path, budget=0.01)
    again = rb.classify_table(path, model).rows.collect()
    assert again["efficiency"].to_list() == pytest.approx(table["efficiency"].to_list(), rel=1e-12)
    assert table["efficiency"][0] == pytest.approx(1 / table["cycles"][0] / 20)


def saved_block(model, **changes):
    """The row of a block that fills both precisions and takes two cycles, so that it is at 50%."""
    row = CoreRoof(model).place(to_row(block(1, 1, 1, 2.0))) | {"cpu": "A", "clock": "tsc", "note": "mine"}
    return pl.DataFrame([row | changes])


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame,
        lambda frame: frame.select("hex", "status", "cycles", "uncertainty", "note"),
        lambda frame: frame.with_columns(hex=pl.lit("4.8E+10")),
        lambda frame: frame.with_columns(hex=pl.lit("00cc214e"), clock=pl.lit("cntvct")),
        lambda frame: frame.drop("fp32_flops"),
    ],
)
def test_a_saved_block_is_placed_by_its_cycles_at_the_new_models_clock(tmp_path, change):
    change(saved_block(core(8, 16, 64))).write_csv(tmp_path / "t.csv")
    slower = rb.RooflineModel(
        "1 GHz", {"fp64": 8e9, "fp32": 16e9}, {"l1": 64e9, "dram": 1e9}, metadata={"clock_hertz": 1e9}
    )
    rows = rb.classify_table(tmp_path / "t.csv", slower).rows.collect()
    assert rows.select("efficiency", "seconds", "note").row(0) == (pytest.approx(0.5), 2e-9, "mine")


@pytest.mark.parametrize("changes", [{"hex": "4.8E+10"}, {"hex": "00cc214e", "clock": "cntvct"}])
def test_code_that_cannot_be_decoded_here_is_never_counted(changes):
    frame = saved_block(core(8, 16, 64), **changes).select("hex", "status", "cycles", "uncertainty", "clock")
    rows = rb.classify_table(frame, core(8, 16, 64)).rows.collect()
    assert rows.select("flops", "bound", "flags").row(0) == (None, "invalid", "flops_uncounted")


def test_a_block_from_another_processor_gets_a_warning():
    frame = saved_block(core(8, 16, 64))
    assert rb.classify_table(frame, core(8, 16, 64, cpu="A")).warnings == ()
    with pytest.warns(rb.InputWarning, match="1 of the blocks ran on another kind of processor"):
        rb.classify_table(frame, core(8, 16, 64, cpu="B"))


def test_ceilings_that_are_chosen_for_other_points_leave_blocks_alone():
    model, other = core(8, 16, 64), pl.DataFrame({"flops": [16e9], "bytes": [1], "seconds": [1]})
    rows = rb.classify_table([block(1, 1, 1, 2.0), other], model, "fp64").rows.collect()
    assert rows["efficiency"].to_list() == pytest.approx([0.5, 1])
    for points in (block(1, 1, 1, 2.0), saved_block(model)):
        (markers,) = rb.plot(model, points, precision="fp64").axes[0].collections
        assert markers.get_offsets().tolist() == [[12 / 32, 12e9]]
