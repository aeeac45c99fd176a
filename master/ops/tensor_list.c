#include "master/ops/tensor_list.h"

#include <inttypes.h>

enum {
    MAX_LIST_DEPTH = 8
};

static const Form unset;

static bool has_length_leaf(const TensorList *list) {
    return list->form.length == RUN_TIME_LENGTH;
}

static Values stacks_of(const TensorList *list) {
    int skipped = has_length_leaf(list);
    return list->leaves.count > skipped
               ? (Values){list->leaves.at + skipped, list->leaves.count - skipped}
               : NO_VALUES;
}

// `length` replaces the form's.
static const TensorList *assemble(Builder *b, Form form, Value *length, Values stacks) {
    TensorList *list = ARENA_NEW(b->program->arena, TensorList);
    if (constant_integer(b, length, &form.length)) {
        form.longest = form.length;
    } else {
        form.length = RUN_TIME_LENGTH;
        LIST_PUSH(b->program->arena, &list->leaves, length);
    }
    list->form = form;
    for (int i = 0; i < stacks.count; i++)
        LIST_PUSH(b->program->arena, &list->leaves, stacks.at[i]);
    return list;
}

static const TensorList *converted(Builder *b, const TensorList *list, Form form) {
    Values leaves = convert_leaves(b, list->leaves, &list->form, &form, NO_DIMS);
    return edge_from_leaves(b, &form, leaves.at).list;
}

static Form with_element(Builder *b, Form form, Form element) {
    element = form_join(b, form.element, &element);
    form.uniform = NULL;
    form.element = arena_copy(b->program->arena, &element, sizeof element);
    form.depth = element.depth + 1;
    if (form.depth > MAX_LIST_DEPTH)
        build_failure(b, ERROR_EXHAUSTED, "lists are nested more than %d deep", MAX_LIST_DEPTH);
    return form;
}

const TensorList *list_create(Builder *b, DataType dtype, PartialShape element_shape,
                              int64_t length) {
    if (length < 0 || length > INT32_MAX) {
        build_failure(b, ERROR_INVALID, "a list cannot have %" PRId64 " elements", length);
        length = 0;
    }
    TensorList *list = ARENA_NEW(b->program->arena, TensorList);
    list->form = (Form){EDGE_LIST,          .dtype = dtype,   .element_shape = element_shape,
                        .element = &unset,  .length = length, .longest = length,
                        .capacity = length, .depth = 1};
    return list;
}

// x with no run-time size but on its first axis.
static Value *with_fixed_rows(Builder *b, Value *x) {
    if (rank_of(x) == 0)
        build_failure(b, ERROR_INVALID, "a scalar has no rows to make elements of");
    for (int axis = 1; axis < rank_of(x); axis++)
        if (axis_is_sized(x, axis))
            return build_unsized(b, x);
    return x;
}

static Form form_of_row(const Value *x) {
    return (Form){EDGE_TENSOR, {dtype_of(x), dims_slice(shape_of(x), 1, rank_of(x))}};
}

const TensorList *list_from_rows(Builder *b, DataType dtype, Value *x) {
    x = with_fixed_rows(b, x);
    Form form = list_create(b, dtype, (PartialShape){0}, extent_of(x, 0))->form;
    return assemble(b, with_element(b, form, form_of_row(x)), build_size(b, x, 0),
                    VALUES(build_capacity(b, x)));
}

Value *list_length(Builder *b, const TensorList *list) {
    return has_length_leaf(list) ? list->leaves.at[0] : build_int64(b, list->form.length);
}

const TensorList *list_refine(Builder *b, const TensorList *list, PartialShape shape) {
    TensorList *refined = arena_copy(b->program->arena, list, sizeof *list);
    PartialShape *own = &refined->form.element_shape;
    if (!own->has_rank)
        *own = shape;
    for (int axis = 0; own->dims.rank == shape.dims.rank && axis < shape.dims.rank; axis++)
        if (own->dims.at[axis] < 0)
            own->dims.at[axis] = shape.dims.at[axis];
    return refined;
}

// A list whose elements can be read: if none is set, they are zeros of the declared shape.
static const TensorList *readable(Builder *b, const TensorList *list) {
    const Form *form = &list->form;
    if (form->element->kind != EDGE_NONE)
        return list;
    Type type = {data_type_dtype(form->dtype), form->element_shape.dims};
    if (!partial_shape_is_complete(form->element_shape) || type.dtype == DTYPE_NONE)
        build_failure(b, ERROR_INVALID,
                      "no element of the list is set, and %s%s does not tell their shape",
                      data_type_name(form->dtype), partial_shape_text(form->element_shape).text);
    return converted(b, list, with_element(b, *form, (Form){EDGE_TENSOR, type}));
}

static const TensorList *with_room(Builder *b, const TensorList *list, int64_t longest,
                                   Value *length) {
    Form form = list->form;
    form.capacity = MAX(form.capacity, longest);
    list = converted(b, list, form);
    form.longest = longest;
    form.uniform = NULL;
    return assemble(b, form, length, stacks_of(list));
}

// Elements that a list has dropped are still in its stacks, and must not show if it grows again.
static const TensorList *cleared_beyond_length(Builder *b, const TensorList *list) {
    Value *length = list_length(b, list);
    Values stacks = stacks_of(list), cleared = NO_VALUES;
    for (int i = 0; i < stacks.count; i++)
        LIST_PUSH(b->program->arena, &cleared,
                  build_filled_out(b, build_sized(b, stacks.at[i], 0, length),
                                   build_like(b, stacks.at[i], 0)));
    return assemble(b, list->form, length, cleared);
}

const TensorList *list_resize(Builder *b, const TensorList *list, int64_t length) {
    length = list_create(b, list->form.dtype, (PartialShape){0}, length)->form.length;
    list = with_room(b, cleared_beyond_length(b, list), length, build_int64(b, length));
    return cleared_beyond_length(b, list);
}

// The rows of a stack of tensors, which must all have the same run-time sizes, or none if unset.
static Value *join_rows(Builder *b, const Form *element, Values rows) {
    if (b->failed || element->kind != EDGE_TENSOR)
        return build_failure(b, ERROR_UNSUPPORTED, "Shoal stacks only lists of numbers");
    Value *x = leaf_at(rows, 0);
    for (int axis = 0, leaf = 1; axis < element->type.shape.rank; axis++) {
        if (!(element->sized >> axis & 1))
            continue;
        Value *sizes = leaf_at(rows, leaf++), *zero = build_int64(b, 0);
        Value *size = build_maximum(b, build_reduce(b, sizes, DIMS(0), COMBINE_MAX), zero);
        build_assert(b, build_or(b, build_equal(b, sizes, size), build_equal(b, sizes, zero)),
                     "the list's elements have different shapes");
        x = build_sized(b, x, axis + 1, size);
    }
    return x;
}

static Value *checked_index(Builder *b, const TensorList *list, Value *index) {
    if (!is_kind(index, KIND_INTEGER) || rank_of(index) > 1)
        return build_failure(b, ERROR_INVALID, "a list has no index %s",
                             type_text(index->type).text);
    return build_check_index(b, index, list_length(b, list));
}

Edge list_get(Builder *b, const TensorList *list, Value *index) {
    list = readable(b, list);
    index = checked_index(b, list, index);
    if (list->form.uniform && rank_of(index) == 0) {
        build_node(b, &prim_keep, NULL, VALUES(index), (Regions){0});
        return tensor_edge(build_constant(b, list->form.uniform));
    }
    Values stacks = stacks_of(list), rows = NO_VALUES;
    for (int i = 0; i < stacks.count; i++)
        LIST_PUSH(b->program->arena, &rows, build_gather(b, stacks.at[i], index, 0, 0));
    if (rank_of(index) == 1)
        return tensor_edge(join_rows(b, list->form.element, rows));
    return edge_from_leaves(b, list->form.element, rows.at);
}

static void check_element(Builder *b, const Form *list, const Form *element) {
    if (element->kind != EDGE_TENSOR)
        return;
    PartialShape shape = list->element_shape;
    for (int axis = 0; axis < shape.dims.rank; axis++)
        if (element->sized >> axis & 1)
            shape.dims.at[axis] = -1;
    if (data_type_dtype(list->dtype) != element->type.dtype ||
        !partial_shape_admits(shape, element->type.shape))
        build_failure(b, ERROR_INVALID, "a list of %s%s cannot hold a %s",
                      data_type_name(list->dtype), partial_shape_text(list->element_shape).text,
                      type_text(element->type).text);
}

const TensorList *list_set(Builder *b, const TensorList *list, Value *index, Edge element) {
    Form form = form_of(element);
    Dims lead = NO_DIMS;
    Values rows = edge_leaves(b, element);
    if (rank_of(index) == 1 && element.kind == EDGE_TENSOR) {
        Value *x = build_unsized(b, with_fixed_rows(b, element.tensor));
        index = build_unsized(b, index);
        form = form_of_row(x);
        lead = DIMS(extent_of(x, 0));
        rows = (Values){arena_copy(b->program->arena, (void *)&x, sizeof x), 1};
    }
    check_element(b, &list->form, &form);
    list = converted(b, list, with_element(b, list->form, form));
    index = checked_index(b, list, index);
    rows = convert_leaves(b, rows, &form, list->form.element, lead);
    Values stacks = stacks_of(list), changed = NO_VALUES;
    for (int i = 0; i < stacks.count; i++)
        LIST_PUSH(b->program->arena, &changed,
                  build_scatter(b, stacks.at[i], rows.at[i], VALUES(index), COMBINE_NONE));
    return assemble(b, list->form, list_length(b, list), changed);
}

const TensorList *list_extend_to(Builder *b, const TensorList *list, Value *index) {
    Value *last = build_reduce(b, build_convert(b, index, DTYPE_I64),
                               dims_sequence(0, rank_of(index)), COMBINE_MAX);
    Value *needed = build_add(b, last, build_int64(b, 1));
    Value *length = build_maximum(b, list_length(b, list), needed);
    int64_t longest;
    if (b->region == b->program->main && !b->failed)
        build_known(b, needed, "the index");
    if (constant_integer(b, needed, &longest)) {
        longest = MAX(longest, list->form.longest);
    } else {
        longest = list->form.longest + dims_product(shape_of(index));
        length = build_check(b, build_less_equal(b, length, build_int64(b, longest)), length,
                             "in a loop, a list can grow by only one element for each write, and "
                             "not to {} at once; give it a size");
    }
    return with_room(b, list, longest, length);
}

const TensorList *list_push(Builder *b, const TensorList *list, Edge element) {
    const Form *before = &list->form;
    Value *index = list_length(b, list);
    list = with_room(b, list, before->longest + 1, build_add(b, index, build_int64(b, 1)));
    TensorList pushed = *list_set(b, list, index, element);
    const Tensor *constant = edge_small_constant(b, element);
    if (constant &&
        (before->longest == 0 || (before->uniform && tensor_equal(before->uniform, constant))))
        pushed.form.uniform = constant;
    return arena_copy(b->program->arena, &pushed, sizeof pushed);
}

const TensorList *list_pop(Builder *b, const TensorList *list, Edge *element) {
    Value *zero = build_int64(b, 0);
    Value *last = build_subtract(b, list_length(b, list), build_int64(b, 1));
    if (list->form.length == 0)
        build_failure(b, ERROR_INVALID, "the list is empty");
    last = build_check(b, build_less_equal(b, zero, last), last, "the list is empty");
    *element = list_get(b, list, last);
    return assemble(b, list->form, last, stacks_of(list));
}

Value *list_stack(Builder *b, const TensorList *list) {
    list = readable(b, list);
    Values stacks = stacks_of(list), rows = NO_VALUES;
    for (int i = 0; i < stacks.count; i++) {
        Value *used =
            build_slice_axis(b, stacks.at[i], 0, 0, MIN(list->form.longest, list->form.capacity));
        LIST_PUSH(b->program->arena, &rows,
                  has_length_leaf(list) ? build_sized(b, used, 0, list_length(b, list)) : used);
    }
    return join_rows(b, list->form.element, rows);
}

Value *list_concatenate(Builder *b, const TensorList *list, Value **lengths) {
    if (list->form.length == 0 && list->form.element_shape.dims.rank > 0) {
        PartialShape no_rows = list->form.element_shape;
        no_rows.dims.at[0] = 0;
        list = list_refine(b, list, no_rows);
    }
    list = readable(b, list);
    const Form *element = list->form.element;
    if (b->failed || element->type.shape.rank == 0 || element->sized > 1)
        return *lengths = build_failure(b, ERROR_INVALID,
                                        "the elements must be tensors of at least one axis, "
                                        "which differ only in their first");
    const Tensor *length = build_known(b, list_length(b, list), "the list's length");
    int64_t count = length ? tensor_get_integer(length, 0) : 0;
    Values stacks = stacks_of(list);
    Dims shape = element->type.shape;
    *lengths = element->sized ? build_slice_axis(b, leaf_at(stacks, 1), 0, 0, count)
                              : build_broadcast_to(b, build_int64(b, shape.at[0]), DIMS(count));
    if (!element->sized || count == 0) {
        shape.at[0] *= count;
        return build_reshape(b, build_slice_axis(b, leaf_at(stacks, 0), 0, 0, count), shape);
    }
    const Tensor *known = build_known(b, *lengths, "the elements' sizes");
    Values parts = NO_VALUES;
    for (int64_t i = 0; known && i < count; i++)
        LIST_PUSH(b->program->arena, &parts,
                  build_slice_axis(b, build_take(b, leaf_at(stacks, 0), 0, i), 0, 0,
                                   tensor_get_integer(known, i)));
    return build_concatenate(b, parts, 0);
}

const TensorList *list_split(Builder *b, DataType dtype, Value *x, const int64_t *lengths,
                             int count) {
    x = build_unsized(b, with_fixed_rows(b, x));
    const TensorList *list = list_create(b, dtype, (PartialShape){0}, count);
    int64_t start = 0;
    for (int i = 0; i < count && !b->failed; start += lengths[i++]) {
        if (lengths[i] < 0 || lengths[i] > extent_of(x, 0) - start)
            break;
        list = list_set(b, list, build_int64(b, i),
                        tensor_edge(build_slice_axis(b, x, 0, start, start + lengths[i])));
        if (i == count - 1 && start + lengths[i] == extent_of(x, 0))
            return list;
    }
    if (count > 0 || extent_of(x, 0) > 0)
        build_failure(b, ERROR_INVALID, "the lengths must add up to %" PRId64, extent_of(x, 0));
    return list;
}

// The position among a form's leaves of the one that holds the numbers, and not sizes. Or -1.
static int data_leaf(const Form *form) {
    if (form->kind != EDGE_LIST)
        return form->kind == EDGE_TENSOR ? 0 : -1;
    int within = data_leaf(form->element);
    return within < 0 ? -1 : within + (form->length == RUN_TIME_LENGTH);
}

// With no claim that elements are uniform, at any depth.
static Form varied(Builder *b, Form form) {
    if (form.kind != EDGE_LIST)
        return form;
    Form element = varied(b, *form.element);
    form.element = arena_copy(b->program->arena, &element, sizeof element);
    form.uniform = NULL;
    return form;
}

const TensorList *list_zeros_like(Builder *b, const TensorList *list) {
    Form form = varied(b, list->form);
    const TensorList *zeros = edge_from_leaves(b, &form, list->leaves.at).list;
    int data = data_leaf(&list->form);
    if (data >= 0)
        zeros->leaves.at[data] = build_full_like(b, list->leaves.at[data], 0);
    return zeros;
}

static bool is_zeros(const Value *x) {
    const Node *spread = made_by(x, &prim_broadcast);
    const Node *constant = spread ? made_by(spread->operands.at[0], &prim_constant) : NULL;
    const Tensor *fill = constant ? constant->attributes->tensor : NULL;
    return fill && tensor_count(fill) == 1 && dtype_is(fill->type.dtype, KIND_REAL) &&
           tensor_get_real(fill, 0) == 0;
}

// The gradient of reading an element is a list with only that element set. Adding it as a whole
// would make each trip of a loop cost as much as all of them.
static Value *add_stacks(Builder *b, Value *x, Value *y) {
    for (int side = 0; side < 2; side++) {
        Value *term = side ? x : y, *rest = side ? y : x;
        const Node *set = made_by(term, &prim_scatter);
        if (is_zeros(term))
            return rest;
        if (set && set->attributes->combiner == COMBINE_NONE && set->operands.count == 3 &&
            rank_of(set->operands.at[1]) == 0 && is_zeros(set->operands.at[2]))
            return build_scatter(b, rest, set->operands.at[0], VALUES(set->operands.at[1]),
                                 COMBINE_SUM);
    }
    return build_add(b, x, y);
}

const TensorList *list_add(Builder *b, const TensorList *x, const TensorList *y) {
    if (!has_length_leaf(x) && !has_length_leaf(y) && x->form.length != y->form.length)
        build_failure(b, ERROR_INVALID, "the lists have different lengths");
    Form form = varied(b, form_join(b, &x->form, &y->form));
    const TensorList *sum = converted(b, x, form), *term = converted(b, y, form);
    for (int i = 0, data = data_leaf(&form); i < sum->leaves.count; i++)
        sum->leaves.at[i] =
            (i == data ? add_stacks : build_maximum)(b, sum->leaves.at[i], term->leaves.at[i]);
    return sum;
}

const TensorList *op_input_list(Op *op, int input) {
    Edge edge = op_input_edge(op, input);
    if (edge.kind == EDGE_LIST)
        return edge.list;
    op_fail(op, "%s must be a tensor list, not %s", op_input_name(op, input), edge_text(edge).text);
    return list_create(op->b, TENSORFLOW__DATA_TYPE__DT_FLOAT, (PartialShape){0}, 0);
}

Value *op_output_list(Op *op, const TensorList *list) {
    op_output_edge(op, list_edge(list));
    return NULL;
}
