"""How fast code runs, how fast it could run, and what bounds it."""

from importlib import import_module
from typing import TYPE_CHECKING

from roofbench import presets
from roofbench._base.errors import (
    ClusterError,
    InputError,
    InputWarning,
    MeasurementWarning,
    RoofbenchError,
    UnsupportedHostError,
)
from roofbench._base.status import Status
from roofbench._blocks.api import iter_block_timings, time_block, time_blocks
from roofbench._blocks.results import BlockTiming, Conditions
from roofbench._calls.api import time_call
from roofbench._calls.results import CallConditions, CallTiming
from roofbench._catalog import load_model
from roofbench._code.sources.block import SourceBlock, Symbol
from roofbench._code.sources.reading import assemble, list_symbols, read_blocks
from roofbench._host.ceilings.measure import measure_host
from roofbench._report.plot import plot
from roofbench._roofline.batch import BatchResult
from roofbench._roofline.ert import ErtReport
from roofbench._roofline.labels import MemoryLevel, Precision
from roofbench._roofline.model import MissingCeilingError, RooflineModel
from roofbench._roofline.point import Bound, KernelRooflinePoint
from roofbench._roofline.summary import Summary

if TYPE_CHECKING:
    from roofbench import chakra
    from roofbench._classify.api import TableResult, classify_table
else:

    def __getattr__(name: str) -> object:
        """Traces and tables load on first use: their modules take as long to import as all the others."""
        if name == "chakra":
            return import_module("roofbench.chakra")
        if name in ("TableResult", "classify_table"):
            return getattr(import_module("roofbench._classify.api"), name)
        raise AttributeError(f"module 'roofbench' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = "0.1.0"

__all__ = [
    "BatchResult",
    "BlockTiming",
    "Bound",
    "CallConditions",
    "CallTiming",
    "ClusterError",
    "Conditions",
    "ErtReport",
    "InputError",
    "InputWarning",
    "KernelRooflinePoint",
    "MeasurementWarning",
    "MemoryLevel",
    "MissingCeilingError",
    "Precision",
    "RoofbenchError",
    "RooflineModel",
    "SourceBlock",
    "Status",
    "Summary",
    "Symbol",
    "TableResult",
    "UnsupportedHostError",
    "assemble",
    "chakra",
    "classify_table",
    "iter_block_timings",
    "list_symbols",
    "load_model",
    "measure_host",
    "plot",
    "presets",
    "read_blocks",
    "time_block",
    "time_blocks",
    "time_call",
]
