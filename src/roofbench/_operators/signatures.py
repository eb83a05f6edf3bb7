"""Recognises an operator from its arguments and the names of its kernels."""

import re
from typing import Any

from roofbench._operators.operands import Call, Tensor

MATRIX_KERNEL = re.compile(
    r"gemm|gemv|nvjet|^Cijk_|[fwd](?:prop|grad)_|scudnn|flash_(?:fwd|bwd)|fmha", re.IGNORECASE
)
TF32_KERNEL = re.compile(r"tf32|tensorop|s1688|s16816")
"""On float32 operands, a kernel with one of these in its name uses the matrix units."""

# A letter for each argument: T tensor, L list of tensors, I other list, b bool, s number, N nothing.
# A row holds patterns for the arguments and for some kernel's name, then the operator. The first match wins.
_ROWS = [
    ("TTIIIsbbb", "", "cudnn_convolution"),
    ("TTIIIIsbbb", "", "cudnn_convolution_transpose"),
    ("TTT[IN]IIIbIsI", "", "convolution_backward"),
    ("TTI[TN]III", "depthwise", "_conv_depthwise2d"),
    ("TTT[TN]{2}sssbb.*", "flash_fwd", "_flash_attention_forward"),
    ("T{6}[TN]{2}sssb.*", "flash_bwd", "_flash_attention_backward"),
    ("TTT[TN]{3}[sN]{2}ssb.*", "fmha", "_efficient_attention_forward"),
    ("T{4}[TN]T[TN]{2}ssTs.*", "fmha", "_efficient_attention_backward"),
    ("TTT?", "gemm|gemv|nvjet|^Cijk_", "mm"),
    ("TTTssT?", "gemm|gemv|nvjet|^Cijk_", "addmm"),
    ("T[TN]{4}bss", "cudnn", "cudnn_batch_norm"),
    ("T[TN]{4}bss", "", "native_batch_norm"),
    ("TTT[TN]{4}s[TN]", "", "cudnn_batch_norm_backward"),
    ("TT[TN]{5}bsI", "", "native_batch_norm_backward"),
    ("TI[TN]{2}s", "layer_?norm|RowwiseMoments", "native_layer_norm"),
    ("TTITT[TN]{2}I", "", "native_layer_norm_backward"),
    ("TIIIIb", "max_pool", "max_pool2d_with_indices"),
    ("TTIIIIbT", "max_pool", "max_pool2d_with_indices_backward"),
    ("TIIIbb[sN]", "avg_pool", "avg_pool2d"),
    ("TTIIIbb[sN]", "avg_pool", "avg_pool2d_backward"),
    ("Tsb", r"LogSoftMax|softmax_warp_forward<[^>]*\d, true", "_log_softmax"),
    ("Tsb", "softmax", "_softmax"),
    ("TTss", r"LogSoftMax|softmax_warp_backward<[^>]*\d, true", "_log_softmax_backward_data"),
    ("TTss", "softmax", "_softmax_backward_data"),
    ("TT[TN]ss", "nll_loss", "nll_loss_forward"),
    ("TTT[TN]ssT", "nll_loss", "nll_loss_backward"),
    ("T.*", "reduce_kernel.*MeanOps", "mean"),
    ("T.*", "reduce_kernel.*sum_functor", "sum"),
    ("T.*", r"\breduce_kernel", "reduction"),
    ("LsT?", "CatArrayBatchedCopy", "cat"),
    ("TTb", "^Memcpy|copy_kernel", "copy_"),
    ("T[sT]", "FillFunctor", "fill_"),
    ("TsT", "indexSelect", "index_select"),
    ("Ts[bN]", "fused_dropout", "native_dropout"),
    ("TTs", "threshold_kernel", "threshold_backward"),
    ("T[Ts]s?T?", "Functor(?:OnSelf)?_add", "add"),
    ("T[Ts]T?", "MulFunctor", "mul"),
    ("T[Ts]T?", "DivFunctor", "div"),
    ("TsT?", "clamp", "clamp_min"),
    # Indexing goes through kernels of this name too, but takes a list or reads far less than it is given.
    ("T[TsbN]*", r"(?<!index_)(?<!gather_)elementwise_kernel", "elementwise"),
    ("L[LIsT]*_", "multi_tensor_apply_kernel.*Functor", "_foreach_elementwise_"),
]
_PATTERNS = [
    (re.compile(arguments), re.compile(kernel, re.IGNORECASE), operator)
    for arguments, kernel, operator in _ROWS
]
_GENERIC = {"reduction", "elementwise", "_foreach_elementwise_"}
_BATCHED = {"mm": "bmm", "addmm": "baddbmm"}


def guess_operator(call: Call, kernels: list[str]) -> str | None:
    """A name without `aten::` stands for any operator of its kind."""
    signature = "".join(map(_letter, call.inputs)) + ("" if call.outputs else "_")
    for arguments, kernel, operator in _PATTERNS:
        if arguments.fullmatch(signature) and any(map(kernel.search, kernels)):
            if operator in _BATCHED and len(call.inputs[1].shape) == 3:
                operator = _BATCHED[operator]
            return operator if operator in _GENERIC else f"aten::{operator}"
    return None


def _letter(argument: Any) -> str:
    match argument:
        case Tensor():
            return "T"
        case [Tensor(), *_] | [None, *_]:
            return "L"
        case list():
            return "I"
        case bool():
            return "b"
        case None:
            return "N"
    return "s"
