"""The unwind tables: where functions lie, where exceptions land in them, and where they return to.

pyelftools parses a whole table at once, which takes seconds for a large library, so it gets single entries.
"""

import io
import struct
from bisect import bisect_right
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from elftools.dwarf.callframe import CIE, FDE, CallFrameInfo, RegisterRule
from elftools.dwarf.structs import DWARFStructs

Read = Callable[[int, int], bytes]
"""Takes an address and a size."""

_OMITTED, _RELATIVE, _ULEB128 = 0xFF, 0x10, 1
_FORMATS = {0: "<Q", 2: "<H", 3: "<I", 4: "<Q", 10: "<h", 11: "<i", 12: "<q"}
_USUAL_INDEX = b"\x01\x1b\x03\x3b"
_LONGEST_HEADER_BYTES = 64


class _Cursor:
    def __init__(self, read: Read, address: int, size: int = _LONGEST_HEADER_BYTES) -> None:
        self.data, self._address, self.offset = read(address, size), address, 0

    @property
    def address(self) -> int:
        return self._address + self.offset

    def fixed(self, form: str) -> int:
        value: int = struct.unpack_from(form, self.data, self.offset)[0]
        self.offset += struct.calcsize(form)
        return value

    def unsigned(self) -> int:
        value = shift = 0
        while (byte := self.fixed("B")) & 0x80:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | byte << shift

    def pointer(self, encoding: int) -> int:
        place, kind = self.address, encoding & 15
        if kind != _ULEB128 and kind not in _FORMATS:
            raise ValueError(f"an unwind table has the unknown pointer encoding {encoding:#x}")
        value = self.unsigned() if kind == _ULEB128 else self.fixed(_FORMATS[kind])
        return value + place if value and encoding & 0x70 == _RELATIVE else value


class _Common(NamedTuple):
    """What the entries that share a CIE have in common."""

    address: int
    augmentation: bytes
    pointer_encoding: int
    handler_encoding: int


class Frame(NamedTuple):
    """An FDE."""

    start: int
    end: int
    address: int
    common: _Common
    exception_table: int  # or 0

    @property
    def returns_from_signals(self) -> bool:
        return b"S" in self.common.augmentation


class ReturnRule(NamedTuple):
    """The return address is in a register, or if there is an offset, in memory at that offset from it."""

    register: int  # by its DWARF number
    offset: int | None


class UnwindTable:
    def __init__(self, read: Read, index_address: int | None, section: range | None) -> None:
        self._read = read
        self._common_at, self._frame = cache(self._parse_common), cache(self._parse_frame)
        self._rules = cache(self._decode_rules)
        if index_address is not None and read(index_address, 4) == _USUAL_INDEX:
            count = int.from_bytes(read(index_address + 8, 4), "little")
            pairs = np.frombuffer(read(index_address + 12, 8 * count), "<i4").astype(np.int64) + index_address
        else:
            pairs = np.array(sorted(self._walk(section or range(0))), np.int64).reshape(-1)
        self._starts: list[int] = pairs[::2].tolist()
        self._addresses = pairs[1::2]

    def _walk(self, section: range) -> list[tuple[int, int]]:
        """A static executable may have no index."""
        found, address = [], section.start
        while address + 8 <= section.stop:
            length, common = struct.unpack("<II", self._read(address, 8))
            if length and common:
                found.append((self._parse_frame(address).start, address))
            address += 4 + length
        return found

    def _parse_common(self, address: int) -> _Common:
        cursor = _Cursor(self._read, address)
        augmentation = cursor.data[9:].partition(b"\0")[0]
        cursor.offset = 10 + len(augmentation)
        encodings = {}
        for _ in range(3 + augmentation.startswith(b"z")):  # two factors, the return column, and a length
            cursor.unsigned()
        for letter in augmentation.decode("latin-1"):
            if letter in "LPR":
                encodings[letter] = cursor.fixed("B")
            if letter == "P":
                cursor.pointer(encodings[letter])
        return _Common(address, augmentation, encodings.get("R", 0), encodings.get("L", _OMITTED))

    def _parse_frame(self, address: int) -> Frame:
        cursor = _Cursor(self._read, address + 4)
        common = self._common_at(address + 4 - cursor.fixed("<I"))
        start = cursor.pointer(common.pointer_encoding)
        end = start + cursor.pointer(common.pointer_encoding & 15)
        has_table = common.handler_encoding != _OMITTED and cursor.unsigned()
        return Frame(start, end, address, common, cursor.pointer(common.handler_encoding) if has_table else 0)

    def around(self, address: int) -> tuple[Frame | None, int | None]:
        """Returns the last frame that starts at or before an address, and the start of the next."""
        later = bisect_right(self._starts, address)
        frame = self._frame(int(self._addresses[later - 1])) if later else None
        return frame, self._starts[later] if later < len(self._starts) else None

    def landing_pads(self, frame: Frame) -> set[int]:
        if not frame.exception_table:
            return set()
        cursor = _Cursor(self._read, frame.exception_table)
        base = frame.start if (encoding := cursor.fixed("B")) == _OMITTED else cursor.pointer(encoding)
        if cursor.fixed("B") != _OMITTED:
            cursor.unsigned()
        encoding, size = cursor.fixed("B"), cursor.unsigned()
        sites, pads = _Cursor(self._read, cursor.address, size), set()
        while sites.offset < size:
            _, _, pad = (sites.pointer(encoding) for _ in range(3))
            sites.unsigned()
            pads.add(base + pad)
        return pads - {base}

    def return_rule(self, frame: Frame, address: int) -> ReturnRule | None:
        offsets, rules = self._rules(frame)
        return rules[bisect_right(offsets, address - frame.start) - 1] if rules else None

    def _record(self, address: int) -> bytes:
        return self._read(address, 4 + int.from_bytes(self._read(address, 4), "little"))

    def _decode_rules(self, frame: Frame) -> tuple[list[int], list[ReturnRule | None]]:
        common, own = self._record(frame.common.address), self._record(frame.address)
        table = common + own[:4] + struct.pack("<I", len(common) + 4) + own[8:]
        structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
        offsets, rules = [], list[ReturnRule | None]()
        try:
            header, entry = CallFrameInfo(io.BytesIO(table), len(table), 0, structs, True).get_entries()
            assert isinstance(header, CIE) and isinstance(entry, FDE)  # noqa: PT018
            column, rows = header["return_address_register"], entry.get_decoded().table
        except Exception:  # It raises all kinds for instructions that it does not know.
            return [], []
        for row in rows:
            base, saved = row["cfa"], row.get(column)
            offsets.append(row["pc"] - rows[0]["pc"])
            if saved is None:
                rules.append(ReturnRule(column, None))
            elif saved.type == RegisterRule.OFFSET and base.reg is not None:
                rules.append(ReturnRule(base.reg, base.offset + saved.arg))
            else:
                rules.append(None)
        return offsets, rules
