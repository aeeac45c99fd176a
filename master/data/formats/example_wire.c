#include "master/data/formats/example_wire.h"

#include "common/formats/protobuf.h"

#define TAG(number, type) ((number) << 3 | PROTOBUF_C_WIRE_TYPE_##type)
#define NESTED(number) TAG(number, LENGTH_PREFIXED)

typedef struct {
    uint64_t tag;
    Bytes payload; // also of a varint
} Field;

static bool take_any_field(Bytes *rest, Field *field) {
    const uint8_t *at = (const uint8_t *)rest->data, *end = at + rest->length;
    if (!protobuf_read_varint(&at, end, &field->tag) || field->tag >> 3 == 0)
        return false;
    const uint8_t *after_tag = at;
    uint64_t length;
    if (!protobuf_read_length(&at, end, field->tag, &length) || length > (uint64_t)(end - at))
        return false;
    const uint8_t *start = (field->tag & 7) == PROTOBUF_C_WIRE_TYPE_VARINT ? after_tag : at;
    at += length;
    field->payload = (Bytes){(const char *)start, (size_t)(at - start)};
    *rest = (Bytes){(const char *)at, (size_t)(end - at)};
    return true;
}

// False at the end, and at a malformed field, which stays in `rest`.
static inline bool take_field(Bytes *rest, Field *field) {
    const uint8_t *at = (const uint8_t *)rest->data;
    bool is_short = rest->length >= 2 &&
                    (at[0] == NESTED(1) || at[0] == NESTED(2) || at[0] == NESTED(3)) &&
                    at[1] < 0x80 && at[1] <= rest->length - 2;
    if (!is_short)
        return rest->length > 0 && take_any_field(rest, field);
    *field = (Field){at[0], {rest->data + 2, at[1]}};
    *rest = (Bytes){rest->data + 2 + at[1], rest->length - 2 - at[1]};
    return true;
}

static bool read_entry(Bytes entry, StoredFinder *find, void *context) {
    static const DType dtypes[] = {[1] = DTYPE_NONE, DTYPE_F32, DTYPE_I64};
    Bytes key = {""}, feature = {""};
    Field field;
    while (take_field(&entry, &field))
        if (field.tag == NESTED(1) || field.tag == NESTED(2))
            *(field.tag == NESTED(1) ? &key : &feature) = field.payload;
    Stored *stored = entry.length == 0 ? find(context, key) : NULL;
    if (!stored)
        return entry.length == 0;
    *stored = (Stored){0};
    while (take_field(&feature, &field))
        if (field.tag == NESTED(1) || field.tag == NESTED(2) || field.tag == NESTED(3))
            *stored = (Stored){field.payload, dtypes[field.tag >> 3], true};
    return feature.length == 0;
}

bool example_read(Bytes example, StoredFinder *find, void *context) {
    for (Field features, entry; take_field(&example, &features);) {
        if (features.tag != NESTED(1))
            continue;
        while (take_field(&features.payload, &entry))
            if (entry.tag == NESTED(1) && !read_entry(entry.payload, find, context))
                return false;
        if (features.payload.length > 0)
            return false;
    }
    return example.length == 0;
}

static bool add_integers(Bytes varints, int64_t *cells, int64_t *count) {
    for (const uint8_t *at = (const uint8_t *)varints.data, *end = at + varints.length; at < end;
         ++*count) {
        uint64_t value;
        if (!protobuf_read_varint(&at, end, &value))
            return false;
        if (cells)
            cells[*count] = (int64_t)value;
    }
    return true;
}

// Numbers come packed, or in a field each.
int64_t stored_values(const Stored *stored, void *cells) {
    DType dtype = stored->dtype;
    uint64_t single = dtype == DTYPE_I64 ? TAG(1, VARINT) : dtype ? TAG(1, 32BIT) : NESTED(1);
    int64_t count = 0;
    Bytes rest = stored->list;
    for (Field field; take_field(&rest, &field);) {
        if (field.tag >> 3 != 1)
            continue;
        if ((field.tag != NESTED(1) && field.tag != single) ||
            (dtype == DTYPE_F32 && field.payload.length % sizeof(float) != 0) ||
            (dtype == DTYPE_I64 && !add_integers(field.payload, cells, &count)))
            return -1;
        if (cells && dtype == DTYPE_F32)
            bytes_put((char *)((float *)cells + count), field.payload);
        if (cells && !dtype)
            ((Bytes *)cells)[count] = field.payload;
        count += dtype == DTYPE_F32 ? (int64_t)(field.payload.length / sizeof(float)) : !dtype;
    }
    return rest.length == 0 ? count : -1;
}
