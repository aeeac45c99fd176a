#include "master/session/constants.h"

#include <inttypes.h>
#include <xxhash.h>

struct ConstantPool {
    Workers *workers;
    GHashTable *by_key;
};

struct Constant {
    ConstantPool *pool;
    char *key;
    Handle tensor;
};

ConstantPool *constants_create(Workers *workers) {
    ConstantPool *pool = g_new(ConstantPool, 1);
    *pool = (ConstantPool){workers, g_hash_table_new(g_str_hash, g_str_equal)};
    return pool;
}

void constants_free(ConstantPool *pool) {
    g_hash_table_unref(pool->by_key);
    g_free(pool);
}

Constant *constant_acquire(ConstantPool *pool, const Tensor *tensor, Layout layout, Error *error) {
    // By contents: folding makes the same constant anew, at another address, for each program.
    XXH128_hash_t hash = XXH3_128bits(tensor->data, (size_t)type_bytes(tensor->type));
    g_autofree char *key =
        g_strdup_printf("%s %s %" PRIx64 " %" PRIx64, type_text(tensor->type).text,
                        layout_text(layout).text, hash.high64, hash.low64);
    Constant *constant = g_hash_table_lookup(pool->by_key, key);
    if (constant)
        return g_rc_box_acquire(constant);
    Handle handle = 0;
    if (!workers_put(pool->workers, tensor, layout, &handle, error))
        return NULL;
    constant = g_rc_box_new(Constant);
    *constant = (Constant){pool, g_steal_pointer(&key), handle};
    g_hash_table_insert(pool->by_key, constant->key, constant);
    return constant;
}

static void clear_constant(void *data) {
    Constant *constant = data;
    workers_drop(constant->pool->workers, constant->tensor);
    g_hash_table_remove(constant->pool->by_key, constant->key);
    g_free(constant->key);
}

void constant_release(Constant *constant) {
    g_rc_box_release_full(constant, clear_constant);
}

Handle constant_handle(const Constant *constant) {
    return constant->tensor;
}
