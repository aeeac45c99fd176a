// Colour spaces and adjustments. The last axis holds the channels.
#include "common/ir/reducers.h"
#include "master/ops/maths.h"

typedef struct {
    Value *sixths; // the hue, from 0 to 6
    Value *least;  // of the channels
    Value *most;
} Colour;

static bool read_channels(Op *op, int lowest_rank, Value **channels) {
    Value *x = op_input(op, 0);
    op_require_rank(op, 0, lowest_rank, MAX_RANK);
    op_require_kind(op, 0, KIND_FLOAT);
    op_require(op, extent_of(x, -1) == 3, "the last axis must hold 3 channels");
    for (int i = 0; i < 3; i++)
        channels[i] = build_widened(op->b, build_take(op->b, x, rank_of(x) - 1, i));
    return !op->b->failed;
}

static Value *join_channels(Op *op, Values channels) {
    Value *joined = build_stack(op->b, channels, rank_of(channels.at[0]));
    return build_convert(op->b, joined, dtype_of(op_input(op, 0)));
}

static Value *scalar_input(Op *op, int input, const Value *model) {
    op_require_rank(op, input, 0, 0);
    return build_convert(op->b, op_input(op, input), dtype_of(model));
}

static Value *ratio_or_zero(Builder *b, Value *x, Value *y) {
    return build_select(b, build_above(b, y, 0), build_divide(b, x, y), build_like(b, x, 0));
}

static Value *chroma_of(Builder *b, Colour c) {
    return build_subtract(b, c.most, c.least);
}

static Value *saturation_of(Builder *b, Colour c) {
    return ratio_or_zero(b, chroma_of(b, c), c.most);
}

static Value *least_for(Builder *b, Value *saturation, Value *most) {
    return build_multiply(b, build_from(b, 1, saturation), most);
}

static Colour from_rgb(Builder *b, Value *const *rgb) {
    Colour c = {.least = build_minimum(b, rgb[0], build_minimum(b, rgb[1], rgb[2])),
                .most = build_maximum(b, rgb[0], build_maximum(b, rgb[1], rgb[2]))};
    // The hue lies within one sixth of that of the first channel that is largest.
    Value *lean = build_subtract(b, rgb[0], rgb[1]), *primary = build_like(b, lean, 4);
    for (int i = 1; i >= 0; i--) {
        Value *leads = build_equal(b, rgb[i], c.most);
        lean = build_select(b, leads, build_subtract(b, rgb[i + 1], rgb[(i + 2) % 3]), lean);
        primary = build_override(b, leads, 2 * i, primary);
    }
    lean = ratio_or_zero(b, lean, chroma_of(b, c));
    Value *before = build_override(b, build_is(b, primary, 0), 5, build_plus(b, primary, -1));
    c.sixths =
        build_select(b, build_below(b, lean, 0), build_add(b, before, build_plus(b, lean, 1)),
                     build_add(b, primary, lean));
    return c;
}

// Around the hues, each channel rises from the least to the most, stays, and falls again.
static Value *to_rgb(Op *op, Colour c) {
    static const double rises[] = {4, 0, 2}, has_fallen[] = {2, 4, 6};
    Builder *b = op->b;
    Value *rgb[3];
    for (int i = 0; i < 3; i++) {
        Value *up = build_plus(b, c.sixths, -rises[i]),
              *down = build_from(b, has_fallen[i], c.sixths);
        Value *share = i == 0 ? build_maximum(b, up, down) : build_minimum(b, up, down);
        Value *part = build_multiply(b, build_at_least(b, share, 0), chroma_of(b, c));
        rgb[i] = build_select(b, build_below(b, share, 1), build_add(b, c.least, part), c.most);
    }
    return join_channels(op, (Values){rgb, 3});
}

static Value *lower_to_hsv(Op *op) {
    Builder *b = op->b;
    Value *rgb[3];
    if (!read_channels(op, 1, rgb))
        return NULL;
    Colour c = from_rgb(b, rgb);
    return join_channels(op,
                         VALUES(build_times(b, c.sixths, 1.0 / 6), saturation_of(b, c), c.most));
}

static Value *lower_to_rgb(Op *op) {
    Builder *b = op->b;
    Value *hsv[3];
    if (!read_channels(op, 1, hsv))
        return NULL;
    return to_rgb(op, (Colour){build_times(b, hsv[0], 6), least_for(b, hsv[1], hsv[2]), hsv[2]});
}

static Value *lower_adjust_hue(Op *op) {
    Builder *b = op->b;
    Value *rgb[3];
    if (!read_channels(op, 3, rgb))
        return NULL;
    Colour c = from_rgb(b, rgb);
    Value *turned = build_add(b, c.sixths, build_times(b, scalar_input(op, 1, c.sixths), 6));
    Value *turns = build_unary(b, &prim_floor, build_times(b, turned, 1.0 / 6));
    c.sixths = build_subtract(b, turned, build_times(b, turns, 6));
    return to_rgb(op, c);
}

static Value *lower_adjust_saturation(Op *op) {
    Builder *b = op->b;
    Value *rgb[3];
    if (!read_channels(op, 3, rgb))
        return NULL;
    Colour c = from_rgb(b, rgb);
    Value *saturation = build_multiply(b, saturation_of(b, c), scalar_input(op, 1, c.most));
    c.least = least_for(b, build_between(b, saturation, 0, 1), c.most);
    return to_rgb(op, c);
}

static Value *add(Builder *b, Value *x, Value *y, void *context G_GNUC_UNUSED) {
    return build_add(b, x, y);
}

// The mean is summed by halves, as TensorFlow's is. That fills vectors even with few channels.
static Value *lower_adjust_contrast(Op *op) {
    Builder *b = op->b;
    if (!op_require_rank(op, 0, 3, MAX_RANK) || !op_require_kind(op, 0, KIND_FLOAT))
        return NULL;
    Value *images = op_input(op, 0);
    int64_t count = dims_product(dims_slice(shape_of(images), 0, rank_of(images) - 3));
    int64_t area = extent_of(images, -3) * extent_of(images, -2);
    Value *x = build_widened(b, build_reshape(b, images, DIMS(count, area, extent_of(images, -1))));
    Reducer by_halves = {.formula = add, .identity = build_like(b, x, 0)};
    Value *mean = build_divide(b, build_reduce_with(b, x, DIMS(1), by_halves),
                               build_like(b, x, (double)area));
    mean = build_insert_axis(b, mean, 1);
    Value *spread = build_multiply(b, build_subtract(b, x, mean), scalar_input(op, 1, x));
    return build_reshape(b, build_convert(b, build_add(b, spread, mean), dtype_of(images)),
                         shape_of(images));
}

const OpSpec colour_ops[] = {
    {"AdjustContrastv2", "images contrast_factor", "output", "", lower_adjust_contrast},
    {"AdjustHue", "images delta", "output", "", lower_adjust_hue},
    {"AdjustSaturation", "images scale", "output", "", lower_adjust_saturation},
    {"HSVToRGB", "images", "output", "", lower_to_rgb},
    {"RGBToHSV", "images", "output", "", lower_to_hsv},
    {NULL},
};
