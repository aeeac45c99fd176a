// What the makers of random nodes work with.
#pragma once

#include "common/ir/compose.h"
#include "tests/unit/support/random/random_program.h"

enum {
    PALETTE_SIZE = 4
};

typedef struct {
    Builder *b;
    GRand *random;
    Recipe recipe;
    Bindings inputs;
    Values pool;                   // what the region being built may use, oldest first
    Values approximate;            // results of special functions
    GArray *bounds;                // see bound_of
    int depth;                     // of the region being built
    int64_t palette[PALETTE_SIZE]; // the usual extents, few so that shapes meet again
    int64_t max_elements;
    bool is_large;   // enough for blocks, threads and the library
    bool is_uniform; // most values have one type, so that they can take each other's buffers
} Generator;

// Adds some nodes, one of them with the primitive. Returns a value for the pool, or NULL.
typedef Value *(*Maker)(Generator *g, const Primitive *primitive);

// Adds what one maker makes to the pool.
void generate_step(Generator *g);

// Adds one large operation to the pool, of a kind that follows from the seed.
void generate_large(Generator *g);

int between(Generator *g, int64_t low, int64_t high); // both included
bool one_in(Generator *g, int times);
DType any_dtype(Generator *g, unsigned kinds);
int64_t any_extent(Generator *g);
Dims any_shape(Generator *g, int rank);
Dims any_axes(Generator *g, int rank); // ascending, and not empty if there is an axis
bool fits(const Generator *g, Dims shape);

// An input, or inside a region a constant, with these contents.
Value *source_of(Generator *g, const Tensor *tensor);
Value *new_source(Generator *g, Type type);

// Usually from the pool.
Value *any_value(Generator *g, unsigned kinds, int min_rank);
Value *value_of_type(Generator *g, Type type);

// Indices for an axis, some of them out of range unless they must be valid.
Value *indices_for(Generator *g, Type type, int64_t extent, bool valid);

// If an inexact value is known to hold only integers, the most that they are in size; else
// infinity.
double bound_of(const Generator *g, const Value *value);
Value *with_bound(Generator *g, Value *value, double bound);

// x, or if its bound is above the limit, small integers that depend on it.
Value *tamed(Generator *g, Value *x, double limit);

// x with no negative zero, subnormal or NaN, so that its bits are certain.
Value *settled(Generator *g, Value *x);

Value *make_arithmetic(Generator *g, const Primitive *primitive);
Value *make_special(Generator *g, const Primitive *primitive);
Value *make_select(Generator *g, const Primitive *primitive);
Value *make_convert(Generator *g, const Primitive *primitive);
Value *make_bitcast(Generator *g, const Primitive *primitive);
Value *make_check(Generator *g, const Primitive *primitive);
Value *make_complex_number(Generator *g, const Primitive *primitive);

Value *make_constant(Generator *g, const Primitive *primitive);
Value *make_iota(Generator *g, const Primitive *primitive);
Value *make_broadcast(Generator *g, const Primitive *primitive);
Value *make_transpose(Generator *g, const Primitive *primitive);
Value *make_slice(Generator *g, const Primitive *primitive);
Value *make_pad(Generator *g, const Primitive *primitive);
Value *make_concatenate(Generator *g, const Primitive *primitive);
Value *make_window(Generator *g, const Primitive *primitive);
Value *make_stencil(Generator *g, const Primitive *primitive);
Value *make_gather(Generator *g, const Primitive *primitive);
Value *make_reshape(Generator *g, const Primitive *primitive);

Value *make_reduce(Generator *g, const Primitive *primitive);
Value *make_scan(Generator *g, const Primitive *primitive);
Value *make_scatter(Generator *g, const Primitive *primitive);
Value *make_dot(Generator *g, const Primitive *primitive);
Value *make_convolution(Generator *g, const Primitive *primitive);
Value *make_top_k(Generator *g, const Primitive *primitive);
Value *make_kth_largest(Generator *g, const Primitive *primitive);
Value *make_sort(Generator *g, const Primitive *primitive);
Value *make_sized(Generator *g, const Primitive *primitive);

Value *make_while(Generator *g, const Primitive *primitive);
Value *make_case(Generator *g, const Primitive *primitive);
Value *make_keep(Generator *g, const Primitive *primitive);
