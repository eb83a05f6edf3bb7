"""Runs a program once or twice, and makes its profile."""

import os
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module

from roofbench._base.errors import MeasurementWarning
from roofbench._code.isa.running import running_code
from roofbench._programs.catalog import Catalog
from roofbench._programs.counting import REASONS
from roofbench._programs.launch import Command
from roofbench._programs.recording import Recording
from roofbench._programs.results import Profile
from roofbench._programs.session import Mode, record
from roofbench._programs.table import to_frame
from roofbench._programs.tracer import Cause
from roofbench._programs.warnings import difference_between, profile_warnings
from roofbench._roofline.model import RooflineModel

_STANDARD_INPUT = 0


def _input_position() -> int | None:
    with suppress(OSError):
        return None if os.isatty(_STANDARD_INPUT) else os.lseek(_STANDARD_INPUT, 0, os.SEEK_CUR)
    return None


@contextmanager
def _second_streams(position: int | None) -> Iterator[Sequence[int | None]]:
    """A file is read again from where the first run began. A pipe or a terminal cannot be."""
    with ExitStack() as stack:
        nothing = os.open(os.devnull, os.O_RDWR)
        stack.callback(os.close, nothing)
        if position is not None:
            stack.callback(os.lseek, _STANDARD_INPUT, _input_position() or 0, os.SEEK_SET)
            os.lseek(_STANDARD_INPUT, position, os.SEEK_SET)
        yield nothing if position is None else None, nothing, nothing


def _copy_all(catalog: Catalog, first: Recording) -> None:
    for function in sorted(first.spots, key=lambda one: -sum(first.seconds_by_address(one).values())):
        if first.uses_gs:
            function.refusal = REASONS[Cause.USES_GS]
        if not function.refusal:
            catalog.make_copy(function, first.seconds_by_address(function))


def _once_each(caught: Sequence[warnings.WarningMessage]) -> list[str]:
    """The host's models for different numbers of threads give nearly the same warnings."""
    texts = [str(one.message) for one in caught]
    return list({text[:24]: text for text in reversed(texts)}.values())


def _prepare_report() -> None:
    """With nothing to count, the time while the program runs is free for imports."""
    for name in ("polars", "roofbench._programs.rows"):
        import_module(name)


def run_passes(
    command: Command, counting_passes: int, model: RooflineModel | None, forwarded: Sequence[int]
) -> tuple[Profile, Callable[[], int]]:
    """Without a counting pass, the program is only sampled."""
    running_code()  # Loading the decoder now leaves less of the program uncounted.
    found: list[str] = []
    with ExitStack() as files:
        catalog, position = Catalog(files), _input_position()
        mode = Mode.COUNT_WHEN_HOT if counting_passes == 1 else Mode.SAMPLE
        meanwhile = (lambda: None) if counting_passes else _prepare_report
        timing, child = record(command, catalog, mode, forwarded=forwarded, meanwhile=meanwhile)
        wait = cache(child.wait)
        returncode = -signal.SIGINT if timing.totals.outlived else wait()
        counting = timing if counting_passes == 1 else None
        if counting_passes == 2 and (timing.was_interrupted or returncode < 0):
            found.append("there are no counts, since a program that a signal ended is not run again")
        elif counting_passes == 2:
            _copy_all(catalog, timing)
        if counting_passes == 2 and catalog.copied:
            with _second_streams(position) as streams:
                second, child = record(
                    command, catalog, Mode.COUNT_FROM_START, forwarded=forwarded, streams=streams
                )
            if second.totals.outlived:
                os.kill(child.pid, signal.SIGKILL)  # This run was ours, and nobody sees its output.
            found += difference_between(
                timing, returncode, second, child.wait(), could_reread=position is not None
            )
            counting = None if second.was_interrupted else second
        elif counting_passes == 2 and not found:
            counting = Recording()
        from roofbench._programs.rows import make_rows

        with warnings.catch_warnings(record=True, action="always", category=MeasurementWarning) as caught:
            rows, listings, roofs = make_rows(timing, counting, catalog, model)
    found = [*profile_warnings(timing, rows, returncode), *found, *_once_each(caught)]
    result = Profile(
        command=(getattr(command, "__name__", repr(command)),)
        if callable(command)
        else tuple(map(str, command)),
        returncode=returncode,
        seconds=timing.totals.wall_seconds,
        passes=max(counting_passes, 1),
        sampler="perf" if timing.totals.uses_perf else "ptrace",
        model=next(iter(roofs.values()), None),
        warnings=tuple(dict.fromkeys(found)),
        _rows=to_frame(rows),
        _listings=listings,
        _roofs=roofs,
    )
    return result, wait
