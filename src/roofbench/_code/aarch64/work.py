"""Counts a block's floating-point operations and the bytes that it moves. docs/sources.md has the rules."""

import re
from collections import Counter

from roofbench._code.aarch64 import scalable
from roofbench._code.aarch64.effects import effects_of
from roofbench._code.aarch64.statement import Register, Statement
from roofbench._code.isa.instruction import by_mnemonic
from roofbench._code.isa.work import Work, overall_kind
from roofbench._roofline.labels import FlopKind, Precision

_PRECISIONS = {8: Precision.FP64, 4: Precision.FP32, 2: Precision.FP16}
# FLOPs for each lane of the result.
_OPERATIONS = {
    r"f(addp?|subr?|abd|n?mul|mulx|divr?|sqrt|m(ax|in)(nm)?p?|recpe|rsqrte|cadd|tsmul)": 1,
    r"fn?m(add|sub|l[as]|ad|sb)|frecps|frsqrts|fcmla|ftmad|b?fml[as]l[2bt]?": 2,
    r"bfdot|fmmla": 4,
    r"bfmmla": 8,
}
_REDUCTION = re.compile(r"f(add|m(ax|in)(nm)?)v|fadda")
# SVE's fmmla is left out, since it can outrun fmla.
_FUSED = re.compile(r"fn?m(add|sub|l[as]|ad|sb)|fcmla|b?fml[as]l[2bt]?|bfdot|bfmmla")
_per_lane = by_mnemonic(_OPERATIONS, 0)


def is_arithmetic(mnemonic: str) -> bool:
    return bool(_per_lane(mnemonic) or _REDUCTION.fullmatch(mnemonic))


def _lanes(register: Register) -> int | None:
    size = register.size or scalable.vector_length()
    return size and size // register.element


def _flops(statement: Statement) -> tuple[Precision, int | None]:
    """A widening instruction counts at the precision of its factors, not of its result."""
    mnemonic, result, source = statement.mnemonic, statement.registers[0], statement.registers[-1]
    precision = Precision.BF16 if mnemonic.startswith("bf") else _PRECISIONS[source.element]
    if _REDUCTION.fullmatch(mnemonic):
        lanes = _lanes(source)
        return precision, lanes and lanes - (mnemonic != "fadda")
    lanes = _lanes(result)
    return precision, lanes and lanes * _per_lane(mnemonic)


def count_work(statements: list[Statement | None]) -> Work:
    flops: Counter[Precision] = Counter()
    kinds = set()
    loaded = stored = 0
    knows_flops = knows_bytes = True
    for statement in statements:
        if not statement or statement.uses_matrix:
            return Work(None, None, None)
        if is_arithmetic(statement.mnemonic):
            precision, count = _flops(statement)
            knows_flops &= count is not None
            flops[precision] += count or 0
            kinds.add(FlopKind.FMA if _FUSED.fullmatch(statement.mnemonic) else FlopKind.OTHER)
        for _, size, is_load, is_store in effects_of(statement).transfers:
            knows_bytes &= size is not None
            loaded += (size or 0) * is_load
            stored += (size or 0) * is_store
    work = (
        Work(dict(flops), loaded, stored, overall_kind(kinds)) if knows_flops else Work(None, loaded, stored)
    )
    return work if knows_bytes else work._replace(bytes_loaded=None, bytes_stored=None)
