"""Keeps idle monitors for the next call, since starting one includes calibrating its clock."""

import atexit
import os
import threading
from collections import Counter

from roofbench._blocks.monitor import Monitor

_MAX_STRAY_MONITORS = 4

_lock = threading.RLock()
_idle: list[Monitor] = []
_leased: list[Monitor] = []


def rotated(cpus: list[int]) -> list[int]:
    """Starts the list at a place that depends on the process, to spread concurrent programs over cores."""
    first = os.getpid() % len(cpus)
    return cpus[first:] + cpus[:first]


def lease(cpus: list[int], clock: str) -> Monitor:
    """Gives the caller sole use of a monitor, on whichever of `cpus` this process uses least."""
    with _lock:
        busy = Counter(monitor.cpu for monitor in _leased)
        for monitor in [monitor for monitor in _idle if not monitor.is_alive()]:
            _idle.remove(monitor)
            monitor.close()
        ready = {monitor.cpu: monitor for monitor in _idle if monitor.clock == clock}
        cpu = min(rotated(cpus), key=lambda cpu: (busy[cpu], cpu not in ready))
        if cpu in ready:
            _idle.remove(ready[cpu])
        _leased.append(ready.get(cpu) or Monitor(cpu, clock))
        return _leased[-1]


def release(monitor: Monitor, *, reusable: bool) -> None:
    """A monitor is `reusable` only if it has answered every request."""
    with _lock:
        if monitor not in _leased:  # it belongs to the process that this one was forked from
            return
        _leased.remove(monitor)
        if reusable and not any((other.cpu, other.clock) == (monitor.cpu, monitor.clock) for other in _idle):
            _idle.append(monitor)
            return
    monitor.close()


def idle_cpus() -> set[int]:
    with _lock:
        return {monitor.cpu for monitor in _idle}


def make_room_for(cpu: int) -> None:
    """Closes the oldest idle monitor, or a worker that moves from core to core would leave one on each."""
    with _lock:
        if len(_idle) >= _MAX_STRAY_MONITORS and cpu not in idle_cpus():
            _idle.pop(0).close()


@atexit.register
def close_all() -> None:
    with _lock:
        for monitor in _idle + _leased:
            monitor.close()
        _idle.clear()
        _leased.clear()


def _forget_after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for monitor in _idle + _leased:
        monitor.disown()
    _idle.clear()
    _leased.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
