#include "master/session/loaded.h"

#include "common/ir/rewrite.h"
#include "master/optimise/optimise.h"
#include "master/partition/solo.h"
#include "master/session/claims.h"
#include "master/session/fingerprint.h"
#include "master/session/placing.h"

#include <string.h>

// What the loaded programs with one fingerprint share: all but their feeds and their strings.
// Reference-counted.
typedef struct {
    Arena *arena;
    Workers *workers;
    GHashTable *pool;
    Fingerprint key;
    LoadedProgram common;
} Compiled;

Runtime runtime_create(Workers *workers, const Target *target, VariableStore *variables) {
    return (Runtime){workers,
                     *target,
                     variables,
                     constants_create(workers),
                     g_hash_table_new(g_str_hash, g_str_equal),
                     claims_create()};
}

void runtime_clear(Runtime *runtime) {
    g_hash_table_unref(runtime->compiled);
    constants_free(runtime->constants);
    claims_free(runtime->claims);
}

uint64_t draw_entropy(const Target *target) {
    return target->reproducible ? 0 : (uint64_t)g_random_int() << 32 | g_random_int();
}

static void clear_compiled(void *data) {
    Compiled *compiled = data;
    g_hash_table_remove(compiled->pool, compiled->key.text);
    if (compiled->common.handle)
        workers_drop(compiled->workers, compiled->common.handle);
    arena_free(compiled->arena);
}

static void compiled_release(void *compiled) {
    g_rc_box_release_full(compiled, clear_compiled);
}

static Slot slot_for(Arena *arena, const Port *port, const Value *value) {
    const char *name = port->name ? arena_printf(arena, "%s", port->name) : NULL;
    return (Slot){port->kind, name, value->type, value->layout, port->axis};
}

static bool add_input(LoadedProgram *loaded, const Port *port, const Value *value, Arena *arena,
                      Error *error) {
    Slot slot = slot_for(arena, port, value);
    if (port->kind == PORT_VARIABLE && loaded->runtime->variables) {
        slot.variable = variables_find(loaded->runtime->variables, port->name);
        loaded->reads_variables = true;
    } else if (port->kind == PORT_CONSTANT) {
        slot.constant = place_input(loaded->runtime, port, slot.layout, arena, error);
        if (!slot.constant)
            return false;
    }
    LIST_PUSH(arena, &loaded->inputs, slot);
    return true;
}

static bool has_recipes(const Program *program) {
    for (int i = 0; i < program->inputs.count; i++)
        if (program->inputs.at[i].recipe)
            return true;
    return false;
}

static bool compile_and_send(LoadedProgram *loaded, Program *program, const Target *target,
                             Arena *arena, Error *error) {
    const Runtime *runtime = loaded->runtime;
    if (!compile_program(program, target, NULL, error) ||
        !workers_load(runtime->workers, program, &loaded->handle, error))
        return false;
    if (runs_solo(program, target))
        workers_allow_solo(runtime->workers, loaded->handle);
    const Region *main = program->main;
    for (int i = 0; i < program->inputs.count; i++)
        if (!add_input(loaded, &program->inputs.at[i], main->parameters.at[i], arena, error))
            return false;
    if (has_recipes(program)) // they have left their ingredients and programs in the heap
        workers_trim(runtime->workers);
    for (int i = 0; i < program->outputs.count; i++) {
        Slot slot = slot_for(arena, &program->outputs.at[i], main->results.at[i]);
        slot.updated_input = program_updated_input(program, i);
        loaded->writes_variables |= slot.kind == PORT_VARIABLE;
        LIST_PUSH(arena, &loaded->outputs, slot);
    }
    return true;
}

static Compiled *compile_for(const Runtime *runtime, Program *program, const Target *target,
                             Fingerprint key, Error *error) {
    Compiled *compiled = g_rc_box_new(Compiled);
    *compiled = (Compiled){arena_create(), runtime->workers, runtime->compiled, key, {runtime}};
    if (compile_and_send(&compiled->common, program, target, compiled->arena, error))
        return compiled;
    compiled_release(compiled);
    return NULL;
}

// Weights that are rearranged for speed need more than the plan shows: their ingredients for a
// while, and room beside another program's plain ones.
static Compiled *compile_to_fit(const Runtime *runtime, Program *program, Fingerprint key,
                                Error *error) {
    Target target = runtime->target;
    g_autoptr(Program) plain = target.memory_limit > 0 ? program_copy(program) : NULL;
    Compiled *compiled = compile_for(runtime, program, &target, key, error);
    if (compiled || !plain || error->code != ERROR_EXHAUSTED || !has_recipes(program))
        return compiled;
    program_take_over(program, g_steal_pointer(&plain));
    target.is_frugal = true;
    return compile_for(runtime, program, &target, key, error);
}

// A copy of what is common, with slots of its own.
static LoadedProgram *find_or_compile(const Runtime *runtime, Program *program, Arena *arena,
                                      Error *error) {
    Fingerprint key = program_fingerprint(program);
    Compiled *compiled = g_hash_table_lookup(runtime->compiled, key.text);
    bool reused = compiled != NULL;
    compiled = reused ? g_rc_box_acquire(compiled) : compile_to_fit(runtime, program, key, error);
    if (!compiled)
        return NULL;
    arena_adopt(arena, compiled, compiled_release);
    g_hash_table_insert(runtime->compiled, compiled->key.text, compiled);

    LoadedProgram *loaded = arena_copy(arena, &compiled->common, sizeof *loaded);
    loaded->reused = reused;
    Slots *lists[] = {&loaded->inputs, &loaded->outputs};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        lists[i]->at = arena_copy(arena, lists[i]->at, sizeof(Slot) * (size_t)lists[i]->count);
    return loaded;
}

static bool connect_feed(const Runtime *runtime, Slot *slot, const Program *program,
                         const Request *request, Arena *arena, Error *error) {
    for (int i = 0; i < program->inputs.count; i++) {
        const Port *port = &program->inputs.at[i];
        if (port->kind == PORT_FEED && port->tensor && strcmp(port->name, slot->name) == 0) {
            slot->constant = place_input(runtime, port, slot->layout, arena, error);
            return slot->constant != NULL;
        }
    }
    slot->feed = request_find_feed(request, slot->name);
    return true;
}

const LoadedProgram *load_program(const Runtime *runtime, Program *program, const Request *request,
                                  Arena *arena, Error *error) {
    if (runtime->variables)
        variables_pin(runtime->variables, program);
    RestingSet *resting = resting_take(program, !runtime->restores_at_once, error);
    if (!resting)
        return NULL;
    arena_adopt(arena, resting, (GDestroyNotify)resting_release);
    LoadedProgram *loaded =
        prune(program, error) ? find_or_compile(runtime, program, arena, error) : NULL;
    if (!loaded)
        return NULL;
    loaded->resting = resting;
    for (int i = 0; i < loaded->inputs.count; i++)
        if (loaded->inputs.at[i].kind == PORT_FEED &&
            !connect_feed(runtime, &loaded->inputs.at[i], program, request, arena, error))
            return NULL;
    for (int i = 0; i < loaded->outputs.count; i++) {
        const Strings *strings = program->outputs.at[i].strings;
        loaded->outputs.at[i].strings = strings ? strings_copy(arena, strings, error) : NULL;
        if (strings && !loaded->outputs.at[i].strings)
            return NULL;
    }
    return loaded;
}
