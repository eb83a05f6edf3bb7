"""`--column ROLE=NAME`: the columns that the user names, and their units."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

import numpy as np

from roofbench._base.errors import InputError
from roofbench._base.wording import words
from roofbench._readers.tables.headers import BITS, Meaning, Quantity, meaning_of, unit_meaning
from roofbench._readers.tables.names import column_option, describe_header, find_column

ColumnChoices = Mapping[str, str | None]
"""Maps a role, written as a header would be, to its column; None means that no column has it."""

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
# Each quantity's dimension in FLOPs, bytes and seconds. The most trusted comes first.
_POWERS = {
    Quantity.FLOPS: (1, 0, 0),
    Quantity.BYTES: (0, 1, 0),
    Quantity.SECONDS: (0, 0, 1),
    Quantity.RATE: (1, 0, -1),
    Quantity.BANDWIDTH: (0, 1, -1),
    Quantity.INTENSITY: (1, -1, 0),
}


def unit_advice(name: str, meaning: Meaning) -> str:
    role = f"{meaning.quantity} ({_UNIT_EXAMPLES[meaning.quantity]})"
    bits = " (B is bytes, and b bits)" if BITS.search(name) else ""
    return f"put the unit in its header{bits}, or give it as in {column_option(role, name, meaning.scope)}"


def apply_choices(
    table: str,
    found: Mapping[str, Meaning],
    choices: ColumnChoices,
    names: Sequence[str],
    labels: Sequence[str],
) -> dict[str, Meaning]:
    """`found` is what the headers say. A chosen column displaces those that would overrule it."""
    chosen: dict[str, Meaning] = {}
    for role, wanted in choices.items():
        meaning = meaning_of(role, labels)
        if meaning is None:
            raise InputError(
                f"{role!r} is not a role; use flops, bytes, time, intensity, rate, bandwidth or "
                "precision, perhaps with a unit or a level, as in 'time (ms)' or l2_bytes"
            )
        found = {name: other for name, other in found.items() if other.role != meaning.role}
        if wanted is None:
            continue
        name = find_column(wanted, names)
        if name is None:
            raise InputError(f"{table} has no column {wanted!r} for {role}; {describe_header(names)}")
        if name in chosen:
            raise InputError(f"{table} cannot have the column {name!r} in two roles")
        is_bare = meaning.scale is None or (meaning.scale == 1 and _BARE_ROLE.search(words(role)))
        scale = _own_scale(table, name, meaning) if is_bare and "(" not in role else meaning.scale
        chosen[name] = Meaning(meaning.quantity, meaning.scope, scale, is_chosen=True)
    others = {name: meaning for name, meaning in found.items() if name not in chosen}
    overruling = _overruling(chosen.values(), others.values())
    return {name: meaning for name, meaning in others.items() if meaning.role not in overruling} | chosen


def _own_scale(table: str, name: str, role: Meaning) -> Fraction:
    """The scale of a unit anywhere in a header, even if the rest of the header is unknown."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    units = list(_units_among(words(spaced).split()))
    scales = {
        unit.scale
        for unit in units
        if unit.quantity == role.quantity or (unit.may_be_rate and role.quantity == Quantity.RATE)
    }
    if len(scales) > 1 or (units and not scales) or _OTHER_UNIT.search(name) or BITS.search(spaced):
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


def _overruling(chosen: Iterable[Meaning], others: Iterable[Meaning]) -> set[tuple[Quantity, None]]:
    """The counts that would win over a chosen rate or intensity."""
    basis = [_POWERS[one.quantity] for one in chosen if one.quantity in _POWERS and one.scope is None]
    if all(sum(powers) for powers in basis):
        return set()
    present, redundant = (
        {one.role for one in others if (one.scale and not one.may_be_rate) or one.scale == 1},
        set(),
    )
    for quantity in (quantity for quantity in _POWERS if (quantity, None) in present):
        if np.linalg.matrix_rank([*basis, _POWERS[quantity]]) > np.linalg.matrix_rank(basis):
            basis.append(_POWERS[quantity])
        else:
            redundant.add((quantity, None))
    return redundant
