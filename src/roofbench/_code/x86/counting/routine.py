"""Decodes a function, finds every way into it, and refuses it unless a copy is sure to do the same."""

from collections.abc import Collection
from typing import Any

import iced_x86 as iced
import numpy as np
from iced_x86 import FlowControl, Mnemonic, OpKind, Register

from roofbench._code.isa.counts import UncountableError
from roofbench._code.isa.flow import Control, Located
from roofbench._code.isa.graph import FlowGraph
from roofbench._code.linked.module import Extent, Module
from roofbench._code.x86.counting.block_work import work_class
from roofbench._code.x86.counting.references import References
from roofbench._code.x86.instruction import WRITES, info_of

_MAX_FUNCTION_BYTES = 1 << 20
_TRACED_INSTRUCTIONS = 12
_CONTROLS = {
    FlowControl.CONDITIONAL_BRANCH: Control.CONDITIONAL,
    FlowControl.UNCONDITIONAL_BRANCH: Control.JUMP,
    FlowControl.INDIRECT_BRANCH: Control.JUMP,
    FlowControl.RETURN: Control.JUMP,
    FlowControl.CALL: Control.CALL,  # includes system calls
    FlowControl.INDIRECT_CALL: Control.CALL,
    FlowControl.INTERRUPT: Control.TRAP,
    FlowControl.EXCEPTION: Control.TRAP,
}
_LOCK = b"\xf0"
_PADDING = (Mnemonic.NOP, Mnemonic.INT3)
_POINTER_MOVES = (Mnemonic.MOV, Mnemonic.POP, Mnemonic.MOVQ, Mnemonic.VMOVQ)
# Stepping would show in the flags that pushf saves. The others are not in programs, so the bytes are data.
_UNSAFE = frozenset(
    getattr(Mnemonic, name)
    for name in (
        *("PUSHFQ", "PUSHF", "POPFQ", "POPF", "WRGSBASE", "RDGSBASE", "IRET", "IRETD", "IRETQ", "RETF"),
        *("IN", "OUT", "INSB", "INSW", "INSD", "OUTSB", "OUTSW", "OUTSD", "CLI", "STI", "INVALID"),
    )
)


class Routine:
    def __init__(
        self, module: Module, references: References, extent: Extent, sampled: Collection[int]
    ) -> None:
        self.start, self.end = extent.start, extent.end
        if self.end - self.start > _MAX_FUNCTION_BYTES:
            raise UncountableError("it is over 1 MiB long")
        if extent.frame and extent.frame.returns_from_signals:
            raise UncountableError("it returns from signal handlers")
        self.code = module.read(self.start, self.end - self.start)
        self.instructions: list[iced.Instruction] = []
        self.work_classes: list[int] = []
        self.relative_fields: list[int] = []
        """The addresses of the distances in operands that are relative to their instruction."""
        self._past_locks = set[int]()
        self._branches: list[Located] = []
        self._indirect_jumps: list[int] = []
        self._called, self._loaded = set[int](), set[int]()
        self._decode()
        self.addresses = [one.ip for one in self.instructions] + [self.end]
        self.index_of = {address: index for index, address in enumerate(self.addresses)}
        own_targets = (one.target for one in self._branches if one.target is not None)
        self._targets = {target for target in own_targets if self.start <= target < self.end}
        if not self.index_of.keys() >= self._targets | ({*sampled} - self._past_locks):
            raise UncountableError("it is run from the middle of an instruction")
        self._find_entries(module, references, extent)

    def _decode(self) -> None:
        decoder = iced.Decoder(64, self.code, ip=self.start)
        for one in decoder:
            self.instructions.append(one)
            base = one.memory_base
            self.work_classes.append(work_class(one, base))
            if one.mnemonic in _UNSAFE or one.segment_prefix == Register.GS or base == Register.EIP:
                raise UncountableError("it holds data, or an instruction that cannot be moved")
            if base == Register.RIP:
                self._note_relative(one, one.ip + decoder.get_constant_offsets(one).displacement_offset)
            if (flow := one.flow_control) != FlowControl.NEXT:
                self._note_branch(one, flow)
            elif one.mnemonic == Mnemonic.HLT:
                self._note_branch(one, FlowControl.EXCEPTION)

    def _note_relative(self, one: iced.Instruction, field: int) -> None:
        self.relative_fields.append(field)
        if one.mnemonic == Mnemonic.LEA:
            self._loaded.add(one.memory_displacement)
        elif self.start <= one.memory_displacement < self.end:
            raise UncountableError("it holds data, or an instruction that cannot be moved")

    def _note_branch(self, one: iced.Instruction, flow: Any) -> None:
        if flow not in _CONTROLS:
            raise UncountableError("it uses transactional memory")
        target = one.near_branch_target if one.op0_kind == OpKind.NEAR_BRANCH64 else None
        if (
            one.is_jcc_short
            and target == one.next_ip + 1
            and self.code[one.next_ip - self.start :][:1] == _LOCK
        ):
            # glibc skips the prefix while it has one thread. The two instructions are copied as one.
            self._past_locks.add(one.next_ip + 1)
            return
        if flow == FlowControl.CALL:
            self._called.add(target or -1)
            target = None
        elif flow == FlowControl.INDIRECT_BRANCH:
            self._indirect_jumps.append(one.ip)
        self._branches.append(Located(one.ip, one.next_ip, _CONTROLS[flow], target, None))

    def _find_entries(self, module: Module, references: References, extent: Extent) -> None:
        def inside(addresses: set[int]) -> set[int]:
            return {address for address in addresses if address in self.index_of} - {self.end}

        cases, tables = references.cases_in(extent)
        labels = references.labels_in(extent)
        self._check_indirect_jumps(references, extent, tables)
        if self._indirect_jumps and module.elf.file["e_type"] == "ET_EXEC":
            labels |= set(np.ndarray(max(len(self.code) - 3, 0), "<u4", self.code, strides=1).tolist())
        pads = module.unwind.landing_pads(extent.frame) if extent.frame else set()
        self.entries = inside({self.start, *pads, *self._called, *references.branched_to(extent)})
        """Where control is known to arrive from elsewhere."""
        self.possible_entries = inside(cases) - self.entries if extent.frame else set()
        taken = inside(cases | labels)
        indirect_targets = taken - {self.start} if self._indirect_jumps else set()
        self.entries |= indirect_targets
        span = range(self.start, self.end)
        self.graph = FlowGraph(
            span, self._branches, self.entries | taken, self._indirect_jumps, indirect_targets
        )
        self.reachable = self._reach(self.entries | self.possible_entries)
        if not self.graph.loops and any(
            self.closing_of(block).mnemonic == Mnemonic.SYSCALL for block in self.calls
        ):
            raise UncountableError("it only makes system calls")
        left_in_place = (one for one in self._branches if one.control <= Control.CALL and not self._pads(one))
        unexplained = (
            start
            for block, start in enumerate(self.graph.starts)
            if block not in self.reachable
            and not all(one.mnemonic in _PADDING for one in self.in_block(block))
        )
        self.fixed_points = sorted(
            {*self.entries, *taken, *self._targets, *unexplained, self.end}
            | {address for one in left_in_place for address in (one.address, one.end)}
        )
        """The addresses that no patch may cover, since the original may be run from them."""

    def _pads(self, branch: Located) -> bool:
        return branch.control is Control.TRAP and self.graph.block_at(branch.address) not in self.reachable

    def _reach(self, entries: set[int]) -> set[int]:
        pending = [self.graph.numbers[address] for address in entries]
        reached = set(pending)
        while pending:
            for other in self.graph.successors[pending.pop()]:
                if other not in reached:
                    reached.add(other)
                    pending.append(other)
        return reached

    def _check_indirect_jumps(self, references: References, extent: Extent, tables: set[int]) -> None:
        """A jump to a stored pointer, or through a compiler's table, has targets that are known."""
        has_own_label = any(self.start < address < self.end for address in self._loaded)
        if extent.is_guessed:
            pieces = references.pieces_around(extent)
            is_unknown = any(references.exits_of(piece).has_indirect_jump for piece in pieces)
        elif any(map(self._is_computed, self._indirect_jumps)):
            is_unknown = has_own_label or not tables & self._loaded
        else:
            is_unknown = False
        if is_unknown or (not extent.frame and (self._indirect_jumps or has_own_label)):
            raise UncountableError("a jump may go to an address that is computed")

    def _is_computed(self, jump: int) -> bool:
        index = self.index_of[jump]
        if self.instructions[index].op0_kind != OpKind.REGISTER:
            return False
        register = self.instructions[index].op0_register
        for one in reversed(self.instructions[max(index - _TRACED_INSTRUCTIONS, 0) : index]):
            if one.flow_control not in (FlowControl.NEXT, FlowControl.CONDITIONAL_BRANCH):
                break
            for used in info_of(one).used_registers():
                if used.access in WRITES and iced.RegisterExt.full_register(used.register) == register:
                    is_address = one.mnemonic == Mnemonic.LEA and one.is_ip_rel_memory_operand
                    return not (is_address or one.mnemonic in _POINTER_MOVES or one.condition_code)
        return False

    @property
    def calls(self) -> list[int]:
        """The reachable blocks that end in a call or a system call."""
        closings = self.graph.closings
        return [block for block in self.reachable if (one := closings[block]) and one.control is Control.CALL]

    def span_of(self, block: int) -> range:
        """The indices of a block's instructions."""
        return range(self.index_of[self.graph.starts[block]], self.index_of[self.graph.ends[block]])

    def in_block(self, block: int) -> list[iced.Instruction]:
        span = self.span_of(block)
        return self.instructions[span.start : span.stop]

    def closing_of(self, block: int) -> iced.Instruction:
        return self.instructions[self.index_of[self.graph.ends[block]] - 1]
