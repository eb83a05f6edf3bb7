"""AArch64, as the profiler of running programs needs it. Its code is sampled, and not counted."""

from roofbench._code.aarch64.isa import ISA
from roofbench._code.isa.running import RunningCode

_FIRST_SAMPLED, _STACK_POINTER = 16, 31


def _list_code(code: bytes, address: int) -> list[tuple[int, str]]:
    return [(address + offset, text) for offset, text in ISA.decoded(code).listing]


RUNNING = RunningCode(
    sampled_registers={
        number: number - _FIRST_SAMPLED for number in range(_FIRST_SAMPLED, _STACK_POINTER + 1)
    },
    stack_pointer=_STACK_POINTER - _FIRST_SAMPLED,
    is_return=lambda code: _list_code(code, 0)[0][1].startswith("ret"),
    list_code=_list_code,
)
