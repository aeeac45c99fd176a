#include "common/ir/ir.h"

#include "common/primitives/primitives.h"

#include <string.h>

enum {
    RECENT_ATTRIBUTES = 1024
};

Program *program_create(void) {
    Arena *arena = arena_create();
    Program *program = ARENA_NEW(arena, Program);
    program->arena = arena;
    program->main = region_create(program);
    program->workers = 1;
    return program;
}

void program_free(Program *program) {
    if (program)
        arena_free(program->arena);
}

Value *program_add_input(Program *program, Port port, Type type) {
    LIST_PUSH(program->arena, &program->inputs, port);
    return region_add_parameter(program, program->main, type);
}

void program_add_output(Program *program, Port port, Value *value) {
    LIST_PUSH(program->arena, &program->outputs, port);
    LIST_PUSH(program->arena, &program->main->results, value);
}

static bool is_input(const Program *program, const Value *value) {
    const Values *inputs = &program->main->parameters;
    return !value->node && value->index < inputs->count && inputs->at[value->index] == value;
}

const Port *program_port_of(const Program *program, const Value *value) {
    return is_input(program, value) ? &program->inputs.at[value->index] : NULL;
}

int program_updated_input(const Program *program, int output) {
    const Port *port = &program->outputs.at[output];
    int first = port->replaces && is_input(program, port->replaces) ? port->replaces->index : 0;
    for (int i = first; port->kind == PORT_VARIABLE && i < program->inputs.count; i++) {
        const Port *input = &program->inputs.at[i];
        if (input->kind == PORT_VARIABLE && strcmp(input->name, port->name) == 0 &&
            type_equal(program->main->parameters.at[i]->type,
                       program->main->results.at[output]->type))
            return i;
    }
    return -1;
}

Region *region_create(Program *program) {
    return ARENA_NEW(program->arena, Region);
}

static Value *value_append(Program *program, Values *list, Node *node, Type type) {
    Value *value = ARENA_NEW(program->arena, Value);
    *value = (Value){.type = type, .node = node, .index = list->count};
    value->id = program->value_count++;
    LIST_PUSH(program->arena, list, value);
    return value;
}

Value *region_add_parameter(Program *program, Region *region, Type type) {
    return value_append(program, &region->parameters, NULL, type);
}

// Attributes are several times as large as a node, and a long program repeats a few of them.
static const Attributes *keep_attributes(Program *program, const Attributes *attributes) {
    const Tensor *tensor = attributes->tensor;
    if (program->node_count < RECENT_ATTRIBUTES || (tensor && tensor->type.shape.rank > 0))
        return arena_copy(program->arena, attributes, sizeof *attributes);
    if (!program->recent_attributes)
        program->recent_attributes =
            ARENA_ARRAY(program->arena, const Attributes *, RECENT_ATTRIBUTES);
    const Attributes **recent =
        &program->recent_attributes[attributes_hash(attributes) % RECENT_ATTRIBUTES];
    if (!*recent || !attributes_equal(*recent, attributes))
        *recent = arena_copy(program->arena, attributes, sizeof *attributes);
    return *recent;
}

Node *node_create(Program *program, const Primitive *primitive, const Attributes *attributes,
                  Values operands, Origin origin) {
    Node *node = ARENA_NEW(program->arena, Node);
    node->primitive = primitive;
    node->attributes = &no_attributes;
    if (attributes && attributes != &no_attributes)
        node->attributes = keep_attributes(program, attributes);
    for (int i = 0; i < operands.count; i++)
        LIST_PUSH(program->arena, &node->operands, operands.at[i]);
    node->origin = origin;
    node->id = program->node_count++;
    return node;
}

Value *node_add_result(Program *program, Node *node, Type type) {
    return value_append(program, &node->results, node, type);
}

bool node_contains(const Node *node, const Primitive *primitive) {
    for (int r = 0; r < node->regions.count; r++) {
        const Nodes *nodes = &node->regions.at[r]->nodes;
        for (int i = 0; i < nodes->count; i++)
            if (node_contains(nodes->at[i], primitive))
                return true;
    }
    return node->primitive == primitive;
}

bool node_has_effect(const Node *node) {
    return node_contains(node, &prim_keep);
}

void error_add_origin(Error *error, Origin origin) {
    if (origin.name && origin.op)
        error_add_context(error, "node '%s' (%s)", origin.name, origin.op);
    else if (origin.name)
        error_add_context(error, "node '%s'", origin.name);
}

Origin value_origin(const Program *program, const Value *value) {
    Origin origin = {0};
    while (value->node) {
        const Node *node = value->node;
        if (node->origin.name)
            origin = node->origin;
        if (node->primitive->class == CLASS_GROUP)
            value = node->regions.at[0]->results.at[value->index];
        else if (node->primitive->class == CLASS_COLLECTIVE)
            value = node->operands.at[value->index];
        else
            break;
    }
    const Values *inputs = &program->main->parameters;
    if (value->index < inputs->count && inputs->at[value->index] == value &&
        program->inputs.at[value->index].name)
        return (Origin){program->inputs.at[value->index].name};
    return origin;
}
