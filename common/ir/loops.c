#include "common/ir/loops.h"

void build_while(Builder *b, Value *go, LoopPass pass, void *context, Values state, int carried) {
    if (b->failed)
        return;
    Arena *arena = b->program->arena;
    Region *outer = b->region, *region = region_create(b->program);
    Values operands = NO_VALUES;
    Value **inner = ARENA_ARRAY(arena, Value *, state.count);
    LIST_PUSH(arena, &operands, go);
    for (int i = 0; i < state.count; i++) {
        LIST_PUSH(arena, &operands, state.at[i]);
        inner[i] = region_add_parameter(b->program, region, state.at[i]->type);
    }
    b->region = region;
    go = pass(b, inner, context);
    b->region = outer;
    LIST_PUSH(arena, &region->results, go);
    for (int i = 0; i < carried; i++)
        LIST_PUSH(arena, &region->results, inner[i]);
    const Node *loop = build_node(b, &prim_while, NULL, operands, (Regions){&region, 1});
    for (int i = 0; loop && i < carried; i++)
        state.at[i] = loop->results.at[i];
}

typedef struct {
    LoopBody body;
    int64_t count;
} Repetition;

static Value *counted_pass(Builder *b, Value **state, void *context) {
    const Repetition *repetition = context;
    repetition->body(b, state[0], state + 1);
    state[0] = build_add(b, state[0], build_integer(b, DTYPE_I64, 1));
    return build_binary(b, &prim_less, state[0], build_integer(b, DTYPE_I64, repetition->count));
}

void build_repetition(Builder *b, int64_t count, LoopBody body, Values state, int carried) {
    if (count <= 0)
        return;
    Values counted = NO_VALUES;
    LIST_PUSH(b->program->arena, &counted, build_integer(b, DTYPE_I64, 0));
    for (int i = 0; i < state.count; i++)
        LIST_PUSH(b->program->arena, &counted, state.at[i]);
    build_while(b, build_integer(b, DTYPE_BOOL, true), counted_pass, &(Repetition){body, count},
                counted, 1 + carried);
    for (int i = 0; i < carried; i++)
        state.at[i] = counted.at[1 + i];
}
