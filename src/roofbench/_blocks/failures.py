"""Says in words why a block did not run."""

import signal
from typing import Any

from roofbench._base.status import Status
from roofbench._code.isa.interface import Decoded
from roofbench._native import core

_SEGV_MAPERR, _SEGV_ACCERR, _SEGV_PKUERR = 1, 2, 4


def _signal_cause(reply: core.Reply) -> str:
    if reply.signal == signal.SIGSEGV:
        return {
            _SEGV_MAPERR: f"touched {reply.address:#x}, where no page can be mapped",
            _SEGV_ACCERR: f"wrote to {reply.address:#x}, which belongs to the harness",
            _SEGV_PKUERR: "was denied access by a protection key",
        }.get(reply.signal_code, "raised a protection fault")
    if reply.signal == signal.SIGFPE:
        return "raised a floating-point exception that the block had unmasked"
    return "trapped"


def explain(reply: core.Reply, decoded: Decoded[Any], timeout: float) -> tuple[Status, str]:
    culprit = "the code after the block"
    if reply.instruction >= 0:
        culprit = decoded.name_instruction(reply.instruction)
    if reply.copy:
        culprit += f", in copy {reply.copy + 1},"
    if reply.outcome == "timed_out":
        culprit = culprit if reply.instruction >= 0 else "the block"
        return Status.TIMEOUT, f"{culprit} was still running after {timeout:g} s"
    if reply.outcome in ("too_many_pages", "overflows_cache"):
        return Status.FAULT, f"{culprit} needs more than {core.MAX_PAGES} pages, the limit"
    if reply.outcome == "runner_lost":
        return Status.FAULT, "the sandbox was killed from outside, twice, while this block ran"
    if particular := decoded.isa.explain_signal(reply, decoded, culprit):
        return particular
    if reply.signal == signal.SIGILL:
        return Status.ILLEGAL, f"{culprit} is an illegal instruction on this processor"
    if reply.signal == signal.SIGSYS:
        return Status.REJECTED, f"{culprit} makes a system call"
    return Status.FAULT, f"{culprit} {_signal_cause(reply)}"
