"""AArch64, behind the interface of an instruction set."""

from roofbench._code.aarch64.block import fixed_loads, to_block
from roofbench._code.aarch64.byte_order import check_hex, check_order
from roofbench._code.aarch64.chains import find_chain
from roofbench._code.aarch64.flow import locate, move
from roofbench._code.aarch64.shape import find_shape
from roofbench._code.aarch64.signals import explain_signal
from roofbench._code.aarch64.statement import disassemble, split
from roofbench._code.aarch64.toolchain import TOOLCHAIN
from roofbench._code.aarch64.work import count_work
from roofbench._code.isa.interface import InstructionSet

ISA = InstructionSet(
    name="AArch64",
    toolchain=TOOLCHAIN,
    split=split,
    to_block=to_block,
    disassemble=disassemble,
    explain_signal=explain_signal,
    count_work=count_work,
    find_chain=find_chain,
    find_shape=find_shape,
    locate=locate,
    move=move,
    fixed_loads=fixed_loads,
    check_hex=check_hex,
    check_order=check_order,
)
