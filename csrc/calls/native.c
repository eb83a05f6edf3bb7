#include "calls/loops.h"

static bool loop_in_turn(void *call, uint64_t count, bool idle) {
    (idle ? rb_call_nothing : rb_call_in_turn)(call, count);
    return true;
}

static bool loop_overlapped(void *call, uint64_t count, bool idle) {
    if (!idle)
        rb_call_overlapped(call, count);
    return true;
}

rb_callee rb_native_callee(rb_native_call *call, bool overlaps) {
    return (rb_callee){
        .loop = overlaps ? loop_overlapped : loop_in_turn, .context = call, .overlaps = overlaps};
}
