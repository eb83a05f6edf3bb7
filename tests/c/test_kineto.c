/* The profile scanner on damaged text, in buffers of the exact size so that a sanitizer sees any overrun. */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "kineto/nesting.h"

static const char PROFILE[] =
    "{\"deviceProperties\": [{\"id\": 0}], \"other\": {\"a\": [\"}\\\\\", \"\\\"\"]}, \"traceEvents\": [\n"
    "{\"ph\": \"X\", \"cat\": \"cpu_op\", \"name\": \"mm\", \"tid\": 1, \"ts\": 1682725898236567.125, "
    "\"dur\": 9,"
    " \"args\": {\"Input Dims\": [[2, 2], []]}},\n"
    "{\"ph\": \"X\", \"cat\": \"python_function\", \"name\": \"]\", \"args\": {}},\n"
    "{\"ph\": \"X\", \"cat\": \"cuda_runtime\", \"tid\": 1, \"ts\": 1.682725898236568e15, \"dur\": "
    "\"0.0015\","
    " \"args\": {\"correlation\": 7}}], \"version\": 1}";

static rb_scan_status scan_copy(rb_event_scan *scan, const char *text, size_t length, size_t *used) {
    char *copy = malloc(length ? length : 1);
    memcpy(copy, text, length);
    rb_scan_status status = rb_scan_events(scan, copy, length, used);
    free(copy);
    CHECK(*used <= length);
    return status;
}

static void test_any_cut_gives_the_same_events(void) {
    const size_t length = strlen(PROFILE);
    for (size_t cut = 0; cut <= length; cut++) {
        rb_event_scan scan = {0};
        size_t first, second;
        CHECK(scan_copy(&scan, PROFILE, cut, &first) == RB_SCAN_OK);
        CHECK(scan_copy(&scan, PROFILE + first, length - first, &second) == RB_SCAN_OK);
        CHECK(scan.place == RB_SCAN_DONE && scan.count == 2 && scan.members.count == 1);
        CHECK(scan.events[0].start == INT64_C(1682725898236567125) && scan.events[0].duration == 9000);
        CHECK(scan.events[1].start == INT64_C(1682725898236568000) && scan.events[1].duration == 2);
        int64_t parents[2];
        rb_find_parents(scan.events, 2, 0, parents);
        CHECK(parents[0] == RB_NO_OPERATOR && parents[1] == 0);
        rb_free_event_scan(&scan);
    }
}

static void test_any_wrong_letter_stays_in_bounds(void) {
    char text[sizeof PROFILE];
    static const char letters[] = "\"\\{}[]:,-e9. ";
    for (size_t at = 0; at < sizeof text - 1; at++) {
        for (size_t letter = 0; letter < sizeof letters; letter++) {
            memcpy(text, PROFILE, sizeof text);
            text[at] = letters[letter];
            rb_event_scan scan = {0};
            size_t used;
            scan_copy(&scan, text, sizeof text - 1, &used);
            CHECK(scan.count <= 2);
            rb_free_event_scan(&scan);
        }
    }
}

int main(void) {
    test_any_cut_gives_the_same_events();
    test_any_wrong_letter_stays_in_bounds();
    return 0;
}
