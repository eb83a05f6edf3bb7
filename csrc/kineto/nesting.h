/* Which operator called which. Events come sorted by lane and start, and the longer first among equals. */
#ifndef ROOFBENCH_KINETO_NESTING_H
#define ROOFBENCH_KINETO_NESTING_H

#include "kineto/events.h"

enum { RB_NO_OPERATOR = -1 };

/* Finds the innermost operator that contains each event. An event may outlast it by `slack`, since starts and
 * durations are rounded apart. A parent precedes its children. */
void rb_find_parents(const rb_event *events, int64_t count, int64_t slack, int64_t *parents);

/* Marks every event that has a marked descendant. */
void rb_mark_ancestors(const int64_t *parents, int64_t count, const uint8_t *marks, uint8_t *ancestors);

/* Finds the outermost marked event among each event and its ancestors. */
void rb_find_outermost(const int64_t *parents, int64_t count, const uint8_t *marks, int64_t *outermost);

/* Finds the innermost marked event among each event's ancestors. */
void rb_find_innermost(const int64_t *parents, int64_t count, const uint8_t *marks, int64_t *innermost);

#endif
