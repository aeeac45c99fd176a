// Datasets that apply a function to each element.
#include "master/data/formats/examples.h"
#include "master/data/functions/function.h"
#include "master/data/kinds/kinds.h"

#include <stdlib.h>

typedef struct {
    const DataFunction *function;
    Run *initial; // the state of a scan
} Mapping;

static const DataFunction *function_of(const Cursor *cursor) {
    return ((const Mapping *)cursor->dataset->settings)->function;
}

static void clear_calls(Cursor *cursor) {
    calls_clear(cursor->state);
}

static void configure_map(Op *op, Dataset *dataset) {
    *(Mapping *)dataset->settings =
        (Mapping){data_function_create(op, "f", "other_arguments", dataset->object.arena)};
    if (op_flag(op, "preserve_cardinality"))
        dataset->cardinality = input_cardinality(dataset);
}

static bool produce_mapped(Cursor *cursor, int64_t wanted G_GNUC_UNUSED, Span *made, Error *error) {
    Span given;
    bool ok =
        function_map(function_of(cursor), cursor->state, cursor, RUN_ELEMENTS, &given, made, error);
    cursor->ended = ok && given.count == 0;
    return ok;
}

const DatasetKind map_kind = {sizeof(Mapping), sizeof(Calls), configure_map, produce_mapped,
                              .clear = clear_calls};

static void configure_predicate(Op *op, Dataset *dataset) {
    *(Mapping *)dataset->settings =
        (Mapping){data_function_create(op, "predicate", "other_arguments", dataset->object.arena)};
}

// Gives the elements that the predicate holds for: all of them, or those before its first refusal.
static bool produce_chosen(Cursor *cursor, int64_t wanted G_GNUC_UNUSED, Span *made, Error *error) {
    Span given, answers = {0};
    if (!function_map(function_of(cursor), cursor->state, cursor, RUN_ELEMENTS, &given, &answers,
                      error))
        return false;
    cursor->ended = given.count == 0;
    if (cursor->ended)
        return true;
    const Column *truth = answers.run->columns.count == 1 ? answers.run->columns.at : NULL;
    bool ok = (truth && truth->dtype == DTYPE_BOOL && dims_product(truth->shape) == 1) ||
              FAIL(error, ERROR_INVALID, "the predicate must give one boolean");
    Collector kept = {0};
    for (int64_t i = 0; ok && !cursor->ended && i < given.count; i++) {
        if (((const bool *)truth->cells)[i])
            ok = collector_add(&kept, given.run->columns, given.first + i, 1, error);
        else
            cursor->ended = cursor->dataset->kind == &take_while_kind;
    }
    *made = collector_finish(&kept);
    span_clear(&answers);
    return ok || cursor_blame(cursor, error);
}

const DatasetKind filter_kind = {sizeof(Mapping), sizeof(Calls), configure_predicate,
                                 produce_chosen, .clear = clear_calls};
const DatasetKind take_while_kind = {sizeof(Mapping), sizeof(Calls), configure_predicate,
                                     produce_chosen, .clear = clear_calls};

typedef struct {
    Calls calls;
    Run *latest; // whose first columns are the state
} Scan;

static void configure_scan(Op *op, Dataset *dataset) {
    configure_map(op, dataset);
    ((Mapping *)dataset->settings)->initial =
        object_leave(dataset->object.arena, run_of_edges(op, op_named_edges(op, "initial_state")));
}

static void start_scan(Cursor *cursor) {
    const Mapping *mapping = cursor->dataset->settings;
    ((Scan *)cursor->state)->latest = object_retain(mapping->initial);
}

static bool produce_scanned(Cursor *cursor, int64_t wanted G_GNUC_UNUSED, Span *made,
                            Error *error) {
    Scan *scan = cursor->state;
    int carried = ((const Mapping *)cursor->dataset->settings)->initial->columns.count;
    Span element, results = {0};
    if (!cursor_peek(cursor->input, 1, &element, error))
        return false;
    cursor->ended = element.count == 0;
    if (cursor->ended)
        return true;
    Span arguments = span_of(run_over(span_of(scan->latest), 1));
    arguments.run->columns.count = carried;
    run_join(arguments.run, element);
    bool ok = function_call(function_of(cursor), &scan->calls, cursor, arguments, &results, error);
    span_clear(&arguments);
    if (!ok && is_interruption(error))
        return false;
    cursor_advance(cursor->input, 1);
    if (ok && results.run->columns.count < carried)
        ok = FAIL(error, ERROR_INVALID, "the function must give the next state");
    if (ok) {
        object_release(scan->latest);
        scan->latest = object_retain(results.run);
        *made = span_of(run_over(results, 1));
        Columns *own = &made->run->columns;
        *own = (Columns){own->at + carried, own->count - carried};
    }
    span_clear(&results);
    return ok || cursor_blame(cursor, error);
}

static void clear_scan(Cursor *cursor) {
    Scan *scan = cursor->state;
    calls_clear(&scan->calls);
    object_release(scan->latest);
}

const DatasetKind scan_kind = {sizeof(Mapping), sizeof(Scan), configure_scan,
                               produce_scanned, start_scan,   clear_scan};

static int compare_features(const void *a, const void *b) {
    return bytes_compare(((const Feature *)a)->key, ((const Feature *)b)->key);
}

// An element's components are in the order of their keys.
static void configure_examples(Op *op, Dataset *dataset) {
    Features *features = dataset->settings;
    *features = op_features(op, dataset->object.arena);
    for (int i = 0; i < features->count; i++)
        features->at[i].split_dtype = DTYPE_I64; // as a packed ragged tensor has them
    if (features->count > 0)
        qsort(features->at, (size_t)features->count, sizeof(Feature), compare_features);
    dataset->cardinality = input_cardinality(dataset);
}

static void add_feature(Run *run, FeatureLayout layout, Run *parts) {
    if (layout == FEATURE_DENSE) {
        run_add(run, parts->columns.at[0]);
        return;
    }
    Run *packed = run_over(span_of(parts), 1);
    packed->object.kind = layout == FEATURE_SPARSE ? OBJECT_SPARSE : OBJECT_RAGGED;
    for (int i = 0; layout == FEATURE_RAGGED && i < 2; i++) // the splits come first
        packed->columns.at[i] = parts->columns.at[1 - i];
    run_add_object(run, packed);
}

static bool produce_examples(Cursor *cursor, int64_t wanted G_GNUC_UNUSED, Span *made,
                             Error *error) {
    const Features *features = cursor->dataset->settings;
    Span given;
    if (!cursor_take(cursor->input, 1, &given, error))
        return false;
    cursor->ended = given.count == 0;
    if (cursor->ended)
        return true;
    if (given.run->columns.count != 1 || !column_holds_strings(given.run->columns.at))
        return FAIL(error, ERROR_INVALID, "%s: its input must be strings", cursor->dataset->op);
    Column serialised = span_column(given, 0);
    Run *run = run_create(1);
    *made = span_of(run);
    Run **parsed = examples_parse(run->object.arena, *features,
                                  &(Strings){serialised.shape, serialised.cells}, error);
    if (!parsed)
        return span_clear(made), cursor_blame(cursor, error);
    for (int i = 0; i < features->count; i++)
        add_feature(run, features->at[i].layout, parsed[i]);
    return true;
}

const DatasetKind examples_kind = {sizeof(Features), 0, configure_examples, produce_examples};
