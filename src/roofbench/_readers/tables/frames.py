"""Polars and pandas frames as sources of samples."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from roofbench._readers.source import Source
from roofbench._readers.tables.names import distinct_names

if TYPE_CHECKING:
    import polars as pl

_NAME = "the frame"


def frame_source(frame: object) -> Source | None:
    """None for what is no frame."""
    import polars as pl

    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return Source(_NAME, frame.lazy(), is_users_table=True)
    pandas = sys.modules.get("pandas")
    return (
        Source(_NAME, _from_pandas(frame).lazy(), is_users_table=True)
        if pandas and isinstance(frame, pandas.DataFrame)
        else None
    )


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Polars' own conversion needs PyArrow for any column of text."""
    import polars as pl

    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = distinct_names(
        [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns]
    )
    return pl.DataFrame({name: _series(frame.iloc[:, index]) for index, name in enumerate(names)})


def _series(column: Any) -> pl.Series:
    import polars as pl

    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "mM":
        return pl.Series(column.to_numpy().astype(f"{column.dtype.kind}8[ns]"))
    values = column.astype(object).where(column.notna(), None).tolist()
    try:
        series = pl.Series(values)
        if series.dtype != pl.Object:
            return series
    except (TypeError, OverflowError, pl.exceptions.PolarsError):
        pass
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
