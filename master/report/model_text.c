#include "master/report/model_text.h"

#include "master/report/table.h"

static void add_tensors(Table *table, const char *heading, const TensorInfos *tensors) {
    if (tensors->count > 0)
        table_add_heading(table, "%s", heading);
    for (int i = 0; i < tensors->count; i++) {
        const TensorInfo *info = &tensors->at[i];
        g_autofree char *type =
            g_strconcat(info->dtype ? info->dtype : "", info->shape ? info->shape : "", NULL);
        TABLE_ROW(table, 1, info->name, info->op, type);
    }
}

static void add_names(Table *table, const char *heading, const Names *names) {
    if (names->count > 0)
        table_add_heading(table, "%s", heading);
    for (int i = 0; i < names->count; i++)
        TABLE_ROW(table, 1, names->at[i]);
}

static void add_signature(Table *table, const Signature *signature) {
    table_add_heading(table, "Signature %s", signature->name);
    const TensorInfos *lists[] = {&signature->inputs, &signature->outputs};
    for (size_t side = 0; side < G_N_ELEMENTS(lists); side++) {
        for (int i = 0; i < lists[side]->count; i++) {
            const TensorInfo *info = &lists[side]->at[i];
            g_autofree char *type = g_strconcat(info->dtype, info->shape, NULL);
            TABLE_ROW(table, 1, info->name, side == 0 ? "input" : "output", type);
        }
    }
}

char *model_to_text(const Model *model) {
    g_autoptr(Arena) arena = arena_create();
    ModelSummary summary = model_summarise(model, arena);
    g_autoptr(Table) table = table_create();
    table_add_heading(table, "%d node%s", summary.node_count, summary.node_count == 1 ? "" : "s");
    for (int i = 0; i < summary.signatures.count; i++)
        add_signature(table, &summary.signatures.at[i]);
    add_tensors(table, "Inputs", &summary.inputs);
    add_tensors(table, "Outputs", &summary.outputs);
    add_tensors(table, "Variables", &summary.variables);
    add_names(table, "Targets", &summary.targets);
    add_names(table, "Ops that Shoal lacks", &summary.missing_ops);
    return table_text(table);
}
