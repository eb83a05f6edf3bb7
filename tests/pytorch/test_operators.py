"""From kernels to operators, and from arguments to costs."""

import pytest

import roofbench as rb

pytestmark = pytest.mark.filterwarnings("ignore::roofbench.InputWarning")

CPU = rb.RooflineModel("cpu", {"fp32": 1e11}, {"dram": 1e10})
FP8, FP4, LONG = "c10::Float8_e4m3fn", "c10::Float4_e2m1fn_x2", "long int"
BFLOAT16 = 15
FLASH = "_scaled_dot_product_flash_attention"
SCALE = ("float",)

# The arguments, the FLOPs, and the traffic in units of two bytes.
CASES = {
    "addmm": ([(6,), (4, 5), (5, 6), 1, 1], 240, 6 + 20 + 30 + 24),
    "mm": ([(4, 5), (5, 6), (4, 6)], 240, 20 + 30 + 24),
    "matmul": ([(7, 1, 4, 5), (3, 5, 6)], 21 * 240, 140 + 90 + 21 * 24),
    "mv": ([(4, 5), (5,)], 40, 20 + 5 + 4),
    "convolution": (
        [(2, 4, 9, 9), (6, 2, 3, 3), None, [2], [1, 1], [1, 1], False, [0, 0], 2],
        10800,
        648 + 108 + 300,
    ),
    "_convolution": ([(1, 4, 5), (4, 3, 2), None, [2], [0], [1], True, [1], 1], 240, 20 + 24 + 33),
    "_scaled_mm": (
        [(4, 8, FP8), (8, 6, FP8), SCALE, SCALE, None, None, BFLOAT16, False],
        384,
        16 + 24 + 4 + 24,
    ),
    "_grouped_mm": ([(10, 4), (2, 4, 6), (2, "int"), None, None], 480, 40 + 48 + 4 + 60),
    "_weight_int8pack_mm": ([(4, 8), (6, 8, "signed char"), (6,)], 384, 32 + 24 + 6 + 24),
    "_weight_int4pack_mm": ([(4, 32), (8, 16, "unsigned char"), 32, (1, 8, 2)], 2048, 128 + 64 + 16 + 32),
    FLASH: ([(1, 2, 3, 8), (1, 2, 5, 8), (1, 2, 5, 8), 0.0, True, False, None], 32 * 2 * 12, 2 * 48 + 2 * 80),
    "add": ([(4, 1), (8,), 1], 32, 4 + 8 + 32),
    "mul": ([(10,), ("double",), (10,)], 10, 20),
    "add_": ([(10,), (10,), 1], 10, 30),
    "gt": ([(10,), 0], 10, 15),
    "sum": ([(4, 8), [-1], False, None], 32, 36),
    "max_pool2d_with_indices": ([(1, 1, 7, 7), [3, 3], [2, 2], [0, 0], [1, 1], False], 81, 49 + 9 + 36),
    "embedding": ([(1000, 8), (3, LONG), -1, False, False], 0, 12 + 48),
}


@pytest.mark.parametrize("name", CASES)
def test_cost(profile, name):
    inputs, flops, words = CASES[name]
    profile.call(name, *inputs)
    assert profile.rows("name", "flops", "bytes") == [(f"aten::{name}", flops, 2 * words)]


def test_a_broadcast_tensor_is_read_once(profile):
    profile.call("mul", (4, 8), (4, 8))["Input Strides"] = [[8, 1], [0, 0]]
    assert profile.rows("bytes") == [(2 * (32 + 1 + 32),)]


def test_precisions(profile):
    profile.call("mm", (8, 8), (8, 8), element="float", kernel="ampere_sgemm")
    profile.call("mm", (8, 8), (8, 8), element="float", kernel="cutlass_80_tensorop_s1688gemm")
    profile.call("_scaled_mm", (8, 4, FP4), (4, 8, FP4), SCALE, SCALE, None, None, BFLOAT16, False)
    assert profile.rows("precision", "flops", model="b200") == [("fp32", 1024), ("tf32", 1024), ("fp4", 1024)]


def test_an_unknown_element_type_is_reported(profile):
    profile.call("neg", (8,))
    profile.call("mm", (8, 8), (8, 8), element="c10::Posit16")
    assert profile.rows("name") == [("aten::neg",)]
    assert "unknown type are not counted: 'c10::Posit16'" in profile.classify().warnings[0]


def test_a_value_that_an_old_profile_lacks_is_not_guessed(profile):
    profile.call("neg", (8,))
    del profile.call(FLASH, *CASES[FLASH][0])["Concrete Inputs"]
    assert profile.account()["no_rule"] == 10


def test_nested_operators_count_once(profile):
    with (
        profile.operator("linear", (4, 5), (6, 5), (6,)),
        profile.operator("addmm", (6,), (4, 5), (5, 6), 1, 1),
    ):
        profile.call("copy_", (4, 6), (4, 6), False, micros=2)
        with profile.operator("empty", [4, 6]):
            pass
        profile.kernel("gemm", 30)
    with profile.operator("to", (8,), 6), profile.operator("_to_copy", (8,), 6):
        profile.call("copy_", (8, "float"), (8,), False)
    assert profile.rows("name", "kernel_count", "longest_kernel", "seconds") == [
        ("aten::addmm", 2, "gemm", pytest.approx(32e-6)),
        ("aten::copy_", 1, "kernel", pytest.approx(10e-6)),
    ]


def test_a_launch_belongs_to_its_own_thread(profile):
    with profile.operator("neg", (8,)), profile.operator("abs", (8,), tid=2):
        profile.kernel(micros=3)
        profile.kernel(micros=5, tid=2)
    assert profile.rows("name", "seconds") == [
        ("aten::neg", pytest.approx(3e-6)),
        ("aten::abs", pytest.approx(5e-6)),
    ]


def test_whole_microseconds_may_round_a_launch_past_its_operator(profile):
    arguments = {"Input Dims": [[8]], "Input type": ["float"]}
    for name, start in (("aten::neg", 1682725898236567), ("aten::abs", 1682725898236577)):
        profile.event("cpu_op", name, 10, start=start, **arguments)
        profile.event("cuda_runtime", "cudaLaunchKernel", 6, start=start + 5, correlation=start % 100)
        profile.event("kernel", "kernel", 1, start=start + 9, correlation=start % 100, device=0)
    assert profile.rows("name") == [("aten::neg",), ("aten::abs",)]


def test_every_piece_of_device_time_is_in_one_category(profile):
    profile.kernel(micros=1, launch=None)
    profile.call("neg", (8,), micros=2)
    profile.call("vllm::fused", (8,), micros=4)
    profile.call("mm", micros=8)
    profile.kernel(micros=16)
    profile.kernel(micros=32, launch="cudaGraphLaunch")
    profile.call("c10d::allreduce_", kernel="ncclDevKernel_Generic", micros=64)
    profile.kernel("Memcpy HtoD", 128, category="gpu_memcpy")
    work = [event for event in profile.events if event["tid"] == 7]
    profile.event("gpu_user_annotation", "step", 999, tid=7, start=work[0]["ts"])
    names = "no_launch operators no_rule no_shapes no_operator graph_launch communication copies"
    idle = round(work[-1]["ts"] + 128 - work[0]["ts"] - 255, 2)
    assert profile.account() == {name: 2**at for at, name in enumerate(names.split())} | {"idle": idle}
    assert any("record_shapes=True" in warning for warning in profile.classify().warnings)


def test_overlapping_streams_leave_no_idle_time(profile):
    profile.call("neg", (8,), micros=100)
    for start in (10, 30):
        profile.event("kernel", "other", 5, tid=8, start=profile.events[-1]["ts"] + start, device=0)
    assert profile.account() == {"operators": 100, "no_launch": 10, "idle": 0}


def test_on_a_cpu_operators_have_their_own_time(profile):
    profile.members["deviceProperties"] = []
    with (
        profile.operator("linear", (4, 5), (6, 5), None),
        profile.operator("mm", (4, 5), (5, 6)),
        profile.operator("fill_", (4, 6), 0),
    ):
        profile.now += 20
    with profile.operator("to", (8,), 6):
        pass
    with profile.operator("sort", (8,)), profile.operator("copy_", (8,), (8,), False):
        pass
    assert profile.rows("name", "flops", "seconds", model=CPU) == [
        ("aten::mm", 240, pytest.approx(25e-6)),
        ("aten::copy_", 0, pytest.approx(2e-6)),
    ]
    assert profile.account(model=CPU) == {"operators": 27, "overhead": 5, "no_rule": 3, "idle": 2}


def test_a_call_that_is_dispatched_again_counts_as_it_ran(profile):
    with profile.operator("bmm", (8, 4, 4), (8, 4, 4), element="float"):
        profile.call("copy_", (8, 4, 4), (8, 4, 4, "float"), False)
        profile.call("bmm", (8, 4, 4), (8, 4, 4))
    with profile.operator("layer_norm", (64, 8), [8]), profile.operator("native_layer_norm", (64, 8), [8]):
        profile.call("native_layer_norm", (16, 8), [8])
    assert profile.rows("shape") == [
        ("copy_ bfloat16 8x4x4, 8x4x4",),
        ("bmm bfloat16 8x4x4, 8x4x4",),
        ("native_layer_norm bfloat16 16x8",),
    ]


def test_sparse_factors_have_no_rule_and_an_unused_addend_is_not_read(profile):
    profile.call("mm", (8, 8), (8, 8))["Input Strides"] = [[], [8, 1]]
    profile.call("addmm", (8, 8), (8, 8), (8, 8), 0, 1)
    assert profile.rows("name", "bytes") == [("aten::addmm", 2 * 3 * 64)]


def test_a_product_that_lost_its_main_kernel_is_pointed_out(profile):
    profile.call("mm", (8, 8), (8, 8), kernel="splitKreduce_kernel<float>")
    assert "lacks the main kernel of 1" in profile.classify().warnings[0]


def test_profiles_are_compared_by_shape(profile):
    for size in (8, 4096):
        profile.call("mm", (size, size), (size, size))
    old = profile.write("old.json")
    profile.events[-1]["dur"] *= 20
    assert rb.compare(old, profile.write())["verdict"].to_list() == ["same", "slower"]
