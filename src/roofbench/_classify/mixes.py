"""Reads the columns that say what a point's FLOPs and bytes consist of, which can lower its roof."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from roofbench._classify.matching import Ceilings
from roofbench._readers.tables.columns import Layout
from roofbench._readers.tables.decimals import DecimalMark, parse_numbers
from roofbench._roofline.labels import FlopKind
from roofbench._roofline.point import Values

_LOADED, _STORED, _KIND = MIX_COLUMNS = ("bytes_loaded", "bytes_stored", "flop_kind")


def has_loads(columns: Sequence[str]) -> bool:
    return _LOADED in columns and _STORED in columns


def read_only_level(layout: Layout, ceilings: Ceilings) -> str | None:
    """The level whose read-only ceiling bounds the table's loads. Its traffic must name no level."""
    level = ceilings.levels.get(None) if len(ceilings.levels) == 1 else None
    return level if has_loads(layout.names) and level in ceilings.model.peak_read_bandwidth else None


def loaded_share(batch: pl.DataFrame, mark: DecimalMark) -> Values:
    """NaN where either count is missing or unusable, which leaves the row under the level's own ceiling."""

    def numbers(cells: pl.Series) -> Values:
        if cells.dtype == pl.String:
            cells = parse_numbers(cells.str.strip_chars(), mark)
        elif not cells.dtype.is_numeric():
            return np.full(len(cells), np.nan)
        values: Values = cells.cast(pl.Float64).to_numpy()
        return np.where(values >= 0, values, np.nan)

    loaded = numbers(batch[_LOADED])
    return loaded / (loaded + numbers(batch[_STORED]))


def flop_kinds(batch: pl.DataFrame) -> dict[FlopKind, NDArray[np.bool_]] | None:
    if batch.schema.get(_KIND) not in (pl.String, pl.Categorical, pl.Enum):
        return None
    texts = batch[_KIND].cast(pl.String)
    return {kind: texts.eq_missing(kind.value).to_numpy() for kind in FlopKind}
