"""A lane times the blocks that it is given on one core. This one decodes them in the calling process."""

from typing import NamedTuple, Protocol

from roofbench._base.status import NotTimeableError
from roofbench._blocks import pool
from roofbench._blocks.case import Case
from roofbench._blocks.child import Child
from roofbench._blocks.monitor import Monitor
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.settings import Job
from roofbench._code.hexcode import to_code
from roofbench._native import core

# A job's index, and its result, or None if it was recalled.
Answer = tuple[int, BlockTiming | None]


class CoreState(NamedTuple):
    starved_seconds: float = 0.0  # of waiting since the last clean round
    clean_share: float = 1.0  # of the last moments


class Lane(Protocol):
    @property
    def child(self) -> Child: ...

    @property
    def state(self) -> CoreState: ...

    def send(self, jobs: list[tuple[int, Job]]) -> list[Answer]:
        """Returns the answers that needed no timing."""

    def receive(self) -> list[Answer]:
        """Call it when the child has output. Raises ChildLostError if that has died."""

    def recall(self) -> None:
        """Asks for all unfinished jobs back."""


def refusal_result(block: object, refusal: NotTimeableError) -> BlockTiming:
    text = bytes(block).hex() if isinstance(block, bytes | bytearray | memoryview) else str(block)
    return BlockTiming(hex=text, status=refusal.status, detail=refusal.detail)


class MonitorLane:
    def __init__(self, cpus: list[int], clock: str) -> None:
        self.child = pool.lease(Monitor, cpus, clock)
        self.state = CoreState()
        self._cases: dict[int, Case] = {}

    def send(self, jobs: list[tuple[int, Job]]) -> list[Answer]:
        refused: list[Answer] = []
        messages = []
        for index, job in jobs:
            code = None
            try:
                code = to_code(job.block)
                case = self._cases[index] = Case(index, code, job)
            except NotTimeableError as refusal:
                refused.append((index, refusal_result(code or job.block, refusal)))
            else:
                messages.append(case.message())
        self.child.send(b"".join(messages))
        return refused

    def receive(self) -> list[Answer]:
        answers: list[Answer] = []
        replies = self.child.receive()
        for reply in replies:
            if reply.number is None:
                continue
            case = self._cases[reply.number]
            if reply.outcome == "recalled":
                timing = None
            elif (timing := case.take(reply, self.child)) is None:
                self.child.send(case.message())
                continue
            del self._cases[reply.number]
            answers.append((reply.number, timing))
        if replies:
            self.state = CoreState(replies[-1].starved_seconds, replies[-1].recent_clean_share)
        return answers

    def recall(self) -> None:
        self.child.send(core.recall_message())
