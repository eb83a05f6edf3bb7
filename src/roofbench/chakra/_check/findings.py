"""The results of `check` and `fix`."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import accumulate
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from roofbench._base.frozen import FrozenDict


class Severity(StrEnum):
    """An `ERROR` aborts or stalls today's ASTRA-sim. A `WARNING` affects older releases, or is uncertain."""

    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True, slots=True)
class Finding:
    """One problem that `check` found."""

    code: str
    """A stable name for the kind of problem, such as `absent-dependency`."""
    severity: Severity
    """Whether this is an error or a warning."""
    file: Path
    """The file that has the problem."""
    node: int | None
    """The id of the node, or None if the problem concerns the whole file."""
    message: str
    """What is wrong."""
    cure: str
    """How to correct it."""
    fixable: bool
    """Whether `fix` corrects it."""


@dataclass(frozen=True, eq=False)
class Fault:
    """The findings of a file that differ only in their node and in the `details` that fill in `message`."""

    code: str
    file: Path
    message: str
    cure: str
    nodes: NDArray[np.uint64] | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    severity: Severity = Severity.ERROR
    fixable: bool = False

    def __len__(self) -> int:
        return 1 if self.nodes is None else len(self.nodes)

    def finding(self, index: int) -> Finding:
        details = {
            name: value[index] if isinstance(value, np.ndarray) else value
            for name, value in self.details.items()
        }
        node = None if self.nodes is None else int(self.nodes[index])
        message = self.message.format_map(details) if details else self.message
        return Finding(self.code, self.severity, self.file, node, message, self.cure, self.fixable)


class Findings(Sequence[Finding]):
    """A sequence that builds each finding on demand, since a trace may have millions."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self._faults = tuple(fault for fault in faults if len(fault))
        self._starts = (0, *accumulate(map(len, self._faults)))

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Finding]:
        return (fault.finding(index) for fault in self._faults for index in range(len(fault)))

    @overload
    def __getitem__(self, index: int) -> Finding: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Finding, ...]: ...
    def __getitem__(self, index: int | slice) -> Finding | tuple[Finding, ...]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return tuple(self[position] for position in chosen)
        fault = bisect_right(self._starts, chosen) - 1
        return self._faults[fault].finding(chosen - self._starts[fault])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Findings | tuple | list):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    def __repr__(self) -> str:
        more = f", and {len(self) - 3:,} more" if len(self) > 3 else ""
        return f"[{', '.join(map(repr, self[:3]))}{more}]"


def grouped(findings: Findings, *fields: str) -> dict[tuple[Any, ...], Findings]:
    """Groups findings by any of `code`, `severity`, `file`, `cure` and `fixable`."""
    groups: dict[tuple[Any, ...], list[Fault]] = {}
    for fault in findings._faults:
        groups.setdefault(tuple(getattr(fault, name) for name in fields), []).append(fault)
    return {key: Findings(faults) for key, faults in groups.items()}


@dataclass(frozen=True)
class CheckResult:
    """What `check` found in a workload."""

    files: tuple[Path, ...]
    """The files that were checked, in order of rank."""
    node_count: int
    """The number of nodes in all readable files."""
    roofline: bool
    """Whether the needs of the simulator's roofline mode were checked too."""
    comm_groups: Path | None
    """The file of communicator groups, if one was read."""
    findings: Findings
    """A sequence of every `Finding`, errors first."""
    notes: tuple[str, ...] = ()
    """What to expect of a run: that it prints no statistics, or replays nodes that have no durations."""

    @property
    def ok(self) -> bool:
        """Whether there are no errors. There may be warnings."""
        return not self.errors

    @property
    def errors(self) -> Findings:
        """The findings that are errors."""
        return Findings(fault for fault in self.findings._faults if fault.severity == Severity.ERROR)

    @property
    def warnings(self) -> Findings:
        """The findings that are warnings."""
        return Findings(fault for fault in self.findings._faults if fault.severity == Severity.WARNING)

    @property
    def counts(self) -> Mapping[str, int]:
        """The number of findings of each code that occurs."""
        return FrozenDict({code: len(found) for (code,), found in grouped(self.findings, "code").items()})


@dataclass(frozen=True)
class Change:
    """One kind of repair that `fix` made to one file."""

    code: str
    """The code of the findings that it corrects."""
    file: Path
    """The input file. The repair is made in its copy."""
    description: str
    """What was done."""
    count: int
    """How many nodes, dependencies, groups or copies it concerns."""


@dataclass(frozen=True)
class FixResult:
    """What `fix` wrote."""

    prefix: Path
    """The repaired files are `<prefix>.<rank>.et`."""
    changes: tuple[Change, ...]
    """The repairs that were made."""
    remaining: CheckResult
    """The result of checking the repaired files."""
