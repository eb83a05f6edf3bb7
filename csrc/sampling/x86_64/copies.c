/* The copies that the client has defined, and the record of where they are installed. */
#include "sampling/x86_64/copies.h"

#include "sampling/channel.h"
#include "sampling/memory.h"

static rb_copy **copies;
static size_t copy_count, counters_in_use;

void rb_define_copy(const rb_definition *definition, size_t bytes) {
    const rb_definition *kept = rb_duplicate(definition, bytes);
    rb_copy *copy = rb_zeroed(sizeof *copy);
    copy->sizes = *kept;
    copy->number = (uint32_t)copy_count;
    copy->landmarks = (const rb_landmark *)(kept + 1);
    copy->probes = (const rb_probe *)(copy->landmarks + kept->landmark_count);
    copy->copy_fixups = (const uint32_t *)(copy->probes + kept->probe_count);
    copy->patch_fixups = copy->copy_fixups + kept->copy_fixup_count;
    copy->code = (const uint8_t *)(copy->patch_fixups + kept->patch_fixup_count);
    copy->original = copy->code + kept->copy_bytes;
    copy->patched = copy->original + kept->function_bytes;
    copy->roles = copy->patched + kept->function_bytes;
    *RB_APPEND(copies, copy_count) = copy;
    if (kept->counters_end > counters_in_use)
        counters_in_use = kept->counters_end;
}

const rb_copy *rb_copy_numbered(uint32_t number) {
    return number < copy_count ? copies[number] : NULL;
}

size_t rb_counters_in_use(void) {
    return counters_in_use;
}

rb_counting *rb_counting_of(rb_space *space) {
    if (!space->counting)
        space->counting = rb_zeroed(sizeof *space->counting);
    return space->counting;
}

void rb_inherit_counting(rb_space *child, const rb_space *parent) {
    if (!parent->counting)
        return;
    rb_counting *own = child->counting = rb_duplicate(parent->counting, sizeof *own);
    own->installed = rb_duplicate(own->installed, own->installed_count * sizeof *own->installed);
    own->arenas = rb_duplicate(own->arenas, own->arena_count * sizeof *own->arenas);
    own->orders = rb_duplicate(own->orders, own->order_count * sizeof *own->orders);
}

void rb_free_counting(rb_space *space) {
    if (!space->counting)
        return;
    free(space->counting->installed);
    free(space->counting->arenas);
    free(space->counting->orders);
    free(space->counting);
}

void rb_refuse_space(rb_space *space, rb_cause cause) {
    if (!rb_counting_of(space)->is_refused)
        rb_report_notice(space->number, 0, cause);
    space->counting->is_refused = true;
}

bool rb_holds_only_copies(const rb_space *space, rb_range range) {
    uint64_t covered = 0; /* The kernel lists neighbouring arenas as one mapping. */
    for (size_t index = 0; space->counting && index < space->counting->arena_count; index++) {
        rb_range arena = space->counting->arenas[index].range;
        covered += arena.start >= range.start && arena.end <= range.end ? arena.end - arena.start : 0;
    }
    return covered == range.end - range.start;
}

static const rb_landmark *landmark_at(const rb_copy *copy, uint64_t offset) {
    size_t low = 0, high = copy->sizes.landmark_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (copy->landmarks[middle].copy_offset <= offset)
            low = middle;
        else
            high = middle;
    }
    return &copy->landmarks[low];
}

rb_location rb_locate(const rb_space *space, uint64_t address) {
    for (size_t index = 0; space->counting && index < space->counting->installed_count; index++) {
        rb_installed *installed = &space->counting->installed[index];
        uint64_t offset = address - installed->address;
        if (offset < installed->copy->sizes.copy_bytes) {
            const rb_landmark *landmark = landmark_at(installed->copy, offset);
            uint64_t original = installed->function + (uint64_t)(int64_t)landmark->original_offset;
            original += landmark->is_verbatim ? offset - landmark->copy_offset : 0;
            return (rb_location){installed, landmark, original};
        }
        if (installed->is_patched && address - installed->function < installed->copy->sizes.function_bytes)
            return (rb_location){installed, NULL, address};
    }
    return (rb_location){NULL, NULL, address};
}

rb_role rb_role_at(const rb_copy *copy, uint64_t offset) {
    return offset < copy->sizes.function_bytes ? copy->roles[offset] : RB_BYPASSED;
}

bool rb_translate_sample(const rb_space *space, rb_program_sample *sample) {
    if (!space->counting)
        return true;
    rb_forget_frames_at(space->counting, sample->registers[RB_SAMPLED_STACK_POINTER]);
    rb_location location = rb_locate(space, sample->address);
    if (!location.installed)
        return true;
    rb_role role = rb_role_at(location.installed->copy, location.original - location.installed->function);
    sample->address = location.original;
    sample->is_counted = location.landmark || role == RB_IN_USE || role == RB_TRAMPOLINE;
    return location.landmark ? location.landmark->is_verbatim : role != RB_TRAMPOLINE;
}
