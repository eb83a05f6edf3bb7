import pytest

from roofbench._blocks import diagnosis
from roofbench._blocks.diagnosis import CoreReport, advise
from roofbench._host.processor import cpu_name, is_small_core, is_store_bypass_disabled, pmu_type, timing_cpus


@pytest.fixture(autouse=True)
def _with_store_bypass(monkeypatch):
    monkeypatch.setattr(diagnosis, "is_store_bypass_disabled", lambda: False)


def make_devices(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


def threads(**cores):
    return {f"system/cpu/{cpu}/topology/thread_siblings_list": listed for cpu, listed in cores.items()}


def report(**changes):
    fine = {"core": 0, "clock": "counter", "counter_problem": None, "check_error": 0, "multiply_latency": 3}
    return CoreReport(**fine | {"hertz": None, "clean_share": 0.99, "baseline_is_plausible": True} | changes)


def test_workers_never_share_a_core(tmp_path):
    devices = make_devices(tmp_path, threads(cpu0="0,2", cpu1="1,3", cpu2="0,2", cpu3="1,3"))
    assert timing_cpus([0, 1, 2, 3], devices) == [0, 1]
    assert timing_cpus([2, 3], devices) == [2, 3]


def test_small_cores_are_used_only_when_nothing_else_is_allowed(tmp_path):
    devices = make_devices(tmp_path, threads(cpu0="0-1", cpu1="0-1") | {"cpu_core/cpus": "0-1"})
    assert timing_cpus([0, 1, 2, 3], devices) == [0]
    assert timing_cpus([2, 3], devices) == [2, 3]


def test_a_hybrid_processors_small_cores_are_known_and_get_their_own_counters(tmp_path):
    files = {
        "system/cpu/online": "0-3",
        "cpu_core/cpus": "0-1",
        "cpu_atom/cpus": "2-3",
        "cpu_atom/type": "10",
    }
    devices = make_devices(tmp_path, files)
    assert [(is_small_core(cpu, 3, devices), pmu_type(cpu, devices)) for cpu in (1, 2)] == [
        (False, 0),
        (True, 10),
    ]
    assert (is_small_core(2, 3, tmp_path / "plain"), pmu_type(2, tmp_path / "plain")) == (False, 0)


@pytest.mark.parametrize(
    ("state", "is_disabled"),
    [
        ("thread force mitigated", True),
        ("globally mitigated", True),
        ("thread vulnerable", False),
        ("not vulnerable", False),
    ],
)
def test_the_store_bypass_mitigation_is_read_from_the_status(tmp_path, state, is_disabled):
    (tmp_path / "status").write_text(
        f"Seccomp:\t2\nSpeculation_Store_Bypass:\t{state}\nOther:\tnot mitigated\n"
    )
    assert is_store_bypass_disabled(tmp_path / "status") == is_disabled


def test_a_disturbed_check_and_a_short_loops_error_are_explained_on_any_processor(tmp_path):
    check, loops = advise([report(check_error=0.02, loop_error=17)], tmp_path)
    assert "2.0% off" in check
    assert "17 cycles" in loops


def arm_cores(root, *cores):
    """Each is a MIDR and a capacity."""
    for cpu, (midr, capacity) in enumerate(cores):
        files = {"regs/identification/midr_el1": f"{midr:#018x}", "cpu_capacity": str(capacity)}
        make_devices(root / f"system/cpu/cpu{cpu}", files)
    return root


def test_on_big_little_all_cores_of_the_largest_design_are_used(tmp_path):
    little, big = 0x412FD050, 0x414FD0B0
    devices = arm_cores(tmp_path, (little, 414), (little, 414), (big, 1002), (big, 1024))
    assert timing_cpus([0, 1, 2, 3], devices) == [2, 3]
    assert timing_cpus([0, 1], devices) == [0, 1]
    assert cpu_name(2, 3, devices=devices) == "Arm Cortex-A76"
    assert cpu_name(0, 1, 2, devices=devices) == "Arm Cortex-A55 + Arm Cortex-A76"


def test_an_unknown_arm_core_is_named_by_its_numbers(tmp_path):
    devices = arm_cores(tmp_path, (0x411FD401, 1024), (0x610F0000, 1024), (0x000F0510, 1024))
    assert [cpu_name(cpu, devices=devices) for cpu in range(3)] == [
        "Arm Neoverse V1",
        "Apple part 0x000",
        "AArch64 implementer 0x00 part 0x051",
    ]


def test_arm_advice_names_what_read_wrong_and_apples_hidden_cores(tmp_path):
    devices = arm_cores(tmp_path, (0x411FD401, 1024), (0x610F0000, 1024))
    assert len(advise([report(clock="cntvct")], devices)) == 1
    _, blocks, loops = advise([report(clock="cntvct", block_error=0.09, loop_error=11.2)], devices)
    assert "9.0% off" in blocks
    assert "11 cycles" in loops
    assert "efficiency cores" in advise([report(clock="cntvct", core=1)], devices)[1]


def test_advice_fits_the_findings(tmp_path):
    assert advise([report()], tmp_path / "plain") == []
    assert "another tenant" in advise([report(clean_share=0.1)], tmp_path / "plain")[0]
    assert "perf_event_paranoid" in advise([report(counter_problem="this user may not read it")], tmp_path)[0]
    assert "emulation" in advise([report(clock="cntvct")], tmp_path / "plain")[0]
    metal = make_devices(
        tmp_path / "metal", threads(cpu0="0,8") | {"system/cpu/cpu0/cpufreq/scaling_governor": "powersave"}
    )
    sibling, governor = advise([report(clean_share=0.1)], metal)
    assert "off CPU 8" in sibling
    assert "governor" in governor
