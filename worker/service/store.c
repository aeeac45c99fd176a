#include "worker/service/store.h"

#include "common/base/memory.h"
#include "common/ir/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_RETIRED_BYTES = 64 << 10, // the allocator itself reuses less
    MOST_RETIRED = 64,
};

struct Loan {
    gatomicrefcount holders; // the shard, and each borrower
    void *data;
    void *spare; // untouched until the shard moves there, which then cannot fail
};

static void free_loaded(void *object) {
    Loaded *loaded = object;
    executable_free(loaded->executable);
    g_free(loaded->updated_inputs);
    g_free(loaded->inputs);
    g_free(loaded->outputs);
    g_free(loaded);
}

Store *store_create(Cluster *cluster, Pool *pool, Recorder *recorder, const WorkerOptions *options,
                    Error *error) {
    Executor *executor = executor_create(options->device, cluster, pool, recorder, error);
    if (!executor)
        return NULL;
    Store *store = g_new(Store, 1);
    *store = (Store){
        .cluster = cluster,
        .recorder = recorder,
        .executor = executor,
        .memory_limit =
            options->memory_limit > 0 ? options->memory_limit : executor_memory_share(executor),
        .shards = g_hash_table_new(NULL, NULL),
        .programs = g_hash_table_new_full(NULL, NULL, NULL, free_loaded),
        .pauses = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)pause_free),
    };
    return store;
}

void store_free(Store *store) {
    if (!store)
        return;
    g_hash_table_destroy(store->pauses);
    g_hash_table_destroy(store->programs);
    GHashTableIter each;
    g_hash_table_iter_init(&each, store->shards);
    for (void *shard; g_hash_table_iter_next(&each, NULL, &shard);)
        shard_free(store, shard);
    g_hash_table_destroy(store->shards);
    store_release_retired(store);
    executor_free(store->executor);
    g_free(store);
}

StoreStatus store_status(const Store *store) {
    return (StoreStatus){
        .threads = executor_threads(store->executor),
        .memory_limit = store->memory_limit,
        .tensors = g_hash_table_size(store->shards),
        .tensor_bytes = store->tensor_bytes,
        .working_bytes =
            executor_bytes(store->executor, NULL) + cluster_buffer_bytes(store->cluster),
        .programs = g_hash_table_size(store->programs),
        .kernels = executor_kernels(store->executor),
    };
}

static char *format_bytes(int64_t bytes) {
    return g_format_size_full((guint64)bytes, G_FORMAT_SIZE_IEC_UNITS);
}

// Whether there is room for so many more bytes of tensors, and for `program` unless it is NULL.
static bool check_room(const Store *store, int64_t bytes, const Program *program, Error *error) {
    if (store->memory_limit == 0)
        return true;
    int64_t tensors = store->tensor_bytes + bytes;
    int64_t working =
        executor_bytes(store->executor, program) + cluster_buffer_bytes(store->cluster);
    if (tensors + working <= store->memory_limit)
        return true;
    g_autofree char *for_tensors = format_bytes(tensors);
    g_autofree char *for_work = format_bytes(working);
    g_autofree char *limit = format_bytes(store->memory_limit);
    return FAIL(error, ERROR_EXHAUSTED,
                "a worker would need %s for tensors and %s of working memory, but --memory-limit "
                "is %s; raise it, or use more workers",
                for_tensors, for_work, limit);
}

void store_release_retired(Store *store) {
    for (Shard *shard; (shard = g_queue_pop_head(&store->retired)); g_free(shard))
        executor_release(store->executor, shard->data);
}

static void *allocate(Store *store, int64_t bytes, Error *error) {
    for (GList *link = store->retired.head; link; link = link->next) {
        if (((Shard *)link->data)->bytes == bytes) {
            g_autofree Shard *shard = link->data;
            g_queue_delete_link(&store->retired, link);
            return shard->data;
        }
    }
    if (bytes >= LEAST_RETIRED_BYTES)
        store_release_retired(store);
    return executor_allocate(store->executor, bytes, error);
}

Shard *shard_create(Store *store, Type type, Layout layout, Error *error) {
    int64_t bytes = layout_bytes(type, layout, cluster_size(store->cluster));
    void *data = check_room(store, bytes, NULL, error) ? allocate(store, bytes, error) : NULL;
    if (!data) {
        error_add_context(error, "storing %s, %s", type_text(type).text, layout_text(layout).text);
        return NULL;
    }
    store->tensor_bytes += bytes;
    Shard *shard = g_new(Shard, 1);
    *shard = (Shard){type, layout, data, bytes};
    return shard;
}

static void release_loan(void *held) {
    Loan *loan = held;
    if (!g_atomic_ref_count_dec(&loan->holders))
        return;
    free(loan->data);
    free(loan->spare);
    g_free(loan);
}

const void *shard_lend(Shard *shard, Arena *arena, Error *error) {
    if (!shard->loan) {
        void *spare = memory_allocate(shard->bytes, error);
        if (!spare)
            return NULL;
        shard->loan = g_new(Loan, 1);
        *shard->loan = (Loan){.data = shard->data, .spare = spare};
        g_atomic_ref_count_init(&shard->loan->holders);
    }
    g_atomic_ref_count_inc(&shard->loan->holders);
    arena_adopt(arena, shard->loan, release_loan);
    return shard->data;
}

void shard_reclaim(Shard *shard) {
    Loan *loan = g_steal_pointer(&shard->loan);
    if (!loan)
        return;
    if (g_atomic_ref_count_compare(&loan->holders, 1))
        loan->data = NULL;
    else
        shard->data = memcpy(g_steal_pointer(&loan->spare), loan->data, (size_t)shard->bytes);
    release_loan(loan);
}

// A caller may hold on to a result until the next step has made its successor.
static bool may_be_made_again(const Store *store, const Shard *shard) {
    return shard->written_in_step > 0 && shard->written_in_step + 1 >= store->steps &&
           shard->bytes >= LEAST_RETIRED_BYTES && store->retired.length < MOST_RETIRED;
}

void shard_free(Store *store, Shard *shard) {
    if (!shard)
        return;
    store->tensor_bytes -= shard->bytes;
    if (!shard->loan && may_be_made_again(store, shard)) {
        g_queue_push_head(&store->retired, shard);
        return;
    }
    if (shard->loan)
        release_loan(shard->loan);
    else
        executor_release(store->executor, shard->data);
    g_free(shard);
}

void store_keep(Store *store, Handle handle, Shard *shard) {
    store_drop(store, handle);
    g_hash_table_insert(store->shards, GSIZE_TO_POINTER(handle), shard);
}

Mapping shard_map(const Store *store, const Shard *shard, Access access, Error *error) {
    if (!shard)
        return (Mapping){0};
    int rank = cluster_rank(store->cluster);
    int workers = cluster_size(store->cluster);
    void *mapped = executor_map(store->executor, shard->data, shard->bytes, access, error);
    return (Mapping){store->executor, shard, access,
                     layout_view(shard->type, shard->layout, rank, workers, mapped),
                     layout_box(shard->type.shape, shard->layout, rank, workers)};
}

void mapping_close(Mapping *mapping) {
    const Shard *shard = mapping->shard;
    if (shard)
        executor_unmap(mapping->executor, shard->data, mapping->view.data, shard->bytes,
                       mapping->access);
}

static bool check_program(const Store *store, const Program *program, Error *error) {
    int workers = cluster_size(store->cluster);
    if (program->workers != workers)
        return FAIL(error, ERROR_PRECONDITION, "it was compiled for %d workers, not %d",
                    program->workers, workers);
    return check_room(store, 0, program, error) &&
           cluster_reserve_window(store->cluster, program->window_bytes, error);
}

static Loaded *describe_executable(Executable *executable) {
    const Program *program = executable_program(executable);
    Loaded *loaded = g_new(Loaded, 1);
    *loaded = (Loaded){executable, g_new(int, program->outputs.count),
                       g_new(void *, program->inputs.count), g_new(void *, program->outputs.count)};
    for (int i = 0; i < program->outputs.count; i++)
        loaded->updated_inputs[i] = program_updated_input(program, i);
    return loaded;
}

bool store_load(Store *store, Handle handle, const char *program_text, Error *error) {
    store_release_retired(store);
    g_autoptr(Program) program = program_from_text(program_text, error);
    if (!program || !check_program(store, program, error))
        return FAIL_IN(error, "loading the program");
    Executable *executable = executable_create(store->executor, g_steal_pointer(&program), error);
    if (!executable)
        return false;
    // Only now is it known what the program's exchanges hold.
    if (!check_room(store, 0, NULL, error)) {
        executable_free(executable);
        return FAIL_IN(error, "loading the program");
    }
    g_hash_table_insert(store->programs, GSIZE_TO_POINTER(handle), describe_executable(executable));
    return true;
}

Pause *store_make_pause(Store *store, const Program *program, Error *error) {
    return check_room(store, pause_bytes(store->executor, program), NULL, error)
               ? pause_create(store->executor, program, error)
               : NULL;
}

Pause *store_find_pause(const Store *store, int64_t step) {
    return g_hash_table_lookup(store->pauses, GSIZE_TO_POINTER(step));
}

static void *look_up(GHashTable *table, const char *kind, Handle handle, Error *error) {
    void *found = g_hash_table_lookup(table, GSIZE_TO_POINTER(handle));
    if (!found)
        error_set(error, ERROR_NOT_FOUND, "the workers hold no %s %" PRIu64, kind, handle);
    return found;
}

Shard *store_shard(const Store *store, Handle handle, Error *error) {
    return look_up(store->shards, "tensor", handle, error);
}

Loaded *store_program(const Store *store, Handle handle, Error *error) {
    return look_up(store->programs, "program", handle, error);
}

static void shrink_working_memory(Store *store) {
    store_release_retired(store);
    int64_t needed = 0;
    GHashTableIter each;
    g_hash_table_iter_init(&each, store->programs);
    for (void *loaded; g_hash_table_iter_next(&each, NULL, &loaded);)
        needed = MAX(needed, executable_program(((Loaded *)loaded)->executable)->private_bytes);
    executor_shrink(store->executor, needed);
}

void store_drop(Store *store, Handle handle) {
    void *shard = NULL;
    g_hash_table_steal_extended(store->shards, GSIZE_TO_POINTER(handle), NULL, &shard);
    shard_free(store, shard);
    if (g_hash_table_remove(store->programs, GSIZE_TO_POINTER(handle)))
        shrink_working_memory(store);
}
