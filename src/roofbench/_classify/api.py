"""`classify_table`, and what it finds."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

import polars as pl

from roofbench._base.errors import InputError, warn_caller
from roofbench._base.files import StrPath, check_outputs
from roofbench._base.forks import FORK_CURE, forks_its_workers, require_polars_threads
from roofbench._base.options import TABLE_FORMATS, checks_option_names, one_of, output_format
from roofbench._base.streaming import POLARS_ERRORS, batches_of
from roofbench._base.wording import counted
from roofbench._catalog import load_model
from roofbench._classify.guard import shortfall
from roofbench._classify.mixes import levels_with_loads
from roofbench._classify.other_rows import UncountedCellsError
from roofbench._classify.passes import MOST_UNASKED_GROUPS, Pass, Stream, classified_rows, placed_batches
from roofbench._classify.streams import (
    Choices,
    may_have_plain_numbers,
    own_model,
    prepare,
    with_any_numbers,
    with_cells_counted,
    with_plain_numbers,
)
from roofbench._classify.tally import InvalidRow, group_table, limit_table
from roofbench._readers.formats import open_sources, table_errors
from roofbench._readers.pytorch.forecast import Forecast, over_ranks
from roofbench._readers.source import Request
from roofbench._readers.tables.decimals import DecimalMark
from roofbench._roofline.model import RooflineModel, positive_number
from roofbench._roofline.point import Bound
from roofbench._roofline.summary import Summary


@dataclass(frozen=True, eq=False, kw_only=True)
class TableResult:
    """The summary of a table's samples under `model`, and its rows on demand."""

    summary: Summary
    """The counts by bound, and the spread of efficiency."""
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
        require_polars_threads()
        return classified_rows(self._streams)

    @property
    def limits(self) -> pl.DataFrame:
        """`samples`, `seconds` and `ideal_seconds` for each `bound` and `ceiling` that limits any sample."""
        return self._limits.clone()

    @property
    def groups(self) -> pl.DataFrame | None:
        """A row for each name in the column `by`, those with the most `seconds_to_gain` first."""
        return None if self._groups is None else self._groups.clone()

    @property
    def groups_by_shape(self) -> pl.DataFrame | None:
        """For PyTorch profiles, as `groups` but for each operator with each shape of arguments."""
        if not (profiles := [one for one in self._streams if one.source.time_account is not None]):
            return None
        streams = [replace(one, classifier=replace(one.classifier, by="shape")) for one in profiles]
        (done := Pass(streams, None, needs_groups=True)).run(None)
        return group_table(done.tally)

    @property
    def time_account(self) -> pl.DataFrame | None:
        """For PyTorch profiles, the `events` and `seconds` of each `rank` in each `category` of time.

        `chiefly` lists the three names that took most of it. The category `operators` is the samples.
        """
        accounts = [account for one in self._streams if (account := one.source.time_account) is not None]
        return pl.concat(accounts) if accounts else None

    @property
    def forecast(self) -> Forecast | None:
        """For PyTorch profiles, their time on another device. The rows have it for each call."""
        return over_ranks([one.source.forecast for one in self._streams if one.source.forecast])

    @checks_option_names()
    def shortfall(self, efficiency: float, *, by_group: bool = False) -> str | None:
        """None if every sample, or every group, reaches `efficiency`; otherwise a sentence that says why not.

        This is the check of `--fail-under`. Invalid or untimed samples fail it, and so does an empty table.
        """
        if not isinstance(efficiency, Real) or not 0 <= float(efficiency) <= 1:
            raise InputError(f"efficiency must be a fraction from 0 to 1, not {efficiency!r}")
        return shortfall(self.summary, self.rows, self.by, self._groups if by_group else None, efficiency)


@checks_option_names()
def classify_table(
    path_or_frame: StrPath | Sequence[StrPath] | Any,
    model: RooflineModel | StrPath | None = None,
    precision: str | None = None,
    level: str | None = None,
    *,
    output: StrPath | None = None,
    executor: Executor | None = None,
    columns: Mapping[str, str | float | None] | None = None,
    by: str | None = None,
    decimal: DecimalMark | None = None,
    clock_hertz: float | None = None,
    sheet: str | None = None,
    forecast: RooflineModel | StrPath | None = None,
) -> TableResult:
    """Places samples on a roofline and sums them up, in one streaming pass.

    Args:
        path_or_frame: a table, a profiler's file or a Chakra trace; a pandas or Polars frame; a
            `BlockTiming`, a `CallTiming`, a `Profile` or a `torch.profiler.profile`; or a list of any of
            these.
        model: anything that `load_model` takes. A file that holds its device's peaks needs none.
        precision: for rows that name none; or the only one to count, of FLOPs given by precision.
        level: by default every level that the table has bytes for, L1 for timed blocks, or else main memory.
        output: a file for the classified rows, in the format of its suffix.
        executor: classifies the batches, in place of this process.
        columns: the column for a role, as in {"time (ms)": "elapsed"}, or None for no column. A sum such as
            "read + written", or a constant, can stand for a column.
        by: the column whose values name the groups; by default one such as `kernel` or `name`.
        decimal: "point" or "comma", where the numbers do not tell.
        clock_hertz: turns a column of cycles into time; by default the table's own rates, or the model's.
        sheet: the sheet of a workbook, if several hold samples.
        forecast: another model, on which to forecast the time of a PyTorch profile.
    """
    if decimal is not None:
        one_of("decimal", decimal, "point", "comma")
    if output is not None:
        output_format(output, TABLE_FORMATS)
    if not isinstance(by, str | None):
        raise InputError(f"by must be the name of one column, not {by!r}")
    if not isinstance(columns, Mapping | None):
        raise InputError(f"columns must map roles to names, as in {{'time (ms)': 't'}}, not {columns!r}")
    items = path_or_frame if isinstance(path_or_frame, list | tuple) else [path_or_frame]
    check_outputs([output], [*items, model, forecast])
    given = None if model is None else load_model(model)
    other = None if forecast is None else load_model(forecast)
    hertz = None if clock_hertz is None else positive_number(clock_hertz, "clock_hertz")
    named = {role: None if name is None else str(name) for role, name in (columns or {}).items()}
    choices = Choices(precision, level, named, by, decimal, clock_hertz=hertz, sheet=sheet, forecast=other)
    if executor is not None and forks_its_workers(executor):
        warn_caller(
            f"the executor's workers are forked, so the rows are classified here instead. {FORK_CURE}"
        )
        executor = None
    result = classify_items(items, given, choices, output, executor)
    for warning in result.warnings:
        warn_caller(warning)
    return result


def classify_items(
    items: Sequence[object],
    given: RooflineModel | None,
    choices: Choices,
    output: StrPath | None = None,
    executor: Executor | None = None,
) -> TableResult:
    named = [*filter(None, choices.columns.values())]
    request = Request(given, choices.precision, named, choices.level, choices.sheet, choices.forecast)
    sources = open_sources(items, request)
    if choices.forecast and (others := [one.name for one in sources if not one.forecast]):
        raise InputError(f"only a PyTorch profile has a forecast, and {others[0]} is none")
    model = given or own_model(sources)

    # A pass may have to start again, and rows that went down a pipe cannot be taken back.
    can_start_over = output is None or Path(output).is_file() or not Path(output).exists()

    def one_pass(streams: list[Stream], to: StrPath | None) -> Pass:
        done = Pass(streams, to, needs_groups=choices.by is not None)
        done.run(executor)
        return done

    def run(streams: list[Stream]) -> TableResult:
        done = one_pass(streams, output if can_start_over else None)
        ends = {position: sums for position, sums in done.tally.sums.items() if sums.ends_in_sum}
        totals = {position: sums.last_number for position, sums in ends.items() if sums.looks_like_total}
        if totals or not can_start_over:
            streams = [one.with_other_rows(total_row=totals.get(at)) for at, one in enumerate(streams)]
            done = one_pass(streams, output)
        for position in ends.keys() - totals.keys():
            table, label = streams[position].source.name, ends[position].last_label
            doubt = f"its last row, {label!r:.40}, is the sum of the others; if it is a total, name it Total"
            done.tally.warnings[f"{table}: {doubt}"] += 1
        used = {stream.classifier.ceilings.model for stream in streams}
        return _result(used.pop() if len(used) == 1 else model, streams, done)

    with table_errors(sources):
        streams, decimal = prepare(sources, model, choices), choices.decimal
        # The quickest attempt fails at a cell that is not a plain number, or at a row that may be short.
        for is_counted in (False, True):
            streams = list(map(with_cells_counted, streams)) if is_counted else streams
            if any(may_have_plain_numbers(stream, decimal) for stream in streams):
                try:
                    return run([with_plain_numbers(stream, decimal) for stream in streams])
                except UncountedCellsError:
                    continue
                except POLARS_ERRORS:
                    break
        return run([with_any_numbers(with_cells_counted(stream), decimal) for stream in streams])


def captions(table: TableResult) -> list[str]:
    """The warnings to print under a picture, which may be seen without the others."""
    prefixes = [f"{one.source.name}: " if len(table._streams) > 1 else "" for one in table._streams]
    streams = zip(prefixes, table._streams, strict=True)
    return [prefix + one.source.caption for prefix, one in streams if one.source.caption]


def read_only_levels(table: TableResult) -> list[str]:
    """The levels whose read-only ceilings apply to some of the points."""
    classifiers = [stream.classifier for stream in table._streams]
    used = {level for one in classifiers for level in levels_with_loads(one.layout, one.ceilings)}
    return [level for level in table.levels if level in used]


def placed_rows(table: TableResult, *, all_columns: bool) -> Iterator[pl.DataFrame]:
    """The classified rows in batches. Without `all_columns`, only those that place a point are read."""
    if all_columns:
        return batches_of(table.rows)
    return (batch for stream in table._streams for batch in placed_batches(stream))


def _result(model: RooflineModel, streams: Sequence[Stream], done: Pass) -> TableResult:
    classifiers = [stream.classifier for stream in streams]
    notes = _notes(streams)
    found = [
        warning
        for stream in streams
        for warning in (*stream.source.warnings, *stream.classifier.layout.warnings)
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
        warnings=(*dict.fromkeys(found), *_with_counts(done.tally.warnings)),
        _limits=limit_table(done.tally),
        _groups=group_table(done.tally),
        _streams=tuple(streams),
    )


def _notes(streams: Sequence[Stream]) -> list[str]:
    """The readers' notes. One that applies to only some inputs starts with their names."""
    inputs: dict[str, list[str]] = {}
    for stream in streams:
        for note in dict.fromkeys((*stream.source.notes, *stream.classifier.layout.notes)):
            inputs.setdefault(note, []).append(stream.source.name)

    def attributed(note: str, names: list[str]) -> str:
        more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        return note if len(names) == len(streams) else f"{names[0]}{more}: {note}"

    return [attributed(note, names) for note, names in inputs.items()]


def _with_counts(texts: Counter[str]) -> list[str]:
    return [f"{text} ({counted(count, 'row')})" for text, count in sorted(texts.items()) if count]
