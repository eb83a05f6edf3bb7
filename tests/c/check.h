/* The one assertion of the C tests. Unlike assert(), it stays in release builds. */
#ifndef ROOFBENCH_TESTS_CHECK_H
#define ROOFBENCH_TESTS_CHECK_H

#include <stdio.h>
#include <stdlib.h>

enum { EXIT_SKIPPED = 77 };

#define CHECK(condition)                                                                                     \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                          \
            exit(EXIT_FAILURE);                                                                              \
        }                                                                                                    \
    } while (0)

#endif
