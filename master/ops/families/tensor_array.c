// TensorFlow 1's TensorArrays and stacks: resources that hold a list. The graph orders their ops
// by passing a scalar "flow" from one to the next.
#include "master/ops/op.h"
#include "master/ops/state.h"
#include "master/ops/tensor_list.h"

typedef struct {
    bool grows;
    bool accumulates; // a gradient adds up what is written to one place
} ArrayTraits;

static Value *flow(Op *op) {
    return build_real(op->b, DTYPE_F32, 0);
}

// An empty list has no leaves, and so it belongs to no region and needs no entry in the journal.
static void start(Op *op, Resource *resource, const TensorList *empty, ArrayTraits traits) {
    resource->contents = list_edge(empty);
    resource->object = arena_copy(op->arena, &traits, sizeof traits);
}

static void give_handle(Op *op, Resource *resource) {
    op_output_edge(op, (Edge){EDGE_RESOURCE, .resource = resource});
}

typedef struct {
    Resource *resource;
    const TensorList *list;
    ArrayTraits traits;
} Array;

static Array input_array(Op *op, ResourceKind kind) {
    Resource *resource = op_input_resource(op, 0, kind);
    if (!resource->object)
        start(op, resource, list_create(op->b, 0, (PartialShape){0}, 0), (ArrayTraits){0});
    return (Array){resource, resource->contents.list, *(const ArrayTraits *)resource->object};
}

static Value *lower_array(Op *op) {
    Resource *array = state_create(op->state, RESOURCE_TENSOR_ARRAY, op->name);
    start(op, array,
          list_create(op->b, op_data_type(op, "dtype"), op_shape(op, "element_shape"),
                      op_input_int(op, 0)),
          (ArrayTraits){.grows = op_flag(op, "dynamic_size")});
    give_handle(op, array);
    return flow(op);
}

// All nodes that ask for one array's gradient from one source get the same.
static Value *lower_gradient(Op *op) {
    Array forward = input_array(op, RESOURCE_TENSOR_ARRAY);
    const Form *form = &forward.list->form;
    Resource *gradient = state_share(
        op->state, RESOURCE_TENSOR_ARRAY,
        arena_printf(op->arena, "%p %s", (void *)forward.resource, op_text(op, "source")));
    if (!gradient->object) {
        PartialShape shape = form->element_shape;
        if (form->element->kind == EDGE_TENSOR && !form->element->sized)
            shape = (PartialShape){true, form->element->type.shape};
        gradient->serial = forward.resource->serial;
        start(op, gradient, list_create(op->b, form->dtype, shape, form->longest),
              (ArrayTraits){.accumulates = true});
    }
    give_handle(op, gradient);
    return flow(op);
}

static Value *lower_size(Op *op) {
    Value *length = list_length(op->b, input_array(op, RESOURCE_TENSOR_ARRAY).list);
    return build_convert(op->b, length, DTYPE_I32);
}

static Value *lower_read(Op *op) {
    const TensorList *list = input_array(op, RESOURCE_TENSOR_ARRAY).list;
    op_require_rank(op, 1, op->spec->variant, op->spec->variant);
    list = list_refine(op->b, list, op_shape(op, "element_shape"));
    op_output_edge(op, list_get(op->b, list, op_input(op, 1)));
    return NULL;
}

// Adds to an element in place where the shapes are fixed, and otherwise adds a whole list.
static const TensorList *add_at(Builder *b, const TensorList *list, Value *index, Value *term) {
    if (list->form.element->sized)
        return list_add(b, list, list_set(b, list_zeros_like(b, list), index, tensor_edge(term)));
    Value *sum = build_add(b, list_get(b, list, index).tensor, term);
    return list_set(b, list, index, tensor_edge(sum));
}

static Value *lower_write(Op *op) {
    Builder *b = op->b;
    Array array = input_array(op, RESOURCE_TENSOR_ARRAY);
    Value *index = op_input(op, 1);
    op_require_rank(op, 1, op->spec->variant, op->spec->variant);
    const TensorList *list = array.traits.grows ? list_extend_to(b, array.list, index) : array.list;
    if (array.traits.accumulates && list->form.element->kind == EDGE_TENSOR)
        list = add_at(b, list, index, op_input(op, 2));
    else
        list = list_set(b, list, index, op_input_edge(op, 2));
    state_write(op->state, array.resource, list_edge(list));
    return flow(op);
}

static Value *lower_concat(Op *op) {
    const TensorList *list = input_array(op, RESOURCE_TENSOR_ARRAY).list;
    PartialShape shape = op_shape(op, "element_shape_except0");
    shape.dims = dims_join(dims_filled(shape.has_rank, -1), shape.dims);
    Value *lengths;
    op_output(op, list_concatenate(op->b, list_refine(op->b, list, shape), &lengths));
    return lengths;
}

static Value *lower_split(Op *op) {
    Array array = input_array(op, RESOURCE_TENSOR_ARRAY);
    Integers lengths = op_input_ints(op, 2);
    op_require(op, array.traits.grows || array.list->form.length == lengths.count,
               "'lengths' must have an entry for each of the array's elements");
    const TensorList *list =
        list_split(op->b, array.list->form.dtype, op_input(op, 1), lengths.at, lengths.count);
    if (array.traits.accumulates)
        list = list_add(op->b, array.list, list);
    state_write(op->state, array.resource, list_edge(list));
    return flow(op);
}

static Value *lower_close(Op *op) {
    input_array(op, (ResourceKind)op->spec->variant);
    return NULL;
}

static Value *lower_stack(Op *op) {
    Resource *stack = state_create(op->state, RESOURCE_STACK, op->name);
    start(op, stack, list_create(op->b, op_data_type(op, "elem_type"), (PartialShape){0}, 0),
          (ArrayTraits){0});
    give_handle(op, stack);
    return NULL;
}

static Value *lower_push(Op *op) {
    Array stack = input_array(op, RESOURCE_STACK);
    Edge element = op_input_edge(op, 1);
    state_write(op->state, stack.resource, list_edge(list_push(op->b, stack.list, element)));
    op_output_edge(op, element);
    return NULL;
}

static Value *lower_pop(Op *op) {
    Array stack = input_array(op, RESOURCE_STACK);
    Edge element;
    state_write(op->state, stack.resource, list_edge(list_pop(op->b, stack.list, &element)));
    op_output_edge(op, element);
    return NULL;
}

const OpSpec tensor_array_ops[] = {
    {"StackCloseV2", "handle", "", "", lower_close, .variant = RESOURCE_STACK},
    {"StackPopV2", "handle", "elem", "", lower_pop, OP_UPDATES},
    {"StackPushV2", "handle elem", "output", "", lower_push, OP_UPDATES},
    {"StackV2", "max_size", "handle", "elem_type", lower_stack},
    {"TensorArrayCloseV3", "handle", "", "", lower_close, .variant = RESOURCE_TENSOR_ARRAY},
    {"TensorArrayConcatV3", "handle flow_in", "value lengths",
     "element_shape_except0=", lower_concat},
    {"TensorArrayGatherV3", "handle indices flow_in", "value", "element_shape=", lower_read,
     OP_SIZED, .variant = 1},
    {"TensorArrayGradV3", "handle flow_in", "grad_handle flow_out", "source", lower_gradient},
    {"TensorArrayReadV3", "handle index flow_in", "value", "element_shape=", lower_read},
    {"TensorArrayScatterV3", "handle indices value flow_in", "flow_out", "", lower_write,
     OP_UPDATES, .variant = 1},
    {"TensorArraySizeV3", "handle flow_in", "size", "", lower_size},
    {"TensorArraySplitV3", "handle value lengths flow_in", "flow_out", "", lower_split, OP_UPDATES},
    {"TensorArrayV3", "size", "handle flow", "dtype element_shape= dynamic_size=false",
     lower_array},
    {"TensorArrayWriteV3", "handle index value flow_in", "flow_out", "", lower_write,
     OP_UPDATES | OP_SIZED},
    {NULL},
};
