// Element types, and single elements of any real type.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    DTYPE_NONE,
    DTYPE_BOOL, // one byte, 0 or 1
    DTYPE_I8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_U8,
    DTYPE_U16,
    DTYPE_U32,
    DTYPE_U64,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_C64,
    DTYPE_C128,
    DTYPE_COUNT,
} DType;

// Bits, so that a set of kinds says which dtypes something accepts.
typedef enum {
    KIND_BOOL = 1,
    KIND_SIGNED = 2,
    KIND_UNSIGNED = 4,
    KIND_FLOAT = 8,
    KIND_COMPLEX = 16,
    KIND_INTEGER = KIND_SIGNED | KIND_UNSIGNED,
    KIND_BITS = KIND_BOOL | KIND_INTEGER,
    KIND_REAL = KIND_INTEGER | KIND_FLOAT,
    KIND_ORDERED = KIND_BOOL | KIND_REAL,
    KIND_INEXACT = KIND_FLOAT | KIND_COMPLEX,
    KIND_NUMBER = KIND_REAL | KIND_COMPLEX,
    KIND_ANY = KIND_BOOL | KIND_NUMBER,
} DTypeKind;

const char *dtype_name(DType dtype);     // as NumPy spells it: "float32"
DType dtype_from_name(const char *name); // DTYPE_NONE if there is none
int dtype_bytes(DType dtype);
DTypeKind dtype_kind(DType dtype);
bool dtype_is(DType dtype, unsigned kinds);

// The dtype of a kind and size (float16, not bfloat16), or DTYPE_NONE.
DType dtype_find(DTypeKind kind, int bytes);

// The dtype that arithmetic is done in: float32 for the 16-bit floats, else the dtype itself.
DType dtype_widened(DType dtype);

// The dtype of a complex number's parts, else the dtype itself.
DType dtype_component(DType dtype);

// One element of a dtype that is not complex: floats in `real`, signed integers in `integer`,
// booleans and unsigned integers in `bits`. Integers are extended to 64 bits.
typedef union {
    double real;
    int64_t integer;
    uint64_t bits;
} Scalar;

Scalar scalar_load(DType dtype, const void *element);

// Rounds floats to nearest even, and wraps integers.
void scalar_store(DType dtype, void *element, Scalar value);

// The value that a store and a load would give.
Scalar scalar_round(DType dtype, Scalar value);

// Floats become integers by truncation, saturating, and NaN becomes 0. Integers wrap.
Scalar scalar_convert(DType from, DType to, Scalar value);

// The ends of a dtype's order: the infinities, for floats.
Scalar scalar_lowest(DType dtype);
Scalar scalar_highest(DType dtype);

// Makes this thread's arithmetic flush subnormals to zero, as TensorFlow's does, or stop doing so.
// Returns the previous setting.
bool flush_subnormals(bool flush);
