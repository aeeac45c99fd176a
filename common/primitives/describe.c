#include "common/primitives/describe.h"

#include <stdarg.h>
#include <string.h>

enum {
    OPERANDS_SHOWN = 8
};

bool refuse(const Node *node, Error *error, const char *format, ...) {
    g_autoptr(GString) message = g_string_new(node->primitive->name);
    for (int i = 0; i < MIN(node->operands.count, OPERANDS_SHOWN); i++)
        g_string_append_printf(message, "%s%s", i == 0 ? " of " : ", ",
                               type_text(operand_type(node, i)).text);
    g_string_append(message, node->operands.count > OPERANDS_SHOWN ? ", ...: " : ": ");
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(message, format, arguments);
    va_end(arguments);
    return FAIL(error, ERROR_INVALID, "%s", message->str);
}

bool axes_ascend(Dims axes, int rank) {
    for (int i = 0; i < axes.rank; i++)
        if (axes.at[i] < 0 || axes.at[i] >= rank || (i > 0 && axes.at[i] <= axes.at[i - 1]))
            return false;
    return true;
}

bool dims_within(Dims dims, int rank, int64_t least) {
    for (int i = 0; i < dims.rank; i++)
        if (dims.at[i] < least || dims.at[i] > MAX_TENSOR_BYTES)
            return false;
    return dims.rank == rank;
}

int64_t count_windows(int64_t extent, int64_t window, int64_t stride, int64_t dilation) {
    int64_t reach;
    if (__builtin_mul_overflow(window - 1, dilation, &reach))
        return -1;
    return extent <= reach ? 0 : (extent - reach - 1) / stride + 1;
}

bool check_combiner(const Node *node, Combiner combiner, Error *error) {
    DType dtype = operand_type(node, 0).dtype;
    const Primitive *combine = combiner_primitive(combiner);
    if (!combine || !dtype_is(dtype, combine->kinds) || dtype_widened(dtype) != dtype)
        return FAIL(error, ERROR_UNSUPPORTED, "%s by %s is not defined for %s",
                    node->primitive->name, combiner_name(combiner), dtype_name(dtype));
    return true;
}

const void *element_at(const Tensor *tensor, const Dims *index) {
    return tensor_element(tensor, dims_offset(tensor->type.shape, index));
}

bool evaluate_by_locating(Locate locate, const Node *node, const Tensor *const *operands,
                          Tensor *result) {
    size_t bytes = (size_t)dtype_bytes(result->type.dtype);
    char *next = result->data;
    FOR_EACH_INDEX (index, result->type.shape) {
        memcpy(next, locate(node, operands, &index), bytes);
        next += bytes;
    }
    return true;
}
