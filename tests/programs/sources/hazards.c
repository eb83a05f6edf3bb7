/* What a counting copy or a tracer could break, on x86-64. Each case prints the same in any sound run. */
#include "work.h"

#include <asm/prctl.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>

static volatile long strangers;

static void on(int signal, void (*handler)(int, siginfo_t *, void *)) {
    sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
}

static void every(long microseconds) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

static int is_in_a_file(void *context) {
    Dl_info found;
    return dladdr((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP], &found);
}

static void inspect(int signal, siginfo_t *info, void *context) {
    void *frames[16];
    strangers += !is_in_a_file(context) || info->si_code != SI_KERNEL || backtrace(frames, 16) < 5;
    dot(LENGTH / 100, x, y);
}

static void inspecting_handler(void) {
    void *frames[1];
    backtrace(frames, 1);
    on(SIGALRM, inspect);
    every(2000);
    double sum = work(2 * ROUNDS);
    every(0);
    printf("%.0f %ld\n", sum, strangers);
}

static double *guarded;

static void unprotect(int signal, siginfo_t *info, void *context) {
    strangers += !is_in_a_file(context) || info->si_addr != guarded + 512;
    mprotect(guarded + 512, 4096, PROT_READ);
}

static void recovers_from_faults(void) {
    guarded = memcpy(mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), x, sizeof x);
    on(SIGSEGV, unprotect);
    double sum = 0;
    for (int round = 0; round < 10; round++) {
        sum += work(ROUNDS / 10);
        mprotect(guarded + 512, 4096, PROT_NONE);
        sum += round % 2 ? dot(LENGTH, guarded, y) : dot(LENGTH, x, guarded);
    }
    printf("%.0f %ld\n", sum, strangers);
}

static sigjmp_buf escape;

static void jump_out(int signal, siginfo_t *info, void *context) {
    siglongjmp(escape, 1);
}

static void jumps_out_of_handler(void) {
    static int escapes;
    on(SIGALRM, jump_out);
    if (!sigsetjmp(escape, 1))
        every(5000);
    if (++escapes < 40)
        work(1L << 40);
    signal(SIGALRM, SIG_IGN);
    printf("%.0f\n", work(ROUNDS));
}

static void *sleeper(void *results) {
    struct epoll_event event;
    double start = seconds_on(CLOCK_MONOTONIC);
    ((int *)results)[0] = epoll_wait(epoll_create1(0), &event, 1, 150);
    ((int *)results)[1] = seconds_on(CLOCK_MONOTONIC) - start >= 0.15;
    return NULL;
}

static void *waiter(void *result) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    *(int *)result = sigtimedwait(&set, NULL, &(struct timespec){0, 150000000}) < 0 && errno == EAGAIN;
    return NULL;
}

/* Stops, and the SIGCHLD that it ignores, must not wake its threads. */
static void waits(void) {
    pthread_t others[2];
    int results[3];
    pthread_create(&others[0], NULL, sleeper, results);
    pthread_create(&others[1], NULL, waiter, results + 2);
    for (int round = 0; round < 10; round++) {
        if (!fork())
            _exit(0);
        work(ROUNDS / 2);
    }
    pthread_join(others[0], NULL);
    pthread_join(others[1], NULL);
    printf("%d %d %d\n", results[0], results[1], results[2]);
}

static volatile int is_done;

static void *poller(void *failures) {
    struct epoll_event event;
    for (int poll = epoll_create1(0); !is_done;)
        *(int *)failures += epoll_wait(poll, &event, 1, 20) < 0;
    return NULL;
}

/* A child's SIGCHLD can wake one thread, and be taken by another that was stopped in its next fork. */
static void forks(void) {
    pthread_t other;
    int failures = 0;
    work(4 * ROUNDS);
    pthread_create(&other, NULL, poller, &failures);
    for (int round = 0; round < 300; round++) {
        if (!fork())
            _exit(0);
        for (volatile int step = 0; step < round * 1500; step++) {
        }
    }
    is_done = 1;
    pthread_join(other, NULL);
    printf("%d\n", failures);
}

enum { TRANSFER_BYTES = 1 << 24 };
static int ends[2];

static void *writer(void *shortfall) {
    static unsigned char data[TRANSFER_BYTES];
    int zero = open("/dev/zero", O_RDONLY);
    for (int round = 0; round < 4; round++) {
        *(long *)shortfall += sizeof data - read(zero, data, sizeof data);
        for (long i = 0; i < TRANSFER_BYTES; i += 997)
            data[i] = i;
        struct iovec parts[] = {{data, 100001}, {data, 0}, {data + 100001, sizeof data - 100001}};
        *(long *)shortfall += sizeof data - (round % 2 ? write(ends[1], data, sizeof data) : writev(ends[1], parts, 3));
    }
    close(ends[1]);
    return NULL;
}

static void transfers(void) {
    static unsigned char buffer[1 << 16];
    pthread_t other;
    long shortfall = 0;
    unsigned long hash = 0;
    if (pipe(ends) || pthread_create(&other, NULL, writer, &shortfall))
        return;
    work(ROUNDS);
    for (long size; (size = read(ends[0], buffer, sizeof buffer)) > 0;)
        for (long i = 0; i < size; i++)
            hash = hash * 31 + buffer[i];
    printf("%ld %lu\n", shortfall, hash);
}

static void use_gs(void) {
    static long own[1 << 16] = {42};
    long first, sum = 0;
    syscall(SYS_arch_prctl, ARCH_SET_GS, own);
    double result = work(ROUNDS);
    __asm__ volatile("mov %%gs:0, %0" : "=r"(first));
    for (int i = 0; i < 1 << 16; i++)
        sum += own[i];
    printf("%.0f %ld %ld\n", result, first, sum);
}

static void use_gs_late(void) {
    work(ROUNDS);
    use_gs();
}

static void filters_calls(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    puts("filtering");
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    printf("%d\n", prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}));
    printf("%.0f\n", work(ROUNDS));
}

static void limits_memory(void) {
    setrlimit(RLIMIT_AS, &(struct rlimit){3L << 30, 3L << 30});
    double sum = work(ROUNDS);
    printf("%.0f %d\n", sum, mmap(NULL, 2L << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

static void generates_code(void) {
    const char countdown[] = "\x48\xff\xcf\x75\xfb\xc3";
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((void (*)(long))memcpy(page, countdown, sizeof countdown))(300000000);
    printf("%.0f %d\n", work(ROUNDS), memcmp(page, countdown, sizeof countdown));
}

long computed_jump(long), with_data(long), odd_instructions(long, char *), wrapping(long);

__asm__(".intel_syntax noprefix\n"
        ".macro begin name\n.p2align 4\n.type \\name, @function\n\\name: .cfi_startproc\n.endm\n"
        ".macro finish name\n.cfi_endproc\n.size \\name, .-\\name\n.endm\n"

        /* It enters a row of additions at a place that it works out. */
        "begin computed_jump\n xor eax, eax\n"
        "1: mov ecx, edi; and ecx, 3; lea rdx, [rip+2f]; lea rdx, [rdx+rcx*2]; jmp rdx\n"
        "2: inc eax; inc eax; inc eax; inc eax; dec rdi; jnz 1b; ret\nfinish computed_jump\n"

        "begin with_data\n xor eax, eax\n"
        "1: add rax, [rip+2f]; dec rdi; jnz 1b; ret\n2: .quad 0x9090909090909003\nfinish with_data\n"

        /* Each round has 23 instructions, and moves 100 bytes each way with `rep`. */
        "begin odd_instructions\n mov r8, rdi; mov r9, rsi; mov qword ptr [rsp-128], 0\n"
        "1: mov ecx, 3\n2: loop 2b\n jrcxz 3f; ud2\n"
        "3: mov rsi, r9; lea rdi, [r9+128]; mov ecx, 100; stc; rep movsb; adc qword ptr [rsp-128], 0\n"
        "test r8b, 1; jz 4f; lock\n4: add dword ptr [r9], 1\n"
        "cmp r8, 5; jmp 5f\n5: jmp 6f\n6: mov edx, 0; setb dl; add [rsp-128], rdx; nop\n"
        "dec r8; jnz 1b; mov rax, [rsp-128]; ret\nfinish odd_instructions\n"

        /* Its 32-bit counters pass through zero, upwards and downwards, and the flags outlive the loops. */
        "begin wrapping\n xor eax, eax\n"
        "1: mov rcx, -100\n2: add ecx, 2; cmp ecx, 100; jl 2b; adc rax, 1\n"
        "mov edx, 99\n3: dec edx; jns 3b; sets dl; movzx edx, dl; add rax, rdx\n"
        "dec rdi; jnz 1b; ret\nfinish wrapping\n"
        ".att_syntax");

static void unsafe_functions(void) {
    printf("%ld %ld\n", computed_jump(50000000), with_data(200000000));
}

static void odd_functions(void) {
    static char buffer[256];
    long result = odd_instructions(4000000, buffer);
    printf("%ld %d %ld\n", result, *(int *)buffer, wrapping(1000000));
}

KERNEL void forever(volatile long *progress) {
    for (long i = 0;; i++)
        *progress = i;
}

static void *spin(void *progress) {
    forever(progress);
    return NULL;
}

static void exits_mid_loop(void) {
    static volatile long progress;
    pthread_t other;
    pthread_create(&other, NULL, spin, (void *)&progress);
    while (progress < 400000000)
        usleep(1000);
    printf("%ld\n", progress);
    _exit(0);
}

static void run(void) {
    CASE(inspecting_handler);
    CASE(recovers_from_faults);
    CASE(jumps_out_of_handler);
    CASE(waits);
    CASE(forks);
    CASE(transfers);
    CASE(use_gs);
    CASE(use_gs_late);
    CASE(filters_calls);
    CASE(limits_memory);
    CASE(generates_code);
    CASE(unsafe_functions);
    CASE(odd_functions);
    CASE(exits_mid_loop);
}
