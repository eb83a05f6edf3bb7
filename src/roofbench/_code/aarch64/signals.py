"""What the signals that stop a block mean on AArch64."""

import signal

from roofbench._base.status import Status
from roofbench._code.aarch64 import scalable
from roofbench._code.aarch64.registers import SP
from roofbench._code.aarch64.statement import WORD_BYTES, Statement
from roofbench._code.isa.interface import Decoded
from roofbench._native import core

_SYSTEM_INSTRUCTIONS = ("mrs", "msr", "sys", "sysl", "dc", "ic", "at", "tlbi")


def explain_signal(
    reply: core.Reply, decoded: Decoded[Statement | None], culprit: str
) -> tuple[Status, str] | None:
    statements = list(filter(None, decoded.instructions))
    if reply.signal == signal.SIGILL and not scalable.vector_length():
        # The harness may have failed while it set the start values, so blame the first SVE instruction.
        for number, statement in enumerate(statements):
            if statement.is_scalable:
                culprit = decoded.name_instruction(number * WORD_BYTES)
                return Status.ILLEGAL, f"{culprit} needs SVE, which this processor lacks"
    if not 0 <= reply.instruction < len(decoded.code):
        return None
    statement = statements[reply.instruction // WORD_BYTES]
    if reply.signal == signal.SIGILL and statement.mnemonic.startswith(("aut", "ldraa", "ldrab")):
        return Status.ILLEGAL, f"{culprit} failed pointer authentication, or this processor has none"
    if reply.signal == signal.SIGILL and statement.mnemonic in _SYSTEM_INSTRUCTIONS:
        return Status.ILLEGAL, f"{culprit} is not open to programs, or this processor lacks it"
    if reply.signal == signal.SIGBUS and statement.memory and statement.memory.base == SP:
        return Status.FAULT, f"{culprit} used a misaligned address: sp must be a multiple of 16"
    if reply.signal == signal.SIGBUS:
        return Status.FAULT, f"{culprit} is an atomic or ordered access, and its address is misaligned"
    return None
