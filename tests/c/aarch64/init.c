/* The first process of the emulated machine: runs the tests as an ordinary user, and powers off. */
#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534 };

static bool passes(const char *program) {
    pid_t pid = fork();
    if (pid == 0) {
        if (setgid(NOBODY) == 0 && setuid(NOBODY) == 0)
            execl(program, program, NULL);
        perror(program);
        _exit(1);
    }
    int status = -1;
    waitpid(pid, &status, 0);
    printf("%s: %s (wait status %#x)\n", program, status ? "FAILED" : "passed", status);
    return status == 0;
}

/* Debian's kernels deny perf_event_open to ordinary users, where others allow it. */
static void allow_perf(void) {
    FILE *setting = fopen("/proc/sys/kernel/perf_event_paranoid", "w");
    if (setting) {
        fputs("2", setting);
        fclose(setting);
    }
}

int main(void) {
    /* Anywhere else, this would power off a real machine. */
    if (getpid() != 1)
        return 2;
    chmod("/", 0755);
    mkdir("/proc", 0755);
    mount("proc", "/proc", "proc", 0, NULL);
    allow_perf();
    printf("pages of %ld bytes\n", sysconf(_SC_PAGESIZE));
    glob_t tests = {0};
    bool passed = glob("/test_*", 0, NULL, &tests) == 0;
    for (size_t index = 0; index < tests.gl_pathc; index++)
        passed &= passes(tests.gl_pathv[index]);
    if (passed)
        puts("every program passed");
    fflush(stdout);
    return reboot(RB_POWER_OFF);
}
