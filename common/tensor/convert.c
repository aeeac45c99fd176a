#include "common/tensor/convert.h"

#include "common/base/vectorise.h"

#include <math.h>

bool conversion_rounds(DType to, DType from) {
    to = dtype_component(to);
    from = dtype_component(from);
    return dtype_is(to, KIND_FLOAT) && dtype_is(from, KIND_FLOAT) && to != from &&
           dtype_bytes(to) <= dtype_bytes(from);
}

// A long double holds every value of every real dtype.
static long double exact_value(DType dtype, Scalar value) {
    if (dtype_is(dtype, KIND_FLOAT))
        return value.real;
    return dtype_is(dtype, KIND_SIGNED) ? (long double)value.integer : (long double)value.bits;
}

static bool convert_real(DType to, void *out, DType from, const void *in, Error *error) {
    Scalar value = scalar_load(from, in);
    scalar_store(to, out, scalar_convert(from, to, value));
    Scalar stored = scalar_load(to, out);
    bool kept = dtype_is(from, KIND_FLOAT) && dtype_is(to, KIND_FLOAT)
                    ? !isinf(stored.real) || isinf(value.real)
                    : exact_value(to, stored) == exact_value(from, value);
    return kept ||
           FAIL(error, ERROR_INVALID, "%s cannot hold the %s value %.*Lg", dtype_name(to),
                dtype_name(from), dtype_is(from, KIND_FLOAT) ? 15 : 20, exact_value(from, value));
}

#define CONVERT_IF(TO, To, FROM, From, doubtful)                                                   \
    if (to == (TO) && from == (FROM)) {                                                            \
        int doubts = 0;                                                                            \
        for (int64_t i = 0; i < count; i++) {                                                      \
            From given = ((const From *)in)[i];                                                    \
            To stored = ((To *)out)[i] = (To)given;                                                \
            doubts |= (doubtful);                                                                  \
        }                                                                                          \
        return !doubts;                                                                            \
    }

// The pairs that NumPy's defaults lead to, at full speed. False if a value needs a closer look.
VECTORISED static bool convert_quickly(DType to, void *out, DType from, const void *in,
                                       int64_t count) {
    CONVERT_IF(DTYPE_F32, float, DTYPE_F64, double, fabsf(stored) == INFINITY)
    CONVERT_IF(DTYPE_F32, float, DTYPE_I64, int64_t, fabsf(stored) >= 0x1p24F)
    CONVERT_IF(DTYPE_F32, float, DTYPE_I32, int32_t, fabsf(stored) >= 0x1p24F)
    CONVERT_IF(DTYPE_F32, float, DTYPE_U8, uint8_t, stored != given)
    CONVERT_IF(DTYPE_F64, double, DTYPE_F32, float, stored != given)
    CONVERT_IF(DTYPE_I32, int32_t, DTYPE_I64, int64_t, stored != given)
    CONVERT_IF(DTYPE_I64, int64_t, DTYPE_I32, int32_t, stored != given)
    return false;
}

bool convert_elements(DType to, void *out, DType from, const void *in, int64_t count,
                      Error *error) {
    if (dtype_is(from, KIND_COMPLEX)) {
        if (!dtype_is(to, KIND_COMPLEX))
            return FAIL(error, ERROR_INVALID, "%s cannot hold %s values", dtype_name(to),
                        dtype_name(from));
        return convert_elements(dtype_component(to), out, dtype_component(from), in, 2 * count,
                                error);
    }
    if (convert_quickly(to, out, from, in, count))
        return true;
    DType part = dtype_component(to);
    for (int64_t i = 0; i < count; i++) {
        char *element = (char *)out + i * dtype_bytes(to);
        if (!convert_real(part, element, from, (const char *)in + i * dtype_bytes(from), error))
            return false;
        if (part != to)
            scalar_store(part, element + dtype_bytes(part), (Scalar){.real = 0});
    }
    return true;
}
