#include "master/report/plan.h"

#include "common/ir/dim_rule.h"
#include "common/primitives/primitives.h"
#include "master/partition/solo.h"

enum {
    MOST_OPS_NAMED = 6,
    MOST_COMPARED = 64, // of a step's sources, to find one that is listed already
};

static PlanTensor tensor_of(const Program *program, const Value *value) {
    Origin origin = value_origin(program, value);
    return (PlanTensor){value, origin.name, origin.op, value->place.space == SPACE_BLOCK};
}

static const char *ops_of(Arena *arena, const Node *node) {
    if (node->primitive != &prim_fusion)
        return node->origin.op;
    const char *ops[MOST_OPS_NAMED + 2] = {0};
    int count = 0;
    const Nodes *nodes = &node->regions.at[0]->nodes;
    for (int i = 0; i < nodes->count && count <= MOST_OPS_NAMED; i++) {
        const char *op = nodes->at[i]->origin.op;
        if (op && nodes->at[i]->primitive != &prim_constant && !g_strv_contains(ops, op)) {
            ops[count] = count < MOST_OPS_NAMED ? op : "...";
            count++;
        }
    }
    g_autofree char *joined = g_strjoinv(", ", (char **)ops);
    return arena_printf(arena, "%s", joined);
}

static void measure_blocks(Arena *arena, PlanStep *stage) {
    const Nodes *nodes = &stage->node->regions.at[0]->nodes;
    stage->sheets = 1;
    for (int i = 0; i < nodes->count && stage->block == 0; i++) {
        Cut cut = nodes->at[i]->block;
        if (is_cut(cut)) {
            Dims extents = dim_rule_of(arena, nodes->at[i])->extents;
            for (int n = 0; n < nodes->at[i]->sheets.count; n++)
                stage->sheets *= extents.at[nodes->at[i]->sheets.labels[n]];
            stage->extent = extents.at[cut.label];
            stage->block = MIN(cut.granule, stage->extent);
        }
    }
}

static PlanStepKind kind_of(const Node *node) {
    if (node->primitive == &prim_stage)
        return STEP_STAGE;
    if (node->primitive->class == CLASS_COLLECTIVE)
        return STEP_COLLECTIVE;
    return node->regions.count > 0 && node->primitive != &prim_fusion ? STEP_CONTROL : STEP_COMPUTE;
}

// Where a value comes from, by its id. All zeros is nowhere, as for a small constant.
typedef struct {
    int input;           // one more than its position
    int step;            // likewise
    const Value *buffer; // the stored value whose bytes it is, or NULL
    int last_reader;     // of such a value
} Source;

typedef struct {
    Plan *plan;
    const Program *program;
    Source *sources;
    Estimate *estimates; // by node id
} Lister;

static void add_source(Lister *lister, PlanSources *list, const Value *value) {
    Source source = lister->sources[value->id];
    Positions *positions = source.input ? &list->inputs : &list->steps;
    int position = MAX(source.input, source.step) - 1;
    if (source.buffer)
        lister->sources[source.buffer->id].last_reader = lister->plan->steps.count;
    for (int i = MAX(0, positions->count - MOST_COMPARED); i < positions->count; i++)
        if (positions->at[i] == position)
            return;
    if (position >= 0)
        LIST_PUSH(lister->program->arena, positions, position);
}

static void pass_sources(Lister *lister, Values to, Values from) {
    for (int i = 0; i < to.count; i++)
        lister->sources[to.at[i]->id] = lister->sources[from.at[from.count - to.count + i]->id];
}

static void add_step(Lister *lister, const Node *node, int depth) {
    Plan *plan = lister->plan;
    Arena *arena = lister->program->arena;
    const char *what = node->primitive == &prim_fusion ? "kernel" : node->primitive->name;
    PlanStep step = {kind_of(node), what, depth, node, .estimate = lister->estimates[node->id]};
    step.ops = ops_of(arena, node);
    plan->columns = MAX(plan->columns, node->split.columns);
    if (step.kind == STEP_STAGE)
        measure_blocks(arena, &step);
    // A stage's operands and results are those of the steps within it.
    for (int i = 0; step.kind != STEP_STAGE && i < node->operands.count; i++)
        add_source(lister, &step.sources, node->operands.at[i]);
    for (int i = 0; step.kind != STEP_STAGE && i < node->results.count; i++) {
        const Value *result = node->results.at[i];
        Space space = result->place.space;
        const Value *buffer = space == SPACE_PRIVATE || space == SPACE_WINDOW ? result : NULL;
        if (node->primitive->class == CLASS_VIEW)
            buffer = lister->sources[node->operands.at[0]->id].buffer;
        lister->sources[result->id] = (Source){0, plan->steps.count + 1, buffer, plan->steps.count};
        LIST_PUSH(arena, &step.results, tensor_of(lister->program, result));
    }
    LIST_PUSH(arena, &plan->steps, step);
}

static void add_steps(Lister *lister, const Region *region, int depth) {
    Arena *arena = lister->program->arena;
    for (int i = 0; i < region->nodes.count; i++) {
        const Node *node = region->nodes.at[i];
        // These take no time: a small constant is part of the program, and a keep only marks.
        if (node->primitive == &prim_constant || node->primitive == &prim_keep ||
            node->primitive == &prim_unset)
            continue;
        add_step(lister, node, depth);
        bool branches = node->primitive == &prim_case;
        for (int j = 0; node->primitive != &prim_fusion && j < node->regions.count; j++) {
            if (branches)
                LIST_PUSH(arena, &lister->plan->steps,
                          ((PlanStep){STEP_CONTROL, arena_printf(arena, "branch %d", j), depth + 1,
                                      node}));
            pass_sources(lister, node->regions.at[j]->parameters, node->operands);
            add_steps(lister, node->regions.at[j], depth + 1 + branches);
        }
        if (node->primitive == &prim_stage)
            pass_sources(lister, node->results, node->regions.at[0]->results);
    }
}

static void count_live_bytes(const Lister *lister) {
    Plan *plan = lister->plan;
    g_autofree int64_t *freed = g_new0(int64_t, plan->steps.count + 1);
    int64_t live = plan->footprint.port_bytes;
    for (int i = 0; i < plan->steps.count; i++) {
        PlanStep *step = &plan->steps.at[i];
        for (int j = 0; j < step->results.count; j++) {
            const Value *value = step->results.at[j].value;
            Source source = lister->sources[value->id];
            int64_t bytes = source.buffer == value
                                ? layout_bytes(value->type, value->layout, plan->target.workers)
                                : 0;
            live += bytes;
            freed[source.last_reader] += bytes;
        }
        step->live_bytes = live;
        live -= freed[i];
    }
}

static PlanPorts ports_of(Arena *arena, const Ports *ports, const Values *values) {
    static const char *const kinds[PORT_KIND_COUNT] = {
        [PORT_FEED] = "feed",   [PORT_CONSTANT] = "constant", [PORT_VARIABLE] = "variable",
        [PORT_FETCH] = "fetch", [PORT_SIZE] = "size",
    };
    PlanPorts list = {0};
    for (int i = 0; i < ports->count; i++) {
        PlanPort port = {{values->at[i], ports->at[i].name}, kinds[ports->at[i].kind]};
        LIST_PUSH(arena, &list, port);
    }
    return list;
}

static void add_host_work(Plan *plan, const Program *program) {
    Arena *arena = program->arena;
    for (int i = 0; i < program->inputs.count; i++) {
        const Port *port = &program->inputs.at[i];
        PlanHostWork work = {"feed", port->name, "computed from strings, tables or files"};
        if (port->kind == PORT_FEED && port->tensor)
            LIST_PUSH(arena, &plan->on_host, work);
    }
    for (int i = 0; i < plan->steps.count; i++) {
        const PlanStep *step = &plan->steps.at[i];
        PlanHostWork work = {step->what, step->node->origin.name};
        if (step->kind == STEP_COLLECTIVE)
            work = (PlanHostWork){step->what, step->results.at[0].name,
                                  "its messages, by way of host memory unless MPI is CUDA-aware"};
        else if (step->kind == STEP_CONTROL && step->what == step->node->primitive->name)
            work.note = "waits for the GPU, and decides what runs next";
        if (work.note)
            LIST_PUSH(arena, &plan->on_host, work);
    }
    for (int i = 0; i < program->outputs.count; i++) {
        const Port *port = &program->outputs.at[i];
        if (port->strings)
            LIST_PUSH(arena, &plan->on_host, ((PlanHostWork){"fetch", port->name, "strings"}));
    }
}

const Plan *plan_of(const Program *compiled, const Target *target) {
    Arena *arena = compiled->arena;
    const Region *main = compiled->main;
    Plan *plan = ARENA_NEW(arena, Plan);
    Lister lister = {plan, compiled, ARENA_ARRAY(arena, Source, compiled->value_count),
                     ARENA_ARRAY(arena, Estimate, compiled->node_count)};
    *plan = (Plan){.target = *target,
                   .is_solo = runs_solo(compiled, target),
                   .estimate = estimate_program(compiled, target, lister.estimates),
                   .footprint = program_footprint(compiled, target),
                   .inputs = ports_of(arena, &compiled->inputs, &main->parameters),
                   .outputs = ports_of(arena, &compiled->outputs, &main->results)};
    for (int i = 0; i < main->parameters.count; i++)
        lister.sources[main->parameters.at[i]->id].input = i + 1;
    add_steps(&lister, main, 0);
    for (int i = 0; i < plan->outputs.count; i++)
        add_source(&lister, &plan->outputs.at[i].sources, main->results.at[i]);
    count_live_bytes(&lister);
    if (target->device != DEVICE_CPU)
        add_host_work(plan, compiled);
    return plan;
}
