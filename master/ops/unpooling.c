#include "master/ops/unpooling.h"

#include "common/ir/marks.h"
#include "common/ir/phases.h"

// The mark's operands, after the result itself.
enum {
    UNPOOLED = 1,
    POOLED_GRADIENT,
    IMAGE,
    LARGEST,
    PLACES
};

static Value *through_unpooling(Builder *b G_GNUC_UNUSED, const Node *mark G_GNUC_UNUSED,
                                int operand, Value *dy) {
    return operand == UNPOOLED ? dy : NULL;
}

static const Primitive unpooling_mark = MARK(through_unpooling);

Value *build_unpool_to_largest(Builder *b, Value *dy, Value *image, Value *windows,
                               const Sliding *sliding) {
    Value *largest = build_reduce_windows(b, windows, COMBINE_MAX);
    Value *places = build_places_of_largest(b, windows, sliding);
    Value *dx = build_unpool(b, dy, places, sliding);
    Attributes attributes = sliding_attributes(sliding);
    return build_mark(b, &unpooling_mark, &attributes, VALUES(dx, dx, dy, image, largest, places));
}

Value *build_gated_gradient(Builder *b, Value *gradient, Value *features,
                            Value *(*is_open)(Builder *b, Value *features)) {
    const Node *mark = made_by(gradient, &unpooling_mark) ? gradient->node : NULL;
    if (!mark || mark->operands.at[IMAGE] != features)
        return build_multiply(b, gradient,
                              build_convert(b, is_open(b, features), dtype_of(gradient)));
    Value *const *x = mark->operands.at;
    Sliding sliding = sliding_of(mark, IMAGE, mark->attributes->shape);
    sliding.output = spatial_part(shape_of(x[LARGEST]));
    return build_unpool(b, build_gated_gradient(b, x[POOLED_GRADIENT], x[LARGEST], is_open),
                        x[PLACES], &sliding);
}
