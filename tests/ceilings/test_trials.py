"""Whole measurements of made-up cores, on a made-up clock."""

import time
from collections import Counter
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest

import roofbench as rb
from roofbench._blocks.placement import CoreRoof
from roofbench._blocks.rows import to_row
from roofbench._host.arm_designs import Design
from roofbench._host.ceilings import cache, measure
from roofbench._host.ceilings.estimate import SLICE
from roofbench._host.ceilings.trials import MIN_SECONDS, PATIENCE_SECONDS, run_trials
from roofbench._host.topology import Cache, Topology

HERTZ, TRIAL_SECONDS = 3e9, 0.01
ONE_CORE = Topology((0,), ((0,),), (False,), {1: (Cache(32 << 10, (0,)),), 2: (Cache(8 << 20, (0,)),)})
LOADED_SHARES = {
    **dict.fromkeys(["load", "load_4_streams", "ports_3_0"], 1.0),
    **dict.fromkeys(["copy", "update", "update_4_streams", "streaming_copy"], 0.5),
    **dict.fromkeys(["accumulate", "ports_2_1"], 2 / 3),
    "streaming_store": 0.0,
}


class Machine:
    """`behaviour(unit, kernel, seconds)` gives a thread's rate, its clean slices and perhaps its clock."""

    def __init__(self, monkeypatch):
        self.trials, self.topology, self.free_memory = [], ONE_CORE, 1e10
        self.widths, self.mixes, self.more_kernels = (256,), ("fma", "1fma_1add", "no_fma"), []
        self.behaviour = lambda *_: (1, True)
        native = mock.Mock(ceiling_kernels=self._kernels, CeilingTeam=mock.MagicMock())
        monkeypatch.setattr(measure, "core", native)
        monkeypatch.setattr(measure, "_run_trial", self._run_trial)
        monkeypatch.setattr(measure, "run_trials", partial(run_trials, clock=lambda: self.seconds))
        monkeypatch.setattr(measure, "free_memory", lambda: self.free_memory)
        for module in measure, cache:
            monkeypatch.setattr(module, "kernel_isa", lambda: "made up")
            monkeypatch.setattr(module, "cpu_name", lambda *_: "made up")
        monkeypatch.setattr(cache, "host_topology", lambda _: self.topology)

    @property
    def seconds(self):
        return len(self.trials) * TRIAL_SECONDS

    def measure(self, behaviour=None):
        self.behaviour = behaviour or self.behaviour
        return measure.measure_topology(self.topology)

    def _kernels(self):
        sizes = [(scalar, bits) for scalar in (64, 32) for bits in (scalar, *self.widths)]
        return [
            *((f"fp{scalar}_{mix}", bits, 0.0) for scalar, bits in sizes for mix in self.mixes),
            *((pattern, bits, share) for bits in self.widths for pattern, share in LOADED_SHARES.items()),
            *((pattern, bits, 0.0) for pattern, bits in self.more_kernels),
        ]

    def _run_trial(self, _team, unit, kernel):
        self.trials.append((unit.name, kernel.pattern, kernel.bits))
        rate, clean, hertz = (*self.behaviour(unit.name, kernel, self.seconds), HERTZ)[:3]
        made, seconds = np.zeros((len(unit.working_sets), 4), SLICE), unit.schedule.slice_seconds
        made["work"], made["clean"], made["hertz"] = rate * seconds, clean, hertz
        made["end"] = seconds * (rate > 0)
        return made


@pytest.fixture
def machine(monkeypatch):
    return Machine(monkeypatch)


def test_the_best_pattern_wins_and_gets_most_trials(machine):
    model = machine.measure(lambda unit, kernel, seconds: (3 if kernel.pattern == "accumulate" else 1, True))
    assert model.peak_bandwidth == pytest.approx({"l1": 3, "l2": 3, "dram": 3})
    assert model.metadata["ceilings"]["l1"]["kernel"] == "accumulate"
    trials = Counter(machine.trials)
    assert trials["l1", "accumulate", 256] > 2 * trials["l1", "load", 256]
    assert machine.seconds == pytest.approx(MIN_SECONDS, abs=0.1)
    assert model.metadata["warnings"] == []


def test_the_read_only_ceiling_is_the_most_that_any_pattern_loads(machine):
    rates = {
        ("l1", "load"): 4,
        ("l1", "accumulate"): 5,
        ("dram", "update"): 6,
        ("dram", "streaming_store"): 9,
    }
    model = machine.measure(lambda unit, kernel, seconds: (rates.get((unit, kernel.pattern), 1), True))
    assert model.peak_bandwidth == pytest.approx({"l1": 5, "l2": 1, "dram": 9})
    assert model.peak_read_bandwidth == pytest.approx({"l1": 4, "l2": 1, "dram": 3})


def zen_4(unit, kernel, seconds):
    """Its 512-bit instructions take two turns on 256-bit units, and it has adders beside its FMA units."""
    if unit == "arithmetic":
        precision, _, mix = kernel.pattern.partition("_")
        per_lane = {"fma": 4, "no_fma": 4, "1fma_1add": 5.6}[mix]
        return HERTZ * per_lane * min(kernel.bits, 256) / int(precision[2:]), True
    with_stores = {256: 96, 512: 76.5}[kernel.bits]
    return HERTZ * (with_stores if kernel.loaded_share == 2 / 3 else 64), True


FMA, ADD = "c4c28db8c7", "c4410d58d7"  # vfmadd231pd ymm0, ymm14, ymm15; vaddpd ymm10, ymm14, ymm15
TWO_LOADS, STORE = "c5fd1006c5fd104e20", "c5fd1117"


@pytest.mark.usefixtures("x86_host")
@pytest.mark.parametrize(
    ("code", "cycles"),
    [(TWO_LOADS + STORE, 1), (TWO_LOADS, 1), ((FMA + ADD) * 10, 120 / 22.4), (FMA * 10, 5)],
    ids=["two loads and a store", "two loads", "FMAs beside adds", "FMAs"],
)
def test_zen_4s_fastest_blocks_are_at_their_roofs(machine, code, cycles):
    pytest.importorskip("iced_x86", reason="the x86 decoder is installed only on x86-64 Linux")
    machine.widths = 256, 512
    timing = rb.BlockTiming(hex=code, status=rb.Status.OK, cycles=cycles, uncertainty=0)
    assert CoreRoof(machine.measure(zen_4)).place(to_row(timing))["efficiency"] == pytest.approx(1)


@pytest.mark.parametrize(("wide_per_cycle", "per_cycle"), [(16, 16), (20, 20)])
def test_narrower_vectors_win_where_they_run_at_a_higher_clock(machine, wide_per_cycle, per_cycle):
    def xeon_silver(unit, kernel, seconds):
        if kernel.bits == 512:
            return wide_per_cycle * 1.4e9, True, 1.4e9
        return kernel.bits / 16 * 2.1e9, True, 2.1e9

    machine.widths = 256, 512
    model = machine.measure(xeon_silver)
    assert model.peak_compute["fp64"] == model.peak_compute["fp64_fma"] == pytest.approx(16 * 2.1e9)
    assert model.metadata["ceilings"]["fp64"]["bits"] == 256
    # A block is timed in cycles, so its roof is the most that any width does in one.
    roof = CoreRoof(model)
    assert roof.compute["fp64"] / roof.hertz == pytest.approx(per_cycle)


def test_main_memorys_best_pattern_is_tried_at_narrower_widths(machine):
    rates = {("update", 512): 2, ("update", 256): 3, ("update", 128): 4}
    machine.widths = 128, 256, 512
    model = machine.measure(lambda unit, kernel, seconds: (rates.get(kernel[:2], 1), True))
    assert model.peak_bandwidth["dram"] == pytest.approx(4)
    assert ("dram", "streaming_store", 256) not in machine.trials


def test_narrow_precisions_and_matrix_units(machine):
    rates = {"bf16_dot": 2, "bf16_tile": 32, "int8_dot": 8}
    machine.more_kernels = [("bf16_dot", 512), ("bf16_tile", 8192), ("int8_dot", 512)]
    model = machine.measure(lambda unit, kernel, seconds: (rates.get(kernel.pattern, 1), True))
    narrow = {label: peak for label, peak in model.peak_compute.items() if label[:2] != "fp"}
    assert narrow == pytest.approx({"bf16": 32, "bf16_vector": 2, "int8": 8})
    assert rb.ErtReport.from_model(model).to_model().peak_compute == pytest.approx(model.peak_compute)


def test_without_fma_there_is_one_vector_roof(machine):
    machine.mixes = ("no_fma",)
    assert list(machine.measure().peak_compute) == ["fp64", "fp64_scalar", "fp32", "fp32_scalar"]


@pytest.mark.parametrize(
    ("midr", "per_cycle", "expected"),
    [
        (0x410FD083, 3.95, None),  # Cortex-A72
        (0x413FD0C1, 7.9, None),  # Neoverse N1
        (0x413FD0C1, 16, 8),
        (0x410FD4F1, 16.1, None),  # Neoverse V2
        (0x410FD4F1, 8, 16),
        (0x610F0000, 15.9, None),  # a guest on Apple silicon
        (0x610F0000, 12, 16),
    ],
)
def test_an_arm_cores_peak_is_held_against_its_pipes(machine, midr, per_cycle, expected):
    machine.topology = replace(ONE_CORE, design=Design.from_midr(midr))
    warnings = machine.measure(lambda *_: (per_cycle * HERTZ, True)).metadata["warnings"]
    assert [f"where {expected} are expected" in text for text in warnings] == [True] * bool(expected)


def test_no_lower_roof_stands_above_its_precision(machine):
    model = machine.measure(lambda unit, kernel, seconds: (5 if kernel.pattern == "fp64_no_fma" else 4, True))
    assert [model.peak_compute[label] for label in ("fp64", "fp64_fma", "fp32")] == pytest.approx([5, 4, 4])
    assert rb.ErtReport.from_model(model).to_model().peak_compute == pytest.approx(model.peak_compute)


@pytest.mark.parametrize(
    ("cores", "l3_mib", "words"), [(8, 16, "on 2 of 8 threads"), (1, 2, "is small beside")]
)
def test_a_last_cache_that_is_too_small_for_its_cores(machine, cores, l3_mib, words):
    cpus = tuple(range(cores))
    own = {level: tuple(Cache(size, (cpu,)) for cpu in cpus) for level, size in [(1, 1 << 15), (2, 1 << 21)]}
    caches = own | {3: (Cache(l3_mib << 20, cpus),)}
    machine.topology = Topology(cpus, tuple((cpu,) for cpu in cpus), (False,) * cores, caches)
    model = machine.measure()
    assert model.peak_bandwidth["l3"] == pytest.approx(cores)
    assert [words in text for text in model.metadata["warnings"]] == [True]


def test_it_waits_for_an_unshared_core(machine):
    model = machine.measure(
        lambda unit, kernel, seconds: (2, True) if seconds > MIN_SECONDS else (1.2, False)
    )
    rates = [*model.peak_compute.values(), *model.peak_bandwidth.values()]
    assert rates == pytest.approx([2] * len(rates))
    assert model.metadata["shared_ceilings"] == []


def test_it_does_not_wait_for_ever(machine):
    model = machine.measure(lambda unit, kernel, seconds: (1, unit != "l1"))
    assert machine.seconds == pytest.approx(MIN_SECONDS + PATIENCE_SECONDS, abs=0.1)
    assert model.metadata["shared_ceilings"] == ["l1", "l1_read"]
    assert "shared a core whenever l1, l1_read ran" in model.metadata["warnings"][0]


@pytest.mark.parametrize(("shared_rate", "in_doubt"), [(48, ["l1"]), (30, [])])
def test_a_kernel_that_was_seen_only_on_a_shared_core_may_be_the_best(machine, shared_rate, in_doubt):
    def behaviour(unit, kernel, seconds):
        return (shared_rate, False) if (unit, kernel.pattern) == ("l1", "copy") else (76, True)

    assert machine.measure(behaviour).metadata["shared_ceilings"] == in_doubt


def test_little_memory_earns_a_warning(machine):
    machine.free_memory = 48 << 20
    assert "only 24 MiB behind 8 MiB of caches" in machine.measure().metadata["warnings"][0]


def test_a_ceiling_that_never_ran_is_an_error(machine):
    with pytest.raises(rb.UnsupportedHostError, match="too busy to measure: l2"):
        machine.measure(lambda unit, kernel, seconds: (0 if unit == "l2" else 1, False))


@pytest.fixture
def busy(machine):
    """A first run in which L1 was always shared, and so read 1 in place of 2."""
    pytest.importorskip("fcntl", reason="the cache needs a POSIX system")
    machine.behaviour = lambda unit, kernel, seconds: (1, False) if unit == "l1" else (2, True)
    with pytest.warns(rb.MeasurementWarning, match="try again to complete them"):
        rb.load_model("host")
    machine.trials.clear()
    machine.behaviour = lambda unit, kernel, seconds: (2, True) if unit == "l1" else (1, False)
    return machine


def test_a_later_run_measures_only_what_is_missing_and_completes_the_model(busy, cache_folder):
    model = rb.load_model("host")
    assert {unit for unit, _, _ in busy.trials} == {"l1"}
    assert model.peak_bandwidth == pytest.approx({"l1": 2, "l2": 2, "dram": 2})
    assert (model.peak_compute["fp64"], model.metadata["shared_ceilings"]) == (pytest.approx(2), [])
    busy.trials.clear()
    assert (rb.load_model("host"), busy.trials) == (model, [])
    assert not list(cache_folder.glob("*.partial"))


def test_clean_slices_add_up_over_runs(busy):
    def one_clean_slice_a_run(unit, kernel, seconds):
        return 2, [busy.trials.count((unit, *kernel[:2])) == 1, False, False, False]

    busy.behaviour = one_clean_slice_a_run
    for _ in range(3):
        with pytest.warns(rb.MeasurementWarning):
            rb.load_model("host")
        busy.trials.clear()
    assert rb.load_model("host").metadata["shared_ceilings"] == []


def test_a_refresh_measures_everything_and_builds_on_recent_slices(busy):
    assert rb.load_model("host", refresh=True).peak_bandwidth == pytest.approx({"l1": 2, "l2": 2, "dram": 2})
    assert {unit for unit, _, _ in busy.trials} == {"arithmetic", "l1", "l2", "dram"}


def test_a_refresh_forgets_old_slices(busy, monkeypatch):
    tomorrow = time.time() + 86400
    monkeypatch.setattr(cache, "time", mock.Mock(time=lambda: tomorrow))
    with pytest.warns(rb.MeasurementWarning):
        assert rb.load_model("host", refresh=True).peak_bandwidth["dram"] == pytest.approx(1)


@pytest.mark.parametrize("length", [0, 100])
def test_damaged_progress_is_measured_again(busy, cache_folder, length):
    (path,) = cache_folder.glob("*.partial")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.warns(rb.MeasurementWarning):
        assert rb.load_model("host").peak_bandwidth["dram"] == pytest.approx(1)


def test_slices_of_a_much_smaller_working_set_are_dropped(machine, request):
    machine.free_memory = 200 << 20
    request.getfixturevalue("busy").free_memory = 1e10
    with pytest.warns(rb.MeasurementWarning):
        assert rb.load_model("host").peak_bandwidth == pytest.approx({"l1": 2, "l2": 2, "dram": 1})
