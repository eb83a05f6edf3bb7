"""The list of commands, and the options that come before one."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from roofbench import __version__

# Each command has a module of its name, which holds a function of that name or a Typer called `app`.
_COMMANDS = {
    "run": "Profile a program, and put its hot loops on the roofline.",
    "demo": "Profile and time some examples, and write a report.",
    "time": "Measure the cycles per iteration of basic blocks.",
    "compare": "Say whether a change helped: two builds, or two saved results.",
    "classify": "Find what bounds each sample, and how near the roof it is.",
    "measure": "Measure this machine's ceilings, in a few seconds.",
    "models": "List the presets, or show one model.",
    "plot": "Draw a model's roofs, or compare several models.",
    "trace": "Work with Chakra execution traces.",
    "doctor": "Show what this host can measure, and how noisy it is.",
}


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


def build_app(arguments: Sequence[str]) -> typer.Typer:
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
        module = import_module(f"{__package__}.{name}") if name == wanted else None
        if module and hasattr(module, "app"):
            app.add_typer(module.app, name=name, short_help=summary)
        else:
            # All that follows the program's name is the program's.
            settings = {"allow_interspersed_args": name != "run"}
            app.command(name, short_help=summary, context_settings=settings)(
                getattr(module, name) if module else lambda: None
            )
    return app
