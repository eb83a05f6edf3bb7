"""From an element type to a precision, and from that to one of a model's compute ceilings."""

from typing import NamedTuple

from roofbench._operators.work import Work
from roofbench._roofline.labels import Precision, is_neutral, named_precision
from roofbench._roofline.model import RooflineModel

_ON_MATRIX_UNITS = {
    "double": Precision.FP64_MATRIX,
    "half": Precision.FP16,
    "bfloat16": Precision.BF16,
    "float8": Precision.FP8,
    "char": Precision.INT8,
}
# A machine without these matrix units does the work on its vector units, so nothing is assumed.
_WITHOUT_MATRIX_UNITS = {Precision.FP64_MATRIX: Precision.FP64, Precision.TF32: Precision.FP32}
_STAND_INS = {
    Precision.FP64: (Precision.FP32,),
    Precision.FP32: (Precision.FP64,),
    Precision.FP16: (Precision.BF16, Precision.FP32),
    Precision.BF16: (Precision.FP16, Precision.FP32),
    Precision.FP8: (Precision.FP16, Precision.BF16, Precision.FP32),
    Precision.INT8: (Precision.FP16, Precision.BF16, Precision.FP32),
}


class Roof(NamedTuple):
    label: str
    doubt: str | None = None


def precision_of(work: Work, allow_tf32: bool) -> Precision:
    """Outside the matrix units, PyTorch computes the narrower types in fp32."""
    if not work.matrix:
        return Precision.FP64 if work.element == "double" else Precision.FP32
    if work.element == "float" and allow_tf32:
        return Precision.TF32
    return _ON_MATRIX_UNITS.get(work.element, Precision.FP32)


def choose_roof(model: RooflineModel, precision: Precision) -> Roof:
    plain = _WITHOUT_MATRIX_UNITS.get(precision, precision)
    if label := _first_present(model, (precision, plain)):
        return Roof(label)
    peaks = model.peak_compute
    # A lone ceiling such as "GFLOPs" is the user's word for every precision.
    if all(map(is_neutral, peaks)):
        return Roof(max(peaks, key=peaks.__getitem__))
    label = _first_present(model, _STAND_INS[plain]) or min(peaks, key=peaks.__getitem__)
    return Roof(label, f"{plain} is missing from {model.target}, so such work is placed under {label}")


def _first_present(model: RooflineModel, precisions: tuple[Precision, ...]) -> str | None:
    peaks = model.peak_compute
    for precision in precisions:
        if precision in peaks:
            return precision
        if labels := [label for label in peaks if named_precision(label) == precision]:
            return max(labels, key=peaks.__getitem__)
    return None
