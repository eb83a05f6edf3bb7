/* Follows the program through its threads' stops and ends. */
#ifndef ROOFBENCH_SAMPLING_EVENTS_H
#define ROOFBENCH_SAMPLING_EVENTS_H

#include "sampling/program.h"

/* Returns an errno, or 0. */
int rb_attach_to(const rb_attach *settings);
/* Handles what has happened, without waiting. Returns true if there may be more. */
bool rb_handle_events(void);
void rb_pause_space(rb_space *space);
void rb_release_space(rb_space *space);
/* Ends sampling and counting. Each thread is let go at its next stop. */
void rb_begin_detaching(void);

#endif
