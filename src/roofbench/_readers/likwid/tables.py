"""Finds the tables of each measured group, among the program's own output."""

import csv
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from roofbench._base.errors import InputError

_BOXED = r"(?:Region (?P<region>.+), )?Group \d+: (?P<group>\S+)(?=\s*\n\s*\+-)"
_CSV = r'"?TABLE"?(?P<separator>[,;\t]) ?"?(?:Region (?P<tag>.+?)"?[,;\t] ?"?)?Group \d+ (?P<part>Raw|Metric)'
GROUP_HEADING = re.compile(rf"^[ \t]*(?:{_BOXED}|{_CSV})", re.MULTILINE)
_HEADING = re.compile(_BOXED.partition("(?=")[0] + r"\s*")
_CSV_HEADING = re.compile(_CSV + r'(?P<summary> STAT)?"?[,;\t] ?"?(?P<group>[^,;\t"]+).*')
_UNIT_HEADER = re.compile(r"(?:HWThread|Core|GPU) ?\d+", re.IGNORECASE)
_MISSING = ("", "-", "nan", "-nan", "inf")


@dataclass
class Group:
    """One run of a group of events. Each list has a figure for each thread; events may have several rows."""

    name: str
    region: str | None
    units: list[str] = field(default_factory=list)
    events: dict[str, list[float]] = field(default_factory=dict)
    metrics: dict[str, list[float]] = field(default_factory=dict)

    def count(self, event: str) -> float:
        return sum(self.events.get(event, ()))


class _Parser:
    def __init__(self, name: str) -> None:
        self._name, self.groups = name, list[Group]()
        self._separator: str | None = None
        self._columns: list[int] = []  # of the threads, in the table at hand
        self._is_events = False

    def take(self, number: int, line: str) -> None:
        if found := _HEADING.fullmatch(line):
            self.groups.append(Group(found["group"], found["region"]))
            self._separator, self._columns = None, []
        elif found := _CSV_HEADING.fullmatch(line):
            last = self.groups[-1] if self.groups else None
            is_new = found["part"] == "Raw" and not found["summary"]
            if is_new or not last or (last.name, last.region) != (found["group"], found["tag"]):
                self.groups.append(Group(found["group"], found["tag"]))
            self._separator, self._columns = found["separator"], []
        elif self._separator:
            self._take_row(number, next(csv.reader([line], delimiter=self._separator), []))
        elif self.groups and line.startswith("|"):
            if self._columns and not line.endswith("|"):
                raise InputError(f"{self._name}: line {number:,} is cut short")
            self._take_row(number, line.strip("|").split("|"))
        elif line and not line.startswith("+"):
            self._columns = []

    def _take_row(self, number: int, written: list[str]) -> None:
        cells, group = [cell.strip() for cell in written], self.groups[-1]
        if cells and cells[0] in ("Event", "Metric", "Region Info", "STRUCT"):
            # The tables of statistics have no thread's column, and so are passed over.
            self._columns = [at for at, cell in enumerate(cells) if _UNIT_HEADER.fullmatch(cell)]
            self._is_events = cells[0] == "Event"
            group.units = [cells[at] for at in self._columns] or group.units
        elif self._columns and any(cells[1:]):
            if len(cells) <= self._columns[-1]:
                raise InputError(f"{self._name}: line {number:,} has fewer cells than its table has threads")
            values = [self._number(number, cells[at]) for at in self._columns]
            if self._is_events:
                group.events.setdefault(cells[0].partition(":")[0], []).extend(values)
            else:
                group.metrics[cells[0]] = values
        elif any(cells):
            self._columns = []

    def _number(self, line: int, cell: str) -> float:
        try:
            # LIKWID writes no thousands, so a comma is a spreadsheet's decimal mark.
            value = (
                0
                if cell.lower() in _MISSING
                else float(cell.replace(",", ".") if self._separator != "," else cell)
            )
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise InputError(f"{self._name}: line {line:,} has {cell!r:.40} where LIKWID writes a number")
        return value


def read_groups(lines: Iterable[str], name: str) -> list[Group]:
    parser = _Parser(name)
    for number, line in enumerate(lines, 1):
        parser.take(number, line.strip())
    return [group for group in parser.groups if group.units]
