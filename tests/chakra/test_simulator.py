"""The check against ASTRA-sim's verdicts.

simulator_verdicts.json holds what ASTRA-sim 518bd51 (analytical, congestion-unaware) did with the random
workloads below. If ASTRA_SIM names such a program, more tests run it; `python test_simulator.py` records
anew.
"""

import hashlib
import json
import os
import random
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import roofbench as rb
from roofbench.chakra import TraceBuilder
from roofbench.chakra._builder import make_attribute
from roofbench.chakra._generate import EXAMPLE_NAMES
from roofbench.chakra._simulator import write_bundle

VERDICTS = Path(__file__).with_name("simulator_verdicts.json")
SEEDS = range(400)
ROOFLINE = {"roofline-enabled": 1, "peak-perf": 900, "local-mem-bw": 1600}
KINDS = ["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast"]

needs_simulator = pytest.mark.skipif("ASTRA_SIM" not in os.environ, reason="ASTRA_SIM names no simulator")


def write_workload(seed, folder):
    """Ranks take part in common events, with a few of the mistakes that people make. Returns the prefix."""
    chance = random.Random(seed).random  # No other method is promised to stay as it is.

    def pick(*choices):
        return choices[int(chance() * len(choices))]

    ranks = range(pick(2, 3, 4, 4, 6, 8))
    groups = {
        number: [rank for rank in ranks if chance() < 0.7] or [0] for number in range(1, pick(1, 2, 3, 4))
    }
    events = []
    for _ in range(pick(1, 2, 4, 6, 9)):
        size = pick(0, 3, 5, 7, 64, 1001, 1024, 4096, 65536, 65536, 65539, 1 << 20, 1 << 20)
        if chance() < 0.7:
            group = pick(0, *groups)
            events.append((groups.get(group, ranks), pick(*KINDS), size, group))
        else:
            sender = pick(*ranks)
            events.append(
                ([sender, pick(*(rank for rank in ranks if rank != sender))], "message", size, pick(0, 1))
            )
    for rank in ranks:
        own = [event for event in events if rank in event[0] and chance() > 0.01]
        if chance() < 0.1:
            own.sort(key=lambda _: chance())
        builder, ids = TraceBuilder(rank=rank), []
        for members, kind, size, label in [((), "compute", 0, 0), *own]:
            after = ids[-1:] if chance() < 0.9 else [pick(*ids)] if ids else []
            if kind == "compute" or chance() < 0.3:
                after = [
                    builder.compute(
                        num_ops=pick(1, 10**9, 10**11), tensor_size=4000, after=after, cpu=chance() < 0.1
                    )
                ]
                ids += after
            if kind in KINDS:
                ids.append(builder.collective(kind, size, group=label or None, after=after))
            elif kind == "message":
                add = builder.send if rank == members[0] else builder.receive
                ids.append(add(sum(members) - rank, size, tag=label, after=after))
        Path(folder, f"w.{rank}.et").write_bytes(builder.build().to_bytes())
    if groups:
        Path(folder, "w.json").write_text(json.dumps(groups))
    return Path(folder, "w")


def digest(prefix):
    files = sorted(prefix.parent.glob("w.*.et"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def simulate(prefix):
    """Runs a bundle. Returns each rank's finish in nanoseconds, or None if any has none."""
    try:
        command = ["sh", "-c", 'ulimit -v 2000000 && exec sh "$0"', f"{prefix}.run.sh"]
        run = subprocess.run(command, capture_output=True, text=True, timeout=3, check=False)
    except subprocess.TimeoutExpired:
        return None
    times = [int(time) for time in re.findall(r"finished, (\d+) cycles", run.stdout)]
    return (
        times
        if not run.returncode and len(times) == len(list(prefix.parent.glob(f"{prefix.name}.*.et")))
        else None
    )


def finishes(prefix):
    ranks = len(list(prefix.parent.glob("w.*.et")))
    write_bundle(prefix, ranks, ROOFLINE, has_groups=prefix.with_suffix(".json").exists())
    return simulate(prefix) is not None


def agrees(result, does_finish):
    """A stall at only some speeds of the network, or a message that may end last, can go either way."""
    is_open = any("at some network speeds" in finding.message for finding in result.warnings)
    is_open |= "ends-on-message" in result.counts
    return result.ok == does_finish or (result.ok and is_open)


def test_recorded_verdicts(tmp_path):
    verdicts, wrong = json.loads(VERDICTS.read_text()), []
    for seed, (recorded, does_finish) in enumerate(verdicts.items()):
        (folder := tmp_path / str(seed)).mkdir()
        prefix = write_workload(seed, folder)
        assert digest(prefix) == recorded, "the workloads have changed, so record the verdicts again"
        if not agrees(rb.chakra.check(prefix, roofline=True), does_finish):
            wrong.append(seed)
    assert wrong == []
    assert 100 < sum(verdicts.values()) < len(verdicts) - 100


# The errors of each workload. The simulator finishes only those that have none.
FAULTS = {
    "subgroup-then-all": {"stream-counter"},
    "subgroup-then-named-all": set(),
    "group-of-one": {"group-of-one"},
    "no-dimension": {"no-dimension"},
    "tiny-all-gather": {"tiny-all-gather"},
    "empty-rank": {"empty"},
    "late-group-metadata": {"late-group"},
    "repeated-attribute": {"unsupported-collective"},
    "cpu-node": set(),
    "unmatched-send": set(),
}


@pytest.mark.parametrize("name", FAULTS)
def test_known_faults(corpus, tmp_path, name):
    prefix = corpus / "faults/traces" / name / "w"
    result = rb.chakra.check(prefix, roofline=True)
    assert {finding.code for finding in result.errors} == FAULTS[name]
    assert any("no statistics" in note for note in result.notes) == (
        name in ("cpu-node", "late-group-metadata")
    )
    fixed = rb.chakra.fix(prefix, tmp_path, roofline=True)
    assert fixed.remaining.ok
    assert "ASTRA_SIM" not in os.environ or finishes(fixed.prefix)


def test_a_replay_without_durations_is_pointed_out(cli, corpus):
    assert (
        "have no durations" in cli("trace", "check", corpus / "chakra/pytorch/gpt2-host-only.0.et.gz").stdout
    )


def two_ranks(folder, **attributes):
    for rank in range(2):
        builder = TraceBuilder()
        builder.collective("all_reduce", 64)
        trace = builder.build()
        node = trace[0]
        for name, (kind, value) in attributes.items():
            node.attr.append(make_attribute(name, kind, value))
        rb.chakra.Trace.from_nodes([node]).write(folder / f"w.{rank}.et")
    return folder / "w"


@pytest.mark.parametrize(
    ("attributes", "errors", "warnings"),
    [
        ({"involved_dim": ("bool_list", [])}, ["no-dimension"] * 2, []),
        ({"comm_priority": ("int32", -1)}, [], ["bad-value"] * 2),
        ({"comm_type": ("int64", 2)}, [], ["repeated-attribute"] * 2),
    ],
)
def test_odd_attributes(tmp_path, attributes, errors, warnings):
    prefix = two_ranks(tmp_path, **attributes)
    result = rb.chakra.check(prefix)
    assert [[finding.code for finding in part] for part in (result.errors, result.warnings)] == [
        errors,
        warnings,
    ]
    fixed = rb.chakra.fix(prefix, tmp_path / "fixed")
    assert fixed.remaining.ok
    assert "ASTRA_SIM" not in os.environ or (finishes(prefix), finishes(fixed.prefix)) == (not errors, True)


def test_a_bundle_names_its_own_files(tmp_path):
    program = tmp_path / "simulator"
    program.write_text('#!/bin/sh\nfor each; do ls -d -- "${each#*=}"* || exit; done\n')
    program.chmod(0o755)
    (tmp_path / "in").mkdir()
    write_workload(1, tmp_path / "in")
    for file in (tmp_path / "in").iterdir():
        file.rename(file.with_name(f"it's $HOME{file.name[1:]}"))
    result = rb.chakra.retime(tmp_path / "in", "h100-sxm", tmp_path / "out", precision="bf16")
    environment = os.environ | {"ASTRA_SIM": "./simulator"}
    listed = subprocess.check_output(["sh", result.run_script], env=environment, cwd=tmp_path, text=True)
    assert set(listed.splitlines()) == {file.name for file in (tmp_path / "out").iterdir()}
    assert json.loads(result.system_file.read_text())["all-reduce-implementation"] == ["ring"]


def test_the_bound_leaves_out_recorded_communication(tmp_path):
    builder = TraceBuilder()
    first, _ = (builder.compute(num_ops=10**9, tensor_size=1) for _ in range(2))
    builder.collective("all_reduce", 64, after=first, duration_micros=10**6)
    for rank in range(2):
        builder.write(tmp_path / f"w.{rank}.et")
    result = rb.chakra.retime(
        tmp_path / "w", rb.RooflineModel("m", {"fp32": 1e12}, {"dram": 1e9}), tmp_path / "out"
    )
    assert result.ranks[0].critical_path_seconds_after == pytest.approx(1.001)
    assert (
        result.finish_lower_bound_seconds == result.ranks[0].finish_lower_bound_seconds == pytest.approx(2e-3)
    )


def test_no_retimed_rank_starts_with_a_node_of_no_time(tmp_path):
    builder = TraceBuilder()
    builder.compute(num_ops=1, tensor_size=1)
    for rank in range(2):
        builder.write(tmp_path / f"w.{rank}.et")
    assert "under 1 ns" in rb.chakra.check(tmp_path / "w", roofline=True).notes[0]
    result = rb.chakra.retime(tmp_path / "w", "h100-sxm", tmp_path / "out", precision="bf16")
    assert not rb.chakra.check(result.prefix, roofline=True).notes
    assert "ASTRA_SIM" not in os.environ or simulate(result.prefix) == [1, 1]


@needs_simulator
@pytest.mark.parametrize("dialect", ["classic", "current"])
def test_generated_bundles_run(tmp_path, dialect):
    prefixes = rb.chakra.generate(tmp_path / "empty folder", EXAMPLE_NAMES, dialect=dialect, num_npus=6)
    bundles = [prefix for prefix in prefixes.values() if Path(f"{prefix}.run.sh").exists()]
    assert len(bundles) == 12
    assert all(map(simulate, bundles))


@needs_simulator
@pytest.mark.parametrize("seed", range(60))
def test_retimed_bundles_run_no_sooner_than_their_bound(tmp_path, seed):
    result = rb.chakra.retime(write_workload(seed, tmp_path), "t4", tmp_path / "out", precision="fp16")
    times = simulate(result.prefix)
    assert agrees(rb.chakra.check(result.prefix, roofline=True), times is not None)
    assert any("will not finish" in note for note in result.notes) <= (times is None)
    # The simulator cuts each node's time to whole nanoseconds.
    assert times is None or max(times) + 20 >= 1e9 * result.finish_lower_bound_seconds


if __name__ == "__main__":
    found = {}
    for seed in SEEDS:
        with TemporaryDirectory() as folder:
            prefix = write_workload(seed, folder)
            found[digest(prefix)] = finishes(prefix)
    VERDICTS.write_text(json.dumps(found, indent=0) + "\n")
