"""What profiling a running program needs of an instruction set. Each port has one, in `running.py`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import NamedTuple, Protocol

from roofbench._code.isa.counts import BlockCounts
from roofbench._code.isa.flow import Control, Located
from roofbench._code.isa.graph import FlowGraph
from roofbench._code.isa.native import PACKAGE, native_isa
from roofbench._code.linked.module import Extent, Module


class Stream(NamedTuple):
    """Accesses whose addresses differ only by a small constant. Registers are numbered as in a sample."""

    base: int
    index_register: int
    scale: int
    displacement: int
    size: int


class CountingCopy(Protocol):
    graph: FlowGraph
    definition: bytes
    counters_end: int

    def counts(self, counters: list[int]) -> BlockCounts: ...


class Copier(Protocol):
    def copy(self, extent: Extent, sampled: Mapping[int, float], first_counter: int) -> CountingCopy: ...


@dataclass(frozen=True)
class RunningCode:
    sampled_registers: Mapping[int, int]
    """Each register's place in a sample, by its DWARF number."""
    stack_pointer: int
    is_return: Callable[[bytes], bool]
    list_code: Callable[[bytes, int], list[tuple[int, str]]]
    """Gives the address and text of each instruction."""
    make_copier: Callable[[Module], Copier] | None = None
    find_streams: (
        Callable[[Sequence[tuple[int, bytes]], bool, Sequence[int]], dict[int, list[Stream]]] | None
    ) = None
    """Takes blocks, whether they are an innermost loop, and addresses in them. For each address, it gives the
    accesses whose own addresses the registers there reveal."""

    def flow_graph(self, code: bytes, address: int) -> FlowGraph:
        def is_indirect(one: Located) -> bool:
            encoding = code[one.address - address : one.end - address]
            return one.control is Control.JUMP and one.target is None and not self.is_return(encoding)

        branches = [one for one in native_isa().locate(code, address) if one.control >= Control.TRAP]
        jumps = [one.address for one in branches if is_indirect(one)]
        return FlowGraph(range(address, address + len(code)), branches, indirect_jumps=jumps)


@cache
def running_code() -> RunningCode:
    native_isa()  # It explains a missing decoder.
    running: RunningCode = import_module(f"roofbench._code.{PACKAGE}.running").RUNNING
    return running
