// Short loops whose iterations read the same elements, as the phases of a stride or the points of
// a transform do, are written out. The copies then share their loads and what is made from them.
#pragma once

#include "common/kernel/elements.h"

// `kernel` is that of the fusion, with these strides. Returns it, or a better one in its arena.
Kernel *unroll_short_loops(Kernel *kernel, const Node *fusion, const Dims *strides);
