// Colour spaces and adjustments. The last axis holds the channels, and a hue is in turns.
#include "master/ops/maths.h"

typedef struct {
    Value *hue;
    Value *saturation;
    Value *value;
    Value *chroma; // the largest channel less the smallest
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

static Colour from_rgb(Builder *b, Value *const *rgb) {
    Colour c = {.value = build_maximum(b, rgb[0], build_maximum(b, rgb[1], rgb[2]))};
    c.chroma =
        build_subtract(b, c.value, build_minimum(b, rgb[0], build_minimum(b, rgb[1], rgb[2])));
    c.saturation = ratio_or_zero(b, c.chroma, c.value);
    // The hue lies within a sixth of a turn of the first channel that is largest.
    Value *lean = build_subtract(b, rgb[0], rgb[1]), *sixths = build_like(b, lean, 4);
    for (int i = 1; i >= 0; i--) {
        Value *leads = build_equal(b, rgb[i], c.value);
        lean = build_select(b, leads, build_subtract(b, rgb[i + 1], rgb[(i + 2) % 3]), lean);
        sixths = build_override(b, leads, 2 * i, sixths);
    }
    c.hue = build_times(b, build_add(b, sixths, ratio_or_zero(b, lean, c.chroma)), 1.0 / 6);
    c.hue = build_select(b, build_below(b, c.hue, 0), build_plus(b, c.hue, 1), c.hue);
    return c;
}

// Each channel falls short of the value by a part of the chroma, which the hue gives.
static Value *to_rgb(Op *op, Value *hue, Value *chroma, Value *value) {
    static const double centres[] = {3, 2, 4};
    Builder *b = op->b;
    Value *rgb[3];
    for (int i = 0; i < 3; i++) {
        Value *away = build_magnitude(b, build_plus(b, build_times(b, hue, 6), -centres[i]));
        Value *lack = i == 0 ? build_from(b, 2, away) : build_plus(b, away, -1);
        rgb[i] = build_subtract(b, value, build_multiply(b, chroma, build_between(b, lack, 0, 1)));
    }
    return join_channels(op, (Values){rgb, 3});
}

static Value *lower_to_hsv(Op *op) {
    Value *rgb[3];
    if (!read_channels(op, 1, rgb))
        return NULL;
    Colour c = from_rgb(op->b, rgb);
    return join_channels(op, VALUES(c.hue, c.saturation, c.value));
}

static Value *lower_to_rgb(Op *op) {
    Value *hsv[3];
    if (!read_channels(op, 1, hsv))
        return NULL;
    return to_rgb(op, hsv[0], build_multiply(op->b, hsv[1], hsv[2]), hsv[2]);
}

static Value *lower_adjust_hue(Op *op) {
    Builder *b = op->b;
    Value *rgb[3];
    if (!read_channels(op, 3, rgb))
        return NULL;
    Colour c = from_rgb(b, rgb);
    Value *hue = build_add(b, c.hue, scalar_input(op, 1, c.hue));
    return to_rgb(op, build_subtract(b, hue, build_unary(b, &prim_floor, hue)), c.chroma, c.value);
}

static Value *lower_adjust_saturation(Op *op) {
    Builder *b = op->b;
    Value *rgb[3];
    if (!read_channels(op, 3, rgb))
        return NULL;
    Colour c = from_rgb(b, rgb);
    Value *saturation = build_multiply(b, c.saturation, scalar_input(op, 1, c.hue));
    return to_rgb(op, c.hue, build_multiply(b, build_between(b, saturation, 0, 1), c.value),
                  c.value);
}

static Value *lower_adjust_contrast(Op *op) {
    Builder *b = op->b;
    if (!op_require_rank(op, 0, 3, MAX_RANK) || !op_require_kind(op, 0, KIND_FLOAT))
        return NULL;
    Value *x = build_widened(b, op_input(op, 0));
    int rank = rank_of(x);
    Dims plane = DIMS(rank - 3, rank - 2);
    Value *mean = build_broadcast(b, build_mean(b, x, plane), shape_of(x),
                                  dims_without(dims_sequence(0, rank), plane));
    Value *spread = build_multiply(b, build_subtract(b, x, mean), scalar_input(op, 1, x));
    return build_convert(b, build_add(b, spread, mean), dtype_of(op_input(op, 0)));
}

const OpSpec colour_ops[] = {
    {"AdjustContrastv2", "images contrast_factor", "output", "", lower_adjust_contrast},
    {"AdjustHue", "images delta", "output", "", lower_adjust_hue},
    {"AdjustSaturation", "images scale", "output", "", lower_adjust_saturation},
    {"HSVToRGB", "images", "output", "", lower_to_rgb},
    {"RGBToHSV", "images", "output", "", lower_to_hsv},
    {NULL},
};
