"""`roofbench run` on whichever of some real programs are installed, against plain runs and callgrind."""

import random
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import polars as pl
from asv_runner.benchmarks.mark import SkipNotImplemented

from roofbench._code.linked.module import Module

from .common import QUICK
from .judging import SHARE, context, lower_is_better
from .programs import SOURCE
from .timing_suites import figure, measured, share

ROOFBENCH = [Path(sysconfig.get_path("scripts"), "roofbench"), "run"]
LAPACK = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "", "lapack")
# callgrind runs these: they have one thread, and do not choose their own code by AVX-512.
SIMULATED = ("xz", "bzip2", "sqlite3")
LEAST_COMPARED_INSTRUCTIONS = 1e6

JAVA = """
public class Sieve { public static void main(String[] words) { long found = 0;
  for (int round = 0; round < 60; round++) { boolean[] out = new boolean[5000000];
    for (int n = 2; n < out.length; n++) if (!out[n]) { found++;
      for (int k = 2 * n; k < out.length; k += n) out[k] = true; } }
  System.out.println(found); } }
"""
CPP = "".join(f"#include <{name}>\n" for name in ("regex", "future", "map", "random", "iostream")) + (
    'int matches(std::string text) { return std::regex_match(text, std::regex("a+b*")); }\n'
)
QUERY = """
with recursive n(i) as (select 1 union all select i + 1 from n where i < 1500000)
select count(distinct i * 7919 % 100003), sum(i * 0.5) from n;
"""
SCRIPT = (
    "import json; print(sum(len(json.dumps({str(k): k * k for k in range(i % 50)})) for i in range(200000)))"
)


class Case(NamedTuple):
    command: list
    is_native: bool = True
    stdin: Path | None = None
    varying: bytes | None = None
    """Matches what differs between any two runs, such as times."""


def cases(folder):
    generator = random.Random(0)
    vocabulary = ["".join(generator.choices("etaoinshrdlu", k=generator.randint(2, 9))) for _ in range(5000)]
    text = folder / "text"
    text.write_text(" ".join(generator.choices(vocabulary, k=200_000 if QUICK else 1_000_000)))
    (folder / "Sieve.java").write_text(JAVA)
    (folder / "regex.cpp").write_text(CPP + SOURCE.read_text())
    functions = (f"func f{n}(a,b int)int{{if a>b{{return a*{n}}};return b}}\n" for n in range(60_000))
    (folder / "many.go").write_text("package many\n" + "".join(functions))
    video = ["-f", "lavfi", "-i", "testsrc2=size=1280x720:duration=8", "-c:v", "mpeg4", "-threads", "1"]
    found = {
        "xz": Case(["xz", "-T1", "-c", text]),
        "bzip2": Case(["bzip2", "-c", *[text] * 3]),
        "zstd": Case(["zstd", "-19", "-T2", "-c", text]),
        "ffmpeg": Case(["ffmpeg", "-v", "error", *video, "-f", "md5", "-"]),
        "OpenMP": Case(
            ["gm", "convert", "-size", "2500x2500", "gradient:red-blue", "-gaussian", "0x4", "ppm:-"]
        ),
        "Fortran": Case([LAPACK / "xlintstd"], stdin=LAPACK / "dtest.in", varying=rb"Total time.*"),
        "g++": Case(["g++", "-O2", "-S", "-o", "-", folder / "regex.cpp"]),
        "sqlite3": Case(["sqlite3", ":memory:", QUERY]),
        "python": Case([sys.executable, "-c", SCRIPT]),
        "Go": Case(["gofmt", folder / "many.go"], is_native=False),
        "Java": Case(["java", folder / "Sieve.java"], is_native=False),
    }
    return {name: case for name, case in found.items() if shutil.which(case.command[0])}


def outcome(case, *before):
    """The exit status and output, and the seconds."""
    start = time.perf_counter()
    with (case.stdin or Path("/dev/null")).open("rb") as stdin:
        done = subprocess.run([*before, *case.command], stdin=stdin, capture_output=True, check=False)
    output = re.sub(case.varying, b"", done.stdout) if case.varying else done.stdout
    return (done.returncode, output), time.perf_counter() - start


def share_with_counts(rows):
    user = rows.filter(pl.col("kind") != "kernel")
    return user.filter(pl.col("instructions").is_not_null())["seconds"].sum() / user["seconds"].sum()


def simulated_instructions(case, folder):
    """callgrind's count at each address of each file."""
    path = folder / "callgrind.out"
    options = [
        "--dump-instr=yes",
        "--dump-line=no",
        "--compress-pos=no",
        "--compress-strings=no",
        "--skip-plt=no",
    ]
    outcome(case, "valgrind", "--tool=callgrind", *options, f"--callgrind-out-file={path}")
    counts, file, is_inclusive = Counter(), None, False
    for line in path.read_text().splitlines():
        if line.startswith("ob="):
            file = line[3:]
        elif line.startswith("0x") and not is_inclusive:
            address, count = line.split()
            counts[file, int(address, 16)] += int(count)
        is_inclusive = line.startswith("calls=")
    return counts


def errors_against_callgrind(case, rows, folder):
    """The C library is left out, since it picks other routines under valgrind."""
    simulated = simulated_instructions(case, folder)
    counted = rows.filter(pl.col("instructions").is_not_null() & ~pl.col("module").str.contains("/libc.so"))
    for (path,), own in counted.group_by("module"):
        with ExitStack() as files:
            module, ours, theirs = Module(Path(path), files), Counter(), Counter()
            for address, count in own.select("address", "instructions").iter_rows():
                ours[module.function_at(int(address, 16))] += count
            for (file, address), count in simulated.items():
                if file == path:
                    theirs[module.function_at(address)] += count
        for function, count in ours.items():
            if max(count, theirs[function]) >= LEAST_COMPARED_INSTRUCTIONS:
                yield abs(count / max(theirs[function], 1) - 1), f"{path}+{function.start:#x}"


def real_programs(only=None):
    same, coverage, errors = [], {1: [], 2: []}, []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        chosen = {name: case for name, case in cases(folder).items() if not only or name in only}
        if not chosen:
            raise SkipNotImplemented("none of the programs is installed")
        for name, case in list(chosen.items())[: 1 if QUICK else None]:
            expected, plain_seconds = outcome(case)
            for passes in (1, 2):
                table = folder / "profile.parquet"
                found, seconds = outcome(case, *ROOFBENCH, "--passes", str(passes), "-o", table, "--")
                rows = pl.read_parquet(table)
                same.append(found == expected and not expected[0])
                coverage[passes] += [share_with_counts(rows)] * case.is_native
                figures = f"{share_with_counts(rows):.1%} counted, {seconds:.1f} s for {plain_seconds:.1f}"
                print(
                    f"{name}, {passes}: same {same[-1]}, {figures}, CPU {rows['seconds'].sum():.1f}",
                    file=sys.stderr,
                )
            if name in SIMULATED and shutil.which("valgrind") and not QUICK:
                own = sorted(errors_against_callgrind(case, rows, folder))
                errors += [error for error, _ in own]
                print(f"{name}: the worst of {len(own)} functions are {own[-3:]}", file=sys.stderr)
    return {
        "programs": len(same) // 2,
        "same": share(same),
        "least_counted_in_one_run": min(coverage[1], default=None),
        "least_counted_in_two": min(coverage[2], default=None),
        "worst_against_callgrind": max(errors, default=None),
    }


class RealPrograms:
    timeout = 1800

    def setup_cache(self):
        return measured(real_programs)

    track_same_output_and_status = figure("same", SHARE, "1")
    track_least_counted_in_one_run = figure("least_counted_in_one_run", SHARE, "0.9")
    track_least_counted_in_two = figure("least_counted_in_two", SHARE, "0.9")
    track_worst_against_callgrind = figure(
        "worst_against_callgrind", lower_is_better("relative error", floor=1e-4), "0.01"
    )
    track_context_programs = figure("programs", context("programs"), "8")
