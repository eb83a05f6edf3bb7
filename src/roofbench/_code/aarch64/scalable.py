"""The length of this host's SVE vectors."""

import ctypes
from functools import cache

_PR_SVE_GET_VL, _LENGTH_MASK = 51, 0xFFFF


@cache
def vector_length() -> int | None:
    """Returns the length in bytes, or None without SVE."""
    answer: int = ctypes.CDLL(None).prctl(_PR_SVE_GET_VL, 0, 0, 0, 0)
    return answer & _LENGTH_MASK if answer > 0 else None
