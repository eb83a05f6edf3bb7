"""Rules for operators that move data: copies, fills, gathers and scatters."""

from functools import partial

from roofbench._operators.operands import Call, tensors_in
from roofbench._operators.work import Rule, Work, for_each, traffic, vector_work


def _copy(call: Call, source_at: int = 0) -> Work | None:
    sources, results = list(tensors_in([call.inputs[source_at]])), call.results
    # A copy between devices is bound by the link, not by main memory.
    if sources[0].device != results[0].device:
        return None
    return vector_work(call, 0, traffic(sources, results))


def _fill(call: Call) -> Work:
    return vector_work(call, 0, traffic([], call.results))


def _gather(call: Call) -> Work:
    """A gather reads only its indices and the elements that it writes."""
    return vector_work(call, 0, traffic(call.operands[1:], []) + 2 * call.results[0].bytes)


def _embedding_bag(call: Call) -> Work:
    table, indices = call.inputs[:2]
    picked = indices.elements * table.shape[-1]
    return vector_work(call, picked, picked * table.element_bytes + traffic(call.operands[1:], call.results))


def _embedding_backward(call: Call) -> Work:
    return vector_work(call, call.inputs[0].elements)


def _scatter(call: Call, adds: bool = False) -> Work:
    """A scatter in place touches only as much of its target as it has values or indices for."""
    target, *others = call.operands
    touched = min(max(tensor.elements for tensor in others), target.elements)
    updated = (1 + adds) * touched * target.element_bytes if call.name.endswith("_") else 2 * target.bytes
    return vector_work(call, adds * others[-1].elements, traffic(others, []) + updated)


COPIES: dict[str, Rule] = {
    **for_each("copy _foreach_copy", partial(_copy, source_at=1)),
    **for_each(
        """clone contiguous to _to_copy cat concat stack repeat flip roll constant_pad_nd slice_backward
        select_backward flatten_dense_tensors upsample_nearest2d""",
        _copy,
    ),
    **for_each(
        """fill zero _foreach_zero zeros zeros_like new_zeros ones ones_like new_ones full full_like new_full
        scalar_tensor arange rand rand_like randn randn_like randint uniform normal bernoulli""",
        _fill,
    ),
}

INDEXING: dict[str, Rule] = {
    **for_each("embedding index index_select gather take", _gather),
    **for_each("embedding_bag _embedding_bag _embedding_bag_forward_only", _embedding_bag),
    **for_each("embedding_backward embedding_dense_backward", _embedding_backward),
    **for_each("scatter index_copy index_put _index_put_impl", _scatter),
    **for_each("scatter_add index_add", partial(_scatter, adds=True)),
}
