"""Keeps the best slices of a measurement that lacked clean ones, so that a later run can complete it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from roofbench._base.files import atomic_output
from roofbench._host.ceilings.estimate import SLICE, Estimate
from roofbench._host.ceilings.plan import Ceiling, Kernel
from roofbench._host.ceilings.trials import Result, Trials

# Free memory can limit a working set, so it varies between runs. A much smaller one may have hit a cache.
_LEAST_WORKING_SET_SHARE = 0.75


class _Kept(msgspec.Struct):
    unit: str
    working_set_bytes: int
    kernel: Kernel
    estimate: Estimate
    slices: bytes


class Progress(msgspec.Struct):
    started: float = msgspec.field(default_factory=time.time)
    seconds: float = 0
    """The time that all its runs took."""
    kept: list[_Kept] = []

    @classmethod
    def read(cls, path: Path) -> "Progress":
        """A file that is missing or damaged holds no progress."""
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.msgpack.decode(path.read_bytes(), type=cls)
        return cls()

    def write(self, path: Path) -> None:
        with atomic_output(path) as scratch:
            scratch.write_bytes(msgspec.msgpack.encode(self))

    def restore(self, trials: Trials, ceilings: Sequence[Ceiling]) -> None:
        units = {ceiling.unit.name: ceiling.unit for ceiling in ceilings}
        for one in self.kept:
            unit = units.get(one.unit)
            if unit and one.working_set_bytes >= _LEAST_WORKING_SET_SHARE * sum(unit.working_sets):
                columns, rest = divmod(len(one.slices), SLICE.itemsize * len(unit.threads))
                if not rest:
                    slices = np.frombuffer(one.slices, SLICE).reshape(len(unit.threads), columns)
                    trials.restore(unit, one.kernel, Result(slices, one.estimate))

    def record(self, trials: Trials, ceilings: Sequence[Ceiling], seconds: float) -> None:
        units = {ceiling.unit.name: ceiling.unit for ceiling in ceilings}
        self.seconds += seconds
        self.kept = []
        for name, kernel in trials.results:
            slices, found = trials.to_keep(units[name], kernel)
            self.kept.append(_Kept(name, sum(units[name].working_sets), kernel, found, slices.tobytes()))
