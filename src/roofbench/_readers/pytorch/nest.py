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

# These may leave their products to others, which know better what ran: a causal mask may have been computed
# in full.
_DISPATCHERS = names("mm bmm addmm baddbmm mv addmv dot linear matmul scaled_dot_product_attention")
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


def _first_tensor(parts: list[bytes]) -> tuple[bytes, bytes]:
    return parts[1].partition(b"]")[0], parts[2].partition(b",")[0].rstrip(b"] \r\n\t")


def _is_redispatched(profile: Events, events: NDArray[Any], parents: Indices, has_rule: Mask) -> Mask:
    """Autocast, vmap and DTensor call an operator again, with the tensors that it really runs on."""
    above = core.innermost_marked_above(parents, has_rule)
    is_again = np.asarray(has_rule & (above >= 0) & (events["name"][above] == events["name"]))
    pairs = events["arguments"][is_again].astype(np.int64) << 32 | events["arguments"][above[is_again]]
    distinct, inverse = np.unique(pairs, return_inverse=True)
    tensors = (
        [_first_tensor(profile.parts(each)) for each in divmod(pair, 1 << 32)] for pair in distinct.tolist()
    )
    is_again[is_again] = np.array([inner != outer for inner, outer in tensors], bool)[inverse]
    return is_again


def _passes_work_on(profile: Events, events: NDArray[Any], parents: Indices, has_rule: Mask) -> Mask:
    called, is_again = events["name"].copy(), _is_redispatched(profile, events, parents, has_rule)
    # A product in place is only a piece of its caller's.
    is_whole_product = has_rule & profile.where(called, lambda name: is_product(name) and name[-1] != "_")
    is_fused = profile.where(called, lambda name: is_product(name) and stem(name) not in _DISPATCHERS)
    return np.where(
        is_fused,
        core.marked_ancestors(parents, is_again & is_whole_product),
        core.marked_ancestors(parents, is_again | is_whole_product),
    )


def nest_of(profile: Events) -> Nest:
    host = profile.host
    events = host.take(np.lexsort((host["kind"], -host["duration"], host["start"], host["lane"])))
    is_coarse = not (events["start"] % _MICROSECOND).any()
    parents = core.event_parents(events, _MICROSECOND if is_coarse else _ROUNDING_NANOSECONDS)

    arguments = events["arguments"].copy()
    has_rule = (events["kind"] == Kind.OPERATOR) & profile.where(events["name"], family_of) & (arguments >= 0)
    may_own = has_rule & ~_passes_work_on(profile, events, parents, has_rule)

    numbers = np.flatnonzero(np.bincount(arguments[may_own])).tolist()
    signatures = {number: signature_of(profile.text(number), profile.parts(number)) for number in numbers}
    owns = may_own & np.isin(arguments, [number for number, each in signatures.items() if each.cost])
    return Nest(events, parents, core.outermost_marked(parents, owns), signatures)
