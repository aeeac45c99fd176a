// CRC32C as TensorFlow's files store it: masked, so that data with checksums in it checks well.
//
// A checksum is linear in the data, so the workers can check a tensor of which each has read only a
// part. A Remainder is that linear part: the parts' remainders, each taken with zeros in place of
// the other parts, combine by exclusive or.
#pragma once

#include <stdint.h>

// All zeros is that of no bytes.
typedef struct {
    uint32_t bits;
    int64_t length;

    int64_t gap; // the last one skipped, and what it multiplies the bits by
    uint32_t gap_factor;
} Remainder;

void remainder_add(Remainder *remainder, const void *data, int64_t bytes);
void remainder_skip_to(Remainder *remainder, int64_t length); // adds zeros, in no time
uint32_t remainder_checksum(Remainder remainder);

uint32_t checksum_of(const void *data, int64_t bytes);
