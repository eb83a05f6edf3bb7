"""Checks of the options that several public functions share."""

import math
from numbers import Real
from typing import Any

from roofbench._base.errors import InputError

DEFAULT_TOLERANCE = 0.02


def positive(name: str, value: Any, most: float) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not (math.isfinite(value) and 0 < float(value) <= most)
    ):
        raise InputError(f"{name} must be a number above 0 and at most {most:g}, not {value!r}")
    return float(value)


def checked_tolerance(tolerance: Any) -> float:
    return positive("tolerance (a fraction: 0.02 is 2%)", tolerance, 0.5)


def checked_budget(budget: Any) -> float:
    return positive("budget (in seconds)", budget, 3600)
