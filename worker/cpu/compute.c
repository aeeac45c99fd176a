// Runs a stage, or a single node, on the pool. A cell is one task: a few blocks in a row, each
// taken through all of the nodes. Results that are partial over blocks have a buffer for each cell,
// and those are combined in a fixed tree, so no bit depends on which thread took which cell.
#include "common/base/memory.h"
#include "common/base/numbers.h"
#include "worker/cpu/device.h"

enum {
    COMBINED_CHUNK_ELEMENTS = 16 * 1024
};

typedef struct {
    Address address;
    int64_t shift; // bytes from the element with index 0 to the buffer's start
    int64_t step_shifts[MOST_BLOCK_CUTS]; // and further for each step, if it holds one block
    int64_t in_cell; // for a partial result, its offset in a cell's buffer; else -1
} Argument;

// A result that must hold its combiner's identity before the node runs.
typedef struct {
    const Argument *argument;
    Combination combination;
    int64_t count;
} Accumulated;

typedef LIST(Accumulated) AccumulatedList;

typedef struct {
    const Routine *routine;
    const Job *job;
    Prepared prepared;
    Argument *arguments;
    int argument_count;
    AccumulatedList reset_each_part;
    Label *label;
} Task;

typedef struct {
    Instruction instruction;
    Cpu *cpu;
    LIST(Task) tasks;
    AccumulatedList reset_once;
    AccumulatedList partials;
    int64_t parts;
    int64_t parts_per_cell;
    int64_t cells;
    int64_t cell_bytes;
    int64_t *busy; // while a stage is traced: nanoseconds, by thread and task
} Compute;

// Cell 0 accumulates in the result itself.
static char *buffer_start(const Compute *c, const Argument *argument, int64_t cell, int thread) {
    if (argument->in_cell >= 0 && cell > 0)
        return c->cpu->partials.data + (cell - 1) * c->cell_bytes + argument->in_cell;
    if (argument->address.place.space == SPACE_BLOCK)
        return c->cpu->threads[thread].blocks.data + argument->address.place.offset;
    return address_resolve(&c->cpu->executor, &argument->address);
}

static void reset_all(const Compute *c, const AccumulatedList *list, int64_t cell, int thread) {
    for (int i = 0; i < list->count; i++)
        combination_reset(&list->at[i].combination,
                          buffer_start(c, list->at[i].argument, cell, thread), list->at[i].count);
}

static char **resolve_arguments(const Compute *c, const Task *task, const int64_t *steps,
                                int64_t cell, int thread) {
    char **buffers = (char **)c->cpu->threads[thread].pointers.data;
    for (int i = 0; i < task->argument_count; i++) {
        const Argument *argument = &task->arguments[i];
        uintptr_t start = (uintptr_t)buffer_start(c, argument, cell, thread);
        int64_t shift = argument->shift;
        for (int n = 0; n < task->job->cut_count; n++)
            shift += steps[n] * argument->step_shifts[n];
        buffers[i] = (char *)(start - (uintptr_t)shift);
    }
    return buffers;
}

static void run_part(const Compute *c, const Task *task, int64_t part, int64_t cell, int thread) {
    Thread *own = &c->cpu->threads[thread];
    reset_all(c, &task->reset_each_part, cell, thread);
    if (part >= task->job->part_count)
        return;
    Box ranges;
    int64_t steps[MOST_BLOCK_CUTS];
    job_part(task->job, part, &ranges, steps);
    Fault fault = {0};
    Call call = {resolve_arguments(c, task, steps, cell, thread), &ranges, own->scratch.data,
                 &fault};
    task->routine->run(task->prepared.state, &call);
    if (fault.check && !own->failed_check) {
        own->failed_check = task->prepared.checks.at[fault.check - 1];
        own->failed_element = fault.element;
    }
}

// Threads' rows of `busy` are at least a cache line apart.
static int64_t *busy_row(const Compute *c, int thread) {
    return c->busy + (int64_t)thread * (c->tasks.count + MEMORY_ALIGNMENT / (int)sizeof *c->busy);
}

static void run_timed_block(const Compute *c, int64_t part, int64_t cell, int thread) {
    int64_t start = event_clock();
    for (int t = 0; t < c->tasks.count; t++) {
        run_part(c, &c->tasks.at[t], part, cell, thread);
        int64_t end = event_clock();
        busy_row(c, thread)[t] += end - start;
        start = end;
    }
}

static void run_cell(void *context, int64_t cell, int thread) {
    const Compute *c = context;
    reset_all(c, &c->partials, cell, thread);
    int64_t end = MIN(c->parts, (cell + 1) * c->parts_per_cell);
    for (int64_t part = cell * c->parts_per_cell; part < end; part++) {
        if (thread == 0)
            cluster_progress(c->cpu->executor.cluster, c->tasks.at[0].job->node->origin.name);
        if (c->busy)
            run_timed_block(c, part, cell, thread);
        for (int t = 0; !c->busy && t < c->tasks.count; t++)
            run_part(c, &c->tasks.at[t], part, cell, thread);
    }
}

typedef struct {
    const Compute *compute;
    const Accumulated *partial;
    int64_t chunk; // in elements
} Combining;

static void combine_cells(void *context, int64_t task, int thread) {
    const Combining *work = context;
    const Compute *c = work->compute;
    const Accumulated *partial = work->partial;
    int64_t first = task * work->chunk;
    int64_t offset = first * dtype_bytes(partial->combination.dtype);
    for (int64_t gap = 1; gap < c->cells; gap *= 2)
        for (int64_t cell = 0; cell + gap < c->cells; cell += 2 * gap)
            combination_apply(&partial->combination,
                              buffer_start(c, partial->argument, cell, thread) + offset,
                              buffer_start(c, partial->argument, cell + gap, thread) + offset,
                              MIN(work->chunk, partial->count - first));
}

static bool run_compute(Instruction *instruction, Executor *executor, Error *error G_GNUC_UNUSED) {
    Compute *c = (Compute *)instruction;
    reset_all(c, &c->reset_once, 0, 0);
    if (c->cells == 1) {
        run_cell(c, 0, 0);
        return true;
    }
    pool_run(executor->pool, c->cells, run_cell, c);
    for (int i = 0; i < c->partials.count; i++) {
        const Accumulated *partial = &c->partials.at[i];
        Combining work = {c, partial,
                          round_up(COMBINED_CHUNK_ELEMENTS, partial->combination.group)};
        pool_run(executor->pool, divide_up(partial->count, work.chunk), combine_cells, &work);
    }
    return true;
}

// A trace shows the nodes of a stage one after another, each for its share of the threads' time.
static bool run_stage(Instruction *instruction, Executor *executor, Error *error) {
    const Recorder *recorder = executor->recorder;
    if (!recorder->tracing)
        return run_compute(instruction, executor, error);
    Compute *c = (Compute *)instruction;
    int threads = pool_threads(executor->pool);
    c->busy =
        g_malloc0_n((gsize)threads, (gsize)c->tasks.count * sizeof *c->busy + MEMORY_ALIGNMENT);
    int64_t start = event_clock();
    bool ok = run_compute(instruction, executor, error);
    for (int t = 0; t < c->tasks.count; t++) {
        Event event = recorder_stamp(recorder, label_event(c->tasks.at[t].label), start);
        for (int thread = 0; thread < threads; thread++)
            event.busy += busy_row(c, thread)[t];
        event.duration = event.busy / MIN(threads, c->cells);
        start += event.duration;
        journal_add(recorder->trace, &event);
    }
    g_clear_pointer(&c->busy, g_free);
    return ok;
}

static Argument argument_for(const Assembler *a, const Job *job, int buffer) {
    const Value *value = job_buffer(job, buffer);
    const Dims *strides = &job->strides[buffer];
    int bytes = dtype_bytes(value->type.dtype);
    Argument argument = {address_of(a, value), job->shifts[buffer], .in_cell = -1};
    for (int n = 0; value->place.space == SPACE_BLOCK && n < job->cut_count; n++) {
        Cut blocks = block_cut(a->arena, value, n);
        argument.step_shifts[n] = blocks.granule * strides->at[blocks.label] * bytes;
    }
    return argument;
}

static void plan_reset(const Assembler *a, Compute *c, Task *task, int result) {
    const Job *job = task->job;
    const Node *node = job->node;
    const Value *value = node->results.at[result];
    Combiner combiner = job->rule->combiners[result];
    if (combiner == COMBINE_NONE || node_contains(node, &prim_scatter))
        return;
    bool by_block = value->place.space == SPACE_BLOCK;
    Argument *argument = &task->arguments[node->operands.count + result];
    Accumulated accumulated = {
        argument, combination_of(combiner, value->type),
        dims_product(value_storage(a->arena, value, by_block, a->program->workers))};
    if (job->combining && node->sheets.count > 0) { // a sheet's part of it has one cell
        c->parts_per_cell = MAX(job->blocks[0].count, 1);
        LIST_PUSH(a->arena, &c->reset_once, accumulated);
    } else if (job->combining) {
        argument->in_cell = c->cell_bytes;
        c->cell_bytes +=
            round_up(accumulated.count * dtype_bytes(value->type.dtype), MEMORY_ALIGNMENT);
        LIST_PUSH(a->arena, &c->partials, accumulated);
    } else if (job_starts_from_identity(job, result)) {
        AccumulatedList *list = by_block ? &task->reset_each_part : &c->reset_once;
        LIST_PUSH(a->arena, list, accumulated);
    }
}

static bool add_task(Assembler *a, Compute *c, const Region *stage, const Node *node,
                     Error *error) {
    Job *job = job_create(a->arena, a->program, node, a->rank);
    job->kernels = a->executor->kernels;
    job->region = stage;
    Task task = {routine_find(node->primitive), job,
                 .argument_count = node->operands.count + node->results.count};
    if (!task.routine)
        return FAIL(error, ERROR_INTERNAL, "%s was not compiled", node->primitive->name);
    EventKind kind = node->primitive == &prim_fusion ? EVENT_KERNEL : EVENT_LIBRARY;
    task.label = label_create(a, node, (Event){kind});
    task.arguments = ARENA_ARRAY(a->arena, Argument, task.argument_count);
    for (int i = 0; i < task.argument_count; i++)
        task.arguments[i] = argument_for(a, job, i);
    for (int i = 0; i < node->results.count; i++)
        plan_reset(a, c, &task, i);
    if (job->part_count > 0 && !task.routine->prepare(a->arena, job, &task.prepared, error)) {
        error_add_origin(error, node->origin);
        return false;
    }
    c->parts = MAX(c->parts, job->part_count);
    a->scratch_bytes = MAX(a->scratch_bytes, task.prepared.scratch_bytes);
    a->pointer_bytes = MAX(a->pointer_bytes, task.argument_count * (int64_t)sizeof(char *));
    LIST_PUSH(a->arena, &c->tasks, task);
    return true;
}

Instruction *assemble_compute(Assembler *a, const Node *node, Error *error) {
    Compute *c = ARENA_NEW(a->arena, Compute);
    *c = (Compute){{run_compute}, cpu_of(a->executor), .parts_per_cell = 1};
    const Region *stage = node->primitive == &prim_stage ? node->regions.at[0] : NULL;
    Nodes nodes = stage ? stage->nodes : (Nodes){(Node **)&node, 1};
    if (stage)
        c->parts_per_cell = MAX(node->attributes->count, 1);
    for (int n = 0; n < nodes.count; n++) {
        const Node *member = nodes.at[n];
        bool runs =
            member->primitive->class != CLASS_VIEW && pin_admits(member->split.pin, a->rank);
        if (runs && !add_task(a, c, stage, member, error))
            return NULL;
    }
    if (c->tasks.count == 1)
        c->instruction.label = c->tasks.at[0].label;
    else if (c->tasks.count > 1)
        c->instruction = (Instruction){run_stage, label_create(a, node, (Event){EVENT_STAGE})};
    c->cells = MAX(divide_up(c->parts, c->parts_per_cell), 1);
    a->partial_bytes = MAX(a->partial_bytes, (c->cells - 1) * c->cell_bytes);
    return &c->instruction;
}
