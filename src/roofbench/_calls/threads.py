"""Detects other threads and child processes that run while a function is timed."""

import resource
import time
from contextlib import suppress
from pathlib import Path

_THREAD_CPU_CLOCK = 6


def _other_seconds() -> float:
    # The process's clock counts a running thread only at timer ticks, unless its own clock was just read.
    with suppress(OSError):
        for thread in Path("/proc/self/task").iterdir():
            with suppress(OSError):  # It has ended since.
                time.clock_gettime(~int(thread.name) << 3 | _THREAD_CPU_CLOCK)
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() - time.thread_time() + children.ru_utime + children.ru_stime


class OtherThreads:
    """The CPU time of this process's other threads, and of the children that it waits for."""

    def __init__(self) -> None:
        self._readings = [(time.perf_counter(), _other_seconds())]

    def recent_share(self) -> float:
        """Covers about the later half of the time so far, as threads left spinning earlier soon stop."""
        now, used = time.perf_counter(), _other_seconds()
        middle = (self._readings[0][0] + now) / 2
        then, used_then = max(reading for reading in self._readings if reading[0] <= middle)
        self._readings.append((now, used))
        return (used - used_then) / (now - then)
