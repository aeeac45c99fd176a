// Folds constant factors into weights. A product here is a dot or a convolution whose second
// operand is a constant, or is saved weights; its channels lie along its result's last axis.
#include "master/optimise/constants.h"
#include "master/optimise/optimise.h"
#include "master/optimise/rewriter.h"
#include "master/optimise/weights.h"

#include <float.h>
#include <math.h>

// x combined with a constant that varies only along the last axis, in terms of `*` or `+`.
typedef struct {
    Value *x;
    double *numbers; // one for each channel
    int64_t count;   // 1 if all channels have the same
} Step;

static double step_number(const Step *step, int64_t channel) {
    return step->numbers[step->count == 1 ? 0 : channel];
}

static bool read_channels(Arena *arena, Value *value, Step *step) {
    const Tensor *tensor = stored_tensor(broadcast_source(value));
    Dims shape = value->type.shape;
    if (!tensor || shape.rank == 0 || !dtype_is(value->type.dtype, KIND_FLOAT))
        return false;
    step->count = tensor_count(tensor);
    if (step->count != 1) {
        int last = tensor->type.shape.rank - 1;
        const Node *broadcast = made_by(value, &prim_broadcast);
        if (step->count == 0 || tensor->type.shape.at[last] != step->count ||
            (broadcast && broadcast->attributes->axes.at[last] != shape.rank - 1))
            return false;
    }
    step->numbers = ARENA_ARRAY(arena, double, step->count);
    for (int64_t i = 0; i < step->count; i++)
        step->numbers[i] = tensor_get_real(tensor, i);
    return true;
}

// Recognises `forward`, and its inverse with the constant on the right.
static bool read_step(Arena *arena, const Node *node, const Primitive *forward, Step *step) {
    const Primitive *inverse = forward == &prim_add ? &prim_subtract : &prim_divide;
    if (!node || (node->primitive != forward && node->primitive != inverse))
        return false;
    int constant =
        node->primitive == inverse || stored_tensor(broadcast_source(node->operands.at[1]));
    if (!read_channels(arena, node->operands.at[constant], step))
        return false;
    step->x = node->operands.at[1 - constant];
    for (int64_t i = 0; node->primitive == inverse && i < step->count; i++)
        step->numbers[i] = inverse == &prim_subtract ? -step->numbers[i] : 1 / step->numbers[i];
    return true;
}

static bool is_own_weights(Rewriter *r, const Value *weights) {
    return (stored_tensor(weights) || is_saved_weights(r->b->program, weights)) &&
           uses_of(r, weights) == 1;
}

// The product that makes a value for one user alone, from weights that it does not share.
static const Node *own_product(Rewriter *r, const Value *value) {
    const Node *node = value->node;
    if (!node || (node->primitive != &prim_dot && node->primitive != &prim_convolution))
        return NULL;
    return is_own_weights(r, node->operands.at[1]) && uses_of(r, value) == 1 ? node : NULL;
}

// Multiplies w[outer, channel, inner] by each channel's factor. Returns false if a result is not
// finite, or if a normal weight with a factor other than zero loses its digits.
#define DEFINE_SCALE(name, T, smallest, largest)                                                   \
    static bool name(const Tensor *from, Tensor *to, const Step *factors, int64_t inner) {         \
        typedef T Item;                                                                            \
        const Item *weights = from->data;                                                          \
        Item *scaled = to->data;                                                                   \
        bool safe = true;                                                                          \
        for (int64_t i = 0, count = tensor_count(from); i < count;) {                              \
            for (int64_t channel = 0; channel < factors->count; channel++) {                       \
                double factor = factors->numbers[channel];                                         \
                for (int64_t end = i + inner; i < end; i++) {                                      \
                    double product = weights[i] * factor;                                          \
                    bool normal = fabs((double)weights[i]) >= (smallest);                          \
                    safe &= fabs(product) <= (largest) &&                                          \
                            (fabs(product) >= (smallest) || !normal || factor == 0);               \
                    scaled[i] = normal ? (Item)product : 0;                                        \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
        return safe;                                                                               \
    }

DEFINE_SCALE(scale_f32, float, FLT_MIN, FLT_MAX)
DEFINE_SCALE(scale_f64, double, DBL_MIN, DBL_MAX)

// A scalar or a vector, or NULL if a number is not finite in that dtype.
static Value *build_numbers(Builder *b, DType dtype, const Step *step) {
    Error ignored;
    Dims shape = step->count == 1 ? NO_DIMS : DIMS(step->count);
    Tensor *tensor = tensor_create(b->program->arena, (Type){dtype, shape}, &ignored);
    for (int64_t i = 0; tensor && i < step->count; i++) {
        tensor_set(tensor, i, (Scalar){.real = step->numbers[i]});
        if (!isfinite(tensor_get_real(tensor, i)))
            return NULL;
    }
    return tensor ? build_constant(b, tensor) : NULL;
}

// The workers scale saved weights, once. The master has not seen them, so it takes only factors
// that could not harm a weight between 1e-28 and 1e28.
static Value *build_scaled_later(Builder *b, const Node *product, Value *x, const Step *factors) {
    for (int64_t i = 0; i < factors->count; i++) {
        double size = fabs(factors->numbers[i]);
        if (size != 0 && !(size >= 1e-10 && size <= 1e10))
            return NULL;
    }
    Value *weights = product->operands.at[1];
    Dims shape = weights->type.shape;
    int channels = shape.rank - 1 - product->attributes->transpose_b;
    b->origin = product->origin;
    Value *numbers = build_numbers(b, weights->type.dtype, factors);
    if (!numbers)
        return NULL;
    numbers = build_broadcast(b, numbers, shape, factors->count == 1 ? NO_DIMS : DIMS(channels));
    return build(b, product->primitive, product->attributes,
                 VALUES(x, build_multiply(b, weights, numbers)));
}

// The product of x and the scaled weights, or NULL.
static Value *build_scaled(Rewriter *r, const Node *product, Value *x, const Step *factors) {
    const Tensor *weights = stored_tensor(product->operands.at[1]);
    if (!weights)
        return build_scaled_later(r->b, product, x, factors);
    Type type = weights->type;
    if (type_bytes(type) > r->foldable_bytes)
        return NULL;
    r->foldable_bytes -= type_bytes(type);
    Error ignored;
    Tensor *scaled = tensor_create(r->b->program->arena, type, &ignored);
    int64_t inner = product->attributes->transpose_b ? type.shape.at[type.shape.rank - 1] : 1;
    if (!scaled ||
        !(type.dtype == DTYPE_F32 ? scale_f32 : scale_f64)(weights, scaled, factors, inner))
        return NULL;
    r->b->origin = product->operands.at[1]->node->origin;
    Value *constant = build_constant(r->b, scaled);
    r->b->origin = product->origin;
    return build(r->b, product->primitive, product->attributes, VALUES(x, constant));
}

// x + the numbers, or NULL.
static Value *build_shifted(Builder *b, Value *x, const Step *shifts) {
    Value *numbers = build_numbers(b, x->type.dtype, shifts);
    return numbers ? build_add(b, x, numbers) : NULL;
}

static Step combine_steps(Arena *arena, const Step *a, const Step *b, bool multiply) {
    Step both = {.count = MAX(a->count, b->count)};
    both.numbers = ARENA_ARRAY(arena, double, both.count);
    for (int64_t i = 0; i < both.count; i++)
        both.numbers[i] = multiply ? step_number(a, i) * step_number(b, i)
                                   : step_number(a, i) + step_number(b, i);
    return both;
}

// Recognises product + bias, made for one user alone.
static const Node *biased_product(Rewriter *r, Arena *arena, const Value *value, Step *bias) {
    return uses_of(r, value) == 1 && read_step(arena, value->node, &prim_add, bias)
               ? own_product(r, bias->x)
               : NULL;
}

// (x W + b) c = x (W c) + b c, with or without b.
static bool factor_after_product(Rewriter *r, Node *node) {
    g_autoptr(Arena) arena = arena_create();
    Step factors;
    Step bias = {0};
    if (!read_step(arena, node, &prim_multiply, &factors))
        return false;
    const Node *product = own_product(r, factors.x);
    if (!product)
        product = biased_product(r, arena, factors.x, &bias);
    Value *result = product ? build_scaled(r, product, product->operands.at[0], &factors) : NULL;
    if (result && bias.x) {
        Step shifts = combine_steps(arena, &bias, &factors, true);
        r->b->origin = node->origin;
        result = build_shifted(r->b, result, &shifts);
    }
    return replace_with(node, result);
}

// (x W + b) + c = x W + (b + c)
static bool second_bias(Rewriter *r, Node *node) {
    g_autoptr(Arena) arena = arena_create();
    Step first;
    Step second;
    if (!read_step(arena, node, &prim_add, &second) || !biased_product(r, arena, second.x, &first))
        return false;
    Step shifts = combine_steps(arena, &first, &second, false);
    return replace_with(node, build_shifted(r->b, first.x, &shifts));
}

// (x c) W = x (W c), for a scalar c.
static bool factor_before_product(Rewriter *r, Node *node) {
    g_autoptr(Arena) arena = arena_create();
    Step factor;
    return is_own_weights(r, node->operands.at[1]) && uses_of(r, node->operands.at[0]) == 1 &&
           read_step(arena, node->operands.at[0]->node, &prim_multiply, &factor) &&
           factor.count == 1 && replace_with(node, build_scaled(r, node, factor.x, &factor));
}

bool fold_scales(Program *program, Error *error) {
    static const Rule rules[] = {
        {&prim_multiply, factor_after_product},
        {&prim_divide, factor_after_product},
        {&prim_add, second_bias},
        {&prim_subtract, second_bias},
        {&prim_dot, factor_before_product},
        {&prim_convolution, factor_before_product},
        {0},
    };
    static const Rule *const tables[] = {rules, NULL};
    return apply_rules(program, (RuleSet){.tables = tables}, error);
}
