"""Rates, times and shares as people write them."""

import math
import re
from contextlib import suppress
from decimal import Decimal
from typing import Literal

from roofbench._base.errors import InputError

RateUnit = Literal["FLOP/s", "B/s", "Hz"]

_PREFIXES = ["", "k", "M", "G", "T", "P", "E"]
_NUMBER = r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)\s*(?P<prefix>(?i:[kMGTPE]))?"
# A small b would be bits.
_RATE_PATTERNS = {
    "FLOP/s": _NUMBER + r"(?i:(?:FL)?OPS?(?:/s(?:ec)?)?)?",
    "B/s": _NUMBER + r"(?:(?P<binary>i)?(?:B|(?i:bytes?))(?i:/s(?:ec)?|ps)?)?",
    "Hz": _NUMBER + "(?i:Hz)?",
}
_EXAMPLES = {
    "Hz": "3GHz or 2.4e9",
    "FLOP/s": "15TFLOP/s or 1.5e13",
    "B/s": "900GB/s, 840GiB/s or 9e11 (B is bytes; b is refused)",
}


def scaled(value: float, power_of_ten: int) -> float:
    """Moves the decimal point, so that 355.79 and 355.79e9 turn into each other with no rounding error."""
    return float(Decimal(repr(value)).scaleb(power_of_ten))


def parse_rate(text: str, unit: RateUnit) -> float:
    match = re.fullmatch(_RATE_PATTERNS[unit], text.strip())
    if match:
        power = [prefix.lower() for prefix in _PREFIXES].index((match["prefix"] or "").lower())
        number = float(match["number"])
        rate = number * 2.0 ** (10 * power) if match.groupdict().get("binary") else scaled(number, 3 * power)
        if 0 < rate < math.inf:
            return rate
    raise InputError(f"{text!r} is not a positive rate such as {_EXAMPLES[unit]}")


def parse_peak(text: str) -> tuple[float, str]:
    """Returns a rate of work, and its unit: FLOP, or another as in 5GLUP/s."""
    found = re.fullmatch(r"(.*?\d\.?\s*[kKMGTP]?)([A-Za-z]{2,16}?)(?:s?/s(?:ec)?|S)", text.strip())
    if not found or re.fullmatch(r"(?i)[kmgtpe]?flop", found[2]):
        return parse_rate(text, "FLOP/s"), "FLOP"
    if re.fullmatch(r"(?i)[kmgtpe]?op", found[2]):
        return parse_rate(text, "FLOP/s"), "OP"
    if re.fullmatch(r"(?i)[kmgtp]?(i?b|bytes?|bits?)p?", found[2]):
        raise InputError(f"{text!r} is a bandwidth, and not a rate of work such as 15TFLOP/s")
    return parse_rate(found[1], "FLOP/s"), found[2]


def format_rate(rate: float, unit: str, digits: int = 5) -> str:
    rate = float(f"{rate:.{digits}g}")  # Otherwise 999.9 G would print as 1e+03 G.
    power = min(max(math.floor(math.log10(rate) / 3), 0), len(_PREFIXES) - 1)
    return f"{rate / 1000**power:.{digits}g} {_PREFIXES[power]}{unit}"


def format_seconds(seconds: float) -> str:
    units = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
    unit = next((unit for unit, scale in units.items() if seconds * scale >= 1), "ns" if seconds else "s")
    value = seconds * units[unit]
    return f"{value:,.0f} {unit}" if 1000 <= value < 1e12 else f"{value:.4g} {unit}"


def format_bytes(size: float) -> str:
    return format_rate(max(size, 1), "B", 3)


def parse_share(text: str, name: str) -> float:
    number = text.strip().removesuffix("%")
    with suppress(ValueError):
        if 0 <= (share := float(number) / (1 if number == text.strip() else 100)) <= 1:
            return share
    raise InputError(f"{name} is a share of at most 1, such as 2% or 0.02, not {text!r}")
