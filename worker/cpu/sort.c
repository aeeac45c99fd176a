// Sorting by radix, most significant digit first, so that all but the first pass stay in cache.
// Each digit starts at the highest bit in which the keys at hand differ.
#include "common/primitives/primitives.h"
#include "worker/cpu/routine.h"

#include <string.h>

enum {
    LONGEST_INSERTED = 24,
    MOST_DIGIT_BITS = 10,
};

typedef struct {
    uint64_t key;
    int64_t column;
} Entry;

// `to` may be `from`.
static void insert_all(Entry *to, const Entry *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        Entry entry = from[i];
        int64_t at = i;
        for (; at > 0 && to[at - 1].key > entry.key; at--)
            to[at] = to[at - 1];
        to[at] = entry;
    }
}

static int bit_length(uint64_t x) {
    return x == 0 ? 0 : 64 - __builtin_clzll(x);
}

static int varying_bits(const Entry *entries, int64_t count) {
    uint64_t differences = 0;
    for (int64_t i = 0; i < count; i++)
        differences |= entries[i].key ^ entries[0].key;
    return bit_length(differences);
}

// Sorts `from` into `to`, which is either `from` or `spare`. Both are overwritten.
static void sort_entries(Entry *to, Entry *from, Entry *spare, int64_t count) {
    int varying = count > LONGEST_INSERTED ? varying_bits(from, count) : 0;
    if (varying == 0) {
        insert_all(to, from, count);
        return;
    }
    int bits = MIN(MIN(bit_length((uint64_t)count) - 1, MOST_DIGIT_BITS), varying);
    int shift = varying - bits;
    uint64_t mask = (UINT64_C(1) << bits) - 1;
    int64_t ends[(1 << MOST_DIGIT_BITS) + 1];
    memset(ends, 0, (mask + 2) * sizeof *ends);
    for (int64_t i = 0; i < count; i++)
        ends[(from[i].key >> shift & mask) + 1]++;
    for (uint64_t digit = 0; digit < mask; digit++)
        ends[digit + 1] += ends[digit];
    for (int64_t i = 0; i < count; i++)
        spare[ends[from[i].key >> shift & mask]++] = from[i];

    // Short buckets wait, and one insertion sort takes all of those that lie together.
    int64_t done = 0;
    for (uint64_t digit = 0; digit <= mask; digit++) {
        int64_t start = digit > 0 ? ends[digit - 1] : 0;
        if (ends[digit] - start <= LONGEST_INSERTED)
            continue;
        insert_all(to + done, spare + done, start - done);
        sort_entries(to + start, spare + start, from + start, ends[digit] - start);
        done = ends[digit];
    }
    insert_all(to + done, spare + done, count - done);
}

static void sort_row(int64_t *columns, DType dtype, const void *keys, int64_t width,
                     Entry *entries) {
    for (int64_t i = 0; i < width; i++)
        entries[i] = (Entry){
            dtype == DTYPE_U32 ? ((const uint32_t *)keys)[i] : ((const uint64_t *)keys)[i], i};
    sort_entries(entries, entries, entries + width, width);
    for (int64_t i = 0; i < width; i++)
        columns[i] = entries[i].column;
}

static bool prepare_sort(Arena *arena G_GNUC_UNUSED, const Job *job, Prepared *prepared,
                         Error *error G_GNUC_UNUSED) {
    Dims shape = operand_type(job->node, 0).shape;
    prepared->state = (void *)job;
    prepared->scratch_bytes = 2 * shape.at[shape.rank - 1] * (int64_t)sizeof(Entry);
    return true;
}

static void run_sort(void *state, const Call *call) {
    const Job *job = state;
    View keys = job_view(job, call->buffers, 0);
    View order = job_view(job, call->buffers, 1);
    int last = keys.strides.rank - 1;
    Dims rows = dims_slice(box_shape(call->ranges), 0, last);
    Dims row = dims_filled(last, 0);
    Dims index = {0};
    do {
        for (int axis = 0; axis < last; axis++)
            index.at[axis] = call->ranges->at[axis].start + row.at[axis];
        sort_row((int64_t *)view_element(&order, &index), keys.dtype, view_element(&keys, &index),
                 call->ranges->at[last].end, call->scratch);
    } while (dims_advance(&row, &rows));
}

const Routine routine_sort = {&prim_sort, prepare_sort, NULL, run_sort};
