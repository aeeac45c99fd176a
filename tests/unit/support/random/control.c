#include "tests/unit/support/random/generator.h"

enum {
    MAX_DEPTH = 2
};

static const Type COUNTER = {DTYPE_I32};

static Value *number_below(Generator *g, int limit) {
    return indices_for(g, COUNTER, limit, true);
}

static void push_arguments(Generator *g, Values *operands, int count) {
    for (int i = 0; i < count; i++) {
        Value *argument = any_value(g, KIND_ANY, 0);
        LIST_PUSH(g->b->program->arena, operands, argument);
    }
}

// Returns a generator for a new region, which has a parameter for each operand but the first, and
// some nodes. The parameters before `first_fixed` change as it runs again.
static Generator open_region(Generator *g, Builder *inner, Values operands, int first_fixed) {
    Program *program = g->b->program;
    *inner = builder_for(program, region_create(program), g->b->error);
    Generator body = *g;
    body.b = inner;
    body.pool = NO_VALUES;
    body.depth++;
    for (int i = 1; i < operands.count; i++) {
        Value *parameter = region_add_parameter(program, inner->region, operands.at[i]->type);
        if (i - 1 >= first_fixed)
            with_bound(g, parameter, bound_of(g, operands.at[i]));
        LIST_PUSH(program->arena, &body.pool, parameter);
    }
    for (int steps = between(g, 0, 5); steps > 0; steps--)
        generate_step(&body);
    return body;
}

static void push_result(Generator *body, Value *result) {
    LIST_PUSH(body->b->program->arena, &body->b->region->results, result);
}

// Usually depends on what the body made last, whatever the type of that is.
static Value *region_result(Generator *body, Type type) {
    Builder *b = body->b;
    Value *result = value_of_type(body, type);
    Value *last = body->pool.at[body->pool.count - 1];
    if (dims_equal(last->type.shape, type.shape) || one_in(body, 3))
        return result;
    Value *positive = build_binary(b, &prim_less, build_integer(b, DTYPE_I32, 0),
                                   build_convert(b, last, DTYPE_I32));
    Value *count = build_reduce(b, build_convert(b, positive, DTYPE_I32),
                                dims_sequence(0, last->type.shape.rank), COMBINE_SUM);
    Value *odd = build_binary(b, &prim_bit_and, count, build_integer(b, DTYPE_I32, 1));
    return build_select(b, build_convert(b, odd, DTYPE_BOOL), result, value_of_type(body, type));
}

static Value *add_control_node(Generator *g, const Primitive *primitive, Values operands,
                               Regions regions) {
    const Node *node = build_node(g->b, primitive, NULL, operands, regions);
    for (int i = 0; node && i < node->results.count; i++)
        LIST_PUSH(g->b->program->arena, &g->pool, node->results.at[i]);
    return NULL;
}

// The first carried value counts down.
Value *make_while(Generator *g, const Primitive *primitive) {
    if (g->depth == MAX_DEPTH)
        return NULL;
    Value *trips = number_below(g, 4);
    Value *go = build_convert(g->b, trips, DTYPE_BOOL);
    Values operands = {0};
    LIST_PUSH(g->b->program->arena, &operands, go);
    LIST_PUSH(g->b->program->arena, &operands, trips);
    int carried = 1 + between(g, 1, 3);
    push_arguments(g, &operands, carried - 1 + between(g, 0, 2));

    Builder inner;
    Generator body = open_region(g, &inner, operands, carried);
    Value *left =
        build_subtract(&inner, inner.region->parameters.at[0], build_integer(&inner, DTYPE_I32, 1));
    push_result(&body, build_convert(&inner, left, DTYPE_BOOL));
    push_result(&body, left);
    for (int i = 1; i < carried; i++) {
        Value *old = inner.region->parameters.at[i];
        Value *next = one_in(g, 6) ? old : region_result(&body, old->type);
        if (dtype_is(old->type.dtype, KIND_NUMBER) && one_in(g, 2))
            next = build_add(&inner, old, next);
        push_result(&body, next);
    }
    g->b->failed |= inner.failed;
    return add_control_node(g, primitive, operands, (Regions){&inner.region, 1});
}

Value *make_case(Generator *g, const Primitive *primitive) {
    if (g->depth == MAX_DEPTH)
        return NULL;
    Value *selector = number_below(g, 4);
    Values operands = {0};
    LIST_PUSH(g->b->program->arena, &operands, selector);
    push_arguments(g, &operands, between(g, 1, 3));
    Region *branches[3];
    int count = between(g, 2, 3);
    int results = between(g, 1, 2);
    for (int i = 0; i < count; i++) {
        Builder inner;
        Generator body = open_region(g, &inner, operands, 0);
        branches[i] = inner.region;
        for (int j = 0; j < results; j++)
            push_result(&body, i == 0 ? any_value(&body, KIND_ANY, 0)
                                      : region_result(&body, branches[0]->results.at[j]->type));
        g->b->failed |= inner.failed;
    }
    return add_control_node(g, primitive, operands, (Regions){branches, count});
}

Value *make_keep(Generator *g, const Primitive *primitive) {
    return add_control_node(g, primitive, VALUES(make_check(g, &prim_check)), (Regions){0});
}
