"""`rb.explain` on code whose bottleneck is known, against llvm-mca's bottleneck analysis."""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from asv_runner.benchmarks.mark import SkipNotImplemented

import roofbench as rb

from .bottleneck_cases import FIRST_SET, SECOND_SET, Compiled
from .common import QUICK
from .judging import SHARE, context, higher_is_better, lower_is_better
from .timing_suites import as_regions, clean_share, figure, llvm_mca, measured, predict, share

SOURCE = Path(__file__).parent / "loop_sources" / "bottlenecks.c"
QUIET = 0.6


def block_of(code, folder):
    if not isinstance(code, Compiled):
        return rb.assemble(code, syntax="intel")[0]
    library = Path(folder, f"{code.flags}.so")
    if not library.exists():
        subprocess.run(["gcc", *code.flags.split(), "-shared", "-fPIC", SOURCE, "-o", library], check=True)
    return rb.read_blocks(library, symbol=code.function)[0]


def peer_is_right(command, block, expected):
    """The peer names ports, and not kinds of unit, so any port counts as the right one."""
    report = predict([*command, "-bottleneck-analysis"], as_regions([block.hex]))
    shares = [
        float(found[1]) if (found := re.search(rf"{cause}:?\s*\[ *([\d.]+)%", report)) else 0
        for cause in ("Resource Pressure", "Data Dependencies")
    ]
    if max(shares) < 10:
        return expected == "front_end"
    if expected == "latency":
        return shares[1] >= shares[0]
    return expected != "front_end" and shares[0] >= shares[1]


def known_bottlenecks():
    if not shutil.which("gcc") or "avx2" not in Path("/proc/cpuinfo").read_text().split():
        raise SkipNotImplemented("the cases need gcc and AVX2")
    command, cases = llvm_mca(newest=True), (FIRST_SET + SECOND_SET)[:: 12 if QUICK else 1]
    rb.explain("90")  # This loads the code.
    answers, peers, seconds, shares = [], [], [], []
    with tempfile.TemporaryDirectory() as folder:
        for expected, code in cases:
            block, before, start = block_of(code, folder), clean_share(), time.perf_counter()
            found = rb.explain(block)
            seconds.append(time.perf_counter() - start)
            shares.append((before + clean_share()) / 2)
            answers.append(found.bottleneck)
            peers.append(peer_is_right(command, block, expected))
            if found.bottleneck != expected:
                alone = {kind.value: cycles for kind, cycles in found.cycles_alone.items()}
                print(
                    expected,
                    code,
                    found.bottleneck,
                    found.timing.cycles,
                    alone,
                    found.advice,
                    file=sys.stderr,
                )
    right = [answer == expected for answer, (expected, _) in zip(answers, cases, strict=True)]
    quiet = [own for own, clean in zip(seconds, shares, strict=True) if clean > QUIET]
    return {
        "right": share(right),
        "right_in_second_set": share(ok for ok, case in zip(right, cases, strict=True) if case in SECOND_SET),
        "wrong": share(not ok and answer != "unknown" for ok, answer in zip(right, answers, strict=True)),
        "over_peer": sum(right) / max(sum(peers), 1),
        "quiet_seconds": statistics.median(quiet) if quiet else None,
        "seconds": statistics.median(seconds),
        "clean_share": statistics.mean(shares),
    }


class KnownBottlenecks:
    timeout = 900

    def setup_cache(self):
        return measured(known_bottlenecks)

    track_right = figure("right", SHARE, "0.95")
    track_right_in_second_set = figure("right_in_second_set", SHARE)
    track_wrong_and_not_unknown = figure("wrong", lower_is_better("share", floor=0.02))
    track_over_llvm_mca = figure("over_peer", higher_is_better("times the peer's right answers"), "1")
    track_median_when_quiet = figure("quiet_seconds", lower_is_better("seconds"), "0.2")
    track_context_median = figure("seconds", context("seconds"))
    track_context_clean_share = figure("clean_share", context("share"))
