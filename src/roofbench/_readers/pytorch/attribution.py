"""Gives every piece of a profile's time to one operator's call, or to one category of the rest."""

import re
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from roofbench._base.errors import InputError
from roofbench._operators.kinds import COLLECTIVES, NO_WORK, VIEWS, is_operator, names, stem
from roofbench._operators.rules import family_of
from roofbench._operators.signatures import TF32_KERNEL
from roofbench._readers.pytorch.events import Events, Indices, Kind, Mask
from roofbench._readers.pytorch.nest import Nest, is_product

_COLLECTIVE_KERNEL = re.compile(r"(void )?(nccl|rccl|msccl)", re.IGNORECASE)
_PASS_ON = names(
    "to _to_copy contiguous clone linear matmul einsum conv1d conv2d conv3d scaled_dot_product_attention"
)
_NAMES_SHOWN = 3


class Category(IntEnum):
    OPERATORS = 0
    NO_RULE = 1
    NO_SHAPES = 2
    NO_OPERATOR = 3
    GRAPH_LAUNCH = 4
    NO_LAUNCH = 5
    COMMUNICATION = 6
    COPIES = 7
    OVERHEAD = 8
    IDLE = 9


class Attribution(NamedTuple):
    calls: pl.DataFrame
    """The `arguments`, `nanoseconds`, `kernel_count`, `longest_kernel`, `is_tf32` and `device`
    of each call."""
    account: pl.DataFrame
    """The columns of `TableResult.time_account`."""


def _gaps(events: NDArray[Any]) -> int:
    """The time in which a lane has no event, between its first and its last, over all lanes."""
    frame = pl.DataFrame({name: events[name] for name in ("lane", "start", "duration")}).sort("lane", "start")
    reached = (pl.col("start") + pl.col("duration")).cum_max().shift().over("lane")
    return int(frame.select((pl.col("start") - reached).clip(0).sum()).item())


def _account(
    profile: Events, categories: Indices, labels: NDArray[Any], nanoseconds: Indices, idle: int
) -> pl.DataFrame:
    pieces = pl.DataFrame({"category": categories, "label": labels, "time": nanoseconds.astype(float)})
    by_label = pieces.group_by("category", "label").agg(pl.len(), pl.col("time").sum())
    totals = (
        by_label.sort("time", "label", descending=True)
        .group_by("category")
        .agg(pl.col("len", "time").sum(), pl.col("label").head(_NAMES_SHOWN))
    )
    rows = [
        (Category(category).name.lower(), count, time / 1e9, list(map(profile.text, chief)))
        for category, count, time, chief in totals.sort("category").rows()
    ]
    schema = pl.Schema({"category": str, "events": int, "seconds": float, "chiefly": list[str]})
    return pl.DataFrame([*rows, ("idle", 0, idle / 1e9, [])], schema, orient="row")


def _at(values: NDArray[Any], positions: Indices, absent: object) -> NDArray[Any]:
    """The position -1 gives `absent`."""
    return np.asarray(np.append(values, np.array(absent, values.dtype))[positions])


def _lacks_shapes(profile: Events, nest: Nest) -> Mask:
    has_rule = profile.where(nest.events["name"], family_of)
    return nest.is_within(has_rule & (nest.events["arguments"] < 0))


def _is_collective(profile: Events, nest: Nest) -> Mask:
    return nest.is_within(profile.where(nest.events["name"], lambda name: name.startswith(COLLECTIVES)))


def _launches(profile: Events, nest: Nest) -> Indices:
    """For each piece of device work, the position of the launch that has its correlation, or -1."""
    positions = np.flatnonzero((nest.events["kind"] == Kind.LAUNCH) & (nest.events["correlation"] >= 0))
    positions = positions[np.argsort(nest.events["correlation"][positions], kind="stable")]
    known, wanted = nest.events["correlation"][positions], profile.device["correlation"]
    repeats = np.flatnonzero((known[1:] == known[:-1]) & (known[1:] > 0))
    lanes = np.unique(nest.events["lane"][positions[np.append(repeats, repeats + 1)]]).tolist()
    if len({profile.parts(lane)[0] for lane in lanes}) > 1:
        raise InputError("it joins the profiles of several processes; give each rank's own file")
    found = np.searchsorted(known, wanted)
    return np.where(_at(known, found, -2) == wanted, _at(positions, found, -1), -1)


def on_device(profile: Events, nest: Nest) -> Attribution:
    work, host = profile.device, nest.events
    launches = _launches(profile, nest)
    callers, owners = _at(nest.parents, launches, -1), _at(nest.owners, launches, -1)
    is_graph = profile.where(host["name"], lambda name: "GraphLaunch" in name)
    reasons = {
        Category.COPIES: work["kind"] == Kind.COPY,
        Category.NO_LAUNCH: launches < 0,
        Category.COMMUNICATION: profile.where(work["name"], _COLLECTIVE_KERNEL.match),
        Category.GRAPH_LAUNCH: _at(is_graph, launches, False),
        Category.OPERATORS: owners >= 0,
        Category.NO_OPERATOR: callers < 0,
        Category.NO_SHAPES: _at(_lacks_shapes(profile, nest), launches, False),
    }
    categories = np.select(list(reasons.values()), list(reasons), Category.NO_RULE)
    is_covered = categories == Category.OPERATORS
    is_named_by_caller = (categories == Category.NO_RULE) | (categories == Category.NO_SHAPES)
    labels = np.where(is_named_by_caller, _at(host["name"], callers, 0), work["name"])
    labels = np.where(is_covered, _at(host["name"], owners, 0), labels)

    kernels = pl.DataFrame({name: work[name] for name in ("name", "duration", "lane", "start")})
    is_tf32 = profile.where(work["name"], TF32_KERNEL.search)
    # A product that only cleared memory has lost its kernel, as old profiles do. It is a call without a time.
    is_for_product = _at(profile.where(host["name"], is_product), owners, False)
    ran_on_device = is_covered | (is_for_product & (categories == Category.COPIES))
    calls = (
        kernels.with_columns(
            pl.when(pl.Series(is_covered)).then(pl.col("name", "duration")).name.keep(),
            owner=owners,
            is_tf32=is_tf32,
            arguments=_at(host["arguments"], owners, -1),
        )
        .filter(ran_on_device)
        .group_by("owner")
        .agg(
            pl.col("arguments").first(),
            pl.col("is_tf32").any(),
            pl.col("start").min(),
            nanoseconds=pl.col("duration").sum(),
            kernel_count=pl.col("duration").count().cast(pl.Int64),
            longest_kernel=pl.col("name").get(pl.col("duration").arg_max()),
            device=pl.col("lane").first(),
        )
        .sort("start", "owner")
    )
    return Attribution(calls, _account(profile, categories, labels, work["duration"], _gaps(work)))


def _is_overhead(name: str) -> bool:
    return not is_operator(name) or stem(name) in NO_WORK or stem(name) in VIEWS or stem(name) in _PASS_ON


def on_host(profile: Events, nest: Nest) -> Attribution:
    """An operator that answers for others has their time too. Any other has only its own."""
    events, durations = nest.events, nest.events["duration"]
    is_inner = nest.parents >= 0
    own = durations - np.bincount(nest.parents[is_inner], durations[is_inner], len(events)).astype(np.int64)
    is_owner = nest.owners == np.arange(len(events))
    reasons = {
        Category.OPERATORS: is_owner,
        Category.COMMUNICATION: _is_collective(profile, nest),
        Category.OVERHEAD: profile.where(events["name"], _is_overhead),
        Category.NO_SHAPES: _lacks_shapes(profile, nest),
    }
    categories = np.select(list(reasons.values()), list(reasons), Category.NO_RULE)
    nanoseconds, is_piece = np.where(is_owner, durations, own.clip(0)), is_owner | (nest.owners < 0)
    idle = _gaps(events.compress(~is_inner))
    columns = {"arguments": events["arguments"], "nanoseconds": durations, "start": events["start"]}
    return Attribution(
        pl.DataFrame(columns).filter(is_owner).sort("start", maintain_order=True),
        _account(profile, categories[is_piece], events["name"][is_piece], nanoseconds[is_piece], idle),
    )
