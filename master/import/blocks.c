// Lowering TensorFlow 1's conditions and loops as structured control flow.
#include "master/import/frame.h"
#include "master/ops/control/control.h"

typedef struct {
    Frame *frame;
    const Block *block;
} Visit;

static const GraphNode *node_at(const Frame *frame, int id) {
    return &frame->itinerary->nesting.graph->nodes.at[id];
}

static void set_outputs(Frame *frame, Builder *b, int id, Edge first, Edge second) {
    Edge *outputs = arena_copy(b->program->arena, (Edge[]){first, second}, 2 * sizeof(Edge));
    frame->outputs[id] = (Edges){outputs, 2};
}

static void lower_part(const Visit *visit, Builder *b, int part) {
    frame_lower(visit->frame, b, visit->block->bounds[part], visit->block->bounds[part + 1]);
}

// Only RefMerge hands on a reference.
static Edge merged_input(Frame *frame, Builder *b, const GraphNode *merge, int input) {
    Edge edge = frame_edge(frame, b, merge->inputs.at[input]);
    bool reads = edge.kind == EDGE_REFERENCE && !g_str_has_prefix(merge->def->op, "Ref");
    return reads ? variable_read(b, edge.resource) : edge;
}

// The results are each Merge's two outputs, and then the exports.
static Edges lower_branch(Builder *b, void *context, int part) {
    const Visit *visit = context;
    Frame *frame = visit->frame;
    const Block *block = visit->block;
    Arena *arena = b->program->arena;
    lower_part(visit, b, part);
    Edges results = {0};
    for (int i = 0; i < block->merges.count; i++) {
        const GraphNode *merge = node_at(frame, block->merges.at[i]);
        int input = nesting_part_of(&frame->itinerary->nesting, merge->inputs.at[0]) !=
                    &block->construct->parts[part];
        LIST_PUSH(arena, &results, merged_input(frame, b, merge, input));
        LIST_PUSH(arena, &results, tensor_edge(build_integer(b, DTYPE_I32, input)));
    }
    for (int i = 0; i < block->exports.count; i++) {
        const Export *export = &block->exports.at[i];
        LIST_PUSH(arena, &results,
                  export->part == part ? frame_edge(frame, b, export->source) : (Edge){EDGE_NONE});
    }
    return results;
}

static void lower_condition(Visit *visit, Builder *b) {
    Frame *frame = visit->frame;
    const Block *block = visit->block;
    State *state = frame->importer->state;
    Value *truth = build_truth(b, frame_edge(frame, b, block->construct->predicate));
    Edges results = build_branches(b, state, build_convert(b, truth, DTYPE_I32),
                                   &(Branches){2, lower_branch, visit});
    if (b->failed)
        return;
    const Edge *result = results.at;
    for (int i = 0; i < block->merges.count; i++, result += 2)
        set_outputs(frame, b, block->merges.at[i], result[0], result[1]);
    for (int i = 0; i < block->exports.count; i++)
        frame_set_edge(frame, b, block->exports.at[i].source, *result++);
}

// The inputs of the loop's Merges that come from nodes with this role.
static Edges carried_from(const Visit *visit, Builder *b, Role role) {
    const NodeIds *merges = &visit->block->construct->merges;
    Edges carried = {0};
    for (int i = 0; i < merges->count; i++) {
        const GraphNode *merge = node_at(visit->frame, merges->at[i]);
        int input = node_at(visit->frame, merge->inputs.at[0].node)->role != role;
        LIST_PUSH(b->program->arena, &carried, merged_input(visit->frame, b, merge, input));
    }
    return carried;
}

static void set_carried(const Visit *visit, Builder *b, Edges carried) {
    const NodeIds *merges = &visit->block->construct->merges;
    for (int i = 0; i < carried.count; i++)
        set_outputs(visit->frame, b, merges->at[i], carried.at[i], (Edge){EDGE_NONE});
}

static Value *lower_head(Builder *b, void *context, Edges carried) {
    const Visit *visit = context;
    set_carried(visit, b, carried);
    lower_part(visit, b, PART_HEAD);
    return build_truth(b, frame_edge(visit->frame, b, visit->block->construct->predicate));
}

static Edges lower_body(Builder *b, void *context, Edges carried) {
    const Visit *visit = context;
    const Construct *loop = visit->block->construct;
    const State *state = visit->frame->importer->state;
    int writes = state->journal.count;
    set_carried(visit, b, carried);
    if (loop->body_needs_head)
        lower_part(visit, b, PART_HEAD);
    if (state->journal.count > writes)
        build_failure(b, ERROR_UNSUPPORTED,
                      "Shoal lacks loops whose predicate both updates a variable and computes "
                      "values for the body");
    Edge holds = tensor_edge(build_integer(b, DTYPE_BOOL, true));
    set_outputs(visit->frame, b, loop->predicate.node, holds, (Edge){EDGE_NONE});
    lower_part(visit, b, PART_BODY);
    return carried_from(visit, b, ROLE_NEXT_ITERATION);
}

static void lower_loop(Visit *visit, Builder *b) {
    Frame *frame = visit->frame;
    const Construct *loop = visit->block->construct;
    Edges last = build_loop(b, frame->importer->state, carried_from(visit, b, ROLE_ENTER),
                            &(Loop){lower_head, lower_body, visit});
    if (b->failed)
        return;
    set_carried(visit, b, last);
    for (int i = 0; i < loop->switches.count; i++) {
        const GraphNode *node = node_at(frame, loop->switches.at[i]);
        Edge exit = frame_edge(frame, b, node->inputs.at[0]);
        set_outputs(frame, b, loop->switches.at[i], exit, (Edge){EDGE_NONE});
    }
}

void frame_lower_block(Frame *frame, Builder *b, const Block *block) {
    const Construct *construct = block->construct;
    const GraphNode *named =
        node_at(frame, construct->is_loop ? construct->predicate.node : construct->entries.at[0]);
    Origin outer = b->origin;
    b->origin = (Origin){named->name, named->def->op};
    Visit visit = {frame, block};
    if (construct->is_loop)
        lower_loop(&visit, b);
    else
        lower_condition(&visit, b);
    if (b->failed)
        op_add_context(b->error, named->name, named->def->op, (Edges){0});
    b->origin = outer;
}
