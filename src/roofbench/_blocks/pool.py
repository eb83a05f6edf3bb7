"""Keeps idle monitors and workers for the next call, since starting one includes calibrating its clock."""

import atexit
import os
import threading
from collections import Counter
from collections.abc import Callable
from typing import TypeVar, cast

from roofbench._blocks.child import Child

_MAX_STRAY_MONITORS = 4

_Kind = TypeVar("_Kind", bound=Child)
_lock = threading.RLock()
_idle: list[Child] = []
_leased: list[Child] = []


def rotated(cpus: list[int]) -> list[int]:
    """Starts the list at a place that depends on the process, to spread concurrent programs over cores."""
    first = os.getpid() % len(cpus)
    return cpus[first:] + cpus[:first]


def lease(kind: Callable[[int, str], _Kind], cpus: list[int], clock: str) -> _Kind:
    """Gives the caller sole use of a child of this class, on whichever of `cpus` this process uses least."""
    with _lock:
        busy = Counter(child.cpu for child in _leased)
        for dead in [child for child in _idle if not child.is_alive()]:
            _idle.remove(dead)
            dead.close()
        ready = {
            child.cpu: cast(_Kind, child) for child in _idle if type(child) is kind and child.clock == clock
        }
        cpu = min(rotated(cpus), key=lambda cpu: (busy[cpu], cpu not in ready))
        if cpu in ready:
            _idle.remove(ready[cpu])
        _leased.append(leased := ready.get(cpu) or kind(cpu, clock))
        return leased


def release(child: Child, *, reusable: bool) -> None:
    """A child is `reusable` only if it has answered every request."""
    with _lock:
        if child not in _leased:  # it belongs to the process that this one was forked from
            return
        _leased.remove(child)
        twins = (other for other in _idle if type(other) is type(child))
        if reusable and not any((other.cpu, other.clock) == (child.cpu, child.clock) for other in twins):
            _idle.append(child)
            return
    child.close()


def has_idle(kind: type[Child]) -> bool:
    with _lock:
        return any(type(child) is kind for child in _idle)


def idle_cpus() -> set[int]:
    with _lock:
        return {child.cpu for child in _idle}


def make_room_for(cpu: int) -> None:
    """Closes the oldest idle monitor, or a worker that moves from core to core would leave one on each."""
    with _lock:
        if len(_idle) >= _MAX_STRAY_MONITORS and cpu not in idle_cpus():
            _idle.pop(0).close()


@atexit.register
def close_all() -> None:
    with _lock:
        for child in _idle + _leased:
            child.close()
        _idle.clear()
        _leased.clear()


def _forget_after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for child in _idle + _leased:
        child.disown()
    _idle.clear()
    _leased.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
