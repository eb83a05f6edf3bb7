"""The work of each block of a function. Instructions of one form do the same, and are counted once."""

from collections.abc import Sequence

import iced_x86 as iced
import numpy as np
from iced_x86 import OpKind
from numpy.typing import NDArray

from roofbench._code.isa.work import COUNTED, FLOPS_BY_WIDTH
from roofbench._code.x86.work import arithmetic_of, count_work
from roofbench._roofline.labels import FlopKind

_classes: dict[tuple[int, bool, bool], int] = {}
_rows: list[list[int]] = []


def _row(instruction: iced.Instruction) -> list[int]:
    work = count_work([instruction])
    flops = work.total_flops or 0
    counts = {
        "instructions": 1,
        "bytes_loaded": work.bytes_loaded or 0,
        "bytes_stored": work.bytes_stored or 0,
    }
    counts |= {f"{precision}_flops": count for precision, count in (work.flops or {}).items()}
    counts |= {f"{kind}_flops": flops for kind in (FlopKind.FMA, FlopKind.MATRIX) if kind == work.flop_kind}
    if (arithmetic := arithmetic_of(instruction.mnemonic)) and arithmetic.kind != FlopKind.MATRIX:
        is_vector = arithmetic.per_bytes and instruction.op0_kind == OpKind.REGISTER
        counts[FLOPS_BY_WIDTH[8 * iced.RegisterExt.size(instruction.op0_register) if is_vector else 0]] = (
            flops
        )
    return [counts.get(name, 0) for name in COUNTED]


def work_class(instruction: iced.Instruction, base: int) -> int:
    """`base` is the instruction's `memory_base`. A repeated string instruction moves no bytes here."""
    has_operand = bool(base or instruction.memory_displ_size)
    variant = instruction.is_broadcast if has_operand else instruction.has_rep_prefix
    key = instruction.code, has_operand, variant
    if key not in _classes:
        _classes[key] = len(_rows)
        _rows.append(_row(instruction))
    return _classes[key]


def block_work(classes: Sequence[int], first_indices: Sequence[int]) -> NDArray[np.int32]:
    """Returns a row for each block, with the columns of `COUNTED`."""
    used, places = np.unique(classes, return_inverse=True)
    table = np.array([_rows[number] for number in used.tolist()], np.int32)
    return np.add.reduceat(table[places], first_indices, dtype=np.int32)
