"""Finds the one operator that answers for each event of the host, among those that enclose it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofbench._native import core
from roofbench._operators.kinds import names, stem
from roofbench._operators.rules import MATRIX_FAMILIES, family_of
from roofbench._readers.pytorch.arguments import Signature, signature_of
from roofbench._readers.pytorch.events import Events, Indices, Kind, Mask

# These leave their products to others, which know better what ran: a causal mask may have been computed
# in full.
_DISPATCHERS = names("linear matmul scaled_dot_product_attention")
_MICROSECOND, _ROUNDING_NANOSECONDS = 1000, 2


@dataclass(frozen=True)
class Nest:
    """The arrays have an entry for each of `events`, and -1 stands for no operator."""

    events: NDArray[Any]
    parents: Indices
    owners: Indices
    """The outermost operator that has a cost and does the work itself."""
    signatures: dict[int, Signature]
    """By the number of their arguments, for operators that have a rule."""

    def is_within(self, marks: Mask) -> Mask:
        return np.asarray(core.outermost_marked(self.parents, marks) >= 0)


def is_product(name: str) -> bool:
    return family_of(name) in MATRIX_FAMILIES


def nest_of(profile: Events) -> Nest:
    host = profile.host
    events = host.take(np.lexsort((host["kind"], -host["duration"], host["start"], host["lane"])))
    is_coarse = not (events["start"] % _MICROSECOND).any()
    parents = core.event_parents(events, _MICROSECOND if is_coarse else _ROUNDING_NANOSECONDS)

    arguments, called = events["arguments"].copy(), events["name"].copy()
    has_rule = (events["kind"] == Kind.OPERATOR) & profile.where(called, family_of)
    is_matrix = has_rule & profile.where(called, is_product)
    is_final = profile.where(called, lambda name: is_product(name) and stem(name) not in _DISPATCHERS)
    may_own = has_rule & (arguments >= 0) & (is_final | ~core.marked_ancestors(parents, is_matrix))

    numbers = np.flatnonzero(np.bincount(arguments[may_own])).tolist()
    signatures = {number: signature_of(profile.text(number), profile.parts(number)) for number in numbers}
    owns = may_own & np.isin(arguments, [number for number, each in signatures.items() if each.cost])
    return Nest(events, parents, core.outermost_marked(parents, owns), signatures)
