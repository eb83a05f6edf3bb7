/* Moves threads between copies and original code, so that the program never sees a copy's address. */
#include "sampling/channel.h"
#include "sampling/stops.h"
#include "sampling/x86_64/copies.h"

/* A patch with its trampolines, or a counter, is far shorter than this. */
enum { MAX_STEPS = 256 };
/* A signal's frame lies further below the stack pointer than this, and so does its handler. */
enum { SAME_DEPTH_BYTES = 256 };
enum { SHORT_JUMP = 0xeb };

static bool is_overwritten(const rb_copy *copy, uint64_t offset) {
    return rb_role_at(copy, offset) >= RB_OVERWRITTEN;
}

bool rb_step_clear_of(rb_thread *thread, const rb_copy *copy, uint64_t function) {
    rb_registers registers;
    if (!thread->is_stopped || !rb_get_registers(thread->id, &registers) ||
        !is_overwritten(copy, registers.rip - function))
        return true;
    if (!rb_is_plainly_stopped(thread))
        return false;
    uint64_t mask = rb_block_signals(thread);
    bool is_clear = false;
    for (int step = 0; step < MAX_STEPS && !is_clear; step++) {
        if (rb_advance(thread, PTRACE_SINGLESTEP) != RB_ARRIVED || !rb_get_registers(thread->id, &registers))
            break;
        is_clear = !is_overwritten(copy, registers.rip - function);
    }
    rb_restore_signals(thread, mask);
    return is_clear;
}

bool rb_has_frame_in(const rb_space *space, const rb_copy *copy, uint64_t function) {
    for (size_t index = 0; index < RB_REMEMBERED_FRAMES; index++)
        if (is_overwritten(copy, space->counting->frames[index].address - function))
            return true;
    return false;
}

void rb_forget_frames_at(rb_counting *counting, uint64_t stack_pointer) {
    for (size_t index = 0; index < RB_REMEMBERED_FRAMES; index++)
        if (counting->frames[index].stack_pointer - stack_pointer + SAME_DEPTH_BYTES <= 2 * SAME_DEPTH_BYTES)
            counting->frames[index] = (rb_signal_frame){0};
}

static void remember_frame(rb_space *space, const rb_registers *registers) {
    rb_counting *counting = rb_counting_of(space);
    rb_forget_frames_at(counting, registers->rsp);
    for (size_t tried = 0; tried < RB_REMEMBERED_FRAMES; tried++) {
        counting->next_frame = (counting->next_frame + 1) % RB_REMEMBERED_FRAMES;
        if (!counting->frames[counting->next_frame].address)
            break;
    }
    counting->frames[counting->next_frame] = (rb_signal_frame){registers->rip, registers->rsp};
}

void rb_leave_trampoline(const rb_thread *thread, const rb_installed *installed) {
    const rb_copy *copy = installed->copy;
    rb_registers registers;
    if (!thread->is_stopped || !rb_get_registers(thread->id, &registers) ||
        rb_role_at(copy, registers.rip - installed->function) != RB_TRAMPOLINE)
        return;
    int64_t trampoline = (int64_t)(registers.rip - installed->function);
    for (int64_t site = 0; site + 1 < copy->sizes.function_bytes; site++) {
        bool is_patch = copy->roles[site] == RB_IN_USE && copy->roles[site + 1] == RB_OVERWRITTEN;
        if (is_patch && copy->patched[site] == SHORT_JUMP &&
            site + 2 + (int8_t)copy->patched[site + 1] == trampoline) {
            registers.rip = installed->function + (uint64_t)site;
            rb_set_registers(thread->id, &registers);
        }
    }
}

static bool can_leave_at(rb_location location) {
    const rb_installed *installed = location.installed;
    return location.landmark->is_verbatim &&
           !(installed->is_patched &&
             is_overwritten(installed->copy, location.original - installed->function));
}

static void leave(const rb_thread *thread, rb_registers *registers, rb_location location) {
    rb_close_probe(thread, registers, location);
    registers->rip = location.original;
    registers->rsp += location.landmark->stack_shift;
    rb_set_registers(thread->id, registers);
}

/* The instruction that faulted runs again in the original, which is restored for that.
 * If the space cannot be stopped for that, the thread stays, and faults again. */
static void leave_after_fault(rb_thread *thread, rb_registers *registers, rb_location location) {
    rb_space *space = thread->space;
    if (location.installed->is_patched) {
        if (!rb_stop_space(space))
            return;
        rb_restore_function(space, location.installed);
        location.installed->has_faulted = true;
        rb_report_notice(space->number, location.installed->copy->number, RB_FAULTED);
    }
    if (rb_has_foreign_gs(thread, registers))
        rb_refuse_space(space, RB_USES_GS);
    leave(thread, registers, location);
}

void rb_evict(rb_thread *thread) {
    rb_registers registers;
    uint64_t mask = 0;
    int steps = 0;
    while (steps < MAX_STEPS && rb_get_registers(thread->id, &registers)) {
        rb_location location = rb_locate(thread->space, registers.rip);
        if (!location.landmark) {
            if (location.installed)
                rb_leave_trampoline(thread, location.installed);
            break;
        }
        if (can_leave_at(location)) {
            leave(thread, &registers, location);
            break;
        }
        if (!steps++)
            mask = rb_block_signals(thread);
        rb_advance_result result = rb_advance(thread, PTRACE_SINGLESTEP);
        if (result == RB_THREAD_LOST)
            return;
        if (result == RB_MET_FAULT)
            leave_after_fault(thread, &registers, location);
    }
    if (steps)
        rb_restore_signals(thread, mask);
}

static bool is_fault(const siginfo_t *info) {
    int signal = info->si_signo;
    return info->si_code > 0 &&
           (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE);
}

int rb_prepare_for_signal(rb_thread *thread, int signal) {
    rb_registers registers;
    siginfo_t info;
    if (!rb_get_registers(thread->id, &registers) || rb_is_in_system_call(&registers, -1) ||
        ptrace(PTRACE_GETSIGINFO, thread->id, 0, &info) != 0)
        return signal;
    rb_location location = rb_locate(thread->space, registers.rip);
    if (location.landmark && is_fault(&info)) {
        if (!can_leave_at(location)) {
            leave_after_fault(thread, &registers, location);
            return 0;
        }
        if (info.si_addr == (void *)registers.rip)
            info.si_addr = (void *)location.original;
    }
    if (location.installed) {
        rb_evict(thread);
        ptrace(PTRACE_SETSIGINFO, thread->id, 0, &info);
        rb_get_registers(thread->id, &registers);
    }
    remember_frame(thread->space, &registers);
    return signal;
}
