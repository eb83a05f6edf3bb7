"""One sentence on what holds a row back."""

from roofbench._code.isa.chains import CHAIN_FLAG
from roofbench._programs.roofs import Row
from roofbench._roofline.units import format_bytes

_NEAR_ROOF = 0.6
# A shared core alone can slow a loop by half.
_MUCH_SLOWER = 1.7
_SHORT_TRIPS, _STRAY_SHARE = 16, 1e-3
# L2 is so near that a loop far below its roof is more likely to wait for something else.
_LEAST_L2_EFFICIENCY = 0.15


def does_arithmetic(row: Row) -> bool:
    """Integer code often has a stray floating-point instruction."""
    return bool(row["flops"] > _STRAY_SHARE * row["instructions"])


def is_core_bound(row: Row) -> bool:
    """The loop is about as slow with its data in L1."""
    cycles, alone = row.get("cycles_per_iteration"), row.get("l1_cycles_per_iteration")
    return bool(cycles and alone and cycles < _MUCH_SLOWER * alone)


def _code_advice(row: Row) -> str:
    if row["flags"].get(CHAIN_FLAG):
        return "each iteration waits for the one before"
    if does_arithmetic(row) and row["flops_scalar"] > row["flops"] / 2:
        return "its arithmetic is not vectorised"
    if row["flops"] > row["instructions"] and row.get("widest_bits") == 512 and not row["flops_512_bit"]:
        return "it leaves this processor's 512-bit vectors unused"
    return "it needs fewer or cheaper instructions"


def diagnose_row(row: Row, trips: float | None) -> str:
    """`trips` are a loop's iterations each time that it is entered."""
    level = str(row["bound_level"]).upper()
    is_known = row.get("footprint_bytes") is not None and not row["flags"].get("level_raised")
    data = f"its {format_bytes(row['footprint_bytes'])} of data lie in {level}" if is_known else None
    if (row.get("efficiency") or 0) >= _NEAR_ROOF:
        if row["bound"] == "compute":
            return "It is near the compute roof, so only doing less arithmetic would help much."
        return f"It is near the {level} bandwidth roof, so only moving fewer bytes would help much."
    cycles, alone = row.get("cycles_per_iteration"), row.get("l1_cycles_per_iteration")
    if cycles and alone:
        figures = f"{cycles:.3g} cycles an iteration, against {alone:.3g} with its data in L1"
        if row.get("advice"):
            return f"The code is the trouble ({figures}). {row['advice']}"
        if is_core_bound(row):
            return f"The code is the trouble ({figures}): {_code_advice(row)}."
        if trips is not None and trips < _SHORT_TRIPS:
            times = "once" if round(trips, 1) <= 1 else f"{trips:.2g} times"
            return f"Starting and ending it is the trouble ({figures}): it runs {times} at a go."
        if data and level != "L1" and (level != "L2" or (row.get("efficiency") or 0) > _LEAST_L2_EFFICIENCY):
            return f"Memory is the trouble ({figures}): {data}."
        return f"It takes {figures}: look for mispredicted branches, aliased stores or a shared core."
    facts = (
        [f"it runs {row['instructions'] / row['cycles']:.2g} instructions a cycle"]
        if row.get("cycles")
        else []
    )
    facts += [data] if data and level != "L1" else []
    details = f": {', and '.join(facts)}" if facts else ""
    if not does_arithmetic(row):
        return f"It is integer code{details}."
    kind = "scalar" if row["flops_scalar"] > row["flops"] / 2 else "vector"
    return f"Its {kind} arithmetic is well below the roofs{details}."
