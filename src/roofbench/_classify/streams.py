"""Prepares sources for a pass: settles the model, the columns and the decimal mark."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.frozen import FrozenDict
from roofbench._base.wording import words
from roofbench._blocks.placement import clock_hertz
from roofbench._classify.classifier import Classifier
from roofbench._classify.matching import match_ceilings
from roofbench._classify.other_rows import OtherRows
from roofbench._classify.passes import Stream
from roofbench._readers.source import Source
from roofbench._readers.tables.choices import ColumnChoices
from roofbench._readers.tables.columns import Context, find_layout
from roofbench._readers.tables.decimals import DecimalMark, find_decimal_mark
from roofbench._readers.tables.layout import Layout
from roofbench._readers.tables.names import describe_header, find_column, kernel_column
from roofbench._roofline.model import RooflineModel, require_flops

_FILE_COLUMN = "file"
_REMARKS = re.compile(r"(note|comment|remark|description|info)s?")
_RESULT_COLUMNS = ("peak_throughput", "efficiency", "bound", "ideal_seconds")


class Choices(NamedTuple):
    precision: str | None = None
    level: str | None = None
    columns: ColumnChoices = FrozenDict()
    by: str | None = None
    decimal: DecimalMark | None = None
    not_for_blocks: bool = False
    """Timed blocks know their precisions and level, and keep them if the choices are meant for others."""
    clock_hertz: float | None = None
    sheet: str | None = None
    forecast: RooflineModel | None = None


def own_model(sources: Sequence[Source]) -> RooflineModel:
    """The ceilings that the files hold, if they agree."""
    models = []
    for source in sources:
        if source.model is None:
            raise InputError(
                f"{source.name} holds no ceilings of its own; give --model, or --peak and --bandwidth"
            )
        models.append(source.model)
    if len(models) > 1 and sources[0].hardware and len({source.hardware for source in sources}) == 1:
        return _at_mean_clocks(models, [len(source.frame.collect()) for source in sources])
    if not all(_are_alike(models[0], other) for other in models[1:]):
        raise InputError("the files hold different ceilings; classify them one at a time, or give --model")
    return models[0]


def _at_mean_clocks(models: Sequence[RooflineModel], weights: Sequence[int]) -> RooflineModel:
    def means(ceilings: Sequence[Mapping[str, float]]) -> dict[str, float]:
        return {
            label: fmean(
                *zip(
                    *(
                        (own[label], weight)
                        for own, weight in zip(ceilings, weights, strict=True)
                        if label in own
                    ),
                    strict=True,
                )
            )
            for label in dict.fromkeys(chain(*ceilings))
        }

    return replace(
        models[0],
        peak_compute=means([model.peak_compute for model in models]),
        peak_bandwidth=means([model.peak_bandwidth for model in models]),
    )


def _are_alike(one: RooflineModel, other: RooflineModel) -> bool:
    """A device's clock, and so its peaks, differ a little from one run to the next."""
    ours, theirs = ({**model.peak_compute, **model.peak_bandwidth} for model in (one, other))
    return ours.keys() == theirs.keys() and all(0.98 < ours[key] / theirs[key] < 1.02 for key in ours)


def prepare(sources: Sequence[Source], model: RooflineModel, choices: Choices) -> list[Stream]:
    streams = []
    first_of_form: dict[Hashable, Stream] = {}
    are_all_blocks = all(source.level for source in sources)
    for position, source in enumerate(sources):
        schema = source.frame.collect_schema()
        header = source.text and source.text.header
        form = (*schema.items(), header) if source.is_users_table else position
        first = first_of_form.get(form)
        # Of all that a classifier is made from, only the layout's warnings hold the file's name.
        if first and not (first.classifier.layout.warnings or first.classifier.layout.rests_on_rows):
            classifier = first.classifier.for_source(source.name, position)
        else:
            keeps_own = source.level and (choices.not_for_blocks or not are_all_blocks)
            own = choices._replace(precision=None, level=None) if keeps_own else choices
            classifier = _classifier(source, schema, position, model, own, is_alone=len(sources) == 1)
        is_alike = first and first.classifier.layout.roles == classifier.layout.roles
        stream = Stream(source, source.frame, classifier, first.form if first and is_alike else position)
        streams.append(_with_ragged_rows(stream))
        first_of_form.setdefault(form, streams[-1])
    return streams


def _classifier(
    source: Source,
    schema: pl.Schema,
    position: int,
    model: RooflineModel,
    choices: Choices,
    *,
    is_alone: bool,
) -> Classifier:
    names = schema.names()
    labels = [*model.peak_compute, *model.peak_bandwidth]
    in_play = pl.Schema({name: dtype for name, dtype in schema.items() if name not in source.ignored})
    if not source.is_users_table:
        require_flops(model, source.name)
    context = Context(labels, model.work_unit, choices.clock_hertz, clock_hertz(model))
    layout = find_layout(source.name, source.frame, in_play, choices.columns, context)
    layout.rows_choose_levels = source.rows_choose_levels
    roofs, level = source.adjusted_model or model, choices.level or source.level
    layout, ceilings = match_ceilings(source.name, layout, roofs, choices.precision, level)

    if source.is_users_table:
        layout.notes[:0] = _how_it_was_read(layout)
    adds_file = not is_alone and find_column(_FILE_COLUMN, names) is None
    kernels = kernel_column(names)
    by = kernels if choices.by is None else find_column(choices.by, names + [_FILE_COLUMN] * adds_file)
    if choices.by is not None and by is None:
        raise InputError(f"{source.name} has no column {choices.by!r} to group by; {describe_header(names)}")
    if by is not None and by in schema and (schema[by].is_nested() or schema[by].is_object()):
        if choices.by is not None:
            raise InputError(f"{source.name}: cannot group by {by!r}, which holds {schema[by]}")
        by = None
    return Classifier(
        name=source.name,
        position=position,
        layout=layout,
        ceilings=ceilings,
        by=by,
        file_column=_FILE_COLUMN if adds_file else None,
        other_rows=_other_rows(source, layout) if source.is_users_table else None,
    )


def _how_it_was_read(layout: Layout) -> list[str]:
    replaced = [name for name in layout.names if name in _RESULT_COLUMNS and not layout.is_earlier_output]
    return [layout.describe()] + [
        f"In the classified rows, {name!r} is ours, not the table's." for name in replaced
    ]


def _other_rows(source: Source, layout: Layout) -> OtherRows:
    schema, names, numeric = source.frame.collect_schema(), layout.names, layout.numeric_columns
    labels = {names[0], kernel_column(names) or names[0]}
    is_spare = source.text and source.text.separator == "," and _REMARKS.fullmatch(words(names[-1]))
    return OtherRows(
        source.name,
        tuple(name for name in labels if schema[name] == pl.String),
        tuple(numeric),
        tuple(source.text.header[names.index(name)] for name in numeric) if source.text else None,
        spare_column=names[-1] if is_spare and names[-1] not in numeric else None,
    )


def _with_ragged_rows(stream: Stream) -> Stream:
    if not (text := stream.source.text):
        return stream
    short = tuple(stream.source.first_row + row for row in text.ragged.short_rows) if text.ragged else ()
    return stream.with_other_rows(last_column=None if text.ragged else text.names[-1], short_rows=short)


def with_cells_counted(stream: Stream) -> Stream:
    if not stream.source.text or stream.source.text.ragged:
        return stream
    text = stream.source.text.surveyed()
    source = replace(stream.source, text=text, frame=text.scan())
    return _with_ragged_rows(replace(stream, source=source, frame=source.frame))


def may_have_plain_numbers(stream: Stream, decimal: DecimalMark | None) -> bool:
    text = stream.source.text
    return text is not None and (decimal == "point" if decimal else text.points_are_plain)


def with_plain_numbers(stream: Stream, decimal: DecimalMark | None) -> Stream:
    """Has Polars parse a CSV file's numbers, which is fastest but fails at any cell that is not plain."""
    if stream.source.text and may_have_plain_numbers(stream, decimal):
        return replace(stream, frame=stream.source.text.scan(stream.classifier.layout.numeric_columns))
    return with_any_numbers(stream, decimal)


def with_any_numbers(stream: Stream, decimal: DecimalMark | None) -> Stream:
    schema, text = stream.frame.collect_schema(), stream.source.text
    columns = [name for name in stream.classifier.layout.numeric_columns if schema[name] == pl.String]
    if columns and decimal is None:
        is_plain = text is None or text.points_are_plain
        decimal = find_decimal_mark(stream.source.name, stream.frame, columns, points_are_plain=is_plain)
    return replace(stream, classifier=replace(stream.classifier, mark=decimal or "point"))
