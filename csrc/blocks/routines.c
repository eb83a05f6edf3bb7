#include "blocks/routines.h"

rb_layout rb_emit_trial(rb_writer *writer, const rb_task *task, const rb_shape *shape, rb_trial_kind kind) {
    rb_layout layout = {.traced = kind == RB_TRIAL_ADDRESSES, .records_branch = kind == RB_TRIAL_BRANCH};
    uint64_t run = rb_arch_emit_run(writer, task, shape, &layout);
    layout.entry = rb_arch_emit_prologue(writer, task, run);
    rb_arch_emit_epilogue(writer);
    return layout;
}

rb_layout rb_emit_timed(rb_writer *writer, const rb_task *task, const rb_shape *shape) {
    rb_layout layout = {0};
    uint64_t run = rb_arch_emit_run(writer, task, shape, &layout);
    layout.entry = rb_arch_emit_prologue(writer, task, run);
    rb_arch_emit_timed_repeats(writer, shape, run);
    rb_arch_emit_epilogue(writer);
    return layout;
}
