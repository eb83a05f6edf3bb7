"""Pure functions that turn a call's samples into an estimate, and say whether it can be trusted."""

import math
from collections.abc import Sequence
from statistics import fmean

import msgspec

from roofbench._native import core

MIN_LONG_VISITS = 5
_MIN_SHORT_VISITS, _MIN_SHORT_ROUNDS = 3, 8
# A long sample is probed only at its ends, so the core counts as quiet only if this share of many is clean.
_QUIET_SHARE = 0.9
# A shared core is steadily slow, by up to a factor of two, so there the spread says nothing.
_SHARING_ERROR = 0.5
# A call and the idle loop each take whole cycles, and round the same way in every sample.
_END_CYCLES = 0.5
_FASTEST_ONE_IN = 8
# Interrupts alone lift the mean this far above the typical sample.
_EVEN_EXCESS = 0.04
_THREADS_SHARE = 0.05
# A call shorter than this cannot hand work to another core and get it back.
_MIN_THREADED_SECONDS = 5e-7


class Usage(msgspec.Struct, frozen=True, kw_only=True):
    """See rb_usage in csrc/calls/calls.h."""

    seconds: float
    own_seconds: float
    waits: int
    preemptions: int


class Visit(msgspec.Struct, frozen=True, kw_only=True):
    """See rb_call_visit in csrc/calls/calls.h."""

    cycles: list[float]
    mean_cycles: float
    hertz: float
    clean_share: float
    is_gated: bool
    usage: Usage
    resolution: float = 0.0
    multiply_latency: float = 0.0
    is_on_small_core: bool = False


class Estimate(msgspec.Struct, frozen=True, kw_only=True):
    cycles: float
    uncertainty: float
    hertz: float
    rounds: int
    cpu_share: float
    is_gated: bool
    flags: tuple[str, ...]
    problem: str  # why the figure is noisy; empty if it is good

    @property
    def seconds(self) -> float:
        return self.cycles / self.hertz

    def allowing_for_threads(self, others_share: float) -> "Estimate":
        """`others_share` is the CPU time of other threads and of children, over the elapsed time."""
        # Samples that are long or uneven can hold a wait for the GIL, however short the call.
        is_immune = self.is_gated and not self.flags and self.seconds < _MIN_THREADED_SECONDS
        if others_share < _THREADS_SHARE or is_immune:
            return self
        return msgspec.structs.replace(
            self,
            uncertainty=max(self.uncertainty, _SHARING_ERROR * self.cycles),
            flags=(*self.flags, "threads"),
            problem="other threads or child processes ran during the calls, on cores that were not watched; "
            "if those were shared, the true figure can be as low as half",
        )


def of_one_kind_of_core(visits: Sequence[Visit]) -> list[Visit]:
    """Keeps the visits to the largest kind of core that had several, or else to the kind that had most."""
    kinds: dict[tuple[bool, float], list[Visit]] = {}
    for visit in visits:
        kinds.setdefault((visit.is_on_small_core, visit.multiply_latency), []).append(visit)
    largest_first = [kinds[kind] for kind in sorted(kinds)]
    return max(largest_first, key=lambda own: min(len(own), MIN_LONG_VISITS))


def estimate_short(visits: Sequence[Visit], tolerance: float) -> Estimate:
    """Visits have at least one round each. Gated ones are preferred if there are a few rounds of them."""
    gated = [visit for visit in visits if visit.is_gated]
    rounds = sum(len(visit.cycles) for visit in gated)
    if rounds < _MIN_SHORT_ROUNDS // 2:
        return _estimate(visits, tolerance, is_quiet=False)
    has_enough = len(gated) >= _MIN_SHORT_VISITS and rounds >= _MIN_SHORT_ROUNDS
    problem = "" if has_enough else f"only {rounds} clean rounds were taken within the budget"
    return _estimate(gated, tolerance, is_quiet=True, problem=problem)


def estimate_long(visits: Sequence[Visit], tolerance: float, min_seconds: float) -> Estimate:
    """Looks for a final stretch of visits, at least `min_seconds` long, that meets the tolerance."""
    best = None
    stretch = visits
    while len(stretch) >= MIN_LONG_VISITS and (
        stretch is visits or sum(visit.usage.seconds for visit in stretch) >= min_seconds
    ):
        kept = [visit for visit in stretch if not _lost_the_cpu(visit, tolerance)]
        if len(kept) >= MIN_LONG_VISITS:
            is_quiet = fmean(visit.clean_share for visit in stretch) >= _QUIET_SHARE
            estimate = _estimate(kept, tolerance, is_quiet=is_quiet)
            if not estimate.problem:
                return estimate
            best = best or (estimate if is_quiet else None)
        stretch = stretch[max(len(stretch) // 3, 1) :]
    return best or _estimate_long_anyway(visits, tolerance)


def _estimate_long_anyway(visits: Sequence[Visit], tolerance: float) -> Estimate:
    kept = [visit for visit in visits if not _lost_the_cpu(visit, tolerance)]
    if len(visits) < MIN_LONG_VISITS:
        problem = f"only {len(visits)} of the {MIN_LONG_VISITS} samples needed fit the budget"
    elif len(kept) < MIN_LONG_VISITS:
        problem = "other work took the CPU during the calls"
    else:
        return _estimate(kept, tolerance, is_quiet=False)
    if len(kept) < 2:
        return _estimate(
            [_time_on_cpu(visit) for visit in visits], tolerance, is_quiet=False, problem=problem
        )
    is_quiet = fmean(visit.clean_share for visit in visits) >= _QUIET_SHARE
    return _estimate(kept, tolerance, is_quiet=is_quiet, problem=problem)


def _lost_the_cpu(visit: Visit, tolerance: float) -> bool:
    """Another process or the hypervisor can take the CPU. No probe sees that, and under load it is steady."""
    usage = visit.usage
    was_off_cpu = usage.own_seconds < usage.seconds * (1 - tolerance / 2)
    return was_off_cpu and (usage.preemptions > 0 or usage.waits == 0)


def _time_on_cpu(visit: Visit) -> Visit:
    if visit.usage.waits or not 0 < visit.usage.own_seconds < visit.usage.seconds:
        return visit
    cycles = visit.mean_cycles * visit.usage.own_seconds / visit.usage.seconds
    return msgspec.structs.replace(visit, cycles=[cycles], mean_cycles=cycles)


def _mean_cycles(visits: Sequence[Visit], hertz: float | None) -> float:
    """The mean includes the slow calls that the estimator trims, but not the machine's own rare stalls."""
    undisturbed = [visit for visit in visits if not visit.usage.preemptions] or visits
    means = sorted(visit.mean_cycles * (hertz or visit.hertz) / visit.hertz for visit in undisturbed)
    return fmean(means[: len(means) - math.ceil(len(means) / 32)] or means)


def _estimate(visits: Sequence[Visit], tolerance: float, *, is_quiet: bool, problem: str = "") -> Estimate:
    elapsed = sum(visit.usage.seconds for visit in visits)
    cpu_share = min(sum(visit.usage.own_seconds for visit in visits) / elapsed, 1.0)
    waiting_share = fmean(visit.usage.waits > 0 for visit in visits)
    waits = cpu_share < 1 - tolerance / 2 and waiting_share >= 0.5
    hertz = fmean(visit.hertz for visit in visits)
    # Work takes the same cycles at any clock rate, and waiting takes the same seconds.
    common_hertz = hertz if waits and cpu_share < 0.5 else None
    figures = [
        [figure * (common_hertz or visit.hertz) / visit.hertz for figure in visit.cycles] for visit in visits
    ]
    cycles, uncertainty = core.combine_visits(figures, fmean(visit.resolution for visit in visits))
    uncertainty = math.hypot(uncertainty, _END_CYCLES)
    if not is_quiet and not common_hertz:
        # Sharing only slows a call, so the fastest visits are the nearest to the truth.
        fastest = sorted(figures, key=fmean)[: math.ceil(len(figures) / _FASTEST_ONE_IN)]
        cycles, _ = core.combine_visits(fastest)
    cycles = max(cycles, 1.0)

    mean = _mean_cycles(visits, common_hertz)
    gap = abs(mean - cycles)
    has_gap = gap > max(tolerance, _EVEN_EXCESS) * cycles
    # On a shared core, the gap may come from the other thread instead of the function.
    is_uneven = is_quiet and has_gap
    if has_gap:
        uncertainty = max(uncertainty, gap)
    if is_uneven:
        problem = (
            problem
            or f"calls differ in cost: this is their mean, and a typical one takes {cycles:.4g} cycles"
        )
        cycles = mean
    sharing_error = 0 if is_quiet else _SHARING_ERROR * (cpu_share if waits else 1)
    uncertainty = max(uncertainty, sharing_error * cycles)
    if sharing_error >= tolerance:
        problem = problem or "the core was not seen to be unshared; the true figure can be as low as half"
    if not uncertainty <= tolerance * cycles:
        problem = problem or "the budget ran out before the tolerance was met"
    return Estimate(
        cycles=cycles,
        uncertainty=uncertainty,
        hertz=hertz,
        rounds=sum(len(visit.cycles) for visit in visits),
        cpu_share=cpu_share,
        is_gated=all(visit.is_gated for visit in visits),
        flags=("waits",) * waits + ("uneven",) * is_uneven,
        problem=problem,
    )
