import csv
import io
import math

import polars as pl
import pytest

import roofbench as rb
from roofbench._readers.nsight.device import Device, mismatch
from roofbench._readers.nsight.header import is_nsight
from roofbench._readers.nsight.samples import nsight_source

CLOCK = "sm__cycles_elapsed.avg.per_second"
DURATION = "gpu__time_duration.sum"
PIPE = "sm__inst_executed_pipe_tensor.sum"
LAUNCH_COLUMNS = ["ID", "Process ID", "Host Name", "Kernel Name", "Device", "CC"]


def instructions(opcode, suffix=".sum", unit="sm"):
    return f"{unit}__sass_thread_inst_executed_op_{opcode}_pred_on{suffix}"


def tensor(suffix=".sum", **paths):
    return {f"sm__ops_path_tensor_{path}{suffix}": ("", value) for path, value in paths.items()}


def trio(letter, add, mul, fma, suffix=".sum"):
    counts = {"add": add, "mul": mul, "fma": fma}
    return {instructions(letter + kind, suffix): ("inst", count) for kind, count in counts.items()}


# 2 ms, 1,005,000 fp32 FLOPs and 66,048 bytes.
COUNTS = {
    "dram__bytes.sum": ("byte", "66,048"),
    "sm__cycles_elapsed.avg": ("cycle", "3,000,000.00"),
    CLOCK: ("cycle/nsecond", "1.50"),
    **trio("f", "2,000", "3,000", "500,000"),
}
# An A100 at its base clock: 15.1 TFLOP/s and 1555 GB/s.
RATES = {
    DURATION: ("us", "250.000000"),
    CLOCK: ("Ghz", "1.095000"),
    "device__attribute_display_name": ("", "NVIDIA A100-SXM4-40GB"),
    "dram__bytes.sum.per_second": ("Gbyte/s", "400.000000"),
    "dram__bytes.sum.peak_sustained": ("Kbyte/cycle", "1.280000"),
    "dram__cycles_elapsed.avg.per_second": ("Ghz", "1.215000"),
    instructions("ffma", ".sum.peak_sustained"): ("inst/cycle", "6912"),
    **trio("f", "100", "200", "350", ".sum.per_cycle_elapsed"),
}


def as_csv(rows, separator=","):
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if separator == "," else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    return text.getvalue()


def start(number, launch, cc):
    return [number, 77, "127.0.0.1", f"scale<float, {number}>", launch.get("Device", 0), launch.get("CC", cc)]


def long_rows(*launches, cc="8.0"):
    """A launch maps a metric, or a body item and a label, to a unit and a value."""
    header = [*LAUNCH_COLUMNS, "Body Item Label", "Metric Name", "Metric Unit", "Metric Value", "Rule Name"]
    return [header] + [
        [*start(number, launch, cc), *(metric if isinstance(metric, tuple) else ("", metric)), *cell]
        for number, launch in enumerate(launches)
        for metric, cell in launch.items()
        if metric not in LAUNCH_COLUMNS
    ]


def wide_rows(*launches, cc="8.0"):
    metrics = [metric for metric in launches[0] if metric not in LAUNCH_COLUMNS]
    return [
        [*LAUNCH_COLUMNS, *metrics],
        [""] * len(LAUNCH_COLUMNS) + [launches[0][metric][0] for metric in metrics],
        *([*start(n, one, cc), *(one[metric][1] for metric in metrics)] for n, one in enumerate(launches)),
    ]


@pytest.fixture(params=[long_rows, wide_rows])
def form(request):
    return request.param


@pytest.fixture
def read(tmp_path):
    def run(content, model=None):
        text = content if isinstance(content, str) else as_csv(content)
        path = tmp_path / "profile[1].csv"
        path.write_bytes(text.encode(errors="surrogateescape"))
        assert is_nsight(text)
        return nsight_source(path, "profile.csv", rb.load_model(model) if isinstance(model, str) else model)

    return run


def rows(source):
    return source.frame.collect().to_dicts()


def first(source):
    return rows(source)[0]


def test_counts(read, form):
    more = trio("d", 1, 2, 4) | trio("h", 1, 1, 10) | {"lts__t_bytes.sum": ("Mbyte", "2.50")}
    source = read(form(COUNTS | more | {"l1tex__t_bytes.sum": ("Kbyte", "7.25")}))
    assert rows(source) == [
        {
            "id": 0,
            "kernel": "scale<float, 0>",
            "device": "NVIDIA GPU of compute capability 8.0",
            "seconds": pytest.approx(2e-3),
            "fp64_flops": 11,
            "fp32_flops": 1_005_000,
            "fp16_vector_flops": 22,
            "l1_bytes": 7250,
            "l2_bytes": 2.5e6,
            "dram_bytes": 66_048,
            "flags": "",
        }
    ]
    assert (source.model, source.warnings) == (None, ())


def test_rates_and_own_peaks(read, form):
    half = trio("h", 1, 1, 1, ".sum.per_cycle_elapsed") | {
        instructions("hfma", ".sum.peak_sustained"): ("", 10)
    }
    caches = {
        "lts__lts2xbar_cycles_active.sum.per_second": ("Mhz", "500"),
        "lts__lts2xbar_cycles_active.sum.peak_sustained": ("", "160"),
        "lts__cycles_elapsed.avg.per_second": ("cycle/usecond", "1000"),
        "l1tex__lsu_writeback_active_mem_lgds.sum.per_second": ("Ghz", "2"),
    }
    source = read(form(RATES | half | caches))
    row, cycles = first(source), 1.095e9 * 250e-6
    assert (row["fp32_flops"], row["fp16_vector_flops"]) == pytest.approx((1000 * cycles, 8 * cycles))
    assert (row["l1_bytes"], row["l2_bytes"], row["dram_bytes"]) == pytest.approx((64e6, 4e6, 1e8))
    assert source.model.target == row["device"] == "NVIDIA A100-SXM4-40GB"
    assert dict(source.model.peak_compute) == pytest.approx(
        {"fp32": 6912 * 2 * 1.095e9, "fp16_vector": 40 * 1.095e9}
    )
    assert dict(source.model.peak_bandwidth) == pytest.approx({"l2": 5120e9, "dram": 1555.2e9})


def test_a_short_launch_with_an_odd_clock_does_not_move_the_peaks(read):
    short = RATES | {DURATION: ("us", "1.000000"), CLOCK: ("Ghz", "0.700000")}
    assert read(wide_rows(short, RATES)).model.peak_compute["fp32"] == pytest.approx(15.137e12, rel=2e-3)


def test_without_a_duration(read, form):
    row = first(read(form({metric: cell for metric, cell in RATES.items() if metric != DURATION})))
    assert list(row)[3:] == ["fp32_throughput", "dram_bandwidth", "flags"]
    assert (row["fp32_throughput"], row["dram_bandwidth"]) == pytest.approx((1095e9, 400e9))
    row = first(read(form({metric: cell for metric, cell in COUNTS.items() if metric != CLOCK})))
    assert list(row)[3:] == ["fp32_flops", "dram_bytes", "flags"]


def test_other_counters_of_the_same_things(read):
    launch = {metric.replace("sm__sass", "smsp__sass"): cell for metric, cell in COUNTS.items()}
    del launch["dram__bytes.sum"]
    launch |= {"dram__bytes_read.sum": ("byte", 100), "dram__bytes_write.sum": ("byte", 20)}
    launch |= {"lts__t_sectors.sum": ("sector", 10), instructions("ffma2"): ("inst", 5)}
    launch |= {instructions("fadd2"): ("", "n/a"), instructions("fadd"): ("inst", "2,000")}
    row = first(read(long_rows(launch)))
    assert (row["fp32_flops"], row["l2_bytes"], row["dram_bytes"]) == (1_005_020, 320, 120)


def test_display_labels(read):
    point, roof = "DRAM Achieved Value", "DRAM Roofline"
    path = "(Op:hgmma Src:bf16 Dst:fp32 Sparsity:off)"
    source = read(
        long_rows(
            {
                "Duration": ("ms", "2"),
                "SM Frequency": ("Ghz", "0.99"),
                "Memory Throughput": ("%", "46.36"),
                (point, "SM Frequency"): ("Ghz", "1"),
                (point, "DRAM Bandwidth"): ("Gbyte/s", "10"),
                (point, "Predicated-On DFMA Operations Per Cycle"): ("inst", "20"),
                (point, "Predicated-On DADD Thread Instructions Executed Per Cycle"): ("inst/cycle", "1"),
                (point, "Predicated-On DMUL Thread Instructions Executed Per Cycle"): ("inst/cycle", "2"),
                (point, "Predicated-On HFMA Operations Per Cycle"): ("inst", "40"),
                (point, "Predicated-On HADD Thread Instructions Executed Per Cycle"): ("inst", "6"),
                (point, "Predicated-On HMUL Thread Instructions Executed Per Cycle"): ("inst", "4"),
                "Predicated-On HMUL Thread Instructions Executed Per Cycle": ("inst/cycle", "2"),
                (f"{point} {path}", "Tensor Operations Per Cycle"): ("", "700"),
                (f"{roof} {path}", "Theoretical Tensor Operations"): ("", "4096"),
                (roof, "Theoretical Predicated-On DFMA Operations"): ("inst", "96"),
                (roof, "Theoretical DRAM Bytes Accessible"): ("byte/cycle", "32"),
                (roof, "DRAM Frequency"): ("Ghz", "8"),
                ("L2 Achieved Value", "L2 Cache Bandwidth"): ("Gbyte", "13.50"),
                "L1 Sectors (l1tex__t_sectors.sum)": ("sector", "8 (5; 3)"),
            }
        )
    )
    expected = {"fp64_flops": 46e6, "fp16_vector_flops": 100e6, "bf16_flops": 1400e6}
    expected |= {"l1_bytes": 256, "l2_bytes": 27e6, "dram_bytes": 20e6}
    assert {column: first(source)[column] for column in expected} == pytest.approx(expected)
    assert dict(source.model.peak_compute) == pytest.approx({"fp64": 96e9, "bf16": 4096e9})


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (
            {
                "src_fp16_dst_fp32": 80,
                "src_fp16_dst_fp32_sparsity_off": 80,
                "src_fp16_dst_fp32_sparsity_on": 0,
            }
            | {"src_fp16_dst_fp16_sparsity_off": 8, "src_fp64": 3, "src_tf32_dst_fp32": 5, "src_int4": 0},
            {"fp16": 88, "fp64_matrix": 3, "tf32": 5},
        ),
        (
            {"src_fp16": 70, "op_hgmma_src_fp16": 40, "op_hgmma_src_fp16_sparsity_off": 40}
            | {"op_hmma_src_fp16": 30, "op_hmma_src_fp16_dst_fp32_sparsity_off": 30},
            {"fp16": 70},
        ),
        ({"op_hgmma_src_fp16_sparsity_off": 40, "op_hmma_src_fp16_dst_fp32": 30}, {"fp16": 70}),
        ({"src_bf16_dst_fp32": 90, "op_hmma_src_bf16_dst_fp32": 10}, {"bf16": 90}),
        ({"src_fp16_bf16_tf32_dst_fp32": 6, "src_fp16_dst_fp16": 1, "src_int4": 9}, {"fp16": 7, "int4": 9}),
        (
            {"src_fp4_fp6_fp8_dst_fp32": 12, "src_fp4_fp6_fp8_dst_fp32_realtime": 12}
            | {"op_utcqmma_src_fp4_fp6_fp8_dst_fp32_sparsity_off": 12, "src_tf32_dst_fp32": "n/a"},
            {"fp8": 12},
        ),
    ],
)
def test_overlapping_tensor_counters_count_once(read, form, paths, expected):
    source = read(form(COUNTS | tensor(**paths) | {PIPE: ("inst", 4)}))
    found = {column[:-6]: value for column, value in first(source).items() if column.endswith("_flops")}
    assert found == {"fp32": 1_005_000} | expected
    assert (first(source)["flags"], source.warnings) == ("", ())


@pytest.mark.parametrize("left_out", ["src_int8", "src_int8_sparsity_on", "src_int8_sparsity_off"])
def test_sparse_work_is_counted_without_its_zeros(read, left_out):
    paths = {"src_int8": 100, "src_int8_sparsity_on": 60, "src_int8_sparsity_off": 40}
    del paths[left_out]
    row = first(read(long_rows(COUNTS | tensor(**paths))))
    assert (row["int8_flops"], row["flags"]) == (70, "tensor_sparse")


def test_a_type_that_no_preset_has(read):
    launch = RATES | tensor(src_int4=9, src_int1=0) | tensor(".sum.peak_sustained", src_int4=8, src_int1=8)
    source = read(wide_rows(launch))
    assert (list(source.model.peak_compute), source.warnings) == (["fp32", "int4"], ())
    assert "no roof for int4" in read(wide_rows(launch), "a100-40gb").warnings[0]


def test_tensor_peaks_are_dense_and_for_the_accumulators_in_use(read):
    def paths(suffix, in_fp16, in_fp32, sparse, bf16):
        return tensor(
            suffix,
            src_fp16_dst_fp16_sparsity_off=in_fp16,
            src_fp16_dst_fp32_sparsity_off=in_fp32,
            src_fp16_dst_fp32_sparsity_on=sparse,
            src_bf16_dst_fp32=bf16,
        )

    launch = (
        RATES | paths(".sum.per_cycle_elapsed", 0, 9, 0, 0) | paths(".sum.peak_sustained", 200, 100, 200, 200)
    )
    peaks = read(wide_rows(launch)).model.peak_compute
    assert (peaks["fp16"], peaks["bf16"]) == pytest.approx((109.5e9, 109.5e9))


@pytest.mark.parametrize(
    "sign",
    [
        PIPE,
        "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
        "SM: Pipe Tensor Cycles Active",
    ],
)
@pytest.mark.parametrize("some_paths", [{}, tensor(src_fp16_dst_fp32=0)])
def test_uncounted_tensor_work_is_flagged(read, sign, some_paths):
    unit = "inst" if sign == PIPE else "%"
    source = read(long_rows(*(COUNTS | some_paths | {sign: (unit, value)} for value in (0, 64))))
    assert [row["flags"] for row in rows(source)] == ["", "tensor_uncounted"]
    (doubt,) = source.warnings
    assert "tensor cores in 1 of 2 launches" in doubt
    assert "ncu --set roofline" in doubt


def test_a_picture_says_that_tensor_work_is_missing(tmp_path):
    path, page = tmp_path / "profile.csv", tmp_path / "page.html"
    path.write_text(as_csv(long_rows(*(COUNTS | {PIPE: ("inst", value)} for value in (0, 64)))))
    with pytest.warns(rb.InputWarning):
        result = rb.classify_table(path, "a100-40gb")
    (note,) = rb.plot("a100-40gb", result, output=page).texts
    assert note.get_text().startswith("Work on tensor cores is not counted in 1 of 2 launches")
    assert page.read_text().count('["Flags","tensor_uncounted"]') == 1


def test_a_busy_pipe_is_no_doubt_when_every_precision_is_counted(read):
    paths = tensor(src_fp16=0, src_bf16_dst_fp32=0, src_tf32_dst_fp32=0, src_int8=0, src_fp64=0)
    launch = COUNTS | paths | {PIPE: ("inst", 64)}
    assert first(read(long_rows(launch, cc="8.0")))["flags"] == ""
    assert first(read(long_rows(launch, cc="9.0")))["flags"] == "tensor_uncounted"


@pytest.mark.parametrize(
    ("cc", "model", "flops", "doubt"),
    [
        ("7.0", None, 5120, None),
        ("", "v100-sxm", 5120, "only if"),
        ("", "a100-40gb", None, "tensor_uncounted"),
    ],
)
def test_tensor_instructions_are_flops_on_a_v100_alone(read, cc, model, flops, doubt):
    source = read(long_rows(COUNTS | {PIPE: ("inst", 10)}, cc=cc), model)
    assert first(source).get("fp16_flops") == flops
    assert [doubt in text for text in source.warnings] == ([True] if doubt else [])


@pytest.mark.parametrize("bad", ["nan", "n/a", "", "-5", "inf", "#VALUE!", "1,2,3"])
def test_an_unreadable_value_never_gives_a_smaller_number(read, form, bad):
    good = COUNTS | tensor(src_fp16_dst_fp16=1, src_fp16_dst_fp32=1)
    columns = {instructions("fmul"): "fp32_flops", "dram__bytes.sum": "dram_bytes", CLOCK: "seconds"}
    columns["sm__ops_path_tensor_src_fp16_dst_fp32.sum"] = "fp16_flops"
    source = read(form(good, *(good | {metric: (good[metric][0], bad)} for metric in columns)))
    unreadable = [[name for name, value in row.items() if value != value] for row in rows(source)]
    assert unreadable == [[], *([column] for column in columns.values())]
    assert "fp32_flops in 1 of 5 launches" in source.warnings[0]


def test_a_file_cut_anywhere_gives_no_wrong_number(read, form):
    text = as_csv(form(COUNTS, COUNTS))
    whole = first(read(text))
    for end in range(len(text) - 150, len(text), 7):
        try:
            last = rows(read(text[:end]))[-1]
        except rb.InputError:
            continue
        for column in ("seconds", "fp32_flops", "dram_bytes"):
            assert last[column] == whole[column] or math.isnan(last[column])


def test_a_precision_with_a_counter_left_out(read):
    source = read(long_rows(*(COUNTS | {instructions("dfma"): ("inst", count)} for count in (0, 5))))
    idle, busy = (row["fp64_flops"] for row in rows(source))
    assert idle is None
    assert math.isnan(busy)
    assert instructions("dadd") in source.warnings[0]


def test_rounding_by_scaled_units_is_flagged(read):
    source = read(
        wide_rows(*(RATES | {DURATION: ("s", time)} for time in ("49.949995", "0.000102", "0.000002")))
    )
    assert [row["flags"] for row in rows(source)] == ["", "", "rounded"]
    assert "--print-units base" in source.warnings[0]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("a100-40gb", None),
        (rb.RooflineModel("measured", {"fp32": 14e12}, {"dram": 1.3e12}), None),
        ("a100-80gb-sxm", "names differ"),
        ("h100-sxm", "names differ"),
        ("mi300x", "not an NVIDIA GPU"),
        (rb.presets.cpu_avx2(3, 8, 50), "not an NVIDIA GPU"),
        (
            rb.RooflineModel("mine", {"fp32": 14e12}, {"dram": 9e11}),
            "dram peak is 900 GB/s, the file's 1.555 TB/s",
        ),
    ],
)
def test_a_model_for_another_device(read, form, model, reason):
    assert [reason in doubt for doubt in read(form(RATES), model).warnings] == ([True] if reason else [])


@pytest.mark.parametrize(
    ("name", "matching"),
    [
        ("Tesla V100-SXM2-16GB", ["v100-sxm"]),
        ("NVIDIA A100-SXM4-80GB", ["a100-80gb-sxm"]),
        ("NVIDIA A100-PCIE-40GB", ["a100-40gb"]),
        ("NVIDIA H100 80GB HBM3", ["h100-sxm"]),
        ("NVIDIA H100 PCIe", ["h100-pcie"]),
        ("NVIDIA H200", ["h200-sxm"]),
        ("NVIDIA L40S", ["l40s"]),
        ("NVIDIA L40", []),
        ("NVIDIA GeForce RTX 4090", ["rtx-4090"]),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", []),
        ("NVIDIA GeForce RTX 3090 Ti", []),
    ],
)
def test_device_names_match_their_presets_alone(name, matching):
    presets = {preset: rb.load_model(preset) for preset in rb.presets.names()}
    assert [
        key for key, model in presets.items() if not mismatch(model, Device(name, None), None)
    ] == matching


def test_every_preset_is_checked_by_compute_capability(read):
    assert "capability is 9.0, the file's 8.0" in read(long_rows(COUNTS), "h200-sxm").warnings[0]
    assert all(mismatch(rb.load_model(preset), Device(None, 6.1), None) for preset in rb.presets.names())


def test_several_devices(read, form):
    source = read(form(RATES, RATES | {"Device": 1}))
    assert [row["device"][-2:] + row["flags"] for row in rows(source)] == ["#0", "#1"]
    assert "2 devices" in source.warnings[0]

    other = {"Device": 1, "CC": "7.5", "device__attribute_display_name": ("", "Tesla T4")}
    other[instructions("ffma", ".sum.peak_sustained")] = ("inst/cycle", "2560")
    source = read(form(RATES | other, RATES, RATES))
    assert [row["flags"] for row in rows(source)] == ["other_device", "", ""]
    assert source.model == read(form(RATES)).model


@pytest.mark.parametrize("cell", ["", "nan", "inf", "#N/A"])
def test_a_damaged_capability_is_not_another_device(read, form, cell):
    assert rows(read(form(COUNTS | {"CC": cell}, COUNTS))) == rows(read(form(COUNTS, COUNTS)))


def with_decimal_commas(table):
    def swapped(cell):
        return (
            cell.translate(str.maketrans(",.", ".,"))
            if isinstance(cell, str) and cell[:1].isdigit()
            else cell
        )

    return [[swapped(cell) for cell in row] for row in table]


RESAVES = {
    "bom and crlf": lambda table: "\ufeff" + as_csv(table).replace("\n", "\r\n"),
    "empty rows": lambda table: "\n" + as_csv(table).replace("\n", "\n\n,,,\n"),
    "semicolons": lambda table: as_csv(with_decimal_commas(table), ";"),
    "german locale": lambda table: as_csv(with_decimal_commas(table)),
    "tabs": lambda table: as_csv(table, "\t"),
    "program output": lambda table: 'a 3" disk, caf\udce9\r50%\n' * 151 + as_csv(table) + "done, 42\n42\n",
    "columns deleted": lambda table: as_csv([row[:1] + row[3:] for row in table]),
    "index column": lambda table: as_csv([[number or "", *row] for number, row in enumerate(table)]),
    "a section's table": lambda table: as_csv([*table, ["GPU ID", "GPU Name"], [0, "Quadro", 0, "0-15", 0]]),
}


@pytest.mark.parametrize("resave", RESAVES)
def test_a_resaved_export_reads_the_same(read, form, resave):
    table = form(COUNTS, COUNTS | {"dram__bytes.sum": ("byte", "1,234,567")})
    assert rows(read(RESAVES[resave](table))) == rows(read(table))


def test_joined_exports_keep_their_launches_and_units(read, form):
    text = as_csv(form(RATES)) + "==PROF== Disconnected\n" + as_csv(form(RATES | {DURATION: ("ms", "3")}))
    assert [row["seconds"] for row in rows(read(text))] == pytest.approx([250e-6, 3e-3])


def test_rows_in_any_order(read):
    header, *body = long_rows(COUNTS, COUNTS | {"dram__bytes.sum": ("byte", 5)})
    assert rows(read([header, *sorted(body, key=lambda row: row[7])])) == rows(read([header, *body]))


def without(prefix):
    return {metric: cell for metric, cell in COUNTS.items() if not metric.startswith(prefix)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (long_rows(without("dram")), r"(?s)for bytes .*ncu --set roofline --csv"),
        (wide_rows(without("sm__sass")), r"(?s)for FLOPs .*ncu --set roofline --csv"),
        (
            long_rows(without(instructions("fadd"))),
            r"FLOPs \(sm__sass_thread_inst_executed_op_fadd_pred_on.sum\)",
        ),
        (wide_rows({"sm__warps_active.avg": ("warp", 3)}), "FLOPs .* and bytes"),
        (long_rows(), "no kernel launches"),
        (wide_rows(COUNTS)[::2], "row of units"),
        (long_rows(COUNTS | {"dram__bytes.sum": ("Gibit", 1)}), "unknown unit 'Gibit'"),
        (long_rows(RATES | {DURATION: ("", 1)}), "lost the unit"),
        (long_rows(COUNTS) + wide_rows(COUNTS), "different columns"),
        ([row[1:] for row in long_rows(COUNTS)], "lost its column 'ID'"),
        ([*long_rows(COUNTS), ["x", *long_rows(COUNTS)[1][1:]]], "belong to no launch"),
        (
            as_csv(long_rows(trio("f", 1, 1, 1) | {"dram__bytes.sum": ("byte", "66.048")}), ";"),
            "'66.048' has",
        ),
        (
            [["Kernel Name", "Invocations", "Metric Name", "Metric Unit", "Average"]],
            "without --print-summary",
        ),
        ("==WARNING== No kernels were profiled.\n", "No kernels were profiled"),
        (as_csv(long_rows(COUNTS)) + 'a 3" disk\n', "mixed with other output"),
        ("NVR\0\1\2", "ncu --import"),
        ("==PROF== Connected to process 7\n==ERROR== ERR_NVGPUCTRPERM\n", "no CSV table .*ERR_NVGPUCTRPERM"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_errors_name_the_cause(read, content, message):
    with pytest.raises(rb.InputError, match=message):
        read(content)


def test_ordinary_tables_are_not_taken_for_exports(read):
    own_output = read(long_rows(COUNTS)).frame.collect().write_csv()
    borrowing = "ID,Kernel Name,flops,bytes,sm__throughput.avg\n0,a,1,2,3\n"
    for head in ["", own_output, borrowing, '{"Kernel Name": "x"}\n']:
        assert not is_nsight(head)


def test_many_launches_keep_their_order(read, form):
    count = 3000
    source = read(form(*(COUNTS | {"dram__bytes.sum": ("byte", f"{n:,}")} for n in range(count))))
    frame = source.frame.collect()
    assert frame["id"].to_list() == frame["dram_bytes"].to_list() == list(range(count))
    assert frame.schema["kernel"] == pl.String


def test_classify_places_each_launch_under_its_own_roof(cli, tmp_path):
    def launch(bf16, dram="400.000000"):
        paths = tensor(".sum.per_cycle_elapsed", src_bf16_dst_fp32_sparsity_off=bf16)
        paths |= tensor(".sum.peak_sustained", src_bf16_dst_fp32_sparsity_off=221_184)
        return RATES | paths | {"dram__bytes.sum.per_second": ("Gbyte/s", dram)}

    profile, output = tmp_path / "profile.csv", tmp_path / "out.csv"
    profile.write_text(as_csv(wide_rows(launch(110_592), launch(0), launch("nan"), launch(0, "n/a"))))
    outcome = cli("classify", profile, "-o", output)
    assert outcome.status == 0
    assert "profile.csv: metrics are missing" in outcome.stderr
    result = pl.read_csv(output)
    assert result["bound"].to_list() == ["compute", "memory", "invalid", "invalid"]
    assert result["efficiency"][:2].to_list() == pytest.approx([0.5, 400 / 1555.2])


def test_a_geforce_product_that_sums_in_fp32_gets_its_own_roof(tmp_path, form):
    work = tensor(src_fp16_dst_fp32=165.2e9, src_fp16_dst_fp16=0)
    launch = {DURATION: ("ms", 2), "dram__bytes.sum": ("byte", 1000), **trio("f", 0, 0, 0), **work}
    (path := tmp_path / "ada.csv").write_text(as_csv(form(launch, cc="8.9")))
    row = rb.classify_table(path, "rtx-4090").rows.collect().row(0, named=True)
    assert row["efficiency"] == pytest.approx(0.5)
