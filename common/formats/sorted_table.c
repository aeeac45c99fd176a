#include "common/formats/sorted_table.h"

#include "common/formats/checksum.h"
#include "common/formats/protobuf.h"

#include <stdlib.h>
#include <string.h>

static const uint64_t MAGIC = 0xdb4775248b80fb57;

enum {
    FOOTER_BYTES = 48,
    TRAILER_BYTES = 5, // after each block: its compression and its checksum
    BLOCK_BYTES = 256 << 10,
    // Writers spell a key out in full every 16 entries, so keys cannot honestly outgrow this.
    KEY_BYTES_PER_BLOCK_BYTE = 64,
};

typedef struct {
    const uint8_t *at;
    const uint8_t *end;
} Cursor;

static Cursor cursor_over(Bytes bytes) {
    return (Cursor){(const uint8_t *)bytes.data, (const uint8_t *)bytes.data + bytes.length};
}

static bool take_number(Cursor *cursor, uint64_t *number) {
    return protobuf_read_varint(&cursor->at, cursor->end, number);
}

static bool take_bytes(Cursor *cursor, uint64_t length, Bytes *bytes) {
    if (length > (uint64_t)(cursor->end - cursor->at))
        return false;
    *bytes = (Bytes){(const char *)cursor->at, length};
    cursor->at += length;
    return true;
}

static bool damaged(Error *error, const char *what) {
    return FAIL(error, ERROR_DAMAGED, "it is damaged: %s", what);
}

// Follows an offset and a size.
static bool take_block(Cursor *handle, Bytes file, Bytes *block, Error *error) {
    uint64_t offset, size;
    Cursor cursor = cursor_over(file);
    Bytes before, trailer;
    if (!take_number(handle, &offset) || !take_number(handle, &size) ||
        !take_bytes(&cursor, offset, &before) || !take_bytes(&cursor, size, block) ||
        !take_bytes(&cursor, TRAILER_BYTES, &trailer))
        return damaged(error, "a block lies outside the file");
    uint32_t checksum;
    memcpy(&checksum, trailer.data + 1, sizeof checksum);
    if (checksum != checksum_of(block->data, (int64_t)size + 1))
        return damaged(error, "a block does not match its checksum");
    return trailer.data[0] == 0 ||
           FAIL(error, ERROR_INVALID, "it is compressed, as TensorFlow's checkpoints never are");
}

// A block ends with offsets for seeking and their count, which a full pass does not need.
static bool cut_restarts(Bytes *block) {
    uint32_t count;
    if (block->length < sizeof count)
        return false;
    memcpy(&count, block->data + block->length - sizeof count, sizeof count);
    if (count >= block->length / sizeof count)
        return false;
    block->length -= (count + 1) * sizeof count;
    return true;
}

static bool append_entries(Arena *arena, Bytes block, SortedTable *table, Error *error) {
    if (!cut_restarts(&block))
        return damaged(error, "a block is malformed");
    size_t key_bytes = 0;
    Bytes last = {"", 0};
    for (Cursor cursor = cursor_over(block); cursor.at < cursor.end;) {
        uint64_t shared, fresh, value_bytes;
        Bytes suffix, value;
        if (!take_number(&cursor, &shared) || !take_number(&cursor, &fresh) ||
            !take_number(&cursor, &value_bytes) || shared > last.length ||
            !take_bytes(&cursor, fresh, &suffix) || !take_bytes(&cursor, value_bytes, &value))
            return damaged(error, "an entry is malformed");
        key_bytes += shared + fresh;
        if (key_bytes > KEY_BYTES_PER_BLOCK_BYTE * block.length)
            return damaged(error, "its keys are too long");
        char *key = arena_allocate(arena, shared + fresh + 1);
        memcpy(mempcpy(key, last.data, shared), suffix.data, fresh);
        last = (Bytes){key, shared + fresh};
        if (table->count > 0 && bytes_compare(table->at[table->count - 1].key, last) >= 0)
            return damaged(error, "its keys are out of order");
        LIST_PUSH(arena, table, ((TableEntry){last, value}));
    }
    return true;
}

bool sorted_table_parse(Arena *arena, Bytes file, SortedTable *table, Error *error) {
    if (file.length < FOOTER_BYTES ||
        memcmp(file.data + file.length - sizeof MAGIC, &MAGIC, sizeof MAGIC) != 0)
        return FAIL(error, ERROR_DAMAGED, "it is truncated, or is not a checkpoint's index");
    file.length -= FOOTER_BYTES;
    Cursor footer = cursor_over((Bytes){file.data + file.length, FOOTER_BYTES});
    Bytes about, index, block;
    SortedTable blocks = {0};
    if (!take_block(&footer, file, &about, error) || !take_block(&footer, file, &index, error) ||
        !append_entries(arena, index, &blocks, error))
        return false;
    *table = (SortedTable){0};
    const char *read_to = file.data;
    for (int i = 0; i < blocks.count; i++) {
        Cursor handle = cursor_over(blocks.at[i].value);
        if (!take_block(&handle, file, &block, error))
            return false;
        if (block.data < read_to)
            return damaged(error, "its blocks overlap");
        read_to = block.data + block.length;
        if (!append_entries(arena, block, table, error))
            return false;
    }
    return true;
}

static int compare_with_entry(const void *key, const void *entry) {
    return bytes_compare(*(const Bytes *)key, ((const TableEntry *)entry)->key);
}

const TableEntry *sorted_table_find(const SortedTable *table, Bytes key) {
    if (table->count == 0)
        return NULL;
    return bsearch(&key, table->at, (size_t)table->count, sizeof *table->at, compare_with_entry);
}

// Appends a block in which every key is spelled out, and gives `handle` its offset and size.
static void append_block(GString *file, const TableEntry *entries, int count, GString *handle) {
    size_t start = file->len;
    uint32_t restart_count = (uint32_t)MAX(count, 1);
    uint32_t *restarts = g_new0(uint32_t, restart_count + 1);
    restarts[restart_count] = restart_count;
    for (int i = 0; i < count; i++) {
        restarts[i] = (uint32_t)(file->len - start);
        protobuf_append_varint(file, 0);
        protobuf_append_varint(file, entries[i].key.length);
        protobuf_append_varint(file, entries[i].value.length);
        g_string_append_len(file, entries[i].key.data, (gssize)entries[i].key.length);
        g_string_append_len(file, entries[i].value.data, (gssize)entries[i].value.length);
    }
    g_string_append_len(file, (const char *)restarts,
                        (gssize)(sizeof *restarts * (restart_count + 1)));
    g_free(restarts);
    protobuf_append_varint(handle, start);
    protobuf_append_varint(handle, file->len - start);
    g_string_append_c(file, 0); // not compressed
    uint32_t checksum = checksum_of(file->str + start, (int64_t)(file->len - start));
    g_string_append_len(file, (const char *)&checksum, sizeof checksum);
}

GString *sorted_table_format(const SortedTable *table) {
    g_autoptr(Arena) arena = arena_create();
    GString *file = g_string_new("");
    SortedTable blocks = {0};
    for (int first = 0, end = 0; first < table->count; first = end) {
        for (size_t bytes = 0; end < table->count && bytes < BLOCK_BYTES; end++)
            bytes += table->at[end].key.length + table->at[end].value.length;
        g_autoptr(GString) handle = g_string_new("");
        append_block(file, table->at + first, end - first, handle);
        TableEntry block = {table->at[end - 1].key, bytes_copy(arena, handle->str, handle->len)};
        LIST_PUSH(arena, &blocks, block);
    }
    g_autoptr(GString) footer = g_string_new("");
    append_block(file, NULL, 0, footer);
    append_block(file, blocks.at, blocks.count, footer);
    while (footer->len < FOOTER_BYTES - sizeof MAGIC)
        g_string_append_c(footer, 0);
    g_string_append_len(footer, (const char *)&MAGIC, sizeof MAGIC);
    return g_string_append_len(file, footer->str, FOOTER_BYTES);
}
