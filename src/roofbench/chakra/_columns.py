"""Reads fields and attributes of many nodes at once, with the C scanner."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from roofbench._base.errors import InputError
from roofbench._native import core
from roofbench.chakra import _schema, _wire
from roofbench.chakra._kinds import ABSENT, KIND_NAMES, KIND_NUMBERS, NO_VALUE, PORTABLE_KINDS
from roofbench.chakra._records import Records

# The alias is quoted because numpy.ma is slow to import.
Column: TypeAlias = "np.ma.MaskedArray[Any, Any]"

# Each field that is not an attribute has a number, a part (within an IOInfo) and a kind.
_PLAIN = {
    "id": (_wire.ID, 0, "uint64"),
    "name": (_wire.NAME, 0, "string"),
    "type": (_wire.TYPE, 0, "int32"),
    "start_time_micros": (_wire.START, 0, "uint64"),
    "duration_micros": (_wire.DURATION, 0, "uint64"),
    **{
        f"{side}.{part}": (field, number, "string")
        for side, field in (("inputs", _wire.INPUTS), ("outputs", _wire.OUTPUTS))
        for number, part in enumerate(("values", "shapes", "types"), 1)
    },
}
_REAL = {"double", "float"}
_UNSIGNED = {"uint32", "uint64", "fixed32", "fixed64"}
_SIGNED = {"int32", "int64", "sint32", "sint64", "sfixed32", "sfixed64"}
_NUMBERS = _REAL | _UNSIGNED | _SIGNED | {"bool"}


class Dependencies(NamedTuple):
    """Node i waits for the nodes whose ids are `ids[offsets[i]:offsets[i + 1]]`."""

    offsets: NDArray[np.int64]
    """Where each node's dependencies start in `ids`. A final entry holds the length of `ids`."""
    ids: NDArray[np.uint64]
    """The ids, not positions, of the nodes that are waited for."""


def node_positions(nodes: ArrayLike, count: int) -> NDArray[np.int64]:
    """Turns a Boolean mask over `count` nodes, or positions in any order, into positions from 0."""
    chosen = np.asarray(nodes)
    if chosen.dtype == bool and chosen.shape == (count,):
        return np.flatnonzero(np.ma.filled(nodes, False)).astype(np.int64, copy=False)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise InputError(f"choose nodes with a list of positions, or with a Boolean mask of length {count}")
    if chosen.size and not -count <= int(chosen.min()) <= int(chosen.max()) < count:
        raise InputError(f"a position is outside the trace's {count} nodes")
    positions = chosen.astype(np.int64)
    positions[positions < 0] += count
    return positions


def columns_and_kinds(
    records: Records, names: list[str], nodes: ArrayLike | None = None
) -> dict[str, tuple[Column, NDArray[np.uint8]]]:
    """Returns each column, and the kind of each of its entries: ABSENT, NO_VALUE or one of KIND_NUMBERS."""
    rows = None if nodes is None else node_positions(nodes, len(records.offsets) - 1)
    scanned = zip(names, core.scan_trace(*records, rows, list(map(_request, names))), strict=True)
    return {name: (_column(records, name, *found), found[0]) for name, found in scanned}


def _request(name: str) -> tuple[int, int, bytes]:
    if not isinstance(name, str):
        raise InputError(f"a column's name is a string, not {name!r}")
    if name in _PLAIN:
        return *_PLAIN[name][:2], b""
    if name in ("data_deps", "ctrl_deps"):
        raise InputError(f"{name} is not a column: call dependencies({name.removesuffix('_deps')!r})")
    return _wire.ATTRIBUTE, 0, name.removeprefix("attr.").encode(errors="surrogatepass")


def _column(
    records: Records, name: str, kinds: NDArray[np.uint8], bits: NDArray[np.uint64], seen: int
) -> Column:
    if name in _PLAIN:
        # The format cannot tell a plain field that is zero or empty from one that is absent.
        present, mask = {_PLAIN[name][2]}, np.zeros(len(kinds), bool)
    else:
        present = {kind for kind, number in KIND_NUMBERS.items() if seen >> number & 1}
        present = present or {PORTABLE_KINDS.get(name.removeprefix("attr."), "int64")}
        mask = (kinds == ABSENT) | (kinds == NO_VALUE)
    values = (
        _numbers(kinds, bits, present) if present <= _NUMBERS else _objects(records, kinds, bits, present)
    )
    return np.ma.MaskedArray(values, mask, shrink=False)


def _numbers(kinds: NDArray[np.uint8], bits: NDArray[np.uint64], present: set[str]) -> NDArray[Any]:
    """Uses the narrowest of bool, uint64, int64 and float64 that holds the kinds that are present."""
    if present == {"bool"}:
        return bits.astype(bool)
    if present <= _REAL:
        return bits.view(np.float64)
    if not present & (_REAL | _SIGNED):
        return bits
    signed = bits.view(np.int64)
    if not present & (_REAL | _UNSIGNED):
        return signed
    is_unsigned = has_kind(kinds, _UNSIGNED)
    if not present & _REAL:
        has_top_bit = signed < 0
        if not (has_top_bit & is_unsigned).any():
            return signed
        if not (has_top_bit & ~is_unsigned).any():
            return bits
    return np.select([has_kind(kinds, _REAL), is_unsigned], [bits.view(np.float64), bits], signed)


def has_kind(kinds: NDArray[np.uint8], names: Iterable[str]) -> NDArray[np.bool_]:
    table = np.zeros(max(KIND_NAMES) + 1, bool)
    table[[KIND_NUMBERS[name] for name in names]] = True
    return table[kinds]


def _objects(
    records: Records, kinds: NDArray[np.uint8], bits: NDArray[np.uint64], present: set[str]
) -> NDArray[np.object_]:
    values = np.fromiter(core.unpack_texts(records.data, kinds, bits), object, len(kinds))
    for kind in present - {"string", "bytes"}:
        rows = np.flatnonzero(kinds == KIND_NUMBERS[kind])
        if kind in _NUMBERS:
            values[rows] = _numbers(kinds[rows], bits[rows], {kind})
        else:
            lists = {
                attribute: tuple(getattr(_schema.AttributeProto.FromString(attribute), kind).values)
                for attribute in set(values[rows])
            }
            values[rows] = np.fromiter(map(lists.get, values[rows]), object, len(rows))
    return values
