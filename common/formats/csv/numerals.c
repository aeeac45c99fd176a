#include "common/formats/csv/numerals.h"

#include "common/formats/csv/decimals.h"
#include "common/tensor/convert.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// C++17's from_chars and to_chars, which are exact and several times as fast as strtod and printf.
typedef struct {
    const char *end;
    int failure;
} Conversion;

extern Conversion read_float(const char *start, const char *end, float *value,
                             int format) __asm__("_ZSt10from_charsPKcS0_RfSt12chars_format");
extern Conversion read_double(const char *start, const char *end, double *value,
                              int format) __asm__("_ZSt10from_charsPKcS0_RdSt12chars_format");
extern Conversion write_float(char *start, char *end, float value) __asm__("_ZSt8to_charsPcS_f");
extern Conversion write_double(char *start, char *end, double value) __asm__("_ZSt8to_charsPcS_d");

enum {
    GENERAL_FORMAT = 3,
    LONGEST_NUMERAL = 400,
    QUOTED_BYTES = 60,
};

#define EXACT_INTEGERS 0x1p53

bool cell_is(Bytes cell, const char *word) {
    return cell.length == strlen(word) && g_ascii_strncasecmp(cell.data, word, cell.length) == 0;
}

bool is_missing(Bytes cell) {
    return cell.length == 0 ||
           (cell.length <= strlen("null") && (cell_is(cell, "NA") || cell_is(cell, "N/A") ||
                                              cell_is(cell, "#N/A") || cell_is(cell, "null")));
}

// Spaces of any width, and apostrophes, group thousands in some countries.
#define GROUPED(others)                                                                            \
    "(?:[0-9]*|[1-9][0-9]{0,2}(?:[" others " '\\x{a0}\\x{202f}\\x{2019}][0-9]{3})+)"
#define NUMERAL(mark, others)                                                                      \
    "^\\s*[-+\\x{2212}]?" GROUPED(others) "(?:[" mark "][0-9]*)?(?:[eE][-+]?[0-9]+)?\\s*$"

static bool fits_mark(Bytes cell, DecimalMark mark) {
    static GRegex *patterns[MARK_COMMA + 1];
    if (g_once_init_enter(&patterns[mark]))
        g_once_init_leave(&patterns[mark],
                          g_regex_new(mark == MARK_COMMA ? NUMERAL(",", ".") : NUMERAL(".", ","),
                                      G_REGEX_OPTIMIZE, 0, NULL));
    bool has_digit = false;
    for (size_t i = 0; i < MIN(cell.length, LONGEST_NUMERAL) && !has_digit; i++)
        has_digit = g_ascii_isdigit(cell.data[i]);
    return has_digit && cell.length < LONGEST_NUMERAL &&
           g_utf8_validate_len(cell.data, cell.length, NULL) &&
           g_regex_match_full(patterns[mark], cell.data, (gssize)cell.length, 0, 0, NULL, NULL);
}

DecimalMark numeral_mark(Bytes cell) {
    if (!memchr(cell.data, '.', cell.length) && !memchr(cell.data, ',', cell.length))
        return MARK_UNKNOWN;
    bool point = fits_mark(cell, MARK_POINT), comma = fits_mark(cell, MARK_COMMA);
    if (point == comma)
        return MARK_UNKNOWN;
    return point ? MARK_POINT : MARK_COMMA;
}

// The digits, the signs, the exponent and a point. `plain` has room for LONGEST_NUMERAL bytes.
static void strip(Bytes cell, char mark, char *plain) {
    for (const char *at = cell.data; at < cell.data + cell.length; at = g_utf8_next_char(at)) {
        if (*at == mark)
            *plain++ = '.';
        else if (*at == '-' || g_utf8_get_char(at) == 0x2212)
            *plain++ = '-';
        else if (g_ascii_isalnum(*at))
            *plain++ = *at;
    }
    *plain = '\0';
}

// Rewrites a cell as C would write its number.
static bool make_plain(Bytes cell, DecimalMark mark, char *plain, Error *error) {
    static const char *const words[][2] = {
        {"true", "1"},    {"false", "0"},      {"nan", "nan"},
        {"-nan", "nan"},  {"inf", "inf"},      {"+inf", "inf"},
        {"-inf", "-inf"}, {"infinity", "inf"}, {"-infinity", "-inf"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (cell_is(cell, words[i][0]))
            return g_strlcpy(plain, words[i][1], LONGEST_NUMERAL);
    bool point = fits_mark(cell, MARK_POINT), comma = fits_mark(cell, MARK_COMMA);
    if (!point && !comma)
        return FAIL(error, ERROR_INVALID, "is not a number");
    if (mark == MARK_UNKNOWN && point && comma && memchr(cell.data, ',', cell.length))
        return FAIL(error, ERROR_INVALID,
                    "may have a decimal comma or grouped thousands; save the file with decimal "
                    "points and no groups");
    if (mark == MARK_UNKNOWN)
        mark = point ? MARK_POINT : MARK_COMMA;
    if (!(mark == MARK_POINT ? point : comma))
        return FAIL(error, ERROR_INVALID, "does not have the decimal %s of the file's first rows",
                    mark == MARK_POINT ? "point" : "comma");
    strip(cell, mark == MARK_POINT ? '.' : ',', plain);
    return true;
}

static bool read_digits(Bytes cell, int64_t *value) {
    return decimal_read(cell, '.', DTYPE_I64, value);
}

bool is_numeral(Bytes cell) {
    char plain[LONGEST_NUMERAL];
    Error error;
    int64_t integer = 0;
    return read_digits(cell, &integer) || make_plain(cell, MARK_POINT, plain, &error) ||
           make_plain(cell, MARK_COMMA, plain, &error);
}

// Not inlined, since its buffer would slow down the common case.
G_GNUC_NO_INLINE static bool read_slowly(Bytes cell, DecimalMark mark, DType dtype, void *element,
                                         Error *error) {
    char plain[LONGEST_NUMERAL];
    if (!make_plain(cell, mark, plain, error))
        return false;
    Scalar value;
    DType from = DTYPE_F64;
    bool is_integer = dtype_is(dtype, KIND_INTEGER);
    if (is_integer &&
        g_ascii_string_to_signed(plain, 10, INT64_MIN, INT64_MAX, &value.integer, NULL))
        from = DTYPE_I64;
    else if (is_integer && g_ascii_string_to_unsigned(plain, 10, 0, UINT64_MAX, &value.bits, NULL))
        from = DTYPE_U64;
    else
        value.real = g_ascii_strtod(plain, NULL);
    // A large integer in any other form has lost digits.
    bool lost = from == DTYPE_F64 && !strchr(plain, 'n') &&
                (is_integer ? fabs(value.real) >= EXACT_INTEGERS : isinf(value.real));
    return (!lost && convert_elements(dtype, element, from, &value, 1, error)) ||
           FAIL(error, ERROR_INVALID, "is not a value of %s", dtype_name(dtype));
}

// For the forms that C writes.
static bool read_quickly(Bytes cell, DType dtype, void *element, Error *error) {
    const char *end = cell.data + cell.length;
    if (dtype == DTYPE_F32) {
        Conversion read = read_float(cell.data, end, element, GENERAL_FORMAT);
        return !read.failure && read.end == end;
    }
    int64_t integer = 0;
    bool is_integer = dtype_is(dtype, KIND_INTEGER);
    if (is_integer && read_digits(cell, &integer))
        return convert_elements(dtype, element, DTYPE_I64, &integer, 1, error);
    double value = 0;
    Conversion read = read_double(cell.data, end, &value, GENERAL_FORMAT);
    if (read.failure || read.end != end || (is_integer && !(fabs(value) < EXACT_INTEGERS)))
        return false;
    if (dtype == DTYPE_F64)
        return memcpy(element, &value, sizeof value);
    return convert_elements(dtype, element, DTYPE_F64, &value, 1, error);
}

G_GNUC_NO_INLINE static bool read_with_comma(Bytes cell, DType dtype, void *element, Error *error) {
    char copy[LONGEST_NUMERAL];
    if (cell.length > sizeof copy || memchr(cell.data, '.', cell.length))
        return false;
    char *comma = memchr(memcpy(copy, cell.data, cell.length), ',', cell.length);
    if (comma)
        *comma = '.';
    return read_quickly((Bytes){copy, cell.length}, dtype, element, error);
}

static bool blame_cell(Bytes cell, Error *error) {
    g_autofree char *shown = g_utf8_make_valid(cell.data, (gssize)MIN(cell.length, QUOTED_BYTES));
    g_autofree char *cause = g_strdup(error->message);
    return FAIL(error, ERROR_INVALID, "'%s' %s", shown, cause);
}

bool numeral_read(Bytes cell, DecimalMark mark, DType dtype, void *element, Error *error) {
    return (mark == MARK_COMMA ? read_with_comma : read_quickly)(cell, dtype, element, error) ||
           read_slowly(cell, mark, dtype, element, error) || blame_cell(cell, error);
}

void numeral_append(GString *text, DType dtype, const void *element) {
    DType part = dtype_component(dtype);
    Scalar value = scalar_load(part, element);
    char digits[32], *limit = digits + sizeof digits;
    const char *end = digits;
    if (part == DTYPE_F64)
        end = write_double(digits, limit, value.real).end;
    else if (dtype_is(part, KIND_FLOAT))
        end = write_float(digits, limit, (float)value.real).end;
    else if (dtype_is(part, KIND_SIGNED))
        end += g_snprintf(digits, sizeof digits, "%" PRId64, value.integer);
    else
        end += g_snprintf(digits, sizeof digits, "%" PRIu64, value.bits);
    g_string_append_len(text, digits, end - digits);
    if (part == dtype)
        return;
    const char *imaginary = (const char *)element + dtype_bytes(part);
    if (!signbit(scalar_load(part, imaginary).real))
        g_string_append_c(text, '+');
    numeral_append(text, part, imaginary);
    g_string_append_c(text, 'j');
}
