/* A thread's files in /proc. */
#ifndef ROOFBENCH_SAMPLING_PROCFS_H
#define ROOFBENCH_SAMPLING_PROCFS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

typedef struct {
    char state;
    uint64_t page_faults, cpu_nanoseconds;
} rb_thread_statistics;

typedef struct {
    uint64_t start, end;
    bool is_executable;
    const char *name;
} rb_mapping;

int rb_open_proc(pid_t thread, const char *name, int flags);
/* Returns the file's text, which is empty if it cannot be read. The caller frees it. */
char *rb_read_proc(pid_t thread, const char *name);
/* Returns a number in the file `status`, or 0. */
uint64_t rb_status_field(pid_t thread, const char *name, int base);
/* The state is 0 if the thread has gone. The CPU time has the coarse steps of the system's tick. */
rb_thread_statistics rb_read_statistics(pid_t thread);
bool rb_stat_descriptor(pid_t thread, int descriptor, struct stat *status);
/* Parses the line of `maps` at the cursor, puts a terminator at its end, and moves on. */
bool rb_next_mapping(char **cursor, rb_mapping *mapping);

#endif
