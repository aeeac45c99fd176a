// Writing by index: into zeros, into a copy of a tensor, or into a variable.
#include "master/ops/indices.h"
#include "master/ops/maths.h"
#include "master/ops/row_updates.h"

typedef enum {
    UPDATE_REPLACE,
    UPDATE_ADD,
    UPDATE_SUBTRACT,
    UPDATE_MULTIPLY,
    UPDATE_DIVIDE,
    UPDATE_MAX,
    UPDATE_MIN,
} Update;

static Combiner combiner_for(Update update, const Value *x) {
    static const Combiner combiners[] = {
        [UPDATE_REPLACE] = COMBINE_NONE,   [UPDATE_ADD] = COMBINE_SUM,
        [UPDATE_SUBTRACT] = COMBINE_SUM,   [UPDATE_MULTIPLY] = COMBINE_PRODUCT,
        [UPDATE_DIVIDE] = COMBINE_PRODUCT, [UPDATE_MAX] = COMBINE_MAX,
        [UPDATE_MIN] = COMBINE_MIN,
    };
    return update == UPDATE_ADD && is_kind(x, KIND_BOOL) ? COMBINE_MAX : combiners[update];
}

static void apply_primitive(Builder *b, Value **rows, Value *const *updates,
                            const void *primitive) {
    *rows = build_binary(b, primitive, *rows, *updates);
}

// For what a scatter cannot combine, or only after widening the whole of x.
static Value *update_rows(Builder *b, Value *x, Value *updates, Value *index,
                          const Primitive *primitive) {
    int axes = rank_of(index);
    if (axes != 1) {
        updates = build_merged_front(b, build_unsized(b, updates), axes);
        index = build_merged_front(b, build_unsized(b, index), axes);
    }
    build_row_update(b, &(RowUpdate){{&x, 1}, index, {&updates, 1}, apply_primitive, primitive});
    return x;
}

static Value *updated(Op *op, Value *x, Value *updates, Values indices) {
    Builder *b = op->b;
    Update update = (Update)op->spec->variant;
    Combiner combiner = combiner_for(update, x);
    if (update == UPDATE_DIVIDE) {
        if (is_kind(x, KIND_INTEGER))
            updates = build_check(b, build_not(b, build_is(b, updates, 0)), updates,
                                  "an update would divide by zero");
        return update_rows(b, x, updates, indices.at[0], &prim_divide);
    }
    if (update == UPDATE_SUBTRACT)
        updates = build_negate(b, updates);
    if (combiner != COMBINE_NONE && indices.count == 1 && dtype_widened(dtype_of(x)) != dtype_of(x))
        return update_rows(b, x, updates, indices.at[0], combiner_primitive(combiner));
    return build_scatter(b, x, updates, indices, combiner);
}

// The result replaces input 0 if that is a variable.
static Value *deliver(Op *op, Value *result) {
    if (!(op->spec->flags & OP_UPDATES))
        return result;
    op_assign(op, 0, result);
    return NULL;
}

// Capacities may differ where the sizes agree, and then the sizes are needed now.
static Value *input_updates(Op *op, int input, Value *x, Values indices) {
    Value *updates = op_input(op, input);
    Dims row = dims_slice(shape_of(x), indices.count, MAX_RANK);
    if (!dims_equal(shape_of(updates), dims_join(shape_of(indices.at[0]), row))) {
        updates = build_unsized(op->b, updates);
        for (int i = 0; i < indices.count; i++)
            indices.at[i] = build_unsized(op->b, indices.at[i]);
    }
    Type wanted = {dtype_of(x), dims_join(shape_of(indices.at[0]), row)};
    op_require(op, type_equal(updates->type, wanted), "%s must be %s", op_input_name(op, input),
               type_text(wanted).text);
    return updates;
}

static Value *lower_scatter_rows(Op *op) {
    Builder *b = op->b;
    op_require_rank(op, 0, 1, MAX_RANK);
    op_require_kind(op, 1, KIND_INTEGER);
    Value *x = build_unsized(b, op_input(op, 0)), *updates = op_input(op, 2);
    Value *index = build_check_index(b, op_input(op, 1), build_size(b, x, 0));
    if (rank_of(updates) == 0)
        updates = build_broadcast_to(
            b, updates, dims_join(shape_of(index), dims_slice(shape_of(x), 1, MAX_RANK)));
    else
        updates = input_updates(op, 2, x, (Values){&index, 1});
    return deliver(op, updated(op, x, updates, VALUES(index)));
}

static Value *scatter_at(Op *op, Value *x, int first_input, bool is_zeros) {
    Builder *b = op->b;
    Dims shape = shape_of(x);
    Coordinates at = op_input_coordinates(op, first_input, &x);
    if (b->failed)
        return x;
    Value *updates = input_updates(op, first_input + 1, x, at.along);
    x = is_zeros
            ? build_segment_reduce(b, updates, at.along, shape_of(x), combiner_for(UPDATE_ADD, x))
            : updated(op, x, updates, at.along);
    return build_reshape(b, x, shape);
}

static Value *lower_scatter_at(Op *op) {
    op_require_rank(op, 0, 1, MAX_RANK);
    return deliver(op, scatter_at(op, build_unsized(op->b, op_input(op, 0)), 1, false));
}

static Value *lower_scatter_nd(Op *op) {
    op_require_rank(op, 2, 1, 1);
    Type type = {dtype_of(op_input(op, 1)), op_input_shape(op, 2)};
    return scatter_at(op, build_full(op->b, type, 0), 0, true);
}

// Row numbers wrap.
static Value *lower_in_place(Op *op) {
    Builder *b = op->b;
    op_require_rank(op, 0, 1, MAX_RANK);
    op_require_rank(op, 1, 1, 1);
    Value *x = op_input(op, 0), *size = build_size(b, x, 0);
    Value *row =
        build_binary(b, &prim_remainder, build_convert(b, op_input(op, 1), DTYPE_I64), size);
    row = build_select(b, build_below(b, row, 0), build_add(b, row, size), row);
    return updated(op, x, input_updates(op, 2, x, (Values){&row, 1}), VALUES(row));
}

#define POLICY "bad_indices_policy="
#define VARIABLE (OP_SIZED | OP_UPDATES)

// Of a reference variable and of a resource.
#define ROWS(suffix, update)                                                                       \
    {"Scatter" suffix, "ref indices updates", "&output_ref", "", lower_scatter_rows,               \
     VARIABLE,         .variant = (update)},                                                       \
    {                                                                                              \
        "ResourceScatter" suffix, "resource indices updates", "", "", lower_scatter_rows,          \
            VARIABLE, .variant = (update)                                                          \
    }

// And of a tensor.
#define COORDINATES(suffix, update)                                                                 \
    {"ScatterNd" suffix, "ref indices updates", "&output_ref", POLICY, lower_scatter_at,            \
     VARIABLE,           .variant = (update)},                                                      \
        {"ResourceScatterNd" suffix, "ref indices updates", "", POLICY, lower_scatter_at, VARIABLE, \
         .variant = (update)},                                                                      \
    {                                                                                               \
        "TensorScatter" suffix, "tensor indices updates", "output", POLICY, lower_scatter_at,       \
            OP_SIZED, .variant = (update)                                                           \
    }

const OpSpec scatter_ops[] = {
    ROWS("Add", UPDATE_ADD),
    ROWS("Div", UPDATE_DIVIDE),
    ROWS("Max", UPDATE_MAX),
    ROWS("Min", UPDATE_MIN),
    ROWS("Mul", UPDATE_MULTIPLY),
    ROWS("Sub", UPDATE_SUBTRACT),
    ROWS("Update", UPDATE_REPLACE),
    COORDINATES("Add", UPDATE_ADD),
    COORDINATES("Max", UPDATE_MAX),
    COORDINATES("Min", UPDATE_MIN),
    COORDINATES("Sub", UPDATE_SUBTRACT),
    COORDINATES("Update", UPDATE_REPLACE),
    {"InplaceAdd", "x i v", "y", "", lower_in_place, .variant = UPDATE_ADD},
    {"InplaceSub", "x i v", "y", "", lower_in_place, .variant = UPDATE_SUBTRACT},
    {"InplaceUpdate", "x i v", "y", "", lower_in_place, .variant = UPDATE_REPLACE},
    {"ScatterNd", "indices updates shape", "output", POLICY, lower_scatter_nd, OP_SIZED},
    {"ScatterNdNonAliasingAdd", "input indices updates", "output", POLICY, lower_scatter_at,
     OP_SIZED, .variant = UPDATE_ADD},
    {NULL},
};
