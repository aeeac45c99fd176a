#include "master/report/plan.h"

#include "common/primitives/primitives.h"
#include "master/report/table.h"

#include <inttypes.h>

static void add_tensor(Table *table, int depth, const char *what, const PlanTensor *tensor,
                       const char *note) {
    TABLE_ROW(table, depth + 1, what, tensor->name, type_text(tensor->value->type).text,
              layout_text(tensor->value->layout).text, note);
}

static void add_ports(Table *table, const char *heading, const PlanPorts *ports, int workers) {
    if (ports->count > 0)
        table_add_heading(table, "%s", heading);
    for (int i = 0; i < ports->count; i++) {
        const Value *value = ports->at[i].tensor.value;
        g_autofree char *bytes = bytes_text(layout_bytes(value->type, value->layout, workers));
        g_autofree char *note = g_strconcat(bytes, workers > 1 ? " a worker" : "", NULL);
        add_tensor(table, 0, ports->at[i].kind, &ports->at[i].tensor, note);
    }
}

static char *note_on(const PlanStep *step, int result) {
    const PlanTensor *tensor = &step->results.at[result];
    if (step->kind == STEP_COLLECTIVE) {
        g_autofree char *bytes = bytes_text(type_bytes(tensor->value->type));
        return g_strdup_printf("%s, from %s", bytes,
                               layout_text(step->node->operands.at[result]->layout).text);
    }
    const char *ops = result == 0 && step->ops ? step->ops : "";
    return g_strchug(g_strconcat(ops, tensor->blocked ? " (a block at a time)" : "", NULL));
}

static void add_step(Table *table, const PlanStep *step) {
    if (step->kind == STEP_STAGE && (step->block < step->extent || step->sheets > 1)) {
        g_autofree char *sheets = g_strdup_printf("%" PRId64 " sheets of ", step->sheets);
        g_autofree char *blocks =
            g_strdup_printf("%s%" PRId64 " in blocks of %" PRId64, step->sheets > 1 ? sheets : "",
                            step->extent, step->block);
        TABLE_ROW(table, step->depth + 1, step->what, blocks);
    } else if (step->results.count == 0) {
        TABLE_ROW(table, step->depth + 1, step->what, step->kind == STEP_STAGE ? "one block" : "");
    }
    for (int i = 0; i < step->results.count; i++) {
        g_autofree char *note = note_on(step, i);
        add_tensor(table, step->depth, i == 0 ? step->what : "  and", &step->results.at[i], note);
    }
}

static char *totals_text(const Plan *plan) {
    g_autoptr(Table) table = table_create();
    table_add_heading(table, "Predicted for the busiest worker");
    g_autofree char *peak =
        bytes_text(footprint_bytes(plan->footprint) + plan->footprint.other_bytes);
    g_autofree char *sent = bytes_text(plan->estimate.sent_bytes);
    double seconds = plan->estimate.seconds;
    g_autofree char *time = seconds < 1 ? g_strdup_printf("%.3f ms", seconds * 1e3)
                                        : g_strdup_printf("%.2f s", seconds);
    TABLE_ROW(table, 1, "peak memory", peak);
    TABLE_ROW(table, 1, "sent in a step", sent);
    TABLE_ROW(table, 1, "time of a step", time);
    bool unbounded = false;
    for (int i = 0; i < plan->steps.count; i++) {
        const Node *node = plan->steps.at[i].node;
        unbounded |= node->primitive == &prim_while && node->attributes->count == 0;
    }
    if (unbounded)
        table_add_heading(table, "A loop with no known bound is counted as %d iterations.",
                          LOOP_WEIGHT);
    return table_text(table);
}

char *plan_to_text(const Plan *plan) {
    int workers = plan->target.workers;
    int threads = plan->target.threads;
    g_autoptr(Table) table = table_create();
    const char *unit = plan->target.device == DEVICE_CPU ? "thread" : "GPU";
    g_autofree char *mesh =
        plan->columns > 0
            ? g_strdup_printf(", as a %d x %d mesh", workers / plan->columns, plan->columns)
            : g_strdup(plan->is_solo ? ": too small to share, so worker 0 runs it alone" : "");
    table_add_heading(table, "Plan for %d worker%s of %d %s%s%s", workers, workers == 1 ? "" : "s",
                      threads, unit, threads == 1 ? "" : "s", mesh);
    add_ports(table, "Inputs", &plan->inputs, workers);
    if (plan->steps.count > 0)
        table_add_heading(table, "Each step");
    for (int i = 0; i < plan->steps.count; i++)
        add_step(table, &plan->steps.at[i]);
    add_ports(table, "Outputs", &plan->outputs, workers);
    if (plan->on_host.count > 0)
        table_add_heading(table, "On the host");
    for (int i = 0; i < plan->on_host.count; i++) {
        const PlanHostWork *work = &plan->on_host.at[i];
        TABLE_ROW(table, 1, work->what, work->name, work->note);
    }
    g_autofree char *body = table_text(table);
    g_autofree char *totals = totals_text(plan);
    return g_strconcat(body, "\n", totals, NULL);
}
