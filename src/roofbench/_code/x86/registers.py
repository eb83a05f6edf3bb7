"""The names and numbers of registers; the general ones are in encoding order."""

import re

from roofbench._code.isa.registers import Registers

_NAMES = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *(f"r{number}" for number in range(8, 16)))
RAX, RCX, RDX, RSP = 0, 1, 2, 4


def _parts() -> dict[str, tuple[int, int, int]]:
    parts: dict[str, tuple[int, int, int]] = {}
    for number, full in enumerate(_NAMES):
        word = full[1:]
        if word.isdigit():
            low = [full + "d", full + "w", full + "b"]
        else:
            low = ["e" + word, word, word.rstrip("x") + "l"]
        parts |= {name: (number, 0, bits) for name, bits in zip([full, *low], (64, 32, 16, 8), strict=True)}
    return parts | {f"{letter}h": (number, 8, 8) for number, letter in enumerate("acdb")}


REGISTERS = Registers(
    names=_NAMES,
    parts=_parts(),
    vectors={
        f"{kind}{number}": (number, bits)
        for kind, bits in (("xmm", 128), ("ymm", 256), ("zmm", 512))
        for number in range(32)
    },
    others=re.compile(r"[er]flags|df|mxcsr|fp[cs]w|(k|mm|st|fp)[0-7]|[cdefgs]s|[fg]s_base|rip"),
    settable=f"one of {', '.join(_NAMES)}, or an xmm, ymm or zmm register",
    stack=RSP,
    accumulator=RAX,
    thread_base="fs",
)
