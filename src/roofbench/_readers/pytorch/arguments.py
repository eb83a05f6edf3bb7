"""From an operator's recorded arguments to its cost."""

import math
from typing import Any, NamedTuple, NoReturn

from roofbench._operators.operands import UNREADABLE, Call, Tensor, element_of, is_known, new_tensor
from roofbench._operators.results import with_results
from roofbench._operators.rules import Cost, cost_of
from roofbench._readers.pytorch.events import decoded

_PLAIN_TYPES = ("Scalar", "ScalarList", "TensorList", "GenericList")
_SHAPES_NAMED = 3


class _Unrecorded:
    """An argument whose value the profile lacks. A rule that asks for it fails, and so guesses nothing."""

    def __bool__(self) -> NoReturn:
        raise ValueError("the value was not recorded")


class Signature(NamedTuple):
    """What all calls of an operator with equal arguments share."""

    cost: Cost | None = None
    shape: str = ""
    unknown_types: tuple[str, ...] = ()


def _argument(shape: Any, kind: str, value: str, strides: Any) -> Any:
    if not kind:
        return None
    if kind in _PLAIN_TYPES:
        plain = decoded(value.lower().encode())
        return plain if isinstance(plain, int | list) else _Unrecorded()
    if strides is None:
        return new_tensor(shape, element_of(kind))
    # A sparse tensor has no strides, so this fails for it, as its shape does not tell its work.
    stored = math.prod(size if step else min(size, 1) for size, step in zip(shape, strides, strict=True))
    return new_tensor(shape, element_of(kind), stored)


def _without_numbers(inputs: list[Any]) -> list[Any]:
    """A Python number is recorded as a double with no dimensions, and decides no type."""
    numbers = [isinstance(each, Tensor) and not each.shape and each.element == "double" for each in inputs]
    return [
        _Unrecorded() if is_number and at else each
        for at, (each, is_number) in enumerate(zip(inputs, numbers, strict=True))
    ]


def _shape(call: Call, cost: Cost) -> str:
    shapes = ["x".join(map(str, each.shape)) for each in call.operands if each.shape][:_SHAPES_NAMED]
    return f"{call.name.removeprefix('aten::')} {cost.work.element} {', '.join(shapes)}".rstrip()


def signature_of(name: str, parts: list[bytes]) -> Signature:
    """`parts` is the JSON of the name, dimensions, types, values and strides. Old profiles lack
    the last two."""
    try:
        shapes, kinds, values, strides = map(decoded, parts[1:])
        unknown = tuple(
            kind for kind in kinds if kind not in ("", *_PLAIN_TYPES) and not is_known(element_of(kind))
        )
        if unknown:
            return Signature(unknown_types=unknown)
        columns = shapes, kinds, values or [""] * len(kinds), strides or [None] * len(kinds)
        call = with_results(name, _without_numbers([_argument(*each) for each in zip(*columns, strict=True)]))
    except UNREADABLE:
        return Signature()
    return Signature(cost, _shape(call, cost)) if call and (cost := cost_of(call)) else Signature()
