// Calls, branches and loops.
#include "master/ops/control/control.h"
#include "master/import/frame.h"

static const FunctionRef *function_of(Op *op, const char *name) {
    static const FunctionRef harmless = TENSORFLOW__NAME_ATTR_LIST__INIT;
    const AttrValue *value = op_attribute(op, name, TENSORFLOW__ATTR_VALUE__VALUE_FUNC);
    return value ? value->func : &harmless;
}

static Value *lower_call(Op *op) {
    op->outputs = frame_call(op->frame, op->b, function_of(op, "f"), op_input_edges(op, 0));
    return NULL;
}

typedef struct {
    Frame *frame;
    const FunctionRef *const *functions;
    Edges arguments;
} Alternatives;

static Edges call_branch(Builder *b, void *context, int branch) {
    const Alternatives *alternatives = context;
    return frame_call(alternatives->frame, b, alternatives->functions[branch],
                      alternatives->arguments);
}

static Value *choose(Op *op, Value *index, const FunctionRef *const *functions, int count) {
    Alternatives alternatives = {op->frame, functions, op_input_edges(op, 1)};
    op->outputs =
        build_branches(op->b, op->state, index, &(Branches){count, call_branch, &alternatives});
    return NULL;
}

static Value *lower_if(Op *op) {
    const FunctionRef *functions[] = {function_of(op, "else_branch"),
                                      function_of(op, "then_branch")};
    Value *truth = build_truth(op->b, op_input_edge(op, 0));
    return choose(op, build_convert(op->b, truth, DTYPE_I32), functions, 2);
}

static Value *lower_case(Op *op) {
    const AttrValue *branches = op_attribute(op, "branches", TENSORFLOW__ATTR_VALUE__VALUE_LIST);
    op_require_rank(op, 0, 0, 0);
    if (!branches || !op_require(op, branches->list->n_func > 0, "it has no branches"))
        return NULL;
    return choose(op, build_convert(op->b, op_input(op, 0), DTYPE_I32),
                  (const FunctionRef *const *)branches->list->func, (int)branches->list->n_func);
}

// Only the arguments that the body changes are carried, so that constants stay constant.
typedef struct {
    Frame *frame;
    const FunctionRef *predicate;
    const FunctionRef *body;
    Edges arguments;
    NodeIds changing; // their positions
} Iteration;

static Edges all_arguments(Builder *b, const Iteration *iteration, Edges carried) {
    int count = iteration->arguments.count;
    Edges all = {ARENA_ARRAY(b->program->arena, Edge, count), count};
    for (int i = 0; i < count; i++)
        all.at[i] = iteration->arguments.at[i];
    for (int i = 0; i < carried.count; i++)
        all.at[iteration->changing.at[i]] = carried.at[i];
    return all;
}

static Edges changing_ones(Builder *b, const Iteration *iteration, Edges all) {
    Edges carried = {0};
    if (all.count != iteration->arguments.count)
        build_failure(b, ERROR_INVALID, "the body must give as many values as it takes");
    for (int i = 0; !b->failed && i < iteration->changing.count; i++)
        LIST_PUSH(b->program->arena, &carried, all.at[iteration->changing.at[i]]);
    return carried;
}

static Value *call_predicate(Builder *b, void *context, Edges carried) {
    const Iteration *iteration = context;
    Edges results =
        frame_call(iteration->frame, b, iteration->predicate, all_arguments(b, iteration, carried));
    return build_truth(b, results.count == 1 ? results.at[0] : (Edge){EDGE_NONE});
}

static Edges call_body(Builder *b, void *context, Edges carried) {
    const Iteration *iteration = context;
    Edges results =
        frame_call(iteration->frame, b, iteration->body, all_arguments(b, iteration, carried));
    return changing_ones(b, iteration, results);
}

static Value *lower_while(Op *op) {
    Iteration iteration = {op->frame, function_of(op, "cond"), function_of(op, "body"),
                           op_input_edges(op, 0)};
    for (int i = 0; i < op->inputs.count; i++)
        if (!frame_function_keeps(op->frame, iteration.body, i))
            LIST_PUSH(op->arena, &iteration.changing, i);
    Edges last = build_loop(op->b, op->state, changing_ones(op->b, &iteration, iteration.arguments),
                            &(Loop){call_predicate, call_body, &iteration});
    op->outputs = all_arguments(op->b, &iteration, last);
    return NULL;
}

static Value *lower_to_bool(Op *op) {
    return build_truth(op->b, op_input_edge(op, 0));
}

// Stands in one branch for a result that only the other has.
static Value *lower_fake_parameter(Op *op) {
    op_output_edge(op, (Edge){EDGE_NONE});
    return NULL;
}

// The importer gives TensorFlow 1's control flow its structure, so these only hand on their input.
// The Ref forms leave a reference unread.
static Value *lower_forward(Op *op) {
    bool keeps_reference = op->spec->variant;
    for (int i = 0; i < op_output_count(op); i++)
        op_output_edge(op, keeps_reference ? op->inputs.at[0] : op_input_edge(op, 0));
    return NULL;
}

#define CALL "args*Tin", "output*Tout", "f", lower_call
#define CASE "branch_index input*Tin", "output*Tout", "branches", lower_case
#define IF "cond input*Tin", "output*Tout", "then_branch else_branch", lower_if
#define WHILE "input*T", "output*T", "cond body", lower_while

const OpSpec control_ops[] = {
    {"Case", CASE, OP_UPDATES},
    {"ControlTrigger", "", "", "", lower_forward},
    {"Enter", "data", "output", "", lower_forward},
    {"Exit", "data", "output", "", lower_forward},
    {"FakeParam", "", "output", "", lower_fake_parameter},
    {"If", IF, OP_UPDATES},
    {"LoopCond", "input", "output", "", lower_forward},
    {"Merge", "inputs*N", "output value_index", "", lower_forward},
    {"NextIteration", "data", "output", "", lower_forward},
    {"PartitionedCall", CALL},
    {"RefEnter", "data", "output", "", lower_forward, .variant = true},
    {"RefExit", "data", "output", "", lower_forward, .variant = true},
    {"RefMerge", "inputs*N", "output value_index", "", lower_forward, .variant = true},
    {"RefNextIteration", "data", "output", "", lower_forward, .variant = true},
    {"RefSwitch", "data pred", "output_false output_true", "", lower_forward, .variant = true},
    {"StatefulPartitionedCall", CALL, OP_UPDATES},
    {"StatelessCase", CASE},
    {"StatelessIf", IF},
    {"StatelessWhile", WHILE},
    {"Switch", "data pred", "output_false output_true", "", lower_forward},
    {"ToBool", "input", "output", "", lower_to_bool},
    {"While", WHILE, OP_UPDATES},
    {NULL},
};
