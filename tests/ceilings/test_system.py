"""What is read from /proc and /sys, and the plan that follows, on made-up machines."""

import math
import resource

import pytest

import roofbench as rb
from roofbench._host import limits, topology
from roofbench._host.arm_designs import Design
from roofbench._host.ceilings.plan import Kernel, plan_ceilings
from roofbench._host.ceilings.working_sets import may_hit_inner_cache

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")


@pytest.fixture
def proc(tmp_path, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (resource.RLIM_INFINITY,) * 2)

    def make(groups, mounts, files):
        folder = str(tmp_path).replace(" ", r"\040")
        lines = [f"1 2 0:3 {root} {folder}/{at} rw shared:4 - {kind}" for root, at, kind in mounts]
        write(tmp_path, files)
        write(tmp_path / "proc", {"self/cgroup": groups, "self/mountinfo": "\n".join(lines)})
        write(tmp_path / "proc", {"meminfo": f"MemTotal: 99999999 kB\nMemAvailable:   {8 * MIB} kB"})
        return tmp_path / "proc"

    return make


def test_version_2_takes_the_tightest_ancestor(proc):
    folder = proc(
        "0::/pod/box",
        [("/", r"my\040groups", "cgroup2 cgroup2 rw")],
        {
            "my groups/pod/cpu.max": "150000 100000",
            "my groups/pod/box/cpu.max": "max 100000",
            "my groups/pod/memory.max": GIB,
            "my groups/pod/memory.current": 900 * MIB,
            "my groups/pod/memory.stat": f"anon 1\ninactive_file {500 * MIB}\nactive_file {100 * MIB}",
            "my groups/pod/box/memory.max": "max",
            "my groups/pod/box/memory.high": 2 * GIB,
        },
    )
    assert limits.cpu_quota(folder) == 1.5
    assert limits.free_memory(folder) == 724 * MIB


def test_version_1_as_a_container_sees_it(proc):
    folder = proc(
        "5:cpuset:/other\n4:memory:/docker/a:b\n3:cpu,cpuacct:/docker/a:b\n0::/",
        [
            ("/docker/a:b", "cpu", "cgroup cgroup rw,cpu,cpuacct"),
            ("/docker/a:b", "memory", "cgroup cgroup rw,memory"),
        ],
        {
            "cpu/cpu.cfs_quota_us": 50000,
            "cpu/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 512 * MIB,
            "memory/memory.usage_in_bytes": 112 * MIB,
            "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {12 * MIB}",
        },
    )
    assert limits.cpu_quota(folder) == 0.5
    assert limits.free_memory(folder) == 412 * MIB


def test_without_limits(proc, tmp_path, monkeypatch):
    files = {
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100000,
        "proc/self/status": "VmSize:\t1024 kB",
    }
    folder = proc("3:cpu:/", [("/", "cpu", "cgroup cgroup rw,cpu")], files)
    assert (limits.cpu_quota(folder), limits.free_memory(folder)) == (math.inf, 8 * GIB)
    assert limits.cpu_quota(tmp_path / "absent") == limits.free_memory(tmp_path / "absent") == math.inf
    monkeypatch.setattr(resource, "getrlimit", lambda _: (GIB, GIB))
    assert limits.free_memory(folder) == 1023 * MIB


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Takes each core's CPUs, and the sizes of the cores' own caches and of one that all share."""

    def make(cores, own=("32K", "1024K"), shared="32768K", quota=math.inf, large=None):
        cpus = sorted(cpu for core in cores for cpu in core)
        monkeypatch.setattr(topology.core, "allowed_cpus", lambda: cpus)
        monkeypatch.setattr(topology, "cpu_quota", lambda: quota)
        write(tmp_path, {"cpu_core/cpus": large} if large else {})
        for core in cores:
            caches = [(1, "Instruction", "64K", core)]
            caches += [(level, "Data", size, core) for level, size in enumerate(own, 1)]
            caches += [(len(own) + 1, "Unified", shared, cpus)] if shared else []
            for cpu in core:
                folder = tmp_path / f"system/cpu/cpu{cpu}"
                write(folder, {"topology/thread_siblings_list": ",".join(map(str, core))})
                for index, (level, kind, size, users) in enumerate(caches):
                    files = {"level": level, "type": kind, "size": size}
                    write(
                        folder / f"cache/index{index}", files | {"shared_cpu_list": ",".join(map(str, users))}
                    )
        return tmp_path

    return make


def plan(devices, threads=None, free=64 * GIB):
    """The units by name."""
    team = topology.read_topology(topology.choose_cpus(threads, devices), devices)
    ceilings = plan_ceilings(team, [Kernel("fp64_fma", 256, 0), Kernel("load", 256, 1)], free)
    return {ceiling.unit.name: ceiling.unit for ceiling in ceilings}


def test_large_cores_come_first_and_siblings_last(machine):
    devices = machine([[0], [1], [2, 3], [4, 5]], large="2-5")
    chosen = [topology.choose_cpus(threads, devices) for threads in (1, 2, 3, 5, None)]
    assert chosen == [[2], [2, 4], [0, 2, 4], [0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 5]]
    assert topology.read_topology(chosen[3], devices).paired == (False, False, True, True, False)


def test_a_quota_limits_the_threads(machine):
    devices = machine([[0], [1], [2], [3]], quota=1.5)
    assert topology.choose_cpus(None, devices) == [0, 1]
    with pytest.raises(rb.InputError, match=r"3 threads.*2 CPUs.*quota of 1\.5"):
        topology.choose_cpus(3, devices)


@pytest.mark.parametrize("threads", [0, -1, 1.0, "1", True, 3])
def test_bad_thread_counts(machine, threads):
    with pytest.raises(rb.InputError, match=r"from 1 to 2|may use 2 CPUs"):
        topology.choose_cpus(threads, machine([[0], [1]]))


def test_siblings_split_their_caches_and_count_as_one_core(machine):
    ceilings = plan(machine([[0, 2], [1, 3]]))
    sizes = {label: ceilings[label].working_sets[0] for label in ("l1", "l2", "l3", "dram")}
    assert sizes == {"l1": 8 * KIB, "l2": 128 * KIB, "l3": 2 * MIB, "dram": 128 * MIB}
    assert ceilings["arithmetic"].groups == ceilings["l2"].groups == ((0, 2), (1, 3))
    assert ceilings["l3"].groups == ceilings["dram"].groups == ((0, 1, 2, 3),)


def test_l2s_working_set_misses_a_cache_that_the_core_does_not_report(machine):
    lunar_lake, hidden = machine([[0]], own=("48K", "2560K"), shared="12288K"), 192 * KIB
    assert 3 * hidden < plan(lunar_lake)["l2"].working_sets[0] <= 1280 * KIB


@pytest.mark.parametrize(
    ("cores", "l2", "l3", "taking_part"),
    [
        ([[cpu] for cpu in range(96)], 2048, 36 * KIB, 4),  # Graviton 4
        ([[cpu] for cpu in range(64)], 1024, 32 * KIB, 8),  # Graviton 3
        ([[cpu, cpu + 56] for cpu in range(56)], 2048, 105 * KIB, 26),  # Xeon 8480+
        ([[cpu] for cpu in range(8)], 1024, 32 * KIB, 8),  # Zen 4
    ],
)
def test_l3s_working_set_misses_l2_and_fits_l3(machine, cores, l2, l3, taking_part):
    devices = machine(cores, own=("48K", f"{l2}K"), shared=f"{l3}K")
    unit = plan(devices)["l3"]
    by_core = [size for core in cores if (size := sum(unit.working_sets[cpu] for cpu in core))]
    assert len(unit.threads) == len(unit.groups[0]) == taking_part
    assert min(by_core) >= 3 * l2 * KIB
    assert sum(size - l2 * KIB for size in by_core) <= l3 * KIB / 2
    assert not may_hit_inner_cache(
        topology.read_topology(range(len(unit.working_sets)), devices), unit.working_sets
    )


def test_a_last_cache_that_is_small_beside_the_one_before(machine):
    devices = machine([[0], [1]], own=("48K", "2048K"), shared="3840K")
    sizes = plan(devices)["l3"].working_sets
    assert sizes == ((2048 + 1920) * KIB, 0)
    assert may_hit_inner_cache(topology.read_topology([0, 1], devices), sizes)


@pytest.mark.parametrize(
    ("own", "shared", "levels"),
    [((), None, []), (("32K",), "4096K", ["l1", "l2"]), (("32K", "256K", "0K"), None, ["l1", "l2"])],
)
def test_no_level_is_invented(machine, own, shared, levels):
    assert list(plan(machine([[0]], own, shared))) == ["arithmetic", *levels, "dram"]


@pytest.mark.parametrize(
    ("midr", "sizes"), [("0x413fd0c1", {"l1": 32 * KIB, "l2": 192 * KIB}), ("0x610f0000", {"l1": 16 * KIB})]
)
def test_an_arm_system_that_hides_its_cache_sizes(machine, midr, sizes):
    devices = machine([[0]], own=("", ""), shared=None)
    write(devices, {"system/cpu/cpu0/regs/identification/midr_el1": midr})
    ceilings = plan(devices)
    assert {label: each.working_sets[0] for label, each in ceilings.items() if label[0] == "l"} == sizes
    assert ceilings["dram"].working_sets[0] >= 512 * MIB
    assert ceilings["dram"].warm_up_bytes > 128 * MIB
    assert topology.read_topology([0], devices).assumes_caches


@pytest.mark.parametrize(
    ("midr", "name", "limit"),
    [
        (0x410FD830, "Arm Neoverse V3AE", 16),
        (0x410FD4B0, "Arm Cortex-A78C", 8),
        (0x410FD4C0, "Arm Cortex-X1C", 16),
        (0x611F0230, "Apple M1 Firestorm", 16),
        (0x611F0380, "Apple M2 Max Blizzard", 8),
        (0x410FD8C0, "Arm C1-Ultra", 4),  # Its pipes are not listed, so any usual peak passes.
    ],
)
def test_arm_cores_have_names_and_limits(midr, name, limit):
    design = Design.from_midr(midr)
    assert (design.name, design.fma_limit(4)) == (name, limit)


def test_main_memory_is_far_beyond_the_caches_and_within_the_limit(machine):
    devices = machine([[0]], own=("1024K",), shared=f"{255 * KIB}K")
    assert plan(devices)["dram"].working_sets == (2 * GIB,)
    assert plan(devices, free=3 * GIB)["dram"].working_sets == (1536 * MIB,)
    with pytest.raises(rb.UnsupportedHostError, match=r"256 MiB of caches: 1024 MiB must be free.* 900 MiB"):
        plan(devices, free=900 * MIB)
