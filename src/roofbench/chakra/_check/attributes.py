"""Reads the attributes that the simulator uses, and reports those of the wrong kind or value."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from roofbench.chakra._check.checker import Mask, RankChecker
from roofbench.chakra._columns import columns_and_kinds, has_kind
from roofbench.chakra._graph import Indices
from roofbench.chakra._kinds import (
    ABSENT,
    INTEGER_KINDS,
    KIND_NAMES,
    KIND_NUMBERS,
    NO_VALUE,
    PORTABLE_KINDS,
    REAL_KINDS,
)
from roofbench.chakra._trace import records_of

_WHOLE = (*INTEGER_KINDS, "bool")
_LARGEST = {"bool": 2**63 - 1, "int32": 2**31 - 1, "int64": 2**63 - 1, "uint64": 2**63 - 1}
_KIND_WORDS = np.array(
    [KIND_NAMES.get(number, "empty") for number in range(max(KIND_NAMES) + 1)], dtype=object
)


class Numbers(NamedTuple):
    """An integer attribute of every node. `values` is 0 where it is not `usable`."""

    values: Indices
    present: Mask
    usable: Mask


_ONLY_LABELS = ("comm_tag", "comm_priority")
"""The simulator runs whatever their sign."""


def read_numbers(checker: RankChecker, name: str, read_on: Mask, *, is_needed: bool = True) -> Numbers:
    """Reports bad kinds and values on the nodes `read_on`. They are warnings unless `is_needed`."""
    count = len(read_on)
    values = np.zeros(count, np.int64)
    if not read_on.any():
        return Numbers(values, read_on, read_on)
    column, kinds = columns_and_kinds(records_of(checker.trace), [name])[name]
    kinds = kinds * read_on
    present, whole, real = kinds > NO_VALUE, has_kind(kinds, _WHOLE), has_kind(kinds, REAL_KINDS)
    convertible = real.copy()
    if column.dtype.kind in "biu":
        np.copyto(values, column.data, casting="unsafe", where=whole)
    elif whole.any():  # A column that mixes kinds may have rounded its integers, so read them alone.
        values[whole] = _as_int64(checker.trace.column(name, nodes=whole).data)
    if real.any():
        reals = column.data[real].astype(np.float64)
        convertible[real] = np.isfinite(reals)
        values[real] = _as_int64(reals)

    portable = PORTABLE_KINDS[name]
    numeric = whole | convertible
    usable = numeric & (values >= 0) & (values <= _LARGEST[portable])
    if name in _ONLY_LABELS:
        negative = whole & (values < 0) & (values >= -_LARGEST[portable])
        cure = f"give {name} a value from 0 to {_LARGEST[portable]:,}"
        checker.report("bad-value", negative, f"{name} is negative", cure, warning=True)
        usable |= negative
    values[~usable] = 0
    checker.report(
        "bad-value",
        numeric & ~usable,
        f"{name} is negative, or too large for {portable}",
        f"give {name} a value from 0 to {_LARGEST[portable]:,}",
        warning=not is_needed,
    )
    _report_kind(checker, name, kinds, present & ~numeric, is_needed=is_needed)
    rounded = real & usable
    _report_kind(checker, name, kinds, rounded, is_needed=is_needed, repair=f"rounded {name} to {portable}")
    # A zero of another kind is still read as zero, so it does no harm.
    foreign = whole & (kinds != KIND_NUMBERS[portable]) & (values != 0)
    checker.report(
        "non-portable-kind",
        foreign,
        f"{name} is {{kind}}, which the simulator's releases of 2024 read as 0",
        f"write {name} as {portable}",
        kind=_KIND_WORDS[kinds[foreign]],
        warning=True,
        repair=f"wrote {name} as {portable}",
    )
    corrected = values[foreign | rounded]
    checker.edit(foreign | rounded, **{name: np.minimum(corrected, 1) if portable == "bool" else corrected})
    return Numbers(values, present, usable)


def require(checker: RankChecker, noun: str, nodes: Mask, attributes: dict[str, Numbers]) -> None:
    for name, numbers in attributes.items():
        lacking, cure = nodes & ~numbers.present, f"add {name}, as {PORTABLE_KINDS[name]}"
        checker.report("missing-attribute", lacking, f"this {noun} lacks {name}", cure)


def read_distinct(checker: RankChecker, name: str, collectives: Mask) -> tuple[list[Any], Indices]:
    """Returns the distinct values of `pg_name` or `involved_dim`, and each collective's index among them.

    None stands for a kind that cannot be converted, and "" for no attribute.
    """
    portable = PORTABLE_KINDS[name]
    is_list = portable == "bool_list"
    convertible = tuple(f"{kind}_list" for kind in INTEGER_KINDS) if is_list else _WHOLE
    kinds = np.zeros(len(collectives), np.uint8)
    kinds[collectives] = columns_and_kinds(records_of(checker.trace), [name], collectives)[name][1]
    right, fixable = has_kind(kinds, (portable,)), has_kind(kinds, convertible)
    wrong = (kinds != ABSENT) & ~right & ~fixable
    _report_kind(checker, name, kinds, wrong)
    _report_kind(checker, name, kinds, fixable, repair=f"wrote {name} as {portable}")

    def converted(value: Any) -> Any:
        if is_list:
            return tuple(map(bool, value))
        return value if isinstance(value, str) else str(int(value))

    codes: dict[Any, int] = {"": 0, None: 1}
    indices = wrong.astype(np.int64)
    for chosen in filter(np.any, (right, fixable)):
        values = checker.trace.column(name, nodes=chosen).data.tolist()
        own = {value: codes.setdefault(converted(value), len(codes)) for value in dict.fromkeys(values)}
        indices[chosen] = np.fromiter(map(own.__getitem__, values), np.int64, len(values))
    checker.edit(fixable, **{name: np.fromiter(codes, object)[indices[fixable]]})
    return list(codes), indices[collectives]


def _as_int64(values: NDArray[Any]) -> Indices:
    """A value that int64 cannot hold comes out negative."""
    if values.dtype.kind == "f":
        values = np.where(np.abs(values) < 2.0**63, np.rint(values), -1)
    return values.astype(np.int64, copy=False)


def _report_kind(
    checker: RankChecker,
    name: str,
    kinds: NDArray[np.uint8],
    nodes: Mask,
    is_needed: bool = True,
    repair: str = "",
) -> None:
    checker.report(
        "wrong-kind",
        nodes,
        f"{name} is {{kind}}, which the simulator cannot read",
        f"write {name} as {PORTABLE_KINDS[name]}",
        kind=_KIND_WORDS[kinds[nodes]],
        warning=not is_needed,
        repair=repair,
    )
