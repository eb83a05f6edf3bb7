"""What the signals that stop a block mean on x86-64."""

import signal

import iced_x86 as iced

from roofbench._base.status import Status
from roofbench._code.isa.block import name_instruction
from roofbench._code.x86.block import disassemble
from roofbench._code.x86.instruction import describe
from roofbench._native import core

_SI_KERNEL, _FPE_INTDIV = 0x80, 1


def _first_of_widest_registers(code: bytes) -> int:
    """The offset of the first instruction whose vector or mask registers need the newest processor."""

    def need(one: iced.Instruction) -> int:
        instruction = describe(code[one.ip : one.next_ip])
        needs_avx512 = instruction.traits & core.TRAIT_MASKS or instruction.vectors >> 16
        return 64 if needs_avx512 else instruction.vector_bytes

    return max(iced.Decoder(64, code), key=need).ip


def explain_signal(reply: core.Reply, code: bytes, culprit: str) -> tuple[Status, str] | None:
    if reply.signal == signal.SIGILL and reply.instruction < 0:
        # The harness failed first, at giving the registers their start values.
        culprit = name_instruction(disassemble(code), _first_of_widest_registers(code))
        return Status.ILLEGAL, f"{culprit} uses AVX or AVX-512 registers that this processor lacks"
    if (reply.signal, reply.signal_code) == (signal.SIGSEGV, _SI_KERNEL):
        cause = (
            "raised a protection fault: a non-canonical address, a misaligned vector or a lack of privilege"
        )
    elif (reply.signal, reply.signal_code) == (signal.SIGFPE, _FPE_INTDIV):
        cause = "divided by zero, or its quotient overflowed"
    elif reply.signal == signal.SIGBUS:
        cause = "used a non-canonical stack address, or a misaligned one with alignment checks on"
    else:
        return None
    return Status.FAULT, f"{culprit} {cause}"
