"""The command line: a small module for each command. Heavy imports wait inside the commands."""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from roofbench import __version__
from roofbench._base.errors import InputWarning, MeasurementWarning, RoofbenchError
from roofbench._base.files import DISK_FULL
from roofbench._cli.streams import standard_streams
from roofbench._report.messages import say, warn

# Each command has a module of its name, which holds a function of that name or a Typer called `app`.
_COMMANDS = {
    "demo": "Measure this machine, time examples and write a report.",
    "time": "Measure the cycles per iteration of basic blocks.",
    "classify": "Find what bounds each sample, and how near the roof it is.",
    "measure": "Measure this machine's ceilings, in a few seconds.",
    "models": "List the presets, or show one model.",
    "plot": "Draw a model's roofs, or compare several models.",
    "trace": "Work with Chakra execution traces.",
    "doctor": "Show what this host can measure, and how noisy it is.",
}
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"roofbench {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """How fast code runs, how fast it could run, and what bounds it."""


def _build_app(arguments: Sequence[str]) -> typer.Typer:
    """Loads only the command that is asked for, since all of them would double the time to start."""
    app = typer.Typer(
        name="roofbench",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    # No option before the command takes a value.
    wanted = next((word for word in arguments if not word.startswith("-")), None)
    for name, summary in _COMMANDS.items():
        module = import_module(f"{__name__}.{name}") if name == wanted else None
        if module and hasattr(module, "app"):
            app.add_typer(module.app, name=name, short_help=summary)
        else:
            app.command(name, short_help=summary)(getattr(module, name) if module else lambda: None)
    return app


def _print_warning(message: Warning | str, *_origin: object, **_options: object) -> None:
    warn(message)


def _collect_garbage_seldom() -> None:
    """Imports make many objects that live on, and searching them for cycles slows every command."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs a command and exits: 0 when done, 1 for bad input or a failed check, 2 for bad usage."""
    if arguments is None:  # Otherwise the process is a caller's.
        _collect_garbage_seldom()
    try:
        with standard_streams(), warnings.catch_warnings(action="always", category=MeasurementWarning):
            warnings.simplefilter("always", InputWarning)
            warnings.showwarning = _print_warning
            _build_app(sys.argv[1:] if arguments is None else arguments)(arguments, prog_name="roofbench")
    except RoofbenchError as error:
        say(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        say(f"error: cannot write: {error.strerror}")
        sys.exit(1)
