#include "kineto/nesting.h"

#include <string.h>

static bool contains(const rb_event *outer, const rb_event *inner, int64_t slack) {
    int64_t end = outer->start + outer->duration, inner_end = inner->start + inner->duration;
    return outer->lane == inner->lane &&
           (inner_end <= end || (inner->start < end && inner_end - slack <= end));
}

void rb_find_parents(const rb_event *events, int64_t count, int64_t slack, int64_t *parents) {
    int64_t open = RB_NO_OPERATOR;
    for (int64_t at = 0; at < count; at++) {
        while (open != RB_NO_OPERATOR && !contains(&events[open], &events[at], slack))
            open = parents[open];
        parents[at] = open;
        if (events[at].kind == RB_EVENT_OPERATOR)
            open = at;
    }
}

void rb_mark_ancestors(const int64_t *parents, int64_t count, const uint8_t *marks, uint8_t *ancestors) {
    memset(ancestors, 0, (size_t)count);
    for (int64_t at = count - 1; at >= 0; at--)
        if (parents[at] != RB_NO_OPERATOR)
            ancestors[parents[at]] |= marks[at] | ancestors[at];
}

void rb_find_outermost(const int64_t *parents, int64_t count, const uint8_t *marks, int64_t *outermost) {
    for (int64_t at = 0; at < count; at++) {
        int64_t outer = parents[at] == RB_NO_OPERATOR ? RB_NO_OPERATOR : outermost[parents[at]];
        outermost[at] = outer == RB_NO_OPERATOR && marks[at] ? at : outer;
    }
}

void rb_find_innermost(const int64_t *parents, int64_t count, const uint8_t *marks, int64_t *innermost) {
    for (int64_t at = 0; at < count; at++) {
        int64_t parent = parents[at];
        innermost[at] = parent == RB_NO_OPERATOR || marks[parent] ? parent : innermost[parent];
    }
}
