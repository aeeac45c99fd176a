#include "master/import/itinerary.h"

// What is ready is taken by urgency, and then in depth-first order.
typedef enum {
    URGENCY_READ,
    URGENCY_UPDATE,     // and constructs whose inputs are all there
    URGENCY_INCOMPLETE, // conditions that may need another block
} Urgency;

typedef struct {
    int entries_left;
    bool open;
    bool done; // a loop that has had its block
    NodeIds ready_merges;
} Progress;

typedef struct {
    int waiting; // inputs that are not ready
    int rank;    // in depth-first order
    NodeIds users;
    Block *block; // the innermost condition's, once it is placed
    int stop;
} NodeState;

typedef struct {
    Arena *arena;
    Itinerary *itinerary;
    const Nesting *nesting;
    NodeState *nodes;
    Progress *progress; // for each construct
    GTree **ready;      // for each part: from priorities to nodes' ids, or to -1 - constructs' ids
    GHashTable *exported;
    Block *block; // the innermost open condition's
    int placed;
} Planner;

static int compare_priorities(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void enqueue_construct(Planner *planner, const Construct *construct, int rank);

static void enqueue(Planner *planner, const Part *part, Urgency urgency, int rank, int item) {
    uintptr_t priority = (uintptr_t)urgency << 32 | (uintptr_t)rank;
    g_tree_insert(planner->ready[part->id], (void *)priority, GINT_TO_POINTER(item));
    if (part->owner)
        enqueue_construct(planner, part->owner, rank);
}

// `rank` is that of a node which is ready within it, or which enters it.
static void enqueue_construct(Planner *planner, const Construct *construct, int rank) {
    const Progress *progress = &planner->progress[construct->id];
    bool complete = progress->entries_left == 0;
    if (!progress->open && !progress->done && (complete || !construct->is_loop))
        enqueue(planner, construct->parent, complete ? URGENCY_UPDATE : URGENCY_INCOMPLETE, rank,
                -1 - construct->id);
}

static void make_ready(Planner *planner, int id) {
    const GraphNode *node = &planner->nesting->graph->nodes.at[id];
    const Construct *joint = planner->nesting->joints[id];
    int rank = planner->nodes[id].rank;
    if (node->role == ROLE_MERGE && joint) {
        LIST_PUSH(planner->arena, &planner->progress[joint->id].ready_merges, id);
        enqueue_construct(planner, joint, rank);
        return;
    }
    bool updates = node->spec && node->spec->flags & OP_UPDATES;
    enqueue(planner, planner->nesting->homes[id], updates ? URGENCY_UPDATE : URGENCY_READ, rank,
            id);
}

// Has the source brought out of every block that has closed since it was made.
static void use(Planner *planner, const GraphNode *user, Source source) {
    if (source.index == CONTROL_INPUT || !nesting_waits_for(planner->nesting, user, source))
        return;
    const NodeState *maker = &planner->nodes[source.node];
    for (Block *block = maker->block; block && block->closed; block = block->outer) {
        char *key = g_strdup_printf("%p %d %d %s", (void *)block, source.node, source.index,
                                    source.argument ? source.argument : "");
        if (!g_hash_table_add(planner->exported, key))
            break;
        LIST_PUSH(planner->arena, &block->exports,
                  ((Export){source, maker->stop >= block->bounds[1]}));
    }
}

static void use_inputs(Planner *planner, int id) {
    const GraphNode *node = &planner->nesting->graph->nodes.at[id];
    for (int i = 0; i < node->data_inputs; i++)
        use(planner, node, node->inputs.at[i]);
}

// Call it when the node's outputs are there, at the last stop so far.
static void release_users(Planner *planner, int id) {
    NodeState *state = &planner->nodes[id];
    state->block = planner->block;
    state->stop = planner->itinerary->stops.count - 1;
    planner->placed++;
    const Construct *joint = planner->nesting->joints[id];
    if (joint && planner->nesting->graph->nodes.at[id].role != ROLE_MERGE &&
        --planner->progress[joint->id].entries_left == 0)
        enqueue_construct(planner, joint, state->rank);
    for (int i = 0; i < state->users.count; i++)
        if (--planner->nodes[state->users.at[i]].waiting == 0)
            make_ready(planner, state->users.at[i]);
}

static void add_block(Planner *planner, const Construct *construct);

static void drain(Planner *planner, const Part *part) {
    GTree *ready = planner->ready[part->id];
    for (GTreeNode *first; (first = g_tree_node_first(ready));) {
        int item = GPOINTER_TO_INT(g_tree_node_value(first));
        g_tree_remove(ready, g_tree_node_key(first));
        if (item < 0) {
            add_block(planner, planner->nesting->constructs.at[-1 - item]);
            continue;
        }
        use_inputs(planner, item);
        LIST_PUSH(planner->arena, &planner->itinerary->stops, ((Stop){item}));
        release_users(planner, item);
    }
}

static bool has_work(const Planner *planner, const Construct *construct) {
    return planner->progress[construct->id].ready_merges.count > 0 ||
           g_tree_nnodes(planner->ready[construct->parts[0].id]) > 0 ||
           g_tree_nnodes(planner->ready[construct->parts[1].id]) > 0;
}

static void add_block(Planner *planner, const Construct *construct) {
    Progress *progress = &planner->progress[construct->id];
    if (progress->done || !has_work(planner, construct))
        return;
    Block *block = ARENA_NEW(planner->arena, Block);
    *block = (Block){construct, .outer = planner->block};
    if (!construct->is_loop) {
        use(planner, &planner->nesting->graph->nodes.at[construct->entries.at[0]],
            construct->predicate);
        planner->block = block;
    }
    LIST_PUSH(planner->arena, &planner->itinerary->stops, ((Stop){-1, block}));
    progress->open = true;
    for (int i = 0; i < 2; i++) {
        block->bounds[i] = planner->itinerary->stops.count;
        drain(planner, &construct->parts[i]);
    }
    block->bounds[2] = planner->itinerary->stops.count;
    block->merges = progress->ready_merges;
    for (int i = 0; i < block->merges.count; i++)
        use_inputs(planner, block->merges.at[i]);
    block->closed = true;
    planner->block = block->outer;
    *progress = (Progress){progress->entries_left, .done = construct->is_loop};
    for (int i = 0; i < block->merges.count; i++)
        release_users(planner, block->merges.at[i]);
}

static void link_users(Planner *planner, NodeIds order) {
    const Nesting *nesting = planner->nesting;
    for (int rank = 0; rank < order.count; rank++) {
        int id = order.at[rank];
        const GraphNode *node = &nesting->graph->nodes.at[id];
        planner->nodes[id].rank = rank;
        NodeIds before = {0};
        for (int i = 0; i < node->inputs.count; i++)
            if (nesting_waits_for(nesting, node, node->inputs.at[i]))
                LIST_PUSH(planner->arena, &before, node->inputs.at[i].node);
        // A condition's blocks take the predicate from its first Switch.
        const Construct *joint = nesting->joints[id];
        if (node->role == ROLE_SWITCH && joint && joint->entries.at[0] != id &&
            nesting_waits_for(nesting, node, joint->predicate))
            LIST_PUSH(planner->arena, &before, joint->predicate.node);
        for (int i = 0; i < before.count; i++)
            LIST_PUSH(planner->arena, &planner->nodes[before.at[i]].users, id);
        planner->nodes[id].waiting = before.count;
    }
}

bool itinerary_make(Arena *arena, Itinerary *itinerary, NodeIds order, Error *error) {
    const Nesting *nesting = &itinerary->nesting;
    if (!nesting_find(arena, &itinerary->nesting, order, error))
        return false;
    int constructs = nesting->constructs.count;
    g_autoptr(GHashTable) exported = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Planner planner = {
        .arena = arena,
        .itinerary = itinerary,
        .nesting = nesting,
        .nodes = ARENA_ARRAY(arena, NodeState, nesting->graph->nodes.count),
        .progress = ARENA_ARRAY(arena, Progress, constructs),
        .ready = ARENA_ARRAY(arena, GTree *, 2 * constructs + 1),
        .exported = exported,
    };
    for (int i = 0; i < constructs; i++)
        planner.progress[i].entries_left = nesting->constructs.at[i]->entries.count;
    for (int i = 0; i <= 2 * constructs; i++)
        planner.ready[i] = g_tree_new(compare_priorities);
    link_users(&planner, order);
    for (int i = 0; i < order.count; i++)
        if (planner.nodes[order.at[i]].waiting == 0)
            make_ready(&planner, order.at[i]);
    drain(&planner, &nesting->top);
    for (int i = 0; i <= 2 * constructs; i++)
        g_tree_unref(planner.ready[i]);
    return planner.placed == order.count ||
           FAIL(error, ERROR_INVALID, "the graph has a loop that waits for its own results");
}
