#include "master/session/variables.h"

#include "master/session/fingerprint.h"

#include <string.h>

struct VariableStore {
    Workers *workers;
    GTree *by_name;
    uint64_t version;
    uint64_t awakenings;
    uint64_t moves;

    // A server describes the store for every step, and it seldom changes.
    Fingerprint description;
    uint64_t described_version;
};

static int compare_names(const void *a, const void *b, void *unused G_GNUC_UNUSED) {
    return strcmp(a, b);
}

VariableStore *variables_create(Workers *workers) {
    VariableStore *store = g_new0(VariableStore, 1);
    store->workers = workers;
    store->by_name = g_tree_new_full(compare_names, NULL, g_free, g_free);
    return store;
}

static void drop_value(const VariableStore *store, const Variable *variable) {
    if (variable->tensor)
        workers_drop(store->workers, variable->tensor);
    if (variable->owner)
        resting_release(variable->owner);
}

void variables_free(VariableStore *store) {
    for (GTreeNode *node = g_tree_node_first(store->by_name); node; node = g_tree_node_next(node))
        drop_value(store, g_tree_node_value(node));
    g_tree_unref(store->by_name);
    g_free(store);
}

const Variable *variables_find(const VariableStore *store, const char *name) {
    return g_tree_lookup(store->by_name, name);
}

Handle variables_assign(VariableStore *store, const char *name, Variable value) {
    Variable *variable = g_tree_lookup(store->by_name, name);
    if (!variable) {
        variable = g_new0(Variable, 1);
        g_tree_insert(store->by_name, g_strdup(name), variable);
    }
    Variable old = *variable;
    *variable = value;
    store->awakenings += old.owner && !value.owner;
    if (!value.owner && type_equal(old.type, value.type) && layout_equal(old.layout, value.layout))
        return old.tensor;
    drop_value(store, &old);
    store->version++;
    return 0;
}

void variables_clear(VariableStore *store, const char *container) {
    g_autofree char *prefix = g_strconcat(container, ":", NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(store->by_name); node; node = g_tree_node_next(node)) {
        char *name = g_tree_node_key(node);
        if (*container ? g_str_has_prefix(name, prefix) : !strchr(name, ':'))
            g_ptr_array_add(names, name);
    }
    for (guint i = 0; i < names->len; i++) {
        drop_value(store, variables_find(store, names->pdata[i]));
        g_tree_remove(store->by_name, names->pdata[i]);
        store->version++;
    }
}

void variables_rest(VariableStore *store, RestingSet *set) {
    for (int i = 0; i < set->values.count; i++) {
        Variable value = {.resting = set->values.at[i].host,
                          .owner = resting_acquire(set),
                          .since = store->version};
        variables_assign(store, set->values.at[i].name, value);
    }
}

uint64_t variables_awakenings(const VariableStore *store) {
    return store->awakenings;
}

uint64_t variables_moves(const VariableStore *store) {
    return store->moves;
}

uint64_t variables_version(const VariableStore *store) {
    return store->version;
}

static Fingerprint describe(const VariableStore *store) {
    g_autoptr(GString) text = g_string_new("");
    for (GTreeNode *node = g_tree_node_first(store->by_name); node; node = g_tree_node_next(node)) {
        const char *name = g_tree_node_key(node);
        const Variable *variable = g_tree_node_value(node);
        g_string_append_printf(text, " variable %zu:%s", strlen(name), name);
        if (variable->owner)
            g_string_append_printf(text, "@%" G_GUINT64_FORMAT, variable->since);
        else
            g_string_append_printf(text, "%s%s", type_text(variable->type).text,
                                   layout_text(variable->layout).text);
    }
    return strings_fingerprint(&(Strings){NO_DIMS, &(Bytes){text->str, text->len}});
}

void variables_describe(VariableStore *store, GString *text) {
    if (store->described_version != store->version)
        store->description = describe(store);
    store->described_version = store->version;
    g_string_append(text, store->description.text);
}

NamedTypes variables_list(const VariableStore *store, Arena *arena) {
    NamedTypes list = {0};
    for (GTreeNode *node = g_tree_node_first(store->by_name); node; node = g_tree_node_next(node)) {
        const Variable *variable = g_tree_node_value(node);
        LIST_PUSH(arena, &list,
                  ((NamedType){g_tree_node_key(node), variable->type, variable->resting}));
    }
    return list;
}

bool variables_settle(VariableStore *store, const char *name, Layout layout, Error *error) {
    Variable *variable = g_tree_lookup(store->by_name, name);
    if (!layout_equal(variable->layout, layout)) {
        if (!workers_relayout(store->workers, variable->tensor, layout, error))
            return FAIL_IN(error, "variable '%s'", name);
        variable->layout = layout;
        store->version++;
        store->moves++;
    }
    variable->settled = true;
    return true;
}

void variables_pin(const VariableStore *store, Program *program) {
    for (int i = 0; i < program->inputs.count; i++) {
        Port *port = &program->inputs.at[i];
        if (port->kind != PORT_VARIABLE)
            continue;
        const Variable *variable = variables_find(store, port->name);
        g_assert(variable); // the importer reads only those that variables_list gave it
        port->pinned = true;
        program->main->parameters.at[i]->layout = variable->layout;
    }
    for (int i = 0; i < program->outputs.count; i++) {
        int input = program_updated_input(program, i);
        const Variable *variable =
            input >= 0 ? variables_find(store, program->inputs.at[input].name) : NULL;
        if (variable && !variable->settled && variable->layout.kind != LAYOUT_PINNED) {
            program->inputs.at[input].pinned = false;
            program->main->parameters.at[input]->layout = (Layout){0};
        }
    }
}
