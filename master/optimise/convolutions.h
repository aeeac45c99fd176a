// Takes the pads before convolutions, and the thinning after them, into their own attributes.
#pragma once

#include "common/ir/ir.h"

// Merges a pad of zeros into the convolution that reads it. Where only some places of a
// convolution's result are read, as by a strided layer or a pool, it computes only those.
bool trim_convolutions(Program *program, Error *error);

// If x pads the spatial axes of images with zeros, gives those images and adds the amounts to `low`
// and `high`. Otherwise gives x.
Value *without_zero_padding(Value *x, Dims *low, Dims *high);
