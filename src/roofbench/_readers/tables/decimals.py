"""Numbers as people write them: with a decimal point or a decimal comma, and perhaps in groups of three."""

from collections.abc import Sequence
from typing import Literal

import polars as pl

from roofbench._base.errors import InputError

DecimalMark = Literal["point", "comma"]

_MARKS: dict[DecimalMark, str] = {"point": ".", "comma": ","}
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\N{RIGHT SINGLE QUOTATION MARK}_"
UNIT_AT_END = r"([0-9.,])\s*([\pL][\pL/]*)$"
_ROWS_TO_DECIDE = 20_000


def _separators(mark: DecimalMark) -> str:
    return f"[{_MARKS['comma' if mark == 'point' else 'point']}{_SPACES}]"


def _pattern(mark: DecimalMark) -> str:
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{_separators(mark)}[0-9]{{3}})+)"
    return rf"^[+-]?{whole}(?:[{_MARKS[mark]}][0-9]*)?(?:[eE][+-]?[0-9]+)?$"


def parse_numbers(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    """Null for a cell that is empty or no number. The cells are stripped of outer spaces already."""
    if mark == "point":
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count():
            return plain
    text = pl.first()
    digits = text.str.replace_all(_separators(mark), "").str.replace(",", ".", literal=True)
    is_word = ~text.str.contains("[0-9]")  # inf or NaN
    number = pl.when(text.str.contains(_pattern(mark))).then(digits).when(is_word).then(text)
    return cells.to_frame("cell").select(number.cast(pl.Float64, strict=False)).to_series()


def find_decimal_mark(
    table: str, frame: pl.LazyFrame, columns: Sequence[str], *, points_are_plain: bool
) -> DecimalMark:
    """Decides by the cells that only one mark can read, such as 1,5 or 1,234,567, and never by 1,234.

    Where `points_are_plain`, as between commas or tabs, 1.234 is a fraction unless other cells say not.
    """
    votes, unsure = _gather(frame.head(_ROWS_TO_DECIDE), columns, points_are_plain)
    if not any(votes.values()):
        votes, unsure = _gather(frame, columns, points_are_plain)
    # Where the cells disagree, the minority is reported as invalid.
    if unsure and bool(votes["point"]) == bool(votes["comma"]):
        column, cell = unsure
        raise InputError(
            f"{table}: {cell!r} in the column {column!r} can be a fraction or a number with thousands; "
            "give --decimal point or --decimal comma"
        )
    return "comma" if votes["comma"] > votes["point"] else "point"


def _gather(
    frame: pl.LazyFrame, columns: Sequence[str], points_are_plain: bool
) -> tuple[dict[DecimalMark, int], tuple[str, str] | None]:
    """How many cells only each mark can read, and the first that both read, differently."""
    names = frame.collect_schema().names()
    queries = []
    for number, column in enumerate(columns):
        text = pl.nth(names.index(column)).str.strip_chars().str.replace(UNIT_AT_END, "$1")
        point, comma = (text.str.contains(_pattern(mark)) & text.str.contains("[0-9]") for mark in _MARKS)
        both = point & comma & text.str.contains("[.,]")
        queries += [
            (point & ~comma).sum().alias(f"point{number}"),
            (comma & ~point).sum().alias(f"comma{number}"),
            pl.when(both & text.str.contains(",")).then(text).max().alias(f"with_comma{number}"),
            pl.when(both & ~text.str.contains(",")).then(text).max().alias(f"with_point{number}"),
        ]
    found = frame.select(queries).collect(engine="streaming").row(0, named=True)
    votes = {mark: sum(found[f"{mark}{number}"] or 0 for number in range(len(columns))) for mark in _MARKS}
    is_plain = points_are_plain and votes["point"] >= votes["comma"]
    unsure = (
        (column, cell)
        for number, column in enumerate(columns)
        for kind in (["with_comma"] if is_plain else ["with_comma", "with_point"])
        if (cell := found[f"{kind}{number}"])
    )
    return votes, next(unsure, None)
