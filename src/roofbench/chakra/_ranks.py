"""Finds and writes the files of a workload, which has one trace for each rank."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from roofbench._base.errors import InputError, warn_caller
from roofbench._base.files import StrPath, file_errors, scratch_folder, syncing_meanwhile

_RANK_FILE = re.compile(r"(?P<prefix>.+)\.(?P<rank>0|[1-9][0-9]{0,8})\.et(?P<gzip>\.gz)?", re.DOTALL)
_TRACE_SUFFIX = re.compile(r"(\.[0-9]+)?(\.(et|eg|chakra|jsonl?))?(\.gz)?\Z", re.IGNORECASE)
_PREFIXES_SHOWN = 5


def rank_files(prefix: StrPath) -> dict[int, Path]:
    """Finds each rank's `<prefix>.<rank>.et`, or else `.et.gz`, in ascending order. Ranks may be missing.

    The name of one such file stands for them all, and a folder for the one workload in it. Any other file is
    the only rank: the one in its name (`a.3.json`), or 0. Raises InputError if nothing is found.
    """
    if not isinstance(prefix, str | os.PathLike):
        raise InputError(f"expected the prefix of a workload's files, not a {type(prefix).__name__}")
    path = Path(prefix)
    named = _RANK_FILE.fullmatch(path.name)
    workloads = _workloads(path.parent)
    if named and path.is_file():
        return workloads.get(named["prefix"], {}) | {int(named["rank"]): path}
    if path.name in workloads:
        return workloads[path.name]
    if path.is_dir():
        workloads = _workloads(path)
        if len(workloads) == 1:
            return next(iter(workloads.values()))
        problem = f"the folder {os.fspath(prefix)} holds {len(workloads) or 'no'} workloads"
    elif path.exists():
        rank = _TRACE_SUFFIX.findall(path.name)[0][0]
        return {int(rank[1:]) if rank else 0: path}
    else:
        problem = f"found no trace: neither {os.fspath(prefix)} nor {os.fspath(prefix)}.0.et exists"
    names = sorted(str(next(iter(files.values())).with_name(name)) for name, files in workloads.items())
    shown = ", ".join(names[:_PREFIXES_SHOWN]) + ", ..." * (len(names) > _PREFIXES_SHOWN)
    raise InputError(f"{problem}; name one of the prefixes {shown}" if names else problem)


def prefix_name(path: StrPath) -> str:
    """Returns a rank file's prefix without its folder: `llama` for `out/llama.3.et.gz`."""
    return _TRACE_SUFFIX.sub("", Path(path).name, count=1) or "trace"


def _workloads(folder: Path) -> dict[str, dict[int, Path]]:
    with file_errors("list", folder):
        names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    workloads: dict[str, dict[int, Path]] = {}
    matches = filter(None, map(_RANK_FILE.fullmatch, names))
    for found in sorted(matches, key=lambda found: (int(found["rank"]), bool(found["gzip"]))):
        workloads.setdefault(found["prefix"], {}).setdefault(int(found["rank"]), folder / found[0])
    return workloads


def protect_inputs(inputs: Iterable[Path], folder: Path) -> None:
    """Refuses an output folder that holds an input, or the target of an input that is a link."""
    target = folder.resolve()
    for path in inputs:
        if target in (path.parent.resolve(), path.resolve().parent):
            raise InputError(
                f"{folder} holds the input {path}, which is never changed: choose another folder"
            )


@contextmanager
def staged_workload(prefix: Path) -> Iterator[Path]:
    """Yields a folder whose files move beside `prefix` at the end, so a failure never mixes two runs."""
    with file_errors("write to", prefix.parent):
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(rank_file(prefix, 0)) as staging:
            yield staging
            for file in list(staging.iterdir()):
                file.replace(prefix.with_name(file.name))


def write_staged(pieces: Iterable[NDArray[np.uint8]], path: Path) -> None:
    """Syncs each piece to disk while the next is made."""
    with path.open("wb") as file:
        with syncing_meanwhile(file, pause_seconds=0.005):
            file.writelines(piece.data for piece in pieces)
        file.flush()
        os.fsync(file.fileno())


def rank_file(prefix: Path, rank: int) -> Path:
    return Path(f"{prefix}.{rank}.et")


def warn_of_leftovers(prefixes: Iterable[Path], ranks: Collection[int]) -> None:
    """Warns of other ranks' files from an earlier run, which would be taken for part of the workload."""
    for prefix in prefixes:
        if others := [
            file for rank, file in rank_files(rank_file(prefix, min(ranks))).items() if rank not in ranks
        ]:
            more = f" and {len(others) - 1:,} more are" if len(others) > 1 else " is"
            text = f"{others[0]}{more} left from a run with other ranks: remove what is not wanted"
            warn_caller(text)
            return
