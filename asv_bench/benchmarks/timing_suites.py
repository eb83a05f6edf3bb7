"""What the suites that time blocks share. Each measures once, in setup_cache, and reports its clean share."""

import shutil
import statistics
import subprocess
from pathlib import Path

from asv_runner.benchmarks.mark import SkipNotImplemented

import roofbench as rb
from roofbench._blocks.diagnosis import watch_cores

from .common import QUICK, corpus_file, require_x86


def clean_share():
    return statistics.mean(core.clean_share for core in watch_cores(0.02))


def run_in_phases(blocks, size=500):
    """The timings, and for each the clean share before and after its part of the batch."""
    timings, shares, before = [], [], clean_share()
    for start in range(0, len(blocks), size):
        part = rb.time_blocks(blocks[start : start + size])
        after = clean_share()
        timings += part
        shares += [(before + after) / 2] * len(part)
        before = after
    return timings, shares


def application_blocks():
    return corpus_file("blocks/applications-5000.hex").read_text().split()[: 100 if QUICK else None]


def share(outcomes):
    outcomes = list(outcomes)
    return sum(outcomes) / len(outcomes) if outcomes else None


def measured(measure):
    """A suite's setup_cache: its figures by name, or the reason why there are none."""
    try:
        require_x86()
        rb.time_block("90")
        return measure()
    except (SkipNotImplemented, rb.UnsupportedHostError) as reason:
        return str(reason)


def figure(name, judged, bar=None):
    def track(self, figures):
        if isinstance(figures, str) or figures[name] is None:
            raise SkipNotImplemented(figures if isinstance(figures, str) else "the run had no such phase")
        return figures[name]

    track.__doc__ = f"Bar: {bar or 'none'}."
    return judged(track)


def llvm_mca(*, newest):
    """Its command, printing only the summary. The newest has the best tables, but is slower."""
    programs = (
        shutil.which(f"llvm-mca{suffix}") for suffix in [*(f"-{n}" for n in range(30, 13, -1) if newest), ""]
    )
    if not (program := next(filter(None, programs), None)):
        raise SkipNotImplemented("llvm-mca is not on PATH")
    # A hypervisor may report another model's number, which would give the peer the wrong tables.
    has_tiles = newest and "amx_tile" in Path("/proc/cpuinfo").read_text().split()
    return [
        program,
        f"-mcpu={'sapphirerapids' if has_tiles else 'native'}",
        "-all-views=false",
        "-summary-view",
    ]


def predict(command, regions):
    """llvm-mca's report on a text with a region for each block."""
    return subprocess.run(
        command, input=regions, text=True, capture_output=True, check=False, timeout=120
    ).stdout


def as_regions(blocks):
    import iced_x86

    syntax = iced_x86.Formatter(iced_x86.FormatterSyntax.GAS)
    listings = ("\n".join(map(syntax.format, iced_x86.Decoder(64, bytes.fromhex(block)))) for block in blocks)
    return "".join(f"# LLVM-MCA-BEGIN\n{listing}\n# LLVM-MCA-END\n" for listing in listings)
