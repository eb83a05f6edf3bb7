"""What one operator costs, and under which roof."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import roofbench as rb
from roofbench._operators import rules
from roofbench._operators.operands import Call, Tensor, parse_call

BF16, HALF, LONG = "c10::BFloat16", "c10::Half", "long int"


def test_the_three_worked_examples(trace):
    t = trace.tensor
    factors = [t(2048, 768, element=BF16), t(768, 50304, element=BF16)]
    trace.operator("aten::mm", factors, [t(2048, 50304, element=BF16)])
    convolution = [t(32, 3, 224, 224), t(64, 3, 7, 7), [3, 3], [2, 2], [1, 1], 1, True, False, True]
    trace.operator("aten::cudnn_convolution", convolution, [t(32, 64, 112, 112)])
    trace.operator("aten::addmm", [t(3840), t(512, 1280), t(1280, 3840), 1, 1], [t(512, 3840)])

    assert trace.rows("flops", "bytes", "precision", "seconds") == [
        (158_242_701_312, 286_457_856, "bf16", None),
        (7_552_892_928, 122_065_664, "tf32", None),
        (5_033_164_800, 30_161_920, "fp32", None),
    ]


def in_place(name, target, *others):
    return name, [target, *others], [target]


def convolution_backward(t, mask):
    image, weight = t(2, 4, 8, 8), t(6, 4, 3, 3)
    arguments = [t(2, 6, 6, 6), image, weight, [0], [1, 1], [0, 0], [1, 1], False, [0, 0], 1, mask]
    undefined = t(element="nullptr (uninitialized)")
    gradients = [t(*like.shape) if on else undefined for like, on in zip((image, weight), mask, strict=False)]
    return "convolution_backward", arguments, [*gradients, undefined]


def with_out(t):
    result = t(10)
    return "mul", [t(10), t(element="double", device="cpu"), result], [result]


def squared(t):
    x = t(10)
    return "mul", [x, x], [t(10)]


def attention(t, causal):
    return (
        "_scaled_dot_product_flash_attention",
        [t(2, 4, 16, 8), t(2, 2, 16, 8), t(2, 2, 16, 8), 0.0, causal, False, None],
        [t(2, 4, 16, 8)],
    )


def attention_backward(t):
    tensors = [t(2, 16, 4, 8) for _ in range(8)]
    arguments = [*tensors[:5], t(2, 4, 16), None, None, 16, 16, 0.0, False, None, None, None, -1, -1]
    return "_flash_attention_backward", arguments, tensors[5:]


def adam(t):
    lists = [[t(10), t(20)] for _ in range(4)]
    return "_fused_adam_", [*lists, [], [t(), t()], 0.1, 0.9, 0.99, 0.0, 1e-8, False, False, None, None], []


def grouped(t, weight, result, transposed):
    arguments = [t(2, 4, 8, 8), t(*weight), None, [2, 2], [0, 0], [1, 1], transposed, [0, 0], 2]
    return "convolution", arguments, [t(*result)]


# The operator, its FLOPs, and its traffic in units of four bytes.
CASES = {
    "bmm": (lambda t: ("bmm", [t(3, 4, 5), t(3, 5, 6)], [t(3, 4, 6)]), 720, 60 + 90 + 72),
    "broadcast matmul": (lambda t: ("matmul", [t(3, 4, 5), t(5, 6)], [t(3, 4, 6)]), 720, 60 + 30 + 72),
    "linear": (lambda t: ("linear", [t(3, 4, 5), t(6, 5), None], [t(3, 4, 6)]), 720, 60 + 30 + 72),
    "addbmm": (lambda t: ("addbmm", [t(4, 6), t(3, 4, 5), t(3, 5, 6), 1, 1], [t(4, 6)]), 720, 198),
    "dot": (lambda t: ("dot", [t(9), t(9)], [t()]), 18, 19),
    "groups": (lambda t: grouped(t, (6, 2, 2, 2), (2, 6, 4, 4), False), 2 * 192 * 8, 512 + 48 + 192),
    "transposed": (lambda t: grouped(t, (4, 3, 2, 2), (2, 6, 16, 16), True), 2 * 512 * 12, 512 + 48 + 3072),
    "both gradients": (lambda t: convolution_backward(t, [True, True, False]), 4 * 432 * 36, 432 + 2 * 728),
    "weight gradient": (lambda t: convolution_backward(t, [False, True, False]), 2 * 432 * 36, 432 + 728),
    "attention": (lambda t: attention(t, False), 4 * 8 * 256 * 8, 3072),
    "causal attention": (lambda t: attention(t, True), 4 * 8 * 136 * 8, 3072),
    "attention backward": (attention_backward, 10 * 8 * 256 * 8, 8 * 1024 + 128),
    "layer norm": (lambda t: ("layer_norm", [t(4, 8), [8], t(8), t(8), 1e-5], [t(4, 8)]), 7 * 32, 80),
    "batch norm in evaluation": (
        lambda t: ("batch_norm", [t(4, 8), None, None, t(8), t(8), False, 0.1, 1e-5, True], [t(4, 8)]),
        2 * 32,
        80,
    ),
    "softmax": (lambda t: ("_softmax", [t(4, 8), -1, False], [t(4, 8)]), 5 * 32, 64),
    "pooling": (lambda t: ("avg_pool2d", [t(1, 1, 9, 9), [3]], [t(1, 1, 3, 3)]), 81, 90),
    "pooling backward": (lambda t: ("avg_pool2d_backward", [t(3, 3), t(9, 9), [3]], [t(9, 9)]), 81, 90),
    "sum": (lambda t: ("sum", [t(4, 8), [0], False, None], [t(8)]), 32, 40),
    "loss": (lambda t: ("nll_loss", [t(4, 1000), t(4, element=LONG), None, 1, -100], [t()]), 4, 4 + 8 + 1),
    "copy": (lambda t: in_place("copy_", t(10), t(10, element=HALF), False), 0, 15),
    "fill": (lambda t: in_place("fill_", t(10), float("-inf")), 0, 10),
    "cat": (lambda t: ("cat", [[t(3), t(4)], 0], [t(7)]), 0, 14),
    "embedding": (lambda t: ("embedding", [t(1000, 8), t(3, element=LONG)], [t(3, 8)]), 0, 6 + 48),
    "index": (lambda t: ("index", [t(8, 1000), [None, t(3, element=LONG)]], [t(8, 3)]), 0, 6 + 48),
    "scatter": (lambda t: in_place("index_add_", t(1000, 8), 0, t(3, element=LONG), t(3, 8)), 24, 6 + 72),
    "broadcast add": (lambda t: ("add", [t(4, 8), t(8), 1], [t(4, 8)]), 32, 72),
    "in place": (lambda t: in_place("add_", t(10), t(10), 1), 10, 30),
    "out is not read": (with_out, 10, 22),
    "read once": (squared, 10, 20),
    "integers": (lambda t: ("add", [t(5, element=LONG), 1, 1], [t(5, element=LONG)]), 0, 20),
    "lists": (lambda t: ("_foreach_lerp_", [[t(10), t(20)], [t(10), t(20)], 0.1], []), 90, 90),
    "adam": (adam, 14 * 30, 4 * 30 + 2 + 3 * 30),
}


@pytest.mark.parametrize(("make", "flops", "words"), CASES.values(), ids=CASES)
def test_cost(trace, make, flops, words):
    name, inputs, outputs = make(trace.tensor)
    trace.operator(f"aten::{name}", inputs, outputs)
    assert trace.rows("name", "flops", "bytes") == [(f"aten::{name}", flops, 4 * words)]


def test_shapes_and_types_suffice(trace):
    trace.operator("aten::mm", [trace.tensor(4, 5), trace.tensor(5, 4)], [trace.tensor(4, 4)])
    trace.nodes[0].inputs.values = trace.nodes[0].outputs.values = ""
    assert trace.rows("flops", "bytes") == [(160, 4 * 56)]


def sliding_window(t):
    name, inputs, outputs = attention_backward(t)
    return name, [*inputs[:-2], 4, 0], outputs


@pytest.mark.parametrize(
    "make",
    [
        lambda t: in_place("copy_", t(10), t(10, device="cpu"), False),
        lambda t: ("mm", [t(2, 2, element="c10::complex<float>"), t(2, 2)], [t(2, 2)]),
        lambda t: ("mm", [t(2**40, 2**40), t(2**40, 2**40)], [t(2**40, 2**40)]),
        lambda t: ("mm", [t(-2, 2), t(2, 2)], [t(-2, 2)]),
        lambda t: ("mm", [t(2, 2)], [t(2, 2)]),
        lambda t: ("_fft_r2c", [t(8)], [t(8)]),
        sliding_window,
    ],
    ids=["between devices", "complex", "enormous", "negative", "too few", "unknown", "window"],
)
def test_what_the_arguments_do_not_settle_is_uncovered(trace, make):
    trace.operator("aten::neg", [trace.tensor(2)], [trace.tensor(2)])
    name, inputs, outputs = make(trace.tensor)
    trace.operator(f"aten::{name}", inputs, outputs)
    assert trace.rows("name") == [("aten::neg",)]
    assert trace.source().notes[0] == (
        f"Covered by no rule: 1 of 2 compute nodes (50.0%); there are no durations. Chiefly: aten::{name}."
    )


@pytest.mark.parametrize(
    ("model", "element", "product", "elementwise"),
    [
        ("h100-sxm", HALF, "fp16", "fp32"),
        ("h100-sxm", BF16, "bf16", "fp32"),
        ("h100-sxm", "c10::Float8_e4m3fn", "fp8", "fp32"),
        ("h100-sxm", "signed char", "int8", "fp32"),
        ("h100-sxm", "double", "fp64_matrix", "fp64"),
        ("v100-sxm", "double", "fp64", "fp64"),
        (rb.RooflineModel("mine", {"GFLOPs": 1e12}, {"dram": 1e11}), HALF, "GFLOPs", "GFLOPs"),
        (
            rb.RooflineModel("mine", {"SP scalar": 1, "SP FMA": 8, "HP tensor": 64}, {"dram": 1}),
            HALF,
            "HP tensor",
            "SP FMA",
        ),
    ],
)
def test_only_products_get_the_matrix_units(trace, model, element, product, elementwise):
    for name in ("aten::mm", "aten::mul"):
        left, right, result = (trace.tensor(8, 8, element=element) for _ in range(3))
        trace.operator(name, [left, right], [result])
    assert trace.rows("precision", model=model) == [(product,), (elementwise,)]
    assert not trace.source(model).warnings


def test_a_missing_roof_is_replaced_with_a_warning(trace):
    left, right, result = (trace.tensor(8, 8, element=BF16) for _ in range(3))
    trace.operator("aten::mm", [left, right], [result])
    assert trace.rows("precision", model="v100-sxm") == [("fp16",)]
    assert (
        "bf16 is missing from NVIDIA V100 SXM, so such work is placed under fp16"
        in trace.source("v100-sxm").warnings[0]
    )


@pytest.mark.parametrize(
    ("flag", "options", "expected"),
    [
        (True, {}, ["tf32", "tf32", "fp32"]),
        (False, {}, ["fp32", "fp32", "fp32"]),
        (True, {"model": "v100-sxm"}, ["fp32", "fp32", "fp32"]),
        (False, {"precision": "tf32"}, ["fp32", "tf32", "tf32"]),
    ],
)
def test_tf32(trace, flag, options, expected):
    t = trace.tensor
    forward = [t(2, 4, 8, 8), t(6, 4, 3, 3), [0, 0], [1, 1], [1, 1], 1, True, False, flag]
    trace.operator("aten::cudnn_convolution", forward, [t(2, 6, 6, 6)])
    name, inputs, outputs = convolution_backward(t, [True, True, False])
    trace.operator(f"aten::{name}", inputs, outputs)
    trace.operator("aten::mm", [t(8, 8), t(8, 8)], [t(8, 8)])
    assert [label for (label,) in trace.rows("precision", **options)] == expected


tensors = st.builds(Tensor, st.lists(st.integers(0, 3), max_size=4).map(tuple), st.just("float"), st.just(4))
arguments = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(-2, 3) | tensors, st.lists, max_leaves=3
)


@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(st.lists(tensors, max_size=3), st.lists(arguments, max_size=12), st.lists(tensors, max_size=2))
def test_no_arguments_break_a_rule(first, others, outputs):
    for name in rules._RULES:
        if cost := rules.cost_of(Call(f"aten::{name}", first + others, outputs)):
            assert [type(count) for count in cost.work[:2]] == [int, int]
            assert min(cost.work[:2]) >= 0


@pytest.mark.parametrize("text", ["[", "[" * 100_000, "__import__('os')", "{}", "[[1, 2]]", "7"])
def test_damaged_lists_are_not_a_call(text):
    good = ("[[1, 2, 0, 4, 4, 'cpu']]", "[[4]]", "['Tensor(float)']")
    assert parse_call("aten::neg", good, good)
    assert parse_call("aten::neg", (*good[:2], text), good) is None


FP8, FP4 = "c10::Float8_e4m3fn", "c10::Float4_e2m1fn_x2"


@pytest.mark.parametrize(("queries", "keys"), [(128, 8192), (9, 4)])
@pytest.mark.parametrize(
    ("name", "others", "is_lower_right"),
    [
        ("_scaled_dot_product_flash_attention", [0.0, True, False, None], True),
        ("_scaled_dot_product_flash_attention_for_cpu", [0.0, True, None, None], False),
        ("_flash_attention_forward", [None, None, 1, 1, 0.0, True, False], True),
        ("_efficient_attention_forward", [None, None, None, None, None, 0.0, 1, False], False),
        ("_efficient_attention_forward", [None, None, None, None, None, 0.0, 2, False], True),
    ],
)
def test_where_a_causal_mask_lies(trace, name, others, is_lower_right, queries, keys):
    shapes = [(1, 1, n, 8) if "scaled" in name else (1, n, 1, 8) for n in (queries, keys, keys, queries)]
    *factors, result = (trace.tensor(*shape) for shape in shapes)
    trace.operator(f"aten::{name}", [*factors, *others], [result])
    pairs = np.tri(queries, keys, keys - queries if is_lower_right else 0).sum()
    assert trace.rows("flops") == [(4 * 8 * pairs,)]


@pytest.mark.parametrize(("is_causal", "pairs"), [(False, 256), (True, 136)])
def test_quantised_attention(trace, is_causal, pairs):
    factors, scales = [trace.tensor(1, 1, 16, 8, element=FP8) for _ in range(3)], [trace.tensor(1, 1)] * 3
    inputs = [*factors, *scales, 0.0, is_causal, False, None]
    trace.operator("aten::_scaled_dot_product_flash_attention", inputs, [trace.tensor(1, 1, 16, 8)])
    assert trace.rows("flops", "precision") == [(4 * 8 * pairs, "fp8")]


@pytest.mark.parametrize("name", ["_scaled_mm", "_scaled_mm_v2"])
def test_fp4_packs_two_values(trace, name):
    factors = [trace.tensor(8192, 4096, element=FP4), trace.tensor(4096, 8192, element=FP4)]
    trace.operator(f"aten::{name}", factors, [trace.tensor(8192, 8192, element=BF16)])
    assert trace.rows("flops", "precision", model="b200") == [(2 * 8192**3, "fp4")]


@pytest.mark.parametrize(
    ("name", "left", "right", "result", "multiply_adds"),
    [
        ("_grouped_mm", (10, 4), (2, 4, 6), (10, 6), 240),
        ("_grouped_mm", (2, 10, 4), (2, 4, 6), (2, 10, 6), 480),
        ("_scaled_grouped_mm", (10, 4), (4, 6), (2, 10, 6), 240),
        ("_scaled_grouped_mm_v2", (2, 10, 4), (4, 6), (10, 6), 240),
        ("_weight_int4pack_mm", (10, 4), (6, 2), (10, 6), 240),
        ("_cslt_sparse_mm", (10, 3), (4, 6), (10, 6), 120),
    ],
)
def test_grouped_quantised_and_sparse_products(trace, name, left, right, result, multiply_adds):
    trace.operator(f"aten::{name}", [trace.tensor(*left), trace.tensor(*right)], [trace.tensor(*result)])
    assert trace.rows("flops") == [(2 * multiply_adds,)]


def test_an_unknown_element_type_is_reported(trace):
    trace.operator("aten::neg", [trace.tensor(2)], [trace.tensor(2)])
    left, right, result = (trace.tensor(8, 8, element="c10::Posit16") for _ in range(3))
    trace.operator("aten::mm", [left, right], [result])
    assert trace.rows("name") == [("aten::neg",)]
    assert "unknown type are not counted: 'c10::Posit16'" in trace.source().warnings[0]


def test_a_kernel_under_a_finished_child(trace):
    t = trace.tensor
    product = trace.operator("aten::mm", [t(4, 5), t(5, 6)], [t(4, 6)])
    for name, arguments in (("aten::empty", ([[9]], [t(9)])), ("aten::fill_", ([t(9), 0], [t(9)]))):
        child = trace.operator(name, *arguments, parent=product)
        trace.kernel(f"sgemm_{child}", *arguments, parent=child, micros=3)
    assert trace.rows("name", "flops", "seconds") == [("aten::mm", 240, 6e-6)]


def test_public_traces_with_faults(corpus):
    with pytest.warns(rb.InputWarning):
        rows = rb.classify_table(corpus / "faults/traces/dlrm.0.et.gz", "v100-sxm").rows.collect()
    products = rows.filter(name="aten::addmm")
    assert (len(products), products["flops"].sum(), products["seconds"].sum()) == (
        7,
        19_824_640,
        pytest.approx(72e-6),
    )
    with pytest.warns(rb.InputWarning) as warned:
        rb.classify_table(corpus / "faults/traces/stg-attention.0.et.gz", "h100-sxm", "bf16")
    assert any("8 nodes named attn_kernel" in str(warning.message) for warning in warned)
