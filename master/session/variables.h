// The variable store: the tensor that holds each variable's value, and the layout that it has.
// The first assignment creates a variable, and the first program that updates it in place chooses
// its lasting layout, unless it is pinned. Any other program takes it as it lies.
#pragma once

#include "master/session/resting.h"
#include "worker/worker.h"

typedef struct VariableStore VariableStore;

// Its address does not change while it is in the store.
typedef struct {
    Type type;
    Layout layout;
    Handle tensor;
    bool settled; // an update has chosen its layout

    // If it is at rest it has only these.
    HostValue resting;
    RestingSet *owner;
    uint64_t since; // the store's version
} Variable;

// Whether Shoal keeps it for itself, as it does the counters of random ops.
static inline bool is_own_variable(const char *name) {
    return name[0] == '.';
}

// With no workers the store keeps only types and layouts, and every handle is 0.
VariableStore *variables_create(Workers *workers);
void variables_free(VariableStore *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(VariableStore, variables_free)

// NULL if the variable has no value.
const Variable *variables_find(const VariableStore *store, const char *name);

// Takes the value's tensor. Returns the old one for the caller to fill again, if it has the same
// type and layout, and else 0.
Handle variables_assign(VariableStore *store, const char *name, Variable value);

// Drops the variables of a container (see state_name); "" is the default one. No loaded program may
// use them.
void variables_clear(VariableStore *store, const char *container);

// Gives each of the set's variables its value there.
void variables_rest(VariableStore *store, RestingSet *set);

// How many times a variable at rest has gone to the workers. No earlier program is of use after
// that.
uint64_t variables_awakenings(const VariableStore *store);

// Changes when a variable is created, gets another type or layout, or is put to rest.
uint64_t variables_version(const VariableStore *store);
uint64_t variables_moves(const VariableStore *store); // its rises that were only for a layout

// Appends text that is the same only for the same names, types and layouts.
void variables_describe(VariableStore *store, GString *text);

// The names are borrowed from the store.
NamedTypes variables_list(const VariableStore *store, Arena *arena);

// For a program that updates the variable, before its step: moves it into that program's layout.
bool variables_settle(VariableStore *store, const char *name, Layout layout, Error *error);

// Fixes the layouts of an imported program's variable inputs, but for those that it may choose.
void variables_pin(const VariableStore *store, Program *program);
