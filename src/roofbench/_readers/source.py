"""What every reader takes and returns."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from roofbench._base.inputs import InputFile
from roofbench._roofline.model import RooflineModel

if TYPE_CHECKING:
    from roofbench._readers.pytorch.forecast import Forecast
    from roofbench._readers.tables.delimited import Delimited


class Request(NamedTuple):
    """What the user has said that a reader may need."""

    model: RooflineModel | None = None
    precision: str | None = None
    column_names: Sequence[str] = ()
    """Columns that the header must hold, which help to find it."""
    level: str | None = None
    sheet: str | None = None
    forecast: RooflineModel | None = None


@dataclass(frozen=True)
class Source:
    """One input as a table of points. A reader that makes its own uses the columns of docs/formats.md."""

    name: str
    """For messages: the path as the user gave it."""
    frame: pl.LazyFrame
    model: RooflineModel | None = None
    """The device's own ceilings, if the file holds them."""
    hardware: Hashable = None
    """Files with equal values are from one kind of device, so their ceilings differ only by its clocks."""
    notes: tuple[str, ...] = ()
    """How the file was read; shown with the summary."""
    warnings: tuple[str, ...] = ()
    """What may make the figures wrong."""
    caption: str = ""
    """A warning about where the points lie, to be printed under a picture."""
    is_users_table: bool = False
    """Whether a user wrote it, so that it may hold totals and other rows that are no samples."""
    level: str | None = None
    """The memory level that holds the data of timed blocks. Other points leave it to the user."""
    adjusted_model: RooflineModel | None = None
    """The user's model as it applies to these points, if that differs."""
    ignored: tuple[str, ...] = ()
    """Columns that are kept, but play no role whatever their names suggest."""
    rows_choose_levels: bool = False
    """Whether each row has bytes only at the level that holds its data."""
    time_account: pl.DataFrame | None = None
    """Where all of a PyTorch profile's time went, in the samples and outside them."""
    forecast: Forecast | None = None
    first_row: int = 1
    """The number that messages give to the first row."""
    text: Delimited | None = None
    """The layout of a CSV file, whose `frame` holds only text."""
    is_parquet: bool = False
    is_small: bool = False
    """Whether it is a file that costs more to start on than to read."""
    file: InputFile | None = None
    """What `frame` reads. It keeps a temporary copy alive."""
