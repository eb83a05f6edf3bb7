/* Checks the generated code on blocks whose timings are known. */
#ifndef ROOFBENCH_BLOCKS_AARCH64_KNOWN_BLOCKS_H
#define ROOFBENCH_BLOCKS_AARCH64_KNOWN_BLOCKS_H

#include "blocks/measure.h"

/* Times the blocks on a calibrated bench, and puts their errors in the handshake. */
void rb_bench_check_blocks(rb_bench *bench, rb_handshake *handshake);

#endif
