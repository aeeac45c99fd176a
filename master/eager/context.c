#include "master/eager/context.h"

#include "common/ir/evaluate.h"
#include "master/data/pipeline.h"
#include "master/ops/state.h"
#include "master/session/loaded.h"

#include <string.h>

enum {
    CACHED_RECIPES = 2048,
    CACHED_GRADIENTS = 64,
};

void eager_counts_add(EagerCounts *total, EagerCounts more) {
    total->ops += more.ops;
    total->imports += more.imports;
    total->batches += more.batches;
    total->compilations += more.compilations;
    total->values += more.values;
    total->stored += more.stored;
}

void eager_seed(EagerContext *context, uint64_t entropy) {
    Tensor seed = {{DTYPE_U64, NO_DIMS}, &entropy};
    EagerValue *contents = value_on_host(&context->ledger, &seed, NULL, NULL);
    variable_set(context_variable(context, ENTROPY_VARIABLE), contents);
    eager_release(contents);
}

Namespace namespace_create(void) {
    return (Namespace){
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)eager_release),
        recent_create(CACHED_RECIPES, (GDestroyNotify)g_ptr_array_unref)};
}

void namespace_clear(Namespace *names) {
    g_hash_table_unref(names->named);
    recent_free(names->recipes);
}

EagerContext *eager_create(Workers *workers, const Target *target, EagerCounts *counts) {
    EagerContext *context = g_new(EagerContext, 1);
    *context = (EagerContext){
        .ledger = {workers, counts},
        .functions = functions_create(),
        .names = namespace_create(),
        .identities = recent_create(CACHED_RECIPES, (GDestroyNotify)recipe_release),
        .gradients = recent_create(CACHED_GRADIENTS, (GDestroyNotify)recipe_release),
        .traces = g_ptr_array_new(),
        .strands = g_hash_table_new_full(NULL, NULL, NULL, strand_free),
        .ingredients = {eager_values_create(), g_ptr_array_new()},
        .computed = eager_values_create(),
        .text = g_byte_array_new(),
    };
    context->pending = pending_create(&context->ledger, target);
    context->data = data_host_create(workers, target, draw_entropy(target), counts, true);
    eager_seed(context, draw_entropy(target));
    return context;
}

void eager_free(EagerContext *context) {
    strand_free(context->traces);
    g_hash_table_unref(context->strands);
    pending_free(context->pending);
    namespace_clear(&context->names);
    recent_free(context->identities);
    recent_free(context->gradients);
    g_hash_table_unref(context->functions);
    g_ptr_array_unref(context->ingredients.leaves);
    g_ptr_array_unref(context->ingredients.variables);
    g_ptr_array_unref(context->computed);
    g_byte_array_unref(context->text);
    data_host_free(context->data);
    g_free(context);
}

void eager_name_call(EagerContext *context, const char *text, int64_t number) {
    context->ledger.caller = (Caller){text, number};
}

Type eager_type(const EagerValue *value) {
    if (value->kind == EAGER_VARIABLE)
        value = context_peek((const EagerContext *)value->ledger, value);
    return value && value->kind == EAGER_TENSOR ? value->type : (Type){DTYPE_NONE};
}

FunctionTable *eager_functions(EagerContext *context) {
    return context->functions;
}

EagerValue *eager_tensor(EagerContext *context, const Tensor *tensor, void *owner,
                         GDestroyNotify release) {
    // Before this one counts, so that it can be in one batch with the ops that use it.
    pending_advance(context->pending);
    pending_note_upload(context->pending, type_bytes(tensor->type));
    return value_on_host(&context->ledger, tensor, owner, release);
}

EagerValue *eager_strings(EagerContext *context, const Strings *strings, Error *error) {
    return value_of_strings(&context->ledger, strings, error);
}

EagerValue *eager_object(EagerContext *context, Object *object) {
    EagerValue *value = value_create(&context->ledger, EAGER_OBJECT);
    value->type.shape = object_shape(object);
    value->owner = object_retain(object);
    value->release = object_release;
    return value;
}

Object *eager_object_of(const EagerValue *value) {
    return value->kind == EAGER_OBJECT ? value->owner : NULL;
}

EagerValue *context_variable(EagerContext *context, const char *name) {
    EagerValue *variable = g_hash_table_lookup(context->names.named, name);
    if (!variable) {
        variable = value_create(&context->ledger, EAGER_VARIABLE);
        variable->name = g_strdup(name);
        g_hash_table_insert(context->names.named, variable->name, variable);
    }
    return variable;
}

const char *context_name_of(const EagerContext *context, const EagerValue *variable) {
    bool is_here =
        variable->name && g_hash_table_lookup(context->names.named, variable->name) == variable;
    return is_here ? variable->name : NULL;
}

// Arithmetic on shapes and indices that the host knows is done there, so that the ops that need its
// results do not end the batch. What fails here is left for the workers to report.
static bool fold(Ledger *ledger, const Fragment *fragment, const GPtrArray *leaves,
                 GPtrArray *made) {
    const Region *region = fragment->program->main;
    for (int i = 0; i < region->parameters.count; i++)
        if (!((const EagerValue *)leaves->pdata[fragment->leaves[i]])->host)
            return false;
    g_autoptr(Arena) arena = arena_create();
    const Tensor **operands = ARENA_ARRAY(arena, const Tensor *, region->parameters.count);
    const Tensor **results = ARENA_ARRAY(arena, const Tensor *, region->results.count);
    for (int i = 0; i < region->parameters.count; i++) {
        const EagerValue *leaf = leaves->pdata[fragment->leaves[i]];
        operands[i] = arena_copy(arena, &(Tensor){leaf->type, leaf->host}, sizeof(Tensor));
    }
    Error ignored;
    if (!evaluate_region(arena, region, operands, results, &ignored))
        return false;
    for (int i = 0; i < region->results.count; i++)
        g_ptr_array_add(made, value_on_host(ledger, results[i], NULL, NULL));
    return true;
}

bool context_submit(EagerContext *context, Recipe *recipe, const GPtrArray *leaves,
                    GPtrArray *made) {
    const Fragment *body = recipe->body;
    if (body->is_light && body->is_integral && fold(&context->ledger, body, leaves, made))
        return false;
    const Trace *recording = context_recording(context);
    if (recording) {
        Values results = body->program->main->results;
        for (int i = 0; i < results.count; i++)
            g_ptr_array_add(made,
                            value_symbol(&context->ledger, recording->scope, results.at[i]->type));
    } else {
        Step *step = step_create(&context->ledger, recipe, body, leaves, made);
        step->is_taped = context->traces->len > 0;
        pending_add(context->pending, step);
    }
    return true;
}

const Tensor *context_test(EagerContext *context, Recipe *recipe, const Fragment *fragment,
                           const GPtrArray *leaves, Arena *arena, Error *error) {
    const Region *region = fragment->program->main;
    for (int i = 0; i < region->parameters.count; i++) {
        if (((const EagerValue *)leaves->pdata[fragment->leaves[i]])->scope) {
            error_set(error, ERROR_UNSUPPORTED,
                      "a shape depends on data that the function gets only when it is called; "
                      "apply this op outside the recording");
            return NULL;
        }
    }
    g_autoptr(GPtrArray) made = eager_values_create();
    if (region->nodes.count == 0)
        g_ptr_array_add(made, eager_hold(leaves->pdata[fragment->leaves[0]]));
    else if (!fragment->is_light || !fold(&context->ledger, fragment, leaves, made))
        pending_add(context->pending,
                    step_create(&context->ledger, recipe, fragment, leaves, made));
    EagerValue *answer = made->pdata[0];
    if (answer->maker)
        pending_flush(context->pending, answer);
    return value_read(answer, arena, error);
}

typedef struct {
    EagerContext *context;
    Recipe *recipe;
    Ingredients ingredients;
    GPtrArray *computed;
} Application;

static EagerValue *supplied(const Application *application, Supply supply) {
    if (supply.constant)
        return value_on_host(&application->context->ledger, supply.constant, NULL, NULL);
    if (supply.leaf < 0)
        return eager_hold(application->computed->pdata[supply.result]);
    return context_pass_on(application->context,
                           application->ingredients.leaves->pdata[supply.leaf]);
}

static EagerValue *value_for(const Application *application, const Outcome *outcome, Error *error) {
    Ledger *ledger = &application->context->ledger;
    if (outcome->kind == EAGER_TENSOR)
        return supplied(application, outcome->tensors.at[0]);
    if (outcome->kind == EAGER_STRINGS)
        return value_of_strings(ledger, outcome->strings, error);
    if (outcome->kind == EAGER_OBJECT)
        return eager_object(application->context, outcome->object);
    if (outcome->kind == EAGER_VARIABLE) {
        EagerValue *variable = application->ingredients.variables->pdata[outcome->variable];
        variable->type.dtype = outcome->dtype;
        variable->declared = outcome->declared;
        return eager_hold(variable);
    }
    EagerValue *value = value_create(ledger, outcome->kind);
    value->owner = recipe_retain(application->recipe);
    value->release = (GDestroyNotify)recipe_release;
    value->form = &outcome->form;
    value->leaves = eager_values_create();
    for (int i = 0; i < outcome->tensors.count; i++)
        g_ptr_array_add(value->leaves, supplied(application, outcome->tensors.at[i]));
    return value;
}

static bool write_variables(const Application *application, Error *error) {
    const Outcomes *writes = &application->recipe->writes;
    for (int i = 0; i < writes->count; i++) {
        if (writes->at[i].kind != EAGER_TENSOR &&
            !context_check_running(application->context, "assign strings", error))
            return false;
        EagerValue *contents = value_for(application, &writes->at[i], error);
        if (!contents)
            return false;
        context_write(application->context,
                      application->ingredients.variables->pdata[writes->at[i].variable],
                      contents->kind == EAGER_NOTHING ? NULL : contents);
        eager_release(contents);
    }
    return true;
}

typedef struct {
    const Application *application;
    const Effect *effect;
} Performance;

static const Tensor *effect_input(const void *context, int input, Arena *arena, Error *error) {
    const Performance *performance = context;
    const Application *application = performance->application;
    int position = performance->effect->first_fetch + input;
    EagerValue *value =
        supplied(application, application->recipe->effect_inputs.tensors.at[position]);
    HostValue contents;
    bool fetched = eager_fetch(application->context, value, arena, &contents, error);
    eager_release(value);
    return fetched ? contents.tensor : NULL;
}

// Files are written at once, so that the client may go on to use them.
static bool write_files(const Application *application, Error *error) {
    const FileUse *files = &application->recipe->files;
    if (files->effects.count > 0 &&
        (!context_check_running(application->context, "print, or write files", error) ||
         !eager_wait(application->context, error)))
        return false;
    for (int i = 0; i < files->effects.count; i++) {
        const Effect *effect = &files->effects.at[i];
        EffectInputs inputs = {effect_input, &(Performance){application, effect}};
        if (!effect->perform(effect->data, &inputs, error)) {
            error_add_origin(error, effect->origin);
            return false;
        }
    }
    return true;
}

// Each call of such an op makes another variable, which no recipe could do. NULL for other ops.
static EagerValue *anonymous_variable(EagerContext *context, const EagerOp *op) {
    if (strcmp(op->name, "VarHandleOp") != 0)
        return NULL;
    NodeDef def = {.n_attr = op->attribute_count, .attr = (AttrEntry **)op->attributes};
    GraphNode node = {op->name, &def, .role = ROLE_VARIABLE};
    const AttrValue *name = node_attribute(&node, "shared_name", TENSORFLOW__ATTR_VALUE__VALUE_S);
    if (name && name->s.len > 0 &&
        bytes_compare((Bytes){(char *)name->s.data, name->s.len}, text_bytes(ANONYMOUS_NAME)) != 0)
        return NULL;
    EagerValue *variable = value_create(&context->ledger, EAGER_VARIABLE);
    variable->type.dtype = data_type_dtype(declared_type(&node));
    variable->declared = declared_shape(&node, 0);
    return variable;
}

bool context_check(EagerContext *context, const GPtrArray *leaves, Error *error) {
    for (guint i = 0; i < leaves->len; i++) {
        const EagerValue *leaf = leaves->pdata[i];
        if (leaf->scope && !context_sees(context, leaf->scope))
            return FAIL(error, ERROR_PRECONDITION,
                        "a value that was made while a function was recorded is used outside it");
        if (leaf->failure && pending_check(context->pending, error))
            *error = *leaf->failure;
        if (leaf->failure)
            return false;
    }
    return true;
}

static bool apply_recipe(const Application *application, bool is_rehearsal, GPtrArray *results,
                         Error *error) {
    Recipe *recipe = application->recipe;
    if (recipe->body)
        context_compute(application->context, recipe, application->ingredients.leaves,
                        application->computed);
    for (int i = 0; i < recipe->results.count; i++) {
        EagerValue *result = value_for(application, &recipe->results.at[i], error);
        if (!result)
            return false;
        g_ptr_array_add(results, result);
    }
    return is_rehearsal || (write_variables(application, error) && write_files(application, error));
}

bool eager_apply_into(EagerContext *context, const EagerOp *op, GPtrArray *results, Error *error) {
    pending_advance(context->pending);
    context->ledger.counts->ops++;
    EagerValue *variable = anonymous_variable(context, op);
    if (variable) {
        g_ptr_array_add(results, variable);
        return true;
    }
    Application application = {context, NULL, context->ingredients, context->computed};
    g_autoptr(Recipe) recipe = application.recipe =
        recipe_find(context, op, &application.ingredients, error);
    bool applied = context_check(context, context->ingredients.leaves, error) && recipe &&
                   apply_recipe(&application, op->is_rehearsal, results, error);
    g_ptr_array_set_size(context->ingredients.leaves, 0);
    g_ptr_array_set_size(context->ingredients.variables, 0);
    g_ptr_array_set_size(context->computed, 0);
    return applied;
}

bool eager_apply(EagerContext *context, const EagerOp *op, Arena *arena, EagerValues *results,
                 Error *error) {
    GPtrArray *made = eager_values_create();
    arena_adopt(arena, made, (GDestroyNotify)g_ptr_array_unref);
    bool applied = eager_apply_into(context, op, made, error);
    *results = eager_values_of(made);
    return applied;
}

void eager_advance(EagerContext *context) {
    pending_advance(context->pending);
}

void eager_tidy(EagerContext *context) {
    pending_tidy(context->pending);
}

bool eager_wait(EagerContext *context, Error *error) {
    pending_flush(context->pending, NULL);
    return pending_check(context->pending, error);
}

bool context_await(EagerContext *context, EagerValue *tensor, Error *error) {
    if (tensor->scope)
        return FAIL(error, ERROR_PRECONDITION,
                    "a value that is made while a function is recorded has no contents");
    // TensorFlow's gradients read shapes and axes back, which must not end the batch.
    if (tensor->strings || !tensor->host)
        pending_flush(context->pending, tensor);
    if (!pending_check(context->pending, error))
        return false;
    if (tensor->failure)
        *error = *tensor->failure;
    return !tensor->failure;
}

bool eager_fetch(EagerContext *context, EagerValue *value, Arena *arena, HostValue *contents,
                 Error *error) {
    if (value->kind != EAGER_TENSOR && value->kind != EAGER_STRINGS)
        return FAIL(
            error, ERROR_UNSUPPORTED,
            "only tensors can leave the cluster, and not a variable's handle, a list or a dataset");
    if (!context_await(context, value, error))
        return false;
    *contents = value->strings ? (HostValue){strings_copy(arena, value->strings, error)}
                               : (HostValue){.tensor = value_read(value, arena, error)};
    return is_on_host(*contents);
}
