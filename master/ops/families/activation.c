// Biases and activations.
#include "common/ir/marks.h"
#include "master/ops/maths.h"
#include "master/ops/spatial.h"
#include "master/ops/unpooling.h"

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

static Value *lower_bias_gradient(Op *op) {
    Value *dy = op_input(op, 0);
    if (!op_require_rank(op, 0, 2, MAX_RANK))
        return NULL;
    int axis = op_channels_first(op) ? 1 : rank_of(dy) - 1;
    return build_sum(op->b, dy, dims_without(dims_sequence(0, rank_of(dy)), DIMS(axis)));
}

// Nothing passes at a corner.
static Value *passes_relu(Builder *b, Value *x) {
    return build_above(b, x, 0);
}

static Value *passes_relu6(Builder *b, Value *x) {
    return build_and(b, build_above(b, x, 0), build_below(b, x, 6));
}

// The result decides, so that the features need not be kept.
static Value *through_relu(Builder *b, const Node *mark, int operand G_GNUC_UNUSED, Value *dy) {
    return build_gate(b, passes_relu(b, node_result(mark)), dy);
}

static Value *through_relu6(Builder *b, const Node *mark, int operand G_GNUC_UNUSED, Value *dy) {
    return build_gate(b, passes_relu6(b, node_result(mark)), dy);
}

static const Primitive relu_mark = ELEMENTWISE_MARK(through_relu);
static const Primitive relu6_mark = ELEMENTWISE_MARK(through_relu6);

static Value *relu(Builder *b, Value *x) {
    return build_mark(b, &relu_mark, NULL, VALUES(build_at_least(b, x, 0), x));
}

static Value *relu6(Builder *b, Value *x) {
    return build_mark(b, &relu6_mark, NULL, VALUES(build_between(b, x, 0, 6), x));
}

#define SELU_SCALE 1.0507009873554804934193349852946
#define SELU_DEPTH (SELU_SCALE * 1.6732632423543772848170429916717) // -selu(-infinity)

static Value *elu(Builder *b, Value *x) {
    return build_select(b, build_below(b, x, 0), build_unary(b, &prim_expm1, x), x);
}

static Value *selu(Builder *b, Value *x) {
    Value *negative = build_times(b, build_unary(b, &prim_expm1, x), SELU_DEPTH);
    return build_select(b, build_below(b, x, 0), negative, build_times(b, x, SELU_SCALE));
}

static Value *softsign(Builder *b, Value *x) {
    return build_divide(b, x, build_plus(b, build_magnitude(b, x), 1));
}

// Input 0, times alpha wherever the features are not positive. This is also the gradient.
static Value *lower_leaky_relu(Op *op) {
    Builder *b = op->b;
    Value *x = op_input(op, 0);
    op_require_same_shape(op, 0, -1);
    return build_select(b, build_above(b, op_input(op, -1), 0), x,
                        build_times(b, x, op_real(op, "alpha")));
}

// Gradients, from the features x or the activations y.

static Value *relu_gradient(Builder *b, Value *dy, Value *x) {
    return build_gated_gradient(b, dy, x, passes_relu);
}

static Value *relu6_gradient(Builder *b, Value *dy, Value *x) {
    return build_gated_gradient(b, dy, x, passes_relu6);
}

static Value *elu_gradient(Builder *b, Value *dy, Value *y) {
    return build_select(b, build_below(b, y, 0), build_multiply(b, dy, build_plus(b, y, 1)), dy);
}

static Value *selu_gradient(Builder *b, Value *dy, Value *y) {
    Value *slope = build_select(b, build_below(b, y, 0), build_plus(b, y, SELU_DEPTH),
                                build_like(b, y, SELU_SCALE));
    return build_multiply(b, dy, slope);
}

static Value *softplus_gradient(Builder *b, Value *dy, Value *x) {
    return build_multiply(b, dy, build_unary(b, &prim_sigmoid, x));
}

static Value *softsign_gradient(Builder *b, Value *dy, Value *x) {
    return build_divide(b, dy, build_square(b, build_plus(b, build_magnitude(b, x), 1)));
}

static Value *sigmoid_gradient(Builder *b, Value *y, Value *dy) {
    return build_multiply(b, build_multiply(b, dy, y), build_from(b, 1, y));
}

static Value *tanh_gradient(Builder *b, Value *y, Value *dy) {
    return build_multiply(b, dy, build_from(b, 1, build_square(b, y)));
}

const OpSpec activation_ops[] = {
    {"BiasAdd", "value bias", "output", "data_format=NHWC", lower_bias_add, OP_SIZED},
    {"BiasAddGrad", "out_backprop", "output", "data_format=NHWC", lower_bias_gradient, OP_SIZED},
    {"BiasAddV1", "value bias", "output", "data_format=NHWC", lower_bias_add, OP_SIZED},
    FORMULA("Elu", "features", "activations", KIND_FLOAT, .unary = elu),
    GRADIENT("EluGrad", "gradients outputs", "backprops", KIND_FLOAT, .binary = elu_gradient),
    {"LeakyRelu", "features", "activations", "alpha=0.2", lower_leaky_relu, OP_SIZED},
    {"LeakyReluGrad", "gradients features", "backprops", "alpha=0.2", lower_leaky_relu, OP_SIZED},
    {"Relu", "features", "activations", "", lower_unary, OP_SIZED, .unary = relu},
    {"Relu6", "features", "activations", "", lower_unary, OP_SIZED, .unary = relu6},
    GRADIENT("Relu6Grad", "gradients features", "backprops", KIND_REAL, .binary = relu6_gradient),
    GRADIENT("ReluGrad", "gradients features", "backprops", KIND_REAL, .binary = relu_gradient),
    FORMULA("Selu", "features", "activations", KIND_FLOAT, .unary = selu),
    GRADIENT("SeluGrad", "gradients outputs", "backprops", KIND_FLOAT, .binary = selu_gradient),
    {"Sigmoid", "x", "y", "", lower_unary, OP_SIZED, &prim_sigmoid},
    GRADIENT("SigmoidGrad", "y dy", "z", KIND_INEXACT, .binary = sigmoid_gradient),
    FORMULA("Softplus", "features", "activations", KIND_FLOAT, .primitive = &prim_softplus),
    GRADIENT("SoftplusGrad", "gradients features", "backprops", KIND_FLOAT,
             .binary = softplus_gradient),
    FORMULA("Softsign", "features", "activations", KIND_FLOAT, .unary = softsign),
    GRADIENT("SoftsignGrad", "gradients features", "backprops", KIND_FLOAT,
             .binary = softsign_gradient),
    {"Tanh", "x", "y", "", lower_unary, OP_SIZED, &prim_tanh},
    GRADIENT("TanhGrad", "y dy", "z", KIND_INEXACT, .binary = tanh_gradient),
    {NULL},
};
