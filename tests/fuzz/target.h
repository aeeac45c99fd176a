// Each file of targets/ feeds one parser. A test build replays the inputs in found/NAME through it,
// and tests/fuzz/run searches for more with libFuzzer.
#pragma once

#include "common/tensor/strings.h"

#include <stdint.h>

// A target defines this. Whatever the bytes are, it must return. `error` is for it to ignore.
void fuzz(Bytes input, Arena *arena, Error *error);

// A folder that lasts as long as the process. It stands for the user's cache, and is the only one
// that graphs can reach.
const char *fuzz_folder(void);

// The path of a file in that folder, which holds the bytes until the arena is freed.
const char *fuzz_file(Arena *arena, const char *name, Bytes contents);

// An input with several parts is a protocol buffer, so that mutator.c can change each by itself.
typedef struct {
    uint64_t number;
    enum {
        FIELD_VARINT = 0,
        FIELD_FIXED64 = 1,
        FIELD_BYTES = 2,
        FIELD_FIXED32 = 5,
    } kind;
    Bytes value; // with no length before it
} Field;

typedef LIST(Field) Fields;

// None if the bytes are not a protocol buffer.
Fields fuzz_fields(Arena *arena, Bytes message);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
