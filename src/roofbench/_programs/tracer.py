"""Starts and talks to the tracer. csrc/sampling/protocol.h explains the messages."""

import os
import struct
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from select import POLLIN, POLLOUT, poll
from typing import NamedTuple

from roofbench._base.errors import RoofbenchError, UnsupportedHostError
from roofbench._native import core

EXECUTABLE = Path(core.__file__).parent / "roofbench-tracer"
SAMPLE, REGISTERS = struct.Struct("<IIQiId"), struct.Struct("<16Q")
NUMBER, NEW_SPACE, NOTICE, TOTALS = map(struct.Struct, ("<i", "<II", "<III", "<dddIHH"))
_HEADER, _ATTACH, _ORDER = map(struct.Struct, ("<II", "<i???x", "<IIQ"))
_READ_BYTES = 1 << 20


class _Request(IntEnum):
    ATTACH = 0
    DEFINE = 1
    INSTALL = 2
    PAUSE = 3
    RELEASE = 4
    FORWARD = 5
    FINISH = 6


class Report(IntEnum):
    ATTACHED = 0
    SPACE = 1
    MAPS = 2
    HELD = 3
    SAMPLE = 4
    NOTICE = 5
    GONE = 6
    TOTALS = 7


class Cause(IntEnum):
    USES_GS = 0
    HAS_SECCOMP_FILTER = 1
    HAS_MEMORY_LIMIT = 2
    CANNOT_MAP = 3
    TOO_MANY_THREADS = 4
    IS_32_BIT = 5
    CODE_DIFFERS = 6
    NO_ROOM_NEARBY = 7
    FAULTED = 8


class Totals(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    unsampled_seconds: float
    left_running: int
    uses_perf: int
    outlived: int


class TracerLostError(RoofbenchError):
    """The tracer died, and the program runs on."""


class Tracer:
    def __init__(self) -> None:
        self._unread, self._unsent = b"", bytearray()
        try:
            self._process = subprocess.Popen(
                [EXECUTABLE],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )
        except OSError as error:
            raise UnsupportedHostError(f"cannot start {EXECUTABLE}: {error.strerror}") from error
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        self._requests, self._reports = self._process.stdin, self._process.stdout
        os.set_blocking(self._requests.fileno(), False)
        self.pid = self._process.pid

    def _send(self, kind: _Request, body: bytes = b"") -> None:
        self._unsent += _HEADER.pack(kind, len(body)) + body

    def attach(self, pid: int, *, starts_at_exec: bool, holds_new_code: bool) -> None:
        avoids_perf = os.environ.get("ROOFBENCH_SAMPLER") == "ptrace"
        self._send(_Request.ATTACH, _ATTACH.pack(pid, starts_at_exec, holds_new_code, avoids_perf))

    def define(self, definition: bytes) -> None:
        self._send(_Request.DEFINE, definition)

    def install(self, orders: Iterable[tuple[int, int, int]]) -> None:
        """Each order is a space, a copy's number, and the address of its function there."""
        if body := b"".join(_ORDER.pack(*order) for order in orders):
            self._send(_Request.INSTALL, body)

    def pause(self, space: int) -> None:
        self._send(_Request.PAUSE, NUMBER.pack(space))

    def release(self, space: int) -> None:
        self._send(_Request.RELEASE, NUMBER.pack(space))

    def forward(self, signal: int) -> None:
        self._send(_Request.FORWARD, NUMBER.pack(signal))

    def finish(self) -> None:
        self._send(_Request.FINISH)

    def flush(self) -> None:
        """Never blocks: a later call sends what the pipe cannot take."""
        with suppress(BrokenPipeError, BlockingIOError):
            while self._unsent:
                del self._unsent[: os.write(self._requests.fileno(), self._unsent)]

    def exchange(self, patience: float) -> Iterator[tuple[int, bytes]]:
        """Sends what it can, waits up to `patience` seconds, and yields each report's kind and body."""
        self.flush()
        waits = poll()
        waits.register(self._reports, POLLIN)
        if self._unsent:
            waits.register(self._requests, POLLOUT)
        if self._reports.fileno() not in dict(waits.poll(1000 * patience)):
            return
        if not (received := os.read(self._reports.fileno(), _READ_BYTES)):
            raise TracerLostError("roofbench's tracer was killed, so there is no profile")
        data, start = self._unread + received, 0
        while start + _HEADER.size <= len(data):
            kind, size = _HEADER.unpack_from(data, start)
            if (end := start + _HEADER.size + size) > len(data):
                break
            yield kind, data[end - size : end]
            start = end
        self._unread = data[start:]

    def disown(self) -> None:
        """Closes the pipes, as a forked copy of the client must."""
        self._requests.close()
        self._reports.close()

    def close(self) -> None:
        """The tracer lets the program go, and ends. It stays on only to finish a write that it cut short."""
        self.disown()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=2)
