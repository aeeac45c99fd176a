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

static Numbered numbered_rows(Op *op, int data_input, int number_input) {
    Builder *b = op->b;
    op_require_kind(op, number_input, KIND_INTEGER);
    Value *data = op_input(op, data_input), *numbers = op_input(op, number_input);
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
static Value *lower_dynamic_stitch(Op *op) {
    Builder *b = op->b;
    int count = op->inputs.count / 2;
    Values rows = NO_VALUES, numbers = NO_VALUES;
    for (int i = 0; i < count; i++) {
        Numbered part = numbered_rows(op, count + i, i);
        LIST_PUSH(op->arena, &rows, part.rows);
        LIST_PUSH(op->arena, &numbers, part.numbers);
    }
    Value *data = build_concatenate(b, rows, 0), *index = build_concatenate(b, numbers, 0);
    Type merged = data->type;
    merged.shape.at[0] = op_index_span(op, index, "the largest index");
    index = build_check_index(b, index, build_int64(b, merged.shape.at[0]));
    return build_scatter(b, build_full(b, merged, 0), data, VALUES(index), COMBINE_NONE);
}

const OpSpec partition_ops[] = {
    {"DynamicPartition", "data partitions", "outputs*num_partitions", "", lower_dynamic_partition},
    {"DynamicStitch", "indices*N data*N", "merged", "", lower_dynamic_stitch},
    {"ParallelDynamicStitch", "indices*N data*N", "merged", "", lower_dynamic_stitch},
    {NULL},
};
