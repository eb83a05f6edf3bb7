"""Decides which functions to copy, and has the copies installed in each address space."""

import time
from collections import Counter, defaultdict
from heapq import nlargest

from roofbench._programs.catalog import Catalog, Function
from roofbench._programs.recording import Recording
from roofbench._programs.spaces import Mapping, Place, Space, address_in
from roofbench._programs.tracer import Cause, Tracer

JIT_TEMPLATE = "it has no unwind table, and may be a template for a JIT"
REASONS = {
    Cause.USES_GS: "the program uses the gs register, which counters need",
    Cause.HAS_SECCOMP_FILTER: "the program has a seccomp filter of its own",
    Cause.HAS_MEMORY_LIMIT: "the program's address space is limited, as by `ulimit -v`",
    Cause.CANNOT_MAP: "memory for counters could not be mapped in the program",
    Cause.CODE_DIFFERS: "its code in memory differs from its file",
    Cause.NO_ROOM_NEARBY: "there is no free memory within a jump of it",
    Cause.FAULTED: "it faulted, and was put back as it was",
}
# Each batch stops the program, so functions that are cheap to copy are gathered for this long.
_BATCH_SECONDS = 0.015
# An order is repeated after this many more uncounted samples, and then after ever more.
_PATIENCE_SAMPLES = 32
# The program waits for urgent copies, in all for this long and this share of its time.
_PAUSE_SECONDS, _PAUSE_SHARE = 0.5, 0.03
_LARGE_BYTES = 1 << 13


class Counting:
    def __init__(
        self, catalog: Catalog, tracer: Tracer, recording: Recording, spaces: dict[int, Space]
    ) -> None:
        self._catalog, self._tracer, self._recording, self._spaces = catalog, tracer, recording, spaces
        self._uncounted: defaultdict[int, Counter[Function]] = defaultdict(Counter)
        self._wanted: dict[Function, set[tuple[int, Mapping]]] = {}
        self._urgency = Counter[Function]()
        self._began, self._paused_seconds = time.monotonic(), 0.0
        self._orders: list[tuple[int, int, int]] = []
        for function in catalog.copied:
            assert function.copy
            tracer.define(function.copy.definition)

    @property
    def has_work(self) -> bool:
        return bool(self._wanted)

    def note_uncounted(self, number: int, place: Place, *, may_copy: bool) -> None:
        function, space = place.function, self._spaces[number]
        if function.refusal or self._is_refused(space, place.mapping, function):
            return
        if place.mapping not in space.supplied:
            self._supply(number, place.mapping)
        self._uncounted[number][function] += 1
        batches, rest = divmod(self._uncounted[number][function] - 1, _PATIENCE_SAMPLES)
        if function.copy and not rest and batches.bit_count() <= 1:
            self._order(number, place.mapping, function)
        elif not function.copy and may_copy:
            self._wanted.setdefault(function, set()).add((number, place.mapping))
            self._urgency[function] += 1

    def _is_refused(self, space: Space, mapping: Mapping, function: Function) -> bool:
        refusal = space.refusal
        if not mapping.is_private_and_constant:
            refusal = "its code is writable or shared"
        elif space.has_generated_code and not function.extent.frame:
            function.refusal = refusal = JIT_TEMPLATE
        if refusal:
            self._recording.refusals[function] = refusal
        return refusal is not None

    def _order(self, number: int, mapping: Mapping, function: Function) -> None:
        if not function.refusal and (address := address_in(mapping, function.file, function)):
            self._orders.append((number, function.copy_number, address))
            self._recording.ordered_at.setdefault(function, self._recording.seconds)

    def _supply(self, number: int, mapping: Mapping) -> None:
        """What was hot in one process will be in the next."""
        space, file = self._spaces[number], self._catalog.files.get(mapping.file)
        space.supplied.add(mapping)
        for function in file.functions.values() if file else ():
            if function.copy and not self._is_refused(space, mapping, function):
                self._order(number, mapping, function)

    def supply_held(self, number: int) -> None:
        """Installs every copy before its function first runs."""
        space = self._spaces[number]
        for mapping in set(space.mappings) - space.supplied:
            self._supply(number, mapping)
        self.work()
        self._tracer.release(number)

    def work(self) -> None:
        """Copies the hottest functions that are waiting, for a short while."""
        start = time.monotonic()
        waiting = nlargest(64, self._wanted, key=self._urgency.__getitem__)
        urgent = [function for function in waiting if self._is_urgent(function)]
        may_pause = self._paused_seconds < _PAUSE_SECONDS + _PAUSE_SHARE * (start - self._began)
        paused = {number for function in urgent for number, _ in self._wanted[function] if may_pause}
        for number in paused:
            self._tracer.pause(number)
        self._tracer.flush()
        for function in urgent or waiting:
            self._copy(function)
            if not paused and time.monotonic() > start + _BATCH_SECONDS:
                break
        self._tracer.install(self._orders)
        self._orders = []
        for number in paused:
            self._tracer.release(number)
        self._paused_seconds += time.monotonic() - start if paused else 0

    def _is_urgent(self, function: Function) -> bool:
        """Much of a hot function's work would go uncounted while it, or a large one, was being copied."""
        is_slow = not function.file.is_scanned or function.extent.end - function.extent.start > _LARGE_BYTES
        return is_slow or self._urgency[function] > 1

    def _copy(self, function: Function) -> None:
        self._catalog.make_copy(function, self._recording.seconds_by_address(function))
        if function.copy:
            self._tracer.define(function.copy.definition)
        for number, mapping in self._wanted.pop(function):
            self._order(number, mapping, function)

    def note(self, number: int, copy_number: int, cause: Cause) -> None:
        if cause >= Cause.CODE_DIFFERS:
            self._recording.refusals[self._catalog.copied[copy_number]] = REASONS[cause]
        elif cause is Cause.TOO_MANY_THREADS:
            self._recording.shares_counters = True
        elif number in self._spaces:
            self._spaces[number].refusal = REASONS[cause]

    def forget(self, number: int) -> None:
        self._uncounted.pop(number, None)
