"""A stand-in for the monitors, whose speed no neighbour changes. All the Python around them is real."""

import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from roofbench._blocks import pool, scheduler, workers
from roofbench._blocks.case import Case
from roofbench._blocks.lanes import MonitorLane
from roofbench._blocks.settings import Job, Settings
from roofbench._code.hexcode import to_code

SECONDS_A_BLOCK = 300e-6  # about what a real one takes on a quiet core


class StandInLane(MonitorLane):
    """Gives every block the reply that one real block got."""

    def send(self, jobs):
        if not hasattr(self.child, "stock_reply"):
            self.child.send(Case(0, b"\x48\x0f\xaf\xc0", Job("", Settings())).message())
            while not (replies := [reply for reply in self.child.receive() if reply.verdict]):
                pass
            self.child.stock_reply = replies[0]
        answers = []
        for index, job in jobs:
            case = Case(index, to_code(job.block), job)
            case.message()
            end = time.thread_time() + SECONDS_A_BLOCK
            while time.thread_time() < end:
                pass
            answers.append((index, case.take(self.child.stock_reply, self.child)))
        return answers


@contextmanager
def stand_in_monitors():
    package = Path(__file__).parent
    swap = (
        f"sys.path.append({str(package.parent)!r}); from {package.name}.stand_in import StandInLane; "
        "import roofbench._blocks.workers as own; own.MonitorLane = StandInLane; serve("
    )
    pool.close_all()
    with (
        mock.patch.object(scheduler, "MonitorLane", StandInLane),
        mock.patch.object(workers, "_PROGRAM", workers._PROGRAM.replace("serve(", swap)),
    ):
        yield
    pool.close_all()
