// A ragged tensor as one component of a dataset's element. Its columns are its row splits,
// outermost first and always int64, and then its values.
#include "common/tensor/convert.h"
#include "master/data/edges.h"

static int64_t rows_of(const Column *columns, int level, int ragged_rank) {
    return columns[level].shape.at[0] - (level < ragged_rank);
}

// Its cells, or NULL after a failure.
static void *add_column(Op *op, Run *run, DType dtype, Dims shape) {
    Column column = {dtype, false, shape};
    op->b->failed = op->b->failed || !column_allocate(run->object.arena, &column, 1, op->b->error);
    run_add(run, column);
    return op->b->failed ? NULL : column.cells;
}

static void convert_splits(Op *op, Arena *arena, Column *splits, DType dtype) {
    Column to = {dtype, false, splits->shape};
    if (splits->dtype == dtype || op->b->failed ||
        (op->b->failed = !column_allocate(arena, &to, 1, op->b->error)))
        return;
    op->b->failed = !convert_elements(dtype, to.cells, splits->dtype, splits->cells, to.shape.at[0],
                                      op->b->error);
    *splits = to;
}

static bool check_splits(Op *op, Run *ragged) {
    Column *columns = ragged->columns.at;
    int rank = ragged->columns.count - 1;
    op_require(op, op->b->failed || !columns[rank].holds_objects,
               "the values must be numbers or strings");
    for (int level = rank - 1; level >= 0 && !op->b->failed; level--) {
        Column *own = &columns[level];
        if (!op_require(op,
                        (own->dtype == DTYPE_I32 || own->dtype == DTYPE_I64) &&
                            own->shape.rank == 1 && own->shape.at[0] > 0 && own[1].shape.rank > 0,
                        "row splits must be a vector of integers, over values with rows"))
            break;
        convert_splits(op, ragged->object.arena, own, DTYPE_I64);
        const int64_t *splits = own->cells;
        int64_t last = own->shape.at[0] - 1;
        bool fit =
            !op->b->failed && splits[0] == 0 && splits[last] == rows_of(columns, level + 1, rank);
        for (int64_t i = 0; fit && i < last; i++)
            fit = splits[i] <= splits[i + 1];
        op_require(op, fit, "row splits must ascend from 0 to the number of rows below them");
    }
    return !op->b->failed;
}

// The values are not copied. A dense tensor's row is dense, with an axis fewer.
static Run *row_of(Op *op, Run *ragged, int64_t row) {
    const Column *columns = ragged->columns.at;
    int rank = ragged->columns.count - 1;
    Run *part = run_create(1);
    part->object.kind = OBJECT_RAGGED;
    object_keep(part->object.arena, ragged);
    Range rows = {row, row + 1};
    for (int level = 0; level < rank; level++) {
        const int64_t *splits = columns[level].cells;
        int64_t *own =
            level > 0 ? add_column(op, part, DTYPE_I64, DIMS(rows.end - rows.start + 1)) : NULL;
        for (int64_t i = rows.start; own && i <= rows.end; i++)
            *own++ = splits[i] - splits[rows.start];
        rows = (Range){splits[rows.start], splits[rows.end]};
    }
    Column values = columns[rank];
    values.shape = dims_slice(values.shape, 1, values.shape.rank);
    values = column_from(values, rows.start);
    if (rank > 0)
        values.shape = dims_join(DIMS(rows.end - rows.start), values.shape);
    run_add(part, values);
    return part;
}

static Value *lower_pack(Op *op) {
    Run *ragged = object_leave(op->arena, run_of_edges(op, op_input_edges(op, 0)));
    ragged->object.kind = OBJECT_RAGGED;
    if (!check_splits(op, ragged))
        return NULL;
    if (!op_flag(op, "batched_input"))
        return op_output_object(op, object_retain(ragged));
    if (!op_require(op, ragged->columns.at[0].shape.rank > 0, "a scalar is no batch"))
        return NULL;
    Column rows = {.holds_objects = true,
                   DIMS(rows_of(ragged->columns.at, 0, ragged->columns.count - 1))};
    op->b->failed = !column_allocate(op->arena, &rows, 1, op->b->error);
    for (int64_t i = 0; !op->b->failed && i < rows.shape.at[0]; i++)
        ((Run **)rows.cells)[i] = object_leave(op->arena, row_of(op, ragged, i));
    if (!op->b->failed)
        op_output_edge(op, column_edge(op, rows));
    return NULL;
}

// Some ragged tensors that are to become one.
typedef struct {
    Op *op;
    Run *const *each;
    int64_t count;
    int rank;     // that each has
    bool is_flat; // the result is dense, and has a row for each
    Run *joined;
} Joining;

static const Column *values_of(const Joining *joining, int64_t i) {
    return &joining->each[i]->columns.at[joining->rank];
}

static Dims row_shape(const Joining *joining, int64_t i) {
    Dims shape = values_of(joining, i)->shape;
    return dims_slice(shape, !joining->is_flat, shape.rank);
}

static bool check_alike(const Joining *joining, DType dtype) {
    bool alike = true;
    for (int64_t i = 0; alike && i < joining->count; i++)
        alike = joining->each[i]->object.kind == OBJECT_RAGGED &&
                joining->each[i]->columns.count == joining->rank + 1 &&
                values_of(joining, i)->dtype == dtype &&
                (joining->is_flat || values_of(joining, i)->shape.rank > 0) &&
                dims_equal(row_shape(joining, i), row_shape(joining, 0));
    return op_require(
        joining->op, alike,
        "it needs ragged tensors of the given dtype and rank, whose rows have one shape");
}

static int64_t total_rows(const Joining *joining, int level) {
    int64_t total = 0;
    for (int64_t i = 0; i < joining->count; i++)
        total += joining->is_flat ? 1 : rows_of(joining->each[i]->columns.at, level, joining->rank);
    return total;
}

// First those of the batch's own axes, of which the last divides the tensors from each other.
static void join_splits(const Joining *joining, Dims batch) {
    for (int axis = 0; axis < batch.rank; axis++) {
        int64_t rows = dims_product(dims_slice(batch, 0, axis + 1));
        int64_t *splits = add_column(joining->op, joining->joined, DTYPE_I64, DIMS(rows + 1));
        for (int64_t i = 0; splits && i < rows; i++)
            splits[i + 1] =
                splits[i] + (axis + 1 < batch.rank
                                 ? batch.at[axis + 1]
                                 : rows_of(joining->each[i]->columns.at, 0, joining->rank));
    }
    for (int level = 0; level < joining->rank; level++) {
        int64_t *splits = add_column(joining->op, joining->joined, DTYPE_I64,
                                     DIMS(total_rows(joining, level) + 1));
        for (int64_t i = 0; splits && i < joining->count; i++) {
            const Column *own = &joining->each[i]->columns.at[level];
            for (int64_t row = 1, first = *splits; row < own->shape.at[0]; row++)
                *++splits = first + ((const int64_t *)own->cells)[row];
        }
    }
}

static void join_values(const Joining *joining, DType dtype) {
    Dims row = joining->count > 0 ? row_shape(joining, 0) : NO_DIMS;
    char *next = add_column(joining->op, joining->joined, dtype,
                            dims_join(DIMS(total_rows(joining, joining->rank)), row));
    for (int64_t i = 0; next && i < joining->count; i++) {
        object_keep(joining->joined->object.arena, joining->each[i]); // for its strings
        next = mempcpy(next, values_of(joining, i)->cells,
                       column_element_bytes(values_of(joining, i)));
    }
}

static Value *lower_unpack(Op *op) {
    Column packed = edge_column(op->b, op_input_edge(op, 0));
    int64_t rank = op_int(op, "output_ragged_rank"), given = op_int(op, "input_ragged_rank");
    DType dtype = data_type_dtype(op_data_type(op, "Tvalues")), splits = op_dtype(op, "Tsplits");
    bool is_flat = rank == 0 && packed.shape.rank == 1;
    int64_t own = is_flat ? 0 : rank - packed.shape.rank;
    if (!op_require(op, packed.holds_objects && own >= 0 && (given < 0 || given == own),
                    "it needs packed ragged tensors, whose ranks add up to 'output_ragged_rank'"))
        return NULL;
    Joining joining = {op,       packed.cells, dims_product(packed.shape),
                       (int)own, is_flat,      object_leave(op->arena, run_create(1))};
    if (!check_alike(&joining, dtype))
        return NULL;
    if (!is_flat)
        join_splits(&joining, packed.shape);
    join_values(&joining, dtype);
    for (int level = 0; level < rank; level++)
        convert_splits(op, op->arena, &joining.joined->columns.at[level], splits);
    if (!op->b->failed)
        op_output_element(op, span_of(joining.joined));
    return NULL;
}

const OpSpec packed_ragged_ops[] = {
    {"RaggedTensorFromVariant", "encoded_ragged",
     "output_nested_splits*output_ragged_rank output_dense_values",
     "input_ragged_rank output_ragged_rank Tvalues Tsplits=int64", lower_unpack},
    {"RaggedTensorToVariant", "rt_nested_splits*RAGGED_RANK rt_dense_values", "encoded_ragged",
     "batched_input", lower_pack},
    {NULL},
};
