"""Finds the device that ran the launches, builds its roofline, and checks the user's model against it."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from roofbench._readers.nsight.counters import is_positive
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.units import format_rate

_CAPABILITIES = {"v100": 7.0, "a100": 8.0, "3090": 8.6, "4090": 8.9, "l40s": 8.9, "l4": 8.9, "t4": 7.5}
_CAPABILITIES |= {
    "h100": 9.0,
    "h200": 9.0,
    "gh200": 9.0,
    "b200": 10.0,
    "gb200": 10.0,
    "b300": 10.3,
    "gb300": 10.3,
    "5090": 12.0,
}
_NVIDIA = re.compile(r"nvidia|geforce|tesla|quadro|\brtx|\b([vahb][12]00|l40s)\b", re.IGNORECASE)
_OTHER_MAKER = re.compile(r"\b(amd|aws|intel|google|tpu|cpu|xeon|epyc|ryzen|neoverse)\b", re.IGNORECASE)
_PRODUCT = re.compile(r"\b(?!\d+ ?gb)([a-z]{1,2}\d+|\d{4})[a-z]?\b")
_MEMORY_SIZE = re.compile(r"(\d+) ?gb\b")
_EDITIONS = {"laptop", "ti", "super", "nvl", "pcie"}

# These bound the ratio of a model's ceiling to the file's on one device. Measured ceilings lie below nominal
# ones, and the profiler may hold the SMs at their base clock, which can be under half the boost clock.
_SAME_COMPUTE = (0.6, 2.5)
_SAME_BANDWIDTH = (0.7, 1.2)


class Device(NamedTuple):
    name: str | None
    capability: float | None

    def __str__(self) -> str:
        return self.name or "NVIDIA GPU" + (
            f" of compute capability {self.capability}" if self.capability else ""
        )


def main_device(launches: pl.DataFrame, weights: pl.Series) -> tuple[Device, pl.Series]:
    """Returns the kind of device with the most weight, and which launches ran on that kind."""
    kinds = launches.with_columns(weight=weights).group_by("device_name", "capability", maintain_order=True)
    heaviest = kinds.agg(pl.col("weight").sum()).sort("weight", descending=True, maintain_order=True)
    device = Device(*heaviest.row(0)[:2])
    same_name = launches["device_name"].eq_missing(device.name)
    return device, same_name & launches["capability"].eq_missing(device.capability)


def device_labels(launches: pl.DataFrame) -> pl.Series:
    """Names each launch's device so that the file's devices differ, or gives null if nothing is known."""
    label = pl.coalesce("device_name", pl.format("NVIDIA GPU of compute capability {}", "capability"))
    if launches["device_index"].n_unique() > 1:
        label = pl.concat_str(label, "#" + pl.col("device_index"), separator=" ", ignore_nulls=True)
    if launches["host"].n_unique() > 1:
        label = pl.concat_str(label, "on " + pl.col("host"), separator=" ", ignore_nulls=True)
    return launches.select(device=label).to_series()


def own_model(
    device: Device, compute: Mapping[str, pl.Series], bandwidth: Mapping[str, pl.Series], weights: pl.Series
) -> RooflineModel | None:
    """Clocks differ from launch to launch, so each peak is a weighted mean."""

    def means(peaks: Mapping[str, pl.Series]) -> dict[str, float]:
        usable = {label: weights * is_positive(values) for label, values in peaks.items()}
        return {
            label: float((peaks[label].fill_nan(None) * share).sum()) / float(share.sum())
            for label, share in usable.items()
            if share.sum()
        }

    peak_compute, peak_bandwidth = means(compute), means(bandwidth)
    if not peak_compute or not peak_bandwidth:
        return None
    metadata = {"source": "Nsight Compute's sustained peaks, at the clocks of the profile"}
    return RooflineModel(str(device), peak_compute, peak_bandwidth, metadata=metadata)


def is_volta_model(model: RooflineModel) -> bool:
    return _product(model.target) == "v100"


def mismatch(model: RooflineModel, device: Device, own: RooflineModel | None) -> str | None:
    """Returns the evidence that the model is for another device, if there is any."""
    if _NVIDIA.search(model.target):
        if device.name and _names_differ(model.target, device.name):
            return "their names differ"
        capability = _CAPABILITIES.get(_product(model.target) or "")
        if capability and device.capability and capability != device.capability:
            return f"the model's compute capability is {capability}, the file's {device.capability}"
    elif _OTHER_MAKER.search(model.target):
        return "by its name, the model is not an NVIDIA GPU"
    if own is None:
        return None
    differences = [
        f"the model's {label} peak is {format_rate(theirs[label], unit, 4)}, "
        f"the file's {format_rate(ours[label], unit, 4)}"
        for label, theirs, ours, unit, (low, high) in [
            ("fp64", model.peak_compute, own.peak_compute, "FLOP/s", _SAME_COMPUTE),
            ("fp32", model.peak_compute, own.peak_compute, "FLOP/s", _SAME_COMPUTE),
            ("dram", model.peak_bandwidth, own.peak_bandwidth, "B/s", _SAME_BANDWIDTH),
        ]
        if label in theirs and label in ours and not low <= theirs[label] / ours[label] <= high
    ]
    return "; ".join(differences) or None


def _product(name: str) -> str | None:
    match = _PRODUCT.search(name.lower().replace("_", " ").replace("rtx", "rtx "))
    return match[0] if match else None


def _names_differ(model_name: str, device_name: str) -> bool:
    names = model_name.lower(), device_name.lower()
    products = [_product(name) for name in names]
    if None in products:
        return False
    editions = [_EDITIONS.intersection(re.findall("[a-z]+", name)) for name in names]
    if "sxm" not in names[0] and "pcie" not in names[0]:
        editions[1].discard("pcie")
    sizes = {size for name in names for size in _MEMORY_SIZE.findall(name)}
    return products[0] != products[1] or editions[0] != editions[1] or len(sizes) > 1
