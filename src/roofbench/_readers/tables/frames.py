"""Polars and pandas frames as sources of samples."""

import sys
from typing import Any

import numpy as np
import polars as pl

from roofbench._readers.source import Request, Source
from roofbench._readers.tables.names import distinct_names


def recognise(item: object) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(item, pl.DataFrame | pl.LazyFrame) or bool(
        pandas and isinstance(item, pandas.DataFrame)
    )


def read(frame: Any, _request: Request) -> Source:
    converted = frame if isinstance(frame, pl.DataFrame | pl.LazyFrame) else _from_pandas(frame)
    return Source("the frame", converted.lazy(), is_users_table=True)


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Polars' own conversion needs PyArrow for any column of text."""
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = distinct_names(
        [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns]
    )
    return pl.DataFrame({name: _series(frame.iloc[:, index]) for index, name in enumerate(names)})


def _series(column: Any) -> pl.Series:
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
