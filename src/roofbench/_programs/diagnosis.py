"""One sentence on what holds a row back."""

from roofbench._code.isa.chains import CHAIN_FLAG
from roofbench._programs.roofs import Row
from roofbench._roofline.units import format_bytes

_NEAR_ROOF = 0.6
# A shared core alone can slow a loop by half.
_MUCH_SLOWER = 1.7
_SHORT_TRIPS = 16


def _code_advice(row: Row) -> str:
    if row["flags"].get(CHAIN_FLAG):
        return "each iteration waits for the one before"
    if row["flops"] and row["flops_scalar"] > row["flops"] / 2:
        return "its arithmetic is not vectorised"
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
        if cycles < _MUCH_SLOWER * alone:
            return f"The code is the trouble ({figures}): {_code_advice(row)}."
        if trips is not None and trips < _SHORT_TRIPS:
            return f"Starting and ending it is the trouble ({figures}): it runs {trips:.2g} times at a go."
        if data and level != "L1":
            return f"Memory is the trouble ({figures}): {data}."
        return f"It takes {figures}: look for mispredicted branches, aliased stores or a shared core."
    where = f", and {data}" if data else ""
    if not row["flops"]:
        return f"It does no floating-point work{where}."
    vectors = "is not vectorised" if row["flops_scalar"] > row["flops"] / 2 else "is vectorised"
    others = row["instructions"] / row["flops"]
    return (
        f"It is well below its roofs: its arithmetic {vectors}, with {others:.2g} instructions a FLOP{where}."
    )
