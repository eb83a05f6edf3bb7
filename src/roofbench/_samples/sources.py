"""Opening a user's table as a lazy frame."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath, file_errors

if TYPE_CHECKING:
    import polars as pl

_PARQUET_MAGIC = b"PAR1"


def scan_file(path: StrPath) -> pl.LazyFrame:
    """Parquet, or else CSV, whose cells stay text: inference would turn a name like 31e4 into a number."""
    import polars as pl

    # An absolute path, which Polars cannot take for a URL.
    file = Path(path).absolute()
    with file_errors("read", path):
        if file.is_fifo() or file.is_char_device():
            raise InputError(f"{os.fspath(path)} is a pipe or a device; save the table to a file first")
        with file.open("rb") as stream:
            is_parquet = stream.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC
    if is_parquet:
        return pl.scan_parquet(file, glob=False, hive_partitioning=False)
    cells = pl.scan_csv(file, glob=False, infer_schema=False)
    # A line of spaces reads as a row with text in its first cell alone.
    has_text = pl.first().str.contains(r"\S")
    return cells.filter(pl.any_horizontal(has_text, (~pl.selectors.first()).is_not_null()))


@contextmanager
def table_errors(name: str) -> Iterator[None]:
    """Reports what Polars, or the body, finds wrong with a table under that table's name."""
    from polars.exceptions import PolarsError

    try:
        yield
    except PolarsError as error:
        # The first paragraph gives the cause; the rest advises on Polars' own options.
        cause = " ".join(str(error).split("\n\n")[0].split())
        raise InputError(
            f"cannot read {name} as comma-separated UTF-8 text or Parquet: {cause:.300}"
        ) from error
