#include "ceilings/kernels.h"

#ifdef __x86_64__
#define TABLE rb_ceilings_sse2
#define WIDTH 16
#define VECTOR "xmm"
#define VEX 0
#include "ceilings/x86_64/loops.h"
#endif
