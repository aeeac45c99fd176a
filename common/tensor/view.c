#include "common/tensor/view.h"

#include <string.h>

Range range_intersect(Range a, Range b) {
    int64_t start = MAX(a.start, b.start);
    int64_t end = MIN(a.end, b.end);
    return (Range){start, MAX(start, end)};
}

Box box_whole(Dims shape) {
    Box box = {.rank = shape.rank};
    for (int i = 0; i < shape.rank; i++)
        box.at[i].end = shape.at[i];
    return box;
}

Box box_intersect(Box a, Box b) {
    for (int i = 0; i < a.rank; i++)
        a.at[i] = range_intersect(a.at[i], b.at[i]);
    return a;
}

Dims box_start(const Box *box) {
    Dims start = {.rank = box->rank};
    for (int i = 0; i < box->rank; i++)
        start.at[i] = box->at[i].start;
    return start;
}

Dims box_shape(const Box *box) {
    Dims shape = {.rank = box->rank};
    for (int i = 0; i < box->rank; i++)
        shape.at[i] = box->at[i].end - box->at[i].start;
    return shape;
}

View view_of_tensor(const Tensor *tensor) {
    Box box = box_whole(tensor->type.shape);
    return view_of_box(tensor->type.dtype, tensor->data, &box);
}

View view_of_box(DType dtype, void *data, const Box *box) {
    return (View){dtype, data, box_start(box), dims_strides(box_shape(box))};
}

char *view_element(const View *view, const Dims *index) {
    int64_t offset = 0;
    for (int i = 0; i < view->strides.rank; i++)
        offset += (index->at[i] - view->first.at[i]) * view->strides.at[i];
    return view->data + offset * dtype_bytes(view->dtype);
}

void view_copy(const View *to, const View *from, const Box *box) {
    Dims outer = box_shape(box);
    if (dims_product(outer) == 0)
        return;
    // Trailing axes that are contiguous in both views move as one run.
    int64_t run = 1;
    while (outer.rank > 0) {
        int axis = outer.rank - 1;
        if (outer.at[axis] > 1 && (to->strides.at[axis] != run || from->strides.at[axis] != run))
            break;
        run *= outer.at[axis];
        outer.rank--;
    }
    size_t run_bytes = (size_t)(run * dtype_bytes(to->dtype));
    Dims position = dims_filled(outer.rank, 0);
    Dims index = box_start(box);
    do {
        for (int i = 0; i < outer.rank; i++)
            index.at[i] = box->at[i].start + position.at[i];
        memcpy(view_element(to, &index), view_element(from, &index), run_bytes);
    } while (dims_advance(&position, &outer));
}
