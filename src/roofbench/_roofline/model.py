"""A machine's ceilings, and the questions that they answer."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, SupportsFloat

import msgspec

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath
from roofbench._base.frozen import FrozenDict, frozen_json
from roofbench._roofline.batch import BatchResult, classify_arrays, summarize_arrays
from roofbench._roofline.documents import write_document
from roofbench._roofline.labels import MemoryLevel, Precision, is_neutral, named_precision, standard_label
from roofbench._roofline.point import KernelRooflinePoint, classify_point
from roofbench._roofline.summary import Summary

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MODEL_FORMAT = "roofbench.model"
_MODEL_VERSION = 1


class MissingCeilingError(InputError):
    """The model has no such precision or level, or has several and none was chosen."""


@dataclass(frozen=True, init=False)
class RooflineModel:
    """Peak FLOP/s by precision, and peak bytes/s by memory level.

    In every method, `level` defaults to main memory, and `precision` may be left out if there is only one.
    """

    target: str
    peak_compute: Mapping[str, float]
    peak_bandwidth: Mapping[str, float]
    main_memory: str
    metadata: Mapping[str, Any]

    def __init__(
        self,
        target: str,
        peak_compute: Mapping[str, float] | Mapping[Precision, float],
        peak_bandwidth: Mapping[str, float] | Mapping[MemoryLevel, float],
        *,
        main_memory: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(target, str):
            raise InputError(f"target must be text, not {target!r}")
        compute = _labelled(peak_compute, "peak_compute", Precision)
        bandwidth = _labelled(peak_bandwidth, "peak_bandwidth", MemoryLevel)
        if not all(0 < peak / rate < math.inf for peak in _span(compute) for rate in _span(bandwidth)):
            raise InputError("peak_compute and peak_bandwidth are too far apart to have a ridge point")
        vars(self).update(target=target, peak_compute=compute, peak_bandwidth=bandwidth)
        vars(self).update(
            main_memory=self._find(
                _slowest_memory(bandwidth) if main_memory is None else main_memory, "level"
            ),
            metadata=frozen_json(metadata or {}, "metadata"),
        )

    def __hash__(self) -> int:
        return hash(
            (self.target, frozenset(self.peak_compute.items()), frozenset(self.peak_bandwidth.items()))
        )

    def ridge_point(self, precision: str | None = None, level: str | None = None) -> float:
        """The intensity, in FLOP per byte, from which work is compute-bound."""
        compute, bandwidth = self._roof(precision, level)
        return compute / bandwidth

    def theoretical_peak(
        self, intensity: SupportsFloat, precision: str | None = None, level: str | None = None
    ) -> float:
        """The attainable FLOP/s at an intensity; NaN if that is negative or NaN."""
        return self.classify(intensity, None, precision, level).peak_throughput

    def classify(
        self,
        intensity: SupportsFloat | None,
        achieved: SupportsFloat | None,
        precision: str | None = None,
        level: str | None = None,
    ) -> KernelRooflinePoint:
        """Places one sample. `achieved` is in FLOP/s; NaN or None if it was not measured."""
        return classify_point(*self._roof(precision, level), intensity, achieved)

    def classify_batch(
        self,
        intensities: ArrayLike,
        achieved: ArrayLike,
        precision: str | None = None,
        level: str | None = None,
        *,
        out: BatchResult | None = None,
        threads: int | None = None,
    ) -> BatchResult:
        """Places arrays of samples, which broadcast. `out` is an earlier result to fill again and return."""
        compute, bandwidth = self._roof(precision, level)
        return classify_arrays(compute, bandwidth, intensities, achieved, out, threads)

    def summarize(
        self,
        intensities: ArrayLike,
        achieved: ArrayLike,
        precision: str | None = None,
        level: str | None = None,
        *,
        threads: int | None = None,
    ) -> Summary:
        """Counts what `classify_batch` would find, without storing a result for each sample."""
        return summarize_arrays(*self._roof(precision, level), intensities, achieved, threads)

    def save(self, path: StrPath) -> None:
        """Writes the JSON that `load_model` reads."""
        write_document(model_to_document(self), path)

    def _roof(self, precision: str | None, level: str | None) -> tuple[float, float]:
        try:
            return self._known_roofs[precision, level]
        except (KeyError, TypeError):
            labels = choose_ceilings(self, precision, level)
        roof = self.peak_compute[labels[0]], self.peak_bandwidth[labels[1]]
        self._known_roofs[precision, level] = roof
        return roof

    @cached_property
    def _known_roofs(self) -> dict[tuple[str | None, str | None], tuple[float, float]]:
        """Matching labels takes longer than classifying a small batch."""
        return {}

    def _find(self, wanted: object, kind: str) -> str:
        labels = self.peak_bandwidth if kind == "level" else self.peak_compute
        for label in labels:
            if isinstance(wanted, str) and _folded(label) == _folded(wanted):
                return label
        name = str(wanted) if isinstance(wanted, str) else wanted
        raise MissingCeilingError(f"{self.target} has no {kind} {name!r}; it has {', '.join(labels)}")


def choose_ceilings(model: RooflineModel, precision: str | None, level: str | None) -> tuple[str, str]:
    """The model's own labels for a precision and a level, either of which may be left out."""
    means_main_memory = level is None or (
        _folded(str(level)) == MemoryLevel.DRAM
        and MemoryLevel.DRAM not in model.peak_bandwidth
        and not isinstance(model.main_memory, MemoryLevel)
    )
    return (
        _only_precision(model) if precision is None else model._find(precision, "precision"),
        model.main_memory if means_main_memory else model._find(level, "level"),
    )


def _only_precision(model: RooflineModel) -> str:
    """Lower roofs of the same precision, such as "DP scalar" under fp64, leave no doubt."""
    highest = max(model.peak_compute, key=model.peak_compute.__getitem__)
    others = (label for label in model.peak_compute if label != highest)
    if all(
        isinstance(highest, Precision) and (named_precision(label) == highest or is_neutral(label))
        for label in others
    ):
        return highest
    raise MissingCeilingError(f"choose a precision: {model.target} has {', '.join(model.peak_compute)}")


def _slowest_memory(bandwidth: Mapping[str, float]) -> str:
    if MemoryLevel.DRAM in bandwidth:
        return MemoryLevel.DRAM
    return min(bandwidth, key=lambda level: (level == MemoryLevel.PCIE, bandwidth[level]))


def _span(ceilings: Mapping[str, float]) -> tuple[float, float]:
    return min(ceilings.values()), max(ceilings.values())


def _folded(label: str) -> str:
    return label.strip().casefold()


def positive_number(value: Any, name: str) -> float:
    try:
        if isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf:
            return float(value)
    except OverflowError:
        pass
    raise InputError(f"{name} must be a positive, finite number, not {value!r}")


def checked_ceilings(ceilings: Mapping[Any, Any], name: str) -> Mapping[str, float]:
    """A read-only copy, if it has at least one ceiling, each with a label of its own and a usable value."""
    if not isinstance(ceilings, Mapping) or not ceilings:
        raise InputError(f"{name} must map at least one label to a number")
    seen = set()
    for label in ceilings:
        if not isinstance(label, str) or not label.strip():
            raise InputError(f"{name} needs a name for each ceiling, not {label!r}")
        if _folded(label) in seen:
            raise InputError(f"{name} has {str(label)!r} twice")
        seen.add(_folded(label))
    return FrozenDict(
        {label: positive_number(value, f"{name}[{str(label)!r}]") for label, value in ceilings.items()}
    )


def _labelled(
    ceilings: Mapping[Any, Any], name: str, names: type[Precision | MemoryLevel]
) -> Mapping[str, float]:
    checked = checked_ceilings(ceilings, name)
    return FrozenDict({standard_label(label, names): value for label, value in checked.items()})


class _Header(msgspec.Struct):
    format: str
    version: int


class _Document(_Header):
    target: str
    peak_compute: dict[str, Any]
    peak_bandwidth: dict[str, Any]
    main_memory: str | None = None
    metadata: dict[str, Any] = {}


def model_to_document(model: RooflineModel) -> dict[str, Any]:
    content = {field.name: getattr(model, field.name) for field in fields(model)}
    return {"format": MODEL_FORMAT, "version": _MODEL_VERSION, **content}


def model_from_document(document: Any) -> RooflineModel:
    header = msgspec.convert(document, _Header)
    if header.format != MODEL_FORMAT:
        raise InputError(f"its format is {header.format!r}, not {MODEL_FORMAT!r}")
    if header.version != _MODEL_VERSION:
        raise InputError(f"this roofbench reads models of version {_MODEL_VERSION}, not {header.version}")
    saved = msgspec.convert(document, _Document)
    return RooflineModel(
        saved.target,
        saved.peak_compute,
        saved.peak_bandwidth,
        main_memory=saved.main_memory,
        metadata=saved.metadata,
    )
