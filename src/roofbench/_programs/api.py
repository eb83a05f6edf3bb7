"""`profile`."""

from __future__ import annotations

import signal
from dataclasses import replace
from typing import TYPE_CHECKING

from roofbench._base.errors import InputError, MeasurementWarning, warn_caller
from roofbench._base.files import StrPath, check_outputs
from roofbench._base.options import TABLE_FORMATS, checks_option_names, output_format
from roofbench._catalog import load_model
from roofbench._host.support import require_timing
from roofbench._programs.outputs import own_path
from roofbench._programs.results import Profile
from roofbench._programs.table import TABLE_KIND
from roofbench._roofline.model import RooflineModel, require_flops

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


@checks_option_names()
def profile(
    command: Sequence[StrPath] | Callable[[], object],
    *,
    passes: int = 1,
    count: bool = True,
    model: RooflineModel | StrPath | None = None,
    output: StrPath | None = None,
) -> Profile:
    """Runs a program, samples all its threads and children, and counts the work of its hot code.

    A program that fails or is stopped by Ctrl-C still has a profile.

    Args:
        command: a list of arguments; or a Python callable, which runs in a forked child, so that what it
            changes or returns is lost.
        passes: with 2, times come from an untouched run and counts from a second, whose output is discarded.
        count: if False, the program is only sampled, and no row is placed.
        model: the roofs. By default they are this host's, for the threads that ran each row.
        output: a file for the rows, in the format of its suffix. It may hold `{rank}` or `{pid}`.
    """
    result, wait = profile_so_far(command, passes, count, model, output, [signal.SIGINT])
    for warning in result.warnings:
        warn_caller(warning, MeasurementWarning)
    save_rows(result, output)
    return replace(result, returncode=wait())


def profile_so_far(
    command: Sequence[StrPath] | Callable[[], object],
    passes: int,
    count: bool,
    model: RooflineModel | StrPath | None,
    output: StrPath | None,
    forwarded: Sequence[int],
) -> tuple[Profile, Callable[[], int]]:
    """A program may outlive a Ctrl-C, so this also returns a function that waits for its exit status."""
    require_timing()
    from roofbench._programs.launch import find_program
    from roofbench._programs.passes import run_passes

    if isinstance(passes, bool) or passes not in (1, 2):
        raise InputError(f"passes must be 1 or 2, not {passes!r}")
    if not isinstance(count, bool):
        raise InputError(f"count must be True or False, not {count!r}")
    if passes == 2 and not count:
        raise InputError("the second pass only counts, so it cannot be combined with no counting")
    program = find_program(command)
    if output is not None:
        output_format(output, TABLE_FORMATS)
        check_outputs([own_path(output)], [program, model])
    # `host` stands for this machine, whose roofs depend on how many threads ran.
    given = None if model is None or model == "host" else load_model(model)
    if given:
        require_flops(given, "a profile")
    return run_passes(command, passes if count else 0, given, forwarded)


def save_rows(result: Profile, output: StrPath | None) -> None:
    if output is not None:
        from roofbench._base.tables import write_table

        write_table(iter([result.rows]), own_path(output), kind=TABLE_KIND)
