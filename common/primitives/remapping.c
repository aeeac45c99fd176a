// Movements in which the operand's index is an affine function of the result's. Each gives that
// function once, as a Remap, and its dimension rule, evaluation and element follow.
#include "common/primitives/describe.h"

// The result's axis r moves the operand's axis `axes[r]`, if that is not negative, by `steps[r]`.
typedef struct {
    Dims starts; // for each of the operand's axes
    Dims axes;
    Dims steps;
} Remap;

static Remap remap_identity(int rank) {
    return (Remap){dims_filled(rank, 0), dims_sequence(0, rank), dims_filled(rank, 1)};
}

// The result's axis r is the first that moves its axis of the operand. Later ones are taps.
static Reach reach_of(const Remap *map, Dims extents, int r) {
    int axis = (int)map->axes.at[r];
    int64_t start = map->starts.at[axis];
    Reach reach = {0, axis, r, extents.at[r] > 1 ? map->steps.at[r] : 1, start, start, 1};
    for (int tap = r + 1; tap < map->axes.rank; tap++)
        if (map->axes.at[tap] == axis)
            reach.high += (extents.at[tap] - 1) * map->steps.at[tap];
    return reach;
}

static void relate_remapped(const Remap *map, const Node *node, DimRule *rule) {
    label_result_axes(node, rule);
    Dims shape = operand_type(node, 0).shape;
    for (int r = 0; r < map->axes.rank; r++) {
        int64_t axis = map->axes.at[r];
        if (axis < 0 || dims_find(map->axes, axis) != r)
            continue;
        if (map->starts.at[axis] == 0 && map->steps.at[r] == 1 &&
            shape.at[axis] == rule->extents.at[r])
            rule->operands[0].at[axis] = (int8_t)r;
        else if (map->steps.at[r] > 0 && shape.at[axis] > 1 && dims_find(rule->extents, 0) < 0)
            add_reach(rule, reach_of(map, rule->extents, r));
    }
}

static bool evaluate_remapped(const Remap *map, const Tensor *x, Tensor *result) {
    View from = view_of_tensor(x);
    View moved = {.dtype = from.dtype, .first = dims_filled(map->axes.rank, 0)};
    for (int r = 0; r < map->axes.rank; r++) {
        int64_t axis = map->axes.at[r];
        bool moves = axis >= 0 && result->type.shape.at[r] > 1;
        dims_append(&moved.strides, moves ? map->steps.at[r] * from.strides.at[axis] : 0);
    }
    if (tensor_count(result) > 0) {
        View to = view_of_tensor(result);
        Box box = box_whole(result->type.shape);
        moved.data = view_element(&from, &map->starts);
        view_copy(&to, &moved, &box);
    }
    return true;
}

static const Term *remapped_element(const Remap *map, Elements *elements, const Node *node,
                                    const Index *index) {
    Kernel *k = elements->kernel;
    Index inner = {.rank = map->starts.rank, .guard = index->guard};
    for (int axis = 0; axis < inner.rank; axis++)
        inner.at[axis].constant = map->starts.at[axis];
    for (int r = 0; r < map->axes.rank; r++) {
        int64_t axis = map->axes.at[r];
        if (axis >= 0 && node_result(node)->type.shape.at[r] > 1)
            inner.at[axis] =
                affine_add(k, inner.at[axis], affine_scale(k, index->at[r], map->steps.at[r], 0));
    }
    return element_of(elements, node->operands.at[0], &inner);
}

// Defines the descriptor from infer_PRIMITIVE and remap_PRIMITIVE.
#define REMAPPING(primitive)                                                                       \
    static void relate_##primitive(const Node *node, DimRule *rule) {                              \
        Remap map = remap_##primitive(node);                                                       \
        relate_remapped(&map, node, rule);                                                         \
    }                                                                                              \
    static bool evaluate_##primitive(const Node *node, const Tensor *const *operands,              \
                                     Tensor *const *results, Error *error G_GNUC_UNUSED) {         \
        Remap map = remap_##primitive(node);                                                       \
        return evaluate_remapped(&map, operands[0], results[0]);                                   \
    }                                                                                              \
    static const Term *primitive##_element(Elements *elements, const Node *node,                   \
                                           const Index *index) {                                   \
        Remap map = remap_##primitive(node);                                                       \
        return remapped_element(&map, elements, node, index);                                      \
    }                                                                                              \
    const Primitive prim_##primitive = {NAMED(primitive), .class = CLASS_MOVEMENT, .arity = 1,     \
                                        .element = primitive##_element,                            \
                                        .gradient = gradient_of_##primitive}

static bool infer_broadcast(const Node *node, Type *results, Error *error) {
    const Attributes *a = node->attributes;
    Type x = operand_type(node, 0);
    bool fits = a->axes.rank == x.shape.rank && axes_ascend(a->axes, a->shape.rank);
    for (int i = 0; fits && i < x.shape.rank; i++)
        fits = x.shape.at[i] == 1 || x.shape.at[i] == a->shape.at[a->axes.at[i]];
    results[0] = (Type){x.dtype, a->shape};
    return fits || refuse(node, error, "it does not fit %s", dims_text(a->shape).text);
}

static Remap remap_broadcast(const Node *node) {
    const Attributes *a = node->attributes;
    Dims shape = operand_type(node, 0).shape;
    Remap map = {dims_filled(shape.rank, 0), dims_filled(a->shape.rank, -1),
                 dims_filled(a->shape.rank, 1)};
    for (int i = 0; i < shape.rank; i++)
        if (shape.at[i] == a->shape.at[a->axes.at[i]])
            map.axes.at[a->axes.at[i]] = i;
    return map;
}

REMAPPING(broadcast);

static bool infer_transpose(const Node *node, Type *results, Error *error) {
    Dims axes = node->attributes->axes;
    Type x = operand_type(node, 0);
    bool permutes = axes.rank == x.shape.rank;
    for (int axis = 0; axis < axes.rank; axis++)
        permutes &= dims_find(axes, axis) >= 0;
    if (!permutes)
        return refuse(node, error, "%s is not a permutation of its axes", dims_text(axes).text);
    results[0] = (Type){x.dtype, dims_pick(x.shape, axes)};
    return true;
}

static Remap remap_transpose(const Node *node) {
    Remap map = remap_identity(node->attributes->axes.rank);
    map.axes = node->attributes->axes;
    return map;
}

REMAPPING(transpose);

static bool infer_slice(const Node *node, Type *results, Error *error) {
    const Attributes *a = node->attributes;
    Type x = operand_type(node, 0);
    int rank = x.shape.rank;
    bool fits = dims_within(a->shape, rank, 0) && a->starts.rank == rank && a->strides.rank == rank;
    for (int i = 0; fits && i < rank; i++) {
        int64_t start = a->starts.at[i];
        int64_t reach;
        fits = a->shape.at[i] == 0 ||
               (start >= 0 && start < x.shape.at[i] &&
                !__builtin_mul_overflow(a->shape.at[i] - 1, a->strides.at[i], &reach) &&
                reach >= -start && reach < x.shape.at[i] - start);
    }
    results[0] = (Type){x.dtype, a->shape};
    return fits ||
           refuse(node, error, "%s elements from %s in steps of %s are out of range",
                  dims_text(a->shape).text, dims_text(a->starts).text, dims_text(a->strides).text);
}

static Remap remap_slice(const Node *node) {
    const Attributes *a = node->attributes;
    return (Remap){a->starts, dims_sequence(0, a->shape.rank), a->strides};
}

REMAPPING(slice);

static bool infer_window(const Node *node, Type *results, Error *error) {
    const Attributes *a = node->attributes;
    Type x = operand_type(node, 0);
    int count = a->axes.rank;
    if (!axes_ascend(a->axes, x.shape.rank) || !dims_within(a->shape, count, 1) ||
        !dims_within(a->strides, count, 1) || !dims_within(a->dilations, count, 1))
        return refuse(node, error, "sizes, strides and dilations must be positive");
    for (int i = 0; i < count; i++) {
        int64_t *extent = &x.shape.at[a->axes.at[i]];
        *extent = count_windows(*extent, a->shape.at[i], a->strides.at[i], a->dilations.at[i]);
    }
    results[0] = (Type){x.dtype, dims_join(x.shape, a->shape)};
    return true;
}

static Remap remap_window(const Node *node) {
    const Attributes *a = node->attributes;
    Remap map = remap_identity(operand_type(node, 0).shape.rank);
    for (int i = 0; i < a->axes.rank; i++)
        map.steps.at[a->axes.at[i]] = a->strides.at[i];
    map.axes = dims_join(map.axes, a->axes);
    map.steps = dims_join(map.steps, a->dilations);
    return map;
}

REMAPPING(window);

static bool infer_limit(const Node *node, Type *results, Error *error) {
    results[0] = operand_type(node, 0);
    int64_t axis = node->attributes->axis;
    return (axis >= 0 && axis < results[0].shape.rank &&
            type_equal(operand_type(node, 1), (Type){DTYPE_I64})) ||
           refuse(node, error, "it needs an axis and an int64 scalar");
}

static void relate_limit(const Node *node, DimRule *rule) {
    label_result_axes(node, rule);
    label_in_sequence(&rule->operands[0], rule->extents.rank);
}

static const Term *limit_element(Elements *elements, const Node *node, const Index *index) {
    return element_of(elements, node->operands.at[0], index);
}

const Primitive prim_limit = {.name = "limit",
                              .class = CLASS_MOVEMENT,
                              .arity = 2,
                              .infer = infer_limit,
                              .relate = relate_limit,
                              .evaluate = evaluate_same_bytes,
                              .element = limit_element,
                              .gradient = unchanged_gradient};
