// Each complex node is replaced by make_complex of real arithmetic on its operands' parts. Its
// users take the parts from there, so in the end make_complex is dead.
#pragma once

#include "master/optimise/rewriter.h"

typedef struct {
    Value *re;
    Value *im;
} Parts;

// A value that is not complex is its own real part.
Parts parts_of(Builder *b, Value *value);

Value *build_from_parts(Builder *b, Parts parts);

static inline bool is_complex(const Value *value) {
    return dtype_is(value->type.dtype, KIND_COMPLEX);
}

extern const Rule complex_arithmetic_rules[];
extern const Rule complex_function_rules[];
