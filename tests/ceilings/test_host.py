"""Real measurements, cut short and held to no speed, and the cache around a stand-in."""

import json
import os
import pickle
import platform
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import roofbench as rb
from roofbench._host import topology
from roofbench._host.ceilings import cache, measure, plan, trials
from roofbench._native import core

pytestmark = pytest.mark.skipif(not core.ceiling_kernels(), reason="ceilings need Linux on x86-64 or AArch64")


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(trials, "MIN_SECONDS", 0)
    monkeypatch.setattr(trials, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(plan, "_LEAST_MEMORY_BYTES", 0)
    monkeypatch.setattr(plan, "cache_bytes", lambda _: 1 << 20)


class StandIn:
    """Each measurement has a higher FP64 peak than the last."""

    def __init__(self):
        self.count, self.shared = 0, False

    def __call__(self, team, progress, *, only_missing):
        self.count += 1
        time.sleep(0.01)
        facts = {"shared_ceilings": ["l1"] * self.shared, "warnings": ["a shared core"] * self.shared}
        return rb.RooflineModel(
            f"{len(team.cpus)} threads", {"fp64": self.count}, {"dram": 1}, metadata=facts
        )


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(cache, "measure_topology", StandIn())
    return cache.measure_topology


def peak(name="host", **options):
    return rb.load_model(name, **options).peak_compute["fp64"]


@pytest.mark.filterwarnings("ignore::roofbench.MeasurementWarning")
@pytest.mark.parametrize(("threads", "cap"), [(None, ""), (1, "avx2"), (1, "scalar")])
def test_a_measurement_is_a_whole_model(brief, cache_folder, monkeypatch, threads, cap):
    monkeypatch.setenv("ROOFBENCH_ISA", cap)
    allowed = os.sched_getaffinity(0)
    model = rb.measure_host(threads)
    facts = model.metadata
    assert os.sched_getaffinity(0) == allowed
    assert facts["cpus"] == topology.choose_cpus(threads)
    allowed_isas = {"": ("sse2", "avx2", "avx512"), "avx2": ("sse2", "avx2"), "scalar": ("sse2",)}[cap]
    assert facts["isa"] in (("neon",) if platform.machine() == "aarch64" else allowed_isas)
    assert {"fp64", "fp32", "fp64_scalar", "fp32_scalar"} <= set(model.peak_compute)
    assert ("fp64_no_fma" in model.peak_compute) == (facts["isa"] != "sse2")
    levels = [f"l{level}" for level in topology.read_topology(facts["cpus"]).caches]
    assert list(model.peak_bandwidth) == [*levels, "dram"]
    assert list(model.peak_read_bandwidth) == [*levels, "dram"]
    reads = {f"{level}_read" for level in model.peak_read_bandwidth}
    assert set(facts["ceilings"]) == {*model.peak_compute, *model.peak_bandwidth, *reads}
    assert all(rate <= model.peak_bandwidth[level] for level, rate in model.peak_read_bandwidth.items())
    assert model.peak_compute["fp64"] == max(
        peak for label, peak in model.peak_compute.items() if label.startswith("fp64")
    )
    # Load can only lower a figure. These bounds are past any core's, and catch a wrong unit or count.
    assert 0 < facts["clock_hertz"] < 8e9
    assert model.peak_compute["fp64"] < 48 * 8e9 * facts["cores"]
    assert pickle.loads(pickle.dumps(model)) == model
    assert not cache_folder.exists()


@pytest.mark.parametrize(
    ("flag", "pattern"),
    [
        *[("avx512_bf16", "bf16_dot"), ("avx512_vnni", "int8_dot"), ("avx512_fp16", "fp16_fma")],
        *[("bf16", "bf16_mmla"), ("asimddp", "int8_dot"), ("i8mm", "int8_mmla"), ("asimdhp", "fp16_fma")],
    ],
)
def test_what_linux_lists_has_a_kernel(monkeypatch, flag, pattern):
    monkeypatch.delenv("ROOFBENCH_ISA", raising=False)
    if flag not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this processor lacks {flag}")
    assert pattern in {name for name, _, _ in core.ceiling_kernels()}


def test_the_command_writes_both_formats(brief, cli, tmp_path):
    outcome = cli(
        "measure", "--threads", 1, "--json", "-o", tmp_path / "m.json", "--ert", tmp_path / "e.json"
    )
    model, from_ert = rb.load_model(tmp_path / "m.json"), rb.load_model(tmp_path / "e.json")
    assert outcome.status == 0
    assert json.loads(outcome.stdout)["peak_compute"] == model.peak_compute
    assert outcome.stderr == "".join(f"warning: {text}\n" for text in model.metadata["warnings"])
    assert from_ert.peak_compute == pytest.approx(model.peak_compute)
    assert from_ert.peak_bandwidth == pytest.approx(model.peak_bandwidth)
    assert from_ert.peak_read_bandwidth == model.peak_read_bandwidth
    assert from_ert.target == model.target


def test_a_full_disk_does_not_lose_the_figures(brief, cli):
    outcome = cli("measure", "--threads", 1, "-o", "/dev/full")
    assert outcome.status == 1
    assert all(text in outcome.stdout for text in ("1 thread\n", "fp32_scalar", "FLOP/s", "dram", "GHz"))
    assert "cannot write" in outcome.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["measure", "--threads", 0], 2, "--threads"),
        (["measure", "--threads", 10**6], 1, "this process may use"),
        (["measure", "-o", "a.json", "--ert", "./a.json"], 1, "would replace the output a.json"),
        (["models", "host-0"], 1, "from 1 to"),
    ],
)
def test_bad_options(cli, arguments, status, message):
    outcome = cli(*arguments)
    assert (outcome.status, message in outcome.stderr) == (status, True)


def test_ctrl_c_stops_a_measurement_and_frees_its_memory(brief, monkeypatch):
    monkeypatch.setattr(trials, "MIN_SECONDS", 1e6)
    teams, run_trial = [], measure._run_trial

    def interrupted(team, *arguments):
        teams.append(team)
        signal.raise_signal(signal.SIGINT)
        return run_trial(team, *arguments)

    monkeypatch.setattr(measure, "_run_trial", interrupted)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            rb.load_model("host-1")
    finally:
        signal.signal(signal.SIGINT, previous)
    with pytest.raises(ValueError, match="closed"):
        teams[0].touch(0)


def test_a_host_is_measured_once_until_refreshed(stand_in):
    assert [peak(), peak("HOST"), peak(refresh=True), peak()] == [1, 1, 2, 2]
    assert rb.load_model("host-1").target == "1 threads"


def test_another_machine_has_its_own_entry(stand_in, monkeypatch):
    assert peak() == 1
    for count, (owner, name) in enumerate(
        [(cache.platform, "node"), (cache, "cpu_name"), (cache, "kernel_isa")]
    ):
        monkeypatch.setattr(owner, name, lambda *_: "another")
        assert peak() == count + 2


def test_a_shared_core_warns_and_replaces_nothing(stand_in):
    assert peak() == 1
    stand_in.shared = True
    with pytest.warns(rb.MeasurementWarning, match="a shared core") as caught:
        assert peak(refresh=True) == 2
    assert caught[0].filename == __file__
    assert peak() == 1


def test_the_first_releases_entry_is_not_served(stand_in, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(cache, "_METHOD_VERSION", 1)
        assert peak() == 1
    assert peak() == 2


@pytest.mark.parametrize("content", ["", "[]", '{"format": "roofbench.model", "version": 9}'])
def test_a_damaged_entry_is_measured_again(stand_in, cache_folder, content):
    peak()
    next(cache_folder.glob("*.json")).write_text(content)
    assert [peak(), peak()] == [2, 2]


def test_a_cache_that_cannot_be_written_only_warns(stand_in, cache_folder):
    cache_folder.write_text("a file")
    with pytest.warns(rb.MeasurementWarning, match="ROOFBENCH_CACHE_DIR"):
        assert peak() == 1


def test_the_default_folder(stand_in, tmp_path, monkeypatch):
    monkeypatch.delenv("ROOFBENCH_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    peak("host-1")
    assert len(list(tmp_path.glob("roofbench/host-1-*.json"))) == 1


def test_callers_that_start_together_share_one_measurement(stand_in):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(peak, ["host"] * 4)) == [1] * 4


def test_a_file_named_host_needs_a_path(stand_in, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rb.RooflineModel("file", {"fp64": 99}, {"dram": 1}).save("host")
    assert [peak("host"), peak("./host"), peak(Path("host"))] == [1, 99, 99]


def test_commands_take_host_and_refresh(stand_in, cli, tmp_path):
    (tmp_path / "s.csv").write_text("arithmetic_intensity,achieved_throughput\n1,0.5\n")
    classify = ("classify", tmp_path / "s.csv", "--model", "host")
    counts = []
    for command in ("models", "host"), classify, ("plot", "host", "-o", tmp_path / "p.svg"):
        for options in [], ["--refresh"]:
            assert cli(*command, *options).status == 0
            counts.append(stand_in.count)
    assert counts == [1, 2, 2, 3, 3, 4]
