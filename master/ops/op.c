// Applying an op, refusing one, and giving its outputs.
#include "master/ops/op.h"

#include "master/ops/host.h"
#include "master/ops/signature.h"

#include <stdarg.h>
#include <string.h>

enum {
    INPUTS_IN_A_MESSAGE = 8,
    LONGEST_CHAIN = 1000,
    LONGEST_PATH = 200,
};

void op_add_context(Error *error, const char *name, const char *op, Edges inputs) {
    // The cause is at the message's end, and must not be pushed out by a long chain of callers.
    if (strlen(error->message) > LONGEST_CHAIN)
        return;
    g_autoptr(GString) types = g_string_new("");
    for (int i = 0; i < MIN(inputs.count, INPUTS_IN_A_MESSAGE); i++)
        g_string_append_printf(types, "%s%s", i == 0 ? " of " : ", ", edge_text(inputs.at[i]).text);
    if (inputs.count > INPUTS_IN_A_MESSAGE)
        g_string_append(types, ", ...");
    error_add_context(error, "node '%.200s' (%.200s%s)", name, op, types->str);
}

static void lower(Op *op) {
    int inputs = arguments_length(op, op->spec->inputs);
    int outputs = op_output_count(op);
    if (!op_require(op, inputs == ANY_COUNT || inputs == op->inputs.count,
                    "it takes %d inputs, not %d", inputs, op->inputs.count))
        return;
    if (op->spec->outputs[0] == '&')
        op_output_edge(op, op->inputs.at[0]);
    Lowering *for_strings = lowering_for_strings(op);
    Value *only = (for_strings ? for_strings : op->spec->lower)(op);
    if (only)
        op_output(op, only);
    op_require(op, outputs == ANY_COUNT || outputs == op->outputs.count,
               "it gives %d outputs, where %d are declared", op->outputs.count, outputs);
}

static const char *path_of(const Op *op) {
    if (!op->caller)
        return op->name;
    size_t length = strlen(op->caller);
    size_t skipped = length > LONGEST_PATH ? length - LONGEST_PATH : 0;
    return arena_printf(op->arena, "%s%s/%s", skipped ? "..." : "", op->caller + skipped, op->name);
}

bool op_apply(Op *op) {
    Origin outer = op->b->origin;
    op->b->origin = (Origin){path_of(op), op->spec->name, op->pin};
    lower(op);
    op->b->origin = outer;
    if (op->b->failed)
        op_add_context(op->b->error, op->name, op->spec->name, op->inputs);
    return !op->b->failed;
}

// Loops are analysed by what their bodies pass on, and a tensor with run-time sizes is more than
// its buffer. Those are left to move when a pinned node reads them.
Edge op_moved(Op *op, Edge edge, Pin pin) {
    Builder *b = op->b;
    if (!pin.is_set || edge.kind != EDGE_TENSOR || edge.tensor->sizes ||
        b->region != b->program->main)
        return edge;
    Pin own = b->origin.pin;
    b->origin.pin = pin;
    Value *moved = build_unary(b, &prim_copy, edge.tensor);
    b->origin.pin = own;
    return tensor_edge(moved);
}

static Value *fail_with(Op *op, const char *format, va_list arguments) {
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    return build_failure(op->b, ERROR_INVALID, "%s", message);
}

Value *op_fail(Op *op, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Value *harmless = fail_with(op, format, arguments);
    va_end(arguments);
    return harmless;
}

bool op_require(Op *op, bool condition, const char *format, ...) {
    if (!condition) {
        va_list arguments;
        va_start(arguments, format);
        fail_with(op, format, arguments);
        va_end(arguments);
    }
    return !op->b->failed;
}

int op_output_count(Op *op) {
    return arguments_length(op, op->spec->outputs);
}

void op_output(Op *op, Value *tensor) {
    op_output_edge(op, tensor_edge(tensor));
}

void op_output_edge(Op *op, Edge edge) {
    LIST_PUSH(op->arena, &op->outputs, edge);
}

Value *lower_unary(Op *op) {
    Value *x = op_input(op, 0);
    return op->spec->unary ? op->spec->unary(op->b, x) : build_unary(op->b, op->spec->primitive, x);
}

Value *lower_binary(Op *op) {
    Value *x = op_input(op, 0);
    Value *y = op_input(op, 1);
    return op->spec->binary ? op->spec->binary(op->b, x, y)
                            : build_binary(op->b, op->spec->primitive, x, y);
}
