"""Tables as people type them give the right result, or a message that names the cause."""

import gzip
import json
import random
import re
import shlex
import warnings
from pathlib import Path

import polars as pl
import pytest

import roofbench as rb

TYPED = Path(__file__).parent / "typed"
MODEL = rb.RooflineModel("P", {"peak": 1e11}, {"dram": 5e10})
ROOF = ["--peak", "100GFLOP/s", "--bandwidth", "50GB/s"]


def placed(table, model=MODEL, **options):
    rows = rb.classify_table(table, model, **options).rows.collect()
    return rows.select(pl.col("bound").cast(str), pl.col("efficiency").round(4)).rows()


@pytest.fixture
def table(tmp_path):
    def write(text, name="t.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


TWO_KERNELS = [("compute", 40), ("memory", 8)]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("flops_gflops_swapped.csv", {}, [("memory", 0.96), ("compute", 0.8)]),
        (
            "chosen_column_loses.csv",
            {"columns": {"rate": "GFLOP/s_mean", "bandwidth": "GB/s_mean"}},
            [("memory", 0.4)],
        ),
        ("short_row.csv", {}, [("compute", 40), ("invalid", None)]),
        ("short_row_shifted.csv", {}, [("compute", 40), ("invalid", None)]),
        ("decimal_comma_spare_column.csv", {}, [("invalid", None)]),
        ("commented_row.csv", {}, [("memory", 0.8), ("compute", 0.8)]),
        ("comment_many_commas.csv", {}, TWO_KERNELS),
        ("total_named.csv", {}, TWO_KERNELS),
        ("total_blank.csv", {}, TWO_KERNELS),
        ("units_in_cells.csv", {}, [("memory", 6), ("memory", 8)]),
        ("pandas_default.json", {}, [("compute", 0.02), ("memory", 0.0001)]),
        ("read_written.csv", {}, [("memory", 0.48)]),
        ("cycles_only.csv", {"clock_hertz": 1e9}, [("memory", 0.64)]),
    ],
)
def test_faults(name, options, expected):
    assert placed(TYPED / name, **options) == expected


def test_a_unit_without_its_slash():
    columns = {"rate": "tflops", "bandwidth": "hbm_gbs"}
    assert placed(TYPED / "gbs_unit.csv", "h100-sxm", precision="fp16", columns=columns) == [
        ("memory", 0.8955)
    ]


def test_following_the_advice_on_bits(cli):
    refused = cli("classify", TYPED / "Gbps.csv", *ROOF)
    options = re.findall(r"--column '.*?'", refused.stderr)
    done = [cli("classify", TYPED / "Gbps.csv", *ROOF, *shlex.split(option), "--json") for option in options]
    assert [json.loads(each.stdout)["rows"][0]["arithmetic_intensity"] for each in done] == [200, 25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ((TYPED / "gbench_rates.json").read_text(), "Google Benchmark"),
        (
            "name,iterations,real_time,cpu_time,time_unit,bytes_per_second,FLOPS\nBM,1,2,2,ns,3,4\n",
            "Google Benchmark",
        ),
        ((TYPED / "advisor_survey.csv").read_text(), "Intel Advisor"),
        ("\n Performance counter stats for './a':\n\n  1,000  flops\n", "perf stat"),
        ("Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n1,k,SQ_WAVES,4\n", "row for each counter"),
    ],
)
def test_other_tools_files_are_named_whatever_is_chosen(table, text, message):
    with pytest.raises(rb.InputError, match=message):
        placed(table(text), columns={"flops": "FLOPS"})


def test_one_gpu_at_two_clocks_has_one_model(table):
    result = rb.classify_table([TYPED / "ncu_clock_a.csv", TYPED / "ncu_clock_b.csv"])
    assert result.model.peak_compute["fp32"] == pytest.approx(2e4 * 2.08e9)
    other = table((TYPED / "ncu_clock_b.csv").read_text().replace('"10000"', '"8000"'))
    with pytest.raises(rb.InputError, match="different ceilings"):
        rb.classify_table([TYPED / "ncu_clock_a.csv", other])


def test_an_export_with_carriage_returns(table):
    export = table((TYPED / "ncu_clock_a.csv").read_text().replace("\n", "\r"))
    assert placed(export, None) == placed(TYPED / "ncu_clock_a.csv", None)


def test_a_small_ert_run_is_doubted():
    with pytest.warns(rb.InputWarning, match="ERT_MEMORY_MAX was 32 MiB"):
        rb.load_model(TYPED / "ert_small_memory.json")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("k,flops,bytes,time,GFLOP/s\na,1e9,12e9,500,2\n", {}),
        ("k,flops,bytes,cpu time (s),gpu time (s),GB/s\na,2e9,24e9,7,1,24\n", {}),
        ("k,flops,bytes,time (s),time (ms)\na,2e9,24e9,1,1000\n", {}),
        ("k,flops,traffic,time\na,2G,24 GB,1 s\n", {}),
        ("k;flops;bytes;time (ms)\na;2e9;24,0 GB;1,0 s\n", {}),
        ("k,flops,dram read (GB),dram write (MB),seconds\na,2e9,16,8000,1\n", {}),
        ("k,flops,bytes,Mcycles,clock (GHz)\na,2e9,24e9,2000,2\n", {}),
        (
            "k,flops,bytes,ticks,seconds\na,2e9,24e9,3e9,7\n",
            {"columns": {"cycles": "ticks"}, "clock_hertz": 3e9},
        ),
        ("k,n,seconds\na,1e9,1\n", {"columns": {"flops": "2*n", "bytes": "16*n + 8e+9"}}),
        ("k,a (GB),b (GB),seconds\na,16,8,1\n", {"columns": {"flops": 2e9, "bytes": "a+b"}}),
        ("k,seconds\na,1\n", {"columns": {"flops": "2 GFLOP", "bytes (GB)": "24"}}),
        ('{"columns": ["flops", "bytes", "seconds"], "index": ["a"], "data": [[2e9, 24e9, 1]]}', {}),
        ('{"a": {"flops": 2e9, "bytes": 24e9, "seconds": 1}}', {}),
        ('{"flops": [2e9], "bytes": [24e9], "seconds": [1]}', {}),
    ],
)
def test_ways_to_write_one_point(table, text, options):
    assert placed(table(text), **options) == [("memory", 0.48)]


def test_cycles_take_the_models_clock_or_ask_for_one():
    with pytest.warns(rb.InputWarning, match="--clock 3GHz"):
        assert placed(TYPED / "cycles_only.csv") == [("memory", None)]
    clocked = rb.RooflineModel("P", {"peak": 1e11}, {"dram": 5e10}, metadata={"clock_hertz": 1e9})
    assert placed(TYPED / "cycles_only.csv", clocked) == [("memory", 0.64)]


def test_a_cell_in_the_wrong_unit_or_without_one_is_named(table):
    result = rb.classify_table(table("flops,bytes,time\n1,2 ms,1 s\n1,2,3\n1,2 Gb,1 s\n"), MODEL)
    assert [row.reason for row in result.first_invalid] == [
        "bytes: '2 ms' is in no known unit of bytes",
        "time: '3' has no unit",
        "bytes: '2 Gb' is in no known unit of bytes",
    ]


def test_a_sum_with_another_name_stays_and_a_doubling_sweep_is_no_sum(table):
    rows = "name,flops,bytes,seconds\na,1,2,3\nb,2,3,4\nfused,3,5,7\n"
    with pytest.warns(rb.InputWarning, match="'fused', is the sum of the others"):
        assert len(placed(table(rows))) == 3
    sweep = "flops,bytes,seconds\n" + "".join(f"{2**n},{2**n},{2**n}\n" for n in range(20))
    assert len(placed(table(sweep))) == 20


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz"])
def test_faults_far_down_a_large_file(tmp_path, suffix):
    rows = ["name,flops,bytes,seconds,iters", *['"a,b",2,4,1,7'] * 200_000, "# a,b,c,d,e,f,g", "short,2,4,1"]
    text = "\n".join([*rows, "full,2,4,1,", ",400004,800008,200002,"]).encode()
    (path := tmp_path / f"t{suffix}").write_bytes(gzip.compress(text) if "gz" in suffix else text)
    result = rb.classify_table(path, MODEL, output=tmp_path / "out.parquet")
    assert [row.row for row in result.first_invalid] == [200_003]
    assert result.summary.total == len(pl.read_parquet(tmp_path / "out.parquet")) == 200_002


def test_each_of_many_files_keeps_its_own_total_and_short_row(table):
    plain = table("kernel,flops,bytes,time (ms)\ngemm,2e9,1e7,0.5\n")
    files = [plain, TYPED / "total_blank.csv", plain, TYPED / "short_row.csv", plain, plain]
    assert [bound for bound, _ in placed(files)].count("invalid") == 1
    assert len(placed(files)) == 8


def test_workbooks(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for title in ("Before", "After"):
        sheet = book.create_sheet(title)
        for row in (
            ["Kernels"],
            [],
            ["name", "GFLOP", "GB", "time (s)", "note"],
            ["a, b", 2, "24 GB", len(title) / 5],
        ):
            sheet.append(row)
        book.save(tmp_path / f"{title}.xlsx")
    assert placed(tmp_path / "Before.xlsx") == [("memory", 0.4)]
    assert placed(tmp_path / "After.xlsx", sheet="after") == [("memory", 0.48)]
    with pytest.raises(rb.InputError, match="'Before', 'After'; choose one with --sheet"):
        placed(tmp_path / "After.xlsx")


def test_other_work_is_labelled_so_everywhere(cli, table, tmp_path):
    path = table("name,MLUP/s,GB/s\nstream,100,15.2\n")
    shown = cli("classify", path, "--peak", "5GLUP/s", "--bandwidth", "50GB/s", "--plot", tmp_path / "p.svg")
    assert all(words in shown.stdout for words in ("5 GLUP/s", "LUP/byte", "as MLUP/s", "30.4%"))
    assert "FLOP" not in shown.stdout + (tmp_path / "p.svg").read_text()

    model = rb.RooflineModel("lattice", {"peak": 5e9}, {"dram": 5e10}, work_unit="LUP")
    model.save(tmp_path / "m.json")
    assert rb.load_model(tmp_path / "m.json") == model
    assert rb.ErtReport.from_model(model).to_model().work_unit == "LUP"
    assert "FLOP" not in cli("models", tmp_path / "m.json").stdout
    for flops in (TYPED / "total_blank.csv", TYPED / "ncu_clock_a.csv"):
        with pytest.raises(rb.InputError, match="LUP/s"):
            placed(flops, model)


HEADERS = {
    "flops": {"flops": 1, "GFLOP": 1e9, "MFLOPs": 1e6, "gflops": 1e9, "Flop count": 1, "total_flops": 1},
    "bytes": {"bytes": 1, "traffic (MB)": 1e6, "GiB": 2**30, "data moved [kB]": 1e3, "traffic": 1e6},
    "time": {"seconds": 1, "Time (ms)": 1e-3, "duration_us": 1e-6, "time": 1e-3, "elapsed": 1},
    "rate": {"GFLOP/s": 1e9, "tflops": 1e12, "GFLOPS": 1e9, "performance": 1e9, "MFLOP/s": 1e6},
    "bandwidth": {"GB/s": 1e9, "bw_gbs": 1e9, "bandwidth": 1e9, "Bandwidth (MiB/s)": 2**20},
    "intensity": {"ai": 1, "Arithmetic Intensity": 1, "FLOP/byte": 1},
}


def test_any_headers_units_and_order_give_the_clean_result_or_a_cause(table):
    draw, refused, doubted = random.Random(0), 0, 0
    for _ in range(400):
        flops, moved, seconds = (
            [10 ** draw.uniform(*span) for _ in range(3)] for span in ((7, 10), (7, 10), (-4, -1))
        )
        clean = pl.DataFrame({"flops": flops, "bytes": moved, "time": seconds})
        clean = clean.with_columns(
            rate=clean["flops"] / clean["time"],
            bandwidth=clean["bytes"] / clean["time"],
            intensity=clean["flops"] / clean["bytes"],
        )
        chosen = {
            role: draw.choice([*HEADERS[role].items()])
            for role in draw.sample([*HEADERS], draw.randint(3, 6))
        }
        typed = pl.DataFrame(
            {header: (clean[role] / scale).round_sig_figs(6) for role, (header, scale) in chosen.items()}
        )
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                rows = rb.classify_table(table(typed.write_csv()), MODEL).rows.collect()
            except rb.InputError as error:
                assert "--column" in str(error)  # noqa: PT017
                refused += 1
                continue
        doubted += bool(caught)
        if not any("if it is a" in str(each.message) for each in caught):
            assert rows["arithmetic_intensity"].to_list() == pytest.approx(
                clean["intensity"].to_list(), 1e-4
            ), typed
        if not caught:
            assert rows["achieved_throughput"].to_list() == pytest.approx(clean["rate"].to_list(), 1e-4), (
                typed
            )
    assert refused + doubted < 130


def test_following_the_advice_on_a_code_balance(cli, table):
    command = [
        "classify",
        table("name,MLUP/s,bytes/LUP\na,1000,24\n"),
        "--peak",
        "5GLUP/s",
        "--bandwidth",
        "50GB/s",
    ]
    for first in ([], ["--column", "intensity=bytes/LUP"]):
        advice = re.search("--column .*", cli(*command, *first).stderr)[0]
        (row,) = json.loads(cli(*command, *shlex.split(advice), "--json").stdout)["rows"]
        assert (row["bound"], row["efficiency"]) == ("memory", pytest.approx(0.48))


def test_a_tables_own_clock_is_never_replaced_by_the_models(table):
    model = rb.RooflineModel("P", {"peak": 1e11}, {"dram": 5e10}, metadata={"clock_hertz": 3e9})
    with pytest.warns(rb.InputWarning, match="--clock"):
        assert placed(table("GFLOP,GB,cycles,clock\n2,24,1e9,1 GHz\n"), model) == [("memory", None)]


def test_rounded_and_marked_totals_and_a_row_of_means(table):
    rows = "name,GFLOP,GB,time (s)\na,2.1,24.2,1.1\nb,3.1,10.1,1.2\n"
    assert len(placed(table(f"{rows},5.3,34.4,2.4\n"))) == 2
    with pytest.warns(rb.InputWarning, match="'Average' is taken for a sample"):
        assert len(placed(table(f"{rows}**Total**,5.2,34.3,2.3\nAverage,2.6,17,1.15\n"))) == 3
