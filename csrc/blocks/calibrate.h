/* Start-up: chooses the runner's clock, and calibrates it. */
#ifndef ROOFBENCH_BLOCKS_CALIBRATE_H
#define ROOFBENCH_BLOCKS_CALIBRATE_H

#include "blocks/measure.h"

/* Starts the runner, and chooses a clock that passes the known-answer check. */
rb_handshake rb_bench_open(rb_bench *bench, bool may_use_counter);

#endif
