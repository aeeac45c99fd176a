#include "master/schedule/updates.h"

#include "common/primitives/primitives.h"
#include "master/partition/cost.h"
#include "master/schedule/grouping.h"
#include "master/schedule/overlap.h"

enum {
    MUCH_LARGER = 16
};

// Workers agree on errors at a loop or a branch too, and other requests may run there.
static bool is_fence(const Node *node) {
    return node->primitive->class == CLASS_CONTROL || node_contains(node, &prim_check);
}

// Checks of indices that follow from the inputs alone need not hold the updates back.
static void advance_index_checks(Arena *arena, Program *program) {
    Region *main = program->main;
    bool *is_index = ARENA_ARRAY(arena, bool, program->node_count);
    Nodes wanted = {0};
    for (int n = 0; n < main->nodes.count; n++) {
        Node *node = main->nodes.at[n];
        bool *own = &is_index[node->id];
        *own = node->primitive->class != CLASS_CONTROL;
        for (int i = 0; i < node->results.count; i++)
            *own &= dtype_is(node->results.at[i]->type.dtype, KIND_INTEGER);
        for (int i = 0; i < node->operands.count; i++)
            *own &= !node->operands.at[i]->node || is_index[node->operands.at[i]->node->id];
        if (*own && is_fence(node))
            LIST_PUSH(arena, &wanted, node);
    }
    for (int n = 0; n < main->nodes.count; n++)
        LIST_PUSH(arena, &wanted, main->nodes.at[n]);
    place_in_order(program, main, wanted);
}

// As a bias's update does, which sums a layer's gradient.
static bool keeps_much_alive(const Node *update, const Value *variable) {
    for (int i = 0; i < update->operands.count; i++) {
        const Value *x = behind_views(update->operands.at[i]);
        if (x->node && x->node->primitive->class != CLASS_COLLECTIVE &&
            type_bytes(x->type) / MUCH_LARGER >= type_bytes(variable->type))
            return true;
    }
    return false;
}

// By node id. NULL if there are none.
static bool *find_pressing_updates(Arena *arena, const Program *program) {
    bool *updates = NULL;
    for (int i = 0; i < program->outputs.count; i++) {
        const Value *result = behind_views(program->main->results.at[i]);
        const Node *node = result->node;
        if (program->outputs.at[i].kind != PORT_VARIABLE || !node || is_fence(node) ||
            !(is_product(node) || keeps_much_alive(node, result)))
            continue;
        updates = updates ? updates : ARENA_ARRAY(arena, bool, program->node_count);
        updates[node->id] = true;
    }
    return updates;
}

// The position of the node that an update must follow, from those of the nodes so far.
static int earliest_place(const Node *update, const int *places, const int *last_reads, int fence) {
    int place = fence;
    for (int i = 0; i < update->operands.count; i++) {
        const Value *x = behind_views(update->operands.at[i]);
        place = MAX(place, x->node ? places[x->node->id] : last_reads[x->id]);
    }
    return place;
}

static gint compare_places(gconstpointer a, gconstpointer b, gpointer places) {
    return ((const int *)places)[(*(const Node *const *)a)->id] -
           ((const int *)places)[(*(const Node *const *)b)->id];
}

void advance_updates(Program *program) {
    g_autoptr(Arena) arena = arena_create();
    const bool *updates = find_pressing_updates(arena, program);
    if (!updates)
        return;
    advance_index_checks(arena, program);
    Nodes wanted = {0};
    int *places = ARENA_ARRAY(arena, int, program->node_count);
    int *last_reads = ARENA_ARRAY(arena, int, program->value_count);
    int fence = 0;
    for (int n = 0; n < program->main->nodes.count; n++) {
        Node *node = program->main->nodes.at[n];
        LIST_PUSH(arena, &wanted, node);
        places[node->id] = updates[node->id] ? earliest_place(node, places, last_reads, fence) : n;
        fence = is_fence(node) ? n : fence;
        for (int i = 0; i < node->operands.count; i++) {
            int *last = &last_reads[behind_views(node->operands.at[i])->id];
            *last = MAX(*last, places[node->id]);
        }
    }
    g_qsort_with_data(wanted.at, wanted.count, sizeof(Node *), compare_places, places); // stable
    place_in_order(program, program->main, wanted);
}
