"""How fast code runs, how fast it could run, and what bounds it."""

from roofbench._base import startup as _startup  # noqa: F401  # isort: skip (It must precede slow imports.)
from importlib import import_module
from typing import TYPE_CHECKING

from roofbench import presets
from roofbench._base import forks as _forks  # noqa: F401 (It must see every fork.)
from roofbench._base.errors import (
    ClusterError,
    InputError,
    InputWarning,
    MeasurementWarning,
    RoofbenchError,
    UnknownOptionError,
    UnsupportedHostError,
)
from roofbench._base.files import FileAccessError
from roofbench._base.status import Status
from roofbench._base.verdict import Verdict
from roofbench._blocks.api import iter_block_timings, time_block, time_blocks
from roofbench._blocks.results import BlockTiming, Conditions
from roofbench._blocks.settings import TimingOptions
from roofbench._calls.api import compare_calls, time_call
from roofbench._calls.results import CallConditions, CallTiming, Comparison
from roofbench._catalog import load_model
from roofbench._code.sources.block import SourceBlock, Symbol
from roofbench._report.plot import plot
from roofbench._roofline.batch import BatchResult
from roofbench._roofline.ceilings import MissingCeilingError
from roofbench._roofline.ert import ErtReport
from roofbench._roofline.labels import MemoryLevel, Precision
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.point import Bound, KernelRooflinePoint
from roofbench._roofline.summary import Summary

if TYPE_CHECKING:
    from roofbench import chakra
    from roofbench._blocks.diagnosis import CoreReport, Diagnosis, diagnose
    from roofbench._blocks.explain.api import explain
    from roofbench._blocks.explain.results import Bottleneck, ExplainedInstruction, Explanation
    from roofbench._blocks.run import TimingRun, time_table
    from roofbench._classify.api import TableResult, classify_table
    from roofbench._classify.tally import InvalidRow
    from roofbench._code.api import assemble, list_symbols, read_blocks
    from roofbench._compare.api import compare
    from roofbench._demo.run import demo
    from roofbench._host.ceilings.measure import measure_host
    from roofbench._programs.api import profile
    from roofbench._programs.results import Profile
    from roofbench._readers.api import read_timings
    from roofbench._readers.pytorch.forecast import Forecast
else:
    # These take longer to import than all the others, so they load on first use.
    _LAZY = {
        "_blocks.diagnosis": ("CoreReport", "Diagnosis", "diagnose"),
        "_blocks.explain.api": ("explain",),
        "_blocks.explain.results": ("Bottleneck", "ExplainedInstruction", "Explanation"),
        "_blocks.run": ("TimingRun", "time_table"),
        "_classify.api": ("InvalidRow", "TableResult", "classify_table"),
        "_code.api": ("assemble", "list_symbols", "read_blocks"),
        "_compare.api": ("compare",),
        "_demo.run": ("demo",),
        "_host.ceilings.measure": ("measure_host",),
        "_programs.api": ("profile",),
        "_programs.results": ("Profile",),
        "_readers.pytorch.forecast": ("Forecast",),
        "_readers.api": ("read_timings",),
    }

    def __getattr__(name: str) -> object:
        if name == "chakra":
            return import_module("roofbench.chakra")
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(f"roofbench.{module}"), name)
        raise AttributeError(f"module 'roofbench' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = "0.1.0"

__all__ = [
    "BatchResult",
    "BlockTiming",
    "Bottleneck",
    "Bound",
    "CallConditions",
    "CallTiming",
    "ClusterError",
    "Comparison",
    "Conditions",
    "CoreReport",
    "Diagnosis",
    "ErtReport",
    "ExplainedInstruction",
    "Explanation",
    "FileAccessError",
    "Forecast",
    "InputError",
    "InputWarning",
    "InvalidRow",
    "KernelRooflinePoint",
    "MeasurementWarning",
    "MemoryLevel",
    "MissingCeilingError",
    "Precision",
    "Profile",
    "RoofbenchError",
    "RooflineModel",
    "SourceBlock",
    "Status",
    "Summary",
    "Symbol",
    "TableResult",
    "TimingOptions",
    "TimingRun",
    "UnknownOptionError",
    "UnsupportedHostError",
    "Verdict",
    "assemble",
    "chakra",
    "classify_table",
    "compare",
    "compare_calls",
    "demo",
    "diagnose",
    "explain",
    "iter_block_timings",
    "list_symbols",
    "load_model",
    "measure_host",
    "plot",
    "presets",
    "profile",
    "read_blocks",
    "read_timings",
    "time_block",
    "time_blocks",
    "time_call",
    "time_table",
]
