#include "common/tensor/dtype.h"

#include <math.h>
#include <string.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

static const struct {
    const char *name;
    DTypeKind kind;
    int bytes;
} dtypes[DTYPE_COUNT] = {
    [DTYPE_NONE] = {"none", 0, 0},
    [DTYPE_BOOL] = {"bool", KIND_BOOL, 1},
    [DTYPE_I8] = {"int8", KIND_SIGNED, 1},
    [DTYPE_I16] = {"int16", KIND_SIGNED, 2},
    [DTYPE_I32] = {"int32", KIND_SIGNED, 4},
    [DTYPE_I64] = {"int64", KIND_SIGNED, 8},
    [DTYPE_U8] = {"uint8", KIND_UNSIGNED, 1},
    [DTYPE_U16] = {"uint16", KIND_UNSIGNED, 2},
    [DTYPE_U32] = {"uint32", KIND_UNSIGNED, 4},
    [DTYPE_U64] = {"uint64", KIND_UNSIGNED, 8},
    [DTYPE_F16] = {"float16", KIND_FLOAT, 2},
    [DTYPE_BF16] = {"bfloat16", KIND_FLOAT, 2},
    [DTYPE_F32] = {"float32", KIND_FLOAT, 4},
    [DTYPE_F64] = {"float64", KIND_FLOAT, 8},
    [DTYPE_C64] = {"complex64", KIND_COMPLEX, 8},
    [DTYPE_C128] = {"complex128", KIND_COMPLEX, 16},
};

const char *dtype_name(DType dtype) {
    return dtypes[dtype].name;
}

DType dtype_from_name(const char *name) {
    for (DType dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++)
        if (strcmp(dtypes[dtype].name, name) == 0)
            return dtype;
    return DTYPE_NONE;
}

int dtype_bytes(DType dtype) {
    return dtypes[dtype].bytes;
}

DTypeKind dtype_kind(DType dtype) {
    return dtypes[dtype].kind;
}

bool dtype_is(DType dtype, unsigned kinds) {
    return (dtypes[dtype].kind & kinds) != 0;
}

DType dtype_find(DTypeKind kind, int bytes) {
    for (DType dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++)
        if (dtypes[dtype].kind == kind && dtypes[dtype].bytes == bytes)
            return dtype;
    return DTYPE_NONE;
}

DType dtype_widened(DType dtype) {
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16 ? DTYPE_F32 : dtype;
}

DType dtype_component(DType dtype) {
    return dtype_is(dtype, KIND_COMPLEX) ? dtype_find(KIND_FLOAT, dtype_bytes(dtype) / 2) : dtype;
}

// An element's bytes under each reading. Shoal runs on little-endian processors only.
typedef union {
    uint64_t bits;
    float f32;
    double f64;
} Element;

static double float16_value(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 0x1f);
    double fraction = (double)(bits & 0x3ff);
    double magnitude = ldexp(fraction + 1024, exponent - 25);
    if (exponent == 0)
        magnitude = ldexp(fraction, -24);
    if (exponent == 0x1f)
        magnitude = fraction == 0 ? INFINITY : NAN;
    return bits & 0x8000 ? -magnitude : magnitude;
}

static uint64_t float16_bits(float value) {
    uint64_t sign = signbit(value) ? 0x8000 : 0;
    double magnitude = fabsf(value);
    if (isnan(value))
        return sign | 0x7e00;
    if (magnitude >= 65520)
        return sign | 0x7c00;
    int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
    // The leading 1 of the rounded significand carries into the exponent field.
    uint64_t significand = (uint64_t)nearbyint(ldexp(magnitude, 10 - exponent));
    return sign | (((uint64_t)(exponent + 14) << 10) + significand);
}

static uint64_t bfloat16_bits(float value) {
    Element element = {0};
    element.f32 = value;
    if (isnan(value))
        return element.bits >> 16 | 0x40;
    return (element.bits + 0x7fff + (element.bits >> 16 & 1)) >> 16;
}

Scalar scalar_load(DType dtype, const void *element) {
    Element raw = {0};
    memcpy(&raw, element, (size_t)dtype_bytes(dtype));
    if (dtype == DTYPE_F16)
        return (Scalar){.real = float16_value(raw.bits)};
    if (dtype == DTYPE_BF16)
        raw.bits <<= 16;
    if (dtype_is(dtype, KIND_FLOAT))
        return (Scalar){.real = dtype == DTYPE_F64 ? raw.f64 : raw.f32};
    if (dtype_is(dtype, KIND_SIGNED)) {
        uint64_t sign = UINT64_C(1) << (8 * dtype_bytes(dtype) - 1);
        return (Scalar){.bits = (raw.bits ^ sign) - sign};
    }
    return (Scalar){.bits = dtype == DTYPE_BOOL ? raw.bits != 0 : raw.bits};
}

void scalar_store(DType dtype, void *element, Scalar value) {
    Element raw = {.bits = value.bits};
    if (dtype == DTYPE_F16)
        raw.bits = float16_bits((float)value.real);
    else if (dtype == DTYPE_BF16)
        raw.bits = bfloat16_bits((float)value.real);
    else if (dtype == DTYPE_F32)
        raw.f32 = (float)value.real;
    else if (dtype == DTYPE_BOOL)
        raw.bits &= 1;
    memcpy(element, &raw, (size_t)dtype_bytes(dtype));
}

Scalar scalar_round(DType dtype, Scalar value) {
    Element element;
    scalar_store(dtype, &element, value);
    return scalar_load(dtype, &element);
}

static Scalar saturate(DType to, double value) {
    bool is_signed = dtype_is(to, KIND_SIGNED);
    double limit = ldexp(1, 8 * dtype_bytes(to) - is_signed);
    if (isnan(value))
        return (Scalar){0};
    if (value >= limit)
        return scalar_highest(to);
    if (value <= (is_signed ? -limit : 0))
        return scalar_lowest(to);
    return is_signed ? (Scalar){.integer = (int64_t)value} : (Scalar){.bits = (uint64_t)value};
}

Scalar scalar_convert(DType from, DType to, Scalar value) {
    bool from_float = dtype_is(from, KIND_FLOAT);
    if (to == DTYPE_BOOL)
        return (Scalar){.bits = from_float ? value.real != 0 : value.bits != 0};
    if (from_float && dtype_is(to, KIND_INTEGER))
        return saturate(to, value.real);
    if (!from_float && dtype_is(to, KIND_FLOAT)) {
        // Straight to float32, since going through float64 would round twice.
        if (dtype_is(from, KIND_SIGNED))
            value.real = to == DTYPE_F64 ? (double)value.integer : (float)value.integer;
        else
            value.real = to == DTYPE_F64 ? (double)value.bits : (float)value.bits;
    }
    return scalar_round(to, value);
}

Scalar scalar_lowest(DType dtype) {
    if (dtype_is(dtype, KIND_FLOAT))
        return (Scalar){.real = -INFINITY};
    return (Scalar){.bits = dtype_is(dtype, KIND_SIGNED) ? ~scalar_highest(dtype).bits : 0};
}

Scalar scalar_highest(DType dtype) {
    if (dtype_is(dtype, KIND_FLOAT))
        return (Scalar){.real = INFINITY};
    if (dtype == DTYPE_BOOL)
        return (Scalar){.bits = 1};
    int unused = 64 - 8 * dtype_bytes(dtype) + dtype_is(dtype, KIND_SIGNED);
    return (Scalar){.bits = UINT64_MAX >> unused};
}

bool flush_subnormals(bool flush) {
#if defined(__x86_64__)
    const unsigned mode = 0x8040; // flush to zero, and treat subnormal operands as zero
    unsigned control = _mm_getcsr();
    _mm_setcsr(flush ? control | mode : control & ~mode);
#else
    const unsigned mode = 1U << 24; // AArch64's FZ
    unsigned control = __builtin_aarch64_get_fpcr();
    __builtin_aarch64_set_fpcr(flush ? control | mode : control & ~mode);
#endif
    return (control & mode) != 0;
}
