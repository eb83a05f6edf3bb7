#include "sampling/procfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "sampling/memory.h"

enum { PATH_BYTES = 80 };

int rb_open_proc(pid_t thread, const char *name, int flags) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", thread, thread, name);
    return open(path, flags | O_CLOEXEC);
}

char *rb_read_proc(pid_t thread, const char *name) {
    size_t size = 0, capacity = 4096;
    char *text = rb_resized(NULL, capacity);
    int file = rb_open_proc(thread, name, O_RDONLY);
    for (ssize_t received; file >= 0 && (received = read(file, text + size, capacity - size - 1)) > 0;) {
        size += (size_t)received;
        if (2 * size > capacity)
            text = rb_resized(text, capacity *= 2);
    }
    if (file >= 0)
        close(file);
    text[size] = 0;
    return text;
}

uint64_t rb_status_field(pid_t thread, const char *name, int base) {
    char key[PATH_BYTES], *text = rb_read_proc(thread, "status");
    snprintf(key, sizeof key, "\n%s:", name);
    const char *found = strstr(text, key);
    uint64_t value = found ? strtoull(found + strlen(key), NULL, base) : 0;
    free(text);
    return value;
}

rb_thread_statistics rb_read_statistics(pid_t thread) {
    rb_thread_statistics statistics = {0};
    uint64_t user = 0, system = 0;
    char *text = rb_read_proc(thread, "stat");
    const char *after_name = strrchr(text, ')');
    if (after_name)
        sscanf(after_name, ") %c %*s %*s %*s %*s %*s %*s %" SCNu64 " %*s %*s %*s %" SCNu64 " %" SCNu64,
               &statistics.state, &statistics.page_faults, &user, &system);
    statistics.cpu_nanoseconds = (user + system) * (1000000000 / (uint64_t)sysconf(_SC_CLK_TCK));
    free(text);
    return statistics;
}

bool rb_stat_descriptor(pid_t thread, int descriptor, struct stat *status) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%d/task/%d/fd/%d", thread, thread, descriptor);
    return stat(path, status) == 0;
}

bool rb_next_mapping(char **cursor, rb_mapping *mapping) {
    char *line = *cursor, *end = strchr(line, '\n'), permissions[5];
    int name_offset = 0;
    if (!end)
        return false;
    *end = 0;
    *cursor = end + 1;
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %*s %*s %*s %n", &mapping->start, &mapping->end,
               permissions, &name_offset) < 3)
        return false;
    mapping->is_executable = permissions[2] == 'x';
    mapping->name = name_offset ? line + name_offset : end;
    return true;
}
