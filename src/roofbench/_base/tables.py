"""Writing a table as CSV, Parquet, JSON or JSON Lines, a batch at a time. docs/formats.md has the rules."""

from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from roofbench._base.documents import json_line, json_stream
from roofbench._base.files import StrPath, atomic_output, syncing_meanwhile
from roofbench._base.options import TABLE_FORMATS, output_format
from roofbench._base.streaming import write_parquet

_JSON_ROWS_AT_ONCE = 20_000
_FORMULA_START = r"(?:\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"(?i)^\s*[+-](?:[\d.,]*(?:e[+-]?\d+)?%?|inf|infinity|nan)\s*$"


def write_table(batches: Iterator[pl.DataFrame], path: StrPath, *, kind: str) -> None:
    """The file appears whole or not at all. There is at least one batch; `kind` names a .json document."""
    form = output_format(path, TABLE_FORMATS)
    # Polars gets an open file: given a path, it may create the file after a failed query has returned.
    with atomic_output(path) as scratch, scratch.open("wb") as file, syncing_meanwhile(file):
        if form == "parquet":
            write_parquet(batches, file)
        elif form == "csv":
            for index, batch in enumerate(batches):
                _for_spreadsheets(batch).write_csv(file, include_header=index == 0)
        elif form == "json":
            file.writelines(part.encode() for part in json_table(batches, kind, {}))
        else:
            file.writelines(f"{rows}\n".encode() for rows in _json_rows(batches, "\n"))


def json_table(batches: Iterable[pl.DataFrame], kind: str, content: Mapping[str, object]) -> Iterator[str]:
    """The pieces of a document that has `content` and then "rows", a row to a line."""
    return json_stream(kind, content, "rows", _json_rows(batches, ",\n"))


def _json_rows(batches: Iterable[pl.DataFrame], separator: str) -> Iterator[str]:
    for batch in batches:
        # Columns go by position, here and below, because pl.col takes a name such as "*" for a pattern.
        columns = enumerate(batch.schema.items())
        row = _json_object({name: _json_text(pl.nth(index), dtype) for index, (name, dtype) in columns})
        for rows in batch.iter_slices(_JSON_ROWS_AT_ONCE):
            yield rows.select(row.str.join(separator)).item()


def _json_object(members: Mapping[str, pl.Expr]) -> pl.Expr:
    pieces = [pl.lit("{")]
    for index, (name, text) in enumerate(members.items()):
        pieces += [pl.lit(f"{',' if index else ''}{json_line(name)}:"), text]
    return pl.concat_str(*pieces, pl.lit("}"))


def _json_text(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Each value as JSON. Polars' own writer would turn an infinity into null."""
    text: pl.Expr
    if dtype.is_float():
        text = (
            pl.when(value.is_finite())
            .then(value.cast(pl.String))
            .when(value.is_infinite())
            .then(pl.when(value > 0).then(pl.lit('"Infinity"')).otherwise(pl.lit('"-Infinity"')))
        )
    elif isinstance(dtype, pl.Struct):
        numbered = value.struct.rename_fields([str(index) for index in range(len(dtype.fields))]).struct
        fields = enumerate(pl.Schema(dtype.to_schema()).items())
        members = {name: _json_text(numbered.field(str(index)), inner) for index, (name, inner) in fields}
        text = pl.when(value.is_not_null()).then(_json_object(members))
    elif isinstance(dtype, pl.List | pl.Array):
        inner = pl.Schema({"item": dtype.inner})["item"]
        items = value.cast(pl.List(inner)).list.eval(_json_text(pl.element(), inner))
        text = "[" + items.list.join(",") + "]"
    else:
        scalar = value.bin.encode("hex") if dtype == pl.Binary else value
        text = pl.struct(v=scalar).struct.json_encode().str.slice(len('{"v":')).str.head(-1)
    return text.fill_null("null")


def _for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    """Gives every column a type that CSV can hold, and keeps text from running as a formula."""
    schema = frame.schema
    names = (
        pl.DataFrame({"name": schema.names()}, {"name": pl.String})
        .select(_escape_formulas(pl.nth(0)))
        .to_series()
    )
    cells = (_csv_cell(pl.nth(index), dtype) for index, dtype in enumerate(schema.dtypes()))
    return frame.select(cell.alias(name) for cell, name in zip(cells, names, strict=True))


def _csv_cell(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_nested():
        return pl.when(value.is_not_null()).then(_json_text(value, dtype))
    if dtype == pl.Binary:
        return value.bin.encode("hex")
    if dtype == pl.Duration:
        return _escape_formulas(value.dt.to_string("iso"))
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return _escape_formulas(value.cast(pl.String))
    return value


def _escape_formulas(text: pl.Expr) -> pl.Expr:
    is_formula = text.str.contains(f"^{_FORMULA_START}") & ~text.str.contains(_SIGNED_NUMBER)
    return pl.when(is_formula).then("'" + text).otherwise(text)


def unescape_formulas(cells: pl.Series) -> pl.Series:
    """Undoes the escape that text got in a CSV file of ours."""
    return cells.str.replace(f"^'({_FORMULA_START})", "$1")
