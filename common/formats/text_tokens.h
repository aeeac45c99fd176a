// The tokens of protocol buffers' text format. Errors say at which line and column.
#pragma once

#include "common/tensor/strings.h"

typedef struct {
    Bytes text;
    const char *at;
    Error *error;
} Tokens;

// Passes over spaces and comments, and returns the next character, or -1 at the end.
int tokens_peek(Tokens *tokens);

// Takes the next character if it is this one.
bool tokens_accept(Tokens *tokens, char mark);

// A name, or a number without its sign. Empty if neither is next.
Bytes tokens_word(Tokens *tokens);

// Appends the bytes of one or more quoted strings in a row.
bool tokens_string(Tokens *tokens, GString *bytes);

// Both return false. The second says what stands at `where` instead.
bool tokens_fail(const Tokens *tokens, const char *where, const char *format, ...) PRINTF_LIKE(3);
bool tokens_expected(const Tokens *tokens, const char *where, const char *what);
