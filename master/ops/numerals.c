#include "master/ops/numerals.h"

#include "common/formats/csv/decimals.h"

#include <stdlib.h>
#include <string.h>

enum {
    SHORT_NUMERAL = 64
};

static Bytes without_spaces(Bytes text) {
    while (text.length > 0 && g_ascii_isspace(text.data[0]))
        text = (Bytes){text.data + 1, text.length - 1};
    while (text.length > 0 && g_ascii_isspace(text.data[text.length - 1]))
        text.length--;
    return text;
}

// The C library's needs a copy that ends in NUL, and is several times slower.
static bool parse_integer(Bytes text, bool is_signed, uint64_t most, uint64_t *bits) {
    bool is_negative = is_signed && text.data[0] == '-';
    size_t first = is_negative || (is_signed && text.data[0] == '+');
    uint64_t size = 0;
    for (size_t i = first; i < text.length; i++) {
        unsigned digit = (unsigned char)text.data[i] - '0';
        if (digit > 9 || (size >= UINT64_MAX / 10 && size > (UINT64_MAX - digit) / 10))
            return false;
        size = 10 * size + digit;
    }
    *bits = is_negative ? -size : size;
    return text.length > first && size <= most + is_negative;
}

static bool parse_real(Bytes text, DType dtype, Scalar *value) {
    char brief[SHORT_NUMERAL], *end;
    g_autofree char *lengthy = text.length < sizeof brief ? NULL : g_malloc(text.length + 1);
    char *copy = lengthy ? lengthy : brief;
    copy[bytes_put(copy, text)] = '\0';
    value->real = dtype == DTYPE_F32 ? strtof(copy, &end) : strtod(copy, &end);
    return end == copy + text.length;
}

int64_t parse_numerals(const Bytes *texts, int64_t count, DType dtype, void *elements) {
    bool is_integer = dtype_is(dtype, KIND_INTEGER), is_signed = dtype_is(dtype, KIND_SIGNED);
    uint64_t most = is_integer ? scalar_highest(dtype).bits : 0;
    int64_t size = dtype_bytes(dtype);
    for (int64_t i = 0; i < count; i++) {
        if (!is_integer && decimal_read(texts[i], '.', dtype, (char *)elements + i * size))
            continue;
        Scalar value;
        Bytes text = without_spaces(texts[i]);
        if (text.length == 0 ||
            !(is_integer ? parse_integer(text, is_signed, most, &value.bits)
                         : dtype_is(dtype, KIND_FLOAT) && parse_real(text, dtype, &value)))
            return i;
        if (is_integer && size == sizeof(uint64_t))
            ((uint64_t *)elements)[i] = value.bits;
        else if (is_integer && size == sizeof(uint32_t))
            ((uint32_t *)elements)[i] = (uint32_t)value.bits;
        else
            scalar_store(dtype, (char *)elements + i * size, value);
    }
    return count;
}
