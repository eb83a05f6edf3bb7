"""Checks that this build has the timing code, which the CMake option ROOFBENCH_TIMING turns on."""

from roofbench._base.errors import UnsupportedHostError
from roofbench._native import core


def require_timing() -> None:
    """Call this before importing a module that needs Linux."""
    if not core.HAS_TIMING:
        raise UnsupportedHostError(
            "timing and measuring need Linux on x86-64 or AArch64, and this build of roofbench does not "
            "include them; presets, model files, classification, plots and traces work without them"
        )
