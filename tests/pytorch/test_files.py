"""Profiles as files: their forms and faults, their devices, and what is reported."""

import gzip
import io
import json
import random

import polars as pl
import pytest

import roofbench as rb
from roofbench._readers.pytorch import events
from roofbench._readers.pytorch.devices import preset_for

pytestmark = pytest.mark.filterwarnings("ignore::roofbench.InputWarning")

SECRET = "hunter2"


@pytest.fixture
def step(profile):
    profile.call("mm", (8192, 8192), (8192, 8192), kernel='gemm<"a\\\\">[{', micros=2000)
    profile.call("mm", (16, 16), (16, 16), micros=4)
    profile.call("neg", (16,), micros=4)
    return profile


FORMS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "one line": lambda text: json.dumps(json.loads(text), separators=(",", ":"), sort_keys=True).encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "long metadata": lambda text: f'{{"metadata": "{"x" * (3 << 20)}",\n{text[1:]}'.encode(),
    "no JSON numbers": lambda text: text.replace('"device"', '"bandwidth": inf, "device"').encode(),
    "exponents": lambda text: text.replace('"dur": 2000', '"dur": 2.0e+3').encode(),
    "2021": lambda text: text.replace("cpu_op", "Operator").replace("cuda_runtime", "Runtime").encode(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_forms(step, tmp_path, form):
    (tmp_path / "other").write_bytes(form(step.text()))
    rows = rb.classify_table(tmp_path / "other").rows.collect()
    assert rows.equals(step.classify().rows.collect())
    assert rows.select("longest_kernel", "flops", "seconds").row(0) == (
        'gemm<"a\\\\">[{',
        2 * 8192**3,
        pytest.approx(2e-3),
    )


def test_pieces_may_end_anywhere(step, monkeypatch):
    text = step.text().encode()
    whole = events.read_events(io.BytesIO(text), "whole")
    for size in range(3, 200):
        monkeypatch.setattr(events, "_CHUNK_BYTES", size)
        pieces = events.read_events(io.BytesIO(text), "pieces")
        assert (pieces.host.tolist(), pieces.device.tolist(), pieces.gpus) == (
            whole.host.tolist(),
            whole.device.tolist(),
            whole.gpus,
        )


def test_damage_gives_rows_or_an_error(step, tmp_path):
    text, chance, refused = step.text().encode(), random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(text)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(damaged))
            damaged[at : at + chance.randint(0, 4)] = chance.choice(
                [b"", b'"', b"\\", b"[", b"}", b"\0", b"\xff", b"-", b"9" * 30, b"null"]
            )
        (tmp_path / "damaged.json").write_bytes(damaged)
        try:
            rb.classify_table(tmp_path / "damaged.json", "h100-sxm", forecast="b200")
        except rb.InputError:
            refused += 1
    assert 30 < refused < 300


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:-200], "cut off"),
        (lambda text: text + text, "not valid JSON"),
        (lambda text: text.replace('"ts"', '"when"'), "ts or dur is missing"),
        (lambda text: text.replace("Input Dims", "other"), r"record_shapes=True"),
        (lambda text: text.replace("cpu_op", "other"), "ProfilerActivity.CPU"),
        (
            lambda text: text.replace('"cat": "kernel"', '"cat": "cuda_profiler_range"'),
            "launches but no kernels",
        ),
        (lambda text: text.replace("cudaLaunchKernel", "cudaGraphLaunch"), "without graphs"),
        (
            lambda text: text.replace("H100 80GB HBM3", "H100 NVL"),
            "no preset is for its GPU, 'NVIDIA H100 NVL'",
        ),
        (lambda text: text.replace("deviceProperties", "other"), "does not name its GPU; give --model"),
        (lambda text: '{"traceEvents": []}', "neither operators nor kernels"),
    ],
)
def test_refusals(step, tmp_path, change, cause):
    (tmp_path / "bad.json").write_text(change(step.text()))
    with pytest.raises(rb.InputError, match=f"bad.json.*{cause}"):
        rb.classify_table(tmp_path / "bad.json")


def test_merged_ranks_are_refused(step):
    step.events += [event | {"pid": 2} for event in step.events]
    with pytest.raises(rb.InputError, match="several processes"):
        step.classify()


def test_an_endless_value_is_refused(tmp_path):
    (tmp_path / "long.gz").write_bytes(gzip.compress(b'{"traceEvents": [{"name": "' + b"x" * (200 << 20), 1))
    with pytest.raises(rb.InputError, match="over 64 MiB, the limit"):
        rb.classify_table(tmp_path / "long.gz")


def test_no_metadata_reaches_an_output(step, cli, tmp_path):
    step.members |= {"environment": {"TOKEN": SECRET}, "traceName": SECRET, "host_name": SECRET}
    step.members["distributedInfo"] = {"rank": 3, "backend": SECRET}
    step.members["deviceProperties"] = [step.members["deviceProperties"][0] | {"uuid": SECRET}]
    step.events.append({"ph": "M", "name": "process_labels", "args": {"labels": SECRET}})
    step.events[0]["args"]["Call stack"] = SECRET
    files = ["-o", tmp_path / "rows.csv", "--plot", tmp_path / "report.html"]
    runs = [cli("classify", step.write(), *files, *more) for more in ([], ["--json"])]
    (tmp_path / "bad.json").write_text(step.text().replace('"TOKEN"', '"TOK"EN"'))
    runs += [cli("classify", tmp_path / "bad.json"), cli("trace", "convert", step.write(), "--json")]
    assert [run.status for run in runs] == [0, 0, 1, 1]
    assert SECRET not in str(runs) + files[1].read_text() + files[3].read_text()


def test_the_report(step, cli, tmp_path):
    run = cli("classify", step.write(), "--forecast", "b200", "--plot", tmp_path / "report.html")
    for text in (run.stdout, (tmp_path / "report.html").read_text()):
        for part in (
            "whose preset is h100-sxm",
            "aten::mm",
            "mm bfloat16 8192x8192, 8192x8192",
            "idle",
            "On NVIDIA B200",
        ):
            assert part in text
    document = json.loads(cli("classify", step.write(), "--forecast", "b200", "--json").stdout)
    assert [len(document[key]) for key in ("groups", "groups_by_shape", "time_account")] == [2, 3, 2]
    assert document["forecast"]["model"]["target"] == "NVIDIA B200"


def test_a_folder_of_ranks(step, tmp_path):
    for rank in (0, 1):
        step.members["distributedInfo"] = {"rank": rank}
        step.write(f"{rank}.pt.trace.json")
    (tmp_path / "config.json").write_text("{}")
    result = rb.classify_table(tmp_path, by="rank", forecast="b200")
    assert result.groups["name", "samples"].rows() == [("0", 3), ("1", 3)]
    assert result.time_account.filter(category="operators")["rank", "events"].rows() == [(0, 3), (1, 3)]
    assert result.forecast.measured_seconds == pytest.approx(2 * 2008e-6)


def test_saved_rows_are_placed_as_before(step, tmp_path):
    rows = step.classify(forecast="b200", output=tmp_path / "rows.csv").rows.collect()
    again = rb.classify_table(tmp_path / "rows.csv", "h100-sxm")
    assert again.rows.collect()["efficiency"].to_list() == pytest.approx(rows["efficiency"].to_list())
    assert not again.warnings


def test_a_forecast_keeps_small_kernels_at_the_floor(step):
    h100 = rb.load_model("h100-sxm")
    doubled = rb.RooflineModel(
        "twice", {"bf16": 2 * h100.peak_compute["bf16"], "fp32": 1e14}, {"dram": 6.7e12}
    )
    result = step.classify(forecast=doubled)
    assert result.model == h100
    rows, ideal = result.rows.collect(), 2 * 8192**3 / doubled.peak_compute["bf16"]
    assert rows["forecast_ideal_seconds"].to_list() == pytest.approx([ideal, 4e-6, 4e-6])
    assert rows["forecast_seconds"].to_list() == pytest.approx([4e-6 + 1996e-6 / 2, 4e-6, 4e-6])
    assert result.forecast[1:] == pytest.approx((2008e-6, ideal + 8e-6, 1010e-6, 4e-6))
    assert step.classify(forecast=h100).forecast.seconds == pytest.approx(2008e-6)
    assert step.classify().forecast is step.classify(h100).forecast is None


def test_a_large_kernel_shows_no_floor(profile):
    profile.call("mm", (8192, 8192), (8192, 8192), micros=2000)
    assert profile.classify(forecast="b200").forecast.floor_seconds == 0


def test_another_devices_model_gives_a_forecast_and_a_warning(step):
    result = step.classify("b200")
    assert result.forecast == step.classify(forecast="b200").forecast
    assert "it ran on h100-sxm" in result.warnings[0]


def test_only_profiles_have_forecasts():
    with pytest.raises(rb.InputError, match="only a PyTorch profile"):
        rb.classify_table(pl.DataFrame({"flops": [1], "bytes": [1]}), "t4", "fp32", forecast="l4")


@pytest.mark.parametrize(
    ("name", "memory", "preset"),
    [
        ("NVIDIA A100-PG509-200", 42297524224, "a100-40gb"),
        ("NVIDIA A100-PG509-210", 85168291840, "a100-80gb-sxm"),
        ("NVIDIA A100-SXM4-80GB", 0, "a100-80gb-sxm"),
        ("NVIDIA A100 80GB PCIe", 0, "a100-80gb-pcie"),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", 0, None),
        ("Tesla V100-SXM2-32GB", 0, "v100-sxm"),
        ("Tesla V100-PCIE-32GB", 0, None),
        ("NVIDIA H100 PCIe", 0, "h100-pcie"),
        ("NVIDIA H200", 0, "h200-sxm"),
        ("NVIDIA GH200 480GB", 102005473280, "gh200-96gb"),
        ("NVIDIA GB200", 0, "gb200"),
        ("NVIDIA L40", 0, None),
        ("NVIDIA GeForce RTX 4090", 0, "rtx-4090"),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", 0, None),
        ("AMD Instinct MI300X VF", 0, "mi300x"),
        ("AMD Instinct MI250X/MI250", 0, "mi250x-die"),
    ],
)
def test_presets(name, memory, preset):
    assert preset_for(events.Gpu(0, name, memory)) == preset


# The calls, FLOPs, kernels and microseconds of each operator were computed without roofbench.
PUBLIC = {
    "h100-bert-small": (None, 60, 307.197, {"addmm": (26, 8_029_194_240, 26, 197.598)}),
    "mi300x-resnet-train": (
        None,
        2995,
        97_255.826,
        {
            "convolution": (117, 210_546_524_160, 597, 4744.217),
            "convolution_backward": (60, 210_546_524_160, 642, 5312.839),
            "mm": (6, 61_440_000, 6, 44.474),
            "addmm": (3, 30_720_000, 3, 16.597),
        },
    ),
    "hta-recsys-2023": (
        "a100-40gb",
        1154,
        606_519,
        {
            "mm": (231, 1_190_708_813_824, 232, 40_954),
            "addmm": (107, 286_017_110_016, 114, 9155),
            "bmm": (40, 176_113_582_080, 40, 17_882),
        },
    ),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_profiles(corpus, name):
    model, kernels, micros, operators = PUBLIC[name]
    result = rb.classify_table(corpus / f"profilers/pytorch/{name}.json.gz", model)
    rows, account = result.rows.collect(), result.time_account
    for operator, expected in operators.items():
        sums = (
            rows.filter(name=f"aten::{operator}")
            .select(pl.len(), pl.sum("flops", "kernel_count", "seconds"))
            .row(0)
        )
        assert (*sums[:3], round(1e6 * sums[3], 3)) == expected
    rest = account.filter(~pl.col("category").is_in(["operators", "copies", "idle"]))
    assert rows["kernel_count"].sum() + rest["events"].sum() == kernels
    assert round(1e6 * (rows["seconds"].sum() + rest["seconds"].sum()), 3) == micros
    apart = account.filter(pl.col("category").is_in(["no_launch", "no_operator"]))["events"].sum()
    assert apart == {60: 0, 2995: 757, 1154: 16}[kernels]
