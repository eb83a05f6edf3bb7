import math
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import roofbench as rb
from roofbench._native import core
from roofbench._native.core import active_isa

MODEL = rb.RooflineModel("test", {"fp64": 355.79e9}, {"dram": 83e9})
RIDGE = MODEL.ridge_point()
EDGES = [0.0, -0.0, math.inf, -math.inf, math.nan, -1.0, 5e-324, RIDGE, *np.nextafter(RIDGE, [0, 9])]
ISAS = ["scalar", "neon", "avx2", "avx512"]
VALUES = st.one_of(st.sampled_from(EDGES), st.floats(), st.floats(0.01, 100), st.floats(1e9, 1e12))


def samples(count, dtype=np.float64):
    random = np.random.default_rng(count)
    both = np.stack([10 ** random.uniform(-2, 3, count), 10 ** random.uniform(8, 12, count)])
    both.flat[random.integers(0, both.size, count // 500)] = random.choice(EDGES, count // 500)
    return both.astype(dtype)


def bits(result):
    return [(array.shape, array.dtype, array.tobytes()) for array in unpack(result)]


def unpack(result):
    return result.bound, result.peak_throughput, result.efficiency


def peak_traced_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("isa", ISAS)
@given(
    st.lists(st.tuples(VALUES, VALUES), max_size=9),
    st.integers(0, 200),
    st.sampled_from("fd"),
    st.sampled_from("fd"),
)
def test_a_batch_agrees_with_classify(isa, pairs, padding, first_type, second_type):
    ordinary = samples(padding).T.tolist()
    rows = np.array(ordinary[: padding // 3] + pairs + ordinary[padding // 3 :]).reshape(-1, 2)
    with np.errstate(over="ignore", invalid="ignore"), pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROOFBENCH_ISA", isa)
        intensity, achieved = rows[:, 0].astype(first_type), rows[:, 1].astype(second_type)
        result = MODEL.classify_batch(intensity, achieved)
        points = list(map(MODEL.classify, intensity, achieved))
        real = np.float32 if first_type == second_type == "f" else np.float64
        for name, dtype in ("bound", np.uint8), ("peak_throughput", real), ("efficiency", real):
            expected = np.array([getattr(point, name) for point in points], dtype)
            np.testing.assert_array_equal(getattr(result, name), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [100_003, 1_100_001])
def test_every_kernel_and_thread_count_gives_the_same_bits(monkeypatch, dtype, count):
    data = samples(count, dtype)
    monkeypatch.setenv("ROOFBENCH_ISA", "scalar")
    expected = bits(MODEL.classify_batch(*data, threads=1)), MODEL.summarize(*data, threads=1)
    for isa in ISAS:
        monkeypatch.setenv("ROOFBENCH_ISA", isa)
        for threads in None, 1, 3, 10**12:
            actual = (
                bits(MODEL.classify_batch(*data, threads=threads)),
                MODEL.summarize(*data, threads=threads),
            )
            assert actual == expected


def test_the_isa_variable_is_a_cap(monkeypatch):
    for cap, isa in enumerate(ISAS):
        monkeypatch.setenv("ROOFBENCH_ISA", isa.upper())
        assert active_isa() in ISAS[: cap + 1]
    monkeypatch.setenv("ROOFBENCH_ISA", "sse9")
    with pytest.raises(rb.InputError, match="'sse9'; it must be one of scalar, neon, avx2, avx512"):
        MODEL.classify_batch(1, 1)


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1)


LAYOUTS = {
    "strided": lambda values: values[::3],
    "reversed": lambda values: values[::-1],
    "unaligned and read-only": unaligned,
    "transposed": lambda values: values.reshape(40, 50, -1).T,
    "cut": lambda values: values.reshape(20, 10, 30, -1)[::2, 1:, ::-1, 3:],
    "broadcast": lambda values: np.broadcast_to(values[:300, None], (300, 700)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_where_it_lies(layout, dtype):
    views = [LAYOUTS[layout](values) for values in samples(600_000, dtype)]
    packed = [view.copy() for view in views]
    result = MODEL.classify_batch(*views)
    assert (
        bits(result) == bits(MODEL.classify_batch(*packed)) == bits(MODEL.classify_batch(packed[0], views[1]))
    )
    assert MODEL.summarize(*views) == MODEL.summarize(*packed)
    assert peak_traced_bytes(lambda: MODEL.classify_batch(*views, out=result)) < 50_000
    assert peak_traced_bytes(lambda: MODEL.summarize(*views)) < 300_000


@given(arrays.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=5, max_dims=4))
def test_shapes_broadcast(shapes):
    intensity, achieved = (
        np.arange(1.0, math.prod(shape) + 1).reshape(shape) for shape in shapes.input_shapes
    )
    efficiency = MODEL.classify_batch(intensity, achieved).efficiency
    assert efficiency.shape == shapes.result_shape
    np.testing.assert_array_equal(efficiency, achieved / np.minimum(355.79e9, intensity * 83e9))


@pytest.mark.parametrize(
    "values",
    [
        [1, 8],
        range(1, 9, 7),
        [Decimal(1), "8"],
        np.float16([1, 8]),
        np.array([1, 8], ">f8"),
        np.uint8([1, 8]),
    ],
)
def test_anything_numpy_converts(values):
    assert bits(MODEL.classify_batch(values, 10**10)) == bits(
        MODEL.classify_batch(np.array([1.0, 8.0]), 1e10)
    )


def test_a_masked_value_is_absent():
    result = MODEL.classify_batch(
        np.ma.array([1, 1, 1], mask=[0, 1, 0]), np.ma.array([83e9] * 3, mask=[0, 0, 1])
    )
    np.testing.assert_equal((result.bound, result.efficiency), ([0, 2, 0], [1, math.nan, math.nan]))


@pytest.mark.parametrize(
    ("intensities", "options", "message"),
    [
        ([1, 2, 3], {}, r"\(3,\) and achieved of shape \(2,\)"),
        (["x", "y"], {}, "intensities must be real numbers"),
        ([1j, 2], {}, "complex"),
        ([[1], [2, 3]], {}, "real numbers"),
        ([1, 2], {"threads": 0}, "threads"),
        ([1, 2], {"out": np.empty(2)}, "earlier BatchResult"),
        (
            [1, 2],
            {"out": MODEL.classify_batch([1], [1])},
            r"out\.bound must be a uint8 array of shape \(2,\)",
        ),
        ([1, 2], {"out": MODEL.classify_batch(*np.ones((2, 2), "f"))}, "must be a float64 array"),
        ([1, 2], {"out": rb.BatchResult(np.empty(4, "B")[::2], np.empty(2), np.empty(2))}, "C-contiguous"),
        ([1, 2], {"out": rb.BatchResult(np.empty(2, "B"), *[np.empty(2)] * 2)}, "overlap"),
    ],
)
def test_bad_arguments(intensities, options, message):
    with pytest.raises(rb.InputError, match=message):
        MODEL.classify_batch(intensities, [1, 2], **options)


def test_out_is_filled_again_even_if_it_holds_the_input():
    intensity, achieved = samples(5000)
    out = MODEL.classify_batch(intensity, achieved)
    expected = bits(MODEL.classify_batch(out.efficiency[::-1], out.peak_throughput))
    assert MODEL.classify_batch(out.efficiency[::-1], out.peak_throughput, out=out) is out
    assert bits(out) == bits(pickle.loads(pickle.dumps(out))) == expected


def read_only(values):
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda out: {"peak_throughput": read_only(out.peak_throughput)}, "peak_throughput must be writable"),
        (lambda out: {"efficiency": np.empty(49, "B")[1:].view("d").reshape(2, 3)}, "aligned"),
        (lambda out: {"bound": np.empty((2, 3), "B", order="F")}, "bound must be .* C-contiguous"),
        (lambda out: {"bound": out.bound.view(np.int8)}, "bound must be a uint8 array"),
        (lambda out: {"efficiency": out.efficiency.view(np.int64)}, "efficiency must be a float64 array"),
        (lambda out: {"efficiency": out.efficiency.view(">f8")}, "efficiency must be a float64 array"),
        (lambda out: {"efficiency": out.efficiency.reshape(3, 2)}, r"of shape \(2, 3\)"),
        (lambda out: {"efficiency": out.efficiency.ravel()}, r"of shape \(2, 3\)"),
        (lambda out: {"efficiency": out.efficiency.tolist()}, "efficiency must be a float64 array"),
        (lambda out: {"efficiency": out.peak_throughput}, "overlap"),
        (lambda out: {"bound": out.efficiency.ravel().view("B")[-6:].reshape(2, 3)}, "overlap"),
    ],
)
def test_a_bad_out_is_refused_beside_packed_arrays(spoil, message):
    ones = np.ones((2, 3))
    out = MODEL.classify_batch(ones, ones)
    with pytest.raises(rb.InputError, match=message):
        MODEL.classify_batch(ones, ones, out=msgspec.structs.replace(out, **spoil(out)))


@pytest.mark.parametrize("threads", [0, -1, 1.0, "2"])
def test_bad_threads_are_refused_beside_packed_arrays(threads):
    ones = np.ones(3)
    with pytest.raises(rb.InputError, match="threads must be a whole number"):
        MODEL.classify_batch(ones, ones, out=MODEL.classify_batch(ones, ones), threads=threads)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(), (0,), (1,), (100,), (70, 90), (300_001,)])
def test_reused_outputs_get_the_bits_of_new_ones(shape, dtype):
    intensity, achieved = (values.reshape(shape) for values in samples(math.prod(shape), dtype))
    out = MODEL.classify_batch(achieved, intensity)
    assert MODEL.classify_batch(intensity, achieved, out=out) is out
    assert bits(out) == bits(MODEL.classify_batch(intensity, achieved))


def test_a_packed_input_may_overlap_out():
    intensity, achieved = samples(5001)
    expected = bits(MODEL.classify_batch(intensity[:-1], achieved[:-1]))
    out = rb.BatchResult(np.empty(5000, np.uint8), intensity[1:], np.empty(5000))
    assert bits(MODEL.classify_batch(intensity[:-1], achieved[:-1], out=out)) == expected


def test_concurrent_callers_get_their_own_results():
    batches = [samples(150_000 + extra) for extra in range(8)]
    expected = [bits(MODEL.classify_batch(*batch, threads=1)) for batch in batches]
    with ThreadPoolExecutor(8) as callers:
        actual = callers.map(lambda batch: bits(MODEL.classify_batch(*batch, threads=3)), batches * 4)
        assert list(actual) == expected * 4


@pytest.mark.skipif(not core.HAS_TIMING, reason="this build has none of Linux's affinity calls")
def test_a_forked_child_starts_threads_only_for_the_cpus_it_may_use():
    script = """if True:
        import os, numpy as np, roofbench as rb
        model, ones = rb.load_model("l40s"), np.ones(1_000_000)
        expected = model.summarize(ones, ones, "fp32", threads=3)
        if os.fork():
            raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        for threads in None, 3:
            assert model.summarize(ones, ones, "fp32", threads=threads) == expected
            print(len(os.listdir("/proc/self/task")))
    """
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert finished.stdout.split() == ["1", "3"]
