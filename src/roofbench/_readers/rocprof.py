"""rocprofiler-compute's pmc_perf.csv, as one sample for each dispatch. docs/profilers.md has the formulas."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.inputs import InputFile
from roofbench._readers.saved import typed_rows
from roofbench._readers.source import Request, Source
from roofbench._readers.tables import delimited
from roofbench._roofline.labels import MATRIX_FP32, VECTOR_FP16
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.rocprof import rocprof_model

COUNTERS_FILE, _CEILINGS_FILE = "pmc_perf.csv", "roofline.csv"
_HEADER = re.compile(r"(?im)^(?=.*\bKernel[ _]?Name\b).*\b(?:SQ|TCC|TCP|GRBM)_[A-Z]")
_LANES, _MATRIX_OPERATIONS, _LDS_BYTES_A_CYCLE = 64, 512, 4 * 32
_Weights = Mapping[str, int]
_WORK: dict[str, _Weights] = {
    label: {
        f"SQ_INSTS_VALU_{kind}_{form}": _LANES * (1 + (kind == "FMA"))
        for kind in ("ADD", "MUL", "TRANS", "FMA")
    }
    for label, form in (("fp64", "F64"), ("fp32", "F32"), (VECTOR_FP16, "F16"))
} | {
    label: {f"SQ_INSTS_VALU_MFMA_MOPS_{form}": _MATRIX_OPERATIONS}
    for label, form in {
        "fp64_matrix": "F64",
        MATRIX_FP32: "F32",
        "fp16": "F16",
        "bf16": "BF16",
        "fp8": "F8",
        "int8": "I8",
    }.items()
}
_REQUESTS = ("READ", "WRITE", "ATOMIC_WITH_RET", "ATOMIC_WITHOUT_RET")


def _to_memory(prefix: str) -> _Weights:
    """A read is of 64 bytes and a write of 32, unless it is among those that have the other size."""
    sizes = {"RDREQ": 64, "RDREQ_32B": -32, "WRREQ": 32, "WRREQ_64B": 32}
    return {f"{prefix}_{request}_sum": size for request, size in sizes.items()}


# The first way to count a level for which the file has every counter is taken.
_TRAFFIC: list[tuple[str, _Weights]] = [
    ("lds", {"SQ_LDS_IDX_ACTIVE": _LDS_BYTES_A_CYCLE, "SQ_LDS_BANK_CONFLICT": -_LDS_BYTES_A_CYCLE}),
    ("l1", {"TCP_TOTAL_CACHE_ACCESSES_sum": 64}),
    ("l2", {f"TCP_TCC_{request}_REQ_sum": 64 for request in _REQUESTS}),
    ("dram", {**_to_memory("TCC_EA0"), "TCC_BUBBLE_sum": 64}),
    ("dram", _to_memory("TCC_EA")),
]
_TIMES = (("Start_Timestamp", "End_Timestamp"), ("BeginNs", "EndNs"))
_NAMES, _IDS = ("Kernel_Name", "KernelName"), ("Dispatch_ID", "Index")
_COLLECT = "collect them with `rocprof-compute profile --roof-only`"


def recognise(file: InputFile) -> bool:
    return any(word in file.head_text for word in ("SQ_", "TCC_", "sq_", "tcc_")) and bool(
        _HEADER.search(file.head_text)
    )


def _sum(weights: _Weights) -> pl.Expr:
    return pl.sum_horizontal(
        (weight * pl.col(counter) for counter, weight in weights.items()), ignore_nulls=False
    )


def _dispatches(file: InputFile, request: Request) -> pl.DataFrame:
    table = delimited.read(file, request._replace(column_names=_NAMES))
    counters = [
        counter for weights in (*_WORK.values(), *(way for _, way in _TRAFFIC)) for counter in weights
    ]
    kinds: dict[str, type] = dict.fromkeys(counters, float)
    kinds |= dict.fromkeys([*_NAMES, *_IDS, *(name for pair in _TIMES for name in pair)], str)
    if table.text and (ragged := table.text.surveyed().ragged):
        texts = table.frame.select(pl.nth(1)).collect().to_series()
        if short := [row for row in ragged.short_rows if row < len(texts) and texts[row]]:
            raise InputError(
                f"{file.name}: row {short[0] + table.first_row:,} has fewer cells than the header"
            )
    is_dispatch = pl.any_horizontal(pl.col(f"^({'|'.join(_IDS)})$").str.contains(r"^\d"))
    return typed_rows(table, kinds, is_dispatch)


def _whole_number(text: pl.Expr) -> pl.Expr:
    """A spreadsheet may have grouped the digits, or added zeros after a point."""
    is_grouped = text.str.contains(r"^\d{1,3}(\D\d{3}){2,}$")
    digits = (
        pl.when(is_grouped).then(text.str.replace_all(r"\D", "")).otherwise(text.str.replace(r"[.,]0*$", ""))
    )
    return digits.cast(pl.Int64, strict=False)


def _seconds(rows: pl.DataFrame) -> pl.Expr:
    """A timestamp has more digits than a float does."""
    for pair in _TIMES:
        if set(pair) <= set(rows.columns):
            start, end = (_whole_number(pl.col(name)) for name in pair)
            return pl.when(end > start).then((end - start) / 1e9)
    return pl.lit(None, pl.Float64)


def _warnings(rows: pl.DataFrame, samples: pl.DataFrame, model: RooflineModel | None) -> Iterator[str]:
    for label, weights in _WORK.items():
        if 0 < len(lacking := weights.keys() - rows.columns) < len(weights):
            yield f"{label} cannot be counted without {', '.join(sorted(lacking))}"
    if untimed := samples["seconds"].null_count():
        yield f"{untimed:,} of the dispatches lack two whole timestamps, and so have no time"
    if model and model.metadata.get("preset") == "mi250x":
        yield "a dispatch runs on one die, and mi250x is both; use mi250x-die"


def read(file: InputFile, request: Request) -> Source:
    ceilings = None if file.given == "-" else Path(file.given).with_name(_CEILINGS_FILE)
    own = rocprof_model(ceilings) if ceilings and ceilings.is_file() and request.model is None else None
    rows, model = _dispatches(file, request), request.model or own
    work = {label: _sum(weights) for label, weights in _WORK.items() if weights.keys() <= set(rows.columns)}
    moved = {level: _sum(weights) for level, weights in _TRAFFIC[::-1] if weights.keys() <= set(rows.columns)}
    if not (work and moved and len(rows)):
        lacking = (
            "dispatches"
            if not len(rows)
            else "the counters for traffic"
            if work
            else "the counters for FLOPs"
        )
        raise InputError(f"{file.name} is rocprofiler-compute's output without {lacking}; {_COLLECT}")
    if MATRIX_FP32 in work and model and MATRIX_FP32 not in model.peak_compute:
        work["fp32"] = work.get("fp32", 0) + work.pop(MATRIX_FP32)
    counts = rows.select(
        *(each.alias(f"{label}_flops") for label, each in work.items()),
        *(each.alias(f"{level}_bytes") for level, each in reversed(moved.items())),
    )
    # A precision or a level that no dispatch uses needs no ceiling.
    used = [
        each
        for each in counts.get_columns()
        if each.sum() or each.null_count() or each.name in ("fp32_flops", "dram_bytes")
    ]
    samples = rows.select(
        pl.col(next(name for name in _IDS if name in rows.columns)).alias("id"),
        pl.col(next(name for name in _NAMES if name in rows.columns)).alias("kernel"),
        pl.sum_horizontal(work.values(), ignore_nulls=False).alias("flops"),
        *used,
        _seconds(rows).alias("seconds"),
    )
    notes = [
        "Read as rocprofiler-compute's counters, which come from several runs.",
        "FLOPs assume full wavefronts, and packed instructions count as single ones.",
    ]
    notes += ["On MI300, the bytes of L2 can be a quarter too few."] * ("TCC_BUBBLE_sum" in rows.columns)
    warnings = tuple(f"{file.name}: {warning}" for warning in _warnings(rows, samples, model))
    return Source(file.name, samples.lazy(), own, notes=tuple(notes), warnings=warnings)
