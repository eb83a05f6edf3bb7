"""Parquet files."""

from pathlib import Path

import polars as pl

from roofbench._base.inputs import InputFile
from roofbench._readers.source import Request, Source


def recognise(file: InputFile) -> bool:
    return file.head.startswith(b"PAR1")


def read(file: InputFile, _request: Request) -> Source:
    frame = scan_parquet(file.path_for_polars(has_lines=False))
    frame.collect_schema()  # A damaged footer is reported now, under this file's name.
    return Source(file.name, frame, is_users_table=True, is_parquet=True)


def scan_parquet(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)
