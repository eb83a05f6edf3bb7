"""An address space of the program: what code is mapped where."""

import os
from bisect import bisect_right
from typing import NamedTuple

from roofbench._programs.catalog import Catalog, CodeFile, FileId, Function

GENERATED = "generated code"
_UNKNOWN, _VDSO = "code that was unloaded too soon to name", "the system's vDSO"
_DELETED = " (deleted)"


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    file: FileId
    is_private_and_constant: bool

    @property
    def is_generated(self) -> bool:
        path = self.file.path
        return not path.startswith(("/", "[vdso]", "[vsyscall]")) or path.startswith(
            ("/memfd:", "/dev/", "/SYSV")
        )


class Place(NamedTuple):
    function: Function
    address: int  # the file's own
    mapping: Mapping


class Space:
    def __init__(self, catalog: Catalog, parent: "Space | None") -> None:
        self._catalog = catalog
        self.mappings: list[Mapping] = parent.mappings if parent else []
        self.has_generated_code: bool = parent.has_generated_code if parent else False
        self.refusal: str | None = parent.refusal if parent else None
        self.supplied: set[Mapping] = set(parent.supplied) if parent else set()
        """The mappings that have been given all the copies of their file."""

    def remap(self, lines: bytes) -> None:
        self.mappings = []
        for line in lines.split(b"\n")[:-1]:
            span, permissions, offset, _, inode, *name = line.split(maxsplit=5)
            start, end = (int(one, 16) for one in span.split(b"-"))
            file = FileId(os.fsdecode(b"".join(name)), int(inode))
            if (former := file._replace(path=file.path.removesuffix(_DELETED))) in self._catalog.files:
                file = former
            self.mappings.append(Mapping(start, end, int(offset, 16), file, permissions == b"r-xp"))
        self.has_generated_code |= any(mapping.is_generated for mapping in self.mappings)
        self.supplied &= set(self.mappings)

    def locate(self, address: int) -> Place | str:
        """For an address outside any function, returns what to call it."""
        index = bisect_right(self.mappings, address, key=lambda mapping: mapping.start)
        if not index or address >= (mapping := self.mappings[index - 1]).end:
            return _UNKNOWN
        if mapping.is_generated or not mapping.file.inode:
            return GENERATED if mapping.is_generated else _VDSO
        file = self._catalog.open(mapping.file)
        own = file.module.address_of(address - mapping.start + mapping.offset) if file else None
        function = file.function_at(own) if file and own is not None else None
        if function is None or own is None:
            return f"unnamed code in {os.path.basename(mapping.file.path)}"  # noqa: PTH119
        return Place(function, own, mapping)


def address_in(mapping: Mapping, file: CodeFile, function: Function) -> int | None:
    """Where a function lies in a mapping of its file, if it does whole."""
    start, end, *_ = function.extent
    for segment in file.module.segments:
        if segment.is_code and 0 <= start - segment.address < segment.size:
            address = mapping.start - mapping.offset + segment.offset + start - segment.address
            return address if mapping.start <= address <= mapping.end - (end - start) else None
    return None
