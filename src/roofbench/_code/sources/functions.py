"""Which of a file's symbols are functions, what to call them, and which ones a user means."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from roofbench._base.errors import InputError
from roofbench._code.isa.flow import function_size
from roofbench._code.isa.native import native_isa
from roofbench._code.linked.binutils import demangled
from roofbench._code.linked.module import Module
from roofbench._code.sources.block import Symbol
from roofbench._code.sources.elf import FUNCTION, LABEL, RESOLVER, SOURCE_FILE, Elf, ElfSymbol
from roofbench._code.sources.text import MARK_PREFIX

_MAX_NAMES_SHOWN = 6
ADDRESS = re.compile(r"0[xX][0-9a-fA-F]{1,16}")
NO_FUNCTIONS = (
    "names no functions: it is stripped, or holds no machine code. An address can stand for a symbol"
)


class Function(NamedTuple):
    name: str  # unique in its file
    symbol: ElfSymbol
    section: int
    address: int
    size: int
    source: str | None

    def as_symbol(self) -> Symbol:
        return Symbol(name=self.name, address=self.symbol.value, size=self.size, source=self.source)


def numbered(names: Sequence[str]) -> list[str]:
    """Appends #1, #2 and so on to names that occur more than once."""
    totals, seen = Counter(names), Counter[str]()
    result = []
    for name in names:
        seen[name] += 1
        result.append(name if totals[name] == 1 else f"{name}#{seen[name]}")
    return result


def _candidates(elf: Elf) -> list[Function]:
    found, source = {}, None
    for symbol in elf.symbols:
        if symbol.kind == SOURCE_FILE:
            source = symbol.name or None
        elif (
            symbol.kind in (LABEL, FUNCTION, RESOLVER)
            and symbol.section is not None
            and elf.sections[symbol.section].is_code
            and symbol.name
            and not symbol.name.startswith((MARK_PREFIX, ".L"))
            and not symbol.marks
        ):
            address, origin = elf.address(symbol), source if symbol.is_local else None
            found[symbol.name, address] = Function(
                symbol.name, symbol, symbol.section, address, symbol.size, origin
            )
    return sorted(found.values(), key=lambda function: (function.address, _is_plain_label(function)))


def _is_plain_label(function: Function) -> bool:
    return function.symbol.kind == LABEL and function.symbol.is_local


def find_functions(elf: Elf) -> list[Function]:
    """Sorts by address. A label outside a function counts as one, as assembly may lack .type and .size."""
    candidates = _candidates(elf)
    starts = [function.address for function in candidates if not _is_plain_label(function)]
    functions, covered = [], 0
    for function in candidates:
        if _is_plain_label(function) and function.address < covered:
            continue
        if not function.size:
            section, later = elf.sections[function.section], bisect_right(starts, function.address)
            room = min([section.address + section.size, *starts[later : later + 1]]) - function.address
            if room <= 0 or function.address < section.address:
                continue
            code = elf.code(function.section, function.address, room)
            function = function._replace(size=function_size(native_isa().locate(code, 0), room))
        functions.append(function)
        covered = max(covered, function.address + function.size)
    names = numbered([function.name for function in functions])
    return [function._replace(name=name) for function, name in zip(functions, names, strict=True)]


def matching(functions: Sequence[Function], pattern: str) -> list[Function]:
    """Matches by name, with or without its number or version; else by glob; else by demangled name."""
    exact = [
        function
        for function in functions
        if pattern in (function.name, function.symbol.name, function.symbol.name.partition("@")[0])
    ]
    if found := exact or [function for function in functions if fnmatchcase(function.name, pattern)]:
        return found
    # A mangled name holds each word of the plain one, which spares most of them the demangler.
    word = max(re.findall(r"\w+", pattern.partition("(")[0].partition("<")[0]), key=len, default="")
    plain = demangled([function.symbol.name for function in functions if word in function.name])
    return [
        function
        for function in functions
        if (name := plain.get(function.symbol.name))
        and (pattern in (name, name.partition("(")[0]) or fnmatchcase(name, pattern))
    ]


def function_at(elf: Elf, path: Path, functions: Sequence[Function], address: int) -> list[Function]:
    """Unwind tables bound a function that has no symbol, or else its branches do."""
    if named := [each for each in functions if 0 <= address - each.symbol.value < each.size]:
        return named
    with ExitStack() as files:
        extent = None if elf.is_object else Module(path, files).function_at(address)
    if extent is None:
        return []
    name, start, size = f"{extent.start:#x}", extent.start, extent.end - extent.start
    return [
        Function(name, ElfSymbol(name, FUNCTION, True, index, start, size), index, start, size, None)
        for index, section in enumerate(elf.sections)
        if section.is_code and 0 <= start - section.address < section.size
    ]


def some_names(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMES_SHOWN
    return ", ".join(map(repr, names[:_MAX_NAMES_SHOWN])) + (f" and {more:,} more" if more > 0 else "")


def no_such_function(pattern: str, functions: Iterable[Function], where: str) -> InputError:
    names = [function.name for function in functions]
    if ADDRESS.fullmatch(pattern):
        return InputError(
            f"{where} has no function at {pattern}; addresses are the file's own, as in objdump"
        )
    if not names:
        return InputError(f"{where} {NO_FUNCTIONS}")
    # A mangled C++ name contains the function's name.
    word = pattern.strip("*").lower()
    similar = [name for name in names if word in name.lower()]
    similar = similar or get_close_matches(pattern, names, cutoff=0.75)
    hint = f"did you mean {some_names(similar)}?" if similar else f"it has {some_names(names)}"
    return InputError(f"{where} has no function {pattern!r}; {hint}")
