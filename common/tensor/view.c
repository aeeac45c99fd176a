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

// Copies `count` runs that lie a step apart. Inlined for each common size, it calls nothing.
static inline __attribute__((always_inline)) void copy_runs(char *to, int64_t to_step,
                                                            const char *from, int64_t from_step,
                                                            int64_t count, size_t run_bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, run_bytes);
}

static void copy_line(const View *to, const View *from, const Dims *index, int axis, int64_t count,
                      size_t run_bytes) {
    char *target = view_element(to, index);
    const char *source = view_element(from, index);
    int64_t to_step = to->strides.at[axis] * dtype_bytes(to->dtype);
    int64_t from_step = from->strides.at[axis] * dtype_bytes(to->dtype);
    if (run_bytes == 1)
        copy_runs(target, to_step, source, from_step, count, 1);
    else if (run_bytes == 2)
        copy_runs(target, to_step, source, from_step, count, 2);
    else if (run_bytes == 4)
        copy_runs(target, to_step, source, from_step, count, 4);
    else if (run_bytes == 8)
        copy_runs(target, to_step, source, from_step, count, 8);
    else
        copy_runs(target, to_step, source, from_step, count, run_bytes);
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
    Dims index = box_start(box);
    if (outer.rank == 0) {
        memcpy(view_element(to, &index), view_element(from, &index), run_bytes);
        return;
    }
    // The inner loop takes the last axis that is long enough to pay for finding its start.
    int inner = outer.rank - 1;
    for (int i = inner - 1; i >= 0 && outer.at[inner] < 8; i--)
        if (outer.at[i] > outer.at[inner])
            inner = i;
    int64_t count = outer.at[inner];
    outer.at[inner] = 1;
    Dims position = dims_filled(outer.rank, 0);
    do {
        for (int i = 0; i < outer.rank; i++)
            index.at[i] = box->at[i].start + position.at[i];
        copy_line(to, from, &index, inner, count, run_bytes);
    } while (dims_advance(&position, &outer));
}
