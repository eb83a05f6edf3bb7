"""Times that a table gives in cycles."""

import re
from collections.abc import Sequence
from fractions import Fraction

from roofbench._base.wording import words

_CYCLES = re.compile(
    r"(?:(?:total|num|elapsed|core|cpu|clock|gpu|time|duration|latency|in) ?)*"
    r"(?P<prefix>[kmg])? ?cycles?(?: count)?"
)
_CLOCK = re.compile(r"(?:(?:core|cpu|clock|freq|frequency|rate|speed|in|f) ?)+(?P<prefix>[kmg])?(?:hz|hertz)")


def _find(pattern: re.Pattern[str], names: Sequence[str]) -> tuple[str, Fraction] | None:
    found = [(name, match["prefix"]) for name in names if (match := pattern.fullmatch(words(name)))]
    return (found[0][0], Fraction(1000) ** " kmg".index(found[0][1] or " ")) if len(found) == 1 else None


def cycles_column(names: Sequence[str]) -> tuple[str, Fraction] | None:
    """The only such column, with the factor of its unit."""
    return _find(_CYCLES, names)


def clock_column(names: Sequence[str]) -> tuple[str, Fraction] | None:
    return _find(_CLOCK, names)


def names_a_clock(names: Sequence[str]) -> bool:
    return any(
        re.fullmatch(r"((core|cpu|gpu) ?)?(clock|freq|frequency)( ?(rate|speed))?", words(name))
        for name in names
    )
