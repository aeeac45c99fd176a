// Protocol buffers' text format, as in .pbtxt files.
#pragma once

#include "common/formats/protobuf.h"
#include "common/tensor/strings.h"

typedef struct {
    const ProtobufCMessageDescriptor *root;

    // Our messages are subsets. These fields of the full ones, each as "Message.field" between
    // spaces, are passed over. Any other unknown field is a mistake.
    const char *unused_fields;

    // The one message that is read if an Any spells it out, or NULL.
    const ProtobufCMessageDescriptor *in_any;
} TextSchema;

// Whether the bytes begin as text does. No binary graph does.
bool looks_like_text(Bytes contents);

// As protobuf_unpack, with the same limit on depth. Errors say at which line and column.
void *protobuf_parse_text(Arena *arena, const TextSchema *schema, Bytes text, Error *error);
