#include "blocks/turns.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <sys/file.h>
#include <sys/time.h>

enum { TICKS_PER_SECOND = 5 };

static void interrupt_wait(int signal) {
    (void)signal;
}

static rb_lock open_lock(const char *path) {
    return (rb_lock){.fd = open(path, O_RDONLY | O_CLOEXEC)};
}

rb_turns rb_turns_open(const char *core_path, const char *queue_path, int max_wait) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt_wait}, NULL);
    return (rb_turns){open_lock(core_path), open_lock(queue_path), max_wait};
}

static void set_ticks(suseconds_t microseconds) {
    struct timeval tick = {.tv_usec = microseconds};
    setitimer(ITIMER_REAL, &(struct itimerval){tick, tick}, NULL);
}

static void acquire(rb_lock *lock, int max_wait, rb_child *child) {
    if (flock(lock->fd, LOCK_EX | LOCK_NB) == 0) {
        lock->is_stuck = false;
        return;
    }
    if (errno != EWOULDBLOCK || lock->is_stuck)
        return;
    set_ticks(1000000 / TICKS_PER_SECOND);
    int ticks_left = max_wait * TICKS_PER_SECOND;
    while (flock(lock->fd, LOCK_EX) != 0 && errno == EINTR && --ticks_left > 0)
        rb_child_exit_if_orphaned(child);
    set_ticks(0);
    lock->is_stuck = ticks_left <= 0;
}

void rb_turn_begin(rb_turns *turns, rb_child *child) {
    acquire(&turns->queue, turns->max_wait, child);
    acquire(&turns->core, turns->max_wait, child);
    flock(turns->queue.fd, LOCK_UN);
}

void rb_turn_end(const rb_turns *turns) {
    flock(turns->core.fd, LOCK_UN);
}
