#include "common/formats/checksum.h"

#include <glib.h>
#include <isa-l/crc.h>

// Polynomials over GF(2), modulo Castagnoli's. The top bit is the constant term.
static const uint32_t MODULUS = 0x82f63b78, ONE = 0x80000000, X_TO_THE_8 = ONE >> 8;
static const uint32_t MASK_OFFSET = 0xa282ead8;

static uint32_t multiply(uint32_t a, uint32_t b) {
    uint32_t product = 0;
    for (; a != 0; a <<= 1) {
        product ^= a & ONE ? b : 0;
        b = (b >> 1) ^ (b & 1 ? MODULUS : 0);
    }
    return product;
}

static uint32_t factor_for_zeros(int64_t bytes) {
    uint32_t factor = ONE;
    for (uint32_t square = X_TO_THE_8; bytes > 0; bytes >>= 1, square = multiply(square, square))
        if (bytes & 1)
            factor = multiply(factor, square);
    return factor;
}

void remainder_add(Remainder *remainder, const void *data, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        int piece = (int)MIN(bytes - done, 1 << 30);
        remainder->bits = crc32_iscsi((unsigned char *)data + done, piece, remainder->bits);
        done += piece;
    }
    remainder->length += bytes;
}

void remainder_skip_to(Remainder *remainder, int64_t length) {
    int64_t gap = length - remainder->length;
    if (gap == 0)
        return;
    if (gap != remainder->gap)
        remainder->gap_factor = factor_for_zeros(gap);
    remainder->gap = gap;
    remainder->bits = multiply(remainder->bits, remainder->gap_factor);
    remainder->length = length;
}

uint32_t remainder_checksum(Remainder remainder) {
    // The standard starts from all ones, and inverts the result.
    uint32_t crc = ~(remainder.bits ^ multiply(UINT32_MAX, factor_for_zeros(remainder.length)));
    return (crc >> 15 | crc << 17) + MASK_OFFSET;
}

uint32_t checksum_of(const void *data, int64_t bytes) {
    Remainder remainder = {0};
    remainder_add(&remainder, data, bytes);
    return remainder_checksum(remainder);
}
