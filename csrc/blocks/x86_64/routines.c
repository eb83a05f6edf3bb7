/* The x86-64 parts of the routines in blocks/routines.h. */
#include "blocks/x86_64/encode.h"
#include "blocks/x86_64/state.h"

enum { FRAME_BYTES = RB_STATE_CODE_BYTES + 1536 };
/* A loop counter in memory is a dependency chain of several cycles; this many copies hide it. */
enum { COPIES_PER_MEMORY_COUNT = 4 };
enum { RECORD_BRANCH_BYTES = 9, SHORT_BRANCH_BYTES = 2, NOT_ZERO = 5 };

uint32_t rb_arch_tracing_bytes(const rb_access *access) {
    return STORE_REGISTER_BYTES * ((access->base != RB_NO_REGISTER) + (access->index != RB_NO_REGISTER));
}

size_t rb_arch_routine_bytes(const rb_task *task, uint32_t copies, bool traced) {
    const rb_request *request = &task->request;
    size_t copy =
        request->block.size + RB_RELOAD_BYTES * (size_t)__builtin_popcountll(request->start.reloaded);
    copy += request->method.own_branch.bytes ? RECORD_BRANCH_BYTES : 0;
    if (traced)
        copy += 2 * STORE_REGISTER_BYTES * (size_t)request->block.access_count;
    return FRAME_BYTES + copy * copies;
}

bool rb_arch_can_emit(const rb_task *task, uint32_t copies, bool traced) {
    (void)task, (void)copies, (void)traced;
    return true;
}

/* Writes the block's bytes from `from` up to `to`, with their relocations. */
static void put_code(rb_writer *writer, const rb_task *task, uint32_t from, uint32_t to,
                     uint32_t *relocated) {
    rb_writer start = *writer;
    put(writer, task->code + from, to - from);
    for (; *relocated < task->request.block.relocation_count; ++*relocated) {
        const rb_relocation *relocation = &task->relocations[*relocated];
        if (relocation->field >= to)
            break;
        uint32_t distance = (uint32_t)(RB_NEAR_DATA + relocation->target -
                                       (start.address + relocation->instruction_end - from));
        memcpy(start.next + relocation->field - from, &distance, sizeof distance);
    }
}

/* Each copy is the block's first `size` bytes. */
static void put_copies(rb_writer *writer, const rb_task *task, uint32_t size, uint32_t copies,
                       rb_layout *layout) {
    const rb_block *block = &task->request.block;
    size_t slot = offsetof(rb_control, trace);
    layout->first_copy = writer->address;
    layout->copies = copies;
    for (uint32_t copy = 0; copy < copies; copy++) {
        uint64_t start = writer->address;
        rb_emit_reloads(writer, task);
        layout->preamble_bytes = (uint32_t)(writer->address - start);
        uint32_t written = 0, relocated = 0;
        for (uint32_t index = 0; layout->traced && index < block->access_count; index++) {
            const rb_access *access = &task->accesses[index];
            put_code(writer, task, written, access->instruction, &relocated);
            written = access->instruction;
            if (access->base != RB_NO_REGISTER)
                store_register(writer, access->base, slot + offsetof(rb_traced, base));
            if (access->index != RB_NO_REGISTER)
                store_register(writer, access->index, slot + offsetof(rb_traced, index));
            slot += sizeof(rb_traced);
        }
        put_code(writer, task, written, size, &relocated);
        if (layout->records_branch) {
            PUT(writer, 0x65, 0x0f, (uint8_t)(0x90 | task->request.method.own_branch.condition)); /* setcc */
            put_control_operand(writer, 0, offsetof(rb_control, taken) + copy);
        }
        layout->copy_bytes = (uint32_t)(writer->address - start);
        if (!layout->traced && !layout->records_branch && block->relocation_count == 0) {
            repeat_last(writer, layout->copy_bytes, copies);
            return;
        }
    }
}

/* Taking a branch here, not sliding through padding, also lets AMD cores switch to their op cache. */
static void jump_to_next_line(rb_writer *writer) {
    PUT(writer, 0xeb, (uint8_t)(-(writer->address + 2) % RB_LINE_BYTES));
    pad_to_line(writer, INT3);
}

/* A compiled loop is entered through its padding, and how a loop is entered can decide the pace that it
 * keeps. */
static void slide_to_offset(rb_writer *writer, uint32_t offset) {
    size_t left = (offset - writer->address) % RB_LINE_BYTES;
    for (; left >= 8; left -= 8)
        PUT(writer, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0);
    pad(writer, left, NOP);
}

/* The branch is short if it can be, unless `bytes` is the size of a long one. */
static void put_branch_back(rb_writer *writer, uint32_t condition, uint32_t bytes, uint64_t target) {
    int64_t distance = (int64_t)(target - (writer->address + SHORT_BRANCH_BYTES));
    if (bytes <= SHORT_BRANCH_BYTES && distance >= INT8_MIN) {
        PUT(writer, (uint8_t)(0x70 | condition), (uint8_t)distance);
    } else {
        PUT(writer, 0x0f, (uint8_t)(0x80 | condition));
        put_target(writer, target);
    }
}

uint32_t rb_arch_copies_per_iteration(const rb_task *task) {
    const rb_request *request = &task->request;
    if (request->method.copies_per_iteration)
        return request->method.copies_per_iteration;
    bool counts_in_memory =
        !request->method.own_branch.bytes && request->block.free_register == RB_NO_REGISTER;
    return counts_in_memory ? COPIES_PER_MEMORY_COUNT : 1;
}

static uint32_t copies_in_body(const rb_task *task, uint32_t copies) {
    uint32_t most = rb_arch_copies_per_iteration(task);
    return copies < most ? copies : most;
}

/* Puts into rb_control's `trip_count` the value that gives this run its iterations. */
static void put_trip_count(rb_writer *writer, const rb_task *task, const rb_shape *shape) {
    const rb_own_branch *own = &task->request.method.own_branch;
    uint64_t base = own->bytes ? own->trip_base : 0, step = own->bytes ? own->trip_step : 1;
    set_register(writer, RDX, base + step * (shape->copies / copies_in_body(task, shape->copies)));
    if (shape->trip_bits) {
        PUT(writer, 0x65, 0x69); /* imul eax, [trip_random], a constant */
        put_control_operand(writer, RAX, offsetof(rb_control, trip_random));
        put32(writer, RB_TRIP_MULTIPLIER);
        PUT(writer, 0xff, 0xc0, 0x65, 0x89); /* inc eax; mov [trip_random], eax */
        put_control_operand(writer, RAX, offsetof(rb_control, trip_random));
        PUT(writer, 0xc1, 0xe8, (uint8_t)(32 - shape->trip_bits)); /* shr eax */
        set_register(writer, RCX, step);
        PUT(writer, 0x48, 0x0f, 0xaf, 0xc1, 0x48, 0x29, 0xc2); /* imul rax, rcx; sub rdx, rax */
    }
    store_register(writer, RDX, offsetof(rb_control, trip_count));
}

static void put_loop(rb_writer *writer, const rb_task *task, uint32_t copies, rb_layout *layout) {
    const rb_method *method = &task->request.method;
    uint32_t size = task->request.block.size, body = copies_in_body(task, copies);
    slide_to_offset(writer, method->line_offset);
    if (method->own_branch.bytes) {
        put_copies(writer, task, size, 1, layout);
        put_branch_back(writer, method->own_branch.condition, method->own_branch.bytes, layout->first_copy);
        return;
    }
    put_copies(writer, task, size - method->replaced_bytes, body, layout);
    /* dec keeps the carry flag, which chains of adc pass from one iteration to the next. */
    int counter = task->request.block.free_register;
    if (counter != RB_NO_REGISTER) {
        PUT(writer, (uint8_t)(0x48 | counter >> 3), 0xff, (uint8_t)(0xc8 | (counter & 7)));
    } else {
        PUT(writer, 0x65, 0x48, 0xff);
        put_control_operand(writer, 1, offsetof(rb_control, trip_count));
    }
    put_branch_back(writer, NOT_ZERO, 0, layout->first_copy);
    put_copies(writer, task, size - method->replaced_bytes, copies % body, &(rb_layout){0});
}

/* This is not mfence, after which Zen 5 leaves its op cache somewhere in the copies, and reads up to twice as
 * slow. It changes no flag. */
static void drain_stores(rb_writer *writer) {
    PUT(writer, 0xf0, 0x65, 0xf7); /* lock not */
    put_control_operand(writer, 2, offsetof(rb_control, fence));
}

uint64_t rb_arch_emit_run(rb_writer *writer, const rb_task *task, const rb_shape *shape, rb_layout *layout) {
    const rb_block *block = &task->request.block;
    const rb_own_branch *own = &task->request.method.own_branch;
    int trip_register = own->bytes ? own->trip_register : shape->loop ? block->free_register : RB_NO_REGISTER;
    pad_to_line(writer, INT3);
    uint64_t entry = writer->address;
    rb_emit_restore_lines(writer, shape->first_line, shape->restored_lines);
    /* A long loop needs no fences to reach its steady state, and a real one has none. */
    bool is_fenced = !shape->trip_bits;
    if (shape->restored_lines && !is_fenced)
        PUT(writer, MFENCE, LFENCE);
    if (shape->loop || own->bytes)
        put_trip_count(writer, task, shape);
    rb_emit_enter(writer, task);
    if (trip_register != RB_NO_REGISTER)
        load_register(writer, trip_register, offsetof(rb_control, trip_count));
    if (is_fenced && block->access_count)
        drain_stores(writer);
    if (is_fenced)
        PUT(writer, LFENCE);
    if (shape->loop) {
        put_loop(writer, task, shape->copies, layout);
    } else {
        jump_to_next_line(writer);
        put_copies(writer, task, block->size, shape->copies + shape->overrun, layout);
    }
    if (is_fenced && block->traits & RB_TRAIT_STORES)
        drain_stores(writer);
    PUT(writer, LFENCE);
    rb_emit_leave(writer, task);
    PUT(writer, RET);
    return entry;
}

static void put_call(rb_writer *writer, uint64_t target) {
    PUT(writer, 0xe8);
    put_target(writer, target);
}

/* Intel's cores throttle 512-bit work until they have raised their voltage for it, and do that only for work
 * that is dense and lasts. A real loop's is, but runs between fences read up to 45% slow without this. */
static void put_widest_burst(rb_writer *writer) {
    enum { ROUNDS = 400, CHAINS = 8 };
    PUT(writer, 0xc5, 0xfc, 0x77); /* vzeroall */
    set_register(writer, RCX, ROUNDS);
    uint64_t top = writer->address;
    for (int chain = 0; chain < CHAINS; chain++)
        PUT(writer, 0x62, 0xd2, 0x8d, 0x48, 0xb8,
            (uint8_t)(0xc7 | chain << 3)); /* vfmadd231pd zmm, zmm14, zmm15 */
    PUT(writer, 0xff, 0xc9);               /* dec ecx */
    put_branch_back(writer, NOT_ZERO, 0, top);
    PUT(writer, VZEROUPPER);
}

uint64_t rb_arch_emit_prologue(rb_writer *writer, const rb_task *task, uint64_t run) {
    pad_to_line(writer, INT3);
    uint64_t entry = writer->address;
    PUT(writer, 0x53, 0x55, 0x41, 0x54, 0x41, 0x55, 0x41, 0x56, 0x41, 0x57); /* push rbx, rbp, r12 to r15 */
    rb_emit_float_modes(writer);
    if (task->request.block.vector_bytes == RB_VECTOR_BYTES)
        put_widest_burst(writer);
    put_call(writer, run);
    return entry;
}

void rb_arch_emit_epilogue(rb_writer *writer) {
    PUT(writer, 0x41, 0x5f, 0x41, 0x5e, 0x41, 0x5d, 0x41, 0x5c, 0x5d, 0x5b, RET);
}

static void put_clock_read(rb_writer *writer, rb_clock_kind clock) {
    if (clock == RB_CLOCK_CYCLE_COUNTER) {
        PUT(writer, 0x65, 0x8b); /* mov ecx */
        put_control_operand(writer, RCX, offsetof(rb_control, sampler.counter));
        PUT(writer, LFENCE, 0x0f, 0x33, LFENCE); /* rdpmc */
    } else {
        PUT(writer, LFENCE, 0x0f, 0x31, LFENCE); /* rdtsc */
    }
}

void rb_arch_emit_timed_repeats(rb_writer *writer, const rb_shape *shape, uint64_t run) {
    for (uint32_t repeat = 0; repeat < shape->warm_repeats; repeat++)
        put_call(writer, run);
    put_clock_read(writer, shape->clock);
    PUT(writer, 0x65, 0x89); /* mov [started], eax */
    put_control_operand(writer, RAX, offsetof(rb_control, started));
    /* The calls are unrolled, because a loop's last branch would be mispredicted in only some samples. */
    for (uint32_t repeat = 0; repeat < shape->repeats; repeat++)
        put_call(writer, run);
    put_clock_read(writer, shape->clock);
    PUT(writer, 0x65, 0x2b); /* sub eax, [started] */
    put_control_operand(writer, RAX, offsetof(rb_control, started));
}
