"""Classifies many small files as one batch, since a batch costs as much as tens of thousands of rows."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from roofbench._base.errors import InputError
from roofbench._classify.classifier import Classifier
from roofbench._classify.other_rows import ROW_NUMBER
from roofbench._classify.tally import Tally


class WholeFile(NamedTuple):
    classifier: Classifier
    rows: pl.DataFrame


def classify_bundle(
    files: Sequence[WholeFile], *, with_rows: bool, with_groups: bool
) -> tuple[pl.DataFrame, Tally]:
    """The files have the same columns, and their classifiers differ only in whom they name.

    A message must name its file and row, so a bundle that gives rise to one is done again file by file.
    """
    if len(files) > 1:
        batch = pl.concat([file.rows for file in files], rechunk=True)
        batch = batch.with_columns(pl.Series(ROW_NUMBER, np.arange(len(batch))))
        owners = np.repeat(np.arange(len(files)), [len(file.rows) for file in files])
        names = pl.Series([file.classifier.name for file in files])[owners]
        starts = np.searchsorted(owners, range(len(files))).tolist()
        with suppress(InputError):
            rows, tally = files[0].classifier(
                batch, with_rows=with_rows, with_groups=with_groups, files=names, starts=starts
            )
            has_total = any(sums.ends_in_sum for sums in tally.sums.values())
            if not (tally.invalid or tally.notes.total() or tally.warnings.total() or has_total):
                tally.sums = {}
                return rows, tally
    parts, tally = [], Tally()
    for file in files:
        rows, part = file.classifier(file.rows, with_rows=with_rows, with_groups=with_groups)
        parts.append(rows)
        tally.add(part)
    return pl.concat(parts, rechunk=True), tally
