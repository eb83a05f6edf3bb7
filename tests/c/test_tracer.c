/* The tracer samples a forked child's threads with either sampler. This is what runs of it on AArch64. */
#include "check.h"
#include "platform/seconds.h"
#include "sampling/registers.h"

#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SPIN_BYTES = 128, EXIT_STATUS = 7 };
static const double SPIN_SECONDS = 0.1;

/* It is long, since reading the clock invites a thread's preemption, and so its samples. */
static __attribute__((noinline, no_sanitize("address", "undefined"))) void spin(void) {
    for (long turn = 0; turn < 30000000; turn++)
        __asm__ volatile("");
}

static void *work(void *unused) {
    while (rb_seconds_of(CLOCK_THREAD_CPUTIME_ID) < SPIN_SECONDS)
        spin();
    return unused;
}

static _Noreturn void be_program(pid_t tracer, int gate) {
    char byte = 0;
    pthread_t other;
    prctl(PR_SET_PTRACER, (unsigned long)tracer, 0, 0, 0);
    CHECK(raise(SIGSTOP) == 0 && read(gate, &byte, 1) == 1 && pthread_create(&other, NULL, work, NULL) == 0);
    work(NULL);
    pthread_join(other, NULL);
    _exit(EXIT_STATUS);
}

static FILE *start_tracer(const char *path, pid_t *tracer, int *requests) {
    int in[2], out[2];
    CHECK(pipe(in) == 0 && pipe(out) == 0);
    if (!(*tracer = fork())) {
        dup2(in[0], STDIN_FILENO), dup2(out[1], STDOUT_FILENO);
        close(in[1]);
        _exit(execl(path, path, NULL));
    }
    close(in[0]), close(out[1]);
    *requests = in[1];
    return fdopen(out[0], "r");
}

static void samples_two_threads(const char *path, bool avoids_perf) {
    pid_t tracer, program, first_thread = 0;
    int requests, gate[2], status, stacks = 0;
    FILE *reports = start_tracer(path, &tracer, &requests);
    CHECK(pipe(gate) == 0);
    if (!(program = fork()))
        be_program(tracer, gate[0]);
    CHECK(waitpid(program, &status, WUNTRACED) == program && kill(program, SIGCONT) == 0);
    struct {
        rb_header header;
        rb_attach attach;
    } request = {{RB_ATTACH, sizeof(rb_attach)}, {.pid = program, .avoids_perf = avoids_perf}};
    CHECK(write(requests, &request, sizeof request) == sizeof request);

    static uint64_t body[1 << 13];
    double spinning[2] = {0};
    for (rb_header header = {0}; header.kind != RB_TOTALS;) {
        CHECK(fread(&header, sizeof header, 1, reports) == 1 && header.size <= sizeof body);
        CHECK(fread(body, 1, header.size, reports) == header.size);
        rb_program_sample sample;
        memcpy(&sample, body, sizeof sample);
        if (header.kind == RB_ATTACHED && (uint32_t)body[0]) {
            puts("ptrace is denied here");
            kill(program, SIGKILL);
            exit(EXIT_SKIPPED);
        } else if (header.kind == RB_ATTACHED) {
            CHECK(write(gate[1], "", 1) == 1);
        } else if (header.kind == RB_SAMPLE && sample.address - (uintptr_t)spin < SPIN_BYTES) {
            first_thread = first_thread ? first_thread : sample.thread;
            spinning[sample.thread != first_thread] += 1e-9 * sample.nanoseconds;
            /* The fork left the first thread's stack where ours is. */
            uint64_t depth =
                (uintptr_t)__builtin_frame_address(0) - sample.registers[RB_SAMPLED_STACK_POINTER];
            CHECK(sample.thread != program || depth < 1 << 16);
            stacks += header.size > sizeof sample;
        }
    }
    rb_totals totals;
    memcpy(&totals, body, sizeof totals);
    printf("%s: %.3f and %.3f of %.3f s\n", totals.uses_perf ? "perf" : "ptrace", spinning[0], spinning[1],
           totals.cpu_seconds);
    CHECK(spinning[0] > SPIN_SECONDS / 2 && spinning[1] > SPIN_SECONDS / 2 && stacks > 0);
    CHECK(totals.cpu_seconds > 1.8 * SPIN_SECONDS && !(avoids_perf && totals.uses_perf));
    CHECK(waitpid(program, &status, 0) == program && WEXITSTATUS(status) == EXIT_STATUS);
    CHECK(waitpid(tracer, &status, 0) == tracer && status == 0);
    fclose(reports);
    close(requests);
}

int main(void) {
    const char *tracer = getenv("TRACER") ? getenv("TRACER") : "/roofbench-tracer";
    setvbuf(stdout, NULL, _IONBF, 0);
    samples_two_threads(tracer, false);
    samples_two_threads(tracer, true);
    return 0;
}
