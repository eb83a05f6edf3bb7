/* The kernels of Intel's matrix units. Instructions are spelled as bytes, since older assemblers lack them.
 */
#include "ceilings/kernels.h"

#ifdef __x86_64__

enum { TILES = 8, ROWS = 16, ROW_BYTES = 64 };

static const struct {
    _Alignas(64) uint8_t palette;
    uint8_t start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} LARGEST_TILES = {
    .palette = 1,
    .row_bytes = {ROW_BYTES, ROW_BYTES, ROW_BYTES, ROW_BYTES, ROW_BYTES, ROW_BYTES, ROW_BYTES, ROW_BYTES},
    .rows = {ROWS, ROWS, ROWS, ROWS, ROWS, ROWS, ROWS, ROWS},
};
_Static_assert(RB_CEILING_TILE_CHAINS == TILES - 2, "the last two tiles hold the factors");

/* clang-format off */
#define EACH_CHAIN(body) body("0") body("1") body("2") body("3") body("4") body("5")
/* ldtilecfg (%rdx) and tilerelease. */
#define CONFIGURE ".byte 0xc4, 0xe2, 0x78, 0x49, 0x02\n"
#define RELEASE ".byte 0xc4, 0xe2, 0x78, 0x49, 0xc0\n"
/* tileloadd and tilestored at 64*slot(%rax,%rcx). The stride in rcx is 0, so all of a tile's rows are alike. */
#define TRANSFER(prefix, tile, slot) ".byte 0xc4, 0xe2, " prefix ", 0x4b, 0x84 + 8*" tile ", 0x08\n.long 64*" slot "\n"
#define LOAD(tile) TRANSFER("0x7b", tile, tile)
#define SAVE(tile) TRANSFER("0x7a", tile, tile)
/* Each adds the product of tiles 6 and 7 to a tile: tdpbf16ps, tdpfp16ps and tdpbssd. */
#define PRODUCT(prefix, opcode, tile) ".byte 0xc4, 0xe2, " prefix ", " opcode ", 0xc6 + 8*" tile "\n"
#define BF16(tile) PRODUCT("0x42", "0x5c", tile)
#define FP16(tile) PRODUCT("0x43", "0x5c", tile)
#define INT8(tile) PRODUCT("0x43", "0x5e", tile)

#define TILE_KERNEL(name, product) \
    static void name(rb_ceiling_registers *registers, void *data, size_t bytes, size_t passes) { \
        (void)data, (void)bytes; \
        __asm__ volatile(CONFIGURE EACH_CHAIN(LOAD) TRANSFER("0x7b", "6", "14") TRANSFER("0x7b", "7", "15") \
                         ".p2align 6\n1:\n" EACH_CHAIN(product) "dec %[passes]; jnz 1b\n" \
                         EACH_CHAIN(SAVE) RELEASE \
                         : [passes] "+&r"(passes) \
                         : "a"(registers), "c"((size_t)0), "d"(&LARGEST_TILES) \
                         : "cc", "memory"); \
    }

TILE_KERNEL(bf16_tile, BF16)
TILE_KERNEL(fp16_tile, FP16)
TILE_KERNEL(int8_tile, INT8)

/* Each of a tile's 16 by 16 sums takes a multiplication and an addition for every factor in a row. */
#define TILE_ROW(name, factors, factor_bytes, extension) \
    {#name, name, RB_CEILING_TILE_BYTES, factors, \
     RB_CEILING_TILE_CHAINS * ROWS * ROWS * 2 * (ROW_BYTES / factor_bytes), 0, extension}
/* clang-format on */

const rb_ceiling_kernel rb_ceilings_amx[] = {
    TILE_ROW(fp16_tile, RB_FP16, 2, RB_AMX_FP16),
    TILE_ROW(bf16_tile, RB_BF16, 2, RB_AMX_BF16),
    TILE_ROW(int8_tile, RB_INT8, 1, RB_AMX_INT8),
    {0},
};

#endif
