"""Names the bottleneck from the cycles that each kind of work takes alone."""

from collections.abc import Mapping

from roofbench._blocks.explain.results import Bottleneck

# These are shares of the block's time.
FULL, NEARLY_FULL, LEAST_NAMED = 0.87, 0.8, 0.7
# A part that takes this much longer than the whole is no faithful part of it.
_UNFAITHFUL = 1.25
_TIE = 0.04
# In a tie, the unit goes before the chain and the front end, since relieving those would then gain nothing.
_PRECEDENCE = (
    *(Bottleneck.DIVIDE, Bottleneck.MULTIPLY, Bottleneck.SHUFFLE, Bottleneck.STORE, Bottleneck.LOAD),
    *(Bottleneck.FLOATING_POINT, Bottleneck.INTEGER, Bottleneck.LATENCY, Bottleneck.FRONT_END),
)


def ranked(alone: Mapping[Bottleneck, float], cycles: float, least: float) -> list[Bottleneck]:
    """The kinds that take at least the share `least` of the block's `cycles`, the likeliest first."""
    shares = {
        kind: min(own / cycles, 1) for kind, own in alone.items() if least <= own / cycles <= _UNFAITHFUL
    }
    order = []
    while shares:
        fullest = max(shares.values())
        order.append(next(kind for kind in _PRECEDENCE if shares.get(kind, 0) >= fullest - _TIE))
        del shares[order[-1]]
    return order
