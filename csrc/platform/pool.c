#include "platform/pool.h"

#include "platform/affinity.h"
#include "platform/seconds.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

/* About what it costs to sleep and be woken, so that polling first at most doubles the waste. */
#define POLLING_SECONDS 50e-6

/* The tasks that one thread starts with. Each share has a cache line to itself. */
typedef struct {
    _Alignas(64) atomic_size_t next;
    size_t end;
} share;

typedef struct {
    rb_task *task;
    void *context;
    share *shares;
    int threads;
    fenv_t float_modes;
} job;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t slot_opened = PTHREAD_COND_INITIALIZER;
static pthread_cond_t workers_done = PTHREAD_COND_INITIALIZER;

/* Changed only under `lock`. The atomic members are also polled without it. */
static struct {
    job *current;
    atomic_int open_slots, working;
    int started;
    pthread_t workers[RB_MAX_THREADS - 1];
#if RB_TIMING
    cpu_set_t affinity[RB_MAX_CPUS / CPU_SETSIZE];
#endif
} pool;

/* A thread helps with the others' shares only after its own, which may be in its cache from the last job. */
static void run_tasks(job *work, int worker) {
    for (int turn = 0; turn < work->threads; turn++) {
        share *tasks = &work->shares[(worker + turn) % work->threads];
        for (size_t index; tasks->next < tasks->end && (index = tasks->next++) < tasks->end;)
            work->task(work->context, index, worker);
    }
}

/* Returns once `counter` is zero or is not, as wanted, or when it is time to sleep instead. */
static void poll_briefly(const atomic_int *counter, bool until_zero) {
    double deadline = rb_monotonic_seconds() + POLLING_SECONDS;
    while ((*counter == 0) != until_zero && rb_monotonic_seconds() < deadline) {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#endif
    }
}

static void *worker_loop(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) {
        while (pool.open_slots == 0)
            pthread_cond_wait(&slot_opened, &lock);
        int worker = pool.open_slots--;
        job *work = pool.current;
        pool.working++;
        pthread_mutex_unlock(&lock);

        fesetenv(&work->float_modes);
        run_tasks(work, worker);

        pthread_mutex_lock(&lock);
        if (--pool.working == 0)
            pthread_cond_signal(&workers_done);
        pthread_mutex_unlock(&lock);
        poll_briefly(&pool.open_slots, false);
        pthread_mutex_lock(&lock);
    }
    return unused;
}

static void start_workers(int wanted) {
    if (pool.started >= wanted)
        return;
#ifndef _WIN32
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
#endif
    while (pool.started < wanted && pthread_create(&pool.workers[pool.started], NULL, worker_loop, NULL) == 0)
        pthread_detach(pool.workers[pool.started++]);
#ifndef _WIN32
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
#endif
}

/* A thread keeps the CPUs of its creator, but this caller may have other CPUs by now. */
static void follow_callers_affinity(void) {
#if RB_TIMING
    cpu_set_t allowed[RB_MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0 || !memcmp(allowed, pool.affinity, sizeof allowed))
        return;
    memcpy(pool.affinity, allowed, sizeof allowed);
    for (int worker = 0; worker < pool.started; worker++)
        pthread_setaffinity_np(pool.workers[worker], sizeof allowed, allowed);
#endif
}

#ifndef _WIN32
static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void after_fork_in_parent(void) {
    pthread_mutex_unlock(&lock);
}

/* The child has none of the workers, yet its condition variables still count them as waiters. */
static void after_fork_in_child(void) {
    memset(&pool, 0, sizeof pool);
    pthread_cond_init(&slot_opened, NULL);
    pthread_cond_init(&workers_done, NULL);
    pthread_mutex_unlock(&lock);
}

/* This runs at load time, so that no fork can fall between the first use of the lock and this call. */
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
#endif

static bool wake_workers(job *work, int wanted) {
    pthread_mutex_lock(&lock);
    bool idle = pool.current == NULL;
    if (idle) {
        fegetenv(&work->float_modes);
        follow_callers_affinity();
        start_workers(wanted);
        pool.current = work;
        pool.open_slots = wanted < pool.started ? wanted : pool.started;
        for (int slot = 0; slot < pool.open_slots; slot++)
            pthread_cond_signal(&slot_opened);
    }
    pthread_mutex_unlock(&lock);
    return idle;
}

/* Closing the slots first means that the caller never waits for a worker that has yet to wake. */
static void wait_for_workers(void) {
    pthread_mutex_lock(&lock);
    pool.open_slots = 0;
    if (pool.working > 0) {
        pthread_mutex_unlock(&lock);
        poll_briefly(&pool.working, true);
        pthread_mutex_lock(&lock);
    }
    while (pool.working > 0)
        pthread_cond_wait(&workers_done, &lock);
    pool.current = NULL;
    pthread_mutex_unlock(&lock);
}

void rb_parallel_for(size_t count, int threads, rb_task *task, void *context) {
    if (threads > RB_MAX_THREADS)
        threads = RB_MAX_THREADS;
    if ((size_t)threads > count)
        threads = (int)count;
    if (threads <= 1) {
        for (size_t index = 0; index < count; index++)
            task(context, index, 0);
        return;
    }
    share shares[RB_MAX_THREADS];
    for (size_t worker = 0, first = 0; worker < (size_t)threads; first = shares[worker++].end) {
        atomic_init(&shares[worker].next, first);
        shares[worker].end = first + count / threads + (worker < count % threads);
    }
    job work = {.task = task, .context = context, .shares = shares, .threads = threads};
    bool has_workers = wake_workers(&work, threads - 1);
    run_tasks(&work, 0);
    if (has_workers)
        wait_for_workers();
}
