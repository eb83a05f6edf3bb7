/* Steps over JSON without decoding it. It is as lenient as Kineto's writer needs, which leaves control
 * characters in strings and writes `inf`. A function that fails at the end of the text may need more of it.
 */
#ifndef ROOFBENCH_KINETO_JSON_H
#define ROOFBENCH_KINETO_JSON_H

#include <stdbool.h>
#include <string.h>

#include "kineto/texts.h"

typedef struct {
    const char *at, *end;
} json_cursor;

/* Whether the span is this string, quotes included. */
#define JSON_IS(span, word)                                                                                  \
    ((span).length == sizeof(word) + 1 && !memcmp((span).start + 1, word, sizeof(word) - 1))

static inline bool json_is_space(char letter) {
    return letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t';
}

/* The next letter that is no space, or zero at the end. */
static inline char json_peek(json_cursor *json) {
    while (json->at < json->end && json_is_space(*json->at))
        json->at++;
    return json->at < json->end ? *json->at : 0;
}

static inline bool json_take(json_cursor *json, char letter) {
    bool is_next = json_peek(json) == letter;
    json->at += is_next;
    return is_next;
}

/* From an opening quote to past the closing one. */
static inline bool json_skip_string(json_cursor *json) {
    for (const char *quote = json->at; (quote = memchr(quote + 1, '"', (size_t)(json->end - quote - 1)));) {
        const char *before = quote;
        while (before[-1] == '\\')
            before--;
        if ((quote - before) % 2 == 0) {
            json->at = quote + 1;
            return true;
        }
    }
    json->at = json->end;
    return false;
}

/* Goes on until `depth` open brackets have been closed. */
static inline bool json_skip_nested(json_cursor *json, size_t depth) {
    static const signed char meaning[256] = {['{'] = 1, ['['] = 1, ['}'] = -1, [']'] = -1, ['"'] = 2};
    const char *at = json->at, *end = json->end;
    while (at < end && depth) {
        int step = meaning[(unsigned char)*at];
        if (step == 2) {
            json->at = at;
            json_skip_string(json);
            at = json->at;
        } else {
            depth += (size_t)step;
            at++;
        }
    }
    json->at = at;
    return !depth;
}

static inline bool json_value(json_cursor *json, rb_chars *value) {
    static const bool ends_word[256] = {[','] = 1,  ['}'] = 1,  [']'] = 1, [' '] = 1, ['\n'] = 1,
                                        ['\r'] = 1, ['\t'] = 1, ['"'] = 1, [':'] = 1, [0] = 1};
    char first = json_peek(json);
    const char *start = json->at;
    bool is_whole;
    if (first == '"') {
        is_whole = json_skip_string(json);
    } else if (first == '{' || first == '[') {
        json->at++;
        is_whole = json_skip_nested(json, 1);
    } else {
        while (json->at < json->end && !ends_word[(unsigned char)*json->at])
            json->at++;
        is_whole = start < json->at && json->at < json->end;
    }
    *value = (rb_chars){start, (size_t)(json->at - start)};
    return is_whole;
}

/* Steps over a key and its colon, and over any comma before them. */
static inline bool json_key(json_cursor *json, rb_chars *key) {
    json_take(json, ',');
    return json_peek(json) == '"' && json_value(json, key) && json_take(json, ':');
}

/* Rounds a number, which may be in quotes, times 10 to the `power`. A double would lose a timestamp's
 * nanoseconds. Fails for anything else, and from 2^62, so that two results can be added. */
static inline bool json_scaled(rb_chars value, int power, int64_t *result) {
    const uint64_t limit = UINT64_C(1) << 62;
    const char *at = value.start, *end = at + value.length;
    if (value.length > 1 && *at == '"')
        at++, end--;
    bool is_negative = at < end && *at == '-', has_point = false, has_digit = false;
    uint64_t digits = 0;
    int64_t exponent = power;
    for (at += is_negative; at < end && *at != 'e' && *at != 'E'; at++) {
        if (*at == '.' && !has_point) {
            has_point = true;
            continue;
        }
        if (*at < '0' || *at > '9')
            return false;
        has_digit = true;
        if (digits < UINT64_MAX / 20)
            digits = 10 * digits + (uint64_t)(*at - '0'), exponent -= has_point;
        else
            exponent += !has_point;
    }
    if (at < end) {
        int sign = ++at < end && *at == '-' ? -1 : 1, written = 0;
        for (at += at < end && (*at == '-' || *at == '+'); at < end; at++) {
            if (*at < '0' || *at > '9' || written > 999)
                return false;
            written = 10 * written + (*at - '0');
        }
        exponent += sign * written;
    }
    for (; exponent < 0 && digits; exponent++)
        digits = (digits + (exponent == -1 ? 5 : 0)) / 10;
    for (; exponent > 0 && digits; exponent--)
        digits = digits <= limit / 10 ? 10 * digits : limit;
    if (!has_digit || digits >= limit)
        return false;
    *result = is_negative ? -(int64_t)digits : (int64_t)digits;
    return true;
}

#endif
