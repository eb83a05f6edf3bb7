/* The traced program: its threads, and the address spaces that they run in. */
#ifndef ROOFBENCH_SAMPLING_PROGRAM_H
#define ROOFBENCH_SAMPLING_PROGRAM_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "sampling/registers.h"

typedef struct {
    uint64_t start, end;
} rb_range;

typedef struct rb_space {
    uint32_t number;
    int users;
    int memory; /* /proc/PID/mem */
    char *code_lines;
    rb_range *code;
    size_t code_count;
    bool maps_are_stale;
    double maps_read_at;
    bool awaits_release, is_withdrawn;
    uint64_t last_round;          /* in which its orders were carried out */
    struct rb_counting *counting; /* NULL until something is known that counting needs */
} rb_space;

/* The rest of a system call that the tracer cut short, and now runs on the thread's behalf. */
typedef struct {
    bool is_active;
    rb_registers interrupted; /* as the program would find them */
    uint64_t piece_bytes;
    double deadline; /* of a wait, or 0 */
} rb_continuation;

typedef struct {
    int perf; /* or -1, if the thread is sampled by stopping it */
    void *ring;
    bool is_on, wants_sample;
    uint64_t cpu_nanoseconds, page_faults; /* at the last such sample */
} rb_thread_sampler;

typedef struct rb_thread {
    struct rb_thread *next;
    pid_t id, process;
    rb_space *space; /* NULL until its parent's event says where it runs */
    double seen_at;
    int status;          /* from the latest wait */
    bool is_stopped;     /* or dead */
    bool has_news;       /* The status has not been handled. */
    bool is_interrupted; /* It has yet to reach the stop that was asked for. */
    bool wants_group_stop, wants_hold, is_held;
    bool is_in_vfork, is_exiting;
    int slot;               /* of its counters, or -1 */
    double process_seconds; /* In a process's first thread: the CPU time that has been added to the total. */
    rb_thread_sampler sampler;
    rb_continuation continuation;
} rb_thread;

typedef struct {
    rb_attach settings;
    rb_thread *threads;
    rb_totals totals;
    double started_at;         /* 0 until the program runs */
    double delivered_at[NSIG]; /* when its first process last got each signal */
    double forwarded_at[NSIG]; /* when the tracer last sent it one */
    bool has_ended;            /* Its first process has gone, or the client has seen enough. */
    bool is_detaching;
} rb_traced_program;

extern rb_traced_program rb_program;

#define RB_FOR_THREADS(thread) for (rb_thread *thread = rb_program.threads; thread; thread = thread->next)
#define RB_FOR_THREADS_IN(thread, wanted) RB_FOR_THREADS(thread) if (thread->space == (wanted))

rb_thread *rb_find_thread(pid_t id);
rb_thread *rb_add_thread(pid_t id);
void rb_remove_thread(rb_thread *thread);

/* Puts the thread in a new space, which is a copy of `parent` if there is one, and tells the client. */
void rb_enter_new_space(rb_thread *thread, const rb_space *parent);
void rb_enter_space(rb_thread *thread, rb_space *space);
rb_space *rb_find_space(uint32_t number);
/* Reads where the thread's space has code, and tells the client if that has changed. */
void rb_refresh_maps(const rb_thread *thread);
bool rb_is_known_code(const rb_space *space, uint64_t address);
bool rb_read_memory(const rb_space *space, uint64_t address, void *data, size_t size);
bool rb_write_memory(const rb_space *space, uint64_t address, const void *data, size_t size);

/* Adds to the totals what the thread's process has used since the last call. */
void rb_account_cpu_time(rb_thread *thread);

#endif
