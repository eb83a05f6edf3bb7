/* The process's one thread pool. Its threads start on first use and take no signals. After a job they poll
 * for the next one for 50 microseconds, and then sleep. */
#ifndef ROOFBENCH_PLATFORM_POOL_H
#define ROOFBENCH_PLATFORM_POOL_H

#include <stddef.h>

enum { RB_MAX_THREADS = 256 };

/* `worker` is below the job's thread count, and no two tasks that run at once share one. */
typedef void rb_task(void *context, size_t index, int worker);

/* Runs task(context, index, worker) once for every index below `count`, on up to `threads` threads, of
 * which the caller is one, and returns when all are done.
 *
 * Tasks run on the CPUs that the caller is allowed at this moment, and under its floating-point modes.
 * Any thread may call this, a task too, and so may the child of a fork. It cannot fail: while the pool
 * serves another caller, or if no thread can be started, the caller does the work itself. */
void rb_parallel_for(size_t count, int threads, rb_task *task, void *context);

#endif
