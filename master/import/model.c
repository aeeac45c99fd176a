// Reading a model's file.
#include "master/import/model.h"

#include "common/base/memory.h"
#include "master/import/model_file.h"
#include "master/import/saved_model.h"

#include <string.h>

Model *model_from_graph(Arena *arena, const GraphDef *def, Error *error) {
    Model *model = ARENA_NEW(arena, Model);
    model->arena = arena;
    model->producer = def->versions ? def->versions->producer : 0;
    model->library = library_index(arena, def);
    if (graph_index(arena, def, model->library, &model->graph, error))
        return model;
    arena_free(arena);
    return NULL;
}

bool path_is_saved_model(const char *path) {
    g_autofree char *name = g_path_get_basename(path);
    return g_file_test(path, G_FILE_TEST_IS_DIR) ||
           (g_file_test(path, G_FILE_TEST_EXISTS) &&
            (strcmp(name, "saved_model.pb") == 0 || strcmp(name, "saved_model.pbtxt") == 0));
}

ImportRequests model_setup(const Model *model) {
    return model->setup;
}

Model *model_read(const char *path, Error *error) {
    if (path_is_saved_model(path)) {
        g_autofree char *parent = g_path_get_dirname(path);
        return saved_model_read(g_file_test(path, G_FILE_TEST_IS_DIR) ? path : parent, error);
    }
    g_autoptr(Arena) arena = arena_create();
    const GraphDef *def = read_model_file(arena, path, &tensorflow__graph_def__descriptor, error);
    Model *model = def ? model_from_graph(g_steal_pointer(&arena), def, error) : NULL;
    if (model)
        model->files.graph = arena_printf(model->arena, "%s", path);
    else
        error_add_context(error, "%s", path);
    return model;
}

static void shed_constant(const GraphNode *node) {
    const AttrValue *value = node_attribute(node, "value", TENSORFLOW__ATTR_VALUE__VALUE_TENSOR);
    if (!value || value->tensor->tensor_content.len == 0)
        return;
    memory_discard(value->tensor->tensor_content.data, value->tensor->tensor_content.len);
    value->tensor->dtype = TENSORFLOW__DATA_TYPE__DT_INVALID;
}

void model_shed_constants(Model *model, Names needed) {
    const Graph *graph = &model->graph;
    g_autoptr(Arena) arena = arena_create();
    Error error;
    Sources roots = {ARENA_ARRAY(arena, Source, needed.count), needed.count};
    bool is_known = model->signatures.count == 0; // whose keys are not the graph's names
    for (int i = 0; i < needed.count && is_known; i++)
        is_known = graph_find(graph, needed.at[i], &roots.at[i], &error);
    NodeIds order;
    if (!is_known || !graph_order(arena, graph, roots, NULL, NULL, &order, &error))
        return;
    bool *is_needed = ARENA_ARRAY(arena, bool, graph->nodes.count);
    for (int i = 0; i < order.count; i++)
        is_needed[order.at[i]] = true;
    for (int id = 0; id < graph->nodes.count; id++)
        if (!is_needed[id])
            shed_constant(&graph->nodes.at[id]);
}

void model_free(Model *model) {
    if (model)
        arena_free(model->arena);
}
