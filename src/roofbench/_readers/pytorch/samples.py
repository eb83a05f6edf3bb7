"""A profile as samples: a row for each call of an operator that a rule covers."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from roofbench._base.errors import InputError
from roofbench._catalog import load_model
from roofbench._operators.precisions import precision_of
from roofbench._operators.rules import unknown_types_warning
from roofbench._readers.pytorch.attribution import Attribution, on_device, on_host
from roofbench._readers.pytorch.devices import preset_for
from roofbench._readers.pytorch.events import Events, Gpu, Kind
from roofbench._readers.pytorch.forecast import Forecast, floor_of, times_there
from roofbench._readers.pytorch.nest import Nest, nest_of
from roofbench._readers.source import Request, Source
from roofbench._roofline.ceilings import nearest_precision
from roofbench._roofline.labels import Precision
from roofbench._roofline.model import RooflineModel, require_flops
from roofbench._roofline.placement import ideal_times

_FORECAST_COLUMNS = ("forecast_ideal_seconds", "forecast_seconds")
_NOTABLE_SHARE = 0.05
_CURES = {
    "no_shapes": "has no shapes; record them with torch.profiler.profile(record_shapes=True)",
    "graph_launch": "ran in CUDA graphs, which hide their operators; profile a run without graphs",
    "no_launch": "was launched before the profile began; synchronise the device before it starts",
    "no_operator": "was launched outside any operator; record ProfilerActivity.CPU too, if you did not",
    "no_rule": "is in operators that no rule covers",
}


def _doubts(account: pl.DataFrame) -> Iterator[str]:
    """The large parts of the work that are in no row, the largest first."""
    work = account.filter(~pl.col("category").is_in(["idle", "copies"])).sort("seconds", descending=True)
    total, in_rows = (float(part["seconds"].sum()) for part in (work, work.filter(category="operators")))
    for category, seconds in work.select("category", "seconds").rows():
        if category in _CURES and seconds > _NOTABLE_SHARE * in_rows:
            yield f"{seconds / total:.0%} of the busy time {_CURES[category]}"


def _attribute(profile: Events, nest: Nest) -> Attribution:
    if (profile.device["kind"] == Kind.KERNEL).any():
        return on_device(profile, nest)
    launches = nest.events["name"][nest.events["kind"] == Kind.LAUNCH]
    if profile.where(launches, lambda name: "Launch" in name).any():
        raise InputError("it has launches but no kernels, as when CUPTI failed or collected counters instead")
    if not len(nest.events):
        raise InputError("it has neither operators nor kernels of the PyTorch profiler's")
    return on_host(profile, nest)


def _texts(profile: Events, numbers: pl.Series) -> pl.Series:
    distinct = numbers.drop_nulls().unique()
    return numbers.replace_strict(distinct, list(map(profile.text, distinct)), return_dtype=pl.String)


def _rows(profile: Events, nest: Nest, calls: pl.DataFrame) -> pl.DataFrame:
    """`precision` is the operator's own, and not yet a model's ceiling."""
    flag = pl.col("is_tf32") if "is_tf32" in calls.columns else pl.lit(False)
    keys = calls.select(2 * pl.col("arguments").cast(pl.Int64) + flag).to_series()
    distinct, kinds = keys.unique().sort(), []
    for number, is_tf32 in (divmod(key, 2) for key in distinct):
        cost, shape, _ = nest.signatures[number]
        assert cost is not None
        precision = precision_of(cost.work, bool(is_tf32)).value
        kinds.append((profile.text(number), shape, cost.family, precision, cost.work.flops, cost.work.bytes))
    schema = dict.fromkeys(["name", "shape", "rule", "precision"], str) | {"flops": float, "bytes": float}
    rows = pl.DataFrame(kinds, schema, orient="row")[distinct.search_sorted(keys)]
    seconds = calls.select(pl.when(pl.col("nanoseconds") > 0).then(pl.col("nanoseconds") / 1e9)).to_series()
    rows = rows.with_columns(seconds=seconds, rank=pl.lit(profile.rank, pl.Int64))
    if "device" not in calls.columns:
        return rows
    return rows.with_columns(
        calls["kernel_count"],
        longest_kernel=_texts(profile, calls["longest_kernel"]),
        device=_texts(profile, calls["device"]).cast(pl.Int64, strict=False),
    )


def _lost_kernels(rows: pl.DataFrame) -> list[str]:
    """Old profiles miss what the driver launches, and so keep only a product's memset or its final sum."""
    if "kernel_count" not in rows.columns:
        return []
    is_only_sum = (rows["kernel_count"] == 1) & rows["longest_kernel"].str.contains(
        "splitKreduce", literal=True
    )
    lost = ((rows["kernel_count"] == 0) | is_only_sum).sum()
    return [
        f"it lacks the main kernel of {lost:,} of its products, whose times are too low or missing"
    ] * bool(lost)


def _under(model: RooflineModel, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    require_flops(model, "a PyTorch profile")
    found = {own: nearest_precision(model, Precision(own)) for own in rows["precision"].unique().sort()}
    labels = {own: str(label) for own, (label, _) in found.items()}
    warnings = [warning for _, warning in found.values() if warning]
    return rows.with_columns(pl.col("precision").replace_strict(labels)), warnings


def _forecast(
    rows: pl.DataFrame, here: RooflineModel, there: RooflineModel
) -> tuple[Forecast, list[pl.Series], list[str]]:
    def at_the_roof(model: RooflineModel) -> np.ndarray:
        ceilings = _under(model, rows)[0]["precision"]
        members = {label: (ceilings == label).to_numpy() for label in ceilings.unique()}
        ideal, _ = ideal_times(rows["flops"].to_numpy(), rows["bytes"].to_numpy(), members, model)
        return np.where(seconds > 0, ideal, 0)

    seconds = rows["seconds"].fill_null(0).to_numpy()
    ideal_here = at_the_roof(here)
    kernels = (
        rows["kernel_count"].clip(1).to_numpy() * 1.0
        if "kernel_count" in rows.columns
        else np.ones(len(rows))
    )
    floor = floor_of(seconds, ideal_here, kernels)
    ideal, likely = times_there(seconds, floor * kernels, ideal_here, at_the_roof(there))
    columns = list(map(pl.Series, _FORECAST_COLUMNS, (ideal, likely)))
    forecast = Forecast(there, float(seconds.sum()), float(ideal.sum()), float(likely.sum()), floor)
    return forecast, columns, _under(there, rows)[1]


def _gpus_used(profile: Events, rows: pl.DataFrame) -> list[Gpu]:
    """The busiest first."""
    times = rows.group_by("device").agg(pl.col("seconds").sum()).sort("seconds", "device", descending=True)
    by_id = {gpu.id: gpu for gpu in profile.gpus if gpu.name}
    return [by_id[device] for device in times["device"] if device in by_id]


def _own_model(
    profile: Events, rows: pl.DataFrame, given: RooflineModel | None, is_from_here: bool
) -> tuple[RooflineModel | None, list[str], list[str]]:
    """The model of what the profile ran on, if that is known; with notes and warnings."""
    if "device" not in rows.columns:
        warnings = [
            "it has no kernels; if its operators ran on a GPU, these are the times of launches, so record "
            "ProfilerActivity.CUDA too"
        ] * bool(profile.gpus)
        warnings += [
            "a profile does not name its CPU, so the roofs are this machine's; give --model if it ran "
            "elsewhere"
        ] * (given is None and not is_from_here)
        return (
            None if given else load_model("host"),
            ["The times are the operators' own, on the CPU."],
            warnings,
        )
    gpus = _gpus_used(profile, rows)
    preset = preset_for(gpus[0]) if gpus else None
    warnings = ["its GPUs differ, and one model serves for all"] * (len({gpu.name for gpu in gpus}) > 1)
    if preset is None:
        if given is None:
            cause = f"no preset is for its GPU, {gpus[0].name!r:.80}" if gpus else "it does not name its GPU"
            raise InputError(f"{cause}; give --model")
        return None, [], warnings
    if given and given.metadata.get("preset") not in (None, preset):
        warnings.append(
            f"it ran on {preset}, so its efficiencies under {given.target} are of no real run; see the "
            "forecast, which --forecast gives without this"
        )
    return (
        load_model(preset),
        [f"The profile's GPU is {gpus[0].name:.80}, whose preset is {preset}."],
        warnings,
    )


def _source(profile: Events, name: str, request: Request, is_from_here: bool) -> Source:
    nest = nest_of(profile)
    calls, account = _attribute(profile, nest)
    unknown = unknown_types_warning(kind for each in nest.signatures.values() for kind in each.unknown_types)
    warnings = [*unknown, *_doubts(account)]
    if calls.is_empty():
        raise InputError(f"nothing can be classified: {'; '.join(warnings) or 'no operator does any work'}")
    rows = _rows(profile, nest, calls)
    warnings += _lost_kernels(rows)
    own, notes, about_device = _own_model(profile, rows, request.model, is_from_here)
    model = request.model or own
    assert model is not None
    here, there = (model, request.forecast) if request.forecast else (own or model, model)
    forecast, forecast_columns, assumed = None, list[pl.Series](), list[str]()
    if request.forecast or here != there:
        forecast, forecast_columns, assumed = _forecast(rows, here, there)
    placed, substitutes = _under(model, rows)
    warnings += dict.fromkeys([*about_device, *substitutes, *assumed])
    return Source(
        name,
        placed.with_columns(forecast_columns).lazy(),
        own,
        notes=tuple(notes),
        warnings=tuple(f"{name}: {each}" for each in warnings),
        ignored=_FORECAST_COLUMNS,
        time_account=account.select(pl.lit(profile.rank, pl.Int64).alias("rank"), pl.all()),
        forecast=forecast,
    )


def profile_source(profile: Events, name: str, request: Request, *, is_from_here: bool) -> Source:
    try:
        return _source(profile, name, request, is_from_here)
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
