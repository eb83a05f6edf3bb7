// Exceptions pass through a hot function, and skip the rest of its loop.
#include <cstdio>

namespace shapes {
struct Guard {
    long &count;
    ~Guard() {
        count++;
    }
};

__attribute__((noinline)) void check(long round) {
    if (round % 500 == 499)
        throw round;
}

template <class Number> __attribute__((noinline, noclone)) Number series(long rounds, long &unwound) {
    Guard guard{unwound};
    Number sum = 0;
    for (long round = 0; round < rounds; round++) {
        check(round);
        for (int term = 0; term < 100; term++)
            sum = sum * Number(0.5) + 1;
    }
    return sum;
}
} // namespace shapes

int main(int count, char **) {
    long unwound = 0, caught = 0;
    for (int attempt = 0; attempt < 1500; attempt++)
        try {
            caught += shapes::series<float>(1000 * count, unwound) < 0;
        } catch (long round) {
            caught += round;
        }
    printf("%ld %ld\n", unwound, caught);
}
