// Terms: the scalar arithmetic of one point of a kernel's loops, the same for every device.
// Equal terms are shared and constant ones are folded. A kernel owns its terms.
#pragma once

#include "common/primitives/primitives.h"

// constant + the sum of steps[l] * (loop l's variable) + dynamic
typedef struct {
    int64_t constant;
    int64_t steps[MAX_RANK];
    const Term *dynamic; // int64, or NULL
} Affine;

typedef enum {
    TERM_CONSTANT,
    TERM_INDEX,      // `affine`, as int32 or int64
    TERM_LOAD,       // element `affine` of `buffer`; anything at all where `guard` is false
    TERM_APPLY,      // an elementwise primitive that has no expansion
    TERM_ACCUMULATE, // operands[0], times any operands[1], combined along the accumulating loops
} TermKind;

struct Term {
    TermKind kind;
    DType dtype;
    Scalar constant;
    Affine affine;
    int buffer; // for a check, its number in the kernel
    const Term *guard;
    const Primitive *primitive;
    Combiner combiner;
    const Term *operands[3];

    // The fields above identify the term; these follow from them.
    int id;         // its position in the kernel's list, where operands come first
    unsigned loops; // a bit for each loop whose variable it depends on
    bool late;      // it depends on an accumulation
};

// Where a kernel puts a term.
typedef struct {
    const Term *value;
    int buffer;
    Affine address;
    const Term *guard; // NULL for always
    Combiner combiner; // joins the value with what is there; COMBINE_NONE overwrites it
} Store;

struct Kernel {
    Arena *arena;
    LIST(Term *) terms;
    GHashTable *shared;

    Dims extents;          // of the loops
    unsigned accumulating; // a bit for each loop that accumulation runs along
    unsigned bounded;      // a bit for each loop whose range is an argument
    unsigned ordered;      // a bit for each loop whose iterations must run one by one, in order
    bool running;          // stores see accumulations so far, as in a scan
    int buffer_count;
    LIST(Store) stores;
    Nodes checks;
};

Kernel *kernel_create(Arena *arena);

enum {
    MAX_TERM_INPUTS = 5
};

// Lists the terms that a term is made from, and returns their number.
int term_inputs(const Term *term, const Term *inputs[MAX_TERM_INPUTS]);

// Sets `loops` and `late`, from those of its inputs.
void term_note_dependences(const Kernel *k, Term *term);

const Term *term_constant(Kernel *k, DType dtype, Scalar value);
const Term *term_real(Kernel *k, DType dtype, double value);     // converted to the dtype
const Term *term_integer(Kernel *k, DType dtype, int64_t value); // likewise

// Any elementwise primitive but convert, bitcast and check. Special functions are expanded, and
// 16-bit floats are computed in float32.
const Term *term_apply(Kernel *k, const Primitive *primitive, const Term *const *operands);
const Term *term_unary(Kernel *k, const Primitive *primitive, const Term *x);
const Term *term_binary(Kernel *k, const Primitive *primitive, const Term *x, const Term *y);
const Term *term_select(Kernel *k, const Term *condition, const Term *if_true,
                        const Term *if_false);
const Term *term_convert(Kernel *k, const Term *x, DType dtype);
const Term *term_bitcast(Kernel *k, const Term *x, DType dtype);

// x, reporting `node` wherever `ok` is false.
const Term *term_check(Kernel *k, Node *node, const Term *ok, const Term *x);

// Whether 0 <= index < extent, folded where the loops' extents decide it.
const Term *term_within(Kernel *k, Affine index, int64_t extent);

// Both conditions, either of which may be NULL for true.
const Term *term_both(Kernel *k, const Term *a, const Term *b);

const Term *term_index(Kernel *k, DType dtype, Affine affine);
const Term *term_load(Kernel *k, DType dtype, int buffer, Affine address, const Term *guard);

// `factor` may be NULL. Otherwise the combiner is the sum, and what is added is x * factor.
const Term *term_accumulate(Kernel *k, Combiner combiner, const Term *x, const Term *factor);

// A float32 sum of products, whose factors are uint32 that each hold two bfloat16.
const Term *term_sum_pairs(Kernel *k, const Term *x, const Term *factor);

static inline bool term_sums_pairs(const Term *accumulation) {
    return accumulation->dtype != accumulation->operands[0]->dtype;
}

Affine affine_loop(int loop);
Affine affine_of_term(Kernel *k, const Term *integer);
Affine affine_scale(Kernel *k, Affine affine, int64_t factor, int64_t addend);
Affine affine_add(Kernel *k, Affine a, Affine b);
unsigned affine_loops(const Affine *affine);
