// Kernels whose FLOPs and bytes are known. Each prints its name, those counts, its CPU time and a checksum.
// Usage: kernels SCALE [NAME [BYTES]], where BYTES sizes the arrays of `triad`.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <thread>
#include <vector>

#define KERNEL extern "C" __attribute__((noinline, noclone))
#if defined(__AVX512F__)
enum { LANES = 8 };
#elif defined(__AVX__)
enum { LANES = 4 };
#else
enum { LANES = 2 };
#endif
typedef double Wide __attribute__((vector_size(8 * LANES), aligned(8)));

KERNEL void triad(long vectors, Wide *a, const Wide *b, const Wide *c, double scalar) {
    for (long i = 0; i < vectors; i++)
        a[i] = b[i] + scalar * c[i];
}

KERNEL double dot(long n, const double *x, const double *y) {
    double sum = 0;
    for (long i = 0; i < n; i++)
        sum += x[i] * y[i];
    return sum;
}

KERNEL void product(long n, const double *a, const double *b, double *c) {
    for (long i = 0; i < n; i++)
        for (long j = 0; j < n; j++) {
            double sum = 0;
            for (long k = 0; k < n; k++)
                sum += a[i * n + k] * b[k * n + j];
            c[i * n + j] = sum;
        }
}

KERNEL void sparse(long rows, const int *starts, const int *columns, const double *values, const double *x,
                   double *y) {
    for (long row = 0; row < rows; row++) {
        double sum = 0;
        for (long at = starts[row], end = starts[row + 1]; at < end; at++)
            sum += values[at] * x[columns[at]];
        y[row] = sum;
    }
}

KERNEL double interpret(long n, const unsigned char *operations, double x, double y) {
    for (long i = 0; i < n; i++)
        switch (operations[i]) {
        case 0: x = x + y; break;
        case 1: x = x * y; break;
        case 2: x = x - y; break;
        case 3: x = y - x; break;
        case 4: x = x * x; break;
        case 5: x = x / y; break;
        case 6: x = y * y; break;
        default: __builtin_unreachable();
        }
    return x;
}

KERNEL void may_throw(long round) {
    if (round % 64 == 63)
        throw round;
}

KERNEL void catching(long rounds, long n, const double *x, double *result) {
    for (long round = 0; round < rounds; round++)
        try {
            may_throw(round);
            double sum = 0;
            for (long i = 0; i < n; i++)
                sum += x[i];
            *result = sum;
        } catch (long) {
        }
}

KERNEL double horner(int n, double x, double a, double b) {
    for (int i = 0; i < n; i++)
        x = x * a + b;
    return x;
}

KERNEL void threaded(long vectors, Wide *y, const Wide *x, double a) {
    for (long i = 0; i < vectors; i++)
        y[i] += a * x[i];
}

static double cpu_seconds() {
    timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static double scale;
static const char *wanted;

template <class Call> static void run(const char *name, double calls, double flops, double bytes, Call call) {
    if (wanted && strcmp(wanted, name))
        return;
    long count = calls * scale < 1 ? 1 : long(calls * scale);
    double start = cpu_seconds(), checksum = call(count);
    printf("%s %.0f %.0f %.6f %.17g\n", name, count * flops, count * bytes, cpu_seconds() - start, checksum);
}

template <class Call> static auto repeated(Call call) {
    return [=](long count) {
        double sum = 0;
        while (count--) {
            sum += call();
            asm volatile("" ::: "memory");
        }
        return sum;
    };
}

static double *filled(long n) {
    double *values = static_cast<double *>(aligned_alloc(64, 8 * n + 64));
    for (long i = 0; i < n; i++)
        values[i] = 1 + i % 7 * 0.125;
    return values;
}

int main(int count, char **arguments) {
    scale = atof(arguments[1]);
    wanted = count > 2 ? arguments[2] : nullptr;
    long n = (count > 3 ? atol(arguments[3]) : 12 << 10) / 24 / LANES * LANES;
    double *a = filled(n), *b = filled(n), *c = filled(n);
    run("triad", (n < 2000 ? 1e10 : n < 1e6 ? 3e9 : 1e9) / n, 2.0 * n, 24.0 * n, repeated([=] {
            triad(n / LANES, (Wide *)a, (Wide *)b, (Wide *)c, 3);
            return a[0];
        }));
    double *x = filled(4096), *y = filled(4096), *z = filled(4096);
    run("dot", 1e6, 2000, 16000, repeated([=] { return dot(1000, x, y); }));
    run("product", 6e4, 2 * 32 * 32 * 32, 32 * 32 * (32 * 16 + 8), repeated([=] {
            product(32, x, y, z);
            return z[5];
        }));
    std::vector<int> starts, columns;
    for (int row = 0; row <= 400; row++)
        starts.push_back(5 * row);
    for (int at = 0; at < 2000; at++)
        columns.push_back(at * 7 % 400);
    run("sparse", 6e5, 4000, 2000 * 20 + 400 * 16, repeated([&] {
            sparse(400, starts.data(), columns.data(), x, y, z);
            return z[5];
        }));
    std::vector<unsigned char> operations;
    for (int at = 0; at < 7000; at++)
        operations.push_back(at % 7);
    // A step loads its operation and a 32-bit entry of the jump table.
    run("interpret", 8e4, 7000, 7000 * 5, repeated([&] { return interpret(7000, operations.data(), 1.5, 1.25); }));
    run("catching", 5e3, 63 * 4096, 63 * 4097 * 8 + 64 * 8, [=](long count) {
        catching(64 * count, 4096, x, z);
        return z[0];
    });
    run("horner", 10, 1e8, 0, repeated([=] { return horner(int(5e7 * x[0]), x[1], x[2] / 2, x[3]); }));
    run("threaded", 4e6, 2 * 2048, 2 * 24 * 1024, [=](long count) {
        double *own[] = {filled(2048), filled(2048)};
        auto work = [=](double *data) {
            for (long round = 0; round < count; round++)
                threaded(1024 / LANES, (Wide *)data, (Wide *)(data + 1024), 1e-9);
        };
        std::thread other(work, own[1]);
        work(own[0]);
        other.join();
        return own[0][0] + own[1][0];
    });
}
