"""The roofline.json of the Empirical Roofline Toolkit (ERT)."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any

import msgspec

from roofbench._base.documents import json_document, write_document
from roofbench._base.errors import InputError, warn_caller
from roofbench._base.files import StrPath
from roofbench._base.frozen import frozen_json
from roofbench._roofline.labels import (
    CACHE_LEVEL,
    FLOP,
    MemoryLevel,
    Precision,
    is_neutral,
    named_precision,
    standard_label,
)
from roofbench._roofline.model import RooflineModel, checked_ceilings, overlaps_by_default, positive_number
from roofbench._roofline.units import scaled

Lines = dict[str, tuple[list[float], list[float]]]

_GIGA = 9
_LEAST_MEMORY_BYTES = 256 << 20
# How far past the last ridge point HPC MultiBench draws a compute ceiling.
_RIGHT_MARGIN = 20
_RAW_HOSTNAME = re.compile(r"HOSTNAME\s+\(?'?([^\s',]+)")


class _Figures(msgspec.Struct):
    data: Annotated[list[tuple[str, float]], msgspec.Meta(min_length=1)]
    metadata: dict[str, Any] = {}


class _Empirical(msgspec.Struct):
    gflops: _Figures
    gbytes: _Figures
    metadata: dict[str, Any] = {}


class _SpecFigures(msgspec.Struct):
    data: list[tuple[str, float]] = []


class _Spec(msgspec.Struct):
    gflops: _SpecFigures | None = None
    gbytes: _SpecFigures | None = None


class _Document(msgspec.Struct):
    empirical: _Empirical
    spec: _Spec | msgspec.UnsetType = msgspec.UNSET


def _empty_spec() -> dict[str, Any]:
    return {"gflops": {"data": []}, "gbytes": {"data": []}}


@dataclass(frozen=True)
class ErtReport:
    """An ERT result under ERT's own labels and units, GFLOP/s and GB/s."""

    gflops_per_sec: Mapping[str, float]
    gbytes_per_sec: Mapping[str, float]
    _: KW_ONLY
    spec: Mapping[str, Any] = field(default_factory=_empty_spec)
    """The vendor's figures as the file has them, which may be placeholders."""
    metadata: Mapping[str, Any] = field(default_factory=dict, repr=False)
    gflops_metadata: Mapping[str, Any] = field(default_factory=dict, repr=False)
    gbytes_metadata: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            vars(self)[name] = (checked_ceilings if name.endswith("_per_sec") else frozen_json)(value, name)

    @classmethod
    def from_json(cls, path: StrPath) -> ErtReport:
        """Reads ERT's roofline.json."""
        with json_document(path) as document:
            return report_from_document(document)

    def to_json(self, path: StrPath) -> None:
        """Writes every key that ERT does, since HPC MultiBench requires them all."""
        empirical = _Empirical(
            _Figures(list(self.gflops_per_sec.items()), dict(self.gflops_metadata)),
            _Figures(list(self.gbytes_per_sec.items()), dict(self.gbytes_metadata)),
            dict(self.metadata),
        )
        write_document({"empirical": empirical, "spec": self.spec}, path)

    @property
    def memory_bound_ceilings(self) -> Lines:
        """HPC MultiBench's sloped lines: a label, then intensities and GFLOP/s."""
        heights = [1.0, *self.gflops_per_sec.values()]
        return {
            f"{level} = {rate} GB/s": ([height / rate for height in heights], list(heights))
            for level, rate in self.gbytes_per_sec.items()
        }

    @property
    def compute_bound_ceilings(self) -> Lines:
        """HPC MultiBench's level lines: a label, then intensities and GFLOP/s."""
        slowest, fastest = min(self.gbytes_per_sec.values()), max(self.gbytes_per_sec.values())
        return {
            f"{peak} {label}": ([peak / fastest, _RIGHT_MARGIN * (peak / slowest)], [peak, peak])
            for label, peak in self.gflops_per_sec.items()
        }

    def to_model(self) -> RooflineModel:
        """The highest roof of each precision takes its standard name; the others keep their labels."""
        names = _compute_names(self.gflops_per_sec)
        self._warn_of_small_memory()
        return RooflineModel(
            self._target(),
            {names[label]: scaled(peak, _GIGA) for label, peak in self.gflops_per_sec.items()},
            {level: scaled(rate, _GIGA) for level, rate in self.gbytes_per_sec.items()},
            main_memory=self._main_memory(),
            metadata={**self.metadata, "ert_spec": self.spec},
            precisions_overlap=self.metadata.get("PRECISIONS_OVERLAP"),
            peak_read_bandwidth=self.metadata.get("READ_BYTES_PER_SEC"),
            work_unit=self.metadata.get("WORK_UNIT", FLOP),
        )

    @classmethod
    def from_model(cls, model: RooflineModel) -> ErtReport:
        """The report from which `to_model` gives the same ceilings back."""
        levels = sorted(model.peak_bandwidth, key=lambda level: level == model.main_memory)
        metadata = {**model.metadata, "TARGET": model.target, "MAIN_MEMORY": _ert_label(model.main_memory)}
        if "PRECISIONS_OVERLAP" in metadata or model.precisions_overlap != overlaps_by_default(metadata):
            metadata["PRECISIONS_OVERLAP"] = model.precisions_overlap
        # ERT's readers would take a further line for a further level.
        if "READ_BYTES_PER_SEC" in metadata or model.peak_read_bandwidth:
            metadata["READ_BYTES_PER_SEC"] = model.peak_read_bandwidth
        if "WORK_UNIT" in metadata or model.work_unit != FLOP:
            metadata["WORK_UNIT"] = model.work_unit
        spec = metadata.pop("ert_spec", _empty_spec())
        return cls(
            {_ert_label(label): scaled(peak, -_GIGA) for label, peak in model.peak_compute.items()},
            {_ert_label(level): scaled(model.peak_bandwidth[level], -_GIGA) for level in levels},
            spec=spec,
            metadata=metadata,
        )

    def _warn_of_small_memory(self) -> None:
        """ERT calls the last level that it meets DRAM, even if its largest array fitted a cache."""
        match self.metadata.get("CONFIG"):
            case {"ERT_MEMORY_MAX": [size, *_] | size} if (
                str(size).isdecimal() and int(size) < _LEAST_MEMORY_BYTES
            ):
                warn_caller(
                    f"{self._target()}: ERT_MEMORY_MAX was {int(size) / 2**20:g} MiB, which may never "
                    f"have left "
                    f"the caches, so the roof for {self._main_memory()} may be a cache's. Run ERT with "
                    f"1 GiB or more"
                )

    def _main_memory(self) -> str:
        """ERT lists main memory last, but people append links such as PCIe."""
        levels = {standard_label(level, MemoryLevel): level for level in self.gbytes_per_sec}
        stated = self.metadata.get("MAIN_MEMORY")
        if isinstance(stated, str) and stated in self.gbytes_per_sec:
            return stated
        memories = [label for level, label in levels.items() if level != MemoryLevel.PCIE]
        return levels.get(MemoryLevel.DRAM) or (memories or list(self.gbytes_per_sec))[-1]

    def _target(self) -> str:
        for section in self.metadata, self.gflops_metadata, self.gbytes_metadata:
            match section:
                case {"TARGET": str(name)} | {"HOSTNAME": str(name) | [str(name), *_]}:
                    return name
                case {"": list(lines)}:
                    for line in lines:
                        if found := _RAW_HOSTNAME.match(str(line)):
                            return found[1]
        return "ERT result"


def report_from_document(document: Any) -> ErtReport:
    empirical = msgspec.convert(document, _Document).empirical
    return ErtReport(
        _by_label(empirical.gflops, "$.empirical.gflops.data"),
        _by_label(empirical.gbytes, "$.empirical.gbytes.data"),
        spec=document.get("spec", _empty_spec()),
        metadata=empirical.metadata,
        gflops_metadata=empirical.gflops.metadata,
        gbytes_metadata=empirical.gbytes.metadata,
    )


def _by_label(figures: _Figures, json_path: str) -> dict[str, float]:
    ceilings = {}
    for index, (label, value) in enumerate(figures.data):
        if label in ceilings:
            raise InputError(f"the label {label!r} is used twice - at `{json_path}[{index}][0]`")
        ceilings[label] = positive_number(value, f"`{json_path}[{index}][1]`")
    return ceilings


def _compute_names(peaks: Mapping[str, float]) -> dict[str, str]:
    """The model's name for each label."""
    precisions = {label: named_precision(label) for label in peaks}
    if Precision.FP64 not in precisions.values():
        # Before ERT named precisions, it measured only doubles.
        precisions |= {label: Precision.FP64 for label in peaks if is_neutral(label)}
    names: dict[str, str] = {}
    for label in sorted(peaks, key=lambda label: -peaks[label]):
        precision = precisions[label]
        if precision and precision not in names.values():
            names[label] = precision
        else:
            names[label] = f"{label} (lower)" if standard_label(label, Precision) is precision else label
    return names


def _ert_label(label: str) -> str:
    if isinstance(label, Precision):
        return f"{label.name} GFLOPs"
    return label.upper() if isinstance(label, MemoryLevel) or CACHE_LEVEL.fullmatch(label) else label
