// Sorting by radix, most significant digit first, so that all but the first pass stay in cache.
// Each digit starts at the highest bit in which the keys at hand differ. Equal keys are
// found by hashing instead. A 32-bit key shares a word with its column, and goes by quicksort.
#include "common/primitives/primitives.h"
#include "worker/cpu/ordering/quicksort.h"
#include "worker/cpu/routine.h"

#include <string.h>

enum {
    LONGEST_INSERTED = 24,
    MOST_DIGIT_BITS = 10,
    FIRST_TABLE_BITS = 12,
    GROWTH_BITS = 3,
};

typedef struct {
    uint64_t key;
    int64_t column;
} Pair;

// `to` may be `from`.
static void insert_all(Pair *to, const Pair *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        Pair entry = from[i];
        int64_t at = i;
        for (; at > 0 && to[at - 1].key > entry.key; at--)
            to[at] = to[at - 1];
        to[at] = entry;
    }
}

static int bit_length(uint64_t x) {
    return x == 0 ? 0 : 64 - __builtin_clzll(x);
}

static int varying_bits(const Pair *entries, int64_t count) {
    uint64_t differences = 0;
    for (int64_t i = 0; i < count; i++)
        differences |= entries[i].key ^ entries[0].key;
    return bit_length(differences);
}

// Sorts `from` into `to`, which is either `from` or `spare`. Both are overwritten.
static void sort_entries(Pair *to, Pair *from, Pair *spare, int64_t count) {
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

static int64_t row_width(const Job *job) {
    return job->rule->extents.at[job->rule->extents.rank - 1];
}

static uint64_t key_at(DType dtype, const char *keys, int64_t column) {
    return dtype == DTYPE_U32 ? ((const uint32_t *)keys)[column] : ((const uint64_t *)keys)[column];
}

static void sort_narrow_keys(int64_t *columns, const uint32_t *keys, int64_t width,
                             Entry *entries) {
    for (int64_t i = 0; i < width; i++)
        entries[i] = entry_of((int32_t)(keys[i] ^ INT32_MAX), ~(uint32_t)i);
    sort_largest(entries, entries + width, width, (Range){0, width});
    for (int64_t i = 0; i < width; i++)
        columns[i] = ~(uint32_t)entries[i];
}

static void sort_row(const Job *job, const Call *call, const char *keys, void *result) {
    DType dtype = operand_type(job->node, 0).dtype;
    int64_t width = row_width(job);
    int64_t *columns = result;
    if (dtype == DTYPE_U32 && width >= SIEVE_SLACK && width <= UINT32_MAX) {
        sort_narrow_keys(columns, (const uint32_t *)keys, width, call->scratch);
        return;
    }
    Pair *entries = call->scratch;
    for (int64_t i = 0; i < width; i++)
        entries[i] = (Pair){key_at(dtype, keys, i), i};
    sort_entries(entries, entries, entries + width, width);
    for (int64_t i = 0; i < width; i++)
        columns[i] = entries[i].column;
}

// Open addressing. An empty slot has a negative column.
static Pair *find_slot(Pair *table, int bits, uint64_t key) {
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t slot = (key ^ key >> 32) * golden_ratio >> (64 - bits);
    while (table[slot].column >= 0 && table[slot].key != key)
        slot = (slot + 1) & ((UINT64_C(1) << bits) - 1);
    return &table[slot];
}

static int most_table_bits(int64_t width) {
    return bit_length((uint64_t)(width + width / 2));
}

// The table starts small, since few distinct keys then stay in cache. To grow, it starts again.
static void match_row(const Job *job, const Call *call, const char *keys, void *result) {
    DType dtype = operand_type(job->node, 0).dtype;
    int64_t width = row_width(job);
    int64_t *firsts = result;
    int most_bits = most_table_bits(width);
    for (int64_t i = 0, bits = FIRST_TABLE_BITS; i < width; bits += GROWTH_BITS) {
        bits = MIN(bits, most_bits);
        memset(call->scratch, -1, sizeof(Pair) << bits);
        int64_t room = bits < most_bits ? INT64_C(1) << (bits - 2) : INT64_MAX;
        for (i = 0; i < width && room > 0; i++) {
            uint64_t key = key_at(dtype, keys, i);
            Pair *slot = find_slot(call->scratch, (int)bits, key);
            if (slot->column < 0) {
                *slot = (Pair){key, i};
                room--;
            }
            firsts[i] = slot->column;
        }
    }
}

static bool prepare_rows(Arena *arena G_GNUC_UNUSED, const Job *job, Prepared *prepared,
                         Error *error G_GNUC_UNUSED) {
    int64_t entries = job->node->primitive == &prim_sort
                          ? 2 * row_width(job)
                          : INT64_C(1) << most_table_bits(row_width(job));
    prepared->state = (void *)job;
    prepared->scratch_bytes = entries * (int64_t)sizeof(Pair);
    return true;
}

static void run_sort(void *job, const Call *call) {
    job_for_each_row(job, call, sort_row);
}

static void run_first_equal(void *job, const Call *call) {
    job_for_each_row(job, call, match_row);
}

const Routine routine_sort = {&prim_sort, prepare_rows, run_sort};
const Routine routine_first_equal = {&prim_first_equal, prepare_rows, run_first_equal};
