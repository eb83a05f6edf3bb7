"""A machine's ceilings, and the questions that they answer."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, SupportsFloat

import msgspec

from roofbench._base.documents import VERSION, envelope, write_document
from roofbench._base.errors import InputError
from roofbench._base.files import StrPath
from roofbench._base.frozen import FrozenDict, frozen_json
from roofbench._base.options import checks_option_names
from roofbench._native.core import classify_sample
from roofbench._roofline.batch import BatchResult, classify_arrays, summarize_arrays
from roofbench._roofline.ceilings import choose_level, choose_precision, find_label, missing_ceiling
from roofbench._roofline.labels import FLOP, MemoryLevel, Precision, standard_label
from roofbench._roofline.point import Bound, KernelRooflinePoint
from roofbench._roofline.summary import Summary

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_LONGEST_UNIT = 16


@dataclass(frozen=True, init=False)
class RooflineModel:
    """Peak FLOP/s by precision, and peak bytes/s by memory level.

    In every method, `level` defaults to main memory, and `precision` may be left out if there is only one.
    """

    target: str
    """The machine's name."""
    peak_compute: Mapping[str, float]
    peak_bandwidth: Mapping[str, float]
    main_memory: str
    """By default `dram`, or else the slowest level other than `pcie`."""
    metadata: Mapping[str, Any]
    precisions_overlap: bool
    """Whether precisions run at once, as on a GPU, or take turns on one unit, as on a CPU.

    By default they take turns if the metadata has `clock_hertz`, and otherwise overlap.
    """
    peak_read_bandwidth: Mapping[str, float]
    """The most bytes/s that can be loaded, for the levels of `peak_bandwidth` where that is known.

    It bounds points whose loads and stores are known.
    """
    work_unit: str
    """What `peak_compute` counts: FLOP, or other work such as OP or LUP. Only tables hold other work."""

    @checks_option_names()
    def __init__(
        self,
        target: str,
        peak_compute: Mapping[str, float] | Mapping[Precision, float],
        peak_bandwidth: Mapping[str, float] | Mapping[MemoryLevel, float],
        *,
        main_memory: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        precisions_overlap: bool | None = None,
        peak_read_bandwidth: Mapping[str, float] | Mapping[MemoryLevel, float] | None = None,
        work_unit: str = FLOP,
    ) -> None:
        if not isinstance(target, str):
            raise InputError(f"target must be text, not {target!r}")
        if not (isinstance(work_unit, str) and work_unit.isalpha() and len(work_unit) <= _LONGEST_UNIT):
            raise InputError(f"work_unit must be a short word, such as OP or LUP, not {work_unit!r}")
        compute = _labelled(peak_compute, "peak_compute", Precision)
        bandwidth = _labelled(peak_bandwidth, "peak_bandwidth", MemoryLevel)
        if not all(0 < peak / rate < math.inf for peak in _span(compute) for rate in _span(bandwidth)):
            raise InputError("peak_compute and peak_bandwidth are too far apart to have a ridge point")
        if not isinstance(precisions_overlap, bool | None):
            raise InputError(f"precisions_overlap must be True, False or None, not {precisions_overlap!r}")
        main = _slowest_memory(bandwidth) if main_memory is None else find_label(bandwidth, str(main_memory))
        if main is None:
            raise missing_ceiling(target, "level", main_memory, bandwidth)
        metadata = frozen_json(metadata or {}, "metadata")
        reads = (
            _labelled(peak_read_bandwidth, "peak_read_bandwidth", MemoryLevel) if peak_read_bandwidth else {}
        )
        vars(self).update(
            target=target,
            peak_compute=compute,
            peak_bandwidth=bandwidth,
            main_memory=main,
            work_unit=FLOP if work_unit.upper() in (FLOP, "FLOPS") else work_unit,
            metadata=metadata,
            precisions_overlap=overlaps_by_default(metadata)
            if precisions_overlap is None
            else precisions_overlap,
            # Other levels are dropped, so that dataclasses.replace can take a level out of a model.
            peak_read_bandwidth=FrozenDict(
                {level: rate for name, rate in reads.items() if (level := find_label(bandwidth, name))}
            ),
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of the first release lacks the last three fields."""
        overlap = overlaps_by_default(state["metadata"])
        vars(self).update(
            {"precisions_overlap": overlap, "peak_read_bandwidth": FrozenDict(), "work_unit": FLOP, **state}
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
        intensity, achieved = _number(intensity, "the intensity"), _number(achieved, "the achieved rate")
        bound, peak, efficiency, distance = classify_sample(
            *self._roof(precision, level), intensity, achieved
        )
        return KernelRooflinePoint(
            arithmetic_intensity=intensity,
            achieved_throughput=achieved,
            peak_throughput=peak,
            efficiency=efficiency,
            distance_to_ridge=distance,
            bound=Bound(bound),
        )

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
            compute = self.peak_compute[choose_precision(self, precision)]
        roof = compute, self.peak_bandwidth[choose_level(self, level)]
        self._known_roofs[precision, level] = roof
        return roof

    @cached_property
    def _known_roofs(self) -> dict[tuple[str | None, str | None], tuple[float, float]]:
        """A cache, because matching labels takes longer than classifying a small batch."""
        return {}


def require_flops(model: RooflineModel, what: str) -> None:
    if model.work_unit != FLOP:
        raise InputError(
            f"{what} counts FLOPs, but the ceilings of {model.target} are in {model.work_unit}/s"
        )


def overlaps_by_default(metadata: Mapping[str, Any]) -> bool:
    """Only a CPU's model has a clock rate, and a CPU's precisions share its FMA pipes."""
    return "clock_hertz" not in metadata


def _slowest_memory(bandwidth: Mapping[str, float]) -> str:
    if MemoryLevel.DRAM in bandwidth:
        return MemoryLevel.DRAM
    return min(bandwidth, key=lambda level: (level == MemoryLevel.PCIE, bandwidth[level]))


def _span(ceilings: Mapping[str, float]) -> tuple[float, float]:
    return min(ceilings.values()), max(ceilings.values())


def _number(value: SupportsFloat | None, name: str) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be one number (classify_batch takes arrays): {error}") from error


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
        if label.strip().casefold() in seen:
            raise InputError(f"{name} has {str(label)!r} twice")
        seen.add(label.strip().casefold())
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


class ModelDocument(msgspec.Struct):
    """A model's keys in JSON."""

    target: str
    peak_compute: dict[str, Any]
    peak_bandwidth: dict[str, Any]
    main_memory: str | None = None
    metadata: dict[str, Any] = {}
    precisions_overlap: bool | None = None
    peak_read_bandwidth: dict[str, Any] | None = None
    work_unit: str = FLOP

    def to_model(self) -> RooflineModel:
        return RooflineModel(**msgspec.structs.asdict(self))


def model_to_document(model: RooflineModel) -> dict[str, Any]:
    content = {field.name: getattr(model, field.name) for field in fields(model)}
    if not model.peak_read_bandwidth:
        del content["peak_read_bandwidth"]
    if model.work_unit == FLOP:
        del content["work_unit"]
    return envelope("model", content)


def model_from_document(document: Any) -> RooflineModel:
    header = msgspec.convert(document, _Header)
    if header.format != "roofbench.model":
        raise InputError(f"its format is {header.format!r}, not 'roofbench.model'")
    if header.version != VERSION:
        raise InputError(f"this roofbench reads models of version {VERSION}, not {header.version}")
    return msgspec.convert(document, ModelDocument).to_model()
