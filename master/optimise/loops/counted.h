// A loop whose number of trips is known, taken apart so that it can be changed.
#pragma once

#include "common/ir/formulas.h"

// An integer scalar that is first + step * trip in every trip, and never wraps.
typedef struct {
    int64_t first;
    int64_t step;
} Progression;

typedef struct {
    Value *initial;
    Value *parameter;
    Value *next;
    Value *result; // the old loop's, or NULL; after counted_close, the new loop's
    bool dropped;  // nothing needs the parameter any more, and the old result gets a replacement
    const Value *stacked; // if it is a stack: of what
    bool descending;
} Carried;

typedef struct {
    Builder *outer; // builds before the loop, and after it once it is closed
    Builder start;  // builds at the start of the body
    Builder end;    // and at its end
    Arena *scratch;
    const Node *node;
    Region *body;
    int64_t trips;
    LIST(Carried) carried;
    Values fixed;      // parameters
    Values arguments;  // for those
    GHashTable *facts; // by value
    Value *trip;       // see counted_index
} CountedLoop;

// NULL unless the loop surely makes a known number of trips, at least two. It changes nothing.
CountedLoop *counted_open(Builder *b, Arena *scratch, const Node *node);

// Builds the changed loop, without what has become dead, and replaces the old one's results.
// Returns true, for a rewriter.
bool counted_close(CountedLoop *loop);

// What is known of the values that the body had when it was opened.
bool counted_progression(const CountedLoop *loop, const Value *x, Progression *progression);
bool counted_always_holds(const CountedLoop *loop, const Value *condition);
int counted_uses(const CountedLoop *loop, const Value *x);
Value *counted_argument(const CountedLoop *loop, const Value *x); // NULL unless it is fixed

// For a gather or a scatter: whether it takes one row of its table, another in each trip.
bool counted_rows(const CountedLoop *loop, const Node *node, Progression *rows);

// The scatter that makes a carried value's next from it, if it has counted_rows. Or NULL.
const Node *counted_writer(const CountedLoop *loop, const Carried *carried, Progression *rows);

// Both return the new parameter. The caller sets the `next` of the last of `carried`.
Value *counted_add_fixed(CountedLoop *loop, Value *argument);
Value *counted_add_carried(CountedLoop *loop, Value *initial);

// A progression's value in the body, as an int64. All come from one counter.
Value *counted_index(CountedLoop *loop, Progression progression);

// The position of a carried value with a row for each trip, which gets `x`. It is added if need be.
int counted_stack(CountedLoop *loop, Value *x, bool descending);

// The rows of such a stack, trip by trip.
Progression stack_rows(const CountedLoop *loop, bool descending);

// The given rows of a table outside the loop, as such a stack.
Value *build_stack_of_rows(const CountedLoop *loop, Value *table, Progression rows,
                           bool descending);
