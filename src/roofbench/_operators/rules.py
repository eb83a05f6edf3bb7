"""Finds the cost rule for an operator's name, and applies it."""

from typing import NamedTuple

from roofbench._operators.attention import ATTENTION
from roofbench._operators.copies import COPIES, INDEXING
from roofbench._operators.elementwise import ELEMENTWISE, OPTIMISERS
from roofbench._operators.operands import UNREADABLE, Call
from roofbench._operators.products import CONVOLUTIONS, PRODUCTS
from roofbench._operators.reductions import NORMALISATIONS, POOLING, REDUCTIONS, SOFTMAX
from roofbench._operators.work import Work

_FAMILIES = {
    "product": PRODUCTS,
    "convolution": CONVOLUTIONS,
    "attention": ATTENTION,
    "normalisation": NORMALISATIONS,
    "softmax": SOFTMAX,
    "pooling": POOLING,
    "reduction": REDUCTIONS,
    "copy": COPIES,
    "indexing": INDEXING,
    "elementwise": ELEMENTWISE,
    "optimiser": OPTIMISERS,
}
_RULES = {name: (family, rule) for family, rules in _FAMILIES.items() for name, rule in rules.items()}
_LARGEST_COUNT = 2**63 - 1

MATRIX_FAMILIES = frozenset({"product", "convolution", "attention"})


class Cost(NamedTuple):
    family: str
    work: Work


class Operator(NamedTuple):
    """One call of an operator, counted once however many nodes it took."""

    name: str
    cost: Cost
    nodes: list[int]
    """Positions in the trace."""
    kernel: str | None = None
    """The name of its longest kernel."""


def stem(name: str) -> str:
    """`aten::add_` and `aten::add` are both `add`."""
    return name.removeprefix("aten::").removesuffix("_")


def cost_of(call: Call) -> Cost | None:
    """Returns None if no rule covers the call."""
    if stem(call.name) not in _RULES:
        return None
    family, rule = _RULES[stem(call.name)]
    try:
        work = rule(call)
    except UNREADABLE:
        return None
    # A complex multiply-add is not two FLOPs, and no model has a roof for it.
    if work is None or work.element.startswith("complex"):
        return None
    return Cost(family, work) if 0 <= work.flops <= _LARGEST_COUNT and work.bytes <= _LARGEST_COUNT else None
