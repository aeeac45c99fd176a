#include "master/services/eager/component.h"

#include <string.h>

typedef Tensorflow__OpDef__ArgDef ArgDef;
typedef Tensorflow__FunctionDef__NameEntry NameEntry;

enum {
    CACHED_PHASES = 64
};

static void clear_component(void *data) {
    Component *component = data;
    g_hash_table_unref(component->phases);
    function_release(component->function);
    arena_free(component->arena);
}

Component *component_retain(Component *component) {
    return g_rc_box_acquire(component);
}

void component_release(Component *component) {
    g_rc_box_release_full(component, clear_component);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Component, component_release)

// Inputs that name no node are the arguments, or faults that the importer will report.
static void link_nodes(Component *component) {
    const FunctionDef *def = component->function->def;
    g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t n = 0; n < def->n_node_def; n++)
        g_hash_table_insert(ids, def->node_def[n]->name, GSIZE_TO_POINTER(n + 1));
    component->inputs = ARENA_ARRAY(component->arena, NodeIds, def->n_node_def);
    for (size_t n = 0; n < def->n_node_def; n++) {
        for (size_t i = 0; i < def->node_def[n]->n_input; i++) {
            const char *input = def->node_def[n]->input[i];
            input += *input == '^';
            g_autofree char *name = g_strndup(input, strcspn(input, ":"));
            int id = GPOINTER_TO_INT(g_hash_table_lookup(ids, name)) - 1;
            if (id >= 0)
                LIST_PUSH(component->arena, &component->inputs[n], id);
        }
    }
}

static void mark_ancestors(const Component *component, int root, bool *marked) {
    g_autoptr(GArray) stack = g_array_new(false, false, sizeof(int));
    g_array_append_val(stack, root);
    while (stack->len > 0) {
        int id = g_array_index(stack, int, stack->len - 1);
        g_array_set_size(stack, stack->len - 1);
        if (!marked[id])
            g_array_append_vals(stack, component->inputs[id].at,
                                (guint)component->inputs[id].count);
        marked[id] = true;
    }
}

// A receive inside a loop waits for one of the loop's own nodes.
static bool is_controlled(const Component *component, int id) {
    const FunctionDef *def = component->function->def;
    for (int i = 0; i < component->inputs[id].count; i++) {
        const char *op = def->node_def[component->inputs[id].at[i]]->op;
        if (strcmp(op, "Merge") == 0 || strcmp(op, "Enter") == 0 || strcmp(op, "LoopCond") == 0)
            return true;
    }
    return false;
}

Component *component_create(EagerFunction *function, Error *error) {
    g_autoptr(Component) component = g_rc_box_new(Component);
    *component = (Component){arena_create(), function_retain(function),
                             .phases = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                             (GDestroyNotify)function_release)};
    Arena *arena = component->arena;
    const FunctionDef *def = function->def;
    link_nodes(component);
    for (size_t n = 0; n < def->n_node_def; n++) {
        const NodeDef *node = def->node_def[n];
        if (!is_send(node->op) && !is_receive(node->op))
            continue;
        if (is_receive(node->op) && is_controlled(component, (int)n)) {
            error_set(error, ERROR_UNSUPPORTED, SPANNING_CONTROL_FLOW);
            return NULL;
        }
        Border border = {crossing_of((AttrMap){node->attr, node->n_attr}, arena), (int)n};
        Borders *borders = is_send(node->op) ? &component->sends : &component->receives;
        LIST_PUSH(arena, borders, border);
    }
    bool *marked = ARENA_ARRAY(arena, bool, def->n_node_def);
    for (int s = 0; s < component->sends.count && component->receives.count > 0; s++) {
        Border *send = &component->sends.at[s];
        memset(marked, 0, sizeof *marked * def->n_node_def);
        mark_ancestors(component, send->node, marked);
        for (int r = 0; r < component->receives.count; r++)
            if (marked[component->receives.at[r].node])
                LIST_PUSH(arena, &send->needs, r);
    }
    return g_steal_pointer(&component);
}

bool phase_needs(const Component *component, const bool *sends, bool is_last, int receive) {
    for (int s = 0; s < component->sends.count && !is_last; s++)
        for (int i = 0; sends[s] && i < component->sends.at[s].needs.count; i++)
            if (component->sends.at[s].needs.at[i] == receive)
                return true;
    return is_last;
}

// A copy of a repeated field of messages, with room for more.
static void *extended(Arena *arena, const void *items, size_t count, int more) {
    void *copy = ARENA_ARRAY(arena, void *, count + (size_t)more);
    return count > 0 ? memcpy(copy, items, count * sizeof(void *)) : copy;
}

static ArgDef *argument_named(Arena *arena, char *name) {
    ArgDef *argument = ARENA_NEW(arena, ArgDef);
    tensorflow__op_def__arg_def__init(argument);
    argument->name = name;
    return argument;
}

static NodeDef *as_identity(Arena *arena, const NodeDef *send) {
    NodeDef *identity = arena_copy(arena, send, sizeof *send);
    identity->op = (char *)"Identity";
    return identity;
}

static void add_send(Arena *arena, FunctionDef *phase, const NodeDef *send) {
    NameEntry *result = phase->ret[phase->n_ret++] = ARENA_NEW(arena, NameEntry);
    tensorflow__function_def__name_entry__init(result);
    result->key = arena_printf(arena, "sent:%s", send->name);
    result->value = send->name;
    Tensorflow__OpDef *signature = phase->signature;
    signature->output_arg[signature->n_output_arg++] = argument_named(arena, result->key);
}

static EagerFunction *make_phase(const Component *component, const bool *sends, bool is_last,
                                 Error *error) {
    g_autoptr(Arena) arena = arena_create();
    FunctionDef whole = *component->function->def, phase = whole;
    Tensorflow__OpDef signature = *whole.signature;
    phase.signature = &signature;
    if (!is_last)
        signature.n_output_arg = phase.n_ret = phase.n_control_ret = 0;
    int more = component->sends.count;
    signature.input_arg =
        extended(arena, signature.input_arg, signature.n_input_arg, component->receives.count);
    signature.output_arg = extended(arena, signature.output_arg, signature.n_output_arg, more);
    phase.ret = extended(arena, phase.ret, phase.n_ret, more);
    phase.node_def = ARENA_ARRAY(arena, NodeDef *, whole.n_node_def);
    phase.n_node_def = 0;

    for (int r = 0; r < component->receives.count; r++)
        if (phase_needs(component, sends, is_last, r))
            signature.input_arg[signature.n_input_arg++] =
                argument_named(arena, whole.node_def[component->receives.at[r].node]->name);
    bool *needed = ARENA_ARRAY(arena, bool, whole.n_node_def);
    for (int s = 0; s < component->sends.count; s++) {
        int id = component->sends.at[s].node;
        if (sends[s]) {
            mark_ancestors(component, id, needed);
            add_send(arena, &phase, whole.node_def[id]);
        }
    }
    for (size_t n = 0; n < whole.n_node_def; n++) {
        NodeDef *node = whole.node_def[n];
        if ((needed[n] || is_last) && !is_receive(node->op))
            phase.node_def[phase.n_node_def++] =
                is_send(node->op) ? as_identity(arena, node) : node;
    }
    return function_create(&phase, error);
}

EagerFunction *component_phase(Component *component, const bool *sends, bool is_last,
                               Error *error) {
    g_autoptr(GString) key = g_string_new(is_last ? "last " : "");
    for (int s = 0; s < component->sends.count; s++)
        g_string_append_c(key, sends[s] ? '1' : '0');
    EagerFunction *phase = g_hash_table_lookup(component->phases, key->str);
    if (phase)
        return phase;
    if (g_hash_table_size(component->phases) == CACHED_PHASES)
        g_hash_table_remove_all(component->phases);
    phase = make_phase(component, sends, is_last, error);
    if (phase)
        g_hash_table_insert(component->phases, g_strdup(key->str), phase);
    return phase;
}
