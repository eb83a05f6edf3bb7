"""The command line: a small module for each command. Heavy imports wait inside the commands."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

from roofbench._base.errors import InputWarning, MeasurementWarning, RoofbenchError
from roofbench._base.files import DISK_FULL
from roofbench._base.resources import limits_in_force, require_room_for_tables
from roofbench._base.startup import end_startup
from roofbench._cli.streams import ReaderLeft, standard_streams
from roofbench._report.messages import say, warn

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
INTERRUPTED = 130


def _print_warning(message: Warning | str, *_origin: object, **_options: object) -> None:
    warn(message)


def _collect_garbage_seldom() -> None:
    """Imports make many objects that live on, and searching them for cycles slows every command."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def _needs_tables(arguments: Sequence[str]) -> bool:
    match arguments:
        case ["time", *options]:
            return bool({"-o", "--output", "--json", "--plot"} & {*options})
        case [command, *options]:
            return command in ("classify", "compare", "demo") and not {"-h", "--help"} & {*options}
    return False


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
            if _needs_tables(arguments):
                require_room_for_tables()
            from roofbench._cli.app import build_app

            build_app(arguments)(arguments, prog_name="roofbench")


def _status_of(arguments: Sequence[str]) -> int | str | None:
    """The one place where a failure becomes a line and an exit status."""
    try:
        with standard_streams(), warnings.catch_warnings(action="always", category=MeasurementWarning):
            warnings.simplefilter("always", InputWarning)
            warnings.showwarning = _print_warning
            _run(arguments)
    except SystemExit as end:
        return end.code
    except KeyboardInterrupt:
        return INTERRUPTED
    except ReaderLeft:
        return 0
    except RoofbenchError as error:
        say(f"error: {error}")
    except MemoryError:
        say(f"error: out of memory{limits_in_force()}")
    except ImportError as error:
        if not limits_in_force():
            raise
        say(f"error: cannot load {error.name or 'a library'}{limits_in_force()}")
    except OSError as error:
        action = "cannot write: " * (error.errno in DISK_FULL)
        place = f": {error.filename}" if error.filename else ""
        say(f"error: {action}{error.strerror or error}{place}{limits_in_force()}")
    else:
        return 0
    return 1


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs a command and exits: 0 when done, 1 for bad input or a failed check, 2 for bad usage."""
    if arguments is not None:  # The process is then a caller's.
        sys.exit(_status_of(arguments))
    _collect_garbage_seldom()
    end_startup()
    status = _status_of(sys.argv[1:])
    if "polars" in sys.modules and isinstance(status, int | None):
        # After a query was given up, Polars' threads may call into an interpreter that is shutting down.
        atexit._run_exitfuncs()
        with suppress(OSError):
            sys.stderr.flush()
        os._exit(status or 0)
    sys.exit(status)
