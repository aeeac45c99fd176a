#include "master/optimise/regions.h"

bool is_loop_or_case(const Node *node) {
    return node->primitive == &prim_while || node->primitive == &prim_case;
}

int first_fixed_parameter(const Node *node) {
    return node->primitive == &prim_while ? node->results.count : 0;
}

int first_region_result(const Node *node) {
    return node->primitive == &prim_while ? 1 : 0;
}

Values values_copy(Program *program, Values values) {
    Value **at = arena_copy(program->arena, values.at, sizeof(Value *) * (size_t)values.count);
    return (Values){at, values.count, values.count};
}

void values_adopt(Program *program, Values *values, Value *value) {
    value->index = values->count;
    LIST_PUSH(program->arena, values, value);
}

void values_resolve(Values *values) {
    for (int i = 0; i < values->count; i++)
        while (values->at[i]->replacement)
            values->at[i] = values->at[i]->replacement;
}

void region_patch(Program *program, Region *region, Region *prefix) {
    for (int i = 0; i < region->nodes.count; i++) {
        values_resolve(&region->nodes.at[i]->operands);
        if (prefix)
            LIST_PUSH(program->arena, &prefix->nodes, region->nodes.at[i]);
    }
    values_resolve(&region->results);
    if (prefix)
        region->nodes = prefix->nodes;
}

int pass_into_regions(Program *program, const Node *node, Values *operands, Value *argument) {
    for (int i = 0; i < node->regions.count; i++)
        region_add_parameter(program, node->regions.at[i], argument->type);
    LIST_PUSH(program->arena, operands, argument);
    return operands->count - 2;
}

Node *build_again(Builder *b, const Node *node, Values operands) {
    Origin outer = b->origin;
    b->origin = node->origin;
    Node *built = build_node(b, node->primitive, node->attributes, operands, node->regions);
    b->origin = outer;
    return built;
}

bool rebuild_with(Builder *b, Node *node, Values operands) {
    Node *built = build_again(b, node, operands);
    for (int i = 0; built && i < node->results.count; i++)
        node->results.at[i]->replacement = built->results.at[i];
    return true;
}
