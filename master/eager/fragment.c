#include "master/eager/fragment.h"

#include "master/eager/value.h"
#include "master/optimise/optimise.h"
#include "master/session/fingerprint.h"

enum {
    LONE_FUNCTION_NODES = 64
};

static void survey_values(Fragment *fragment, Values values, bool at_edge) {
    for (int i = 0; i < values.count; i++) {
        fragment->is_light &= is_small(values.at[i]->type);
        fragment->is_integral &= !at_edge || dtype_is(values.at[i]->type.dtype, KIND_BITS);
    }
}

const Fragment *fragment_from(Program *program, bool is_function) {
    Region *region = program->main;
    Values all = region->parameters;
    all.at = arena_copy(program->arena, (const void *)all.at, sizeof(Value *) * (size_t)all.count);
    for (int i = 0; i < all.count; i++)
        program->inputs.at[i] = (Port){PORT_FEED, "operand"};
    Error never;
    prune(program, &never);
    int *leaves = ARENA_ARRAY(program->arena, int, region->parameters.count);
    for (int i = 0, kept = 0; kept < region->parameters.count; i++)
        if (all.at[i] == region->parameters.at[kept])
            leaves[kept++] = i;

    Fingerprint fingerprint = program_fingerprint(program);
    GByteArray text = {(guint8 *)fingerprint.text, sizeof fingerprint.text};
    Fragment *fragment = ARENA_NEW(program->arena, Fragment);
    *fragment = (Fragment){program, leaves, key_of(&text), .is_light = true, .is_integral = true};
    fragment->runs_alone = is_function && region->nodes.count >= LONE_FUNCTION_NODES;
    survey_values(fragment, region->parameters, true);
    survey_values(fragment, region->results, true);
    for (int i = 0; i < region->nodes.count; i++) {
        const Node *node = region->nodes.at[i];
        survey_values(fragment, node->results, false);
        bool may_loop = node_contains(node, &prim_while);
        fragment->is_light &= !may_loop;
        fragment->runs_alone |= is_function && may_loop;
        fragment->has_effect |= node_has_effect(node);
    }
    return fragment;
}
