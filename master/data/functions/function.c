#include "master/data/functions/function.h"

#include "common/base/numbers.h"
#include "common/formats/protobuf.h"
#include "master/data/functions/lifting.h"
#include "master/data/pipeline.h"
#include "master/import/frame.h"

enum {
    CALL_BYTES = 1 << 20 // of arguments, and of results
};

struct DataFunction {
    FunctionRef *reference;
    LIST(EagerFunction *) library;
    Run *captured;
};

typedef struct {
    Op *op;
    Arena *arena;
    DataFunction *function;
    GHashTable *seen;
} Copying;

static void copy_function(void *context, const char *name) {
    Copying *copying = context;
    Builder *b = copying->op->b;
    const Function *found = g_hash_table_lookup(copying->op->frame->importer->library, name);
    if (!found || b->failed || !g_hash_table_add(copying->seen, (void *)found))
        return;
    EagerFunction *copy = function_create(found->def, b->error);
    b->failed = !copy;
    if (!copy)
        return;
    arena_adopt(copying->arena, copy, (GDestroyNotify)function_release);
    LIST_PUSH(copying->arena, &copying->function->library, copy);
}

const DataFunction *data_function_create(Op *op, const char *attribute, const char *captured,
                                         Arena *arena) {
    const AttrValue *value = op_attribute(op, attribute, TENSORFLOW__ATTR_VALUE__VALUE_FUNC);
    if (!value)
        return NULL;
    DataFunction *function = ARENA_NEW(arena, DataFunction);
    function->reference = protobuf_copy(arena, value->func, op->b->error);
    op->b->failed = !function->reference;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    Copying copying = {op, arena, function, seen};
    copy_function(&copying, value->func->name);
    op_require(op, function->library.count > 0, "the graph's library has no function '%.200s'",
               value->func->name);
    for (int i = 0; i < function->library.count; i++)
        for (size_t n = 0; n < function->library.at[i]->def->n_node_def; n++)
            node_visit_callees(function->library.at[i]->def->node_def[n], copy_function, &copying);
    function->captured = object_leave(arena, run_of_edges(op, op_named_edges(op, captured)));
    return function;
}

// An argument as the context has it. It keeps the run, so that the same cells mean the same value.
typedef struct {
    Run *run;
    Column column;
    EagerValue *value;
} Operand;

static void clear_operand(void *data) {
    Operand *operand = data;
    if (operand->value)
        eager_release(operand->value);
    object_release(operand->run);
    *operand = (Operand){0};
}

void calls_clear(Calls *calls) {
    g_clear_pointer(&calls->operands, g_array_unref);
}

static EagerValue *value_of(EagerContext *context, Run *run, Column column, Error *error) {
    if (column.dtype)
        return eager_tensor(context, &(Tensor){{column.dtype, column.shape}, column.cells},
                            object_retain(run), object_release);
    if (!column.holds_objects)
        return eager_strings(context, &(Strings){column.shape, column.cells}, error);
    if (column.shape.rank == 0)
        return eager_object(context, *(Object **)column.cells);
    Run *array = run_create(1);
    object_keep(array->object.arena, run);
    run_add(array, column);
    EagerValue *value = eager_object(context, &array->object);
    object_release(array);
    return value;
}

// With `stacked`, each has a first axis that counts the span's elements.
static bool add_operands(EagerContext *context, Calls *calls, Span span, bool stacked, Arena *arena,
                         EagerValues *values, Error *error) {
    for (int i = 0; i < span.run->columns.count; i++) {
        Column column = span_column(span, i);
        column.shape = dims_join(stacked ? DIMS(span.count) : NO_DIMS, column.shape);
        if (dims_overfull(column.shape))
            return FAIL(error, ERROR_UNSUPPORTED, "the elements have too many axes");
        if (calls->operands->len == (guint)values->count)
            g_array_set_size(calls->operands, calls->operands->len + 1);
        Operand *operand = &g_array_index(calls->operands, Operand, values->count);
        if (!operand->value || operand->column.cells != column.cells ||
            operand->column.dtype != column.dtype ||
            !dims_equal(operand->column.shape, column.shape)) {
            clear_operand(operand);
            *operand = (Operand){object_retain(span.run), column,
                                 value_of(context, span.run, column, error)};
        }
        if (!operand->value)
            return false;
        LIST_PUSH(arena, values, operand->value);
    }
    return true;
}

static bool add_result(EagerContext *context, Run *run, EagerValue *value, bool stacked,
                       Error *error) {
    Arena *arena = run->object.arena;
    Object *object = eager_object_of(value);
    HostValue contents;
    Column column = {.holds_objects = true};
    if (object && object->kind == OBJECT_ITERATOR)
        return FAIL(error, ERROR_UNSUPPORTED, "an element cannot hold an iterator");
    if (object && object->kind == OBJECT_RUN)
        column = ((Run *)object_keep(arena, object))->columns.at[0];
    else if (object)
        column.cells =
            arena_copy(arena, (void *)&(Object *){object_keep(arena, object)}, sizeof(Object *));
    else if (!eager_fetch(context, value, arena, &contents, error))
        return false;
    else if (contents.strings)
        column = (Column){.shape = contents.strings->shape, .cells = contents.strings->at};
    else
        column = (Column){contents.tensor->type.dtype, false, contents.tensor->type.shape,
                          contents.tensor->data};
    column.shape = dims_slice(column.shape, stacked, column.shape.rank);
    run_add(run, column);
    return true;
}

static void introduce(const DataFunction *function, Calls *calls, EagerContext *context) {
    calls->operands = g_array_new(false, true, sizeof(Operand));
    g_array_set_clear_func(calls->operands, clear_operand);
    FunctionTable *table = eager_functions(context);
    for (int i = 0; i < function->library.count; i++) {
        EagerFunction *each = function->library.at[i];
        if (!g_hash_table_contains(table, each->def->signature->name))
            g_hash_table_insert(table, each->def->signature->name, function_retain(each));
    }
}

bool function_call(const DataFunction *function, Calls *calls, Cursor *cursor, Span given,
                   Span *results, Error *error) {
    EagerContext *context = pipeline_context(cursor->pipeline);
    if (!calls->operands)
        introduce(function, calls, context);
    g_autoptr(Arena) scratch = arena_create();
    bool stacked = given.count > 1;
    EagerOp op = element_call(scratch, function->reference, stacked ? given.run->columns.count : 0);
    EagerValues values;
    if (!add_operands(context, calls, given, stacked, scratch, &op.operands, error) ||
        !add_operands(context, calls, span_of(function->captured), false, scratch, &op.operands,
                      error) ||
        !eager_apply(context, &op, scratch, &values, error))
        return false;
    *results = span_of(run_create(given.count));
    bool ok = true;
    for (int i = 0; ok && i < values.count; i++)
        ok = add_result(context, results->run, values.at[i], stacked, error);
    if (ok && eager_wait(context, error)) // for checks that no result depends on
        return true;
    span_clear(results);
    return false;
}

// Each number of elements is another program, so only powers of two are used.
static int64_t elements_at_once(const Calls *calls, Span given) {
    if (calls->goes_singly || calls->singly_left > 0 || calls->most <= 1)
        return 1;
    return power_of_two_within(MIN(given.count, calls->most));
}

bool function_map(const DataFunction *function, Calls *calls, Cursor *cursor, int64_t wanted,
                  Span *given, Span *results, Error *error) {
    if (!cursor_peek(cursor->input, wanted, given, error))
        return false;
    if (given->count == 0)
        return true;
    given->count = elements_at_once(calls, *given);
    bool ok = function_call(function, calls, cursor, *given, results, error);
    if (!ok && given->count > 1 && !is_interruption(error)) {
        calls->goes_singly = error->code == ERROR_UNSUPPORTED;
        calls->singly_left = given->count;
        given->count = 1;
        ok = function_call(function, calls, cursor, *given, results, error);
    }
    if (!ok && is_interruption(error))
        return false;
    cursor_advance(cursor->input, given->count);
    calls->singly_left -= calls->singly_left > 0;
    if (!ok)
        return cursor_blame(cursor, error);
    calls->most = CALL_BYTES / (1 + MAX(span_weight(*given), span_weight(*results)));
    return true;
}
