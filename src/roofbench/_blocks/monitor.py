"""Starts and talks to a monitor, the process that owns one core's sandbox and clock."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from roofbench._base.errors import UnsupportedHostError
from roofbench._host import core_locks
from roofbench._host.processor import is_store_bypass_disabled, pmu_type
from roofbench._native import core

_NATIVE_FOLDER = Path(core.__file__).parent
_MONITOR, _RUNNER = _NATIVE_FOLDER / "roofbench-monitor", _NATIVE_FOLDER / "roofbench-runner"

_STARTUP_FAILURES = {
    "pin": "cannot pin a process to CPU {cpu} ({reason})",
    "memory": "cannot set up shared memory for the sandbox ({reason}); check `ulimit -v` and `ulimit -f`",
    "fork": "cannot start the sandbox ({reason}); check `ulimit -u` and the container's process limit",
    "ptrace": (
        "block timing needs ptrace, which is denied here ({reason}). In a container, add "
        "`--cap-add SYS_PTRACE`; on a host, set `sysctl kernel.yama.ptrace_scope=1`; and do not run "
        "under `strace -f` or another tracer that follows children"
    ),
    "exec": f"cannot run {_RUNNER} ({{reason}}); install roofbench on a file system that allows programs",
    "setup": "the sandbox could not map its code ({reason}); block timing needs Linux 4.17 or later",
    "seccomp": "the sandbox's seccomp filter was refused ({reason}); it needs Linux 4.17 or later",
    "clock": (
        "no clock on CPU {cpu} passed the known-answer check: a chain of additions read over twice or under "
        "half its cycles, as it does under an emulator"
    ),
}


class MonitorLostError(Exception):
    """The monitor process has died."""


class Monitor:
    """The process starts at once. The first `receive` reads its handshake, and raises if start-up failed."""

    def __init__(self, cpu: int, clock: str) -> None:
        self.cpu = cpu
        self.clock = clock
        self.handshake: core.Handshake | None = None
        self._unread, self._unsent = b"", bytearray()
        locks = core_locks.lock_paths(cpu)
        turns = [str(locks.turn), str(locks.queue), str(core_locks.TURN_PATIENCE_SECONDS)]
        try:
            # A session of its own keeps the terminal's Ctrl-C and Ctrl-Z for the client.
            self._process = subprocess.Popen(
                [_MONITOR, _RUNNER, str(cpu), str(os.getpid()), clock, str(pmu_type(cpu)), *turns],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise UnsupportedHostError(f"cannot start {_MONITOR}: {error.strerror}") from error
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self.lacks_store_bypass = is_store_bypass_disabled()  # The sandbox inherits this thread's setting.
        os.set_blocking(self._requests.fileno(), False)

    def fileno(self) -> int:
        return self._replies.fileno()

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: bytes = b"") -> None:
        """Never blocks: a later call sends what the pipe cannot take. `receive` reports a dead monitor."""
        self._unsent += message
        with suppress(BrokenPipeError, BlockingIOError):
            while self._unsent:
                del self._unsent[: os.write(self._requests.fileno(), self._unsent)]

    def receive(self) -> list[core.Reply]:
        """Waits for output, and returns the replies that are complete."""
        received = os.read(self.fileno(), 1 << 16)
        if not received:
            raise MonitorLostError
        self._unread += received
        if self.handshake is None:
            handshake = core.Handshake(self._take(core.HANDSHAKE_BYTES))
            if step := handshake.failed_step:
                reason = os.strerror(handshake.error_number)
                raise UnsupportedHostError(_STARTUP_FAILURES[step].format(cpu=self.cpu, reason=reason))
            self.handshake = handshake
        count = len(self._unread) // core.REPLY_BYTES
        return [core.Reply(self._take(core.REPLY_BYTES)) for _ in range(count)]

    def _take(self, size: int) -> bytes:
        message, self._unread = self._unread[:size], self._unread[size:]
        return message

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
