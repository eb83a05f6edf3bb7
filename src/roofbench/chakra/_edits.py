"""Checks the values to write, and lays them out as the `rb_edit` of csrc/chakra/write.h."""

from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from roofbench._base.errors import InputError
from roofbench._native import core
from roofbench.chakra import _schema
from roofbench.chakra._kinds import ABSENT, KIND_NUMBERS

_NO_VALUES = np.zeros(1, np.uint64)


class Edit(NamedTuple):
    field: int
    name: bytes = b""
    kind: int = ABSENT
    values: NDArray[np.uint64] = _NO_VALUES
    texts: Any = b""
    offsets: NDArray[np.int64] | None = None
    mask: NDArray[np.uint8] | None = None


def make_edit(field: int, label: str, kind: str | None, value: Any, count: int) -> Edit:
    """Dependencies have no `kind`. `label` names the value in errors."""
    try:
        return (
            _dependency_edit(field, value, count) if kind is None else _value_edit(field, kind, value, count)
        )
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{label}: {error}") from None


def _value_edit(field: int, kind: str, value: Any, count: int) -> Edit:
    if kind not in KIND_NUMBERS:
        raise ValueError(f"{kind!r} is not one of the kinds {', '.join(KIND_NUMBERS)}")
    items = _items(kind, value)
    if items.shape not in ((), (count,)):
        raise ValueError(f"expected one value or {count}, not an array of shape {items.shape}")
    mask = None
    if np.ma.is_masked(value):
        if np.shape(value) != items.shape:
            raise ValueError("a mask can leave out a node's whole value, but not a part of a list")
        mask = np.broadcast_to(np.ma.getmaskarray(value), count).astype(np.uint8)
    values, texts = _packed(kind, items.reshape(-1), mask)
    return Edit(field, b"", KIND_NUMBERS[kind], values, texts, None, mask)


def _dependency_edit(field: int, lists: tuple[ArrayLike, ArrayLike], count: int) -> Edit:
    kinds = ("int64", "uint64")
    offsets, ids = (_integers(_items(kind, part), kind) for kind, part in zip(kinds, lists, strict=True))
    check_offsets(offsets, count, ids)
    return Edit(field, values=ids, offsets=offsets)


def check_offsets(offsets: NDArray[np.int64], count: int, entries: NDArray[Any]) -> None:
    if offsets.shape != (count + 1,) or entries.ndim != 1:
        raise ValueError(f"expected {count + 1} offsets and a flat list")
    if offsets[0] != 0 or offsets[-1] != len(entries) or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"the offsets must ascend from 0 to {len(entries)}, the length of the list")


def _items(kind: str, value: Any) -> NDArray[Any]:
    """Returns an array with an item for each node, or a zero-dimensional one that serves for all."""
    if kind.endswith("_list"):
        listed = _listed(value)
        is_column = isinstance(value, np.ndarray) and (value.dtype == object or value.ndim == 2)
        if is_column or (listed and isinstance(listed[0], list | tuple | np.ndarray)):
            return np.fromiter(listed, object, len(listed))
        return np.fromiter([listed], object, 1).reshape(())
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(value, range):
        value = list(value)
    if kind in ("string", "bytes"):
        return np.array(value, object)
    items = np.asarray(value)
    # NumPy turns a list with integers on both sides of 2**63 into floats.
    is_inexact = items.dtype.kind == "f" and kind not in ("double", "float")
    return np.array(value, object) if is_inexact else items


def _listed(value: Any) -> tuple[Any, ...]:
    if isinstance(value, str | bytes):
        raise TypeError(f"{value!r:.60} is not a list")
    return tuple(np.ma.getdata(value).tolist() if isinstance(value, np.ndarray) else value)


def _packed(kind: str, items: NDArray[Any], mask: NDArray[np.uint8] | None) -> tuple[NDArray[np.uint64], Any]:
    is_text = kind in ("string", "bytes") or kind.endswith("_list")
    if mask is not None:
        # A masked entry may hold anything, so replace it before the checks.
        items = items.astype(object if is_text else items.dtype)
        filler = () if kind.endswith("_list") else {"string": "", "bytes": b""}.get(kind, 0)
        items[mask[: len(items)].view(bool)] = np.fromiter([filler], object, 1)
    if is_text:
        texts = _list_messages(kind, items) if kind.endswith("_list") else tuple(items.tolist())
        packed, starts = core.pack_texts(texts, kind == "string")
        return starts, packed
    if items.dtype.kind not in "biufO":
        raise TypeError(f"the kind {kind} takes numbers, not {items.dtype} values")
    for item in items if items.dtype == object else ():
        if not isinstance(item, Real | np.bool_):
            raise TypeError(f"{item!r:.60} is not a number")
    if kind in ("double", "float"):
        return _reals(items, kind).view(np.uint64), b""
    return _integers(items, kind).view(np.uint64), b""


def _reals(items: NDArray[Any], kind: str) -> NDArray[np.float64]:
    reals = np.ascontiguousarray(items, np.float64)
    if kind == "float":
        with np.errstate(over="ignore"):
            too_large = reals[np.isinf(reals.astype(np.float32)) & np.isfinite(reals)]
        if too_large.size:
            raise ValueError(f"{too_large[0]} does not fit the kind float")
    return reals


def _integers(items: NDArray[Any], kind: str) -> NDArray[Any]:
    """Returns int64 for a signed kind, and otherwise uint64."""
    bits = 1 if kind == "bool" else int(kind[-2:])
    is_signed = kind.startswith(("int", "s"))
    lowest = -(1 << bits - 1) if is_signed else 0
    if items.dtype.kind not in "biu":
        with np.errstate(invalid="ignore"):
            broken = items[items % 1 != 0]
        if broken.size:
            raise ValueError(f"{broken[0]} is not a whole number")
    for extreme in (int(items.min()), int(items.max())) if items.size else ():
        if not lowest <= extreme < lowest + (1 << bits):
            raise ValueError(f"{extreme} does not fit the kind {kind}")
    return np.ascontiguousarray(items, np.int64 if is_signed else np.uint64)


def _list_messages(kind: str, lists: NDArray[Any]) -> tuple[bytes, ...]:
    def message(values: tuple[Any, ...]) -> bytes:
        wrapper = getattr(_schema.AttributeProto(), kind)
        wrapper.values.extend(values)
        content: bytes = wrapper.SerializeToString()
        return content

    # A cache would take -0.0 for 0.0.
    encode = message if kind in ("double_list", "float_list") else cache(message)
    return tuple(encode(_listed(items)) for items in lists)
