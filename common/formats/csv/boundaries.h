// Where a text may be divided between rows, so that its parts can be cut apart from each other.
#pragma once

#include "common/tensor/strings.h"

typedef struct {
    char delimiter;
    char line_end; // the last byte of one
} Punctuation;

// The length of the whole rows with which some of a table begins; all of it, if a misquoted cell
// hides their ends.
size_t measure_rows(Bytes text, Punctuation punctuation);

int64_t count_bytes(Bytes text, char byte);
