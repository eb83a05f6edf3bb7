"""The columns of a table that we wrote, however it has been saved since."""

from collections.abc import Mapping

import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.tables import unescape_formulas
from roofbench._readers.source import Source
from roofbench._readers.tables.decimals import DecimalMark, find_decimal_mark, parse_numbers
from roofbench._readers.tables.names import find_column


def typed_rows(source: Source, kinds: Mapping[str, type], is_ours: pl.Expr) -> pl.DataFrame:
    """The rows for which `is_ours` holds, with those of `kinds` that it has under their own
    names and types."""
    frame = source.frame.collect()
    frame = frame.rename({column: name for name in kinds if (column := find_column(name, frame.columns))})
    texts = [name for name in frame.columns if name in kinds and frame.schema[name] == pl.String]
    numbers = [name for name in texts if kinds[name] is not str]
    mark: DecimalMark = "point"
    if source.text:
        mark = find_decimal_mark(
            source.name, frame.lazy(), numbers, points_are_plain=source.text.points_are_plain
        )
    frame = frame.with_columns(
        unescape_formulas(frame[name].str.strip_chars().replace("", None)) for name in texts
    )
    is_row = frame.select(is_ours.fill_null(False)).to_series()
    for name in numbers:
        values = parse_numbers(frame[name], mark).fill_nan(None)
        if len(bad := (is_row & frame[name].is_not_null() & values.is_null()).arg_true()):
            row, cell = bad[0] + source.first_row, frame[name][bad[0]]
            raise InputError(f"{source.name}, row {row:,}: {name} holds {cell!r:.40}, which is no number")
        frame = frame.with_columns(values.alias(name))
    own = [name for name in frame.columns if name in kinds]
    return frame.filter(is_row).with_columns(
        pl.col(name).cast(pl.Float64).fill_nan(None).round().cast(pl.Int64, strict=False)
        if kinds[name] is int
        else pl.col(name).cast(kinds[name])
        for name in own
    )
