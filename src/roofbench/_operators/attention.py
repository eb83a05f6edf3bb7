"""Rules for fused attention, which count its products over the query-key pairs that the mask leaves."""

import math
from dataclasses import dataclass
from typing import Any

from roofbench._operators.operands import Call, Tensor
from roofbench._operators.work import Rule, Work, traffic


@dataclass(frozen=True)
class _Attention:
    causal_at: int
    backward: bool = False
    sequence_axis: int = -2
    """The head axis comes before the sequence axis, except in the innermost operators."""
    irregular_at: tuple[int, ...] = ()
    """If one of these arguments is set, the sequences differ in length or the window slides."""
    lower_right: int | None = None
    """The value of the causal argument for which the last query, and not the first, meets the diagonal."""
    scales_at: int | None = None
    """Where the overload for fp8, which has the same name, inserts three scales."""

    def __call__(self, call: Call) -> Work | None:
        inputs = call.inputs
        if self.scales_at and _has_scales(inputs, self.scales_at):
            inputs = inputs[: self.scales_at] + inputs[self.scales_at + 3 :]
        if any(_is_set(inputs[at]) for at in self.irregular_at if at < len(inputs)):
            return None
        query, key, value = inputs[self.backward : self.backward + 3]
        queries, keys = query.shape[self.sequence_axis], key.shape[self.sequence_axis]
        pairs = queries * keys
        if causal := inputs[self.causal_at]:
            side = min(queries, keys)
            unmasked = (keys - side) * queries if causal == self.lower_right else (queries - side) * keys
            pairs = side * (side + 1) // 2 + unmasked
        pairs *= math.prod(query.shape[:-1]) // queries
        # The backward pass computes the scores again, then four gradients.
        with_keys, with_values = (3, 2) if self.backward else (1, 1)
        flops = 2 * pairs * (with_keys * query.shape[-1] + with_values * value.shape[-1])
        return Work(flops, traffic(call.operands, call.results), query.element, matrix=True)


def _has_scales(inputs: list[Any], at: int) -> bool:
    return inputs[0].element == "float8" or any(isinstance(each, Tensor) for each in inputs[at : at + 3])


def _is_set(argument: Tensor | int | None) -> bool:
    if isinstance(argument, Tensor):
        return argument.elements > 0
    return argument is not None and argument >= 0


ATTENTION: dict[str, Rule] = {
    "scaled_dot_product_attention": _Attention(5),
    "_scaled_dot_product_flash_attention": _Attention(4, lower_right=True, scales_at=3),
    "_scaled_dot_product_fused_attention_overrideable": _Attention(5),
    "_scaled_dot_product_flash_attention_for_cpu": _Attention(4),
    "_scaled_dot_product_efficient_attention": _Attention(6),
    "_scaled_dot_product_cudnn_attention": _Attention(6),
    "_cudnn_attention_forward": _Attention(10, irregular_at=(4,)),
    "_flash_attention_forward": _Attention(
        8, sequence_axis=1, irregular_at=(3, 11, 13), lower_right=True, scales_at=10
    ),
    "_efficient_attention_forward": _Attention(9, sequence_axis=1, irregular_at=(4, 13), lower_right=2),
    "_scaled_dot_product_flash_attention_backward": _Attention(
        11, backward=True, irregular_at=(6,), lower_right=True
    ),
    "_scaled_dot_product_fused_attention_overrideable_backward": _Attention(
        13, backward=True, irregular_at=(8,)
    ),
    "_scaled_dot_product_flash_attention_for_cpu_backward": _Attention(7, backward=True),
    "_scaled_dot_product_efficient_attention_backward": _Attention(11, backward=True),
    "_scaled_dot_product_cudnn_attention_backward": _Attention(14, backward=True, irregular_at=(9,)),
    "_cudnn_attention_backward": _Attention(14, backward=True, irregular_at=(9,)),
    "_flash_attention_backward": _Attention(
        11, backward=True, sequence_axis=1, irregular_at=(6, 15), lower_right=True
    ),
    "_efficient_attention_backward": _Attention(
        14, backward=True, sequence_axis=1, irregular_at=(6, 18), lower_right=2
    ),
}
