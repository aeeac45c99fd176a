// How a tensor lies on the workers. Shard bounds are computed here and nowhere else.
#pragma once

#include "common/tensor/combiner.h"
#include "common/tensor/view.h"

typedef enum {
    LAYOUT_REPLICATED, // every worker holds all of it
    LAYOUT_SPLIT,      // each worker holds one range of one axis, perhaps an empty one
    LAYOUT_PARTIAL, // each worker holds a tensor of the full shape; the value is their combination
    LAYOUT_PINNED,  // one worker holds all of it, and the others nothing
} LayoutKind;

// The one worker that holds a value or runs a node. All zeros is none.
typedef struct {
    bool is_set;
    int worker;
} Pin;

static inline bool pins_equal(Pin a, Pin b) {
    return a.is_set == b.is_set && a.worker == b.worker;
}

// Whether the pin, if it is set, names this rank.
static inline bool pin_admits(Pin pin, int rank) {
    return !pin.is_set || pin.worker == rank;
}

// All zeros is replicated. Fields that a kind does not use are zero.
typedef struct {
    LayoutKind kind;
    int axis;          // split
    int64_t granule;   // split: shards begin at multiples of it
    Combiner combiner; // partial
    Pin pin;           // pinned
} Layout;

Layout layout_split(int axis, int64_t granule);
Layout layout_partial(Combiner combiner);
Layout layout_pinned(int worker);
bool layout_equal(Layout a, Layout b);

// "replicated", "split(0)", "split(0/16)" with a granule above 1, "partial(sum)" or "worker(2)".
ShortText layout_text(Layout layout);

// The part of an axis that falls to `rank`. Granules are dealt evenly, with spare ones going to
// the lowest ranks, so rank 0 has the largest part.
Range shard_range(int64_t extent, int64_t granule, int rank, int workers);

// The elements that `rank` holds. A scalar's box cannot be empty: for that, ask pin_admits.
Box layout_box(Dims shape, Layout layout, int rank, int workers);

// The shape of a shard's buffer. It is the largest shard's on every rank, so that one memory plan
// and one set of kernels serve all. A smaller shard leaves the end of the split axis unused.
Dims layout_storage(Dims shape, Layout layout, int workers);
int64_t layout_bytes(Type type, Layout layout, int workers);

// A view of the buffer in which `rank` keeps its shard.
View layout_view(Type type, Layout layout, int rank, int workers, void *data);
