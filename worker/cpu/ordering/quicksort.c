// Quicksort between two buffers. In a short range, each entry's place is the number that exceed it.
#include "worker/cpu/ordering/quicksort.h"

#include "common/base/vectorise.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHORT = 16,
    LONGEST_COUNTED = 48,
    MOST_LEVELS = 96, // after which the pivots are taken to be bad by design
};

typedef struct {
    Entry entries[LONGEST_COUNTED];
    int64_t places[LONGEST_COUNTED];
} Tally;

static inline __attribute__((always_inline)) void tally_lanes(Tally *restrict t, const Entry *from,
                                                              int64_t count, int lanes) {
    for (int i = 0; i < lanes; i++) {
        t->entries[i] = from[i];
        t->places[i] = 0;
    }
    for (int64_t other = 0; other < count; other++)
        _Pragma("GCC unroll 6") for (int i = 0; i < lanes; i++) t->places[i] +=
            from[other] > t->entries[i];
}

VECTORISED static void tally(Tally *restrict t, const Entry *from, int64_t count) {
    if (count <= SHORT)
        tally_lanes(t, from, count, SHORT);
    else if (count <= 2 * (int64_t)SHORT)
        tally_lanes(t, from, count, 2 * SHORT);
    else
        tally_lanes(t, from, count, LONGEST_COUNTED);
}

static void sort_by_counting(Entry *to, const Entry *from, int64_t count) {
    Tally t;
    tally(&t, from, count);
    for (int64_t i = 0; i < count; i++)
        to[t.places[i]] = t.entries[i];
}

static Entry median(const Entry *x, int64_t stride) {
    Entry low = MIN(x[0], x[stride]), high = MAX(x[0], x[stride]);
    return MAX(low, MIN(high, x[2 * stride]));
}

static Entry choose_pivot(const Entry *x, int64_t count) {
    int64_t ninth = count / 9;
    x += ninth / 2;
    Entry medians[] = {median(x, 3 * ninth), median(x + ninth, 3 * ninth),
                       median(x + 2 * ninth, 3 * ninth)};
    return median(medians, 1);
}

static int compare_descending(const void *a, const void *b) {
    Entry x = *(const Entry *)a, y = *(const Entry *)b;
    return (x < y) - (x > y);
}

// `to` is either `from` or `spare`.
static void sort_range(Entry *to, Entry *from, Entry *spare, int64_t count, Range wanted,
                       int level) {
    if (count <= LONGEST_COUNTED) {
        sort_by_counting(to, from, count);
    } else if (level == MOST_LEVELS) {
        qsort(memmove(to, from, (size_t)count * sizeof *to), (size_t)count, sizeof *to,
              compare_descending);
    } else {
        int64_t above = sieve_partition(spare, from, count, choose_pivot(from, count));
        if (wanted.start < above)
            sort_range(to, spare, from, above, wanted, level + 1);
        if (wanted.end > above)
            sort_range(to + above, spare + above, from + above, count - above,
                       (Range){wanted.start - above, wanted.end - above}, level + 1);
    }
}

void sort_largest(Entry *entries, Entry *spare, int64_t count, Range wanted) {
    sort_range(entries, entries, spare, count, wanted, 0);
}
