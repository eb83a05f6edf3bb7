#include "sampling/program.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "platform/seconds.h"
#include "sampling/channel.h"
#include "sampling/counting.h"
#include "sampling/memory.h"
#include "sampling/procfs.h"

rb_traced_program rb_program;

rb_thread *rb_find_thread(pid_t id) {
    RB_FOR_THREADS(thread) {
        if (thread->id == id)
            return thread;
    }
    return NULL;
}

rb_thread *rb_add_thread(pid_t id) {
    rb_thread *thread = rb_zeroed(sizeof *thread);
    thread->id = id;
    thread->process = (pid_t)rb_status_field(id, "Tgid", 10);
    thread->seen_at = rb_monotonic_seconds();
    thread->slot = thread->sampler.perf = -1;
    thread->next = rb_program.threads;
    return rb_program.threads = thread;
}

void rb_remove_thread(rb_thread *thread) {
    rb_enter_space(thread, NULL);
    rb_thread **link = &rb_program.threads;
    while (*link != thread)
        link = &(*link)->next;
    *link = thread->next;
    free(thread);
}

void rb_enter_space(rb_thread *thread, rb_space *space) {
    rb_space *old = thread->space;
    rb_release_slot(thread);
    thread->space = space;
    if (space)
        space->users++;
    if (!old || --old->users)
        return;
    rb_report(RB_GONE, &old->number, sizeof old->number, NULL, 0);
    rb_free_counting(old);
    if (old->memory >= 0)
        close(old->memory);
    free(old->code_lines);
    free(old->code);
    free(old);
}

void rb_enter_new_space(rb_thread *thread, const rb_space *parent) {
    static uint32_t spaces;
    rb_space *space = rb_zeroed(sizeof *space);
    space->number = ++spaces;
    space->memory = rb_open_proc(thread->id, "mem", O_RDWR);
    if (parent) {
        space->code = rb_duplicate(parent->code, parent->code_count * sizeof *space->code);
        space->code_count = parent->code_count;
        space->maps_are_stale = true;
        rb_inherit_counting(space, parent);
    }
    char link[64], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/exe", thread->id);
    ssize_t length = readlink(link, path, sizeof path);
    rb_new_space message = {space->number, parent ? parent->number : 0};
    rb_report(RB_SPACE, &message, sizeof message, path, length > 0 ? (size_t)length : 0);
    rb_enter_space(thread, space);
}

rb_space *rb_find_space(uint32_t number) {
    RB_FOR_THREADS(thread) {
        if (thread->space && thread->space->number == number)
            return thread->space;
    }
    return NULL;
}

void rb_refresh_maps(const rb_thread *thread) {
    rb_space *space = thread->space;
    char *text = rb_read_proc(thread->id, "maps"), *cursor = text;
    space->maps_are_stale = false;
    space->maps_read_at = rb_monotonic_seconds();
    if (!*text) { /* The process has ended, and its last samples still need the old list. */
        free(text);
        return;
    }
    char *lines = rb_zeroed(strlen(text) + 1), *end = lines;
    rb_mapping mapping;
    space->code_count = 0;
    for (const char *line = cursor; rb_next_mapping(&cursor, &mapping); line = cursor) {
        if (mapping.is_executable && !rb_holds_only_copies(space, (rb_range){mapping.start, mapping.end})) {
            *RB_APPEND(space->code, space->code_count) = (rb_range){mapping.start, mapping.end};
            end = stpcpy(stpcpy(end, line), "\n");
        }
    }
    if (!space->code_lines || strcmp(lines, space->code_lines) != 0)
        rb_report(RB_MAPS, &space->number, sizeof space->number, lines, (size_t)(end - lines));
    free(text);
    free(space->code_lines);
    space->code_lines = rb_resized(lines, (size_t)(end - lines) + 1);
}

bool rb_is_known_code(const rb_space *space, uint64_t address) {
    for (size_t index = 0; index < space->code_count; index++)
        if (address >= space->code[index].start && address < space->code[index].end)
            return true;
    return false;
}

bool rb_read_memory(const rb_space *space, uint64_t address, void *data, size_t size) {
    return pread(space->memory, data, size, (off_t)address) == (ssize_t)size;
}

bool rb_write_memory(const rb_space *space, uint64_t address, const void *data, size_t size) {
    return pwrite(space->memory, data, size, (off_t)address) == (ssize_t)size;
}

void rb_account_cpu_time(rb_thread *thread) {
    clockid_t clock;
    struct timespec used;
    if (thread->id != thread->process || clock_getcpuclockid(thread->id, &clock) ||
        clock_gettime(clock, &used))
        return;
    double seconds = (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
    if (rb_program.started_at)
        rb_program.totals.cpu_seconds += seconds - thread->process_seconds;
    thread->process_seconds = seconds;
}
