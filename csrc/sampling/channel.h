/* The pipes to the client, on standard input and output. Nothing waits for the client, which may be stopped.
 */
#ifndef ROOFBENCH_SAMPLING_CHANNEL_H
#define ROOFBENCH_SAMPLING_CHANNEL_H

#include <stdbool.h>
#include <stddef.h>

#include "sampling/protocol.h"

void rb_report(rb_report_kind kind, const void *fixed, size_t fixed_bytes, const void *more,
               size_t more_bytes);
void rb_report_notice(uint32_t space, uint32_t copy, rb_cause cause);
size_t rb_unsent_bytes(void);
void rb_flush_reports(void);

/* Reads what has arrived. Returns false once the client has gone. */
bool rb_read_requests(void);
/* Returns the body of the next whole request, which is valid until the next call, or NULL. */
const void *rb_next_request(rb_header *header);

#endif
