// Datasets that hand on some of their input's elements as they are.
#include "master/data/kinds/kinds.h"

#include <inttypes.h>

static void configure_same(Op *op G_GNUC_UNUSED, Dataset *dataset) {
    dataset->cardinality = input_cardinality(dataset);
}

const DatasetKind same_kind = {0, 0, configure_same, cursor_pass_on};

static void configure_options(Op *op, Dataset *dataset) {
    configure_same(op, dataset);
    Bytes options = op_bytes(op, "serialized_options");
    *(Bytes *)dataset->settings = bytes_copy(dataset->object.arena, options.data, options.length);
}

// Its settings are the serialised options, which only the client reads.
const DatasetKind options_kind = {sizeof(Bytes), 0, configure_options, cursor_pass_on};

// A negative count means all.
static int64_t configure_count(Op *op, Dataset *dataset) {
    int64_t count = op_named_int(op, "count", 0);
    *(int64_t *)dataset->settings = count < 0 ? INT64_MAX : count;
    return count;
}

static int64_t count_left(const Cursor *cursor) {
    return *(const int64_t *)cursor->dataset->settings - *(const int64_t *)cursor->state;
}

static void configure_take(Op *op, Dataset *dataset) {
    int64_t count = configure_count(op, dataset), all = input_cardinality(dataset);
    dataset->cardinality = all == UNKNOWN_CARDINALITY || count < 0 ? all
                           : all == INFINITE_CARDINALITY           ? count
                                                                   : MIN(all, count);
}

static bool produce_taken(Cursor *cursor, int64_t wanted, Span *made, Error *error) {
    cursor->ended = count_left(cursor) == 0;
    bool ok = cursor->ended || cursor_pass_on(cursor, MIN(wanted, count_left(cursor)), made, error);
    *(int64_t *)cursor->state += made->count;
    return ok;
}

const DatasetKind take_kind = {sizeof(int64_t), sizeof(int64_t), configure_take, produce_taken};

static void configure_skip(Op *op, Dataset *dataset) {
    int64_t count = configure_count(op, dataset), all = input_cardinality(dataset);
    dataset->cardinality = all < 0 ? all : count < 0 ? 0 : MAX(all - count, 0);
}

static bool produce_rest(Cursor *cursor, int64_t wanted, Span *made, Error *error) {
    int64_t left = count_left(cursor);
    bool ok = cursor_pass_on(cursor, left > 0 ? left : wanted, made, error);
    if (left > 0) {
        *(int64_t *)cursor->state += made->count;
        span_clear(made);
    }
    return ok;
}

const DatasetKind skip_kind = {sizeof(int64_t), sizeof(int64_t), configure_skip, produce_rest};

typedef struct {
    int64_t count;
    int64_t index;
} Shards;

static void configure_shard(Op *op, Dataset *dataset) {
    Shards shards = {op_named_int(op, "num_shards", 1), op_named_int(op, "index", 0)};
    *(Shards *)dataset->settings = shards;
    int64_t all = input_cardinality(dataset);
    if (op_require(op, shards.index >= 0 && shards.index < shards.count,
                   "'index' must be in [0, 'num_shards')"))
        dataset->cardinality =
            all < 0 ? all : all / shards.count + (shards.index < all % shards.count);
}

static bool produce_shard(Cursor *cursor, int64_t wanted G_GNUC_UNUSED, Span *made, Error *error) {
    const Shards *shards = cursor->dataset->settings;
    int64_t *position = cursor->state; // modulo the number of shards
    Span span;
    bool ok = cursor_take(cursor->input, RUN_ELEMENTS, &span, error);
    cursor->ended = ok && span.count == 0;
    Collector kept = {0};
    for (int64_t i = 0; ok && i < span.count; i++, *position = (*position + 1) % shards->count)
        if (*position == shards->index)
            ok = collector_add(&kept, span.run->columns, span.first + i, 1, error);
    *made = collector_finish(&kept);
    return ok;
}

const DatasetKind shard_kind = {sizeof(Shards), sizeof(int64_t), configure_shard, produce_shard};

typedef struct {
    int64_t rounds; // first, for count_left
    bool has_given; // in this one
} Repetition;

static void configure_repeat(Op *op, Dataset *dataset) {
    int64_t count = configure_count(op, dataset), all = input_cardinality(dataset);
    if (count == 0 || all == 0)
        dataset->cardinality = 0;
    else if (count > 0 && all < 0)
        dataset->cardinality = all;
    else if (count < 0 || __builtin_mul_overflow(count, all, &dataset->cardinality))
        dataset->cardinality = INFINITE_CARDINALITY;
}

static bool produce_repeated(Cursor *cursor, int64_t wanted, Span *made, Error *error) {
    Repetition *repetition = cursor->state;
    bool is_endless = *(const int64_t *)cursor->dataset->settings == INT64_MAX;
    cursor->ended = count_left(cursor) == 0;
    if (cursor->ended || !cursor_pass_on(cursor, wanted, made, error))
        return cursor->ended;
    repetition->has_given |= made->count > 0;
    if (made->count > 0 || (is_endless && !repetition->has_given))
        return true;
    *repetition = (Repetition){repetition->rounds + 1};
    cursor->ended = count_left(cursor) == 0;
    cursor_close(cursor->input);
    cursor->input =
        cursor->ended ? NULL : cursor_open(cursor->dataset->inputs.at[0], cursor->pipeline);
    return true;
}

const DatasetKind repeat_kind = {sizeof(int64_t), sizeof(Repetition), configure_repeat,
                                 produce_repeated};

static void configure_counted(Op *op, Dataset *dataset) {
    dataset->cardinality = op_named_int(op, "cardinality", 0);
    *(int64_t *)dataset->settings = dataset->cardinality < 0 ? INT64_MAX : dataset->cardinality;
}

static bool produce_counted(Cursor *cursor, int64_t wanted, Span *made, Error *error) {
    int64_t left = count_left(cursor), promised = cursor->dataset->cardinality;
    if (!cursor_pass_on(cursor, CLAMP(left, 1, wanted), made, error))
        return false;
    *(int64_t *)cursor->state += MIN(made->count, left);
    if (promised == UNKNOWN_CARDINALITY || cursor->ended == (left == 0))
        return true;
    span_clear(made);
    error_set(error, ERROR_PRECONDITION, "the cardinality is %s than the asserted %" PRId64,
              cursor->ended ? "less" : "more", promised);
    return cursor_blame(cursor, error);
}

const DatasetKind counted_kind = {sizeof(int64_t), sizeof(int64_t), configure_counted,
                                  produce_counted};

static void configure_nothing(Op *op G_GNUC_UNUSED, Dataset *dataset G_GNUC_UNUSED) {}

// What Shoal lacks, or may not do, is no fault of an element.
static bool produce_forgiving(Cursor *cursor, int64_t wanted, Span *made, Error *error) {
    return cursor_pass_on(cursor, wanted, made, error) ||
           !(is_interruption(error) || error->code == ERROR_UNSUPPORTED ||
             error->code == ERROR_DENIED || error->code == ERROR_EXHAUSTED);
}

const DatasetKind forgiving_kind = {0, 0, configure_nothing, produce_forgiving};

typedef struct {
    GHashTable *seen; // of GBytes
    int64_t bytes;
} Unique;

static void start_unique(Cursor *cursor) {
    ((Unique *)cursor->state)->seen =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
}

static bool produce_unique(Cursor *cursor, int64_t wanted G_GNUC_UNUSED, Span *made, Error *error) {
    enum {
        ENTRY_BYTES = 100 // about, beside its contents
    };
    Unique *unique = cursor->state;
    Span span;
    if (!cursor_take(cursor->input, RUN_ELEMENTS, &span, error))
        return false;
    cursor->ended = span.count == 0;
    if (cursor->ended)
        return true;
    const Column *only = span.run->columns.count == 1 ? span.run->columns.at : NULL;
    bool ok = ((only && !only->holds_objects && only->shape.rank == 0) ||
               FAIL(error, ERROR_INVALID, "each element must be one number or string")) &&
              check_held_bytes(unique->bytes, "the set of elements", error);
    Collector kept = {0};
    for (int64_t i = span.first; ok && i < span.first + span.count; i++) {
        const void *cell = column_from(*only, i).cells;
        Bytes key = only->dtype ? (Bytes){cell, column_cell_bytes(only)} : *(const Bytes *)cell;
        if (!g_hash_table_add(unique->seen, g_bytes_new(key.data, key.length)))
            continue;
        unique->bytes += ENTRY_BYTES + (int64_t)key.length;
        ok = collector_add(&kept, span.run->columns, i, 1, error);
    }
    *made = collector_finish(&kept);
    return ok || cursor_blame(cursor, error);
}

static void clear_unique(Cursor *cursor) {
    g_hash_table_unref(((Unique *)cursor->state)->seen);
}

const DatasetKind unique_kind = {
    0, sizeof(Unique), configure_nothing, produce_unique, start_unique, clear_unique};

typedef struct {
    GArray *spans; // the first cursor to reach the end leaves its own to the dataset
    int64_t bytes;
    guint position;
    bool replays;
} Cache;

static void clear_spans(void *cache) {
    g_clear_pointer(&((Cache *)cache)->spans, g_array_unref);
}

static void configure_cache(Op *op, Dataset *dataset) {
    if (op_input_text(op, op_position(op, "filename")).length > 0)
        build_failure(op->b, ERROR_UNSUPPORTED, "Shoal caches only in memory; give no file name");
    dataset->cardinality = input_cardinality(dataset);
    arena_adopt(dataset->object.arena, dataset->settings, clear_spans);
}

static void start_cache(Cursor *cursor) {
    Cache *own = cursor->state;
    GArray *whole = ((const Cache *)cursor->dataset->settings)->spans;
    own->replays = whole != NULL;
    own->spans = whole ? g_array_ref(whole) : g_array_new(false, false, sizeof(Span));
    g_array_set_clear_func(own->spans, (GDestroyNotify)span_clear);
}

static bool produce_cached(Cursor *cursor, int64_t wanted G_GNUC_UNUSED, Span *made, Error *error) {
    Cache *own = cursor->state, *shared = cursor->dataset->settings;
    if (own->replays) {
        cursor->ended = own->position == own->spans->len;
        if (!cursor->ended)
            *made = span_retain(g_array_index(own->spans, Span, own->position++));
        return true;
    }
    if (!check_held_bytes(own->bytes, "the cache", error))
        return cursor_blame(cursor, error);
    if (!cursor_pass_on(cursor, RUN_ELEMENTS, made, error))
        return false;
    if (cursor->ended && !shared->spans)
        shared->spans = g_array_ref(own->spans);
    if (cursor->ended)
        return true;
    own->bytes += (int64_t)sizeof(Span) + span_weight(*made) * made->count;
    Span kept = span_retain(*made);
    g_array_append_val(own->spans, kept);
    return true;
}

static void clear_cache(Cursor *cursor) {
    clear_spans(cursor->state);
}

const DatasetKind cache_kind = {sizeof(Cache),  sizeof(Cache), configure_cache,
                                produce_cached, start_cache,   clear_cache};
