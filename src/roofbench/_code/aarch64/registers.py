"""The names and numbers of registers."""

import re

from roofbench._code.isa.registers import Registers

LINK, SP = 30, 31
# Vector registers, predicates and the condition flags are numbered on from the general registers.
FIRST_VECTOR, FIRST_PREDICATE, FLAGS = 32, 64, 80
# The letter of a scalar register, or of a vector's elements.
WIDTHS = {"b": 1, "h": 2, "s": 4, "d": 8, "q": 16}

_NAMES = (*(f"x{number}" for number in range(SP)), "sp")

REGISTERS = Registers(
    names=_NAMES,
    parts={
        **{name: (number, 0, 64) for number, name in enumerate(_NAMES)},
        **{f"w{number}": (number, 0, 32) for number in range(SP)},
        "fp": (29, 0, 64),
        "lr": (LINK, 0, 64),
        "wsp": (SP, 0, 32),
    },
    vectors={
        f"{letter}{number}": (number, 8 * width)
        for letter, width in (WIDTHS | {"v": 16}).items()
        for number in range(32)
    },
    others=re.compile(r"nzcv|fp[cs]r|[xw]zr|ffr|[zp]\d\d?"),
    settable="x0 to x30, sp, or a v, q, d, s, h or b register",
    stack=SP,
    accumulator=0,
    thread_base="tpidr_el0",
)
