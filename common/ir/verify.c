#include "common/ir/verify.h"

#include "common/ir/dim_rule.h"
#include "common/primitives/primitives.h"

#include <inttypes.h>

typedef struct {
    const Value *value;
    const Region *region;
} Definition;

typedef struct {
    const Program *program;
    Arena *scratch;
    Definition *definitions; // by value id
    bool *nodes_seen;        // by node id
    const Node *culprit;
    Error *error;
} Verifier;

// Where a region lies.
typedef struct {
    int depth;
    bool in_fusion;
} Nesting;

#define REFUSE(verifier, ...) FAIL((verifier)->error, ERROR_INTERNAL, __VA_ARGS__)

static bool place_exists(const Program *program, Place place) {
    if (place.space == SPACE_INPUT && place.offset >= program->inputs.count)
        return false;
    if (place.space == SPACE_OUTPUT && place.offset >= program->outputs.count)
        return false;
    return place.offset >= 0;
}

static bool verify_definitions(Verifier *verifier, const Region *region, const Node *node,
                               Values values) {
    const char *role = node ? "result" : "parameter";
    for (int i = 0; i < values.count; i++) {
        const Value *value = values.at[i];
        if (value->id < 0 || value->id >= verifier->program->value_count ||
            verifier->definitions[value->id].value)
            return REFUSE(verifier, "%s %d has no id of its own", role, i);
        if (value->node != node || value->index != i)
            return REFUSE(verifier, "%s %d does not know where it is defined", role, i);
        if (!type_check(value->type, verifier->error))
            return FAIL_IN(verifier->error, "%s %d", role, i);
        if (!layout_is_valid(value->layout, value->type, verifier->program->workers))
            return REFUSE(verifier, "%s %d is %s, which cannot be %s", role, i,
                          type_text(value->type).text, layout_text(value->layout).text);
        if (!place_exists(verifier->program, value->place))
            return REFUSE(verifier, "%s %d is kept in a place that does not exist", role, i);
        verifier->definitions[value->id] = (Definition){value, region};
    }
    return true;
}

static bool verify_uses(Verifier *verifier, const Region *region, Values values, const char *role) {
    for (int i = 0; i < values.count; i++) {
        const Value *value = values.at[i];
        if (!value || value->id < 0 || value->id >= verifier->program->value_count ||
            verifier->definitions[value->id].value != value ||
            verifier->definitions[value->id].region != region)
            return REFUSE(verifier, "%s %d is not defined earlier in its region", role, i);
    }
    return true;
}

static bool verify_same_types(Verifier *verifier, Values inner, Values outer, const char *role) {
    if (inner.count != outer.count)
        return REFUSE(verifier, "its region has %d %ss, not %d", inner.count, role, outer.count);
    for (int i = 0; i < inner.count; i++)
        if (!type_equal(inner.at[i]->type, outer.at[i]->type))
            return REFUSE(verifier, "its region's %s %d is %s, not %s", role, i,
                          type_text(inner.at[i]->type).text, type_text(outer.at[i]->type).text);
    return true;
}

static bool verify_group(Verifier *verifier, const Node *node) {
    if (node->regions.count != 1)
        return REFUSE(verifier, "it has %d regions, not 1", node->regions.count);
    const Region *body = node->regions.at[0];
    return verify_same_types(verifier, body->parameters, node->operands, "parameter") &&
           verify_same_types(verifier, body->results, node->results, "result");
}

static bool verify_shape_rule(Verifier *verifier, const Node *node) {
    if (node->primitive->class == CLASS_GROUP && !verify_group(verifier, node))
        return false;
    int count = node_count_results(node);
    g_autofree Type *types = g_new0(Type, MAX(count, 1));
    if (!node_infer(node, types, verifier->error))
        return false;
    if (node->results.count != count)
        return REFUSE(verifier, "it has %d results, not %d", node->results.count, count);
    for (int i = 0; i < count; i++)
        if (!type_equal(node->results.at[i]->type, types[i]))
            return REFUSE(verifier, "result %d is %s, but the shape rule gives %s", i,
                          type_text(node->results.at[i]->type).text, type_text(types[i]).text);
    return true;
}

static bool verify_split(Verifier *verifier, const DimRule *rule, Split split, const char *role) {
    bool valid = split_is_valid(split, rule->extents.rank, verifier->program->workers);
    for (int m = 0; m < MESH_AXES; m++) {
        Cut cut = split.over[m];
        if (cut.granule != 0 && (!valid || rule->indivisible >> cut.label & 1))
            return REFUSE(verifier, "its dimension rule does not allow the %s %s", role,
                          cut_text(cut).text);
    }
    return valid || REFUSE(verifier, "its %s does not fit the workers", role);
}

// A fusion's rule has no reaches, so it asks for all of a stencil's axis. Its nodes were checked
// before they were fused.
static Layout without_reaches(Layout has, const AxisLabels *labels) {
    Split split = split_for_layout(has);
    for (Cut *cut = split.over; cut < split.over + MESH_AXES; cut++)
        if (is_cut(*cut) && labels->at[cut->label] == NO_LABEL)
            *cut = (Cut){0};
    return has.kind == LAYOUT_SPLIT ? layout_for_split(split) : has;
}

static bool verify_layouts(Verifier *verifier, const Node *node, const DimRule *rule) {
    for (int i = 0; i < node->operands.count; i++) {
        Layout has = node->operands.at[i]->layout;
        Layout needs = operand_layout(node, rule, node->split, i);
        Layout compared =
            node->primitive == &prim_fusion ? without_reaches(has, &rule->operands[i]) : has;
        if (!layout_covers(compared, needs, operand_type(node, i).shape,
                           verifier->program->workers))
            return REFUSE(verifier, "operand %d is %s, but must be %s", i, layout_text(has).text,
                          layout_text(needs).text);
    }
    for (int i = 0; i < node->results.count; i++) {
        Layout has = node->results.at[i]->layout;
        Layout gives = result_layout(node, rule, node->split, i);
        if (!layout_equal(has, gives))
            return REFUSE(verifier, "result %d is %s, but comes out %s", i, layout_text(has).text,
                          layout_text(gives).text);
    }
    return true;
}

static bool verify_sheets(Verifier *verifier, const Node *node, const DimRule *rule) {
    if (node->sheets.count > 0 && !is_cut(node->block))
        return REFUSE(verifier, "it has sheets but no blocks");
    for (int i = 0; i < node->sheets.count; i++)
        if (!verify_split(verifier, rule, (Split){.over = {{node->sheets.labels[i], 1}}}, "sheet"))
            return false;
    return true;
}

static bool verify_dimension_rule(Verifier *verifier, const Node *node) {
    bool has_layouts = verifier->program->workers > 1 && node->primitive->relate;
    if (!has_layouts && splits_equal(node->split, (Split){0}) && node->block.granule == 0 &&
        node->sheets.count == 0)
        return true;
    const DimRule *rule = dim_rule_of(verifier->scratch, node);
    return verify_split(verifier, rule, node->split, "split") &&
           verify_split(verifier, rule, (Split){.over = {node->block}}, "block") &&
           verify_sheets(verifier, node, rule) &&
           (!has_layouts || verify_layouts(verifier, node, rule));
}

static bool verify_region(Verifier *verifier, const Region *region, Nesting nesting);

static bool verify_node(Verifier *verifier, const Region *region, const Node *node,
                        Nesting nesting) {
    if (node->id < 0 || node->id >= verifier->program->node_count || verifier->nodes_seen[node->id])
        return REFUSE(verifier, "it has no id of its own");
    verifier->nodes_seen[node->id] = true;
    if (!verify_uses(verifier, region, node->operands, "operand"))
        return false;
    Nesting inside = {nesting.depth + 1, nesting.in_fusion || node->primitive == &prim_fusion};
    for (int i = 0; i < node->regions.count; i++)
        if (!verify_region(verifier, node->regions.at[i], inside))
            return false;
    return verify_definitions(verifier, region, node, node->results) &&
           verify_shape_rule(verifier, node) &&
           (nesting.in_fusion || verify_dimension_rule(verifier, node));
}

static bool verify_region(Verifier *verifier, const Region *region, Nesting nesting) {
    if (nesting.depth > MAX_REGION_DEPTH)
        return FAIL(verifier->error, ERROR_EXHAUSTED, "regions nest more than %d deep",
                    MAX_REGION_DEPTH);
    if (!verify_definitions(verifier, region, NULL, region->parameters))
        return false;
    for (int i = 0; i < region->nodes.count; i++) {
        const Node *node = region->nodes.at[i];
        if (verify_node(verifier, region, node, nesting))
            continue;
        if (!verifier->culprit) {
            verifier->culprit = node;
            error_add_context(verifier->error, "%s at position %d", node->primitive->name, i);
            error_add_origin(verifier->error, node->origin);
        }
        return false;
    }
    return verify_uses(verifier, region, region->results, "region result");
}

static bool verify_ports(Verifier *verifier) {
    const Program *program = verifier->program;
    if (program->inputs.count != program->main->parameters.count ||
        program->outputs.count != program->main->results.count)
        return REFUSE(verifier, "the ports do not match the main region");
    for (int i = 0; i < program->inputs.count; i++) {
        Port port = program->inputs.at[i];
        if (port.kind == PORT_FETCH || port.kind == PORT_SIZE)
            return REFUSE(verifier, "input %d has an output's kind", i);
        if (port.kind == PORT_VARIABLE && !port.name)
            return REFUSE(verifier, "input %d is a variable with no name", i);
    }
    for (int i = 0; i < program->outputs.count; i++) {
        Port port = program->outputs.at[i];
        if (port.kind == PORT_FEED || port.kind == PORT_CONSTANT)
            return REFUSE(verifier, "output %d has an input's kind", i);
        if (port.kind == PORT_VARIABLE && !port.name)
            return REFUSE(verifier, "output %d is a variable with no name", i);
    }
    return true;
}

bool program_verify_locating(const Program *program, const Node **culprit, Error *error) {
    g_autoptr(Arena) scratch = arena_create();
    Verifier verifier = {
        .program = program,
        .scratch = scratch,
        .definitions = ARENA_ARRAY(scratch, Definition, program->value_count),
        .nodes_seen = ARENA_ARRAY(scratch, bool, program->node_count),
        .error = error,
    };
    *culprit = NULL;
    if (program->workers < 1 || program->private_bytes < 0 || program->window_bytes < 0 ||
        program->block_bytes < 0)
        return REFUSE(&verifier, "the program's totals are out of range");
    bool ok = verify_ports(&verifier) && verify_region(&verifier, program->main, (Nesting){0});
    *culprit = verifier.culprit;
    return ok;
}

bool program_verify(const Program *program, Error *error) {
    const Node *culprit;
    return program_verify_locating(program, &culprit, error);
}
