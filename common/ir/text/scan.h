// Reads the literals of the text form. Each function first skips blanks, but never a line's end.
// Those named `accept` return false if the thing is not there; the others then fill the error too.
#pragma once

#include "common/ir/ir.h"

typedef struct {
    const char *at;
    const char *end;
    int line;
    Arena *arena; // owns the strings and tensors that are read
    Error *error;
} Scanner;

typedef struct {
    char text[64];
} Word;

char scan_peek(Scanner *scanner);
bool scan_accept(Scanner *scanner, char symbol);
bool scan_accept_word(Scanner *scanner, const char *word);

// Always false: fails with "expected WHAT", and what is there instead.
bool scan_expected(Scanner *scanner, const char *what);

bool scan_symbol(Scanner *scanner, char symbol);

// Moves to the next line that has more than a comment, or to the end.
void scan_skip_empty_lines(Scanner *scanner);
bool scan_line_end(Scanner *scanner);

bool scan_word(Scanner *scanner, Word *word);
bool scan_choice(Scanner *scanner, const char *const *words, int count, int *choice);
bool scan_integer(Scanner *scanner, int64_t *value);
bool scan_count(Scanner *scanner, int *value); // 0 to INT_MAX
bool scan_string(Scanner *scanner, const char **text);
bool scan_dtype(Scanner *scanner, DType *dtype);
bool scan_combiner(Scanner *scanner, Combiner *combiner);
bool scan_dims(Scanner *scanner, Dims *dims);
bool scan_type(Scanner *scanner, Type *type);
bool scan_tensor(Scanner *scanner, const Tensor **tensor);
