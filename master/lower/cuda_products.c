// Which products go to cuBLAS and cuDNN, and in what form.
#include "common/ir/compose.h"
#include "common/ir/rewrite.h"
#include "master/lower/halves.h"
#include "master/lower/libraries.h"
#include "master/lower/lower.h"
#include "master/optimise/constants.h"

enum {
    // Below these, a product takes the time of a launch or of reading its factors, and a generated
    // kernel saves the launch of its epilogue.
    FEW_MULTIPLICATIONS = 1 << 18,
    FEW_ROWS_OR_COLUMNS = 4,
    SHALLOW = 8,
};

// Both libraries count in 32 bits: cuBLAS along each axis, and cuDNN all of a tensor.
static bool fits_library(const Node *node, Dims shape) {
    int64_t longest = node->primitive == &prim_dot ? 0 : dims_product(shape);
    for (int axis = 0; axis < shape.rank; axis++)
        longest = MAX(longest, shape.at[axis]);
    return dims_product(shape) > 0 && longest <= INT32_MAX &&
           dims_product(dims_slice(shape, 0, shape.rank - 2)) <= INT32_MAX;
}

static bool cudnn_can_do(const Node *node) {
    const Attributes *a = node->attributes;
    Dims padded = operand_type(node, 0).shape;
    for (int i = 0; i < a->low.rank; i++) {
        padded.at[1 + i] += a->low.at[i] + a->high.at[i];
        if (MAX(a->strides.at[i], a->dilations.at[i]) > INT16_MAX)
            return false;
    }
    Error too_large;
    return type_check((Type){operand_type(node, 0).dtype, padded}, &too_large) &&
           fits_library(node, padded);
}

bool is_worth_a_cuda_call(Product product, int64_t results, const Target *target) {
    // That policy has small programs take the paths of large ones.
    return target->split == SPLIT_ALWAYS ||
           (MIN(product.rows, product.columns) > FEW_ROWS_OR_COLUMNS && product.depth > SHALLOW &&
            results >= FEW_MULTIPLICATIONS / product.depth);
}

bool cuda_library_is_better(const Node *node, const Target *target) {
    Type result = node_result(node)->type;
    if (!dtype_is(result.dtype, KIND_FLOAT) || !fits_library(node, result.shape) ||
        !fits_library(node, operand_type(node, 0).shape) ||
        !fits_library(node, operand_type(node, 1).shape) ||
        (node->primitive == &prim_convolution && !cudnn_can_do(node)))
        return false;
    return is_worth_a_cuda_call(product_of(node), dims_product(result.shape), target);
}

typedef struct {
    const Target *target;
    DType *rounded; // by value id: the 16-bit float that its only reader converts it to, if any
} Shaping;

static bool is_16_bit_float(DType dtype) {
    return dtype_widened(dtype) != dtype;
}

static void find_rounded(const Region *region, const int *uses, DType *rounded) {
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        const Node *node = region->nodes.at[n];
        for (int r = 0; r < node->regions.count; r++)
            find_rounded(node->regions.at[r], uses, rounded);
        bool converts = node->primitive == &prim_convert;
        if ((!converts && node->primitive != &prim_reshape) || uses[node->operands.at[0]->id] != 1)
            continue;
        const Value *result = node_result(node);
        DType dtype = converts ? result->type.dtype : rounded[result->id];
        rounded[node->operands.at[0]->id] = is_16_bit_float(dtype) ? dtype : DTYPE_NONE;
    }
}

static Value *shape_dot(Builder *b, const Node *node) {
    Value *factors[] = {node->operands.at[0], node->operands.at[1]};
    bool narrow = factors[0]->type.dtype == DTYPE_F32 &&
                  (narrow_factors(b, factors, DTYPE_F16) || narrow_factors(b, factors, DTYPE_BF16));
    return narrow ? build(b, &prim_dot, node->attributes, VALUES(factors[0], factors[1])) : NULL;
}

// Leaves the same padding at both ends of each axis, and less than the filter's reach. Rows that
// workers may have to divide keep none.
static Value *pad_unevenness(Builder *b, Value *x, Dims window, Attributes *a, int workers) {
    Dims low = dims_filled(x->type.shape.rank, 0);
    Dims high = low;
    for (int i = 0; i < a->low.rank; i++) {
        int64_t most = i == 0 && x->type.shape.at[0] < workers ? 0 : window.at[i] - 1;
        int64_t even = MIN(MIN(a->low.at[i], a->high.at[i]), most);
        low.at[1 + i] = a->low.at[i] - even;
        high.at[1 + i] = a->high.at[i] - even;
        a->low.at[i] = a->high.at[i] = even;
    }
    return build_pad(b, x, build_integer(b, x->type.dtype, 0), low, high);
}

// A single spatial axis gets a second after it.
static Dims with_two_axes(Dims shape, int second) {
    return dims_join(dims_join(dims_slice(shape, 0, second), DIMS(1)),
                     dims_slice(shape, second, shape.rank));
}

// cuDNN's result has its factors' dtype, so they are narrowed only if it would be rounded anyway.
static Value *shape_convolution(Builder *b, const Node *node, DType rounded, int workers) {
    Value *factors[] = {node->operands.at[0], node->operands.at[1]};
    Type result = node_result(node)->type;
    if (rounded != DTYPE_NONE && result.dtype == DTYPE_F32)
        narrow_factors(b, factors, rounded);
    Attributes a = *node->attributes;
    Value *x = pad_unevenness(b, factors[0], factors[1]->type.shape, &a, workers);
    Value *filter = factors[1];
    if (a.low.rank == 1) {
        x = build_reshape(b, x, with_two_axes(x->type.shape, 2));
        filter = build_reshape(b, filter, with_two_axes(filter->type.shape, 1));
        dims_append(&a.strides, 1);
        dims_append(&a.dilations, 1);
        dims_append(&a.low, 0);
        dims_append(&a.high, 0);
    }
    int last = filter->type.shape.rank - 1;
    // Only with a filter's channels second does cuDNN take float64 along any number of axes.
    a.transpose_a = result.dtype == DTYPE_F64;
    a.transpose_b = true;
    Dims first = a.transpose_a ? DIMS(last, last - 1) : DIMS(last);
    filter = build_transpose(b, filter, dims_join(first, dims_sequence(0, last + 1 - first.rank)));
    filter = folded_if(stored_tensor(factors[1]), b, filter);
    Value *y = build(b, &prim_convolution, &a, VALUES(x, filter));
    return build_convert(b, build_reshape(b, y, result.shape), result.dtype);
}

static bool shape_node(Builder *b, Node *node, void *context) {
    const Shaping *shaping = context;
    if (node->primitive == &prim_dot)
        return replace_with(node, shape_dot(b, node));
    if (node->primitive == &prim_convolution)
        return replace_with(node,
                            shape_convolution(b, node, shaping->rounded[node_result(node)->id],
                                              shaping->target->workers));
    // The rounding that a narrowed convolution has done already.
    DType dtype = node->primitive == &prim_convert ? node_result(node)->type.dtype : DTYPE_NONE;
    return is_16_bit_float(dtype) && operand_type(node, 0).dtype == DTYPE_F32 &&
           !stored_tensor(node->operands.at[0]) &&
           replace_with(node, narrowed(b, node->operands.at[0], dtype));
}

bool shape_cuda_products(Program *program, const Target *target, Error *error) {
    g_autoptr(Arena) arena = arena_create();
    Shaping shaping = {target, ARENA_ARRAY(arena, DType, program->value_count)};
    find_rounded(program->main, count_uses(arena, program), shaping.rounded);
    return rewrite_region(program, program->main, shape_node, &shaping, error);
}
