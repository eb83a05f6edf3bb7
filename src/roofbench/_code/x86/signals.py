"""What the signals that stop a block mean on x86-64."""

import signal

import iced_x86 as iced

from roofbench._base.status import Status
from roofbench._code.isa.interface import Decoded
from roofbench._code.x86.instruction import describe
from roofbench._native import core

_SI_KERNEL, _FPE_INTDIV = 0x80, 1
_PROTECTION_CAUSES = "a non-canonical address, a misaligned vector or a lack of privilege"


def _vector_bytes_needed(encoding: bytes) -> int:
    instruction = describe(encoding)
    needs_avx512 = instruction.traits & core.TRAIT_MASKS or instruction.vectors >> 16
    return 64 if needs_avx512 else instruction.vector_bytes


def explain_signal(
    reply: core.Reply, decoded: Decoded[iced.Instruction], culprit: str
) -> tuple[Status, str] | None:
    if reply.signal == signal.SIGILL and reply.instruction < 0:
        # The harness failed while it set the start values, so blame the first use of the widest registers.
        code = decoded.code
        widest = max(decoded.instructions, key=lambda one: _vector_bytes_needed(code[one.ip : one.next_ip]))
        culprit = decoded.name_instruction(widest.ip)
        return Status.ILLEGAL, f"{culprit} uses AVX or AVX-512 registers that this processor lacks"
    if (reply.signal, reply.signal_code) == (signal.SIGSEGV, _SI_KERNEL):
        cause = f"raised a protection fault: {_PROTECTION_CAUSES}"
    elif (reply.signal, reply.signal_code) == (signal.SIGFPE, _FPE_INTDIV):
        cause = "divided by zero, or its quotient overflowed"
    elif reply.signal == signal.SIGBUS:
        cause = "used a non-canonical stack address, or a misaligned one with alignment checks on"
    else:
        return None
    return Status.FAULT, f"{culprit} {cause}"
