/* More loops of the same form as first_set.c, with other kinds of counter, exit and data. */
#include <stdint.h>
#define LOOP(name, A, B, C) void name(long n, A *restrict a, B *restrict b, C *restrict c)
#define EACH for (long i = 0; i < n; i++)

LOOP(scale_in_place, double, double, double) { double s = c[0] / c[0]; EACH a[i] *= s; }
LOOP(relu, float, float, float) { EACH a[i] = b[i] > 1.5f ? b[i] : 1.5f; }
LOOP(lerp, float, float, float) { for (int i = 0; i < (int)n; i++) a[i] = b[i] + 0.3f * (c[i] - b[i]); }
LOOP(distance, double, double, double) { double s = 0; EACH { double d = b[i] - c[i]; s += d * d; } a[0] = s; }
LOOP(kahan, double, double, double) {
    double sum = 0, lost = 0;
    EACH { double y = b[i] - lost, t = sum + y; lost = (t - sum) - y; sum = t; }
    a[0] = sum;
}
LOOP(fir5, float, float, float) { EACH a[i] = .1f * b[i] + .2f * b[i + 1] + .4f * b[i + 2] + .2f * b[i + 3] + .1f * b[i + 4]; }
LOOP(narrow, float, double, double) { EACH a[i] = (float)b[i]; }
LOOP(reverse, uint32_t, uint32_t, uint32_t) { for (long i = n - 1, j = 0; i >= 0; i--, j++) a[j] = b[i]; }
LOOP(byte_swap, uint32_t, uint32_t, uint32_t) { for (uint32_t *end = b + n; b < end;) *a++ = __builtin_bswap32(*b++); }
LOOP(maximum, int, int, int) { int m = 0; EACH m = b[i] > m ? b[i] : m; a[0] = m; }
LOOP(count_equal, long, uint8_t, uint8_t) { unsigned k = 0; EACH k += b[i] == c[i]; a[0] = k; }
LOOP(adler, uint32_t, uint8_t, uint8_t) { uint32_t x = 1, y = 0; while (n-- > 0) y += x += *b++; a[0] = x ^ y; }
LOOP(murmur, uint64_t, uint64_t, uint64_t) {
    EACH { uint64_t h = b[i]; h ^= h >> 33; h *= 0xff51afd7ed558ccd; h ^= h >> 33; a[i] = h * 0xc4ceb9fe1a85ec53; }
}
LOOP(translate, uint8_t, uint8_t, uint8_t) { EACH a[i] = c[b[i]]; }
LOOP(grey, uint8_t, uint8_t, uint8_t) { EACH a[i] = (77 * b[3 * i] + 150 * b[3 * i + 1] + 29 * b[3 * i + 2]) >> 8; }
LOOP(saturate, int16_t, int16_t, int16_t) {
    EACH { int s = b[i] + c[i]; s = s > 32767 ? 32767 : s; a[i] = s < -32768 ? -32768 : s; }
}
LOOP(sparse_dot, double, uint8_t, double) { double s = 0; EACH s += a[i] * c[b[i]]; a[n] = s; }
LOOP(carry_multiply, uint64_t, uint64_t, uint64_t) {
    unsigned __int128 carry = 0;
    uint64_t factor = c[0];
    EACH { carry += (unsigned __int128)b[i] * factor; a[i] = (uint64_t)carry; carry >>= 64; }
}
