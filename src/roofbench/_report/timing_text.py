"""Block timings and symbols for the terminal."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from roofbench._base.documents import envelope, json_line
from roofbench._base.status import NotTimeableError, Status
from roofbench._blocks.placement import CoreRoof
from roofbench._blocks.rows import Row
from roofbench._code.hexcode import to_code
from roofbench._code.isa.native import decoded
from roofbench._code.isa.work import UNCOUNTED_FLAG
from roofbench._code.sources.block import Symbol
from roofbench._report.messages import printable

_LEFT = "{:>9} {:>8}  {:<8}  "
_INDENT = " " * len(_LEFT.format("", "", ""))
_BOUND_SENTENCES = {
    "compute": "compute-bound, at {} of the roof",
    "memory": "bound by L1 bandwidth, at {} of the roof",
    "dependency": "bound by a dependency chain between iterations, at {} of the roof",
    "neither": "far below both roofs, at {}: neither peak compute nor bandwidth limits it; --explain "
    "finds what does",
}
_CLEARLY_ABOVE_ROOF = 1.1


def print_roof(roof: CoreRoof) -> None:
    ceilings = [f"{rate / roof.hertz:.1f} {precision} FLOPs" for precision, rate in roof.compute.items()]
    ceilings.append(f"{roof.bandwidth / roof.hertz:.1f} bytes of L1")
    print(f"{printable(roof.model.target)}")
    print(f"Roof at {roof.hertz / 1e9:.2f} GHz, per cycle: {', '.join(ceilings)}")
    lower = [f"{rate / roof.hertz:.1f} {label}" for label, rate in roof.lower_compute.items()]
    if roof.read_bandwidth:
        lower.append(f"{roof.read_bandwidth / roof.hertz:.1f} bytes loaded")
    print(f"Lower roofs, for the blocks that they bound: {', '.join(lower)}\n" if lower else "")


def print_timing_header() -> None:
    print(_LEFT.format("cycles", "+/-", "status") + "block")


def print_timing(row: Row, *, shows_name: bool = False) -> None:
    """Rows stream, so the columns have fixed widths. Code that needs more than a line comes last."""
    room = max(shutil.get_terminal_size((120, 24)).columns - len(_INDENT), 20)
    code, notes = _code_lines(row, room), list(_notes(row))
    if row.get("cycles_saved"):
        code = explained_code(row, code)
    if shows_name:
        heading = row["name"] + (" (loop)" if row.get("mode") == "loop" else "")
        lines = [heading, *notes, *(f"    {line}" for line in code)]
    elif row.get("cycles_saved"):
        lines = notes + code
    elif len(joined := "; ".join(code)) <= room:
        lines = [joined, *notes]
    else:
        lines = code + notes
    figures = ("-", "") if row["cycles"] is None else (f"{row['cycles']:.2f}", f"{row['uncertainty']:.3f}")
    print(_LEFT.format(*figures, row["status"]) + f"\n{_INDENT}".join(map(printable, lines)))


def _code_lines(row: Row, room: int) -> list[str]:
    text = row["hex"]
    if row["status"] != Status.INVALID:
        with suppress(NotTimeableError):
            return [instruction for _, instruction in decoded(to_code(text)).listing]
    return [text if len(text) <= room else text[: room - 3] + "..."]


def _notes(row: Row) -> Iterator[str]:
    if "flops" in row and UNCOUNTED_FLAG in (row["flags"] or ""):
        yield "not on the roofline: its FLOPs cannot be counted"
    elif row.get("flops") is not None:
        yield _describe_work(row)
        if row["cycles"] or not row["flops"]:
            yield _describe_bound(row)
    yield from explanation_lines(row)
    if row["flags"]:
        yield f"flags: {row['flags']}"
    if row["detail"]:
        yield row["detail"]


def explanation_lines(row: Row) -> Iterator[str]:
    if not row.get("bottleneck"):
        return
    also = f", and nearly {row['also'].replace(' ', ', ')}" if row["also"] else ""
    lifted = f"; without it, {row['lifted_cycles']:.2f} cycles" if row["lifted_cycles"] else ""
    yield f"bottleneck: {row['bottleneck']}{also}{lifted}"
    yield row["advice"]


def explained_code(row: Row, code: Sequence[str]) -> list[str]:
    chain, savings = (row["chain"] or "").split(), row["cycles_saved"].split()
    lines = [
        f"{saved if saved == '-' else format(float(saved), '.2f'):>6}  "
        f"{'*' * (str(number) in chain):^5}  {text}"
        for number, (saved, text) in enumerate(zip(savings, code, strict=True))
    ]
    return [" saves  chain  instruction", *lines]


def _describe_work(row: Row) -> str:
    counts = [
        f"{count:,} {column.removesuffix('_flops')}"
        for column, count in row.items()
        if column.endswith("_flops") and count
    ]
    flops = " + ".join(counts or ["no"]) + (" FLOP" if row["flops"] == 1 else " FLOPs")
    if row.get("flops_per_cycle"):
        flops += f", {row['flops_per_cycle']:.2f} per cycle"
    if row["bytes"] is None:
        return f"{flops}; the bytes that it moves depend on its data"
    return f"{flops}; {row['bytes_loaded']:,} bytes loaded, {row['bytes_stored']:,} stored"


def _describe_bound(row: Row) -> str:
    efficiency = row.get("efficiency")
    if not row["flops"]:
        return "integer-only" + (f", at {efficiency:.0%} of L1 bandwidth" if efficiency else "")
    if efficiency is None:
        return "not on the roofline: its bytes are unknown, or the model has no ceiling for its precision"
    if row["bound"] == "neither" and (row.get("bottleneck") or "unknown") != "unknown":
        return f"far below both roofs, at {efficiency:.0%}"
    question = "; is the model this machine's?" if efficiency > _CLEARLY_ABOVE_ROOF else ""
    return _BOUND_SENTENCES[row["bound"]].format(f"{efficiency:.0%}") + question


def print_symbols(symbols: Sequence[tuple[str, Symbol]], *, as_json: bool) -> None:
    """Each symbol comes after the name of its file."""
    if as_json:
        rows = [{**msgspec.structs.asdict(symbol), "file": file} for file, symbol in symbols]
        print(json_line(envelope("symbols", {"rows": rows})))
        return
    names_file = len({file for file, _ in symbols}) > 1
    print(f"{'address':>12} {'bytes':>8}  name")
    for file, symbol in symbols:
        origin = ", ".join(filter(None, [file if names_file else None, symbol.source]))
        print(
            printable(
                f"{symbol.address:>#12x} {symbol.size:>8}  {symbol.name}" + (origin and f"  ({origin})")
            )
        )
