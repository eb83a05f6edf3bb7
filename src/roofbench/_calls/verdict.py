"""From visits to a figure, and whether it can be trusted. Pure functions."""

import math
from collections.abc import Sequence
from statistics import fmean

import msgspec

from roofbench._native import core

LEAST_LONG_VISITS = 5
_LEAST_SHORT_VISITS, _LEAST_SHORT_ROUNDS = 3, 8
# A long sample is watched only at its ends, so one proves nothing; a stretch this clean was a quiet phase.
_QUIET_SHARE = 0.9
# A shared core is steadily slow, by up to a factor of two, so there the spread says nothing.
_SHARING_ERROR = 0.5
_FASTEST_ONE_IN = 8
# Interrupts alone lift the mean this far above the typical sample.
_EVEN_EXCESS = 0.04
_THREADS_SHARE = 0.05
# A call shorter than this cannot hand work to another core and get it back.
_LEAST_THREADED_SECONDS = 5e-7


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


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    cycles: float
    uncertainty: float
    hertz: float
    rounds: int
    cpu_share: float
    is_gated: bool
    flags: tuple[str, ...]
    doubt: str
    """Empty if the figure is good."""


def judge_short(visits: Sequence[Visit], tolerance: float) -> Verdict:
    """Visits have at least one round each. Gated ones are preferred if there are a few rounds of them."""
    gated = [visit for visit in visits if visit.is_gated]
    rounds = sum(len(visit.cycles) for visit in gated)
    if rounds < _LEAST_SHORT_ROUNDS // 2:
        return _judge(visits, tolerance, is_quiet=False)
    has_enough = len(gated) >= _LEAST_SHORT_VISITS and rounds >= _LEAST_SHORT_ROUNDS
    doubt = "" if has_enough else f"only {rounds} clean rounds were taken within the budget"
    return _judge(gated, tolerance, is_quiet=True, doubt=doubt)


def judge_long(visits: Sequence[Visit], tolerance: float, least_seconds: float) -> Verdict:
    """Looks for a final stretch of visits, at least `least_seconds` long, that meets the tolerance."""
    best = None
    stretch = visits
    while len(stretch) >= LEAST_LONG_VISITS and (
        stretch is visits or sum(visit.usage.seconds for visit in stretch) >= least_seconds
    ):
        kept = [visit for visit in stretch if not _lost_the_cpu(visit, tolerance)]
        if len(kept) >= LEAST_LONG_VISITS:
            is_quiet = fmean(visit.clean_share for visit in stretch) >= _QUIET_SHARE
            verdict = _judge(kept, tolerance, is_quiet=is_quiet)
            if not verdict.doubt:
                return verdict
            best = best or (verdict if is_quiet else None)
        stretch = stretch[max(len(stretch) // 3, 1) :]
    return best or _judge_long_anyway(visits, tolerance)


def allow_for_threads(verdict: Verdict, others_share: float) -> Verdict:
    """`others_share` is the CPU time of other threads and of children, over the elapsed time."""
    # Samples that are long or uneven can hold a wait for the GIL, however short the call.
    is_immune = (
        verdict.is_gated and not verdict.flags and verdict.cycles / verdict.hertz < _LEAST_THREADED_SECONDS
    )
    if others_share < _THREADS_SHARE or is_immune:
        return verdict
    return msgspec.structs.replace(
        verdict,
        uncertainty=max(verdict.uncertainty, _SHARING_ERROR * verdict.cycles),
        flags=(*verdict.flags, "threads"),
        doubt=(
            "other threads or child processes ran during the calls, on cores that were not watched; "
            "if those were shared, the true figure can be as low as half"
        ),
    )


def _judge_long_anyway(visits: Sequence[Visit], tolerance: float) -> Verdict:
    kept = [visit for visit in visits if not _lost_the_cpu(visit, tolerance)]
    if len(visits) < LEAST_LONG_VISITS:
        doubt = f"only {len(visits)} of the {LEAST_LONG_VISITS} samples needed fit the budget"
    elif len(kept) < LEAST_LONG_VISITS:
        doubt = "other work took the CPU during the calls"
    else:
        return _judge(kept, tolerance, is_quiet=False)
    if len(kept) < 2:
        return _judge([_time_on_cpu(visit) for visit in visits], tolerance, is_quiet=False, doubt=doubt)
    is_quiet = fmean(visit.clean_share for visit in visits) >= _QUIET_SHARE
    return _judge(kept, tolerance, is_quiet=is_quiet, doubt=doubt)


def _lost_the_cpu(visit: Visit, tolerance: float) -> bool:
    """To another process or to the hypervisor. No probe sees that, and under load it is steady."""
    usage = visit.usage
    was_off_cpu = usage.own_seconds < usage.seconds * (1 - tolerance / 2)
    return was_off_cpu and (usage.preemptions > 0 or usage.waits == 0)


def _time_on_cpu(visit: Visit) -> Visit:
    if visit.usage.waits or not 0 < visit.usage.own_seconds < visit.usage.seconds:
        return visit
    cycles = visit.mean_cycles * visit.usage.own_seconds / visit.usage.seconds
    return msgspec.structs.replace(visit, cycles=[cycles], mean_cycles=cycles)


def _mean_cycles(visits: Sequence[Visit], hertz: float | None) -> float:
    """With the slow calls that the estimator trims, but not the rare stalls that are the machine's doing."""
    undisturbed = [visit for visit in visits if not visit.usage.preemptions] or visits
    means = sorted(visit.mean_cycles * (hertz or visit.hertz) / visit.hertz for visit in undisturbed)
    return fmean(means[: len(means) - math.ceil(len(means) / 32)] or means)


def _judge(visits: Sequence[Visit], tolerance: float, *, is_quiet: bool, doubt: str = "") -> Verdict:
    elapsed = sum(visit.usage.seconds for visit in visits)
    cpu_share = min(sum(visit.usage.own_seconds for visit in visits) / elapsed, 1.0)
    waits = cpu_share < 1 - tolerance / 2 and 2 * sum(visit.usage.waits > 0 for visit in visits) >= len(
        visits
    )
    hertz = fmean(visit.hertz for visit in visits)
    # Work takes the same cycles at any clock rate, and waiting takes the same seconds.
    common_hertz = hertz if waits and cpu_share < 0.5 else None
    figures = [
        [figure * (common_hertz or visit.hertz) / visit.hertz for figure in visit.cycles] for visit in visits
    ]
    cycles, uncertainty = core.combine_visits(figures, fmean(visit.resolution for visit in visits))
    if not is_quiet and not common_hertz:
        # Sharing only slows a call, so the fastest visits are the nearest to the truth.
        cycles, _ = core.combine_visits(
            sorted(figures, key=fmean)[: math.ceil(len(figures) / _FASTEST_ONE_IN)]
        )
    cycles = max(cycles, 1.0)

    mean = _mean_cycles(visits, common_hertz)
    gap = abs(mean - cycles)
    has_gap = gap > max(tolerance, _EVEN_EXCESS) * cycles
    # On a shared core, the other thread's coming and going explains a gap as well.
    is_uneven = is_quiet and has_gap
    if has_gap:
        uncertainty = max(uncertainty, gap)
    if is_uneven:
        doubt = (
            doubt or f"calls differ in cost: this is their mean, and a typical one takes {cycles:.4g} cycles"
        )
        cycles = mean
    sharing_error = 0 if is_quiet else _SHARING_ERROR * (cpu_share if waits else 1)
    uncertainty = max(uncertainty, sharing_error * cycles)
    if sharing_error >= tolerance:
        doubt = doubt or "the core was not seen to be unshared; the true figure can be as low as half"
    if not uncertainty <= tolerance * cycles:
        doubt = doubt or "the budget ran out before the tolerance was met"
    flags = {"waits": waits, "uneven": is_uneven}
    return Verdict(
        cycles=cycles,
        uncertainty=uncertainty,
        hertz=hertz,
        rounds=sum(len(visit.cycles) for visit in visits),
        cpu_share=cpu_share,
        is_gated=all(visit.is_gated for visit in visits),
        flags=tuple(flag for flag, applies in flags.items() if applies),
        doubt=doubt,
    )
