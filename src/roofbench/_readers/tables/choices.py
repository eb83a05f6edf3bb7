"""`--column ROLE=NAME`: the columns that the user names, and their units."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from roofbench._base.errors import InputError
from roofbench._base.wording import words
from roofbench._readers.tables.cell_units import unit_factor
from roofbench._readers.tables.dimensions import POWERS, identities
from roofbench._readers.tables.headers import (
    BITS,
    Meaning,
    Quantity,
    Term,
    in_flops,
    meaning_of,
    unit_meaning,
    unit_name,
)
from roofbench._readers.tables.names import column_option, describe_header, find_column

ColumnChoices = Mapping[str, str | None]
"""Maps a role, written as a header would be, to its column, a sum or a constant; None means that no
column has it."""

_UNIT_EXAMPLES = {
    Quantity.SECONDS: "ms",
    Quantity.RATE: "GFLOP/s",
    Quantity.BANDWIDTH: "GB/s",
    Quantity.BYTES: "MiB",
    Quantity.FLOPS: "GFLOP",
    Quantity.INTENSITY: "FLOP/byte",
}
_BARE_ROLE = re.compile(r"(flops|bytes|seconds|time|rate|throughput|bandwidth|intensity)$")
# These suggest a unit or a factor that we do not know.
_OTHER_UNIT = re.compile(
    r"\b1e[+-]?\d|10\s*(\^|\*\*)|[(\[]\s*([kmgtb]|min|h|%|cycles)\s*[)\]]|illion|/\s*flop", re.I
)
_CONSTANT = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)\s*([^\W\d_][\w/]*)?")
_PLUS = re.compile(r"(?<!\d[eE])\+")
_BALANCE = re.compile(r"(?i)\b(b|bytes?)[\s_]*(/|per)[\s_]*(flop|op|lup|update|cell|it)")
CYCLES_ROLE = "cycles"


def balance_advice(name: str) -> str | None:
    """A code balance is an intensity upside down, and so the bytes of one unit of work."""
    if not _BALANCE.search(name):
        return None
    return (
        f"it is bytes for a unit of work, so give {column_option('bytes (B)', name, None)} --column flops=1"
    )


def unit_advice(name: str, meaning: Meaning) -> str:
    def option(unit: str) -> str:
        return column_option(f"{meaning.quantity} ({unit})", name, meaning.scope)

    if advice := balance_advice(name):
        return advice
    if bits := BITS.search(name):
        prefix, per = bits[0].removesuffix("b"), "/s" * (meaning.quantity == Quantity.BANDWIDTH)
        as_bits, as_bytes = (option(f"{prefix}{unit}{per}") for unit in ("bit", "B"))
        return f"B is bytes, and b bits: give {as_bits}, or if it means bytes {as_bytes}"
    if own := next(
        (unit for unit in _units_in(name) if unit.quantity == meaning.quantity and unit.scale), None
    ):
        return (
            f"give it as in {option(unit_name(own.quantity, own.scale or Fraction(1)))}, if that is its unit"
        )
    return f"put the unit in its header, or give its own as in {option(_UNIT_EXAMPLES[meaning.quantity])}"


def apply_choices(
    table: str,
    found: Mapping[str, Meaning],
    choices: ColumnChoices,
    names: Sequence[str],
    labels: Sequence[str],
    work_unit: str,
) -> dict[str, Meaning]:
    """`found` is what the headers say. A chosen column displaces any other in its role."""
    chosen: dict[str, Meaning] = {}
    for role, wanted in choices.items():
        if words(role) == CYCLES_ROLE:
            continue
        meaning = meaning_of(in_flops(role, work_unit), labels)
        if meaning is None or meaning.direction:
            raise InputError(
                f"{role!r} is not a role; use flops, bytes, time, cycles, intensity, rate, bandwidth or "
                "precision, perhaps with a unit or a level, as in 'time (ms)' or l2_bytes"
            )
        found = {name: other for name, other in found.items() if other.role != meaning.role}
        if wanted is None:
            continue
        is_bare = meaning.scale is None or (meaning.scale == 1 and _BARE_ROLE.search(words(role)))
        scale = None if is_bare and "(" not in role else meaning.scale
        own = Meaning(meaning.quantity, meaning.scope, is_chosen=True)
        if name := find_column(wanted, names):
            if name in chosen:
                raise InputError(f"{table} cannot have the column {name!r} in two roles")
            chosen[name] = own._replace(scale=scale or _own_scale(table, name, own, work_unit))
            continue
        terms = [_term(table, text.strip(), own, scale, names, work_unit) for text in _PLUS.split(wanted)]
        if None in terms or own.quantity == Quantity.PRECISION:
            raise InputError(f"{table} has no column {wanted!r} for {role}; {describe_header(names)}")
        chosen[f"{role}={wanted}"] = own._replace(terms=tuple(filter(None, terms)))
    summed = {term.column for meaning in chosen.values() for term in meaning.terms if term.factor == 1}
    return {name: meaning for name, meaning in found.items() if name not in {*chosen, *summed}} | chosen


def _term(
    table: str, text: str, role: Meaning, scale: Fraction | None, names: Sequence[str], work_unit: str
) -> Term | None:
    """A column, a number times a column, or a constant with or without a unit."""
    if name := find_column(text, names):
        return Term(name, scale or _own_scale(table, name, role, work_unit))
    factor, star, rest = text.partition("*")
    if not (number := _CONSTANT.fullmatch(factor.strip())):
        return None
    if star:
        name = find_column(rest.strip(), names)
        return Term(name, Fraction(number[1]) * (scale or 1)) if name and not number[2] else None
    unit = unit_factor(number[2], role.quantity, scale or Fraction(1), work_unit) if number[2] else scale or 1
    return Term(None, Fraction(number[1]) * unit) if unit else None


def _units_in(name: str) -> list[Meaning]:
    return list(_units_among(words(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)).split()))


def _own_scale(table: str, name: str, role: Meaning, work_unit: str) -> Fraction:
    """The scale of a unit anywhere in a header, even if the rest of the header is unknown."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    units = _units_in(in_flops(name, work_unit))
    scales = {
        unit.scale
        for unit in units
        if unit.quantity == role.quantity or (unit.may_be_rate and role.quantity == Quantity.RATE)
    }
    if (
        _BALANCE.search(name)
        or len(scales) > 1
        or (units and not scales)
        or _OTHER_UNIT.search(name)
        or BITS.search(spaced)
    ):
        raise InputError(f"{table}: the unit of {name!r} is unclear; {unit_advice(name, role)}")
    return (scales.pop() if scales else None) or Fraction(1)


def _units_among(parts: list[str]) -> Iterable[Meaning]:
    """Finds the longest runs of words that are units. A single letter counts only after a name."""
    start = 0
    while start < len(parts):
        runs = ((end, " ".join(parts[start:end])) for end in range(len(parts), start, -1))
        end, unit = next(((end, run) for end, run in runs if unit_meaning(run)), (start + 1, ""))
        if (len(unit) > 1 or start) and unit not in ("op", "top") and (meaning := unit_meaning(unit)):
            yield meaning
        start = end


def overruled(meanings: Mapping[str, Meaning]) -> list[str]:
    """The columns that would win over a chosen rate or intensity, since counts do."""
    if not any(
        one.is_chosen and one.quantity in POWERS and not sum(POWERS[one.quantity])
        for one in meanings.values()
    ):
        return []
    names = [name for name, meaning in meanings.items() if meaning.quantity in POWERS]
    names.sort(key=lambda name: (not meanings[name].is_chosen, list(POWERS).index(meanings[name].quantity)))
    redundant = (names[index] for index, _ in identities(tuple(meanings[name].role for name in names)))
    return [name for name in redundant if not meanings[name].is_chosen]
