"""The one lookup of ceilings: from a precision or a level, however it is written, to a model's label."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from roofbench._base.errors import InputError
from roofbench._base.wording import words
from roofbench._roofline.labels import (
    MATRIX_FP32,
    VECTOR_FP16,
    FlopKind,
    MemoryLevel,
    Precision,
    fma_label,
    is_neutral,
    named_precision,
    standard_label,
    vector_label,
    wide_sum_label,
)

if TYPE_CHECKING:
    from roofbench._roofline.model import RooflineModel

_MAIN_MEMORY = ("dram", "hbm", "ddr")
_TYPE_NAMES = {
    r"(float|f) ?64": Precision.FP64,
    r"float|(float|f) ?32": Precision.FP32,
    r"(float|f) ?16": Precision.FP16,
    r"(float|fp) ?8( e\dm\d\w*)?": Precision.FP8,
    r"(float|fp) ?4( e\dm\d.*)?|(nv|mx)fp4": Precision.FP4,
    r"[is]8": Precision.INT8,
}
# A machine without these matrix units does the work on its vector units, so nothing is assumed.
_WITHOUT_MATRIX_UNITS = {Precision.FP64_MATRIX: Precision.FP64, Precision.TF32: Precision.FP32}
_SUBSTITUTES = {
    Precision.FP64: (Precision.FP32,),
    Precision.FP32: (Precision.FP64,),
    Precision.FP16: (VECTOR_FP16, Precision.BF16, Precision.FP32),
    Precision.BF16: (Precision.FP16, VECTOR_FP16, Precision.FP32),
    Precision.FP8: (Precision.FP16, VECTOR_FP16, Precision.BF16, Precision.FP32),
    Precision.FP6: (Precision.FP8, Precision.FP16, VECTOR_FP16, Precision.BF16, Precision.FP32),
    Precision.FP4: (
        Precision.FP6,
        Precision.FP8,
        Precision.FP16,
        VECTOR_FP16,
        Precision.BF16,
        Precision.FP32,
    ),
    Precision.INT8: (Precision.FP16, VECTOR_FP16, Precision.BF16, Precision.FP32),
}


class MissingCeilingError(InputError):
    """The model has no such precision or level, or has several and none was chosen."""


def find_label(labels: Iterable[str], name: str) -> str | None:
    """The label that `name` spells. An exact match wins over one that ignores spaces and punctuation."""
    for normalise in (lambda text: text.strip().casefold(), lambda text: words(text).replace(" ", "")):
        for label in labels:
            if normalise(label) == normalise(name) != "":
                return label
    return None


def find_precision(model: RooflineModel, name: str) -> str | None:
    """The compute ceiling for a label, or for a type as frameworks write it, such as `torch.float32`."""
    peaks, text = model.peak_compute, re.sub(r"^(torch|np|numpy|jnp) ", "", words(name))
    if label := find_label(peaks, name) or find_label(peaks, text):
        return label
    precision: str | None = standard_label(name, Precision)
    if not isinstance(precision, Precision):
        typed = (precision for pattern, precision in _TYPE_NAMES.items() if re.fullmatch(pattern, text))
        precision = next(typed, None if " " in text else named_precision(text))
    if precision is None or precision in peaks:
        return precision
    # `fp16` means the matrix units, which the vector units' ceiling does not bound.
    alike = (label for label in peaks if named_precision(label) == precision and label != VECTOR_FP16)
    return max(alike, key=peaks.__getitem__, default=None)


def find_level(model: RooflineModel, name: str) -> str | None:
    """The bandwidth ceiling for a level. DRAM, HBM and DDR all find main memory, unless that is a cache."""
    is_cache = isinstance(model.main_memory, MemoryLevel) and model.main_memory != MemoryLevel.DRAM
    means_main_memory = words(name) in _MAIN_MEMORY and not is_cache
    return find_label(model.peak_bandwidth, name) or (model.main_memory if means_main_memory else None)


def only_precision(model: RooflineModel) -> str | None:
    """None if there is a choice. Lower roofs of one precision, such as "DP scalar" under fp64, are none."""
    highest = max(model.peak_compute, key=model.peak_compute.__getitem__)
    others = (label for label in model.peak_compute if label != highest)
    is_alone = all(
        isinstance(highest, Precision) and (named_precision(label) == highest or is_neutral(label))
        for label in others
    )
    return highest if is_alone else None


def universal_ceiling(model: RooflineModel) -> str | None:
    """The ceiling that serves every precision, in a model whose labels name none, such as "GFLOPs"."""
    peaks = model.peak_compute
    highest = max(peaks, key=peaks.__getitem__)
    is_unnamed = named_precision(highest) is None if len(peaks) == 1 else all(map(is_neutral, peaks))
    return highest if is_unnamed else None


def choose_precision(model: RooflineModel, name: str | None) -> str:
    """The ceiling that a user asks for. The name may be left out if the model has only one."""
    if name is None and (label := only_precision(model)):
        return label
    if name is None:
        raise MissingCeilingError(f"choose a precision: {model.target} has {', '.join(model.peak_compute)}")
    if isinstance(name, str) and (label := find_precision(model, name)):
        return label
    raise missing_ceiling(model.target, "precision", name, model.peak_compute)


def choose_level(model: RooflineModel, name: str | None) -> str:
    """The ceiling that a user asks for, which is main memory by default."""
    if name is None:
        return model.main_memory
    if isinstance(name, str) and (label := find_level(model, name)):
        return label
    raise missing_ceiling(model.target, "level", name, model.peak_bandwidth)


def missing_ceiling(target: str, kind: str, name: object, labels: Iterable[str]) -> MissingCeilingError:
    return MissingCeilingError(f"{target} has no {kind} {str(name)!r}; it has {', '.join(labels)}")


def lower_ceiling(model: RooflineModel, label: str, kind: FlopKind) -> str:
    """The tightest ceiling that is sure to bound one kind of the work under `label`."""
    lower = {FlopKind.FMA: (fma_label(label), vector_label(label)), FlopKind.OTHER: (vector_label(label),)}
    return next((other for other in lower.get(kind, ()) if other in model.peak_compute), label)


def nearest_precision(model: RooflineModel, precision: Precision) -> tuple[str, str | None]:
    """A ceiling for an operator that must be given a time, and a warning if it is a substitute.

    The operators that compute bounds are matrix products. They have only FMAs, run on any matrix units that
    take fp32, and accumulate in fp32 as PyTorch does by default.
    """
    plain, warns = _WITHOUT_MATRIX_UNITS.get(precision, precision), False
    label = find_precision(model, precision) or find_precision(model, plain) or universal_ceiling(model)
    if not label:
        substitutes = filter(None, (find_precision(model, other) for other in _SUBSTITUTES[plain]))
        label, warns = next(substitutes, min(model.peak_compute, key=model.peak_compute.__getitem__)), True
    for_products = fma_label(label), wide_sum_label(label), *[MATRIX_FP32] * (label == Precision.FP32)
    label = next((other for other in for_products if other in model.peak_compute), label)
    warning = f"{plain} is missing from {model.target}, so such work is placed under {label}"
    return label, warning if warns else None
