/* Loops with one plain bottleneck each. bottleneck_cases.py says which. */
#include <stdint.h>

#define EACH for (long i = 0; i < n; i++)

double dot(long n, const double *x, const double *y) {
    double sum = 0;
    EACH sum += x[i] * x[i] * y[i];
    return sum;
}

uint64_t fnv(long n, const uint8_t *bytes) {
    uint64_t hash = 1;
    EACH hash = (hash ^ bytes[i]) * 0x100000001b3;
    return hash;
}

uint32_t crc_table(long n, const uint8_t *bytes, const uint32_t *table) {
    uint32_t rest = 1;
    EACH rest = table[(rest ^ bytes[i]) & 255] ^ rest >> 8;
    return rest;
}

void iir(long n, double *restrict out, const double *in) {
    double last = 0;
    EACH out[i] = last = 0.5 * last + in[i];
}

/* The total may alias the array, so it stays in memory. */
void through_memory(long n, volatile double *total, const double *x) {
    EACH *total += x[i];
}

void divide(long n, double *restrict out, const double *x, const double *y) {
    EACH out[i] = x[i] / y[i];
}

void modulo(long n, uint64_t *restrict out, const uint64_t *x, const uint32_t *y) {
    EACH out[i] = x[i] % (y[i] | 1);
}

void norm(long n, float *restrict out, const float *x, const float *y) {
    EACH out[i] = __builtin_sqrtf(x[i] * x[i] + y[i] * y[i]);
}

void horner(long n, double *restrict out, const double *in) {
    EACH {
        double x = in[i];
        out[i] = ((((((.11 * x + .23) * x + .37) * x + .41) * x + .53) * x + .67) * x + .71) * x + .83;
    }
}

void any_of_eight(long n, uint32_t *restrict out, const uint32_t (*rows)[264]) {
    EACH out[i] = rows[0][i] | rows[1][i] | rows[2][i] | rows[3][i] | rows[4][i] | rows[5][i] | rows[6][i] |
                  rows[7][i];
}

void fan_out(long n, float *restrict a, float *restrict b, float *restrict c, float *restrict d,
             const float *in) {
    EACH a[i] = b[i] = c[i] = d[i] = in[i] + 1;
}

struct node {
    struct node *next;
    long value;
};

long walk_list(const struct node *node) {
    long sum = 0;
    for (; node; node = node->next)
        sum += node->value;
    return sum;
}

void xorshift(long n, uint64_t *restrict out, uint64_t state) {
    EACH {
        state ^= state << 13;
        state ^= state >> 7;
        out[i] = state ^= state << 17;
    }
}

double kahan(long n, const double *x) {
    double sum = 0, lost = 0;
    EACH {
        double term = x[i] - lost, next = sum + term;
        lost = next - sum - term;
        sum = next;
    }
    return sum;
}

void running_product(long n, volatile double *x) {
    EACH x[i + 1] = x[i] * 1.0000001;
}

void inverse_cubes(long n, double *restrict out, const double *x) {
    EACH out[i] = 1 / (x[i] * __builtin_sqrt(x[i]));
}

void quotients(long n, int32_t *restrict out, const int32_t *x, int32_t divisor) {
    EACH out[i] = x[i] / divisor;
}

void estrin(long n, float *restrict out, const float *in) {
    EACH {
        float x = in[i], square = x * x, fourth = square * square;
        out[i] = (1 + 2 * x) + square * (3 + 4 * x) + fourth * ((5 + 6 * x) + square * (7 + 8 * x));
    }
}

void fill_three(long n, double *restrict a, double *restrict b, double *restrict c, double value) {
    EACH a[i] = b[i] = c[i] = value;
}

void sum_of_six(long n, int32_t *restrict out, const int32_t (*rows)[520]) {
    EACH out[i] = rows[0][i] + rows[1][i] + rows[2][i] + rows[3][i] + rows[4][i] + rows[5][i];
}
