// The updates are sorted by row, so that each one starts from the table or from the update before
// it. All are computed at once, and again until the longest such chain has settled.
#include "master/ops/row_updates.h"

#include "common/ir/loops.h"
#include "common/ir/reducers.h"
#include "master/ops/indices.h"
#include "master/ops/maths.h"
#include "master/ops/ordering.h"

// Each entry along the first axis is the one before it. The first stays.
static Value *previous(Builder *b, Value *x) {
    return build_gather(b, x, build_plus(b, build_range(b, extent_of(x, 0)), -1), 0, 0);
}

// The state is `pending`, the rows of each table, and the arguments.
static Value *settle_next(Builder *b, Value **state, void *context) {
    const RowUpdate *update = context;
    Value **rows = state + 1,
          **next = ARENA_ARRAY(b->program->arena, Value *, update->tables.count);
    for (int i = 0; i < update->tables.count; i++)
        next[i] = previous(b, rows[i]);
    update->formula(b, next, rows + update->tables.count, update->context);
    Value *pending = build_broadcast(b, state[0], shape_of(rows[0]), DIMS(0));
    for (int i = 0; i < update->tables.count; i++)
        rows[i] = build_select(b, pending, next[i], rows[i]);
    state[0] = build_and(b, state[0], previous(b, state[0]));
    return build_any(b, state[0]);
}

void build_row_update(Builder *b, const RowUpdate *update) {
    int64_t count = extent_of(update->index, 0);
    if (b->failed || count == 0)
        return;
    Arena *arena = b->program->arena;
    Value *index = build_convert(b, update->index, DTYPE_I64);
    index = build_filled_out(b, index, build_int64(b, -1));
    Value *order = build_sort_order(b, index);
    index = build_gather(b, index, order, 0, 0);
    Value *is_later =
        build_and(b, build_above(b, build_range(b, count), 0), build_above(b, index, -1));
    Value *repeats = build_and(b, is_later, build_equal(b, index, previous(b, index)));

    Values state = NO_VALUES;
    LIST_PUSH(arena, &state, repeats);
    for (int i = 0; i < update->tables.count; i++)
        LIST_PUSH(arena, &state, build_gather(b, update->tables.at[i], index, 0, 0));
    int carried = state.count;
    for (int i = 0; i < update->arguments.count; i++) {
        Value *argument = update->arguments.at[i];
        LIST_PUSH(arena, &state, i == 0 ? build_gather(b, argument, order, 0, 0) : argument);
    }
    update->formula(b, state.at + 1, state.at + carried, update->context);
    build_while(b, build_any(b, repeats), settle_next, (void *)update, state, carried);
    for (int i = 0; i < update->tables.count; i++)
        update->tables.at[i] =
            build_scatter(b, update->tables.at[i], state.at[1 + i], VALUES(index), COMBINE_NONE);
}
