"""Profiles as sources, whether they are objects or saved tables."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.wording import counted
from roofbench._code.isa.work import FLOPS_BY_PRECISION
from roofbench._programs.results import Profile, own_roofs
from roofbench._programs.roofs import choose_models, is_this_host, nearest_level
from roofbench._programs.table import COLUMNS, KINDS, RESULT_COLUMNS
from roofbench._readers.saved import typed_rows
from roofbench._readers.source import Request, Source
from roofbench._readers.tables.names import find_column
from roofbench._roofline.ceilings import choose_level
from roofbench._roofline.model import RooflineModel

_NEEDED = ("kind", "name", "function", "seconds", "threads", "flops", "bytes", "bound_level")
_ONE_THREAD = {"threads": 1, "seconds": 0}
_PLACING = {"name", "seconds", "flops", *FLOPS_BY_PRECISION, "bytes_loaded", "bytes_stored", "flop_kind"}


def is_profile(names: list[str]) -> bool:
    return len(names) >= len(_NEEDED) and all(find_column(name, names) for name in _NEEDED)


def saved_rows(source: Source) -> pl.DataFrame:
    """The table without rows such as totals."""
    return typed_rows(source, COLUMNS, pl.col("kind").cast(pl.String).str.to_lowercase().is_in(KINDS))


def read_profile(result: Profile, request: Request) -> list[Source]:
    source = Source("the profile", result.rows.lazy())
    if result.model and request.model in (None, result.model):
        return _sources(replace(source, model=result.model), result.rows, own_roofs(result), request)
    return _under_any_roofs(source, result.rows, request)


def read_saved(source: Source, request: Request) -> list[Source]:
    return _under_any_roofs(source, saved_rows(source), request)


def _with_counts(rows: pl.DataFrame) -> pl.DataFrame:
    has_work = pl.col("flops").fill_null(0) + pl.col("bytes").fill_null(0) > 0
    threads = pl.col("threads").fill_null(1).clip(lower_bound=1)
    return rows.filter(has_work & (pl.col("seconds") > 0)).with_columns(threads)


def _under_any_roofs(source: Source, rows: pl.DataFrame, request: Request) -> list[Source]:
    """Without a model, a profile from a processor like this one goes under this host's roofs."""
    placeable = _with_counts(rows).select("threads", "seconds").to_dicts() or [_ONE_THREAD]
    if request.model is None:
        cpus = rows["cpu"].drop_nulls().unique().to_list() if "cpu" in rows.columns else []
        if len(cpus) != 1 or not is_this_host(cpus[0]):
            raise InputError(f"{source.name} is a profile from another kind of processor; give its --model")
        placeable.append(_ONE_THREAD)
    roofs = choose_models(placeable, request.model)
    return _sources(replace(source, model=None if request.model else roofs[1]), rows, roofs, request)


def _sources(
    source: Source, rows: pl.DataFrame, roofs: Mapping[int, RooflineModel], request: Request
) -> list[Source]:
    """There is one for each number of threads, since each has roofs of its own."""
    placeable, notes = _with_counts(rows), []
    if left_out := len(rows) - len(placeable):
        seconds = float(rows["seconds"].sum()) - float(placeable["seconds"].sum())
        notes.append(
            f"Left out {counted(left_out, 'row')} without counts or time, with {seconds:.3g} s of CPU time."
        )
    caption = (
        "Rows that ran on different numbers of threads have different roofs."
        if placeable["threads"].n_unique() > 1
        else ""
    )
    sources: list[Source] = []
    for threads, model in roofs.items():
        own = placeable.filter(pl.col("threads") == threads).drop(RESULT_COLUMNS, strict=False)
        if own.is_empty() and len(placeable):
            continue
        named = own["bound_level"].fill_null("l1").to_list()
        levels = [
            choose_level(model, request.level) if request.level else nearest_level(model, one)
            for one in named
        ]
        traffic = {
            f"{level}_bytes": pl.when(pl.Series(levels, dtype=pl.String) == level).then("bytes")
            for level in dict.fromkeys([*levels, choose_level(model, request.level)])
        }
        stale = (f"{level}_{ending}" for level in model.peak_bandwidth for ending in ("bytes", "intensity"))
        frame = own.drop(stale, strict=False).with_columns(**traffic)
        sources.append(
            Source(
                source.name,
                frame.lazy(),
                source.model,
                notes=tuple(notes),
                caption="" if sources else caption,
                adjusted_model=model,
                rows_choose_levels=True,
                ignored=tuple(name for name in frame.columns if name not in _PLACING and name not in traffic),
            )
        )
    return sources
