#include "common/ir/attributes.h"

#include <string.h>
#include <xxhash.h>

#define FIELD(name, kind)                                                                          \
    { #name, kind, offsetof(Attributes, name), sizeof no_attributes.name }

const Attributes no_attributes;

const AttributeField attribute_fields[] = {
    FIELD(dtype, ATTRIBUTE_DTYPE),      FIELD(combiner, ATTRIBUTE_COMBINER),
    FIELD(axis, ATTRIBUTE_INTEGER),     FIELD(count, ATTRIBUTE_INTEGER),
    FIELD(reverse, ATTRIBUTE_FLAG),     FIELD(in_order, ATTRIBUTE_FLAG),
    FIELD(transpose_a, ATTRIBUTE_FLAG), FIELD(transpose_b, ATTRIBUTE_FLAG),
    FIELD(shape, ATTRIBUTE_DIMS),       FIELD(axes, ATTRIBUTE_DIMS),
    FIELD(starts, ATTRIBUTE_DIMS),      FIELD(strides, ATTRIBUTE_DIMS),
    FIELD(dilations, ATTRIBUTE_DIMS),   FIELD(low, ATTRIBUTE_DIMS),
    FIELD(high, ATTRIBUTE_DIMS),        FIELD(tensor, ATTRIBUTE_TENSOR),
    FIELD(text, ATTRIBUTE_TEXT),        FIELD(limited, ATTRIBUTE_FLAG),
};

const int attribute_field_count = G_N_ELEMENTS(attribute_fields);

// The bytes that decide a field's value.
typedef struct {
    const void *data;
    size_t bytes;
} Contents;

static Contents field_contents(const Attributes *attributes, const AttributeField *field) {
    const void *data = (const char *)attributes + field->offset;
    if (field->kind == ATTRIBUTE_DIMS) {
        const Dims *dims = data;
        return (Contents){dims->at, sizeof(int64_t) * (size_t)dims->rank};
    }
    if (field->kind == ATTRIBUTE_TEXT && attributes->text)
        return (Contents){attributes->text, strlen(attributes->text) + 1};
    if (field->kind == ATTRIBUTE_TENSOR && attributes->tensor)
        return (Contents){attributes->tensor->data, (size_t)type_bytes(attributes->tensor->type)};
    return (Contents){data, field->bytes};
}

static bool field_equal(const Attributes *a, const Attributes *b, const AttributeField *field) {
    if (field->kind == ATTRIBUTE_TENSOR)
        return a->tensor == b->tensor ||
               (a->tensor && b->tensor && tensor_equal(a->tensor, b->tensor));
    Contents left = field_contents(a, field);
    Contents right = field_contents(b, field);
    return left.bytes == right.bytes && memcmp(left.data, right.data, left.bytes) == 0;
}

bool attribute_is_set(const Attributes *attributes, const AttributeField *field) {
    return !field_equal(attributes, &no_attributes, field);
}

bool attributes_equal(const Attributes *a, const Attributes *b) {
    for (int i = 0; a != b && i < attribute_field_count; i++)
        if (!field_equal(a, b, &attribute_fields[i]))
            return false;
    return true;
}

uint64_t attributes_hash(const Attributes *attributes) {
    uint64_t hash = 0;
    for (int i = 0; attributes != &no_attributes && i < attribute_field_count; i++) {
        const AttributeField *field = &attribute_fields[i];
        Contents contents = field_contents(attributes, field);
        if (contents.bytes > 0)
            hash = XXH3_64bits_withSeed(contents.data, contents.bytes, hash + field->offset);
    }
    return hash;
}
