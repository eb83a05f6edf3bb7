"""Reads, writes, checks and retimes Chakra execution traces, the workloads of ASTRA-sim."""

from roofbench.chakra._builder import TraceBuilder
from roofbench.chakra._check.findings import Change, CheckResult, Finding, FixResult, Severity
from roofbench.chakra._check.repair import fix
from roofbench.chakra._check.workload import check
from roofbench.chakra._columns import Dependencies
from roofbench.chakra._generate import generate
from roofbench.chakra._kinds import CollectiveType, NodeType
from roofbench.chakra._records import TraceFormatError
from roofbench.chakra._retiming.results import RetimedRank, RetimeResult
from roofbench.chakra._retiming.workload import retime
from roofbench.chakra._trace import Trace, read

__all__ = [
    "Change",
    "CheckResult",
    "CollectiveType",
    "Dependencies",
    "Finding",
    "FixResult",
    "NodeType",
    "RetimeResult",
    "RetimedRank",
    "Severity",
    "Trace",
    "TraceBuilder",
    "TraceFormatError",
    "check",
    "fix",
    "generate",
    "read",
    "retime",
]
