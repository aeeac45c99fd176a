// Taking turns among the datasets that a function makes. A flat map is a cycle of one.
#include "master/data/functions/function.h"
#include "master/data/kinds/kinds.h"

enum {
    AUTOTUNE = -1,
    AUTOMATIC_CYCLE = 8, // TensorFlow's depends on the machine
};

typedef struct {
    const DataFunction *function;
    int64_t cycle;
    int64_t block;
} Interleaving;

typedef struct {
    Calls calls;
    GPtrArray *open; // of Cursor, with NULL where one has ended; it grows to the cycle's length
    int64_t open_count;
    guint turn;
    int64_t given; // in this turn
    bool is_drained;
} Interleave;

static void configure_interleave(Op *op, Dataset *dataset) {
    int64_t cycle = op_named_int(op, "cycle_length", 1),
            block = op_named_int(op, "block_length", 1);
    op_require(op, cycle > 0 || cycle == AUTOTUNE, "'cycle_length' must be positive");
    op_require(op, block > 0, "'block_length' must be positive");
    *(Interleaving *)dataset->settings =
        (Interleaving){data_function_create(op, "f", "other_arguments", dataset->object.arena),
                       cycle == AUTOTUNE ? AUTOMATIC_CYCLE : cycle, cycle == 1 ? INT64_MAX : block};
}

static void start_interleave(Cursor *cursor) {
    Interleave *state = cursor->state;
    state->open = g_ptr_array_new_with_free_func((GDestroyNotify)cursor_close);
    g_ptr_array_add(state->open, NULL);
}

static void pass_turn(Cursor *cursor) {
    Interleave *state = cursor->state;
    int64_t cycle = ((const Interleaving *)cursor->dataset->settings)->cycle;
    state->given = 0;
    if (++state->turn < state->open->len)
        return;
    if (state->turn < cycle && !state->is_drained)
        g_ptr_array_add(state->open, NULL);
    else
        state->turn = 0;
}

static bool open_next(Cursor *cursor, Error *error) {
    const Interleaving *settings = cursor->dataset->settings;
    Interleave *state = cursor->state;
    Span given, made = {0};
    if (!function_map(settings->function, &state->calls, cursor, 1, &given, &made, error))
        return false;
    state->is_drained = given.count == 0;
    if (state->is_drained)
        return true;
    state->open->pdata[state->turn] = cursor_open_result(made, cursor->pipeline, error);
    bool ok = state->open->pdata[state->turn] != NULL;
    state->open_count += ok;
    span_clear(&made);
    return ok || cursor_blame(cursor, error);
}

// The next elements of the dataset whose turn it is. With none, it has moved on instead.
static bool peek_turn(Cursor *cursor, int64_t wanted, Span *span, Error *error) {
    Interleave *state = cursor->state;
    Cursor *inner = state->open->pdata[state->turn];
    *span = (Span){0};
    if (!inner && !state->is_drained)
        return open_next(cursor, error);
    if (inner && !cursor_peek(inner, wanted, span, error))
        return false;
    if (inner && span->count == 0) {
        *span = (Span){0};
        g_clear_pointer((Cursor **)&state->open->pdata[state->turn], cursor_close);
        state->open_count--;
    }
    if (span->count == 0)
        pass_turn(cursor);
    cursor->ended = state->is_drained && state->open_count == 0;
    return true;
}

static bool produce_interleaved(Cursor *cursor, int64_t wanted, Span *made, Error *error) {
    const Interleaving *settings = cursor->dataset->settings;
    Interleave *state = cursor->state;
    Collector gathered = {0};
    bool ok = true;
    for (int i = 0; ok && i < RUN_ELEMENTS && !collector_is_full(&gathered, wanted); i++) {
        Span span;
        ok = peek_turn(cursor, wanted - collector_count(&gathered), &span, error);
        if (!ok || cursor->ended || (span.run && !collector_fits(&gathered, span.run->columns)))
            break;
        if (!span.run)
            continue;
        span.count = MIN(span.count, settings->block - state->given);
        cursor_advance(state->open->pdata[state->turn], span.count);
        state->given += span.count;
        if (state->given == settings->block)
            pass_turn(cursor);
        if (!gathered.run &&
            (span.count == wanted || span.count * span_weight(span) > RUN_BYTES / 8))
            return *made = span_retain(span), true;
        ok = collector_add(&gathered, span.run->columns, span.first, span.count, error);
    }
    *made = collector_finish(&gathered);
    return ok;
}

static void clear_interleave(Cursor *cursor) {
    Interleave *state = cursor->state;
    g_ptr_array_unref(state->open);
    calls_clear(&state->calls);
}

const DatasetKind interleave_kind = {sizeof(Interleaving), sizeof(Interleave), configure_interleave,
                                     produce_interleaved,  start_interleave,   clear_interleave};
