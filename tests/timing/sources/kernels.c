void saxpy(long n, float a, const float *restrict x, float *restrict y) {
    for (long i = 0; i < n; i++)
        y[i] += a * x[i];
}

double dot(long n, const double *x, const double *y) {
    double sum = 0;
    for (long i = 0; i < n; i++)
        sum += x[i] * y[i];
    return sum;
}

void polynomial(long n, const double *restrict x, double *restrict y) {
    for (long i = 0; i < n; i++)
        y[i] = (((0.1 * x[i] + 0.2) * x[i] + 0.3) * x[i] + 0.7) * x[i] + 1.5;
}
