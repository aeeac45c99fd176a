// What a node is called in a trace.
#include "common/primitives/primitives.h"
#include "worker/execute/instruction.h"

struct Label {
    Arena *arena;
    const Node *node;
    Event event; // its texts are made when it is first traced
};

Label *label_create(const Assembler *assembler, const Node *node, Event event) {
    Label *label = ARENA_NEW(assembler->arena, Label);
    *label = (Label){assembler->arena, node, event};
    return label;
}

// The results' types, and for a kernel the user's nodes that it computes.
static const char *describe(Arena *arena, const Node *node) {
    g_autoptr(GString) text = g_string_new("");
    for (int i = 0; i < node->results.count; i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "",
                               type_text(node->results.at[i]->type).text);
    Nodes fused = node->primitive == &prim_fusion ? node->regions.at[0]->nodes : (Nodes){0};
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < fused.count; i++) {
        const char *name = fused.at[i]->origin.name;
        if (name && fused.at[i]->primitive != &prim_constant &&
            g_hash_table_add(seen, (char *)name))
            g_string_append_printf(text, "%s%s", g_hash_table_size(seen) > 1 ? ", " : " of ", name);
    }
    return arena_printf(arena, "%s", text->str);
}

Event label_event(Label *label) {
    const Node *node = label->node;
    Event *event = &label->event;
    if (node && !event->detail) {
        if (!event->name)
            event->name = node->origin.name ? node->origin.name : node->primitive->name;
        if (!event->op)
            event->op = node->origin.op;
        event->detail = describe(label->arena, node);
    }
    return *event;
}
