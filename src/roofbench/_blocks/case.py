"""Decides, for one block, which start state to try, and makes its result from the monitor's reply."""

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
from roofbench._host.processor import is_small_core
from roofbench._native import core

# More rounds than the first limit would hold up a batch. Loops, and the blocks of small runs, get the second.
_MAX_ROUNDS, _MAX_EXTENDED_ROUNDS, _MOST_ROUNDS = 128, 1024, 4096
UNSTEADY = "its speed changes from one round to the next by more than the tolerance"
_DETAILS = {
    "settled": "",
    "too_few_rounds": "only {rounds} clean rounds were taken within the {limit}",
    "known_blocks_wrong": "blocks with known figures read wrong on this core; see `roofbench doctor`",
    "clock_too_coarse": "this processor's clock is too coarse for the tolerance",
    "unsteady": UNSTEADY,
    "out_of_budget": "the {limit} ran out before the tolerance was met",
    "rough": "only a few brief samples were clean within the {limit}",
    "never_clean": "{cause}, so this is the figure of its fastest samples there",
}
_NO_CLEAN_TIME = {
    None: "the core was shared whenever it was timed",
    "drift": "code with known figures read wrong beside it, as on a shared core",
    "other_core": "the CPU had moved to another kind of core",
}


def _loads_and_stores(block: Block) -> bool:
    return bool(block.traits & core.TRAIT_STORES) and any(
        each.kind & core.ACCESS_READ for _, each in block.accesses
    )


class Case:
    """One block in progress. Send `message` and `take` its reply, until that gives the result."""

    def __init__(self, index: int, code: bytes, job: Job) -> None:
        """Raises NotTimeableError unless the code is a basic block."""
        self.index = index
        self._job, self._settings = job, job.settings
        self._decoded = decoding = decoded(code)
        self._block = decoding.block if job.is_from_source else decoding.isa.check_order(decoding)
        self._loop = None
        if job.settings.mode == "loop":
            self._loop = decoding.isa.find_loop_exit(code, decoding.instructions, job.closing_branch)
        self._starts = starts(self._block, job.settings)
        self._first_failure: tuple[core.Reply, Start] | None = None
        self._use(next(self._starts))

    def _use(self, start: Start, *, may_overflow_cache: bool = False) -> None:
        if self._settings.mode == "loop":
            self._unrolling = in_a_loop(self._block, start, self._settings, self._loop, self._job.line_offset)
        else:
            self._unrolling = in_a_row(self._block, start, self._settings)
        self._start = start
        self._may_overflow_cache = may_overflow_cache or start.shared_page

    def message(self) -> bytes:
        settings, budget = self._settings, self._job.budget
        max_rounds = min(_MAX_ROUNDS * max(DEFAULT_TOLERANCE / settings.tolerance, 1) ** 2, _MOST_ROUNDS)
        if self._job.is_one_of_few or settings.mode == "loop":
            max_rounds = max(max_rounds, _MAX_EXTENDED_ROUNDS)
        return core.request_message(
            self.index,
            self._block,
            self._start,
            self._unrolling,
            may_overflow_cache=self._may_overflow_cache,
            timeout=settings.timeout,
            goal=(
                settings.tolerance,
                settings.budget if budget is None else budget,
                int(max_rounds),
                self._job.effort,
            ),
        )

    def take(self, reply: core.Reply, monitor: Monitor) -> BlockTiming | None:
        if not reply.verdict:
            return self._take_failure(reply, monitor)
        limit = "budget" if self._job.effort == core.FULL_EFFORT else "deadline"
        detail = _DETAILS[reply.verdict]
        if detail:
            detail = detail.format(rounds=reply.rounds, limit=limit, cause=_NO_CLEAN_TIME[reply.drop_cause])
        return self._timing(
            Status.NOISY if detail else Status.OK,
            detail,
            reply,
            monitor,
            cycles=round(max(reply.cycles, 0.0), 5),
            uncertainty=round(reply.uncertainty, 5),
            pages=reply.pages,
            flags=self._flags(reply, monitor),
        )

    def _flags(self, reply: core.Reply, monitor: Monitor) -> tuple[str, ...]:
        flags = self._job.flags + self._block.flags + ("reloaded",) * bool(self._start.reloaded) + reply.flags
        if self._unrolling.own_branch:
            flags = tuple(flag for flag in flags if flag != "branch_dropped")
        if monitor.lacks_store_bypass and _loads_and_stores(self._block):
            flags += ("store_bypass_disabled",)
        if is_small_core(monitor.cpu, reply.multiply_latency):
            flags += ("small_core",)
        return tuple(dict.fromkeys(flags))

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
        return self._timing(status, detail + self._block.advice, reply, monitor)

    def _loop_branch(self) -> str | None:
        if self._unrolling.own_branch:
            return "own" if self._job.closing_branch else "assumed"
        if self._unrolling.is_loop:
            return "memory_counter" if self._block.free_register == NO_REGISTER else "counter"
        return None

    def _start_values(self, copies: tuple[int, int]) -> str:
        """A register that sets the trip count has the value that it had for the longer run."""
        start, own = self._start, self._unrolling.own_branch
        if own:
            start = replace(start, registers=start.registers.copy())
            start.registers[own.trip_register] = own.start_value(copies[1])
        return start.describe(self._block)

    def _timing(
        self, status: Status, detail: str, reply: core.Reply, monitor: Monitor, **figures: Any
    ) -> BlockTiming:
        settings, sampled = self._settings, reply.sampling_seconds
        copies = reply.copies if reply.verdict else None
        conditions = Conditions(
            host=monitor.host,
            cpu=monitor.cpu_name,
            core=monitor.cpu,
            clock=reply.clock,
            mode=settings.mode,
            memory="bhive" if self._start.shared_page else "separate",
            tolerance=settings.tolerance,
            unroll=copies,
            start=self._start.name,
            start_values=self._start_values(copies or self._unrolling.copies),
            clean_share=round(1 - reply.shared_seconds / sampled, 3) if sampled else None,
            loop_branch=self._loop_branch(),
            line_offset=self._unrolling.line_offset if self._unrolling.is_loop else None,
        )
        text = self._decoded.code.hex()
        return BlockTiming(hex=text, status=status, detail=detail, conditions=conditions, **figures)
