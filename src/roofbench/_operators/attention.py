"""Rules for fused attention, which count its products over the query-key pairs that the mask leaves."""

import math
from dataclasses import dataclass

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

    def __call__(self, call: Call) -> Work | None:
        if any(_is_set(call.inputs[at]) for at in self.irregular_at if at < len(call.inputs)):
            return None
        query, key, value = call.inputs[self.backward : self.backward + 3]
        queries, keys = query.shape[self.sequence_axis], key.shape[self.sequence_axis]
        pairs = queries * keys
        if call.inputs[self.causal_at]:
            side = min(queries, keys)
            pairs = side * (side + 1) // 2 + (queries - side) * keys
        pairs *= math.prod(query.shape[:-1]) // queries
        # The backward pass computes the scores again, then four gradients.
        with_keys, with_values = (3, 2) if self.backward else (1, 1)
        flops = 2 * pairs * (with_keys * query.shape[-1] + with_values * value.shape[-1])
        return Work(flops, traffic(call.operands, call.results), query.element, matrix=True)


def _is_set(argument: Tensor | int | None) -> bool:
    if isinstance(argument, Tensor):
        return argument.elements > 0
    return argument is not None and argument >= 0


ATTENTION: dict[str, Rule] = {
    "scaled_dot_product_attention": _Attention(5),
    "_scaled_dot_product_flash_attention": _Attention(4),
    "_scaled_dot_product_flash_attention_for_cpu": _Attention(4),
    "_scaled_dot_product_efficient_attention": _Attention(6),
    "_scaled_dot_product_cudnn_attention": _Attention(6),
    "_cudnn_attention_forward": _Attention(10, irregular_at=(4,)),
    "_flash_attention_forward": _Attention(8, sequence_axis=1, irregular_at=(3, 11)),
    "_efficient_attention_forward": _Attention(9, sequence_axis=1, irregular_at=(4, 13)),
    "_scaled_dot_product_flash_attention_backward": _Attention(11, backward=True, irregular_at=(6,)),
    "_scaled_dot_product_flash_attention_for_cpu_backward": _Attention(7, backward=True),
    "_scaled_dot_product_efficient_attention_backward": _Attention(11, backward=True),
    "_scaled_dot_product_cudnn_attention_backward": _Attention(14, backward=True, irregular_at=(9,)),
    "_cudnn_attention_backward": _Attention(14, backward=True, irregular_at=(9,)),
    "_flash_attention_backward": _Attention(11, backward=True, sequence_axis=1, irregular_at=(6, 15)),
    "_efficient_attention_backward": _Attention(14, backward=True, sequence_axis=1, irregular_at=(6, 18)),
}
