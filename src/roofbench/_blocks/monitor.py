"""Starts and talks to a monitor, the process that owns one core's sandbox and clock."""

import os
from pathlib import Path

from roofbench._base.errors import UnsupportedHostError
from roofbench._blocks.child import Child
from roofbench._host import core_locks
from roofbench._host.processor import cpu_name, host_name, is_store_bypass_disabled, pmu_type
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


class Monitor(Child):
    """The first `receive` reads the handshake, and raises if start-up failed."""

    def __init__(self, cpu: int, clock: str) -> None:
        locks = core_locks.lock_paths(cpu)
        turns = [str(locks.turn), str(locks.queue), str(core_locks.TURN_PATIENCE_SECONDS)]
        super().__init__(
            cpu, clock, [_MONITOR, _RUNNER, str(cpu), str(os.getpid()), clock, str(pmu_type(cpu)), *turns]
        )
        self.handshake: core.Handshake | None = None
        self.host, self.cpu_name = host_name(), cpu_name(cpu)
        self.lacks_store_bypass = is_store_bypass_disabled()  # The sandbox inherits this thread's setting.

    def receive(self) -> list[core.Reply]:
        """Waits for output, and returns the replies that are complete."""
        self._read()
        if self.handshake is None:
            handshake = core.Handshake(self._take(core.HANDSHAKE_BYTES))
            if step := handshake.failed_step:
                reason = os.strerror(handshake.error_number)
                raise UnsupportedHostError(_STARTUP_FAILURES[step].format(cpu=self.cpu, reason=reason))
            self.handshake = handshake
        count = len(self._unread) // core.REPLY_BYTES
        return [core.Reply(self._take(core.REPLY_BYTES)) for _ in range(count)]

    def _take(self, size: int) -> bytes:
        message = bytes(self._unread[:size])
        del self._unread[:size]
        return message
