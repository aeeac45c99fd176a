#include "master/data/dataset.h"

#include "master/data/pipeline.h"

enum {
    MOST_STAGES = 2000
};

static int64_t declared_batch_size(const Op *op) {
    const AttrValue *shapes = attr_map_find(&op->attributes, "output_shapes");
    bool is_list = shapes && shapes->value_case == TENSORFLOW__ATTR_VALUE__VALUE_LIST;
    for (size_t i = 0; is_list && i < shapes->list->n_shape; i++) {
        Dims shape = partial_shape_from_proto(shapes->list->shape[i]).dims;
        if (shape.rank > 0 && shape.at[0] >= 0)
            return shape.at[0];
    }
    return -1;
}

Dataset *dataset_allocate(const DatasetKind *kind, const char *op) {
    Dataset *dataset = object_create(OBJECT_DATASET, sizeof(Dataset));
    dataset->kind = kind;
    dataset->op = op;
    dataset->settings = arena_allocate(dataset->object.arena, kind->settings_bytes);
    dataset->cardinality = UNKNOWN_CARDINALITY;
    dataset->batch_size = -1;
    dataset->stages = 1;
    return dataset;
}

static Dataset *dataset_create(Op *op, const DatasetKind *kind, Edges inputs) {
    Dataset *dataset = object_leave(op->arena, dataset_allocate(kind, op->spec->name));
    Arena *arena = dataset->object.arena;
    dataset->batch_size = declared_batch_size(op);
    for (int i = 0; i < inputs.count; i++) {
        Edge input = inputs.at[i];
        if (!op_require(op, input.kind == EDGE_OBJECT && input.object->kind == OBJECT_DATASET,
                        "its input is no dataset, but %s", edge_text(input).text))
            return NULL;
        LIST_PUSH(arena, &dataset->inputs, (Dataset *)object_keep(arena, input.object));
        dataset->stages += dataset->inputs.at[i]->stages;
        if (dataset->stages > MOST_STAGES)
            build_failure(op->b, ERROR_EXHAUSTED, "the pipeline has more than %d stages",
                          MOST_STAGES);
    }
    if (!op->b->failed)
        kind->configure(op, dataset);
    return op->b->failed ? NULL : dataset;
}

Value *lower_dataset(Op *op) {
    static const char *const names[] = {"input_dataset", "another_dataset", "input_datasets"};
    Edges inputs = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        Edges named = op_named_edges(op, names[i]);
        for (int j = 0; j < named.count; j++)
            LIST_PUSH(op->arena, &inputs, named.at[j]);
    }
    Edge made = {EDGE_NONE};
    for (const DatasetKind *const *kind = (const void *)op->spec->detail; *kind; kind++) {
        Dataset *dataset = dataset_create(op, *kind, inputs);
        if (!dataset)
            return NULL;
        made = object_edge(dataset);
        inputs = (Edges){arena_copy(op->arena, &made, sizeof made), 1};
    }
    op_output_edge(op, made);
    return NULL;
}

Cursor *cursor_open(Dataset *dataset, Pipeline *pipeline) {
    Cursor *cursor = g_new(Cursor, 1);
    *cursor = (Cursor){object_retain(dataset), pipeline, g_malloc0(dataset->kind->state_bytes)};
    if (dataset->inputs.count > 0)
        cursor->input = cursor_open(dataset->inputs.at[0], pipeline);
    if (dataset->kind->start)
        dataset->kind->start(cursor);
    return cursor;
}

Cursor *cursor_open_result(Span result, Pipeline *pipeline, Error *error) {
    const Column *only = result.run->columns.count == 1 ? result.run->columns.at : NULL;
    Object *object =
        only && only->holds_objects && only->shape.rank == 0 ? *(Object **)only->cells : NULL;
    if (object && object->kind == OBJECT_DATASET)
        return cursor_open((Dataset *)object, pipeline);
    error_set(error, ERROR_INVALID, "the function must give one dataset");
    return NULL;
}

void cursor_close(Cursor *cursor) {
    if (!cursor)
        return;
    if (cursor->dataset->kind->clear)
        cursor->dataset->kind->clear(cursor);
    cursor_close(cursor->input);
    span_clear(&cursor->ready);
    object_release(cursor->dataset);
    g_free(cursor->failure);
    g_free(cursor->state);
    g_free(cursor);
}

bool is_interruption(const Error *error) {
    return error->code == ERROR_CANCELLED || error->code == ERROR_UNAVAILABLE;
}

static bool refill(Cursor *cursor, int64_t wanted, Error *error) {
    span_clear(&cursor->ready);
    if (!pipeline_descend(cursor->pipeline, error))
        return false;
    bool ok = cursor->dataset->kind->produce(cursor, wanted, &cursor->ready, error);
    pipeline_ascend(cursor->pipeline);
    if (ok || cursor->ready.count == 0)
        return ok;
    if (!is_interruption(error))
        cursor->failure = g_memdup2(error, sizeof *error);
    return true;
}

bool cursor_peek(Cursor *cursor, int64_t wanted, Span *span, Error *error) {
    *span = (Span){0};
    if (cursor->ready.count == 0 && cursor->failure) {
        *error = *cursor->failure;
        g_clear_pointer(&cursor->failure, g_free);
        return false;
    }
    while (cursor->ready.count == 0 && !cursor->ended)
        if (!refill(cursor, wanted, error))
            return false;
    *span = cursor->ready;
    span->count = MIN(span->count, wanted);
    return true;
}

void cursor_advance(Cursor *cursor, int64_t count) {
    cursor->ready.first += count;
    cursor->ready.count -= count;
}

bool cursor_take(Cursor *cursor, int64_t wanted, Span *span, Error *error) {
    if (!cursor_peek(cursor, wanted, span, error))
        return false;
    cursor_advance(cursor, span->count);
    return true;
}

bool cursor_pass_on(Cursor *cursor, int64_t wanted, Span *made, Error *error) {
    if (!cursor_take(cursor->input, wanted, made, error))
        return false;
    cursor->ended = made->count == 0;
    span_retain(*made);
    return true;
}

bool cursor_blame(const Cursor *cursor, Error *error) {
    return FAIL_IN(error, "%s", cursor->dataset->op);
}
