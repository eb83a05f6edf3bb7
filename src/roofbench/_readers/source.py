"""What every reader of samples returns."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from roofbench._roofline.model import RooflineModel

if TYPE_CHECKING:
    import polars as pl

    from roofbench._readers.tables.delimited import Delimited


@dataclass(frozen=True)
class Source:
    """One input as a table, whose columns columns.py can name."""

    name: str
    """For messages: the path as the user gave it."""
    frame: pl.LazyFrame
    model: RooflineModel | None = None
    """The device's own ceilings, if the file holds them."""
    notes: tuple[str, ...] = ()
    """How the file was read; shown with the summary."""
    doubts: tuple[str, ...] = ()
    """What may make the figures wrong; each becomes a warning."""
    caption: str = ""
    """A doubt about where the points lie, for under a picture."""
    is_users_table: bool = False
    """As against one that a reader of profiles or traces has made."""
    text: Delimited | None = None
    """The form of a CSV file, whose `frame` holds only text."""
    parquet: Path | None = None
    """A file that workers may be able to read for themselves."""
    scratch: object = None
    """Keeps alive the copy that `frame` reads in place of a pipe."""
