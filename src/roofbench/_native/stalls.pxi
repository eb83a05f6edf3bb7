from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cdef extern from "chakra/stalls.h" nogil:
    ctypedef struct rb_stall_plan:
        size_t rank_count, node_count, channel_count
        const int64_t *rank_starts
        const int64_t *parent_starts
        const int64_t *parents
        const uint64_t *ids
        const uint8_t *slots
        const uint8_t *actions
        const int32_t *channels
        const int32_t *signatures
        const int64_t *member_counts
        const double *durations

    bint rb_find_stalls(const rb_stall_plan *plan, uint8_t *states, int64_t *turns)


def find_stalls(
    const int64_t[::1] rank_starts,
    const int64_t[::1] parent_starts,
    const int64_t[::1] parents,
    const uint64_t[::1] ids,
    const uint8_t[::1] slots,
    const uint8_t[::1] actions,
    const int32_t[::1] channels,
    const int32_t[::1] signatures,
    const int64_t[::1] member_counts,
    const double[::1] durations,
    uint8_t[::1] states,
    int64_t[::1] turns,
):
    """Fills `states` with the state of each node once nothing more can happen. See stalls.h."""
    lengths = {len(ids), len(slots), len(actions), len(channels), len(signatures), len(durations)}
    if turns is not None:
        lengths.add(len(turns))
    if lengths != {len(states)} or len(parent_starts) != len(states) + 1 or len(rank_starts) == 0:
        raise ValueError("the columns differ in length")
    cdef rb_stall_plan plan = rb_stall_plan(
        len(rank_starts) - 1, len(states), len(member_counts), &rank_starts[0], &parent_starts[0], &parents[0],
        &ids[0], &slots[0], &actions[0], &channels[0], &signatures[0], &member_counts[0], &durations[0],
    )
    cdef bint has_memory
    with nogil:
        has_memory = rb_find_stalls(&plan, &states[0], NULL if turns is None else &turns[0])
    if not has_memory:
        raise MemoryError
