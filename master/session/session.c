#include "master/session/session.h"

#include "master/data/pipeline.h"
#include "master/session/cache.h"
#include "master/session/claims.h"

Runtime *runtime_new(Workers *workers, const Target *target) {
    Runtime *runtime = g_new(Runtime, 1);
    *runtime = runtime_create(workers, target, variables_create(workers));
    runtime->restores_at_once = true;
    return runtime;
}

void runtime_free(Runtime *runtime) {
    runtime_clear(runtime);
    variables_free(runtime->variables);
    g_free(runtime);
}

uint64_t runtime_variables_version(const Runtime *runtime) {
    return variables_version(runtime->variables);
}

void runtime_clear_container(Runtime *runtime, const char *container) {
    variables_clear(runtime->variables, container);
}

uint64_t runtime_openings(const Runtime *runtime) {
    return claims_openings(runtime->claims);
}

struct Session {
    Runtime *runtime;
    char *private_container; // NULL if the runtime is its own
    ProgramCache *cache;
    uint64_t writes; // steps that have written to a variable
};

Session *session_create(Workers *workers, const Model *model, const Target *target) {
    Session *session = g_new0(Session, 1);
    session->runtime = runtime_new(workers, target);
    session->runtime->restores_at_once = false;
    session->cache = cache_create(model, session->runtime, NULL);
    return session;
}

void session_seed(Session *session, uint64_t entropy) {
    cache_seed(session->cache, entropy);
}

Session *session_join(Runtime *runtime) {
    static uint64_t joined;
    Session *session = g_new(Session, 1);
    *session = (Session){runtime, g_strdup_printf("session %" G_GUINT64_FORMAT, ++joined)};
    session->cache = cache_create(NULL, runtime, session->private_container);
    return session;
}

void session_free(Session *session) {
    cache_free(session->cache);
    if (session->private_container)
        runtime_clear_container(session->runtime, session->private_container);
    else
        runtime_free(session->runtime);
    g_free(session->private_container);
    g_free(session);
}

void session_replace_model(Session *session, const Model *model) {
    cache_replace_model(session->cache, model);
}

bool session_forget_programs(Session *session) {
    return cache_clear(session->cache);
}

VariableStore *session_variables(const Session *session) {
    return session->runtime->variables;
}

Workers *session_workers(const Session *session) {
    return session->runtime->workers;
}

Program *session_import(const Session *session, const Request *request, Error *error) {
    return cache_import(session->cache, request, error);
}

bool session_gave_way(Session *session) {
    return data_host_gave_way(cache_data(session->cache));
}

int64_t session_compilations(const Session *session) {
    return cache_misses(session->cache);
}

struct Call {
    Session *session;
    const Request *request;
    FeedSet *feeds;
    Specialisation *specialisation;
    Binding *binding;
    bool stepped;
    Loans *loans;
    bool is_spent; // its program has run with the elements that it drew

    // The state of the variables for which the specialisation was last found right.
    uint64_t version;
    uint64_t writes;
};

static void unbind(Call *call) {
    g_clear_pointer(&call->binding, binding_free);
    g_clear_pointer(&call->specialisation, specialisation_release);
}

// A request that will be tried again must find the same elements in its iterators.
static bool settle_elements(Call *call, bool ok, const Error *error) {
    bool may_retry = !ok && (error->code == ERROR_UNAVAILABLE || error->code == ERROR_EXHAUSTED);
    loans_settle(&call->loans, !may_retry);
    return ok;
}

static bool bind(Call *call, Error *error) {
    Session *session = call->session;
    loans_settle(&call->loans, false);
    g_autoptr(Specialisation) found =
        cache_acquire(session->cache, call->request, call->feeds, error);
    call->loans = data_host_take_loans(cache_data(session->cache));
    if (found != call->specialisation)
        unbind(call);
    if (found && !call->binding) {
        call->binding = binding_create(found->program, call->feeds, error);
        call->specialisation = call->binding ? g_steal_pointer(&found) : NULL;
    }
    call->version = variables_version(session->runtime->variables);
    call->writes = session->writes;
    call->is_spent = false;
    return call->binding || settle_elements(call, false, error);
}

static bool is_bound(const Call *call) {
    const Session *session = call->session;
    return call->binding && !call->is_spent &&
           call->version == variables_version(session->runtime->variables) &&
           (call->writes == session->writes || !call->specialisation->guards_read_variables);
}

static bool ensure_bound(Call *call, Error *error) {
    return is_bound(call) || bind(call, error);
}

static bool step(Call *call, Error *error) {
    if (!ensure_bound(call, error))
        return false;
    call->session->writes += call->specialisation->program->writes_variables;
    const VariableStore *variables = call->session->runtime->variables;
    uint64_t awakenings = variables_awakenings(variables);
    uint64_t moves = variables_moves(variables);
    call->is_spent = call->specialisation->files.draws;
    if (!settle_elements(call, binding_run(call->binding, error), error))
        return false;
    moves = variables_moves(variables) - moves;
    if (moves > 0 && variables_version(variables) == call->version + moves)
        cache_follow_moves(call->session->cache, call->specialisation, call->request);
    // They hold the variables' old values as constants.
    if (variables_awakenings(variables) != awakenings)
        cache_clear(call->session->cache);
    return true;
}

// Programs that are merely cached must not keep a request from fitting. The workers reserve memory
// before a step starts, so one that ran short has changed nothing.
static bool with_room(bool (*action)(Call *, Error *), Call *call, Error *error) {
    return action(call, error) || (error->code == ERROR_EXHAUSTED &&
                                   cache_clear(call->session->cache) && action(call, error));
}

Call *session_prepare(Session *session, const Request *request, Error *error) {
    Call *call = g_new(Call, 1);
    *call = (Call){session, request, feeds_create(session->runtime->workers, request)};
    if (with_room(ensure_bound, call, error))
        return call;
    call_free(call);
    return NULL;
}

void call_free(Call *call) {
    loans_settle(&call->loans, false);
    unbind(call);
    feeds_free(call->feeds);
    g_free(call);
}

typedef struct {
    const Call *call;
    const Effect *effect;
} Performance;

static const Tensor *effect_input(const void *context, int input, Arena *arena, Error *error) {
    const Performance *performance = context;
    return call_fetch(performance->call, performance->effect->first_fetch + input, arena, error);
}

bool call_run(Call *call, Error *error) {
    call->stepped = false;
    if (!with_room(step, call, error))
        return false;
    call->stepped = true;
    const FileUse *files = &call->specialisation->files;
    for (int i = 0; i < files->effects.count; i++) {
        const Effect *effect = &files->effects.at[i];
        if (!effect->perform(effect->data,
                             &(EffectInputs){effect_input, &(Performance){call, effect}}, error)) {
            error_add_origin(error, effect->origin);
            return false;
        }
    }
    return true;
}

bool call_trains(const Call *call) {
    const LoadedProgram *program = call->specialisation->program;
    for (int i = 0; i < program->outputs.count; i++)
        if (program->outputs.at[i].kind == PORT_VARIABLE &&
            !is_own_variable(program->outputs.at[i].name))
            return true;
    return program->resting->values.count > 0;
}

Dims call_fetch_shape(const Call *call, int fetch) {
    return binding_fetch_shape(call->binding, fetch);
}

bool call_has_stepped(const Call *call) {
    return call->stepped;
}

const Tensor *call_fetch(const Call *call, int fetch, Arena *arena, Error *error) {
    return binding_fetch(call->binding, fetch, arena, error);
}

bool call_take_fetch(Call *call, int fetch, Arena *arena, Feed *feed, Error *error) {
    return binding_take_fetch(call->binding, fetch, arena, feed, error);
}

bool call_fetches_strings(const Call *call, int fetch) {
    return binding_fetches_strings(call->binding, fetch);
}

const Strings *call_fetch_strings(const Call *call, int fetch, Arena *arena, Error *error) {
    return binding_fetch_strings(call->binding, fetch, arena, error);
}

bool call_save(const Call *call, int fetch, const char *path, Error *error) {
    return binding_save(call->binding, fetch, path, error);
}
