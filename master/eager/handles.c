#include "master/eager/handles.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

static guint hash_id(const void *id) {
    return (guint)XXH3_64bits(id, sizeof(HandleId));
}

static gboolean same_id(const void *a, const void *b) {
    return memcmp(a, b, sizeof(HandleId)) == 0;
}

HandleTable *handles_create(void) {
    return g_hash_table_new_full(hash_id, same_id, g_free, (GDestroyNotify)eager_release);
}

void handles_put(HandleTable *table, HandleId id, EagerValue *value) {
    g_hash_table_insert(table, g_memdup2(&id, sizeof id), eager_hold(value));
}

EagerValue *handles_find(HandleTable *table, HandleId id, Error *error) {
    EagerValue *value = g_hash_table_lookup(table, &id);
    if (!value)
        error_set(error, ERROR_INVALID,
                  "there is no result %" PRId64 " of op %" PRId64
                  ": it was released, or an earlier op failed",
                  id.output, id.op);
    return value;
}

void handles_drop(HandleTable *table, HandleId id) {
    g_hash_table_remove(table, &id);
}
