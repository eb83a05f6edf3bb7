"""Advisory locks on cores, which all of a machine's users and processes see. docs/clusters.md has the rules.

They are `flock`s on the kernel's own entries for a core, so nothing is created, owned or left behind.
"""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from roofbench._base.errors import UnsupportedHostError
from roofbench._base.files import file_errors
from roofbench._host.processor import SYSTEM_DEVICES, siblings

if sys.platform != "win32":  # `roofbench doctor` loads this module on Windows too.
    import fcntl

# After waiting this long for its turn, a monitor assumes that the lock's holder is frozen.
TURN_PATIENCE_SECONDS = 15
_RETRY_SECONDS = 0.02

_claims: set[int] = set()


class LockPaths(NamedTuple):
    turn: Path  # Monitors lock `turn` and `queue`: see csrc/blocks/turns.h.
    queue: Path
    claim: Path  # An executor's task locks this for as long as it runs.


def lock_paths(cpu: int) -> LockPaths:
    """All the CPUs of one core share these paths."""
    name = f"cpu{min(siblings(cpu))}"
    if not (chosen := os.environ.get("ROOFBENCH_LOCK_DIR")):
        entry = SYSTEM_DEVICES / "system/cpu" / name
        return LockPaths(entry, entry / "topology", entry / "topology/thread_siblings_list")
    paths = LockPaths(*(Path(chosen, f"{name}.{role}") for role in LockPaths._fields))
    with file_errors("keep locks in ROOFBENCH_LOCK_DIR,", chosen):
        for path in paths:
            with suppress(FileExistsError):
                path.mkdir(parents=True)
                path.chmod(0o755)  # Other users must be able to lock it, whatever the umask.
    return paths


def _try_claim(cpu: int) -> int | None:
    path = lock_paths(cpu).claim
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(descriptor)
            raise
    except BlockingIOError:
        return None
    except OSError as error:
        raise UnsupportedHostError(
            f"cannot lock {path} ({error.strerror}), which keeps tasks off one another's cores. "
            "Set ROOFBENCH_LOCK_DIR to a local folder that all of this machine's workers share"
        ) from error
    return descriptor


@contextmanager
def claim_core(cpus: Sequence[int], patience: float) -> Iterator[int | None]:
    """Locks and yields the first of `cpus` whose core is free, or None after `patience` seconds."""
    deadline = time.monotonic() + patience
    while True:
        for cpu in cpus:
            if (descriptor := _try_claim(cpu)) is not None:
                _claims.add(descriptor)
                try:
                    yield cpu
                finally:
                    _claims.remove(descriptor)
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
                    os.close(descriptor)
                return
        if time.monotonic() >= deadline:
            yield None
            return
        time.sleep(_RETRY_SECONDS)


def _close_claims_after_fork() -> None:
    """A forked child's copy of a descriptor would keep the lock held after the parent was killed."""
    while _claims:
        os.close(_claims.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_claims_after_fork)
