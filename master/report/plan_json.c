#include "master/report/plan.h"

#include "master/partition/cost.h"
#include "master/report/json.h"

static cJSON *append_tensor(cJSON *list, const char *kind, const PlanTensor *tensor, int workers) {
    const Value *value = tensor->value;
    cJSON *object = json_append_object(list);
    json_add_text(object, "kind", kind);
    json_add_text(object, "name", tensor->name);
    json_add_text(object, "dtype", dtype_name(value->type.dtype));
    cJSON *shape = cJSON_AddArrayToObject(object, "shape");
    for (int i = 0; i < value->type.shape.rank; i++)
        cJSON_AddItemToArray(shape, cJSON_CreateNumber((double)value->type.shape.at[i]));
    json_add_text(object, "layout", layout_text(value->layout).text);
    cJSON_AddNumberToObject(object, "bytes", (double)type_bytes(value->type));
    cJSON_AddNumberToObject(object, "bytes_per_worker",
                            (double)layout_bytes(value->type, value->layout, workers));
    return object;
}

static void add_sources(cJSON *object, const PlanSources *sources) {
    const char *keys[] = {"reads_inputs", "reads_steps"};
    const Positions *lists[] = {&sources->inputs, &sources->steps};
    for (size_t k = 0; k < G_N_ELEMENTS(keys); k++) {
        cJSON *list = cJSON_AddArrayToObject(object, keys[k]);
        for (int i = 0; i < lists[k]->count; i++)
            cJSON_AddItemToArray(list, cJSON_CreateNumber(lists[k]->at[i]));
    }
}

static void add_ports(cJSON *root, const Plan *plan, bool outputs) {
    const PlanPorts *ports = outputs ? &plan->outputs : &plan->inputs;
    cJSON *list = cJSON_AddArrayToObject(root, outputs ? "outputs" : "inputs");
    cJSON *sources = outputs ? cJSON_AddArrayToObject(root, "output_sources") : NULL;
    for (int i = 0; i < ports->count; i++) {
        append_tensor(list, ports->at[i].kind, &ports->at[i].tensor, plan->target.workers);
        if (outputs)
            add_sources(json_append_object(sources), &ports->at[i].sources);
    }
}

static void append_step(cJSON *list, const PlanStep *step) {
    static const char *const roles[] = {[STEP_COMPUTE] = "compute",
                                        [STEP_COLLECTIVE] = "collective",
                                        [STEP_STAGE] = "stage",
                                        [STEP_CONTROL] = "control"};
    cJSON *object = json_append_object(list);
    json_add_text(object, "role", roles[step->kind]);
    json_add_text(object, "what", step->what);
    json_add_text(object, "ops", step->ops);
    json_add_integer(object, "depth", step->depth);
    cJSON_AddNumberToObject(object, "seconds", step->estimate.seconds);
    json_add_integer(object, "sent_bytes", step->estimate.sent_bytes);
    json_add_integer(object, "live_bytes", step->live_bytes);
    add_sources(object, &step->sources);
}

static void add_steps(cJSON *root, const Plan *plan) {
    cJSON *steps = cJSON_AddArrayToObject(root, "steps");
    cJSON *tensors = cJSON_AddArrayToObject(root, "tensors");
    cJSON *collectives = cJSON_AddArrayToObject(root, "collectives");
    cJSON *stages = cJSON_AddArrayToObject(root, "stages");
    for (int i = 0; i < plan->steps.count; i++) {
        const PlanStep *step = &plan->steps.at[i];
        append_step(steps, step);
        if (step->kind == STEP_STAGE) {
            cJSON *stage = json_append_object(stages);
            cJSON_AddNumberToObject(stage, "step", i);
            cJSON_AddNumberToObject(stage, "extent", (double)step->extent);
            cJSON_AddNumberToObject(stage, "block", (double)step->block);
            cJSON_AddNumberToObject(stage, "sheets", (double)step->sheets);
        }
        for (int j = 0; j < step->results.count; j++) {
            const PlanTensor *tensor = &step->results.at[j];
            bool moves = step->kind == STEP_COLLECTIVE;
            cJSON *object = append_tensor(moves ? collectives : tensors, step->what, tensor,
                                          plan->target.workers);
            json_add_text(object, "op", tensor->op);
            cJSON_AddNumberToObject(object, "step", i);
            cJSON_AddNumberToObject(object, "depth", step->depth);
            if (moves)
                json_add_text(object, "from", layout_text(step->node->operands.at[j]->layout).text);
            else
                cJSON_AddBoolToObject(object, "blocked", tensor->blocked);
        }
    }
}

static void add_host_work(cJSON *root, const Plan *plan) {
    cJSON *list = cJSON_AddArrayToObject(root, "on_host");
    for (int i = 0; i < plan->on_host.count; i++) {
        cJSON *object = json_append_object(list);
        json_add_text(object, "kind", plan->on_host.at[i].what);
        json_add_text(object, "name", plan->on_host.at[i].name);
    }
}

char *plan_to_json(const Plan *plan, bool indented) {
    cJSON *root = cJSON_CreateObject();
    cJSON_AddNumberToObject(root, "workers", plan->target.workers);
    json_add_text(root, "device", device_name(plan->target.device));
    cJSON_AddNumberToObject(root, "threads", plan->target.threads);
    int mesh[] = {mesh_extent(plan->columns, 0, plan->target.workers), plan->columns};
    cJSON_AddItemToObject(root, "mesh", cJSON_CreateIntArray(mesh, plan->columns > 0 ? 2 : 1));
    cJSON_AddBoolToObject(root, "alone", plan->is_solo);
    json_add_integer(root, "workers_per_host", target_workers_per_host(&plan->target));
    g_autofree char *rates = rates_text(target_rates(&plan->target));
    json_add_text(root, "rates", rates);
    json_add_integer(root, "memory_limit", plan->target.memory_limit);
    json_add_integer(root, "peak_bytes_per_worker",
                     footprint_bytes(plan->footprint) + plan->footprint.other_bytes);
    cJSON_AddNumberToObject(root, "sent_bytes_per_worker", (double)plan->estimate.sent_bytes);
    cJSON_AddNumberToObject(root, "predicted_step_seconds", plan->estimate.seconds);
    add_ports(root, plan, false);
    add_ports(root, plan, true);
    add_steps(root, plan);
    add_host_work(root, plan);
    return json_finish(root, indented);
}
