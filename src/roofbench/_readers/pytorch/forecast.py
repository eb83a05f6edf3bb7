"""What a profile's operators would take on another device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roofbench._roofline.model import RooflineModel

_Values = NDArray[np.float64]

# A kernel with less work than the first figure shows the cost of running at all, unless it is just slow.
_TINY_SECONDS, _HIGHEST_FLOOR_SECONDS = 1e-6, 20e-6


class Forecast(NamedTuple):
    """The time of a PyTorch profile's classified operators under another `model`."""

    model: RooflineModel
    measured_seconds: float
    """What they took in the profile."""
    ideal_seconds: float
    """At that model's roofs, but with no kernel under the floor."""
    seconds: float
    """If each call's time above the floor keeps its efficiency."""
    floor_seconds: float
    """What a kernel with next to no work took in the profile, or 0 if it has none."""


def floor_of(seconds: _Values, ideal: _Values, kernels: _Values) -> float:
    each = seconds / kernels
    shown = each[(ideal < _TINY_SECONDS) & (each > 0) & (each < _HIGHEST_FLOOR_SECONDS)]
    return float(np.median(shown)) if len(shown) else 0.0


def times_there(seconds: _Values, floors: _Values, here: _Values, there: _Values) -> tuple[_Values, _Values]:
    """Each call's ideal time and its time at the measured efficiency, from its times at both roofs."""
    floors = np.minimum(floors, seconds)
    ratios = np.divide(there, here, out=np.ones_like(here), where=here > 0)
    at_efficiency = floors + (seconds - floors) * ratios
    # A call may beat the roof of main memory, from a cache; but the floor must not take it past that roof.
    return np.maximum(there, floors), np.maximum(at_efficiency, np.minimum(there, seconds * ratios))


def over_ranks(forecasts: Sequence[Forecast]) -> Forecast | None:
    if not forecasts:
        return None
    models, measured, ideal, seconds, floors = zip(*forecasts, strict=True)
    return Forecast(models[0], sum(measured), sum(ideal), sum(seconds), float(np.median(floors)))
