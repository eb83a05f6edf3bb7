"""One function on its way to a result: how many calls make a sample, and when to stop."""

import math
import time
from collections import deque

import msgspec

from roofbench._base.errors import UnsupportedHostError
from roofbench._calls.threads import OtherThreads
from roofbench._calls.verdict import (
    LEAST_LONG_VISITS,
    Usage,
    Verdict,
    Visit,
    allow_for_threads,
    judge_long,
    judge_short,
)
from roofbench._native import core

# Times are in seconds. The probes disturb what follows them: Python code reads up to 20% slow in samples
# of 4 microseconds. Longer samples than these fit fewer quiet moments.
_SHORT_SAMPLE, _LONG_SAMPLE = 3e-5, 4e-4
# Past this, clean probes at a sample's ends say too little about its middle.
_LONGEST_GATED_SAMPLE = 1e-4
_LOOP_STEP = 2e-8
# Sampling for this long lets the core settle, and shows a cost that only some calls pay.
_LEAST_SAMPLING = 0.02
# A visit returns after this long, so that signals are handled and other threads get the GIL.
_VISIT_PATIENCE = 0.01
_WATCHED_SHARE = 0.02
_DEFAULT_BUDGET, _DEFAULT_CALLS, _MOST_DEFAULT_BUDGET = 0.1, 30, 5.0
_REGROUPING, _MOST_REPLANS = 4, 3
_CALIBRATION_ATTEMPTS = 10

_meters: dict[int, core.Meter] = {}


def _current_meter() -> core.Meter:
    for _ in range(_CALIBRATION_ATTEMPTS):
        if meter := _meters.get(core.current_cpu()) or core.open_meter():
            _meters[meter.cpu] = meter
            return meter
    raise UnsupportedHostError(
        "the clock failed its known-answer check: a chain of additions did not read one cycle each. "
        "Cycles cannot be measured under an emulator"
    )


class Measurement:
    def __init__(self, callee: core.Callee, tolerance: float, budget: float | None) -> None:
        self._callee = callee
        self._tolerance = tolerance
        self._given_budget = budget
        self._spent = self._next_judgement = self._watched = self._clean = 0.0
        self._replans_left = _MOST_REPLANS
        self.cpu = _current_meter().cpu

    @property
    def clean_share(self) -> float:
        return self._clean / self._watched if self._watched else 0.0

    @property
    def _budget(self) -> float:
        for_slow_calls = min(_DEFAULT_CALLS * self._call_seconds, _MOST_DEFAULT_BUDGET)
        return self._given_budget or max(_DEFAULT_BUDGET, for_slow_calls)

    def run(self) -> Verdict:
        self._warm_up()
        while self._spent < self._budget:
            # The first visit waits for nothing, since it is what checks the plan.
            self._visit(gated=bool(self._visits))
            if self._spent < self._next_judgement or not self._visits:
                continue
            verdict = self._judge()
            if not verdict.doubt:
                return verdict
            self._next_judgement = self._spent + (self._spent - self._planned_at) / 8
            if self._has_samples_too_short(verdict):
                call_seconds = verdict.cycles / verdict.hertz
                self._start(*_plan(call_seconds, "waits" in verdict.flags), call_seconds)
            elif "uneven" in verdict.flags:
                self._regroup(verdict)
        if not self.is_long and not any(visit.is_gated for visit in self._visits):
            self._visit(gated=False)
        while not self._visits:
            self._visit(gated=False)
        return self._judge()

    def _warm_up(self) -> None:
        """A first call can compile or fault pages in, so it is no sample and no part of the budget."""
        usage = msgspec.convert(self._callee.try_calls(1), Usage)
        if usage.seconds < _VISIT_PATIENCE:
            usage = msgspec.convert(self._callee.try_calls(1), Usage)
        self._start(*_plan(usage.seconds, usage.waits > 0), usage.seconds)

    def _start(self, is_long: bool, repeats: int, call_seconds: float) -> None:
        self.is_long, self.repeats = is_long, repeats
        self._call_seconds = call_seconds
        self._others = OtherThreads()
        self._visits: deque[Visit] = deque(maxlen=core.MAX_VISITS)
        self._planned_at = self._spent
        self._next_judgement = self._spent + _LEAST_SAMPLING

    def _visit(self, *, gated: bool) -> None:
        meter = _current_meter()
        self.cpu = meter.cpu
        started = time.perf_counter()
        if self.is_long:
            watch = _WATCHED_SHARE * self.repeats * self._call_seconds
            fields = self._callee.visit_long(meter, self.repeats, watch)
        else:
            patience = min(_VISIT_PATIENCE, self._budget - self._spent) if gated else _VISIT_PATIENCE
            fields = self._callee.visit_short(meter, self.repeats, gated, patience)
        visit = msgspec.convert(fields, Visit)
        seconds = time.perf_counter() - started
        self._spent += seconds
        if gated or self.is_long:
            self._watched += seconds
            self._clean += seconds * visit.clean_share
        if visit.cycles:
            self._visits.append(visit)
            if len(self._visits) == 1 and self._replans_left:
                self._check_plan(visit)

    def _check_plan(self, visit: Visit) -> None:
        """Starts again if the warm-up gave a wrong idea of the call."""
        cycles = min(visit.cycles) if visit.usage.preemptions else visit.mean_cycles
        self._call_seconds = max(cycles, 1) / visit.hertz
        waits = 2 * visit.usage.waits >= (self.repeats if self.is_long else len(visit.cycles) + 1)
        is_long, repeats = _plan(self._call_seconds, waits)
        # Past the budget, only a plan that costs little is still worth a change.
        is_affordable = self._spent < self._budget or (self.is_long and repeats > 2 * self.repeats)
        if is_affordable and (is_long != self.is_long or not repeats / 2 <= self.repeats <= 2 * repeats):
            self._replans_left -= 1
            self._start(is_long, repeats, self._call_seconds)

    def _regroup(self, verdict: Verdict) -> None:
        """Makes samples long enough that each holds its share of the slow calls, while the budget allows."""
        call_seconds = verdict.cycles / verdict.hertz
        repeats = _REGROUPING * self.repeats
        sample = repeats * call_seconds
        if max(2 * LEAST_LONG_VISITS * sample, 1.5 * _LEAST_SAMPLING) < self._budget - self._spent:
            self._replans_left = 0
            self._start(self.is_long or sample > _LONGEST_GATED_SAMPLE, repeats, call_seconds)

    def _judge(self) -> Verdict:
        visits = list(self._visits)
        if self.is_long:
            verdict = judge_long(visits, self._tolerance, _LEAST_SAMPLING)
        else:
            verdict = judge_short(visits, self._tolerance)
        if not verdict.doubt and self._has_samples_too_short(verdict):
            verdict = msgspec.structs.replace(verdict, doubt="the calls became too fast for their samples")
        return allow_for_threads(verdict, self._others.recent_share())

    def _has_samples_too_short(self, verdict: Verdict) -> bool:
        """The function has sped up, or the visit that checked the plan was disturbed."""
        return self.repeats * (verdict.cycles / verdict.hertz + _LOOP_STEP) < _SHORT_SAMPLE / 4


def _plan(call_seconds: float, waits: bool) -> tuple[bool, int]:
    """Whether samples are long, and the calls in each."""
    is_long = waits or call_seconds > _LONGEST_GATED_SAMPLE
    return is_long, math.ceil((_LONG_SAMPLE if is_long else _SHORT_SAMPLE) / (call_seconds + _LOOP_STEP))
