"""A process that serves one core, and the pipes to it."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from roofbench._base.errors import UnsupportedHostError


class ChildLostError(Exception):
    """The process has died."""


class Child:
    """The process starts at once, and ends when its input does."""

    def __init__(self, cpu: int, clock: str, command: Sequence[str | Path]) -> None:
        self.cpu = cpu
        self.clock = clock
        self._unread, self._unsent = bytearray(), bytearray()
        try:
            # A session of its own keeps the terminal's Ctrl-C and Ctrl-Z for the client.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True
            )
        except OSError as error:
            raise UnsupportedHostError(f"cannot start {command[0]}: {error.strerror}") from error
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        self._requests, self._replies = self._process.stdin, self._process.stdout
        os.set_blocking(self._requests.fileno(), False)

    def fileno(self) -> int:
        return self._replies.fileno()

    def blocked_fileno(self) -> int | None:
        """The pipe to wait for before calling `send` again, if anything is left to send."""
        return self._requests.fileno() if self._unsent else None

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: bytes = b"") -> None:
        """Never blocks: a later call sends what the pipe cannot take. Reading reports a dead process."""
        self._unsent += message
        with suppress(BrokenPipeError, BlockingIOError):
            while self._unsent:
                del self._unsent[: os.write(self._requests.fileno(), self._unsent)]

    def _read(self) -> None:
        """Waits for output."""
        if not (received := os.read(self.fileno(), 1 << 16)):
            raise ChildLostError
        self._unread += received

    def close(self) -> None:
        self._process.terminate()
        self.disown()
        try:
            self._process.wait(timeout=0.5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def disown(self) -> None:
        """Closes the pipes and leaves the process running, as a forked copy of the client must."""
        self._requests.close()
        self._replies.close()
        self._process.poll()
