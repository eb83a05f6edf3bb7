from typing import Any

from numpy.typing import NDArray

def allowed_cpus() -> list[int]: ...
def active_isa() -> str: ...

BIN_BITS: int
LOWEST_OCTAVE: int

def classify_samples(
    compute: float,
    bandwidth: float,
    intensity: NDArray[Any],
    achieved: NDArray[Any],
    arrays: tuple[NDArray[Any], NDArray[Any], NDArray[Any]] | None,
    threads: int,
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...
def summarize_samples(
    compute: float, bandwidth: float, intensity: NDArray[Any], achieved: NDArray[Any], threads: int
) -> tuple[list[int], float, float, bytes]: ...
