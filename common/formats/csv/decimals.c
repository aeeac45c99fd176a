#include "common/formats/csv/decimals.h"

#include <float.h>

__extension__ typedef unsigned __int128 Wide;

enum {
    WORD = sizeof(uint64_t),
    MOST_DIGITS = 19,   // that uint64 always holds
    LONGEST = 32,       // cell
    EXPONENT_BYTES = 4, // as in e-03
    SLACK = 2,          // units that a Decimal may lack
};

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

// 5 to the power of minus the index is multiplier / 2^(63 + bits), less than one unit too small.
#define BITS(five) (64 - __builtin_clzll(five))
#define FIFTH(five)                                                                                \
    { (uint64_t)((((Wide)1 << (63 + BITS(five))) - 1) / (five)), BITS(five) }
#define FOUR_FIFTHS(five) FIFTH(five), FIFTH(5 * (five)), FIFTH(25 * (five)), FIFTH(125 * (five))
static const struct {
    uint64_t multiplier;
    int bits;
} FIFTHS[] = {
    FOUR_FIFTHS(1ULL),         FOUR_FIFTHS(625ULL),          FOUR_FIFTHS(390625ULL),
    FOUR_FIFTHS(244140625ULL), FOUR_FIFTHS(152587890625ULL), FOUR_FIFTHS(95367431640625ULL)};
static const uint32_t WORD_TENS[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};

// Each digit becomes its value, with the first in the lowest byte.
static inline uint64_t load_digits(const char *at) {
    uint64_t word;
    memcpy(&word, at, WORD);
    return GUINT64_FROM_LE(word) ^ EACH_BYTE('0');
}

// The high bit of the first byte that is over 9, and perhaps of later ones.
static inline uint64_t non_digits(uint64_t word) {
    return ((word + EACH_BYTE(0x80 - 10)) | word) & EACH_BYTE(0x80);
}

// Appends a word's first digits, from none to all, by pairs, then fours, then eights.
static inline bool append_word(uint64_t word, size_t count, uint64_t *number) {
    size_t half_shift = 4 * (WORD - count);
    word = word << half_shift << half_shift;
    uint64_t sums = (word * (10 << 8 | 1) >> 8) & 0x00ff00ff00ff00ff;
    sums = (sums * (100 << 16 | 1) >> 16) & 0x0000ffff0000ffff;
    *number = *number * WORD_TENS[count] + (sums * (UINT64_C(10000) << 32 | 1) >> 32);
    return !non_digits(word);
}

static inline bool append_digits(const char *at, size_t count, uint64_t *number) {
    bool ok = true;
    for (; count > WORD; count -= WORD, at += WORD)
        ok &= append_word(load_digits(at), WORD, number);
    return append_word(load_digits(at), count, number) && ok;
}

static inline bool read_integer(Bytes cell, int64_t *value) {
    uint64_t is_negative = cell.data[0] == '-', magnitude = 0;
    size_t digits = cell.length - is_negative;
    bool ok = digits > 0 && digits < MOST_DIGITS &&
              append_digits(cell.data + is_negative, digits, &magnitude);
    *value = (int64_t)((magnitude ^ -is_negative) + is_negative);
    return ok;
}

// Its value is from `units` to `units` + SLACK times `unit`, which is plus or minus a power of two.
// If both ends round to the same number, so does the true value.
typedef struct {
    uint64_t units;
    double unit;
} Decimal;

// digits / 10^scale
static inline Decimal divide(uint64_t digits, size_t scale, uint64_t is_negative) {
    int zeros = __builtin_clzll(digits | 1);
    int exponent = 2 - zeros - FIFTHS[scale].bits - (int)scale;
    uint64_t unit = is_negative << 63 | (uint64_t)(exponent + DBL_MAX_EXP - 1)
                                            << (DBL_MANT_DIG - 1);
    Decimal decimal = {(uint64_t)((Wide)(digits << zeros) * FIFTHS[scale].multiplier >> 65)};
    memcpy(&decimal.unit, &unit, sizeof unit);
    return decimal;
}

G_ALWAYS_INLINE static inline bool read_decimal(Bytes cell, char point, Decimal *decimal) {
    int is_negative = cell.data[0] == '-';
    const char *at = cell.data + is_negative;
    size_t length = cell.length - (size_t)is_negative;
    uint64_t exponent = 0, digits = 0;
    if (length > EXPONENT_BYTES && (at[length - EXPONENT_BYTES] | ('a' - 'A')) == 'e') {
        length -= EXPONENT_BYTES;
        char sign = at[length + 1];
        if ((sign != '+' && sign != '-') || !append_digits(at + length + 2, 2, &exponent))
            return false;
        exponent = sign == '-' ? -exponent : exponent;
    }
    uint64_t first = load_digits(at), others = non_digits(first);
    size_t whole = MIN(others ? (size_t)__builtin_ctzll(others) / 8 : WORD, length);
    bool has_point = whole < length;
    size_t fraction = length - whole - has_point, scale = fraction - exponent;
    if (whole == 0 || (has_point & (at[whole] != point)) || whole + fraction > MOST_DIGITS ||
        scale >= G_N_ELEMENTS(FIFTHS))
        return false;
    append_word(first, whole, &digits);
    bool ok = append_digits(at + whole + has_point, fraction, &digits);
    *decimal = divide(digits, scale, (uint64_t)is_negative);
    return ok;
}

static inline bool round_to_float(Decimal decimal, float *value) {
    float rounded = (float)decimal.units;
    *value = (float)(rounded * decimal.unit);
    return (rounded == (float)(decimal.units + SLACK)) | (decimal.units == 0);
}

static inline bool round_to_double(Decimal decimal, double *value) {
    double rounded = (double)decimal.units;
    *value = rounded * decimal.unit;
    return (rounded == (double)(decimal.units + SLACK)) | (decimal.units == 0);
}

bool decimal_read_padded(Bytes cell, char point, DType dtype, void *element) {
    if (cell.length == 0 || cell.length > LONGEST)
        return false;
    Decimal decimal;
    if (dtype == DTYPE_F32)
        return read_decimal(cell, point, &decimal) && round_to_float(decimal, element);
    if (dtype == DTYPE_F64)
        return read_decimal(cell, point, &decimal) && round_to_double(decimal, element);
    int64_t integer;
    if (!read_integer(cell, &integer))
        return false;
    if (dtype == DTYPE_I32)
        return (*(int32_t *)element = (int32_t)integer) == integer;
    if (dtype == DTYPE_U8)
        return (*(uint8_t *)element = (uint8_t)integer) == integer;
    if (dtype == DTYPE_I64)
        *(int64_t *)element = integer;
    return dtype == DTYPE_I64;
}

bool decimal_read(Bytes cell, char point, DType dtype, void *element) {
    char padded[LONGEST + DECIMAL_PADDING] = {0};
    return cell.length <= LONGEST &&
           decimal_read_padded((Bytes){padded, bytes_put(padded, cell)}, point, dtype, element);
}
