#include "common/ir/builder.h"

#include "common/ir/evaluate.h"
#include "common/ir/sizes.h"

#include <stdarg.h>

Builder builder_for(Program *program, Region *region, Error *error) {
    return (Builder){.program = program, .region = region, .error = error};
}

static Value *harmless_value(Builder *builder) {
    Value *value = ARENA_NEW(builder->program->arena, Value);
    value->type.dtype = DTYPE_F32;
    value->id = builder->program->value_count++;
    return value;
}

Value *build_failure(Builder *builder, ErrorCode code, const char *format, ...) {
    if (!builder->failed) {
        va_list arguments;
        va_start(arguments, format);
        g_autofree char *message = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        error_set(builder->error, code, "%s", message);
        builder->failed = true;
    }
    return harmless_value(builder);
}

Node *build_node(Builder *builder, const Primitive *primitive, const Attributes *attributes,
                 Values operands, Regions regions) {
    if (builder->failed)
        return NULL;
    Program *program = builder->program;
    Node *node = node_create(program, primitive, attributes, operands, builder->origin);
    for (int i = 0; i < regions.count; i++)
        LIST_PUSH(program->arena, &node->regions, regions.at[i]);
    int count = node_count_results(node);
    g_autofree Type *types = g_new0(Type, MAX(count, 1));
    if (!node_infer(node, types, builder->error)) {
        builder->failed = true;
        return NULL;
    }
    for (int i = 0; i < count; i++)
        node_add_result(program, node, types[i]);
    follow_sizes(builder, node);
    if (builder->failed)
        return NULL;
    LIST_PUSH(program->arena, &builder->region->nodes, node);
    return node;
}

Value *build(Builder *builder, const Primitive *primitive, const Attributes *attributes,
             Values operands) {
    Node *node = build_node(builder, primitive, attributes, operands, (Regions){0});
    return node && node->results.count > 0 ? node_result(node) : harmless_value(builder);
}

const Tensor *build_known(Builder *builder, Value *value, const char *role) {
    value = build_unsized(builder, value);
    if (builder->failed)
        return NULL;
    if (value_constant(builder->program, value))
        return value->known;
    if (!builder->probe) {
        build_failure(builder, ERROR_UNSUPPORTED, "%s depends on data, %s", role,
                      builder->region == builder->program->main
                          ? "so it is known only when the graph runs"
                          : "which Shoal does not support inside a loop or a condition");
        return NULL;
    }
    value->known = builder->probe(builder->probe_context, builder->program, value, builder->error);
    builder->failed = !value->known;
    return value->known;
}
