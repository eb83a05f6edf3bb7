"""Builds the variants of a block whose timings show what bounds it. docs/explain.md has the method."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

from roofbench._code.isa.critical import carried_chains
from roofbench._code.isa.interface import Decoded
from roofbench._code.isa.rewriting import Part, Rewriter, Unit

# With this many instructions, the uneven end of a rotation through the registers costs little.
_INDEPENDENT_INSTRUCTIONS = 120


class Variants:
    def __init__(self, decoded: Decoded[Any], rewriter: Rewriter, closing_branch: bytes | None) -> None:
        """`closing_branch` is None unless the block runs as a loop."""
        self._decoded, self._rewriter, self._branch = decoded, rewriter, closing_branch
        self.operations = rewriter.operations
        self._numbers = range(len(self.operations))
        self._located = decoded.isa.locate(decoded.code, 0)

    @cached_property
    def chains(self) -> list[tuple[int, ...]]:
        return carried_chains([operation.steps for operation in self.operations])

    @cached_property
    def loop_control(self) -> set[int]:
        """The instructions that count a loop's iterations."""
        if self._branch is None:
            return set()
        decoded = self._decoded
        loop = decoded.isa.find_loop_exit(decoded.code, decoded.instructions, self._branch)
        if not loop or not (loop.compared or loop.comparison_bytes):
            return set()
        test = max(number for number in self._numbers if self.operations[number].sets_flags)
        return {test} | (self._producers(self.operations[test].reads) if loop.compared else set())

    def users(self, units: Sequence[Unit]) -> list[int]:
        return [number for number in self._numbers if self.operations[number].parts_for(units)]

    def only(self, units: Sequence[Unit]) -> tuple[bytes, int] | None:
        """The work of some units alone, free of dependencies, and the number of copies in it."""
        users = [number for number in self.users(units) if self.operations[number].is_renamable]
        return self._independent([(number, self.operations[number].parts_for(units)) for number in users])

    def unchained(self) -> tuple[bytes, int] | None:
        """All of the block's work, free of dependencies."""
        if not all(operation.is_renamable for operation in self.operations):
            return None
        return self._independent([(number, each.parts) for number, each in enumerate(self.operations)])

    def front_end(self) -> bytes:
        """As many instructions and bytes, in the same places, with no work for any unit."""
        busy = set().union(*(each for number in self.loop_control for each in self._effects[number]))
        return self._joined(
            number if number in self.loop_control else self._rewriter.filler(number, busy)
            for number in self._numbers
        )

    def chain(self, members: Collection[int]) -> bytes:
        """A chain alone. One that passes through memory keeps what moves its addresses."""
        kept = set(members)
        if any(Part.STORE in self.operations[number].parts for number in members):
            kept |= self._producers(set().union(*(self.operations[number].addressing for number in members)))
        reads = set().union(*(self.operations[number].reads for number in kept))
        reused = reads & set().union(*(self.operations[number].writes for number in kept))

        def stand_in(number: int) -> int | bytes:
            # Where a register is used again for another value, it must not join two links that were apart.
            targets = sorted(self.operations[number].writes & reused & self._read_next(number, kept))
            moves = [self._rewriter.move(number, target, ()) for target in targets]
            return number if None in moves else b"".join(filter(None, moves))

        return self._joined(number if number in kept else stand_in(number) for number in self._numbers)

    def without(self, removed: Collection[int]) -> bytes:
        """Moves carry values past the gaps, since a missing producer would make a new chain."""
        changing = set().union(*(operation.writes for operation in self.operations))
        kept = set(self._numbers) - set(removed)

        def stand_in(number: int) -> bytes:
            operation = self.operations[number]
            values = set().union(*(step.reads for step in operation.steps)) - operation.addressing
            sources = sorted(values & changing, key=lambda register: -self._recency(register, number))
            targets = sorted((operation.writes - values) & self._read_next(number, self._numbers))
            return b"".join(self._rewriter.move(number, target, sources) or b"" for target in targets)

        return self._joined(number if number in kept else stand_in(number) for number in self._numbers)

    def _independent(self, wanted: Sequence[tuple[int, Part]]) -> tuple[bytes, int] | None:
        if not wanted:
            return None
        copies = -(-_INDEPENDENT_INSTRUCTIONS // len(wanted))
        return self._rewriter.independent(wanted, copies), copies

    def _following(self, number: int) -> list[int]:
        """Once round the loop, ending with the instruction itself."""
        return [*self._numbers[number + 1 :], *self._numbers[: number + 1]]

    @cached_property
    def _effects(self) -> list[tuple[set[int], set[int]]]:
        return [(operation.reads, operation.writes) for operation in self.operations]

    def _read_next(self, number: int, readers: Collection[int]) -> set[int]:
        """Those of an instruction's results that one of the `readers` uses."""
        live, used = set(self._effects[number][1]), set[int]()
        for later in self._following(number):
            reads, writes = self._effects[later]
            used |= live & reads if later in readers else set()
            if not (live := live - writes):
                break
        return used

    def _recency(self, register: int, number: int) -> int:
        """Puts the links of a chain first among an instruction's sources, and then the latest values."""
        on_chains = {member for chain in self.chains if number in chain for member in chain}
        order = self._following(number)
        rank = max(rank for rank, earlier in enumerate(order) if register in self._effects[earlier][1])
        return rank + len(order) * (order[rank] in on_chains)

    def _producers(self, registers: set[int]) -> set[int]:
        found: set[int] = set()
        while more := {each for each in self._numbers if self._effects[each][1] & registers} - found:
            found |= more
            registers = registers.union(*(self._effects[number][0] for number in more))
        return found

    def _joined(self, pieces: Iterable[int | bytes]) -> bytes:
        """A number stands for the block's own instruction."""
        result = bytearray()
        for piece in pieces:
            if isinstance(piece, bytes):
                result += piece
                continue
            own = self._located[piece]
            encoding = self._decoded.code[own.address : own.end]
            is_relative = own.refers_to is not None
            result += (
                self._decoded.isa.move(encoding, own.address, 0, len(result)) if is_relative else encoding
            )
        return bytes(result)
