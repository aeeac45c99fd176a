#include "worker/codegen/arithmetic.h"

#include <float.h>
#include <math.h>

typedef struct Instruction Instruction;

// One use of a primitive.
typedef struct {
    const Code *code;
    LLVMBuilderRef builder;
    const Instruction *instruction;
    DType from;
    DType to;
    int lanes;
    LLVMValueRef *x;
} Use;

// Where it matters, the codes are for floats, signed integers and the other dtypes.
struct Instruction {
    const Primitive *primitive;
    LLVMValueRef (*emit)(const Use *use);
    int codes[3];
    const char *intrinsic;
};

static bool is_float(DType dtype) {
    return dtype_is(dtype, KIND_FLOAT);
}

static int code_for_dtype(const Use *use) {
    return use->instruction->codes[is_float(use->from)                ? 0
                                   : dtype_is(use->from, KIND_SIGNED) ? 1
                                                                      : 2];
}

static LLVMValueRef integer(const Use *use, DType dtype, int64_t value) {
    return code_constant(use->code, dtype, (Scalar){.integer = value}, use->lanes);
}

static LLVMValueRef choose(const Use *use, LLVMValueRef condition, LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildSelect(use->builder, condition, a, b, "");
}

static LLVMValueRef operate(const Use *use, LLVMOpcode opcode, LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildBinOp(use->builder, opcode, a, b, "");
}

static LLVMValueRef cast(const Use *use, LLVMOpcode opcode, LLVMValueRef x, DType dtype) {
    return LLVMBuildCast(use->builder, opcode, x, code_type(use->code, dtype, use->lanes), "");
}

static LLVMValueRef is_nan(const Use *use, LLVMValueRef x) {
    return LLVMBuildFCmp(use->builder, LLVMRealUNO, x, x, "");
}

static LLVMValueRef emit_binary(const Use *use) {
    return operate(use, (LLVMOpcode)code_for_dtype(use), use->x[0], use->x[1]);
}

static LLVMValueRef emit_intrinsic(const Use *use) {
    LLVMTypeRef type = LLVMTypeOf(use->x[0]);
    return code_call(use->code, use->instruction->intrinsic, &type, 1, use->x,
                     use->instruction->primitive->arity);
}

static LLVMValueRef emit_comparison(const Use *use) {
    if (is_float(use->from))
        return LLVMBuildFCmp(use->builder, (LLVMRealPredicate)code_for_dtype(use), use->x[0],
                             use->x[1], "");
    return LLVMBuildICmp(use->builder, (LLVMIntPredicate)code_for_dtype(use), use->x[0], use->x[1],
                         "");
}

// Vectors have no integer division, but float64 gives a 32-bit quotient exactly.
static LLVMValueRef divide_integers(const Use *use, LLVMValueRef x, LLVMValueRef y) {
    if (use->lanes == 1 || dtype_bytes(use->from) > 4 || LLVMIsConstant(y))
        return operate(use, (LLVMOpcode)code_for_dtype(use), x, y);
    bool is_signed = dtype_is(use->from, KIND_SIGNED);
    LLVMOpcode to_real = is_signed ? LLVMSIToFP : LLVMUIToFP;
    LLVMValueRef ratio =
        operate(use, LLVMFDiv, cast(use, to_real, x, DTYPE_F64), cast(use, to_real, y, DTYPE_F64));
    LLVMValueRef quotient = cast(use, is_signed ? LLVMFPToSI : LLVMFPToUI, ratio, use->from);
    if (use->instruction->primitive == &prim_divide)
        return quotient;
    return operate(use, LLVMSub, x, operate(use, LLVMMul, quotient, y));
}

static LLVMValueRef apply(const Use *use, const Primitive *primitive, LLVMValueRef x,
                          LLVMValueRef y) {
    return code_apply(use->code, primitive, use->from, use->from, (LLVMValueRef[]){x, y});
}

static LLVMValueRef real(const Use *use, double value) {
    return code_constant(use->code, use->from, (Scalar){.real = value}, use->lanes);
}

static LLVMValueRef is_less(const Use *use, LLVMValueRef x, LLVMValueRef y) {
    return LLVMBuildFCmp(use->builder, LLVMRealOLT, x, y, "");
}

// Vectors have no remainder of floats. A quotient that the format holds is right or one too large,
// and a fused multiply-add then leaves no error. Any other lane sends its vector to the C library.
static LLVMValueRef emit_float_remainder(const Use *use) {
    LLVMBuilderRef builder = use->builder;
    LLVMTypeRef type = LLVMTypeOf(use->x[0]);
    double epsilon = use->from == DTYPE_F32 ? FLT_EPSILON : DBL_EPSILON;
    double least = (use->from == DTYPE_F32 ? FLT_MIN : DBL_MIN) / epsilon;
    LLVMValueRef x = apply(use, &prim_abs, use->x[0], NULL),
                 y = apply(use, &prim_abs, use->x[1], NULL);
    LLVMValueRef quotient = apply(use, &prim_floor, operate(use, LLVMFDiv, x, y), NULL);
    LLVMValueRef terms[] = {apply(use, &prim_negate, quotient, NULL), y, x};
    LLVMValueRef rest = code_call(use->code, "llvm.fma", &type, 1, terms, 3);
    rest = choose(use, is_less(use, rest, real(use, 0)), operate(use, LLVMFAdd, rest, y), rest);
    LLVMValueRef quick =
        code_call(use->code, "llvm.copysign", &type, 1, (LLVMValueRef[]){rest, use->x[0]}, 2);
    LLVMValueRef exact = operate(use, LLVMAnd, is_less(use, quotient, real(use, 1 / epsilon)),
                                 operate(use, LLVMAnd, is_less(use, real(use, least), y),
                                         is_less(use, y, real(use, INFINITY))));
    LLVMTypeRef flags = LLVMTypeOf(exact);
    LLVMValueRef all_exact = code_call(use->code, "llvm.vector.reduce.and", &flags, 1, &exact, 1);

    LLVMBasicBlockRef from[] = {LLVMGetInsertBlock(builder), NULL};
    LLVMValueRef function = LLVMGetBasicBlockParent(from[0]);
    from[1] = LLVMAppendBasicBlockInContext(LLVMGetTypeContext(type), function, "");
    LLVMBasicBlockRef after = LLVMAppendBasicBlockInContext(LLVMGetTypeContext(type), function, "");
    LLVMBuildCondBr(builder, all_exact, after, from[1]);
    LLVMPositionBuilderAtEnd(builder, from[1]);
    LLVMValueRef slow = choose(use, exact, quick, emit_binary(use));
    LLVMBuildBr(builder, after);
    LLVMPositionBuilderAtEnd(builder, after);
    LLVMValueRef result = LLVMBuildPhi(builder, type, "");
    LLVMAddIncoming(result, (LLVMValueRef[]){quick, slow}, from, 2);
    return result;
}

// The processor traps on a divisor of 0, and of -1 under the lowest integer, so 1 stands in.
static LLVMValueRef emit_division(const Use *use) {
    if (is_float(use->from))
        return use->lanes > 1 && use->instruction->primitive == &prim_remainder
                   ? emit_float_remainder(use)
                   : emit_binary(use);
    LLVMValueRef y = use->x[1];
    LLVMValueRef minus_one = integer(use, DTYPE_BOOL, 0);
    if (dtype_is(use->from, KIND_SIGNED))
        minus_one = LLVMBuildICmp(use->builder, LLVMIntEQ, y, integer(use, use->from, -1), "");
    LLVMValueRef traps =
        operate(use, LLVMOr, minus_one,
                LLVMBuildICmp(use->builder, LLVMIntEQ, y, integer(use, use->from, 0), ""));
    LLVMValueRef result =
        divide_integers(use, use->x[0], choose(use, traps, integer(use, use->from, 1), y));
    return choose(use, minus_one, LLVMBuildNeg(use->builder, result, ""), result);
}

// A comparison and a selection make one instruction, which gives its second operand for NaN.
static LLVMValueRef emit_extreme(const Use *use) {
    bool swap = LLVMIsConstant(use->x[1]);
    LLVMValueRef x[] = {use->x[swap], use->x[!swap]};
    Use ordered = *use;
    ordered.x = x;
    LLVMValueRef best = choose(use, emit_comparison(&ordered), x[0], x[1]);
    return is_float(use->from) ? choose(use, is_nan(use, x[0]), x[0], best) : best;
}

static LLVMValueRef emit_negate(const Use *use) {
    return (is_float(use->from) ? LLVMBuildFNeg : LLVMBuildNeg)(use->builder, use->x[0], "");
}

static LLVMValueRef emit_abs(const Use *use) {
    if (is_float(use->from))
        return emit_intrinsic(use);
    if (!dtype_is(use->from, KIND_SIGNED))
        return use->x[0];
    LLVMValueRef negative =
        LLVMBuildICmp(use->builder, LLVMIntSLT, use->x[0], integer(use, use->from, 0), "");
    return choose(use, negative, emit_negate(use), use->x[0]);
}

static LLVMValueRef emit_not(const Use *use) {
    return LLVMBuildNot(use->builder, use->x[0], "");
}

static LLVMValueRef emit_shift(const Use *use) {
    LLVMValueRef last_bit = integer(use, use->from, 8 * dtype_bytes(use->from) - 1);
    return operate(use, (LLVMOpcode)code_for_dtype(use), use->x[0],
                   operate(use, LLVMAnd, use->x[1], last_bit));
}

static LLVMValueRef emit_leading_zeros(const Use *use) {
    LLVMTypeRef type = LLVMTypeOf(use->x[0]);
    LLVMValueRef zero_is_undefined = code_constant(use->code, DTYPE_BOOL, (Scalar){0}, 1);
    return code_call(use->code, "llvm.ctlz", &type, 1,
                     (LLVMValueRef[]){use->x[0], zero_is_undefined}, 2);
}

static LLVMValueRef emit_select(const Use *use) {
    return choose(use, use->x[0], use->x[1], use->x[2]);
}

static LLVMValueRef emit_bitcast(const Use *use) {
    return cast(use, LLVMBitCast, use->x[0], use->to);
}

static LLVMTypeRef half_type(const Use *use) {
    LLVMTypeRef half = LLVMHalfTypeInContext(use->code->context);
    return use->lanes > 1 ? LLVMVectorType(half, (unsigned)use->lanes) : half;
}

static LLVMValueRef widen(const Use *use) {
    if (use->from == DTYPE_F16)
        return cast(use, LLVMFPExt, LLVMBuildBitCast(use->builder, use->x[0], half_type(use), ""),
                    DTYPE_F32);
    LLVMValueRef bits = cast(use, LLVMZExt, use->x[0], DTYPE_U32);
    return cast(use, LLVMBitCast, operate(use, LLVMShl, bits, integer(use, DTYPE_U32, 16)),
                DTYPE_F32);
}

static LLVMValueRef narrow(const Use *use) {
    if (use->to == DTYPE_F16)
        return cast(use, LLVMBitCast, LLVMBuildFPTrunc(use->builder, use->x[0], half_type(use), ""),
                    DTYPE_U16);
    LLVMValueRef sixteen = integer(use, DTYPE_U32, 16);
    LLVMValueRef bits = cast(use, LLVMBitCast, use->x[0], DTYPE_U32);
    LLVMValueRef high = operate(use, LLVMLShr, bits, sixteen);
    LLVMValueRef to_even =
        operate(use, LLVMAdd, operate(use, LLVMAnd, high, integer(use, DTYPE_U32, 1)),
                integer(use, DTYPE_U32, 0x7fff));
    LLVMValueRef rounded = operate(use, LLVMLShr, operate(use, LLVMAdd, bits, to_even), sixteen);
    LLVMValueRef quiet = operate(use, LLVMOr, high, integer(use, DTYPE_U32, 0x40));
    return cast(use, LLVMTrunc, choose(use, is_nan(use, use->x[0]), quiet, rounded), DTYPE_U16);
}

static LLVMValueRef saturate(const Use *use) {
    bool is_signed = dtype_is(use->to, KIND_SIGNED);
    double limit = ldexp(1, 8 * dtype_bytes(use->to) - is_signed);
    LLVMValueRef x = use->x[0];
    LLVMValueRef above = code_constant(use->code, use->from, (Scalar){.real = limit}, use->lanes);
    LLVMValueRef below =
        code_constant(use->code, use->from, (Scalar){.real = is_signed ? -limit : 0}, use->lanes);
    LLVMValueRef result = cast(use, is_signed ? LLVMFPToSI : LLVMFPToUI, x, use->to);
    result = choose(use, LLVMBuildFCmp(use->builder, LLVMRealOGE, x, above, ""),
                    integer(use, use->to, scalar_highest(use->to).integer), result);
    result = choose(use, LLVMBuildFCmp(use->builder, LLVMRealOLE, x, below, ""),
                    integer(use, use->to, scalar_lowest(use->to).integer), result);
    return choose(use, is_nan(use, x), integer(use, use->to, 0), result);
}

static LLVMValueRef emit_convert(const Use *use) {
    LLVMValueRef x = use->x[0];
    bool is_signed = dtype_is(use->from, KIND_SIGNED);
    LLVMTypeRef type = code_type(use->code, use->to, use->lanes);
    if (dtype_widened(use->from) != use->from)
        return widen(use);
    if (dtype_widened(use->to) != use->to)
        return narrow(use);
    if (use->to == DTYPE_BOOL)
        return code_apply(use->code, &prim_not_equal, use->from, DTYPE_BOOL,
                          (LLVMValueRef[]){x, LLVMConstNull(LLVMTypeOf(x))});
    if (is_float(use->from))
        return is_float(use->to) ? LLVMBuildFPCast(use->builder, x, type, "") : saturate(use);
    if (is_float(use->to))
        return cast(use, is_signed ? LLVMSIToFP : LLVMUIToFP, x, use->to);
    return LLVMBuildIntCast2(use->builder, x, type, is_signed, "");
}

static const Instruction instructions[] = {
    {&prim_add, emit_binary, {LLVMFAdd, LLVMAdd, LLVMAdd}},
    {&prim_subtract, emit_binary, {LLVMFSub, LLVMSub, LLVMSub}},
    {&prim_multiply, emit_binary, {LLVMFMul, LLVMMul, LLVMMul}},
    {&prim_divide, emit_division, {LLVMFDiv, LLVMSDiv, LLVMUDiv}},
    {&prim_remainder, emit_division, {LLVMFRem, LLVMSRem, LLVMURem}},
    {&prim_maximum, emit_extreme, {LLVMRealOGT, LLVMIntSGT, LLVMIntUGT}},
    {&prim_minimum, emit_extreme, {LLVMRealOLT, LLVMIntSLT, LLVMIntULT}},
    {&prim_negate, emit_negate},
    {&prim_abs, emit_abs, .intrinsic = "llvm.fabs"},
    {&prim_floor, emit_intrinsic, .intrinsic = "llvm.floor"},
    {&prim_ceil, emit_intrinsic, .intrinsic = "llvm.ceil"},
    {&prim_round, emit_intrinsic, .intrinsic = "llvm.roundeven"},
    {&prim_sqrt, emit_intrinsic, .intrinsic = "llvm.sqrt"},
    {&prim_fma, emit_intrinsic, .intrinsic = "llvm.fma"},
    {&prim_bit_and, emit_binary, {0, LLVMAnd, LLVMAnd}},
    {&prim_bit_or, emit_binary, {0, LLVMOr, LLVMOr}},
    {&prim_bit_xor, emit_binary, {0, LLVMXor, LLVMXor}},
    {&prim_bit_not, emit_not},
    {&prim_shift_left, emit_shift, {0, LLVMShl, LLVMShl}},
    {&prim_shift_right, emit_shift, {0, LLVMAShr, LLVMLShr}},
    {&prim_leading_zeros, emit_leading_zeros},
    {&prim_count_ones, emit_intrinsic, .intrinsic = "llvm.ctpop"},
    {&prim_equal, emit_comparison, {LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ}},
    {&prim_not_equal, emit_comparison, {LLVMRealUNE, LLVMIntNE, LLVMIntNE}},
    {&prim_less, emit_comparison, {LLVMRealOLT, LLVMIntSLT, LLVMIntULT}},
    {&prim_less_equal, emit_comparison, {LLVMRealOLE, LLVMIntSLE, LLVMIntULE}},
    {&prim_select, emit_select},
    {&prim_convert, emit_convert},
    {&prim_bitcast, emit_bitcast},
};

LLVMValueRef code_apply(const Code *code, const Primitive *primitive, DType from, DType to,
                        LLVMValueRef *operands) {
    for (size_t i = 0; i < G_N_ELEMENTS(instructions); i++)
        if (instructions[i].primitive == primitive)
            return instructions[i].emit(&(Use){code, code->builder, &instructions[i], from, to,
                                               code_lanes(operands[0]), operands});
    g_error("%s has neither an instruction nor an expansion", primitive->name);
}

LLVMValueRef code_combine(const Code *code, Combiner combiner, DType dtype, LLVMValueRef a,
                          LLVMValueRef b) {
    return code_apply(code, combiner_primitive(combiner), dtype, dtype, (LLVMValueRef[]){a, b});
}

LLVMValueRef code_convert(const Code *code, LLVMValueRef x, DType from, DType to) {
    if (dtype_widened(from) != from)
        x = code_apply(code, &prim_convert, from, dtype_widened(from), &x);
    return code_apply(code, &prim_convert, dtype_widened(from), to, &x);
}

// The float32 of the bfloat16 that starts at this bit of each uint32.
static LLVMValueRef half_of_pair(const Code *code, LLVMValueRef pairs, uint64_t bit) {
    int lanes = code_lanes(pairs);
    LLVMValueRef half = LLVMBuildLShr(
        code->builder, pairs, code_constant(code, DTYPE_U32, (Scalar){.bits = bit}, lanes), "");
    half = LLVMBuildTrunc(code->builder, half, code_type(code, DTYPE_BF16, lanes), "");
    return code_convert(code, half, DTYPE_BF16, DTYPE_F32);
}

LLVMValueRef code_accumulate(const Code *code, const Term *term, LLVMValueRef total, LLVMValueRef x,
                             LLVMValueRef factor) {
    if (term_sums_pairs(term)) {
        for (int bit = 16; bit >= 0; bit -= 16)
            total = code_apply(code, &prim_fma, DTYPE_F32, DTYPE_F32,
                               (LLVMValueRef[]){half_of_pair(code, x, (uint64_t)bit),
                                                half_of_pair(code, factor, (uint64_t)bit), total});
        return total;
    }
    if (factor && is_float(term->dtype))
        return code_apply(code, &prim_fma, term->dtype, term->dtype,
                          (LLVMValueRef[]){x, factor, total});
    return code_combine(code, term->combiner, term->dtype, total,
                        factor ? LLVMBuildMul(code->builder, x, factor, "") : x);
}
