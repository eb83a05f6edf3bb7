"""Derives the tensors that an operator returns, which the PyTorch profiler does not record.

An operator without an entry, such as `to` or `zeros`, leaves its work to others that have one.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from roofbench._operators.attention import ATTENTION
from roofbench._operators.elementwise import ELEMENTWISE
from roofbench._operators.kinds import names, stem
from roofbench._operators.operands import UNREADABLE, Call, Tensor, new_tensor, tensors_in
from roofbench._operators.reductions import NORMALISATIONS, POOLING, SOFTMAX

_Arguments = list[Any]
_Derivation = Callable[[_Arguments], list[Tensor]]

# The values of torch's ScalarType that a product can be asked to return.
_SCALAR_TYPES = {1: "char", 3: "int", 5: "half", 6: "float", 7: "double", 15: "bfloat16"}
_SCALAR_TYPES |= dict.fromkeys(range(23, 27), "float8")
_PREDICATES = names(
    """eq ne lt le gt ge isnan isinf isneginf isposinf isfinite logical_and logical_or logical_xor
    logical_not"""
)
_OF_THREE = names("where addcmul addcdiv lerp clamp clip masked_fill mse_loss_backward")
_OF_TWO = names(
    """add sub rsub mul div true_divide floor_divide remainder fmod pow atan2 maximum minimum fmax fmin
    clamp_min clamp_max eq ne lt le gt ge xlogy _prelu_kernel logical_and logical_or logical_xor bitwise_and
    bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"""
)


def with_results(name: str, inputs: _Arguments) -> Call | None:
    """None if the arguments do not determine the results."""
    if name.endswith("_") and inputs and isinstance(inputs[0], Tensor):
        return Call(name, inputs, inputs[:1])
    try:
        results = _DERIVATIONS[stem(name)](inputs)
        if _ends_in_out(stem(name), inputs):
            inputs = [*inputs[:-1], results[0]]
    except UNREADABLE:
        return None
    return Call(name, inputs, list(results))


def _ends_in_out(name: str, inputs: _Arguments) -> bool:
    """All overloads have one name, so only a tensor too many shows that `out=` was given."""
    if name in ELEMENTWISE:
        most = 3 if name in _OF_THREE else 2 if name in _OF_TWO or name.endswith("backward") else 1
    else:
        most = _MOST_TENSORS.get(name, len(inputs))
    return isinstance(inputs[-1], Tensor) and len(inputs) > most


def _like(tensor: Tensor, shape: Sequence[int] | None = None, element: str | None = None) -> Tensor:
    return new_tensor(tensor.shape if shape is None else shape, element or tensor.element)


def _same_as(inputs: _Arguments, at: int = 0) -> list[Tensor]:
    return [_like(inputs[at])]


def _elementwise(inputs: _Arguments, name: str) -> list[Tensor]:
    tensors = list(tensors_in(inputs[:-1] if _ends_in_out(name, inputs) else inputs))
    widest = max(tensors, key=lambda each: (each.is_float, bool(each.shape), each.element_bytes))
    shape = np.broadcast_shapes(*(each.shape for each in tensors))
    result = _like(widest, shape, "bool" if name in _PREDICATES else None)
    return [result, _like(result, element="bool")] if name == "native_dropout" else [result]


def _asked_type(inputs: _Arguments, at: int | None) -> str | None:
    return _SCALAR_TYPES.get(inputs[at]) if at is not None and type(inputs[at]) is int else None


def _product(
    inputs: _Arguments, left_at: int = 0, type_at: int | None = None, element: str | None = None
) -> list[Tensor]:
    """As `matmul` does, this broadcasts batches and drops the dimension that a vector lacks."""
    left, right = inputs[left_at : left_at + 2]
    rows, columns = left.shape[-2:-1], right.shape[-1:] * (len(right.shape) > 1)
    batches = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    return [_like(left, batches + rows + columns, _asked_type(inputs, type_at) or element)]


def _linear(inputs: _Arguments, width_at: tuple[int, int] = (1, 0)) -> list[Tensor]:
    argument, axis = width_at
    return [_like(inputs[0], (*inputs[0].shape[:-1], inputs[argument].shape[axis]))]


def _grouped(inputs: _Arguments, offsets_at: int, type_at: int, element: str | None = None) -> list[Tensor]:
    """Offsets cut a matrix into groups. Only if they cut the sum does each group have its own result."""
    left, right = inputs[:2]
    ranks = len(left.shape), len(right.shape)
    groups = left.shape[:1] if ranks == (3, 3) else inputs[offsets_at].shape if ranks == (2, 2) else ()
    return [_like(left, (*groups, left.shape[-2], right.shape[-1]), _asked_type(inputs, type_at) or element)]


def _sparse_product(inputs: _Arguments) -> list[Tensor]:
    (rows, _packed), dense = inputs[0].shape, inputs[1]
    return [_like(dense, (rows, dense.shape[1]), _asked_type(inputs, 4))]


def _for_each_axis(values: list[int], axes: int) -> list[int]:
    return values * axes if len(values) == 1 else values


def _convolution(inputs: _Arguments) -> list[Tensor]:
    image, weight, _bias, stride, padding, dilation, transposed, extra, groups = inputs[:9]
    axes = len(weight.shape) - 2
    settings = (_for_each_axis(values, axes) for values in (stride, padding, dilation, extra))
    sizes = [
        (size - 1) * step - 2 * pad + gap * (window - 1) + more + 1
        if transposed
        else (size + 2 * pad - gap * (window - 1) - 1) // step + 1
        for size, window, step, pad, gap, more in zip(
            image.shape[-axes:], weight.shape[2:], *settings, strict=True
        )
    ]
    channels = weight.shape[1] * groups if transposed else weight.shape[0]
    return [_like(image, (*image.shape[: -axes - 1], channels, *sizes))]


def _convolution_backward(inputs: _Arguments) -> list[Tensor]:
    gradient, image, weight = inputs[:3]
    results = _like(image), _like(weight), _like(weight, gradient.shape[1:2])
    return [result for result, is_wanted in zip(results, inputs[10], strict=True) if is_wanted]


def _attention(inputs: _Arguments) -> list[Tensor]:
    query, _key, value = inputs[:3]
    element = "bfloat16" if query.element == "float8" else None
    return [_like(query, (*query.shape[:-1], value.shape[-1]), element)]


def _attention_backward(inputs: _Arguments) -> list[Tensor]:
    return [_like(tensor) for tensor in inputs[1:4]]


def _pooling(inputs: _Arguments, axes: int, is_max: bool, has_indices: bool) -> list[Tensor]:
    image, windows, stride, padding = inputs[:4]
    dilation, rounds_up = inputs[4:6] if is_max else ([1], inputs[4])
    settings = (_for_each_axis(values, axes) for values in (windows, stride or windows, padding, dilation))
    sizes = [
        (math.ceil if rounds_up else math.floor)((size + 2 * pad - gap * (window - 1) - 1) / step) + 1
        for size, window, step, pad, gap in zip(image.shape[-axes:], *settings, strict=True)
    ]
    result = _like(image, (*image.shape[:-axes], *sizes))
    return [result, _like(result, element="long")] if has_indices else [result]


def _adaptive_pooling(inputs: _Arguments) -> list[Tensor]:
    image, sizes = inputs[:2]
    return [_like(image, (*image.shape[: -len(sizes)], *sizes))]


def _reduction(inputs: _Arguments, axes_at: int = 1, count: int = 1) -> list[Tensor]:
    """Without axes, or where an old profile lacks them, the result is taken as too small to matter."""
    whole, axes = inputs[0], inputs[axes_at] if len(inputs) > max(axes_at, 2) else None
    if isinstance(axes, Tensor):
        raise TypeError("this overload compares two tensors")
    axes = [axes] if type(axes) is int else axes
    summed = {axis % len(whole.shape) for axis in axes} if isinstance(axes, list) and whole.shape else set()
    kept = [size for axis, size in enumerate(whole.shape) if summed and axis not in summed]
    return [_like(whole, kept) for _ in range(count)]


def _loss(inputs: _Arguments, reduction_at: int) -> list[Tensor]:
    return [_like(inputs[0], inputs[1].shape if inputs[reduction_at] == 0 else ())]


def _embedding(inputs: _Arguments) -> list[Tensor]:
    table, indices = inputs[:2]
    return [_like(table, (*indices.shape, table.shape[1]))]


def _index_select(inputs: _Arguments) -> list[Tensor]:
    source, axis, indices = inputs[:3]
    shape = list(source.shape)
    shape[axis] = indices.elements
    return [_like(source, shape)]


def _each(text: str, derivation: _Derivation) -> dict[str, _Derivation]:
    return dict.fromkeys(text.split(), derivation)


_MOST_TENSORS = {"mm": 2, "bmm": 2, "mv": 2, "matmul": 2, "_int_mm": 2, "index_select": 3, "gather": 4}
_MOST_TENSORS |= {"addmm": 5, "baddbmm": 5, "addmv": 5, "sum": 2, "mean": 2, "_softmax": 3, "_scaled_mm": 8}

_DERIVATIONS: dict[str, _Derivation] = {
    **{name: partial(_elementwise, name=name) for name in ELEMENTWISE},
    **{name: _attention_backward if "backward" in name else _attention for name in ATTENTION},
    **{name: _same_as for name in (*NORMALISATIONS, *SOFTMAX) if not name.endswith(("stats", "reduce"))},
    **{name: partial(_same_as, at=1) for name in POOLING if name.endswith("backward")},
    **{name: _adaptive_pooling for name in POOLING if "adaptive" in name and "backward" not in name},
    **{
        name: partial(_pooling, axes=axes, is_max="max" in name, has_indices="indices" in name)
        for axes in (1, 2, 3)
        for name in (f"max_pool{axes}d_with_indices", f"avg_pool{axes}d")
    },
    **_each("cumsum cumprod flip roll scatter scatter_add index_add index_copy index_put", _same_as),
    **_each("mm bmm mv dot vdot matmul", _product),
    **_each("addmm addmv baddbmm _addmm_activation", partial(_product, left_at=1)),
    **_each("linear mkldnn_linear _weight_int8pack_mm", _linear),
    **_each(
        "_weight_int4pack_mm _weight_int4pack_mm_for_cpu _weight_int4pack_mm_with_scales_and_zeros",
        partial(_linear, width_at=(3, 1)),
    ),
    "addbmm": lambda inputs: [_like(inputs[1], (inputs[1].shape[1], inputs[2].shape[2]))],
    "addr": lambda inputs: [_like(inputs[1], (inputs[1].elements, inputs[2].elements))],
    "_int_mm": partial(_product, element="int"),
    "_scaled_mm": partial(_product, type_at=6),
    "_scaled_mm_v2": partial(_product, type_at=9),
    "_grouped_mm": partial(_grouped, offsets_at=2, type_at=4),
    "_scaled_grouped_mm": partial(_grouped, offsets_at=4, type_at=7, element="bfloat16"),
    "_scaled_grouped_mm_v2": partial(_grouped, offsets_at=8, type_at=10, element="bfloat16"),
    "_cslt_sparse_mm": _sparse_product,
    **_each("convolution _convolution", _convolution),
    "convolution_backward": _convolution_backward,
    **_each("sum nansum mean prod max min amax amin argmax argmin all any var std logsumexp", _reduction),
    **_each("var_mean std_mean aminmax", partial(_reduction, count=2)),
    **_each("norm linalg_vector_norm", partial(_reduction, axes_at=2)),
    "mse_loss": partial(_loss, reduction_at=2),
    **_each("nll_loss_forward nll_loss2d_forward", partial(_loss, reduction_at=3)),
    **_each("nll_loss_backward nll_loss2d_backward", partial(_same_as, at=1)),
    "embedding": _embedding,
    "index_select": _index_select,
    "gather": lambda inputs: [_like(inputs[0], inputs[2].shape)],
    **_each(
        "_embedding_bag _embedding_bag_forward_only",
        lambda inputs: [_like(inputs[0], (inputs[2].elements, inputs[0].shape[1]))],
    ),
    "embedding_dense_backward": lambda inputs: [_like(inputs[0], (inputs[2], inputs[0].shape[-1]))],
}
