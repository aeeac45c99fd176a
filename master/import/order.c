// A depth-first order of a graph's nodes. The stack is on the heap, because chains can be long.
#include "master/import/graph.h"

enum {
    NAMES_IN_A_CYCLE = 8
};

typedef enum {
    UNSEEN,
    ON_PATH,
    ORDERED,
} Mark;

typedef struct {
    int node;
    int next_input;
} Visit;

typedef LIST(Visit) Path;

static bool fail_on_cycle(const Graph *graph, Path path, int node, Error *error) {
    g_autoptr(GString) names = g_string_new("");
    int shown = 0;
    for (int i = path.count - 1; path.at[i].node != node && shown <= NAMES_IN_A_CYCLE; i--) {
        if (shown++ < NAMES_IN_A_CYCLE)
            g_string_append_printf(names, "'%.200s' -> ", graph->nodes.at[path.at[i].node].name);
        else
            g_string_append(names, "... -> ");
    }
    const char *name = graph->nodes.at[node].name;
    return FAIL(error, ERROR_INVALID, "the graph has a cycle: '%.200s' -> %s'%.200s'", name,
                names->str, name);
}

bool graph_order(Arena *arena, const Graph *graph, Sources roots, SourceTest is_fed,
                 const void *context, NodeIds *order, Error *error) {
    Mark *marks = ARENA_ARRAY(arena, Mark, graph->nodes.count);
    NodeIds starts = {0};
    for (int i = 0; i < roots.count; i++)
        if (!is_fed || !is_fed(context, roots.at[i]))
            LIST_PUSH(arena, &starts, roots.at[i].node);
    *order = (NodeIds){0};
    Path path = {0};
    for (int start = 0; start < starts.count; start++) {
        if (marks[starts.at[start]] == UNSEEN)
            LIST_PUSH(arena, &path, ((Visit){starts.at[start]}));
        while (path.count > 0) {
            Visit *visit = &path.at[path.count - 1];
            const GraphNode *node = &graph->nodes.at[visit->node];
            marks[visit->node] = ON_PATH;
            if (visit->next_input == node->inputs.count) {
                marks[visit->node] = ORDERED;
                LIST_PUSH(arena, order, visit->node);
                path.count--;
                continue;
            }
            Source input = node->inputs.at[visit->next_input++];
            if (is_fed && is_fed(context, input))
                continue;
            if (node->role == ROLE_MERGE && graph->nodes.at[input.node].role == ROLE_NEXT_ITERATION)
                LIST_PUSH(arena, &starts, input.node);
            else if (marks[input.node] == ON_PATH)
                return fail_on_cycle(graph, path, input.node, error);
            else if (marks[input.node] == UNSEEN)
                LIST_PUSH(arena, &path, ((Visit){input.node}));
        }
    }
    return true;
}
