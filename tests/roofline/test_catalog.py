import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import roofbench as rb
from roofbench._roofline.ceilings import nearest_precision
from roofbench._roofline.units import parse_rate

CGP = {
    "target": "card",
    "peak_compute": {"Fp32": 8e12, "Bf16": 16e12},
    "peak_bandwidth": {"L1Cache": 9e12, "L2Cache": 4e12, "Dram": 1e12, "Pcie": 3e10},
}


@pytest.fixture
def load(tmp_path):
    def from_content(content, encoding="utf-8"):
        path = tmp_path / "model.json"
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding=encoding)
        return rb.load_model(path)

    return from_content


def test_every_preset_has_a_source_and_a_plausible_ridge():
    assert len(rb.presets.names()) == 33
    for name in rb.presets.names():
        model = rb.load_model(name)
        assert model.metadata["source"]
        assert all(0.1 < model.ridge_point(precision) < 2000 for precision in model.peak_compute)


@pytest.mark.parametrize(
    ("preset", "precision", "ceiling", "peak"),
    [
        ("rtx-4090", "fp16", "fp16_acc32", 165.2e12),
        ("rtx-5090", "fp8", "fp8_acc32", 419e12),
        ("h100-sxm", "fp16", "fp16", 989.4e12),
        ("mi250x", "fp32", "fp32_matrix", 95.7e12),
        ("b200", "fp4", "fp4", 9000e12),
    ],
)
def test_the_roof_of_a_pytorch_product(preset, precision, ceiling, peak):
    model = rb.load_model(preset)
    assert nearest_precision(model, rb.Precision(precision)) == (ceiling, None)
    assert model.peak_compute[ceiling] == peak


def test_preset_figures_are_exact_in_si_units():
    assert rb.load_model("H100_SXM").peak_compute["bf16"] == 989.4e12
    assert rb.load_model("mi300x").peak_bandwidth == {"dram": 5300e9}
    card = rb.presets.rtx_4090()
    assert card.peak_compute["tf32"] == 82.6e12
    assert card.ridge_point("fp16") == 330.3e12 / 1008e9


@pytest.mark.parametrize(("isa", "per_cycle"), [("avx2", 32), ("avx512", 64), ("neon", 16)])
def test_cpu_presets(isa, per_cycle):
    model = getattr(rb.presets, f"cpu_{isa}")(freq_ghz=3.5, cores=8, mem_bandwidth_gbps=51.2)
    assert model.peak_compute == {"fp32": per_cycle * 28e9, "fp64": per_cycle * 14e9}
    assert model.peak_bandwidth == {"dram": 51.2e9}


@pytest.mark.parametrize(
    ("arguments", "name"), [((-3, -8, 50), "freq_ghz"), ((3, 1.5, 50), "cores"), ((3, 8, 0), "mem_bandwidth")]
)
def test_a_cpu_preset_names_its_bad_argument(arguments, name):
    with pytest.raises(rb.InputError, match=name):
        rb.presets.cpu_avx2(*arguments)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("rtx4090", "did you mean rtx-4090"),
        ("h100", "h100-sxm or h100-pcie"),
        ("zzz", "presets are v100-sxm"),
    ],
)
def test_a_misspelt_preset_gets_a_suggestion(name, advice):
    with pytest.raises(rb.InputError, match=advice):
        rb.load_model(name)


def test_a_preset_wins_over_a_file_unless_a_path_is_meant(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "b200", "mine":
        rb.presets.rtx_4090().save(name)
    assert rb.load_model("b200").target == "NVIDIA B200"
    assert {rb.load_model(name) for name in ("./b200", Path("b200"), "mine")} == {rb.presets.rtx_4090()}
    with pytest.raises(rb.RoofbenchError, match=r"cannot read absent\.json: No such file"):
        rb.load_model("absent.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_cgp_models(load, encoding):
    model = load(CGP, encoding)
    assert model.peak_compute == {"fp32": 8e12, "bf16": 16e12}
    assert model.peak_bandwidth == {"l1": 9e12, "l2": 4e12, "dram": 1e12, "pcie": 3e10}


def test_a_cgp_pair_gives_the_measured_model_only_if_it_is_whole(load):
    assert load({"theoretical": CGP, "empirical": CGP | {"target": "measured"}}).target == "measured"
    model = load({"theoretical": CGP, "empirical": {"measured_peak_flops": 1e11}})
    assert (model.ridge_point("fp32"), model.metadata) == (8, {"empirical": {"measured_peak_flops": 1e11}})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not valid JSON"),
        ('{\n"target": }', "line 2"),
        ("[" * 100_000, "not valid JSON"),
        (" " * (17 << 20), "16 MiB"),
        ([1], "not a roofline model"),
        (CGP | {"format": "roofbench.model", "version": 2}, "version 1, not 2"),
        ({"format": "roofbench.samples", "version": 1}, "its format is 'roofbench.samples'"),
        (CGP | {"target": 5}, r"\$\.target"),
        (CGP | {"peak_compute": {"Fp32": 0}}, "positive"),
    ],
    ids=range(9),
)
def test_a_wrong_file_is_named_with_the_reason(load, content, message):
    with pytest.raises(rb.InputError, match=rf"model\.json: .*{message}"):
        load(content)


@pytest.mark.parametrize(
    ("text", "unit", "rate"),
    [
        ("15TFLOP/s", "FLOP/s", 15e12),
        (" 355.79 gflops ", "FLOP/s", 355.79e9),
        ("1.5e13", "FLOP/s", 15e12),
        ("2E", "FLOP/s", 2e18),
        ("624TOPS", "FLOP/s", 624e12),
        ("900GB/s", "B/s", 900e9),
        ("2 GiB/s", "B/s", 2**31),
    ],
)
def test_rates(text, unit, rate):
    assert parse_rate(text, unit) == rate


@pytest.mark.parametrize("text", ["900Gb/s", "900Gbps", "15TFLOP/s", "0", "-1", "1e999", "1,5GB/s", ""])
def test_what_is_no_bandwidth(text):
    with pytest.raises(rb.InputError, match="900GB/s"):
        parse_rate(text, "B/s")


def test_the_models_command(cli, load):
    listing = cli("models").stdout
    assert all(name in listing for name in rb.presets.names())
    assert list(json.loads(cli("models", "--json").stdout)["models"]) == rb.presets.names()
    shown = cli("models", "mi300x").stdout
    assert all(text in shown for text in ("81.7 TFLOP/s", "5.3 TB/s", "15.42 FLOP/byte", "ROCm"))
    assert load(cli("models", "mi300x", "--json").stdout) == rb.load_model("mi300x")
    assert cli("models", "mi300") == (
        1,
        "",
        "error: there is no preset 'mi300'; did you mean mi300a or mi300x?\n",
    )


def test_names_from_a_file_cannot_drive_the_terminal(cli, tmp_path):
    rb.RooflineModel("[/bold]\x1b[2J", {"[red]x": 1}, {"dram": 1}).save(tmp_path / "m.json")
    shown = cli("models", tmp_path / "m.json").stdout
    assert "[/bold]\\x1b[2J" in shown
    assert "[red]x" in shown


def test_output_is_utf8_in_any_locale(tmp_path):
    rb.RooflineModel("Zürich", {"fp32": 1}, {"dram": 1}).save(tmp_path / "m.json")
    command = [sys.executable, "-m", "roofbench", "models", tmp_path / "m.json", "--json"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert json.loads(printed)["target"] == "Zürich"
