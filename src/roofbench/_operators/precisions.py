"""From an operator's element type to the precision that it computes in."""

from roofbench._operators.work import Work
from roofbench._roofline.labels import Precision

_ON_MATRIX_UNITS = {
    "double": Precision.FP64_MATRIX,
    "float": Precision.FP32,
    "half": Precision.FP16,
    "bfloat16": Precision.BF16,
    "float8": Precision.FP8,
    "float4": Precision.FP4,
    "char": Precision.INT8,
}


def has_precision(work: Work) -> bool:
    """No model has a roof for products of wide integers."""
    return not work.matrix or work.element in _ON_MATRIX_UNITS


def precision_of(work: Work, allow_tf32: bool) -> Precision:
    """Outside the matrix units, PyTorch computes the narrower types in fp32."""
    if not work.matrix:
        return Precision.FP64 if work.element == "double" else Precision.FP32
    if work.element == "float" and allow_tf32:
        return Precision.TF32
    return _ON_MATRIX_UNITS[work.element]
