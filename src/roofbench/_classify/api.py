"""`classify_table`, and what it finds."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from roofbench._base.errors import InputError, InputWarning
from roofbench._base.files import StrPath, check_outputs
from roofbench._base.tables import table_format
from roofbench._base.wording import counted
from roofbench._catalog import load_model
from roofbench._classify.passes import MOST_UNASKED_GROUPS, Pass, Stream, classified_rows, visit_batches
from roofbench._classify.streams import (
    Choices,
    may_have_plain_numbers,
    open_sources,
    own_model,
    prepare,
    with_any_numbers,
    with_plain_numbers,
)
from roofbench._classify.tally import InvalidRow, group_table, limit_table
from roofbench._readers.formats import polars_errors, table_errors
from roofbench._readers.tables.decimals import DecimalMark
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.point import Bound
from roofbench._roofline.summary import Summary

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import polars as pl


@dataclass(frozen=True, eq=False, kw_only=True)
class TableResult:
    """What a table's samples come to under `model`, and its rows on demand."""

    summary: Summary
    model: RooflineModel = field(repr=False)
    precisions: tuple[str, ...]
    """The compute ceilings that were used."""
    levels: tuple[str, ...]
    """The bandwidth ceilings that were used, fastest first."""
    by: str | None
    """The column that names the `groups`."""
    first_invalid: tuple[InvalidRow, ...] = field(repr=False)
    """The `file`, `row` and `reason` of up to five rows."""
    notes: tuple[str, ...] = field(repr=False)
    """How the input was read."""
    warnings: tuple[str, ...] = field(repr=False)
    """What may make the figures wrong. Each was also issued as an `InputWarning`."""
    _limits: pl.DataFrame = field(repr=False)
    _groups: pl.DataFrame | None = field(repr=False)
    _streams: tuple[Stream, ...] = field(repr=False)

    @property
    def rows(self) -> pl.LazyFrame:
        """The table with `KernelRooflinePoint`'s fields as columns. Collecting it reads the input again."""
        return classified_rows(self._streams)

    @property
    def limits(self) -> pl.DataFrame:
        """`samples`, `seconds` and `ideal_seconds` for each `bound` and `ceiling` that limits any sample."""
        return self._limits.clone()

    @property
    def groups(self) -> pl.DataFrame | None:
        """A row for each name in the column `by`, those with the most `seconds_to_gain` first."""
        return None if self._groups is None else self._groups.clone()


def classify_table(
    path_or_frame: StrPath | Sequence[StrPath] | Any,
    model: RooflineModel | StrPath | None = None,
    precision: str | None = None,
    level: str | None = None,
    *,
    output: StrPath | None = None,
    executor: Executor | None = None,
    columns: Mapping[str, str | None] | None = None,
    by: str | None = None,
    decimal: DecimalMark | None = None,
) -> TableResult:
    """Classifies a file of samples, a pandas or Polars frame, or a list of them, in a streaming pass.

    Args:
        model: anything that `load_model` takes. A file that holds its device's peaks needs none.
        precision: for rows that name none; or the only one to count, of FLOPs given by precision.
        level: by default every level that the table has bytes for, or else main memory.
        output: a file for the classified rows, in the format of its suffix.
        executor: classifies the batches, in place of this process.
        columns: the column for a role, as in {"time (ms)": "elapsed"}, or None for no column.
        by: the column whose values name the groups; by default one such as `kernel` or `name`.
        decimal: "point" or "comma", where the numbers do not tell.
    """
    if decimal not in (None, *get_args(DecimalMark)):
        raise InputError(f"decimal must be 'point' or 'comma', not {decimal!r}")
    if output is not None:
        table_format(output)
    if not isinstance(by, str | None):
        raise InputError(f"by must be the name of one column, not {by!r}")
    if not isinstance(columns, Mapping | None):
        raise InputError(f"columns must map roles to names, as in {{'time (ms)': 't'}}, not {columns!r}")
    tables = path_or_frame if isinstance(path_or_frame, list | tuple) else [path_or_frame]
    check_outputs([output], [*tables, model])
    given = None if model is None else load_model(model)
    choices = Choices(precision, level, columns or {}, by)
    sources = open_sources(tables, given, choices)
    roofline = given or own_model(sources)

    def run(streams: list[Stream]) -> TableResult:
        done = Pass(streams, output, needs_groups=by is not None)
        if executor is None:
            done.run_here()
        else:
            done.run_on(executor)
        return _result(roofline, streams, done)

    with table_errors(sources):
        streams, result = prepare(sources, roofline, choices), None
        # What has gone down a pipe cannot be taken back.
        can_start_over = output is None or Path(output).is_file() or not Path(output).exists()
        if can_start_over and any(may_have_plain_numbers(stream, decimal) for stream in streams):
            with suppress(*polars_errors()):
                result = run([with_plain_numbers(stream, decimal) for stream in streams])
        result = result or run([with_any_numbers(stream, decimal) for stream in streams])
    for doubt in result.warnings:
        warnings.warn(doubt, InputWarning, stacklevel=2)
    return result


def captions(table: TableResult) -> list[str]:
    """What a picture must say of the samples, since it is seen without the warnings."""
    prefixes = [f"{one.source.name}: " if len(table._streams) > 1 else "" for one in table._streams]
    streams = zip(prefixes, table._streams, strict=True)
    return [prefix + one.source.caption for prefix, one in streams if one.source.caption]


def visit_figures(table: TableResult, visit: Callable[[pl.DataFrame], None]) -> None:
    """Calls `visit` for one batch at a time, in any order. Unlike `rows`, it reads no other columns."""
    visit_batches(table._streams, visit)


def _result(model: RooflineModel, streams: Sequence[Stream], done: Pass) -> TableResult:
    classifiers = [stream.classifier for stream in streams]
    notes = _notes(streams)
    doubts = [
        doubt for stream in streams for doubt in (*stream.source.doubts, *stream.classifier.layout.doubts)
    ]
    by = next((one.by for one in classifiers if one.by), None)
    if by and not done.has_groups:
        notes.append(f"{by!r} has over {MOST_UNASKED_GROUPS:,} names, so they are ranked only with --by.")
    summary = done.tally.summary
    if done.tally.timed and (untimed := summary.total - summary.counts[Bound.INVALID] - done.tally.timed):
        notes.append(f"Without a time, and so at most in the ideal time: {untimed:,} of the samples.")
    precisions = done.tally.precisions or {one.ceilings.precision or "" for one in classifiers}
    levels = {label for one in classifiers for label in one.ceilings.levels.values()}
    return TableResult(
        summary=summary,
        model=model,
        precisions=tuple(label for label in model.peak_compute if label in precisions),
        levels=tuple(sorted(levels, key=lambda label: (-model.peak_bandwidth[label], label))),
        by=by,
        first_invalid=tuple(row for _, row in done.tally.invalid),
        notes=(*notes, *(f"{note}." for note in _with_counts(done.tally.notes))),
        warnings=(*dict.fromkeys(doubts), *_with_counts(done.tally.doubts)),
        _limits=limit_table(done.tally),
        _groups=group_table(done.tally),
        _streams=tuple(streams),
    )


def _notes(streams: Sequence[Stream]) -> list[str]:
    """A note that holds for only some of the inputs says for which."""
    inputs: dict[str, list[str]] = {}
    for stream in streams:
        for note in dict.fromkeys((*stream.source.notes, *stream.classifier.layout.notes)):
            inputs.setdefault(note, []).append(stream.source.name)

    def placed(note: str, names: list[str]) -> str:
        more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        return note if len(names) == len(streams) else f"{names[0]}{more}: {note}"

    return [placed(note, names) for note, names in inputs.items()]


def _with_counts(remarks: Counter[str]) -> list[str]:
    return [f"{text} ({counted(count, 'row')})" for text, count in sorted(remarks.items()) if count]
