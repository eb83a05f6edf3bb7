"""Refuses to use Polars in a forked child, where its threads are gone and every query would wait for ever."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from roofbench._base.errors import UnsupportedHostError

FORK_CURE = "Start processes with multiprocessing.get_context('spawn') or 'forkserver'"
_POLARS_THREADS = ("polars", "async-executor", "tokio")

_had_threads = _lost_threads = False


def _note_threads() -> None:
    global _had_threads
    _had_threads = "polars" in sys.modules
    with suppress(OSError):  # Where threads cannot be listed, Polars is taken to have started its own.
        names = ((thread / "comm").read_text() for thread in Path("/proc/self/task").iterdir())
        _had_threads = _had_threads and any(name.startswith(_POLARS_THREADS) for name in names)


def _note_fork() -> None:
    global _lost_threads
    _lost_threads |= _had_threads


def require_polars_threads() -> None:
    if _lost_threads:
        raise UnsupportedHostError(
            f"this process was forked after its parent had used Polars, which would hang here. {FORK_CURE}"
        )


def forks_its_workers(executor: object) -> bool:
    """The standard library's pool of processes keeps its context here, and has no public way to it."""
    context = getattr(executor, "_mp_context", None)
    return context is not None and context.get_start_method() == "fork"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_threads, after_in_child=_note_fork)
