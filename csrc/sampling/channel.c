#include "sampling/channel.h"

#include <errno.h>
#include <unistd.h>

#include "sampling/memory.h"

enum { READ_BYTES = 1 << 18 };

typedef struct {
    uint8_t *data;
    size_t start, end, capacity;
} queue;

static queue reports, requests;

static uint8_t *room_for(queue *bytes, size_t size) {
    if (bytes->end + size > bytes->capacity && bytes->start) {
        memmove(bytes->data, bytes->data + bytes->start, bytes->end - bytes->start);
        bytes->end -= bytes->start;
        bytes->start = 0;
    }
    if (bytes->end + size > bytes->capacity) {
        bytes->capacity = 2 * (bytes->end + size);
        bytes->data = rb_resized(bytes->data, bytes->capacity);
    }
    return bytes->data + bytes->end;
}

static void append(const void *data, size_t size) {
    if (size)
        memcpy(room_for(&reports, size), data, size);
    reports.end += size;
}

void rb_report(rb_report_kind kind, const void *fixed, size_t fixed_bytes, const void *more,
               size_t more_bytes) {
    append(&(rb_header){kind, (uint32_t)(fixed_bytes + more_bytes)}, sizeof(rb_header));
    append(fixed, fixed_bytes);
    append(more, more_bytes);
}

void rb_report_notice(uint32_t space, uint32_t copy, rb_cause cause) {
    rb_report(RB_NOTICE, &(rb_notice){space, copy, cause}, sizeof(rb_notice), NULL, 0);
}

size_t rb_unsent_bytes(void) {
    return reports.end - reports.start;
}

void rb_flush_reports(void) {
    if (!rb_unsent_bytes())
        return;
    ssize_t sent = write(STDOUT_FILENO, reports.data + reports.start, rb_unsent_bytes());
    if (sent > 0)
        reports.start += (size_t)sent;
    if (!rb_unsent_bytes() || (sent < 0 && errno != EAGAIN))
        reports.start = reports.end = 0;
}

bool rb_read_requests(void) {
    ssize_t received = read(STDIN_FILENO, room_for(&requests, READ_BYTES), READ_BYTES);
    if (received > 0)
        requests.end += (size_t)received;
    return received > 0 || (received < 0 && errno == EAGAIN);
}

const void *rb_next_request(rb_header *header) {
    static void *aligned_body;
    size_t waiting = requests.end - requests.start;
    if (waiting < sizeof *header)
        return NULL;
    memcpy(header, requests.data + requests.start, sizeof *header);
    if (waiting - sizeof *header < header->size)
        return NULL;
    free(aligned_body);
    aligned_body = rb_duplicate(requests.data + requests.start + sizeof *header, header->size);
    requests.start += sizeof *header + header->size;
    return aligned_body;
}
