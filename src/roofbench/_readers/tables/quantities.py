"""Makes points from whichever of FLOPs, bytes, time, rates and intensity a table gives."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np

from roofbench._readers.tables.headers import OF_TRAFFIC, OF_WORK, Quantity, Role
from roofbench._roofline.point import Points, Traffic, Values


def first_known(*options: Values | Callable[[], Values | None] | None) -> Values | None:
    """Each row takes the first option that is not NaN. An option is computed only if some row needs it."""
    known = None
    for option in options:
        if option is None:
            continue
        if known is not None and not np.isnan(known.min(initial=0)):  # The least is NaN if any value is.
            break
        values = option() if callable(option) else option
        if values is not None:
            known = values if known is None else np.where(np.isnan(known), values, known)
    return known


def _over(top: Values | None, bottom: Values | None) -> Values | None:
    return None if top is None or bottom is None else top / bottom


def _times(one: Values | None, other: Values | None) -> Values | None:
    return None if one is None or other is None else one * other


def _total(parts: Iterable[Values | None]) -> Values | None:
    given = [part for part in parts if part is not None]
    if not given:
        return None
    return np.where(np.isnan(given).all(axis=0), np.nan, np.nansum(given, axis=0))


def derive(
    given: Mapping[Role, Values], parts: Mapping[str, str | None], labels: Mapping[str | None, str]
) -> Points:
    """Counts win over rates, and rates over an intensity, since the latter were likely rounded from them.

    `parts` and `labels` name the ceilings for the columns' precisions and levels.
    """
    precisions = [scope for scope in _scopes(given, OF_WORK) if scope is not None]
    levels = {
        labels.get(scope, str(scope)): Traffic(*(given.get((quantity, scope)) for quantity in _TRAFFIC_ORDER))
        for scope in _scopes(given, OF_TRAFFIC)
    }
    timed = given.get((Quantity.SECONDS, None))
    counts = {scope: given.get((Quantity.FLOPS, scope)) for scope in precisions}
    rates = {
        scope: first_known(_over(counts[scope], timed), given.get((Quantity.RATE, scope)))
        for scope in precisions
    }
    counted = first_known(
        given.get((Quantity.FLOPS, None)),
        lambda: _total(first_known(counts[scope], _times(rates[scope], timed)) for scope in precisions),
    )
    rated = first_known(given.get((Quantity.RATE, None)), lambda: _total(rates.values()))

    each = levels.values()
    seconds = first_known(timed, *(partial(_over, one.bytes, one.bandwidth) for one in each))
    flops = first_known(
        counted, *(partial(_times, one.intensity, one.bytes) for one in each), partial(_times, rated, seconds)
    )
    rate = first_known(
        partial(_over, counted, timed),
        rated,
        partial(_over, flops, seconds),
        *(partial(_times, one.intensity, one.bandwidth) for one in each),
    )
    seconds = first_known(seconds, partial(_over, flops, rate))

    def complete(one: Traffic) -> Traffic:
        intensity = first_known(
            partial(_over, counted, one.bytes),
            partial(_over, rated, one.bandwidth),
            one.intensity,
            partial(_over, flops, one.bytes),
            partial(_over, rate, one.bandwidth),
        )
        return Traffic(
            intensity,
            first_known(one.bytes, partial(_times, one.bandwidth, seconds)),
            first_known(partial(_over, one.bytes, seconds), one.bandwidth),
        )

    shares: dict[str, Values | float] = {}
    for scope in precisions:
        share, label = (
            first_known(_over(counts[scope], flops), _over(rates[scope], rate)),
            parts.get(scope) or scope,
        )
        if share is not None:
            shares[label] = shares.get(label, 0) + np.nan_to_num(share)
    return Points(flops, rate, seconds, shares, {label: complete(one) for label, one in levels.items()})


def derivable(roles: Iterable[Role]) -> tuple[bool, bool]:
    """Whether columns in these roles give an intensity, and whether they give a rate."""
    found = derive({role: np.full(1, np.nan) for role in roles}, {}, {})
    return any(one.intensity is not None for one in found.levels.values()), found.rate is not None


_TRAFFIC_ORDER = (Quantity.INTENSITY, Quantity.BYTES, Quantity.BANDWIDTH)


def _scopes(roles: Iterable[Role], quantities: tuple[Quantity, ...]) -> list[str | None]:
    return list(dict.fromkeys(scope for quantity, scope in roles if quantity in quantities))
