// Finding each of a few kinds of byte in a text, 64 bytes at a time. Cells are too short for
// memchr.
#pragma once

#include "common/tensor/strings.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    FINDER_BLOCK = 64,
    FINDER_NEEDLES = 4,
};

typedef signed char Lanes __attribute__((vector_size(16)));

// Copy it into a local variable for a tight loop, and it will stay in registers.
typedef struct {
    Bytes text;
    size_t block_end;
    uint64_t found;  // a bit for each place in that block that has not been given
    uint64_t firsts; // and for each that has the first needle
    const Lanes *needles;
} Finder;

static inline Lanes needle_of(char byte) {
    return (Lanes){0} + (signed char)byte;
}

// Borrows FINDER_NEEDLES needles, which may repeat.
static inline Finder finder_of(Bytes text, const Lanes *needles) {
    return (Finder){text, .needles = needles};
}

// A bit for each lane.
static inline uint64_t lane_bits(Lanes truths) {
#ifdef __SSE2__
    return (uint64_t)_mm_movemask_epi8((__m128i)truths);
#else
    uint64_t bits = 0;
    for (size_t i = 0; i < sizeof truths; i++)
        bits |= (uint64_t)(truths[i] & 1) << i;
    return bits;
#endif
}

G_ALWAYS_INLINE static inline void search_block(Finder *finder, const char *block) {
    const Lanes *needles = finder->needles;
    finder->found = finder->firsts = 0;
#pragma GCC unroll 4
    for (size_t at = 0; at < FINDER_BLOCK; at += sizeof(Lanes)) {
        Lanes lanes;
        memcpy(&lanes, block + at, sizeof lanes);
        Lanes first = (Lanes)(lanes == needles[0]);
        Lanes other =
            (Lanes)((lanes == needles[1]) | (lanes == needles[2]) | (lanes == needles[3]));
        finder->firsts |= lane_bits(first) << at;
        finder->found |= lane_bits(first | other) << at;
    }
}

// False at the text's end.
G_ALWAYS_INLINE static inline bool finder_next_block(Finder *finder) {
    Bytes text = finder->text;
    size_t at = finder->block_end;
    if (at + FINDER_BLOCK <= text.length) {
        search_block(finder, text.data + at);
    } else if (at < text.length) {
        char last[FINDER_BLOCK] = {0};
        search_block(finder, memcpy(last, text.data + at, text.length - at));
        finder->found &= (UINT64_C(1) << (text.length - at)) - 1;
    } else {
        finder->found = 0;
        return false;
    }
    finder->block_end += FINDER_BLOCK;
    return true;
}

// The next place that has a needle, or else the text's length.
G_ALWAYS_INLINE static inline size_t finder_next(Finder *finder) {
    while (!finder->found)
        if (!finder_next_block(finder))
            return finder->text.length;
    size_t place = finder->block_end - FINDER_BLOCK + (size_t)__builtin_ctzll(finder->found);
    finder->found &= finder->found - 1;
    return place;
}

// Likewise for the first needle, passing over the others.
G_ALWAYS_INLINE static inline size_t finder_next_first(Finder *finder) {
    while (!(finder->found & finder->firsts))
        if (!finder_next_block(finder))
            return finder->text.length;
    int bit = __builtin_ctzll(finder->found & finder->firsts);
    finder->found &= ~UINT64_C(1) << bit;
    return finder->block_end - FINDER_BLOCK + (size_t)bit;
}

// Passes over the needles before that place.
static inline void finder_skip_to(Finder *finder, size_t place) {
    if (place < finder->block_end) {
        finder->found &= UINT64_MAX << (place + FINDER_BLOCK - finder->block_end);
    } else {
        finder->found = 0;
        finder->block_end = place;
    }
}
