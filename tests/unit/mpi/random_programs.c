// Runs random programs on the workers, alone or under mpirun. SHOAL_SEEDS=FIRST:COUNT chooses them.
//
//   random_programs THREADS POLICY        compares with plain evaluation
//   random_programs THREADS POLICY FILE   runs reproducibly on inexact data, and writes a
//                                         digest of each output to FILE
//
// POLICY is auto or always, as for --split, or random, which draws meshes, cuts and stages.
// With SHOAL_PIN set, it pins nodes to workers at random. With SHOAL_CUDA set, it runs on GPUs.
#include "master/compile.h"
#include "tests/unit/support/random/random_program.h"
#include "worker/worker.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    USUAL_SEEDS = 100,
    STEPS = 3, // the second finds what the first left in memory, and a GPU replays the third
};

typedef struct {
    Workers *workers;
    Target target;
} Cluster;

// The arrays have a handle for each port, or 0.
static bool run_step(Workers *workers, const Program *program, Handle loaded,
                     const Bindings *bindings, Handle *inputs, Handle *outputs, Error *error) {
    for (int i = 0; i < program->inputs.count; i++)
        if (!workers_put(workers, bound_tensor(bindings, &program->inputs.at[i]),
                         program->main->parameters.at[i]->layout, &inputs[i], error))
            return false;
    for (int i = 0; i < program->outputs.count; i++) {
        int updated = program_updated_input(program, i);
        outputs[i] = updated >= 0 ? inputs[updated] : 0;
    }
    return workers_run(workers, loaded, inputs, outputs, error);
}

// No step may change an input other than a variable that it updates.
static bool inputs_are_intact(Workers *workers, const Program *program, const Bindings *bindings,
                              const Handle *inputs, Arena *arena, Error *error) {
    for (int i = 0; i < program->inputs.count; i++) {
        const Port *port = &program->inputs.at[i];
        if (port->kind == PORT_VARIABLE)
            continue;
        const Tensor *before = bound_tensor(bindings, port);
        const Tensor *after = workers_get(workers, inputs[i], before->type.shape, arena, error);
        if (!after)
            return false;
        if (!tensor_equal(before, after))
            return FAIL(error, ERROR_INTERNAL, "the step changed input '%s'", port->name);
    }
    return true;
}

static bool fetch_step(Workers *workers, const Program *program, Handle loaded,
                       const Bindings *bindings, Arena *arena, Tensors *results, Error *error) {
    Handle *inputs = ARENA_ARRAY(arena, Handle, program->inputs.count);
    Handle *outputs = ARENA_ARRAY(arena, Handle, program->outputs.count);
    bool ran = run_step(workers, program, loaded, bindings, inputs, outputs, error);
    bool ok = ran && inputs_are_intact(workers, program, bindings, inputs, arena, error);
    *results = (Tensors){0};
    for (int i = 0; ran && i < program->outputs.count; i++) {
        Dims shape = program->main->results.at[i]->type.shape;
        const Tensor *result = ok ? workers_get(workers, outputs[i], shape, arena, error) : NULL;
        ok = result != NULL;
        LIST_PUSH(arena, results, result);
        if (program_updated_input(program, i) < 0)
            workers_drop(workers, outputs[i]);
    }
    for (int i = 0; i < program->inputs.count && inputs[i]; i++)
        workers_drop(workers, inputs[i]);
    return ok;
}

static bool run_on_workers(void *context, Program *program, const Bindings *inputs, Arena *arena,
                           Tensors *outputs, Error *error) {
    const Cluster *cluster = context;
    Handle loaded;
    if (g_getenv("SHOAL_PIN"))
        pin_at_random(program, cluster->target.workers);
    if (!compile_program(program, &cluster->target, NULL, error) ||
        !workers_load(cluster->workers, program, &loaded, error))
        return false;
    bool ok = true;
    for (int step = 0; ok && step < STEPS; step++) {
        Tensors earlier = step > 0 ? *outputs : (Tensors){0};
        ok = fetch_step(cluster->workers, program, loaded, inputs, arena, outputs, error);
        for (int i = 0; ok && i < earlier.count; i++)
            ok = tensors_agree(outputs->at[i], earlier.at[i], 0, error) ||
                 FAIL_IN(error, "output %d differs between steps", i);
    }
    workers_drop(cluster->workers, loaded);
    return ok;
}

static bool write_digests(Cluster *cluster, uint32_t seed, FILE *file) {
    RandomProgram random = random_program((Recipe){seed, .inexact = true});
    g_autoptr(Program) program = random.program;
    Tensors outputs;
    Error error;
    if (!run_on_workers(cluster, program, &random.inputs, program->arena, &outputs, &error)) {
        fprintf(stderr, "seed %u: %s\n", seed, error.message);
        return false;
    }
    for (int i = 0; i < outputs.count; i++)
        fprintf(file, "seed %u, %s: %016" PRIx64 "\n", seed, program->outputs.at[i].name,
                tensor_digest(outputs.at[i]));
    return true;
}

static int count_failures(Cluster *cluster, FILE *digests) {
    Range seeds = seed_range(USUAL_SEEDS);
    int failures = digests ? 0 : count_disagreements(seeds, run_on_workers, cluster);
    for (int64_t seed = seeds.start; digests && seed < seeds.end; seed++)
        failures += !write_digests(cluster, (uint32_t)seed, digests);
    printf("%d of %" PRId64 " programs failed\n", failures, seeds.end - seeds.start);
    return failures;
}

static DeviceKind chosen_device(void) {
    return g_getenv("SHOAL_CUDA") ? DEVICE_CUDA : DEVICE_CPU;
}

static bool lead(Workers *workers, const char *policy, const char *digest_path) {
    FILE *digests = digest_path ? fopen(digest_path, "w") : NULL;
    if (digest_path && !digests) {
        perror(digest_path);
        return false;
    }
    ClusterShape shape = workers_shape(workers);
    bool is_random = strcmp(policy, "random") == 0;
    Cluster cluster = {workers,
                       {.workers = shape.workers,
                        .threads = shape.threads,
                        .window_bytes = shape.window_bytes,
                        .choose = is_random ? split_at_random : NULL,
                        .distort = is_random ? price_at_random : NULL,
                        .split = strcmp(policy, "always") == 0 ? SPLIT_ALWAYS : SPLIT_AUTO,
                        .reproducible = digests != NULL,
                        .device = chosen_device()}};
    int failures = count_failures(&cluster, digests);
    return (!digests || fclose(digests) == 0) && failures == 0;
}

int main(int count, char **arguments) {
    if (count < 3 || count > 4) {
        fprintf(stderr, "usage: random_programs THREADS auto|always|random [FILE]\n");
        return 2;
    }
    const char *hosts = g_getenv("TEST_RANKS_PER_HOST");
    WorkerOptions options = {.threads = (int)g_ascii_strtoll(arguments[1], NULL, 10),
                             .timeout_seconds = 60,
                             .device = chosen_device(),
                             .ranks_per_host = hosts ? (int)g_ascii_strtoll(hosts, NULL, 10) : 0};
    Error error;
    Workers *workers = workers_start(&options, &error);
    if (!workers) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    bool ok = true;
    if (workers_is_master(workers))
        ok = lead(workers, arguments[2], arguments[3]);
    else
        workers_serve(workers);
    workers_stop(workers);
    return !ok;
}
