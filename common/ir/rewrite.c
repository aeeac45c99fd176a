#include "common/ir/rewrite.h"

#include "common/ir/dim_rule.h"

void apply_replacements(Values *values) {
    for (int i = 0; i < values->count; i++)
        while (values->at[i]->replacement)
            values->at[i] = values->at[i]->replacement;
}

// Run-time sizes are explicit nodes by now, and what varied may have become constant.
static void forget_building(const Values *values) {
    for (int i = 0; i < values->count; i++) {
        values->at[i]->sizes = NULL;
        values->at[i]->varies = false;
    }
}

bool rewrite_region(Program *program, Region *region, NodeRewriter rewriter, void *context,
                    Error *error) {
    Nodes nodes = region->nodes;
    region->nodes = (Nodes){0};
    forget_building(&region->parameters);
    Builder builder = builder_for(program, region, error);
    for (int n = 0; n < nodes.count; n++) {
        Node *node = nodes.at[n];
        apply_replacements(&node->operands);
        forget_building(&node->results);
        for (int r = 0; node->primitive->class == CLASS_CONTROL && r < node->regions.count; r++)
            if (!rewrite_region(program, node->regions.at[r], rewriter, context, error))
                return false;
        builder.origin = node->origin;
        bool dropped = rewriter(&builder, node, context);
        if (builder.failed) {
            error_add_origin(error, node->origin);
            return false;
        }
        if (!dropped)
            LIST_PUSH(program->arena, &region->nodes, node);
    }
    apply_replacements(&region->results);
    return true;
}

bool replace_with(Node *node, Value *replacement) {
    if (!replacement || replacement == node_result(node))
        return false;
    node_result(node)->replacement = replacement;
    return true;
}

Value *append_move(Program *program, Region *region, const Primitive *primitive, Value *x,
                   Layout layout) {
    Node *node =
        node_create(program, primitive, NULL, VALUES(x), x->node ? x->node->origin : (Origin){0});
    if (primitive == &prim_copy)
        node->split = split_for_layout(layout);
    LIST_PUSH(program->arena, &region->nodes, node);
    Value *result = node_add_result(program, node, x->type);
    result->layout = layout;
    return result;
}

static Region *copy_region(Program *program, const Region *source) {
    Region *region = region_create(program);
    for (int i = 0; i < source->parameters.count; i++) {
        const Value *parameter = source->parameters.at[i];
        region_add_parameter(program, region, parameter->type)->layout = parameter->layout;
    }
    Builder builder = builder_for(program, region, NULL);
    region->results = build_inlined(&builder, source, region->parameters);
    return region;
}

Node *node_copy(Program *program, const Node *source) {
    Node *node = node_create(program, source->primitive, source->attributes, source->operands,
                             source->origin);
    node->split = source->split;
    node->block = source->block;
    node->sheets = source->sheets;
    for (int i = 0; i < source->regions.count; i++) {
        Region *region = copy_region(program, source->regions.at[i]);
        LIST_PUSH(program->arena, &node->regions, region);
    }
    for (int i = 0; i < source->results.count; i++) {
        const Value *result = source->results.at[i];
        node_add_result(program, node, result->type)->layout = result->layout;
    }
    return node;
}

Values build_inlined(Builder *builder, const Region *source, Values arguments) {
    Program *program = builder->program;
    g_autoptr(GHashTable) copies = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < source->parameters.count; i++)
        g_hash_table_insert(copies, source->parameters.at[i], arguments.at[i]);
    for (int n = 0; n < source->nodes.count; n++) {
        const Node *original = source->nodes.at[n];
        Node *node = node_copy(program, original);
        for (int i = 0; i < node->operands.count; i++)
            node->operands.at[i] = g_hash_table_lookup(copies, original->operands.at[i]);
        for (int i = 0; i < node->results.count; i++)
            g_hash_table_insert(copies, original->results.at[i], node->results.at[i]);
        LIST_PUSH(program->arena, &builder->region->nodes, node);
    }
    Values results = {0};
    for (int i = 0; i < source->results.count; i++)
        LIST_PUSH(program->arena, &results, g_hash_table_lookup(copies, source->results.at[i]));
    return results;
}

static Program *with_inputs_of(const Program *source) {
    Program *program = program_create();
    for (int i = 0; i < source->inputs.count; i++) {
        const Value *input = source->main->parameters.at[i];
        program_add_input(program, source->inputs.at[i], input->type)->layout = input->layout;
    }
    return program;
}

Program *program_copy(const Program *source) {
    Program *program = with_inputs_of(source);
    Values inputs = program->main->parameters;
    Builder builder = builder_for(program, program->main, NULL);
    Values results = build_inlined(&builder, source->main, inputs);
    for (int i = 0; i < results.count; i++) {
        Port port = source->outputs.at[i];
        int updated = program_updated_input(source, i);
        port.replaces = updated >= 0 ? inputs.at[updated] : NULL;
        program_add_output(program, port, results.at[i]);
    }
    return program;
}

// The program keeps its own arena, in which its copy's names and tensors lie.
void program_take_over(Program *program, Program *copy) {
    Arena *arena = program->arena;
    arena_adopt(arena, copy, (GDestroyNotify)program_free);
    *program = *copy;
    program->arena = arena;
}

bool builder_has_room(Builder *builder) {
    enum {
        MOST_NODES = 1 << 19
    };
    if (builder->program->node_count > MOST_NODES)
        build_failure(builder, ERROR_EXHAUSTED,
                      "the program has grown past %d primitives; repeat work by a loop, and nest "
                      "fewer loops under a gradient",
                      MOST_NODES);
    return !builder->failed;
}

Program *program_extract(const Program *source, const Value *value, Error *error) {
    Program *program = with_inputs_of(source);
    Region wanted = *source->main;
    wanted.results = VALUES((Value *)value);
    Builder builder = builder_for(program, program->main, error);
    Value *copy = build_inlined(&builder, &wanted, program->main->parameters).at[0];
    if (!copy) {
        program_free(program);
        error_set(error, ERROR_INTERNAL, "the value to extract is not in the main region");
        return NULL;
    }
    program_add_output(program, (Port){.kind = PORT_FETCH, .name = "value"}, copy);
    return program;
}

static void count_uses_in(const Region *region, int *uses) {
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        for (int i = 0; i < node->operands.count; i++)
            uses[node->operands.at[i]->id]++;
        for (int i = 0; i < node->regions.count; i++)
            count_uses_in(node->regions.at[i], uses);
    }
    for (int i = 0; i < region->results.count; i++)
        uses[region->results.at[i]->id]++;
}

int *count_uses(Arena *arena, const Program *program) {
    int *uses = ARENA_ARRAY(arena, int, program->value_count);
    count_uses_in(program->main, uses);
    return uses;
}
