#include "master/ops/host.h"

#include "common/base/numbers.h"
#include "common/ir/evaluate.h"
#include "master/ops/state.h"

#include <string.h>

enum {
    LEAST_TOKEN_CAPACITY = 64
};

// The result of something that fills the builder's Error when it gives NULL.
static void *checked(Builder *b, void *result) {
    b->failed |= !result;
    return result;
}

Edge host_value_edge(Program *program, const char *name, HostValue value) {
    if (value.strings)
        return strings_edge(value.strings);
    Port port = {PORT_CONSTANT, name, .tensor = value.tensor, .saved = value.saved};
    Value *input =
        program_add_input(program, port, value.saved ? value.saved->type : value.tensor->type);
    input->known = value.tensor;
    return tensor_edge(input);
}

// Cutting it here keeps the size out of the probe's program.
static const Tensor *leading_rows(Builder *b, Value *x, const char *role) {
    const Tensor *size = host_tensor(b, x->sizes[0], role);
    const Tensor *all = host_tensor(b, build_capacity(b, x), role);
    if (!size || !all)
        return NULL;
    Tensor *rows = arena_copy(b->program->arena, all, sizeof *all);
    rows->type.shape.at[0] = CLAMP(tensor_get_integer(size, 0), 0, all->type.shape.at[0]);
    return rows;
}

const Tensor *host_tensor(Builder *b, Value *x, const char *role) {
    if (rank_of(x) == 1 && axis_is_sized(x, 0))
        return leading_rows(b, x, role);
    const Port *port = program_port_of(b->program, x);
    if (b->failed)
        return NULL;
    if (port && port->saved)
        return checked(b, saved_tensor_read(b->program->arena, port->saved, b->error));
    return port && port->tensor ? port->tensor : build_known(b, x, role);
}

const Strings *edge_strings(Builder *b, Edge edge) {
    if (edge.kind == EDGE_STRINGS)
        return edge.strings;
    Arena *arena = b->program->arena;
    const Tensor *positions = build_known(b, edge.picks->positions, "a choice of strings");
    const Strings *picked =
        positions ? checked(b, strings_pick(arena, edge.picks->pool, positions, b->error)) : NULL;
    return picked ? picked : strings_scalar(arena, text_bytes(""));
}

Strings *op_new_strings(Op *op, Dims shape) {
    return op->b->failed ? NULL : checked(op->b, strings_create(op->arena, shape, op->b->error));
}

Tensor *op_new_tensor(Op *op, DType dtype, Dims shape) {
    if (op->b->failed)
        return NULL;
    return checked(op->b, tensor_create(op->arena, (Type){dtype, shape}, op->b->error));
}

Value *host_result_of_fixed_shape(Op *op, const Tensor *tensor) {
    Program *program = op->b->program;
    if (!tensor || op->b->failed)
        return build_failure(op->b, ERROR_INTERNAL, "it has no result");
    const char *name = arena_printf(op->arena, "%s#%d", op->name, program->inputs.count);
    return program_add_input(program, (Port){PORT_FEED, name, .tensor = tensor}, tensor->type);
}

static bool has_row_for_each_token(const Op *op, Dims shape) {
    for (int i = 0; shape.rank > 0 && i < op->state->token_counts.count; i++)
        if (shape.at[0] == op->state->token_counts.at[i])
            return shape.at[0] != 1; // which might have to broadcast
    return false;
}

Value *host_result(Op *op, const Tensor *tensor) {
    if (!tensor || !has_row_for_each_token(op, tensor->type.shape))
        return host_result_of_fixed_shape(op, tensor);
    Dims capacity = tensor->type.shape;
    capacity.at[0] = MAX(power_of_two_within(2 * capacity.at[0] - 1), LEAST_TOKEN_CAPACITY);
    Tensor *padded = op_new_tensor(op, tensor->type.dtype, capacity);
    Tensor *size = op_new_tensor(op, DTYPE_I64, NO_DIMS);
    if (padded && size) {
        memcpy(padded->data, tensor->data, (size_t)type_bytes(tensor->type));
        *(int64_t *)size->data = tensor->type.shape.at[0];
    }
    Value *rows = host_result_of_fixed_shape(op, padded);
    return build_sized(op->b, rows, 0, host_result_of_fixed_shape(op, size));
}

Value *op_output_strings(Op *op, const Strings *strings) {
    op_output_edge(op, strings_edge(strings ? strings : strings_scalar(op->arena, text_bytes(""))));
    return NULL;
}

Bytes op_keep_text(Op *op, const GString *text) {
    return bytes_copy(op->arena, text->str, text->len);
}

Bytes op_input_text(Op *op, int input) {
    const Strings *strings = op_input_strings(op, input);
    if (!op_require(op, strings_count(strings) == 1, "%s must be one string",
                    op_input_name(op, input)))
        return text_bytes("");
    return bytes_copy(op->arena, strings->at[0].data, strings->at[0].length);
}

Bytes op_bytes(Op *op, const char *attribute) {
    const AttrValue *value = attr_map_find(&op->attributes, attribute);
    if (value && value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_S)
        return bytes_copy(op->arena, (const char *)value->s.data, value->s.len);
    return text_bytes(op_text(op, attribute));
}

static const Strings *source_of(Edge edge) {
    return edge.kind == EDGE_PICKS ? edge.picks->pool : edge.strings;
}

const Strings *pool_strings(Op *op, Edges edges) {
    Builder *b = op->b;
    int64_t total = 1;
    for (int i = 0; i < edges.count; i++)
        total += holds_strings(edges.at[i]) ? strings_count(source_of(edges.at[i])) : 0;
    Strings *pool = op_new_strings(op, DIMS(total));
    int64_t start = 1;
    for (int i = 0; pool && i < edges.count; i++) {
        if (!holds_strings(edges.at[i]))
            continue;
        const Strings *source = source_of(edges.at[i]);
        int64_t count = strings_count(source);
        memcpy(pool->at + start, source->at, (size_t)count * sizeof(Bytes));
        Value *own =
            edges.at[i].kind == EDGE_PICKS
                ? edges.at[i].picks->positions
                : build_reshape(b, build_iota(b, (Type){DTYPE_I64, DIMS(count)}, 0), source->shape);
        edges.at[i] = tensor_edge(build_add(b, own, build_int64(b, start)));
        start += count;
    }
    return pool;
}

Edge picked_edge(Op *op, const Strings *pool, Value *positions) {
    Builder *b = op->b;
    op_require(op, dtype_of(positions) == DTYPE_I64, "it cannot mix strings and numbers");
    Edge edge = {EDGE_PICKS,
                 .picks = arena_copy(op->arena, &(Picks){pool, positions}, sizeof(Picks))};
    // Positions cannot leave the loop or branch that computes them.
    bool must_know = b->region != b->program->main;
    bool can_know = !has_run_time_size(positions) && value_constant(b->program, positions);
    return b->failed || must_know || can_know ? strings_edge(edge_strings(b, edge)) : edge;
}

Dims op_broadcast(Op *op, Dims a, Dims b) {
    Dims longer = a.rank >= b.rank ? a : b, shorter = a.rank >= b.rank ? b : a;
    for (int axis = 0; axis < shorter.rank; axis++) {
        int64_t *extent = &longer.at[longer.rank - shorter.rank + axis];
        op_require(op, *extent == shorter.at[axis] || *extent == 1 || shorter.at[axis] == 1,
                   "the shapes %s and %s do not broadcast", dims_text(a).text, dims_text(b).text);
        *extent = *extent == 1 ? shorter.at[axis] : *extent;
    }
    return longer;
}

int64_t broadcast_offset(Dims shape, const Dims *index) {
    int64_t offset = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.at[axis] != 1)
            offset = offset * shape.at[axis] + index->at[index->rank - shape.rank + axis];
    return offset;
}
