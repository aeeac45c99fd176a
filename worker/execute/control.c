// The order of a step: regions, loops, cases, collectives, and the points at which all workers
// agree on whether a check has failed.
#include "common/primitives/elementwise.h"
#include "common/primitives/regions.h"
#include "worker/execute/device.h"

static bool run_instruction(Instruction *instruction, Executor *executor, Error *error) {
    const Recorder *recorder = executor->recorder;
    if (!recorder->tracing || !instruction->label)
        return instruction->run(instruction, executor, error);
    Event event = label_event(instruction->label);
    int64_t start = event_clock();
    bool ok = instruction->run(instruction, executor, error);
    event = recorder_stamp(recorder, event, start);
    journal_add(recorder->trace, &event);
    return ok;
}

// A step stops as if it had failed, and on the way out each level notes its place.
static bool leave_at(Executor *executor, int place) {
    if (executor->trail)
        g_array_append_val(executor->trail, place);
    return false;
}

// The place that this level noted, or 0 unless the step is on its way back in.
static int return_to(Executor *executor) {
    GArray *trail = executor->trail;
    if (!trail)
        return 0;
    int place = g_array_index(trail, int, trail->len - 1);
    if (g_array_set_size(trail, trail->len - 1)->len == 0)
        g_clear_pointer(&executor->trail, g_array_unref);
    return place;
}

bool run_instructions(Instructions instructions, Executor *executor, Error *error) {
    for (int i = return_to(executor); i < instructions.count; i++)
        if (!run_instruction(instructions.at[i], executor, error))
            return leave_at(executor, i);
    return true;
}

bool fail_check(const Node *check, int64_t element, Error *error) {
    check_failure(check, element, error);
    error_add_origin(error, check->origin);
    return false;
}

// Waits for this worker's work so far, and reads what decides a loop or a case. Returns whether all
// of that work succeeded.
static bool read_decider(Executor *executor, const Address *decider, DType dtype, int64_t *choice,
                         Error *error) {
    int64_t bytes = 0;
    bool ok = executor->device->settle(executor, address_resolve(executor, decider),
                                       dtype_bytes(dtype), &bytes, error);
    *choice = scalar_load(dtype, &bytes).integer;
    return ok;
}

static bool run_agreement(Instruction *instruction G_GNUC_UNUSED, Executor *executor,
                          Error *error) {
    bool ok = executor->device->settle(executor, NULL, 0, NULL, error);
    return cluster_agree(executor->cluster, ok, NULL, error);
}

static Instruction *assemble_agreement(const Assembler *a) {
    Instruction *agreement = ARENA_NEW(a->arena, Instruction);
    agreement->run = run_agreement;
    if (a->program->workers > 1)
        agreement->label = label_create(a, NULL, (Event){EVENT_AGREEMENT, .name = "agreement"});
    return agreement;
}

typedef struct {
    Instruction instruction;
    const Node *node;
    Address first; // what decides
    Address again; // a loop body's first result
    Instructions *regions;
} Branching;

// In place of a loop's predicate.
enum {
    CANCELLED = -1,
    PAUSED = -2,
};

static bool decide_iteration(const Branching *loop, const Address *decider, Executor *executor,
                             int64_t *go, Error *error) {
    bool ok = read_decider(executor, decider, DTYPE_U8, go, error);
    if (*go && cluster_is_cancelled(executor->cluster))
        *go = CANCELLED;
    else if (*go && executor->wants_pause && executor->wants_pause(executor->pause_context))
        *go = PAUSED;
    if (!cluster_agree(executor->cluster, ok, go, error))
        return false;
    if (*go == PAUSED)
        executor->trail = g_array_new(false, false, sizeof(int));
    if (*go == CANCELLED) {
        error_set(error, ERROR_CANCELLED, "the step was cancelled");
        error_add_origin(error, loop->node->origin);
    }
    return *go >= 0;
}

static bool run_while(Instruction *instruction, Executor *executor, Error *error) {
    const Branching *loop = (const Branching *)instruction;
    int64_t go = return_to(executor);
    bool ok = go || decide_iteration(loop, &loop->first, executor, &go, error);
    while (ok && go)
        ok = run_instructions(loop->regions[0], executor, error) &&
             decide_iteration(loop, &loop->again, executor, &go, error);
    return ok || leave_at(executor, true);
}

static bool run_case(Instruction *instruction, Executor *executor, Error *error) {
    const Branching *choice = (const Branching *)instruction;
    bool is_decided = executor->trail != NULL;
    int branch = return_to(executor);
    if (!is_decided) {
        int64_t selector;
        bool ok = read_decider(executor, &choice->first, DTYPE_I32, &selector, error);
        if (!cluster_agree(executor->cluster, ok, &selector, error))
            return false;
        branch = chosen_branch(choice->node, selector);
    }
    return run_instructions(choice->regions[branch], executor, error) || leave_at(executor, branch);
}

typedef struct {
    Instruction start;
    Instruction finish;
    const Node *node;
    void *exchange;     // the device's
    Address *addresses; // of the operands and then the results
    void **buffers;
    Event *records;  // for the log, one for each operand
    int64_t started; // 0 if nothing was being logged then
} Collective;

static bool start_collective(Instruction *instruction, Executor *executor,
                             Error *error G_GNUC_UNUSED) {
    Collective *c = (Collective *)instruction;
    c->started = is_logging(executor->recorder) ? event_clock() : 0;
    int count = c->node->operands.count;
    for (int i = 0; i < 2 * count; i++)
        c->buffers[i] = address_resolve(executor, &c->addresses[i]);
    cluster_progress(executor->cluster, c->node->origin.name);
    executor->device->start_exchange(c->exchange, c->buffers, c->buffers + count);
    return true;
}

static bool finish_collective(Instruction *instruction, Executor *executor,
                              Error *error G_GNUC_UNUSED) {
    const Collective *c = (const Collective *)((char *)instruction - offsetof(Collective, finish));
    executor->device->finish_exchange(c->exchange);
    const Recorder *recorder = executor->recorder;
    for (int i = 0; c->started && is_logging(recorder) && i < c->node->operands.count; i++) {
        Event record = recorder_stamp(recorder, c->records[i], c->started);
        if (record.from == EVERY_RANK || record.to == EVERY_RANK || record.from == record.rank ||
            record.to == record.rank)
            journal_add(recorder->log, &record);
    }
    return true;
}

// One region, while its instructions are listed.
typedef struct {
    Assembler *assembler;
    Instructions *list;
    LIST(Collective *) started; // and not yet finished
    bool checked;               // a check may have failed since the last agreement
} Sequence;

static void append(Sequence *s, Instruction *instruction) {
    LIST_PUSH(s->assembler->arena, s->list, instruction);
}

static void finish_all(Sequence *s) {
    for (int c = 0; c < s->started.count; c++)
        append(s, &s->started.at[c]->finish);
    s->started.count = 0;
}

static bool reads_results(const Node *node, const Node *maker) {
    for (int i = 0; i < node->operands.count; i++)
        if (node->operands.at[i]->node == maker)
            return true;
    return false;
}

// Those that the node does not need go on meanwhile.
static void finish_for(Sequence *s, const Node *node) {
    int left = 0;
    for (int c = 0; c < s->started.count; c++) {
        Collective *collective = s->started.at[c];
        if (reads_results(node, collective->node))
            append(s, &collective->finish);
        else
            s->started.at[left++] = collective;
    }
    s->started.count = left;
}

static void release_exchange(void *exchange) {
    exchange_free(exchange);
}

Exchange *assemble_exchange(Assembler *a, const Transfer *transfers, int count, Error *error) {
    Exchange *exchange = exchange_create(a->executor->cluster, transfers, count, error);
    if (exchange)
        arena_adopt(a->arena, exchange, release_exchange);
    return exchange;
}

static Event record_of_transfer(const Assembler *a, const Node *node, int operand) {
    const char *name = value_origin(a->program, node->operands.at[operand]).name;
    return (Event){EVENT_COLLECTIVE,
                   .from = holder_of(node->operands.at[operand]->layout),
                   .to = holder_of(node->results.at[operand]->layout),
                   .bytes = type_bytes(operand_type(node, operand)),
                   .name = name,
                   .op = node->primitive->name};
}

// A trace shows the two halves, between which the worker computes.
static Label *label_collective(const Assembler *a, const Node *node, const char *half) {
    Event event = record_of_transfer(a, node, 0);
    event.op = arena_printf(a->arena, "%s %s", event.op, half);
    for (int i = 1; i < node->operands.count; i++)
        event.bytes += type_bytes(operand_type(node, i));
    return label_create(a, node, event);
}

static bool add_collective(Sequence *s, const Node *node, Error *error) {
    Assembler *a = s->assembler;
    int count = node->operands.count;
    Collective *c = ARENA_NEW(a->arena, Collective);
    *c = (Collective){{start_collective, label_collective(a, node, "start")},
                      {finish_collective, label_collective(a, node, "finish")},
                      node,
                      .addresses = ARENA_ARRAY(a->arena, Address, 2 * count),
                      .buffers = ARENA_ARRAY(a->arena, void *, 2 * count),
                      .records = ARENA_ARRAY(a->arena, Event, count)};
    Transfer *transfers = ARENA_ARRAY(a->arena, Transfer, count);
    for (int i = 0; i < count; i++) {
        transfers[i] = (Transfer){operand_type(node, i), node->operands.at[i]->layout,
                                  node->results.at[i]->layout};
        c->records[i] = record_of_transfer(a, node, i);
        c->addresses[i] = address_of(a, node->operands.at[i]);
        c->addresses[count + i] = address_of(a, node->results.at[i]);
    }
    c->exchange = a->executor->device->plan_exchange(a, transfers, count, error);
    if (!c->exchange)
        return false;
    append(s, &c->start);
    LIST_PUSH(a->arena, &s->started, c);
    return true;
}

static bool assemble_region(Assembler *a, const Region *region, Instructions *list, Error *error);

// Values that are a constant's bytes find them through the parameters and views that lead there.
static void pass_constants(Assembler *a, Values from, int skipped, Values to) {
    for (int i = 0; i < to.count; i++)
        a->constants[to.at[i]->id] = a->constants[from.at[skipped + i]->id];
}

static bool note_constants(Assembler *a, const Node *node, Error *error) {
    if (node->primitive == &prim_constant) {
        char *data = a->executor->device->place_constant(a, node->attributes->tensor, error);
        a->constants[node_result(node)->id] = data;
        return data != NULL;
    }
    if (node->primitive->class == CLASS_VIEW)
        pass_constants(a, node->operands, 0, node->results);
    if (node->primitive != &prim_stage)
        return true;
    const Region *region = node->regions.at[0];
    pass_constants(a, node->operands, 0, region->parameters);
    for (int n = 0; n < region->nodes.count; n++)
        if (!note_constants(a, region->nodes.at[n], error))
            return false;
    pass_constants(a, region->results, 0, node->results);
    return true;
}

static bool add_branching(Sequence *s, const Node *node, Error *error) {
    Assembler *a = s->assembler;
    bool loops = node->primitive == &prim_while;
    Branching *b = ARENA_NEW(a->arena, Branching);
    *b = (Branching){{loops ? run_while : run_case, label_create(a, node, (Event){EVENT_CONTROL})},
                     node,
                     address_of(a, node->operands.at[0]),
                     .regions = ARENA_ARRAY(a->arena, Instructions, node->regions.count)};
    for (int r = 0; r < node->regions.count; r++) {
        pass_constants(a, node->operands, 1, node->regions.at[r]->parameters);
        if (!assemble_region(a, node->regions.at[r], &b->regions[r], error))
            return false;
    }
    if (loops)
        b->again = address_of(a, node->regions.at[0]->results.at[0]);
    finish_all(s);
    append(s, &b->instruction);
    return true;
}

static bool writes_variable(const Node *node) {
    for (int i = 0; node->primitive->class != CLASS_VIEW && i < node->results.count; i++)
        if (node->results.at[i]->place.space == SPACE_INPUT)
            return true;
    return false;
}

static bool add_node(Sequence *s, const Node *node, Error *error) {
    const Primitive *primitive = node->primitive;
    if (!note_constants(s->assembler, node, error))
        return false;
    finish_for(s, node);
    if (s->checked && writes_variable(node)) {
        finish_all(s);
        append(s, assemble_agreement(s->assembler));
        s->checked = false;
    }
    s->checked |= node_contains(node, &prim_check);
    if (primitive->class == CLASS_VIEW || primitive == &prim_constant || primitive == &prim_keep ||
        primitive == &prim_unset || !pin_admits(node->split.pin, s->assembler->rank))
        return true;
    if (primitive->class == CLASS_COLLECTIVE)
        return add_collective(s, node, error);
    if (primitive == &prim_while || primitive == &prim_case)
        return add_branching(s, node, error);
    return s->assembler->executor->device->add_work(s->assembler, node, s->list, error);
}

static bool assemble_region(Assembler *a, const Region *region, Instructions *list, Error *error) {
    Sequence s = {a, list};
    for (int n = 0; n < region->nodes.count; n++) {
        cluster_progress(a->executor->cluster, NULL);
        if (!add_node(&s, region->nodes.at[n], error))
            return false;
    }
    finish_all(&s);
    return true;
}

bool assemble_program(Assembler *a, Instructions *instructions, Error *error) {
    if (!assemble_region(a, a->program->main, instructions, error))
        return false;
    LIST_PUSH(a->arena, instructions, assemble_agreement(a));
    return true;
}
