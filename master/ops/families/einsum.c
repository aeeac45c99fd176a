// Einsum: diagonals and sums of each operand alone, then one batched product, then the output's
// order.
#include "common/ir/matrices.h"
#include "master/ops/op.h"

#include <inttypes.h>
#include <string.h>

// A tensor with a label for each axis: a letter, or for the axes of an ellipsis -1, -2, ... from
// its last.
typedef struct {
    Value *x;
    Dims labels;
} Labelled;

static bool bears(Dims labels, int64_t label) {
    return dims_find(labels, label) >= 0;
}

// An ellipsis stands for `spare` axes, or if that is negative, for those of `rank` that are left.
static Dims parse_labels(Op *op, const char *text, int rank, int spare) {
    const char *ellipsis = strstr(text, "...");
    if (spare < 0)
        spare = rank - ((int)MIN(strlen(text), 4 * MAX_RANK) - 3);
    Dims labels = NO_DIMS;
    for (const char *at = text; *at && !op->b->failed; at++) {
        if (at == ellipsis) {
            labels = dims_join(labels, dims_sequence(-spare, 0));
            at += 2;
        } else if (op_require(op, *at != '.' && *at != ',', "'%.50s' is not a list of labels",
                              text)) {
            dims_append(&labels, (unsigned char)*at);
        }
    }
    if (dims_overfull(labels))
        build_failure(op->b, ERROR_UNSUPPORTED, "'%.50s' has more than %d axes", text, MAX_RANK);
    op_require(op, rank < 0 || labels.rank == rank, "'%.50s' does not fit a rank of %d", text,
               rank);
    return labels;
}

static int count_unnamed(Dims labels) {
    int count = 0;
    for (int i = 0; i < labels.rank; i++)
        count += labels.at[i] < 0;
    return count;
}

// The labels that are among `others`, or else those that are not.
static Dims filtered(Dims labels, Dims others, bool among) {
    Dims kept = NO_DIMS;
    for (int i = 0; i < labels.rank; i++)
        if (bears(others, labels.at[i]) == among && !bears(kept, labels.at[i]))
            dims_append(&kept, labels.at[i]);
    return kept;
}

static Dims axes_of(Labelled t, Dims labels) {
    for (int i = 0; i < labels.rank; i++)
        labels.at[i] = dims_find(t.labels, labels.at[i]);
    return labels;
}

static Dims extents_of(Labelled t, Dims labels) {
    return dims_pick(shape_of(t.x), axes_of(t, labels));
}

static Labelled without_repeats(Op *op, Labelled t) {
    for (int axis = 0; axis < t.labels.rank && !op->b->failed; axis++) {
        int first = dims_find(t.labels, t.labels.at[axis]);
        if (first == axis)
            continue;
        op_require(op, extent_of(t.x, first) == extent_of(t.x, axis),
                   "the axes labelled '%c' differ in size", (char)t.labels.at[axis]);
        Dims others = dims_without(dims_sequence(0, t.labels.rank), DIMS(first, axis));
        Value *diagonal = build_diagonal(
            op->b, build_transpose(op->b, t.x, dims_join(others, DIMS(first, axis))));
        return without_repeats(
            op, (Labelled){diagonal, dims_pick(t.labels, dims_join(others, DIMS(axis)))});
    }
    return t;
}

// Sums over the labels that nothing else has, and drops the axes that are broadcast against
// `other`.
static Labelled reduced(Op *op, Labelled t, Labelled other, Dims output) {
    Dims axes = NO_DIMS;
    for (int axis = 0; axis < t.labels.rank; axis++) {
        int64_t label = t.labels.at[axis], own = extent_of(t.x, axis);
        bool is_shared = bears(other.labels, label);
        int64_t theirs = is_shared ? extent_of(other.x, dims_find(other.labels, label)) : own;
        op_require(op, own == theirs || (label < 0 && (own == 1 || theirs == 1)),
                   "sizes %" PRId64 " and %" PRId64 " have the same label", own, theirs);
        if ((!is_shared && !bears(output, label)) || (own == 1 && theirs != 1))
            dims_append(&axes, axis);
    }
    return (Labelled){build_sum(op->b, t.x, axes), dims_without(t.labels, axes)};
}

// [batch..., own, summed], or with the last two exchanged if that is how they lie already.
static Value *as_matrices(Builder *b, Labelled t, Dims batch, Dims own, Dims summed,
                          bool *summed_first) {
    *summed_first = own.rank > 0 && summed.rank > 0 && bears(own, t.labels.at[t.labels.rank - 1]);
    Dims rows = *summed_first ? summed : own, columns = *summed_first ? own : summed;
    Dims matrix = DIMS(dims_product(extents_of(t, rows)), dims_product(extents_of(t, columns)));
    Value *x = build_transpose(b, t.x, axes_of(t, dims_join(batch, dims_join(rows, columns))));
    return build_reshape(b, x, dims_join(extents_of(t, batch), matrix));
}

static Labelled contracted(Builder *b, Labelled x, Labelled y, Dims output) {
    Dims shared = filtered(x.labels, y.labels, true);
    Dims batch = filtered(shared, output, true), summed = filtered(shared, output, false);
    Dims rows = filtered(x.labels, shared, false), columns = filtered(y.labels, shared, false);
    bool x_summed_first, y_summed_first;
    Value *left = as_matrices(b, x, batch, rows, summed, &x_summed_first);
    Value *right = as_matrices(b, y, batch, columns, summed, &y_summed_first);
    Value *product = build_dot(b, left, right, x_summed_first, !y_summed_first);
    Dims front = dims_join(batch, rows);
    return (Labelled){
        build_reshape(b, product, dims_join(extents_of(x, front), extents_of(y, columns))),
        dims_join(front, columns)};
}

// A label that the output repeats makes a diagonal, with zeros around it.
static Value *arranged(Builder *b, Labelled t, Dims output) {
    Dims distinct = filtered(output, output, true);
    Type type = {DTYPE_I64, extents_of(t, output)};
    Value *x = build_transpose(b, t.x, axes_of(t, distinct));
    x = build_broadcast(b, x, type.shape, axes_of((Labelled){.labels = output}, distinct));
    for (int axis = 0; axis < output.rank; axis++) {
        int first = dims_find(output, output.at[axis]);
        if (first != axis)
            x = build_select(b,
                             build_equal(b, build_iota(b, type, first), build_iota(b, type, axis)),
                             x, build_like(b, x, 0));
    }
    return x;
}

static Value *lower_einsum(Op *op) {
    Builder *b = op->b;
    int count = op->inputs.count;
    g_auto(GStrv) sides = g_strsplit(op_text(op, "equation"), "->", 3);
    g_auto(GStrv) terms = g_strsplit(sides[0] ? sides[0] : "", ",", 3);
    op_require(op, g_strv_length(sides) == 2, "the equation must have one '->'");
    op_require(op, count <= 2 && (int)MAX(g_strv_length(terms), 1) == count,
               "the equation must have a term for each input, of one or two");
    if (!op_require_kind(op, 0, KIND_NUMBER))
        return NULL;
    Labelled given[2] = {0};
    for (int i = 0; i < count; i++) {
        Value *x = build_widened(b, op_input(op, i));
        given[i] = without_repeats(
            op, (Labelled){x, parse_labels(op, terms[0] ? terms[i] : "", rank_of(x), -1)});
    }
    int unnamed = MAX(count_unnamed(given[0].labels), count_unnamed(given[1].labels));
    Dims output = parse_labels(op, sides[1], -1, unnamed);
    op_require(op, count_unnamed(output) == unnamed, "the output must have an ellipsis too");
    op_require(op,
               filtered(filtered(output, given[0].labels, false), given[1].labels, false).rank == 0,
               "the output has a label that no input has");
    Labelled x = reduced(op, given[0], given[1], output);
    Labelled y = count == 2 ? reduced(op, given[1], given[0], output) : x;
    if (count == 2 && !b->failed)
        x = contracted(b, x, y, output);
    return b->failed ? NULL : build_convert(b, arranged(b, x, output), dtype_of(op_input(op, 0)));
}

const OpSpec einsum_ops[] = {
    {"Einsum", "inputs*N", "output", "equation", lower_einsum},
    {NULL},
};
