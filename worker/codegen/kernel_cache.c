#include "worker/codegen/kernel_cache.h"

#include "worker/codegen/object_files.h"

#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    KernelCache *cache;
    XXH128_hash_t key;
    char name[sizeof "kernel_" + 32];
    int users;
    KernelFunction function;
    LLVMOrcResourceTrackerRef code;

    // Until it is compiled.
    const Kernel *kernel;
    Nest nest;
    GBytes *object;
} Entry;

struct KernelCache {
    GHashTable *entries; // by name
    GPtrArray *waiting;
    LLVMOrcLLJITRef jit;
    uint64_t seed; // stands for this build and this processor
};

KernelCache *kernel_cache_create(void) {
    KernelCache *cache = g_new0(KernelCache, 1);
    cache->entries = g_hash_table_new(g_str_hash, g_str_equal);
    cache->waiting = g_ptr_array_new();
    struct stat self = {0};
    stat("/proc/self/exe", &self);
    g_autofree char *identity =
        g_strdup_printf("%s %ld %ld.%ld %s %s", SHOAL_VERSION, self.st_size, self.st_mtim.tv_sec,
                        self.st_mtim.tv_nsec, host_machine()->processor, host_machine()->features);
    cache->seed = XXH3_64bits(identity, strlen(identity));
    return cache;
}

int kernel_cache_count(const KernelCache *cache) {
    return (int)g_hash_table_size(cache->entries);
}

void kernel_cache_free(KernelCache *cache) {
    if (cache->jit)
        LLVMConsumeError(LLVMOrcDisposeLLJIT(cache->jit));
    g_hash_table_unref(cache->entries);
    g_ptr_array_unref(cache->waiting);
    g_free(cache);
}

static void describe(GArray *words, const int64_t *values, size_t count) {
    g_array_append_vals(words, values, (guint)count);
}

#define DESCRIBE(words, ...)                                                                       \
    describe((words), (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

static int64_t id_of(const Term *term) {
    return term ? term->id : -1;
}

static void describe_affine(GArray *words, const Affine *affine) {
    DESCRIBE(words, affine->constant, id_of(affine->dynamic));
    describe(words, affine->steps, MAX_RANK);
}

// A bounded loop's extent is not in the code, so one kernel serves every size of it.
static XXH128_hash_t key_of(const KernelCache *cache, const Kernel *k, const Nest *nest) {
    g_autoptr(GArray) words = g_array_new(false, false, sizeof(int64_t));
    g_array_append_vals(words, nest, sizeof *nest / sizeof(int64_t));
    DESCRIBE(words, k->accumulating, k->bounded, k->running, k->buffer_count, k->terms.count,
             k->extents.rank);
    for (int loop = 0; loop < k->extents.rank; loop++)
        DESCRIBE(words, has_loop(k->bounded, loop) ? -1 : k->extents.at[loop]);
    for (int t = 0; t < k->terms.count; t++) {
        const Term *term = k->terms.at[t];
        const char *name = term->primitive ? term->primitive->name : "";
        DESCRIBE(words, term->kind, term->dtype, term->constant.integer, term->buffer,
                 term->combiner, (int64_t)XXH3_64bits(name, strlen(name)), id_of(term->guard),
                 id_of(term->operands[0]), id_of(term->operands[1]), id_of(term->operands[2]));
        describe_affine(words, &term->affine);
    }
    for (int s = 0; s < k->stores.count; s++) {
        const Store *store = &k->stores.at[s];
        DESCRIBE(words, id_of(store->value), store->buffer, id_of(store->guard), store->combiner);
        describe_affine(words, &store->address);
    }
    return XXH3_128bits_withSeed(words->data, words->len * sizeof(int64_t), cache->seed);
}

static void release_entry(void *pointer) {
    Entry *entry = pointer;
    if (--entry->users > 0)
        return;
    g_hash_table_remove(entry->cache->entries, entry->name);
    g_ptr_array_remove(entry->cache->waiting, entry);
    if (entry->code) {
        LLVMConsumeError(LLVMOrcResourceTrackerRemove(entry->code));
        LLVMOrcReleaseResourceTracker(entry->code);
    }
    g_bytes_unref(entry->object);
    g_free(entry);
}

const KernelFunction *kernel_cache_request(KernelCache *cache, Arena *arena, const Kernel *kernel,
                                           const Nest *nest) {
    Entry wanted = {cache, key_of(cache, kernel, nest), .kernel = kernel, .nest = *nest};
    snprintf(wanted.name, sizeof wanted.name, "kernel_%016lx%016lx", wanted.key.high64,
             wanted.key.low64);
    Entry *entry = g_hash_table_lookup(cache->entries, wanted.name);
    if (!entry) {
        entry = g_memdup2(&wanted, sizeof wanted);
        g_hash_table_insert(cache->entries, entry->name, entry);
        g_ptr_array_add(cache->waiting, entry);
    }
    entry->users++;
    arena_adopt(arena, entry, release_entry);
    return &entry->function;
}

static GBytes *compile_entry(const Entry *entry, LLVMTargetMachineRef compiler, Error *error) {
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiscardValueNames(context, true);
    LLVMModuleRef module = emit_kernel(context, entry->kernel, &entry->nest, entry->name);
    char *triple = LLVMGetTargetMachineTriple(compiler);
    LLVMSetTarget(module, triple);
    char *message = NULL;
    LLVMMemoryBufferRef buffer;
    GBytes *object = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(compiler, module, LLVMObjectFile, &message, &buffer)) {
        error_set(error, ERROR_INTERNAL, "cannot compile a kernel: %s", message);
    } else {
        object = g_bytes_new(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
        LLVMDisposeMemoryBuffer(buffer);
        object_file_write(entry->key, object);
    }
    LLVMDisposeMessage(message);
    LLVMDisposeMessage(triple);
    LLVMContextDispose(context);
    return object;
}

typedef struct {
    LLVMTargetMachineRef compiler;
    Error error;
} Compiling;

typedef struct {
    KernelCache *cache;
    Compiling *threads;
    void (*progress)(void *context);
    void *context;
} Batch;

static void obtain_object(void *context, int64_t task, int thread) {
    const Batch *batch = context;
    Entry *entry = batch->cache->waiting->pdata[task];
    Compiling *own = &batch->threads[thread];
    bool flushed = flush_subnormals(false);
    entry->object = object_file_read(entry->key);
    if (!entry->object && !own->compiler)
        own->compiler = machine_create_compiler(host_machine(), &own->error);
    if (!entry->object && own->compiler)
        entry->object = compile_entry(entry, own->compiler, &own->error);
    flush_subnormals(flushed);
    batch->progress(batch->context);
}

static bool linked(LLVMErrorRef failure, Error *error) {
    if (!failure)
        return true;
    char *message = LLVMGetErrorMessage(failure);
    error_set(error, ERROR_INTERNAL, "cannot load a kernel: %s", message);
    LLVMDisposeErrorMessage(message);
    return false;
}

static bool load_entry(KernelCache *cache, Entry *entry, Error *error) {
    if (!cache->jit && !linked(LLVMOrcCreateLLJIT(&cache->jit, NULL), error))
        return false;
    g_autoptr(GBytes) object = g_steal_pointer(&entry->object);
    LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
        g_bytes_get_data(object, NULL), g_bytes_get_size(object), entry->name);
    entry->code = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(cache->jit));
    LLVMOrcExecutorAddress address;
    if (!linked(LLVMOrcLLJITAddObjectFileWithRT(cache->jit, entry->code, buffer), error) ||
        !linked(LLVMOrcLLJITLookup(cache->jit, &address, entry->name), error))
        return false;
    entry->function = (KernelFunction)address;
    return true;
}

bool kernel_cache_compile(KernelCache *cache, Pool *pool, void (*progress)(void *context),
                          void *context, Error *error) {
    g_autofree Compiling *threads = g_new0(Compiling, pool_threads(pool));
    pool_run(pool, cache->waiting->len, obtain_object, &(Batch){cache, threads, progress, context});
    bool ok = true;
    for (int thread = 0; thread < pool_threads(pool); thread++) {
        if (threads[thread].compiler)
            LLVMDisposeTargetMachine(threads[thread].compiler);
        if (threads[thread].error.code != ERROR_NONE) {
            *error = threads[thread].error;
            ok = false;
        }
    }
    for (guint i = 0; ok && i < cache->waiting->len; i++)
        ok = load_entry(cache, cache->waiting->pdata[i], error);
    g_ptr_array_set_size(cache->waiting, 0);
    return ok;
}

bool kernel_cache_dump(const KernelCache *cache, const char *folder, Error *error) {
    bool ok = true;
    for (guint i = 0; ok && i < cache->waiting->len; i++) {
        const Entry *entry = cache->waiting->pdata[i];
        g_autofree char *path = g_strdup_printf("%s/kernel-%03u.ll", folder, i);
        LLVMContextRef context = LLVMContextCreate();
        char *message = NULL;
        if (LLVMPrintModuleToFile(emit_kernel(context, entry->kernel, &entry->nest, entry->name),
                                  path, &message))
            ok = FAIL(error, ERROR_DENIED, "cannot write '%s': %s", path, message);
        LLVMDisposeMessage(message);
        LLVMContextDispose(context);
    }
    return ok;
}
