"""From whichever of FLOPs, bytes, time, rates and intensity a row gives, to the others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from roofbench._readers.tables.headers import OF_TRAFFIC, OF_WORK, Quantity, Role

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Values = NDArray[np.float64]
    """In SI units, with NaN in the rows that do not tell."""


class Traffic(NamedTuple):
    intensity: Values | None
    bytes: Values | None
    bandwidth: Values | None


class Quantities(NamedTuple):
    """None stands for a figure that follows from no mix of the table's columns."""

    flops: Values | None
    rate: Values | None
    seconds: Values | None
    levels: dict[str | None, Traffic]
    shares: dict[str, Values]
    """Each precision's part of the FLOPs, if the table has them by precision."""


def first_known(*options: Values | Callable[[], Values | None] | None) -> Values | None:
    """Row by row. An option is computed only if some row still needs it."""
    known = None
    for option in options:
        values = option() if callable(option) else option
        if values is None:
            continue
        known = values if known is None else np.where(np.isnan(known), values, known)
        if not np.isnan(known).any():
            break
    return known


def over(top: Values | None, bottom: Values | None) -> Values | None:
    return None if top is None or bottom is None else top / bottom


def _times(one: Values | None, other: Values | None) -> Values | None:
    return None if one is None or other is None else one * other


def _total(parts: Iterable[Values | None]) -> Values | None:
    given = [part for part in parts if part is not None]
    if not given:
        return None
    return np.where(np.isnan(given).all(axis=0), np.nan, np.nansum(given, axis=0))


def derive(given: Mapping[Role, Values]) -> Quantities:
    """Counts win over rates, and rates over an intensity, since the later were likely rounded from them."""
    precisions = [scope for scope in _scopes(given, OF_WORK) if scope is not None]
    levels = {
        scope: Traffic(*(given.get((quantity, scope)) for quantity in _TRAFFIC_ORDER))
        for scope in _scopes(given, OF_TRAFFIC)
    }
    timed = given.get((Quantity.SECONDS, None))
    counts = {scope: given.get((Quantity.FLOPS, scope)) for scope in precisions}
    rates = {
        scope: first_known(over(counts[scope], timed), given.get((Quantity.RATE, scope)))
        for scope in precisions
    }
    counted = first_known(
        given.get((Quantity.FLOPS, None)),
        lambda: _total(first_known(counts[scope], _times(rates[scope], timed)) for scope in precisions),
    )
    rated = first_known(given.get((Quantity.RATE, None)), lambda: _total(rates.values()))

    each = levels.values()
    seconds = first_known(timed, *(partial(over, one.bytes, one.bandwidth) for one in each))
    flops = first_known(
        counted, *(partial(_times, one.intensity, one.bytes) for one in each), partial(_times, rated, seconds)
    )
    rate = first_known(
        partial(over, counted, timed),
        rated,
        partial(over, flops, seconds),
        *(partial(_times, one.intensity, one.bandwidth) for one in each),
    )
    seconds = first_known(seconds, partial(over, flops, rate))

    def complete(one: Traffic) -> Traffic:
        intensity = first_known(
            partial(over, counted, one.bytes),
            partial(over, rated, one.bandwidth),
            one.intensity,
            partial(over, flops, one.bytes),
            partial(over, rate, one.bandwidth),
        )
        return Traffic(
            intensity,
            first_known(one.bytes, partial(_times, one.bandwidth, seconds)),
            first_known(partial(over, one.bytes, seconds), one.bandwidth),
        )

    shares = {
        scope: first_known(over(counts[scope], flops), over(rates[scope], rate)) for scope in precisions
    }
    return Quantities(
        flops,
        rate,
        seconds,
        {scope: complete(one) for scope, one in levels.items()},
        {scope: np.nan_to_num(share) for scope, share in shares.items() if share is not None},
    )


def what_follows(roles: Iterable[Role]) -> tuple[bool, bool]:
    """Whether columns in these roles give an intensity, and whether they give a rate."""
    found = derive({role: np.full(1, np.nan) for role in roles})
    return any(one.intensity is not None for one in found.levels.values()), found.rate is not None


_TRAFFIC_ORDER = (Quantity.INTENSITY, Quantity.BYTES, Quantity.BANDWIDTH)


def _scopes(roles: Iterable[Role], quantities: tuple[Quantity, ...]) -> list[str | None]:
    return list(dict.fromkeys(scope for quantity, scope in roles if quantity in quantities))
