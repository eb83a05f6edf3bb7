"""What a comparison shows."""

from enum import StrEnum


class Verdict(StrEnum):
    """`FASTER` and `SLOWER` are shown to exceed the tolerance, and `SAME` to lie within it."""

    FASTER = "faster"
    SLOWER = "slower"
    SAME = "same"
    INCONCLUSIVE = "inconclusive"


def judge(ratio: float, uncertainty: float, tolerance: float) -> Verdict:
    """`ratio` is the new time over the old."""
    low, high = ratio - uncertainty, ratio + uncertainty
    if low > 1 + tolerance:
        return Verdict.SLOWER
    if high < 1 - tolerance:
        return Verdict.FASTER
    return Verdict.SAME if 1 - tolerance <= low and high <= 1 + tolerance else Verdict.INCONCLUSIVE
