"""A lane that decodes its blocks in a Python process of its own, so that many cores do not wait for one.

Both ways, a message is its length and then its content. Jobs are pickled. Answers are MessagePack, which is
quicker to read, unless they are an error.
"""

import os
import pickle
import select
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import astuple, replace

from roofbench._base.errors import RoofbenchError
from roofbench._base.status import NotTimeableError
from roofbench._blocks import pool
from roofbench._blocks.child import Child, ChildLostError
from roofbench._blocks.lanes import Answer, CoreState, MonitorLane, refusal_result
from roofbench._blocks.settings import Job
from roofbench._code.hexcode import to_code

_LENGTH_BYTES = 4
_ORPHAN_CHECK_MILLISECONDS = 200
# It imports from wherever its client does, and runs none of the client's own script.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[4:]; "
    "from roofbench._blocks.workers import serve; serve(*sys.argv[1:4])"
)
_DECODER = msgspec.msgpack.Decoder(tuple[list[Answer], CoreState] | bytes)


def can_start_workers() -> bool:
    """An application that embeds or freezes Python has no interpreter to start."""
    return Path(sys.executable or "").name.startswith("python") and not getattr(sys, "frozen", False)


def _framed(content: bytes) -> bytes:
    return len(content).to_bytes(_LENGTH_BYTES, "little") + content


def _whole_messages(unread: bytearray) -> Iterator[bytearray]:
    while len(unread) >= (end := _LENGTH_BYTES + int.from_bytes(unread[:_LENGTH_BYTES], "little")):
        content = unread[_LENGTH_BYTES:end]
        del unread[:end]
        yield content


class Worker(Child):
    def __init__(self, cpu: int, clock: str) -> None:
        paths = [path for path in sys.path if isinstance(path, str)]
        super().__init__(
            cpu, clock, [sys.executable, "-c", _PROGRAM, str(cpu), clock, str(os.getpid()), *paths]
        )

    def receive(self) -> Iterator[bytearray]:
        self._read()
        return _whole_messages(self._unread)


class WorkerLane:
    def __init__(self, cpus: list[int], clock: str) -> None:
        self.child = pool.lease(Worker, cpus, clock)
        self.state = CoreState()

    def send(self, jobs: list[tuple[int, Job]]) -> list[Answer]:
        refused: list[Answer] = []
        portable = []
        for index, job in jobs:
            try:
                portable.append((index, astuple(as_portable(job))))
            except NotTimeableError as refusal:
                refused.append((index, refusal_result(job.block, refusal)))
        self.child.send(_framed(pickle.dumps(portable)))
        return refused

    def receive(self) -> list[Answer]:
        answers: list[Answer] = []
        for message in map(_DECODER.decode, self.child.receive()):
            if isinstance(message, bytes):
                raise pickle.loads(message)
            answers += message[0]
            self.state = message[1]
        return answers

    def recall(self) -> None:
        self.child.send(_framed(pickle.dumps(None)))


def as_portable(job: Job) -> Job:
    """Only bytes and ASCII text are sure to survive the trip. Raises NotTimeableError for what is no code."""
    block = job.block
    return (
        job
        if type(block) is bytes or (type(block) is str and block.isascii())
        else replace(job, block=to_code(block))
    )


def _answer(message: object) -> None:
    sys.stdout.buffer.write(_framed(msgspec.msgpack.encode(message)))
    sys.stdout.buffer.flush()


def _relay(lane: MonitorLane, client: int) -> None:
    unread = bytearray()
    while os.getppid() == client:
        poll = select.poll()
        poll.register(sys.stdin, select.POLLIN)
        poll.register(lane.child, select.POLLIN)
        if (blocked := lane.child.blocked_fileno()) is not None:
            poll.register(blocked, select.POLLOUT)
        ready = dict(poll.poll(_ORPHAN_CHECK_MILLISECONDS))
        lane.child.send()
        if lane.child.fileno() in ready:
            _answer((lane.receive(), lane.state))
        if sys.stdin.fileno() in ready:
            if not (received := os.read(sys.stdin.fileno(), 1 << 16)):
                return
            unread += received
        for jobs in map(pickle.loads, _whole_messages(unread)):
            if jobs is None:
                lane.recall()
            elif refused := lane.send([(index, Job(*fields)) for index, fields in jobs]):
                _answer((refused, lane.state))


def serve(cpu: str, clock: str, client: str) -> None:
    """The worker's main function. If its monitor dies it ends, and the client starts another."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        try:
            lane = MonitorLane([int(cpu)], clock)
            os.sched_setaffinity(0, [int(cpu)])
            _relay(lane, int(client))
        except RoofbenchError as error:
            _answer(pickle.dumps(error))
    except (ChildLostError, BrokenPipeError):
        pool.close_all()
        os._exit(0)  # An ordinary exit would try to flush the broken pipe again.
