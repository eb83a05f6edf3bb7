"""The control flow of x86-64 instructions."""

import iced_x86 as iced
from iced_x86 import FlowControl, Mnemonic, OpKind

from roofbench._code.isa.flow import Control, Located

_BY_FLOW = {
    FlowControl.CONDITIONAL_BRANCH: Control.CONDITIONAL,
    FlowControl.UNCONDITIONAL_BRANCH: Control.JUMP,
    FlowControl.INDIRECT_BRANCH: Control.JUMP,
    FlowControl.RETURN: Control.JUMP,
}
_BY_MNEMONIC = {
    Mnemonic.CALL: Control.CALL,
    **dict.fromkeys((Mnemonic.UD2, Mnemonic.INT3, Mnemonic.HLT), Control.TRAP),
    **dict.fromkeys((Mnemonic.NOP, Mnemonic.ENDBR64), Control.PADDING),
}


def locate(code: bytes, address: int) -> list[Located]:
    located = []
    for one in iced.Decoder(64, code, ip=address):
        branch = _BY_FLOW.get(one.flow_control)
        control = branch or _BY_MNEMONIC.get(one.mnemonic, Control.NEXT)
        target = one.near_branch_target if branch and one.op0_kind == OpKind.NEAR_BRANCH64 else None
        refers_to = one.memory_displacement if one.is_ip_rel_memory_operand else None
        located.append(Located(one.ip, one.next_ip, control, target, refers_to))
    return located


def move(encoding: bytes, address: int, block_address: int, offset: int) -> bytes:
    decoder = iced.Decoder(64, encoding)
    field = decoder.get_constant_offsets(decoder.decode()).displacement_offset
    distance = int.from_bytes(encoding[field : field + 4], "little") + address - block_address - offset
    return encoding[:field] + (distance % 2**32).to_bytes(4, "little") + encoding[field + 4 :]
