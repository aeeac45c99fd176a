// Passes that keep some of a row's elements, with no branch for each. They use AVX-512's
// compression where the processor has it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SIEVE_SLACK = 16 // elements beyond those that it keeps, which a pass may overwrite
};

// A key is a signed integer with the order of a 32-bit element. `flip` is INT32_MAX for the bits of
// a float and 0 for an integer. The function is its own inverse.
static inline int32_t key_of_bits(int32_t bits, int32_t flip) {
    return bits ^ (bits >> 31 & flip);
}

// Likewise, but every NaN has the highest key, and zeros and subnormals have the key 0.
static inline int32_t key_of_value(int32_t bits, int32_t flip) {
    enum {
        SMALLEST_NORMAL = 0x800000,
        INFINITE = 0x7f800000
    };
    int32_t size = bits & INT32_MAX;
    if (flip && (size < SMALLEST_NORMAL || size > INFINITE))
        return size > INFINITE ? INT32_MAX : 0;
    return key_of_bits(bits, flip);
}

// A key and, in the low half, something that orders equal keys.
typedef int64_t Entry;

static inline Entry entry_of(int32_t key, uint32_t tag) {
    return (Entry)((uint64_t)key << 32 | tag);
}

static inline int32_t entry_key(Entry entry) {
    return (int32_t)(entry >> 32);
}

typedef struct {
    int64_t above;
    int64_t within;
} Sifted;

// Keeps the keys of bits from `low` to `high`, and counts those above.
Sifted sieve_between(int32_t *kept, const int32_t *bits, int64_t count, int32_t flip, int32_t low,
                     int32_t high);

// Puts the entries above the pivot first and the others last, and returns how many are above.
// It needs no slack.
int64_t sieve_partition(Entry *to, const Entry *from, int64_t count, Entry pivot);

// Gathers a row's candidates for a list of its largest.
typedef struct {
    const int32_t *row;
    int32_t flip;
    uint32_t tag_mask; // an entry's tag is its column xor this
    int32_t least;     // the lowest key_of_value that is wanted
    Entry *entries;
    int64_t count;
} Candidates;

// Adds those from column `start` on, until `end` or until there are at least `enough`. Returns the
// column that it has reached. It needs the slack beyond `enough`.
int64_t sieve_candidates(Candidates *c, int64_t start, int64_t end, int64_t enough);
