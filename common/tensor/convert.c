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

// The slips that NumPy's defaults lead to, at full speed. False if a value needs a closer look.
VECTORISED static bool convert_quickly(DType to, void *out, DType from, const void *in,
                                       int64_t count) {
    int lost = 0;
    if (to == DTYPE_F32 && from == DTYPE_F64) {
        for (int64_t i = 0; i < count; i++) {
            float value = ((float *)out)[i] = (float)((const double *)in)[i];
            lost |= fabsf(value) == INFINITY;
        }
    } else if (to == DTYPE_I32 && from == DTYPE_I64) {
        for (int64_t i = 0; i < count; i++) {
            int32_t value = ((int32_t *)out)[i] = (int32_t)((const int64_t *)in)[i];
            lost |= value != ((const int64_t *)in)[i];
        }
    } else if (to == DTYPE_F32 && from == DTYPE_U8) {
        for (int64_t i = 0; i < count; i++)
            ((float *)out)[i] = ((const uint8_t *)in)[i];
    } else {
        return false;
    }
    return !lost;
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
