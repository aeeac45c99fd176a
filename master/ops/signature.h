// Reading the argument and attribute lists of an op's table entry.
#pragma once

#include "master/ops/op.h"

enum {
    ANY_COUNT = -1,
    MAX_LIST_LENGTH = 1 << 20,
};

// One word of a list: "&name", "name*detail" or "name=detail".
typedef struct {
    bool is_reference;
    char name[64];
    char separator; // '*', '=' or NUL
    char detail[64];
} Word;

// Reads the word at `list` and moves past it. Returns false at the end.
bool next_word(const char **list, Word *word);

// Finds a word by name, and returns its position or -1.
int find_word(const char *list, const char *name, Word *word);

// How many edges an argument stands for in this node, or a whole list of them. May be ANY_COUNT.
int argument_length(Op *op, const Word *argument);
int arguments_length(Op *op, const char *list);

// The position among the node's outputs at which an output argument starts, or -1.
int output_position(Op *op, const char *name);
