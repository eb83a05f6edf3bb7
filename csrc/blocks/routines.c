#include "blocks/routines.h"

rb_layout rb_emit_trial(rb_writer *writer, const rb_task *task, uint32_t copies, bool traced) {
    rb_layout layout = {.traced = traced};
    uint64_t run = rb_arch_emit_run(writer, task, copies, 0, false, &layout);
    layout.entry = rb_arch_emit_prologue(writer, task, run);
    rb_arch_emit_epilogue(writer);
    return layout;
}

rb_layout rb_emit_timed(rb_writer *writer, const rb_task *task, const rb_timed_shape *shape) {
    rb_layout layout = {0};
    uint64_t run = rb_arch_emit_run(writer, task, shape->copies, shape->restored_lines,
                                    task->request.method.loop, &layout);
    layout.entry = rb_arch_emit_prologue(writer, task, run);
    rb_arch_emit_timed_repeats(writer, shape, run);
    rb_arch_emit_epilogue(writer);
    return layout;
}
