// Finding all the ops and dtypes that a model needs and Shoal lacks.
#include "master/import/model.h"
#include "master/ops/table.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Arena *arena;
    Library *library;
    GHashTable *seen; // the names of ops, dtypes and functions
    LIST(const Function *) functions;
    Lacking lacking;
} Survey;

int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void names_sort(Names names) {
    if (names.count > 0)
        qsort((void *)names.at, (size_t)names.count, sizeof *names.at, compare_names);
}

Names supported_ops(Arena *arena) {
    Names names = {0};
    for (int i = 0; i < op_family_count; i++)
        for (const OpSpec *spec = op_families[i].ops; spec->name; spec++)
            LIST_PUSH(arena, &names, spec->name);
    names_sort(names);
    return names;
}

static void note_name(Survey *survey, Names *names, const char *name) {
    if (g_hash_table_add(survey->seen, (char *)name))
        LIST_PUSH(survey->arena, names, name);
}

static void note_type(Survey *survey, DataType type) {
    if (type != TENSORFLOW__DATA_TYPE__DT_INVALID && !data_type_is_supported(type))
        note_name(survey, &survey->lacking.dtypes, data_type_name(type));
}

static void note_function(Survey *survey, const char *name) {
    const Function *function = g_hash_table_lookup(survey->library, name);
    if (function && !function->fault && g_hash_table_add(survey->seen, (char *)name))
        LIST_PUSH(survey->arena, &survey->functions, function);
}

static void survey_attribute(Survey *survey, const AttrValue *value) {
    if (value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_TYPE)
        note_type(survey, value->type);
    if (value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_FUNC)
        note_function(survey, value->func->name);
    if (value->value_case != TENSORFLOW__ATTR_VALUE__VALUE_LIST)
        return;
    for (size_t i = 0; i < value->list->n_type; i++)
        note_type(survey, value->list->type[i]);
    for (size_t i = 0; i < value->list->n_func; i++)
        note_function(survey, value->list->func[i]->name);
}

static void survey_nodes(Survey *survey, const Graph *graph, NodeIds ids) {
    for (int i = 0; i < ids.count; i++) {
        const GraphNode *node = &graph->nodes.at[ids.at[i]];
        if (node->role == ROLE_ARGUMENT)
            continue;
        if (node->callee)
            note_function(survey, node->def->op);
        if (!node->spec)
            note_name(survey, &survey->lacking.ops, node->def->op);
        for (size_t a = 0; a < node->def->n_attr; a++)
            if (node->def->attr[a]->value && node->def->attr[a]->key[0] != '_')
                survey_attribute(survey, node->def->attr[a]->value);
    }
}

Lacking model_lacking(const Model *model, NodeIds nodes, Arena *arena) {
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    Survey survey = {arena, model->library, seen};
    survey_nodes(&survey, &model->graph, nodes);
    for (int i = 0; i < survey.functions.count; i++) {
        const Function *function = survey.functions.at[i];
        g_autoptr(Arena) scratch = arena_create();
        NodeIds needed;
        Error unexpected;
        if (graph_order(scratch, &function->body, function->results, NULL, NULL, &needed,
                        &unexpected))
            survey_nodes(&survey, &function->body, needed);
    }
    names_sort(survey.lacking.ops);
    names_sort(survey.lacking.dtypes);
    return survey.lacking;
}

static void append_names(GString *message, const char *noun, Names names) {
    for (int i = 0; i < names.count; i++) {
        if (i == 0)
            g_string_append_printf(message, " the %s%s", noun, names.count > 1 ? "s" : "");
        g_string_append_printf(message, "%s %.200s", i > 0 ? "," : "", names.at[i]);
    }
}

static bool is_collective(const char *op) {
    static const char *const prefixes[] = {"Collective",      "Nccl",     "Horovod",
                                           "CrossReplicaSum", "AllToAll", "XlaAllReduce"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(op, prefixes[i]))
            return true;
    return false;
}

bool lacking_check(Lacking lacking, Error *error) {
    if (lacking.ops.count == 0 && lacking.dtypes.count == 0)
        return true;
    g_autoptr(GString) message = g_string_new("Shoal lacks");
    append_names(message, "op", lacking.ops);
    if (lacking.ops.count > 0 && lacking.dtypes.count > 0)
        g_string_append(message, " and");
    append_names(message, "dtype", lacking.dtypes);
    bool distributes = false;
    for (int i = 0; i < lacking.ops.count; i++)
        distributes |= is_collective(lacking.ops.at[i]);
    if (distributes)
        g_string_append(message, "; build the graph for one device, with no collective ops, and "
                                 "leave the distribution to Shoal");
    return FAIL(error, ERROR_UNSUPPORTED, "%s", message->str);
}
