"""Decides, for one function, how many calls make a sample and when to stop.

A visit is one trip into the native sampler. It is gated if it keeps only the samples around which the probes
saw no other thread on the core.
"""

import math
import time
from collections import deque

import msgspec

from roofbench._base.errors import UnsupportedHostError
from roofbench._calls.estimate import (
    MIN_LONG_VISITS,
    Estimate,
    Visit,
    estimate_long,
    estimate_short,
    of_one_kind_of_core,
)
from roofbench._calls.threads import OtherThreads
from roofbench._host.processor import is_small_core, is_store_bypass_disabled
from roofbench._native import core

# Times are in seconds. The probes disturb what follows them: Python code reads up to 20% slow in samples
# of 4 microseconds. Longer samples than these are less often clean.
_SHORT_SAMPLE, _LONG_SAMPLE = 3e-5, 4e-4
# Past this, clean probes at a sample's ends say too little about its middle.
_MAX_GATED_SAMPLE = 1e-4
_LOOP_STEP = 2e-8
# A call that is timed alone has system calls around it.
_ACCOUNTING = 2e-6
# Sampling for this long lets the core settle, and shows a cost that only some calls pay.
_MIN_SAMPLING = 0.02
# A visit returns after this long, so that signals are handled and other threads get the GIL.
_MAX_VISIT_SECONDS = 0.01
_WATCHED_SHARE = 0.02
_DEFAULT_BUDGET, _DEFAULT_CALLS, _MAX_DEFAULT_BUDGET = 0.1, 30, 5.0
_REGROUPING, _MAX_REPLANS = 4, 3
_CALIBRATION_ATTEMPTS = 10

_meters: dict[int, core.Meter] = {}


def current_meter() -> core.Meter:
    for _ in range(_CALIBRATION_ATTEMPTS):
        if meter := _meters.get(core.current_cpu()) or core.open_meter():
            _meters[meter.cpu] = meter
            return meter
    raise UnsupportedHostError(
        "the clock failed its known-answer check: a chain of additions read over twice or under half its "
        "cycles, as it does under an emulator"
    )


def warm_up(callee: core.Callee) -> tuple[float, float, bool]:
    """Returns the seconds of a call and of its preparation, and whether the call waited.

    A first call can compile or fault pages in, so it is no sample and no part of the budget.
    """
    for _ in range(2):
        preparing = 0.0
        if callee.preparation:
            started = time.perf_counter()
            callee.preparation()
            preparing = time.perf_counter() - started + _ACCOUNTING
        usage = callee.try_calls(1)
        if usage["seconds"] >= _MAX_VISIT_SECONDS:
            break
    return usage["seconds"], preparing, usage["waits"] > 0


class Measurement:
    def __init__(self, callee: core.Callee, tolerance: float, budget: float | None) -> None:
        self._callee = callee
        self._tolerance = tolerance
        self._given_budget = budget
        self._spent = self._next_estimate_at = self._watched = self._clean = 0.0
        self._replans_left = _MAX_REPLANS
        self._preparing_seconds = 0.0
        self._host_flags = ("store_bypass_disabled",) * is_store_bypass_disabled()
        self.cpu = current_meter().cpu

    @property
    def clean_share(self) -> float:
        return self._clean / self._watched if self._watched else 0.0

    @property
    def _budget(self) -> float:
        for_slow_calls = min(
            _DEFAULT_CALLS * (self._call_seconds + self._preparing_seconds), _MAX_DEFAULT_BUDGET
        )
        return self._given_budget or max(_DEFAULT_BUDGET, for_slow_calls)

    def run(self) -> Estimate:
        self._warm_up()
        while self._spent < self._budget:
            # The first visit only checks the sample length, so it does not wait for a quiet core.
            self._visit(gated=bool(self._visits))
            if self._spent < self._next_estimate_at or not self._visits:
                continue
            estimate = self._estimate()
            if not estimate.problem:
                return estimate
            self._next_estimate_at = self._spent + (self._spent - self._planned_at) / 8
            if self._has_samples_too_short(estimate):
                self._start(*self._plan(estimate.seconds, "waits" in estimate.flags), estimate.seconds)
            elif "uneven" in estimate.flags:
                self._regroup(estimate)
        if not self.is_long and not any(visit.is_gated for visit in self._visits):
            self._visit(gated=False)
        while not self._visits:
            self._visit(gated=False)
        return self._estimate()

    def _warm_up(self) -> None:
        seconds, self._preparing_seconds, waits = warm_up(self._callee)
        self._start(*self._plan(seconds, waits), seconds)

    def _plan(self, call_seconds: float, waits: bool) -> tuple[bool, int]:
        """Returns whether the samples are too long to be gated, and the number of calls in each."""
        is_long = waits or call_seconds > _MAX_GATED_SAMPLE or self._callee.preparation is not None
        each = call_seconds + self._preparing_seconds + _LOOP_STEP
        return is_long, math.ceil((_LONG_SAMPLE if is_long else _SHORT_SAMPLE) / each)

    def _start(self, is_long: bool, repeats: int, call_seconds: float) -> None:
        self.is_long, self.repeats = is_long, repeats
        self._call_seconds = call_seconds
        self._others = OtherThreads()
        self._visits: deque[Visit] = deque(maxlen=core.MAX_VISITS)
        self._planned_at = self._spent
        self._next_estimate_at = self._spent + _MIN_SAMPLING

    def _visit(self, *, gated: bool) -> None:
        meter = current_meter()
        self.cpu = meter.cpu
        started = time.perf_counter()
        if self.is_long:
            watch = _WATCHED_SHARE * self.repeats * (self._call_seconds + self._preparing_seconds)
            fields = self._callee.visit_long(meter, self.repeats, watch)
        else:
            max_wait = min(_MAX_VISIT_SECONDS, self._budget - self._spent) if gated else _MAX_VISIT_SECONDS
            fields = self._callee.visit_short(meter, self.repeats, gated, max_wait)
        cpus = meter.cpu, core.current_cpu()
        is_small = any(is_small_core(cpu, fields["multiply_latency"]) for cpu in cpus)
        visit = msgspec.convert(fields | {"is_on_small_core": is_small}, Visit)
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
        """Starts again with another sample length if the warm-up misjudged the call."""
        cycles = min(visit.cycles) if visit.usage.preemptions else visit.mean_cycles
        self._call_seconds = max(cycles, 1) / visit.hertz
        waits = 2 * visit.usage.waits >= (self.repeats if self.is_long else len(visit.cycles) + 1)
        is_long, repeats = self._plan(self._call_seconds, waits)
        # Once the budget is spent, start again only if long calls have turned out much faster, and so cheap.
        is_affordable = self._spent < self._budget or (self.is_long and repeats > 2 * self.repeats)
        if is_affordable and (is_long != self.is_long or not repeats / 2 <= self.repeats <= 2 * repeats):
            self._replans_left -= 1
            self._start(is_long, repeats, self._call_seconds)

    def _regroup(self, estimate: Estimate) -> None:
        """Makes samples long enough that each holds its share of the slow calls, while the budget allows."""
        repeats = _REGROUPING * self.repeats
        sample = repeats * (estimate.seconds + self._preparing_seconds)
        if max(2 * MIN_LONG_VISITS * sample, 1.5 * _MIN_SAMPLING) < self._budget - self._spent:
            self._replans_left = 0
            self._start(self.is_long or sample > _MAX_GATED_SAMPLE, repeats, estimate.seconds)

    def _estimate(self) -> Estimate:
        visits = of_one_kind_of_core(self._visits)
        if self.is_long:
            estimate = estimate_long(visits, self._tolerance, _MIN_SAMPLING)
        else:
            estimate = estimate_short(visits, self._tolerance)
        if not estimate.problem and self._has_samples_too_short(estimate):
            estimate = msgspec.structs.replace(
                estimate, problem="the calls became too fast for their samples"
            )
        estimate = estimate.allowing_for_threads(self._others.recent_share())
        flags = ("small_core",) * visits[0].is_on_small_core + self._host_flags
        return msgspec.structs.replace(estimate, flags=estimate.flags + flags)

    def _has_samples_too_short(self, estimate: Estimate) -> bool:
        """This happens if the function speeds up, or if the first visit was disturbed."""
        return self.repeats * (estimate.seconds + self._preparing_seconds + _LOOP_STEP) < _SHORT_SAMPLE / 4
