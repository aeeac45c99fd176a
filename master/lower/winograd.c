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
#include "common/ir/convolution.h"
#include "common/ir/rewrite.h"
#include "master/lower/lower.h"
#include "master/optimise/constants.h"
#include "master/optimise/weights.h"

enum {
    TILE = 2,
    TAPS = 3,
    POINTS = 4, // the products along one axis
    ALL_POINTS = POINTS * POINTS,
    STRIP = 64,
    CACHED_POINTS_BYTES = 2 << 20,
    MOST_POINTS_BYTES = 8 << 20, // in a stage's smallest block; from memory, plain sums are faster

    // With fewer, the transforms cost more than is saved.
    LEAST_CHANNELS = 32,
    FEW_TILES = 16, // for a filter that is transformed only once
    MANY_TILES = 256,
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

// [16, G, C, O / G]. In strips of outputs, a product reads it straight through.
static Value *transform_filter(Builder *b, Value *filter) {
    int64_t outputs = extent_of(filter, 3), strip = outputs % STRIP == 0 ? STRIP : outputs;
    filter = transform_taps(b, transform_taps(b, filter, 0), 1);
    filter =
        build_reshape(b, filter, DIMS(ALL_POINTS, extent_of(filter, 2), outputs / strip, strip));
    return build_unary(b, &prim_copy, build_move_axis(b, filter, 2, 1));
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

static Dims count_tiles(Dims places) {
    return DIMS(divide_up(places.at[0], TILE), divide_up(places.at[1], TILE));
}

// [N, tile, tile, 4, 4, C]: what each tile of results covers in x.
static Value *cut_tiles(Builder *b, Value *x, Sliding sliding) {
    for (int i = 0; i < 2; i++)
        sliding.high.at[i] += sliding.output.at[i] % TILE;
    sliding.window = DIMS(POINTS, POINTS);
    sliding.strides = DIMS(TILE, TILE);
    return build_move_axis(b, build_windows(b, x, build_like(b, x, 0), &sliding), 3, 5);
}

static Dims points_shape(const Value *tiles) {
    return dims_join(dims_slice(shape_of(tiles), 0, 3), DIMS(2, 2, 2, 2, extent_of(tiles, -1)));
}

static int64_t all_tiles(const Value *points) {
    return dims_product(dims_slice(shape_of(points), 0, 3));
}

// Of one image, before and after the products. `y` is the shape of the convolution's result.
static int64_t points_bytes(const Value *x, Dims y) {
    return dims_product(count_tiles(spatial_part(y))) * ALL_POINTS * (extent_of(x, -1) + y.at[3]) *
           (int64_t)sizeof(float);
}

// A stage can divide only the outermost of the tiles' axes, and one image may be too much for the
// cache. Then the batch is taken as one tall image, in which each has this many rows. Otherwise 0.
static int64_t choose_pitch(const Value *x, const Sliding *sliding, Dims y) {
    int64_t pitch = round_up(MAX(extent_of(x, 1), y.at[1]), TILE);
    bool stacks = y.at[0] > 1 && points_bytes(x, y) > CACHED_POINTS_BYTES &&
                  sliding->low.at[0] >= 0 && sliding->low.at[0] < TAPS &&
                  4 * pitch <= 5 * y.at[1]; // few rows are wasted
    return stacks ? pitch : 0;
}

static Value *stack_images(Builder *b, Value *x, int64_t pitch, Sliding *sliding) {
    Dims shape = shape_of(x);
    if (pitch > shape.at[1])
        x = build_pad(b, x, build_like(b, x, 0), dims_filled(4, 0),
                      DIMS(0, pitch - shape.at[1], 0, 0));
    sliding->output.at[0] = shape.at[0] * pitch;
    sliding->high.at[0] = TAPS - 1 - sliding->low.at[0];
    return build_reshape(b, x, DIMS(1, shape.at[0] * pitch, shape.at[2], shape.at[3]));
}

// Which elements of a tall image's tiles lie beyond their own image, and so are padding.
static Value *find_trespassers(Builder *b, Dims tiles, int64_t pitch, int64_t low) {
    Type rows = {DTYPE_I64, DIMS(tiles.at[1], POINTS)};
    Value *top = build_times(b, build_iota(b, rows, 0), TILE);
    top = build_binary(b, &prim_remainder, top, build_like(b, top, (double)pitch));
    Value *row = build_add(b, top, build_iota(b, rows, 1));
    Value *is_beyond = build_or(b, build_less(b, row, build_like(b, row, (double)low)),
                                build_less(b, build_like(b, row, (double)(low + pitch - 1)), row));
    return build_broadcast(b, is_beyond, tiles, DIMS(1, 3));
}

// Over [N, tile, tile, u, v, u, v, C].
static Value *transform_input(Builder *b, Value *x, Sliding sliding, int64_t pitch) {
    int64_t low = sliding.low.at[0];
    bool masks = pitch && (low > 0 || sliding.high.at[0] > 0);
    if (pitch)
        x = stack_images(b, x, pitch, &sliding);
    Value *tiles = cut_tiles(b, x, sliding);
    Value *trespassers = masks ? find_trespassers(b, shape_of(tiles), pitch, low) : NULL;
    Value *rows[2];
    for (int down = 0; down < 2; down++) {
        Value *d[2];
        for (int across = 0; across < 2; across++) {
            Value *e = pick_inputs(b, tiles, DIMS(down, across), points_shape(tiles));
            if (masks && !(down && low == 1)) // partners are the middle rows
                e = build_select(b, pick_inputs(b, trespassers, DIMS(down, across), shape_of(e)),
                                 build_like(b, e, 0), e);
            d[across] = build_times(b, e, 0.25);
        }
        rows[down] = join_partners(b, d[0], d[1], 5);
    }
    return join_partners(b, rows[0], rows[1], 3);
}

// Place p of a tile takes the points from p on, and subtracts the second if p is 1.
static Value *join_points(Builder *b, Value *const m[TAPS], int place_axis) {
    Value *is_first = build_is(b, count_along(b, m[0], place_axis), 0);
    return build_add(b, add_or_subtract(b, m[0], m[1], is_first), m[2]);
}

// From [16, G, N * tile * tile, O / G], by way of [N, tile, place, tile, place, G, O / G].
static Value *transform_output(Builder *b, Value *m, Dims result, int64_t pitch) {
    Dims tiles = count_tiles(spatial_part(result));
    if (pitch)
        tiles.at[0] = pitch / TILE;
    int64_t batch = result.at[0], strips = extent_of(m, 1), strip = extent_of(m, 3);
    Dims covered = DIMS(batch, TILE * tiles.at[0], TILE * tiles.at[1], result.at[3]);
    if (pitch) {
        tiles.at[0] *= batch;
        batch = 1;
    }
    m = build_reshape(b, m, dims_join(DIMS(POINTS, POINTS, strips), framed(batch, tiles, strip)));
    m = build_transpose(b, m, DIMS(3, 4, 0, 5, 1, 2, 6));
    Dims shape = DIMS(batch, tiles.at[0], TILE, tiles.at[1], TILE, strips, strip);
    Value *rows[TAPS];
    for (int down = 0; down < TAPS; down++) {
        Value *points[TAPS];
        for (int across = 0; across < TAPS; across++)
            points[across] =
                build_slice(b, m, DIMS(0, 0, down, 0, across, 0, 0), dims_filled(7, 1), shape);
        rows[down] = join_points(b, points, 4);
    }
    Value *y = build_reshape(b, join_points(b, rows, 2), covered);
    return build_slice(b, y, dims_filled(4, 0), dims_filled(4, 1), result);
}

// `y` is the shape of the convolution's result.
static bool is_worthwhile(const Value *x, const Sliding *sliding, Dims y, int64_t least_tiles) {
    if (dtype_of(x) != DTYPE_F32 || !dims_equal(sliding->window, DIMS(TAPS, TAPS)) ||
        !dims_equal(sliding->strides, DIMS(1, 1)) || !dims_equal(sliding->dilations, DIMS(1, 1)))
        return false;
    int64_t tiles = dims_product(count_tiles(sliding->output));
    return MIN(extent_of(x, -1), y.at[3]) >= LEAST_CHANNELS && y.at[0] * tiles >= least_tiles &&
           3 * dims_product(sliding->output) > 2 * tiles * TILE * TILE; // few places are cut off
}

// Or NULL.
static Value *convolve(Builder *b, const Node *node) {
    Value *x = node->operands.at[0], *filter = node->operands.at[1];
    Dims result = shape_of(node_result(node));
    Sliding sliding = sliding_of(node, 0, dims_slice(shape_of(filter), 0, result.rank - 2));
    bool is_constant = b->region == b->program->main &&
                       (stored_tensor(filter) || is_saved_weights(b->program, filter));
    if (extent_of(filter, 2) != extent_of(x, -1) ||
        !is_worthwhile(x, &sliding, result, is_constant ? FEW_TILES : MANY_TILES))
        return NULL;
    int64_t pitch = choose_pitch(x, &sliding, result);
    int64_t parts = pitch || result.at[0] == 1 ? divide_up(result.at[1], TILE) : 1;
    if (points_bytes(x, result) / parts > MOST_POINTS_BYTES)
        return NULL;
    x = transform_input(b, x, sliding, pitch);
    // Each tile's points are stored together, so that the transform writes in order.
    x = build_move_axis(b, build_reshape(b, x, DIMS(all_tiles(x), ALL_POINTS, extent_of(x, -1))), 1,
                        0);
    filter = transform_filter(b, filter);
    Dims shape = DIMS(ALL_POINTS, extent_of(filter, 1), extent_of(x, 1), extent_of(x, 2));
    x = build_broadcast(b, x, shape, DIMS(0, 2, 3));
    return transform_output(b, build_dot(b, x, filter, false, false), result, pitch);
}

static bool lower_node(Builder *b, Node *node, void *context G_GNUC_UNUSED) {
    return node->primitive == &prim_convolution && replace_with(node, convolve(b, node));
}

bool use_winograd(Program *program, Error *error) {
    return rewrite_region(program, program->main, lower_node, NULL, error);
}
