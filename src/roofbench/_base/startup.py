"""Lets Ctrl-C end the command in silence while it is still importing. A library user is left alone."""

import os
import signal
import sys

# Under `python -m`, the first argument is "-m" until the package has been imported.
_program = sys.argv[0] if getattr(sys, "argv", None) else ""
_is_module = _program == "-m" and sys.orig_argv[-len(sys.argv)] == "roofbench"
_is_command = _is_module or os.path.basename(_program) == "roofbench"  # noqa: PTH119 (pathlib is slow to load)
_is_deferred = _is_command and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def _leave(number: int, _frame: object) -> None:
    os._exit(128 + number)


def end_startup() -> None:
    if _is_deferred:
        signal.signal(signal.SIGINT, signal.default_int_handler)


if _is_deferred:
    signal.signal(signal.SIGINT, _leave)
