/* The loops that reach a core's peak arithmetic rate and a memory level's peak bandwidth.
 * They are assembly, so that no compiler or build type can change what is counted. */
#ifndef ROOFBENCH_CEILINGS_KERNELS_H
#define ROOFBENCH_CEILINGS_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#include "platform/isa.h"

#ifdef __aarch64__
enum { RB_CEILING_REGISTERS = 32 };
#else
enum { RB_CEILING_REGISTERS = 16 };
#endif

enum {
    /* There are more independent chains than any core's latency times its pipes. */
    RB_CEILING_CHAINS = RB_CEILING_REGISTERS - 2,
    RB_CEILING_REPEATS = 4,  /* operations on each chain in one pass */
    RB_CEILING_GRAIN = 2048, /* a memory kernel's `bytes` is a positive multiple of this */
};

/* The vector registers as a kernel finds and leaves them. The last two are constant operands. */
typedef union {
    _Alignas(64) double fp64[RB_CEILING_REGISTERS][8];
    float fp32[RB_CEILING_REGISTERS][16];
    uint64_t words[RB_CEILING_REGISTERS][8];
} rb_ceiling_registers;

/* `passes` is at least 1. `data` is aligned to 64 bytes; an arithmetic kernel ignores it and `bytes`. */
typedef void rb_ceiling_loop(rb_ceiling_registers *registers, void *data, size_t bytes, size_t passes);

typedef struct {
    const char *name;
    rb_ceiling_loop *run;
    int element_bytes; /* of an arithmetic kernel's numbers; 0 for a memory kernel */
    /* The FLOPs of one pass, or the bytes that one pass loads and stores for each byte of `data`. */
    double work;
} rb_ceiling_kernel;

/* Returns the kernels for `isa`. An entry with no name ends the list, which is empty on unsupported hosts. */
const rb_ceiling_kernel *rb_ceiling_kernels(rb_isa isa);

extern const rb_ceiling_kernel rb_ceilings_sse2[], rb_ceilings_avx2[], rb_ceilings_avx512[],
    rb_ceilings_neon[];

#endif
