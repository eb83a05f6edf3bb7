from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from cpython.bytes cimport PyBytes_AsString, PyBytes_FromStringAndSize


cdef extern from "blocks/protocol.h":
    enum:
        RB_MAX_BLOCK_BYTES, RB_MAX_PAGES, RB_MAX_UNROLLED_BYTES, RB_MAX_COPIES, RB_MAX_ROUNDS
        RB_MAX_ACCESSES, RB_REGISTER_COUNT, RB_VECTOR_COUNT, RB_VECTOR_BYTES, RB_RELOAD_BYTES
        RB_ACCESS_READ, RB_ACCESS_WRITE, RB_ACCESS_THREAD_BASE, RB_ACCESS_32_BIT
        RB_ACCESS_INDEX_UXTW, RB_ACCESS_INDEX_SXTW, RB_ACCESS_ALIGNED
        RB_MAX_OWN_TRIPS, RB_FIRST_VECTOR_MASK, RB_FIRST_MASK_REGISTER
        RB_TRAIT_STORES, RB_TRAIT_UNTRACEABLE, RB_TRAIT_X87, RB_TRAIT_MMX, RB_TRAIT_MASKS
        RB_TRAIT_SETS_CONTROL, RB_TRAIT_SINGLE, RB_TRAIT_DOUBLE, RB_TRAIT_TILES
        RB_RAN, RB_SIGNALLED, RB_TIMED_OUT, RB_TOO_MANY_PAGES, RB_OVERFLOWS_CACHE, RB_RUNNER_LOST
        RB_WRONG_TRIP_COUNT, RB_NONE_DROPPED, RB_DROPPED_FOR_DRIFT, RB_DROPPED_FOR_OTHER_CORE
        RB_FLAG_ALIASING, RB_FLAG_MISALIGNED, RB_FLAG_CACHE_MISSES, RB_FLAG_FP_ASSISTS
        RB_FLAG_PAGE_OFFSET_ALIASING, RB_FLAG_STORE_FORWARDING, RB_FLAG_OP_CACHE_MISSES
        RB_READY, RB_FAILED_PIN, RB_FAILED_MEMORY, RB_FAILED_FORK, RB_FAILED_PTRACE, RB_FAILED_EXEC
        RB_FAILED_RUNNER_SETUP, RB_FAILED_SECCOMP, RB_FAILED_CLOCK
        RB_CLOCK_CYCLE_COUNTER
    const uint64_t RB_NEAR_DATA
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
        uint32_t traits, vectors, vector_bytes, vector_work, x87_depth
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
        uint32_t loop, short_copies, long_copies, least_copies, may_overflow_cache, skip_trial
        uint32_t rounds, gated
        double known_cycles, max_wait, timeout

    ctypedef struct rb_request:
        rb_block block
        rb_start start
        rb_method method

    ctypedef struct rb_reply:
        uint32_t outcome
        int32_t signal, signal_code, instruction
        uint32_t copy
        uint64_t address
        uint32_t pages, flags, short_copies, long_copies, may_skip_trial, round_count
        double[RB_MAX_ROUNDS] cycles
        double resolution, sampling_seconds, shared_seconds, ticks_per_cycle
        double multiply_latency, block_error, loop_error
        uint32_t clock, drop_cause

    ctypedef struct rb_handshake:
        uint32_t startup
        int32_t error_number
        uint32_t clock
        int32_t counter_error
        double multiply_latency, check_error, ticks_per_cycle, timestamp_hertz, block_error, loop_error
        uint32_t baseline_is_plausible


MAX_BLOCK_BYTES = RB_MAX_BLOCK_BYTES
MAX_ACCESSES = RB_MAX_ACCESSES
MAX_PAGES = RB_MAX_PAGES
MAX_UNROLLED_BYTES = RB_MAX_UNROLLED_BYTES
MAX_COPIES = RB_MAX_COPIES
MAX_ROUNDS = RB_MAX_ROUNDS
MAX_OWN_TRIPS = RB_MAX_OWN_TRIPS
FIRST_VECTOR_MASK = RB_FIRST_VECTOR_MASK
FIRST_MASK_REGISTER = RB_FIRST_MASK_REGISTER
NEAR_DATA = RB_NEAR_DATA
RELOAD_BYTES = RB_RELOAD_BYTES
TIMESTAMP_NAME = RB_TIMESTAMP_NAME.decode()
HANDSHAKE_BYTES = sizeof(rb_handshake)
REPLY_BYTES = sizeof(rb_reply)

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


cdef class Request:
    """A block, its start state and its unrolling, packed once for any number of visits."""

    cdef rb_request header
    cdef bytes arrays

    def __init__(self, block, start, unrolling, *, may_overflow_cache, timeout):
        cdef bytes code = block.code
        accesses, fills, relocations = block.accesses, start.fills, block.relocations
        self.header.block = rb_block(
            len(code), block.instruction_count, len(accesses), len(relocations), block.traits, block.vectors,
            block.vector_bytes, block.vector_work, block.x87_depth, block.free_register,
        )
        self.pack_start(start)
        self.pack_unrolling(unrolling)
        self.header.method.may_overflow_cache = may_overflow_cache
        self.header.method.timeout = timeout

        self.arrays = PyBytes_FromStringAndSize(
            NULL,
            len(accesses) * sizeof(rb_access) + len(fills) * sizeof(rb_fill)
            + len(relocations) * sizeof(rb_relocation) + len(code),
        )
        cdef char *cursor = PyBytes_AsString(self.arrays)
        cdef rb_access access
        cdef rb_fill fill
        cdef rb_relocation relocation
        memset(&access, 0, sizeof(access))
        for (instruction, operand), origin in zip(accesses, block.roles.origins, strict=True):
            access.instruction, access.origin = instruction, origin
            access.base, access.index, access.scale, access.displacement, access.size, access.kind = operand
            cursor = append(cursor, &access, sizeof(access))
        for fill.start, fill.end, fill.word, fill.varied_bits in fills:
            cursor = append(cursor, &fill, sizeof(fill))
        for relocation.field, relocation.instruction_end, relocation.target in relocations:
            cursor = append(cursor, &relocation, sizeof(relocation))
        append(cursor, PyBytes_AsString(code), len(code))

    cdef pack_unrolling(self, unrolling):
        cdef rb_method *method = &self.header.method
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

    cdef pack_start(self, start):
        cdef rb_start *packed = &self.header.start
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

    def settle(self, reply, cycles):
        """Makes later visits reuse the unrolling and the figure that this reply found."""
        self.header.method.short_copies, self.header.method.long_copies = reply.copies
        self.header.method.skip_trial |= reply.may_skip_trial
        self.header.method.least_copies = min(self.header.method.least_copies, self.header.method.long_copies)
        self.header.method.known_cycles = cycles

    def message(self, rounds, gated, max_wait):
        self.header.method.rounds = rounds
        self.header.method.gated = gated
        self.header.method.max_wait = max_wait
        return PyBytes_FromStringAndSize(<char *>&self.header, sizeof(rb_request)) + self.arrays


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
    cdef readonly str outcome
    cdef readonly int signal, signal_code, instruction, copy, pages
    cdef readonly uint64_t address
    cdef readonly tuple flags, copies
    cdef readonly list cycles
    cdef readonly bint may_skip_trial
    cdef readonly double resolution, sampling_seconds, shared_seconds, ticks_per_cycle
    cdef readonly double multiply_latency, block_error, loop_error
    cdef readonly str clock, drop_cause

    def __init__(self, bytes message):
        cdef rb_reply reply
        unpack(message, &reply, sizeof(reply))
        self.outcome = OUTCOMES[reply.outcome]
        self.signal, self.signal_code, self.address = reply.signal, reply.signal_code, reply.address
        self.instruction, self.copy, self.pages = reply.instruction, reply.copy, reply.pages
        self.flags = tuple([name for bit, name in FLAGS.items() if reply.flags & bit]) if reply.flags else ()
        self.may_skip_trial = reply.may_skip_trial
        self.copies = reply.short_copies, reply.long_copies
        self.cycles = [reply.cycles[index] for index in range(min(reply.round_count, <uint32_t>RB_MAX_ROUNDS))]
        self.sampling_seconds, self.shared_seconds = reply.sampling_seconds, reply.shared_seconds
        self.resolution, self.ticks_per_cycle = reply.resolution, reply.ticks_per_cycle
        self.block_error, self.loop_error = reply.block_error, reply.loop_error
        self.multiply_latency, self.clock = reply.multiply_latency, clock_name(reply.clock)
        self.drop_cause = DROP_CAUSES[reply.drop_cause]


cdef class Handshake:
    cdef readonly object failed_step
    cdef readonly str clock
    cdef readonly int error_number, counter_error
    cdef readonly double multiply_latency, check_error, ticks_per_cycle, timestamp_hertz
    cdef readonly double block_error, loop_error
    cdef readonly bint baseline_is_plausible

    def __init__(self, bytes message):
        cdef rb_handshake handshake
        unpack(message, &handshake, sizeof(handshake))
        self.failed_step = STARTUP_STEPS[handshake.startup]
        self.clock = clock_name(handshake.clock)
        self.error_number, self.counter_error = handshake.error_number, handshake.counter_error
        self.multiply_latency, self.check_error = handshake.multiply_latency, handshake.check_error
        self.ticks_per_cycle, self.timestamp_hertz = handshake.ticks_per_cycle, handshake.timestamp_hertz
        self.block_error, self.loop_error = handshake.block_error, handshake.loop_error
        self.baseline_is_plausible = handshake.baseline_is_plausible
