"""The instruction set of this host. Only its decoder is ever loaded, and on first use."""

import platform
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from roofbench._base.errors import UnsupportedHostError
from roofbench._code.isa.registers import Registers

if TYPE_CHECKING:
    from roofbench._code.isa.interface import InstructionSet

PACKAGE = "aarch64" if platform.machine() == "aarch64" else "x86"
_DECODERS = {"x86": ("iced_x86", "iced-x86"), "aarch64": ("capstone", "Capstone")}


def native_registers() -> Registers:
    registers: Registers = import_module(f"roofbench._code.{PACKAGE}.registers").REGISTERS
    return registers


def native_isa() -> "InstructionSet":
    return _load(PACKAGE)


@cache
def _load(package: str) -> "InstructionSet":
    module, library = _DECODERS[package]
    if find_spec(module) is None:
        raise UnsupportedHostError(
            f"reading machine code needs Linux on x86-64 or AArch64, where {library} comes with roofbench"
        )
    isa: InstructionSet = import_module(f"roofbench._code.{package}.isa").ISA
    return isa
