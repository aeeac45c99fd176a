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

static const float INPUT_FACTORS[2][POINTS] = {{0.5F, 0.5F, 0.5F, 0.5F},
                                               {-0.5F, 0.5F, -0.5F, -0.5F}};
static const float OUTPUT_FACTORS[TILE][TAPS] = {{1, 1, 1}, {1, -1, 1}};

// The outer product of two rows of factors, along two axes of `shape`.
static Value *spread_factors(Builder *b, const float *down, const float *across, Dims shape,
                             Dims axes) {
    Type type = {DTYPE_F32, dims_pick(shape, axes)};
    Tensor *table = b->failed ? NULL : tensor_create(b->program->arena, type, b->error);
    if (!table)
        return build_failure(b, ERROR_EXHAUSTED, "there is no memory for a constant");
    int64_t count = dims_product(dims_slice(type.shape, 0, axes.rank / 2));
    for (int64_t i = 0; i < count * count; i++)
        ((float *)table->data)[i] = down[i / count] * across[i % count];
    return build_broadcast(b, build_constant(b, table), shape, axes);
}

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
static Value *pick_inputs(Builder *b, Value *windows, const int is_partner[2], Dims shape) {
    Dims starts = dims_filled(6, 0), strides = dims_filled(6, 1), sizes = shape_of(windows);
    Dims axes = DIMS(0, 1, 2);
    for (int i = 0; i < 2; i++) {
        axes = dims_join(axes, is_partner[i] ? DIMS(3 + 2 * i) : DIMS(3 + 2 * i, 4 + 2 * i));
        if (is_partner[i]) {
            starts.at[3 + i] = sizes.at[3 + i] = 2;
            strides.at[3 + i] = -1;
        }
    }
    dims_append(&axes, 7);
    Value *picked = build_slice(b, windows, starts, strides, sizes);
    return build_broadcast(b, build_reshape(b, picked, dims_pick(shape, axes)), shape, axes);
}

// [16, N * tile * tile, C]
static Value *transform_input(Builder *b, Value *x, Sliding sliding, Dims tiles) {
    for (int i = 0; i < 2; i++)
        sliding.high.at[i] += TILE * tiles.at[i] - sliding.output.at[i];
    sliding.window = DIMS(POINTS, POINTS);
    sliding.strides = DIMS(TILE, TILE);
    Value *windows = build_move_axis(b, build_windows(b, x, build_like(b, x, 0), &sliding), 3, 5);
    Dims shape = framed(extent_of(x, 0), dims_join(tiles, DIMS(2, 2, 2, 2)), extent_of(x, -1));
    Value *sum = NULL;
    for (int term = 0; term < 4; term++) {
        int is_partner[] = {term / 2, term % 2};
        Value *d = pick_inputs(b, windows, is_partner, shape);
        Value *factors = spread_factors(b, INPUT_FACTORS[is_partner[0]],
                                        INPUT_FACTORS[is_partner[1]], shape, DIMS(3, 4, 5, 6));
        sum = sum ? build(b, &prim_fma, NULL, VALUES(d, factors, sum))
                  : build_multiply(b, d, factors);
    }
    Dims rows =
        DIMS(extent_of(x, 0) * dims_product(tiles), (int64_t)POINTS * POINTS, extent_of(x, -1));
    return build_transpose(b, build_reshape(b, sum, rows), DIMS(1, 0, 2));
}

// From [16, N * tile * tile, O], by a sum over [N, tile, place, tile, place, tap, tap, O].
static Value *transform_output(Builder *b, Value *m, Dims tiles, Dims result) {
    int64_t batch = result.at[0], outputs = result.at[3];
    m = build_reshape(b, m, dims_join(DIMS(POINTS, POINTS), framed(batch, tiles, outputs)));
    Attributes windows = {.axes = DIMS(0, 1),
                          .shape = DIMS(TAPS, TAPS),
                          .strides = DIMS(1, 1),
                          .dilations = DIMS(1, 1)};
    m = build_transpose(b, build(b, &prim_window, &windows, VALUES(m)),
                        DIMS(2, 3, 0, 6, 4, 1, 7, 5));
    const float *factors = &OUTPUT_FACTORS[0][0];
    Value *signs = spread_factors(b, factors, factors, shape_of(m), DIMS(2, 3, 5, 6));
    Value *y = build_sum(b, build_multiply(b, m, signs), DIMS(3, 6));
    y = build_reshape(b, y, DIMS(batch, TILE * tiles.at[0], TILE * tiles.at[1], outputs));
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
