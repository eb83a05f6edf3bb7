"""Real CPU profiles, against PyTorch's own counter. `make test-torch` runs these."""

import pytest

import roofbench as rb

pytestmark = pytest.mark.filterwarnings("ignore")
torch = pytest.importorskip("torch", reason="PyTorch is large, so only `make test-torch` installs it")
nn, functional = torch.nn, torch.nn.functional
flop_counter = pytest.importorskip("torch.utils.flop_counter")

CPU = rb.RooflineModel("cpu", {"fp32": 1e12}, {"dram": 1e11})


def profiled(step):
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True
    ) as profile:
        step()
    return profile


def rows_of(profile):
    return rb.classify_table(profile, CPU).rows.collect()


def transformer():
    layer = nn.TransformerEncoderLayer(64, 4, 128, dropout=0, batch_first=True, activation="gelu")
    return nn.Sequential(
        nn.Embedding(100, 64), nn.TransformerEncoder(layer, 2), nn.Linear(64, 100)
    ), torch.randint(100, (3, 20))


def transformer_with_unfused_attention():
    return nn.TransformerEncoderLayer(64, 4, 128, dropout=0.1), torch.randn(20, 3, 64)


def convolutional():
    layers = [
        nn.Conv2d(3, 8, 5, 2, 2),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(8, 16, 3, dilation=2),
    ]
    layers += [
        nn.ConvTranspose2d(16, 4, 3, 2, 1, 1),
        nn.AdaptiveAvgPool2d(4),
        nn.Flatten(2),
        nn.Conv1d(4, 6, 3),
        nn.Linear(14, 5),
    ]
    return nn.Sequential(*layers), torch.randn(2, 3, 50, 50)


@pytest.mark.parametrize("build", [transformer, transformer_with_unfused_attention, convolutional])
def test_a_training_step_agrees_with_the_flop_counter(build, tmp_path):
    model, batch = build()
    with flop_counter.FlopCounterMode(display=False) as counter:
        model(batch).sum().backward()
    expected = {
        str(operator).replace(".", "::"): flops
        for operator, flops in counter.get_flop_counts()["Global"].items()
    }
    profile = profiled(lambda: model(batch).sum().backward())
    rows = rows_of(profile)
    products = rows.filter(rows["rule"].is_in(["product", "convolution"]))
    assert dict(products["name", "flops"].group_by("name").sum().rows()) == expected

    profile.export_chrome_trace(str(tmp_path / "trace.json"))
    exported = rows_of(tmp_path / "trace.json")
    assert exported["name", "shape", "flops", "bytes"].equals(rows["name", "shape", "flops", "bytes"])
    assert exported["seconds"].to_list() == pytest.approx(rows["seconds"].to_list(), abs=2e-9)


def test_a_grouped_convolution():
    convolution, batch = nn.Conv2d(8, 16, 3, groups=4), torch.randn(2, 8, 10, 10)
    with flop_counter.FlopCounterMode(display=False) as counter:
        convolution(batch)
    assert rows_of(profiled(lambda: convolution(batch)))["flops"].to_list() == [counter.get_total_flops()]


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(16, 16), (8, 24), (24, 8)])
def test_attention_agrees_with_its_mask(queries, keys, is_causal):
    query, key, value = (
        torch.randn(2, 4, length, 32, requires_grad=True) for length in (queries, keys, keys)
    )
    profile = profiled(
        lambda: (
            functional.scaled_dot_product_attention(query, key, value, is_causal=is_causal).sum().backward()
        )
    )
    mask = torch.ones(2, 4, queries, keys)
    product = 2 * 32 * int((mask.tril() if is_causal else mask).sum())
    assert rows_of(profile).filter(rule="attention")["flops"].to_list() == [2 * product, 5 * product]


def test_grouped_and_quantised_products():
    left, offsets = torch.randn(32, 64, dtype=torch.bfloat16), torch.tensor([16, 32], dtype=torch.int32)
    experts, weights = torch.randn(2, 64, 48, dtype=torch.bfloat16), torch.ones(48, 64, dtype=torch.int8)
    packed = torch._convert_weight_to_int4pack_for_cpu(weights.int(), 1)
    narrow, one = left.to(torch.float8_e4m3fn), torch.tensor(1.0)
    narrow_weights = weights.to(torch.float8_e4m3fn).t()
    steps = {
        "_grouped_mm": lambda: torch._grouped_mm(left, experts, offsets),
        "_weight_int8pack_mm": lambda: torch._weight_int8pack_mm(left, weights, torch.ones(48).bfloat16()),
        "_weight_int4pack_mm_for_cpu": lambda: torch._weight_int4pack_mm_for_cpu(
            left, packed, 32, torch.ones(2, 48, 2).bfloat16()
        ),
        "_int_mm": lambda: torch._int_mm(left.char(), weights.t()),
        "_scaled_mm": lambda: torch._scaled_mm(narrow, narrow_weights, one, one, out_dtype=torch.bfloat16),
    }
    for name, step in steps.items():
        assert rows_of(profiled(step)).filter(rule="product")["name", "flops"].rows() == [
            (f"aten::{name}", 2 * 32 * 64 * 48)
        ]


def test_a_profile_that_is_unfinished_or_has_no_shapes():
    with torch.profiler.profile() as profile:
        torch.ones(64, 64) @ torch.ones(64, 64)
        with pytest.raises(rb.InputError, match="after its `with` block"):
            rows_of(profile)
    with pytest.raises(rb.InputError, match="record_shapes=True"):
        rows_of(profile)


def test_transforms_count_what_ran():
    left, right = torch.randn(8, 32, 16), torch.randn(8, 16, 24)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert (
            "bfloat16"
            in rows_of(profiled(lambda: torch.bmm(left, right))).filter(rule="product")["shape"].item()
        )
    steps = {
        8: lambda: torch.vmap(torch.mm)(left, right),
        3: lambda: torch.func.jvp(torch.mm, *[(left[0], right[0])] * 2),
    }
    for products, step in steps.items():
        assert rows_of(profiled(step)).filter(rule="product")["flops"].sum() == products * 2 * 32 * 16 * 24
    assert rows_of(profiled(lambda: torch.vmap(torch.relu)(left)))["flops"].to_list() == [left.numel()]
