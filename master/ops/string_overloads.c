// What the ops that are written for numbers do with strings.
#include "master/ops/host.h"
#include "master/ops/signature.h"
#include "master/ops/state.h"

// Lowers the op on the strings' positions. Returns their pool.
static const Strings *lower_on_positions(Op *op) {
    Edges given = op->inputs, inputs = op_input_edges(op, 0);
    for (int i = 0; i < inputs.count; i++)
        if (inputs.at[i].kind == EDGE_RESOURCE)
            inputs.at[i] = variable_read(op->b, inputs.at[i].resource);
    const Strings *pool = pool_strings(op, inputs);
    op->inputs = inputs;
    Value *last = pool ? op->spec->lower(op) : NULL;
    op->inputs = given;
    if (last)
        op_output(op, last);
    return pool;
}

static Value *lower_measuring(Op *op) {
    lower_on_positions(op);
    return NULL;
}

static Value *lower_moving(Op *op) {
    const Strings *pool = lower_on_positions(op);
    for (int i = 0; !op->b->failed && i < op->outputs.count; i++)
        op->outputs.at[i] = picked_edge(op, pool, op->outputs.at[i].tensor);
    return NULL;
}

static Value *lower_adding(Op *op) {
    const Strings *x = op_input_strings(op, 0), *y = op_input_strings(op, 1);
    Strings *sums = op_new_strings(op, op_broadcast(op, x->shape, y->shape));
    g_autoptr(GString) text = g_string_new("");
    Dims index = dims_filled(MAX(x->shape.rank, y->shape.rank), 0);
    for (int64_t i = 0; sums && i < strings_count(sums); i++, dims_advance(&index, &sums->shape)) {
        Bytes left = x->at[broadcast_offset(x->shape, &index)];
        Bytes right = y->at[broadcast_offset(y->shape, &index)];
        g_string_append_len(g_string_truncate(text, 0), left.data, (gssize)left.length);
        sums->at[i] = op_keep_text(op, g_string_append_len(text, right.data, (gssize)right.length));
    }
    return op_output_strings(op, sums);
}

static Value *lower_comparing(Op *op) {
    const Strings *x = op_input_strings(op, 0), *y = op_input_strings(op, 1);
    Dims shape = op_broadcast(op, x->shape, y->shape), index = dims_filled(shape.rank, 0);
    Tensor *answers = op_new_tensor(op, DTYPE_BOOL, shape);
    int64_t count = answers ? tensor_count(answers) : 0;
    for (int64_t i = 0; i < count; i++, dims_advance(&index, &shape)) {
        int order = bytes_compare(x->at[broadcast_offset(x->shape, &index)],
                                  y->at[broadcast_offset(y->shape, &index)]);
        ((uint8_t *)answers->data)[i] = (order == 0) == (op->spec->primitive == &prim_equal);
    }
    return host_result(op, answers);
}

static const struct {
    const char *ops;
    Lowering *lower;
} overloads[] = {
    {"Add AddV2", lower_adding},
    {"Equal NotEqual", lower_comparing},
    {"Rank Shape ShapeN Size VariableShape", lower_measuring},
    {"BroadcastTo Concat ConcatV2 DynamicPartition DynamicStitch EnsureShape ExpandDims Fill "
     "Gather GatherNd GatherV2 MirrorPad OneHot Pack Pad PadV2 ParallelDynamicStitch "
     "RaggedTensorToTensor Reshape ResourceGather ReverseSequence ReverseV2 Roll Select SelectV2 "
     "Slice SparseToDense Split SplitV Squeeze StridedSlice TensorScatterUpdate Tile Transpose "
     "Unpack ZerosLike",
     lower_moving},
};

static bool has_strings(const Op *op) {
    for (int i = 0; i < op->inputs.count; i++) {
        Edge edge = op->inputs.at[i];
        bool is_handle = edge.kind == EDGE_RESOURCE || edge.kind == EDGE_REFERENCE;
        if (holds_strings(is_handle ? edge.resource->contents : edge))
            return true;
    }
    return false;
}

Lowering *lowering_for_strings(const Op *op) {
    Word word;
    bool relevant = has_strings(op);
    for (size_t i = 0; relevant && i < G_N_ELEMENTS(overloads); i++)
        if (find_word(overloads[i].ops, op->spec->name, &word) >= 0)
            return overloads[i].lower;
    return NULL;
}
