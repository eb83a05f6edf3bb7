#include "blocks/footprint.h"

#include <string.h>

/* Stores that can still be in flight when a load issues. */
enum { STORE_WINDOW = 32 };
enum { TABLE_SLOTS = 1 << 16, MAX_TABLE_ENTRIES = TABLE_SLOTS / 2 };

static uint64_t extended(uint64_t index, uint8_t kind) {
    if (kind & RB_ACCESS_INDEX_SXTW)
        return (uint64_t)(int32_t)index;
    return kind & RB_ACCESS_INDEX_UXTW ? (uint32_t)index : index;
}

uint64_t rb_access_address(const rb_task *task, const rb_access *access, const rb_traced *traced) {
    uint64_t address = (uint64_t)access->displacement;
    if (access->base != RB_NO_REGISTER)
        address += traced->base;
    if (access->index != RB_NO_REGISTER)
        address += extended(traced->index, access->kind) * access->scale;
    if (access->kind & RB_ACCESS_32_BIT)
        address = (uint32_t)address;
    address &= RB_ADDRESS_BITS;
    return access->kind & RB_ACCESS_THREAD_BASE ? address + task->request.start.thread_base : address;
}

/* Adds a value to a small list unless it is there. Returns false if the list is full. */
static bool include(uint64_t *list, uint32_t *count, uint32_t capacity, uint64_t value) {
    for (uint32_t index = *count; index-- > 0;)
        if (list[index] == value)
            return true;
    if (*count == capacity)
        return false;
    list[(*count)++] = value;
    return true;
}

/* Returns the mask that turns a virtual line number into a physical one. */
static uint64_t physical_bits(const rb_task *task, uint64_t page_bytes) {
    return task->request.start.shared_page ? page_bytes / RB_LINE_BYTES - 1 : UINT64_MAX;
}

uint32_t rb_footprint_resident_copies(const rb_task *task, const rb_traced *trace, uint32_t traced,
                                      uint64_t page_bytes, bool has_two_way_cache) {
    uint32_t set_count = RB_L1_SETS, ways = has_two_way_cache ? 2 : RB_L1_WAYS;
    /* Such a cache may put all lines of one page offset in one set, whatever their virtual pages. */
    if (has_two_way_cache && page_bytes / RB_LINE_BYTES < set_count)
        set_count = (uint32_t)(page_bytes / RB_LINE_BYTES);
    /* The harness needs a way in some sets, so only a block that leaves most sets alone may fill one. */
    uint32_t resident_lines = set_count * ways * 3 / 4;
    uint64_t sets[RB_L1_SETS][RB_L1_WAYS], pages[RB_RESIDENT_PAGES];
    uint32_t set_sizes[RB_L1_SETS] = {0}, page_count = 0, line_count = 0;
    bool shared = task->request.start.shared_page;
    int page_bits = __builtin_ctzll(page_bytes / RB_LINE_BYTES);
    uint64_t physical = physical_bits(task, page_bytes);
    for (uint32_t copy = 0; copy < traced; copy++) {
        for (uint32_t index = 0; index < task->request.block.access_count; index++) {
            const rb_access *access = &task->accesses[index];
            uint64_t address = rb_access_address(task, access, trace++);
            for (uint64_t line = address / RB_LINE_BYTES;
                 line <= (address + access->size - 1) / RB_LINE_BYTES; line++) {
                uint64_t set = line & physical & (set_count - 1);
                uint32_t *set_size = &set_sizes[set], before = *set_size;
                if (!include(sets[set], set_size, ways, line & physical))
                    return copy;
                line_count += *set_size - before;
                if ((shared || *set_size > before) &&
                    (line_count > resident_lines ||
                     !include(pages, &page_count, RB_RESIDENT_PAGES, line >> page_bits)))
                    return copy;
            }
        }
    }
    return traced;
}

/* A hash table from numbers to a few bits each, which can be cleared in constant time. */
typedef struct {
    uint32_t generation, count;
    struct {
        uint64_t key;
        uint32_t generation, bits;
    } slots[TABLE_SLOTS];
} marks;

static void clear(marks *table) {
    table->generation++;
    table->count = 0;
}

/* Sets bits for a key and returns the earlier ones. A full table remembers no more keys. */
static uint32_t mark(marks *table, uint64_t key, uint32_t bits) {
    /* Neighbouring keys take neighbouring slots, which keeps the table's own footprint small. */
    for (uint64_t slot = key + (key >> 14) * 977;; slot++) {
        __typeof__(&table->slots[0]) entry = &table->slots[slot % TABLE_SLOTS];
        if (entry->generation != table->generation) {
            if (table->count < MAX_TABLE_ENTRIES) {
                table->count++;
                entry->key = key, entry->generation = table->generation, entry->bits = bits;
            }
            return 0;
        }
        if (entry->key == key) {
            uint32_t before = entry->bits;
            entry->bits |= bits;
            return before;
        }
    }
}

/* The latest store to each 8 bytes of page offset. */
typedef struct {
    uint64_t address;
    const rb_access *access;
    uint32_t number, copy; /* stores count from 1 */
} store;
enum { STORE_SLOTS = RB_SMALLEST_PAGE_BYTES / 8 };

/* `shared_bytes` is the size of the one physical page, or 0 if pages are separate. */
static uint32_t hazard(const store *earlier, const rb_access *load, uint64_t address, uint32_t copy,
                       uint64_t shared_bytes) {
    /* Where the load's last byte lies, counted from the store's first. */
    uint64_t reach = address + load->size - 1 - earlier->address;
    uint64_t span = (uint64_t)load->size + earlier->access->size - 1;
    if (reach % RB_SMALLEST_PAGE_BYTES >= span)
        return 0;
    if (reach >= span)
        return shared_bytes && reach % shared_bytes < span ? RB_FLAG_ALIASING : RB_FLAG_PAGE_OFFSET_ALIASING;
    if (earlier->access->origin != load->origin)
        return RB_FLAG_ALIASING;
    return copy - earlier->copy <= 1 ? RB_FLAG_STORE_FORWARDING : 0;
}

void rb_footprint_describe(const rb_task *task, const rb_traced *trace, uint32_t copies, uint64_t page_bytes,
                           rb_footprint *footprint) {
    static marks lines, pages;
    clear(&lines);
    clear(&pages);
    const uint32_t both = RB_ACCESS_READ | RB_ACCESS_WRITE;
    bool shared = task->request.start.shared_page;
    int page_bits = __builtin_ctzll(page_bytes / RB_LINE_BYTES);
    uint64_t physical = physical_bits(task, page_bytes);
    uint64_t owners[RB_LARGEST_PAGE_BYTES / RB_LINE_BYTES] = {0};
    store stores[STORE_SLOTS] = {0};
    uint32_t store_count = 0, flags = 0;
    footprint->restored_count = footprint->written_count = footprint->touched_count = 0;

    for (uint32_t copy = 0; copy < copies; copy++) {
        for (uint32_t index = 0; index < task->request.block.access_count; index++) {
            const rb_access *access = &task->accesses[index];
            uint64_t address = rb_access_address(task, access, trace++);
            uint64_t first = address / RB_LINE_BYTES, last = (address + access->size - 1) / RB_LINE_BYTES;
            if (first != last && access->size <= RB_LINE_BYTES)
                flags |= RB_FLAG_MISALIGNED;
            for (uint64_t line = first; line <= last; line++) {
                mark(&pages, line >> page_bits, 1);
                /* When two virtual addresses share a physical line, AMD's L1 misses on each switch. */
                if (shared) {
                    if (owners[line & physical] && owners[line & physical] != line)
                        flags |= RB_FLAG_ALIASING;
                    owners[line & physical] = line;
                }
                uint32_t before = mark(&lines, line & physical, access->kind & both);
                if (!before && footprint->touched_count++ < RB_MAX_TOUCHED_LINES)
                    footprint->touched[footprint->touched_count - 1] = line * RB_LINE_BYTES;
                if (before != both && (before | (access->kind & both)) == both &&
                    footprint->restored_count++ < RB_MAX_RESTORED_LINES)
                    footprint->restored[footprint->restored_count - 1] = line * RB_LINE_BYTES;
                if (RB_WRITES_BYPASS_CACHE && access->kind & ~before & RB_ACCESS_WRITE &&
                    footprint->written_count < RB_MAX_RESTORED_LINES)
                    footprint->written[footprint->written_count++] = line * RB_LINE_BYTES;
            }
            store_count += (access->kind & RB_ACCESS_WRITE) != 0;
            for (uint64_t word = address / 8; word <= (address + access->size - 1) / 8; word++) {
                store *slot = &stores[word % STORE_SLOTS];
                if (access->kind & RB_ACCESS_READ && slot->number &&
                    store_count - slot->number <= STORE_WINDOW)
                    flags |= hazard(slot, access, address, copy, shared ? page_bytes : 0);
                if (access->kind & RB_ACCESS_WRITE)
                    *slot = (store){address, access, store_count, copy};
            }
        }
    }
    footprint->pages = pages.count;
    footprint->flags = flags;
}
