"""The options of a timing run, checked once."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Literal, TypedDict

from msgspec import Struct

from roofbench._base.errors import InputError
from roofbench._base.options import DEFAULT_TOLERANCE, checked_budget, checked_tolerance, one_of, positive
from roofbench._code.hexcode import BlockLike
from roofbench._code.isa.native import native_registers
from roofbench._code.sources.block import MAX_MEMORY_VALUES, SourceBlock
from roofbench._native import core

DEFAULT_BUDGET = 1.0
DEFAULT_TIMEOUT = 2.0


class TimingOptions(TypedDict, total=False):
    """The keyword arguments that every block-timing function takes; `time_block` describes them."""

    tolerance: float
    budget: float
    timeout: float
    mode: Literal["unroll", "loop"]
    memory: Literal["separate", "bhive"]
    clock: Literal["auto", "tsc", "cntvct"]
    unroll: tuple[int, int] | None
    registers: Mapping[str, int] | None
    memory_fill: int | None
    memory_values: Mapping[int | range, int] | None


OPTION_NAMES = tuple(TimingOptions.__annotations__)


def _word(name: str, value: Any, bits: int = 64) -> int:
    if not isinstance(value, Integral) or not -(1 << bits - 1) <= int(value) < 1 << bits:
        raise InputError(f"{name} must be an integer that fits {bits} bits, not {value!r}")
    return int(value) % (1 << bits)


def _unroll(factors: Any) -> tuple[int, int]:
    match factors:
        case (Integral() as short, Integral() as long) if 1 <= int(short) < int(long) <= core.MAX_COPIES:
            return int(short), int(long)
    raise InputError(
        f"unroll must be two whole numbers from 1 to {core.MAX_COPIES}, the smaller first, not {factors!r}"
    )


def _memory_range(where: int | range, word: int) -> tuple[int, int, int]:
    if isinstance(where, range):
        if where.step != 1 or not where:
            raise InputError(f"a range of memory must be ascending and without gaps, not {where!r}")
        start, end = _word("an address", where.start), _word("an address", where.stop)
    else:
        start = _word("an address", where)
        end = min(start + 8, 2**64 - 1)
    return start, end, _word(f"the memory at {start:#x}", word)


class Settings:
    def __init__(
        self,
        *,
        tolerance: float = DEFAULT_TOLERANCE,
        budget: float = DEFAULT_BUDGET,
        timeout: float = DEFAULT_TIMEOUT,
        mode: str = "unroll",
        memory: str = "separate",
        clock: str = "auto",
        unroll: tuple[int, int] | None = None,
        registers: Mapping[str, int] | None = None,
        memory_fill: int | None = None,
        memory_values: Mapping[int | range, int] | None = None,
    ) -> None:
        self.tolerance = checked_tolerance(tolerance)
        self.budget = checked_budget(budget)
        self.timeout = positive("timeout (in seconds)", timeout, 3600)
        self.mode = one_of("mode", mode, "unroll", "loop")
        self.memory = one_of("memory", memory, "separate", "bhive")
        self.clock = one_of("clock", clock, "auto", core.TIMESTAMP_NAME)
        self.unroll = None if unroll is None else _unroll(unroll)
        self.memory_fill = None if memory_fill is None else _word("the memory fill", memory_fill)
        self.memory_ranges = [_memory_range(where, word) for where, word in (memory_values or {}).items()]
        if len(self.memory_ranges) > MAX_MEMORY_VALUES:
            raise InputError(
                f"at most {MAX_MEMORY_VALUES} memory values can be set, not {len(self.memory_ranges)}"
            )
        if self.memory_ranges and self.memory == "bhive":
            raise InputError(
                "memory values need separate memory: in bhive memory, all addresses share one page"
            )
        self.general_registers: dict[int, int] = {}
        self.vector_registers: dict[int, int] = {}
        for name, value in (registers or {}).items():
            self._set_register(str(name).strip().lstrip("%").lower(), value)

    @property
    def changes_start(self) -> bool:
        sets_values = self.general_registers or self.vector_registers or self.memory_ranges
        return bool(sets_values) or self.memory_fill is not None or self.memory == "bhive"

    def signature(self) -> str:
        """Identifies the settings that affect the figures, for a journal. Budgets and timeouts do not."""
        registers = sorted(self.general_registers.items()), sorted(self.vector_registers.items())
        method = self.tolerance, self.mode, self.memory, self.clock, self.unroll
        return repr((method, registers, self.memory_fill, self.memory_ranges))

    def _set_register(self, name: str, value: int) -> None:
        registers = native_registers()
        if name in registers.vectors:
            number, bits = registers.vectors[name]
            self.vector_registers[number] = _word(name, value, bits)
        elif name in registers.parts and registers.parts[name][2] == 64:
            self.general_registers[registers.parts[name][0]] = _word(name, value)
        else:
            raise InputError(f"cannot set the register {name!r}: name {registers.settable}")


class Job(Struct, frozen=True, gc=False):
    """A block to time, with settings that may be its own, and flags that its source adds to the result."""

    block: BlockLike
    settings: Settings
    flags: tuple[str, ...] = ()
    is_from_source: bool = False
    name: str | None = None
    closing_branch: bytes = b""
    line_offset: int = 0
    effort: int = core.FULL_EFFORT
    budget: float | None = None  # in place of the settings' own
    is_one_of_few: bool = False


def _closing(block: SourceBlock) -> tuple[bytes, int]:
    try:
        return bytes.fromhex(block.closing_branch), block.line_offset % 64
    except (TypeError, ValueError):
        raise InputError(
            f"{block.name}: closing_branch must be hex, and line_offset a whole number"
        ) from None


class JobMaker:
    """Joins the caller's options with each block's own. Where they differ, the caller's win."""

    def __init__(self, **options: Any) -> None:
        self._options = options
        self.settings = Settings(**options)

    def __call__(self, block: BlockLike | SourceBlock) -> Job:
        if not isinstance(block, SourceBlock):
            return Job(block, self.settings)
        if block.from_hex:
            return Job(block.hex, self.settings, name=block.name)
        options: dict[str, Any] = {"mode": "loop" if block.is_loop else "unroll", **self._options}
        options["registers"] = {**dict(block.registers), **(options.get("registers") or {})}
        wanted = {**dict(block.memory_values), **(options.get("memory_values") or {})}
        room = 0 if self.settings.memory == "bhive" else max(MAX_MEMORY_VALUES - len(wanted), 0)
        options["memory_values"] = {**dict(block.constants[:room]), **wanted}
        flags = ("constants_replaced",) if len(block.constants) > room else ()
        branch, offset = _closing(block)
        return Job(block.hex, Settings(**options), block.flags + flags, True, block.name, branch, offset)
