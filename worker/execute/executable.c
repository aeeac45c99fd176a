#include "worker/execute/executable.h"

#include "common/base/memory.h"
#include "worker/execute/instruction.h"
#include "worker/worker.h"

#include <stdlib.h>

enum {
    SPARE_BYTES = 4 << 20 // of working memory, which is not worth giving up
};

struct Executable {
    Executor *executor;
    Program *program;
    Arena *arena;
    Instructions instructions;
};

Executor *executor_create(Cluster *cluster, Pool *pool, Recorder *recorder) {
    Executor *executor = g_new(Executor, 1);
    *executor = (Executor){
        .cluster = cluster,
        .pool = pool,
        .recorder = recorder,
        .kernels = kernel_cache_create(),
        .threads = g_aligned_alloc0((gsize)pool_threads(pool), sizeof(Thread), _Alignof(Thread))};
    return executor;
}

void executor_free(Executor *executor) {
    if (!executor)
        return;
    for (int t = 0; t < pool_threads(executor->pool); t++) {
        free(executor->threads[t].blocks.data);
        free(executor->threads[t].scratch.data);
        free(executor->threads[t].pointers.data);
    }
    free(executor->memory.data);
    free(executor->partials.data);
    g_aligned_free(executor->threads);
    kernel_cache_free(executor->kernels);
    g_free(executor);
}

int executor_threads(const Executor *executor) {
    return pool_threads(executor->pool);
}

int executor_kernels(const Executor *executor) {
    return kernel_cache_count(executor->kernels);
}

int64_t executor_bytes(const Executor *executor, const Program *program) {
    const Program *plan = program ? program : &(const Program){0};
    const Thread *thread = executor->threads;
    return MAX(executor->memory.bytes, plan->private_bytes) + executor->partials.bytes +
           MAX(executor->window_bytes, plan->window_bytes) +
           (MAX(thread->blocks.bytes, plan->block_bytes) + thread->scratch.bytes) *
               pool_threads(executor->pool);
}

// Nothing in a workspace outlives a step, so it can move between steps.
static bool grow(Workspace *space, int64_t bytes, Error *error) {
    if (space->data && bytes <= space->bytes)
        return true;
    char *data = memory_allocate(MAX(bytes, 1), error);
    if (!data)
        return false;
    free(space->data);
    *space = (Workspace){data, bytes};
    return true;
}

void executor_shrink(Executor *executor, int64_t private_bytes) {
    Workspace smaller = {0};
    Error error; // the larger one still serves
    if (executor->memory.bytes - private_bytes > SPARE_BYTES &&
        grow(&smaller, private_bytes, &error)) {
        free(executor->memory.data);
        executor->memory = smaller;
    }
}

static bool reserve_memory(Executor *executor, const Assembler *a, Error *error) {
    const Program *program = a->program;
    for (int t = 0; t < pool_threads(executor->pool); t++) {
        Thread *thread = &executor->threads[t];
        if (!grow(&thread->blocks, program->block_bytes, error) ||
            !grow(&thread->scratch, a->scratch_bytes, error) ||
            !grow(&thread->pointers, a->pointer_bytes, error))
            return false;
    }
    if (program->window_bytes > executor->window_bytes) {
        if (!cluster_reserve_window(executor->cluster, program->window_bytes, error))
            return false;
        executor->window_bytes = program->window_bytes;
    }
    return grow(&executor->memory, program->private_bytes, error) &&
           grow(&executor->partials, a->partial_bytes, error);
}

Address address_of(const Assembler *assembler, const Value *value) {
    return (Address){value->place, assembler->constants[value->id]};
}

char *address_resolve(const Executor *executor, const Address *address, int thread) {
    int64_t offset = address->place.offset;
    switch (address->place.space) {
    case SPACE_PRIVATE:
        return executor->memory.data + offset;
    case SPACE_WINDOW:
        return (char *)cluster_window(executor->cluster) + offset;
    case SPACE_BLOCK:
        return executor->threads[thread].blocks.data + offset;
    case SPACE_INPUT:
        return executor->inputs[offset];
    case SPACE_OUTPUT:
        return executor->outputs[offset];
    default:
        return address->constant;
    }
}

static void note_progress(void *cluster) {
    cluster_progress(cluster, NULL);
}

Executable *executable_create(Executor *executor, Program *program, Error *error) {
    Executable *executable = g_new(Executable, 1);
    *executable = (Executable){executor, program, arena_create()};
    Assembler assembler = {executable->arena, executor, program, cluster_rank(executor->cluster),
                           ARENA_ARRAY(executable->arena, char *, program->value_count)};
    if (assemble_program(&assembler, &executable->instructions, error) &&
        reserve_memory(executor, &assembler, error) &&
        kernel_cache_compile(executor->kernels, executor->pool, note_progress, executor->cluster,
                             error))
        return executable;
    executable_free(executable);
    return NULL;
}

void executable_free(Executable *executable) {
    if (!executable)
        return;
    arena_free(executable->arena);
    program_free(executable->program);
    g_free(executable);
}

const Program *executable_program(const Executable *executable) {
    return executable->program;
}

bool executable_run(Executable *executable, void *const *inputs, void *const *outputs,
                    Error *error) {
    Executor *executor = executable->executor;
    executor->inputs = inputs;
    executor->outputs = outputs;
    bool flushed = flush_subnormals(true);
    bool ok = run_instructions(executable->instructions, executor, error);
    flush_subnormals(flushed);
    return ok;
}

static void request_kernels(Arena *arena, const Program *program, const Region *region,
                            KernelCache *kernels) {
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        for (int r = 0; node->primitive != &prim_fusion && r < node->regions.count; r++)
            request_kernels(arena, program, node->regions.at[r], kernels);
        Job *job = node->primitive == &prim_fusion ? job_create(arena, program, node, 0) : NULL;
        if (job && job->part_count > 0) {
            job->kernels = kernels;
            routine_fusion.prepare(arena, job, &(Prepared){0}, NULL);
        }
    }
}

bool workers_dump_kernels(const Program *program, const char *folder, Error *error) {
    KernelCache *kernels = kernel_cache_create();
    Arena *arena = arena_create();
    request_kernels(arena, program, program->main, kernels);
    bool ok = kernel_cache_dump(kernels, folder, error);
    arena_free(arena);
    kernel_cache_free(kernels);
    return ok;
}
