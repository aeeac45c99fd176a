// Decides, from the last node to the first, which values are stored and which are computed where
// they are read. Each stored one then becomes a fusion.
#include "common/ir/dim_rule.h"
#include "common/ir/rewrite.h"
#include "common/primitives/views.h"
#include "master/schedule/schedule.h"
#include "master/schedule/tails.h"

enum {
    MOST_KERNEL_COST = 600, // bounds a kernel's code, and the depth of recursion over it
    MOST_FUSED_PARTS = 4,   // each part of a concatenation costs a load at every element
    FEW_REPEATS = 4,
    MOST_REDONE = 4, // cheap nodes in a row that each of several kernels computes for itself
};

// How the kernels so far read a value.
typedef struct {
    const Node *root; // of the kernel that reads it
    const Node *path; // the nearest reader that changes the index, or the root
    bool several;     // by more than one root
    bool shifted;     // along more than one path
    bool repeated;    // each element more than once
    bool scattered;   // and not just by overlapping windows, or a few times over
    bool stored;      // by a node that is not a kernel
    bool is_size;     // which needs a buffer if it is to end any kernel's loop
    int redone;       // the longest row of nodes after it that several kernels compute
} Reading;

typedef struct {
    Program *program;
    Reading *readings; // by value id
    Node **inlined;    // by value id: the node that its readers copy, or NULL
    int *costs;        // by root's node id
} Fuser;

void for_each_region(Region *region, void (*visit)(Region *region, void *context), void *context) {
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        for (int r = 0; node->primitive->class == CLASS_CONTROL && r < node->regions.count; r++)
            for_each_region(node->regions.at[r], visit, context);
    }
    visit(region, context);
}

static bool is_single(const Value *value) {
    return dims_product(value->type.shape) == 1;
}

// Whether a stored result of the node comes from a kernel.
static bool makes_kernel(const Node *node) {
    PrimitiveClass class = node->primitive->class;
    return class == CLASS_ELEMENTWISE || class == CLASS_ACCUMULATE ||
           (class == CLASS_MOVEMENT && node->primitive != &prim_constant &&
            (node->primitive != &prim_concatenate || node->operands.count <= MOST_FUSED_PARTS));
}

// Whether storing its one full operand instead takes no more room, and costs readers next to
// nothing. That operand is often stored anyway, as a layer's is for its gradient.
static bool is_cheaper_to_redo(const Node *node) {
    if (node->primitive->class != CLASS_ELEMENTWISE || node->primitive->cost > 1 ||
        node->primitive == &prim_check)
        return false;
    int bytes = 0;
    for (int i = 0; i < node->operands.count; i++) {
        const Value *x = node->operands.at[i];
        if (!made_by(x, &prim_broadcast) && !made_by(x, &prim_iota))
            bytes += dtype_bytes(x->type.dtype);
    }
    return bytes <= dtype_bytes(node_result(node)->type.dtype);
}

static bool can_inline(const Fuser *fuser, const Node *node, Reading reading) {
    const Primitive *primitive = node->primitive;
    if (reading.is_size)
        return false;
    if (primitive == &prim_constant)
        return is_single(node_result(node)) &&
               !dtype_is(node_result(node)->type.dtype, KIND_COMPLEX);
    if (primitive == &prim_broadcast || primitive == &prim_iota || primitive == &prim_window)
        return true;
    if (fuser->costs[reading.root->id] > MOST_KERNEL_COST)
        return false;
    if (primitive->class == CLASS_VIEW)
        return reshape_is_affine(node);
    if (reading.stored ||
        (primitive->class != CLASS_MOVEMENT && primitive->class != CLASS_ELEMENTWISE))
        return false;
    if (primitive->class == CLASS_MOVEMENT && primitive->cost == 0)
        return true;
    // A window can afford a guard on each load, but a product's many columns cannot.
    if (primitive == &prim_pad)
        return !reading.scattered;
    if (reading.several)
        return !reading.repeated && reading.redone < MOST_REDONE && is_cheaper_to_redo(node);
    if (node->operands.count > MOST_FUSED_PARTS)
        return false;
    // A movement may skip elements, or not need an index, but all of them must be checked.
    if (!reading.shifted && !reading.repeated)
        return primitive != &prim_check ||
               (reading.path == reading.root && reading.root->primitive->class != CLASS_MOVEMENT);
    return is_single(node_result(node)) && primitive != &prim_check;
}

// Whether a node reads some of an operand's elements many times, or in no useful order.
static bool repeats(const Node *node, int operand) {
    const Primitive *primitive = node->primitive;
    if (primitive == &prim_scatter || primitive == &prim_concatenate)
        return true;
    if (primitive == &prim_segment_reduce)
        return operand > 0;
    if (primitive == &prim_gather && operand == 0)
        return true;
    return primitive->class == CLASS_MOVEMENT && primitive != &prim_pad &&
           dims_product(node_result(node)->type.shape) >
               dims_product(operand_type(node, operand).shape);
}

static bool repeats_nearby(const Node *node) {
    return node->primitive == &prim_window ||
           (node->primitive == &prim_broadcast &&
            dims_product(node_result(node)->type.shape) / FEW_REPEATS <=
                dims_product(operand_type(node, 0).shape));
}

static void note_reading(Fuser *fuser, const Node *node, Reading how) {
    if (node->primitive->class != CLASS_ELEMENTWISE)
        how.path = node;
    for (int i = 0; i < node->operands.count; i++) {
        Reading *reading = &fuser->readings[node->operands.at[i]->id];
        reading->several |= how.several || (reading->root && reading->root != how.root);
        reading->shifted |= how.shifted || (reading->path && reading->path != how.path);
        reading->repeated |= how.repeated || repeats(node, i);
        reading->scattered |= how.scattered || (repeats(node, i) && !repeats_nearby(node));
        reading->redone =
            MAX(reading->redone,
                how.redone + (how.several && node->primitive->class == CLASS_ELEMENTWISE));
        reading->root = how.root;
        reading->path = how.path;
    }
}

static void note_stored(Fuser *fuser, Values values) {
    for (int i = 0; i < values.count; i++)
        fuser->readings[values.at[i]->id].stored = true;
}

// Returns whether the node stays.
static bool decide(Fuser *fuser, Node *node) {
    const Value *size = size_read_by(node);
    if (size)
        fuser->readings[size->id].is_size = true;
    if (node->results.count == 1) {
        int id = node_result(node)->id;
        Reading reading = fuser->readings[id];
        if (reading.root && can_inline(fuser, node, reading)) {
            fuser->inlined[id] = node;
            fuser->costs[reading.root->id] += node->primitive->cost + node->operands.count;
            note_reading(fuser, node, reading);
            if (!reading.stored)
                return false;
        }
    }
    if (makes_kernel(node))
        note_reading(fuser, node, (Reading){node, node});
    else
        note_stored(fuser, node->operands);
    return true;
}

typedef struct {
    const Fuser *fuser;
    Node *fusion;
    GHashTable *copies;
} Outline;

static Value *copy_into_fusion(Outline *outline, const Node *node);

static Value *value_in_fusion(Outline *outline, Value *value, bool as_parameter) {
    Program *program = outline->fuser->program;
    const Node *inlined = as_parameter ? NULL : outline->fuser->inlined[value->id];
    Value *copy = as_parameter ? NULL : g_hash_table_lookup(outline->copies, value);
    if (copy)
        return copy;
    if (inlined) {
        copy = copy_into_fusion(outline, inlined);
    } else {
        LIST_PUSH(program->arena, &outline->fusion->operands, value);
        copy = region_add_parameter(program, outline->fusion->regions.at[0], value->type);
    }
    if (!as_parameter)
        g_hash_table_insert(outline->copies, value, copy);
    return copy;
}

// A scatter's base is the fusion's last operand.
static Value *copy_into_fusion(Outline *outline, const Node *node) {
    Program *program = outline->fuser->program;
    Node *copy =
        node_create(program, node->primitive, node->attributes, node->operands, node->origin);
    for (int i = 0; i < node->operands.count; i++) {
        bool is_base = node->primitive == &prim_scatter && i == node->operands.count - 1;
        copy->operands.at[i] = value_in_fusion(outline, node->operands.at[i], is_base);
    }
    LIST_PUSH(program->arena, &outline->fusion->regions.at[0]->nodes, copy);
    return node_add_result(program, copy, node_result(node)->type);
}

// The fusion takes over the root's result.
static Node *fusion_of(const Fuser *fuser, const Node *root) {
    Program *program = fuser->program;
    Value *result = node_result(root);
    Attributes attributes = {.shape = result->type.shape};
    if (root->primitive->class == CLASS_ACCUMULATE)
        attributes =
            (Attributes){.shape = operand_type(root, 0).shape, .axes = root->attributes->axes};
    Node *fusion = node_create(program, &prim_fusion, &attributes, NO_VALUES, root->origin);
    Region *region = region_create(program);
    LIST_PUSH(program->arena, &fusion->regions, region);
    g_autoptr(GHashTable) copies = g_hash_table_new(NULL, NULL);
    Value *inner = copy_into_fusion(&(Outline){fuser, fusion, copies}, root);
    LIST_PUSH(program->arena, &region->results, inner);
    LIST_PUSH(program->arena, &fusion->results, result);
    result->node = fusion;
    fusion->split = root->split;
    return fusion;
}

static void fuse_region(Region *region, void *context) {
    Fuser *fuser = context;
    Nodes nodes = region->nodes;
    note_stored(fuser, region->results);
    for (int n = nodes.count - 1; n >= 0; n--)
        if (!decide(fuser, nodes.at[n]))
            nodes.at[n] = NULL;
    region->nodes.count = 0;
    for (int n = 0; n < nodes.count; n++)
        if (nodes.at[n])
            nodes.at[region->nodes.count++] =
                makes_kernel(nodes.at[n]) ? fusion_of(fuser, nodes.at[n]) : nodes.at[n];
}

// A scatter changes its base, so it gets a copy, which the memory plan removes where it can.
static bool copy_scatter_base(Builder *b, Node *node, void *context G_GNUC_UNUSED) {
    if (node->primitive == &prim_scatter) {
        Value **base = &node->operands.at[node->operands.count - 1];
        Layout layout = node_result(node)->layout;
        *base = build(b, &prim_copy, NULL, VALUES(*base));
        (*base)->layout = layout;
        (*base)->node->split = split_for_layout(layout);
    }
    return false;
}

// Such a copy was there only to have its operand stored.
static bool drop_plain_copy(Builder *b G_GNUC_UNUSED, Node *node, void *context) {
    return node->primitive == &prim_copy && node->id < *(const int *)context &&
           layout_equal(node->operands.at[0]->layout, node_result(node)->layout) &&
           replace_with(node, node->operands.at[0]);
}

bool fuse(Program *program, Error *error) {
    int earlier_nodes = program->node_count;
    if (!rewrite_region(program, program->main, copy_scatter_base, NULL, error))
        return false;
    g_autoptr(Arena) arena = arena_create();
    Fuser fuser = {program, ARENA_ARRAY(arena, Reading, program->value_count),
                   ARENA_ARRAY(arena, Node *, program->value_count),
                   ARENA_ARRAY(arena, int, program->node_count)};
    for_each_region(program->main, fuse_region, &fuser);
    return rewrite_region(program, program->main, drop_plain_copy, &earlier_nodes, error);
}
