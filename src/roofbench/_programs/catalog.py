"""The files and functions that a program's samples have fallen in, with their counting copies."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from roofbench._base.errors import InputError
from roofbench._code.isa.counts import UncountableError
from roofbench._code.isa.graph import FlowGraph
from roofbench._code.isa.running import Copier, CountingCopy, running_code
from roofbench._code.linked.module import Extent, Module
from roofbench._code.sources.elf import elf_errors


class FileId(NamedTuple):
    path: str
    inode: int


@contextmanager
def tolerating_damage() -> Iterator[None]:
    """A program can run from a file whose tables are damaged, and that must not end its profile."""
    with suppress(InputError, OSError), elf_errors("a program's file"):
        yield


@dataclass(eq=False)
class Function:
    file: "CodeFile"
    extent: Extent
    copy: CountingCopy | None = None
    copy_number: int = -1
    refusal: str | None = None
    """Completes "not counted, since ..."."""

    def code(self, start: int, end: int) -> bytes:
        return self.file.module.read(start, end - start)

    @cached_property
    def graph(self) -> FlowGraph:
        """Ask for it only after counting, whose graph it must be."""
        start, end, *_ = self.extent
        return self.copy.graph if self.copy else running_code().flow_graph(self.code(start, end), start)


@dataclass(eq=False)
class CodeFile:
    module: Module
    functions: dict[int, Function] = field(default_factory=dict)
    """By their first addresses."""
    is_scanned: bool = False
    """Its first copy has been made, which takes a search of the whole file."""

    @cached_property
    def copier(self) -> Copier | None:
        make = running_code().make_copier
        return make(self.module) if make else None

    def function_at(self, address: int) -> Function | None:
        with tolerating_damage():
            if extent := self.module.function_at(address):
                if extent.start not in self.functions:
                    self.functions[extent.start] = Function(self, extent)
                return self.functions[extent.start]
        return None


class Catalog:
    """It serves both passes."""

    def __init__(self, files: ExitStack) -> None:
        self._open_files = files
        self.files: dict[FileId, CodeFile | None] = {}
        self.copied: list[Function] = []
        """By their copies' numbers."""

    def open(self, identity: FileId) -> CodeFile | None:
        """None if it is gone, unreadable or no ELF file."""
        if identity not in self.files:
            self.files[identity] = None
            with tolerating_damage():
                path = Path(identity.path)
                if path.is_file():
                    self.files[identity] = CodeFile(Module(path, self._open_files))
        return self.files[identity]

    def make_copy(self, function: Function, sampled: Mapping[int, float]) -> None:
        """Afterwards the function has a copy or a refusal."""
        function.file.is_scanned = True
        if not function.file.copier:
            function.refusal = "only x86-64 code can be counted"
            return
        last = self.copied[-1].copy if self.copied else None
        function.refusal = "its file's tables cannot be read"
        with tolerating_damage():
            try:
                function.copy = function.file.copier.copy(
                    function.extent, sampled, last.counters_end if last else 0
                )
            except UncountableError as error:
                function.refusal = str(error)
            else:
                function.refusal, function.copy_number = None, len(self.copied)
                self.copied.append(function)
