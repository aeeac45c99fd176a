// Choices of algorithm, made before the work is divided.
#pragma once

#include "common/ir/compose.h"
#include "master/compile.h"

// Turns 3 × 3 convolutions with many channels into batches of products that multiply less. It
// changes rounding, as docs/numerics.md says.
bool use_winograd(Program *program, Error *error);

// Fills the vectors of convolutions that have few outputs in each group, with other taps or other
// groups. It changes the order of their sums.
bool widen_thin_convolutions(Program *program, Error *error);

// Has products of bfloat16 take two elements at a time, if the target's processors can.
bool pair_products(Program *program, const Target *target, Error *error);

// Spells out the factors, triangular systems and selections that the device has no routine for, and
// those that are too large for one thread.
bool expand_routines(Program *program, const Target *target, Error *error);

// Stores the transpose of a large left-hand factor that many columns read. No bit changes.
bool turn_left_factors(Program *program, const Target *target, Error *error);

// Turns products, convolutions and every sum of a product into sum_products. For a GPU, it leaves
// those that the libraries do best, and large gradients of filters become dots.
bool lower_products(Program *program, const Target *target, Error *error);

// Moves reshapes that merge axes past the elementwise work that follows them, and pads images with
// few channels as rows of elements. No bit changes.
bool reshape_images(Program *program, Error *error);

// Gives the products that are left the form that cuBLAS and cuDNN take: 16-bit factors as they
// are, and convolutions with two or three axes, even padding and a transposed filter.
bool shape_cuda_products(Program *program, const Target *target, Error *error);

// For a reproducible target: spells out each inexact accumulation as steps that are taken in
// order, over a grid that the global shape alone decides. No later choice can change its bits.
bool fix_reduction_order(Program *program, const Target *target, Error *error);

// A depthwise convolution of a few channels, such as a blur of colours, with each row of pixels as
// one run of elements. NULL for any other convolution.
Value *convolve_whole_rows(Builder *b, const Node *node);
