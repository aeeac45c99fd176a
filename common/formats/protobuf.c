#include "common/formats/protobuf.h"

enum {
    LARGEST_FIELD_NUMBER = (1 << 29) - 1
};

bool protobuf_read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && *at < end; shift += 7) {
        uint8_t byte = *(*at)++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

void protobuf_append_varint(GString *bytes, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        g_string_append_c(bytes, (char)(value | 0x80));
    g_string_append_c(bytes, (char)value);
}

bool protobuf_read_length(const uint8_t **at, const uint8_t *end, uint64_t tag, uint64_t *length) {
    uint64_t ignored;
    *length = 0;
    switch (tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return protobuf_read_varint(at, end, &ignored);
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        return protobuf_read_varint(at, end, length);
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        *length = 8;
        return true;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        *length = 4;
        return true;
    default:
        return false;
    }
}

// Walks exactly the messages that protobuf-c would descend into.
static bool scan(const ProtobufCMessageDescriptor *descriptor, const uint8_t *at,
                 const uint8_t *end, int depth, int64_t *messages, Error *error) {
    if (++*messages > PROTOBUF_MAX_MESSAGES)
        return FAIL(error, ERROR_EXHAUSTED, "it has more than %d messages", PROTOBUF_MAX_MESSAGES);
    if (depth > PROTOBUF_MAX_DEPTH)
        return FAIL(error, ERROR_DAMAGED, "messages are nested more than %d deep",
                    PROTOBUF_MAX_DEPTH);
    while (at < end) {
        uint64_t tag, length;
        if (!protobuf_read_varint(&at, end, &tag) || tag >> 3 == 0 ||
            tag >> 3 > LARGEST_FIELD_NUMBER || !protobuf_read_length(&at, end, tag, &length))
            return FAIL(error, ERROR_DAMAGED, "a field of a %s is malformed",
                        descriptor->short_name);
        if (length > (uint64_t)(end - at))
            return FAIL(error, ERROR_DAMAGED, "a %s is cut short", descriptor->short_name);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(descriptor, (unsigned)(tag >> 3));
        if (field && field->type == PROTOBUF_C_TYPE_MESSAGE &&
            !scan(field->descriptor, at, at + length, depth + 1, messages, error))
            return false;
        at += length;
    }
    return true;
}

static void *allocate(void *arena, size_t bytes) {
    return arena_allocate(arena, bytes);
}

static void leave_to_arena(void *arena, void *pointer) {
    (void)arena;
    (void)pointer;
}

void *protobuf_unpack(Arena *arena, const ProtobufCMessageDescriptor *descriptor, const void *data,
                      size_t bytes, Error *error) {
    if (bytes > INT32_MAX) {
        error_set(error, ERROR_DAMAGED, "a protocol buffer cannot be larger than 2 GiB");
        return NULL;
    }
    if (bytes > 0 &&
        !scan(descriptor, data, (const uint8_t *)data + bytes, 1, &(int64_t){0}, error))
        return NULL;
    ProtobufCAllocator allocator = {allocate, leave_to_arena, arena};
    void *message = protobuf_c_message_unpack(descriptor, &allocator, bytes, data);
    if (!message)
        error_set(error, ERROR_DAMAGED, "its fields are not those of a %s", descriptor->short_name);
    return message;
}

void *protobuf_copy(Arena *arena, const void *message, Error *error) {
    const ProtobufCMessage *base = message;
    g_autofree uint8_t *packed = g_malloc(protobuf_c_message_get_packed_size(base) + 1);
    size_t bytes = protobuf_c_message_pack(base, packed);
    return protobuf_unpack(arena, base->descriptor, packed, bytes, error);
}
