#include "worker/cpu/ordering/sieves.h"

#include "common/base/vectorise.h"

#include <glib.h>

enum {
    LANES = 16
};

static Sifted between_plainly(int32_t *kept, const int32_t *bits, int64_t count, int32_t flip,
                              int32_t low, int32_t high) {
    Sifted sifted = {0};
    for (int64_t i = 0; i < count; i++) {
        int32_t key = kept[sifted.within] = key_of_bits(bits[i], flip);
        sifted.above += key > high;
        sifted.within += (key >= low) & (key <= high);
    }
    return sifted;
}

static int64_t partition_plainly(Entry *to, const Entry *from, int64_t count, Entry pivot) {
    int64_t above = 0;
    for (int64_t i = 0; i < count; i++) {
        to[above] = to[count - 1 - (i - above)] = from[i];
        above += from[i] > pivot;
    }
    return above;
}

VECTORISED static int64_t candidates_plainly(Candidates *c, int64_t at, int64_t end,
                                             int64_t enough) {
    for (; at < end && c->count < enough; at = MIN(end, at + LANES)) {
        int wanted = at + LANES > end;
        if (!wanted)
            for (int i = 0; i < LANES; i++)
                wanted |= key_of_value(c->row[at + i], c->flip) >= c->least;
        for (int64_t i = at; wanted && i < MIN(end, at + LANES); i++) {
            int32_t key = key_of_value(c->row[i], c->flip);
            c->entries[c->count] = entry_of(key, (uint32_t)i ^ c->tag_mask);
            c->count += key >= c->least;
        }
    }
    return at;
}

#if defined(__x86_64__)
#include <immintrin.h>

#define WIDE __attribute__((target("avx512f,popcnt")))
#define WIDEST(pass) (has_avx512 ? pass##_widely : pass##_plainly)

static bool has_avx512;

// For each mask of eight lanes: those that are set, and then the others.
static uint8_t partings[1 << LANES / 2][LANES / 2];

__attribute__((constructor)) static void prepare_avx512(void) {
    for (size_t mask = 0; mask < G_N_ELEMENTS(partings); mask++)
        for (int lane = 0, front = 0, back = LANES / 2; lane < LANES / 2; lane++)
            partings[mask][mask >> lane & 1 ? front++ : --back] = (uint8_t)lane;
    __builtin_cpu_init();
    has_avx512 =
        __builtin_cpu_supports("avx512f") && g_strcmp0(g_getenv("SHOAL_VECTORS"), "avx2") != 0;
}

static __mmask16 first_lanes(int64_t count) {
    return (__mmask16)((1U << MIN(count, LANES)) - 1);
}

WIDE static __m512i keys_of_bits(__m512i bits, int32_t flip) {
    return bits ^ (_mm512_srai_epi32(bits, 31) & _mm512_set1_epi32(flip));
}

WIDE static inline void keep_between(Sifted *sifted, int32_t *kept, __mmask16 lanes, __m512i keys,
                                     int32_t low, int32_t high) {
    __mmask16 above = _mm512_mask_cmpgt_epi32_mask(lanes, keys, _mm512_set1_epi32(high));
    __mmask16 within = _mm512_mask_cmpge_epi32_mask(lanes, keys, _mm512_set1_epi32(low)) & ~above;
    // Merging into the keys spares some processors a false dependence.
    _mm512_storeu_si512(kept + sifted->within, _mm512_mask_compress_epi32(keys, within, keys));
    sifted->above += __builtin_popcount(above);
    sifted->within += __builtin_popcount(within);
}

WIDE static Sifted between_widely(int32_t *kept, const int32_t *bits, int64_t count, int32_t flip,
                                  int32_t low, int32_t high) {
    Sifted sifted = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        keep_between(&sifted, kept, first_lanes(LANES),
                     keys_of_bits(_mm512_loadu_si512(bits + i), flip), low, high);
    __mmask16 rest = first_lanes(count - i);
    keep_between(&sifted, kept, rest, keys_of_bits(_mm512_maskz_loadu_epi32(rest, bits + i), flip),
                 low, high);
    return sifted;
}

WIDE static int64_t partition_widely(Entry *to, const Entry *from, int64_t count, Entry pivot) {
    int64_t front = 0, back = count, i = 0;
    for (; i + LANES <= count; i += LANES / 2) { // while there is room for a vector at each end
        __m512i x = _mm512_loadu_si512(from + i);
        __mmask8 above = _mm512_cmpgt_epi64_mask(x, _mm512_set1_epi64(pivot));
        x = _mm512_permutexvar_epi64(_mm512_cvtepu8_epi64(_mm_loadu_si64(partings[above])), x);
        _mm512_storeu_si512(to + front, x);
        _mm512_storeu_si512(to + back - LANES / 2, x);
        front += __builtin_popcount(above);
        back -= LANES / 2 - __builtin_popcount(above);
    }
    for (; i < count; i += LANES / 2) {
        __mmask8 lanes = (__mmask8)first_lanes(count - i);
        __m512i x = _mm512_maskz_loadu_epi64(lanes, from + i);
        __mmask8 above = _mm512_mask_cmpgt_epi64_mask(lanes, x, _mm512_set1_epi64(pivot));
        int high = __builtin_popcount(above), low = __builtin_popcount(lanes ^ above);
        _mm512_mask_storeu_epi64(to + front, (__mmask8)((1U << high) - 1),
                                 _mm512_mask_compress_epi64(x, above, x));
        _mm512_mask_storeu_epi64(to + back - low, (__mmask8)((1U << low) - 1),
                                 _mm512_mask_compress_epi64(x, lanes ^ above, x));
        front += high;
        back -= low;
    }
    return front;
}

// Floats are compared as such, which is quicker than making their keys. The pool flushes
// subnormals.
WIDE static inline __mmask16 reaching(__mmask16 lanes, __m512i bits, __m512i least, bool floats) {
    return floats ? _mm512_mask_cmp_ps_mask(lanes, _mm512_castsi512_ps(bits),
                                            _mm512_castsi512_ps(least), _CMP_NLT_UQ)
                  : _mm512_mask_cmpge_epi32_mask(lanes, bits, least);
}

WIDE static inline void add_candidates(Candidates *c, int64_t at, __mmask16 lanes, __m512i bits) {
    const __m512i steps = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m512i pairs = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    __m512i keys = keys_of_bits(bits, c->flip);
    if (c->flip) {
        __m512 x = _mm512_castsi512_ps(bits);
        keys = _mm512_maskz_mov_epi32(_mm512_cmpneq_ps_mask(x, _mm512_setzero_ps()), keys);
        keys = _mm512_mask_set1_epi32(keys, _mm512_cmpunord_ps_mask(x, x), INT32_MAX);
    }
    lanes = _mm512_mask_cmpge_epi32_mask(lanes, keys, _mm512_set1_epi32(c->least));
    __m512i tags = _mm512_add_epi32(steps, _mm512_set1_epi32((int32_t)at)) ^
                   _mm512_set1_epi32((int32_t)c->tag_mask);
    keys = _mm512_mask_compress_epi32(keys, lanes, keys);
    tags = _mm512_mask_compress_epi32(tags, lanes, tags);
    __m512i later_pairs = _mm512_add_epi32(pairs, _mm512_set1_epi32(LANES / 2));
    Entry *next = c->entries + c->count;
    _mm512_storeu_si512(next, _mm512_permutex2var_epi32(tags, pairs, keys));
    _mm512_storeu_si512(next + LANES / 2, _mm512_permutex2var_epi32(tags, later_pairs, keys));
    c->count += __builtin_popcount(lanes);
}

WIDE static int64_t candidates_widely(Candidates *candidates, int64_t at, int64_t end,
                                      int64_t enough) {
    enum {
        SKIPPED = 4 * LANES,
        SMALLEST_NORMAL = 0x800000,
    };
    Candidates c = *candidates;
    int32_t bound = c.flip && c.least > 0 ? MAX(c.least, SMALLEST_NORMAL) : c.least;
    __m512i least = _mm512_set1_epi32(key_of_bits(bound, c.flip));
    while (at < end && c.count < enough) {
        for (; at + SKIPPED <= end; at += SKIPPED) {
            __mmask16 any = 0;
            _Pragma("GCC unroll 4") for (int i = 0; i < SKIPPED; i += LANES) any |=
                reaching(first_lanes(LANES), _mm512_loadu_si512(c.row + at + i), least, c.flip);
            if (any)
                break;
        }
        for (int64_t stop = MIN(end, at + SKIPPED); at < stop && c.count < enough; at += LANES) {
            __mmask16 lanes = first_lanes(end - at);
            add_candidates(&c, at, lanes, _mm512_maskz_loadu_epi32(lanes, c.row + at));
        }
    }
    candidates->count = c.count;
    return MIN(at, end);
}
#else
#define WIDEST(pass) pass##_plainly
#endif

Sifted sieve_between(int32_t *kept, const int32_t *bits, int64_t count, int32_t flip, int32_t low,
                     int32_t high) {
    return WIDEST(between)(kept, bits, count, flip, low, high);
}

int64_t sieve_partition(Entry *to, const Entry *from, int64_t count, Entry pivot) {
    return WIDEST(partition)(to, from, count, pivot);
}

int64_t sieve_candidates(Candidates *c, int64_t start, int64_t end, int64_t enough) {
    return WIDEST(candidates)(c, start, end, enough);
}
