#include "master/session/constants.h"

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

Constant *constant_find(ConstantPool *pool, const char *key) {
    Constant *constant = g_hash_table_lookup(pool->by_key, key);
    return constant ? g_rc_box_acquire(constant) : NULL;
}

Constant *constant_keep(ConstantPool *pool, const char *key, Handle tensor) {
    Constant *constant = g_rc_box_new(Constant);
    *constant = (Constant){pool, g_strdup(key), tensor};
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
