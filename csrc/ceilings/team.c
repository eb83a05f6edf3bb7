#include "ceilings/team.h"

#include "ceilings/core_sensor.h"
#include "ceilings/tiles.h"
#include "platform/affinity.h"
#include "platform/seconds.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20, STACK_BYTES = 1 << 20 };
/* Memory is not filled with zeros, since some cores skip the write-back of zeros over zeros. */
enum { FILLER = 0x3f };

typedef struct member member;
typedef void member_task(member *self);

struct member {
    _Alignas(128) rb_ceiling_registers registers;
    rb_team *team;
    size_t index;
    int cpu;
    pthread_t thread;
    rb_core_sensor sensor;
    double reading_seconds;
    char *memory;
    size_t cursor;
};

struct rb_team {
    member *members;
    size_t count, capacity, touched;
    void *mapping;
    size_t mapping_bytes;

    /* The call in progress. */
    member_task *task;
    size_t touch_end;
    const rb_trial *trial;
    rb_slice *slices;
    atomic_int error;
    atomic_size_t warm;
    _Atomic double origin; /* when the first slice begins; 0 until every thread is warm */
};

static void *run_pinned(void *argument) {
    member *self = argument;
    if (rb_pin_thread(self->cpu))
        self->team->task(self);
    else
        self->team->error = errno ? errno : ENOSYS;
    return NULL;
}

static int on_every_member(rb_team *team, member_task *task) {
    team->task = task;
    team->error = 0;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    size_t started = 0;
    for (; started < team->count; started++) {
        member *next = &team->members[started];
        int error = pthread_create(&next->thread, &attributes, run_pinned, next);
        if (error) {
            team->error = error;
            break;
        }
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    while (started > 0)
        pthread_join(team->members[--started].thread, NULL);
    return team->error;
}

static void calibrate(member *self) {
    rb_core_sensor_init(&self->sensor);
}

static size_t whole_huge_pages(size_t bytes) {
    return (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
}

static int reserve_memory(rb_team *team) {
    size_t stride = whole_huge_pages(team->capacity);
    team->mapping_bytes = team->count * stride + HUGE_PAGE;
    void *mapping =
        mmap(NULL, team->mapping_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return errno;
    team->mapping = mapping;
#ifdef MADV_HUGEPAGE
    /* Huge pages spare the TLB, and fill a cache's sets evenly. */
    madvise(mapping, team->mapping_bytes, MADV_HUGEPAGE);
#endif
    for (size_t index = 0; index < team->count; index++)
        team->members[index].memory = (char *)whole_huge_pages((size_t)mapping) + index * stride;
    return 0;
}

int rb_team_open(rb_team **opened, const int *cpus, size_t count, size_t bytes) {
    if (count == 0 || count > RB_MAX_CPUS || bytes > SIZE_MAX / 2 / count)
        return EINVAL;
    rb_team *team = calloc(1, sizeof *team);
    if (!team || !(team->members = aligned_alloc(_Alignof(member), count * sizeof(member)))) {
        free(team);
        return ENOMEM;
    }
    team->count = count;
    team->capacity = bytes;
    for (size_t index = 0; index < count; index++)
        team->members[index] = (member){.team = team, .index = index, .cpu = cpus[index]};
    int error = reserve_memory(team);
    if (error || (error = on_every_member(team, calibrate)))
        rb_team_close(team);
    else
        *opened = team;
    return error;
}

void rb_team_close(rb_team *team) {
    if (team->mapping)
        munmap(team->mapping, team->mapping_bytes);
    free(team->members);
    free(team);
}

static void touch(member *self) {
    const rb_team *team = self->team;
    memset(self->memory + team->touched, FILLER, team->touch_end - team->touched);
}

int rb_team_touch(rb_team *team, size_t bytes) {
    if (bytes > team->capacity)
        return EINVAL;
    if (bytes <= team->touched)
        return 0;
    team->touch_end = bytes;
    int error = on_every_member(team, touch);
    if (!error)
        team->touched = bytes;
    return error;
}

/* Operands of 1 keep every result finite and normal, however long a kernel runs. */
static void fill_registers(rb_ceiling_registers *registers, rb_factors factors) {
    static const uint64_t ones[] = {
        [RB_NO_FACTORS] = 0x3ff0000000000000, [RB_FP64] = 0x3ff0000000000000, [RB_FP32] = 0x3f8000003f800000,
        [RB_FP16] = 0x3c003c003c003c00,       [RB_BF16] = 0x3f803f803f803f80, [RB_INT8] = 0x0101010101010101,
    };
    for (int number = 0; number < RB_CEILING_REGISTERS; number++)
        for (int lane = 0; lane < 8; lane++)
            registers->words[number][lane] = ones[factors];
}

/* Returns the work done. */
static double take_step(member *self, const rb_trial *trial) {
    const rb_ceiling_kernel *kernel = trial->kernel;
    if (kernel->factors) {
        kernel->run(&self->registers, NULL, 0, trial->step);
        return kernel->work * (double)trial->step;
    }
    size_t working_set = trial->working_sets[self->index];
    if (working_set <= trial->step) {
        size_t passes = trial->step / working_set;
        kernel->run(&self->registers, self->memory, working_set, passes);
        return kernel->work * (double)(passes * working_set);
    }
    /* A kernel's streams lie within one step, so a whole working set passes before a line is used again. */
    if (self->cursor >= working_set)
        self->cursor = 0;
    size_t bytes = working_set - self->cursor < trial->step ? working_set - self->cursor : trial->step;
    kernel->run(&self->registers, self->memory + self->cursor, bytes, 1);
    self->cursor += bytes;
    return kernel->work * (double)bytes;
}

/* Threads that are ready keep working, so that their caches and clocks stay warm. */
static bool warm_up(member *self, const rb_trial *trial) {
    rb_team *team = self->team;
    double end = rb_monotonic_seconds() + trial->warm_up_seconds, work = 0;
    do
        work += take_step(self, trial);
    while (work < trial->warm_up_work || rb_monotonic_seconds() < end);
    self->reading_seconds = rb_core_sensor_refit(&self->sensor);
    if (++team->warm == team->count)
        team->origin = rb_monotonic_seconds();
    while (team->origin == 0 && !team->error)
        take_step(self, trial);
    return !team->error;
}

static rb_slice work_until(member *self, const rb_trial *trial, double origin, double deadline) {
    double now = rb_monotonic_seconds() - origin, longest = 0, steps = 0;
    rb_slice slice = {.start = now, .end = now};
    for (; slice.end < deadline; slice.end = now, steps++) {
        slice.work += take_step(self, trial);
        now = rb_monotonic_seconds() - origin;
        longest = fmax(longest, now - slice.end);
    }
    slice.stall = steps > 1 ? longest - (slice.end - slice.start - longest) / (steps - 1) : longest;
    return slice;
}

/* Under a coarse counter, a sensor reading would take a third of a short slice, so it gets extra time. */
static double slice_period(const rb_team *team) {
    double reading = 0;
    for (size_t index = 0; index < team->count; index++)
        reading = fmax(reading, team->members[index].reading_seconds);
    return team->trial->slice_seconds + reading;
}

static void run_trial(member *self) {
    const rb_team *team = self->team;
    const rb_trial trial = *team->trial;
    fill_registers(&self->registers, trial.kernel->factors);
    if (!warm_up(self, &trial))
        return;
    double origin = team->origin, period = slice_period(team);
    rb_slice *slices = team->slices + self->index * trial.slice_count;
    rb_core_sensor *sensor = &self->sensor;
    rb_round before = rb_core_sensor_read(sensor);
    for (size_t index = 0; index < trial.slice_count; index++) {
        rb_slice slice = work_until(self, &trial, origin, (double)(index + 1) * period);
        if (slice.work > 0) {
            rb_round after = rb_core_sensor_read(sensor);
            slice.hertz = (rb_core_sensor_hertz(sensor, &before) + rb_core_sensor_hertz(sensor, &after)) / 2;
            slice.clean = rb_core_sensor_is_clean(sensor, &before) && rb_core_sensor_is_clean(sensor, &after);
            before = after;
        }
        slices[index] = slice;
    }
}

static void run_trial_in_child(void *self) {
    run_trial(self);
}

static void run_trial_with_tiles(member *self) {
    int error = rb_call_with_tiles(run_trial_in_child, self);
    if (error)
        self->team->error = error;
}

static bool is_whole_grains(size_t bytes) {
    return bytes > 0 && bytes % RB_CEILING_GRAIN == 0;
}

int rb_team_run(rb_team *team, const rb_trial *trial, rb_slice *slices) {
    if (trial->step == 0)
        return EINVAL;
    for (size_t index = 0; index < team->count && !trial->kernel->factors; index++) {
        size_t bytes = trial->working_sets[index];
        if (!is_whole_grains(trial->step) || !is_whole_grains(bytes) || bytes > team->touched)
            return EINVAL;
    }
    team->trial = trial;
    team->slices = slices;
    team->warm = 0;
    team->origin = 0;
    return on_every_member(team,
                           trial->kernel->width == RB_CEILING_TILE_BYTES ? run_trial_with_tiles : run_trial);
}
