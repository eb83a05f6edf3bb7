"""Caches measured models, one for each machine, instruction set and choice of CPUs."""

import hashlib
import os
import platform
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from roofbench._base.documents import json_document
from roofbench._base.errors import MeasurementWarning, RoofbenchError, warn_caller
from roofbench._host.ceilings.measure import (
    host_topology,
    issue_warnings,
    kernel_isa,
    measure_topology,
    model_so_far,
)
from roofbench._host.ceilings.progress import Progress
from roofbench._host.processor import cpu_name
from roofbench._host.topology import Topology
from roofbench._roofline.model import RooflineModel, model_from_document

# Raise this when a change of method or metadata outdates what was measured before.
_METHOD_VERSION = 2
# A refresh is meant to see the machine as it is now, so it builds only on recent slices.
_RECENT_SECONDS = 3600


def host_model(threads: int | None, *, refresh: bool, is_hurried: bool = False) -> RooflineModel:
    """Returns the cached model, or measures one. It is cached once each ceiling has had an unshared core.

    Until then each use tries to complete it, except a hurried one soon after another.
    """
    topology = host_topology(threads)
    path = _cache_folder() / _file_name(topology)
    model = None if refresh else _read(path)
    if model is None and is_hurried and _is_recent(partial := path.with_suffix(".partial")):
        model = model_so_far(topology, Progress.read(partial))
    if model is None:
        with _measurement_lock(path.parent):
            model = (None if refresh else _read(path)) or _measure_and_cache(topology, path, refresh)
    issue_warnings(model)
    return model


def _is_recent(path: Path) -> bool:
    with suppress(OSError):
        return 0 <= time.time() - path.stat().st_mtime < _RECENT_SECONDS
    return False


def _cache_folder() -> Path:
    if chosen := os.environ.get("ROOFBENCH_CACHE_DIR"):
        return Path(chosen)
    # Unlike Path.home, expanduser does not raise for a user without a home, as in some containers.
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "roofbench")  # noqa: PTH111


def _file_name(topology: Topology) -> str:
    """Hashes the host's name, since nodes share a home folder, and its hardware, which a cloud can resize."""
    memory_gib = round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30)
    hardware = cpu_name(*topology.cpus), memory_gib, kernel_isa(), topology
    identity = (_METHOD_VERSION, platform.node(), *hardware)
    return f"host-{len(topology.cpus)}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}.json"


def _read(path: Path) -> RooflineModel | None:
    with suppress(RoofbenchError), json_document(path) as document:
        return model_from_document(document)
    return None


@contextmanager
def _measurement_lock(folder: Path) -> Iterator[None]:
    """Processes that start together would spoil one another's measurements."""
    import fcntl  # which Windows lacks

    with ExitStack() as stack:
        # A folder that cannot be written is reported when the model is saved.
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            name = hashlib.sha256(os.fsencode(platform.node())).hexdigest()[:16]
            fcntl.flock(stack.enter_context((folder / f"{name}.lock").open("w")), fcntl.LOCK_EX)
        yield


def _measure_and_cache(topology: Topology, path: Path, refresh: bool) -> RooflineModel:
    partial = path.with_suffix(".partial")
    progress = Progress.read(partial)
    if refresh and not 0 <= time.time() - progress.started < _RECENT_SECONDS:
        progress = Progress()
    model = measure_topology(topology, progress, only_missing=not refresh)
    try:
        if model.metadata["shared_ceilings"]:
            progress.write(partial)
        else:
            model.save(path)
            with suppress(OSError):
                partial.unlink()
    except RoofbenchError as error:
        message = f"{error}; set ROOFBENCH_CACHE_DIR to a folder where the measurement can be kept"
        warn_caller(message, MeasurementWarning)
    return model
