#include "worker/codegen/kernel_cache.h"

#include "common/base/own_program.h"
#include "worker/codegen/loops.h"
#include "worker/codegen/object_files.h"

#include <llvm-c/Core.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    KernelCache *cache;
    XXH128_hash_t key;
    char *name;
    int users;
    KernelSource source; // until it is compiled
    LoadedKernel loaded;
} Entry;

struct KernelCache {
    GHashTable *entries; // by name
    GPtrArray *waiting;
    Backend backend;
    uint64_t seed; // stands for this build and this back end
};

KernelCache *kernel_cache_create(Backend backend, const char *identity) {
    KernelCache *cache = g_new0(KernelCache, 1);
    cache->entries = g_hash_table_new(g_str_hash, g_str_equal);
    cache->waiting = g_ptr_array_new();
    cache->backend = backend;
    struct stat self = {0};
    stat(own_program(), &self);
    g_autofree char *build = g_strdup_printf("%s %ld %ld.%ld %s", SHOAL_VERSION, self.st_size,
                                             self.st_mtim.tv_sec, self.st_mtim.tv_nsec, identity);
    cache->seed = XXH3_64bits(build, strlen(build));
    return cache;
}

int kernel_cache_count(const KernelCache *cache) {
    return (int)g_hash_table_size(cache->entries);
}

void kernel_cache_free(KernelCache *cache) {
    cache->backend.free(cache->backend.state);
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
static void describe_kernel(GArray *words, const Kernel *k) {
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
}

static XXH128_hash_t key_of(const KernelCache *cache, const KernelSource *source) {
    g_autoptr(GArray) words = g_array_new(false, false, sizeof(int64_t));
    DESCRIBE(words, (int64_t)XXH3_64bits(source->family, strlen(source->family)));
    describe(words, source->plan, source->plan_bytes / sizeof(int64_t));
    if (source->kernel)
        describe_kernel(words, source->kernel);
    return XXH3_128bits_withSeed(words->data, words->len * sizeof(int64_t), cache->seed);
}

static void release_entry(void *pointer) {
    Entry *entry = pointer;
    if (--entry->users > 0)
        return;
    const Backend *backend = &entry->cache->backend;
    g_hash_table_remove(entry->cache->entries, entry->name);
    g_ptr_array_remove(entry->cache->waiting, entry);
    if (entry->loaded.owner)
        backend->unload(backend->state, entry->loaded.owner);
    g_free(entry->name);
    g_free(entry);
}

void *const *kernel_cache_request(KernelCache *cache, Arena *arena, KernelSource source) {
    XXH128_hash_t key = key_of(cache, &source);
    g_autofree char *name =
        g_strdup_printf("%s_%016lx%016lx", source.family, key.high64, key.low64);
    Entry *entry = g_hash_table_lookup(cache->entries, name);
    if (!entry) {
        source.plan = arena_copy(arena, source.plan, source.plan_bytes);
        entry = g_new(Entry, 1);
        *entry = (Entry){cache, key, g_steal_pointer(&name), .source = source};
        g_hash_table_insert(cache->entries, entry->name, entry);
        g_ptr_array_add(cache->waiting, entry);
    }
    entry->users++;
    arena_adopt(arena, entry, release_entry);
    return &entry->loaded.handle;
}

LLVMTargetMachineRef create_compiler(const char *triple, const char *processor,
                                     const char *features, Error *error) {
    char *message = NULL;
    LLVMTargetRef target;
    if (!LLVMGetTargetFromTriple(triple, &target, &message))
        return LLVMCreateTargetMachine(target, triple, processor, features, LLVMCodeGenLevelDefault,
                                       LLVMRelocPIC, LLVMCodeModelSmall);
    error_set(error, ERROR_INTERNAL, "cannot generate code for %s: %s", triple, message);
    LLVMDisposeMessage(message);
    return NULL;
}

GBytes *compile_module(LLVMTargetMachineRef compiler, LLVMModuleRef module,
                       LLVMCodeGenFileType form, Error *error) {
    char *triple = LLVMGetTargetMachineTriple(compiler);
    LLVMSetTarget(module, triple);
    char *message = NULL;
    LLVMMemoryBufferRef buffer;
    GBytes *code = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(compiler, module, form, &message, &buffer)) {
        error_set(error, ERROR_INTERNAL, "cannot compile a kernel: %s", message);
    } else {
        code = g_bytes_new(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
        LLVMDisposeMemoryBuffer(buffer);
    }
    LLVMDisposeMessage(message);
    LLVMDisposeMessage(triple);
    return code;
}

static LLVMModuleRef emit_entry(const Entry *entry, LLVMContextRef context) {
    return entry->source.emit(context, entry->source.kernel, entry->source.plan, entry->name);
}

// What one thread compiles with.
typedef struct {
    LLVMTargetMachineRef compiler;
    Error error;
} Compiling;

static GBytes *compile_entry(const Entry *entry, Compiling *own) {
    const Backend *backend = &entry->cache->backend;
    if (!own->compiler)
        own->compiler = backend->create_compiler(&own->error);
    if (!own->compiler)
        return NULL;
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiscardValueNames(context, true);
    GBytes *code = backend->compile(own->compiler, emit_entry(entry, context), &own->error);
    LLVMContextDispose(context);
    return code;
}

static bool finish_compiling(Compiling *own, Error *error) {
    if (own->compiler)
        LLVMDisposeTargetMachine(own->compiler);
    if (own->error.code != ERROR_NONE)
        *error = own->error;
    return own->error.code == ERROR_NONE;
}

typedef struct {
    KernelCache *cache;
    Compiling *threads;
    void (*progress)(void *context);
    void *context;
    int64_t first; // task i loads the waiting entry first + i * step, cyclically
    int64_t step;
} Batch;

static void load_entry(void *context, int64_t task, int thread) {
    const Batch *batch = context;
    const Backend *backend = &batch->cache->backend;
    const GPtrArray *waiting = batch->cache->waiting;
    Entry *entry =
        waiting->pdata[(batch->first + task * batch->step + waiting->len) % waiting->len];
    Compiling *own = &batch->threads[thread];
    bool flushed = flush_subnormals(false);
    g_autoptr(GBytes) code = object_file_read(entry->key);
    if (!code) {
        code = compile_entry(entry, own);
        if (code)
            object_file_write(entry->key, code);
    }
    if (code)
        backend->load(backend->state, code, entry->name, &entry->loaded, &own->error);
    flush_subnormals(flushed);
    batch->progress(batch->context);
}

bool kernel_cache_compile(KernelCache *cache, Pool *pool, void (*progress)(void *context),
                          void *context, Error *error) {
    g_autofree Compiling *threads = g_new0(Compiling, pool_threads(pool));
    // A host's workers each begin with a share of their own, and then find the rest on disk. They
    // take those backwards, so that two meet only once on a kernel that is not yet there.
    Range share = pool_local_share(pool, cache->waiting->len);
    int64_t own = share.end - share.start;
    pool_run(pool, own, load_entry, &(Batch){cache, threads, progress, context, share.start, 1});
    pool_run(pool, cache->waiting->len - own, load_entry,
             &(Batch){cache, threads, progress, context, share.start - 1, -1});
    bool ok = true;
    for (int thread = 0; thread < pool_threads(pool); thread++)
        ok &= finish_compiling(&threads[thread], error);
    g_ptr_array_set_size(cache->waiting, 0);
    return ok;
}

static bool dump_text(const char *stem, const char *suffix, const char *text, gssize bytes,
                      Error *error) {
    g_autofree char *path = g_strconcat(stem, ".", suffix, NULL);
    g_autoptr(GError) failure = NULL;
    return g_file_set_contents_full(path, text, bytes, G_FILE_SET_CONTENTS_NONE, 0666, &failure) ||
           FAIL(error, ERROR_DENIED, "cannot write '%s': %s", path, failure->message);
}

static bool dump_entry(const Entry *entry, const char *stem, Compiling *own) {
    LLVMContextRef context = LLVMContextCreate();
    char *text = LLVMPrintModuleToString(emit_entry(entry, context));
    bool ok = dump_text(stem, "ll", text, -1, &own->error);
    LLVMDisposeMessage(text);
    LLVMContextDispose(context);
    const char *suffix = entry->cache->backend.text_suffix;
    if (!ok || !suffix)
        return ok;
    g_autoptr(GBytes) code = compile_entry(entry, own);
    return code && dump_text(stem, suffix, g_bytes_get_data(code, NULL),
                             (gssize)g_bytes_get_size(code), &own->error);
}

bool kernel_cache_dump(const KernelCache *cache, const char *folder, Error *error) {
    Compiling own = {0};
    for (guint i = 0; i < cache->waiting->len; i++) {
        g_autofree char *stem = g_strdup_printf("%s/kernel-%03u", folder, i);
        if (!dump_entry(cache->waiting->pdata[i], stem, &own))
            break;
    }
    return finish_compiling(&own, error);
}
