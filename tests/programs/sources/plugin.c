/* NAME does two FLOPs in each of n steps. */
__attribute__((noinline)) static double NAME(long n) {
    double value = 1;
    for (long i = 0; i < n; i++)
        value = value * 0.5 + 3;
    return value;
}

double plugin(long n) {
    return 2 * NAME(n);
}
