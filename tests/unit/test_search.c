// What the search chooses: each strategy where it is best, and nearly the best of all choices.
#include "common/primitives/primitives.h"
#include "master/lower/lower.h"
#include "master/partition/choose.h"
#include "master/partition/cost.h"
#include "master/partition/ledger.h"
#include "tests/unit/support/passes.h"
#include "tests/unit/support/suite.h"

#include <math.h>

#define INPUT(kind, name, shape) "%" name " = input " kind " \"" name "\" : float32[" shape "];"
#define FEED(name, shape) INPUT("feed", name, shape)
#define VARIABLE(name, shape) INPUT("variable", name, shape)
#define UPDATES(name, value) "output variable \"" name "\" " value ";"

enum {
    MIB = 1 << 20
};

#define ONE_HOST(count) .workers = (count), .threads = 1, .window_bytes = 64L * MIB
#define NETWORK(count) .workers = (count), .threads = 1
#define HOSTS(count, each) ONE_HOST((count) * (each)), .workers_per_host = (each)

#define TWO_LAYERS(rows, width, hidden)                                                            \
    FEED("x", rows "," width)                                                                      \
    VARIABLE("u", width "," hidden)                                                                \
    VARIABLE("v", hidden "," width) "%h = dot %x %u; %a = tanh %h; %y = dot %a %v"

#define DESCENT(rows, width)                                                                       \
    FEED("x", rows "," width)                                                                      \
    VARIABLE("w", width "," width)                                                                 \
    "%y = dot %x %w; %e = tanh %y; %g = dot %x %e transpose_a;"                                    \
    "%n = subtract %w %g;" UPDATES("w", "%n")

static const struct {
    const char *lines;
    Target target;
} small_graphs[] = {
    {TWO_LAYERS("4096", "256", "256"), {ONE_HOST(4)}},
    {TWO_LAYERS("8", "1024", "4096"), {NETWORK(4)}},
    {TWO_LAYERS("96", "2048", "2048"), {HOSTS(4, 4)}},
    {TWO_LAYERS("8192", "1024", "1024"), {NETWORK(4), .memory_limit = 38L * MIB}},
    {DESCENT("20000", "100"), {NETWORK(7)}},
    {FEED("x", "2048,2048")
         VARIABLE("w", "2048,2048") "%y = dot %x %w; %e = tanh %y;"
                                    "%g = dot %x %e; %n = subtract %w %g;" UPDATES("w", "%n"),
     {HOSTS(8, 8)}},
    {FEED("x", "3000,2000") "%m = reduce %x axes=[1] combiner=max;"
                            "%b = broadcast %m shape=[3000,2000] axes=[0]; %d = subtract %x %b;"
                            "%y = reduce %d axes=[0] combiner=sum",
     {ONE_HOST(6)}},
    {FEED("x", "1500,1500") "%r = scan %x axis=0 combiner=sum; %e = erfinv %r;"
                            "%y = scan %e axis=1 combiner=sum",
     {NETWORK(3)}},
    {FEED("q", "3,64") FEED("p", "64,300000") "%s = dot %q %p; %y = top_k %s count=10",
     {NETWORK(5)}},
    {FEED("x", "6,700,512")
         VARIABLE("w", "512,512") "%e = exp %x; %r = reshape %e shape=[4200,512];"
                                  "%y = dot %r %w",
     {HOSTS(2, 2)}},
    {FEED("x", "2000,2000") "%t = transpose %x axes=[1,0]; %s = add %x %t; %y = lgamma %s",
     {ONE_HOST(4)}},
    {FEED("x", "40,30") FEED("w", "30,20") "%d = dot %x %w; %y = tanh %d", {NETWORK(4)}},
};

static const Rates clusters[] = {
    {{0}},
    {{[RATE_NETWORK_LATENCY] = 1e-4, [RATE_NETWORK_BANDWIDTH] = 1e8}},
    {{[RATE_FLOPS] = 1e10, [RATE_NETWORK_LATENCY] = 2e-6, [RATE_NETWORK_BANDWIDTH] = 2e10}},
};

typedef LIST(const Quote *) Quotes;

// No cut, and each label at each granule that some extent of the graph could ask for.
static int list_cuts(const Sites *sites, const DimRule *rule, Cut *cuts) {
    int count = 1;
    for (int label = 0; label < rule->extents.rank; label++) {
        if (!label_is_divisible(rule, label))
            continue;
        cuts[count++] = (Cut){label, 1};
        for (int s = 0; s < sites->sites.count; s++) {
            const Part *part = &sites->sites.at[s]->parts.at[0];
            int64_t units = part->rule->extents.at[0];
            if (part->node && part->node->primitive == &prim_reshape &&
                rule->extents.at[label] % units == 0 && rule->extents.at[label] > units)
                cuts[count++] = (Cut){label, rule->extents.at[label] / units};
        }
    }
    return count;
}

static Quotes all_quotes(Ledger *ledger, const Sites *sites, const Site *site, int columns) {
    Cut cuts[2 * MAX_LABELS + 1] = {0};
    int count = list_cuts(sites, site->parts.at[0].rule, cuts);
    Quotes quotes = {0};
    for (int i = 0; i < count * (columns > 0 ? count : 1); i++) {
        Split split = split_on_mesh(columns, cuts[i % count], cuts[i / count]);
        LIST_PUSH(sites->arena, &quotes, ledger_quote(ledger, site, split));
    }
    return quotes;
}

typedef struct {
    const Sites *sites;
    Ledger *ledger;
    Quotes *quotes;
    double most_bytes;
    double best;
    double *least_from; // by site: the least that it and those after it can take
} Exhaustion;

// Of the links whose ends have all been chosen once this site has.
static double links_closed_by(const Exhaustion *e, int at) {
    double seconds = 0;
    for (int l = 0; l < e->sites->links.count; l++) {
        const Link *link = e->sites->links.at[l];
        int last = link->source.site->id;
        for (int r = 0; r < link->readers.count; r++)
            last = MAX(last, link->readers.at[r].site->id);
        seconds += last == at ? ledger_link_total(e->ledger, link) : 0;
    }
    return seconds;
}

// It passes over a choice only if nothing that follows could make it better than the best so far.
static void exhaust(Exhaustion *e, int at, double seconds) {
    if (seconds + e->least_from[at] >= e->best)
        return;
    if (at == e->sites->sites.count) {
        if (ledger_total(e->ledger) < e->best && ledger_peak_bytes(e->ledger) <= e->most_bytes)
            e->best = ledger_total(e->ledger);
        return;
    }
    for (int i = 0; i < e->quotes[at].count; i++) {
        ledger_set(e->ledger, e->sites->sites.at[at], e->quotes[at].at[i]);
        exhaust(e, at + 1, seconds + e->quotes[at].at[i]->seconds + links_closed_by(e, at));
    }
}

START_TEST(the_choice_is_nearly_the_best_of_all) {
    int graph = _i / (int)G_N_ELEMENTS(clusters);
    Target priced = small_graphs[graph].target;
    priced.rates = clusters[_i % G_N_ELEMENTS(clusters)];
    const Target *target = &priced;
    g_autoptr(Program) program = parse_lines("", small_graphs[graph].lines);
    Error error;
    ASSERT_OK(lower_products(program, target, &error), error);
    g_autoptr(Arena) arena = arena_create();
    Sites *sites = sites_of(arena, program);
    choose_splits(sites, target);

    Ledger *ledger = ledger_create(sites, target);
    double alone = ledger_seconds(ledger);
    for (int s = 0; s < sites->sites.count; s++)
        ledger_set(ledger, sites->sites.at[s],
                   ledger_quote(ledger, sites->sites.at[s], sites->sites.at[s]->split));
    double chosen = ledger_seconds(ledger);
    Exhaustion e = {sites,
                    ledger,
                    ARENA_ARRAY(arena, Quotes, sites->sites.count),
                    target->memory_limit > 0 ? (double)target->memory_limit : INFINITY,
                    1.01 * chosen,
                    ARENA_ARRAY(arena, double, sites->sites.count + 1)};
    ck_assert_double_le(ledger_peak_bytes(ledger), e.most_bytes);
    Meshes meshes = two_axis_meshes(arena, target);
    for (int m = -1; m < meshes.count; m++) {
        for (int s = sites->sites.count - 1; s >= 0; s--) {
            e.quotes[s] = all_quotes(ledger, sites, sites->sites.at[s], m < 0 ? 0 : meshes.at[m]);
            double least = INFINITY;
            for (int i = 0; i < e.quotes[s].count; i++)
                least = MIN(least, e.quotes[s].at[i]->seconds);
            e.least_from[s] = least + e.least_from[s + 1];
        }
        exhaust(&e, 0, 0);
    }
    // Any plan but one worker's alone pays for sharing.
    ck_assert_double_le(chosen, 1.05 * (e.best + (chosen == alone ? sharing_seconds(target) : 0)));
    ck_assert_double_lt(e.best, 1.005 * chosen); // or the enumeration has missed the choice
}

static Program *compiled(Target target, const char *lines) {
    Program *program = parse_lines("", lines);
    Error error;
    ASSERT_OK(compile_program(program, &target, NULL, &error), error);
    return program;
}

// The inputs' layouts, and then the collectives.
static void assert_plan(const Program *program, const char *expected) {
    g_autoptr(GString) text = g_string_new("");
    for (int i = 0; i < program->inputs.count; i++)
        g_string_append_printf(text, "%s:%s ", program->inputs.at[i].name,
                               layout_text(program->main->parameters.at[i]->layout).text);
    g_string_append_c(text, '|');
    for (int n = 0; n < program->main->nodes.count; n++) {
        const Node *node = program->main->nodes.at[n];
        if (node->primitive->class == CLASS_COLLECTIVE)
            g_string_append_printf(text, " %s", node->primitive->name);
    }
    ck_assert_msg(g_pattern_match_simple(expected, text->str), "%s is not %s", text->str, expected);
}

#define ADAPTIVE_STEP(rows, width)                                                                 \
    FEED("x", rows "," width)                                                                      \
    VARIABLE("w", width "," width)                                                                 \
    VARIABLE("m", width "," width)                                                                 \
    VARIABLE("v", width "," width)                                                                 \
    "%y = dot %x %w; %e = tanh %y; %g = dot %x %e transpose_a;"                                    \
    "%m2 = add %m %g; %v2 = fma %g %g %v; %r = sqrt %v2; %s = divide %m2 %r;"                      \
    "%w2 = subtract %w %s;" UPDATES("w", "%w2") UPDATES("m", "%m2") UPDATES("v", "%v2")

#define ATTENTION                                                                                  \
    FEED("x", "8,1024")                                                                            \
    VARIABLE("wq", "1024,1024")                                                                    \
    VARIABLE("wk", "1024,1024")                                                                    \
    VARIABLE("wo", "1024,1024")                                                                    \
    "%q = dot %x %wq; %k = dot %x %wk;"                                                            \
    "%q3 = reshape %q shape=[8,16,64]; %k3 = reshape %k shape=[8,16,64];"                          \
    "%qh = transpose %q3 axes=[1,0,2]; %kh = transpose %k3 axes=[1,0,2];"                          \
    "%s = dot %qh %kh transpose_b; %p = exp %s; %a = dot %p %kh;"                                  \
    "%a3 = transpose %a axes=[1,0,2]; %a2 = reshape %a3 shape=[8,1024]; %y = dot %a2 %wo"

static const struct {
    const char *lines;
    Target target;
    const char *plan;
} strategies[] = {
    // Data parallelism.
    {DESCENT("20000", "50"), {NETWORK(4)}, "x:split(0) w:replicated | all_reduce"},
    // An optimiser's update and its state are split, between a reduce-scatter and an all-gather.
    {ADAPTIVE_STEP("16384", "1024"),
     {NETWORK(3)},
     "x:split(0) w:* m:split(?) v:split(?) |* reduce_scatter*"},
    // Split weights, for one row.
    {FEED("x", "1,4096") VARIABLE("w", "4096,4096") "%y = dot %x %w",
     {NETWORK(3)},
     "x:* w:split(?) |*"},
    // Columns and then rows, with nothing sent between the products.
    {TWO_LAYERS("8", "1024", "8192"),
     {NETWORK(3)},
     "x:replicated u:split(1) v:split(0) | all_reduce"},
    // Heads, for one short sequence.
    {ATTENTION,
     {ONE_HOST(2)},
     "x:replicated wq:split(1/64) wk:split(1/64) wo:split(*) | all_??????"},
    // A table whose rows are split, so that only the rows that are asked for travel.
    {VARIABLE("table", "4000000,2") "%ids = input feed \"ids\" : int32[64];"
                                    "%rows = gather %table %ids; %y = exp %rows",
     {NETWORK(3), .memory_limit = 14L * MIB},
     "table:split(0) ids:replicated | all_reduce"},
    // A stencil and a convolution, whose neighbours exchange edges.
    {FEED("x", "4002,4002") "%up = slice %x starts=[0,0] strides=[1,1] shape=[4000,4000];"
                            "%down = slice %x starts=[2,2] strides=[1,1] shape=[4000,4000];"
                            "%y = subtract %up %down",
     {NETWORK(3)},
     "x:split(0) | halo"},
    {FEED("x", "1,1024,1024,4") VARIABLE("f", "3,3,4,4") "%y = convolution %x %f strides=[1,1] "
                                                         "dilations=[1,1] low=[1,1] high=[1,1]",
     {NETWORK(3)},
     "x:split(1) f:replicated | halo"},
    // Wide enough for Winograd's tiles.
    {FEED("x", "1,1024,1024,32") VARIABLE("f", "3,3,32,32") "%y = convolution %x %f strides=[1,1] "
                                                            "dilations=[1,1] low=[1,1] high=[1,1]",
     {NETWORK(3)},
     "x:split(1) f:replicated | halo"},
    // Each worker's best, and a merge.
    {FEED("x", "1,8000000") "%y = top_k %x count=10", {NETWORK(3)}, "x:split(1) | all_reduce"},
    // Too little to share: no worker waits for another.
    {TWO_LAYERS("8", "32", "32"), {NETWORK(4)}, "x:replicated u:replicated v:replicated |"},
    // Two axes, since neither the rows nor the columns alone keep 64 workers busy.
    {TWO_LAYERS("128", "1024", "8192"), {HOSTS(8, 8)}, "x:mesh(* u:mesh(* v:mesh(*"},
    // Weights that would be replicated are split if they do not fit.
    {TWO_LAYERS("8192", "2048", "2048"), {NETWORK(3)}, "x:split(0) u:replicated v:replicated |"},
    {TWO_LAYERS("512", "2048", "2048"),
     {NETWORK(3), .memory_limit = 28L * MIB, .rates.at[RATE_NETWORK_BANDWIDTH] = 1e7},
     "x:* u:split(?) v:split(?) |*"},
    // A slow network makes sharing not worth it.
    {DESCENT("20000", "50"),
     {NETWORK(4), .rates.at[RATE_NETWORK_LATENCY] = 0.1},
     "x:replicated w:replicated |"},
    // Plans that are forced.
    {TWO_LAYERS("8", "1024", "8192"),
     {NETWORK(3), .split = SPLIT_DATA},
     "x:split(0) u:replicated v:replicated |"},
    {DESCENT("20000", "50"), {NETWORK(4), .split = SPLIT_NEVER}, "x:replicated w:replicated |"},
};

START_TEST(a_strategy_is_found_where_it_is_best) {
    g_autoptr(Program) program = compiled(strategies[_i].target, strategies[_i].lines);
    assert_plan(program, strategies[_i].plan);
}

static Program *deep_network(int layers) {
    g_autoptr(GString) lines = g_string_new(FEED("x0", "8,1024"));
    for (int i = 0; i < layers; i++)
        g_string_append_printf(
            lines, "%" VARIABLE("u%1$d", "1024,8192") "%" VARIABLE("v%1$d", "8192,1024"), i);
    for (int i = 0; i < layers; i++)
        g_string_append_printf(lines,
                               "%%h%1$d = dot %%x%1$d %%u%1$d; %%a%1$d = tanh %%h%1$d;"
                               "%%x%2$d = dot %%a%1$d %%v%1$d;",
                               i, i + 1);
    g_string_append_printf(lines, "output fetch \"y\" %%x%d", layers);
    return parse_lines("", lines->str);
}

static int count_models(const Program *program) {
    g_autoptr(Arena) arena = arena_create();
    Sites *sites = sites_of(arena, program);
    fold_repeats(sites);
    int models = 0;
    for (int s = 0; s < sites->sites.count; s++)
        models += sites->sites.at[s]->model == sites->sites.at[s];
    return models;
}

START_TEST(more_bytes_never_take_less_time) {
    Work work = {.products = 2e8};
    double last = 0;
    for (int64_t bytes = 0; bytes < 10000000000; bytes += bytes / 10 + 1) {
        work.bytes = (double)bytes;
        double seconds = work_seconds(work, &(Target){ONE_HOST(2)});
        ck_assert_double_ge(seconds, last);
        last = seconds;
    }
}

START_TEST(repeated_layers_are_planned_once) {
    g_autoptr(Program) deep = deep_network(100);
    g_autoptr(Program) deeper = deep_network(1000);
    ck_assert_int_eq(count_models(deep), count_models(deeper));
    Error error;
    ASSERT_OK(compile_program(deep, &(Target){NETWORK(3)}, NULL, &error), error);
    for (int i = 1; i < deep->inputs.count; i++)
        ck_assert(layout_equal(deep->main->parameters.at[i]->layout, layout_split(i % 2, 1)));
}

static bool fits(int workers, const char *lines, Error *error) {
    g_autoptr(Program) program = parse_lines("", lines);
    return compile_program(program, &(Target){ONE_HOST(workers), .memory_limit = 20L * MIB}, NULL,
                           error);
}

START_TEST(a_refusal_names_the_fewest_workers_that_would_do) {
    const char *lines = TWO_LAYERS("1", "4096", "4096"); // 128 MiB of weights
    Error error;
    ck_assert(!fits(1 + _i, lines, &error));
    ck_assert_int_eq(error.code, ERROR_EXHAUSTED);
    ck_assert_msg(strstr(error.message, "the memory limit is 20.0 MiB; 7 workers"), "%s",
                  error.message);
    ck_assert(fits(7, lines, &error));
}

START_TEST(a_refusal_says_if_no_workers_would_do) {
    Error error;
    ck_assert(!fits(2, FEED("x", "10000000") "%y = scan %x combiner=sum", &error));
    ck_assert_msg(strstr(error.message, "more workers would not be enough"), "%s", error.message);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_choice_is_nearly_the_best_of_all, 0,
                        G_N_ELEMENTS(small_graphs) * G_N_ELEMENTS(clusters));
    tcase_add_loop_test(tests, a_strategy_is_found_where_it_is_best, 0, G_N_ELEMENTS(strategies));
    tcase_add_test(tests, more_bytes_never_take_less_time);
    tcase_add_test(tests, repeated_layers_are_planned_once);
    tcase_add_loop_test(tests, a_refusal_names_the_fewest_workers_that_would_do, 0, 6);
    tcase_add_test(tests, a_refusal_says_if_no_workers_would_do);
}
