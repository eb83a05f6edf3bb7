"""The source lines of loops, in a linked file, an object file or assembled text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from shutil import copyfileobj
from tempfile import NamedTemporaryFile
from typing import BinaryIO

from roofbench._code.linked.binutils import source_lines
from roofbench._code.linked.debug_files import find_debug_file
from roofbench._code.sources.elf import Elf


def loop_lines(elf: Elf, origin: Path | BinaryIO, addresses: Mapping[int, Sequence[int]]) -> dict[int, str]:
    """`addresses` are grouped by section. Those without a line are left out."""
    has_lines = ".debug_line" in elf.section_numbers
    if not any(addresses.values()) or not (has_lines or isinstance(origin, Path)):
        return {}
    if not isinstance(origin, Path):
        with NamedTemporaryFile(prefix="roofbench-") as copy:
            origin.seek(0)
            copyfileobj(origin, copy)
            copy.flush()
            return loop_lines(elf, Path(copy.name), addresses)
    if not elf.is_object:
        path = origin if has_lines else find_debug_file(elf, origin)
        return source_lines(path, [at for own in addresses.values() for at in own]) if path else {}
    lines: dict[int, str] = {}
    for name, index in elf.section_numbers.items():
        if has_lines and addresses.get(index):
            start = elf.sections[index].address
            found = source_lines(origin, [at - start for at in addresses[index]], name)
            lines |= {start + offset: line for offset, line in found.items()}
    return lines
