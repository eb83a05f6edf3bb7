import itertools
import math
import pickle
import tracemalloc
import xml.etree.ElementTree as ET

import numpy as np
import polars as pl
import pytest
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.text import Text

import roofbench as rb
from roofbench._report.names import shorten, shorten_apart

MODEL = rb.RooflineModel("mine", {"fp64": 1e12, "fp32": 2e12}, {"l2": 8e11, "dram": 1e11, "pcie": 1e10})


def words(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def markers(figure):
    found = [one for one in figure.axes[0].collections if isinstance(one, PathCollection)]
    return [tuple(point) for one in found for point in one.get_offsets().tolist()]


def density(figure):
    (mesh,) = [one for one in figure.axes[0].collections if isinstance(one, QuadMesh)]
    return mesh


def note(figure):
    return " ".join(" ".join(text.get_text() for text in figure.texts).split())


def legend(figure):
    return [text.get_text() for one in figure.legends for text in one.get_texts()]


def segments(figure, style="-"):
    lines = [line for line in figure.axes[0].lines if line.get_linestyle() == style]
    return [line.get_xydata().tolist() for line in lines]


def test_roofs_meet_at_their_ridges_and_reach_past_the_last_point():
    figure = rb.plot(MODEL, [MODEL.classify(1e5, 1e11, "fp64"), (1e-4, 1e6)])
    axes = figure.axes[0]
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    fp32, fp64, l2, dram = segments(figure)
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    assert (left < 1e-4, right > 1e5, bottom < 1e6, top > 2e12) == (True,) * 4
    assert (fp32, fp64) == ([[2.5, 2e12], [right, 2e12]], [[1.25, 1e12], [right, 1e12]])
    assert (l2[1], dram) == ([2.5, 2e12], [[left, left * 1e11], [20, 2e12]])
    assert markers(figure) == [(1e5, 1e11), (1e-4, 1e6)]
    assert {"FP32  2 TFLOP/s", "DRAM  100 GB/s", "L2  800 GB/s", "10", "20"} <= set(words(figure))


def test_a_precision_and_a_level_hide_the_rest():
    assert sorted(words(rb.plot(MODEL, precision="FP64", level="pcie"))) == [
        "100",
        "FP64  1 TFLOP/s",
        "PCIE  10 GB/s",
    ]


def test_machines_are_compared_on_a_precision_that_all_have():
    figure = rb.plot(["tpu-v4", "h100-sxm"])
    assert {"Google TPU v4  BF16  275 TFLOP/s", "NVIDIA H100 SXM  BF16  989.4 TFLOP/s"} <= set(words(figure))
    assert legend(figure) == ["Google TPU v4", "NVIDIA H100 SXM"]
    with pytest.raises(rb.MissingCeilingError, match="no precision in common"):
        rb.plot(["tpu-v4", MODEL])


def test_a_vendors_figures_are_dashed_and_placeholders_are_not_drawn():
    spec = {"gflops": {"data": [["GFLOPs", 1.0]]}, "gbytes": {"data": [["DRAM", 50.0]]}}
    figure = rb.plot(rb.ErtReport({"GFLOPs": 100}, {"DRAM": 40}, spec=spec).to_model())
    assert [segment[1] for segment in segments(figure, "--")] == [[2, 1e11]]
    assert "vendor DRAM  50 GB/s" in words(figure)


def test_a_vendors_figure_is_hidden_with_its_measured_one():
    spec = {"gflops": {"data": [["GFLOPs", 120.0]]}, "gbytes": {"data": [["L1", 500.0], ["DRAM", 50.0]]}}
    measured = {"FP64 GFLOPs": 100, "FP32 GFLOPs": 200}, {"L1": 400, "DRAM": 40}
    model = rb.ErtReport(*measured, spec=spec).to_model()

    def vendors(**choice):
        return [text for text in words(rb.plot(model, **choice)) if text.startswith("vendor")]

    assert vendors() == ["vendor  120 GFLOP/s", "vendor L1  500 GB/s", "vendor DRAM  50 GB/s"]
    assert vendors(precision="fp32", level="l1") == ["vendor L1  500 GB/s"]


def test_ceilings_that_no_axis_can_hold_are_refused():
    with pytest.raises(rb.InputError, match="ceilings are in FLOP/s"):
        rb.plot(rb.RooflineModel("huge", {"fp64": 1e308}, {"dram": 1e300}))


@pytest.mark.parametrize("models", ["h100-sxm", ["h100-sxm", "h200-sxm", "mi300x"]])
def test_level_labels_stay_inside_the_axes_and_clear_of_each_other(models):
    figure = rb.plot(models, {f"kernel {index}": (30 + index, 1e13 + 3e11 * index) for index in range(8)})
    figure.draw_without_rendering()
    axes = figure.axes[0]
    # Text's own method leaves out an annotation's leading line.
    boxes = [Text.get_window_extent(text) for text in axes.texts if not text.get_rotation()]
    assert {f"kernel {index}" for index in range(8)} <= set(words(figure))
    assert all(axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max) for box in boxes)
    assert not [pair for pair in itertools.combinations(boxes, 2) if pair[0].overlaps(pair[1])]


def test_a_label_follows_its_slope_in_a_figure_that_was_pickled_and_resized():
    figure = pickle.loads(pickle.dumps(rb.plot(MODEL, level="dram")))
    figure.set_size_inches(5, 9)
    axes = figure.axes[0]
    (x0, y0), (x1, y1) = axes.transData.transform(segments(figure)[-1])
    (label,) = [text for text in axes.texts if text.get_text().startswith("DRAM")]
    assert label.get_rotation() == pytest.approx(math.degrees(math.atan2(y1 - y0, x1 - x0)))


def test_named_arrays_are_series_with_their_own_shapes_and_colours():
    figure = rb.plot(MODEL, {"_before": ([1, 2], [1e9, 2e9]), "after": ([1, 2], [3e9, 4e9])})
    before, after = figure.axes[0].collections
    assert legend(figure) == ["_before", "after"]
    assert before.get_facecolor().tolist() != after.get_facecolor().tolist()
    assert len(before.get_paths()[0]) != len(after.get_paths()[0])


def test_a_copy_is_as_far_under_the_slope_as_its_share_of_the_bandwidth():
    frame = pl.DataFrame({"flops": [0], "bytes": [25e9], "seconds": [1]})
    figure = rb.plot(MODEL, rb.classify_table(frame, MODEL, "fp64"))
    left = figure.axes[0].get_xlim()[0]
    assert markers(figure) == [(left, pytest.approx(left * 1e11 / 4))]
    assert note(figure).startswith("At the left edge: 1 with no FLOPs")


def test_a_long_table_is_counted_whole_and_shows_only_its_own_precision():
    frame = pl.DataFrame({"flops": [3e9] * 70_000 + [0] * 5, "bytes": 1e9, "seconds": 1.0})
    figure = rb.plot(MODEL, rb.classify_table(frame, MODEL, "fp64"))
    assert density(figure).get_array().tolist() == [[70_000]]
    assert note(figure).startswith("At the left edge: 5 with no FLOPs")
    assert [text for text in words(figure) if text.startswith("FP")] == ["FP64  1 TFLOP/s"]


def test_widely_spread_samples_get_coarser_cells_and_none_is_lost():
    intensity = np.geomspace(1e-6, 1e8, 5001)
    mesh = density(rb.plot(MODEL, (intensity, intensity * 1e9)))
    (left, _), (right, _) = mesh.get_coordinates()[0, 0], mesh.get_coordinates()[-1, -1]
    assert (mesh.get_array().sum(), max(mesh.get_array().shape) <= 400) == (5001, True)
    assert (0.9e-6 < left <= 1e-6, 1e8 < right < 1.1e8) == (True, True)


def test_no_sample_vanishes_without_a_word():
    intensity = [1, 0, math.inf, math.nan, -1, 2, 1e30]
    figure = rb.plot(MODEL, (intensity, [1e9, 0, 1e10, 1, 1, math.nan, 1e9]))
    assert sorted(markers(figure)) == [(1, 1e9), (figure.axes[0].get_xlim()[1], 1e10)]
    assert note(figure) == (
        "At the right edge: 1 with no traffic. Not drawn: 2 invalid, 1 with no FLOPs (memory-bound), "
        "1 with no measured rate, 1 beyond the range of the axes."
    )


def test_many_samples_become_counts_in_the_right_cell_in_constant_memory():
    samples = np.full(4_000_000, 3.0), np.full(4_000_000, 5e10)
    rb.plot(MODEL)
    tracemalloc.start()
    figure = rb.plot(MODEL, samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    mesh = density(figure)
    (left, bottom), (right, top) = mesh.get_coordinates()[0, 0], mesh.get_coordinates()[1, 1]
    assert mesh.get_array().tolist() == [[4_000_000]]
    assert (left <= 3 < right, bottom <= 5e10 < top) == (True, True)
    assert peak < samples[0].nbytes


def test_a_table_names_its_points_and_leaves_out_invalid_rows():
    frame = pl.DataFrame(
        {"Kernel": ["gemm", "bad"], "flops": [8e9, 8e9], "bytes": [1e9, 1e9], "seconds": ["2", "n/a"]}
    )
    figure = rb.plot(MODEL, rb.classify_table(frame, MODEL, "fp64"))
    assert markers(figure) == [(8, 4e9)]
    assert "gemm" in words(figure)
    assert note(figure) == "Not drawn: 1 invalid."


@pytest.mark.parametrize(
    ("points", "message"),
    [(MODEL.classify_batch([1], [1], "fp64"), "does not keep"), ("gemm", "cannot plot points of type str")],
)
def test_what_holds_no_points_is_refused(points, message):
    with pytest.raises(rb.InputError, match=message):
        rb.plot(MODEL, points)


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("ns::f<int>(a)", "ns::f<int>(a)"),
        ("void at::native::elementwise_kernel<4, Add<float>>(int, float*)", "at::native::elementwise_kernel"),
        ("void <unnamed>::elementwise_kernel_with_index<int>(int)", "elementwise_kernel_with_index"),
        ("a" * 20 + "b" * 20, "a" * 15 + "…" + "b" * 15),
    ],
)
def test_long_names_keep_what_tells_them_apart(name, short):
    assert shorten(name) == short


def test_a_kernels_launches_share_a_label_unless_they_lie_far_apart():
    frame = pl.DataFrame({"name": "gemm", "flops": 1e9, "bytes": 1e9, "seconds": [1.0, 1.1, 1.2, 50]})
    figure = rb.plot(MODEL, rb.classify_table(frame, MODEL, "fp64"))
    assert [text.xy[1] for text in figure.axes[0].texts if text.get_text() == "gemm"] == [1e9 / 1.1, 2e7]


def test_instances_of_one_template_stay_apart():
    names = [
        f"void at::native::vectorized_elementwise_kernel<4, {work}<float>>(int)" for work in ("Add", "Gelu")
    ]
    assert shorten_apart([*names, "gemm"]) == [
        "vectorized_elementwise_kernel [Add]",
        "vectorized_elementwise_kernel [Gelu]",
        "gemm",
    ]


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf", "html"])
def test_plot_writes_the_same_file_each_time_and_returns_the_figure(tmp_path, suffix):
    paths = [tmp_path / f"{name}.{suffix}" for name in "ab"]
    assert [markers(rb.plot(MODEL, (1, 1e9), output=path)) for path in paths] == [[(1, 1e9)]] * 2
    assert paths[0].read_bytes() == paths[1].read_bytes() != b""
    assert sorted(tmp_path.iterdir()) == paths


def test_a_picture_that_fails_leaves_the_earlier_one(tmp_path, monkeypatch):
    def fill_the_disk(_figure, file, **_options):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    (path := tmp_path / "x.png").write_bytes(b"earlier")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fill_the_disk)
    with pytest.raises(rb.RoofbenchError, match="No space left"):
        rb.plot(MODEL, output=path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"earlier", [path])


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("SVG", b"<?xml")])
def test_commands_write_pictures_in_which_users_text_stays_text(cli, tmp_path, suffix, magic):
    hostile = "$\\frac$ --><script>&"
    rb.RooflineModel(hostile, {hostile: 1e12}, {"dram": 1e11}).save(tmp_path / "m.json")
    (tmp_path / "t.csv").write_text(f"name,flops,bytes,seconds\n{hostile},1e9,1e9,1\n")
    roofs, samples = tmp_path / f"roofs.{suffix}", tmp_path / f"samples.{suffix}"
    assert cli("plot", tmp_path / "m.json", "-o", roofs).status == 0
    assert cli("classify", tmp_path / "t.csv", "-m", tmp_path / "m.json", "--plot", samples).status == 0
    assert roofs.read_bytes().startswith(magic)
    assert samples.read_bytes().startswith(magic)
    if suffix == "SVG":
        assert not [element for element in ET.parse(samples).iter() if element.tag.endswith("script")]


def test_a_wrong_suffix_is_refused_before_any_work(cli, tmp_path):
    done = cli("classify", tmp_path / "absent.csv", "-m", "tpu-v4", "--plot", tmp_path / "x.jpg")
    assert (done.status, ".png, .svg, .pdf or .html" in done.stderr) == (1, True)


def test_every_public_ert_file_draws(corpus):
    for path in sorted((corpus / "ert").glob("*.json")):
        model = rb.load_model(path)
        assert len(segments(rb.plot(model))) == len(model.peak_compute) + len(model.peak_bandwidth)


def test_a_timed_call_is_a_named_point(timing_host):
    timing = rb.time_call(sum, ([1.0] * 100,), flops=100, bytes=800, budget=0.01, name="total")
    figure = rb.plot(MODEL, timing)
    assert markers(figure) == [(0.125, timing.achieved_throughput)]
    assert "total" in words(figure)
    with pytest.raises(rb.InputError, match="flops= and bytes="):
        rb.plot(MODEL, rb.time_call(int, budget=0.01))
