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

#endif
