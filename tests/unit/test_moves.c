// What travels between the workers, and when, once the splits are chosen. The random programs check
// that the results are right.
#include "common/ir/dim_rule.h"
#include "common/ir/verify.h"
#include "common/primitives/primitives.h"
#include "master/compile.h"
#include "master/partition/moves.h"
#include "master/schedule/overlap.h"
#include "tests/unit/support/passes.h"
#include "tests/unit/support/suite.h"

#define FEED(name, type) "%" name " = input feed \"" name "\" : " type ";"
#define ZERO "%zero = constant tensor=float32[]{0};"

enum {
    WORKERS = 4,
    MIB = 1 << 20
};

// Cuts the first axis of every input and of every node.
static void split_rows(Program *program) {
    g_autoptr(Arena) arena = arena_create();
    const Region *main = program->main;
    for (int i = 0; i < main->parameters.count; i++)
        main->parameters.at[i]->layout = layout_split(0, 1);
    for (int n = 0; n < main->nodes.count; n++)
        if (label_is_divisible(dim_rule_of(arena, main->nodes.at[n]), 0))
            main->nodes.at[n]->split = split_along(0, 1);
}

static Program *compiled(const char *lines, void (*choose)(Program *), int64_t memory_limit) {
    Program *program = parse_lines("", lines);
    Target target = {WORKERS, 1, .memory_limit = memory_limit, .choose = choose};
    Error error;
    ASSERT_OK(compile_program(program, &target, NULL, &error), error);
    ASSERT_OK(program_verify(program, &error), error);
    return program;
}

static Nodes nodes_of(const Program *program, const Primitive *primitive) {
    Nodes found = {0};
    for (int n = 0; n < program->main->nodes.count; n++)
        if (program->main->nodes.at[n]->primitive == primitive)
            LIST_PUSH(program->arena, &found, program->main->nodes.at[n]);
    return found;
}

// The most elements that any worker lacks, over all collectives.
static int64_t elements_received(const Program *program) {
    int64_t most = 0;
    for (int rank = 0; rank < WORKERS; rank++) {
        int64_t total = 0;
        for (int n = 0; n < program->main->nodes.count; n++) {
            const Node *node = program->main->nodes.at[n];
            if (node->primitive->class != CLASS_COLLECTIVE)
                continue;
            Dims shape = operand_type(node, 0).shape;
            Box wanted = layout_box(shape, node_result(node)->layout, rank, WORKERS);
            Box kept = box_intersect(
                wanted, layout_box(shape, node->operands.at[0]->layout, rank, WORKERS));
            total += dims_product(box_shape(&wanted)) - dims_product(box_shape(&kept));
        }
        most = MAX(most, total);
    }
    return most;
}

#define GRID FEED("f", "float32[1000,100]") "%x = exp %f;"
#define ROWS(name, from, start, count)                                                             \
    "%" name " = slice %" from " starts=[" start ",0] strides=[1,1] shape=[" count ",100];"
#define STENCIL                                                                                    \
    GRID ZERO                                                                                      \
        "%p = pad %x %zero low=[1,0] high=[1,0] dilations=[1,1];" ROWS("a", "p", "0", "1000")      \
            ROWS("b", "p", "2", "1000") "%s = add %a %b; %y = add %s %x"
#define CONVOLUTION(channels, stride)                                                              \
    FEED("x", "float32[1,400,10," channels "]")                                                    \
    "%w = iota dtype=float32 shape=[3,3," channels ",64] axis=3;"                                  \
    "%y = convolution %x %w strides=[" stride ",1] dilations=[1,1] low=[1,1] high=[1,1]"

// Cuts the images' rows.
static void split_heights(Program *program) {
    g_autoptr(Arena) arena = arena_create();
    const Region *main = program->main;
    main->parameters.at[0]->layout = layout_split(1, 1);
    for (int n = 0; n < main->nodes.count; n++) {
        const DimRule *rule = dim_rule_of(arena, main->nodes.at[n]);
        if (label_is_divisible(rule, 1) && rule->extents.at[1] >= 100)
            main->nodes.at[n]->split = split_along(1, 1);
    }
}

static const struct {
    const char *lines;
    void (*choose)(Program *);
    int exchanges;
    int64_t elements;
} stencils[] = {
    {STENCIL, split_rows, 1, 2 * 100},
    // A roll: two rows from the next worker, or from the first.
    {GRID ROWS("a", "x", "2", "998") ROWS("b", "x", "0", "2") "%y = concatenate %a %b axis=0",
     split_rows, 2, 2 * 100},
    // Pooling, with windows that reach past the next shard.
    {GRID "%w = window %x axes=[0] shape=[601] strides=[1] dilations=[1];"
          "%y = reduce %w axes=[2] combiner=max",
     split_rows, 1, 450 * 100},
    {CONVOLUTION("2", "1"), split_heights, 1, 2 * 10 * 2},
    {CONVOLUTION("2", "2"), split_heights, 1, 10 * 2},
    {CONVOLUTION("512", "2"), split_heights, 1, 10 * 512},
};

START_TEST(only_borders_travel) {
    g_autoptr(Program) program = compiled(stencils[_i].lines, stencils[_i].choose, 0);
    ck_assert_int_eq(nodes_of(program, &prim_halo).count, stencils[_i].exchanges);
    ck_assert_int_eq(elements_received(program), stencils[_i].elements);
}

START_TEST(a_shard_lies_between_its_borders) {
    g_autoptr(Program) program = compiled(STENCIL, split_rows, 0);
    const Node *halo = nodes_of(program, &prim_halo).at[0];
    ck_assert_int_eq(halo->operands.at[0]->place.offset - node_result(halo)->place.offset, 400);
    ck_assert_int_lt(program->private_bytes, 255 * 400);
}

// Cuts every table's rows, and nothing else.
static void split_tables(Program *program) {
    g_autoptr(Arena) arena = arena_create();
    const Region *main = program->main;
    main->parameters.at[0]->layout = layout_split(0, 1);
    for (int n = 0; n < main->nodes.count; n++) {
        unsigned addressed = dim_rule_of(arena, main->nodes.at[n])->addressed;
        if (addressed)
            main->nodes.at[n]->split = split_along(__builtin_ctz(addressed), 1);
    }
}

START_TEST(a_table_is_read_and_updated_where_it_lies) {
    g_autoptr(Program) program = compiled(
        "%t = input variable \"t\" : float32[1000001,16];" FEED(
            "i", "int32[50]") "%rows = gather %t %i; %u = tanh %rows;"
                              "%n = scatter %u %i %t combiner=sum; output variable \"t\" %n",
        split_tables, 0);
    ck_assert_int_lt(program->private_bytes, 8192);
    ck_assert_int_eq(nodes_of(program, &prim_copy).count, 0);
    ck_assert_int_eq(nodes_of(program, &prim_all_gather).count, 0);
    ck_assert_int_eq(nodes_of(program, &prim_all_reduce).count, 1);
}

// A chain of square layers, with its gradients and a step that scales each gradient.
static char *training(int layers, int width) {
    GString *lines = g_string_new(NULL);
    g_string_append_printf(lines, "%%h0 = input feed \"x\" : float32[32,%d];", width);
    for (int i = 0; i < layers; i++)
        g_string_append_printf(lines, "%%w%d = input variable \"w%d\" : float32[%d,%d];", i, i,
                               width, width);
    for (int i = 0; i < layers; i++)
        g_string_append_printf(lines, "%%z%d = dot %%h%d %%w%d; %%h%d = tanh %%z%d;", i, i, i,
                               i + 1, i);
    g_string_append_printf(lines, "%%d%d = exp %%h%d;", layers, layers);
    for (int i = layers - 1; i >= 0; i--)
        g_string_append_printf(lines,
                               "%%g%d = dot %%h%d %%d%d transpose_a; %%s%d = scan %%g%d axis=1 "
                               "combiner=max; %%n%d = subtract %%w%d %%s%d;"
                               "%%d%d = dot %%d%d %%w%d transpose_b;",
                               i, i, i + 1, i, i, i, i, i, i, i + 1, i);
    for (int i = 0; i < layers; i++)
        g_string_append_printf(lines, "output variable \"w%d\" %%n%d;", i, i);
    return g_string_free(lines, false);
}

static void split_batch(Program *program) {
    g_autoptr(Arena) arena = arena_create();
    const Region *main = program->main;
    main->parameters.at[0]->layout = layout_split(0, 1);
    for (int n = 0; n < main->nodes.count; n++) {
        int label = dims_find(dim_rule_of(arena, main->nodes.at[n])->extents, 32);
        if (label >= 0)
            main->nodes.at[n]->split = split_along(label, 1);
    }
}

static void split_batch_and_weights(Program *program) {
    split_rows(program);
    // A product reads a weight's transpose from the gathered weight itself.
    for (int n = 0; n < program->main->nodes.count; n++)
        if (program->main->nodes.at[n]->primitive == &prim_transpose)
            program->main->nodes.at[n]->split = (Split){0};
    split_batch(program);
}

// The heavy nodes between a collective and the first node that waits for it.
static int count_hiding(const Program *program, const Node *collective) {
    const Nodes *nodes = &program->main->nodes;
    int n = 0;
    while (nodes->at[n] != collective)
        n++;
    int heavy = 0;
    for (; n < nodes->count; heavy += is_heavy(nodes->at[n++]))
        for (int i = 0; i < nodes->at[n]->operands.count; i++)
            if (nodes->at[n]->operands.at[i]->node == collective)
                return heavy;
    return heavy;
}

START_TEST(gradients_travel_in_buckets_during_the_backward_pass) {
    g_autofree char *lines = training(12, 256);
    g_autoptr(Program) program = compiled(lines, split_batch, 0);
    Nodes buckets = nodes_of(program, &prim_all_reduce);
    ck_assert_int_eq(buckets.count, 3);
    for (int b = 0; b < buckets.count; b++)
        ck_assert_int_eq(buckets.at[b]->operands.count, MIB / (256 * 256 * 4));
    ck_assert_int_ge(count_hiding(program, buckets.at[0]), 8);
    ck_assert_int_ge(count_hiding(program, buckets.at[1]), 4);
}

START_TEST(split_weights_are_whole_only_around_their_use) {
    const int64_t layers = 24;
    const int64_t weight = 64 * MIB;
    g_autofree char *lines = training((int)layers, 4096);
    g_autoptr(Program) roomy = compiled(lines, split_batch_and_weights, 100 * layers * weight);
    Nodes gathers = nodes_of(roomy, &prim_all_gather);
    ck_assert_int_eq(gathers.count, layers);
    for (int i = 1; i < gathers.count; i++)
        ck_assert_int_eq(count_hiding(roomy, gathers.at[i]), 1);

    // The gradients' shards wait for the updates.
    g_autoptr(Program) tight = compiled(lines, split_batch_and_weights, layers * weight);
    ck_assert_int_eq(nodes_of(tight, &prim_reduce_scatter).count, layers);
    ck_assert_int_lt(tight->private_bytes, layers * weight / WORKERS + 5 * weight);
}

START_TEST(traffic_stays_within_rows_or_columns) {
    Type type = {DTYPE_U8, DIMS(800, 600)};
    Cut rows = {0, 1};
    Cut columns = {1, 1};
    Layout both = layout_for_split(split_on_mesh(4, rows, columns));
    Layout by_rows = layout_for_split(split_on_mesh(4, rows, (Cut){0}));
    Layout by_columns = layout_for_split(split_on_mesh(4, (Cut){0}, columns));
    Layout partial = layout_on_mesh(split_on_mesh(4, rows, (Cut){0}), 2, COMBINE_SUM);
    const struct {
        Layout from;
        Layout to;
        Traffic traffic;
    } hops[] = {{both, by_rows, {400 * 450, 4, true}},
                {both, by_columns, {400 * 150, 2, false}},
                {partial, both, {400 * 450, 4, true}},
                {partial, by_rows, {2 * 400 * 450, 4, true}}};
    for (size_t i = 0; i < G_N_ELEMENTS(hops); i++) {
        Traffic traffic = hop_traffic(type, hops[i].from, hops[i].to, 8);
        ck_assert_double_eq(traffic.bytes, hops[i].traffic.bytes);
        ck_assert_int_eq(traffic.team, hops[i].traffic.team);
        ck_assert_int_eq(traffic.in_row, hops[i].traffic.in_row);
    }
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, only_borders_travel, 0, G_N_ELEMENTS(stencils));
    tcase_add_test(tests, a_shard_lies_between_its_borders);
    tcase_add_test(tests, a_table_is_read_and_updated_where_it_lies);
    tcase_add_test(tests, gradients_travel_in_buckets_during_the_backward_pass);
    tcase_add_test(tests, split_weights_are_whole_only_around_their_use);
    tcase_add_test(tests, traffic_stays_within_rows_or_columns);
}
