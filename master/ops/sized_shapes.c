#include "master/ops/sized_shapes.h"

#include "common/ir/evaluate.h"

enum {
    MOST_DEPTH = 32,
    MOST_COMPARED = 64,       // pairs of values
    MODEST_ELEMENTS = 1 << 20 // for which there is always room
};

// size * scale + offset. With a size, neither of the two is negative.
typedef struct {
    bool is_known;
    Value *size;
    int64_t scale;
    int64_t offset;
} Entry;

static int64_t most_of(Entry entry) {
    return entry.offset + (entry.size ? entry.size->room->capacity * entry.scale : 0);
}

// Within int32, sums and products overflow neither here nor in the graph.
static bool is_usable(Entry entry) {
    return entry.is_known && entry.offset >= 0 && most_of(entry) <= INT32_MAX;
}

static Entry combine_entries(Entry x, Entry y, bool multiplies) {
    if (y.size)
        return x.size ? (Entry){0} : combine_entries(y, x, multiplies);
    if (!is_usable(x) || !is_usable(y))
        return (Entry){0};
    Entry result = {true, x.size, x.scale * (multiplies ? y.offset : 1),
                    multiplies ? x.offset * y.offset : x.offset + y.offset};
    return result.scale <= INT32_MAX && is_usable(result) ? result : (Entry){0};
}

static Entry trace(Builder *b, Value *x, int64_t index, int depth);

static Entry trace_joined(Builder *b, const Node *node, int64_t index, int depth) {
    Value **part = node->operands.at;
    for (; index >= extent_of(*part, 0); part++)
        index -= extent_of(*part, 0);
    return trace(b, *part, index, depth);
}

// As a reduction's gradient puts ones into a shape.
static Entry trace_scattered(Builder *b, const Node *node, int64_t index, int depth) {
    const Tensor *places = value_constant(b->program, node->operands.at[1]);
    if (!places || node->attributes->combiner != COMBINE_NONE)
        return (Entry){0};
    for (int64_t i = tensor_count(places) - 1; i >= 0; i--)
        if (tensor_get_integer(places, i) == index)
            return trace(b, node->operands.at[0], i, depth);
    return trace(b, node->operands.at[2], index, depth);
}

static Entry trace_product(Builder *b, Value *factors, int depth) {
    Entry product = {true, .offset = 1};
    for (int64_t i = 0; product.is_known && i < extent_of(factors, 0); i++)
        product = combine_entries(product, trace(b, factors, i, depth), true);
    return product;
}

static Entry trace_node(Builder *b, const Node *node, int64_t index, int depth) {
    const Primitive *primitive = node->primitive;
    const Attributes *a = node->attributes;
    Value *const *x = node->operands.at;
    if (primitive == &prim_convert || primitive == &prim_reshape)
        return trace(b, x[0], index, depth);
    if (primitive == &prim_broadcast && dims_product(shape_of(x[0])) == 1)
        return trace(b, x[0], 0, depth);
    if (primitive == &prim_slice)
        return trace(b, x[0], a->starts.at[0] + index * a->strides.at[0], depth);
    if (primitive == &prim_concatenate)
        return trace_joined(b, node, index, depth);
    if (primitive == &prim_scatter)
        return trace_scattered(b, node, index, depth);
    if (primitive == &prim_reduce && a->combiner == COMBINE_PRODUCT && a->axes.rank == 1)
        return trace_product(b, x[0], depth);
    if (primitive != &prim_add && primitive != &prim_multiply)
        return (Entry){0};
    Entry first = trace(b, x[0], index, depth);
    return first.is_known
               ? combine_entries(first, trace(b, x[1], index, depth), primitive == &prim_multiply)
               : first;
}

static Entry trace(Builder *b, Value *x, int64_t index, int depth) {
    bool is_entries = (dtype_of(x) == DTYPE_I32 || dtype_of(x) == DTYPE_I64) && rank_of(x) <= 1 &&
                      dims_product(shape_of(x)) <= 2 * MAX_RANK && !has_run_time_size(x);
    if (!is_entries || depth == MOST_DEPTH)
        return (Entry){0};
    const Tensor *known = value_constant(b->program, x);
    if (known)
        return (Entry){true, .offset = tensor_get_integer(known, index)};
    if (x->room)
        return (Entry){x->room->capacity <= INT32_MAX, x, 1};
    return x->node ? trace_node(b, x->node, index, depth + 1) : (Entry){0};
}

static Value *build_entry(Builder *b, Entry entry) {
    Value *size = entry.size;
    if (entry.scale != 1)
        size = build_multiply(b, size, build_int64(b, entry.scale));
    return entry.offset == 0 ? size : build_add(b, size, build_int64(b, entry.offset));
}

// `room` is raised to the elements of the largest tensor that any size is from.
static bool trace_shape(Builder *b, Value *entries, int64_t least, SizedShape *shape,
                        int64_t *room) {
    int64_t rank = dims_product(shape_of(entries));
    bool has_size = false;
    *shape = (SizedShape){NO_DIMS};
    for (int axis = 0; axis < rank; axis++) {
        Entry entry = b->failed || rank > MAX_RANK ? (Entry){0} : trace(b, entries, axis, 0);
        if (!entry.is_known || (entry.size && entry.offset < least))
            return false;
        entry.offset -= least;
        dims_append(&shape->capacity, most_of(entry));
        if (entry.size) {
            shape->sizes[axis] = build_entry(b, entry);
            *room = MAX(*room, entry.size->room->elements);
            has_size = true;
        }
    }
    return has_size;
}

bool find_sized_shape(Builder *b, Value *entries, int64_t least, SizedShape *shape) {
    return trace_shape(b, entries, least, shape, &(int64_t){0});
}

SizedShape op_input_sized_shape(Op *op, int input) {
    SizedShape shape;
    int64_t room = MODEST_ELEMENTS;
    Error invalid;
    if (trace_shape(op->b, op_input(op, input), 0, &shape, &room) &&
        type_check((Type){DTYPE_U8, shape.capacity}, &invalid) &&
        dims_product(shape.capacity) <= room)
        return shape;
    return (SizedShape){op_input_shape(op, input)};
}

static const Value *behind_checks(const Value *x) {
    while (made_by(x, &prim_check))
        x = x->node->operands.at[1];
    return x;
}

// As the counts of two uses of one mask are.
static bool are_made_alike(const Value *x, const Value *y, int *budget) {
    x = behind_checks(x);
    y = behind_checks(y);
    if (x == y)
        return true;
    const Node *first = x->node, *second = y->node;
    bool alike = --*budget > 0 && first && second && first->primitive == second->primitive &&
                 first->primitive->class != CLASS_CONTROL &&
                 first->operands.count == second->operands.count &&
                 attributes_equal(first->attributes, second->attributes);
    for (int i = 0; alike && i < first->operands.count; i++)
        alike = are_made_alike(first->operands.at[i], second->operands.at[i], budget);
    return alike;
}

bool sizes_are_same(const Value *size, const Value *other) {
    return size && other ? are_made_alike(size, other, &(int){MOST_COMPARED}) : size == other;
}

Values build_sized_alike(Builder *b, Values parts, int axis) {
    bool are_alike = true;
    for (int i = 0; i < parts.count; i++) {
        const Value *first = parts.at[0], *part = parts.at[i];
        are_alike &= rank_of(part) == rank_of(first) && !axis_is_sized(part, axis);
        for (int other = 0; are_alike && other < rank_of(part); other++)
            are_alike =
                other == axis || (extent_of(part, other) == extent_of(first, other) &&
                                  axis_is_sized(part, other) == axis_is_sized(first, other));
    }
    for (int i = 0; !are_alike && i < parts.count; i++)
        parts.at[i] = build_unsized(b, parts.at[i]);
    return parts;
}

Value *build_broadcast_sized(Builder *b, Value *x, const SizedShape *shape) {
    int added = shape->capacity.rank - rank_of(x);
    for (int axis = 0; axis < rank_of(x); axis++) {
        Value *size = axis_is_sized(x, axis) ? x->sizes[axis] : NULL;
        bool repeats = extent_of(x, axis) == 1 && !size;
        if (added < 0 || (!repeats && (extent_of(x, axis) != shape->capacity.at[added + axis] ||
                                       !sizes_are_same(size, shape->sizes[added + axis]))))
            return NULL;
    }
    return build_with_sizes(b, build_broadcast_to(b, build_capacity(b, x), shape->capacity),
                            shape->sizes);
}

// -1 unless exactly one axis has a size.
static int only_sized_axis(Value *const *sizes, int rank) {
    int found = -1;
    for (int axis = 0; sizes && axis < rank; axis++) {
        if (sizes[axis] && found >= 0)
            return -1;
        found = sizes[axis] ? axis : found;
    }
    return found;
}

static int64_t elements_behind(Dims shape, int axis) {
    return dims_product(dims_slice(shape, axis + 1, shape.rank));
}

static bool resolve_capacity(Dims *shape, int64_t count) {
    int unknown = dims_find(*shape, -1);
    Error invalid;
    if (unknown >= 0)
        shape->at[unknown] = 1;
    if (count == 0 || !type_check((Type){DTYPE_U8, *shape}, &invalid) || dims_product(*shape) == 0)
        return false;
    if (unknown >= 0)
        shape->at[unknown] = count / dims_product(*shape);
    return dims_product(*shape) == count;
}

Value *build_reshape_sized(Builder *b, Value *x, SizedShape shape) {
    Dims *to = &shape.capacity;
    int unknown = dims_find(*to, -1), old_axis = only_sized_axis(x->sizes, rank_of(x));
    bool is_given = false;
    for (int axis = 0; axis < to->rank; axis++)
        is_given |= shape.sizes[axis] != NULL;
    int axis = is_given ? only_sized_axis(shape.sizes, to->rank) : unknown;
    if (old_axis < 0 || axis < 0 || !resolve_capacity(to, dims_product(shape_of(x))) ||
        dims_product(dims_slice(*to, 0, axis)) !=
            dims_product(dims_slice(shape_of(x), 0, old_axis)))
        return NULL;
    Value *old_size = x->sizes[old_axis], *size = shape.sizes[axis];
    int64_t old_row = elements_behind(shape_of(x), old_axis), row = elements_behind(*to, axis);
    bool keeps_rows = row == old_row && (!is_given || sizes_are_same(size, old_size));
    if (keeps_rows) {
        size = old_size;
    } else if (!is_given && old_row % row == 0) {
        size = build_multiply(b, old_size, build_int64(b, old_row / row));
    } else if (is_given && unknown < 0) {
        Value *count = build_multiply(b, old_size, build_int64(b, old_row));
        Value *fits = build_equal(b, count, build_multiply(b, size, build_int64(b, row)));
        size = build_check(b, fits, size, "the elements do not fit a shape with a size of {}");
    } else {
        return NULL;
    }
    Value *whole = keeps_rows ? build_capacity(b, x) : build_limited(b, x);
    return build_sized(b, build_reshape(b, whole, *to), axis, size);
}
