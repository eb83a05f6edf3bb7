/* Takes samples of any layout to the kernels: in chunks for the threads, then in packed runs. */
#include "classify/kernels.h"
#include "platform/affinity.h"
#include "platform/caches.h"
#include "platform/pool.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Samples gathered at a time: two buffers that stay in L1. */
    GATHERED_RUN = 1024,
    /* Waking a thread costs about as much as this many samples. */
    SAMPLES_PER_THREAD = 3 << 13,
    /* A few microseconds, which is the longest that one thread then waits for another to finish. */
    SMALLEST_CHUNK = 1 << 12,
    /* A huge page of bounds. Threads that first touch the same page each clear a copy of it. */
    LARGEST_CHUNK = 1 << 21,
    /* Enough for the others to make up for a thread that shares its core. */
    CHUNKS_PER_THREAD = 16,
    /* With their inputs, this many samples overflow a CPU's share of any cache, whatever size it reports. */
    UNCACHED_SAMPLES = 1 << 20,
};

typedef struct {
    rb_roof roof;
    const rb_samples *samples;
    const rb_kernels *kernels;
    bool is_float;
    size_t item_size, count, chunk;
    int threads;
    rb_results results;
    bool bypass_cache;
    rb_summary *summaries; /* One for each worker, or NULL to classify. */
} batch;

/* True if a kernel can read the operand where it lies. */
static bool is_packed(const batch *work, rb_operand operand) {
    ptrdiff_t expected = (ptrdiff_t)work->item_size;
    for (int axis = work->samples->dimensions - 1; axis >= 0; axis--) {
        if (work->samples->shape[axis] > 1 && operand.strides[axis] != expected)
            return false;
        expected *= work->samples->shape[axis];
    }
    return operand.is_float == work->is_float && (uintptr_t)operand.data % work->item_size == 0;
}

static void copy_strided(char *to, bool to_float, const char *from, bool from_float, ptrdiff_t stride,
                         ptrdiff_t count) {
    if (to_float)
        for (ptrdiff_t at = 0; at < count; at++)
            memcpy(to + at * sizeof(float), from + at * stride, sizeof(float));
    else if (!from_float)
        for (ptrdiff_t at = 0; at < count; at++)
            memcpy(to + at * sizeof(double), from + at * stride, sizeof(double));
    else
        for (ptrdiff_t at = 0; at < count; at++) {
            float narrow;
            memcpy(&narrow, from + at * stride, sizeof narrow);
            ((double *)to)[at] = narrow;
        }
}

/* Packs `count` values, from row-major position `first` on, into `buffer`. */
static void gather(const batch *work, rb_operand operand, size_t first, size_t count, char *buffer) {
    const ptrdiff_t *shape = work->samples->shape;
    int last = work->samples->dimensions - 1;
    if (last < 0) {
        copy_strided(buffer, work->is_float, operand.data, operand.is_float, 0, 1);
        return;
    }
    ptrdiff_t index[RB_MAX_DIMENSIONS], offset = 0, left = (ptrdiff_t)count;
    for (int axis = last; axis >= 0; axis--) {
        index[axis] = (ptrdiff_t)first % shape[axis];
        first /= shape[axis];
        offset += index[axis] * operand.strides[axis];
    }
    while (left > 0) {
        ptrdiff_t row = shape[last] - index[last] < left ? shape[last] - index[last] : left;
        copy_strided(buffer, work->is_float, operand.data + offset, operand.is_float, operand.strides[last],
                     row);
        buffer += row * work->item_size;
        left -= row;
        index[last] += row;
        offset += row * operand.strides[last];
        for (int axis = last; axis > 0 && index[axis] == shape[axis]; axis--) {
            index[axis] = 0;
            index[axis - 1]++;
            offset += operand.strides[axis - 1] - shape[axis] * operand.strides[axis];
        }
    }
}

static void run_chunk(void *context, size_t chunk, int worker) {
    const batch *work = context;
    size_t first = chunk * work->chunk;
    size_t end = work->count - first < work->chunk ? work->count : first + work->chunk;
    rb_operand operands[2] = {work->samples->intensity, work->samples->achieved};
    bool packed[2] = {is_packed(work, operands[0]), is_packed(work, operands[1])};
    size_t longest_run = packed[0] && packed[1] ? work->chunk : GATHERED_RUN;

    for (; first < end; first += longest_run) {
        size_t count = end - first < longest_run ? end - first : longest_run;
        _Alignas(RB_CACHE_LINE) double buffers[2][GATHERED_RUN];
        const void *inputs[2] = {buffers[0], buffers[1]};
        for (int which = 0; which < 2; which++)
            if (packed[which])
                inputs[which] = operands[which].data + first * work->item_size;
            else
                gather(work, operands[which], first, count, (char *)buffers[which]);

        if (work->summaries)
            work->kernels->summarize[work->is_float](work->roof, inputs[0], inputs[1], count,
                                                     &work->summaries[worker]);
        else
            work->kernels->classify[work->is_float](work->roof, inputs[0], inputs[1], count,
                                                    rb_results_from(work->results, first, work->is_float),
                                                    work->bypass_cache);
    }
}

static batch plan(rb_roof roof, const rb_samples *samples, rb_batch_options options) {
    bool is_float = samples->intensity.is_float && samples->achieved.is_float;
    batch work = {.roof = roof,
                  .samples = samples,
                  .kernels = rb_kernels_for(options.isa),
                  .is_float = is_float,
                  .item_size = rb_item_size(is_float),
                  .count = 1,
                  .chunk = SMALLEST_CHUNK,
                  .threads = 1};
    for (int axis = 0; axis < samples->dimensions; axis++)
        work.count *= (size_t)samples->shape[axis];

    size_t useful =
        work.count / SAMPLES_PER_THREAD < RB_MAX_THREADS ? work.count / SAMPLES_PER_THREAD : RB_MAX_THREADS;
    if (useful > 1) {
        size_t allowed = (size_t)(options.threads > 0 ? options.threads : rb_allowed_cpus(NULL, 0));
        work.threads = (int)(allowed < useful ? allowed : useful);
    }
    size_t chunks = work.threads > 1 ? (size_t)work.threads * CHUNKS_PER_THREAD : 1;
    while (work.chunk < LARGEST_CHUNK && work.count / (2 * work.chunk) >= chunks)
        work.chunk *= 2;
    return work;
}

static void run(batch *work) {
    rb_parallel_for((work->count + work->chunk - 1) / work->chunk, work->threads, run_chunk, work);
}

static bool overflows_cache(const batch *work) {
    size_t bytes = work->count * (4 * work->item_size + 1);
    return work->count >= UNCACHED_SAMPLES ||
           (work->count >= SAMPLES_PER_THREAD && bytes > rb_fast_cache_bytes(work->threads));
}

void rb_classify(rb_roof roof, const rb_samples *samples, rb_results results, rb_batch_options options) {
    batch work = plan(roof, samples, options);
    uintptr_t addresses = (uintptr_t)results.bound | (uintptr_t)results.peak | (uintptr_t)results.efficiency;
    work.results = results;
    work.bypass_cache = addresses % RB_CACHE_LINE == 0 && overflows_cache(&work);
    run(&work);
}

void rb_clear_summary(rb_summary *summary) {
    memset(summary, 0, sizeof *summary);
    summary->lowest = INFINITY;
    summary->highest = -INFINITY;
}

static void add(rb_summary *total, const rb_summary *part) {
    for (int bound = 0; bound < RB_BOUND_COUNT; bound++)
        total->bounds[bound] += part->bounds[bound];
    for (int bin = 0; bin < RB_BIN_COUNT; bin++)
        total->bins[bin] += part->bins[bin];
    total->lowest = fmin(total->lowest, part->lowest);
    total->highest = fmax(total->highest, part->highest);
}

void rb_summarize(rb_roof roof, const rb_samples *samples, rb_summary *summary, rb_batch_options options) {
    batch work = plan(roof, samples, options);
    rb_clear_summary(summary);
    rb_summary *parts = work.threads > 1 ? malloc(work.threads * sizeof *parts) : NULL;
    if (!parts) {
        work.threads = 1;
        work.summaries = summary;
        run(&work);
        return;
    }
    for (int worker = 0; worker < work.threads; worker++)
        rb_clear_summary(&parts[worker]);
    work.summaries = parts;
    run(&work);
    for (int worker = 0; worker < work.threads; worker++)
        add(summary, &parts[worker]);
    free(parts);
}
