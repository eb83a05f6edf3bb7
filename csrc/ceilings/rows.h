/* The rows of a table of kernels, for the files that define one. They must define WIDTH, a vector's bytes. */
#ifndef ROOFBENCH_CEILINGS_ROWS_H
#define ROOFBENCH_CEILINGS_ROWS_H

#include "ceilings/kernels.h"

/* `operations` are those of one instruction. */
#define RB_ARITHMETIC_ROW(name, run, width, factors, operations, extension)                                  \
    {name, run, width, factors, RB_CEILING_CHAINS * RB_CEILING_REPEATS * (operations), 0, extension}

/* A kernel that runs `adds` additions beside every `fmas` FMAs. */
#define RB_MIXED_ROW(precision, run, width, factors, lanes, fmas, adds)                                      \
    {precision "_" #fmas "fma_" #adds "add",                                                                 \
     run##_##fmas##_##adds,                                                                                  \
     width,                                                                                                  \
     factors,                                                                                                \
     RB_CEILING_MIXED_CHAINS / fmas * (2 * fmas + adds) * RB_CEILING_REPEATS * (lanes),                      \
     0,                                                                                                      \
     RB_NO_EXTENSION}

/* FMAs alone, and in the ratios in which cores have FMA units and separate adders. */
#define RB_FUSED_ROWS(precision, run, width, factors, lanes)                                                 \
    RB_ARITHMETIC_ROW(precision "_fma", run, width, factors, 2 * (lanes), RB_NO_EXTENSION),                  \
        RB_MIXED_ROW(precision, run, width, factors, lanes, 1, 1),                                           \
        RB_MIXED_ROW(precision, run, width, factors, lanes, 2, 1)

#define RB_MEMORY_ROW(name, run, accesses, loaded_share)                                                     \
    {name, run, WIDTH, RB_NO_FACTORS, accesses, loaded_share, RB_NO_EXTENSION}
#define RB_STREAM_ROW(name, loads, stores)                                                                   \
    RB_MEMORY_ROW(#name, name, (loads) + (stores), (double)(loads) / ((loads) + (stores)))

/* A port kernel only loads and stores, at fixed places in the first grain, so nothing but the core's ports
 * limits it. `each` is applied to the ratios of loads to stores in which cores have those ports. */
#define RB_FOR_PORT_RATIOS(each) each(3, 0) each(1, 1) each(2, 1) each(3, 1) each(3, 2)
#define RB_PORT_ROW(loads, stores) RB_NAMED_PORT_ROW(ports_##loads##_##stores, loads, stores),
/* `loaded` and `stored` are the vectors that one group moves. */
#define RB_NAMED_PORT_ROW(name, loaded, stored)                                                              \
    RB_MEMORY_ROW(#name, name, (double)RB_CEILING_PORT_GROUPS *(loaded + stored) * WIDTH / RB_CEILING_GRAIN, \
                  (double)loaded / (loaded + stored))

/* Every instruction set has the same memory kernels. */
#define RB_MEMORY_ROWS                                                                                       \
    RB_FOR_PORT_RATIOS(RB_PORT_ROW)                                                                          \
    RB_STREAM_ROW(load, 1, 0), RB_STREAM_ROW(load_4_streams, 1, 0), RB_STREAM_ROW(copy, 0.5, 0.5),           \
        RB_STREAM_ROW(accumulate, 1, 0.5), RB_STREAM_ROW(update, 1, 1),                                      \
        RB_STREAM_ROW(update_4_streams, 1, 1), RB_STREAM_ROW(streaming_store, 0, 1),                         \
        RB_STREAM_ROW(streaming_copy, 0.5, 0.5)

#endif
