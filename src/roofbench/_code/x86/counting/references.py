"""Finds every place in a module's code that something elsewhere may jump to.

Decoding a whole library would take seconds, so its bytes are searched for whatever looks like a reference.
Finding too much only costs a counter, where finding too little could break the program.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import iced_x86 as iced
import numpy as np
from numpy.typing import NDArray

from roofbench._code.linked.module import Extent, Module

Addresses = NDArray[np.int64]

_CHUNK_BYTES = 1 << 20
_CALL, _JUMP, _ESCAPE, _LEA = 0xE8, 0xE9, 0x0F, 0x8D
_SHORT_REACH, _LONGEST_ASSEMBLY = 130, 1 << 14


class Exits(NamedTuple):
    short_targets: list[int]
    has_indirect_jump: bool


class References:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._code = range(
            min(one.start for one in module.code_ranges), max(one.stop for one in module.code_ranges)
        )
        branches, loads = (np.concatenate(parts, axis=1) for parts in zip(*self._scan_code(), strict=True))
        self._branches, self._labels = (
            _by_target(pairs[:, self._is_code(pairs[0])]) for pairs in (branches, loads)
        )
        self._cases = _by_target(self._scan_tables(np.unique(loads[0])))
        self._pointers = np.unique(np.concatenate([np.empty(0, np.int64), *self._scan_pointers()]))
        self.exits_of = cache(self._find_exits)

    def _is_code(self, addresses: Addresses) -> NDArray[np.bool_]:
        return (addresses >= self._code.start) & (addresses < self._code.stop)

    def _scan_code(self) -> Iterator[tuple[Addresses, Addresses]]:
        """Yields the targets and sources of long branches, and of `lea` relative to the instruction."""
        for span in self._module.code_ranges:
            for start in range(span.start, span.stop, _CHUNK_BYTES):
                raw = self._module.read(start, min(_CHUNK_BYTES + 8, span.stop - start)) + bytes(8)
                data = np.frombuffer(raw, np.uint8)
                distances = np.ndarray(len(raw) - 3, "<i4", raw, strides=1)
                first, second, third = data[:-8], data[1:-7], data[2:-6]
                jumps = np.flatnonzero(first & 0xFE == _CALL & _JUMP) + 1
                conditionals = np.flatnonzero((first == _ESCAPE) & (second & 0xF0 == 0x80)) + 2
                loads = np.flatnonzero((first & 0xFB == 0x48) & (second == _LEA) & (third & 0xC7 == 5)) + 3
                fields = np.concatenate([jumps, conditionals])
                yield (
                    np.stack([start + fields + 4 + distances[fields], start + fields]),
                    np.stack([start + loads + 4 + distances[loads], start + loads]),
                )

    def _scan_tables(self, loaded: Addresses) -> Addresses:
        """A jump table holds 32-bit distances from its own start, and ends where the next thing begins."""
        found = [np.empty((2, 0), np.int64)]
        for segment in self._module.segments:
            start, end = segment.address + -segment.address % 4, segment.address + segment.size
            bases = loaded[(loaded >= start) & (loaded + 4 <= end) & (loaded % 4 == 0)]
            if not len(bases):
                continue
            first = int(bases[0])
            words = np.frombuffer(self._module.read(first, (end - first) // 4 * 4), "<i4")
            places = (bases - first) // 4
            limits = np.append(places[1:], len(words))
            while len(bases):
                targets = bases + words[places]
                is_case = self._is_code(targets)
                found.append(np.stack([targets, bases])[:, is_case])
                goes_on = is_case & (places + 1 < limits)
                bases, places, limits = bases[goes_on], places[goes_on] + 1, limits[goes_on]
        return np.concatenate(found, axis=1)

    def _scan_pointers(self) -> Iterator[Addresses]:
        """This covers relocations and exported symbols too, whose tables are loaded."""
        for segment in self._module.segments:
            end = segment.address + segment.size
            for start in range(segment.address + -segment.address % 8, end, _CHUNK_BYTES):
                data = self._module.read(start, _CHUNK_BYTES)
                words = np.frombuffer(data, "<i8", len(data) // 8)
                yield words[self._is_code(words)]

    def _find_exits(self, function: Extent) -> Exits:
        targets, has_indirect_jump = [], False
        code = self._module.read(function.start, function.end - function.start)
        for one in iced.Decoder(64, code, ip=function.start):
            if one.flow_control == iced.FlowControl.NEXT:
                continue
            has_indirect_jump |= one.is_jmp_near_indirect
            if one.len < 5 and not function.start <= one.near_branch_target < function.end:
                targets.append(one.near_branch_target)
        return Exits(targets, has_indirect_jump)

    def branched_to(self, function: Extent) -> set[int]:
        """The addresses in a function that other functions may jump to or call."""
        targets, sources = _within(self._branches, function)
        found = set(targets[(sources < function.start) | (sources >= function.end)].tolist())
        for other in self._module.functions_in(
            range(function.start - _SHORT_REACH, function.end + _SHORT_REACH)
        ):
            if other != function:
                found.update(
                    at for at in self.exits_of(other).short_targets if function.start <= at < function.end
                )
        return found

    def pieces_around(self, piece: Extent) -> list[Extent]:
        """The guessed extents that may be one function with this one, and so jump to its labels."""
        span = range(piece.start - _LONGEST_ASSEMBLY, piece.end + _LONGEST_ASSEMBLY)
        near = list(self._module.functions_in(span))
        starts = [index for index, one in enumerate(near) if not one.is_guessed or self._starts_function(one)]
        own = near.index(piece)
        first = max((index for index in starts if index <= own), default=0)
        last = min((index for index in starts if index > own), default=len(near))
        return [one for one in near[first:last] if one.is_guessed]

    def _starts_function(self, piece: Extent) -> bool:
        """A function of assembly is aligned, and is taken up by code far away."""
        start = piece._replace(end=piece.start + 1)
        sources = np.concatenate([_within(self._labels, start)[1], _within(self._branches, start)[1]])
        return piece.start % 16 == 0 and bool((np.abs(sources - piece.start) > _LONGEST_ASSEMBLY).any())

    def labels_in(self, function: Extent) -> set[int]:
        """The addresses that code takes, which may be of instructions or of data."""
        return set(_within(self._labels, function)[0].tolist())

    def cases_in(self, function: Extent) -> tuple[set[int], set[int]]:
        """The addresses that data points to, and the jump tables among that data."""
        targets, tables = _within(self._cases, function)
        low, high = np.searchsorted(self._pointers, function[:2])
        return {*targets.tolist(), *self._pointers[low:high].tolist()}, set(tables.tolist())


def _by_target(pairs: Addresses) -> Addresses:
    return np.ascontiguousarray(pairs[:, np.argsort(pairs[0])])


def _within(pairs: Addresses, function: Extent) -> Addresses:
    low, high = np.searchsorted(pairs[0], function[:2])
    return pairs[:, low:high]
