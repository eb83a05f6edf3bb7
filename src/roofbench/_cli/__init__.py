"""The command line: a small module for each command. Heavy imports wait inside the commands."""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence

from roofbench._base.errors import InputWarning, MeasurementWarning, RoofbenchError
from roofbench._base.files import DISK_FULL
from roofbench._cli.streams import standard_streams
from roofbench._report.messages import say, warn

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
INTERRUPTED = 130


def _print_warning(message: Warning | str, *_origin: object, **_options: object) -> None:
    warn(message)


def _collect_garbage_seldom() -> None:
    """Imports make many objects that live on, and searching them for cycles slows every command."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def _run(arguments: Sequence[str]) -> None:
    match arguments:
        # Setting up the parser takes longer than timing a block, and here it has no option to parse.
        case ["time", *blocks] if blocks and not any(block.startswith("-") for block in blocks):
            from roofbench._blocks.run import TimingRun
            from roofbench._report.timing_run import report_run

            with TimingRun(blocks) as run:
                report_run(run, to_file=False, as_bhive=False, as_json=False)
            sys.exit(INTERRUPTED if run.timed < len(run) else 0)
        case _:
            from roofbench._cli.app import build_app

            build_app(arguments)(arguments, prog_name="roofbench")


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs a command and exits: 0 when done, 1 for bad input or a failed check, 2 for bad usage."""
    if arguments is None:  # Otherwise the process is a caller's.
        _collect_garbage_seldom()
    try:
        with standard_streams(), warnings.catch_warnings(action="always", category=MeasurementWarning):
            warnings.simplefilter("always", InputWarning)
            warnings.showwarning = _print_warning
            _run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        sys.exit(1)
    except RoofbenchError as error:
        say(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        say(f"error: cannot write: {error.strerror}")
        sys.exit(1)
