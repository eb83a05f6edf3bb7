/* A bench with a real runner, and tasks written by hand. Accesses are untraceable until one is declared. */
#ifndef ROOFBENCH_TESTS_AARCH64_FIXTURE_H
#define ROOFBENCH_TESTS_AARCH64_FIXTURE_H

#include "blocks/calibrate.h"

enum { SP = 31, SHORT_COPIES = 4, LONG_COPIES = 16 };
enum { READ = RB_ACCESS_READ, WRITE = RB_ACCESS_WRITE, NONE = RB_NO_REGISTER };

extern rb_bench bench;
extern rb_task task;
extern rb_findings findings; /* of the latest run */

/* The runner lies beside `program`. */
rb_handshake open_bench(const char *program);

/* Makes the bench map pages of this size, which is a multiple of the system's. */
void use_page_size(uint64_t bytes);

/* Where register `number` points in a new task. Regions lie far apart, and at different page offsets. */
uint64_t region(int number);

void new_task(const void *code, size_t size);

/* A new task of the instructions in `text`. */
#define NEW_TASK(text)                                                                                       \
    do {                                                                                                     \
        const char *start, *end;                                                                             \
        __asm__(".pushsection .rodata; .p2align 2; .arch armv8.5-a+sve\n80:" text "\n81: .popsection\n"      \
                "adrp %0, 80b; add %0, %0, :lo12:80b; adrp %1, 81b; add %1, %1, :lo12:81b"                   \
                : "=r"(start), "=r"(end));                                                                   \
        new_task(start, (size_t)(end - start));                                                              \
    } while (0)

/* `instruction` counts instructions, not bytes. */
rb_access *declare_access(uint32_t instruction, int base, int64_t displacement, uint16_t size, uint8_t kind);
void declare_relocation(uint32_t instruction, uint32_t target);
void fill_word(uint64_t address, uint64_t word);
void set_copies(uint32_t short_copies, uint32_t long_copies);

rb_report measure(void);

/* Checks that the task runs and is timed. */
rb_report run(void);

/* The block's memory after the last run, which was a long one. NULL where no page is mapped. */
const void *memory_at(uint64_t address);
uint64_t word_at(uint64_t address);

#endif
