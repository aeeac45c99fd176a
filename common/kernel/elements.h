// From a fusion to a kernel: the term for an element of a value, at an index made of the loops.
#pragma once

#include "common/kernel/terms.h"

struct Index {
    int rank;
    const Term *guard; // NULL, or false where the index may be out of range and is not wanted
    Affine at[MAX_RANK];
};

struct Elements {
    Kernel *kernel;
    const Dims *strides; // for each buffer
    bool combining;      // accumulations join what their buffers hold already
    GHashTable *known;
    const Box *ranges;
    const Node *lookup; // see fusion_lookup
};

// The buffers are the fusion's operands and then its results, addressed by global index with the
// given strides. `ranges` are those of any one of the worker's parts, by label. The kernel belongs
// to the arena and borrows from the fusion. The loops that the fusion's cuts divide are bounded.
Kernel *kernel_of_fusion(Arena *arena, const Node *fusion, const Dims *strides, const Box *ranges,
                         bool combining);

// Likewise for a fusion that neither accumulates nor looks up, but with stores of its own for each
// iteration of the loops that have a bit in `loops`. Those must not be cut, and are left with an
// extent of 1.
Kernel *kernel_unrolled(Arena *arena, const Node *fusion, const Dims *strides, unsigned loops);

// The rest is for descriptors.
const Term *element_of(Elements *elements, const Value *value, const Index *index);

// The element where `inside` holds, which may be NULL for everywhere, and `otherwise` elsewhere.
const Term *element_or(Elements *elements, const Value *value, const Index *index,
                       const Term *inside, const Term *otherwise);

// The loops' variables, without those that have a bit in `omitted`.
Index index_of_loops(const Kernel *kernel, unsigned omitted);

void elements_store(Elements *elements, int buffer, const Index *index, const Term *value,
                    Combiner combiner);
