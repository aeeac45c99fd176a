// Choosing a signature, and naming tensors by its keys.
#include "master/import/model.h"
#include "master/import/saved_model.h"

#include <string.h>

enum {
    NAMES_IN_A_MESSAGE = 20
};

static void append_name(GString *list, int position, const char *name) {
    if (position <= NAMES_IN_A_MESSAGE)
        g_string_append_printf(list, position < NAMES_IN_A_MESSAGE ? "%s'%.100s'" : "%s...%.0s",
                               position > 0 ? ", " : "", name);
}

static GString *signature_names(const Model *model) {
    GString *list = g_string_new("");
    for (int i = 0; i < model->signatures.count; i++)
        append_name(list, i, model->signatures.at[i].name);
    return list;
}

bool model_choose_signature(Model *model, const char *name, Error *error) {
    for (int i = 0; i < model->signatures.count; i++) {
        if (strcmp(model->signatures.at[i].name, name) == 0) {
            model->signature = &model->signatures.at[i];
            return true;
        }
    }
    g_autoptr(GString) names = signature_names(model);
    return FAIL(error, ERROR_NOT_FOUND, "the model has no signature '%.200s'; it has %s", name,
                names->len > 0 ? names->str : "none");
}

const Signature *model_signature(const Model *model, Error *error) {
    g_autoptr(GString) names = signature_names(model);
    if (model->signature)
        return model->signature;
    if (names->len > 0)
        error_set(error, ERROR_INVALID, "choose one of the signatures %s with --signature",
                  names->str);
    else
        error_set(error, ERROR_INVALID, "the model has no signatures, so give --fetch or --target");
    return NULL;
}

bool model_find(const Model *model, const char *name, bool is_feed, Source *source, Error *error) {
    const Signature *signature = model->signature;
    if (!signature)
        return graph_find(&model->graph, name, source, error);
    const TensorInfos *tensors = is_feed ? &signature->inputs : &signature->outputs;
    g_autoptr(GString) keys = g_string_new("");
    for (int i = 0; i < tensors->count; i++) {
        if (strcmp(tensors->at[i].name, name) == 0)
            return graph_find(&model->graph, tensors->at[i].op, source, error);
        append_name(keys, i, tensors->at[i].name);
    }
    const char *role = is_feed ? "input" : "output";
    return graph_find(&model->graph, name, source, error) ||
           FAIL(error, ERROR_NOT_FOUND,
                "it is neither a node nor an %s of the signature '%.200s', which has %s", role,
                signature->name, keys->len > 0 ? keys->str : "none");
}

const char *model_input_name(const Model *model, int node) {
    for (int i = 0; model->signature && i < model->signature->inputs.count; i++) {
        const TensorInfo *input = &model->signature->inputs.at[i];
        Source source;
        Error absent;
        if (graph_find(&model->graph, input->op, &source, &absent) && source.node == node)
            return input->name;
    }
    return model->graph.nodes.at[node].name;
}
