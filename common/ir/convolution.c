#include "common/ir/convolution.h"

#include "common/ir/matrices.h"
#include "common/ir/phases.h"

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

Value *build_input_gradient(Builder *b, Convolution c, Value *filter, Value *dy) {
    Dims window = c.sliding.window;
    filter = build_reshape(b, filter, dims_join(window, DIMS(c.inputs, c.groups, c.outputs)));
    filter = fill_gaps(b, &c.sliding, filter);
    Value *phased = gradient_of_phases(b, &c, filter, dy, (Run){window, window, window}, 0);
    return build_merge_phases(b, phased, &c.sliding);
}

// ---- Thin groups ----

bool has_thin_groups(int64_t groups, int64_t outputs) {
    return outputs > 1 && outputs <= 4 && groups >= 4 * outputs;
}

Value *build_groups_last(Builder *b, Value *x, int64_t groups) {
    Dims shape = dims_slice(shape_of(x), 0, rank_of(x) - 1);
    int64_t each = extent_of(x, -1) / groups;
    if (each == 1)
        return build_reshape(b, x, dims_join(shape, DIMS(1, groups)));
    x = build_reshape(b, x, dims_join(shape, DIMS(groups, each)));
    return build_unary(b, &prim_copy, build_matrix_transpose(b, x));
}

Value *build_group_windows(Builder *b, Value *x, const Sliding *sliding, int64_t groups) {
    int n = sliding->window.rank;
    int64_t each = extent_of(x, -1) / groups;
    x = build_reshape(b, build_groups_last(b, x, groups), shape_of(x));
    x = build_move_axis(b, build_windows(b, x, build_like(b, x, 0), sliding), n + 1, 2 * n + 1);
    return build_reshape(b, x,
                         dims_join(dims_slice(shape_of(x), 0, 2 * n + 1), DIMS(each, groups)));
}

// ---- The filter's gradient ----

// A sum over the first axes of [N, output..., W..., C, O, G].
static Value *filter_gradient_across_groups(Builder *b, const Convolution *c, Value *x, Value *dy) {
    Dims place_axes = dims_sequence(0, c->axes + 1);
    Value *windows = build_group_windows(b, x, &c->sliding, c->groups);
    int output_axis = rank_of(windows) - 1;
    Dims shape =
        dims_join(dims_slice(shape_of(windows), 0, output_axis), DIMS(c->outputs, c->groups));
    windows = build_broadcast(b, windows, shape,
                              dims_without(dims_sequence(0, shape.rank), DIMS(output_axis)));
    dy = build_broadcast(b, build_groups_last(b, dy, c->groups), shape,
                         dims_join(place_axes, DIMS(output_axis, output_axis + 1)));
    return build_matrix_transpose(b, build_sum(b, build_multiply(b, windows, dy), place_axes));
}

// A sum over the first axes of [N, output..., W..., C, G, O].
Value *build_filter_gradient(Builder *b, const Convolution *c, Value *x, Value *dy) {
    if (has_thin_groups(c->groups, c->outputs))
        return filter_gradient_across_groups(b, c, x, dy);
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
