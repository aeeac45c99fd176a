#include "master/optimise/constants.h"
#include "master/optimise/regions.h"
#include "master/optimise/rules/rules.h"

static bool reshape_to_same_shape(Rewriter *r, Node *node) {
    (void)r;
    return dims_equal(operand_type(node, 0).shape, result_shape(node)) &&
           replace_with(node, node->operands.at[0]);
}

static bool reshape_of_reshape(Rewriter *r, Node *node) {
    const Node *inner = made_by(node->operands.at[0], &prim_reshape);
    return inner &&
           replace_with(node, build_reshape(r->b, inner->operands.at[0], result_shape(node)));
}

static bool transpose_of_unit_axes(Rewriter *r, Node *node) {
    Dims moved = dims_pick(node->attributes->axes, long_axes(result_shape(node)));
    return dims_equal(moved, long_axes(operand_type(node, 0).shape)) &&
           replace_with(node, build_reshape(r->b, node->operands.at[0], result_shape(node)));
}

static bool transpose_of_transpose(Rewriter *r, Node *node) {
    const Node *inner = made_by(node->operands.at[0], &prim_transpose);
    if (!inner)
        return false;
    Dims axes = dims_pick(inner->attributes->axes, node->attributes->axes);
    return replace_with(node, build_transpose(r->b, inner->operands.at[0], axes));
}

static bool transposes_matrices(const Node *transpose) {
    int rank = transpose ? transpose->attributes->axes.rank : 0;
    return rank >= 2 && dims_equal(transpose->attributes->axes,
                                   dims_join(dims_sequence(0, rank - 2), DIMS(rank - 1, rank - 2)));
}

static bool dot_of_transpose(Rewriter *r, Node *node) {
    Attributes attributes = *node->attributes;
    bool *flags[] = {&attributes.transpose_a, &attributes.transpose_b};
    Value *x[] = {node->operands.at[0], node->operands.at[1]};
    for (int i = 0; i < 2; i++) {
        if (transposes_matrices(made_by(x[i], &prim_transpose))) {
            x[i] = x[i]->node->operands.at[0];
            *flags[i] = !*flags[i];
            return replace_with(node, build(r->b, &prim_dot, &attributes, VALUES(x[0], x[1])));
        }
    }
    return false;
}

static bool transpose_of_dot(Rewriter *r, Node *node) {
    const Node *dot = made_by(node->operands.at[0], &prim_dot);
    if (!dot || !transposes_matrices(node) || uses_of(r, node_result(dot)) != 1)
        return false;
    Attributes swapped = {.transpose_a = !dot->attributes->transpose_b,
                          .transpose_b = !dot->attributes->transpose_a};
    Value **x = dot->operands.at;
    r->b->origin = dot->origin;
    return replace_with(node, build(r->b, &prim_dot, &swapped, VALUES(x[1], x[0])));
}

static bool reduce_of_single_elements(Rewriter *r, Node *node) {
    Value *x = node->operands.at[0];
    Type type = node_result(node)->type;
    if (element_count(x) != dims_product(type.shape))
        return false;
    x = build_reshape(r->b, x, type.shape);
    // A sum starts from 0, which turns -0 into 0.
    if (node->attributes->combiner == COMBINE_SUM)
        x = build_add(r->b, x, build_splat(r->b, type, (Scalar){0}));
    return replace_with(node, x);
}

static bool reduce_of_unit_reshape(Rewriter *r, Node *node) {
    const Node *reshape = made_by(node->operands.at[0], &prim_reshape);
    if (!reshape)
        return false;
    Value *x = reshape->operands.at[0];
    Dims before = long_axes(x->type.shape);
    Dims after = long_axes(result_shape(reshape));
    if (!dims_equal(dims_pick(x->type.shape, before), dims_pick(result_shape(reshape), after)))
        return false;
    Attributes attributes = *node->attributes;
    attributes.axes = NO_DIMS;
    for (int i = 0; i < after.rank; i++)
        if (dims_find(node->attributes->axes, after.at[i]) >= 0)
            dims_append(&attributes.axes, before.at[i]);
    Value *reduced = build(r->b, &prim_reduce, &attributes, VALUES(x));
    return replace_with(node, build_reshape(r->b, reduced, result_shape(node)));
}

enum {
    MAX_WORK_VALUES = 48
};

// The elementwise work that leads only to one reshape or transpose, and the values that it reads.
typedef struct {
    struct {
        Value *value;
        int uses_inside;
        bool is_inner;
        Value *moved;
    } at[MAX_WORK_VALUES];
    int count;
    int order[MAX_WORK_VALUES]; // the inner values, each before its operands
    int inner_count;
} Work;

static int work_position(const Work *work, const Value *value) {
    int i = 0;
    while (i < work->count && work->at[i].value != value)
        i++;
    return i;
}

static bool work_add_use(Rewriter *r, Work *work, Value *value) {
    int i = work_position(work, value);
    if (i == MAX_WORK_VALUES)
        return false;
    work->count = MAX(work->count, i + 1);
    work->at[i].value = value;
    if (++work->at[i].uses_inside == uses_of(r, value) && value->node &&
        value->node->primitive->class == CLASS_ELEMENTWISE) {
        work->at[i].is_inner = true;
        work->order[work->inner_count++] = i;
    } else if (work->at[i].is_inner) {
        return false; // the count of its uses was too low
    }
    return true;
}

static bool find_work(Rewriter *r, Value *last, Work *work) {
    work_add_use(r, work, last);
    for (int i = 0; i < work->inner_count; i++) {
        Values operands = work->at[work->order[i]].value->node->operands;
        for (int j = 0; j < operands.count; j++)
            if (!work_add_use(r, work, operands.at[j]))
                return false;
    }
    return work->inner_count > 0;
}

static bool undoes(const Node *mover, const Value *value) {
    const Node *inner = made_by(value, mover->primitive);
    if (inner && mover->primitive == &prim_transpose)
        return dims_equal(dims_pick(inner->attributes->axes, mover->attributes->axes),
                          dims_sequence(0, value->type.shape.rank));
    return inner && dims_equal(operand_type(inner, 0).shape, result_shape(mover));
}

static bool movement_vanishes(const Work *work, const Node *mover) {
    bool cancels = false;
    for (int i = 0; i < work->count; i++) {
        const Value *value = work->at[i].value;
        if (work->at[i].is_inner || broadcast_absorbs(value, mover) || stored_tensor(value))
            continue;
        if (!undoes(mover, value))
            return false;
        cancels = true;
    }
    return cancels;
}

// As in a dense layer on a sequence: reshape(relu(reshape(product) + bias)).
static bool cancel_across_elementwise(Rewriter *r, Node *node) {
    Work work = {0};
    if (!find_work(r, node->operands.at[0], &work) || !movement_vanishes(&work, node))
        return false;
    for (int i = 0; i < work.count; i++)
        if (!work.at[i].is_inner)
            work.at[i].moved =
                build(r->b, node->primitive, node->attributes, VALUES(work.at[i].value));
    for (int i = work.inner_count - 1; i >= 0; i--) {
        const Node *step = work.at[work.order[i]].value->node;
        Values operands = values_copy(r->b->program, step->operands);
        for (int j = 0; j < operands.count; j++)
            operands.at[j] = work.at[work_position(&work, operands.at[j])].moved;
        r->b->origin = step->origin;
        work.at[work.order[i]].moved = build(r->b, step->primitive, step->attributes, operands);
    }
    return replace_with(node, work.at[0].moved);
}

const Rule reshape_rules[] = {
    {&prim_reshape, reshape_to_same_shape},
    {&prim_reshape, reshape_of_reshape},
    {&prim_reshape, cancel_across_elementwise},
    {&prim_transpose, transpose_of_transpose},
    {&prim_transpose, transpose_of_unit_axes},
    {&prim_transpose, transpose_of_dot},
    {&prim_transpose, cancel_across_elementwise},
    {&prim_dot, dot_of_transpose},
    {&prim_reduce, reduce_of_single_elements},
    {&prim_reduce, reduce_of_unit_reshape},
    {0},
};
