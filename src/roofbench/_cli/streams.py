"""The standard streams of a command: what it prints arrives whole, or the command fails."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from roofbench._base.files import file_errors


class ReaderLeft(BaseException):
    """Standard output was closed, as by `head`. Click would turn a BrokenPipeError into a failure."""


class _Output(io.FileIO):
    """Standard output, whose errors name it so that they are not taken for a file's."""

    survives_closed_pipe = False

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            if self.survives_closed_pipe:
                return len(data)
            raise ReaderLeft from None
        except OSError:
            with file_errors("write", "standard output"):
                raise


def survive_closed_pipe() -> None:
    """Keeps running if standard output closes, as under `head`, so that files are still written."""
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    if isinstance(raw, _Output):
        raw.survives_closed_pipe = True


@contextmanager
def standard_streams() -> Iterator[None]:
    with ExitStack() as stack:
        for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
            if getattr(sys, name) is None:  # closed by the shell
                setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
        if sys.stdout is sys.__stdout__ and sys.platform != "win32":
            stack.enter_context(redirect_stdout(stack.enter_context(_checked_output())))
        if isinstance(sys.stdout, io.TextIOWrapper):
            # JSON is UTF-8 whatever the locale, and no name in a user's file may stop a report.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        yield


@contextmanager
def _checked_output() -> Iterator[io.TextIOWrapper]:
    """A buffered stream, since Python's unbuffered one ignores a write that a full disk cut short."""
    sys.stdout.flush()
    is_prompt = sys.stdout.isatty() or getattr(sys.stdout, "write_through", False)
    raw = _Output(sys.stdout.fileno(), "w", closefd=False)
    stream = io.TextIOWrapper(io.BufferedWriter(raw), line_buffering=is_prompt)
    try:
        yield stream
    finally:
        with suppress(ReaderLeft):
            stream.close()
