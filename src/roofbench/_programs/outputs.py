"""The names of a profile's files, of which each rank of an MPI job needs its own."""

import os
from pathlib import Path

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath

# Each launcher's variables for a process's rank and for the number of ranks.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMIX_RANK", "PMIX_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def mpi_rank() -> tuple[str, bool]:
    """Returns this process's rank, and whether there are others."""
    for rank, size in _LAUNCHERS:
        if os.environ.get(rank, "").isdecimal():
            return os.environ[rank], os.environ[rank] != "0" or os.environ.get(size, "1") != "1"
    return "0", False


def own_path(pattern: StrPath) -> Path:
    """Fills in {rank} and {pid}."""
    text, (rank, has_others) = os.fspath(pattern), mpi_rank()
    if has_others and "{rank}" not in text and "{pid}" not in text:
        example = Path(text).with_stem(Path(text).stem + "-{rank}")
        raise InputError(f"every rank would write {text}; give each a file of its own, as in '{example}'")
    return Path(text.replace("{rank}", rank).replace("{pid}", str(os.getpid())))
