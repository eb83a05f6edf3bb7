"""The names of ceilings: the standard ones, and what a free-form label says of its precision."""

import re
from enum import StrEnum


class Precision(StrEnum):
    """The standard names of compute ceilings. FP64 and FP32 are the vector units."""

    FP64 = "fp64"
    FP64_MATRIX = "fp64_matrix"
    FP32 = "fp32"
    TF32 = "tf32"
    FP16 = "fp16"
    BF16 = "bf16"
    FP8 = "fp8"
    INT8 = "int8"
    FP6 = "fp6"
    FP4 = "fp4"


class MemoryLevel(StrEnum):
    """The standard names of bandwidth ceilings."""

    L1 = "l1"
    L2 = "l2"
    L3 = "l3"
    DRAM = "dram"
    PCIE = "pcie"


class FlopKind(StrEnum):
    """The instructions that a point's FLOPs come from."""

    FMA = "fma"
    """All are fused multiply-adds or dot products, on the vector units."""
    MATRIX = "matrix"
    """Some run on a matrix unit."""
    OTHER = "other"


FLOP = "FLOP"
VECTOR_FP16, MATRIX_FP32 = "fp16_vector", "fp32_matrix"
CACHE_LEVEL = re.compile(r"[lL]\d")

_PRECISION_WORDS = {precision.value: precision for precision in Precision} | {
    "dp": Precision.FP64,
    "double": Precision.FP64,
    "sp": Precision.FP32,
    "single": Precision.FP32,
    "hp": Precision.FP16,
    "half": Precision.FP16,
    "bfloat16": Precision.BF16,
}
_MATRIX_WORDS = {"matrix", "tensor", "tc"}
_NEUTRAL_WORD = re.compile(
    r"gflops?|s|sec|peak|max|scalar|vector|simd|(no)?fma|no|non|with|without|w|o|add|mul|sse\d*|avx\d*|512|neon"
)


def fma_label(precision: str) -> str:
    """The lower ceiling for work that has only FMAs."""
    return f"{precision}_fma"


def vector_label(precision: str) -> str:
    """The lower ceiling for work that leaves the matrix units idle."""
    return f"{precision}_vector"


def wide_sum_label(precision: str) -> str:
    """The lower ceiling for products that accumulate in fp32, as GeForce cards have."""
    return f"{precision}_acc32"


def read_label(level: str) -> str:
    """The name of a level's read-only bandwidth, in reports and in a measurement's metadata."""
    return f"{level}_read"


def standard_label(label: str, names: type[Precision | MemoryLevel]) -> str:
    """The enum member that `label` spells in any case, or else `label` itself; L4 becomes l4, to match l3."""
    try:
        return names(label.strip().lower())
    except ValueError:
        return label.lower() if names is MemoryLevel and CACHE_LEVEL.fullmatch(label) else label


def named_precision(label: str) -> Precision | None:
    """The one precision that a label such as "DP vector FMA" names."""
    words = _words(label)
    named = {_PRECISION_WORDS[word] for word in words if word in _PRECISION_WORDS}
    if len(named) != 1:
        return None
    precision = named.pop()
    if words & _MATRIX_WORDS:
        # Matrix units must not raise the roof of the vector units.
        return {Precision.FP64: Precision.FP64_MATRIX, Precision.FP32: None}.get(precision, precision)
    return precision


def compute_unit(label: str, work_unit: str = FLOP) -> str:
    is_integer = label in (Precision.INT8, vector_label(Precision.INT8))
    return "OP/s" if is_integer and work_unit == FLOP else f"{work_unit}/s"


def is_neutral(label: str) -> bool:
    """True for a label such as "GFLOPs" or "No FMA", which points to no kind of number or unit."""
    return all(_NEUTRAL_WORD.fullmatch(word) for word in _words(label))


def _words(label: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", label.lower()))
