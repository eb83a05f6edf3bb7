/* One dot product, which the compiler's options make scalar, vectorised or split among accumulators. */
#ifndef SUMS
#define SUMS 1
#endif

double dot(long n, const double *x, const double *y) {
    double sums[SUMS] = {0}, sum = 0;
    for (long i = 0; i < n; i += SUMS)
        for (int k = 0; k < SUMS; k++)
            sums[k] += x[i + k] * y[i + k];
    for (int k = 0; k < SUMS; k++)
        sum += sums[k];
    return sum;
}
