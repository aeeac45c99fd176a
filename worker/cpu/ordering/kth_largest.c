// Selection in linear time. A sample gives two bounds that nearly always enclose the answer, one
// pass keeps what lies between them, and so on with those.
#include "common/base/vectorise.h"
#include "common/primitives/primitives.h"
#include "worker/cpu/ordering/sieves.h"
#include "worker/cpu/routine.h"

#include <math.h>

enum {
    SHORT = 32,
    LONGEST_COUNTED = 64,
    LARGEST_SAMPLE = 256,
    JITTER_BITS = 12,
    MOST_SETBACKS = 3, // after which the range of keys is halved instead
};

typedef struct {
    int32_t low;
    int32_t high;
} Bounds;

// The keys whose ranks are at most `best` and `worst`, which count from 1, have these as their
// least.
static inline __attribute__((always_inline)) Bounds
rank_keys(const int32_t *bits, int count, int32_t flip, int best, int worst, int lanes) {
    int32_t keys[LARGEST_SAMPLE], above[LARGEST_SAMPLE];
    for (int i = 0; i < lanes; i++) {
        keys[i] = INT32_MIN;
        above[i] = 0;
    }
    for (int i = 0; i < count; i++)
        keys[i] = key_of_bits(bits[i], flip);
    for (int other = 0; other < count; other++)
        _Pragma("GCC unroll 16") for (int i = 0; i < lanes; i++) above[i] += keys[other] > keys[i];
    int32_t low = INT32_MAX, high = INT32_MAX;
    for (int i = 0; i < lanes; i++) {
        int32_t key = keys[i];
        int32_t within_worst = above[i] < worst ? key : INT32_MAX;
        int32_t within_best = above[i] < best ? key : INT32_MAX;
        low = MIN(low, within_worst);
        high = MIN(high, within_best);
    }
    return (Bounds){low, high};
}

// The keys of two ranks. Beyond the ends lie the ends of all keys.
VECTORISED static Bounds keys_of_ranks(const int32_t *bits, int count, int32_t flip, int best,
                                       int worst) {
    Bounds bounds = count <= SHORT       ? rank_keys(bits, count, flip, best, worst, SHORT)
                    : count <= 2 * SHORT ? rank_keys(bits, count, flip, best, worst, 2 * SHORT)
                    : count <= 4 * SHORT
                        ? rank_keys(bits, count, flip, best, worst, 4 * SHORT)
                        : rank_keys(bits, count, flip, best, worst, LARGEST_SAMPLE);
    return (Bounds){worst > count ? INT32_MIN : bounds.low, bounds.high};
}

static Bounds sampled_bounds(const int32_t *bits, int64_t count, int32_t flip, int64_t k,
                             double deviations) {
    int size = SHORT;
    while (size < LARGEST_SAMPLE && (int64_t)size * size < count / 2)
        size *= 2;
    int32_t sample[LARGEST_SAMPLE];
    uint32_t jitter = (uint32_t)count; // so that no period of the data is the sample's
    for (int i = 0; i < size; i++) {
        jitter = jitter * 1664525 + 1013904223;
        sample[i] = bits[((int64_t)i << JITTER_BITS | jitter >> (32 - JITTER_BITS)) * count >>
                         (JITTER_BITS + __builtin_ctz((unsigned)size))];
    }
    double share = ((double)k - 0.5) / (double)count, rank = share * size + 1;
    double margin = deviations * (sqrt(size * share * (1 - share)) + 0.3);
    return keys_of_ranks(sample, size, flip, (int)floor(rank - margin), (int)(rank + margin));
}

// The answer is the k-th largest of `count` keys, and lies within `known`.
static int32_t select_key(const int32_t *bits, int64_t count, int32_t flip, int64_t k,
                          int32_t *kept, int32_t *spare) {
    Bounds known = {INT32_MIN, INT32_MAX};
    bool missed = false;
    for (int setbacks = 0; count > LONGEST_COUNTED;) {
        Bounds trial = known;
        if (!missed && setbacks >= MOST_SETBACKS)
            trial.high = (int32_t)(((int64_t)known.low + known.high) >> 1);
        else if (!missed) // ties may leave everything between two bounds, but not at one
            trial = sampled_bounds(bits, count, flip, k, setbacks > 0 ? 0 : 2);
        Sifted sifted = sieve_between(kept, bits, count, flip, trial.low, trial.high);
        missed = k <= sifted.above || k > sifted.above + sifted.within;
        if (missed && k <= sifted.above)
            known.low = trial.high + 1;
        else if (missed)
            known.high = trial.low - 1;
        else
            known = (Bounds){MAX(known.low, trial.low), MIN(known.high, trial.high)};
        if (known.low == known.high)
            return known.low;
        if (missed)
            continue;
        setbacks += sifted.within > count - count / 8;
        k -= sifted.above;
        count = sifted.within;
        flip = 0;
        bits = kept;
        kept = spare;
        spare = (int32_t *)bits;
    }
    return keys_of_ranks(bits, (int)count, flip, (int)k, (int)k).high;
}

static int64_t row_width(const Job *job) {
    return job->rule->extents.at[job->rule->extents.rank - 1];
}

static void select_row(const Job *job, const Call *call, const char *row, void *result) {
    int32_t flip = operand_type(job->node, 0).dtype == DTYPE_F32 ? INT32_MAX : 0;
    int32_t *kept = call->scratch;
    int32_t key =
        select_key((const int32_t *)row, row_width(job), flip, job->node->attributes->count, kept,
                   kept + row_width(job) + SIEVE_SLACK);
    *(int32_t *)result = key_of_bits(key, flip);
}

static bool prepare_selection(Arena *arena G_GNUC_UNUSED, const Job *job, Prepared *prepared,
                              Error *error G_GNUC_UNUSED) {
    prepared->state = (void *)job;
    prepared->scratch_bytes = 2 * (row_width(job) + SIEVE_SLACK) * (int64_t)sizeof(int32_t);
    return true;
}

static void run_selection(void *job, const Call *call) {
    job_for_each_row(job, call, select_row);
}

const Routine routine_kth_largest = {&prim_kth_largest, prepare_selection, run_selection};
