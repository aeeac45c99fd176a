// CropAndResize and its gradients. A box is [top, left, bottom, right], as fractions of the image.
// Each sample has two neighbours along each axis, or one, so the work lies over
// [box, row, column, row's neighbour, column's neighbour, channel].
#include "master/ops/maths.h"

// Along one axis of the image, and broadcast over the first five axes of the work.
typedef struct {
    Value *pixels;
    Value *weights;
    Value *slopes; // the weights' change with the sample's position
    Value *inside;
    Value *progress; // of the sample from the box's start to its end
} Samples;

typedef struct {
    Dims shape; // of the work, without the channels
    Value *indices[3];
    Samples axes[2];
    Value *inside;
} Crops;

static Value *along(Builder *b, Value *x, const Crops *crops, int axis) {
    return build_broadcast(b, x, crops->shape, DIMS(axis));
}

static Samples samples_of(Builder *b, const Crops *crops, Value *boxes, int axis, int64_t size) {
    Type type = {DTYPE_F32, crops->shape};
    double last = (double)(size - 1), gaps = (double)(crops->shape.at[1 + axis] - 1);
    Value *start = build_take(b, boxes, 1, axis), *end = build_take(b, boxes, 1, 2 + axis);
    Value *at = along(b, build_times(b, build_add(b, start, end), 0.5 * last), crops, 0);
    Samples s = {.progress = build_full(b, type, 0.5)};
    if (gaps > 0) {
        Value *step = build_times(b, build_subtract(b, end, start), last);
        step = along(b, build_divide(b, step, build_like(b, step, gaps)), crops, 0);
        at = build_add(b, along(b, build_times(b, start, last), crops, 0),
                       build_multiply(b, build_iota(b, type, 1 + axis), step));
        s.progress = build_times(b, build_iota(b, type, 1 + axis), 1 / gaps);
    }
    s.inside = build_equal(b, at, build_between(b, at, 0, last));
    if (crops->shape.at[3] == 1) {
        s.pixels = build_round_away(b, at);
        s.weights = build_full(b, type, 1);
        s.slopes = build_full(b, type, 0);
        return s;
    }
    Value *is_first = build_is(b, build_iota(b, type, 3 + axis), 0);
    Value *before = build_unary(b, &prim_floor, at), *fraction = build_subtract(b, at, before);
    s.pixels = build_select(b, is_first, before, build_unary(b, &prim_ceil, at));
    s.weights = build_select(b, is_first, build_from(b, 1, fraction), fraction);
    s.slopes = build_select(b, is_first, build_like(b, at, -last), build_like(b, at, last));
    return s;
}

// The boxes are the input `first`, and their images' numbers the next.
static bool read_crops(Op *op, int first, Dims images, Dims size, Crops *crops) {
    Builder *b = op->b;
    Value *boxes = op_input(op, first), *numbers = op_input(op, first + 1);
    int64_t count = dims_product(shape_of(numbers));
    op_require(op, images.rank == 4 && images.at[1] > 0 && images.at[2] > 0,
               "the images must have rank 4 and a positive size, not the shape %s",
               dims_text(images).text);
    op_require(op, size.rank == 2 && size.at[0] > 0 && size.at[1] > 0,
               "the crops must have a positive height and width, not %s", dims_text(size).text);
    if (count == 0 && dims_product(shape_of(boxes)) == 0)
        boxes = build_reshape(b, boxes, DIMS(0, 4));
    op_require_kind(op, first + 1, KIND_INTEGER);
    if (!op_require(op, type_equal(boxes->type, (Type){DTYPE_F32, DIMS(count, 4)}),
                    "'boxes' must be float32, with a row of 4 for each entry of 'box_ind'"))
        return false;
    int64_t neighbours = 1 + op_choice(op, "method", "nearest bilinear");
    crops->shape = DIMS(count, size.at[0], size.at[1], neighbours, neighbours);
    boxes = build_check(b, build_is_finite(b, boxes), boxes, "a box is not finite");
    numbers =
        build_check_index(b, build_reshape(b, numbers, DIMS(count)), build_int64(b, images.at[0]));
    crops->indices[0] = along(b, numbers, crops, 0);
    for (int axis = 0; axis < 2; axis++) {
        crops->axes[axis] = samples_of(b, crops, boxes, axis, images.at[1 + axis]);
        crops->indices[1 + axis] = build_convert(b, crops->axes[axis].pixels, DTYPE_I32);
    }
    crops->inside = build_and(b, crops->axes[0].inside, crops->axes[1].inside);
    return !b->failed;
}

static Value *neighbours_in(Op *op, int input, Crops *crops) {
    op_require_kind(op, input, KIND_REAL);
    Value *pixels = build_gather_at(op->b, op_input(op, input), (Values){crops->indices, 3}, 0, 0);
    return build_convert(op->b, pixels, DTYPE_F32);
}

// x times a factor from each axis.
static Value *weighted(Builder *b, Value *x, Value *of_row, Value *of_column) {
    return build_multiply(b, x, build_insert_axis(b, build_multiply(b, of_row, of_column), 5));
}

static Value *lower_crop(Op *op) {
    Builder *b = op->b;
    Crops crops;
    if (!read_crops(op, 1, shape_of(op_input(op, 0)), op_input_dims(op, 3), &crops))
        return NULL;
    Value *terms =
        weighted(b, neighbours_in(op, 0, &crops), crops.axes[0].weights, crops.axes[1].weights);
    Value *outside = build_not(b, build_take(b, crops.inside, 4, 0));
    return build_override(b, build_slice_axis(b, outside, 3, 0, 1),
                          op_real(op, "extrapolation_value"), build_sum(b, terms, DIMS(3, 4)));
}

// Over the axes of the work. NULL on failure.
static Value *read_gradient(Op *op, int boxes, Dims images, Crops *crops) {
    Value *dy = op_input(op, 0);
    if (!op_require_rank(op, 0, 4, 4) ||
        !read_crops(op, boxes, images, dims_slice(shape_of(dy), 1, 3), crops) ||
        !op_require(op, extent_of(dy, 0) == crops->shape.at[0] && extent_of(dy, 3) == images.at[3],
                    "'grads' must have a crop for each box, with the images' channels"))
        return NULL;
    Dims shape = dims_join(crops->shape, DIMS(images.at[3]));
    dy = build_broadcast(op->b, dy, shape, DIMS(0, 1, 2, 5));
    return build_select(op->b, build_insert_axis(op->b, crops->inside, 5), dy,
                        build_like(op->b, dy, 0));
}

static Value *lower_image_gradient(Op *op) {
    Builder *b = op->b;
    Crops crops;
    Type images = {op_dtype(op, "T"), op_input_shape(op, 3)};
    Value *dy = read_gradient(op, 1, images.shape, &crops);
    if (!dy)
        return NULL;
    Value *terms = weighted(b, dy, crops.axes[0].weights, crops.axes[1].weights);
    return build_segment_reduce(b, build_convert(b, terms, images.dtype),
                                (Values){crops.indices, 3}, images.shape, COMBINE_SUM);
}

static Value *lower_boxes_gradient(Op *op) {
    Builder *b = op->b;
    Crops crops;
    Value *dy = read_gradient(op, 2, shape_of(op_input(op, 1)), &crops), *sides[4];
    if (!dy)
        return NULL;
    Value *terms = build_sum(b, build_multiply(b, dy, neighbours_in(op, 1, &crops)), DIMS(5));
    for (int axis = 0; axis < 2; axis++) {
        const Samples *own = &crops.axes[axis];
        Value *d_at =
            build_multiply(b, terms, build_multiply(b, own->slopes, crops.axes[1 - axis].weights));
        Dims samples = dims_sequence(1, 5);
        sides[axis] =
            build_sum(b, build_multiply(b, d_at, build_from(b, 1, own->progress)), samples);
        sides[2 + axis] = build_sum(b, build_multiply(b, d_at, own->progress), samples);
    }
    return build_stack(b, (Values){sides, 4}, 1);
}

const OpSpec crop_ops[] = {
    {"CropAndResize", "image boxes box_ind crop_size", "crops",
     "method=bilinear extrapolation_value=0", lower_crop},
    {"CropAndResizeGradBoxes", "grads image boxes box_ind", "output", "method=bilinear",
     lower_boxes_gradient},
    {"CropAndResizeGradImage", "grads boxes box_ind image_size", "output", "T method=bilinear",
     lower_image_gradient},
    {NULL},
};
