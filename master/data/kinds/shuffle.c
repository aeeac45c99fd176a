// Random numbers, and shuffling through a buffer. With seeds, both are TensorFlow's.
#include "master/data/kinds/kinds.h"
#include "master/data/pipeline.h"
#include "master/ops/state.h"

// Philox 4x32-10, as master/ops/philox.c builds it for the workers, a word at a time.
typedef struct {
    uint64_t key;
    uint64_t stream;
    uint64_t drawn;
    uint32_t block[4];
} Words;

static uint32_t next_word(Words *words) {
    uint64_t number = words->drawn / 4;
    uint32_t *x = words->block, keys[] = {(uint32_t)words->key, (uint32_t)(words->key >> 32)};
    if (words->drawn % 4 == 0) {
        memcpy(x, (uint64_t[]){number, words->stream}, sizeof words->block);
        for (int round = 0; round < 10; round++, keys[0] += 0x9E3779B9, keys[1] += 0xBB67AE85) {
            uint64_t first = x[0] * UINT64_C(0xD2511F53), second = x[2] * UINT64_C(0xCD9E8D57);
            x[0] = (uint32_t)(second >> 32) ^ x[1] ^ keys[0];
            x[1] = (uint32_t)second;
            x[2] = (uint32_t)(first >> 32) ^ x[3] ^ keys[1];
            x[3] = (uint32_t)first;
        }
    }
    return x[words->drawn++ % 4];
}

typedef struct {
    int64_t size;
    bool reshuffles;
    Words seeds; // each cursor draws two
} Shuffling;

static Words read_seeds(Op *op) {
    Words seeds = {(uint64_t)op_named_int(op, "seed", 0), (uint64_t)op_named_int(op, "seed2", 0)};
    if (seeds.key == 0 && seeds.stream == 0 && op->state->data)
        seeds.key = data_host_draw_seed(op->state->data);
    return seeds;
}

static Words cursor_words(const Cursor *cursor) {
    Shuffling *shuffling = cursor->dataset->settings;
    if (!shuffling->reshuffles)
        return shuffling->seeds;
    uint64_t key = next_word(&shuffling->seeds);
    return (Words){key, next_word(&shuffling->seeds)};
}

static void configure_random(Op *op, Dataset *dataset) {
    *(Shuffling *)dataset->settings =
        (Shuffling){0, op_flag(op, "rerandomize_each_iteration"), read_seeds(op)};
    dataset->cardinality = INFINITE_CARDINALITY;
}

static void start_random(Cursor *cursor) {
    *(Words *)cursor->state = cursor_words(cursor);
}

static bool produce_random(Cursor *cursor, int64_t wanted G_GNUC_UNUSED, Span *made,
                           Error *error G_GNUC_UNUSED) {
    *made = span_of(run_create(RUN_ELEMENTS));
    int64_t *numbers = ARENA_ARRAY(made->run->object.arena, int64_t, RUN_ELEMENTS);
    for (int i = 0; i < RUN_ELEMENTS; i++)
        numbers[i] = next_word(cursor->state);
    run_add(made->run, (Column){DTYPE_I64, .cells = numbers});
    return true;
}

const DatasetKind random_kind = {sizeof(Shuffling), sizeof(Words), configure_random, produce_random,
                                 start_random};

static void configure_shuffle(Op *op, Dataset *dataset) {
    int64_t size = op_named_int(op, "buffer_size", 1);
    op_require(op, size > 0 || size == UNKNOWN_CARDINALITY, "'buffer_size' must be positive");
    *(Shuffling *)dataset->settings = (Shuffling){
        size > 0 ? size : INT64_MAX, op_flag(op, "reshuffle_each_iteration"), read_seeds(op)};
    dataset->cardinality = input_cardinality(dataset);
}

// A queue, of which each draw takes any element and gives its place to the first.
typedef struct {
    Words words;
    GArray *slots; // of Span, each of one element
    guint first;
    int64_t bytes;
    bool is_drained; // its input
} Shuffle;

static void start_shuffle(Cursor *cursor) {
    Shuffle *shuffle = cursor->state;
    shuffle->words = cursor_words(cursor);
    shuffle->slots = g_array_new(false, false, sizeof(Span));
}

static int64_t slot_weight(Span slot) {
    return 2 * (int64_t)sizeof slot + span_weight(slot);
}

static bool fill(Cursor *cursor, Error *error) {
    Shuffle *shuffle = cursor->state;
    int64_t size = ((const Shuffling *)cursor->dataset->settings)->size;
    if (shuffle->first > shuffle->slots->len / 2) {
        g_array_remove_range(shuffle->slots, 0, shuffle->first);
        shuffle->first = 0;
    }
    while (!shuffle->is_drained && shuffle->slots->len - shuffle->first < size) {
        Span span;
        if (!check_held_bytes(shuffle->bytes, "the shuffle buffer", error))
            return cursor_blame(cursor, error);
        if (!cursor_peek(cursor->input, RUN_ELEMENTS, &span, error))
            return false;
        shuffle->is_drained = span.count == 0;
        int64_t count = MIN(span.count, size - (shuffle->slots->len - shuffle->first));
        for (int64_t i = 0; i < count; i++) {
            Span slot = {object_retain(span.run), span.first + i, 1};
            shuffle->bytes += slot_weight(slot);
            g_array_append_val(shuffle->slots, slot);
        }
        cursor_advance(cursor->input, count);
    }
    return true;
}

static bool produce_shuffled(Cursor *cursor, int64_t wanted, Span *made, Error *error) {
    Shuffle *shuffle = cursor->state;
    Collector drawn = {0};
    bool ok = true;
    while (ok && !collector_is_full(&drawn, wanted) && (ok = fill(cursor, error))) {
        Span *slots = &g_array_index(shuffle->slots, Span, shuffle->first);
        guint count = shuffle->slots->len - shuffle->first;
        Words after = shuffle->words;
        cursor->ended = count == 0;
        Span *chosen = cursor->ended ? NULL : &slots[next_word(&after) % count];
        if (!chosen || !collector_fits(&drawn, chosen->run->columns))
            break;
        shuffle->words = after;
        shuffle->bytes -= slot_weight(*chosen);
        ok = collector_add(&drawn, chosen->run->columns, chosen->first, 1, error);
        object_release(chosen->run);
        *chosen = slots[0];
        shuffle->first++;
    }
    *made = collector_finish(&drawn);
    return ok;
}

static void clear_shuffle(Cursor *cursor) {
    Shuffle *shuffle = cursor->state;
    for (guint i = shuffle->first; i < shuffle->slots->len; i++)
        span_clear(&g_array_index(shuffle->slots, Span, i));
    g_array_unref(shuffle->slots);
}

const DatasetKind shuffle_kind = {sizeof(Shuffling), sizeof(Shuffle), configure_shuffle,
                                  produce_shuffled,  start_shuffle,   clear_shuffle};
