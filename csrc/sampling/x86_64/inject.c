/* Maps memory in the program, by having one of its threads make the system calls. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sampling/memory.h"
#include "sampling/procfs.h"
#include "sampling/stops.h"
#include "sampling/x86_64/copies.h"

enum { ARENA_BYTES = 1 << 19, LINE_BYTES = 64, PATH_BYTES = 64 };
/* Older C libraries lack these names. */
#define GET_RSEQ_CONFIGURATION 0x420f
#define FIXED_NOREPLACE 0x100000
/* This leaves a quarter of a jump's 2 GiB for the size of the function's own file. */
static const uint64_t REACH = 3ULL << 29;
/* Null pointers keep faulting, and the stack keeps room to grow. */
static const uint64_t LOWEST_ADDRESS = 1 << 20, STACK_ROOM = 1ULL << 30;
/* Sanitizers leave this part of the address space to the program. */
static const uint64_t COUNTERS_HINT = 0x7e9000000000;

/* Running elsewhere would let a restartable sequence go on, where the stop must abort it. */
static bool may_be_in_restartable_sequence(const rb_thread *thread) {
    struct {
        uint64_t area;
        uint32_t others[4];
    } configuration = {0};
    uint64_t sequence = 0;
    ptrace(GET_RSEQ_CONFIGURATION, thread->id, sizeof configuration, &configuration);
    if (configuration.area)
        rb_read_memory(thread->space, configuration.area + 8, &sequence, sizeof sequence);
    return sequence != 0;
}

bool rb_can_inject(const rb_thread *thread) {
    return rb_is_plainly_stopped(thread) && !may_be_in_restartable_sequence(thread);
}

static uint64_t find_syscall_instruction(const rb_space *space) {
    for (size_t index = space->code_count; index--;) {
        uint8_t code[4096];
        rb_range range = space->code[index];
        for (uint64_t at = range.start; at < range.end && rb_read_memory(space, at, code, sizeof code);
             at += sizeof code) {
            const uint8_t *found = memmem(code, sizeof code, "\x0f\x05", 2);
            if (found)
                return at + (uint64_t)(found - code);
        }
    }
    return 0;
}

typedef struct {
    uint64_t number, arguments[6];
} system_call;

/* Returns the result, which is negative for a failure. The thread ends in the same stop as it began. */
static int64_t inject(rb_thread *thread, system_call call) {
    rb_registers saved, registers;
    uint64_t instruction = find_syscall_instruction(thread->space), *arguments = call.arguments;
    if (!instruction || !rb_is_plainly_stopped(thread) || !rb_get_registers(thread->id, &saved))
        return -1;
    registers = saved;
    registers.rip = instruction, registers.rax = call.number, registers.orig_rax = (uint64_t)-1;
    registers.rdi = arguments[0], registers.rsi = arguments[1], registers.rdx = arguments[2];
    registers.r10 = arguments[3], registers.r8 = arguments[4], registers.r9 = arguments[5];
    uint64_t mask = rb_block_signals(thread);
    bool has_run =
        rb_set_registers(thread->id, &registers) && rb_advance(thread, PTRACE_SYSCALL) == RB_ARRIVED &&
        rb_advance(thread, PTRACE_SYSCALL) == RB_ARRIVED && rb_get_registers(thread->id, &registers);
    if (rb_is_plainly_stopped(thread))
        rb_advance(thread, PTRACE_CONT);
    rb_set_registers(thread->id, &saved);
    rb_restore_signals(thread, mask);
    return has_run ? (int64_t)registers.rax : -1;
}

/* A filter of the program's own might kill it for our calls, and a limit might leave it short of memory. */
static bool may_map(rb_thread *thread) {
    struct rlimit limit;
    if (rb_status_field(thread->id, "Seccomp", 10) != rb_status_field(getpid(), "Seccomp", 10) ||
        rb_status_field(thread->id, "Seccomp_filters", 10) !=
            rb_status_field(getpid(), "Seccomp_filters", 10))
        rb_refuse_space(thread->space, RB_HAS_SECCOMP_FILTER);
    else if (prlimit(thread->process, RLIMIT_AS, NULL, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        rb_refuse_space(thread->space, RB_HAS_MEMORY_LIMIT);
    return !thread->space->counting->is_refused;
}

/* Prefers the nearest room below the function. Above it, stays as far as it can from a heap that grows. */
static uint64_t find_room(const rb_thread *thread, uint64_t function, uint64_t size) {
    uint64_t below = 0, above = 0, gap_start = LOWEST_ADDRESS, limit = (function + REACH) & -4096ULL;
    char *text = rb_read_proc(thread->id, "maps"), *cursor = text;
    for (rb_mapping next; rb_next_mapping(&cursor, &next) && gap_start < limit; gap_start = next.end) {
        bool is_stack = strcmp(next.name, "[stack]") == 0;
        uint64_t gap_end = next.start - (is_stack ? STACK_ROOM : 0);
        if (gap_end < gap_start + size || strcmp(next.name, "[vsyscall]") == 0)
            continue;
        if (gap_end <= function && function - (gap_end - size) < REACH)
            below = gap_end - size;
        else if (gap_start > function && gap_start + size <= limit)
            above = is_stack ? gap_start : (gap_end < limit ? gap_end : limit) - size;
    }
    free(text);
    return below ? below : above;
}

static rb_arena *map_arena(rb_thread *thread, uint64_t function, uint64_t least_bytes) {
    rb_counting *counting = thread->space->counting;
    uint64_t size = (least_bytes / ARENA_BYTES + 1) * ARENA_BYTES,
             address = find_room(thread, function, size);
    if (!address || !may_map(thread))
        return NULL;
    uint64_t flags = MAP_PRIVATE | MAP_ANONYMOUS | FIXED_NOREPLACE;
    system_call call = {SYS_mmap, {address, size, PROT_READ | PROT_EXEC, flags, (uint64_t)-1, 0}};
    if (inject(thread, call) != (int64_t)address) {
        rb_refuse_space(thread->space, RB_CANNOT_MAP);
        return NULL;
    }
    rb_arena *arena = RB_APPEND(counting->arenas, counting->arena_count);
    *arena = (rb_arena){{address, address + size}, address + PATH_BYTES};
    return arena;
}

/* In another PID namespace, the path that the program opens could be some other file's. */
static bool is_counters_file(const rb_thread *thread, int descriptor) {
    struct stat theirs, ours;
    return rb_stat_descriptor(thread->id, descriptor, &theirs) && fstat(rb_counters_file(), &ours) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

static bool map_counters(rb_thread *thread, uint64_t path_address) {
    char path[PATH_BYTES] = {0};
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), rb_counters_file());
    if (rb_counters_file() < 0 || !rb_write_memory(thread->space, path_address, path, sizeof path))
        return false;
    uint64_t how = O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, size = rb_counters_bytes();
    int64_t file = inject(thread, (system_call){SYS_openat, {(uint64_t)AT_FDCWD, path_address, how}});
    if (file < 0)
        return false;
    system_call map = {SYS_mmap,
                       {COUNTERS_HINT, size, PROT_READ | PROT_WRITE, MAP_SHARED, (uint64_t)file, 0}};
    int64_t address = is_counters_file(thread, (int)file) ? inject(thread, map) : -1;
    inject(thread, (system_call){SYS_close, {(uint64_t)file}});
    if (address < 0)
        return false;
    inject(thread, (system_call){SYS_madvise, {(uint64_t)address, size, MADV_DONTDUMP}});
    thread->space->counting->counters = (uint64_t)address;
    return true;
}

uint64_t rb_allocate_copy(rb_thread *thread, const rb_copy *copy, uint64_t function) {
    rb_counting *counting = thread->space->counting;
    uint64_t size =
        (copy->sizes.line_offset + copy->sizes.copy_bytes + LINE_BYTES - 1) & -(uint64_t)LINE_BYTES;
    rb_arena *arena = NULL;
    for (size_t index = 0; index < counting->arena_count && !arena; index++) {
        rb_arena *one = &counting->arenas[index];
        uint64_t distance = one->free > function ? one->free - function : function - one->free;
        arena = one->free + size <= one->range.end && distance <= REACH ? one : NULL;
    }
    if (!arena && !(arena = map_arena(thread, function, size + PATH_BYTES)))
        return 0;
    if (!counting->counters && !map_counters(thread, arena->range.start)) {
        rb_refuse_space(thread->space, RB_CANNOT_MAP);
        return 0;
    }
    arena->free += size;
    return arena->free - size + copy->sizes.line_offset;
}
