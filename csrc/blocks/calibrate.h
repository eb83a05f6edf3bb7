/* Chooses and calibrates the runner's clock at start-up, and goes on checking it against known code. */
#ifndef ROOFBENCH_BLOCKS_CALIBRATE_H
#define ROOFBENCH_BLOCKS_CALIBRATE_H

#include "blocks/known_blocks.h"

/* Starts the runner, and chooses a clock that passes the known-answer check. */
rb_handshake rb_bench_open(rb_bench *bench, bool may_use_counter);

/* Ends the spell in which these findings were made. If known code read wrong in it, they lose their rounds.
 */
void rb_bench_end_spell(rb_bench *bench, rb_known_blocks *known, rb_findings **findings, size_t count);

#endif
