#include "master/session/rows.h"

#include "common/ir/dim_rule.h"
#include "common/primitives/primitives.h"

#include <string.h>
#include <xxhash.h>

enum {
    MIXED = -1
};

// What is known of one value.
typedef struct {
    bool fed;         // it depends on a feed
    int axis;         // then: the axis that has an equal, consecutive share for each row, or MIXED
    unsigned uniform; // otherwise: a bit for each axis along which it does not vary
    uint64_t essence;
} Trait;

typedef struct {
    Arena *arena;
    int64_t rows;
    Trait *traits; // by value id
} Analysis;

static void mix(uint64_t *digest, const void *data, size_t bytes) {
    *digest = XXH3_64bits_withSeed(data, bytes, *digest);
}

static void mix_number(uint64_t *digest, uint64_t number) {
    mix(digest, &number, sizeof number);
}

static void mix_name(uint64_t *digest, const char *name) {
    mix(digest, name, strlen(name));
}

static void mix_type(uint64_t *digest, Type type, int first_axis) {
    mix_number(digest, type.dtype);
    mix(digest, type.shape.at + first_axis,
        sizeof(int64_t) * (size_t)(type.shape.rank - first_axis));
}

static void mix_tensor(uint64_t *digest, const Tensor *tensor) {
    mix_type(digest, tensor->type, 0);
    mix(digest, tensor->data, (size_t)type_bytes(tensor->type));
}

static const Trait *trait_of(const Analysis *analysis, const Node *node, int operand) {
    return &analysis->traits[node->operands.at[operand]->id];
}

// Builders choose between reshapes and broadcasts by which extents are 1, so neither counts.
static uint64_t essence_of(const Analysis *analysis, const Node *node, bool fed) {
    if (node->primitive == &prim_reshape || node->primitive == &prim_broadcast)
        return trait_of(analysis, node, 0)->essence;
    Attributes attributes = *node->attributes;
    attributes.shape = NO_DIMS;
    attributes.tensor = NULL;
    uint64_t digest = attributes_hash(&attributes);
    mix_name(&digest, node->primitive->name);
    if (node->attributes->tensor)
        mix_tensor(&digest, node->attributes->tensor);
    bool sized = node->primitive->class != CLASS_ELEMENTWISE;
    for (int i = 0; i < node->operands.count; i++) {
        Type type = node->operands.at[i]->type;
        mix_number(&digest, trait_of(analysis, node, i)->essence);
        if (sized && trait_of(analysis, node, i)->fed)
            mix_number(&digest, (uint64_t)(dims_product(type.shape) / analysis->rows));
        else if (sized && !fed)
            mix_type(&digest, type, 0);
    }
    for (int i = 0; sized && i < node->results.count; i++) {
        int64_t count = dims_product(node->results.at[i]->type.shape);
        mix_number(&digest, (uint64_t)(fed ? count / analysis->rows : count));
    }
    return digest;
}

// Whether the operands that depend on no feed are the same all along the label.
static bool others_are_uniform(const Analysis *analysis, const Node *node, const DimRule *rule,
                               int label) {
    for (int i = 0; i < node->operands.count; i++) {
        const Trait *operand = trait_of(analysis, node, i);
        int axis = axis_with_label(&rule->operands[i], label);
        if (!operand->fed && axis >= 0 && !(operand->uniform >> axis & 1))
            return false;
    }
    return true;
}

// The label along which the node's work falls into rows, or NO_LABEL.
static int row_label(const Analysis *analysis, const Node *node, const DimRule *rule) {
    int label = NO_LABEL;
    for (int i = 0; i < node->operands.count; i++) {
        const Trait *operand = trait_of(analysis, node, i);
        if (!operand->fed)
            continue;
        int own = operand->axis == MIXED ? NO_LABEL : rule->operands[i].at[operand->axis];
        if (own == NO_LABEL || (label != NO_LABEL && own != label))
            return NO_LABEL;
        label = own;
    }
    bool divides = label != NO_LABEL && label_is_divisible(rule, label) &&
                   rule->extents.at[label] % analysis->rows == 0;
    return divides && others_are_uniform(analysis, node, rule, label) ? label : NO_LABEL;
}

static unsigned uniform_axes(const Analysis *analysis, const Node *node, const DimRule *rule) {
    if (node->primitive != &prim_broadcast && node->primitive->class != CLASS_ELEMENTWISE)
        return 0;
    unsigned axes = 0;
    for (int axis = 0; axis < node->results.at[0]->type.shape.rank; axis++)
        if (others_are_uniform(analysis, node, rule, rule->results[0].at[axis]))
            axes |= 1U << axis;
    return axes;
}

static void analyse_node(const Analysis *analysis, const Node *node, RowAnalysis *whole) {
    bool fed = false;
    for (int i = 0; i < node->operands.count; i++)
        fed |= trait_of(analysis, node, i)->fed;
    const DimRule *rule = dim_rule_of(analysis->arena, node);
    int label = fed ? row_label(analysis, node, rule) : NO_LABEL;
    uint64_t essence = essence_of(analysis, node, fed);
    for (int i = 0; i < node->results.count; i++)
        analysis->traits[node->results.at[i]->id] =
            (Trait){fed, label == NO_LABEL ? MIXED : axis_with_label(&rule->results[i], label),
                    fed ? 0 : uniform_axes(analysis, node, rule), essence + (uint64_t)i};
    whole->eligible &= node->regions.count == 0;
    // An assertion must judge each row alone, too.
    if (node->results.count == 0) {
        whole->independent &= !fed || label != NO_LABEL;
        mix_number(&whole->essence, essence);
    }
}

static void analyse_input(const Analysis *analysis, const Port *port, const Value *value,
                          RowAnalysis *whole) {
    Trait *trait = &analysis->traits[value->id];
    trait->fed = port->kind == PORT_FEED && !port->tensor;
    whole->eligible &= !port->saved && !port->recipe;
    if (port->tensor) {
        mix_tensor(&trait->essence, port->tensor);
        return;
    }
    mix_name(&trait->essence, port->name ? port->name : "");
    mix_type(&trait->essence, value->type, trait->fed);
    // Even a feed that is not used must line up with those that it is merged with.
    if (trait->fed)
        mix_number(&whole->essence, trait->essence);
}

RowAnalysis analyse_rows(const Program *program, int64_t rows) {
    g_autoptr(Arena) arena = arena_create();
    Analysis analysis = {arena, rows, ARENA_ARRAY(arena, Trait, program->value_count)};
    RowAnalysis whole = {true, true};
    const Region *main = program->main;
    for (int i = 0; i < program->inputs.count; i++)
        analyse_input(&analysis, &program->inputs.at[i], main->parameters.at[i], &whole);
    for (int n = 0; n < main->nodes.count; n++)
        analyse_node(&analysis, main->nodes.at[n], &whole);
    for (int i = 0; i < program->outputs.count && whole.eligible; i++) {
        const Port *port = &program->outputs.at[i];
        Type type = main->results.at[i]->type;
        const Trait *trait = &analysis.traits[main->results.at[i]->id];
        whole.eligible = port->kind == PORT_FETCH && !port->strings && trait->fed &&
                         type.shape.rank > 0 && type.shape.at[0] == rows;
        whole.independent &= trait->axis == 0;
        mix_number(&whole.essence, trait->essence);
        mix_type(&whole.essence, type, MIN(type.shape.rank, 1));
    }
    whole.independent &= whole.eligible;
    return whole;
}
