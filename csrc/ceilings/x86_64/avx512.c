#include "ceilings/kernels.h"

#ifdef __x86_64__
#define TABLE rb_ceilings_avx512
#define WIDTH 64
#define VECTOR "zmm"
#define HALF "ymm"
#define VEX 1
#include "ceilings/x86_64/loops.h"
#endif
