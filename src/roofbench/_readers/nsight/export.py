"""Either form of an export, as a table of launches and a table of their metrics' cells."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.files import file_errors
from roofbench._base.streaming import error_cause
from roofbench._readers.nsight.header import Header, find_header
from roofbench._readers.nsight.names import Metric, metric_labelled, metric_named

_LAUNCH_COLUMNS = {
    "id": "id",
    "process id": "process",
    "host name": "host",
    "kernel name": "kernel",
    "device": "device_index",
    "cc": "capability",
    "device__attribute_display_name": "device_name",
    "device__attribute_compute_capability_major": "major",
    "device__attribute_compute_capability_minor": "minor",
}
_LONG_COLUMNS = {
    "metric name": "label",
    "body item label": "item",
    "metric unit": "unit",
    "metric value": "cell",
}
# The long form has these attributes in rows, and not in columns.
_ATTRIBUTES = {column: short for column, short in _LAUNCH_COLUMNS.items() if "__" in column}


class Export(NamedTuple):
    launches: pl.DataFrame
    """id, kernel, host, device_index, device_name, capability, and part, which counts joined exports."""
    cells: pl.DataFrame
    """launch (a row of `launches`), kind (an index into `kinds`) and cell."""
    kinds: list[tuple[Metric, str]]
    """Each with its unit."""
    separator: str


def read_export(path: Path, name: str) -> Export:
    with file_errors("read", name):
        header = find_header(path, name)
        metrics = {column: column for column in header.columns if metric_named(column)}
        try:
            rows = _rows(path, name, header, _LAUNCH_COLUMNS | (_LONG_COLUMNS if header.is_long else metrics))
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"{name} is an Nsight Compute export that is cut short or mixed with other output "
                f"(ncu --log-file keeps them apart): {error_cause(error):.200}"
            ) from error
    launches, cells, kinds = _long(rows, name) if header.is_long else _wide(rows, list(metrics), name)
    capability = pl.coalesce("capability", pl.format("{}.{}", "major", "minor"))
    described = launches.select(
        "id",
        "part",
        pl.col("kernel", "host", "device_index", "device_name").cast(pl.String),
        capability=capability.str.replace(",", ".").str.extract(r"^([0-9]+(\.[0-9])?)0*$").cast(pl.Float64),
    ).with_columns(
        # A damaged cell does not make a new device.
        pl.col("device_name", "capability")
        .forward_fill()
        .backward_fill()
        .over("part", "host", "device_index")
    )
    return Export(described, cells, kinds, header.separator)


def _rows(path: Path, name: str, header: Header, wanted: dict[str, str]) -> pl.DataFrame:
    """The wanted columns, as text under their short names; those that the file lacks are null."""
    places = {
        short: header.columns.index(column) for column, short in wanted.items() if column in header.columns
    }
    cells = pl.scan_csv(
        path.absolute(),
        glob=False,
        skip_lines=header.lines_above,
        separator=header.separator,
        infer_schema=False,
        truncate_ragged_lines=True,
        encoding="utf8-lossy",
    )
    text = {short: pl.nth(place).str.strip_chars().replace("", None) for short, place in places.items()}
    rows = (
        cells.select(**text)
        # A kernel's name can take kilobytes, and the long form repeats it for every metric.
        .with_columns(pl.col("kernel").cast(pl.Categorical))
        .with_columns(
            pl.lit(None, pl.String).alias(short) for short in wanted.values() if short not in places
        )
        .collect(engine="streaming")
    )
    is_header = rows["id"].str.strip_chars('\ufeff"').str.to_lowercase().eq_missing("id")
    repeats = rows.filter(is_header)
    for short, place in places.items():
        if (
            short != "id"
            and repeats[short].cast(pl.String).str.to_lowercase().ne_missing(header.columns[place]).any()
        ):
            raise InputError(
                f"{name} joins Nsight Compute exports with different columns; give each as a file"
            )
    number = pl.col("id").str.replace_all(r"[.,]0$|[.,\s]", "").cast(pl.Int64, strict=False)
    # The program's output can follow the table, and some sections put tables of their own inside it.
    has_process = pl.col("process").str.contains(r"^\d[\d,.\s]*$") if "process" in places else True
    is_launch = (number.is_not_null() & pl.col("kernel").is_not_null() & has_process).fill_null(False)
    return rows.with_columns(id=number, is_launch=is_launch, part=is_header.cum_sum()).filter(~is_header)


def _long(rows: pl.DataFrame, name: str) -> tuple[pl.DataFrame, pl.DataFrame, list[tuple[Metric, str]]]:
    naming = ["label", "item", "unit"]
    rows = rows.with_columns(pl.col(naming).fill_null(""))
    names = rows.select(naming).unique(maintain_order=True).rows()
    useful = {row: metric for row in names if (metric := metric_labelled(*row))}
    kinds = pl.DataFrame(list(useful), dict.fromkeys(naming, pl.String), orient="row")
    rows = rows.join(kinds.with_row_index("kind"), on=naming, how="left", maintain_order="left")
    _check_owned(rows.filter(pl.col("kind").is_not_null()), name)

    key = ["part", "host", "process", "id"]
    rows = rows.filter("is_launch")
    launches = rows.select(*key, "kernel", "device_index", "capability").unique(
        key, keep="first", maintain_order=True
    )
    rows = rows.select(*key, "label", "kind", "cell").join(
        launches.select(key).with_row_index("launch"), on=key, nulls_equal=True
    )
    for attribute, short in _ATTRIBUTES.items():
        given = rows.filter(pl.col("label") == attribute).sort("launch")
        column = pl.repeat(None, len(launches), dtype=pl.String, eager=True)
        launches = launches.with_columns(_scattered(column, given).alias(short))
    cells = rows.select("launch", "kind", "cell").drop_nulls("kind")
    return launches, cells, [(metric, unit) for (_, _, unit), metric in useful.items()]


def _scattered(column: pl.Series, given: pl.DataFrame) -> pl.Series:
    once = given.unique("launch", maintain_order=True)
    return column.scatter(once["launch"], once["cell"]) if len(once) else column


def _wide(
    rows: pl.DataFrame, columns: list[str], name: str
) -> tuple[pl.DataFrame, pl.DataFrame, list[tuple[Metric, str]]]:
    has_cells = pl.any_horizontal(False, *(pl.col(column).is_not_null() for column in columns))
    _check_owned(rows.filter(has_cells, pl.col("kernel").is_not_null() | pl.col("id").is_not_null()), name)
    launches = rows.filter("is_launch").with_row_index("launch")
    has_words = pl.any_horizontal(False, *(pl.col(column).str.contains("^[A-Za-z%]") for column in columns))
    unit_rows = rows.filter(pl.col("kernel").is_null()).filter(has_words)

    kinds: dict[tuple[Metric, str], int] = {}
    cells = [pl.DataFrame(schema={"launch": launches["launch"].dtype, "kind": pl.UInt32, "cell": pl.String})]
    for (part,), members in launches.partition_by("part", as_dict=True).items() if columns else ():
        units = unit_rows.filter(part=part)
        if len(units) != 1:
            raise InputError(
                f"{name} needs one row of units under its header, as ncu wrote it; it has {len(units)}"
            )
        for column in columns:
            metric = metric_named(column)
            assert metric is not None
            kind = kinds.setdefault((metric, units[column][0] or ""), len(kinds))
            cells.append(members.select("launch", kind=pl.lit(kind, pl.UInt32), cell=pl.col(column)))
    return launches, pl.concat(cells), list(kinds)


def _check_owned(rows_with_metrics: pl.DataFrame, name: str) -> None:
    strays = rows_with_metrics.filter(is_launch=False)
    if len(strays):
        number, process, kernel = strays.select("id", "process", "kernel").row(0)
        raise InputError(
            f"{name} has metrics that belong to no launch, in a row with "
            f"ID {number}, Process ID {process!r:.20} and Kernel Name {kernel!r:.80}"
        )
