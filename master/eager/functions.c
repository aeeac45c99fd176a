#include "master/eager/functions.h"

#include "common/formats/protobuf.h"

static void clear_function(void *function) {
    arena_free(((EagerFunction *)function)->arena);
}

EagerFunction *function_retain(EagerFunction *function) {
    return g_rc_box_acquire(function);
}

void function_release(EagerFunction *function) {
    g_rc_box_release_full(function, clear_function);
}

EagerFunction *function_create(const FunctionDef *def, Error *error) {
    static uint64_t created;
    if (!def || !def->signature) {
        error_set(error, ERROR_INVALID, "the function has no signature");
        return NULL;
    }
    g_autoptr(Arena) arena = arena_create();
    const FunctionDef *copy = protobuf_copy(arena, def, error);
    if (!copy)
        return NULL;
    EagerFunction *function = g_rc_box_new(EagerFunction);
    *function = (EagerFunction){g_steal_pointer(&arena), copy, ++created};
    return function;
}

FunctionTable *functions_create(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)function_release);
}

bool functions_add(FunctionTable *table, const FunctionDef *def, Error *error) {
    EagerFunction *function = function_create(def, error);
    if (function)
        g_hash_table_replace(table, function->def->signature->name, function);
    return function != NULL;
}

void node_visit_callees(const NodeDef *node, void (*visit)(void *context, const char *name),
                        void *context) {
    visit(context, node->op);
    for (size_t a = 0; a < node->n_attr; a++) {
        const AttrValue *value = node->attr[a]->value;
        if (value && value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_FUNC)
            visit(context, value->func->name);
        if (value && value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_LIST)
            for (size_t i = 0; i < value->list->n_func; i++)
                visit(context, value->list->func[i]->name);
    }
}

typedef struct {
    FunctionTable *table;
    Arena *arena;
    GHashTable *seen;
    LIST(FunctionDef *) defs;
} Gathering;

static void include(Gathering *gathering, EagerFunction *function) {
    if (!function || !g_hash_table_add(gathering->seen, function->def->signature->name))
        return;
    arena_adopt(gathering->arena, function_retain(function), (GDestroyNotify)function_release);
    LIST_PUSH(gathering->arena, &gathering->defs, (FunctionDef *)function->def);
}

static void include_named(void *context, const char *name) {
    Gathering *gathering = context;
    include(gathering, g_hash_table_lookup(gathering->table, name));
}

Tensorflow__FunctionDefLibrary *functions_gather(FunctionTable *table, const NodeDef *node,
                                                 EagerFunction *own, Arena *arena) {
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    Gathering gathering = {table, arena, seen};
    include(&gathering, own);
    node_visit_callees(node, include_named, &gathering);
    for (int i = 0; i < gathering.defs.count; i++)
        for (size_t n = 0; n < gathering.defs.at[i]->n_node_def; n++)
            node_visit_callees(gathering.defs.at[i]->node_def[n], include_named, &gathering);
    Tensorflow__FunctionDefLibrary *library = ARENA_NEW(arena, Tensorflow__FunctionDefLibrary);
    tensorflow__function_def_library__init(library);
    library->function = gathering.defs.at;
    library->n_function = (size_t)gathering.defs.count;
    return library;
}
