"""Finds a file's separate debug information, where GDB would."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from roofbench._base.errors import InputError
from roofbench._code.sources.elf import Elf, elf_errors

_SYSTEM_FOLDER = Path("/usr/lib/debug")
_BUILD_ID_OFFSET = 16


def _build_id(elf: Elf) -> str | None:
    section = elf.section_numbers.get(".note.gnu.build-id")
    return None if section is None else elf.contents(section)[_BUILD_ID_OFFSET:].hex()


def _candidates(elf: Elf, path: Path) -> Iterator[tuple[Path, int | None]]:
    """Each comes with the checksum that it must have, unless a build ID identifies it."""
    if build := _build_id(elf):
        yield _SYSTEM_FOLDER / ".build-id" / build[:2] / f"{build[2:]}.debug", None
    if (section := elf.section_numbers.get(".gnu_debuglink")) is not None:
        link = elf.contents(section)
        name = link.partition(b"\0")[0].decode(errors="surrogateescape")
        for folder in (path.parent, path.parent / ".debug", _SYSTEM_FOLDER / path.parent.relative_to("/")):
            yield folder / name, None if build else int.from_bytes(link[-4:], "little")


def find_debug_file(elf: Elf, path: Path) -> Path | None:
    """One from another build would give wrong names, and is passed over."""
    for candidate, checksum in _candidates(elf, path):
        with suppress(OSError, InputError), candidate.open("rb") as file, elf_errors(candidate.name):
            if checksum is None:
                is_same = _build_id(Elf(file, candidate.name)) == _build_id(elf)
            else:
                is_same = zlib.crc32(file.read()) == checksum
            if is_same and candidate != path:
                return candidate
    return None
