#include "ceilings/kernels.h"

#ifdef __x86_64__
#define TABLE rb_ceilings_avx2
#define WIDTH 32
#define VECTOR "ymm"
#define HALF "xmm"
#define VEX 1
#include "ceilings/x86_64/loops.h"
#endif
