// Datasets that gather elements into windows, which are datasets themselves.
#include "master/data/functions/function.h"
#include "master/data/kinds/kinds.h"

#include <inttypes.h>

typedef LIST(Span) Spans;

static bool produce_listed(Cursor *cursor, int64_t wanted G_GNUC_UNUSED, Span *made,
                           Error *error G_GNUC_UNUSED) {
    const Spans *spans = cursor->dataset->settings;
    int *given = cursor->state;
    cursor->ended = *given == spans->count;
    if (!cursor->ended)
        *made = span_retain(spans->at[(*given)++]);
    return true;
}

static const DatasetKind listed_kind = {sizeof(Spans), sizeof(int), NULL, produce_listed};

// Elements that wait for their window. All zeros is none.
typedef struct {
    GArray *elements; // of Span, each of one
    int64_t bytes;
} Waiting;

static int64_t waiting_count(const Waiting *waiting) {
    return waiting->elements ? waiting->elements->len : 0;
}

static int64_t waiting_weight(Span element) {
    return (int64_t)sizeof element + span_weight(element);
}

static void waiting_add(Waiting *waiting, Span span) {
    if (!waiting->elements) {
        waiting->elements = g_array_new(false, false, sizeof(Span));
        g_array_set_clear_func(waiting->elements, (GDestroyNotify)span_clear);
    }
    for (int64_t i = 0; i < span.count; i++) {
        Span element = span_retain((Span){span.run, span.first + i, 1});
        waiting->bytes += waiting_weight(element);
        g_array_append_val(waiting->elements, element);
    }
}

static void waiting_drop(Waiting *waiting, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        waiting->bytes -= waiting_weight(g_array_index(waiting->elements, Span, i));
    g_array_remove_range(waiting->elements, 0, (guint)count);
}

static void waiting_clear(Waiting *waiting) {
    g_clear_pointer(&waiting->elements, g_array_unref);
}

// Gives the run a column with a dataset of every so many elements: of one component, or with -1 of
// all. The elements are not copied.
static void add_window(Run *run, const Cursor *cursor, const Waiting *waiting, int64_t stride,
                       int component) {
    Dataset *window = dataset_allocate(&listed_kind, cursor->dataset->op);
    Arena *arena = window->object.arena;
    Spans *spans = window->settings;
    window->cardinality = (waiting_count(waiting) - 1) / stride + 1;
    const Run *source = NULL;
    for (int64_t i = 0; i < window->cardinality; i++) {
        Span element = g_array_index(waiting->elements, Span, i * stride);
        Span *last = element.run == source ? &spans->at[spans->count - 1] : NULL;
        if (last && last->first + last->count == element.first) {
            last->count++;
            continue;
        }
        source = element.run;
        element.run =
            last ? last->run : object_leave(arena, run_over(span_of(element.run), source->count));
        if (!last && component >= 0)
            element.run->columns = (Columns){element.run->columns.at + component, 1};
        LIST_PUSH(arena, spans, element);
    }
    run_add_object(run, window);
}

typedef struct {
    int64_t reach; // from a window's first element to past its last
    int64_t shift;
    int64_t stride;
    bool drops_remainder;
} Windowing;

typedef struct {
    Waiting waiting;
    int64_t skipped; // elements that must yet be passed over
    bool is_drained;
} Sliding;

static void configure_window(Op *op, Dataset *dataset) {
    int64_t size = op_named_int(op, "size", 1), shift = op_named_int(op, "shift", 1);
    int64_t stride = op_named_int(op, "stride", 1), all = input_cardinality(dataset), reach;
    if (!op_require(op, size > 0 && shift > 0 && stride > 0,
                    "'size', 'shift' and 'stride' must be positive"))
        return;
    if (__builtin_mul_overflow(size - 1, stride, &reach) ||
        __builtin_add_overflow(reach, 1, &reach))
        reach = INT64_MAX;
    bool drops = op_named_int(op, "drop_remainder", 0);
    *(Windowing *)dataset->settings = (Windowing){reach, shift, stride, drops};
    int64_t least = drops ? reach : 1;
    dataset->cardinality = all < 0 ? all : all < least ? 0 : (all - least) / shift + 1;
}

static bool fill_window(Cursor *cursor, int64_t missing, Error *error) {
    Sliding *state = cursor->state;
    Span span;
    if (!check_held_bytes(state->waiting.bytes, "a window", error))
        return cursor_blame(cursor, error);
    if (!cursor_take(cursor->input, state->skipped > 0 ? state->skipped : missing, &span, error))
        return false;
    state->is_drained = span.count == 0;
    if (state->skipped > 0)
        state->skipped -= span.count;
    else
        waiting_add(&state->waiting, span);
    return true;
}

static bool produce_windows(Cursor *cursor, int64_t wanted G_GNUC_UNUSED, Span *made,
                            Error *error) {
    const Windowing *settings = cursor->dataset->settings;
    Sliding *state = cursor->state;
    int64_t count = waiting_count(&state->waiting);
    if (count < settings->reach && !state->is_drained)
        return fill_window(cursor, settings->reach - count, error);
    cursor->ended = count < (settings->drops_remainder ? settings->reach : 1);
    if (cursor->ended)
        return true;
    const Span *elements = &g_array_index(state->waiting.elements, Span, 0);
    int components = elements->run->columns.count;
    for (int64_t i = 0; i < count; i++)
        components = MIN(components, elements[i].run->columns.count);
    *made = span_of(run_create(1));
    for (int i = 0; i < components; i++)
        add_window(made->run, cursor, &state->waiting, settings->stride, i);
    waiting_drop(&state->waiting, MIN(count, settings->shift));
    state->skipped = MAX(settings->shift - count, 0);
    return true;
}

static void clear_sliding(Cursor *cursor) {
    waiting_clear(&((Sliding *)cursor->state)->waiting);
}

const DatasetKind window_kind = {sizeof(Windowing), sizeof(Sliding), configure_window,
                                 produce_windows, .clear = clear_sliding};

enum {
    KEY,
    SIZE,
    REDUCE,
    FUNCTIONS
};

typedef struct {
    int64_t key;
    int64_t size;
    Waiting waiting;
} Group;

typedef struct {
    Calls calls[FUNCTIONS];
    GTree *groups; // by key
    int64_t bytes; // of all
    Span unsorted; // elements that have their keys, and are in no group yet
    Span keys;
    bool is_drained;
    Group *due;     // to be reduced
    Cursor *result; // in what the latest has been reduced to
} Grouping;

static void configure_groups(Op *op, Dataset *dataset) {
    static const char *const names[FUNCTIONS][2] = {
        {"key_func", "key_func_other_arguments"},
        {"window_size_func", "window_size_func_other_arguments"},
        {"reduce_func", "reduce_func_other_arguments"}};
    const DataFunction **functions = dataset->settings;
    for (int i = 0; i < FUNCTIONS; i++)
        functions[i] = data_function_create(op, names[i][0], names[i][1], dataset->object.arena);
}

static int compare_keys(const void *a, const void *b, void *unused G_GNUC_UNUSED) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static void group_free(void *group) {
    waiting_clear(&((Group *)group)->waiting);
    g_free(group);
}

static void start_groups(Cursor *cursor) {
    ((Grouping *)cursor->state)->groups = g_tree_new_full(compare_keys, NULL, NULL, group_free);
}

// On a key, and on its group's window if there is one.
static bool call_on_group(Cursor *cursor, int function, int64_t key, const Group *group,
                          Span *result, Error *error) {
    Span arguments = span_of(run_create(1));
    run_add(arguments.run, (Column){DTYPE_I64, .cells = arena_copy(arguments.run->object.arena,
                                                                   &key, sizeof key)});
    if (group)
        add_window(arguments.run, cursor, &group->waiting, 1, -1);
    const DataFunction **functions = cursor->dataset->settings;
    bool ok = function_call(functions[function], &((Grouping *)cursor->state)->calls[function],
                            cursor, arguments, result, error);
    span_clear(&arguments);
    return ok;
}

static Group *group_for(Cursor *cursor, int64_t key, Error *error) {
    Grouping *state = cursor->state;
    Group *group = g_tree_lookup(state->groups, &key);
    Span result = {0};
    if (group || !call_on_group(cursor, SIZE, key, NULL, &result, error))
        return group;
    int64_t size = 0;
    if (span_integer(result, "a window's size", &size, error) &&
        (size > 0 || FAIL(error, ERROR_INVALID, "a window's size cannot be %" PRId64, size))) {
        group = g_memdup2(&(Group){key, size}, sizeof *group);
        g_tree_insert(state->groups, &group->key, group);
        state->bytes += (int64_t)sizeof *group;
    }
    span_clear(&result);
    return group;
}

static bool sort_next(Cursor *cursor, Error *error) {
    Grouping *state = cursor->state;
    int64_t key = 0;
    Group *group = check_held_bytes(state->bytes, "the groups", error) &&
                           span_integer(state->keys, "a key", &key, error)
                       ? group_for(cursor, key, error)
                       : NULL;
    if (!group && is_interruption(error))
        return false;
    Span element = {state->unsorted.run, state->unsorted.first++, 1};
    state->unsorted.count--;
    state->keys.first++;
    if (!group)
        return cursor_blame(cursor, error);
    waiting_add(&group->waiting, element);
    state->bytes += waiting_weight(element);
    state->due = waiting_count(&group->waiting) == group->size ? group : NULL;
    return true;
}

static bool find_keys(Cursor *cursor, Error *error) {
    Grouping *state = cursor->state;
    span_clear(&state->unsorted);
    span_clear(&state->keys);
    Span given;
    if (!function_map(((const DataFunction **)cursor->dataset->settings)[KEY], &state->calls[KEY],
                      cursor, RUN_ELEMENTS, &given, &state->keys, error))
        return false;
    state->unsorted = span_retain(given);
    state->is_drained = given.count == 0;
    return true;
}

static bool reduce_due(Cursor *cursor, Error *error) {
    Grouping *state = cursor->state;
    Group *group = state->due;
    Span made = {0};
    bool ok = waiting_count(&group->waiting) == 0 ||
              (call_on_group(cursor, REDUCE, group->key, group, &made, error) &&
               (state->result = cursor_open_result(made, cursor->pipeline, error)));
    span_clear(&made);
    if (!ok && is_interruption(error))
        return false;
    state->bytes -= group->waiting.bytes;
    waiting_drop(&group->waiting, waiting_count(&group->waiting));
    state->due = NULL;
    if (state->is_drained)
        g_tree_remove(state->groups, &group->key);
    return ok || cursor_blame(cursor, error);
}

// Full windows come as they fill up, and at the end the others, in the order of their keys.
static bool produce_grouped(Cursor *cursor, int64_t wanted, Span *made, Error *error) {
    Grouping *state = cursor->state;
    if (state->result) {
        if (!cursor_take(state->result, wanted, made, error))
            return false;
        if (span_retain(*made).count == 0)
            g_clear_pointer(&state->result, cursor_close);
        return true;
    }
    if (state->due)
        return reduce_due(cursor, error);
    if (!state->is_drained)
        return (state->unsorted.count > 0 ? sort_next : find_keys)(cursor, error);
    GTreeNode *first = g_tree_node_first(state->groups);
    state->due = first ? g_tree_node_value(first) : NULL;
    cursor->ended = !first;
    return true;
}

static void clear_groups(Cursor *cursor) {
    Grouping *state = cursor->state;
    cursor_close(state->result);
    for (int i = 0; i < FUNCTIONS; i++)
        calls_clear(&state->calls[i]);
    g_tree_unref(state->groups);
    span_clear(&state->unsorted);
    span_clear(&state->keys);
}

const DatasetKind groups_kind = {sizeof(DataFunction *[FUNCTIONS]),
                                 sizeof(Grouping),
                                 configure_groups,
                                 produce_grouped,
                                 start_groups,
                                 clear_groups};
