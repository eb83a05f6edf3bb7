"""Finds the symbol at an address, without making an object of each of a large library's symbols."""

import struct
from typing import NamedTuple

import numpy as np

from roofbench._code.sources.elf import FUNCTION, LABEL, RESOLVER, Elf

_ENTRY = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("value", "<u8"), ("size", "<u8")]
)
_GO_MAGICS = (0xFFFFFFF0, 0xFFFFFFF1)  # of Go 1.18, and of 1.20 and later


class Named(NamedTuple):
    name: str
    start: int
    size: int  # 0 if it is not known


class SymbolTable:
    def __init__(self, elf: Elf) -> None:
        table, self._names = elf.symbol_table()
        entries = np.frombuffer(table, _ENTRY)
        kinds, is_global = entries["info"] & 15, entries["info"] >> 4 != 0
        # Assembly may not say that its symbols are functions, but its local labels are none.
        is_function = np.isin(kinds, (FUNCTION, RESOLVER)) | (kinds == LABEL) & is_global
        entries = entries[is_function & (entries["section"] != 0)]
        if not len(entries) or (".symtab" not in elf.section_numbers and ".gopclntab" in elf.section_numbers):
            entries, self._names = _go_functions(elf) or (entries, self._names)
        self._entries = entries[np.argsort(entries["value"], kind="stable")]
        self._starts = self._entries["value"].astype(np.int64)

    def around(self, address: int) -> tuple[Named | None, int | None]:
        """Returns the last symbol at or before an address, and the address of the next."""
        later = int(np.searchsorted(self._starts, address, "right"))
        following = int(self._starts[later]) if later < len(self._starts) else None
        if not later:
            return None, following
        start = int(self._starts[later - 1])
        aliases = self._entries[np.searchsorted(self._starts, start) : later]
        names = [
            self._names[at : self._names.index(0, at)].decode(errors="replace") for at in aliases["name"]
        ]
        plainest = min(names, key=lambda name: (len(name) - len(name.lstrip("_")), len(name), name))
        return Named(plainest.partition("@")[0], start, int(aliases["size"].max())), following


def _go_functions(elf: Elf) -> tuple[np.ndarray, bytes] | None:
    """Even a stripped Go program names its functions, for its own stack traces."""
    if ".gopclntab" not in elf.section_numbers:
        return None
    data = elf.contents(elf.section_numbers[".gopclntab"])
    magic, count, _, text, names, *_, table = struct.unpack_from("<I4x8Q", data)
    if magic not in _GO_MAGICS or not text:
        return None
    pairs = np.frombuffer(data, "<u4", 2 * count + 1, table).astype(np.uint64)
    words = np.frombuffer(data, "<u4", (len(data) - table) // 4, table)
    entries = np.zeros(count, _ENTRY)
    entries["value"], entries["size"] = text + pairs[:-1:2], np.diff(pairs[::2])
    entries["name"] = names + words[pairs[1::2] // 4 + 1]
    return entries, data
