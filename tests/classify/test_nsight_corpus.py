import polars as pl
import pytest

import roofbench as rb
from roofbench._readers.nsight.header import is_nsight
from roofbench._readers.nsight.samples import nsight_source

RATES = ["rates-wide", "rates-wide-base-units"]


@pytest.fixture
def read(corpus):
    def run(stem):
        path = corpus / "nsight" / f"{stem}.csv"
        assert is_nsight(path.read_text(encoding="utf-8"))
        source = nsight_source(path, path.name, None)
        return source, source.frame.collect().to_dicts()

    return run


@pytest.mark.parametrize(
    ("stem", "fp64", "fp32", "dram", "seconds"),
    [
        ("counts-fp64", 1_963_812_210_336, 49_082_724_716, 134_957_158_144, 22.765),
        ("counts-preamble", 2_596_746_282_959, 0, 516_327_794_816, 30.493),
        ("counts-old-header", 0, 1_064_960, 66_048, 6.656e-6),
    ],
)
def test_counts(read, stem, fp64, fp32, dram, seconds):
    source, (row,) = read(stem)
    assert (row["fp64_flops"], row["fp32_flops"], row["dram_bytes"]) == (fp64, fp32, dram)
    assert row["seconds"] == pytest.approx(seconds, rel=1e-4)
    assert source.model is None


@pytest.mark.parametrize("stem", RATES)
def test_rates(read, stem):
    source, (row, _) = read(stem)
    point = row["fp64_flops"] / row["dram_bytes"], row["fp64_flops"] / row["seconds"]
    assert (*point, row["seconds"]) == pytest.approx((8.055, 84.69e9, 49.95), rel=5e-4)
    peaks = source.model.peak_compute["fp64"], source.model.peak_bandwidth["dram"]
    assert peaks == pytest.approx((155.5e9, 255.8e9), rel=5e-4)
    assert source.warnings == ()


def test_the_details_page_agrees_with_the_raw_page(read):
    details, (rates, _) = read("rates-details-labels")
    raw, (amounts, _) = read("rates-wide")
    assert "seconds" not in rates
    assert rates["fp64_throughput"] == pytest.approx(amounts["fp64_flops"] / amounts["seconds"], rel=1e-3)
    for level in ("l1", "l2", "dram"):
        assert rates[f"{level}_bandwidth"] == pytest.approx(
            amounts[f"{level}_bytes"] / amounts["seconds"], rel=1e-3
        )
    assert dict(details.model.peak_bandwidth) == pytest.approx(dict(raw.model.peak_bandwidth), rel=5e-3)


def test_tensor_work_is_flagged(read):
    source, rows = read("counts-many-kernels")
    assert [row["flags"] for row in rows] == [""] * 4 + ["tensor_uncounted"] * 6
    assert "6 of 10 launches" in source.warnings[0]


def test_no_metrics(read):
    with pytest.raises(rb.InputError, match="ncu --set roofline"):
        read("no-metrics")


@pytest.mark.parametrize("stem", [*RATES, "rates-details-labels"])
def test_classify_needs_no_model(cli, corpus, tmp_path, stem):
    outcome = cli("classify", corpus / "nsight" / f"{stem}.csv", "-o", tmp_path / "out.csv")
    assert (outcome.status, outcome.stderr) == (0, "")
    long, short = pl.read_csv(tmp_path / "out.csv").to_dicts()
    assert (long["bound"], short["bound"]) == ("compute", "memory")
    figures = long["arithmetic_intensity"], long["achieved_throughput"], long["efficiency"]
    assert figures == pytest.approx((8.055, 84.69e9, 84.69 / 155.5), rel=1e-3)


@pytest.mark.parametrize(
    ("stem", "status", "warning"),
    [
        ("counts-fp64", 0, "compute capability is 8.0, the file's 8.9"),
        ("counts-preamble", 0, "compute capability is 8.0, the file's 8.9"),
        ("counts-old-header", 0, "tensor_uncounted"),
        ("counts-many-kernels", 0, "tensor_uncounted"),
        ("rates-wide", 0, "RTX 4060 Laptop GPU, but the model is for NVIDIA A100"),
        ("no-metrics", 1, "ncu --set roofline"),
    ],
)
def test_classify_with_a_preset(cli, corpus, stem, status, warning):
    outcome = cli("classify", corpus / "nsight" / f"{stem}.csv", "--model", "a100-40gb")
    assert outcome.status == status
    assert warning in outcome.stderr
