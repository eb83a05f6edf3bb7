/* The loops that reach a core's peak arithmetic rate and a memory level's peak bandwidth.
 * They are assembly, so that no compiler or build type can change what is counted. */
#ifndef ROOFBENCH_CEILINGS_KERNELS_H
#define ROOFBENCH_CEILINGS_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#include "platform/isa.h"

#ifdef __aarch64__
enum { RB_CEILING_REGISTERS = 32, RB_CEILING_MIXED_CHAINS = 24 };
#else
enum { RB_CEILING_REGISTERS = 16, RB_CEILING_MIXED_CHAINS = 12 };
#endif

enum {
    /* There are more independent chains than any core's latency times its pipes. A kernel that adds beside
     * its FMAs has RB_CEILING_MIXED_CHAINS of them, and its sums go to the next two registers. */
    RB_CEILING_CHAINS = RB_CEILING_REGISTERS - 2,
    RB_CEILING_TILE_CHAINS = 6,
    RB_CEILING_TILE_BYTES = 16 * 64,
    RB_CEILING_REPEATS = 4,      /* operations on each chain in one pass */
    RB_CEILING_GRAIN = 2048,     /* a memory kernel's `bytes` is a positive multiple of this */
    RB_CEILING_PORT_GROUPS = 24, /* the groups of loads and stores that a port kernel runs for each grain */
    RB_CEILING_MOST_KERNELS = 128,
};

/* The vector registers as a kernel finds and leaves them. The last two are constant operands. */
typedef union {
    _Alignas(64) double fp64[RB_CEILING_REGISTERS][8];
    float fp32[RB_CEILING_REGISTERS][16];
    uint64_t words[RB_CEILING_REGISTERS][8];
} rb_ceiling_registers;

/* `passes` is at least 1. `data` is aligned to 64 bytes; an arithmetic kernel ignores it and `bytes`. */
typedef void rb_ceiling_loop(rb_ceiling_registers *registers, void *data, size_t bytes, size_t passes);

/* The numbers that a kernel multiplies. A memory kernel has none. */
typedef enum { RB_NO_FACTORS, RB_FP64, RB_FP32, RB_FP16, RB_BF16, RB_INT8 } rb_factors;

typedef struct {
    const char *name;
    rb_ceiling_loop *run;
    /* The bytes of an operand: a number, a vector or a tile. With the name, it identifies the kernel. */
    int width;
    rb_factors factors;
    /* The operations of one pass, or the bytes that one pass loads and stores for each byte of `data`. */
    double work;
    double loaded_share; /* of those bytes */
    rb_extension extension;
} rb_ceiling_kernel;

/* Lists the kernels of every width up to `isa` that this process can run, and returns how many there are.
 * Unsupported hosts have none. */
size_t rb_ceiling_kernels(rb_isa isa, const rb_ceiling_kernel *kernels[RB_CEILING_MOST_KERNELS]);

/* An entry with no name ends each table. */
extern const rb_ceiling_kernel rb_ceilings_sse2[], rb_ceilings_avx2[], rb_ceilings_avx512[],
    rb_ceilings_amx[], rb_ceilings_neon[];

#endif
