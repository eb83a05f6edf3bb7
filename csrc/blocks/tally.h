/* The stopping rule: adds up a block's visits, and decides what the next should be or that there need be
 * none. Nothing here runs or times anything. */
#ifndef ROOFBENCH_BLOCKS_TALLY_H
#define ROOFBENCH_BLOCKS_TALLY_H

#include "blocks/lulls.h"

enum { RB_FEW_ROUNDS = 2 * RB_MAX_ROUNDS };

typedef struct {
    size_t count;
    double cycles[RB_FEW_ROUNDS];
} rb_few_rounds;

typedef struct {
    const rb_request *request;
    rb_estimate estimate; /* the latest, once there are a few rounds */
    double sampling_seconds, shared_seconds;
    rb_drop_cause drop_cause;

    /* The next visit. */
    uint32_t wanted_rounds;
    bool is_gated;

    rb_lulls lulls;
    rb_few_rounds rough_rounds;

    /* Rounds from any moment, for as long as they might show the block to run at its chain's latency. */
    bool may_be_its_chain;
    rb_few_rounds chain_rounds;

    /* The clean rounds, all with these copies and from this kind of core. */
    uint32_t counted_copies;
    double multiply_latency, resolution, block_error, loop_error;
    size_t visit_count, round_count, sizes[RB_MAX_VISITS];
    double rounds[RB_MAX_VISITS * RB_MAX_ROUNDS];
} rb_tally;

void rb_tally_open(rb_tally *tally, const rb_request *request);

/* Takes a visit. `may_wait` is false on a core that seems always to be shared. */
rb_verdict rb_tally_take(rb_tally *tally, const rb_report *report, const rb_findings *findings,
                         bool may_wait);

/* Each round has a loop at another address. The figure is their mean, but a function has only one. */
bool rb_tally_varies_with_placement(rb_tally *tally);

#endif
