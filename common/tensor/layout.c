#include "common/tensor/layout.h"

#include "common/base/numbers.h"

#include <inttypes.h>
#include <stdio.h>

Layout layout_split(int axis, int64_t granule) {
    return (Layout){.kind = LAYOUT_SPLIT, .axis = axis, .granule = granule};
}

Layout layout_partial(Combiner combiner) {
    return (Layout){.kind = LAYOUT_PARTIAL, .combiner = combiner};
}

Layout layout_pinned(int worker) {
    return (Layout){.kind = LAYOUT_PINNED, .pin = {true, worker}};
}

bool layout_equal(Layout a, Layout b) {
    return a.kind == b.kind && a.axis == b.axis && a.granule == b.granule &&
           a.combiner == b.combiner && pins_equal(a.pin, b.pin);
}

ShortText layout_text(Layout layout) {
    ShortText out = {"replicated"};
    if (layout.kind == LAYOUT_PARTIAL)
        snprintf(out.text, sizeof out.text, "partial(%s)", combiner_name(layout.combiner));
    else if (layout.kind == LAYOUT_PINNED)
        snprintf(out.text, sizeof out.text, "worker(%d)", layout.pin.worker);
    else if (layout.kind == LAYOUT_SPLIT && layout.granule == 1)
        snprintf(out.text, sizeof out.text, "split(%d)", layout.axis);
    else if (layout.kind == LAYOUT_SPLIT)
        snprintf(out.text, sizeof out.text, "split(%d/%" PRId64 ")", layout.axis, layout.granule);
    return out;
}

Range shard_range(int64_t extent, int64_t granule, int rank, int workers) {
    int64_t granules = divide_up(extent, granule);
    int64_t each = granules / workers;
    int64_t spare = granules % workers;
    int64_t first = rank * each + MIN(rank, spare);
    int64_t end = first + each + (rank < spare);
    return (Range){MIN(first * granule, extent), MIN(end * granule, extent)};
}

Box layout_box(Dims shape, Layout layout, int rank, int workers) {
    Box box = box_whole(shape);
    if (layout.kind == LAYOUT_SPLIT)
        box.at[layout.axis] = shard_range(shape.at[layout.axis], layout.granule, rank, workers);
    else if (!pin_admits(layout.pin, rank))
        box.at[0] = (Range){0, 0};
    return box;
}

Dims layout_storage(Dims shape, Layout layout, int workers) {
    Box largest = layout_box(shape, layout, layout.pin.worker, workers);
    return box_shape(&largest);
}

int64_t layout_bytes(Type type, Layout layout, int workers) {
    return type_bytes((Type){type.dtype, layout_storage(type.shape, layout, workers)});
}

View layout_view(Type type, Layout layout, int rank, int workers, void *data) {
    Box box = layout_box(type.shape, layout, rank, workers);
    Dims strides = dims_strides(layout_storage(type.shape, layout, workers));
    return (View){type.dtype, data, box_start(&box), strides};
}
