// A region under construction. Its nodes may use values from outside, which keeps constants
// constant; closing it turns those into parameters.
#pragma once

#include "master/ops/state.h"

typedef struct {
    Builder b; // shares the outer builder's Error
    Builder *outer;
    State *state;
    int first_value; // the ids below it are from outside
    int journal_mark;
    Changes changes; // filled by scope_leave
} Scope;

// Writes to resources between these two calls are taken back, and listed in `changes`.
// A failure within is handed to the outer builder on leaving.
Scope *scope_enter(Builder *outer, State *state);
void scope_leave(Scope *scope);

// What a resource holds at the scope's end.
Edge scope_contents(const Scope *scope, const Resource *resource);

bool scope_is_outside(const Scope *scope, const Value *value);

// Gives all of the scopes' regions the same further parameters, and returns what to pass for them.
Values scopes_close(Scope *const *scopes, int count);

// Lets a builder try one way of lowering something, and then another.
typedef struct {
    int node_count;
    Error *first_error;
} Attempt;

Attempt attempt_begin(const Builder *b);
void attempt_take_back(const Attempt *attempt, Builder *b);

// If the builder has failed in a way that specialising to the data might avoid, takes the failure
// and the nodes back and returns true.
bool attempt_retract(Attempt *attempt, Builder *b);

// The contents of an integer or boolean scalar. If they cannot be known here, the builder fails as
// it did before the retraction.
int64_t attempt_decide(const Attempt *attempt, Builder *b, Value *choice);
