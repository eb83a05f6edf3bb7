"""Empties the caches before a call."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from roofbench._host.topology import read_topology
from roofbench._native import core

# The lower bound serves where the system gives no sizes.
_LEAST_SWEEP_BYTES, _MOST_SWEEP_BYTES = 32 << 20, 512 << 20


def _extents(arguments: tuple[Any, ...]) -> Iterator[tuple[int, int]]:
    """The address and size of each contiguous array or buffer."""
    for value in arguments:
        with suppress(TypeError, ValueError, BufferError):
            array = value if isinstance(value, np.ndarray) else np.asarray(memoryview(value))
            if array.flags.forc and not isinstance(value, np.generic):
                yield array.ctypes.data, array.nbytes


def evicting(arguments: tuple[Any, ...], setup: Callable[[], object] | None) -> Callable[[], None]:
    """A cache may protect its contents from a sweep, so the arguments' own lines are flushed as well."""
    caches = read_topology([core.current_cpu()]).caches.values()
    size = min(max(2 * sum(level[0].size for level in caches), _LEAST_SWEEP_BYTES), _MOST_SWEEP_BYTES)
    other_data = np.ones(size, np.uint8)

    def prepare() -> None:
        if setup:
            setup()
        core.read_lines(other_data.ctypes.data, size)
        for extent in _extents(arguments):
            core.flush_lines(*extent)

    return prepare
