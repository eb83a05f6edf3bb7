"""Says in words why a block did not run."""

import signal

from roofbench._native import core
from roofbench._timing.results import Status
from roofbench._timing.settings import Settings
from roofbench._timing.x86.block import first_of_widest_registers, name_instruction

_SEGV_MAPERR, _SEGV_ACCERR, _SEGV_PKUERR = 1, 2, 4
_FPE_INTDIV = 1


def _signal_cause(reply: core.Reply) -> str:
    if reply.signal == signal.SIGSEGV:
        return {
            _SEGV_MAPERR: f"touched {reply.address:#x}, where no page can be mapped",
            _SEGV_ACCERR: f"wrote to {reply.address:#x}, which belongs to the harness",
            _SEGV_PKUERR: "was denied access by a protection key",
        }.get(
            reply.signal_code,
            "raised a protection fault: a non-canonical address, a misaligned vector or a lack of privilege",
        )
    if reply.signal == signal.SIGFPE:
        if reply.signal_code == _FPE_INTDIV:
            return "divided by zero, or its quotient overflowed"
        return "raised a floating-point exception that the block had unmasked"
    if reply.signal == signal.SIGBUS:
        return "used a non-canonical stack address, or a misaligned one with alignment checks on"
    return "trapped"


def explain(reply: core.Reply, code: bytes, settings: Settings) -> tuple[Status, str]:
    culprit = (
        name_instruction(code, reply.instruction) if reply.instruction >= 0 else "the code after the block"
    )
    if reply.copy:
        culprit += f", in copy {reply.copy + 1},"
    if reply.outcome == "timed_out":
        culprit = culprit if reply.instruction >= 0 else "the block"
        return Status.TIMEOUT, f"{culprit} was still running after {settings.timeout:g} s"
    if reply.outcome in ("too_many_pages", "overflows_cache"):
        return Status.FAULT, f"{culprit} needs more than {core.MAX_PAGES} pages, the limit"
    if reply.outcome == "runner_lost":
        return Status.FAULT, "the sandbox was killed from outside, twice, while this block ran"
    if reply.signal == signal.SIGILL and reply.instruction < 0:
        # The harness failed first, at giving the registers their start values.
        culprit = name_instruction(code, first_of_widest_registers(code))
        return Status.ILLEGAL, f"{culprit} uses AVX or AVX-512 registers that this processor lacks"
    if reply.signal == signal.SIGILL:
        return Status.ILLEGAL, f"{culprit} is an illegal instruction on this processor"
    if reply.signal == signal.SIGSYS:
        return Status.REJECTED, f"{culprit} makes a system call"
    return Status.FAULT, f"{culprit} {_signal_cause(reply)}"
