#include "master/ops/numerals.h"

#include <stdlib.h>
#include <string.h>

bool parse_numeral(Bytes text, DType dtype, void *element) {
    g_autofree char *copy = g_strndup(text.data, text.length);
    if (strlen(copy) != text.length || !*g_strstrip(copy))
        return false;
    Scalar value = {0};
    char *end = "";
    bool in_range = true;
    if (dtype_is(dtype, KIND_SIGNED))
        in_range = g_ascii_string_to_signed(copy, 10, scalar_lowest(dtype).integer,
                                            scalar_highest(dtype).integer, &value.integer, NULL);
    else if (dtype_is(dtype, KIND_UNSIGNED))
        in_range =
            g_ascii_string_to_unsigned(copy, 10, 0, scalar_highest(dtype).bits, &value.bits, NULL);
    else if (dtype_is(dtype, KIND_FLOAT))
        value.real = dtype == DTYPE_F32 ? strtof(copy, &end) : strtod(copy, &end);
    else
        return false;
    scalar_store(dtype, element, value);
    return in_range && !*end;
}
