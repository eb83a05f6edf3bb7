/* Every kernel does the work that it claims, and a team accounts for its slices.
 * An argument names the widest instruction set that an emulated CPU should offer. */
#include "ceilings/team.h"
#include "ceilings/tiles.h"
#include "check.h"
#include "platform/affinity.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

enum { PASSES = 3, BYTES = 3 * RB_CEILING_GRAIN, WORDS = BYTES / 8, MARGIN = 64 };

static bool is_named(const rb_ceiling_kernel *kernel, const char *part) {
    return strstr(kernel->name, part);
}

/* Narrow factors add up in 32 bits, except in a plain FMA. */
static int sum_bytes(const rb_ceiling_kernel *kernel) {
    return kernel->factors == RB_FP64 ? 8 : strcmp(kernel->name, "fp16_fma") == 0 ? 2 : 4;
}

static double sum_in(const rb_ceiling_registers *registers, const rb_ceiling_kernel *kernel, int number,
                     int lane) {
    const char *bytes = (const char *)registers->words[number] + lane * sum_bytes(kernel);
    int32_t integer = 0;
    memcpy(&integer, bytes, sum_bytes(kernel) == 2 ? 2 : 4);
    if (kernel->factors == RB_INT8)
        return integer;
    if (sum_bytes(kernel) == 2)
        return ldexp(1024 + integer % 1024, integer / 1024 - 25);
    return sum_bytes(kernel) == 8 ? registers->fp64[number][lane] : registers->fp32[number][lane];
}

static void fill(uint64_t words[8], uint64_t word) {
    for (int index = 0; index < 8; index++)
        words[index] = word;
}

typedef struct {
    const rb_ceiling_kernel *kernel;
    rb_ceiling_registers registers;
} arithmetic_call;

static void run_arithmetic(void *argument) {
    arithmetic_call *call = argument;
    call->kernel->run(&call->registers, NULL, 0, PASSES);
}

/* From a start of 1, with factors of 2 and 0.5, each result tells how many operations made it. */
static void check_arithmetic(const rb_ceiling_kernel *kernel) {
    static const struct {
        uint64_t one, two, half;
    } numbers[] = {
        [RB_FP64] = {0x3ff0000000000000, 0x4000000000000000, 0x3fe0000000000000},
        [RB_FP32] = {0x3f8000003f800000, 0x4000000040000000, 0x3f0000003f000000},
        [RB_FP16] = {0x3c003c003c003c00, 0x4000400040004000, 0x3800380038003800},
        [RB_BF16] = {0x3f8000003f800000, 0x4000400040004000, 0x3f003f003f003f00},
        [RB_INT8] = {0x0000000100000001, 0x0101010101010101, 0x0101010101010101}, /* both factors are 1 */
    };
    bool uses_tiles = kernel->width == RB_CEILING_TILE_BYTES;
    arithmetic_call call = {.kernel = kernel};
    for (int number = 0; number < RB_CEILING_CHAINS; number++)
        fill(call.registers.words[number],
             numbers[uses_tiles && kernel->factors == RB_FP16 ? RB_FP32 : kernel->factors].one);
    fill(call.registers.words[RB_CEILING_CHAINS], numbers[kernel->factors].two);
    fill(call.registers.words[RB_CEILING_CHAINS + 1], numbers[kernel->factors].half);
    const rb_ceiling_registers before = call.registers;
    if (uses_tiles)
        CHECK(rb_call_with_tiles(run_arithmetic, &call) == 0);
    else
        run_arithmetic(&call);

    int fmas = 1, adds = 0;
    sscanf(kernel->name, "fp%*d_%dfma_%dadd", &fmas, &adds);
    int rows = uses_tiles ? 16 : 1, lanes = kernel->width / rows / sum_bytes(kernel);
    double operations = 0;
    for (int number = 0; number < (adds ? RB_CEILING_MIXED_CHAINS : RB_CEILING_CHAINS); number++)
        for (int lane = 0; lane < lanes; lane++) {
            double value = sum_in(&call.registers, kernel, number, lane);
            operations += is_named(kernel, "no_fma") && number % 2 == 0 ? log2(value) : 2 * (value - 1);
        }
    /* An addition follows every odd FMA, and for a ratio of 1 every even one. Each kind has its register. */
    int kinds_of_additions = 0;
    for (int number = RB_CEILING_MIXED_CHAINS; adds && number < RB_CEILING_MIXED_CHAINS + 2; number++)
        kinds_of_additions += sum_in(&call.registers, kernel, number, lanes - 1) == 2.5;
    CHECK(kinds_of_additions * fmas == 2 * adds);
    CHECK(rows * operations * (1 + kinds_of_additions / 4.0) == kernel->work * PASSES);

    /* A wide register in use can lower the clock, so a narrow kernel must move none in or out. */
    int used = kernel->width < 16 ? 16 : kernel->width / rows;
    for (int number = 0; number < RB_CEILING_REGISTERS; number++)
        CHECK(!memcmp((char *)call.registers.words[number] + used, (const char *)before.words[number] + used,
                      (size_t)(64 - used)));
}

/* A port kernel's stores fill one line, and its last load tells how far round their 256 bytes the loads got.
 */
static void check_ports(const rb_ceiling_kernel *kernel) {
    int loads, stores;
    CHECK(sscanf(kernel->name, "ports_%d_%d", &loads, &stores) == 2);
    _Alignas(64) uint64_t data[WORDS];
    for (size_t index = 0; index < WORDS; index++)
        data[index] = 1000 + index;
    rb_ceiling_registers registers = {0};
    fill(registers.words[RB_CEILING_REGISTERS - 1], 7);
    kernel->run(&registers, data, BYTES, PASSES);

    for (size_t index = 0; index < WORDS; index++)
        CHECK(data[index] == (stores && index / 8 == RB_CEILING_GRAIN / 2 / 64 ? 7 : 1000 + index));
    int loaded = RB_CEILING_PORT_GROUPS * loads * kernel->width;
    CHECK(registers.words[0][0] == 1000u + (unsigned)(loaded - kernel->width) % 256 / 8);
    CHECK(fabs(kernel->work * RB_CEILING_GRAIN * kernel->loaded_share - loaded) < 1e-6);
    CHECK(fabs(kernel->loaded_share * (loads + stores) - loads) < 1e-9);
}

/* Runs the kernel, and the same thing a word at a time while counting the accesses. */
static void check_memory(const rb_ceiling_kernel *kernel) {
    _Alignas(64) uint64_t actual[MARGIN + WORDS + MARGIN];
    uint64_t expected[MARGIN + WORDS + MARGIN], *data = expected + MARGIN, sum = 0, loads = 0, stores = 0;
    for (size_t index = 0; index < sizeof actual / sizeof *actual; index++)
        actual[index] = expected[index] = index * index + 1;
    rb_ceiling_registers registers = {0};
    for (int lane = 0; lane < 8; lane++)
        registers.words[RB_CEILING_REGISTERS - 1][lane] = 7;
    kernel->run(&registers, actual + MARGIN, BYTES, PASSES);

    const char *name = kernel->name;
    for (int pass = 0; pass < PASSES; pass++)
        for (size_t index = 0; index < WORDS; index++) {
            bool in_first_half = index < WORDS / 2;
            if (strstr(name, "load"))
                sum += data[index], loads++;
            else if (strstr(name, "update"))
                data[index] += 7, loads++, stores++;
            else if (strstr(name, "store"))
                data[index] = 7, stores++;
            else if (strstr(name, "copy") && in_first_half)
                data[WORDS / 2 + index] = data[index], loads++, stores++;
            else if (strstr(name, "accumulate") && in_first_half)
                data[WORDS / 2 + index] += data[index], loads += 2, stores++;
        }
    CHECK(memcmp(actual, expected, sizeof actual) == 0);
    CHECK((double)(loads + stores) * 8 == kernel->work * BYTES * PASSES);
    CHECK(fabs((double)loads / (double)(loads + stores) - kernel->loaded_share) < 1e-9);
    for (int number = 0; number < 8 && strstr(name, "load"); number++)
        for (int lane = 0; lane < 8; lane++)
            sum -= registers.words[number][lane];
    CHECK(sum == 0);
}

static void check_team(const rb_ceiling_kernel *kernel) {
    enum { MOST = 3, SLICES = 6, STEP = 2 * RB_CEILING_GRAIN };
    int cpus[MOST], count = rb_allowed_cpus(cpus, MOST);
    count = count < MOST ? count : MOST;
    rb_team *team;
    CHECK(rb_team_open(&team, (int[]){cpus[0], RB_MAX_CPUS - 1}, 2, BYTES) == EINVAL);
    CHECK(rb_team_open(&team, cpus, (size_t)count, BYTES) == 0);

    rb_trial trial = {kernel, (size_t[MOST]){BYTES, BYTES, BYTES}, STEP, 0, 0, 0.002, SLICES};
    rb_slice slices[MOST * SLICES];
    CHECK(kernel->factors || rb_team_run(team, &trial, slices) == EINVAL);
    CHECK(rb_team_touch(team, BYTES + 1) == EINVAL);
    CHECK(rb_team_touch(team, BYTES) == 0);
    memset(slices, 0xff, sizeof slices);
    CHECK(rb_team_run(team, &trial, slices) == 0);
    for (int index = 0; index < count * SLICES; index++) {
        rb_slice slice = slices[index];
        double opening = index % SLICES * trial.slice_seconds;
        CHECK(slice.start >= opening && slice.end >= (index % SLICES + 1) * trial.slice_seconds);
        CHECK((slice.work > 0) == (slice.end > slice.start));
        CHECK(fmod(slice.work, 2 * RB_CEILING_GRAIN) == 0);
    }
    rb_team_close(team);
}

/* Once a process may use tiles, Linux refuses it a signal stack of this size. */
static bool accepts_small_signal_stack(void) {
    static char stack[8 << 10];
    stack_t previous;
    return sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, &previous) == 0 &&
           sigaltstack(&previous, NULL) == 0;
}

int main(int count, char **arguments) {
    bool accepted_small_stack = accepts_small_signal_stack();
    const rb_ceiling_kernel *kernels[RB_CEILING_MOST_KERNELS];
    rb_isa widest = RB_ISA_SCALAR;
    size_t listed = 0;
    for (rb_isa isa = 0; isa < RB_ISA_COUNT; isa++) {
        if (!rb_isa_supported(isa))
            continue;
        widest = isa;
        listed = rb_ceiling_kernels(isa, kernels);
        CHECK(listed > 0 && listed < RB_CEILING_MOST_KERNELS);
        int widths = 0; /* Each is a power of two. */
        for (size_t index = 0; index < listed; index++)
            widths |= kernels[index]->width;
        int expected = isa == RB_ISA_AVX512 ? 124 : isa == RB_ISA_AVX2 ? 60 : 28;
        CHECK(widths == expected || (isa == RB_ISA_AVX512 && widths == expected + RB_CEILING_TILE_BYTES));
    }
    for (size_t index = 0; index < listed; index++) {
        const rb_ceiling_kernel *kernel = kernels[index];
        printf("%s %d\n", kernel->name, 8 * kernel->width);
        if (kernel->factors)
            check_arithmetic(kernel);
        else if (is_named(kernel, "ports"))
            check_ports(kernel);
        else
            check_memory(kernel);
        if (strcmp(kernel->name, "update") == 0 || strcmp(kernel->name, "int8_tile") == 0)
            check_team(kernel);
    }
    CHECK(accepts_small_signal_stack() == accepted_small_stack);
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
    if (count > 1)
        CHECK(strcmp(rb_isa_name(widest), arguments[1]) == 0);
    return 0;
}
