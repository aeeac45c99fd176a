// Every primitive, with its operands and {attributes}.
//
// Complex dtypes are for building only: a pass turns them into pairs of reals before anything is
// evaluated or compiled. Accumulating primitives take no 16-bit floats, and the builder widens
// them, for products too. Only lowering for a GPU makes a product of them, or a convolution with
// {transpose_b}, whose filter is [O, W..., C / groups], or with {transpose_a} as well
// [O, C / groups, W...]. Such a dot gives float32.
#pragma once

#include "common/ir/primitive.h"

// Operands have one shape and, unless noted, one dtype. Integers wrap. Nothing traps.
#define ELEMENTWISE_PRIMITIVES(X)                                                                  \
    X(add)                                                                                         \
    X(subtract)                                                                                    \
    X(multiply)                                                                                    \
    X(divide)    /* integers: towards zero, and x / 0 is x */                                      \
    X(remainder) /* with the dividend's sign; integers: x % 0 is 0 */                              \
    X(maximum)   /* NaN if either is */                                                            \
    X(minimum)                                                                                     \
    X(negate)                                                                                      \
    X(abs)                                                                                         \
    X(floor)                                                                                       \
    X(ceil)                                                                                        \
    X(round) /* halves to even */                                                                  \
    X(sqrt)                                                                                        \
    X(fma) /* a * b + c, rounded once */                                                           \
    X(bit_and)                                                                                     \
    X(bit_or)                                                                                      \
    X(bit_xor)                                                                                     \
    X(bit_not)                                                                                     \
    X(shift_left)  /* by the count modulo the width */                                             \
    X(shift_right) /* likewise; keeps the sign of signed integers */                               \
    X(leading_zeros)                                                                               \
    X(count_ones)                                                                                  \
    X(equal) /* comparisons give booleans */                                                       \
    X(not_equal)                                                                                   \
    X(less)                                                                                        \
    X(less_equal)                                                                                  \
    X(select)  /* (boolean, if true, if false) */                                                  \
    X(convert) /* {dtype}, as scalar_convert */                                                    \
    X(bitcast) /* {dtype} of the same size; not boolean or complex */                              \
    /* (boolean, x) {text}: x, but the step fails with the text where the boolean is false. */     \
    /* A "{}" in the text stands for that element of x, as an integer. */                          \
    X(check)                                                                                       \
    X(make_complex) /* (real part, imaginary part) */                                              \
    X(real)                                                                                        \
    X(imag)

// Elementwise on floats, with C's limits and edge cases.
#define SPECIAL_PRIMITIVES(X)                                                                      \
    X(exp)                                                                                         \
    X(expm1)                                                                                       \
    X(log)                                                                                         \
    X(log1p)                                                                                       \
    X(tanh)                                                                                        \
    X(sigmoid)                                                                                     \
    X(softplus)                                                                                    \
    X(erf)                                                                                         \
    X(erfc)                                                                                        \
    X(erfinv)                                                                                      \
    X(sin)                                                                                         \
    X(cos)                                                                                         \
    X(pow)                                                                                         \
    X(atan2)                                                                                       \
    X(lgamma)                                                                                      \
    X(digamma) /* NaN at its poles */

#define MOVEMENT_PRIMITIVES(X)                                                                     \
    X(constant)    /* {tensor} */                                                                  \
    X(iota)        /* {dtype, shape, axis}: each element is its index along the axis */            \
    X(broadcast)   /* (x) {shape, axes}: x's axis i is axes[i], ascending, and as long or 1 */     \
    X(transpose)   /* (x) {axes}: the result's axis i is x's axes[i] */                            \
    X(slice)       /* (x) {starts, strides, shape}: x[starts + i * strides]; strides may be < 0 */ \
    X(pad)         /* (x, scalar) {low, high, dilations}: x[i] goes to low + i * dilations */      \
    X(concatenate) /* (x...) {axis} */                                                             \
    /* (x) {axes, shape, strides, dilations}: sliding windows of `shape` over the listed axes. */  \
    /* Those axes count the windows, and one new axis for each follows x's last. */                \
    X(window)                                                                                      \
    /* (x, index...) {axis, count}: n integer tensors of one shape I index the n axes from */      \
    /* `axis` on, clamped to their range. The first `count` axes of x and I are shared. The */     \
    /* result is x[:axis] + I[count:] + x[axis + n:]. */                                           \
    X(gather)                                                                                      \
    /* (x, int64 scalar) {axis}: x, but from that index of the axis on it may hold anything. */    \
    X(limit)                                                                                       \
    X(reshape)     /* (x) {shape} */                                                               \
    X(reinterpret) /* (x) {dtype} of another size: a last axis is added or consumed */

#define COMBINING_PRIMITIVES(X)                                                                    \
    X(reduce) /* (x) {axes ascending, combiner} */                                                 \
    /* (x, y) {axes, dtype}: the sum of x * y, by fused multiply-adds. With the dtype bfloat16, */ \
    /* each uint32 holds two of those, and adds two products to a float32 */                       \
    X(sum_products)                                                                                \
    X(scan) /* (x) {axis, combiner, reverse}: inclusive */                                         \
    /* (updates, index...) {shape, combiner}: combines updates[i, ...] into the result's */        \
    /* [index0[i], index1[i], ..., ...], which starts as the identity. Indices out of range */     \
    /* are dropped. The updates' shape is I + shape[n:]. */                                        \
    X(segment_reduce)                                                                              \
    /* (updates, index..., base) {combiner}: likewise, starting from base. With no combiner, */    \
    /* the last update replaces the element. */                                                    \
    X(scatter)                                                                                     \
    X(dot) /* (a[B..., M, K], b[B..., K, N]) {transpose_a, transpose_b} */                         \
    /* (x[N, S..., C], filter[W..., C / groups, O]) {strides, dilations, low, high}, each with */  \
    /* an entry for each of the one to three spatial axes S. Gives [N, S'..., O]. */               \
    X(convolution)                                                                                 \
    /* (x[..., n]) {count <= n}: each row's largest elements as Ranked entries, */                 \
    /* int64[..., count, RANKED_FIELDS]. NaN ranks above everything; the zeros are equal. */       \
    X(top_k)                                                                                       \
    /* Likewise the largest distinct signed integers. An entry's key is the integer, its index */  \
    /* 0, and its bits the last column that holds it. RANKED_NOTHING fills the list. */            \
    X(top_distinct)                                                                                \
    /* (uint32 or uint64 x[..., n]): int64[..., n], each row's columns in ascending order of */    \
    /* their elements, and of the columns themselves where those are equal. */                     \
    X(sort)                                                                                        \
    /* Likewise, but for each element the first column that has an equal one. */                   \
    X(first_equal)                                                                                 \
    /* (float32 or int32 x[..., n]) {count from 1 to n}: each row's element that is so many from   \
     */                                                                                            \
    /* the largest. Floats are in the order of their bits: -NaN, -inf, -0, +0, +inf, +NaN. */      \
    X(kth_largest)                                                                                 \
    /* (x[B, n, n]): L such that L L' = x, from x's lower triangle. L's lower triangle is NaN */   \
    /* unless x is positive definite. Gradients of this and the next come from marks. */           \
    X(cholesky)                                                                                    \
    /* (lower[B, n, n], right[B, n, m]) {transpose_b}: X such that lower X = right. With the flag, \
     */                                                                                            \
    /* right and X are [B, m, n]. Only the lower triangle is read. */                              \
    X(lower_solve)

#define CONTROL_PRIMITIVES(X)                                                                      \
    /* (go, carried..., fixed...) with one region (carried..., fixed...) -> (go, carried...), */   \
    /* which runs while the boolean scalar `go` holds. Gives the carried values. */                \
    /* {count}, unless it is 0, is how many iterations to expect. */                               \
    X(while)                                                                                       \
    /* (int32 scalar, x...) with regions (x...) -> results. Runs the region with that number, */   \
    /* or the last if there is none. */                                                            \
    X(case)                                                                                        \
    /* {dtype, shape}: any contents, for a loop's value of which it sets every element. */         \
    X(unset)                                                                                       \
    X(keep) /* (x): no result, but x is computed, with its checks */                               \
    X(copy) /* (x): the same value in a buffer of its own */

// (x...): the same values in new layouts. The transfer may go on until a result is first used.
#define COLLECTIVE_PRIMITIVES(X)                                                                   \
    X(all_reduce)     /* partial to replicated */                                                  \
    X(reduce_scatter) /* partial to split */                                                       \
    X(all_gather)     /* split to replicated */                                                    \
    X(all_to_all)     /* split to split */                                                         \
    X(halo)           /* split to the same split, with its borders */                              \
    X(send)           /* to or from pinned */

#define GROUP_PRIMITIVES(X)                                                                        \
    /* (x...) {shape, axes} with one region: one generated kernel, which loops over `shape` and */ \
    /* accumulates along `axes`. With {limited}, its loop {axis} ends at the size in operand 0, */ \
    /* or at 1 if that is less, and its results hold anything from there on. */                    \
    X(fusion)                                                                                      \
    /* (x...) {count} with one region, whose nodes run block by block; `count` blocks in a row */  \
    /* make a cell, which is one thread's task and one leaf of a reduction's fixed tree. */        \
    X(stage)

#define ALL_PRIMITIVES(X)                                                                          \
    ELEMENTWISE_PRIMITIVES(X)                                                                      \
    SPECIAL_PRIMITIVES(X)                                                                          \
    MOVEMENT_PRIMITIVES(X)                                                                         \
    COMBINING_PRIMITIVES(X)                                                                        \
    CONTROL_PRIMITIVES(X)                                                                          \
    COLLECTIVE_PRIMITIVES(X)                                                                       \
    GROUP_PRIMITIVES(X)

#define DECLARE_PRIMITIVE(name) extern const Primitive prim_##name;
ALL_PRIMITIVES(DECLARE_PRIMITIVE)
#undef DECLARE_PRIMITIVE

extern const Primitive *const all_primitives[];
extern const int primitive_count;

// The elementwise primitive that a combiner other than top-k applies.
const Primitive *combiner_primitive(Combiner combiner);
