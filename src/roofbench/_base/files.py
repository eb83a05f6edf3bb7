"""Reading users' files, and writing outputs that appear whole or not at all."""

import errno
import os
import shutil
import stat
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from roofbench._base.errors import InputError, RoofbenchError

StrPath = str | os.PathLike[str]

STANDARD_INPUT = "-"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_LONGEST_STEM = 48  # A character takes up to four bytes, and a file's name at most 255.
_TOKEN_BYTES = 4
_INPUT_DESCRIPTOR, _STANDARD_OUTPUT = 0, 1


class FileAccessError(RoofbenchError, OSError):
    """A file cannot be read or written."""


def path_text(path: StrPath) -> str:
    """Escapes the bytes of a path that are not UTF-8, which tables and JSON cannot hold."""
    return os.fspath(path).encode(errors="backslashreplace").decode()


@contextmanager
def file_errors(action: str, path: StrPath) -> Iterator[None]:
    """Turns the system's errors into one that names the user's path."""
    if "\0" in os.fspath(path):
        raise InputError(f"cannot {action} {os.fspath(path)!r}: a path cannot hold a NUL")
    try:
        yield
    except RoofbenchError:
        raise
    except OSError as error:
        raise FileAccessError(f"cannot {action} {os.fspath(path)}: {error.strerror or error}") from error


def check_outputs(outputs: Iterable[StrPath | None], inputs: Iterable[object] = ()) -> None:
    """Checks, before any work, that each output can be written and replaces no input or other output.

    Inputs that are not the paths of files, such as frames and the names of presets, are ignored.
    """
    taken = {_identity(_STANDARD_OUTPUT): "the file that standard output goes to"}
    paths = (path for path in inputs if isinstance(path, str | os.PathLike))
    for path in paths:
        if path == STANDARD_INPUT:
            taken[_identity(_INPUT_DESCRIPTOR)] = "the file that standard input comes from"
        else:
            taken[_identity(path)] = f"the input {os.fspath(path)}"
    for output in (path for path in outputs if path is not None):
        with file_errors("write", output):
            if (target := _replaced_file(output)) is None:
                continue
            identity = _identity(target) or target
            if identity in taken:
                raise InputError(f"{os.fspath(output)} would replace {taken[identity]}: choose another name")
            taken[identity] = f"the output {os.fspath(output)}"
            tempfile.TemporaryFile(dir=target.parent).close()


def _identity(file: StrPath | int) -> object:
    """Returns a value that is equal for all the names of one file, or None if there is no such file."""
    try:
        found = os.stat(file)  # noqa: PTH116 (it takes a descriptor too)
    except (OSError, ValueError):
        return None
    return found.st_dev, found.st_ino


def _replaced_file(path: StrPath) -> Path | None:
    """Returns the file that an output is renamed to, or None for a pipe or a device."""
    with suppress(FileNotFoundError):
        mode = Path(path).stat().st_mode
        if stat.S_ISDIR(mode):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if not stat.S_ISREG(mode):
            return None
        # rename() ignores the target's permissions, so check them here.
        if not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return Path(path).resolve()


@contextmanager
def atomic_output(path: StrPath) -> Iterator[Path]:
    """Yields a temporary file that replaces `path` if the body finishes. A pipe or device is used as is."""
    with file_errors("write", path):
        if (target := _replaced_file(path)) is None:
            yield Path(path)
            return
        with _temporary_path(target, "tmp") as scratch, _report_full_disk():
            scratch.touch(exist_ok=False)
            yield scratch
            with scratch.open("r+b") as written:  # Windows syncs only what is open for writing
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)


@contextmanager
def syncing_meanwhile(file: BinaryIO, pause_seconds: float = 0.2) -> Iterator[None]:
    """Syncs `file` in the background while it is being written, so that the final sync is short."""
    from concurrent.futures import ThreadPoolExecutor

    def keep_syncing() -> None:
        while not is_done.wait(pause_seconds) and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            os.fsync(file.fileno())

    is_done = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        syncing = thread.submit(keep_syncing)
        try:
            yield
        finally:
            is_done.set()
        # The system reports a failed write only once, so the thread's error must not be lost.
        syncing.result()


@contextmanager
def scratch_folder(output: StrPath) -> Iterator[Path]:
    """Creates a temporary folder beside `output`, removing any left by a killed run."""
    with _temporary_path(Path(output).resolve(), "pieces") as folder:
        with file_errors("write", output):
            folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def _report_full_disk() -> Iterator[None]:
    """Reports a full disk even if the writer, like Matplotlib's for PDF, fails again as it cleans up."""
    try:
        yield
    except Exception as error:
        cause = error.__context__
        while cause and not isinstance(cause, OSError):
            cause = cause.__context__
        if isinstance(cause, OSError) and cause.errno in DISK_FULL and not isinstance(error, OSError):
            raise OSError(cause.errno, cause.strerror) from error
        raise


@contextmanager
def _temporary_path(target: Path, kind: str) -> Iterator[Path]:
    """Yields an unused name beside `target`, and removes what a killed writer of `target` left behind.

    The name is random, so writers never share one, even where locks do not reach other hosts. It is recorded
    in a lock file, which spares the next writer a search of the folder. The temporary file cannot be the
    lock, since an SMB share refuses writes to a file that another descriptor has locked.
    """

    def beside(ending: str) -> Path:
        return target.with_name(f".{target.name[:_LONGEST_STEM]}.{ending}")

    token, lock_path = os.urandom(_TOKEN_BYTES), beside(f"{kind}-lock")
    with ExitStack() as stack:
        # Writing goes on without the lock if another writer has it, or if the system has no locks.
        with suppress(OSError):
            if sys.platform != "win32":
                import fcntl

                lock = os.open(lock_path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
                stack.callback(os.close, lock)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError as error:
                    if not isinstance(error, BlockingIOError) and os.fstat(lock).st_size == 0:
                        lock_path.unlink()
                    raise
                if os.fstat(lock).st_nlink == 1:  # Its last holder may just have removed it.
                    stack.callback(_remove, lock_path)
                    _remove(beside(f"{os.pread(lock, _TOKEN_BYTES, 0).hex()}.{kind}"))
                    os.pwrite(lock, token, 0)
        path = beside(f"{token.hex()}.{kind}")
        stack.callback(_remove, path)
        yield path


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
