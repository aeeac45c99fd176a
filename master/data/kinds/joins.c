// Datasets that have several inputs.
#include "master/data/kinds/kinds.h"

#include <inttypes.h>

static void configure_concatenate(Op *op G_GNUC_UNUSED, Dataset *dataset) {
    int64_t first = input_cardinality(dataset), second = dataset->inputs.at[1]->cardinality;
    if (first != INFINITE_CARDINALITY && second != INFINITE_CARDINALITY && MIN(first, second) < 0)
        return;
    if (MIN(first, second) < 0 || __builtin_add_overflow(first, second, &dataset->cardinality))
        dataset->cardinality = INFINITE_CARDINALITY;
}

static bool produce_concatenated(Cursor *cursor, int64_t wanted, Span *made, Error *error) {
    bool *is_in_second = cursor->state;
    if (!cursor_pass_on(cursor, wanted, made, error))
        return false;
    if (cursor->ended && !*is_in_second) {
        cursor_close(cursor->input);
        cursor->input = cursor_open(cursor->dataset->inputs.at[1], cursor->pipeline);
        cursor->ended = false;
        *is_in_second = true;
    }
    return true;
}

const DatasetKind concatenate_kind = {0, sizeof(bool), configure_concatenate, produce_concatenated};

static void configure_zip(Op *op, Dataset *dataset) {
    op_require(op, dataset->inputs.count > 0, "it needs a dataset");
    int64_t least = INFINITE_CARDINALITY;
    for (int i = 0; i < dataset->inputs.count; i++) {
        int64_t count = dataset->inputs.at[i]->cardinality;
        if (count == UNKNOWN_CARDINALITY)
            return;
        if (count >= 0 && (least < 0 || count < least))
            least = count;
    }
    dataset->cardinality = least;
}

typedef struct {
    Cursor **inputs; // the first is the cursor's own
    Error *failure;  // of one input, while the others have yet to pass that element
    int passed;      // inputs that have been asked for it
} Zip;

static void start_zip(Cursor *cursor) {
    const Dataset *dataset = cursor->dataset;
    Zip *zip = cursor->state;
    zip->inputs = g_new(Cursor *, dataset->inputs.count);
    for (int i = 0; i < dataset->inputs.count; i++)
        zip->inputs[i] = i ? cursor_open(dataset->inputs.at[i], cursor->pipeline) : cursor->input;
}

// Keeps the inputs in step after one has failed.
static bool pass_failed_element(Cursor *cursor, Error *error) {
    Zip *zip = cursor->state;
    for (Span ignored; zip->passed < cursor->dataset->inputs.count; zip->passed++)
        if (!cursor_take(zip->inputs[zip->passed], 1, &ignored, error) && is_interruption(error))
            return false;
    *error = *zip->failure;
    g_clear_pointer(&zip->failure, g_free);
    return false;
}

static bool produce_zipped(Cursor *cursor, int64_t wanted, Span *made, Error *error) {
    Zip *zip = cursor->state;
    int count = cursor->dataset->inputs.count;
    Span span;
    for (int i = 0; i < count && wanted > 0 && !zip->failure; i++) {
        if (cursor_peek(zip->inputs[i], wanted, &span, error)) {
            wanted = span.count;
            continue;
        }
        if (is_interruption(error))
            return false;
        *zip = (Zip){zip->inputs, g_memdup2(error, sizeof *error), i + 1};
        for (int earlier = 0; earlier < i; earlier++)
            cursor_advance(zip->inputs[earlier], 1);
    }
    if (zip->failure)
        return pass_failed_element(cursor, error);
    cursor->ended = wanted == 0;
    *made = span_of(run_create(wanted));
    for (int i = 0; i < count && wanted > 0; i++) {
        run_join(made->run, zip->inputs[i]->ready);
        cursor_advance(zip->inputs[i], wanted);
    }
    return true;
}

static void clear_zip(Cursor *cursor) {
    Zip *zip = cursor->state;
    for (int i = 1; i < cursor->dataset->inputs.count; i++)
        cursor_close(zip->inputs[i]);
    g_free((void *)zip->inputs);
    g_free(zip->failure);
}

const DatasetKind zip_kind = {0, sizeof(Zip), configure_zip, produce_zipped, start_zip, clear_zip};

static void configure_directed(Op *op, Dataset *dataset) {
    *(bool *)dataset->settings = op_flag(op, "stop_on_empty_dataset");
    op_require(op, dataset->inputs.count > 1, "it needs a dataset to choose from");
    for (int i = 0; i < dataset->inputs.count; i++)
        if (dataset->inputs.at[i]->cardinality != INFINITE_CARDINALITY)
            return;
    dataset->cardinality = INFINITE_CARDINALITY;
}

// The first input says from which of the others each element comes. One that has ended is closed.
static bool produce_directed(Cursor *cursor, int64_t wanted G_GNUC_UNUSED, Span *made,
                             Error *error) {
    Cursor **inputs = ((Zip *)cursor->state)->inputs + 1;
    int count = cursor->dataset->inputs.count - 1;
    Span choice;
    int64_t chosen = 0;
    if (!cursor_peek(cursor->input, RUN_ELEMENTS, &choice, error))
        return false;
    cursor->ended = choice.count == 0;
    if (cursor->ended)
        return true;
    bool is_valid =
        span_integer(choice, "a choice", &chosen, error) &&
        ((chosen >= 0 && chosen < count) ||
         FAIL(error, ERROR_INVALID, "there is no dataset %" PRId64 " among the %d", chosen, count));
    bool ok = is_valid ? !inputs[chosen] || cursor_take(inputs[chosen], 1, made, error)
                       : cursor_blame(cursor, error);
    cursor_advance(cursor->input, ok || !is_interruption(error));
    if (!ok || span_retain(*made).count > 0)
        return ok;
    g_clear_pointer(&inputs[chosen], cursor_close);
    int open = 0;
    for (int i = 0; i < count; i++)
        open += inputs[i] != NULL;
    cursor->ended = open == 0 || *(const bool *)cursor->dataset->settings;
    return true;
}

const DatasetKind directed_kind = {sizeof(bool),     sizeof(Zip), configure_directed,
                                   produce_directed, start_zip,   clear_zip};
