#include "master/session/loaded.h"

static Slot slot_for(Arena *arena, const Port *port, const Value *value) {
    const char *name = port->name ? arena_printf(arena, "%s", port->name) : NULL;
    return (Slot){port->kind, name, value->type, value->layout, port->axis};
}

static bool add_input(LoadedProgram *loaded, const Port *port, const Value *value,
                      const Request *request, Arena *arena, Error *error) {
    Slot slot = slot_for(arena, port, value);
    if (port->kind == PORT_FEED) {
        slot.feed = request_find_feed(request, port->name);
    } else if (port->kind == PORT_VARIABLE) {
        slot.variable = variables_find(loaded->runtime->variables, port->name);
        loaded->reads_variables = true;
    } else {
        Constant *constant =
            constant_acquire(loaded->runtime->constants, port->tensor, slot.layout, error);
        if (!constant)
            return false;
        arena_adopt(arena, constant, (GDestroyNotify)constant_release);
        slot.constant = constant;
    }
    LIST_PUSH(arena, &loaded->inputs, slot);
    return true;
}

static void unload(void *data) {
    const LoadedProgram *loaded = data;
    workers_drop(loaded->runtime->workers, loaded->handle);
}

const LoadedProgram *load_program(const Runtime *runtime, Program *program, const Request *request,
                                  Arena *arena, Error *error) {
    variables_pin(runtime->variables, program);
    LoadedProgram *loaded = ARENA_NEW(arena, LoadedProgram);
    loaded->runtime = runtime;
    if (!compile_program(program, &runtime->target, NULL, error) ||
        !workers_load(runtime->workers, program, &loaded->handle, error))
        return NULL;
    arena_adopt(arena, loaded, unload);

    const Region *main = program->main;
    for (int i = 0; i < program->inputs.count; i++)
        if (!add_input(loaded, &program->inputs.at[i], main->parameters.at[i], request, arena,
                       error))
            return NULL;
    for (int i = 0; i < program->outputs.count; i++) {
        Slot slot = slot_for(arena, &program->outputs.at[i], main->results.at[i]);
        slot.updated_input = program_updated_input(program, i);
        loaded->writes_variables |= slot.kind == PORT_VARIABLE;
        LIST_PUSH(arena, &loaded->outputs, slot);
    }
    return loaded;
}
