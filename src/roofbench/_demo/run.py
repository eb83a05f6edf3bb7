"""The demo: a program's profile, blocks, the host's roofs, kernels under them, and the report."""

import os
import platform
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from roofbench import presets
from roofbench._base.errors import MeasurementWarning, UnsupportedHostError, warn_caller
from roofbench._base.files import StrPath
from roofbench._base.options import checks_option_names
from roofbench._base.status import Status
from roofbench._blocks.api import time_blocks
from roofbench._blocks.rows import to_row
from roofbench._calls.api import time_call
from roofbench._classify.api import TableResult, classify_items, classify_table
from roofbench._classify.streams import Choices
from roofbench._demo.examples import BLOCKS, kernels
from roofbench._host.ceilings.measure import measure_host
from roofbench._programs.api import profile
from roofbench._programs.results import Profile
from roofbench._report.classification import report_classification
from roofbench._report.host_text import print_measurement
from roofbench._report.messages import printable
from roofbench._report.plot import check_picture, write_picture
from roofbench._report.profile_text import profile_lines
from roofbench._report.summary_tables import TextTable
from roofbench._report.terminal import print_parts, text_table
from roofbench._report.timing_text import print_timing, print_timing_header
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.units import format_rate

_SECONDS_A_KERNEL, _TOLERANCE = 1.0, 0.05
_SECONDS_A_STEP = 0.5
_MADE_UP_SAMPLES = 1_000_000

Parts = list[str | TextTable | Profile]


@checks_option_names()
def demo(*, output: StrPath | None = None) -> Path:
    """Profiles a program, times blocks and kernels, prints the results and returns the report's path.

    The report is roofbench-demo.html by default, in a temporary folder if this one cannot be written.
    """
    if output is None:
        output = Path(
            "" if os.access(".", os.W_OK) else tempfile.mkdtemp(prefix="roofbench-"), "roofbench-demo.html"
        )
    check_picture(output)
    _heading("Where does the time go? A small NumPy program (roofbench run -- python program.py):")
    try:
        core, problem = measure_host(1), None
    except UnsupportedHostError as error:
        core, problem = None, error
        print(f"Skipped: {error}")
    program = _profile_program(core) if core else []
    _heading("\nHow fast does it run? Cycles per iteration of basic blocks (roofbench time):")
    blocks = _time_blocks()
    if core:
        _heading("\nHow fast could it run? The roofs of one core (roofbench measure --threads 1):")
        print_measurement(core)
        _heading("\nWhat bounds it? NumPy's kernels under those roofs (rb.time_call, roofbench classify):")
        try:
            (result, parts), title = _place_kernels(core), core.target
        except UnsupportedHostError as error:
            problem = error
    if problem:
        result = _made_up_samples()
        title = f"Made-up samples under the roofs of the {result.model.target}"
        parts = [notice := f"The samples are made up, not measured, because {problem}"]
        print_parts("", notice, "")
    report_classification(result)
    write_picture(output, result.model, result, title=title, more=[*program, *parts, *blocks])
    print(f"\nThe report is in {printable(str(Path(output).absolute()))}")
    return Path(output)


def _heading(words: str) -> None:
    print(words, end="\n\n", flush=True)


def _profile_program(core: RooflineModel) -> Parts:
    script = Path(__file__).with_name("program.py")
    try:
        with warnings.catch_warnings(action="ignore", category=MeasurementWarning):
            result = profile([sys.executable, "-P", script, str(_SECONDS_A_STEP)], model=core)
    except UnsupportedHostError as error:
        print(f"Skipped: {error}")
        return [f"No program was profiled: {error}"]
    result = replace(result, command=("python", script.name))
    print_parts(*profile_lines(result), *(f"Warning: {text}" for text in result.warnings))
    return [result]


def _time_blocks() -> Parts:
    blocks = BLOCKS.get(platform.machine(), {})
    try:
        timings = time_blocks(list(blocks.values()))
    except UnsupportedHostError as error:
        print(f"Skipped: {error}")
        return [f"No blocks were timed: {error}"]
    print_timing_header()
    rows = []
    for name, timing in zip(blocks, timings, strict=True):
        print_timing(to_row(timing))
        cycles = "-" if timing.cycles is None else f"{timing.cycles:.2f} ± {timing.uncertainty:.2f}"
        rows.append([name, cycles, timing.status.value])
    return [TextTable("Basic blocks", ["block", "cycles", "status"], rows)]


def _place_kernels(core: RooflineModel) -> tuple[TableResult, Parts]:
    """Each kernel has bytes at one level alone: the one that holds its data."""
    samples, noisy = [], []
    for kernel in kernels(core):
        timing = time_call(kernel.run, tolerance=_TOLERANCE, budget=_SECONDS_A_KERNEL)
        if timing.status != Status.OK:
            noisy.append(f"{kernel.name} is noisy: {timing.detail}")
            warn_caller(noisy[-1], MeasurementWarning)
        work = {
            "precision": str(kernel.precision),
            "flop_kind": kernel.kind.value,
            "flops": kernel.flops,
            f"{kernel.level}_bytes": kernel.bytes,
            "bytes_loaded": kernel.bytes - kernel.bytes_stored,
            "bytes_stored": kernel.bytes_stored,
        }
        samples.append(
            {
                "kernel": kernel.name,
                **work,
                "seconds": timing.seconds,
                "status": timing.status.value,
            }
        )
    # The other levels are left out on purpose, and no user wrote this table.
    result = replace(classify_items([pl.DataFrame(samples)], core, Choices()), notes=(), warnings=())
    rows = [
        [
            row["kernel"],
            f"{row['arithmetic_intensity']:.3g}",
            format_rate(row["achieved_throughput"], "FLOP/s", 3),
            row["bound_level" if row["bound"] == "memory" else "bound_precision"],
            f"{row['efficiency']:.0%}",
            row["status"],
        ]
        for row in result.rows.collect().iter_rows(named=True)
    ]
    table = TextTable("Kernels", ["kernel", "FLOP/byte", "achieved", "roof", "efficiency", "status"], rows)
    print_parts(text_table(table.headers, table.rows), "")
    return (
        result,
        [table, *(f"Warning: {text}" for text in [*core.metadata["warnings"], *noisy])],
    )


def _made_up_samples() -> TableResult:
    model, random = presets.rtx_4090(), np.random.default_rng(0)
    intensity = np.exp(random.normal(3, 2, _MADE_UP_SAMPLES))
    attainable = model.classify_batch(intensity, np.nan, "fp32").peak_throughput
    achieved = attainable * random.beta(5, 3, _MADE_UP_SAMPLES)
    samples = pl.DataFrame({"arithmetic_intensity": intensity, "achieved_throughput": achieved})
    return replace(classify_table(samples, model, "fp32"), notes=())
