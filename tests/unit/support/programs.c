#include "tests/unit/support/programs.h"

#include "common/ir/evaluate.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <xxhash.h>

void bind_input(Arena *arena, Bindings *bindings, const char *name, const Tensor *tensor) {
    LIST_PUSH(arena, &bindings->names, name);
    LIST_PUSH(arena, &bindings->tensors, tensor);
}

const Tensor *bound_tensor(const Bindings *bindings, const Port *port) {
    for (int i = 0; port->kind != PORT_CONSTANT && i < bindings->names.count; i++)
        if (strcmp(bindings->names.at[i], port->name) == 0)
            return bindings->tensors.at[i];
    if (!port->recipe)
        return port->tensor;
    Error error;
    Tensors made = {0};
    if (!evaluate_program(port->recipe->arena, port->recipe, bindings, &made, &error))
        g_error("%s", error.message);
    return made.at[0];
}

// A complex tensor's parts, in a row; any other tensor's elements.
static Tensor components(const Tensor *tensor) {
    DType dtype = dtype_component(tensor->type.dtype);
    return (Tensor){{dtype, DIMS(type_bytes(tensor->type) / dtype_bytes(dtype))}, tensor->data};
}

Tensor *tensor_of_small_integers(Arena *arena, GRand *random, Type type, int limit) {
    Error error;
    Tensor *tensor = tensor_create(arena, type, &error);
    Tensor flat = components(tensor);
    int low = dtype_is(type.dtype, KIND_BOOL | KIND_UNSIGNED) ? 0 : -limit;
    int high = type.dtype == DTYPE_BOOL ? 1 : limit;
    for (int64_t i = 0; i < flat.type.shape.at[0]; i++) {
        Scalar integer = {.integer = g_rand_int_range(random, low, high + 1)};
        tensor_set(&flat, i, scalar_convert(DTYPE_I64, flat.type.dtype, integer));
    }
    return tensor;
}

Bindings bind_small_integers(Arena *arena, const Program *program) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Bindings bindings = {0};
    for (int i = 0; i < program->inputs.count; i++)
        bind_input(
            arena, &bindings, program->inputs.at[i].name,
            tensor_of_small_integers(arena, random, program->main->parameters.at[i]->type, 4));
    return bindings;
}

bool evaluate_program(Arena *arena, const Program *program, const Bindings *bindings,
                      Tensors *outputs, Error *error) {
    const Tensor **inputs = ARENA_ARRAY(arena, const Tensor *, program->inputs.count);
    for (int i = 0; i < program->inputs.count; i++)
        inputs[i] = bound_tensor(bindings, &program->inputs.at[i]);
    int count = program->outputs.count;
    *outputs = (Tensors){ARENA_ARRAY(arena, const Tensor *, count), count, count};
    return evaluate_region(arena, program->main, inputs, outputs->at, error);
}

static bool floats_agree(DType dtype, double actual, double expected, double ulps) {
    static const struct {
        double epsilon;
        double smallest_normal;
    } formats[DTYPE_COUNT] = {[DTYPE_F16] = {0x1p-10, 0x1p-14},
                              [DTYPE_BF16] = {0x1p-7, 0x1p-126},
                              [DTYPE_F32] = {0x1p-23, 0x1p-126},
                              [DTYPE_F64] = {0x1p-52, 0x1p-1022}};
    double smallest = formats[dtype].smallest_normal;
    if (actual == expected || (isnan(actual) && isnan(expected)))
        return true;
    if (dtype != DTYPE_F16 && fabs(actual) < smallest && fabs(expected) < smallest)
        return true;
    return isfinite(expected) && fabs(actual - expected) <=
                                     ulps * formats[dtype].epsilon * fmax(fabs(expected), smallest);
}

bool tensors_agree(const Tensor *actual, const Tensor *expected, double ulps, Error *error) {
    if (!type_equal(actual->type, expected->type))
        return FAIL(error, ERROR_INTERNAL, "it is %s, not %s", type_text(actual->type).text,
                    type_text(expected->type).text);
    Tensor a = components(actual);
    Tensor e = components(expected);
    DType dtype = e.type.dtype;
    for (int64_t i = 0; i < e.type.shape.at[0]; i++) {
        Scalar has = tensor_get(&a, i);
        Scalar wants = tensor_get(&e, i);
        if (dtype_is(dtype, KIND_FLOAT) && !floats_agree(dtype, has.real, wants.real, ulps))
            return FAIL(error, ERROR_INTERNAL, "element %" PRId64 " of %s is %.17g, not %.17g", i,
                        type_text(actual->type).text, has.real, wants.real);
        if (!dtype_is(dtype, KIND_FLOAT) &&
            memcmp(tensor_element(&a, i), tensor_element(&e, i), (size_t)dtype_bytes(dtype)) != 0)
            return FAIL(error, ERROR_INTERNAL,
                        "element %" PRId64 " of %s is %" PRId64 ", not %" PRId64, i,
                        type_text(actual->type).text, has.integer, wants.integer);
    }
    return true;
}

uint64_t tensor_digest(const Tensor *tensor) {
    g_autoptr(Arena) arena = arena_create();
    size_t bytes = (size_t)type_bytes(tensor->type);
    Tensor flat = components(tensor);
    flat.data = arena_copy(arena, flat.data, bytes);
    for (int64_t i = 0; dtype_is(flat.type.dtype, KIND_FLOAT) && i < flat.type.shape.at[0]; i++)
        if (isnan(tensor_get_real(&flat, i)))
            tensor_set(&flat, i, (Scalar){.real = NAN});
    return XXH3_64bits(flat.data, bytes);
}
