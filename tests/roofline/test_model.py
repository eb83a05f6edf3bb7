import dataclasses
import json
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

import roofbench as rb
from roofbench import Bound

NAN, INF = math.nan, math.inf
MODEL = rb.RooflineModel(
    target="mine",
    peak_compute={"FP32": 100, "fp64": 50, "Int4": 800},
    peak_bandwidth={"l1": 100, "dram": 10, "pcie": 1},
    metadata={"threads": np.int64(2), "clock": {"hertz": [3e9]}},
)


@pytest.mark.parametrize(
    ("intensity", "achieved", "bound", "peak", "efficiency", "distance"),
    [
        (2, 10, Bound.MEMORY, 20, 0.5, 5),
        (10, 25, Bound.COMPUTE, 100, 0.25, 1),
        (20, 300, Bound.COMPUTE, 100, 3, 0.5),
        (0, 0, Bound.MEMORY, 0, NAN, INF),
        (-0.0, 5, Bound.MEMORY, 0, NAN, INF),
        (INF, 50, Bound.COMPUTE, 100, 0.5, 0),
        (2, NAN, Bound.MEMORY, 20, NAN, 5),
        (2, None, Bound.MEMORY, 20, NAN, 5),
        (NAN, 1, Bound.INVALID, NAN, NAN, NAN),
        (-1, 1, Bound.INVALID, NAN, NAN, NAN),
        (1, -1, Bound.INVALID, NAN, NAN, NAN),
    ],
)
def test_the_rules(intensity, achieved, bound, peak, efficiency, distance):
    point = MODEL.classify(intensity, achieved, "fp32", "dram")
    assert point.bound is bound
    np.testing.assert_equal(
        (point.peak_throughput, point.efficiency, point.distance_to_ridge), (peak, efficiency, distance)
    )


def test_the_ridge_is_a_tie_even_where_the_product_rounds_below_the_peak():
    model = rb.RooflineModel("odd", {"fp32": 1}, {"dram": 49})
    assert model.ridge_point() * 49 < 1
    assert model.classify(model.ridge_point(), 1).bound is Bound.COMPUTE
    assert model.classify(math.nextafter(model.ridge_point(), 0), 1).bound is Bound.MEMORY


def test_ceilings_are_found_by_enum_or_by_any_case():
    assert MODEL.ridge_point(rb.Precision.FP32, rb.MemoryLevel.L1) == 1
    assert MODEL.ridge_point("FP64") == 5
    assert MODEL.ridge_point("int4", "PCIe") == 800
    assert [MODEL.theoretical_peak(intensity, "fp32") for intensity in (3, 30)] == [30, 100]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ((rb.Precision.BF16, None), "mine has no precision 'bf16'; it has fp32, fp64, Int4"),
        (("fp32", "l3"), "mine has no level 'l3'; it has l1, dram, pcie"),
        ((None, None), "choose a precision: mine has fp32, fp64, Int4"),
        ((["fp32"], None), "has no precision"),
    ],
)
def test_a_missing_ceiling_lists_the_others(choice, message):
    with pytest.raises(rb.MissingCeilingError, match=message):
        MODEL.ridge_point(*choice)


def test_lower_roofs_do_not_make_the_precision_ambiguous():
    assert rb.RooflineModel("m", {"DP scalar": 2, "fp64": 8, "No FMA": 4}, {"dram": 2}).ridge_point() == 4
    with pytest.raises(rb.MissingCeilingError):
        rb.RooflineModel("m", {"fp64": 8, "SP scalar": 2}, {"dram": 2}).ridge_point()


def test_main_memory_is_dram_or_else_the_slowest_memory():
    model = rb.RooflineModel("m", {"fp32": 100}, {"HBM": 10, "l2": 50, "pcie": 1})
    assert (MODEL.main_memory, model.main_memory) == ("dram", "HBM")
    assert model.ridge_point(level="dram") == 10
    assert dataclasses.replace(model, main_memory="L2").ridge_point() == 2
    with pytest.raises(rb.MissingCeilingError):
        rb.RooflineModel("m", {"fp32": 1}, {"l1": 1}).ridge_point(level="dram")


@pytest.mark.parametrize("value", [0, -1, NAN, INF, 10**400, "1e9", None, True])
def test_an_unusable_ceiling_is_refused(value):
    with pytest.raises(rb.InputError, match=r"peak_compute\['fp32'\] must be a positive, finite number"):
        rb.RooflineModel("m", {"fp32": value}, {"dram": 1})
    with pytest.raises(rb.InputError, match=r"peak_bandwidth\['dram'\]"):
        rb.RooflineModel("m", {"fp32": 1}, {"dram": value})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"peak_compute": {}}, "at least one"),
        ({"peak_compute": {"fp32": 1, "FP32": 2}}, "twice"),
        ({"peak_compute": {" ": 1}}, "needs a name"),
        ({"peak_compute": {"fp32": 1e300}, "peak_bandwidth": {"dram": 1e-300}}, "too far apart"),
        ({"main_memory": "hbm"}, "no level 'hbm'"),
        ({"metadata": {"when": object()}}, "JSON can hold"),
        ({"target": None}, "target must be text"),
    ],
)
def test_a_malformed_model_is_refused(change, message):
    with pytest.raises(rb.InputError, match=message):
        dataclasses.replace(MODEL, **change)


def test_one_sample_means_one_number():
    with pytest.raises(rb.InputError, match="classify_batch"):
        MODEL.classify([1, 2], [3, 4], "fp32")


def test_models_and_points_are_immutable_and_picklable():
    point = MODEL.classify(1, 1, "fp32")
    assert pickle.loads(pickle.dumps((MODEL, point))) == (MODEL, point)
    assert hash(pickle.loads(pickle.dumps(MODEL))) == hash(MODEL)
    with pytest.raises(dataclasses.FrozenInstanceError):
        MODEL.target = "other"
    for mapping in MODEL.peak_compute, MODEL.peak_bandwidth, MODEL.metadata["clock"]:
        with pytest.raises(TypeError, match="read-only"):
            mapping["fp32"] = 1


def test_a_saved_model_comes_back_equal(tmp_path):
    MODEL.save(tmp_path / "m.json")
    assert rb.load_model(tmp_path / "m.json") == MODEL
    assert json.loads((tmp_path / "m.json").read_text()) == {
        "format": "roofbench.model",
        "version": 1,
        "precisions_overlap": True,
        "target": "mine",
        "peak_compute": {"fp32": 100, "fp64": 50, "Int4": 800},
        "peak_bandwidth": {"l1": 100, "dram": 10, "pcie": 1},
        "main_memory": "dram",
        "metadata": {"threads": 2, "clock": {"hertz": [3e9]}},
    }


def test_using_a_model_loads_no_heavy_library():
    script = (
        "import roofbench, sys; roofbench.presets.rtx_4090().summarize(1, 1, 'fp32'); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {"numpy", "polars", "rich", "typer"} & set(loaded.split()) == {"numpy"}


@pytest.mark.parametrize(
    ("metadata", "stated", "overlap"),
    [
        ({}, None, True),
        ({"clock_hertz": 2e9}, None, False),
        ({}, False, False),
        ({"clock_hertz": 2e9}, True, True),
    ],
)
def test_whether_precisions_overlap_survives_every_file(tmp_path, metadata, stated, overlap):
    model = rb.RooflineModel("m", {"fp64": 1e9}, {"dram": 1e9}, metadata=metadata, precisions_overlap=stated)
    model.save(tmp_path / "ours.json")
    rb.ErtReport.from_model(model).to_json(tmp_path / "ert.json")
    copies = [model, rb.load_model(tmp_path / "ours.json"), rb.load_model(tmp_path / "ert.json")]
    assert [copy.precisions_overlap for copy in copies] == [overlap] * 3


def test_the_precisions_of_a_cpu_preset_take_turns_and_those_of_a_gpu_overlap():
    assert not rb.presets.cpu_avx2(3, 8, 50).precisions_overlap
    assert rb.presets.device("h100-sxm").precisions_overlap
    with pytest.raises(rb.InputError, match="precisions_overlap must be"):
        rb.RooflineModel("m", {"fp64": 1}, {"dram": 1}, precisions_overlap="no")
