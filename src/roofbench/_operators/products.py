"""Rules for matrix products and convolutions. A multiply-add is two FLOPs; a bias or activation adds none."""

from functools import partial

from roofbench._operators.operands import Call, Tensor
from roofbench._operators.work import Rule, Work, for_each, traffic


def _product(call: Call, left_at: int = 0) -> Work:
    """Each element of the result is a sum over the left factor's last dimension."""
    left, right = call.inputs[left_at : left_at + 2]
    if left_at and call.inputs[3:4] == [0] and not call.name.endswith("_"):  # With beta 0, nothing is added.
        call = call._replace(inputs=call.inputs[1:])
    is_matrix = min(len(left.shape), len(right.shape)) > 1
    return _work(call, call.results[0].elements * left.shape[-1], left, matrix=is_matrix)


def _grouped_product(call: Call) -> Work:
    """The groups share out one dimension of a two-dimensional factor, and are taken to fill it."""
    left, right = call.inputs[:2]
    batches = left.shape[0] if len(left.shape) == len(right.shape) == 3 else 1
    return _work(call, batches * left.shape[-2] * left.shape[-1] * right.shape[-1], left)


def _sparse_product(call: Call) -> Work:
    """Half of the 2:4 sparse factor is skipped, and the roofs are dense."""
    dense = call.inputs[1]
    return _work(call, call.results[0].elements * dense.shape[0] // 2, dense)


def _summed_batches(call: Call) -> Work:
    left, right = call.inputs[1:3]
    return _work(call, left.elements * right.shape[-1], left)


def _outer_product(call: Call) -> Work:
    return _work(call, call.results[0].elements, call.inputs[1], matrix=False)


def _convolution(call: Call, transposed: bool = False, tf32_at: int | None = None) -> Work:
    image, weight = call.inputs[:2]
    has_flag = tf32_at is not None and tf32_at == len(call.inputs) - 1
    work = _work(
        call, _multiply_adds(image, weight, call.results[0], transposed), image, matrix=_is_dense(weight)
    )
    return work._replace(tf32=bool(call.inputs[-1])) if has_flag else work


def _general_convolution(call: Call) -> Work:
    return _convolution(call, transposed=call.inputs[6], tf32_at=12)


def _convolution_backward(call: Call) -> Work:
    """The gradients of the input and of the weight each cost as much as the forward pass."""
    gradient, image, weight = call.inputs[:3]
    for_input, for_weight, _for_bias = call.inputs[10]
    passes = bool(for_input) + bool(for_weight)
    read = [gradient, *([weight] if for_input else []), *([image] if for_weight else [])]
    flops = 2 * passes * _multiply_adds(image, weight, gradient, transposed=call.inputs[7])
    return Work(flops, traffic(read, call.results), image.element, matrix=_is_dense(weight))


def _multiply_adds(image: Tensor, weight: Tensor, result: Tensor, transposed: bool) -> int:
    """Every weight is used once at each position of the tensor whose channels are its first dimension."""
    return (image if transposed else result).elements // weight.shape[0] * weight.elements


def _is_dense(weight: Tensor) -> bool:
    """A depthwise convolution sums over no channels, and so is no matrix product."""
    return weight.shape[1] > 1


def _work(call: Call, multiply_adds: int, factor: Tensor, matrix: bool = True) -> Work:
    flops = 2 * multiply_adds * factor.values_per_element
    return Work(flops, traffic(call.operands, call.results), factor.element, matrix)


PRODUCTS: dict[str, Rule] = {
    **for_each(
        """mm bmm mv dot vdot matmul linear mkldnn_linear _int_mm _scaled_mm _scaled_mm_v2 _weight_int8pack_mm
        _weight_int4pack_mm _weight_int4pack_mm_for_cpu _weight_int4pack_mm_with_scales_and_zeros""",
        _product,
    ),
    **for_each("_grouped_mm _scaled_grouped_mm _scaled_grouped_mm_v2", _grouped_product),
    "_cslt_sparse_mm": _sparse_product,
    **for_each("addmm addmv baddbmm _addmm_activation", partial(_product, left_at=1)),
    "addbmm": _summed_batches,
    "addr": _outer_product,
}

CONVOLUTIONS: dict[str, Rule] = {
    **for_each(
        """conv1d conv2d conv3d cudnn_convolution_relu cudnn_convolution_add_relu miopen_convolution
        miopen_depthwise_convolution mkldnn_convolution _conv_depthwise2d conv_depthwise3d thnn_conv2d
        _slow_conv2d_forward slow_conv3d slow_conv3d_forward slow_conv_dilated2d slow_conv_dilated3d
        _nnpack_spatial_convolution""",
        _convolution,
    ),
    **for_each(
        """conv_transpose1d conv_transpose2d conv_transpose3d miopen_convolution_transpose
        slow_conv_transpose2d slow_conv_transpose3d""",
        partial(_convolution, transposed=True),
    ),
    **for_each("convolution _convolution", _general_convolution),
    "cudnn_convolution": partial(_convolution, tf32_at=8),
    "cudnn_convolution_transpose": partial(_convolution, transposed=True, tf32_at=9),
    "convolution_backward": _convolution_backward,
}
