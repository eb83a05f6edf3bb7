"""x86-64, as the profiler of running programs needs it."""

import iced_x86 as iced

from roofbench._code.isa.running import RunningCode
from roofbench._code.x86.counting.copies import Copier
from roofbench._code.x86.registers import RSP
from roofbench._code.x86.streams import find_streams


def _list_code(code: bytes, address: int) -> list[tuple[int, str]]:
    return [(one.ip, f"{one:ixs}") for one in iced.Decoder(64, code, ip=address)]


RUNNING = RunningCode(
    sampled_registers=dict(enumerate([0, 2, 1, 3, 6, 7, 5, 4, *range(8, 16)])),
    stack_pointer=RSP,
    is_return=lambda code: iced.Decoder(64, code).decode().flow_control == iced.FlowControl.RETURN,
    list_code=_list_code,
    make_copier=Copier,
    find_streams=find_streams,
)
