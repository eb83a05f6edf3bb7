"""Parses an operator's arguments and results from the three parallel lists of PyTorch's converter."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

IOText = tuple[str, str, str]
"""The values, shapes and types of an IOInfo."""

_FLOAT_BYTES = {"double": 8, "float": 4, "half": 2, "bfloat16": 2, "float8": 1, "float4": 1}
_ELEMENT_BYTES = _FLOAT_BYTES | {"long": 8, "int": 4, "short": 2, "char": 1, "bool": 1}
_TENSOR_TYPE = re.compile(r"Tensor\(([^,\]]*)\)")
# The lists are Python's repr. As JSON they parse ten times faster, and `inf` is no Python literal anyway.
_AS_JSON = {"'": '"', "True": "true", "False": "false", "None": "null", "inf": "Infinity", "nan": "NaN"}

UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
"""Parsing or a rule raises these for unexpected arguments. The operator then stays uncovered."""


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    element: str
    """A key of _ELEMENT_BYTES, or else the type as the trace names it."""
    element_bytes: int
    storage: int | None = None
    offset: int = 0
    device: str = ""
    stored: int | None = None
    """How many elements lie in memory, if that is known. A broadcast tensor has fewer than its shape."""

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return (self.elements if self.stored is None else self.stored) * self.element_bytes

    @property
    def is_float(self) -> bool:
        return self.element in _FLOAT_BYTES

    @property
    def values_per_element(self) -> int:
        """PyTorch packs two values of fp4 into one element."""
        return 2 if self.element == "float4" else 1

    @property
    def place(self) -> object:
        """A key that is equal for tensors which occupy the same memory."""
        return id(self) if self.storage is None else (self.storage, self.offset, self.elements)


class Call(NamedTuple):
    """An argument or result is a Tensor, a list of them, None, or a plain value."""

    name: str
    inputs: list[Any]
    outputs: list[Any]

    @property
    def results(self) -> list[Tensor]:
        """The tensors written. In-place operators on lists return nothing, and write their first argument."""
        if not self.outputs and self.name.endswith("_"):
            return list(tensors_in(self.inputs[:1]))
        return list(tensors_in(self.outputs))

    @property
    def operands(self) -> list[Tensor]:
        """The tensors among the arguments, without one that was passed as `out=`."""
        *others, last = self.inputs or [None]
        is_out = others and isinstance(last, Tensor) and any(last.place == t.place for t in self.results)
        return list(tensors_in(others if is_out else self.inputs))


def new_tensor(shape: Sequence[int], element: str, stored: int | None = None) -> Tensor:
    if not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError(shape)
    return Tensor(tuple(shape), element, _ELEMENT_BYTES[element], stored=stored)


def is_known(element: str) -> bool:
    return element in _ELEMENT_BYTES


def unknown_types(types_text: str) -> list[str]:
    """The element types in an IOInfo that no rule can count in."""
    found = _TENSOR_TYPE.findall(types_text)
    return [name for name in found if not (is_known(element_of(name)) or name.startswith("nullptr"))]


def tensors_in(arguments: list[Any]) -> Iterator[Tensor]:
    for argument in arguments:
        if isinstance(argument, Tensor):
            yield argument
        elif isinstance(argument, list):
            yield from tensors_in(argument)


def parse_call(name: str, inputs: IOText, outputs: IOText) -> Call | None:
    """Returns None if the lists are not in the converter's format."""
    try:
        return Call(name, _arguments(*inputs), _arguments(*outputs))
    except UNREADABLE:
        return None


def _arguments(values_text: str, shapes_text: str, types_text: str) -> list[Any]:
    shapes, elements = _shapes(shapes_text), _elements(types_text)
    values = _parse(values_text) or [None] * len(shapes)
    return [_argument(*parts) for parts in zip(values, shapes, elements, strict=True)]


def _argument(value: Any, shape: Any, elements: str | tuple[str, ...] | None) -> Any:
    if elements is None:
        return None if value == "<null>" else value
    if isinstance(elements, str):
        return _tensor(value, shape, elements)
    # A list may mix tensors with None, as the indices of `aten::index` do.
    members = zip(value or [[]] * len(shape), shape, strict=True)
    tensors = [member for member in members if isinstance(member[0], list)]
    return [_tensor(*member, element) for member, element in zip(tensors, elements, strict=True)]


def _tensor(value: Any, shape: Any, element: str) -> Tensor | None:
    if element.startswith("nullptr"):
        return None
    if not value:
        return new_tensor(shape, element)
    if not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError(shape)
    _identity, storage, offset, _count, element_bytes, device = value
    return Tensor(tuple(shape), element, abs(int(element_bytes)), int(storage), int(offset), str(device))


def _parse(text: str) -> Any:
    for python, as_json in _AS_JSON.items():
        text = text.replace(python, as_json)
    return json.loads(text or "[]")


_shapes = lru_cache(maxsize=4096)(_parse)


@lru_cache(maxsize=4096)
def _elements(types_text: str) -> tuple[str | tuple[str, ...] | None, ...]:
    """Gives each argument's element type, the types of a list of tensors, or None for a plain value."""
    found: list[str | tuple[str, ...] | None] = []
    for declared in _parse(types_text):
        elements = tuple(map(element_of, _TENSOR_TYPE.findall(declared)))
        found.append((elements[0] if declared.startswith("Tensor") else elements) if elements else None)
    return tuple(found)


def element_of(c_type: str) -> str:
    """`c10::BFloat16` is bfloat16, `long int` is long, and `unsigned char` is char."""
    words = c_type.lower().removeprefix("c10::").removeprefix("unsigned ").removeprefix("signed ")
    return words[:6] if words.startswith(("float8_", "float4_e2m1fn_x2")) else words.split(" ")[0]
