// Convolutions and their gradients. A depthwise convolution has a group for each input channel.
#include "master/ops/phases.h"

#include <inttypes.h>

// An entry's variant is its number of spatial axes, and these.
enum {
    SPATIAL_AXES = 3,
    DEPTHWISE = 4,
    BY_EXAMPLE = 8, // a gradient gets a tensor of its own shape, rather than that shape
};

typedef struct {
    Sliding sliding;
    int axes;
    int64_t groups;
    int64_t inputs; // channels in each group
    int64_t outputs;
    Type input; // with channels last
    Type output;
    bool is_empty; // nothing is multiplied
} Convolution;

static int spatial_axes(const Op *op) {
    return op->spec->variant & SPATIAL_AXES;
}

static void count_channels(Op *op, Convolution *c, int64_t channels, Dims filter) {
    c->inputs = filter.at[c->axes];
    c->outputs = filter.at[c->axes + 1];
    c->groups = 1;
    if (op->spec->variant & DEPTHWISE) {
        op_require(op, channels == c->inputs,
                   "the input has %" PRId64 " channels, but the filter is for %" PRId64, channels,
                   c->inputs);
        c->groups = channels;
        c->inputs = 1;
    } else if (channels != c->inputs &&
               op_require(op, c->inputs > 0 && channels > 0 && channels % c->inputs == 0,
                          "the input's %" PRId64 " channels do not make groups of the filter's "
                          "%" PRId64,
                          channels, c->inputs)) {
        c->groups = channels / c->inputs;
        op_require(op, c->outputs % c->groups == 0,
                   "the filter's %" PRId64 " outputs do not divide among %" PRId64 " groups",
                   c->outputs, c->groups);
        c->outputs /= c->groups;
    }
}

static bool read_convolution(Op *op, Type input, Dims filter, Convolution *c) {
    int axes = spatial_axes(op);
    if (!op_require(op, input.shape.rank == axes + 2 && filter.rank == axes + 2,
                    "the input and the filter must have rank %d, not %d and %d", axes + 2,
                    input.shape.rank, filter.rank))
        return false;
    *c = (Convolution){.axes = axes, .input = input};
    count_channels(op, c, input.shape.at[axes + 1], filter);
    Sliding wanted = {
        .image = spatial_part(input.shape),
        .window = dims_slice(filter, 0, axes),
        .strides = op_spatial_entries(op, op_dims(op, "strides"), axes, "strides"),
        .dilations = op_spatial_entries(op, op_dims(op, "dilations"), axes, "dilations"),
    };
    c->sliding = op_slide(op, wanted);
    c->output =
        (Type){input.dtype, framed(input.shape.at[0], c->sliding.output, c->groups * c->outputs)};
    c->is_empty = dims_find(input.shape, 0) >= 0 || dims_find(c->output.shape, 0) >= 0;
    return !op->b->failed;
}

static Value *lower_convolution(Op *op) {
    Builder *b = op->b;
    Value *x = op_input_image(op, 0, spatial_axes(op)), *filter = op_input(op, 1);
    Convolution c;
    if (!read_convolution(op, x->type, shape_of(filter), &c))
        return NULL;
    if (c.is_empty)
        return op_from_channels_last(op, build_full(b, c.output, 0));
    const Sliding *s = &c.sliding;
    filter = build_reshape(b, filter, dims_join(s->window, DIMS(c.inputs, c.groups * c.outputs)));
    Attributes attributes = {
        .strides = s->strides, .dilations = s->dilations, .low = s->low, .high = s->high};
    return op_from_channels_last(op, build_convolution(b, x, filter, &attributes));
}

static Dims wanted_shape(Op *op, int input) {
    return op->spec->variant & BY_EXAMPLE ? shape_of(op_input(op, input))
                                          : op_input_shape(op, input);
}

// ---- The input's gradient. See phases.h. ----

// Neighbouring phases that have the same number of taps. An axis has at most two such runs.
typedef struct {
    Dims first;
    Dims phases;
    Dims backs;
} Run;

// [back..., O, G * phase... * C], from a filter [W..., C, G, O].
static Value *filter_of_run(Builder *b, const Convolution *c, Value *filter, const Run *run) {
    int n = c->axes;
    for (int i = 0; i < n; i++) {
        int64_t reach = (run->backs.at[i] - 1) * c->sliding.strides.at[i] + run->phases.at[i];
        filter = build_slice_axis(b, filter, i, run->first.at[i], run->first.at[i] + reach);
    }
    Attributes taps = {.axes = dims_sequence(0, n),
                       .shape = run->backs,
                       .strides = dims_filled(n, 1),
                       .dilations = c->sliding.strides};
    Dims back_axes = dims_sequence(n + 3, 2 * n + 3);
    filter = build_reverse(b, build(b, &prim_window, &taps, VALUES(filter)), back_axes);
    Dims order = dims_join(dims_join(back_axes, DIMS(n + 2, n + 1)), dims_sequence(0, n + 1));
    int64_t columns = c->groups * dims_product(run->phases) * c->inputs;
    filter = build_reshape(b, build_transpose(b, filter, order),
                           dims_join(run->backs, DIMS(c->outputs, columns)));
    return build_unary(b, &prim_copy, filter); // stored, so that vectors run along the columns
}

// [N, step, phase, ..., G * C], by one convolution.
static Value *gradient_of_run(Builder *b, const Convolution *c, Value *filter, Value *dy,
                              const Run *run) {
    int n = c->axes;
    Dims steps = sliding_step_counts(&c->sliding), phased = NO_DIMS, order = DIMS(0);
    for (int i = 0; i < n; i++) {
        phased = dims_join(phased, DIMS(steps.at[i], run->phases.at[i]));
        order = dims_join(order, DIMS(1 + i, n + 2 + i));
    }
    Type result = {dtype_of(dy), framed(extent_of(dy, 0), phased, c->groups * c->inputs)};
    if (dims_find(run->backs, 0) >= 0)
        return build_full(b, result, 0);
    Paddings paddings;
    dy = build_reaching(b, dy, &c->sliding, run->backs, &paddings);
    Attributes attributes = {.strides = dims_filled(n, 1),
                             .dilations = c->sliding.dilations,
                             .low = paddings.low,
                             .high = paddings.high};
    Value *dx = build_convolution(b, dy, filter_of_run(b, c, filter, run), &attributes);
    Dims apart = dims_join(framed(extent_of(dy, 0), steps, c->groups), run->phases);
    dx = build_reshape(b, dx, dims_join(apart, DIMS(c->inputs)));
    dx = build_transpose(b, dx, dims_join(order, DIMS(n + 1, 2 * n + 2)));
    return build_reshape(b, dx, result.shape);
}

// All the phases of the axes from `axis` on.
static Value *gradient_of_phases(Builder *b, const Convolution *c, Value *filter, Value *dy,
                                 Run run, int axis) {
    if (axis == c->axes)
        return gradient_of_run(b, c, filter, dy, &run);
    int64_t window = c->sliding.window.at[axis], stride = c->sliding.strides.at[axis];
    Values parts = NO_VALUES;
    for (int64_t first = 0; first < stride; first += run.phases.at[axis]) {
        run.first.at[axis] = first;
        run.phases.at[axis] = first < window % stride ? window % stride : stride - first;
        run.backs.at[axis] = window / stride + (first < window % stride);
        LIST_PUSH(b->program->arena, &parts, gradient_of_phases(b, c, filter, dy, run, axis + 1));
    }
    return build_concatenate(b, parts, 2 + 2 * axis);
}

// Where an axis has both a stride and a dilation, which is rare, zeros fill the filter's gaps.
static Value *fill_gaps(Builder *b, Sliding *sliding, Value *filter) {
    Dims none = dims_filled(rank_of(filter), 0), ones = dims_filled(none.rank, 1);
    Attributes gaps = {.low = none, .high = none, .dilations = ones};
    for (int i = 0; i < sliding->window.rank; i++) {
        if (sliding->strides.at[i] == 1)
            continue;
        gaps.dilations.at[i] = sliding->dilations.at[i];
        sliding->window.at[i] = (sliding->window.at[i] - 1) * sliding->dilations.at[i] + 1;
        sliding->dilations.at[i] = 1;
    }
    if (dims_equal(gaps.dilations, ones))
        return filter;
    return build(b, &prim_pad, &gaps, VALUES(filter, build_like(b, filter, 0)));
}

static Value *lower_input_gradient(Op *op) {
    Builder *b = op->b;
    Value *filter = op_input(op, 1);
    Dims shape = wanted_shape(op, 0);
    if (shape.rank == 2 && spatial_axes(op) == 2) // only the height and the width
        shape = framed(extent_of(op_input(op, 2), 0), shape, extent_of(filter, 2));
    else
        shape = op_shape_channels_last(op, shape);
    Convolution c;
    if (!read_convolution(op, (Type){dtype_of(filter), shape}, shape_of(filter), &c))
        return NULL;
    Value *dy = op_input_image_of(op, 2, c.output);
    if (b->failed || c.is_empty)
        return op_from_channels_last(op, build_full(b, c.input, 0));
    Dims window = c.sliding.window;
    filter = build_reshape(b, filter, dims_join(window, DIMS(c.inputs, c.groups, c.outputs)));
    filter = fill_gaps(b, &c.sliding, filter);
    Value *phased = gradient_of_phases(b, &c, filter, dy, (Run){window, window, window}, 0);
    return op_from_channels_last(op, build_merge_phases(b, phased, &c.sliding));
}

// ---- The filter's gradient ----

// A sum over the first axes of [N, output..., W..., C, G, O].
static Value *filter_gradient(Builder *b, const Convolution *c, Value *x, Value *dy) {
    int n = c->axes;
    Dims places = dims_slice(c->output.shape, 0, n + 1), place_axes = dims_sequence(0, n + 1);
    Value *windows = build_windows(b, x, build_like(b, x, 0), &c->sliding);
    if (c->groups == 1 && dims_product(c->sliding.window) == 1) { // a plain matrix product
        int64_t rows = dims_product(places);
        return build_dot(b, build_reshape(b, windows, DIMS(rows, c->inputs)),
                         build_reshape(b, dy, DIMS(rows, c->outputs)), true, false);
    }
    Dims grouped = dims_join(places, DIMS(c->groups, c->inputs));
    windows = build_reshape(b, windows, dims_join(grouped, c->sliding.window));
    Dims order = dims_join(place_axes, dims_sequence(n + 3, 2 * n + 3));
    windows = build_transpose(b, windows, dims_join(order, DIMS(n + 2, n + 1)));
    Dims shape = dims_join(shape_of(windows), DIMS(c->outputs));
    windows = build_broadcast(b, windows, shape, dims_sequence(0, shape.rank - 1));
    dy = build_reshape(b, dy, dims_join(places, DIMS(c->groups, c->outputs)));
    dy = build_broadcast(b, dy, shape, dims_join(place_axes, DIMS(2 * n + 2, 2 * n + 3)));
    return build_sum(b, build_multiply(b, windows, dy), place_axes);
}

static Value *lower_filter_gradient(Op *op) {
    Builder *b = op->b;
    Value *x = op_input_image(op, 0, spatial_axes(op));
    Type filter = {dtype_of(x), wanted_shape(op, 1)};
    Convolution c;
    if (!read_convolution(op, x->type, filter.shape, &c))
        return NULL;
    Value *dy = op_input_image_of(op, 2, c.output);
    if (b->failed || c.is_empty)
        return build_full(b, filter, 0);
    Value *sums = filter_gradient(b, &c, build_widened(b, x), build_widened(b, dy));
    return build_convert(b, build_reshape(b, sums, filter.shape), filter.dtype);
}

#define PLANE "output", "strides padding explicit_paddings= data_format=NHWC dilations=1,1,1,1"
#define VOLUME "output", "strides padding data_format=NDHWC dilations=1,1,1,1,1"
#define INPUT_SIZES "input_sizes filter out_backprop"
#define FILTER_SIZES "input filter_sizes out_backprop"
#define EXAMPLES "input filter out_backprop"

const OpSpec convolution_ops[] = {
    {"Conv2D", "input filter", PLANE, lower_convolution, .variant = 2},
    {"Conv2DBackpropFilter", FILTER_SIZES, PLANE, lower_filter_gradient, .variant = 2},
    {"Conv2DBackpropFilterV2", EXAMPLES, PLANE, lower_filter_gradient, .variant = 2 | BY_EXAMPLE},
    {"Conv2DBackpropInput", INPUT_SIZES, PLANE, lower_input_gradient, .variant = 2},
    {"Conv2DBackpropInputV2", EXAMPLES, PLANE, lower_input_gradient, .variant = 2 | BY_EXAMPLE},
    {"Conv3D", "input filter", VOLUME, lower_convolution, .variant = 3},
    {"Conv3DBackpropFilterV2", FILTER_SIZES, VOLUME, lower_filter_gradient, .variant = 3},
    {"Conv3DBackpropInputV2", INPUT_SIZES, VOLUME, lower_input_gradient, .variant = 3},
    {"DepthwiseConv2dNative", "input filter", PLANE, lower_convolution, .variant = 2 | DEPTHWISE},
    {"DepthwiseConv2dNativeBackpropFilter", FILTER_SIZES, PLANE, lower_filter_gradient,
     .variant = 2 | DEPTHWISE},
    {"DepthwiseConv2dNativeBackpropInput", INPUT_SIZES, PLANE, lower_input_gradient,
     .variant = 2 | DEPTHWISE},
    {NULL},
};
