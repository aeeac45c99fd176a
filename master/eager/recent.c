#include "master/eager/recent.h"

#include <string.h>
#include <xxhash.h>

typedef struct {
    Key key;
    void *item;
    GList link;
} Entry;

struct Recent {
    GHashTable *entries; // each is its own key
    GQueue order;        // the last used first
    guint capacity;
    GDestroyNotify release;
};

Key key_of(const GByteArray *description) {
    XXH128_hash_t hash = XXH3_128bits(description->data, description->len);
    return (Key){{hash.low64, hash.high64}};
}

bool key_equal(Key a, Key b) {
    return memcmp(&a, &b, sizeof a) == 0;
}

static guint hash_key(const void *key) {
    return (guint)((const Key *)key)->words[0];
}

static gboolean same_key(const void *a, const void *b) {
    return key_equal(*(const Key *)a, *(const Key *)b);
}

Recent *recent_create(guint capacity, GDestroyNotify release) {
    Recent *recent = g_new(Recent, 1);
    *recent = (Recent){g_hash_table_new_full(hash_key, same_key, g_free, NULL), G_QUEUE_INIT,
                       capacity, release};
    return recent;
}

static void forget(Recent *recent, Entry *entry) {
    g_queue_unlink(&recent->order, &entry->link);
    recent->release(entry->item);
    g_hash_table_remove(recent->entries, entry);
}

static void shrink(Recent *recent, guint count) {
    while (recent->order.length > count)
        forget(recent, g_queue_peek_tail(&recent->order));
}

bool recent_clear(Recent *recent) {
    bool held_any = recent->order.length > 0;
    shrink(recent, 0);
    return held_any;
}

void recent_free(Recent *recent) {
    recent_clear(recent);
    g_hash_table_unref(recent->entries);
    g_free(recent);
}

void *recent_find(Recent *recent, Key key) {
    Entry *entry = g_hash_table_lookup(recent->entries, &key);
    if (!entry)
        return NULL;
    g_queue_unlink(&recent->order, &entry->link);
    g_queue_push_head_link(&recent->order, &entry->link);
    return entry->item;
}

void recent_put(Recent *recent, Key key, void *item) {
    Entry *entry = g_hash_table_lookup(recent->entries, &key);
    if (entry)
        forget(recent, entry);
    entry = g_new(Entry, 1);
    *entry = (Entry){key, item, {entry}};
    g_hash_table_add(recent->entries, entry);
    g_queue_push_head_link(&recent->order, &entry->link);
    shrink(recent, recent->capacity);
}
