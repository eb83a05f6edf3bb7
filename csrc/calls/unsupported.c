/* Lets the bindings link where there is no timing code. */
#include <stdlib.h>

#include "calls/calls.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

rb_callee rb_native_callee(rb_native_call *call, bool overlaps) {
    abort();
}
int rb_current_cpu(void) {
    abort();
}
bool rb_meter_open(rb_meter *meter) {
    abort();
}
bool rb_try_calls(const rb_callee *callee, uint64_t count, rb_usage *usage) {
    abort();
}
bool rb_visit_short_calls(rb_meter *meter, const rb_callee *callee, uint64_t count, bool gated,
                          double patience, rb_call_visit *visit) {
    abort();
}
bool rb_visit_long_calls(rb_meter *meter, const rb_callee *callee, uint64_t count, double watch,
                         rb_call_visit *visit) {
    abort();
}
void rb_read_lines(const void *start, size_t size) {
    abort();
}
void rb_flush_lines(const void *start, size_t size) {
    abort();
}
