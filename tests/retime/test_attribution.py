"""Which nodes make up an operator: each is counted once, whatever the trace says of parents."""

import json

import polars as pl
import pytest

import roofbench as rb
from roofbench._readers.traces.samples import trace_source
from roofbench.chakra import NodeType


def product(trace):
    return [trace.tensor(64, 32), trace.tensor(32, 16)], [trace.tensor(64, 16)]


PRODUCT_FLOPS = 2 * 64 * 32 * 16


def test_an_operators_kernels_are_one_sample(trace):
    arguments = product(trace)
    launch = trace.operator("aten::mm(0)", *arguments, micros=900)
    trace.kernel("sgemm_128x32", *arguments, parent=launch, micros=90)
    trace.kernel("splitKreduce_kernel", *arguments, parent=launch, micros=10)
    assert trace.rows("name", "longest_kernel", "node_count", "flops", "seconds") == [
        ("aten::mm", "sgemm_128x32", 2, PRODUCT_FLOPS, 100e-6)
    ]


def test_a_kernel_that_lost_its_parent_stays_with_the_others(trace):
    arguments = product(trace)
    launch = trace.operator("aten::mm", *arguments)
    for name, parent in (("offsets", None), ("sgemm", launch), ("splitKreduce_kernel", 999)):
        trace.kernel(name, *arguments, parent=parent)
    assert trace.rows("name", "node_count") == [("aten::mm", 3)]


@pytest.mark.parametrize("has_parents", [True, False])
def test_equal_calls_stay_apart(trace, has_parents):
    arguments = product(trace)
    for _ in range(3):
        launch = trace.operator("aten::mm", *arguments)
        for name in ("sgemm", "splitKreduce_kernel"):
            trace.kernel(name, *arguments, parent=launch if has_parents else None, micros=20)
    assert trace.rows("flops", "seconds") == [(PRODUCT_FLOPS, 40e-6)] * 3


@pytest.mark.parametrize("parent", [1, 2, 999], ids=["another operator", "itself", "absent"])
def test_a_wrong_parent_is_ignored(trace, parent):
    trace.operator("aten::add", *product(trace))
    trace.kernel("sm80_xmma_gemm_f32f32_tf32f32", *product(trace), parent=parent)
    assert trace.rows("name", "flops", "precision") == [("aten::mm", PRODUCT_FLOPS, "tf32")]


@pytest.mark.parametrize("name", ["aten::empty", "aten::add"])
def test_a_kernel_with_a_neighbours_arguments_is_uncovered(trace, name):
    trace.kernel("sgemm", *product(trace), micros=75)
    arguments = [trace.tensor(8), trace.tensor(8), 1], [trace.tensor(8)]
    trace.kernel("sgemm_big", *arguments, parent=trace.operator(name, *arguments), micros=25)

    source = trace.source()
    assert source.frame.collect().height == 1
    assert source.notes[0] == (
        "Covered by no rule: 1 of 2 compute nodes (50.0%), with 25.0% of their time. Chiefly: sgemm_big."
    )
    assert "missing from the totals" in source.warnings[0]


def test_nested_operators_count_once(trace):
    t = trace.tensor
    image, weight, bias, result = t(2, 4, 8, 8), t(6, 4, 3, 3), t(6), t(2, 6, 6, 6)
    general = [image, weight, bias, [1, 1], [0, 0], [1, 1], False, [0, 0], 1]
    trace.operator("aten::conv2d", [*general[:6], 1], [result])
    trace.operator("aten::convolution", general, [result])
    trace.operator("aten::_convolution", [*general, True, False, True, True], [result])
    trace.operator("aten::cudnn_convolution", [image, weight, [0], [1], [1], 1, True, False, True], [result])
    trace.operator("aten::empty", [[2, 6, 6, 6]], [result])
    trace.operator("aten::reshape", [bias, [6, 1, 1]], [bias.viewed(6, 1, 1)])
    trace.operator("aten::add_", [result, bias.viewed(6, 1, 1), 1], [result])
    trace.operator("aten::relu_", [result], [result])
    trace.operator("aten::clamp_min_", [result, 0], [result])
    trace.operator("ReluBackward0", [result], [])

    assert trace.rows("name") == [("aten::cudnn_convolution",), ("aten::add_",), ("aten::clamp_min_",)]
    assert trace.source().notes[0].startswith("Covered by no rule: 0 of 3")


def test_an_unknown_operator_is_covered_by_those_that_it_calls(trace):
    inputs, outputs = product(trace)
    trace.operator("aten::einsum", ["ij,jk", inputs], outputs)
    trace.operator("aten::mm", inputs, outputs)
    assert trace.source().notes[0].startswith("Covered by no rule: 0 of 1")


def test_pieces_count_once_and_compiled_kernels_are_not_taken_for_labels(trace):
    arguments = product(trace)
    for piece in range(3):
        trace.operator(f"aten::mm({piece})", *arguments)
    trace.operator("triton_poi_fused_add_0", [trace.tensor(8), trace.tensor(8), 8], [])
    assert trace.rows("name") == [("aten::mm",)]
    assert trace.source().notes[0].endswith("Chiefly: triton_poi_fused_add_0.")


@pytest.mark.parametrize("has_inner_operators", [True, False])
def test_fused_attention_counts_once(trace, has_inner_operators):
    *inputs, result = (trace.tensor(2, 4, 16, 8, element="c10::Half") for _ in range(4))
    trace.operator("aten::scaled_dot_product_attention", [*inputs, None, 0.0, False], [result])
    if has_inner_operators:
        trace.operator("aten::_scaled_dot_product_flash_attention", [*inputs, 0.0, False, False], [result])
        *inputs, result = (tensor.viewed(2, 16, 4, 8) for tensor in (*inputs, result))
        options = [None, None, 16, 16, 0.0, False, False, None, None, None]
        trace.operator("aten::_flash_attention_forward", [*inputs, *options], [result])
    assert trace.rows("flops", "precision") == [(4 * 8 * 256 * 8, "fp16")]


def test_filling_a_result_is_part_of_the_operator(trace):
    x, w, bias, result = (trace.tensor(8, 8, device="cpu") for _ in range(4))
    trace.operator("aten::linear", [x, w, bias], [result], micros=2)
    trace.operator("aten::addmm", [bias, x, w, 1, 1], [result], micros=30)
    trace.operator("aten::copy_", [result, bias, False], [result], micros=10)
    assert trace.rows("name", "flops", "seconds") == [("aten::addmm", 1024, 40e-6)]


@pytest.mark.parametrize("names", [["mm"], ["matmul", "mm"], ["matmul"]], ids="+".join)
def test_a_loop_that_reuses_its_memory_counts_every_turn(trace, names):
    arguments = product(trace)
    for name in names * 4:
        trace.operator(f"aten::{name}", *arguments)
    assert trace.rows("flops") == [(PRODUCT_FLOPS,)] * 4


def test_a_list_operator_without_a_fused_kernel(trace):
    tensors = [trace.tensor(10), trace.tensor(20)]
    trace.operator("aten::_foreach_mul_", [tensors, 0.5], [])
    for tensor in tensors:
        trace.operator("aten::mul_", [tensor, 0.5], [tensor])
    assert trace.rows("flops") == [(10,), (20,)]


def test_launch_times_are_not_taken_for_the_work(trace):
    trace.operator("aten::mm", *product(trace), micros=12)
    counter = trace.tensor(device="cpu")
    trace.operator("aten::add_", [counter, 1, 1], [counter], micros=3)
    assert trace.rows("name", "seconds") == [("aten::mm", None)]
    assert "durations are those of launches" in trace.source().warnings[0]


def test_stated_counts_win_and_take_the_users_precision(trace):
    trace.kernel("sgemm", *product(trace), num_ops=7, tensor_size=3, micros=20)
    trace.node("copy", num_ops=0, tensor_size=8)
    trace.node("real", num_ops=2.5, tensor_size=8)
    trace.node("half of them", num_ops=5)
    trace.node("negative", num_ops=-5, tensor_size=8)
    trace.node("remote", kind=NodeType.MEM_LOAD_NODE, num_ops=1, tensor_size=8)

    assert trace.rows("name", "flops", "bytes", "seconds", "precision", precision="BF16") == [
        ("sgemm", 7, 3, 20e-6, "bf16"),
        ("copy", 0, 8, None, "bf16"),
        ("real", 2.5, 8, None, "bf16"),
    ]
    assert "negative" in trace.source(precision="bf16").warnings[0]
    with pytest.raises(rb.MissingCeilingError, match="work: the nodes name no element type, so choose"):
        trace.source()


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"kind": NodeType.COMM_COLL_NODE}, "no compute nodes"),
        ({"micros": 5}, "no compute node has both num_ops and tensor_size"),
        ({"num_ops": "many", "tensor_size": 1}, "num_ops holds text"),
    ],
)
def test_a_trace_without_samples_says_why(trace, node, message):
    trace.node(**node)
    with pytest.raises(rb.InputError, match=message):
        trace.source()


@pytest.mark.parametrize(("precision", "size"), [("bf16", 2), ("tf32", 4), ("fp8", 1)])
def test_symbolic_tensor_graph_is_converted(trace, precision, size):
    trace.header.attr.add(name="schema", string_val="symbolic_tensor_network")
    trace.node(num_ops=1000, tensor_size=10, op_type="M")
    trace.node(num_ops=10, tensor_size=10, op_type="A")

    rows = trace.rows("flops", "bytes", "precision", precision=precision)
    assert rows == [(2000, 10 * size, precision), (10, 10 * size, "fp32")]
    assert f"converted at {size} byte" in trace.source(precision=precision).notes[0]


@pytest.mark.parametrize("suffix", [".et", ".et.gz", ".jsonl"])
def test_the_classify_command(cli, trace, suffix):
    arguments = [trace.tensor(1000, 1000), trace.tensor(1000, 1000)], [trace.tensor(1000, 1000)]
    trace.kernel("sgemm", *arguments, micros=4000)
    trace.kernel("elementwise_kernel", [trace.tensor(10**6)], [trace.tensor(10**6)])
    trace.node("mystery", micros=1000)
    path = trace.folder / f"copy{suffix}"
    rb.chakra.read(trace.write()).write(path)
    command = ["classify", path, "--peak", "1TFLOP/s", "--bandwidth", "100GB/s"]

    rows = json.loads(cli(*command, "--json").stdout)["rows"]
    assert [(row["name"], row["bound"], row["efficiency"], row["ideal_seconds"]) for row in rows] == [
        ("aten::mm", "compute", pytest.approx(0.5), pytest.approx(2e-3)),
        ("elementwise", "memory", None, pytest.approx(80e-6)),
    ]
    status, text, warned = cli(*command)
    assert status == 0
    assert "1 of 3 compute nodes (33.3%), with 20.0% of their time. Chiefly: mystery." in text
    assert "by name" in text
    assert "missing from the totals" in warned
    assert "give a model" in cli("classify", path).stderr


def test_resnet(resnet):
    source = trace_source(resnet, "resnet", rb.load_model("h100-sxm"), None)
    rows = source.frame.collect()
    convolutions = rows.filter(rule="convolution")

    assert rows["seconds"].sum() == pytest.approx(0.292828)  # Every GPU compute node.
    assert rows["flops"].sum() == pytest.approx(780e9, rel=0.05)
    assert dict(convolutions["name"].value_counts().rows()) == {
        "aten::cudnn_convolution": 53,
        "aten::convolution_backward": 53,
    }
    assert convolutions.select("flops", "bytes").row(0) == (7_552_892_928, 122_065_664)
    assert set(convolutions["precision"]) == {"tf32"}
    assert set(rows.filter(pl.col("rule") != "convolution")["precision"]) == {"fp32"}


def test_gpt2_has_the_totals_that_its_shapes_imply(gpt2):
    layers, width, tokens, vocabulary = 36, 1280, 512, 50257
    weights = 12 * layers * width**2 + vocabulary * width
    parameters = weights + (1024 + 13 * layers + 2) * width
    source = trace_source(gpt2, "gpt2", rb.load_model("h100-sxm"), None)
    rows = source.frame.collect()

    products = 6 * weights * tokens + 12 * layers * tokens**2 * width
    assert rows.filter(rule="product")["flops"].sum() == products
    assert rows["flops"].sum() < 1.01 * products
    assert rows.filter(rule="optimiser")["bytes"].sum() == 18 * 4 * parameters
    assert rows.filter(rule="normalisation").height == 2 * (2 * layers + 1)
    assert rows["seconds"].count() == 0
    assert source.notes[0].startswith("Covered by no rule: 0 of")
