"""Finds the cost rule for an operator's name, and applies it."""

from collections.abc import Iterable
from typing import NamedTuple

from roofbench._operators.attention import ATTENTION
from roofbench._operators.copies import COPIES, INDEXING
from roofbench._operators.elementwise import ELEMENTWISE, OPTIMISERS
from roofbench._operators.kinds import stem
from roofbench._operators.operands import UNREADABLE, Call, is_known
from roofbench._operators.precisions import has_precision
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


def family_of(name: str) -> str | None:
    """None if the operator has no rule."""
    return _RULES[stem(name)][0] if stem(name) in _RULES else None


def unknown_types_warning(types: Iterable[str]) -> list[str]:
    listed = ", ".join(f"{name!r:.60}" for name in sorted(set(types))[:5])
    return [f"operators on elements of an unknown type are not counted: {listed}"] * bool(listed)


def cost_of(call: Call) -> Cost | None:
    """Returns None if no rule covers the call."""
    if stem(call.name) not in _RULES:
        return None
    family, rule = _RULES[stem(call.name)]
    try:
        work = rule(call)
    except UNREADABLE:
        return None
    # Complex types are among the unknown ones: their multiply-add is not two FLOPs.
    if work is None or not all(is_known(each.element) for each in call.operands + call.results):
        return None
    if not has_precision(work):
        return None
    return (
        Cost(family, work)
        if 0 <= work.flops <= _LARGEST_COUNT and 0 <= work.bytes <= _LARGEST_COUNT
        else None
    )
