#include "platform/pool.h"

#include "platform/affinity.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    rb_task *task;
    void *context;
    size_t count;
    atomic_size_t next;
    fenv_t float_modes;
} job;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t slot_opened = PTHREAD_COND_INITIALIZER;
static pthread_cond_t workers_done = PTHREAD_COND_INITIALIZER;

/* Guarded by `lock`. */
static struct {
    job *current;
    int open_slots, working, started;
    pthread_t workers[RB_MAX_THREADS - 1];
#if RB_TIMING
    cpu_set_t affinity[RB_MAX_CPUS / CPU_SETSIZE];
#endif
} pool;

static void run_tasks(job *work, int worker) {
    for (size_t index; (index = atomic_fetch_add(&work->next, 1)) < work->count;)
        work->task(work->context, index, worker);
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
    while (pool.working > 0)
        pthread_cond_wait(&workers_done, &lock);
    pool.current = NULL;
    pthread_mutex_unlock(&lock);
}

void rb_parallel_for(size_t count, int threads, rb_task *task, void *context) {
    job work = {.task = task, .context = context, .count = count};
    if (threads > RB_MAX_THREADS)
        threads = RB_MAX_THREADS;
    if ((size_t)threads > count)
        threads = (int)count;
    bool has_workers = threads > 1 && wake_workers(&work, threads - 1);
    run_tasks(&work, 0);
    if (has_workers)
        wait_for_workers();
}
