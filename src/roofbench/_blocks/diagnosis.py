"""What this host can measure, how disturbed it is, and what to change."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from roofbench._base.errors import UnsupportedHostError
from roofbench._base.options import checks_option_names, positive
from roofbench._blocks import pool
from roofbench._blocks.child import ChildLostError
from roofbench._blocks.monitor import Monitor
from roofbench._blocks.settings import Settings
from roofbench._blocks.starts import starts
from roofbench._blocks.unrolling import Unrolling
from roofbench._code.isa.native import decoded
from roofbench._host.processor import (
    SYSTEM_DEVICES,
    arm_design,
    cpu_name,
    is_store_bypass_disabled,
    read_setting,
    siblings,
    timing_cpus,
)
from roofbench._host.support import require_timing
from roofbench._native import core

QUIET_SHARE = 0.6
CHECK_TOLERANCE = 0.015  # as in csrc/clock/drift.h


class CoreReport(msgspec.Struct, frozen=True, omit_defaults=True):
    """How well one core can be timed."""

    core: int
    clock: str
    counter_problem: str | None
    """Why the cycle counter is not the clock."""
    check_error: float
    """The relative error on a chain of additions."""
    multiply_latency: float
    hertz: float | None
    """The core's clock rate, unless its cycle counter is the clock."""
    clean_share: float
    """The share of the time in which no other thread was seen on the core."""
    baseline_is_plausible: bool
    """Whether the probes ever ran as fast as they should on an unshared core."""
    block_error: float = 0.0
    """The relative error on blocks whose figures are known."""
    loop_error: float = 0.0
    """The error on a known loop, in cycles for a whole run of it."""


class Diagnosis(msgspec.Struct, frozen=True):
    """What this host can measure, and how noisy it is."""

    cpu: str
    classification_kernel: str
    """The instruction set that classifies arrays."""
    timing_problem: str | None
    """Why blocks cannot be timed here, if they cannot."""
    cores: tuple[CoreReport, ...]
    advice: tuple[str, ...]
    """What to change, in sentences."""


def _probe_request(seconds: float) -> bytes:
    nothing = decoded(b"").block
    start, goal = next(starts(nothing, Settings())), (0, seconds, 0, core.FULL_EFFORT)
    return core.request_message(
        0, nothing, start, Unrolling((1, 2), 2), may_overflow_cache=False, timeout=1, goal=goal
    )


def _counter_problem(handshake: core.Handshake) -> str | None:
    if handshake.clock == "counter":
        return None
    if handshake.clock == "cntvct":
        return "roofbench does not read it on Arm"
    if handshake.counter_error == 0:
        return "it failed the known-answer check"
    if handshake.counter_error in (errno.ENOENT, errno.ENODEV, errno.EOPNOTSUPP):
        return "this machine exposes none"
    if handshake.counter_error in (errno.EACCES, errno.EPERM):
        return "this user may not read it"
    if handshake.counter_error == errno.EBUSY:
        return "the kernel did not give it to this process on this core"
    return os.strerror(handshake.counter_error)


def _watch(monitors: list[Monitor], seconds: float) -> list[CoreReport]:
    """Runs the probes on all the cores at once, as a batch would."""
    for monitor in monitors:
        monitor.send(_probe_request(seconds))
    reports = []
    for monitor in monitors:
        while not (replies := [reply for reply in monitor.receive() if reply.number is not None]):
            pass
        (reply,), handshake = replies, monitor.handshake
        assert handshake
        hertz = (
            handshake.timestamp_hertz / handshake.ticks_per_cycle if handshake.clock != "counter" else None
        )
        reports.append(
            CoreReport(
                monitor.cpu,
                handshake.clock,
                _counter_problem(handshake),
                handshake.check_error,
                handshake.multiply_latency,
                hertz,
                1 - reply.shared_seconds / (reply.sampling_seconds or 1),
                reply.baseline_is_plausible,
                reply.block_error,
                reply.loop_error,
            )
        )
    return reports


def watch_cores(seconds: float) -> list[CoreReport]:
    require_timing()
    monitors = [pool.lease(Monitor, [cpu], "auto") for cpu in timing_cpus()]
    reports = None
    try:
        reports = _watch(monitors, seconds)
    except ChildLostError:
        raise UnsupportedHostError("the process that monitors the sandbox died before it answered") from None
    finally:
        for monitor in monitors:
            pool.release(monitor, reusable=reports is not None)
    return reports


def _arm_advice(cores: list[CoreReport], devices: Path) -> Iterator[str]:
    yield (
        "On Arm, roofbench has been tested only under emulation. It checks chains of additions and "
        "multiplies on each core; compare a few other figures with the core's optimisation guide."
    )
    if any(design and design.is_apple for design in (arm_design(report.core, devices) for report in cores)):
        yield (
            "On Apple silicon, macOS moves a guest's CPUs between performance and efficiency cores unseen. "
            "Keep the guest in the foreground and the host idle, or figures may be the small cores'."
        )


def _known_code_advice(cores: list[CoreReport]) -> Iterator[str]:
    if (error := max((abs(report.check_error) for report in cores), default=0)) > CHECK_TOLERANCE:
        yield (
            f"A chain of additions read {error:.1%} off at start-up, as it can beside a busy neighbour. It "
            "is timed again throughout each run, and results are `noisy` while it reads wrong."
        )
    if error := max((report.block_error for report in cores), default=0):
        yield (
            f"Blocks with known figures read {error:.1%} off. That is added to every block's uncertainty, "
            "so results are `noisy` unless --tolerance is wider."
        )
    if error := max((report.loop_error for report in cores), default=0):
        yield (
            f"A short loop reads {error:.0f} cycles a run off, as when its end is mispredicted. That is "
            "added to the uncertainty of loops; unrolled blocks are not affected."
        )


def advise(cores: list[CoreReport], devices: Path = SYSTEM_DEVICES) -> list[str]:
    advice = []
    busy = [report.core for report in cores if report.clean_share < QUIET_SHARE]
    if busy:
        own_siblings = sorted({other for cpu in busy for other in siblings(cpu, devices)} - set(busy))
        remedy = (
            f"Keep other work off CPU {', '.join(map(str, own_siblings))}, the other half of the core."
            if own_siblings
            else "On a virtual machine that is usually another tenant: try later, or rent whole cores."
        )
        advice.append(
            f"Another thread often shares CPU {', '.join(map(str, busy))}, so timing waits for quiet moments "
            f"and runs slowly. {remedy} Raise --budget if results come back noisy."
        )
    if any(not report.baseline_is_plausible for report in cores):
        advice.append(
            "The probes never ran as fast as an unshared core of this design should. The core may be shared "
            "all the time; results are `noisy` until it has been seen unshared."
        )
    if any(report.clock == "cntvct" for report in cores):
        advice += _arm_advice(cores, devices)
    advice += _known_code_advice(cores)
    if is_store_bypass_disabled():
        advice.append(
            "Speculative store bypass is disabled, so code that mixes loads and stores reads slow, and is "
            "flagged. "
            "An old container runtime does that on kernels before 5.16: update either, or start the "
            "container with `--security-opt seccomp=unconfined`."
        )
    problems = {report.counter_problem for report in cores}
    if "this user may not read it" in problems:
        advice.append(
            "For the cycle counter, set `sysctl kernel.perf_event_paranoid=2`, and allow perf_event_open "
            "in a container. The time-stamp counter works without it."
        )
    governors = {
        read_setting(devices / f"system/cpu/cpu{report.core}/cpufreq/scaling_governor") for report in cores
    }
    if governors - {None, "performance"}:
        advice.append(
            "The `performance` frequency governor gives a steadier clock, and so fewer rounds a block."
        )
    return advice


@checks_option_names()
def diagnose(*, seconds: float = 0.5) -> Diagnosis:
    """Watches every core for `seconds`, and returns what `roofbench doctor` shows."""
    positive("seconds", seconds, 600)
    try:
        cores, problem = watch_cores(seconds), None
    except UnsupportedHostError as error:
        cores, problem = [], str(error)
    return Diagnosis(cpu_name(), core.active_isa(), problem, tuple(cores), tuple(advise(cores)))
