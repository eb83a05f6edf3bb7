"""What profiling a program gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from roofbench._roofline.model import RooflineModel

if TYPE_CHECKING:
    import polars as pl

    from roofbench._programs.listings import ListedInstruction


@dataclass(frozen=True, eq=False, kw_only=True)
class Profile:
    """Where a program's time went, what it did there, and what bounds it."""

    command: tuple[str, ...]
    """The arguments, or a callable's name."""
    returncode: int
    """The exit status, or minus the signal that killed it."""
    seconds: float
    """By the wall clock. The rows have CPU time."""
    passes: int
    sampler: str
    """`perf` for the kernel's task clock, or `ptrace` where that is denied."""
    model: RooflineModel | None = field(repr=False)
    """One thread's roofs, for the number of threads that ran longest. None if nothing was placed."""
    warnings: tuple[str, ...] = field(repr=False)
    """What may make the figures wrong or incomplete. Each was also issued as a `MeasurementWarning`."""
    _rows: pl.DataFrame = field(repr=False)
    _listings: Mapping[int, Sequence[ListedInstruction]] = field(repr=False)
    _roofs: Mapping[int, RooflineModel] = field(repr=False)

    @property
    def rows(self) -> pl.DataFrame:
        """A row for each hot loop and for the rest of each function, those with the most to gain first."""
        return self._rows.clone()


def own_roofs(result: Profile) -> Mapping[int, RooflineModel]:
    """One thread's roofs for each number of threads."""
    return result._roofs


def hottest(result: Profile, least_share: float) -> Profile:
    rows = result._rows
    return replace(result, _rows=rows.filter(rows["share"] >= least_share), _listings={})


def listings(result: Profile) -> Mapping[int, Sequence[ListedInstruction]]:
    """The instructions of the hottest rows, by each row's index."""
    return result._listings
