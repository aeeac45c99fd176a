#include "master/session/cache.h"

#include "common/ir/rewrite.h"
#include "master/data/pipeline.h"

#include <string.h>

struct ProgramCache {
    const Model *model;
    const Runtime *runtime;
    const char *private_container;
    uint64_t entropy;
    GQueue recent; // of Specialisation, the last used first
    int64_t misses;
    DataHost *data;
};

ProgramCache *cache_create(const Model *model, const Runtime *runtime,
                           const char *private_container) {
    ProgramCache *cache = g_new(ProgramCache, 1);
    // A job, which is nobody's client, gives the same bits on every run.
    uint64_t entropy = private_container ? draw_entropy(&runtime->target) : 0;
    *cache = (ProgramCache){model, runtime, private_container, entropy, G_QUEUE_INIT};
    cache->data = data_host_create(runtime->workers, &runtime->target, entropy, NULL, false);
    return cache;
}

void cache_seed(ProgramCache *cache, uint64_t entropy) {
    cache->entropy = entropy;
}

void cache_replace_model(ProgramCache *cache, const Model *model) {
    cache->model = model;
}

static ImportRequest prepare_import(const ProgramCache *cache, const Request *request,
                                    Arena *arena) {
    ImportRequest import = request_for_import(request, arena);
    import.variables = variables_list(cache->runtime->variables, arena);
    import.private_container = cache->private_container;
    import.entropy = cache->entropy;
    return import;
}

Program *cache_import(const ProgramCache *cache, const Request *request, Error *error) {
    g_autoptr(Arena) scratch = arena_create();
    ImportRequest import = prepare_import(cache, request, scratch);
    import.files = NULL;
    return import_model(cache->model, &import, error);
}

static void clear_specialisation(void *data) {
    arena_free(((Specialisation *)data)->arena);
}

void specialisation_release(Specialisation *specialisation) {
    g_rc_box_release_full(specialisation, clear_specialisation);
}

static void shrink(ProgramCache *cache, guint count) {
    while (cache->recent.length > count)
        specialisation_release(g_queue_pop_tail(&cache->recent));
}

bool cache_clear(ProgramCache *cache) {
    bool held_any = cache->recent.length > 0;
    shrink(cache, 0);
    return held_any;
}

void cache_free(ProgramCache *cache) {
    cache_clear(cache);
    data_host_free(cache->data);
    g_free(cache);
}

DataHost *cache_data(const ProgramCache *cache) {
    return cache->data;
}

int64_t cache_misses(const ProgramCache *cache) {
    return cache->misses;
}

typedef struct {
    ProgramCache *cache;
    const Request *request;
    FeedSet *feeds;
    Arena *scratch;
    const char *key;

    // Programs with one key make the same first probe, and those that got the same answer make the
    // same second. So each answer is computed once, however many programs are tried.
    LIST(const Tensor *) answers;

    Specialisation *made;
} Lookup;

// The present value of a program's probe, given that its earlier ones have the expected values.
static const Tensor *answer(Lookup *lookup, int position, const LoadedProgram *probe,
                            Error *error) {
    if (position < lookup->answers.count)
        return lookup->answers.at[position];
    g_autoptr(Binding) binding = binding_create(probe, lookup->feeds, error);
    // A search or an import is under way, which other requests would pull the ground from under.
    Workers *workers = lookup->cache->runtime->workers;
    const Pauses *pauses = workers_allow_pauses(workers, NULL);
    bool ok = binding && binding_run(binding, error);
    workers_allow_pauses(workers, pauses);
    const Tensor *value = ok ? binding_fetch(binding, 0, lookup->scratch, error) : NULL;
    if (value)
        LIST_PUSH(lookup->scratch, &lookup->answers, value);
    return value;
}

static bool find(Lookup *lookup, Specialisation **found, Error *error) {
    GQueue *recent = &lookup->cache->recent;
    for (GList *link = recent->head; link; link = link->next) {
        Specialisation *candidate = link->data;
        bool fits = !candidate->files.draws && strcmp(candidate->key, lookup->key) == 0;
        for (int i = 0; fits && i < candidate->guards.count; i++) {
            const Tensor *value = answer(lookup, i, candidate->guards.at[i].probe, error);
            if (!value)
                return false;
            fits = tensor_equal(value, candidate->guards.at[i].expected);
        }
        if (fits) {
            g_queue_unlink(recent, link);
            g_queue_push_head_link(recent, link);
            *found = candidate;
            break;
        }
    }
    return true;
}

static const Tensor *probe_and_guard(void *context, Program *source, Value *value, Error *error) {
    Lookup *lookup = context;
    Specialisation *made = lookup->made;
    g_autoptr(Program) program = program_extract(source, value, error);
    const LoadedProgram *probe =
        program ? load_program(lookup->cache->runtime, program, lookup->request, made->arena, error)
                : NULL;
    const Tensor *seen = probe ? answer(lookup, made->guards.count, probe, error) : NULL;
    // This copy outlives `source`, so the importer can borrow it.
    Tensor *expected = seen ? tensor_create(made->arena, seen->type, error) : NULL;
    if (!expected)
        return NULL;
    memcpy(expected->data, seen->data, (size_t)type_bytes(seen->type));
    LIST_PUSH(made->arena, &made->guards, ((Guard){probe, expected}));
    made->guards_read_variables |= probe->reads_variables;
    return expected;
}

static Specialisation *specialise(Lookup *lookup, Error *error) {
    const Runtime *runtime = lookup->cache->runtime;
    g_autoptr(Specialisation) made = lookup->made = g_rc_box_new0(Specialisation);
    made->arena = arena_create();
    made->key = arena_printf(made->arena, "%s", lookup->key);

    ImportRequest import = prepare_import(lookup->cache, lookup->request, lookup->scratch);
    import.files = &made->files;
    import.data = lookup->cache->data;
    import.probe = probe_and_guard;
    import.probe_context = lookup;
    g_autoptr(Program) program = import_model(lookup->cache->model, &import, error);
    if (program)
        made->program = load_program(runtime, program, lookup->request, made->arena, error);
    if (made->files.effects.count > 0)
        arena_adopt(made->arena, g_steal_pointer(&program), (GDestroyNotify)program_free);
    return made->program ? g_steal_pointer(&made) : NULL;
}

// Nothing will find a fleeting request's program again, nor one that has drawn from an iterator. It
// is kept so that the next can share what was compiled, for which one of each is enough.
static void forget_like(ProgramCache *cache, const Specialisation *latest) {
    for (GList *link = cache->recent.head; link; link = link->next) {
        Specialisation *earlier = link->data;
        if (strcmp(earlier->key, latest->key) == 0 &&
            earlier->program->handle == latest->program->handle) {
            g_queue_delete_link(&cache->recent, link);
            specialisation_release(earlier);
            return;
        }
    }
}

static const char *key_for(const ProgramCache *cache, const Request *request, Arena *arena) {
    g_autoptr(GString) key = g_string_new("");
    request_describe(request, key);
    variables_describe(cache->runtime->variables, key);
    return arena_printf(arena, "%s", key->str);
}

void cache_follow_moves(ProgramCache *cache, Specialisation *specialisation,
                        const Request *request) {
    const Slots *inputs = &specialisation->program->inputs;
    for (const Slot *slot = inputs->at; slot < inputs->at + inputs->count; slot++)
        if (slot->variable && !layout_equal(slot->variable->layout, slot->layout))
            return;
    if (!specialisation->guards_read_variables)
        specialisation->key = key_for(cache, request, specialisation->arena);
}

Specialisation *cache_acquire(ProgramCache *cache, const Request *request, FeedSet *feeds,
                              Error *error) {
    g_autoptr(Arena) scratch = arena_create();
    Lookup lookup = {cache, request, feeds, scratch, key_for(cache, request, scratch)};

    Specialisation *found = NULL;
    bool is_fleeting = request_is_fleeting(request);
    if (!is_fleeting && !find(&lookup, &found, error))
        return NULL;
    if (!found) {
        found = specialise(&lookup, error);
        if (!found)
            return NULL;
        cache->misses += !found->program->reused;
        if (!found->files.draws && (found->files.reads || found->files.effects.count > 0))
            return found;
        if (is_fleeting || found->files.draws)
            forget_like(cache, found);
        g_queue_push_head(&cache->recent, found);
        shrink(cache, CACHED_PROGRAMS);
    }
    return g_rc_box_acquire(found);
}
