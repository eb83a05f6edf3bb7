"""The limits that `ulimit` sets, which explain some failures."""

import sys

from roofbench._base.errors import UnsupportedHostError

_LIMITS = {
    "RLIMIT_AS": ("address space", "-v"),
    "RLIMIT_DATA": ("data", "-d"),
    "RLIMIT_FSIZE": ("file size", "-f"),
}
# Polars reserves this much for its code, its allocator and its threads, and aborts if it cannot.
_TABLES_ADDRESS_SPACE = 1536 << 20


def _limit(name: str) -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    size = resource.getrlimit(getattr(resource, name))[0]
    return None if size == resource.RLIM_INFINITY else size


def limits_in_force() -> str:
    """The end of a message; empty if nothing is limited."""
    listed = [
        f"{what} to {size / 2**20:,.4g} MiB (ulimit {option})"
        for name, (what, option) in _LIMITS.items()
        if (size := _limit(name)) is not None
    ]
    return f"; this process's limits hold its {', and its '.join(listed)}" if listed else ""


def require_room_for_tables() -> None:
    if (
        (size := _limit("RLIMIT_AS")) is not None
        and size < _TABLES_ADDRESS_SPACE
        and "polars" not in sys.modules
    ):
        raise UnsupportedHostError(
            f"tables need {_TABLES_ADDRESS_SPACE >> 20:,} MiB of address space, most of it "
            f"unused{limits_in_force()}"
        )
