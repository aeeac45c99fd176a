// Changes one field of a protocol buffer, at any depth, and mends the lengths around it. Almost
// every change of plain bytes would only make it malformed. Other inputs get libFuzzer's own.
#include "common/formats/protobuf.h"
#include "tests/fuzz/target.h"

#include <string.h>

enum {
    GROWTH_BYTES = 64,
    RARELY = 16, // once in so many times
};

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

static int pick(GRand *random, int count) {
    return g_rand_int_range(random, 0, count);
}

static Bytes keep(Arena *arena, GString *text) {
    Bytes kept = bytes_copy(arena, text->str, text->len);
    g_string_free(text, true);
    return kept;
}

static Bytes mutate_bytes(Arena *arena, Bytes bytes, size_t growth) {
    uint8_t *room = arena_allocate(arena, bytes.length + growth);
    memcpy(room, bytes.data, bytes.length);
    return (Bytes){(char *)room, LLVMFuzzerMutate(room, bytes.length, bytes.length + growth)};
}

// A small one, or one next to a power of two, with either sign.
static Bytes any_varint(Arena *arena, GRand *random) {
    uint64_t value = pick(random, 2)
                         ? (uint64_t)pick(random, 1 << pick(random, 6))
                         : (UINT64_C(1) << pick(random, 64)) - (uint64_t)pick(random, 2);
    GString *text = g_string_new("");
    protobuf_append_varint(text, pick(random, 4) ? value : -value);
    return keep(arena, text);
}

static Bytes join(Arena *arena, Fields fields) {
    GString *text = g_string_new("");
    for (const Field *field = fields.at; field < fields.at + fields.count; field++) {
        protobuf_append_varint(text, field->number << 3 | field->kind);
        if (field->kind == FIELD_BYTES)
            protobuf_append_varint(text, field->value.length);
        g_string_append_len(text, field->value.data, (gssize)field->value.length);
    }
    return keep(arena, text);
}

static Bytes mutate(Arena *arena, Bytes message, GRand *random) {
    Fields fields = fuzz_fields(arena, message);
    if (fields.count == 0 || pick(random, RARELY) == 0)
        return mutate_bytes(arena, message, GROWTH_BYTES);
    Field *field = &fields.at[pick(random, fields.count)];
    Field other = fields.at[pick(random, fields.count)];
    int choice = pick(random, RARELY);
    if (choice == 0)
        memmove(field, field + 1, sizeof *field * (size_t)(fields.at + --fields.count - field));
    else if (choice == 1)
        LIST_PUSH(arena, &fields, other);
    else if (choice == 2)
        *field = other;
    else if (choice == 3)
        LIST_PUSH(
            arena, &fields,
            ((Field){(uint64_t)pick(random, 16) + 1, FIELD_VARINT, any_varint(arena, random)}));
    else if (field->kind == FIELD_VARINT)
        field->value = any_varint(arena, random);
    else if (field->kind == FIELD_BYTES)
        field->value = mutate(arena, field->value, random);
    else
        field->value.data = mutate_bytes(arena, field->value, 0).data;
    return join(arena, fields);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    g_autoptr(Arena) arena = arena_create();
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    Bytes changed = mutate(arena, (Bytes){(const char *)data, size}, random);
    memcpy(data, changed.data, MIN(changed.length, most));
    return MIN(changed.length, most);
}
