// The k-th largest of the maxima of a few times k interleaved groups is a floor that little more
// than k elements reach, in whatever order they lie. A new one is taken when candidates abound.
#include "worker/cpu/ordering/shortlist.h"

#include "common/base/numbers.h"
#include "common/base/vectorise.h"
#include "common/primitives/primitives.h"
#include "common/primitives/top_k.h"
#include "worker/cpu/ordering/quicksort.h"

#include <string.h>

enum {
    LANES = 16,
    SURVEYED = 16 * 1024,   // elements for a floor, which the sieve then finds in cache
    SURVEYED_FOR_EACH = 32, // group, if that is more
    SPARE_CANDIDATES = 256,
    LEAST_HASHED = 200,
    SPARE_ROOMS = 4, // for a hash table that is at most a quarter full, or a Ranked list
};

typedef struct {
    Candidates found;
    Entry *spare;
    int64_t k;
    bool distinct;
    bool is_closed; // no later element can enter
} Shortlist;

static int64_t row_width(const Node *node) {
    Dims shape = operand_type(node, 0).shape;
    return shape.at[shape.rank - 1];
}

bool shortlist_suits(const Node *node) {
    DType dtype = operand_type(node, 0).dtype;
    return (dtype == DTYPE_F32 || dtype == DTYPE_I32) && row_width(node) <= INT32_MAX;
}

static int64_t most_candidates(const Node *node) {
    return MIN(4 * node->attributes->count + SPARE_CANDIDATES, row_width(node));
}

static int64_t room_for(const Node *node) {
    return round_up(most_candidates(node) + 2 * (int64_t)SIEVE_SLACK, LANES);
}

// Candidates, maxima and the spare.
int64_t shortlist_scratch_bytes(const Node *node) {
    return (2 + SPARE_ROOMS) * room_for(node) * (int64_t)sizeof(Entry);
}

// Leaves the last of each key, by hashing.
static int64_t drop_repeats(Entry *entries, int64_t count, Entry *spare) {
    const uint32_t golden_ratio = 0x9e3779b9;
    int bits = MIN(64 - __builtin_clzll((uint64_t)count * 4), 32);
    uint32_t *places = memset(spare, 0, sizeof *places << bits); // each one more than its entry's
    int64_t left = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t key = (uint32_t)entry_key(entries[i]);
        uint64_t slot = (uint64_t)((key ^ key >> 15) * golden_ratio) << bits >> 32;
        while (places[slot] && (uint32_t)entry_key(entries[places[slot] - 1]) != key)
            slot = (slot + 1) & ((UINT64_C(1) << bits) - 1);
        if (!places[slot])
            places[slot] = (uint32_t)++left;
        entries[places[slot] - 1] = entries[i];
    }
    return left;
}

static int64_t sort_distinct(Entry *entries, int64_t count, Entry *spare) {
    sort_largest(entries, spare, count, (Range){0, count});
    int64_t left = MIN(count, 1);
    for (int64_t i = 1; i < count; i++) {
        bool is_new = entry_key(entries[i]) != entry_key(entries[i - 1]);
        entries[left] = entries[i];
        left += is_new;
    }
    return left;
}

// Puts the best in their places from `first` to k, and returns the number of those up to k.
static int64_t keep_best(const Shortlist *s, Entry *entries, int64_t count, int64_t first) {
    if (s->distinct && count <= LEAST_HASHED) {
        count = sort_distinct(entries, count, s->spare);
    } else {
        count = s->distinct ? drop_repeats(entries, count, s->spare) : count;
        sort_largest(entries, s->spare, count, (Range){first, s->k});
    }
    return MIN(count, s->k);
}

// There are k entries of this key or more, all from earlier columns. An equal one cannot displace
// them, but it does replace a distinct one's column.
static void require_beyond(Shortlist *s, int32_t key) {
    s->is_closed |= !s->distinct && key == INT32_MAX;
    s->found.least = MAX(s->found.least, key + (!s->distinct && key < INT32_MAX));
}

// By the order of bits, so a negative NaN may be passed over, which only lowers the floor.
VECTORISED static void find_maxima(Entry *maxima, int32_t *restrict most, int64_t groups,
                                   const int32_t *restrict x, int64_t count, int32_t flip) {
    for (int64_t i = 0; i < groups; i++)
        most[i] = INT32_MIN;
    for (int64_t start = 0; start + groups <= count; start += groups) {
        for (int64_t at = 0; at < groups; at += LANES) {
            for (int i = 0; i < LANES; i++) {
                int32_t key = key_of_bits(x[start + at + i], flip);
                most[at + i] = MAX(most[at + i], key);
            }
        }
    }
    for (int64_t i = 0; i < groups; i++)
        maxima[i] = entry_of(key_of_value(key_of_bits(most[i], flip), flip), (uint32_t)i);
}

// Returns the column up to which it has looked.
static int64_t raise_floor(Shortlist *s, Entry *maxima, int64_t start, int64_t end) {
    int64_t groups = round_up(2 * s->k, LANES);
    int64_t count = MIN(end - start, MAX(SURVEYED, SURVEYED_FOR_EACH * groups));
    if (count < 3 * groups)
        return end;
    find_maxima(maxima, (int32_t *)s->spare, groups, s->found.row + start, count, s->found.flip);
    if (keep_best(s, maxima, groups, s->k - 1) == s->k)
        s->found.least = MAX(s->found.least, entry_key(maxima[s->k - 1]));
    return start + count;
}

static Ranked ranked_of(const Shortlist *s, Entry entry) {
    int64_t column = (uint32_t)entry ^ s->found.tag_mask;
    if (s->distinct)
        return (Ranked){.key = entry_key(entry), .bits = column};
    union {
        int32_t integer;
        uint32_t bits;
        float real;
    } x = {s->found.row[column]};
    return (Ranked){s->found.flip ? rank_of_real(x.real) : x.integer, column, x.bits};
}

static void write_list(const Shortlist *s, Ranked *list) {
    for (int64_t i = 0; i < s->k; i++)
        list[i] = i < s->found.count ? ranked_of(s, s->found.entries[i]) : RANKED_NOTHING;
}

void shortlist_row(const Job *job, const Call *call, const char *row, void *list) {
    const Node *node = job->node;
    Type type = operand_type(node, 0);
    bool distinct = node->primitive == &prim_top_distinct;
    Entry *entries = call->scratch, *maxima = entries + room_for(node);
    Shortlist s = {{(const int32_t *)row, type.dtype == DTYPE_F32 ? INT32_MAX : 0,
                    distinct ? 0 : UINT32_MAX, INT32_MIN, entries},
                   maxima + room_for(node),
                   node->attributes->count,
                   distinct};
    Range columns = call->ranges->at[type.shape.rank - 1];
    const Ranked *last = (const Ranked *)list + s.k - 1;
    int64_t at = columns.start, surveyed = at, enough = most_candidates(node);
    if (job->combining && last->index != RANKED_NOTHING.index)
        require_beyond(&s,
                       key_of_value((int32_t)(distinct ? last->key : last->bits), s.found.flip));
    else
        surveyed = raise_floor(&s, maxima, at, columns.end);
    while (at < columns.end && !s.is_closed) {
        at = sieve_candidates(&s.found, at, columns.end, enough);
        s.found.count = keep_best(&s, entries, s.found.count, 0);
        if (s.found.count == s.k)
            require_beyond(&s, entry_key(entries[s.k - 1]));
        if (at >= surveyed)
            surveyed = raise_floor(&s, maxima, at, columns.end);
    }
    if (!job->combining) {
        write_list(&s, list);
    } else if (s.found.count > 0) {
        Combination lists = {COMBINE_TOP_K, DTYPE_I64, s.k * RANKED_FIELDS};
        write_list(&s, (Ranked *)s.spare);
        combination_apply(&lists, list, s.spare, lists.group);
    }
}
