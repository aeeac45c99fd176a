// From one dtype to another.
#include "master/ops/op.h"

static Value *lower_cast(Op *op) {
    return build_convert(op->b, op_input(op, 0), op_dtype(op, "DstT"));
}

static Value *lower_bitcast(Op *op) {
    return build_bitcast(op->b, op_input(op, 0), op_dtype(op, "type"));
}

const OpSpec conversion_ops[] = {
    {"Bitcast", "input", "output", "type", lower_bitcast},
    {"Cast", "x", "y", "DstT", lower_cast, OP_SIZED},
    {NULL},
};
