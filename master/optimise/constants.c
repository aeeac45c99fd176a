#include "master/optimise/constants.h"

#include "common/ir/compose.h"

const Tensor *stored_tensor(const Value *value) {
    const Node *constant = made_by(value, &prim_constant);
    return constant ? constant->attributes->tensor : NULL;
}

Value *broadcast_source(Value *value) {
    const Node *broadcast = made_by(value, &prim_broadcast);
    return broadcast ? broadcast->operands.at[0] : value;
}

bool splat_element(Value *value, Scalar *element) {
    const Tensor *tensor = stored_tensor(broadcast_source(value));
    if (!tensor || tensor_count(tensor) != 1)
        return false;
    *element = tensor_get(tensor, 0);
    return true;
}

Value *build_splat(Builder *b, Type type, Scalar element) {
    return build_broadcast(b, build_scalar(b, type.dtype, element), type.shape, NO_DIMS);
}
