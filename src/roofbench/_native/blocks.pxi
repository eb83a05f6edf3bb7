from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from cpython.bytes cimport PyBytes_AsString, PyBytes_FromStringAndSize


cdef extern from "blocks/protocol.h":
    enum:
        RB_MAX_BLOCK_BYTES, RB_MAX_PAGES, RB_MAX_UNROLLED_BYTES, RB_MAX_COPIES
        RB_MAX_ACCESSES, RB_REGISTER_COUNT, RB_VECTOR_COUNT, RB_VECTOR_BYTES, RB_RELOAD_BYTES
        RB_ACCESS_READ, RB_ACCESS_WRITE, RB_ACCESS_THREAD_BASE, RB_ACCESS_32_BIT
        RB_ACCESS_INDEX_UXTW, RB_ACCESS_INDEX_SXTW, RB_ACCESS_ALIGNED
        RB_MAX_OWN_TRIPS, RB_FIRST_VECTOR_MASK, RB_FIRST_MASK_REGISTER
        RB_TRAIT_STORES, RB_TRAIT_UNTRACEABLE, RB_TRAIT_X87, RB_TRAIT_MMX, RB_TRAIT_MASKS
        RB_TRAIT_SETS_CONTROL, RB_TRAIT_SINGLE, RB_TRAIT_DOUBLE, RB_TRAIT_TILES
        RB_RAN, RB_SIGNALLED, RB_TIMED_OUT, RB_TOO_MANY_PAGES, RB_OVERFLOWS_CACHE, RB_RUNNER_LOST
        RB_WRONG_TRIP_COUNT, RB_RECALLED, RB_FLAG_PLACEMENT_DEPENDENT
        RB_UNDECIDED, RB_SETTLED, RB_TOO_FEW_ROUNDS, RB_KNOWN_BLOCKS_WRONG, RB_CLOCK_TOO_COARSE, RB_UNSTEADY
        RB_OUT_OF_BUDGET, RB_ROUGH, RB_NEVER_CLEAN, RB_FULL_EFFORT, RB_FIRST_FIGURE, RB_SHARED_FIGURE
        RB_NONE_DROPPED, RB_DROPPED_FOR_DRIFT, RB_DROPPED_FOR_OTHER_CORE
        RB_FLAG_ALIASING, RB_FLAG_MISALIGNED, RB_FLAG_CACHE_MISSES, RB_FLAG_FP_ASSISTS
        RB_FLAG_PAGE_OFFSET_ALIASING, RB_FLAG_STORE_FORWARDING, RB_FLAG_OP_CACHE_MISSES
        RB_READY, RB_FAILED_PIN, RB_FAILED_MEMORY, RB_FAILED_FORK, RB_FAILED_PTRACE, RB_FAILED_EXEC
        RB_FAILED_RUNNER_SETUP, RB_FAILED_SECCOMP, RB_FAILED_CLOCK
        RB_CLOCK_CYCLE_COUNTER
    const uint64_t RB_NEAR_DATA, RB_NO_BLOCK
    const char *RB_TIMESTAMP_NAME

    ctypedef struct rb_access:
        int64_t displacement
        uint32_t instruction
        uint16_t size, origin
        int8_t base, index
        uint8_t scale, kind

    ctypedef struct rb_relocation:
        uint32_t field, instruction_end, target

    ctypedef struct rb_fill:
        uint64_t start, end, word, varied_bits

    ctypedef struct rb_block:
        uint32_t size, instruction_count, access_count, relocation_count
        uint32_t traits, vectors, vector_bytes, vector_work, x87_depth, chain_cycles
        int32_t free_register

    ctypedef struct rb_start:
        uint64_t[RB_REGISTER_COUNT] registers
        uint64_t thread_base, memory_word, varied_bits, reloaded
        uint32_t fill_count, shared_page
        uint8_t[RB_VECTOR_COUNT][RB_VECTOR_BYTES] vectors

    ctypedef struct rb_own_branch:
        uint32_t bytes, condition
        int32_t trip_register
        uint32_t moves_data
        uint64_t trip_base, trip_step

    ctypedef struct rb_method:
        uint32_t line_offset, copies_per_iteration, replaced_bytes, varies_trips
        rb_own_branch own_branch
        uint32_t loop, short_copies, long_copies, least_copies, may_overflow_cache
        double timeout

    ctypedef struct rb_goal:
        double tolerance, budget
        uint32_t max_rounds, effort

    ctypedef struct rb_request:
        uint64_t id
        rb_goal goal
        rb_block block
        rb_start start
        rb_method method

    ctypedef struct rb_report:
        uint32_t outcome
        int32_t signal, signal_code, instruction
        uint32_t copy
        uint64_t address
        uint32_t pages, flags, short_copies, long_copies

    ctypedef struct rb_result:
        uint64_t id
        rb_report report
        uint32_t verdict, rounds, drop_cause, clock, baseline_is_plausible
        double cycles, uncertainty, multiply_latency, sampling_seconds, shared_seconds
        double block_error, loop_error, starved_seconds, recent_clean_share

    ctypedef struct rb_handshake:
        uint32_t startup
        int32_t error_number
        uint32_t clock
        int32_t counter_error
        double multiply_latency, check_error, ticks_per_cycle, timestamp_hertz


MAX_BLOCK_BYTES = RB_MAX_BLOCK_BYTES
MAX_ACCESSES = RB_MAX_ACCESSES
MAX_PAGES = RB_MAX_PAGES
MAX_UNROLLED_BYTES = RB_MAX_UNROLLED_BYTES
MAX_COPIES = RB_MAX_COPIES
MAX_OWN_TRIPS = RB_MAX_OWN_TRIPS
FIRST_VECTOR_MASK = RB_FIRST_VECTOR_MASK
FIRST_MASK_REGISTER = RB_FIRST_MASK_REGISTER
NEAR_DATA = RB_NEAR_DATA
RELOAD_BYTES = RB_RELOAD_BYTES
TIMESTAMP_NAME = RB_TIMESTAMP_NAME.decode()
HANDSHAKE_BYTES = sizeof(rb_handshake)
REPLY_BYTES = sizeof(rb_result)
FULL_EFFORT = RB_FULL_EFFORT
FIRST_FIGURE = RB_FIRST_FIGURE
SHARED_FIGURE = RB_SHARED_FIGURE

ACCESS_READ = RB_ACCESS_READ
ACCESS_WRITE = RB_ACCESS_WRITE
ACCESS_THREAD_BASE = RB_ACCESS_THREAD_BASE
ACCESS_32_BIT = RB_ACCESS_32_BIT
ACCESS_INDEX_UXTW = RB_ACCESS_INDEX_UXTW
ACCESS_INDEX_SXTW = RB_ACCESS_INDEX_SXTW
ACCESS_ALIGNED = RB_ACCESS_ALIGNED

TRAIT_STORES = RB_TRAIT_STORES
TRAIT_UNTRACEABLE = RB_TRAIT_UNTRACEABLE
TRAIT_X87 = RB_TRAIT_X87
TRAIT_MMX = RB_TRAIT_MMX
TRAIT_MASKS = RB_TRAIT_MASKS
TRAIT_SETS_CONTROL = RB_TRAIT_SETS_CONTROL
TRAIT_SINGLE = RB_TRAIT_SINGLE
TRAIT_DOUBLE = RB_TRAIT_DOUBLE
TRAIT_TILES = RB_TRAIT_TILES

cdef dict OUTCOMES = {
    RB_RAN: "ran",
    RB_SIGNALLED: "signalled",
    RB_TIMED_OUT: "timed_out",
    RB_TOO_MANY_PAGES: "too_many_pages",
    RB_OVERFLOWS_CACHE: "overflows_cache",
    RB_RUNNER_LOST: "runner_lost",
    RB_WRONG_TRIP_COUNT: "wrong_trip_count",
    RB_RECALLED: "recalled",
}
cdef dict VERDICTS = {
    RB_UNDECIDED: None,
    RB_SETTLED: "settled",
    RB_TOO_FEW_ROUNDS: "too_few_rounds",
    RB_KNOWN_BLOCKS_WRONG: "known_blocks_wrong",
    RB_CLOCK_TOO_COARSE: "clock_too_coarse",
    RB_UNSTEADY: "unsteady",
    RB_OUT_OF_BUDGET: "out_of_budget",
    RB_ROUGH: "rough",
    RB_NEVER_CLEAN: "never_clean",
}
cdef dict DROP_CAUSES = {
    RB_NONE_DROPPED: None,
    RB_DROPPED_FOR_DRIFT: "drift",
    RB_DROPPED_FOR_OTHER_CORE: "other_core",
}
cdef dict FLAGS = {
    RB_FLAG_ALIASING: "aliasing",
    RB_FLAG_PAGE_OFFSET_ALIASING: "4k_aliasing",
    RB_FLAG_STORE_FORWARDING: "store_forwarding",
    RB_FLAG_MISALIGNED: "misaligned",
    RB_FLAG_CACHE_MISSES: "cache_misses",
    RB_FLAG_FP_ASSISTS: "fp_assists",
    RB_FLAG_OP_CACHE_MISSES: "op_cache_misses",
    RB_FLAG_PLACEMENT_DEPENDENT: "placement_dependent",
}
cdef dict STARTUP_STEPS = {
    RB_READY: None,
    RB_FAILED_PIN: "pin",
    RB_FAILED_MEMORY: "memory",
    RB_FAILED_FORK: "fork",
    RB_FAILED_PTRACE: "ptrace",
    RB_FAILED_EXEC: "exec",
    RB_FAILED_RUNNER_SETUP: "setup",
    RB_FAILED_SECCOMP: "seccomp",
    RB_FAILED_CLOCK: "clock",
}


def request_message(uint64_t number, block, start, unrolling, *, may_overflow_cache, timeout, goal):
    """Packs a block with its start state and its unrolling. `goal` has the fields of rb_goal, in order."""
    cdef bytes code = block.code
    accesses, fills, relocations = block.accesses, start.fills, block.relocations
    cdef rb_request header
    memset(&header, 0, sizeof(header))
    header.id = number
    header.goal.tolerance, header.goal.budget, header.goal.max_rounds, header.goal.effort = goal
    header.block = rb_block(
        len(code), block.instruction_count, len(accesses), len(relocations), block.traits, block.vectors,
        block.vector_bytes, block.vector_work, block.x87_depth, block.chain_cycles, block.free_register,
    )
    pack_start(&header.start, start)
    pack_unrolling(&header.method, unrolling)
    header.method.may_overflow_cache, header.method.timeout = may_overflow_cache, timeout

    message = PyBytes_FromStringAndSize(
        NULL,
        sizeof(header) + len(accesses) * sizeof(rb_access) + len(fills) * sizeof(rb_fill)
        + len(relocations) * sizeof(rb_relocation) + len(code),
    )
    cdef char *cursor = append(PyBytes_AsString(message), &header, sizeof(header))
    cdef rb_access access
    cdef rb_fill fill
    cdef rb_relocation relocation
    memset(&access, 0, sizeof(access))
    for (instruction, operand), origin in zip(accesses, block.roles.origins, strict=True):
        access.instruction, access.origin = instruction, origin
        access.base, access.index, access.scale = operand.base, operand.index_register, operand.scale
        access.displacement, access.size, access.kind = operand.displacement, operand.size, operand.kind
        cursor = append(cursor, &access, sizeof(access))
    for fill.start, fill.end, fill.word, fill.varied_bits in fills:
        cursor = append(cursor, &fill, sizeof(fill))
    for relocation.field, relocation.instruction_end, relocation.target in relocations:
        cursor = append(cursor, &relocation, sizeof(relocation))
    append(cursor, PyBytes_AsString(code), len(code))
    return message


def recall_message():
    cdef rb_request header
    memset(&header, 0, sizeof(header))
    header.id = RB_NO_BLOCK
    return PyBytes_FromStringAndSize(<char *>&header, sizeof(header))


cdef pack_unrolling(rb_method *method, unrolling):
    cdef rb_own_branch *own = &method.own_branch
    method.short_copies, method.long_copies = unrolling.copies
    method.least_copies = unrolling.least_copies
    method.loop, method.line_offset = unrolling.is_loop, unrolling.line_offset
    method.copies_per_iteration, method.varies_trips = unrolling.copies_per_iteration, unrolling.varies_trips
    method.replaced_bytes = unrolling.replaced_bytes
    if unrolling.own_branch:
        own.bytes, own.condition, own.trip_register, own.moves_data, own.trip_base, own.trip_step = (
            unrolling.own_branch
        )


cdef pack_start(rb_start *packed, start):
    cdef uint64_t word = start.vector_word
    cdef unsigned int index
    packed.registers = start.registers
    packed.thread_base, packed.memory_word = start.thread_base, start.memory_word
    packed.varied_bits = start.varied_bits
    packed.fill_count, packed.shared_page, packed.reloaded = len(start.fills), start.shared_page, start.reloaded
    for index in range(sizeof(packed.vectors) // sizeof(word)):
        memcpy(<char *>packed.vectors + index * sizeof(word), &word, sizeof(word))
    for index, value in start.vectors.items():
        if index >= RB_VECTOR_COUNT:
            raise ValueError(f"there is no vector register {index}")
        contents = value.to_bytes(RB_VECTOR_BYTES, "little")
        memcpy(packed.vectors[index], PyBytes_AsString(contents), RB_VECTOR_BYTES)


cdef char *append(char *cursor, const void *source, size_t size) noexcept:
    memcpy(cursor, source, size)
    return cursor + size


cdef unpack(bytes message, void *into, size_t size):
    if <size_t>len(message) != size:
        raise ValueError(f"a message of {len(message)} bytes where {size} belong")
    memcpy(into, PyBytes_AsString(message), size)


cdef str clock_name(uint32_t kind):
    return "counter" if kind == RB_CLOCK_CYCLE_COUNTER else TIMESTAMP_NAME


cdef class Reply:
    """An rb_result. `number` is None if it only says how the core is doing."""

    cdef readonly object number
    cdef readonly str outcome, verdict, clock, drop_cause
    cdef readonly int signal, signal_code, instruction, copy, pages, rounds
    cdef readonly uint64_t address
    cdef readonly tuple flags, copies
    cdef readonly bint baseline_is_plausible
    cdef readonly double cycles, uncertainty, multiply_latency, sampling_seconds, shared_seconds
    cdef readonly double block_error, loop_error, starved_seconds, recent_clean_share

    def __init__(self, bytes message):
        cdef rb_result result
        unpack(message, &result, sizeof(result))
        cdef rb_report *report = &result.report
        self.number = None if result.id == RB_NO_BLOCK else result.id
        self.outcome, self.verdict = OUTCOMES[report.outcome], VERDICTS[result.verdict]
        self.clock, self.drop_cause = clock_name(result.clock), DROP_CAUSES[result.drop_cause]
        self.signal, self.signal_code, self.address = report.signal, report.signal_code, report.address
        self.instruction, self.copy, self.pages = report.instruction, report.copy, report.pages
        self.flags = tuple([name for bit, name in FLAGS.items() if report.flags & bit]) if report.flags else ()
        self.copies = report.short_copies, report.long_copies
        self.rounds, self.cycles, self.uncertainty = result.rounds, result.cycles, result.uncertainty
        self.multiply_latency = result.multiply_latency
        self.sampling_seconds, self.shared_seconds = result.sampling_seconds, result.shared_seconds
        self.block_error, self.loop_error = result.block_error, result.loop_error
        self.baseline_is_plausible = result.baseline_is_plausible
        self.starved_seconds, self.recent_clean_share = result.starved_seconds, result.recent_clean_share


cdef class Handshake:
    cdef readonly object failed_step
    cdef readonly str clock
    cdef readonly int error_number, counter_error
    cdef readonly double multiply_latency, check_error, ticks_per_cycle, timestamp_hertz

    def __init__(self, bytes message):
        cdef rb_handshake handshake
        unpack(message, &handshake, sizeof(handshake))
        self.failed_step = STARTUP_STEPS[handshake.startup]
        self.clock = clock_name(handshake.clock)
        self.error_number, self.counter_error = handshake.error_number, handshake.counter_error
        self.multiply_latency, self.check_error = handshake.multiply_latency, handshake.check_error
        self.ticks_per_cycle, self.timestamp_hertz = handshake.ticks_per_cycle, handshake.timestamp_hertz
