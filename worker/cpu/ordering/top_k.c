// Top-k: a vectorised pass skips what cannot beat the list's last entry, which is nearly all.
// The commonest dtypes go by shortlist.h instead.
#include "common/primitives/top_k.h"

#include "common/base/vectorise.h"
#include "common/primitives/primitives.h"
#include "worker/cpu/ordering/shortlist.h"

#include <string.h>

enum {
    LONG_STRIDE = 64,
    SHORT_STRIDE = 16,
    GROUPS = 128,
    MOST_SAMPLED = 64 * 1024, // elements, which the second pass finds in cache
    LONGEST_INSERTED = 64,    // longer lists take their new entries in sorted batches
};

// The first index from `start` on whose element is not at most the threshold, or `end`.
typedef int64_t (*Search)(const void *row, int64_t start, int64_t end, const void *threshold);

// Finds a threshold that at least k of the elements exceed, and not many more: the largest of the
// maxima of GROUPS groups that k others exceed. False if ties leave none.
typedef bool (*Floor)(const void *elements, int64_t count, int64_t k, void *threshold);

#define SKIP_STRIDES(stride)                                                                       \
    for (; start + (stride) <= end; start += (stride)) {                                           \
        int below = 0;                                                                             \
        for (int i = 0; i < (stride); i++)                                                         \
            below += x[start + i] <= limit;                                                        \
        if (below != (stride))                                                                     \
            break;                                                                                 \
    }

#define DEFINE_SEARCH(name, T)                                                                     \
    VECTORISED static int64_t name(const void *row, int64_t start, int64_t end,                    \
                                   const void *threshold) {                                        \
        typedef T Item;                                                                            \
        const Item *x = row;                                                                       \
        Item limit;                                                                                \
        __builtin_memcpy(&limit, threshold, sizeof limit);                                         \
        SKIP_STRIDES(LONG_STRIDE)                                                                  \
        SKIP_STRIDES(SHORT_STRIDE)                                                                 \
        while (start < end && x[start] <= limit)                                                   \
            start++;                                                                               \
        return start;                                                                              \
    }

#define DEFINE_FLOOR(name, T)                                                                      \
    VECTORISED static bool name(const void *elements, int64_t count, int64_t k, void *threshold) { \
        typedef T Item;                                                                            \
        const Item *x = elements;                                                                  \
        Item most[GROUPS];                                                                         \
        int above[GROUPS] = {0};                                                                   \
        memcpy(most, x, sizeof most);                                                              \
        for (int64_t start = GROUPS; start + GROUPS <= count; start += GROUPS)                     \
            _Pragma("GCC unroll 8") for (int i = 0; i < GROUPS; i++) most[i] =                     \
                x[start + i] > most[i] ? x[start + i] : most[i];                                   \
        for (int other = 0; other < GROUPS; other++)                                               \
            for (int i = 0; i < GROUPS; i++)                                                       \
                above[i] += most[other] > most[i];                                                 \
        int least = INT32_MAX;                                                                     \
        for (int i = 0; i < GROUPS; i++) {                                                         \
            int rank = above[i] >= (int)k ? above[i] * GROUPS + i : INT32_MAX;                     \
            least = MIN(least, rank);                                                              \
        }                                                                                          \
        memcpy(threshold, &most[least % GROUPS], sizeof(Item));                                    \
        return least < INT32_MAX;                                                                  \
    }

#define DEFINE_FILTER(suffix, T) DEFINE_SEARCH(search_##suffix, T) DEFINE_FLOOR(floor_##suffix, T)

DEFINE_FILTER(i8, int8_t)
DEFINE_FILTER(i16, int16_t)
DEFINE_FILTER(i32, int32_t)
DEFINE_FILTER(i64, int64_t)
DEFINE_FILTER(u8, uint8_t)
DEFINE_FILTER(u16, uint16_t)
DEFINE_FILTER(u32, uint32_t)
DEFINE_FILTER(u64, uint64_t)
DEFINE_FILTER(f32, float)
DEFINE_FILTER(f64, double)

static const struct {
    Search search;
    Floor floor;
} filters[DTYPE_COUNT] = {
    [DTYPE_I8] = {search_i8, floor_i8},    [DTYPE_I16] = {search_i16, floor_i16},
    [DTYPE_I32] = {search_i32, floor_i32}, [DTYPE_I64] = {search_i64, floor_i64},
    [DTYPE_U8] = {search_u8, floor_u8},    [DTYPE_U16] = {search_u16, floor_u16},
    [DTYPE_U32] = {search_u32, floor_u32}, [DTYPE_U64] = {search_u64, floor_u64},
    [DTYPE_F32] = {search_f32, floor_f32}, [DTYPE_F64] = {search_f64, floor_f64},
};

typedef struct {
    Combination lists;
    bool distinct;
    Ranked *best;
    int64_t k;
    Ranked *batch;
    int64_t waiting;
} Selection;

static void merge_batch(Selection *s) {
    if (s->waiting == 0)
        return;
    s->waiting = sort_ranked(s->batch, s->waiting);
    combination_reset(&s->lists, s->batch + s->waiting, (s->k - s->waiting) * RANKED_FIELDS);
    combination_apply(&s->lists, s->best, s->batch, s->lists.group);
    s->waiting = 0;
}

static void offer(Selection *s, Ranked entry) {
    if (s->k > LONGEST_INSERTED) {
        s->batch[s->waiting++] = entry;
        if (s->waiting == s->k)
            merge_batch(s);
        return;
    }
    int64_t at = s->k;
    while (at > 0 && ranked_before(&entry, &s->best[at - 1]))
        at--;
    if ((at > 0 && ranked_absorb(&s->best[at - 1], &entry)) || at == s->k)
        return;
    memmove(&s->best[at + 1], &s->best[at], (size_t)(s->k - 1 - at) * sizeof(Ranked));
    s->best[at] = entry;
}

// The bits of the largest element that cannot change the list. False if there is none.
static bool find_threshold(const Selection *s, DType dtype, int64_t *threshold) {
    const Ranked *last = &s->best[s->k - 1];
    if (last->index == RANKED_NOTHING.index ||
        (s->distinct && last->key == scalar_lowest(dtype).integer))
        return false;
    // The list's entries come from lower columns, so an equal element matters only if it is
    // absorbed.
    *threshold = s->distinct ? last->key - 1 : last->bits;
    return true;
}

static void select_from_row(Selection *s, DType dtype, const char *row, Range columns) {
    int bytes = dtype_bytes(dtype);
    int64_t threshold = 0;
    int64_t sampled = MIN(columns.end - columns.start, MOST_SAMPLED);
    bool has_floor = !s->distinct && s->k <= GROUPS / 2 && sampled >= 2 * GROUPS &&
                     !find_threshold(s, dtype, &threshold) &&
                     filters[dtype].floor(row + columns.start * bytes, sampled, s->k, &threshold);
    for (int64_t at = columns.start; at < columns.end; at++) {
        if (find_threshold(s, dtype, &threshold) || has_floor)
            at = filters[dtype].search(row, at, columns.end, &threshold);
        if (at < columns.end)
            offer(s, (s->distinct ? rank_distinct : rank_element)(dtype, row + at * bytes, at));
    }
    merge_batch(s);
}

static bool prepare_top_k(Arena *arena G_GNUC_UNUSED, const Job *job, Prepared *prepared,
                          Error *error G_GNUC_UNUSED) {
    prepared->state = (void *)job;
    prepared->scratch_bytes = shortlist_suits(job->node)
                                  ? shortlist_scratch_bytes(job->node)
                                  : job->node->attributes->count * (int64_t)sizeof(Ranked);
    return true;
}

static void select_row(const Job *job, const Call *call, const char *row, void *list) {
    const Type *type = &job->node->operands.at[0]->type;
    int64_t k = job->node->attributes->count;
    Selection s = {.lists = {COMBINE_TOP_K, DTYPE_I64, k * RANKED_FIELDS},
                   .distinct = job->node->primitive == &prim_top_distinct,
                   .best = list,
                   .k = k,
                   .batch = call->scratch};
    if (!job->combining)
        combination_reset(&s.lists, s.best, s.lists.group);
    select_from_row(&s, type->dtype, row, call->ranges->at[type->shape.rank - 1]);
}

static void run_top_k(void *state, const Call *call) {
    const Job *job = state;
    job_for_each_row(job, call, shortlist_suits(job->node) ? shortlist_row : select_row);
}

const Routine routine_top_k = {&prim_top_k, prepare_top_k, run_top_k};
const Routine routine_top_distinct = {&prim_top_distinct, prepare_top_k, run_top_k};
