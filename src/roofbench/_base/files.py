"""Reading users' files, and writing outputs that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from roofbench._base.errors import RoofbenchError

StrPath = str | os.PathLike[str]


class FileAccessError(RoofbenchError, OSError):
    """A file cannot be read or written."""


@contextmanager
def file_errors(action: str, path: StrPath) -> Iterator[None]:
    """Turns the system's errors into one that names the user's path."""
    try:
        yield
    except RoofbenchError:
        raise
    except OSError as error:
        raise FileAccessError(f"cannot {action} {os.fspath(path)}: {error.strerror or error}") from error


@contextmanager
def atomic_output(path: StrPath) -> Iterator[Path]:
    """Yields a scratch path, which replaces `path` if the body finishes."""
    target = Path(path).resolve()
    scratch = target.with_name(f".{target.name[:64]}.{os.urandom(4).hex()}.tmp")
    with file_errors("write", path):
        scratch.touch(exist_ok=False)
        try:
            yield scratch
            with scratch.open("rb") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
