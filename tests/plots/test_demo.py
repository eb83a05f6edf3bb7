import html
import json
import re
from pathlib import Path

import numpy as np
import pytest

import roofbench as rb
from roofbench._demo.examples import kernels

SIZES = {"l1": 16 << 10, "l2": 128 << 10, "dram": 3 << 20}
# No real core reaches these roofs.
CORE = rb.RooflineModel(
    "a core",
    {"fp64": 1e12, "fp64_scalar": 1e11, "fp32": 2e12},
    {"l1": 4e12, "l2": 2e12, "dram": 1e12},
    metadata={
        "warnings": ["a doubt"],
        "ceilings": {level: {"working_set_bytes": size} for level, size in SIZES.items()},
    },
)


def read_page(path):
    text = Path(path).read_text()
    scene = json.loads(re.search(r'id="scene">(.*?)</script>', text)[1])
    return html.unescape(text[: text.index("<script")]), scene


@pytest.fixture
def unsupported_host(monkeypatch):
    def refuse(*_arguments):
        raise rb.UnsupportedHostError("this is a toaster")

    for name in ("time_blocks", "measure_host"):
        monkeypatch.setattr(f"roofbench._demo.run.{name}", refuse)
    monkeypatch.setattr("roofbench._demo.run._MADE_UP_SAMPLES", 5000)


def test_each_kernel_does_the_work_that_it_claims():
    intensities = []
    for kernel in kernels(CORE):
        operands, result = kernel.run.args, kernel.run()
        if kernel.run.func is np.matmul:
            # Of ones, each element of the product counts its own multiply-adds.
            assert kernel.flops == 2 * result.sum(dtype=float)
        else:
            assert (kernel.flops, set(result.flat)) == (result.size, {2})
        assert kernel.bytes == pytest.approx(sum(one.nbytes for one in (*operands, result)), rel=1e-3)
        assert f"fp{8 * result.itemsize}" == kernel.precision
        assert SIZES[kernel.level] / 2 < operands[0].base.nbytes <= SIZES[kernel.level]
        intensities.append(kernel.flops / kernel.bytes)
    assert (min(intensities), max(intensities)) == (1 / 24, 64 / 6)


def test_the_demo_puts_each_kernel_under_its_own_roof(cli, timing_host, tmp_path, monkeypatch):
    monkeypatch.setattr("roofbench._demo.run.measure_host", {1: CORE}.get)
    monkeypatch.setattr("roofbench._demo.run.print_measurement", lambda _: None)
    monkeypatch.setattr("roofbench._demo.run._SECONDS_A_KERNEL", 0.01)
    monkeypatch.setattr("roofbench._demo.run._SECONDS_A_STEP", 0.15)
    monkeypatch.chdir(tmp_path)
    done = cli("demo")
    words, scene = read_page("roofbench-demo.html")
    facts = {scene["full_names"][marker["name"]]: dict(marker["facts"]) for marker in scene["markers"]}
    assert (done.status, len(facts), "made up" in words) == (0, 9, False)
    assert str(tmp_path / "roofbench-demo.html") in done.stdout
    assert facts["dot in L2"]["Attainable"] == "250 GFLOP/s"
    assert facts["dot in DRAM"]["Attainable"] == "125 GFLOP/s"
    assert facts["matmul 64x64 FP32"]["Attainable"] == "2 TFLOP/s"
    assert [roof["words"].split()[0] for roof in scene["roofs"]] == ["FP32", "FP64", "L1", "L2", "DRAM"]
    assert "Warning: a doubt" in words
    assert "the frame" not in words + done.stderr
    assert ("Noisy, and so" in words) == ("is noisy" in done.stderr)
    assert done.stdout.startswith("Where does the time go?")
    assert 'class="listing"' in words or "No program was profiled" in words
    assert "a chain of multiplies" in words or "Skipped: " in done.stdout


@pytest.mark.usefixtures("unsupported_host")
def test_without_timing_the_samples_are_called_made_up(cli, tmp_path):
    done = cli("demo", "-o", tmp_path / "x.html")
    words, scene = read_page(tmp_path / "x.html")
    sentence = "The samples are made up, not measured, because this is a toaster"
    assert (done.status, sentence in done.stdout, sentence in words) == (0, True, True)
    assert "<h1>Made-up samples" in words
    assert np.sum(scene["density"]["counts"]) == 5000


@pytest.mark.usefixtures("unsupported_host")
def test_from_a_read_only_folder_the_report_goes_to_a_temporary_one(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("os.access", lambda *_arguments, **_options: False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    done = cli("demo")
    (report,) = tmp_path.glob("roofbench-*/roofbench-demo.html")
    assert str(report) in done.stdout


def test_a_wrong_suffix_is_refused_before_any_timing(cli):
    done = cli("demo", "-o", "x.jpg")
    assert (done.status, done.stdout, "cannot tell the format" in done.stderr) == (1, "", True)
