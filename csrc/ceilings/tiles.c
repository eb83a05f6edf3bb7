#include "ceilings/tiles.h"

#include <errno.h>

#ifdef __x86_64__
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Headers older than Linux 5.16 lack the first two. */
enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18, STACK_BYTES = 64 << 10 };

typedef struct {
    void (*function)(void *);
    void *argument;
    int error;
} call;

static int run_child(void *argument) {
    call *wanted = argument;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* The child inherits the thread's alternate stack, and a small one would make the request fail. */
    syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL);
    if (syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) != 0) {
        wanted->error = errno;
        return 0;
    }
    wanted->function(wanted->argument);
    wanted->error = 0;
    return 0;
}

int rb_call_with_tiles(void (*function)(void *), void *argument) {
    _Alignas(64) char stack[STACK_BYTES];
    call wanted = {function, argument, ECANCELED};
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    /* With no exit signal, the child raises no SIGCHLD, and the caller's own wait() cannot see it. */
    pid_t child = clone(run_child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_FILES, &wanted);
    if (child < 0)
        wanted.error = errno;
    else
        waitpid(child, NULL, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return wanted.error;
}
#else
int rb_call_with_tiles(void (*function)(void *), void *argument) {
    (void)function, (void)argument;
    return ENOSYS;
}
#endif
