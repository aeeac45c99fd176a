// A kernel's vectors run along a convolution's outputs. Where those would leave most lanes empty,
// something else fills them. Nothing is multiplied that the plain sum would not multiply.
#include "common/base/numbers.h"
#include "common/ir/convolution.h"
#include "common/ir/matrices.h"
#include "common/ir/rewrite.h"
#include "master/lower/lower.h"
#include "master/partition/cost.h"

enum {
    FEW_OUTPUTS = 8,
    MOST_MOVED_TAPS = 32,
    MOVE_COST = 4, // of storing a vector, or adding one from memory, in multiplications
};

static const double LEAST_GAIN = 1.4;

// Vector instructions for each pixel, if the taps from `axis` on are moved into the outputs.
static int64_t cost_from(Dims filter, int axis) {
    int spatial = filter.rank - 2;
    int64_t moved = dims_product(dims_slice(filter, axis, spatial));
    int64_t depth = dims_product(dims_slice(filter, 0, axis)) * filter.at[spatial];
    int64_t vectors = divide_up(moved * filter.at[spatial + 1], VECTOR_LANES);
    return depth * vectors + (moved > 1 ? MOVE_COST * (vectors + moved) : 0);
}

// The first of the spatial axes whose taps are best moved, or their number for none.
static int choose_moved_axes(Dims filter, Dims strides) {
    int spatial = filter.rank - 2, best = spatial;
    double least = (double)cost_from(filter, spatial) / LEAST_GAIN;
    for (int axis = spatial - 1; axis >= 0 && strides.at[axis] == 1 &&
                                 dims_product(dims_slice(filter, axis, spatial)) <= MOST_MOVED_TAPS;
         axis--) {
        if ((double)cost_from(filter, axis) < least) {
            least = (double)cost_from(filter, axis);
            best = axis;
        }
    }
    return best;
}

// Each pixel is multiplied by all the taps at once, and each result then collects its terms from
// its neighbours. NULL if that gains too little.
static Value *convolve_by_taps(Builder *b, const Node *node) {
    const Attributes *a = node->attributes;
    Value *x = node->operands.at[0], *filter = node->operands.at[1];
    Dims shape = shape_of(filter), result = shape_of(node_result(node));
    int spatial = shape.rank - 2, first = choose_moved_axes(shape, a->strides);
    int64_t outputs = result.at[spatial + 1];
    if (first == spatial || outputs > FEW_OUTPUTS)
        return NULL;
    Dims moved = dims_slice(shape, first, spatial);
    Dims window = dims_join(dims_slice(shape, 0, first), dims_filled(moved.rank, 1));
    Dims wide = dims_join(window, DIMS(shape.at[spatial], dims_product(moved) * outputs));
    filter = build_reshape(b, build_move_axis(b, filter, spatial, first), wide);

    // The padding stays in x, since an infinite weight makes NaN of it.
    Value *terms = build_convolution(b, x, build_unary(b, &prim_copy, filter), a);
    Value *sum = NULL;
    Dims tap = dims_filled(moved.rank, 0), starts = dims_filled(result.rank, 0);
    for (int64_t t = 0; t < dims_product(moved); t++, dims_advance(&tap, &moved)) {
        for (int i = 0; i < moved.rank; i++)
            starts.at[1 + first + i] = tap.at[i] * a->dilations.at[first + i];
        starts.at[spatial + 1] = t * outputs;
        Value *term = build_slice(b, terms, starts, dims_filled(result.rank, 1), result);
        sum = sum ? build_add(b, sum, term) : term;
    }
    return sum;
}

// Over [N, S'..., W..., C, O, G], where C and O count one group's channels.
static Value *convolve_across_groups(Builder *b, const Node *node, int64_t groups) {
    Value *filter = node->operands.at[1];
    Dims result = shape_of(node_result(node));
    int spatial = result.rank - 2;
    Sliding sliding = sliding_of(node, 0, dims_slice(shape_of(filter), 0, spatial));
    Value *x = build_group_windows(b, node->operands.at[0], &sliding, groups);
    filter = build_groups_last(b, filter, groups);
    Dims shape = dims_join(dims_slice(result, 0, spatial + 1), shape_of(filter));
    x = build_broadcast(b, x, shape,
                        dims_without(dims_sequence(0, shape.rank), DIMS(shape.rank - 2)));
    Attributes sum = {.axes = dims_sequence(spatial + 1, shape.rank - 2)};
    Value *y = build(b, &prim_sum_products, &sum, VALUES(x, build_broadcast_to(b, filter, shape)));
    return build_reshape(b, build_matrix_transpose(b, y), result);
}

static bool fill_lanes(Builder *b, Node *node, void *context G_GNUC_UNUSED) {
    if (node->primitive != &prim_convolution || operand_type(node, 0).dtype != DTYPE_F32 ||
        dims_product(node_result(node)->type.shape) == 0)
        return false;
    const Value *filter = node->operands.at[1];
    int64_t groups = extent_of(node->operands.at[0], -1) / extent_of(filter, -2);
    if (groups == 1)
        return replace_with(node, convolve_by_taps(b, node));
    return has_thin_groups(groups, extent_of(filter, -1) / groups) &&
           replace_with(node, convolve_across_groups(b, node, groups));
}

bool widen_thin_convolutions(Program *program, Error *error) {
    return rewrite_region(program, program->main, fill_lanes, NULL, error);
}
