// The gradients of a tape are one step, whose operands are the taped tensors that its rules read.
#include "master/eager/tape.h"

#include "common/ir/marks.h"
#include "common/ir/rewrite.h"
#include "master/eager/context.h"
#include "master/gradient/gradient.h"

struct EagerTape {
    EagerContext *context;
    Trace *trace;
    int64_t began; // the serial of the last value before it
};

EagerTape *eager_tape_begin(EagerContext *context) {
    const Trace *recording = context_recording(context);
    if (context->traces->len == 0)
        pending_end_round(context->pending);
    EagerTape *tape = g_new(EagerTape, 1);
    *tape = (EagerTape){context,
                        trace_open(context->traces, recording ? recording->scope : NULL, false),
                        context->ledger.serials};
    return tape;
}

void eager_tape_stop(EagerTape *tape) {
    trace_close(tape->trace);
}

bool eager_tape_missed(const EagerTape *tape, const EagerValue *value) {
    return value->kind == EAGER_TENSOR && value->serial <= tape->began;
}

void eager_tape_free(EagerTape *tape) {
    if (tape)
        trace_free(tape->trace);
    g_free(tape);
}

// Tensors, held.
typedef struct {
    Trace *trace;
    GPtrArray *targets;
    GPtrArray *seeds;
    GPtrArray *sources;
} Question;

static bool check_floats(const GPtrArray *tensors, const char *role, Error *error) {
    for (guint i = 0; i < tensors->len; i++) {
        Type type = ((const EagerValue *)tensors->pdata[i])->type;
        if (dtype_is(type.dtype, KIND_COMPLEX))
            return FAIL(error, ERROR_UNSUPPORTED,
                        "%s %u is %s, and Shoal lacks gradients of complex values", role, i,
                        type_text(type).text);
        if (!dtype_is(type.dtype, KIND_FLOAT))
            return FAIL(error, ERROR_INVALID, "%s %u is %s, but only floats have gradients", role,
                        i, type_text(type).text);
    }
    return true;
}

static bool check_seeds(const Question *q, Error *error) {
    if (q->seeds->len > 0 && q->seeds->len != q->targets->len)
        return FAIL(error, ERROR_INVALID, "there are %u seeds for %u targets", q->seeds->len,
                    q->targets->len);
    for (guint i = 0; i < q->seeds->len; i++) {
        const EagerValue *seed = q->seeds->pdata[i], *target = q->targets->pdata[i];
        if (!type_equal(seed->type, target->type))
            return FAIL(error, ERROR_INVALID, "seed %u is %s, but its target is %s", i,
                        type_text(seed->type).text, type_text(target->type).text);
    }
    return true;
}

static bool gather_sources(EagerContext *context, Question *q, EagerValues sources, Error *error) {
    for (int i = 0; i < sources.count; i++) {
        const StandIn *met = trace_find_stand_in(q->trace, sources.at[i]);
        EagerValue *source = met ? met->first : context_tensor(context, sources.at[i], error);
        if (!source)
            return FAIL_IN(error, "source %d", i);
        g_ptr_array_add(q->sources, eager_hold(source));
    }
    return true;
}

static void describe_tensors(GByteArray *text, Trace *trace, const GPtrArray *tensors) {
    describe_number(text, tensors->len);
    for (guint i = 0; i < tensors->len; i++) {
        EagerValue *tensor = tensors->pdata[i];
        describe_number(text, trace_number(trace, tensor));
        describe_type(text, tensor->type);
    }
}

// Afterwards the trace has met all the targets and the sources.
static Key question_key(const Question *q) {
    g_autoptr(GByteArray) text = g_byte_array_sized_new(1024);
    describe_tensors(text, q->trace, q->targets);
    describe_tensors(text, q->trace, q->sources);
    describe_number(text, q->seeds->len);
    trace_describe(q->trace, text);
    return key_of(text);
}

// Takes gradients from a taped tensor back into the step that made it, while the rules read the
// tensor itself. So that step is not repeated, and gradients of gradients meet every source.
static const Primitive taped_link = ELEMENTWISE_MARK(unchanged_gradient);

// Drops the links, and the checks that the taped steps make themselves.
static bool drop_taped(Builder *b G_GNUC_UNUSED, Node *node, void *context G_GNUC_UNUSED) {
    return node->primitive == &prim_keep ||
           (node->primitive == &taped_link && replace_with(node, node->operands.at[0]));
}

// A gradient multiplies what lies beyond a size by zero, so that must be computed.
static bool drop_limit(Builder *b G_GNUC_UNUSED, Node *node, void *context G_GNUC_UNUSED) {
    return node->primitive == &prim_limit && replace_with(node, node->operands.at[0]);
}

// Its leaves are the trace's tensors, and then the seeds.
static Recipe *derive(const Question *q, Error *error) {
    Trace *trace = q->trace;
    int count = (int)trace->tensors->len;
    Program *program;
    g_autoptr(Recipe) recipe = recipe_create("gradients", &program);
    g_autoptr(Program) taped = program_create();
    Arena *scratch = taped->arena;
    Builder forward = builder_for(taped, taped->main, error);
    Builder b = builder_for(program, program->main, error);
    Value **values = ARENA_ARRAY(scratch, Value *, count);
    bool *is_needed = ARENA_ARRAY(scratch, bool, count);
    for (int i = 0; i < count; i++) {
        Type type = ((const EagerValue *)trace->tensors->pdata[i])->type;
        values[i] = recipe_take(taped, type);
        recipe_take(program, type);
    }
    for (guint i = 0; i < q->targets->len; i++)
        is_needed[trace_number(trace, q->targets->pdata[i])] = true;
    trace_replay(trace, &forward, (Replay){values, is_needed, recipe->arena, &taped_link});
    if (forward.failed || !rewrite_region(taped, taped->main, drop_limit, NULL, error))
        return NULL;
    Gradients given = {0}, wanted = {0};
    for (guint i = 0; i < q->targets->len; i++) {
        Value *target = values[trace_number(trace, q->targets->pdata[i])];
        Value *seed = q->seeds->len > 0 ? recipe_take(program, target->type)
                                        : build_full(&b, target->type, 1);
        LIST_PUSH(scratch, &given, ((Gradient){target, seed}));
    }
    for (guint i = 0; i < q->sources->len; i++)
        LIST_PUSH(scratch, &wanted, (Gradient){values[trace_number(trace, q->sources->pdata[i])]});
    build_gradients(&b, taped->main, (Values){program->main->parameters.at, count}, given, wanted);
    for (int i = 0; i < wanted.count; i++)
        recipe_give(program, gradient_or_zeros(&b, wanted.at[i]));
    if (b.failed || !rewrite_region(program, program->main, drop_taped, NULL, error))
        return NULL;
    recipe->body = fragment_from(program, false);
    return g_steal_pointer(&recipe);
}

static bool answer(EagerContext *context, const Question *q, GPtrArray *results, Error *error) {
    Key key = question_key(q);
    Recipe *recipe = recent_find(context->gradients, key);
    if (!recipe) {
        context->ledger.counts->imports++;
        recipe = derive(q, error);
        if (!recipe)
            return false;
        recent_put(context->gradients, key, recipe);
    }
    g_autoptr(GPtrArray) leaves = g_ptr_array_new();
    g_ptr_array_extend(leaves, q->trace->tensors, NULL, NULL);
    g_ptr_array_extend(leaves, q->seeds, NULL, NULL);
    if (!context_check(context, leaves, error))
        return false;
    context_compute(context, recipe, leaves, results);
    return true;
}

bool eager_gradients(EagerTape *tape, EagerValues targets, EagerValues seeds, EagerValues sources,
                     GPtrArray *results, Error *error) {
    EagerContext *context = tape->context;
    const Trace *recording = context_recording(context);
    if (tape->trace->scope != (recording ? recording->scope : NULL))
        return FAIL(error, ERROR_PRECONDITION,
                    "a tape gives gradients only in the recording that it began in, or else "
                    "outside all");
    g_autoptr(GPtrArray) target_tensors = eager_values_create();
    g_autoptr(GPtrArray) seed_tensors = eager_values_create();
    g_autoptr(GPtrArray) source_tensors = eager_values_create();
    Question q = {tape->trace, target_tensors, seed_tensors, source_tensors};
    return context_tensors(context, targets, q.targets, error) &&
           context_tensors(context, seeds, q.seeds, error) &&
           gather_sources(context, &q, sources, error) &&
           check_floats(q.targets, "target", error) && check_floats(q.sources, "source", error) &&
           check_seeds(&q, error) && context_check(context, q.targets, error) &&
           context_check(context, q.sources, error) && answer(context, &q, results, error);
}
