"""Turns an export into a source of samples, with notes and warnings."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from roofbench._base.errors import InputError
from roofbench._readers.nsight.counters import Counters, Form, is_positive
from roofbench._readers.nsight.device import device_labels, is_volta_model, main_device, mismatch, own_model
from roofbench._readers.nsight.export import read_export
from roofbench._readers.nsight.header import COLLECT_COMMAND, EXPORT_COMMAND
from roofbench._readers.nsight.names import (
    COUNT,
    PEAK,
    TENSOR_ACTIVITY,
    TENSOR_INSTRUCTIONS,
    instruction_counter,
)
from roofbench._readers.nsight.tensor import VOLTA, VOLTA_FLOPS_PER_INSTRUCTION, TensorWork, tensor_work
from roofbench._readers.nsight.work import Traffic, VectorWork, half_lanes, traffic, vector_work
from roofbench._readers.source import Source
from roofbench._roofline.labels import Precision, wide_sum_label
from roofbench._roofline.model import RooflineModel

_SUFFIXES = {"amount": ("flops", "bytes"), "rate": ("throughput", "bandwidth")}
_WARP = 32


class _Reading(NamedTuple):
    form: Form
    vector: VectorWork
    tensor: TensorWork
    traffic: Traffic

    @property
    def precisions(self) -> list[str]:
        """The precisions whose FLOPs the file counts in full."""
        return [label for label in self.vector.work | self.tensor.work if label not in self.vector.missing]

    def columns(self, model: RooflineModel | None) -> dict[str, pl.Series]:
        of_work, of_traffic = _SUFFIXES[self.form]
        by_precision = self.vector.work | self.tensor.work
        for label, values in self.tensor.wide_sums.items():
            if model and wide_sum_label(label) in model.peak_compute:
                by_precision |= {wide_sum_label(label): values, label: (by_precision[label] - values).clip(0)}
        work = {f"{label}_{of_work}": values for label, values in by_precision.items()}
        return work | {f"{label}_{of_traffic}": values for label, values in self.traffic.moved.items()}


def nsight_source(path: Path, name: str, model: RooflineModel | None) -> Source:
    """A row for each launch. `name` is for messages, and `model` is the user's, if any."""
    export = read_export(path, name)
    launches = export.launches
    if launches.is_empty():
        raise InputError(f"{name} is an Nsight Compute export with no kernel launches")
    counters = Counters(export, name)
    taken_for_volta = launches["capability"].is_null() & (model is not None and is_volta_model(model))
    reading = _read(counters, launches["capability"].eq_missing(VOLTA) | taken_for_volta, name)

    seconds = counters.seconds
    weights = pl.ones(len(launches), eager=True) if seconds is None else seconds.fill_nan(0).fill_null(0)
    weights = weights if weights.sum() else weights + 1
    device, on_device = main_device(launches, weights)
    own = own_model(
        device, reading.vector.peaks | reading.tensor.peaks, reading.traffic.peaks, weights * on_device
    )

    labels = device_labels(launches)
    numbers = ({} if seconds is None else {"seconds": seconds}) | reading.columns(model)
    flags = {
        "tensor_uncounted": reading.tensor.is_uncounted,
        "tensor_sparse": reading.tensor.is_sparse,
        "other_device": ~on_device,
        "rounded": counters.is_rounded,
    }
    words = [pl.when(where).then(pl.lit(flag)) for flag, where in flags.items()]
    frame = launches.select(
        "id",
        "kernel",
        *([labels] if labels.is_not_null().any() else []),
        **numbers,
        flags=pl.concat_str(words, separator=" ", ignore_nulls=True),
    )

    warnings = [
        *_work_warnings(counters, reading, numbers, taken_for_volta),
        *_device_warnings(labels, on_device),
    ]
    roofs = model or own
    warnings += [
        f"the model has no roof for {label}, so that work, in {_some(is_positive(work))}, is left out"
        for label, work in reading.tensor.work.items()
        if roofs and label not in {*Precision, *roofs.peak_compute}
    ]
    if model is not None and (reason := mismatch(model, device, own)):
        advice = "; without a model, the file's own peaks are used" if own else ""
        warnings.append(
            f"the launches ran on {device}, but the model is for {model.target}: {reason}{advice}"
        )
    notes = tuple(_notes(counters, reading))
    caption = ""
    if (uncounted := reading.tensor.is_uncounted).any():
        caption = f"Work on tensor cores is not counted in {_some(uncounted)}, which may lie far too low."
    # What a device can do in a cycle does not change with its clocks.
    per_cycle = frozenset(
        (key, values.max()) for key, values in counters.metrics.items() if key.endswith(PEAK)
    )
    return Source(
        name,
        frame.lazy(),
        own,
        hardware=(device, per_cycle),
        notes=notes,
        warnings=tuple(f"{name}: {warning}" for warning in warnings),
        caption=caption,
    )


def _read(counters: Counters, is_volta: pl.Series, name: str) -> _Reading:
    """Reads counts if the file has them, and otherwise rates."""
    forms: list[Form] = ["amount"] if counters.seconds is not None else ["rate", "amount"]
    readings = [
        _Reading(
            form, vector_work(counters, form), tensor_work(counters, form, is_volta), traffic(counters, form)
        )
        for form in forms
    ]
    for reading in readings:
        if reading.precisions and reading.traffic.moved:
            return reading
    lacking = []
    if not any(reading.precisions for reading in readings):
        missing = [
            metric for reading in readings for names in reading.vector.missing.values() for metric in names
        ]
        examples = ", ".join(missing) or f"such as {instruction_counter('ffma')}{COUNT}"
        lacking.append(f"FLOPs ({examples})")
    if not any(reading.traffic.moved for reading in readings):
        lacking.append("bytes (such as dram__bytes.sum)")
    raise InputError(
        f"{name} is an Nsight Compute export without the metrics for "
        f"{' and '.join(lacking) or 'time (gpu__time_duration.sum)'}. "
        f"Collect them with:\n  {COLLECT_COMMAND}\n"
        f"If a saved report has the roofline sections, export all of it:\n  {EXPORT_COMMAND}"
    )


def _notes(counters: Counters, reading: _Reading) -> Iterator[str]:
    yield f"Read as an Nsight Compute export, which counts work in {', '.join(reading.precisions)}."
    signs = (TENSOR_INSTRUCTIONS, TENSOR_ACTIVITY)
    if not reading.tensor.work and not any(metric.startswith(signs) for metric in counters.metrics):
        yield "The export has no metric that would show work on tensor cores."
    if counters.seconds is None:
        yield "The export has no durations (gpu__time_duration.sum)."
    half = reading.vector.work.get("fp16_vector")
    if half is not None and half_lanes(counters) == 1 and is_positive(half).any():
        yield "fp16_vector counts one number to an instruction; code that works on pairs does twice as much."
    if reading.tensor.is_sparse.any():
        yield f"Sparse tensor work, in {_some(reading.tensor.is_sparse)}, is counted without its zeros."


def _work_warnings(
    counters: Counters, reading: _Reading, numbers: dict[str, pl.Series], taken_for_volta: pl.Series
) -> Iterator[str]:
    uncounted = reading.tensor.is_uncounted
    instructions = counters.get(TENSOR_INSTRUCTIONS, reading.form)
    if uncounted.any():
        aside = ""
        half_fmas = counters.get(instruction_counter("hfma"), reading.form)
        if instructions is not None and half_fmas is not None:
            alike = uncounted & (half_fmas == _WARP * instructions)
            if alike.any():
                aside = f" In {_some(alike)} the pipe may have run only the fp16 FMAs, which are counted."
        yield (
            f"the export does not count the work on tensor cores in {_some(uncounted)}, flagged "
            f"tensor_uncounted: FLOPs and efficiency may be far too low, and the bound wrong.{aside} "
            f"A recent ncu collects sm__ops_path_tensor_* with: {COLLECT_COMMAND}"
        )
    if instructions is not None and (assumed := taken_for_volta & is_positive(instructions)).any():
        yield (
            f"the export does not name its device. Tensor instructions, in {_some(assumed)}, are counted as "
            f"{VOLTA_FLOPS_PER_INSTRUCTION} FLOPs each, which holds only if it is the model's V100"
        )
    for precision, missing in reading.vector.missing.items():
        yield f"{precision} cannot be counted without {', '.join(missing)}; use: {COLLECT_COMMAND}"
    unreadable = {column: values.is_nan() for column, values in numbers.items() if values.is_nan().any()}
    if unreadable:
        where = ", ".join(f"{column} in {_some(launches)}" for column, launches in unreadable.items())
        yield f"metrics are missing, nan or n/a for {where}"
    if counters.is_rounded.any():
        yield (
            f"scaled units leave too few digits of the time or bytes in {_some(counters.is_rounded)}, "
            "flagged rounded; export with --print-units base"
        )


def _device_warnings(labels: pl.Series, on_device: pl.Series) -> Iterator[str]:
    devices = labels.fill_null("an unnamed device").unique(maintain_order=True).to_list()
    if len(devices) > 1:
        listed = "; ".join(devices[:4]) + ("; ..." if len(devices) > 4 else "")
        others = f", though {_some(~on_device)}, flagged other_device, ran on another kind" * (
            not on_device.all()
        )
        yield f"the launches ran on {len(devices)} devices ({listed}), and one model serves for all{others}"


def _some(launches: pl.Series) -> str:
    return f"{launches.sum():,} of {len(launches):,} launches" if len(launches) > 1 else "the one launch"
