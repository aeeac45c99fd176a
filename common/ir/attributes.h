// The compile-time arguments of a primitive. Each primitive uses a few of these fields, as
// primitives.h says, and leaves the rest zero.
#pragma once

#include "common/tensor/combiner.h"
#include "common/tensor/tensor.h"

typedef struct {
    DType dtype;
    Combiner combiner;
    int64_t axis;
    int64_t count;
    bool reverse;
    bool in_order; // an accumulation takes its elements strictly one after another
    bool limited;
    bool transpose_a;
    bool transpose_b;
    Dims shape;
    Dims axes;
    Dims starts;
    Dims strides;
    Dims dilations;
    Dims low;
    Dims high;
    const Tensor *tensor; // borrowed; outlives the program
    const char *text;     // likewise
} Attributes;

typedef enum {
    ATTRIBUTE_DTYPE,
    ATTRIBUTE_COMBINER,
    ATTRIBUTE_INTEGER,
    ATTRIBUTE_FLAG,
    ATTRIBUTE_DIMS,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_TEXT,
} AttributeKind;

// Describes each field once, for printing, parsing, comparing and hashing.
typedef struct {
    const char *name;
    AttributeKind kind;
    size_t offset;
    size_t bytes;
} AttributeField;

extern const AttributeField attribute_fields[];
extern const int attribute_field_count;
extern const Attributes no_attributes;

bool attribute_is_set(const Attributes *attributes, const AttributeField *field);
bool attributes_equal(const Attributes *a, const Attributes *b);
uint64_t attributes_hash(const Attributes *attributes);
