"""This host's instruction set. Only its decoder is ever imported, and not before the first use."""

import platform
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from roofbench._base.errors import RoofbenchError, UnsupportedHostError
from roofbench._code.isa.registers import Registers
from roofbench._native import core

if TYPE_CHECKING:
    from roofbench._code.isa.interface import Decoded, InstructionSet

PACKAGE = "aarch64" if platform.machine() == "aarch64" else "x86"
_DECODERS = {"x86": ("iced_x86", "iced-x86"), "aarch64": ("capstone", "Capstone")}


def native_registers() -> Registers:
    registers: Registers = import_module(f"roofbench._code.{PACKAGE}.registers").REGISTERS
    return registers


def native_isa() -> "InstructionSet[Any]":
    return _load(PACKAGE)


def decoded(code: bytes) -> "Decoded[Any]":
    """Decodes a block. Recent blocks are cached, so callers share the result and must not change it."""
    return _load(PACKAGE).decoded(code)


@cache
def _load(package: str) -> "InstructionSet[Any]":
    module, library = _DECODERS[package]
    is_dependency = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")
    if not (is_dependency and core.HAS_TIMING) and find_spec(module) is None:
        raise UnsupportedHostError(
            f"reading machine code needs Linux on x86-64 or AArch64, where {library} comes with roofbench"
        )
    try:
        import_module(module)
    except (ImportError, OSError) as error:
        raise RoofbenchError(
            f"cannot import {library}, which decodes machine code: {error}. Check that it is installed, "
            "and that this user can read the folder that it is in"
        ) from error
    isa: InstructionSet[Any] = import_module(f"roofbench._code.{package}.isa").ISA
    return isa
