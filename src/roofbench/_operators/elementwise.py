"""Rules for element-wise operators, on a tensor or on a list of them, and for fused optimisers.

The FLOPs for an element are those of the textbook formula, in which a comparison or a function such as `exp`
is one. Such work is bound by memory on every machine, so its bytes decide its time.
"""

from functools import partial

from roofbench._operators.operands import Call, tensors_in
from roofbench._operators.work import Rule, Work, for_each, traffic, vector_work

_NAMES_BY_FLOPS = {
    0: """where masked_fill tril triu logical_and logical_or logical_xor logical_not bitwise_and bitwise_or
        bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift""",
    1: """elementwise add sub rsub mul div true_divide floor_divide remainder fmod neg abs sign sgn reciprocal
        sqrt rsqrt square pow exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh
        tanh erf erfc erfinv floor ceil round trunc frac maximum minimum fmax fmin clamp_min clamp_max relu
        threshold threshold_backward eq ne lt le gt ge isnan isinf isneginf isposinf isfinite nan_to_num""",
    2: """clamp clip relu6 hardtanh hardtanh_backward leaky_relu leaky_relu_backward _prelu_kernel
        native_dropout native_dropout_backward mse_loss_backward xlogy""",
    3: "addcmul addcdiv lerp sigmoid sigmoid_backward tanh_backward elu elu_backward softplus",
    4: "silu hardsigmoid hardsigmoid_backward softplus_backward",
    5: "gelu hardswish hardswish_backward mish",
    8: "silu_backward",
    11: "gelu_backward mish_backward",
}


def _per_result(call: Call, flops: int) -> Work:
    return vector_work(call, flops * call.results[0].elements)


def _per_list_element(call: Call, flops: int) -> Work:
    return vector_work(call, flops * sum(tensor.elements for tensor in call.inputs[0]))


def _optimiser(call: Call, flops: int, written: tuple[int, ...]) -> Work:
    """`written` holds the positions of the lists that it updates: the parameters and their state."""
    moved = traffic(call.operands, tensors_in([call.inputs[at] for at in written]))
    return _per_list_element(call, flops)._replace(bytes=moved)


_FLOPS = {name: flops for flops, names in _NAMES_BY_FLOPS.items() for name in names.split()}

ELEMENTWISE: dict[str, Rule] = {name: partial(_per_result, flops=flops) for name, flops in _FLOPS.items()}

OPTIMISERS: dict[str, Rule] = {
    **{f"_foreach_{name}": partial(_per_list_element, flops=flops) for name, flops in _FLOPS.items()},
    "_foreach_norm": partial(_per_list_element, flops=2),
    "_amp_foreach_non_finite_check_and_unscale": partial(_per_list_element, flops=2),
    **for_each("_fused_adam _fused_adamw", partial(_optimiser, flops=14, written=(0, 2, 3, 4))),
    "_fused_sgd": partial(_optimiser, flops=6, written=(0, 2)),
    "_fused_adagrad": partial(_optimiser, flops=7, written=(0, 2)),
}
