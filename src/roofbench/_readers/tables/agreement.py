"""Settles what a header leaves open, by the one reading under which the table's own figures agree."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np

from roofbench._readers.tables.dimensions import POWERS, identities
from roofbench._readers.tables.headers import Meaning, Quantity, Role
from roofbench._roofline.point import Values

# A figure of two digits is within this, and the nearest wrong unit or count is not.
_AGREEMENT = math.log(1.06)
_AGREEING_SHARE, _MOST_READINGS = 0.8, 512
_Reading = Sequence[Meaning | None]  # None leaves a column out


def _options(meaning: Meaning, has_rival: bool) -> list[Meaning | None]:
    if meaning.is_chosen:
        return [meaning]
    sure = meaning._replace(may_be_rate=False)
    options = [sure, sure._replace(quantity=Quantity.RATE)] if meaning.may_be_rate else [sure]
    if meaning.scale is None:
        powers = range(0, -4, -1) if meaning.quantity == Quantity.SECONDS else range(5)
        options = [sure._replace(scale=Fraction(1000) ** power) for power in powers]
    return [*options, None] if has_rival or meaning.scale is None else [*options]


def _checked_columns(reading: _Reading, values_of: Callable[[int], Values]) -> list[set[int]] | None:
    """The columns of each identity that the reading implies. None if the figures break one."""
    used = {index: meaning for index, meaning in enumerate(reading) if meaning}
    checks = []
    for _, powers in identities(tuple(meaning.role for meaning in used.values())):
        involved = {index: power for index, power in zip(used, powers, strict=True) if power}
        with np.errstate(all="ignore"):
            logs = [
                power * np.log(values_of(at) * float(used[at].scale or 1)) for at, power in involved.items()
            ]
            errors = np.abs(np.sum(logs, axis=0))
        if len(errors := errors[np.isfinite(errors)]):
            if np.mean(errors < _AGREEMENT) < _AGREEING_SHARE:
                return None
            checks.append(set(involved))
    return checks


def by_agreement(meanings: Mapping[str, Meaning], numbers: Callable[[str], Values]) -> dict[str, Meaning]:
    """Returns the meanings, less open than before. Of equal columns in one role, the first stays.

    `numbers` gives a column's first figures. It is called only where columns can check each other.
    """
    names = [name for name, meaning in meanings.items() if meaning.quantity in POWERS and not meaning.terms]
    rivals = Counter(meanings[name].role for name in names)
    options = [_options(meanings[name], rivals[meanings[name].role] > 1) for name in names]
    if not 1 < math.prod(map(len, options)) <= _MOST_READINGS:
        return dict(meanings)
    values_of = cache(lambda index: numbers(names[index]))
    checked = [
        (reading, checks) for reading in product(*options) if (checks := _checked_columns(reading, values_of))
    ]
    most = max((len(checks) for _, checks in checked), default=0)
    best = [(reading, set().union(*checks)) for reading, checks in checked if len(checks) == most]
    settled, taken = dict(meanings), set()
    for index, name in enumerate(names):
        readings = {reading[index] for reading, _ in best}
        if len(readings) != 1:
            continue
        meaning, is_checked = readings.pop(), all(index in involved for _, involved in best)
        if meaning and is_checked and meaning.role not in taken:
            settled[name] = meaning._replace(is_weak=False, basis=None)
            taken.add(meaning.role)
        elif (meaning and is_checked) or (
            not meaning and all(_is_outvoted(meanings[name].role, *each) for each in best)
        ):
            del settled[name]
    return settled


def _is_outvoted(role: Role, reading: _Reading, involved: set[int]) -> bool:
    """Whether another column in the role agrees with columns in other roles."""
    roles = {meaning.role for index, meaning in enumerate(reading) if meaning and index in involved}
    return role in roles and len(roles) > 1
