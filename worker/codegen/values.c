// The types, constants and shuffles of arithmetic.h.
#include "worker/codegen/arithmetic.h"

#include <string.h>

LLVMTypeRef code_type(const Code *code, DType dtype, int lanes) {
    unsigned bits = dtype == DTYPE_BOOL ? 1 : 8 * (unsigned)dtype_bytes(dtype);
    LLVMTypeRef type = LLVMIntTypeInContext(code->context, bits);
    if (dtype == DTYPE_F32)
        type = LLVMFloatTypeInContext(code->context);
    if (dtype == DTYPE_F64)
        type = LLVMDoubleTypeInContext(code->context);
    return lanes > 1 ? LLVMVectorType(type, (unsigned)lanes) : type;
}

int code_lanes(LLVMValueRef value) {
    LLVMTypeRef type = LLVMTypeOf(value);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

LLVMValueRef code_constant(const Code *code, DType dtype, Scalar value, int lanes) {
    uint64_t bits = 0;
    scalar_store(dtype, &bits, value);
    DType raw = dtype == DTYPE_BOOL ? dtype : dtype_find(KIND_UNSIGNED, dtype_bytes(dtype));
    LLVMValueRef constant = LLVMConstInt(code_type(code, raw, 1), bits, false);
    return code_splat(code, LLVMConstBitCast(constant, code_type(code, dtype, 1)), lanes);
}

LLVMValueRef code_index(const Code *code, int64_t value) {
    return LLVMConstInt(LLVMInt64TypeInContext(code->context), (uint64_t)value, true);
}

LLVMValueRef code_splat(const Code *code, LLVMValueRef value, int lanes) {
    if (code_lanes(value) == lanes)
        return value;
    LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(value), (unsigned)lanes));
    LLVMValueRef first =
        LLVMBuildInsertElement(code->builder, empty, value, code_index(code, 0), "");
    return LLVMBuildShuffleVector(code->builder, first, empty,
                                  LLVMConstNull(code_type(code, DTYPE_I32, lanes)), "");
}

LLVMValueRef code_ramp(const Code *code, DType dtype, int64_t step, int lanes) {
    LLVMValueRef elements[MAX_SHUFFLED_LANES] = {0};
    for (int lane = 0; lane < lanes; lane++)
        elements[lane] = code_constant(code, dtype, (Scalar){.integer = lane * step}, 1);
    return lanes > 1 ? LLVMConstVector(elements, (unsigned)lanes) : elements[0];
}

LLVMValueRef code_shuffle(const Code *code, LLVMValueRef a, LLVMValueRef b, const int *picks,
                          int lanes) {
    if (lanes == 1)
        return LLVMBuildExtractElement(code->builder, a, code_index(code, picks[0]), "");
    LLVMValueRef mask[MAX_SHUFFLED_LANES];
    for (int lane = 0; lane < lanes; lane++)
        mask[lane] = code_constant(code, DTYPE_I32, (Scalar){.integer = picks[lane]}, 1);
    return LLVMBuildShuffleVector(code->builder, a, b ? b : LLVMGetPoison(LLVMTypeOf(a)),
                                  LLVMConstVector(mask, (unsigned)lanes), "");
}

LLVMValueRef code_call(const Code *code, const char *name, LLVMTypeRef *types, int type_count,
                       LLVMValueRef *arguments, int argument_count) {
    LLVMValueRef function = LLVMGetIntrinsicDeclaration(
        code->module, LLVMLookupIntrinsicID(name, strlen(name)), types, (size_t)type_count);
    return LLVMBuildCall2(code->builder, LLVMGlobalGetValueType(function), function, arguments,
                          (unsigned)argument_count, "");
}
