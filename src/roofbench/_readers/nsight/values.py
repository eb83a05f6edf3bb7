"""Parses numbers and units as ncu prints them in any locale, and as spreadsheets save them again."""

import math
import re

import polars as pl

from roofbench._base.errors import InputError

UNAVAILABLE = math.inf
"""This value stands for n/a, which for some counters only says that the chip lacks them."""

_PREFIXES = {"": 1.0, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "m": 1e-3, "k": 1e3, "K": 1e3}
_PREFIXES |= {"M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_UNIT = re.compile(r"([numµ]?)(?:s|second)|([kKMGTP]?)(?i:byte|sector|inst|thread|warp|op|cycle|hz)|%|")
_SPACING = r"[\s'\u2019]"


def unit_scale(unit: str, metric: str, name: str) -> float:
    """Returns the factor that converts to seconds, bytes, cycles or their ratios. Prefixes are decimal."""
    scales = []
    for part in unit.partition("/")[::2]:
        match = _UNIT.fullmatch(part)
        if match is None:
            raise InputError(
                f"{name} gives {metric} in the unknown unit {unit!r}; export it with --print-units base"
            )
        scales.append(_PREFIXES[match[1] or match[2] or ""])
    if not unit and "time_duration" in metric:
        raise InputError(f"{name} has lost the unit of {metric}")
    return scales[0] / scales[1]


def plain_numbers(cells: pl.Series, separator: str, name: str) -> pl.Series:
    """Rewrites the cells with a decimal point and no grouping. A cell that is no number becomes null."""
    cell = pl.col("cell")
    forms = (
        cells.to_frame("cell")
        .lazy()
        # A metric's instances follow its value in brackets.
        .select(cell.str.replace_all(rf"\(.*|{_SPACING}", ""))
        .with_columns(
            point=pl.when(cell.str.contains(_number(",", r"\."))).then(
                cell.str.replace_all(",", "", literal=True)
            ),
            comma=pl.when(cell.str.contains(_number(r"\.", ","))).then(
                cell.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
            ),
        )
        .collect()
    )
    point, comma = forms["point"], forms["comma"]
    ambiguous = forms["cell"].filter(point != comma)
    has_point = (point.is_not_null() & comma.is_null()).any()
    has_comma = (comma.is_not_null() & point.is_null()).any()
    # ncu itself never prints three decimals.
    as_printed = separator == "," and not has_comma and not ambiguous.str.contains(".", literal=True).any()
    if len(ambiguous) and has_point == has_comma and not as_printed:
        raise InputError(
            f"{name} does not show whether {ambiguous[0]!r} has a decimal mark or a thousands separator; "
            "use the file as ncu wrote it"
        )
    return comma.fill_null(point) if has_comma else point.fill_null(comma)


def is_coarse(plain: pl.Expr) -> pl.Expr:
    """Marks numbers whose rounding to the printed decimals (ncu gives two or six) can cost over 1%."""
    return plain.str.contains(r"^0\.(00$|0*[1-9]$|0*[1-4]\d$)")


def _number(group: str, mark: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
    return rf"^({whole})({mark}[0-9]+)?([eE][+-]?[0-9]{{1,2}})?$"
