"""What an operator's name alone says about its part in a nest of calls."""


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def stem(name: str) -> str:
    """`aten::add_` and `aten::add` are both `add`."""
    return name.removeprefix("aten::").removesuffix("_")


NO_WORK = names(
    """empty empty_like empty_strided new_empty new_empty_strided resize resize_as set detach as_strided
    squeeze unsqueeze t transpose requires_grad result_type size stride numel dim item _local_scalar_dense
    is_nonzero is_same_size is_pinned record_stream _has_compatible_shallow_copy_type _fused_sdp_choice
    _nnpack_available _use_cudnn_ctc_loss"""
)
"""These take or return tensors without touching their elements."""

VIEWS = names(
    """view view_as _unsafe_view reshape reshape_as _reshape_alias flatten unflatten expand expand_as permute
    select slice narrow split split_with_sizes unsafe_split chunk unsafe_chunk unbind alias lift_fresh
    resolve_conj resolve_neg broadcast_tensors broadcast_to movedim diagonal unfold numpy_T mT dropout"""
)
"""These return their argument's memory, or leave any work to another operator."""

COLLECTIVES = ("c10d::", "_c10d_functional::", "record_param_comms")


def is_operator(name: str) -> bool:
    """Autograd's nodes and the profiler's labels only enclose operators. Collectives are not compute."""
    others = ("autograd::", "torch::", "profiler::", *COLLECTIVES)
    return name.startswith("triton_") or ("::" in name and not name.startswith(others))
