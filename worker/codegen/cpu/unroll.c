#include "worker/codegen/cpu/unroll.h"

#include "common/primitives/regions.h"
#include "worker/codegen/loops.h"

enum {
    LONGEST_UNROLLED = 3,
    MOST_COPIES = 16,
    MOST_TERMS = 1536, // of all copies, if they shared none
    LEAST_POINTS = 4096,
};

// The loads that move on with each of the given loops.
static int count_streams(const Kernel *k, unsigned loops) {
    int count = 0;
    for (int t = 0; t < k->terms.count; t++) {
        const Term *term = k->terms.at[t];
        count += term->kind == TERM_LOAD && (affine_loops(&term->affine) & loops) == loops;
    }
    return count;
}

Kernel *unroll_short_loops(Kernel *k, const Node *fusion, const Dims *strides) {
    if (fusion_accumulator(fusion) || fusion_lookup(fusion) || k->checks.count > 0 ||
        dims_product(k->extents) < LEAST_POINTS)
        return k;
    unsigned unrolled = 0, kept = 0;
    int64_t copies = 1;
    for (int loop = k->extents.rank - 1; loop >= 0; loop--) {
        int64_t extent = k->extents.at[loop];
        // The innermost loop is left for the vectors.
        bool is_short = kept && extent <= LONGEST_UNROLLED && !has_loop(k->bounded, loop) &&
                        copies * extent <= MIN(MOST_COPIES, MOST_TERMS / k->terms.count);
        copies *= is_short ? extent : 1;
        *(is_short ? &unrolled : &kept) |= (unsigned)(extent > 1) << loop;
    }
    if (!unrolled)
        return k;
    Kernel *other = kernel_unrolled(k->arena, fusion, strides, unrolled);
    return count_streams(other, kept) < copies * count_streams(k, kept) ? other : k;
}
