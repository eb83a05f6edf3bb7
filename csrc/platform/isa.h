/* Which vector instructions this process may use. Nothing is cached. */
#ifndef ROOFBENCH_PLATFORM_ISA_H
#define ROOFBENCH_PLATFORM_ISA_H

#include <stdbool.h>

/* In order of vector width, which is the order that a cap follows. */
typedef enum { RB_ISA_SCALAR, RB_ISA_NEON, RB_ISA_AVX2, RB_ISA_AVX512, RB_ISA_COUNT } rb_isa;

const char *rb_isa_name(rb_isa isa);

/* True if the CPU has the instructions and the system saves their registers. AVX2 includes FMA and
 * POPCNT; AVX-512 adds the F, DQ, BW and VL groups. */
bool rb_isa_supported(rb_isa isa);

/* The widest supported set that ROOFBENCH_ISA allows; false if that variable names no set.
 * It reads the environment, so it must not race with setenv. */
bool rb_isa_select(rb_isa *selected);

/* Arithmetic on narrow numbers, which only some processors of an instruction set have. */
typedef enum {
    RB_NO_EXTENSION,
    RB_AVX_VNNI,
    RB_AVX512_VNNI,
    RB_AVX512_BF16,
    RB_AVX512_FP16,
    RB_AMX_BF16,
    RB_AMX_FP16,
    RB_AMX_INT8,
    RB_NEON_FP16,
    RB_NEON_BF16,
    RB_NEON_DOT,
    RB_NEON_I8MM,
} rb_extension;

/* True if the CPU has the instructions and `isa`, a supported set, allows them. AMX goes with AVX-512, and
 * also needs the system's permission. No cap removes those of NEON. */
bool rb_extension_supported(rb_extension extension, rb_isa isa);

#endif
