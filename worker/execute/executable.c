#include "worker/execute/executable.h"

#include "worker/execute/device.h"
#include "worker/worker.h"

enum {
    SPARE_BYTES = 4 << 20 // of working memory, which is not worth giving up
};

struct Executable {
    Executor *executor;
    Program *program;
    Arena *arena;
    Instructions instructions;
};

static const Device *const devices[DEVICE_KIND_COUNT] = {
    [DEVICE_CPU] = &device_cpu, [DEVICE_CUDA] = &device_cuda};

Executor *executor_create(DeviceKind device, Cluster *cluster, Pool *pool, Recorder *recorder,
                          Error *error) {
    return devices[device]->open(&(Executor){devices[device], cluster, pool, recorder}, error);
}

void executor_free(Executor *executor) {
    if (!executor)
        return;
    executor_release(executor, executor->memory.data);
    kernel_cache_free(executor->kernels);
    executor->device->close(executor);
}

int executor_threads(const Executor *executor) {
    return pool_threads(executor->pool);
}

int executor_kernels(const Executor *executor) {
    return kernel_cache_count(executor->kernels);
}

int64_t executor_memory_share(const Executor *executor) {
    return executor->memory_share;
}

void *executor_allocate(Executor *executor, int64_t bytes, Error *error) {
    return executor->device->allocate(executor, bytes, error);
}

void executor_release(Executor *executor, void *data) {
    if (data)
        executor->device->release(executor, data);
}

bool executor_has_own_memory(const Executor *executor) {
    return executor->device->map != NULL;
}

void executor_trim(Executor *executor) {
    if (executor_has_own_memory(executor))
        executor->device->trim(executor);
}

void *executor_map(Executor *executor, void *data, int64_t bytes, Access access, Error *error) {
    if (!executor_has_own_memory(executor))
        return data;
    return executor->device->map(executor, data, bytes, access, error);
}

void executor_unmap(Executor *executor, void *data, void *mapped, int64_t bytes, Access access) {
    if (mapped && executor_has_own_memory(executor))
        executor->device->unmap(executor, data, mapped, bytes, access);
}

int64_t executor_bytes(const Executor *executor, const Program *program) {
    const Program *plan = program ? program : &(const Program){0};
    return MAX(executor->memory.bytes, plan->private_bytes) + executor->paused_bytes +
           MAX(executor->window_bytes, plan->window_bytes) +
           executor->device->scratch_bytes(executor, plan);
}

bool workspace_grow(Executor *executor, Workspace *space, int64_t bytes, Error *error) {
    if (space->data && bytes <= space->bytes)
        return true;
    char *data = executor_allocate(executor, MAX(bytes, 1), error);
    if (!data)
        return false;
    executor_release(executor, space->data);
    *space = (Workspace){data, bytes};
    return true;
}

void executor_shrink(Executor *executor, int64_t private_bytes) {
    Workspace smaller = {0};
    Error error; // the larger one still serves
    if (executor->memory.bytes - private_bytes > SPARE_BYTES &&
        workspace_grow(executor, &smaller, private_bytes, &error)) {
        executor_release(executor, executor->memory.data);
        executor->memory = smaller;
    }
}

static bool reserve_memory(Executor *executor, const Program *program, Error *error) {
    if (program->window_bytes > executor->window_bytes) {
        if (!cluster_reserve_window(executor->cluster, program->window_bytes, error))
            return false;
        executor->window_bytes = program->window_bytes;
    }
    return workspace_grow(executor, &executor->memory, program->private_bytes, error);
}

Address address_of(const Assembler *assembler, const Value *value) {
    return (Address){value->place, assembler->constants[value->id]};
}

char *address_resolve(const Executor *executor, const Address *address) {
    int64_t offset = address->place.offset;
    switch (address->place.space) {
    case SPACE_PRIVATE:
        return executor->memory.data + offset;
    case SPACE_WINDOW:
        return (char *)cluster_window(executor->cluster) + offset;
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
        reserve_memory(executor, program, error) &&
        executor->device->reserve_scratch(&assembler, error) &&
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
    bool ok = run_instructions(executable->instructions, executor, error) || executor->trail;
    flush_subnormals(flushed);
    return ok;
}

static void request_kernels(const Device *device, Arena *arena, const Program *program,
                            const Region *region, KernelCache *kernels) {
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        for (int r = 0; node->primitive != &prim_fusion && r < node->regions.count; r++)
            request_kernels(device, arena, program, node->regions.at[r], kernels);
        Job *job = routine_find(node->primitive) ? job_create(arena, program, node, 0) : NULL;
        if (job && job->part_count > 0) {
            job->kernels = kernels;
            job->region = region;
            device->request_kernels(arena, job);
        }
    }
}

bool workers_dump_kernels(const Program *program, DeviceKind device, const char *folder,
                          Error *error) {
    KernelCache *kernels = devices[device]->create_offline_cache();
    Arena *arena = arena_create();
    request_kernels(devices[device], arena, program, program->main, kernels);
    bool ok = kernel_cache_dump(kernels, folder, error);
    arena_free(arena);
    kernel_cache_free(kernels);
    return ok;
}
