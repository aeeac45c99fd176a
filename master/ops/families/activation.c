// Biases and activations.
#include "master/ops/op.h"
#include "master/ops/spatial.h"

#include <inttypes.h>

static Value *lower_bias_add(Op *op) {
    Value *x = op_input(op, 0), *bias = build_unsized(op->b, op_input(op, 1));
    op_require_rank(op, 0, 2, MAX_RANK);
    op_require_rank(op, 1, 1, 1);
    int axis = op_channels_first(op) ? 1 : rank_of(x) - 1;
    if (axis_is_sized(x, axis))
        x = build_unsized(op->b, x);
    op_require(op, extent_of(bias, 0) == extent_of(x, axis),
               "'bias' must have an element for each of the %" PRId64 " channels",
               extent_of(x, axis));
    Dims shape = dims_filled(rank_of(x) - axis, 1);
    shape.at[0] = extent_of(bias, 0);
    return build_add(op->b, x, build_reshape(op->b, bias, shape));
}

static Value *relu(Builder *b, Value *x) {
    return build_maximum(b, x, build_like(b, x, 0));
}

static Value *relu6(Builder *b, Value *x) {
    return build_clamp(b, x, build_like(b, x, 0), build_like(b, x, 6));
}

static Value *lower_softmax(Op *op) {
    Builder *b = op->b;
    Value *logits = op_input(op, 0);
    op_require_rank(op, 0, 1, MAX_RANK);
    Dims last = DIMS(rank_of(logits) - 1);
    Value *x = build_widened(b, logits);
    Value *shifted = build_subtract(b, x, build_reduce_keeping(b, x, last, COMBINE_MAX));
    Value *weights = build_unary(b, &prim_exp, shifted);
    Value *total = build_reduce_keeping(b, weights, last, COMBINE_SUM);
    bool logarithm = op->spec->variant;
    Value *result = logarithm ? build_subtract(b, shifted, build_unary(b, &prim_log, total))
                              : build_multiply(b, weights, build_reciprocal(b, total));
    return build_convert(b, result, dtype_of(logits));
}

const OpSpec activation_ops[] = {
    {"BiasAdd", "value bias", "output", "data_format=NHWC", lower_bias_add, OP_SIZED},
    {"LogSoftmax", "logits", "logsoftmax", "", lower_softmax, OP_SIZED, .variant = true},
    {"Relu", "features", "activations", "", lower_unary, OP_SIZED, .unary = relu},
    {"Relu6", "features", "activations", "", lower_unary, OP_SIZED, .unary = relu6},
    {"Sigmoid", "x", "y", "", lower_unary, OP_SIZED, &prim_sigmoid},
    {"Softmax", "logits", "softmax", "", lower_softmax, OP_SIZED},
    {"Tanh", "x", "y", "", lower_unary, OP_SIZED, &prim_tanh},
    {NULL},
};
