"""Times two functions in turns, until their ratio gives a verdict."""

import math
import random
import statistics
import time
from collections.abc import Iterator

from roofbench._base.verdict import Verdict, judge
from roofbench._calls.measurement import current_meter, warm_up
from roofbench._calls.ratios import LEAST_TURNS, Ratio, Turn, ratio_of
from roofbench._calls.results import Comparison
from roofbench._host.processor import cpu_name
from roofbench._native import core

# Times are in seconds. Neighbours come and go in milliseconds, so shorter samples meet the same ones.
_SAMPLE = 1e-4
# A shorter call first runs untimed, to get back the caches and to let the interpreter specialise it.
_LONGEST_REWARMED, _MOST_REWARMING_CALLS = 2e-3, 64
_DEFAULT_BUDGET, _DEFAULT_TURNS, _MAX_DEFAULT_BUDGET = 3.0, 200, 10.0
# The first shows costs that only some calls pay. After the second, a verdict needs no precise ratio.
_LEAST_SAMPLING, _ENOUGH_SAMPLING = 0.1, 0.6
# Each look at the turns so far is a chance to be misled, so stopping early takes a wider interval.
_EARLY_MARGIN = 1.5
_LEAST_CLEAN_TURNS = 32
_SHORTEST_CALL = 1e-10


class _Side:
    def __init__(self, copies: Iterator[core.Callee]) -> None:
        self._copies = copies
        self.call_seconds, self._preparing_seconds, _ = warm_up(next(copies))
        self.repeats = 1
        # Single short calls are too coarse to size a sample.
        while self.seconds < _SAMPLE / 2:
            self.repeats = math.ceil(self.repeats * _SAMPLE / self.seconds)
            self.call_seconds = min(self.sample()[0] for _ in range(2))

    @property
    def seconds(self) -> float:
        return self.repeats * (self.call_seconds + self._preparing_seconds + _SHORTEST_CALL)

    def sample(self) -> tuple[float, bool, bool]:
        """Returns a call's seconds, whether the core seemed unshared, and whether the thread
        was preempted."""
        callee = next(self._copies)
        if self.call_seconds + self._preparing_seconds < _LONGEST_REWARMED:
            callee.visit_long(current_meter(), min(self.repeats, _MOST_REWARMING_CALLS), 0)
        while not (visit := callee.visit_long(current_meter(), self.repeats, 0))["cycles"]:
            pass  # The clock's own samples were disturbed.
        seconds = max(visit["mean_cycles"] / visit["hertz"], _SHORTEST_CALL)
        return seconds, visit["clean_share"] == 1, visit["usage"]["preemptions"] > 0


def _best_ratio(turns: list[Turn], tolerance: float, margin: float) -> tuple[Ratio, Verdict, bool]:
    """Prefers the turns on an unshared core, if they settle it. The last result says whether they did."""
    clean = [turn for turn in turns if turn.is_clean]
    overall = ratio_of(turns, tolerance)
    if len(clean) >= _LEAST_CLEAN_TURNS and not overall.is_uneven:
        ratio = ratio_of(clean, tolerance)
        verdict = judge(ratio.value, margin * ratio.uncertainty, tolerance)
        if verdict is not Verdict.INCONCLUSIVE:
            return ratio, verdict, True
    verdict = judge(overall.value, margin * overall.uncertainty, tolerance)
    return overall, verdict, 2 * len(clean) > len(turns)


def _is_settled(turns: list[Turn], tolerance: float, spent: float) -> bool:
    ratio, verdict, _ = _best_ratio(turns, tolerance, _EARLY_MARGIN)
    is_precise = ratio.uncertainty <= max(tolerance * ratio.value / 2, abs(ratio.value - 1) / 20)
    return verdict is not Verdict.INCONCLUSIVE and (is_precise or spent >= _ENOUGH_SAMPLING)


def take_turns(
    old_copies: Iterator[core.Callee],
    new_copies: Iterator[core.Callee],
    tolerance: float,
    budget: float | None,
) -> Comparison:
    old, new = _Side(old_copies), _Side(new_copies)
    if old.repeats <= 2 * new.repeats and new.repeats <= 2 * old.repeats:
        old.repeats = new.repeats  # What a sample costs beside its calls then cancels.
    for_slow_calls = min(_DEFAULT_TURNS * (old.seconds + new.seconds), _MAX_DEFAULT_BUDGET)
    budget = budget or max(_DEFAULT_BUDGET, for_slow_calls)
    turns, chance, is_new_first = list[Turn](), random.Random(), False
    started, next_look = time.perf_counter(), _LEAST_SAMPLING
    while not turns or (spent := time.perf_counter() - started) < budget:
        if len(turns) >= LEAST_TURNS and spent >= next_look:
            if _is_settled(turns, tolerance, spent):
                break
            next_look = 1.25 * spent
        # Each goes first once in two turns, which cancels drift. Chance keeps a periodic cost from
        # picking a side.
        is_new_first = not is_new_first if len(turns) % 2 else chance.random() < 0.5
        samples = [side.sample() for side in ((new, old) if is_new_first else (old, new))]
        seconds, are_clean, were_preempted = zip(*(samples[::-1] if is_new_first else samples), strict=True)
        turns.append(Turn(seconds[0], seconds[1], all(are_clean), any(were_preempted)))
    ratio, verdict, is_quiet = _best_ratio(turns, tolerance, 1)
    old_seconds = statistics.median(turn.old for turn in turns)
    return Comparison(
        ratio=ratio.value,
        uncertainty=ratio.uncertainty,
        verdict=verdict,
        old_seconds=old_seconds,
        new_seconds=statistics.median(turn.new for turn in turns),
        tolerance=tolerance,
        turns=len(turns),
        flags=("shared_core",) * (not is_quiet) + ("uneven",) * ratio.is_uneven,
        cpu=cpu_name(core.current_cpu()),
        clean_share=round(statistics.fmean(turn.is_clean for turn in turns), 3),
    )
