"""Reads the columns that say what a point's FLOPs and bytes consist of, which can lower its roof."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from roofbench._classify.matching import Ceilings
from roofbench._readers.tables.decimals import DecimalMark, parse_numbers
from roofbench._readers.tables.layout import Layout
from roofbench._roofline.labels import FlopKind
from roofbench._roofline.point import Points, Values

_LOADED, _STORED, _KIND = MIX_COLUMNS = ("bytes_loaded", "bytes_stored", "flop_kind")
_ROUNDING = 0.01


def levels_with_loads(layout: Layout, ceilings: Ceilings) -> list[str]:
    """The levels whose read-only ceilings can bound the table's loads."""
    known = ceilings.model.peak_read_bandwidth if has_loads(layout.names) else {}
    return [level for level in ceilings.levels.values() if level in known]


def has_loads(columns: Sequence[str]) -> bool:
    return _LOADED in columns and _STORED in columns


def loads_and_stores(batch: pl.DataFrame, mark: DecimalMark) -> tuple[Values, Values]:
    """NaN where a count is missing or unusable, which leaves the row under the level's own ceiling."""

    def numbers(cells: pl.Series) -> Values:
        if cells.dtype == pl.String:
            cells = parse_numbers(cells.str.strip_chars(), mark)
        elif not cells.dtype.is_numeric():
            return np.full(len(cells), np.nan)
        values: Values = cells.cast(pl.Float64).to_numpy()
        return np.where(values >= 0, values, np.nan)

    return numbers(batch[_LOADED]), numbers(batch[_STORED])


def with_mixes(points: Points, batch: pl.DataFrame, levels: Sequence[str], mark: DecimalMark) -> Points:
    """Loads and stores belong to those of `levels` whose bytes they add up to."""
    shares = {}
    if levels:
        loaded, stored = loads_and_stores(batch, mark)
        for level in levels:
            if (moved := points.levels[level].bytes) is not None:
                is_same = np.isclose(loaded + stored, moved, rtol=_ROUNDING, atol=0)
                shares[level] = np.where(is_same, loaded / (loaded + stored), np.nan)
    kinds = {}
    if batch.schema.get(_KIND) in (pl.String, pl.Categorical, pl.Enum):
        kinds = {kind: batch[_KIND].cast(pl.String).eq_missing(kind.value).to_numpy() for kind in FlopKind}
    return points._replace(loaded_shares=shares, kinds=kinds)
