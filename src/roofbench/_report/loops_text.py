"""Timed loops for the terminal, a line each."""

from pathlib import PurePath

from roofbench._blocks.rows import Row
from roofbench._code.isa.flow import CALLS_FLAG
from roofbench._code.isa.native import decoded
from roofbench._report.messages import printable
from roofbench._report.names import shorten
from roofbench._report.timing_text import explained_code, explanation_lines

_LINE = "{:>9} {:>7} {:>11}  {:<7} {:<8}  {}"
_INDENT = " " * 11
_NAME_LENGTH, _MOST_BRANCHES = 60, 6


def print_loops_header() -> None:
    print(_LINE.format("cycles", "+/-", "per element", "vectors", "status", "loop"))


def _label(row: Row) -> str:
    name: str = row["name"]
    if not row["function"]:
        return name
    symbol, plus, offset = name.rpartition("+") if "+0x" in name else (name, "", "")
    file = symbol.rpartition(":")[0]
    return f"{file}{':' * bool(file)}{shorten(row['function'], _NAME_LENGTH)}{plus}{offset}"


def print_loop(row: Row) -> None:
    cycles, each, bits = row["cycles"], row["cycles_per_element"], row["vector_bits"]
    share = f"{row['efficiency']:.0%} of the roof" if row.get("efficiency") else None
    about = [
        _label(row),
        row["source"] and PurePath(row["source"]).name,
        share,
        row["flags"] and f"[{row['flags']}]",
    ]
    figures = ("-", "") if cycles is None else (f"{cycles:.2f}", f"{row['uncertainty']:.3f}")
    width = f"{bits}-bit" if bits else "scalar"
    line = _LINE.format(
        *figures, f"{each:.3g}" if each else "-", width, row["status"], "  ".join(filter(None, about))
    )
    notes = [row["detail"]] if cycles is None else list(explanation_lines(row))
    if CALLS_FLAG in (row["flags"] or ""):
        notes.append("The figure leaves out the calls that it makes.")
    if branches := (row["branches"] or "").split():
        offsets = [f"+{branch.rpartition('+')[2]}" for branch in branches[:_MOST_BRANCHES]]
        notes.append(
            f"--take chooses its path, at {', '.join(offsets)}{', ...' * (len(branches) > len(offsets))}"
        )
    if row.get("cycles_saved"):
        notes += explained_code(row, [text for _, text in decoded(bytes.fromhex(row["hex"])).listing])
    print(*map(printable, [line, *(_INDENT + note for note in notes)]), sep="\n")
