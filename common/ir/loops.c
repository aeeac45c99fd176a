#include "common/ir/loops.h"

void build_repetition(Builder *b, int64_t count, LoopBody body, Values state, int carried) {
    if (b->failed || count <= 0)
        return;
    Arena *arena = b->program->arena;
    Values operands = NO_VALUES;
    LIST_PUSH(arena, &operands, build_integer(b, DTYPE_BOOL, true));
    LIST_PUSH(arena, &operands, build_integer(b, DTYPE_I64, 0));
    Region *outer = b->region, *region = region_create(b->program);
    Value *counter = region_add_parameter(b->program, region, (Type){DTYPE_I64, NO_DIMS});
    Value **inner = ARENA_ARRAY(arena, Value *, state.count);
    for (int i = 0; i < state.count; i++) {
        LIST_PUSH(arena, &operands, state.at[i]);
        inner[i] = region_add_parameter(b->program, region, state.at[i]->type);
    }
    b->region = region;
    body(b, counter, inner);
    Value *next = build_add(b, counter, build_integer(b, DTYPE_I64, 1));
    Value *go = build_binary(b, &prim_less, next, build_integer(b, DTYPE_I64, count));
    b->region = outer;
    LIST_PUSH(arena, &region->results, go);
    LIST_PUSH(arena, &region->results, next);
    for (int i = 0; i < carried; i++)
        LIST_PUSH(arena, &region->results, inner[i]);
    const Node *loop = build_node(b, &prim_while, NULL, operands, (Regions){&region, 1});
    for (int i = 0; loop && i < carried; i++)
        state.at[i] = loop->results.at[1 + i];
}
