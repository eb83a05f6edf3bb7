"""The files and the command with which ASTRA-sim's analytical back end runs a workload."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from roofbench._base.documents import json_text
from roofbench._base.files import atomic_output

DATASET_SPLITS = 4
"""How many chunks a collective is cut into. ASTRA-sim's examples use this number too."""

_COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all")
_SYSTEM = {
    "scheduling-policy": "LIFO",
    "endpoint-delay": 10,
    "active-chunks-per-dimension": 1,
    "preferred-dataset-splits": DATASET_SPLITS,
    **{f"{collective}-implementation": ["ring"] for collective in _COLLECTIVES},
    "collective-optimization": "localBWAware",
}
_MEMORY = {"memory-type": "PER_NPU_MEMORY_EXPANSION", "remote-mem-latency": 100, "remote-mem-bw": 64}
_NETWORK = """\
# This is a stand-in for your network. Each list has an entry for each dimension.
topology: [{topologies}]
npus_count: [{counts}]
bandwidth: [{bandwidths}]  # GB/s
latency: [{latencies}]  # ns
"""
_SCRIPT = """\
#!/bin/sh
# Runs this workload. ASTRA_SIM names the program of ASTRA-sim's analytical back end, unless it is on PATH.
program=$(command -v "${{ASTRA_SIM:-AstraSim_Analytical_Congestion_Unaware}}") ||
    {{ echo "set ASTRA_SIM to the path of ASTRA-sim's analytical program" >&2; exit 127; }}
case $program in /*) ;; *) program=$PWD/$program ;; esac
cd -- "$(dirname -- "$0")" || exit
exec "$program" \\
    {arguments} "$@"
"""


def run_script(prefix: Path) -> Path:
    return Path(f"{prefix}.run.sh")


def _dimensions(rank_count: int, wanted: int) -> list[int]:
    """As many rings as are wanted, or as `rank_count` has factors. The simulator refuses a ring of one."""
    counts = [rank_count]
    while len(counts) < wanted and (
        factor := next((n for n in range(2, counts[-1]) if not counts[-1] % n), 0)
    ):
        counts[-1:] = factor, counts[-1] // factor
    return counts


def write_bundle(prefix: Path, rank_count: int, system: Mapping[str, object], *, has_groups: bool) -> None:
    """Writes the files that go beside `<prefix>.<rank>.et`. `system` holds keys that replace the
    usual ones."""
    algorithms = system.get("all-reduce-implementation")
    counts = _dimensions(rank_count, len(algorithms) if isinstance(algorithms, list) else 1)
    usual = _SYSTEM | {f"{collective}-implementation": ["ring"] * len(counts) for collective in _COLLECTIVES}
    network = _NETWORK.format(
        topologies=", ".join(["Ring"] * len(counts)),
        counts=", ".join(map(str, counts)),
        bandwidths=", ".join(["50.0"] * len(counts)),
        latencies=", ".join(["500.0"] * len(counts)),
    )
    files = {
        "system": (".system.json", json_text(usual | dict(system))),
        "network": (".network.yml", network),
        "remote-memory": (".memory.json", json_text(_MEMORY)),
    }
    suffixes = {"workload": "", **{role: suffix for role, (suffix, _) in files.items()}}
    arguments = [
        f"--{role}-configuration={shlex.quote(prefix.name + suffix)}" for role, suffix in suffixes.items()
    ]
    if has_groups:
        # The simulator ignores a file of groups whose path holds the word "empty".
        source = "/dev/stdin < " * ("empty" in prefix.name) + shlex.quote(f"{prefix.name}.json")
        arguments.append(f"--comm-group-configuration={source}")
    script = _SCRIPT.format(arguments=" \\\n    ".join(arguments))
    for path, text in (
        *((Path(f"{prefix}{suffix}"), text) for suffix, text in files.values()),
        (run_script(prefix), script),
    ):
        with atomic_output(path) as scratch:
            scratch.write_text(text, encoding="utf-8", errors="surrogateescape", newline="\n")
