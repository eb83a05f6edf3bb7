"""x86-64, behind the interface of an instruction set."""

import iced_x86 as iced

from roofbench._code.isa.interface import InstructionSet
from roofbench._code.x86.block import disassemble, fixed_loads, to_block
from roofbench._code.x86.chains import find_chain
from roofbench._code.x86.flow import locate, move
from roofbench._code.x86.loop_exit import find_loop_exit
from roofbench._code.x86.shape import find_shape
from roofbench._code.x86.signals import explain_signal
from roofbench._code.x86.toolchain import TOOLCHAIN
from roofbench._code.x86.work import count_work

ISA = InstructionSet(
    name="x86-64",
    toolchain=TOOLCHAIN,
    split=lambda code: list(iced.Decoder(64, code)),
    to_block=to_block,
    disassemble=disassemble,
    explain_signal=explain_signal,
    count_work=count_work,
    find_chain=find_chain,
    find_shape=find_shape,
    locate=locate,
    move=move,
    find_loop_exit=find_loop_exit,
    fixed_loads=fixed_loads,
)
