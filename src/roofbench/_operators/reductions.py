"""Rules for operators that sum or compare: normalisations, softmax, pooling, reductions and losses."""

import math
from functools import partial

from roofbench._operators.operands import Call
from roofbench._operators.work import Rule, Work, for_each, traffic, vector_work


def _per_input(call: Call, flops: int) -> Work:
    return vector_work(call, flops * call.inputs[0].elements)


def _each(names: str, flops: int) -> dict[str, Rule]:
    return for_each(names, partial(_per_input, flops=flops))


def _batch_norm(call: Call) -> Work:
    """In evaluation the statistics are known, which leaves a scale and a shift."""
    is_training = next((argument for argument in call.inputs if isinstance(argument, bool)), False)
    return _per_input(call, 7 if is_training else 2)


def _window(call: Call, dimensions: int) -> Work:
    sizes = call.inputs[1]
    window = sizes[0] ** dimensions if len(sizes) == 1 else math.prod(sizes)
    return vector_work(call, int(window) * call.results[0].elements)


def _pool_backward(call: Call) -> Work:
    """The forward input is passed for its shape alone."""
    gradient, _image, *others = call.operands
    return vector_work(call, call.results[0].elements, traffic([gradient, *others], call.results))


def _nll_loss(call: Call) -> Work:
    """The loss reads only one score for each target."""
    scores, targets = call.inputs[:2]
    picked = targets.elements * scores.element_bytes
    return vector_work(call, targets.elements, picked + traffic([targets], call.results))


def _nll_loss_backward(call: Call) -> Work:
    gradient, _scores, targets = call.inputs[:3]
    return vector_work(call, targets.elements, traffic([gradient, targets], call.results))


NORMALISATIONS: dict[str, Rule] = {
    **for_each(
        """batch_norm native_batch_norm cudnn_batch_norm miopen_batch_norm _batch_norm_impl_index
        _native_batch_norm_legit _native_batch_norm_legit_no_training""",
        _batch_norm,
    ),
    **_each("_batch_norm_no_update", 2),
    **_each(
        "_batch_norm_with_update layer_norm native_layer_norm group_norm native_group_norm instance_norm", 7
    ),
    **_each("rms_norm _fused_rms_norm batch_norm_elemt batch_norm_backward_reduce", 4),
    **_each("batch_norm_stats", 3),
    **_each("_fused_rms_norm_backward batch_norm_backward_elemt", 8),
    **_each(
        """native_batch_norm_backward cudnn_batch_norm_backward miopen_batch_norm_backward
        batch_norm_backward native_layer_norm_backward native_group_norm_backward""",
        12,
    ),
}

SOFTMAX: dict[str, Rule] = {
    **_each("softmax _softmax _safe_softmax log_softmax _log_softmax", 5),
    **_each("_softmax_backward_data _log_softmax_backward_data", 4),
}

POOLING: dict[str, Rule] = {
    **{
        name: partial(_window, dimensions=n)
        for n in (1, 2, 3)
        for name in (f"max_pool{n}d", f"max_pool{n}d_with_indices", f"avg_pool{n}d")
    },
    **_each(
        """adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d
        _adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d""",
        1,
    ),
    **for_each(
        """max_pool2d_with_indices_backward max_pool3d_with_indices_backward avg_pool2d_backward
        avg_pool3d_backward _adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward
        adaptive_max_pool2d_backward adaptive_max_pool3d_backward""",
        _pool_backward,
    ),
}

REDUCTIONS: dict[str, Rule] = {
    **_each("reduction sum nansum mean prod max min amax amin argmax argmin all any cumsum cumprod", 1),
    **_each("norm linalg_vector_norm aminmax", 2),
    **_each("var std var_mean std_mean mse_loss", 3),
    **_each("logsumexp", 4),
    **_each("cross_entropy_loss", 5),
    **for_each("nll_loss nll_loss_nd nll_loss_forward nll_loss2d nll_loss2d_forward", _nll_loss),
    **for_each("nll_loss_backward nll_loss2d_backward", _nll_loss_backward),
}
