#include "tests/unit/support/random/generator.h"

#include "common/ir/rewrite.h"

typedef struct {
    const Primitive *primitive;
    Maker make;
    int weight;
} Entry;

#define SPECIAL_ENTRY(name) {&prim_##name, make_special, 1},
#define COMPILERS_OWN(name) {&prim_##name, NULL, 0},

static const Entry entries[] = {{&prim_add, make_arithmetic, 14},
                                {&prim_subtract, make_arithmetic, 6},
                                {&prim_multiply, make_arithmetic, 10},
                                {&prim_divide, make_arithmetic, 4},
                                {&prim_remainder, make_arithmetic, 2},
                                {&prim_maximum, make_arithmetic, 4},
                                {&prim_minimum, make_arithmetic, 2},
                                {&prim_negate, make_arithmetic, 3},
                                {&prim_abs, make_arithmetic, 2},
                                {&prim_floor, make_arithmetic, 1},
                                {&prim_ceil, make_arithmetic, 1},
                                {&prim_round, make_arithmetic, 1},
                                {&prim_sqrt, make_arithmetic, 2},
                                {&prim_fma, make_arithmetic, 1},
                                {&prim_bit_and, make_arithmetic, 1},
                                {&prim_bit_or, make_arithmetic, 1},
                                {&prim_bit_xor, make_arithmetic, 1},
                                {&prim_bit_not, make_arithmetic, 1},
                                {&prim_shift_left, make_arithmetic, 1},
                                {&prim_shift_right, make_arithmetic, 1},
                                {&prim_leading_zeros, make_arithmetic, 1},
                                {&prim_count_ones, make_arithmetic, 1},
                                {&prim_equal, make_arithmetic, 1},
                                {&prim_not_equal, make_arithmetic, 1},
                                {&prim_less, make_arithmetic, 2},
                                {&prim_less_equal, make_arithmetic, 1},
                                {&prim_select, make_select, 4},
                                {&prim_convert, make_convert, 8},
                                {&prim_bitcast, make_bitcast, 2},
                                {&prim_check, make_check, 2},
                                {&prim_make_complex, make_complex_number, 1},
                                {&prim_real, make_arithmetic, 1},
                                {&prim_imag, make_arithmetic, 1},
                                {&prim_constant, make_constant, 2},
                                {&prim_iota, make_iota, 2},
                                {&prim_broadcast, make_broadcast, 8},
                                {&prim_transpose, make_transpose, 8},
                                {&prim_slice, make_slice, 8},
                                {&prim_slice, make_stencil, 6},
                                {&prim_pad, make_pad, 5},
                                {&prim_concatenate, make_concatenate, 5},
                                {&prim_window, make_window, 4},
                                {&prim_gather, make_gather, 7},
                                {&prim_limit, make_sized, 10},
                                {&prim_reshape, make_reshape, 10},
                                {&prim_reinterpret, make_bitcast, 2},
                                {&prim_reduce, make_reduce, 16},
                                {&prim_scan, make_scan, 4},
                                {&prim_segment_reduce, make_scatter, 5},
                                {&prim_scatter, make_scatter, 5},
                                {&prim_dot, make_dot, 12},
                                {&prim_convolution, make_convolution, 7},
                                {&prim_top_k, make_top_k, 4},
                                {&prim_top_distinct, make_top_k, 2},
                                {&prim_sort, make_sort, 2},
                                {&prim_first_equal, make_sort, 1},
                                {&prim_kth_largest, make_kth_largest, 1},
                                {&prim_while, make_while, 5},
                                {&prim_case, make_case, 3},
                                {&prim_keep, make_keep, 1},
                                {&prim_cholesky, NULL, 0},
                                {&prim_lower_solve, NULL, 0},
                                {&prim_copy, NULL, 0},
                                {&prim_unset, NULL, 0},
                                {&prim_sum_products, NULL, 0},
                                SPECIAL_PRIMITIVES(SPECIAL_ENTRY)
                                    COLLECTIVE_PRIMITIVES(COMPILERS_OWN)
                                        GROUP_PRIMITIVES(COMPILERS_OWN)};

// For special functions. A 16-bit result is rounded from float32, so it is off by one at most.
enum {
    SPECIAL_ULPS = 8
};

static const Entry *entry_for(const Primitive *primitive) {
    for (size_t i = 0; i < G_N_ELEMENTS(entries); i++)
        if (entries[i].primitive == primitive)
            return &entries[i];
    return NULL;
}

bool primitive_is_listed(const Primitive *primitive) {
    return entry_for(primitive) != NULL;
}

bool primitive_is_generated(const Primitive *primitive) {
    const Entry *entry = entry_for(primitive);
    return entry && entry->make;
}

void generate_step(Generator *g) {
    int total = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(entries); i++)
        total += entries[i].weight;
    const Entry *entry = entries;
    for (int draw = between(g, 1, total); draw > entry->weight; entry++)
        draw -= entry->weight;
    Value *value = entry->make(g, entry->primitive);
    if (g->b->failed)
        g_error("seed %u: %s: %s", g->recipe.seed, entry->primitive->name, g->b->error->message);
    if (value && fits(g, value->type.shape))
        LIST_PUSH(g->b->program->arena, &g->pool, value);
}

// Most programs are small. Some have vectors' worth, and a few have blocks' and threads' worth.
static void choose_sizes(Generator *g) {
    g->is_uniform = one_in(g, 4);
    bool is_large = g->is_large = !g->is_uniform && one_in(g, 5);
    bool is_middling = one_in(g, 3);
    g->max_elements = is_large ? 300000 : is_middling ? 12000 : 1500;
    g->palette[0] = between(g, 2, 4);
    g->palette[1] = is_large ? between(g, 100, 700) : between(g, 2, 9);
    g->palette[2] = is_large || is_middling ? between(g, 15, 70) : between(g, 2, 7);
    g->palette[3] = is_large ? between(g, 1000, 9000) : 8 << between(g, 0, is_middling ? 4 : 1);
}

static void add_fetch(Generator *g, GArray *ulps, Value *value, double allowed) {
    Program *program = g->b->program;
    const char *name = arena_printf(program->arena, "out%d", program->outputs.count);
    program_add_output(program, (Port){.kind = PORT_FETCH, .name = name}, value);
    g_array_append_val(ulps, allowed);
}

static void update_variables(Generator *g, GArray *ulps) {
    Program *program = g->b->program;
    for (int i = 0, count = program->inputs.count; i < count; i++) {
        if (program->inputs.at[i].kind != PORT_VARIABLE || one_in(g, 5))
            continue;
        Value *old = program->main->parameters.at[i];
        Value *next = value_of_type(g, old->type);
        if (dtype_is(old->type.dtype, KIND_NUMBER) && one_in(g, 2))
            next = build_subtract(g->b, old, next);
        program_add_output(program, program->inputs.at[i], next);
        g_array_set_size(ulps, ulps->len + 1);
    }
}

// Fails at one element, which only one worker is likely to hold.
static Value *failing_check(Generator *g) {
    Value *x = any_value(g, KIND_ANY, 1);
    Tensor *ok =
        tensor_create(g->b->program->arena, (Type){DTYPE_BOOL, x->type.shape}, g->b->error);
    int64_t count = tensor_count(ok);
    for (int64_t i = 0, failing = between(g, 0, MAX(count - 1, 0)); i < count; i++)
        tensor_set(ok, i, (Scalar){.bits = i != failing});
    return build_check(g->b, source_of(g, ok), x, "this check is meant to fail");
}

// What nothing has used is an output, and so is a little of the rest.
static double *add_outputs(Generator *g) {
    Program *program = g->b->program;
    g_autoptr(GArray) ulps = g_array_new(false, true, sizeof(double));
    const int *uses = count_uses(program->arena, program);
    for (int i = 0; i < g->pool.count; i++)
        if (uses[g->pool.at[i]->id] == 0 || one_in(g, 12))
            add_fetch(g, ulps, g->pool.at[i], 0);
    for (int i = 0; i < g->approximate.count; i++) {
        Value *value = g->approximate.at[i];
        add_fetch(g, ulps, value, dtype_bytes(value->type.dtype) == 2 ? 1 : SPECIAL_ULPS);
    }
    if (one_in(g, 4))
        add_fetch(g, ulps, any_value(g, KIND_ANY, 0), 0);
    if (!g->recipe.inexact && one_in(g, 30))
        add_fetch(g, ulps, failing_check(g), 0);
    update_variables(g, ulps);
    return arena_copy(program->arena, ulps->data, ulps->len * sizeof(double));
}

RandomProgram random_program(Recipe recipe) {
    Program *program = program_create();
    Error error;
    Builder builder = builder_for(program, program->main, &error);
    g_autoptr(GRand) random = g_rand_new_with_seed(recipe.seed);
    g_autoptr(GArray) bounds = g_array_new(false, true, sizeof(double));
    Generator g = {.b = &builder, .random = random, .recipe = recipe, .bounds = bounds};
    choose_sizes(&g);
    int steps = between(&g, 2, g.is_uniform ? 40 : 16);
    if (recipe.max_steps > 0)
        steps = MIN(steps, recipe.max_steps);
    if (g_getenv("SHOAL_LARGE")) {
        generate_large(&g);
        steps = 0;
    }
    for (int i = 0; i < steps; i++)
        generate_step(&g);
    double *ulps = add_outputs(&g);
    if (builder.failed)
        g_error("seed %u: %s", recipe.seed, error.message);
    return (RandomProgram){program, g.inputs, ulps, steps};
}

static void pin_region(Region *region, GRand *random, int workers, Pin *pin) {
    for (int n = 0; n < region->nodes.count; n++) {
        Node *node = region->nodes.at[n];
        if (g_rand_int_range(random, 0, 4) == 0)
            *pin = g_rand_int_range(random, 0, 3)
                       ? (Pin){true, g_rand_int_range(random, 0, workers)}
                       : (Pin){0};
        node->origin.pin = *pin;
        for (int r = 0; r < node->regions.count; r++)
            pin_region(node->regions.at[r], random, workers, pin);
    }
}

void pin_at_random(Program *program, int workers) {
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)program->value_count);
    pin_region(program->main, random, workers, &(Pin){0});
}

Range seed_range(int usual_count) {
    const char *chosen = g_getenv("SHOAL_SEEDS");
    if (!chosen)
        return (Range){0, usual_count};
    char *rest;
    int64_t first = g_ascii_strtoll(chosen, &rest, 10);
    return (Range){first, first + (*rest == ':' ? g_ascii_strtoll(rest + 1, NULL, 10) : 1)};
}
