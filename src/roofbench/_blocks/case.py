"""Decides, for one block, which start state to try, how many rounds to take, and when to stop.

A visit is one request to a monitor. It takes several rounds, and each round gives one figure.
"""

import math
from itertools import chain
from typing import Any

from msgspec.structs import replace

from roofbench._base.options import DEFAULT_TOLERANCE
from roofbench._base.status import NotTimeableError, Status
from roofbench._blocks.failures import explain
from roofbench._blocks.monitor import Monitor
from roofbench._blocks.results import BlockTiming, Conditions
from roofbench._blocks.settings import Job
from roofbench._blocks.starts import Start, on_one_page, starts
from roofbench._blocks.unrolling import in_a_loop, in_a_row
from roofbench._code.isa.block import Block
from roofbench._code.isa.native import decoded
from roofbench._code.isa.registers import NO_REGISTER
from roofbench._host.processor import cpu_name, host_name, is_small_core
from roofbench._native import core

_TOLERANCE_FLOOR = 0.02  # cycles
_FIRST_ROUNDS, _MIN_ROUNDS, _MIN_VISITS = 5, 8, 2
# More rounds than the first limit would hold up a batch. Loops, and the blocks of small runs, get the second.
_MAX_ROUNDS, _MAX_EXTENDED_ROUNDS = 128, 1024
# A visit waits at most this long for clean samples, so that another core can take the block.
_MAX_WAIT_SECONDS = 0.05
# A run takes whole cycles, and the two round differently, the same way in every round.
_END_CYCLES = 0.5
_PLACEMENT_SPREAD = 0.05  # of the middle half of the rounds
_NO_CLEAN_TIME = {
    None: "no time on an unshared core was found within the budget",
    "drift": "code with known figures read wrong beside it, as it does on a shared core",
    "other_core": "the CPU was not on the kind of core that it began on",
}


def _loads_and_stores(block: Block) -> bool:
    return bool(block.traits & core.TRAIT_STORES) and any(
        each.kind & core.ACCESS_READ for _, each in block.accesses
    )


def _varies_with_placement(visits: list[list[float]], cycles: float) -> bool:
    """Each round has the loop at another address. The figure is their mean, but a function has only one."""
    rounds = sorted(chain.from_iterable(visits))
    quarter = len(rounds) // 4
    return bool(quarter) and rounds[-1 - quarter] - rounds[quarter] > _PLACEMENT_SPREAD * cycles


class Case:
    """One block in progress. Call `next_message` and `take` in turn, until `take` returns the result."""

    def __init__(self, index: int, code: bytes, job: Job) -> None:
        """Raises NotTimeableError unless the code is a basic block."""
        self.index = index
        self._settings = job.settings
        self._decoded = decoding = decoded(code)
        self._block = decoding.block if job.is_from_source else decoding.isa.check_order(decoding)
        self._own_flags = job.flags + self._block.flags
        self._job = job
        self._loop = None
        if job.settings.mode == "loop":
            self._loop = decoding.isa.find_loop_exit(code, decoding.instructions, job.closing_branch)
        self._drop_cause: str | None = None
        self._starts = starts(self._block, job.settings)
        self._first_failure: tuple[core.Reply, Start] | None = None
        self._sampling_seconds = self._shared_seconds = 0.0
        self.is_gated = True
        self._use(next(self._starts))

    def _use(self, start: Start, *, may_overflow_cache: bool = False) -> None:
        settings = self._settings
        if settings.mode == "loop":
            self._unrolling = in_a_loop(self._block, start, settings, self._loop, self._job.line_offset)
        else:
            self._unrolling = in_a_row(self._block, start, settings)
        self._start = start
        self._may_overflow_cache = may_overflow_cache or start.shared_page
        self._request = core.Request(
            self._block,
            start,
            self._unrolling,
            may_overflow_cache=self._may_overflow_cache,
            timeout=settings.timeout,
        )
        self._visits: list[list[float]] = []
        self._resolution = self._block_error = self._loop_error = 0.0
        self._multiply_latency = math.inf
        self._wanted_rounds = _FIRST_ROUNDS
        self._pages = 0
        self._copies: tuple[int, int] | None = None
        self._flags = dict.fromkeys(self._own_flags + (("reloaded",) if start.reloaded else ()))
        if self._unrolling.own_branch:
            self._flags.pop("branch_dropped", None)

    def next_message(self, max_wait: float) -> bytes:
        max_wait = min(self._settings.budget - self._sampling_seconds, _MAX_WAIT_SECONDS, max_wait)
        return self._request.message(self._wanted_rounds, self.is_gated, max(max_wait, 0))

    def take(
        self, reply: core.Reply, monitor: Monitor, *, keep_waiting: bool = True, is_one_of_few: bool = False
    ) -> BlockTiming | None:
        self._clock = reply.clock
        if reply.outcome != "ran":
            return self._take_failure(reply, monitor)
        self._flags.update(dict.fromkeys(reply.flags))
        if not self.is_gated:
            return self._from_shared_core(reply, monitor)
        self._sampling_seconds += reply.sampling_seconds
        self._shared_seconds += reply.shared_seconds
        self._drop_cause = reply.drop_cause or self._drop_cause
        # Rounds from a small core are not mixed with those from a large one, whose multiplier is faster.
        if reply.cycles and reply.multiply_latency <= self._multiply_latency:
            if (reply.copies, reply.multiply_latency) != (self._copies, self._multiply_latency):
                self._visits, self._copies, self._multiply_latency = [], reply.copies, reply.multiply_latency
            self._visits.append(reply.cycles)
            self._resolution, self._block_error = reply.resolution, reply.block_error
            if self._settings.mode == "loop":
                self._loop_error = reply.loop_error / (reply.copies[1] - reply.copies[0])
        self._pages = reply.pages or self._pages
        out_of_time = self._sampling_seconds >= self._settings.budget or not (keep_waiting or reply.cycles)
        rounds = sum(map(len, self._visits))
        if rounds < _MIN_ROUNDS // 2:
            self.is_gated = not out_of_time
            return None

        cycles, uncertainty = core.combine_visits(self._visits, self._resolution)
        bias = math.hypot(self._block_error * cycles, self._loop_error)
        short, long = reply.copies
        uncertainty = math.hypot(uncertainty, bias, _END_CYCLES / (long - short))
        if reply.cycles:
            self._request.settle(reply, max(cycles, 1e-3))
        tolerance = self._settings.tolerance
        target = max(tolerance * cycles, _TOLERANCE_FLOOR)
        is_confirmed = len(self._visits) >= _MIN_VISITS and rounds >= _MIN_ROUNDS
        if is_confirmed and uncertainty <= target and cycles > -uncertainty:
            return self._result(Status.OK, cycles, uncertainty, "", monitor)
        max_rounds = _MAX_ROUNDS * max(DEFAULT_TOLERANCE / tolerance, 1) ** 2
        if is_one_of_few or self._settings.mode == "loop":
            max_rounds = max(max_rounds, _MAX_EXTENDED_ROUNDS)
        needed_rounds = rounds * (uncertainty / target) ** 2
        cannot_converge = rounds >= max_rounds or (
            rounds >= max_rounds / 5 and needed_rounds > 2 * max_rounds
        )
        is_too_coarse = is_confirmed and math.hypot(self._resolution, bias) >= target
        if out_of_time or cannot_converge or is_too_coarse or len(self._visits) == core.MAX_VISITS:
            if not is_confirmed:
                detail = f"only {rounds} clean rounds were taken within the budget"
            elif is_too_coarse and bias > self._resolution:
                detail = "blocks with known figures read wrong on this core; see `roofbench doctor`"
            elif is_too_coarse:
                detail = "this processor's clock is too coarse for the tolerance"
            elif cannot_converge:
                detail = "its speed changes from one round to the next by more than the tolerance"
            else:
                detail = "the budget ran out before the tolerance was met"
            return self._result(Status.NOISY, cycles, uncertainty, detail, monitor)
        if is_confirmed:
            self._wanted_rounds = min(max(math.ceil(needed_rounds) - rounds, _FIRST_ROUNDS), core.MAX_ROUNDS)
        return None

    def _from_shared_core(self, reply: core.Reply, monitor: Monitor) -> BlockTiming | None:
        if len(reply.cycles) < 2:
            return None
        self._copies = reply.copies
        cycles, uncertainty = core.combine_visits([reply.cycles])
        detail = f"{_NO_CLEAN_TIME[self._drop_cause]}; the true figure can be as low as half"
        # The spread says nothing here: a shared core is steadily slow, by up to a factor of two.
        return self._result(Status.NOISY, cycles, max(uncertainty, cycles / 2), detail, monitor)

    def _take_failure(self, reply: core.Reply, monitor: Monitor) -> BlockTiming | None:
        if reply.outcome == "wrong_trip_count":
            assert self._loop
            self._loop = self._loop._replace(compared=None)
            self._use(self._start, may_overflow_cache=self._may_overflow_cache)
            return None
        if reply.outcome == "overflows_cache" and not self._may_overflow_cache:
            # One page cannot hold values that were asked for at particular addresses.
            keeps_pages = bool(self._settings.memory_ranges)
            start = self._start if keeps_pages else on_one_page(self._start, self._block, self._settings)
            self._use(start, may_overflow_cache=True)
            return None
        self._first_failure = self._first_failure or (reply, self._start)
        status, detail = explain(reply, self._decoded, self._settings.timeout)
        if status is Status.FAULT and reply.outcome != "runner_lost":
            for start in self._starts:
                try:
                    self._use(start)
                except NotTimeableError:
                    continue
                return None
            reply, self._start = self._first_failure
            status, detail = explain(reply, self._decoded, self._settings.timeout)
        self._copies = None
        return self._timing(status, detail + self._block.advice, monitor)

    def _result(
        self, status: Status, cycles: float, uncertainty: float, detail: str, monitor: Monitor
    ) -> BlockTiming:
        if monitor.lacks_store_bypass and _loads_and_stores(self._block):
            self._flags["store_bypass_disabled"] = None
        if self._settings.mode == "loop" and _varies_with_placement(self._visits, cycles):
            self._flags["placement_dependent"] = None
        if self._visits and is_small_core(monitor.cpu, self._multiply_latency):
            self._flags["small_core"] = None
        cycles, uncertainty, flags = round(max(cycles, 0.0), 5), round(uncertainty, 5), tuple(self._flags)
        return self._timing(
            status, detail, monitor, cycles=cycles, uncertainty=uncertainty, pages=self._pages, flags=flags
        )

    def _loop_branch(self) -> str | None:
        if self._unrolling.own_branch:
            return "own" if self._job.closing_branch else "assumed"
        if self._unrolling.is_loop:
            return "memory_counter" if self._block.free_register == NO_REGISTER else "counter"
        return None

    def _start_values(self) -> str:
        """A register that sets the trip count has the value that it had for the longer run."""
        start, own = self._start, self._unrolling.own_branch
        if own:
            start = replace(start, registers=start.registers.copy())
            start.registers[own.trip_register] = own.start_value((self._copies or self._unrolling.copies)[1])
        return start.describe(self._block)

    def _timing(self, status: Status, detail: str, monitor: Monitor, **figures: Any) -> BlockTiming:
        settings, sampled = self._settings, self._sampling_seconds
        conditions = Conditions(
            host=host_name(),
            cpu=cpu_name(monitor.cpu),
            core=monitor.cpu,
            clock=self._clock,
            mode=settings.mode,
            memory="bhive" if self._start.shared_page else "separate",
            tolerance=settings.tolerance,
            unroll=self._copies,
            start=self._start.name,
            start_values=self._start_values(),
            clean_share=round(1 - self._shared_seconds / sampled, 3) if sampled else None,
            loop_branch=self._loop_branch(),
            line_offset=self._unrolling.line_offset if self._unrolling.is_loop else None,
        )
        text = self._decoded.code.hex()
        return BlockTiming(hex=text, status=status, detail=detail, conditions=conditions, **figures)
