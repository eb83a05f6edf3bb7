"""One sentence on what to try, for each bottleneck."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from roofbench._blocks.explain.results import Bottleneck, ExplainedInstruction
from roofbench._blocks.results import BlockTiming
from roofbench._code.isa.interface import Decoded
from roofbench._code.isa.rewriting import Part, Unit
from roofbench._code.isa.variants import Variants
from roofbench._host.processor import widest_vector_bits

_WORTHWHILE = 0.9
_FIXED = {
    Bottleneck.MULTIPLY: "The integer multipliers are full: vectorise, or use shifts and additions for "
    "constants.",
    Bottleneck.SHUFFLE: "The shuffle units are full: lay the data out so that lanes need no rearranging.",
}


class Facts(NamedTuple):
    timing: BlockTiming
    variants: Variants
    decoded: Decoded[Any]
    instructions: Sequence[ExplainedInstruction]
    lifted: float | None
    aligned: float | None  # the cycles when the loop starts a line of code


def _widening(facts: Facts) -> str:
    bits, widest = facts.decoded.shape.vector_bits, widest_vector_bits()
    if not bits:
        return "vectorise it, or "
    return f"widen its {bits}-bit vectors to {widest}, or " if bits < widest else ""


def _latency(facts: Facts) -> str:
    chain = [number for number, each in enumerate(facts.instructions) if each.on_chain]
    operations = [facts.variants.operations[number] for number in chain]
    if not any(set(chain) >= set(carried) for carried in facts.variants.chains):
        return "Its instructions wait for each other, or loads for stores: interleave independent elements."
    if any(Part.STORE in each.parts for each in operations):
        return "Each iteration loads what an earlier one stored: keep that value in a register."
    if any(each.addressing & other.writes for each in operations for other in operations):
        return (
            "Each load waits for an address from the one before: walk several chains at once, or use arrays."
        )
    ways = math.ceil(0.95 * (facts.timing.cycles or 0) / facts.lifted) if facts.lifted else 2
    times = f"{ways} times" if ways > 2 else "twice"
    names = {facts.instructions[number].text.split()[0] for number in chain}
    if all(any(word in name for word in ("add", "sub", "mla", "min", "max")) for name in names):
        return f"Each sum waits for the one before: use at least {times} as many accumulators."
    return (
        f"Each iteration waits for the one before: shorten the chain, or interleave {max(ways, 2)} of them."
    )


def _memory(kind: Bottleneck, facts: Facts) -> str:
    if "misaligned" in facts.timing.flags:
        return f"The {kind} ports are full, and some accesses cross cache lines: align the data."
    fewer = "keep reused values in registers" if kind is Bottleneck.LOAD else "store less often"
    return f"The {kind} ports are full: {_widening(facts)}{fewer}."


def _front_end(facts: Facts) -> str:
    cycles = facts.timing.cycles or 0
    if facts.aligned and facts.aligned < _WORTHWHILE * cycles:
        return f"Fetch is the limit: aligned to 64 bytes, the loop takes {facts.aligned:.3g} cycles."
    is_loop = facts.timing.conditions and facts.timing.conditions.mode == "loop"
    fewer = "unroll it" if is_loop else "use fewer instructions"
    return f"The core cannot issue its instructions faster: {_widening(facts)}{fewer}."


def _divide(facts: Facts) -> str:
    texts = [facts.instructions[number].text for number in facts.variants.users([Unit.DIVIDE])]
    if all("sqrt" in text for text in texts):
        return f"The divider is full of square roots: {_widening(facts)}use a lower precision or an estimate."
    return "The divider is full: multiply by a reciprocal, or divide less often."


def _unknown(facts: Facts) -> str:
    if {"aliasing", "4k_aliasing"} & {*facts.timing.flags}:
        return "No unit is full, and its loads and stores share page offsets: move the arrays apart."
    if "misaligned" in facts.timing.flags:
        return "No unit is full, and some accesses cross cache lines: align the data."
    dearest = max(facts.instructions, key=lambda each: each.cycles_saved or 0)
    if (dearest.cycles_saved or 0) > (1 - _WORTHWHILE) * (facts.timing.cycles or 0):
        return f"No unit is full, but removing `{dearest.text}` saves {dearest.cycles_saved:.3g} cycles."
    return "No unit and no chain takes most of its time."


def sentence(bottleneck: Bottleneck, facts: Facts) -> str:
    match bottleneck:
        case Bottleneck.LATENCY:
            return _latency(facts)
        case Bottleneck.LOAD | Bottleneck.STORE:
            return _memory(bottleneck, facts)
        case Bottleneck.FRONT_END:
            return _front_end(facts)
        case Bottleneck.DIVIDE:
            return _divide(facts)
        case Bottleneck.FLOATING_POINT:
            return f"The floating-point and vector pipes are full: {_widening(facts)}do less arithmetic."
        case Bottleneck.INTEGER:
            return f"The integer units are full: {_widening(facts)}move invariant work out of it."
    return _FIXED.get(bottleneck) or _unknown(facts)
