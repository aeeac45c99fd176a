#include "common/primitives/primitives.h"
#include "master/compile.h"
#include "master/partition/cost.h"

static double memory_seconds(Values values, int workers) {
    double seconds = 0;
    for (int i = 0; i < values.count; i++) {
        const Value *value = values.at[i];
        double bytes = (double)layout_bytes(value->type, value->layout, workers);
        if (value->place.space != SPACE_BLOCK)
            seconds += bytes * byte_seconds(bytes);
    }
    return seconds;
}

static void add_region(Estimate *estimate, const Region *region, double weight, int threads,
                       const Target *target);

static void add_node(Estimate *estimate, const Node *node, double weight, int threads,
                     const Target *target) {
    if (node->primitive->class == CLASS_COLLECTIVE) {
        double bytes = 0;
        for (int i = 0; i < node->operands.count; i++)
            bytes += transfer_bytes(operand_type(node, i), node->operands.at[i]->layout,
                                    node->results.at[i]->layout, target->workers);
        estimate->sent_bytes += (int64_t)(weight * bytes);
        estimate->seconds += weight * transfer_seconds(bytes, target);
    } else if (node->primitive == &prim_stage) {
        add_region(estimate, node->regions.at[0], weight, target->threads, target);
    } else if (node->primitive->class == CLASS_CONTROL && node->regions.count > 0) {
        double each = node->primitive == &prim_while ? LOOP_WEIGHT : 1.0 / node->regions.count;
        for (int r = 0; r < node->regions.count; r++)
            add_region(estimate, node->regions.at[r], weight * each, threads, target);
    } else if (node->primitive->class != CLASS_VIEW) {
        g_autoptr(Arena) arena = arena_create();
        const DimRule *rule = dim_rule_of(arena, node);
        double arithmetic =
            arithmetic_seconds(node, rule) * busiest_share(rule, node->split, target->workers);
        double memory = memory_seconds(node->operands, target->workers) +
                        memory_seconds(node->results, target->workers);
        estimate->seconds += weight * MAX(arithmetic, memory) / threads;
    }
}

static void add_region(Estimate *estimate, const Region *region, double weight, int threads,
                       const Target *target) {
    for (int n = 0; n < region->nodes.count; n++)
        add_node(estimate, region->nodes.at[n], weight, threads, target);
}

Estimate estimate_program(const Program *compiled, const Target *target) {
    Estimate estimate = {.peak_bytes = compiled->private_bytes + compiled->window_bytes +
                                       compiled->block_bytes * target->threads};
    const Region *main = compiled->main;
    for (int i = 0; i < main->parameters.count; i++) {
        const Value *input = main->parameters.at[i];
        estimate.peak_bytes += layout_bytes(input->type, input->layout, target->workers);
    }
    for (int i = 0; i < main->results.count; i++) {
        const Value *output = main->results.at[i];
        if (program_updated_input(compiled, i) < 0)
            estimate.peak_bytes += layout_bytes(output->type, output->layout, target->workers);
    }
    add_region(&estimate, main, 1, 1, target);
    return estimate;
}
