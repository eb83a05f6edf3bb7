/* Times a whole function on data in L1, with none of roofbench's code: harness LIBRARY FUNCTION d|f|i N SECONDS
 *
 * It prints the cycles by which a call with N elements exceeds one with half as many, the share of clean
 * samples, and the cycles of its probe in those. Then, for each instruction, it prints its offset in the function and how many more times it ran.
 *
 * Each call is a little shorter than N, at random. Otherwise the predictor can learn the end of the shorter loop
 * and not of the longer one, and that one misprediction is up to a tenth of the difference. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>
#include <x86intrin.h>

enum { CALLS = 4, UNTIMED_CALLS = 32, BYTES = 8192, MOST_SAMPLES = 1 << 17, MOST_CODE = 1 << 14 };
enum { CHAIN = 3000, STEP_TICKS = 30 };
typedef void Loop(long, void *, void *, void *);
typedef struct { double cycles, probe; } sample;

static _Alignas(4096) char memory[3 * BYTES + 4096];
/* Loads run ahead of the stores' low 12 bits. */
static char *const a = memory, *const b = memory + BYTES + 256, *const c = memory + 2 * BYTES + 1280;
static Loop *function;
static long runs[MOST_CODE], direction, elements;
static sample samples[MOST_SAMPLES];

static long random_cut(void) {
    return rand() % 8 * (elements / 64);
}

static double ticks(void) {
    _mm_lfence();
    uint64_t now = __rdtsc();
    _mm_lfence();
    return (double)(now % (1ul << 48));
}

static double time_chain(long hundreds) {
    long value = 1;
    double start = ticks();
    __asm__ volatile("1: .rept 100; add %1, %1; .endr; dec %0; jnz 1b" : "+r"(hundreds), "+r"(value));
    return ticks() - start;
}

/* The roots overlap only if the stores between them fit this thread's part of the store queue. */
#define QUEUE_PROBE(stores) \
    __asm__ volatile("lfence; movq %1, %%xmm0; movq %1, %%xmm1; .rept 8; sqrtsd %%xmm0, %%xmm0; .endr\n" \
                     ".rept " #stores "; mov %%eax, (%2); .endr; .rept 8; sqrtsd %%xmm1, %%xmm1; .endr" \
                     : "=m"(slot) : "r"(0x7e37e43c8800759c), "D"(&slot) : "xmm0", "xmm1")

/* A busy sibling slows the wide loop. A stalled one halves the queue, which one of the two sizes shows. */
static double time_probe(void) {
    long rounds = 100, slot;
    double start = ticks();
    __asm__ volatile(".p2align 6; 1: .rept 16; mov %0, (%2); nop; nop; .endr; dec %0; jnz 1b"
                     : "+r"(rounds), "=m"(slot) : "D"(&slot));
    QUEUE_PROBE(40);
    QUEUE_PROBE(72);
    return ticks() - start;
}

/* The untimed calls make the predictor forget the other length. `probe` keeps its slowest reading. */
static double time_calls(long n, const long *cuts, double *probe) {
    for (int call = 0; call < UNTIMED_CALLS; call++)
        function(n - random_cut(), a, b, c);
    *probe = fmax(*probe, time_probe());
    function(n - random_cut(), a, b, c);
    double start = ticks();
    for (int call = 0; call < CALLS; call++) {
        function(n - cuts[call], a, b, c);
        _mm_lfence();
    }
    double elapsed = ticks() - start;
    *probe = fmax(*probe, time_probe());
    return elapsed;
}

static void count_instruction(int signal, siginfo_t *info, void *context) {
    uint64_t offset = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] - (uint64_t)function;
    if (offset < MOST_CODE)
        runs[offset] += direction;
}

static void count_instructions(long n, long sign) {
    direction = sign;
    __writeeflags(__readeflags() | 0x100);
    function(n, a, b, c);
    __writeeflags(__readeflags() & ~0x100ul);
}

static int by_probe(const void *x, const void *y) {
    return (((sample *)x)->probe > ((sample *)y)->probe) - (((sample *)x)->probe < ((sample *)y)->probe);
}

static int by_cycles(const void *x, const void *y) {
    return (((sample *)x)->cycles > ((sample *)y)->cycles) - (((sample *)x)->cycles < ((sample *)y)->cycles);
}

int main(int count, char **arguments) {
    void *library = count == 6 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    if (!library || !(function = (Loop *)dlsym(library, arguments[2])))
        return fputs("usage: harness LIBRARY FUNCTION d|f|i N SECONDS\n", stderr), 2;
    for (size_t i = 0; i < sizeof memory; i++)
        memory[i] = (char)rand();
    for (size_t i = 0; *arguments[3] == 'd' && i < sizeof memory / 8; i++)
        ((double *)memory)[i] = 1 + drand48();
    for (size_t i = 0; *arguments[3] == 'f' && i < sizeof memory / 4; i++)
        ((float *)memory)[i] = 1 + drand48();
    long n = elements = atol(arguments[4]), taken = 0;

    for (double end = clock() + atof(arguments[5]) * CLOCKS_PER_SEC; taken < MOST_SAMPLES && (taken % 64 || clock() < end);) {
        long cuts[CALLS];
        for (int call = 0; call < CALLS; call++)
            cuts[call] = random_cut();
        double probe = 0, half = time_calls(n / 2, cuts, &probe), whole = time_calls(n, cuts, &probe);
        double cycle = (time_chain(CHAIN / 100 + 1) - time_chain(1)) / CHAIN;
        samples[taken++] = (sample){(whole - half) / cycle / CALLS, probe / cycle};
    }
    /* The very fastest probes met an interrupted chain, so the baseline is where the readings first crowd. */
    qsort(samples, taken, sizeof *samples, by_probe);
    long first = 0, clean = 0, crowd = taken / 200 + 1;
    while (first + crowd < taken - 1 && samples[first + crowd].probe > samples[first].probe * 1.01)
        first++;
    double baseline = samples[first + crowd].probe;
    while (first + clean < taken && samples[first + clean].probe <= baseline * 1.02 + STEP_TICKS)
        clean++;
    qsort(samples + first, clean, sizeof *samples, by_cycles);
    double sum = 0;
    for (long i = clean / 4; i < clean - clean / 4; i++)
        sum += samples[first + i].cycles;
    printf("%f %f %f\n", sum / (clean - clean / 4 * 2), (double)clean / taken, baseline);

    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = count_instruction, .sa_flags = SA_SIGINFO}, NULL);
    count_instructions(n, 1);
    count_instructions(n / 2, -1);
    for (int offset = 0; offset < MOST_CODE; offset++)
        if (runs[offset])
            printf("%d %ld\n", offset, runs[offset]);
}
