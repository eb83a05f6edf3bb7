from collections.abc import Callable, Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

HAS_TIMING: bool

def allowed_cpus() -> list[int]: ...
def active_isa() -> str: ...
def find_stalls(
    rank_starts: NDArray[Any],
    parent_starts: NDArray[Any],
    parents: NDArray[Any],
    ids: NDArray[Any],
    slots: NDArray[Any],
    actions: NDArray[Any],
    channels: NDArray[Any],
    signatures: NDArray[Any],
    member_counts: NDArray[Any],
    durations: NDArray[Any],
    states: NDArray[Any],
    turns: NDArray[Any] | None,
) -> None: ...

GROUP_SUMS: tuple[str, ...]

def first_rows(keys: NDArray[Any]) -> NDArray[Any]: ...
def sum_by_key(
    keys: NDArray[Any], seconds: NDArray[Any], ideal_seconds: NDArray[Any], efficiency: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]: ...

BIN_BITS: int
LOWEST_OCTAVE: int

def classify_samples(
    compute: float,
    bandwidth: float,
    intensity: NDArray[Any],
    achieved: NDArray[Any],
    arrays: tuple[NDArray[Any], NDArray[Any], NDArray[Any]] | None,
    threads: int,
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...
def refill_packed(
    compute: float,
    bandwidth: float,
    intensity: object,
    achieved: object,
    bound: object,
    peak: object,
    efficiency: object,
    threads: int,
) -> bool: ...
def summarize_samples(
    compute: float, bandwidth: float, intensity: NDArray[Any], achieved: NDArray[Any], threads: int
) -> tuple[list[int], float, float, bytes]: ...
def classify_sample(
    compute: float, bandwidth: float, intensity: float, achieved: float
) -> tuple[int, float, float, float]: ...
def place_points(
    count: int,
    flops: object,
    achieved: object,
    precisions: Sequence[tuple[float, object]],
    levels: Sequence[tuple[float, object, object, object, float, object]],
    overlap: bool,
    overlaps: NDArray[Any] | None,
    is_invalid: NDArray[Any] | None,
    summarize: bool,
) -> tuple[tuple[Any, ...], tuple[list[int], float, float, bytes] | None]:
    """The arrays of `rb_placed`, and a summary if one is asked for. See csrc/classify/place.h."""

MAX_VISITS: int

def combine_visits(visits: Iterable[Sequence[float]], resolution: float = 0) -> tuple[float, float]: ...

MAX_BLOCK_BYTES: int
MAX_ACCESSES: int
MAX_PAGES: int
MAX_UNROLLED_BYTES: int
MAX_COPIES: int
FULL_EFFORT: int
FIRST_FIGURE: int
SHARED_FIGURE: int
MAX_OWN_TRIPS: int
FIRST_VECTOR_MASK: int
FIRST_MASK_REGISTER: int
NEAR_DATA: int
RELOAD_BYTES: int
TIMESTAMP_NAME: str
HANDSHAKE_BYTES: int
REPLY_BYTES: int
ACCESS_READ: int
ACCESS_WRITE: int
ACCESS_THREAD_BASE: int
ACCESS_32_BIT: int
ACCESS_INDEX_UXTW: int
ACCESS_INDEX_SXTW: int
ACCESS_ALIGNED: int
TRAIT_STORES: int
TRAIT_UNTRACEABLE: int
TRAIT_X87: int
TRAIT_MMX: int
TRAIT_MASKS: int
TRAIT_SETS_CONTROL: int
TRAIT_SINGLE: int
TRAIT_DOUBLE: int
TRAIT_TILES: int

def request_message(
    number: int,
    block: object,
    start: object,
    unrolling: object,
    *,
    may_overflow_cache: bool,
    timeout: float,
    goal: tuple[float, float, int, int],
) -> bytes: ...
def recall_message() -> bytes: ...

class Reply:
    number: int | None
    outcome: str
    verdict: str | None
    clock: str
    drop_cause: str | None
    signal: int
    signal_code: int
    instruction: int
    copy: int
    pages: int
    rounds: int
    address: int
    flags: tuple[str, ...]
    copies: tuple[int, int]
    cycles: float
    uncertainty: float
    multiply_latency: float
    sampling_seconds: float
    shared_seconds: float
    block_error: float
    loop_error: float
    baseline_is_plausible: bool
    starved_seconds: float
    recent_clean_share: float
    def __init__(self, message: bytes) -> None: ...

class Handshake:
    failed_step: str | None
    clock: str
    error_number: int
    counter_error: int
    multiply_latency: float
    check_error: float
    ticks_per_cycle: float
    timestamp_hertz: float
    def __init__(self, message: bytes) -> None: ...

CEILING_GRAIN: int

def ceiling_kernels() -> list[tuple[str, int, float]]: ...

class CeilingTeam:
    def __init__(self, cpus: tuple[int, ...], bytes_each: int) -> None: ...
    def close(self) -> None: ...
    def touch(self, bytes_each: int) -> None: ...
    def run(
        self,
        kernel: tuple[str, int, float],
        working_sets: tuple[int, ...],
        *,
        step: int,
        warm_up_seconds: float,
        warm_up_work: float,
        slice_seconds: float,
        slice_count: int,
    ) -> bytearray: ...

MAX_CALL_ARGUMENTS: int

def read_lines(address: int, size: int) -> None: ...
def flush_lines(address: int, size: int) -> None: ...
def current_cpu() -> int: ...
def open_meter() -> Meter | None: ...

class Meter:
    @property
    def cpu(self) -> int: ...

class Callee:
    @property
    def is_native(self) -> bool: ...
    @staticmethod
    def from_python(function: object, arguments: tuple[Any, ...]) -> Callee: ...
    @staticmethod
    def from_native(address: int, words: list[tuple[int, bool]], overlap: bool, owners: object) -> Callee: ...
    @property
    def preparation(self) -> Callable[[], object] | None: ...
    def prepare_with(self, function: Callable[[], object]) -> None: ...
    def try_calls(self, count: int) -> dict[str, Any]: ...
    def visit_short(self, meter: Meter, count: int, gated: bool, patience: float) -> dict[str, Any]: ...
    def visit_long(self, meter: Meter, count: int, watch: float) -> dict[str, Any]: ...

LARGEST_TRACE_RECORD: int
MOST_TRACE_EDITS: int

def message_fields(message: bytes) -> tuple[list[tuple[int, int, Any]], int]:
    """Number, wire type and value of the fields up to the first bad one, and how many bytes are left."""

def frame_trace(data: NDArray[Any], checks_messages: bool) -> tuple[NDArray[Any] | None, int, int, int]:
    """The nodes' offsets; or None, the fault, and the number and offset of its record."""

def scan_trace(
    data: NDArray[Any],
    offsets: NDArray[Any],
    rows: NDArray[Any] | None,
    requests: list[tuple[int, int, bytes]],
) -> list[tuple[NDArray[Any], NDArray[Any], int]]:
    """Kinds, values and the kinds seen, for each field, part and attribute name."""

def trace_dependencies(
    data: NDArray[Any], offsets: NDArray[Any], field: int
) -> tuple[NDArray[Any], NDArray[Any]]: ...
def trace_repeats(data: NDArray[Any], offsets: NDArray[Any], names: list[bytes]) -> NDArray[Any]: ...
def trace_attribute_names(data: NDArray[Any], offsets: NDArray[Any]) -> list[str]: ...
def unpack_texts(data: NDArray[Any], kinds: NDArray[Any], values: NDArray[Any]) -> list[Any]:
    """A str for a string, bytes for bytes and for a list's attribute, and "" for any other kind."""

def pack_texts(texts: tuple[Any, ...], is_string: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    """The texts, each after its length, and where each starts."""

def rewrite_trace(
    source: tuple[NDArray[Any], NDArray[Any]] | None,
    rows: NDArray[Any] | None,
    row_count: int,
    prefix: bytes,
    descriptions: list[Any],
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The data, `prefix` first, and the nodes' offsets. OverflowError holds a row that is too large."""

def find_ids(ids: NDArray[Any], wanted: NDArray[Any]) -> NDArray[Any]: ...
def graph_order(offsets: NDArray[Any], parents: NDArray[Any]) -> NDArray[Any]: ...
def graph_components(offsets: NDArray[Any], parents: NDArray[Any]) -> NDArray[Any]: ...
def graph_longest_path(
    offsets: NDArray[Any], parents: NDArray[Any], weights: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]: ...
def graph_bypass(
    offsets: NDArray[Any], parents: NDArray[Any], order: NDArray[Any], limit: int, keep: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]: ...

class EventScanner:
    """Reads the PyTorch profiler's JSON. csrc/kineto/events.h describes the events and their texts."""

    def feed(self, text: bytes) -> int:
        """How many bytes it has dealt with. ValueError holds a fault and its place in `text`."""
    @property
    def is_done(self) -> bool: ...
    @property
    def kept_bytes(self) -> int: ...
    def take_events(self) -> NDArray[Any]: ...
    def text(self, number: int) -> list[bytes]: ...
    def members(self) -> list[list[bytes]]: ...

def event_parents(events: NDArray[Any], slack: int) -> NDArray[Any]: ...
def marked_ancestors(parents: NDArray[Any], marks: NDArray[Any]) -> NDArray[Any]: ...
def outermost_marked(parents: NDArray[Any], marks: NDArray[Any]) -> NDArray[Any]: ...
def innermost_marked_above(parents: NDArray[Any], marks: NDArray[Any]) -> NDArray[Any]: ...
