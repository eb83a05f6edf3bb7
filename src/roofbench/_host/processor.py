"""What the system says about its processors."""

import platform
import re
from functools import cache
from pathlib import Path

from roofbench._host.arm_designs import Design
from roofbench._native import core

SYSTEM_DEVICES = Path("/sys/devices")
_LARGE_CORE_MULTIPLY_LATENCY = 3


def read_setting(path: Path) -> str | None:
    """Reads a file of /sys or /proc. Returns None where this system lacks or hides it."""
    try:
        return path.read_text().strip()
    except OSError:
        return None


def cpu_list(text: str | None) -> set[int]:
    cpus: set[int] = set()
    for part in filter(None, (text or "").split(",")):
        first, _, last = part.partition("-")
        cpus.update(range(int(first), int(last or first) + 1))
    return cpus


def host_name() -> str:
    return platform.node()


@cache
def arm_design(cpu: int, devices: Path = SYSTEM_DEVICES) -> Design | None:
    """Returns None if the CPU is not an Arm core."""
    midr = read_setting(devices / f"system/cpu/cpu{cpu}/regs/identification/midr_el1")
    return Design.from_midr(int(midr, 16)) if midr else None


@cache
def cpu_name(*cpus: int, devices: Path = SYSTEM_DEVICES) -> str:
    """Names these CPUs, or by default the one that timing prefers. An Arm core is named by its design.
    Other names include the family and model numbers, since a cloud's model names are often generic."""
    designs = filter(None, (arm_design(cpu, devices) for cpu in cpus or timing_cpus(None, devices)[:1]))
    if names := dict.fromkeys(design.name for design in designs):
        return " + ".join(names)
    first_cpu = (read_setting(Path("/proc/cpuinfo")) or "").partition("\n\n")[0]
    fields = dict(re.findall(r"^(.*?)[ \t]*:[ \t]*(.*?)[ \t]*$", first_cpu, re.MULTILINE))
    name = fields.get("model name") or platform.machine()
    if "cpu family" in fields:
        name += f" (family {fields['cpu family']}, model {fields['model']})"
    return name


@cache
def siblings(cpu: int, devices: Path = SYSTEM_DEVICES) -> frozenset[int]:
    """Returns the CPUs of the same physical core, this one included."""
    listed = read_setting(devices / f"system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return frozenset(cpu_list(listed) | {cpu})


def _of_largest_design(cpus: list[int], devices: Path) -> set[int]:
    """Goes by design, not capacity: cores of one design take the same cycles even if their clocks differ."""
    designs = {cpu: arm_design(cpu, devices) for cpu in cpus}
    if len(set(designs.values())) < 2:
        return set(cpus)
    largest = max(cpus, key=lambda cpu: int(read_setting(devices / f"system/cpu/cpu{cpu}/cpu_capacity") or 0))
    return {cpu for cpu in cpus if designs[cpu] == designs[largest]}


def timing_cpus(allowed: list[int] | None = None, devices: Path = SYSTEM_DEVICES) -> list[int]:
    """Returns one allowed CPU for each core. A hybrid processor gives only large cores, if it can."""
    allowed = allowed or core.allowed_cpus()
    large = cpu_list(read_setting(devices / "cpu_core/cpus")) or _of_largest_design(allowed, devices)
    cores: dict[frozenset[int], int] = {}
    for cpu in [cpu for cpu in allowed if cpu in large] or allowed:
        cores.setdefault(siblings(cpu, devices), cpu)
    return list(cores.values())


@cache
def _small_cpus(devices: Path) -> frozenset[int]:
    present = sorted(cpu_list(read_setting(devices / "system/cpu/online")))
    large = cpu_list(read_setting(devices / "cpu_core/cpus")) or _of_largest_design(present, devices)
    return frozenset(present) - large


@cache
def is_small_core(cpu: int, multiply_latency: float, devices: Path = SYSTEM_DEVICES) -> bool:
    """A hypervisor hides the kinds of core, but Intel's small ones are slower to multiply."""
    is_slow = multiply_latency > _LARGE_CORE_MULTIPLY_LATENCY and "Intel" in cpu_name(cpu, devices=devices)
    return is_slow or cpu in _small_cpus(devices)


def pmu_type(cpu: int, devices: Path = SYSTEM_DEVICES) -> int:
    """Returns the perf type whose counters a hybrid processor's small core has, or 0 for the default."""
    is_small = cpu in cpu_list(read_setting(devices / "cpu_atom/cpus"))
    return int(read_setting(devices / "cpu_atom/type") or 0) if is_small else 0


def widest_vector_bits() -> int:
    return {"avx512": 512, "avx2": 256}.get(core.active_isa(), 128)


def is_store_bypass_disabled(status: Path = Path("/proc/thread-self/status")) -> bool:
    """With this mitigation, every load waits for the addresses of all earlier stores."""
    return bool(
        re.search(r"^Speculation_Store_Bypass:.* mitigated", read_setting(status) or "", re.MULTILINE)
    )
