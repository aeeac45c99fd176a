#include "master/optimise/weights.h"

#include "common/formats/saved_tensor.h"
#include "common/ir/compose.h"
#include "common/ir/rewrite.h"
#include "master/optimise/constants.h"
#include "master/optimise/optimise.h"
#include "master/optimise/regions.h"

enum {
    SMALL_WEIGHTS_BYTES = 32 << 10, // a float32 for each of 8192 channels
    LONGEST_RECIPE = 32,
    PADDED_SHARE = 8,
};

bool read_small_weights(Program *program, Error *error) {
    Region constants = {0};
    Builder b = builder_for(program, &constants, error);
    for (int i = 0; i < program->inputs.count; i++) {
        const Port *port = &program->inputs.at[i];
        if (!port->saved || type_bytes(port->saved->type) > SMALL_WEIGHTS_BYTES)
            continue;
        const Tensor *tensor = saved_tensor_read(program->arena, port->saved, error);
        if (!tensor)
            return false;
        b.origin = (Origin){port->name};
        program->main->parameters.at[i]->replacement = build_constant(&b, tensor);
    }
    if (constants.nodes.count == 0)
        return true;
    region_patch(program, program->main, &constants);
    return !b.failed && prune(program, error);
}

static bool is_saved_input(const Program *program, const Value *value) {
    const Port *port = program_port_of(program, value);
    return port && port->saved;
}

bool is_saved_weights(const Program *program, const Value *value) {
    for (int steps = 0; value->node && steps < LONGEST_RECIPE / 2; steps++) {
        const Primitive *primitive = value->node->primitive;
        Value *const *operands = value->node->operands.at;
        bool scales = primitive == &prim_multiply && stored_tensor(broadcast_source(operands[1]));
        if (!scales && primitive != &prim_reshape && primitive != &prim_transpose &&
            primitive != &prim_convert)
            return false;
        value = operands[0];
    }
    return is_saved_input(program, value);
}

// How a value comes from weights and constants alone. All zeros means that it does not.
typedef struct {
    int steps;
    int64_t weights; // how many of their elements go into it
} Derivation;

// A recipe neither fails nor gives more elements than it takes from the weights, but for a little
// padding.
static Derivation derive(const Node *node, const Derivation *known) {
    PrimitiveClass class = node->primitive->class;
    if ((class != CLASS_ELEMENTWISE && class != CLASS_MOVEMENT && class != CLASS_VIEW) ||
        node->primitive == &prim_check)
        return (Derivation){0};
    Derivation own = {1};
    for (int i = 0; i < node->operands.count; i++) {
        Derivation operand = known[node->operands.at[i]->id];
        if (operand.steps == 0 || operand.steps == LONGEST_RECIPE)
            return (Derivation){0};
        own.steps = MAX(own.steps, operand.steps + 1);
        own.weights = MIN(own.weights + operand.weights, MAX_TENSOR_BYTES);
    }
    int64_t elements = dims_product(node_result(node)->type.shape);
    if (node->primitive == &prim_pad && elements - own.weights <= own.weights / PADDED_SHARE)
        own.weights = MAX(own.weights, elements);
    bool grows = own.weights > 0 && (node->primitive == &prim_broadcast || elements > own.weights);
    return grows ? (Derivation){0} : own;
}

static Value *copy_into(Program *recipe, const Program *program, const Value *value,
                        GHashTable *copies) {
    Value *copy = g_hash_table_lookup(copies, value);
    if (copy)
        return copy;
    if (value->node) {
        Node *node = node_copy(recipe, value->node);
        for (int i = 0; i < node->operands.count; i++)
            node->operands.at[i] = copy_into(recipe, program, node->operands.at[i], copies);
        LIST_PUSH(recipe->arena, &recipe->main->nodes, node);
        copy = node_result(node);
    } else {
        copy = program_add_input(recipe, *program_port_of(program, value), value->type);
    }
    g_hash_table_insert(copies, (void *)value, copy);
    return copy;
}

static Value *add_precomputed_input(Program *program, const Value *value) {
    Program *recipe = program_create();
    arena_adopt(program->arena, recipe, (GDestroyNotify)program_free);
    g_autoptr(GHashTable) copies = g_hash_table_new(NULL, NULL);
    program_add_output(recipe, (Port){PORT_FETCH, "weights"},
                       copy_into(recipe, program, value, copies));
    const char *name =
        arena_printf(program->arena, "%s#%d", recipe->inputs.at[0].name, program->inputs.count);
    return program_add_input(program, (Port){PORT_CONSTANT, name, .recipe = recipe}, value->type);
}

bool precompute_weights(Program *program, Error *error) {
    g_autoptr(Arena) scratch = arena_create();
    Region *main = program->main;
    Derivation *known = ARENA_ARRAY(scratch, Derivation, program->value_count);
    int given = program->inputs.count;
    for (int i = 0; i < given; i++) {
        const Value *input = main->parameters.at[i];
        bool is_large = type_bytes(input->type) > SMALL_WEIGHTS_BYTES;
        if (program->inputs.at[i].tensor ? program->inputs.at[i].kind == PORT_CONSTANT
                                         : is_saved_input(program, input))
            known[input->id] = (Derivation){1, is_large ? dims_product(input->type.shape) : 0};
    }
    for (int n = 0; n < main->nodes.count; n++) {
        const Node *node = main->nodes.at[n];
        Derivation own = derive(node, known);
        if (own.steps > 0)
            known[node_result(node)->id] = own;
        for (int i = 0; own.steps == 0 && i < node->operands.count; i++) {
            Value *operand = node->operands.at[i];
            if (operand->node && known[operand->id].weights > 0 && !operand->replacement)
                operand->replacement = add_precomputed_input(program, operand);
        }
    }
    if (program->inputs.count == given)
        return true;
    region_patch(program, main, NULL);
    return prune(program, error);
}
