// Takes the pads before convolutions, and the thinning after them, into their own attributes.
#pragma once

#include "common/ir/ir.h"

// Merges a pad of zeros into the convolution that reads it. Where only some places of a
// convolution's result are read, as by a strided layer or a pool, it computes only those.
bool trim_convolutions(Program *program, Error *error);
