/* Ways to start, end and wait, on any architecture. */
#include "work.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

static void plain(void) {
    printf("%.0f\n", work(ROUNDS));
}

static void *share(void *result) {
    *(double *)result = work(ROUNDS / 2);
    return NULL;
}

static void threads(void) {
    pthread_t others[4];
    double sums[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&others[i], NULL, share, &sums[i]);
    for (int i = 0; i < 4; i++)
        pthread_join(others[i], NULL);
    printf("%.0f\n", sums[0] + sums[1] + sums[2] + sums[3]);
}

static void forks(void) {
    plain();
    for (int child = 0; child < 2; child++)
        if (!fork())
            exit(work(ROUNDS / 2) < 0);
    for (int status; wait(&status) > 0;)
        printf("%d\n", status);
}

static void *replace(void *unused) {
    execl(arguments[0], arguments[0], "plain", NULL);
    return unused;
}

static void execs_from_thread(void) {
    pthread_t other;
    plain();
    pthread_create(&other, NULL, replace, NULL);
    pause();
}

static void *late(void *unused) {
    plain();
    printf("%d\n", system("exit 3"));
    plain();
    return unused;
}

static void first_thread_exits(void) {
    pthread_t other;
    pthread_create(&other, NULL, late, NULL);
    pthread_exit(NULL);
}

static void in_kernel(void) {
    static char buffer[1 << 20];
    int zero = open("/dev/zero", O_RDONLY);
    plain();
    double start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    while (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - start < start && read(zero, buffer, sizeof buffer) > 0)
        continue;
    usleep(200000);
    printf("%f %f\n", start, seconds_on(CLOCK_PROCESS_CPUTIME_ID) - start);
}

/* The second library is likely to take the first one's addresses. */
static void plugins(void) {
    for (char **path = arguments + 2; *path; path++) {
        void *library = dlopen(*path, RTLD_NOW);
        printf("%.0f\n", ((double (*)(long))dlsym(library, "plugin"))(50000000));
        usleep(60000);
        dlclose(library);
    }
}

static void crashes(void) {
    plain();
    printf("%f\n", dot(LENGTH, x, NULL));
}

static void endless(void) {
    plain();
    printf("%d\n", getpid());
    while (access(arguments[2], F_OK) != 0)
        work(ROUNDS / 20);
    puts("finished");
}

static volatile sig_atomic_t received;

static void note(int signal) {
    received++;
}

static void counts_signals(void) {
    signal(SIGINT, note);
    signal(SIGTERM, note);
    plain();
    printf("%d\n", getpid());
    while (!received)
        work(100);
    for (double end = seconds_on(CLOCK_MONOTONIC) + 0.6; seconds_on(CLOCK_MONOTONIC) < end;)
        usleep(10000);
    exit(40 + received);
}

static void ignores_interrupts(void) {
    signal(SIGINT, SIG_IGN);
    endless();
    exit(7);
}

/* It does four times the work once its file exists. */
static void grows(void) {
    work(access(arguments[2], F_OK) ? ROUNDS : 4 * ROUNDS);
    creat(arguments[2], 0600);
}

static void reads_rounds(void) {
    long rounds;
    exit(scanf("%ld", &rounds) == 1 ? work(rounds) < 0 : 9);
}

KERNEL void triad(long n, double *a, const double *b, const double *c) {
    for (long i = 0; i < n; i++)
        a[i] = b[i] + 3 * c[i];
}

static void streams(void) {
    long n = atol(arguments[2]) / 24;
    double *a = calloc(n, 8), *b = calloc(n, 8), *c = calloc(n, 8);
    for (long i = 0; i < n; i++)
        a[i] = b[i] = c[i] = i;
    for (long done = 0; done < 200000000; done += n)
        triad(n, a, b, c);
}

static void run(void) {
    CASE(plain);
    CASE(threads);
    CASE(forks);
    CASE(execs_from_thread);
    CASE(first_thread_exits);
    CASE(in_kernel);
    CASE(plugins);
    CASE(crashes);
    CASE(endless);
    CASE(counts_signals);
    CASE(ignores_interrupts);
    CASE(grows);
    CASE(reads_rounds);
    CASE(streams);
}
