"""Starts a command or a callable as a child, which waits until it is being traced."""

import ctypes
import errno
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from roofbench._base.errors import InputError, UnsupportedHostError
from roofbench._base.files import StrPath
from roofbench._programs.tracer import EXECUTABLE, Tracer

Command = Sequence[StrPath] | Callable[[], object]

_PR_SET_PTRACER = 0x59616D61
_ELF_32_BIT = b"\x7fELF\x01"
_STANDARD_STREAMS = (0, 1, 2)


class CannotRunError(InputError):
    def __init__(self, name: str, error_number: int) -> None:
        is_missing = error_number == errno.ENOENT
        super().__init__(
            f"cannot run {name}: {'no such program' if is_missing else os.strerror(error_number)}"
        )
        self.exit_status = 127 if is_missing else 126
        """As a shell would give."""

    def __reduce__(self) -> tuple[type[InputError], tuple[str]]:
        return InputError, (str(self),)


def privileges_of(path: StrPath) -> str | None:
    """Names what a program would gain on being run, which the kernel withholds from a traced one."""
    with suppress(OSError):
        mode = Path(path).stat().st_mode
        if mode & (stat.S_ISUID | stat.S_ISGID):
            return "setuid" if mode & stat.S_ISUID else "setgid"
        if os.getxattr(path, "security.capability"):
            return "given capabilities"
    return None


def find_program(command: object) -> str | None:
    """Checks a command, and returns the path of its program; or None for a callable."""
    if callable(command):
        return None
    if isinstance(command, str | bytes | os.PathLike):
        raise InputError(f"give the command as a list of arguments, as in {os.fsdecode(command).split()!r}")
    if not isinstance(command, Sequence) or not command:
        raise InputError(f"the command must be a list of arguments or a callable, not {command!r:.60}")
    for argument in command:
        if not isinstance(argument, str | os.PathLike) or "\0" in os.fspath(argument):
            raise InputError(f"the command's arguments must be text or paths, not {argument!r:.60}")
    name = os.fspath(command[0])
    if not (path := shutil.which(name)):
        if os.sep not in name and Path(name).is_file():
            raise InputError(f"{name} is not on PATH; for the file in this folder, write ./{name}")
        raise CannotRunError(name, errno.EACCES if os.sep in name and Path(name).exists() else errno.ENOENT)
    if kind := privileges_of(path):
        raise InputError(
            f"{name} is {kind}, and would lose those rights if traced; profile a plain copy of it"
        )
    with suppress(OSError), Path(path).open("rb") as file:
        if file.read(len(_ELF_32_BIT)) == _ELF_32_BIT:
            raise InputError(f"{name} is a 32-bit program, and only 64-bit ones can be profiled")
    return path


def _environment() -> dict[str, str]:
    """In the C locale, Python sets LC_CTYPE for itself and its children."""
    environment = dict(os.environ)
    with suppress(OSError):
        inherited = Path("/proc/self/environ").read_bytes().split(b"\0")
        if environment.get("LC_CTYPE") == "C.UTF-8" and b"LC_CTYPE=C.UTF-8" not in inherited:
            del environment["LC_CTYPE"]
            for former in (one for one in inherited if one.startswith(b"LC_CTYPE=")):
                environment["LC_CTYPE"] = os.fsdecode(former.partition(b"=")[2])
    return environment


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):
            stream.flush()


def _call(function: Callable[[], object]) -> int:
    try:
        function()
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        _flush()
        signal.raise_signal(signal.SIGINT)
    except BaseException:
        traceback.print_exc()
    else:
        return 0
    return 1


class Child:
    """`streams` replace its standard input, output and error, where they are not None."""

    def __init__(self, command: Command, tracer: Tracer, streams: Sequence[int | None]) -> None:
        self._gate, theirs = socket.socketpair()
        self._process: subprocess.Popen[bytes] | None = None
        self._name = "the callable" if callable(command) else os.fspath(command[0])
        _flush()
        with theirs:
            if callable(command):
                with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                    self.pid = os.fork()
                if not self.pid:
                    self._become(command, tracer, theirs, streams)
            else:
                self._process = self._spawn(command, tracer, theirs, streams)
                self.pid = self._process.pid
        self._gate.recv(1)

    def _spawn(
        self, command: Sequence[StrPath], tracer: Tracer, gate: socket.socket, streams: Sequence[int | None]
    ) -> "subprocess.Popen[bytes]":
        gate.set_inheritable(True)
        arguments = [EXECUTABLE, str(gate.fileno()), str(tracer.pid), str(find_program(command)), *command]
        stdin, stdout, stderr = streams
        try:
            # The program inherits every descriptor that it would have, such as MPI's or make's.
            return subprocess.Popen(
                arguments, stdin=stdin, stdout=stdout, stderr=stderr, close_fds=False, env=_environment()
            )
        except OSError as error:
            raise CannotRunError(self._name, error.errno or errno.EINVAL) from error

    def _become(
        self,
        function: Callable[[], object],
        tracer: Tracer,
        gate: socket.socket,
        streams: Sequence[int | None],
    ) -> NoReturn:
        status = 1
        try:
            tracer.disown()
            self._gate.close()
            for number, stream in zip(_STANDARD_STREAMS, streams, strict=True):
                if stream is not None:
                    os.dup2(stream, number)
            if streams[1] is not None:  # A notebook's output does not pass through the descriptors.
                sys.stdout = sys.stderr = os.fdopen(streams[1], "w", closefd=False)
            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (tracer.pid, 0, 0, 0)))
            with gate:
                is_traced = gate.send(b"\0") and gate.recv(1)
            status = _call(function) if is_traced else 1
            _flush()
        finally:
            os._exit(status)

    def start(self, attach_error: int) -> None:
        if attach_error:
            raise self._cannot_trace(attach_error)
        self._gate.send(b"\0")
        if self._process and (failure := self._gate.recv(1)):
            error = CannotRunError(self._name, failure[0])
            if failure[0] == errno.ENOENT:
                error.args = (f"cannot run {self._name}: the interpreter or loader that it names is missing",)
            raise error
        self._gate.close()

    def _cannot_trace(self, error_number: int) -> UnsupportedHostError:
        status = Path(f"/proc/{self.pid}/status").read_text(errors="replace")
        if (other := status.partition("\nTracerPid:")[2].split()[0]) != "0":
            return UnsupportedHostError(
                f"{self._name} is already traced by process {other}, and a program can have only one tracer; "
                "run roofbench outside strace, gdb or another roofbench"
            )
        return UnsupportedHostError(
            f"profiling needs ptrace, which is denied here ({os.strerror(error_number)}). In a container, "
            "add `--cap-add SYS_PTRACE`; on a host, set `sysctl kernel.yama.ptrace_scope=1`"
        )

    def abandon(self) -> None:
        """A child that has not been started exits. One that has runs on."""
        if self._gate.fileno() >= 0:
            self._gate.close()
            self.wait()

    def wait(self) -> int:
        """Returns the exit status, or minus the signal that killed it."""
        if self._process:
            return self._process.wait()
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
