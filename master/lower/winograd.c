// Winograd's minimal filtering: each 2 × 2 tile of a 3 × 3 convolution's result takes 16
// multiplications for each pair of channels, rather than 36. Along one axis, with inputs d and a
// filter g:
//
//   m0 = (d0 - d2)/2 · 2 g0               y0 = m0 + m1 + m2
//   m1 = (d1 + d2)/2 · (g0 + g1 + g2)     y1 = m1 - m2 + m3
//   m2 = (d2 - d1)/2 · (g0 - g1 + g2)
//   m3 = (d3 - d1)/2 · 2 g2
//
// Each y is made from its own window's inputs alone, so a NaN spreads no further than it would
// have. That is not so for larger tiles, which also lose more digits. The halves keep sums finite.
#include "common/base/numbers.h"
#include "common/ir/rewrite.h"
#include "common/ir/sliding.h"
#include "master/lower/lower.h"
#include "master/optimise/constants.h"
#include "master/optimise/weights.h"

enum {
    TILE = 2,
    TAPS = 3,
    POINTS = 4, // the products along one axis

    // With fewer, the transforms cost more than is saved.
    LEAST_CHANNELS = 32,
    LEAST_TILES = 16,
    LEAST_TILES_FOR_CHANGING_FILTER = 256,
};

static Value *transform_taps(Builder *b, Value *filter, int axis) {
    Value *g[TAPS];
    for (int i = 0; i < TAPS; i++)
        g[i] = build_slice_axis(b, filter, axis, i, i + 1);
    Value *ends = build_add(b, g[0], g[2]);
    return build_concatenate(b,
                             VALUES(build_add(b, g[0], g[0]), build_add(b, ends, g[1]),
                                    build_subtract(b, ends, g[1]), build_add(b, g[2], g[2])),
                             axis);
}

// [16, C, O]
static Value *transform_filter(Builder *b, Value *filter) {
    Dims shape = DIMS((int64_t)POINTS * POINTS, extent_of(filter, 2), extent_of(filter, 3));
    return build_reshape(b, transform_taps(b, transform_taps(b, filter, 0), 1), shape);
}

// Point 2u + v combines d[2u + v] with its partner, d[2 - u]. This gives one of the two along each
// axis, over [N, tile, tile, u, v, u, v, C].
static Value *pick_inputs(Builder *b, Value *windows, Dims is_partner, Dims shape) {
    Dims starts = dims_filled(6, 0), strides = dims_filled(6, 1), sizes = shape_of(windows);
    Dims axes = DIMS(0, 1, 2);
    for (int i = 0; i < 2; i++) {
        axes = dims_join(axes, is_partner.at[i] ? DIMS(3 + 2 * i) : DIMS(3 + 2 * i, 4 + 2 * i));
        if (is_partner.at[i]) {
            starts.at[3 + i] = sizes.at[3 + i] = 2;
            strides.at[3 + i] = -1;
        }
    }
    dims_append(&axes, 7);
    Value *picked = build_slice(b, windows, starts, strides, sizes);
    return build_broadcast(b, build_reshape(b, picked, dims_pick(shape, axes)), shape, axes);
}

// x + y where the condition holds, and x - y elsewhere. Conditions are on short loops, which a
// kernel writes out.
static Value *add_or_subtract(Builder *b, Value *x, Value *y, Value *adds) {
    Value *sign = build_select(b, adds, build_like(b, x, 1), build_like(b, x, -1));
    return build(b, &prim_fma, NULL, VALUES(y, sign, x));
}

static Value *count_along(Builder *b, const Value *x, int axis) {
    return build_iota(b, (Type){DTYPE_I32, shape_of(x)}, axis);
}

// `u` is that axis, and v is the next. Only point 1 is a sum.
static Value *join_partners(Builder *b, Value *own, Value *partner, int u) {
    return add_or_subtract(b, own, partner,
                           build_less(b, count_along(b, own, u), count_along(b, own, u + 1)));
}

// [16, N * tile * tile, C], stored with each tile's points together.
static Value *transform_input(Builder *b, Value *x, Sliding sliding, Dims tiles) {
    for (int i = 0; i < 2; i++)
        sliding.high.at[i] += TILE * tiles.at[i] - sliding.output.at[i];
    sliding.window = DIMS(POINTS, POINTS);
    sliding.strides = DIMS(TILE, TILE);
    Value *windows = build_move_axis(b, build_windows(b, x, build_like(b, x, 0), &sliding), 3, 5);
    Dims shape = framed(extent_of(x, 0), dims_join(tiles, DIMS(2, 2, 2, 2)), extent_of(x, -1));
    Value *rows[2];
    for (int down = 0; down < 2; down++) {
        Value *d[2];
        for (int across = 0; across < 2; across++)
            d[across] = build_times(b, pick_inputs(b, windows, DIMS(down, across), shape), 0.25);
        rows[down] = join_partners(b, d[0], d[1], 5);
    }
    Dims stored = DIMS(shape.at[0] * dims_product(tiles), (int64_t)POINTS * POINTS, shape.at[7]);
    return build_move_axis(b, build_reshape(b, join_partners(b, rows[0], rows[1], 3), stored), 1,
                           0);
}

// Place p of a tile takes the points from p on, and subtracts the second if p is 1.
static Value *join_points(Builder *b, Value *const m[TAPS], int place_axis) {
    Value *is_first = build_is(b, count_along(b, m[0], place_axis), 0);
    return build_add(b, add_or_subtract(b, m[0], m[1], is_first), m[2]);
}

// From [16, N * tile * tile, O], by way of [N, tile, place, tile, place, O].
static Value *transform_output(Builder *b, Value *m, Dims tiles, Dims result) {
    int64_t batch = result.at[0], outputs = result.at[3];
    m = build_reshape(b, m, dims_join(DIMS(POINTS, POINTS), framed(batch, tiles, outputs)));
    m = build_transpose(b, m, DIMS(2, 3, 0, 4, 1, 5));
    Dims shape = DIMS(batch, tiles.at[0], TILE, tiles.at[1], TILE, outputs);
    Value *rows[TAPS];
    for (int down = 0; down < TAPS; down++) {
        Value *points[TAPS];
        for (int across = 0; across < TAPS; across++)
            points[across] =
                build_slice(b, m, DIMS(0, 0, down, 0, across, 0), dims_filled(6, 1), shape);
        rows[down] = join_points(b, points, 4);
    }
    Value *y = build_reshape(b, join_points(b, rows, 2),
                             DIMS(batch, TILE * tiles.at[0], TILE * tiles.at[1], outputs));
    return build_slice(b, y, dims_filled(4, 0), dims_filled(4, 1), result);
}

static Dims count_tiles(Dims result) {
    return DIMS(divide_up(result.at[1], TILE), divide_up(result.at[2], TILE));
}

static bool winograd_is_better(const Program *program, const Node *node) {
    const Value *x = node->operands.at[0], *filter = node->operands.at[1];
    Dims result = shape_of(node_result(node));
    if (dtype_of(x) != DTYPE_F32 ||
        !dims_equal(shape_of(filter), DIMS(TAPS, TAPS, extent_of(x, -1), extent_of(filter, -1))) ||
        !dims_equal(node->attributes->strides, DIMS(1, 1)) ||
        !dims_equal(node->attributes->dilations, DIMS(1, 1)))
        return false;
    int64_t tiles = dims_product(count_tiles(result));
    bool is_constant = stored_tensor(filter) || is_saved_weights(program, filter);
    return MIN(extent_of(x, -1), result.at[3]) >= LEAST_CHANNELS &&
           result.at[0] * tiles >= (is_constant ? LEAST_TILES : LEAST_TILES_FOR_CHANGING_FILTER) &&
           3 * result.at[1] * result.at[2] > 2 * tiles * TILE * TILE; // few places are cut off
}

static bool lower_node(Builder *b, Node *node, void *context G_GNUC_UNUSED) {
    if (node->primitive != &prim_convolution || !winograd_is_better(b->program, node))
        return false;
    Dims result = shape_of(node_result(node)), tiles = count_tiles(result);
    Value *x = transform_input(b, node->operands.at[0], sliding_of(node, 0, NO_DIMS), tiles);
    Value *m = build_dot(b, x, transform_filter(b, node->operands.at[1]), false, false);
    return replace_with(node, transform_output(b, m, tiles, result));
}

bool use_winograd(Program *program, const Target *target, Error *error) {
    return target->reproducible || rewrite_region(program, program->main, lower_node, NULL, error);
}
