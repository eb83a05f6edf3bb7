/* Patches functions to lead to their copies, and restores them. Both happen while the space is stopped. */
#include "sampling/channel.h"
#include "sampling/memory.h"
#include "sampling/sampler.h"
#include "sampling/stops.h"
#include "sampling/x86_64/copies.h"

enum { MAX_ATTEMPTS = 8 };

/* Returns the code with `shift` added at each fixup, or NULL if a distance no longer fits. */
static uint8_t *fixed_up(const uint8_t *code, size_t size, const uint32_t *fixups, size_t count,
                         int64_t shift) {
    uint8_t *result = rb_duplicate(code, size);
    for (size_t index = 0; index < count; index++) {
        int32_t distance;
        memcpy(&distance, code + fixups[index], sizeof distance);
        if (__builtin_add_overflow(distance, shift, &distance)) {
            free(result);
            return NULL;
        }
        memcpy(result + fixups[index], &distance, sizeof distance);
    }
    return result;
}

static uint8_t *patched_function(const rb_installed *installed) {
    const rb_copy *copy = installed->copy;
    return fixed_up(copy->patched, copy->sizes.function_bytes, copy->patch_fixups,
                    copy->sizes.patch_fixup_count, (int64_t)(installed->address - installed->function));
}

static bool holds(const rb_space *space, uint64_t address, const uint8_t *expected, size_t size) {
    uint8_t *found = rb_resized(NULL, size);
    bool is_same =
        expected && rb_read_memory(space, address, found, size) && memcmp(found, expected, size) == 0;
    free(found);
    return is_same;
}

/* The program may have unloaded the function's library since it was patched. */
static bool is_still_patched(const rb_space *space, const rb_installed *installed) {
    uint8_t *patched = patched_function(installed);
    bool result = holds(space, installed->function, patched, installed->copy->sizes.function_bytes);
    free(patched);
    return result;
}

void rb_restore_function(const rb_space *space, rb_installed *installed) {
    if (installed->is_patched && is_still_patched(space, installed)) {
        RB_FOR_THREADS_IN(thread, space) {
            rb_leave_trampoline(thread, installed);
        }
        const rb_copy *copy = installed->copy;
        rb_write_memory(space, installed->function, copy->original, copy->sizes.function_bytes);
    }
    installed->is_patched = false;
}

static rb_installed *write_copy(rb_thread *helper, const rb_copy *copy, uint64_t function) {
    rb_space *space = helper->space;
    uint64_t address = rb_allocate_copy(helper, copy, function);
    uint8_t *code = address ? fixed_up(copy->code, copy->sizes.copy_bytes, copy->copy_fixups,
                                       copy->sizes.copy_fixup_count, (int64_t)(function - address))
                            : NULL;
    bool is_written = code && rb_write_memory(space, address, code, copy->sizes.copy_bytes);
    free(code);
    if (!is_written) {
        if (!space->counting->is_refused)
            rb_report_notice(space->number, copy->number, RB_NO_ROOM_NEARBY);
        return NULL;
    }
    rb_installed *installed = RB_APPEND(space->counting->installed, space->counting->installed_count);
    *installed = (rb_installed){.copy = copy, .function = function, .address = address};
    return installed;
}

static rb_installed *find_installed(const rb_counting *counting, const rb_copy *copy, uint64_t function) {
    for (size_t index = 0; index < counting->installed_count; index++)
        if (counting->installed[index].copy == copy && counting->installed[index].function == function)
            return &counting->installed[index];
    return NULL;
}

/* Stepping a thread clear of one function can take it into another, which must then be sound already.
 * Returns false if the order should be tried again. */
static bool install(rb_thread *helper, const rb_copy *copy, uint64_t function) {
    rb_space *space = helper->space;
    rb_installed *installed = find_installed(space->counting, copy, function);
    if (installed && (installed->has_faulted || is_still_patched(space, installed)))
        return true;
    if (!holds(space, function, copy->original, copy->sizes.function_bytes)) {
        rb_report_notice(space->number, copy->number, RB_CODE_DIFFERS);
        return true;
    }
    if (!installed && !(installed = write_copy(helper, copy, function)))
        return true;
    installed->is_patched = false;
    RB_FOR_THREADS_IN(thread, space) {
        rb_give_slot(thread);
        if (!rb_step_clear_of(thread, copy, function))
            return false;
    }
    if (rb_has_frame_in(space, copy, function))
        return false;
    uint8_t *patched = patched_function(installed);
    installed->is_patched = patched && rb_write_memory(space, function, patched, copy->sizes.function_bytes);
    free(patched);
    return true;
}

/* Returns a thread that can make system calls for us, or NULL. */
static rb_thread *prepare(rb_space *space) {
    rb_thread *helper = NULL;
    if (!rb_stop_space(space))
        return NULL;
    RB_FOR_THREADS_IN(thread, space) {
        rb_registers registers;
        /* Samples from before the patch must not be taken for counted ones. */
        rb_drain_samples(thread, true);
        if (!thread->is_stopped || !rb_get_registers(thread->id, &registers))
            continue;
        if (rb_has_foreign_gs(thread, &registers))
            rb_refuse_space(space, RB_USES_GS);
        rb_forget_frames_at(space->counting, registers.rsp);
        helper = !helper && rb_can_inject(thread) ? thread : helper;
    }
    return helper;
}

void rb_order_copy(rb_space *space, const rb_order *order) {
    rb_counting *counting = rb_counting_of(space);
    if (!counting->is_refused && rb_copy_numbered(order->copy))
        *RB_APPEND(counting->orders, counting->order_count) = *order;
}

bool rb_carry_out_orders(rb_space *space) {
    rb_counting *counting = space->counting;
    if (!counting || !counting->order_count)
        return true;
    rb_thread *helper = prepare(space);
    size_t left = 0;
    for (size_t index = 0; index < counting->order_count && !counting->is_refused; index++) {
        rb_order order = counting->orders[index];
        if (!helper || !install(helper, rb_copy_numbered(order.copy), order.address))
            counting->orders[left++] = order;
    }
    /* The client orders a copy again if its function's samples stay uncounted. */
    counting->attempts = left ? (counting->attempts + 1) % MAX_ATTEMPTS : 0;
    counting->order_count = counting->attempts ? left : 0;
    return !counting->order_count;
}

void rb_withdraw_copies(rb_space *space) {
    if (!space->counting || !space->counting->installed_count || !rb_stop_space(space))
        return;
    for (size_t index = 0; index < space->counting->installed_count; index++)
        rb_restore_function(space, &space->counting->installed[index]);
    RB_FOR_THREADS_IN(thread, space) {
        if (rb_is_plainly_stopped(thread))
            rb_evict(thread);
    }
}
