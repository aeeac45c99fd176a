// Dealing rows out by a number for each, and putting them together again.
#include "master/ops/indices.h"
#include "master/ops/maths.h"
#include "master/ops/ordering.h"

enum {
    // Up to this many parts each get room for all the rows. More are cut to their sizes, if those
    // can be known now.
    MOST_ROOMY_PARTS = 8
};

// The data's rows, and a vector with the number for each.
typedef struct {
    Value *rows;
    Value *numbers;
} Numbered;

static bool has_sized_rows(const Value *data, const Value *numbers) {
    for (int axis = 0; axis < rank_of(data); axis++)
        if (axis_is_sized(data, axis) != (axis == 0))
            return false;
    return axis_is_sized(numbers, 0) && extent_of(data, 0) == extent_of(numbers, 0);
}

static Numbered numbered_rows(Op *op, int data_input, int number_input) {
    Builder *b = op->b;
    op_require_kind(op, number_input, KIND_INTEGER);
    Value *data = op_input(op, data_input), *numbers = op_input(op, number_input);
    if (rank_of(numbers) != 1 || rank_of(data) == 0 || !has_sized_rows(data, numbers)) {
        data = build_unsized(b, data);
        numbers = build_unsized(b, numbers);
    }
    int rank = rank_of(numbers);
    op_require(op, dims_equal(dims_slice(shape_of(data), 0, rank), shape_of(numbers)),
               "the data's shape, %s, must begin with %s", dims_text(shape_of(data)).text,
               dims_text(shape_of(numbers)).text);
    return (Numbered){build_merged_front(b, data, rank), build_merged_front(b, numbers, rank)};
}

static void output_exact_parts(Op *op, Numbered x, int count) {
    Builder *b = op->b;
    Value *order = build_sort_order(b, build_bit_key(b, x.numbers));
    const Tensor *sizes =
        build_known(b, build_occurrences(b, x.numbers, count, DTYPE_I64), "a part's size");
    for (int64_t part = 0, start = 0; sizes && part < count; part++) {
        int64_t end = start + tensor_get_integer(sizes, part);
        op_output(op, build_gather(b, x.rows, build_slice_axis(b, order, 0, start, end), 0, 0));
        start = end;
    }
}

static Value *lower_dynamic_partition(Op *op) {
    Builder *b = op->b;
    Numbered x = numbered_rows(op, 0, 1);
    int count = op_output_count(op);
    x.numbers = build_check_index(b, x.numbers, build_int64(b, count));
    if (count > MOST_ROOMY_PARTS && (b->probe || op_input_is_constant(op, 1)))
        output_exact_parts(op, x, count);
    for (int part = op->outputs.count; !b->failed && part < count; part++)
        op_output(op, build_gather(b, x.rows, build_true_positions(b, build_is(b, x.numbers, part)),
                                   0, 0));
    return NULL;
}

// Later rows win, and rows that nothing names are zeros.
static Value *stitch(Op *op, Values rows, Values numbers) {
    Builder *b = op->b;
    Values largest = NO_VALUES;
    for (int i = 0; i < numbers.count; i++)
        LIST_PUSH(op->arena, &largest, build_reduce(b, numbers.at[i], DIMS(0), COMBINE_MAX));
    Type type = rows.at[0]->type;
    type.shape.at[0] = op_index_span(op, build_stack(b, largest, 0), "the largest index");
    Value *merged = build_full(b, type, 0);
    for (int i = 0; i < rows.count; i++) {
        Value *index = build_check_index(b, numbers.at[i], build_int64(b, type.shape.at[0]));
        merged = build_scatter(b, merged, rows.at[i], VALUES(index), COMBINE_NONE);
    }
    return merged;
}

static Value *lower_dynamic_stitch(Op *op) {
    Builder *b = op->b;
    int count = op->inputs.count / 2;
    Values rows = NO_VALUES, numbers = NO_VALUES;
    bool has_sizes = false;
    for (int i = 0; i < count; i++) {
        Numbered part = numbered_rows(op, count + i, i);
        LIST_PUSH(op->arena, &rows, part.rows);
        LIST_PUSH(op->arena, &numbers, part.numbers);
        has_sizes |= has_run_time_size(part.rows);
    }
    if (has_sizes && !b->failed)
        return stitch(op, rows, numbers);
    return stitch(op, VALUES(build_concatenate(b, rows, 0)),
                  VALUES(build_concatenate(b, numbers, 0)));
}

const OpSpec partition_ops[] = {
    {"DynamicPartition", "data partitions", "outputs*num_partitions", "", lower_dynamic_partition},
    {"DynamicStitch", "indices*N data*N", "merged", "", lower_dynamic_stitch, OP_SIZED},
    {"ParallelDynamicStitch", "indices*N data*N", "merged", "", lower_dynamic_stitch, OP_SIZED},
    {NULL},
};
