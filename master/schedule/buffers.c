#include "master/schedule/buffers.h"

#include "common/ir/rewrite.h"
#include "master/schedule/schedule.h"

static Value *append_copy(Program *program, Region *region, Value *x) {
    if (!made_by(x, &prim_unset))
        return append_move(program, region, &prim_copy, x, x->layout);
    Node *another = node_copy(program, x->node);
    LIST_PUSH(program->arena, &region->nodes, another);
    return node_result(another);
}

// The parameter whose bytes the value is, or NULL.
static const Value *parameter_behind(const Value *value) {
    while (value && value->node) {
        const Node *node = value->node;
        if (node->primitive == &prim_stage) {
            const Value *inner = parameter_behind(node->regions.at[0]->results.at[value->index]);
            value = inner ? node->operands.at[inner->index] : NULL;
        } else {
            value = node->primitive->class == CLASS_VIEW ? node->operands.at[0] : NULL;
        }
    }
    return value;
}

// Results that are parameters go through a first copy, since the last copies overwrite parameters.
static void copy_results(Program *program, Region *region, int skipped) {
    Value **results = region->results.at;
    for (int i = 0; i < region->results.count; i++)
        if (parameter_behind(results[i]))
            results[i] = append_copy(program, region, results[i]);
    for (int i = skipped; i < region->results.count; i++)
        results[i] = append_copy(program, region, results[i]);
}

static void insert_copies(Region *region, void *context) {
    Program *program = context;
    Nodes nodes = region->nodes;
    region->nodes = (Nodes){0};
    for (int n = 0; n < nodes.count; n++) {
        Node *node = nodes.at[n];
        bool loops = node->primitive == &prim_while;
        for (int i = 1; loops && i <= node->results.count; i++)
            node->operands.at[i] = append_copy(program, region, node->operands.at[i]);
        for (int r = 0; node->primitive->class == CLASS_CONTROL && r < node->regions.count; r++)
            copy_results(program, node->regions.at[r], loops);
        LIST_PUSH(program->arena, &region->nodes, node);
    }
}

Buffer *buffer_of(const Buffers *buffers, const Value *value) {
    Buffer **buffer = &buffers->buffers[value->id];
    while (*buffer && (*buffer)->merged)
        *buffer = (*buffer)->merged;
    return *buffer;
}

void buffers_merge(Buffers *buffers, const Value *a, const Value *b) {
    Buffer *first = buffer_of(buffers, a);
    Buffer *second = buffer_of(buffers, b);
    if (first == second)
        return;
    Buffer *into = first->values.count >= second->values.count ? first : second;
    Buffer *from = into == first ? second : first;
    for (int i = 0; i < from->values.count; i++)
        LIST_PUSH(buffers->arena, &into->values, from->values.at[i]);
    if (into->place.space == SPACE_NONE)
        into->place = from->place;
    into->read_only |= from->read_only;
    into->reduced |= from->reduced;
    into->gathered |= from->gathered;
    into->stage = into->stage == from->stage ? into->stage : NULL;
    from->merged = into;
}

static int advance(Buffers *buffers, Node *node) {
    LIST_PUSH(buffers->arena, &buffers->timeline, node);
    return buffers->timeline.count - 1;
}

static void define(Buffers *buffers, Values values, int position, const Node *stage) {
    for (int i = 0; i < values.count; i++) {
        Buffer *buffer = ARENA_NEW(buffers->arena, Buffer);
        LIST_PUSH(buffers->arena, &buffer->values, values.at[i]);
        buffer->stage = stage;
        buffers->buffers[values.at[i]->id] = buffer;
        buffers->lives[values.at[i]->id] = (Life){position, position};
    }
}

static void keep_until(Buffers *buffers, const Value *value, int position) {
    Life *life = &buffers->lives[value->id];
    life->last = MAX(life->last, position);
}

// A collective may go on reading its operands until one of its results is first used.
static void use(Buffers *buffers, Values values, int position) {
    for (int i = 0; i < values.count; i++) {
        const Node *maker = values.at[i]->node;
        const Life *life = &buffers->lives[values.at[i]->id];
        if (maker && maker->primitive->class == CLASS_COLLECTIVE && life->last == life->first)
            for (int operand = 0; operand < maker->operands.count; operand++)
                keep_until(buffers, maker->operands.at[operand], position - 1);
        keep_until(buffers, values.at[i], position);
    }
}

static void merge_lists(Buffers *buffers, Values a, int skip_a, Values b, int count) {
    for (int i = 0; i < count; i++)
        buffers_merge(buffers, a.at[skip_a + i], b.at[i]);
}

int operand_shared_by(const Node *node) {
    bool shares = node->primitive->class == CLASS_VIEW ||
                  (node->primitive == &prim_fusion && node_contains(node, &prim_scatter));
    return shares ? node->operands.count - 1 : -1;
}

static void note_sharing(Buffers *buffers, const Node *node) {
    const Primitive *primitive = node->primitive;
    int shared = operand_shared_by(node);
    if (shared >= 0)
        buffers_merge(buffers, node->operands.at[shared], node_result(node));
    if (primitive == &prim_all_reduce)
        merge_lists(buffers, node->operands, 0, node->results, node->results.count);
    if (primitive == &prim_all_gather && parameter_behind(node->operands.at[0]))
        buffer_of(buffers, node_result(node))->gathered = true;
    if (primitive == &prim_constant) {
        buffer_of(buffers, node_result(node))->place.space = SPACE_CONSTANT;
        buffer_of(buffers, node_result(node))->read_only = true;
    }
    for (int i = 0; i < node->operands.count; i++) {
        Buffer *buffer = buffer_of(buffers, node->operands.at[i]);
        buffer->reduced |= node->operands.at[i]->layout.kind == LAYOUT_PARTIAL;
        buffer->gathered |= primitive == &prim_all_gather || primitive == &prim_all_to_all;
    }
}

// To the outside a stage is one position. Its parameters and results are the outer values, whose
// lives count for them.
static void trace_stage(Buffers *buffers, const Node *stage) {
    const Region *region = stage->regions.at[0];
    define(buffers, region->parameters, 0, stage);
    for (int n = 0; n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        use(buffers, node->operands, n);
        define(buffers, node->results, n, stage);
        note_sharing(buffers, node);
    }
    merge_lists(buffers, stage->operands, 0, region->parameters, stage->operands.count);
    merge_lists(buffers, stage->results, 0, region->results, stage->results.count);
    for (int n = -1; n < region->nodes.count; n++) {
        Values values = n < 0 ? region->parameters : region->nodes.at[n]->results;
        for (int i = 0; i < values.count; i++)
            if (!buffer_of(buffers, values.at[i])->stage)
                buffers->lives[values.at[i]->id] = (Life){1, 0};
    }
}

static void trace_region(Buffers *buffers, const Region *region);

static void trace_control(Buffers *buffers, const Node *node) {
    bool loops = node->primitive == &prim_while;
    for (int r = 0; r < node->regions.count; r++)
        trace_region(buffers, node->regions.at[r]);
    int end = advance(buffers, NULL);
    define(buffers, node->results, end, NULL);
    for (int r = 0; r < node->regions.count; r++) {
        const Region *region = node->regions.at[r];
        merge_lists(buffers, node->operands, 1, region->parameters, region->parameters.count);
        merge_lists(buffers, region->results, loops, node->results, node->results.count);
    }
    if (!loops)
        return;
    merge_lists(buffers, node->operands, 1, node->results, node->results.count);
    for (int i = 1 + node->results.count; i < node->operands.count; i++)
        keep_until(buffers, node->operands.at[i], end);
}

static void trace_region(Buffers *buffers, const Region *region) {
    define(buffers, region->parameters, advance(buffers, NULL), NULL);
    for (int n = 0; n < region->nodes.count; n++) {
        Node *node = region->nodes.at[n];
        int position = advance(buffers, node);
        use(buffers, node->operands, position);
        if (node->primitive->class == CLASS_CONTROL && node->regions.count > 0) {
            trace_control(buffers, node);
        } else {
            define(buffers, node->results, position, NULL);
            note_sharing(buffers, node);
        }
        if (node->primitive == &prim_stage)
            trace_stage(buffers, node);
        if (node_contains(node, &prim_check))
            buffers->last_check = buffers->timeline.count - 1;
    }
    use(buffers, region->results, advance(buffers, NULL));
}

Buffers *buffers_of(Arena *arena, Program *program) {
    Region *main = program->main;
    for_each_region(main, insert_copies, program);
    copy_results(program, main, 0);
    Buffers *buffers = ARENA_NEW(arena, Buffers);
    *buffers = (Buffers){.arena = arena,
                         .program = program,
                         .buffers = ARENA_ARRAY(arena, Buffer *, program->value_count),
                         .lives = ARENA_ARRAY(arena, Life, program->value_count),
                         .borders = ARENA_ARRAY(arena, int64_t, program->value_count)};
    trace_region(buffers, main);
    for (int i = 0; i < main->parameters.count; i++) {
        Buffer *buffer = buffer_of(buffers, main->parameters.at[i]);
        buffer->place = (Place){SPACE_INPUT, i};
        buffer->read_only = true;
    }
    for (int i = 0; i < main->results.count; i++) {
        int input = program_updated_input(program, i);
        if (input >= 0)
            buffers_merge(buffers, main->parameters.at[input], main->results.at[i]);
        else
            buffer_of(buffers, main->results.at[i])->place = (Place){SPACE_OUTPUT, i};
        buffer_of(buffers, main->results.at[i])->read_only = false;
    }
    return buffers;
}
