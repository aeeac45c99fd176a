// Running programs by plain evaluation, and comparing what they give.
#pragma once

#include "common/ir/ir.h"

typedef LIST(const Tensor *) Tensors;

// The contents of feeds and variables.
typedef struct {
    LIST(const char *) names;
    Tensors tensors;
} Bindings;

void bind_input(Arena *arena, Bindings *bindings, const char *name, const Tensor *tensor);
const Tensor *bound_tensor(const Bindings *bindings, const Port *port);

// Integers from -limit to limit, as far as the dtype has them.
Tensor *tensor_of_small_integers(Arena *arena, GRand *random, Type type, int limit);

// Small integers for each of the program's inputs.
Bindings bind_small_integers(Arena *arena, const Program *program);

// The outputs belong to `arena`, to the bindings or to the program.
bool evaluate_program(Arena *arena, const Program *program, const Bindings *bindings,
                      Tensors *outputs, Error *error);

// Every element is within `ulps` units in the last place of the expected one. All NaNs are alike,
// and so are the zeros and the subnormals that are flushed to them.
bool tensors_agree(const Tensor *actual, const Tensor *expected, double ulps, Error *error);

// A hash of the tensor's bits, other than the sign and payload of its NaNs, which mean nothing.
uint64_t tensor_digest(const Tensor *tensor);
