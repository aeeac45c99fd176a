#include "common/ir/primitive.h"
#include "master/optimise/constants.h"
#include "master/optimise/optimise.h"
#include "master/optimise/regions.h"

typedef struct Scope Scope;

// A region, and the large constants that it has been given so far.
struct Scope {
    Scope *outer; // NULL for the main region
    Node *owner;
    Region *region;
    GHashTable *parameters; // from a constant's attributes to 1 + its parameter's position
};

static guint hash_attributes(const void *attributes) {
    return (guint)attributes_hash(attributes);
}

static gboolean same_attributes(const void *a, const void *b) {
    return attributes_equal(a, b);
}

static int add_input(Program *program, const Node *constant) {
    int position = program->inputs.count;
    const char *origin = constant->origin.name ? constant->origin.name : "constant";
    Port port = {.kind = PORT_CONSTANT,
                 .name = arena_printf(program->arena, "%s#%d", origin, position),
                 .tensor = constant->attributes->tensor};
    program_add_input(program, port, port.tensor->type);
    return position;
}

// The parameter of the scope's region that holds the constant.
static Value *parameter_for(Program *program, Scope *scope, const Node *constant) {
    int position =
        GPOINTER_TO_INT(g_hash_table_lookup(scope->parameters, constant->attributes)) - 1;
    if (position < 0) {
        position = scope->outer ? pass_into_regions(program, scope->owner, &scope->owner->operands,
                                                    parameter_for(program, scope->outer, constant))
                                : add_input(program, constant);
        g_hash_table_insert(scope->parameters, (void *)constant->attributes,
                            GINT_TO_POINTER(position + 1));
    }
    return scope->region->parameters.at[position];
}

static void lift_from_region(Program *program, Scope *scope);

static void lift_from_regions(Program *program, Scope *outer, Node *owner, Regions regions) {
    g_autoptr(GHashTable) parameters = g_hash_table_new(hash_attributes, same_attributes);
    for (int i = 0; i < regions.count; i++)
        lift_from_region(program, &(Scope){outer, owner, regions.at[i], parameters});
}

static void lift_from_region(Program *program, Scope *scope) {
    Nodes *nodes = &scope->region->nodes;
    int kept = 0;
    for (int i = 0; i < nodes->count; i++) {
        Node *node = nodes->at[i];
        if (is_loop_or_case(node))
            lift_from_regions(program, scope, node, node->regions);
        if (node->primitive == &prim_constant &&
            type_bytes(node_result(node)->type) > SMALL_CONSTANT_BYTES)
            node_result(node)->replacement = parameter_for(program, scope, node);
        else
            nodes->at[kept++] = node;
    }
    nodes->count = kept;
    region_patch(program, scope->region, NULL);
}

bool lift_constants(Program *program, Error *error) {
    (void)error;
    lift_from_regions(program, NULL, NULL, (Regions){&program->main, 1});
    return true;
}
