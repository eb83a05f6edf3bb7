"""LIKWID's and rocprofiler-compute's files. The corpus's check values were computed without roofbench."""

from pathlib import Path

import polars as pl
import pytest

import roofbench as rb

CPU = rb.RooflineModel("cpu", {"fp64": 1e11, "fp32": 2e11}, {"l2": 4e11, "l3": 2e11, "dram": 5e10})
MADE_UP = Path(__file__).parent / "typed" / "made_up_regions.csv"
pytestmark = pytest.mark.filterwarnings("ignore::roofbench.InputWarning")


def rows_of(path, *arguments, **options):
    return rb.classify_table(path, *arguments, **options).rows.collect()


def boxed(heading, **tables):
    lines = [heading]
    for first, rows in tables.items():
        header = [first, *["Counter"] * (first == "Event"), "Core 0", "Core 1"]
        cells = [header, *([name, *["PMC"] * (first == "Event"), *values] for name, values in rows.items())]
        lines += ["+---+", *("| " + " | ".join(map(str, row)) + " |" for row in cells), "+---+"]
    return "\n".join(lines) + "\n"


def test_likwids_csv():
    assert rows_of(MADE_UP, CPU).select("name", "fp64_flops", "dram_bytes", "seconds").rows() == [
        ("triad", 1e9, 1.2e10, 0.5)
    ]


def test_threads_and_groups_of_an_older_likwid(tmp_path):
    time = {"Runtime (RDTSC) [s]": [1, 2], "Runtime unhalted [s]": [9, 9]}
    text = "flops,bytes,seconds\n1,2,3\n" + boxed(
        "Group 1: FLOPS_DP", Metric=time | {"DP MFLOP/s": [10, 10], "AVX DP MFLOP/s": [7, 7]}
    )
    for half in ("MEM1", "MEM2"):
        text += boxed(f"Group 1: {half}", Metric=time | {"Memory data volume [GBytes]": [1.5, 0]})
    (tmp_path / "out.txt").write_text(text)
    assert rows_of(tmp_path / "out.txt", CPU).select(
        "threads", "fp64_flops", "dram_bytes", "seconds"
    ).rows() == [(2, 3e7, 3e9, 2)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("250000000", "2.5x8"), "line 12 has '2.5x8'"),
        ((",PMC2,250000000", ",PMC2"), "line 12 has fewer cells"),
        (("DOUBLE", "X"), None),
    ],
)
def test_damaged_likwid_files(tmp_path, change, message):
    (tmp_path / "out.csv").write_text(MADE_UP.read_text().replace(*change).replace("DP [", "X ["))
    with pytest.raises(rb.InputError, match=message or "counts no FLOPs"):
        rows_of(tmp_path / "out.csv", CPU)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("three_threads", {"fp32_flops": [6e8], "seconds": [0.199333], "threads": [3]}),
        ("cpu_and_gpu", {"fp32_flops": [200_000_111, 2e8], "seconds": [0.090796, 0.010824]}),
        (
            "zen4_three_groups",
            {
                "flops": [577_889_172],
                "l2_bytes": [5_963_236_480],
                "l3_bytes": [4_885_089_088],
                "seconds": [0.6494],
            },
        ),
    ],
)
def test_likwids_check_values(corpus, name, expected):
    rows = rows_of(corpus / f"profilers/likwid/{name}.txt", CPU, "fp64" if "zen" in name else None)
    assert rows.select(*expected).to_dict(as_series=False) == expected


def test_a_constant_supplies_the_missing_bytes(corpus):
    path = corpus / "profilers/likwid/three_threads.txt"
    assert "-g MEM_DP" in rb.classify_table(path, CPU).warnings[0]
    assert rows_of(path, CPU, columns={"bytes": "3.6GB"})["arithmetic_intensity"].to_list() == [
        pytest.approx(1 / 6)
    ]


@pytest.mark.parametrize(
    ("name", "row", "expected"),
    [
        ("vcopy_mi200", 0, (0, 16_778_112, 16_777_216, 33_554_432, 20_480)),
        ("vcopy_mi300x", 0, (0, 16_792_768, 12_582_912, 33_554_432, 16_160)),
        ("mixbench_mi200", 2, (33_554_432, 134_230_144, 134_217_728, 134_217_728, 92_800)),
        ("mixbench_mi200", 14, (34_393_292_800, 268_450_816, 268_435_456, 536_870_912, 1_714_726)),
    ],
)
def test_rocprofs_check_values(corpus, name, row, expected):
    rows = rows_of(corpus / "profilers/rocprof" / name, "mi300x" if "300" in name else None)
    assert (
        rows.select("flops", "dram_bytes", "l2_bytes", "l1_bytes", (pl.col("seconds") * 1e9).round()).row(row)
        == expected
    )


def test_a_workload_folder(tmp_path):
    counters = {f"SQ_INSTS_VALU_{kind}_F32": 1000 for kind in ("ADD", "MUL", "TRANS", "FMA")}
    counters |= {"SQ_INSTS_VALU_MFMA_MOPS_F32": 1000, "TCC_EA_RDREQ_sum": 30, "TCC_EA_RDREQ_32B_sum": 10}
    counters |= {"TCC_EA_WRREQ_sum": 30, "TCC_EA_WRREQ_64B_sum": 10}
    times = {"Start_Timestamp": 2**60 + 1, "End_Timestamp": 2**60 + 1001}
    pl.DataFrame([{"Dispatch_ID": 0, "Kernel_Name": "f(a, b)", **counters, **times}]).write_csv(
        tmp_path / "pmc_perf.csv"
    )
    (tmp_path / "roofline.csv").write_text(
        "device,HBMBw,HBMBwLow,FP32Flops,MFMAF32Flops\n0,1388.93,1,1000,2000\n1,2,1,2,2\n"
    )
    result = rb.classify_table(tmp_path)
    assert result.model == rb.load_model(tmp_path / "roofline.csv")
    assert (result.model.peak_bandwidth, result.model.peak_compute) == (
        {"dram": 1388.93e9},
        {"fp32": 1e12, "fp32_matrix": 2e12},
    )
    figures = result.rows.collect().select(
        "fp32_flops", "fp32_matrix_flops", "dram_bytes", "seconds", "efficiency"
    )
    assert figures.rows() == [(320_000, 512_000, 1600 + 1280, 1e-6, pytest.approx(0.32))]
    assert "mi250x-die" in rb.classify_table(tmp_path, "mi250x").warnings[0]
    assert rows_of(tmp_path, "mi300x")["fp32_flops"].to_list() == [832_000]
