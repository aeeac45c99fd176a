// Unpacking protocol buffers from files and sockets.
#pragma once

#include "common/base/arena.h"

#include <protobuf-c/protobuf-c.h>

enum {
    PROTOBUF_MAX_DEPTH = 100,
    PROTOBUF_MAX_MESSAGES = 1 << 26, // two bytes make one, which then takes a hundred
};

// The message belongs to `arena`, and does not refer to `data`. Bytes that are malformed or nested
// deeper than PROTOBUF_MAX_DEPTH give NULL and ERROR_DAMAGED. Always use this in place of the
// generated *__unpack functions, which overflow the stack on deep nesting.
void *protobuf_unpack(Arena *arena, const ProtobufCMessageDescriptor *descriptor, const void *data,
                      size_t bytes, Error *error);

// A deep copy of a message, in `arena`. NULL where protobuf_unpack would refuse it.
void *protobuf_copy(Arena *arena, const void *message, Error *error);

// Reads a varint and moves `at` past it. Returns false if it is too long or runs beyond `end`.
bool protobuf_read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value);
void protobuf_append_varint(GString *bytes, uint64_t value);

// Reads what stands between a field's tag and its payload, and gives the payload's length, which is
// unchecked. A varint is passed over, and has none.
bool protobuf_read_length(const uint8_t **at, const uint8_t *end, uint64_t tag, uint64_t *length);
