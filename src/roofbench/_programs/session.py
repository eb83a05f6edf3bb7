"""Runs the program once under the tracer, and records what that reports."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from enum import Enum, auto

import numpy as np

from roofbench._programs.catalog import Catalog
from roofbench._programs.counting import JIT_TEMPLATE, Counting
from roofbench._programs.launch import Child, Command, privileges_of
from roofbench._programs.recording import Recording, Registers, Stack
from roofbench._programs.spaces import Place, Space
from roofbench._programs.tracer import (
    NEW_SPACE,
    NOTICE,
    NUMBER,
    REGISTERS,
    SAMPLE,
    TOTALS,
    Cause,
    Report,
    Totals,
    Tracer,
)

_PATIENCE_SECONDS = 0.05
# A program gets this long to end after Ctrl-C. One that goes on is let go, and the profile ends there.
_INTERRUPT_GRACE_SECONDS = 2.0
_SETTLED_SECONDS = 1.0


class Mode(Enum):
    SAMPLE = auto()
    COUNT_WHEN_HOT = auto()
    COUNT_FROM_START = auto()


@contextmanager
def catching(signals: Sequence[int]) -> Iterator[list[int]]:
    """Collects the signals in a list, unless the caller ignores or handles them."""
    caught: list[int] = []
    usual = (signal.SIG_DFL, signal.default_int_handler)
    is_main = threading.current_thread() is threading.main_thread()
    previous = {one: signal.getsignal(one) for one in signals if is_main and signal.getsignal(one) in usual}
    try:
        for one in previous:
            signal.signal(one, lambda number, _frame: caught.append(number))
        yield caught
    finally:
        for one, handler in previous.items():
            signal.signal(one, handler)


class _Session:
    def __init__(self, catalog: Catalog, tracer: Tracer, mode: Mode) -> None:
        self.recording, self.has_ended = Recording(), False
        self._catalog, self._tracer, self._mode = catalog, tracer, mode
        self._spaces: dict[int, Space] = {}
        self._places: dict[int, dict[int, Place]] = {}
        self._counting = Counting(catalog, tracer, self.recording, self._spaces)
        self.attach_error: int | None = None

    def step(self) -> None:
        for kind, body in self._tracer.exchange(0 if self._counting.has_work else _PATIENCE_SECONDS):
            if kind == Report.SAMPLE:
                self._sample(body)
            else:
                self._event(Report(kind), body)
        if not self.has_ended:
            self._counting.work()

    def _sample(self, body: bytes) -> None:
        number, is_counted, address, thread, nanoseconds, busy_threads = SAMPLE.unpack_from(body)
        space, places, seconds = self._spaces[number], self._places[number], 1e-9 * nanoseconds
        place = places.get(address) or space.locate(address)
        if isinstance(place, str):
            self.recording.elsewhere[place] += seconds
            return
        places[address] = place
        registers = Registers(number, thread, body[SAMPLE.size : SAMPLE.size + REGISTERS.size])
        self.recording.add(place, registers, seconds, busy_threads, is_counted=is_counted)
        if len(body) > SAMPLE.size + REGISTERS.size:
            self.recording.add_stack(Stack(place, space.mappings, body[SAMPLE.size :]))
        if self._mode is Mode.SAMPLE:
            if space.has_generated_code and not place.function.extent.frame:
                place.function.refusal = JIT_TEMPLATE
        elif not is_counted:
            self._counting.note_uncounted(number, place, may_copy=self._mode is Mode.COUNT_WHEN_HOT)

    def _event(self, kind: Report, body: bytes) -> None:
        (number,) = NUMBER.unpack_from(body)
        if kind is Report.ATTACHED:
            self.attach_error = number
        elif kind is Report.SPACE:
            self._new_space(number, NEW_SPACE.unpack_from(body)[1], os.fsdecode(body[NEW_SPACE.size :]))
        elif kind is Report.MAPS:
            self._spaces[number].remap(body[NUMBER.size :])
            self._places[number] = {}
        elif kind is Report.HELD:
            self._counting.supply_held(number)
        elif kind is Report.NOTICE:
            self._notice(*NOTICE.unpack(body))
        elif kind is Report.GONE:
            del self._spaces[number], self._places[number]
            self._counting.forget(number)
        else:
            self.recording.totals = Totals._make(TOTALS.unpack_from(body))
            self.recording.counters = np.frombuffer(body, np.uint64, offset=TOTALS.size).tolist()
            self.has_ended = True

    def _new_space(self, number: int, parent: int, path: str) -> None:
        self._spaces[number], self._places[number] = Space(self._catalog, self._spaces.get(parent)), {}
        self.recording.spaces += 1
        if not parent and os.geteuid() and (kind := privileges_of(path)):
            self.recording.warnings[f"{path} is {kind}, but ran without those rights, being traced"] = None

    def _notice(self, number: int, copy_number: int, cause: int) -> None:
        if cause == Cause.IS_32_BIT:
            self.recording.warnings["a 32-bit program ran, and its time is among the system's"] = None
        else:
            self._counting.note(number, copy_number, Cause(cause))
            if cause == Cause.USES_GS:
                self.recording.uses_gs = True


def record(
    command: Command,
    catalog: Catalog,
    mode: Mode,
    *,
    forwarded: Sequence[int],
    streams: Sequence[int | None] = (None, None, None),
    meanwhile: Callable[[], object] = lambda: None,
) -> tuple[Recording, Child]:
    """Returns when the program has ended or outlived a Ctrl-C. It calls `meanwhile` after a second."""
    with closing(Tracer()) as tracer:
        child = Child(command, tracer, streams)
        try:
            tracer.attach(
                child.pid, starts_at_exec=not callable(command), holds_new_code=mode is Mode.COUNT_FROM_START
            )
            session = _Session(catalog, tracer, mode)
            while session.attach_error is None:
                session.step()
            with catching(forwarded) as caught:
                child.start(session.attach_error)
                _follow(session, tracer, caught, meanwhile)
        except BaseException:
            tracer.disown()
            child.abandon()
            raise
    return session.recording, child


def _follow(session: _Session, tracer: Tracer, caught: list[int], meanwhile: Callable[[], object]) -> None:
    settles_at: float | None = time.monotonic() + _SETTLED_SECONDS
    gives_up_at = None
    while not session.has_ended:
        session.step()
        now = time.monotonic()
        while caught:
            tracer.forward(number := caught.pop())
            if number == signal.SIGINT and not session.recording.was_interrupted:
                session.recording.was_interrupted, gives_up_at = True, now + _INTERRUPT_GRACE_SECONDS
        if gives_up_at and now > gives_up_at:
            tracer.finish()
            gives_up_at = None
        if settles_at and now > settles_at:
            meanwhile()
            settles_at = None
