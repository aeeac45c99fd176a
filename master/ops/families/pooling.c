// Pooling, dilation and patches: what is made of each window, other than a convolution.
#include "common/ir/marks.h"
#include "common/ir/phases.h"
#include "master/ops/maths.h"
#include "master/ops/spatial.h"
#include "master/ops/unpooling.h"

// An entry's variant is its number of spatial axes, and this.
enum {
    SPATIAL_AXES = 3,
    WINDOW_IS_INPUT = 4, // "ksize" and "strides" are the last inputs rather than attributes
};

static int spatial_axes(const Op *op) {
    return op->spec->variant & SPATIAL_AXES;
}

static Dims given_window(Op *op) {
    return op->spec->variant & WINDOW_IS_INPUT ? op_input_dims(op, -2) : op_dims(op, "ksize");
}

static Dims given_strides(Op *op) {
    return op->spec->variant & WINDOW_IS_INPUT ? op_input_dims(op, -1) : op_dims(op, "strides");
}

static Dims spatial_attribute(Op *op, const char *name) {
    return op_spatial_entries(op, op_dims(op, name), spatial_axes(op), name);
}

static Sliding slide_over(Op *op, Dims shape, Dims window, Dims dilations) {
    Dims strides = op_spatial_entries(op, given_strides(op), spatial_axes(op), "strides");
    Dims image = op->b->failed ? strides : spatial_part(shape);
    return op_slide(op, (Sliding){image, window, strides, dilations});
}

static Sliding pool_sliding(Op *op, Dims shape) {
    Dims window = op_spatial_entries(op, given_window(op), spatial_axes(op), "ksize");
    return slide_over(op, shape, window, dims_filled(window.rank, 1));
}

static Type pooled_type(const Value *x, const Sliding *sliding) {
    return (Type){dtype_of(x), framed(extent_of(x, 0), sliding->output, extent_of(x, -1))};
}

// A pool's mark has the operands (result, image), and the sliding in its attributes.
static Value *marked_pool(Builder *b, const Primitive *mark, Value *y, Value *x, const Sliding *s) {
    Attributes attributes = sliding_attributes(s);
    return build_mark(b, mark, &attributes, VALUES(y, x));
}

static Sliding marked_sliding(const Node *mark) {
    return sliding_of(mark, 1, mark->attributes->shape);
}

// ---- Averages. Padding does not count. ----

static Value *window_sums(Builder *b, Value *x, const Sliding *sliding) {
    return build_reduce_windows(b, build_windows(b, x, build_like(b, x, 0), sliding), COMBINE_SUM);
}

// x[N, output..., C], divided by the number of elements in each window.
static Value *shared_out(Builder *b, Value *x, const Sliding *sliding) {
    Dims none = dims_filled(sliding->image.rank, 0);
    if (dims_equal(sliding->low, none) && dims_equal(sliding->high, none))
        return build_divide(b, x, build_like(b, x, (double)dims_product(sliding->window)));
    Value *ones = build_full(b, (Type){dtype_of(x), framed(1, sliding->image, 1)}, 1);
    return build_divide(b, x, window_sums(b, ones, sliding));
}

static Value *unpool_evenly(Builder *b, Value *dy, const Sliding *sliding) {
    Value *dx = build_unpool(b, shared_out(b, build_widened(b, dy), sliding), NULL, sliding);
    return build_convert(b, dx, dtype_of(dy));
}

static Value *through_average(Builder *b, const Node *mark, int operand G_GNUC_UNUSED, Value *dy) {
    Sliding sliding = marked_sliding(mark);
    return unpool_evenly(b, dy, &sliding);
}

static const Primitive average_mark = MARK(through_average);

static Value *lower_average(Op *op) {
    Builder *b = op->b;
    Value *x = op_input_image(op, 0, spatial_axes(op));
    Sliding sliding = pool_sliding(op, shape_of(x));
    if (!op_require_kind(op, 0, KIND_FLOAT))
        return NULL;
    Value *mean = shared_out(b, window_sums(b, build_widened(b, x), &sliding), &sliding);
    mean = build_convert(b, mean, dtype_of(x));
    return op_from_channels_last(op, marked_pool(b, &average_mark, mean, x, &sliding));
}

static Value *lower_average_gradient(Op *op) {
    Builder *b = op->b;
    Dims shape = op_shape_channels_last(op, op_input_shape(op, 0));
    op_require(op, shape.rank == spatial_axes(op) + 2, "'orig_input_shape' must have %d entries",
               spatial_axes(op) + 2);
    Sliding sliding = pool_sliding(op, shape);
    if (!op_require_kind(op, 1, KIND_FLOAT))
        return NULL;
    Type type = {dtype_of(op_input(op, 1)),
                 framed(shape.at[0], sliding.output, shape.at[shape.rank - 1])};
    return op_from_channels_last(op, unpool_evenly(b, op_input_image_of(op, 1, type), &sliding));
}

// ---- Maxima ----

typedef struct {
    Value *x;
    Sliding sliding;
    Value *windows;
} Pool;

static Value *lowest_like(Builder *b, const Value *x) {
    return build_scalar(b, dtype_of(x), scalar_lowest(dtype_of(x)));
}

static bool read_max_pool(Op *op, Pool *pool) {
    pool->x = op_input_image(op, 0, spatial_axes(op));
    pool->sliding = pool_sliding(op, shape_of(pool->x));
    if (!op_require_kind(op, 0, KIND_REAL))
        return false;
    pool->windows = build_windows(op->b, pool->x, lowest_like(op->b, pool->x), &pool->sliding);
    return !op->b->failed;
}

static Value *max_across_channels(Op *op, Dims window) {
    Value *x = op_input_image(op, 0, 2);
    int64_t size = window.at[3], channels = extent_of(x, 3);
    Dims strides = op_shape_channels_last(op, given_strides(op));
    if (!op_require(op,
                    dims_equal(window, DIMS(1, 1, 1, size)) && dims_equal(strides, window) &&
                        channels % size == 0,
                    "a window across channels must span nothing else, equal the strides, and "
                    "divide the channels"))
        return NULL;
    Dims shape = dims_join(dims_slice(shape_of(x), 0, 3), DIMS(channels / size, size));
    Value *largest = build_reduce(op->b, build_reshape(op->b, x, shape), DIMS(4), COMBINE_MAX);
    return op_from_channels_last(op, largest);
}

// All of it goes to each window's first largest element.
static Value *through_max(Builder *b, const Node *mark, int operand, Value *dy) {
    Sliding sliding = marked_sliding(mark);
    Value *x = mark->operands.at[operand];
    Value *windows = build_windows(b, x, lowest_like(b, x), &sliding);
    return build_unpool(b, dy, build_places_of_largest(b, windows, &sliding), &sliding);
}

static const Primitive max_mark = MARK(through_max);

static Value *largest_of(Builder *b, const Pool *pool) {
    Value *largest = build_reduce_windows(b, pool->windows, COMBINE_MAX);
    return marked_pool(b, &max_mark, largest, pool->x, &pool->sliding);
}

static Value *lower_max(Op *op) {
    Dims window = op_shape_channels_last(op, given_window(op));
    if (spatial_axes(op) == 2 && window.rank == 4 && window.at[3] > 1)
        return max_across_channels(op, window);
    Pool pool;
    if (!read_max_pool(op, &pool))
        return NULL;
    return op_from_channels_last(op, largest_of(op->b, &pool));
}

static Value *lower_max_gradient(Op *op) {
    Pool pool;
    if (!read_max_pool(op, &pool))
        return NULL;
    Type type = pooled_type(pool.x, &pool.sliding);
    Value *pooled = op_input_image_of(op, 1, type);
    Value *dy = op_input_image_of(op, 2, type);
    if (spatial_axes(op) == 2)
        return op_from_channels_last(
            op, build_unpool_to_largest(op->b, dy, pool.x, pool.windows, &pool.sliding));
    // In three axes, TensorFlow gives the whole gradient to each element that ties for the largest.
    return op_from_channels_last(
        op, build_unpool_to_equals(op->b, dy, pool.x, pooled, 1e-5, &pool.sliding));
}

// An argmax is a row-major index into one image with its channels, or into the whole batch.
static Value *argmax_of(Builder *b, const Pool *pool) {
    Value *places = build_places_of_largest(b, pool->windows, &pool->sliding);
    Type type = {DTYPE_I64, shape_of(places)};
    places = build_multiply(b, build_convert(b, places, DTYPE_I64),
                            build_int64(b, extent_of(pool->x, -1)));
    return build_add(b, places, build_iota(b, type, type.shape.rank - 1));
}

static Dims flat_images(const Value *x) {
    return DIMS(extent_of(x, 0), dims_product(dims_slice(shape_of(x), 1, rank_of(x))));
}

static Value *image_starts(Op *op, const Pool *pool) {
    Type type = {DTYPE_I64, pooled_type(pool->x, &pool->sliding).shape};
    int64_t pitch = op_flag(op, "include_batch_in_index") ? flat_images(pool->x).at[1] : 0;
    return build_multiply(op->b, build_iota(op->b, type, 0), build_int64(op->b, pitch));
}

static Value *lower_max_with_argmax(Op *op) {
    Builder *b = op->b;
    Pool pool;
    if (!read_max_pool(op, &pool))
        return NULL;
    op_output(op, largest_of(b, &pool));
    Value *argmax = build_add(b, argmax_of(b, &pool), image_starts(op, &pool));
    return build_convert(b, argmax, op_dtype(op, "Targmax"));
}

// Into one image.
static Value *given_argmax(Op *op, const Pool *pool) {
    Builder *b = op->b;
    op_require_kind(op, 2, KIND_SIGNED);
    Type type = {dtype_of(op_input(op, 2)), pooled_type(pool->x, &pool->sliding).shape};
    Value *argmax = build_convert(b, op_input_image_of(op, 2, type), DTYPE_I64);
    return build_check_index(b, build_subtract(b, argmax, image_starts(op, pool)),
                             build_int64(b, flat_images(pool->x).at[1]));
}

static Value *lower_argmax_gradient(Op *op) {
    Builder *b = op->b;
    Pool pool;
    if (!read_max_pool(op, &pool))
        return NULL;
    Value *dy = op_input_image_of(op, 1, pooled_type(pool.x, &pool.sliding));
    Value *argmax = given_argmax(op, &pool);
    Value *dx = build_segment_reduce(b, dy, VALUES(build_iota(b, argmax->type, 0), argmax),
                                     flat_images(pool.x), COMBINE_SUM);
    return build_reshape(b, dx, shape_of(pool.x));
}

static Value *take_at_argmax(Op *op, int input, const Pool *pool, Value *argmax) {
    Value *x = op_input_image_of(op, input, pool->x->type);
    return build_gather(op->b, build_reshape(op->b, x, flat_images(x)), argmax, 1, 1);
}

// From the first element of each window that equals the given result, if there is one.
static Value *lower_max_second_gradient(Op *op) {
    Builder *b = op->b;
    Pool pool;
    if (!read_max_pool(op, &pool))
        return NULL;
    Value *pooled = op_input_image_of(op, 1, pooled_type(pool.x, &pool.sliding));
    pooled = build_broadcast(b, pooled, shape_of(pool.windows), dims_sequence(0, rank_of(pooled)));
    Value *matches = build_equal(b, pool.windows, pooled);
    pool.windows = build_convert(b, matches, DTYPE_I32);
    if (b->failed)
        return NULL;
    Value *argmax = argmax_of(b, &pool), *taken = take_at_argmax(op, 2, &pool, argmax);
    Value *is_inside = build_less(b, argmax, build_int64(b, flat_images(pool.x).at[1]));
    Value *is_found = build_and(b, build_reduce_windows(b, matches, COMBINE_MAX), is_inside);
    return op_from_channels_last(op, build_select(b, is_found, taken, build_like(b, taken, 0)));
}

static Value *lower_argmax_second_gradient(Op *op) {
    Pool pool;
    if (!read_max_pool(op, &pool))
        return NULL;
    return op_from_channels_last(op, take_at_argmax(op, 1, &pool, given_argmax(op, &pool)));
}

// ---- Grey-scale dilation: the maximum of each window plus the filter ----

static bool read_dilation(Op *op, Pool *pool) {
    Builder *b = op->b;
    Value *x = pool->x = op_input_image(op, 0, 2), *filter = op_input(op, 1);
    op_require_rank(op, 1, 3, 3);
    op_require(op, extent_of(filter, 2) == extent_of(x, 3),
               "the input and the filter must have the same channels");
    pool->sliding = slide_over(op, shape_of(x), DIMS(extent_of(filter, 0), extent_of(filter, 1)),
                               spatial_attribute(op, "rates"));
    if (!op_require_alike(op, 0, 2, KIND_REAL))
        return false;
    Value *image = build_full(b, (Type){DTYPE_BOOL, framed(1, pool->sliding.image, 1)}, true);
    Value *inside = build_windows(b, image, build_like(b, image, false), &pool->sliding);
    Value *sums = build_add(b, build_windows(b, x, build_like(b, x, 0), &pool->sliding),
                            build_move_axis(b, filter, 2, 0));
    pool->windows = build_select(b, inside, sums, lowest_like(b, x));
    return !b->failed;
}

static Value *lower_dilation(Op *op) {
    Pool pool;
    return read_dilation(op, &pool) ? build_reduce_windows(op->b, pool.windows, COMBINE_MAX) : NULL;
}

static Value *lower_dilation_input_gradient(Op *op) {
    Pool pool;
    if (!read_dilation(op, &pool))
        return NULL;
    Value *dy = op_input_image_of(op, 2, pooled_type(pool.x, &pool.sliding));
    Value *places = build_places_of_largest(op->b, pool.windows, &pool.sliding);
    return build_unpool(op->b, dy, places, &pool.sliding);
}

static Value *lower_dilation_filter_gradient(Op *op) {
    Builder *b = op->b;
    Pool pool;
    if (!read_dilation(op, &pool))
        return NULL;
    Value *dy = op_input_image_of(op, 2, pooled_type(pool.x, &pool.sliding));
    int64_t taps = dims_product(pool.sliding.window);
    Value *rows = build_reshape(b, pool.windows, dims_join(shape_of(dy), DIMS(taps)));
    Value *tap = build_arg_reduce(b, rows, 4, COMBINE_MAX, DTYPE_I64);
    Value *sums = build_segment_reduce(b, dy, VALUES(tap, build_iota(b, tap->type, 3)),
                                       DIMS(taps, extent_of(dy, 3)), COMBINE_SUM);
    return build_reshape(b, sums, shape_of(op_input(op, 1)));
}

// ---- Patches ----

static Value *lower_patches(Op *op) {
    Builder *b = op->b;
    int axes = spatial_axes(op);
    Value *x = op_input_image(op, 0, axes);
    Dims rates = axes == 2 ? spatial_attribute(op, "rates") : dims_filled(axes, 1);
    Sliding sliding = slide_over(op, shape_of(x), spatial_attribute(op, "ksizes"), rates);
    Value *windows = build_windows(b, x, build_like(b, x, 0), &sliding);
    if (b->failed)
        return NULL;
    int64_t size = dims_product(sliding.window) * extent_of(x, -1);
    return build_reshape(b, build_move_axis(b, windows, axes + 1, 2 * axes + 1),
                         framed(extent_of(x, 0), sliding.output, size));
}

#define PADDED "padding data_format=NHWC"
#define PLANE "ksize strides " PADDED
#define EXPLICIT PLANE " explicit_paddings="
#define VOLUME "ksize strides padding data_format=NDHWC"
#define ARGMAX PLANE " include_batch_in_index=false"
#define DILATION "strides rates " PADDED
#define BACKWARD "orig_input orig_output grad"

const OpSpec pooling_ops[] = {
    {"AvgPool", "value", "output", PLANE, lower_average, .variant = 2},
    {"AvgPool3D", "input", "output", VOLUME, lower_average, .variant = 3},
    {"AvgPool3DGrad", "orig_input_shape grad", "output", VOLUME, lower_average_gradient,
     .variant = 3},
    {"AvgPoolGrad", "orig_input_shape grad", "output", PLANE, lower_average_gradient, .variant = 2},
    {"Dilation2D", "input filter", "output", DILATION, lower_dilation, .variant = 2},
    {"Dilation2DBackpropFilter", "input filter out_backprop", "filter_backprop", DILATION,
     lower_dilation_filter_gradient, .variant = 2},
    {"Dilation2DBackpropInput", "input filter out_backprop", "in_backprop", DILATION,
     lower_dilation_input_gradient, .variant = 2},
    {"ExtractImagePatches", "images", "patches", "ksizes " DILATION, lower_patches, .variant = 2},
    {"ExtractVolumePatches", "input", "patches", "ksizes strides " PADDED, lower_patches,
     .variant = 3},
    {"MaxPool", "input", "output", EXPLICIT, lower_max, .variant = 2},
    {"MaxPool3D", "input", "output", VOLUME, lower_max, .variant = 3},
    {"MaxPool3DGrad", BACKWARD, "output", VOLUME, lower_max_gradient, .variant = 3},
    {"MaxPool3DGradGrad", BACKWARD, "output", VOLUME, lower_max_second_gradient, .variant = 3},
    {"MaxPoolGrad", BACKWARD, "output", EXPLICIT, lower_max_gradient, .variant = 2},
    {"MaxPoolGradGrad", BACKWARD, "output", PLANE, lower_max_second_gradient, .variant = 2},
    {"MaxPoolGradGradV2", BACKWARD " ksize strides", "output", PADDED, lower_max_second_gradient,
     .variant = 2 | WINDOW_IS_INPUT},
    {"MaxPoolGradGradWithArgmax", "input grad argmax", "output", ARGMAX,
     lower_argmax_second_gradient, .variant = 2},
    {"MaxPoolGradV2", BACKWARD " ksize strides", "output", PADDED, lower_max_gradient,
     .variant = 2 | WINDOW_IS_INPUT},
    {"MaxPoolGradWithArgmax", "input grad argmax", "output", ARGMAX, lower_argmax_gradient,
     .variant = 2},
    {"MaxPoolV2", "input ksize strides", "output", PADDED, lower_max,
     .variant = 2 | WINDOW_IS_INPUT},
    {"MaxPoolWithArgmax", "input", "output argmax", ARGMAX " Targmax=int64", lower_max_with_argmax,
     .variant = 2},
    {NULL},
};
