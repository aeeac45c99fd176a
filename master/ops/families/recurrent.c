// Fused recurrent cells, and their gradients.
#include "common/ir/loops.h"
#include "master/ops/maths.h"

// With 16-bit floats widened.
static Value *input_of_shape(Op *op, int input, Dims shape) {
    Value *x = op_input(op, input);
    op_require(op, dims_equal(shape_of(x), shape), "%s must have the shape %s, not %s",
               op_input_name(op, input), dims_text(shape).text, dims_text(shape_of(x)).text);
    op_require_kind(op, input, KIND_FLOAT);
    return build_widened(op->b, x);
}

static Value *output_all(Op *op, Values results) {
    for (int i = 0; i < results.count; i++)
        op_output(op, build_convert(op->b, results.at[i], dtype_of(op_input(op, -1))));
    return NULL;
}

static Value *logistic(Builder *b, Value *x) {
    return build_unary(b, &prim_sigmoid, x);
}

// The gradient before an activation, from the activation y and the gradient dy * factor after it.
static Value *before_logistic(Builder *b, Value *y, Value *dy, Value *factor) {
    Value *slope = build_multiply(b, y, build_from(b, 1, y));
    return build_multiply(b, slope, build_multiply(b, dy, factor));
}

static Value *before_tanh(Builder *b, Value *y, Value *dy, Value *factor) {
    return build_multiply(b, build_from(b, 1, build_square(b, y)), build_multiply(b, dy, factor));
}

static Value *plus_product(Builder *b, Value *sum, Value *x, Value *y) {
    return build_add(b, sum, build_multiply(b, x, y));
}

static Value *side_by_side(Builder *b, Value *x, Value *y) {
    return build_concatenate(b, VALUES(x, y), rank_of(x) - 1);
}

static Value *affine(Builder *b, Value *x, Value *weights, Value *bias) {
    return build_add(b, build_dot(b, x, weights, false, false), bias);
}

static Value *columns(Builder *b, Value *x, int64_t start, int64_t count) {
    return build_slice_axis(b, x, 1, start, start + count);
}

// ---- GRU ----

typedef struct {
    int64_t width; // of x
    int64_t cells;
    Value *x, *h, *gate_weights, *weights, *gate_bias, *bias;
} Gru;

static Gru read_gru(Op *op) {
    Value *x = op_input(op, 0);
    int64_t batch = extent_of(x, 0), width = extent_of(x, 1), cells = extent_of(op_input(op, 1), 1);
    Gru gru = {width, cells};
    gru.x = input_of_shape(op, 0, DIMS(batch, width));
    gru.h = input_of_shape(op, 1, DIMS(batch, cells));
    gru.gate_weights = input_of_shape(op, 2, DIMS(width + cells, 2 * cells));
    gru.weights = input_of_shape(op, 3, DIMS(width + cells, cells));
    gru.gate_bias = input_of_shape(op, 4, DIMS(2 * cells));
    gru.bias = input_of_shape(op, 5, DIMS(cells));
    return gru;
}

static Value *lower_gru(Op *op) {
    Builder *b = op->b;
    Gru g = read_gru(op);
    Value *gates = logistic(b, affine(b, side_by_side(b, g.x, g.h), g.gate_weights, g.gate_bias));
    Value *reset = columns(b, gates, 0, g.cells), *update = columns(b, gates, g.cells, g.cells);
    Value *seen = side_by_side(b, g.x, build_multiply(b, g.h, reset));
    Value *candidate = build_unary(b, &prim_tanh, affine(b, seen, g.weights, g.bias));
    Value *h = plus_product(b, candidate, update, build_subtract(b, g.h, candidate));
    return output_all(op, VALUES(reset, update, candidate, h));
}

static Value *lower_gru_gradient(Op *op) {
    Builder *b = op->b;
    Gru g = read_gru(op);
    Dims shape = shape_of(g.h);
    Value *reset = input_of_shape(op, 6, shape), *update = input_of_shape(op, 7, shape);
    Value *candidate = input_of_shape(op, 8, shape), *dh = input_of_shape(op, 9, shape);
    Value *d_candidate = before_tanh(b, candidate, dh, build_from(b, 1, update));
    Value *d_seen = build_dot(b, d_candidate, g.weights, false, true);
    Value *d_kept = columns(b, d_seen, g.width, g.cells);
    Value *d_gates =
        side_by_side(b, before_logistic(b, reset, d_kept, g.h),
                     before_logistic(b, update, dh, build_subtract(b, g.h, candidate)));
    Value *d_both = build_dot(b, d_gates, g.gate_weights, false, true);
    Value *dx = columns(b, build_add(b, d_both, d_seen), 0, g.width);
    Value *d_previous = plus_product(b, columns(b, d_both, g.width, g.cells), d_kept, reset);
    return output_all(op,
                      VALUES(dx, plus_product(b, d_previous, dh, update), d_candidate, d_gates));
}

// ---- One step of an LSTM ----

// The inputs that all its ops share, and a step's results, both in TensorFlow's order.
enum {
    X,
    OLD_STATE,
    OLD_OUTPUT,
    WEIGHTS,
    PEEP_INPUT,
    PEEP_FORGET,
    PEEP_OUTPUT,
    BIAS,
    LSTM_INPUTS
};
enum {
    INPUT_GATE,
    STATE,
    FORGET_GATE,
    OUTPUT_GATE,
    CANDIDATE,
    SQUASHED,
    OUTPUT,
    LSTM_RESULTS
};
enum {
    PEEPHOLES = 3
};

// An entry's variant.
enum {
    SEQUENCE = 1,     // the first input is a length, and x has a first axis for time
    FORGET_FIRST = 2, // the gates' columns are input, forget, candidate, output
};

static bool read_lstm(Op *op, Value **in) {
    int first = op->spec->variant & SEQUENCE;
    op_require_rank(op, first + X, 2 + first, 2 + first);
    Value *x = op_input(op, first + X);
    int64_t cells = extent_of(op_input(op, first + OLD_STATE), 1);
    Dims state = DIMS(extent_of(x, -2), cells);
    Dims shapes[] = {
        shape_of(x), state,       state,       DIMS(extent_of(x, -1) + cells, 4 * cells),
        DIMS(cells), DIMS(cells), DIMS(cells), DIMS(4 * cells)};
    for (int i = 0; i < LSTM_INPUTS; i++)
        in[i] = input_of_shape(op, first + i, shapes[i]);
    return !op->b->failed;
}

static Value *peeping(Op *op, Value *sum, Value *x, Value *peephole) {
    return op_flag(op, "use_peephole") ? plus_product(op->b, sum, x, peephole) : sum;
}

// From the gates' sums, [batch, 4 * cells].
static void lstm_step(Op *op, Value *sums, Value *old_state, Value *const *peepholes, Value **out) {
    Builder *b = op->b;
    int64_t cells = extent_of(old_state, 1);
    int forget = op->spec->variant & FORGET_FIRST ? 1 : 2;
    Value *part[4];
    for (int i = 0; i < 4; i++)
        part[i] = columns(b, sums, i * cells, cells);
    part[forget] = build_plus(b, part[forget], op_real(op, "forget_bias"));
    out[INPUT_GATE] = logistic(b, peeping(op, part[0], old_state, peepholes[0]));
    out[FORGET_GATE] = logistic(b, peeping(op, part[forget], old_state, peepholes[1]));
    out[CANDIDATE] = build_unary(b, &prim_tanh, part[3 - forget]);
    Value *kept = build_multiply(b, old_state, out[FORGET_GATE]);
    out[STATE] = plus_product(b, kept, out[CANDIDATE], out[INPUT_GATE]);
    double clip = op_real(op, "cell_clip");
    if (clip > 0)
        out[STATE] = build_between(b, out[STATE], -clip, clip);
    out[SQUASHED] = build_unary(b, &prim_tanh, out[STATE]);
    out[OUTPUT_GATE] = logistic(b, peeping(op, part[3], out[STATE], peepholes[2]));
    out[OUTPUT] = build_multiply(b, out[SQUASHED], out[OUTPUT_GATE]);
}

// Returns the gradient of the sums, and turns `d_state` into that of the old state.
static Value *lstm_step_back(Op *op, Value *const *out, Value *old_state, Value *const *peepholes,
                             Value **d_state, Value *d_output) {
    Builder *b = op->b;
    Value *d_gate = before_logistic(b, out[OUTPUT_GATE], d_output, out[SQUASHED]);
    Value *d = build_add(b, *d_state, before_tanh(b, out[SQUASHED], d_output, out[OUTPUT_GATE]));
    d = peeping(op, d, d_gate, peepholes[2]);
    Value *d_input = before_logistic(b, out[INPUT_GATE], d, out[CANDIDATE]);
    Value *d_forget = before_logistic(b, out[FORGET_GATE], d, old_state);
    Value *d_candidate = before_tanh(b, out[CANDIDATE], d, out[INPUT_GATE]);
    d = peeping(op, build_multiply(b, d, out[FORGET_GATE]), d_input, peepholes[0]);
    *d_state = peeping(op, d, d_forget, peepholes[1]);
    return build_concatenate(b,
                             op->spec->variant & FORGET_FIRST
                                 ? VALUES(d_input, d_forget, d_candidate, d_gate)
                                 : VALUES(d_input, d_candidate, d_forget, d_gate),
                             1);
}

static Value *output_peephole_gradients(Op *op, Value *d_sums, Value *old_state, Value *state) {
    Builder *b = op->b;
    int64_t cells = extent_of(state, 1);
    int parts[PEEPHOLES] = {0, op->spec->variant & FORGET_FIRST ? 1 : 2, 3};
    for (int i = 0; i < PEEPHOLES; i++) {
        Value *terms = peeping(op, build_full_like(b, state, 0), i < 2 ? old_state : state,
                               columns(b, d_sums, parts[i] * cells, cells));
        output_all(op, VALUES(build_sum(b, terms, DIMS(0))));
    }
    return NULL;
}

static Value *lower_lstm_cell(Op *op) {
    Value *in[LSTM_INPUTS], *out[LSTM_RESULTS];
    if (!read_lstm(op, in))
        return NULL;
    Value *sums = affine(op->b, side_by_side(op->b, in[X], in[OLD_OUTPUT]), in[WEIGHTS], in[BIAS]);
    lstm_step(op, sums, in[OLD_STATE], in + PEEP_INPUT, out);
    return output_all(op, (Values){out, LSTM_RESULTS});
}

static Value *lower_lstm_cell_gradient(Op *op) {
    Value *in[LSTM_INPUTS], *out[OUTPUT];
    if (!read_lstm(op, in))
        return NULL;
    Dims shape = shape_of(in[OLD_STATE]);
    for (int i = 0; i < OUTPUT; i++)
        out[i] = input_of_shape(op, LSTM_INPUTS + i, shape);
    Value *d_state = input_of_shape(op, -2, shape);
    Value *d_sums = lstm_step_back(op, out, in[OLD_STATE], in + PEEP_INPUT, &d_state,
                                   input_of_shape(op, -1, shape));
    output_all(op, VALUES(d_state, d_sums));
    return output_peephole_gradients(op, d_sums, in[OLD_STATE], out[STATE]);
}

// ---- An LSTM over a sequence. Beyond its length all is zero. ----

// What the loops hold. Forward they carry all up to the histories; back, all up to the sums.
enum {
    LOOP_TIME,
    LOOP_STATE, // or its gradient
    LOOP_OUTPUT,
    LOOP_SUMS, // [time, batch, 4 * cells]: x's part of them, or their gradient
    LOOP_HISTORIES,
    LOOP_LENGTH = LOOP_HISTORIES + LSTM_RESULTS,
    LOOP_WEIGHTS, // for the old output
    LOOP_PEEPHOLES,
    FORWARD_COUNT = LOOP_PEEPHOLES + PEEPHOLES,
    LOOP_OLD_STATES = FORWARD_COUNT,
    LOOP_D_STATES,
    LOOP_D_OUTPUTS,
    BACKWARD_COUNT,
};

static Value *now(Builder *b, Value *const *loop, int history) {
    return build_gather(b, loop[history], loop[LOOP_TIME], 0, 0);
}

static void record(Builder *b, Value **loop, int history, Value *x) {
    loop[history] = build_scatter(b, loop[history], x, VALUES(loop[LOOP_TIME]), COMBINE_NONE);
}

static Value *pass_forward(Builder *b, Value **loop, void *op) {
    Value *out[LSTM_RESULTS];
    Value *sums = affine(b, loop[LOOP_OUTPUT], loop[LOOP_WEIGHTS], now(b, loop, LOOP_SUMS));
    lstm_step(op, sums, loop[LOOP_STATE], loop + LOOP_PEEPHOLES, out);
    for (int i = 0; i < LSTM_RESULTS; i++)
        record(b, loop, LOOP_HISTORIES + i, out[i]);
    loop[LOOP_STATE] = out[STATE];
    loop[LOOP_OUTPUT] = out[OUTPUT];
    loop[LOOP_TIME] = build_plus(b, loop[LOOP_TIME], 1);
    return build_less(b, loop[LOOP_TIME], loop[LOOP_LENGTH]);
}

static Value *pass_back(Builder *b, Value **loop, void *op) {
    Value *out[OUTPUT];
    loop[LOOP_TIME] = build_plus(b, loop[LOOP_TIME], -1);
    for (int i = 0; i < OUTPUT; i++)
        out[i] = now(b, loop, LOOP_HISTORIES + i);
    loop[LOOP_STATE] = build_add(b, loop[LOOP_STATE], now(b, loop, LOOP_D_STATES));
    Value *d_output = build_add(b, loop[LOOP_OUTPUT], now(b, loop, LOOP_D_OUTPUTS));
    Value *d_sums = lstm_step_back(op, out, now(b, loop, LOOP_OLD_STATES), loop + LOOP_PEEPHOLES,
                                   &loop[LOOP_STATE], d_output);
    record(b, loop, LOOP_SUMS, d_sums);
    loop[LOOP_OUTPUT] = build_dot(b, d_sums, loop[LOOP_WEIGHTS], false, true);
    return build_above(b, loop[LOOP_TIME], 0);
}

// Fills what both loops only read.
static bool read_sequence(Op *op, Value **in, Value **loop) {
    Builder *b = op->b;
    if (!read_lstm(op, in) || !op_require_rank(op, 0, 0, 0))
        return false;
    Value *length = build_convert(b, op_input(op, 0), DTYPE_I64);
    loop[LOOP_LENGTH] = build_check_index(b, length, build_int64(b, extent_of(in[X], 0) + 1));
    loop[LOOP_WEIGHTS] =
        build_slice_axis(b, in[WEIGHTS], 0, extent_of(in[X], 2), extent_of(in[WEIGHTS], 0));
    for (int i = 0; i < PEEPHOLES; i++)
        loop[LOOP_PEEPHOLES + i] = in[PEEP_INPUT + i];
    return true;
}

static Type over_time(const Value *x, int64_t width) {
    return (Type){dtype_of(x), DIMS(extent_of(x, 0), extent_of(x, 1), width)};
}

// [time * batch, width]
static Value *all_steps(Builder *b, Value *x) {
    return build_reshape(b, x, DIMS(extent_of(x, 0) * extent_of(x, 1), extent_of(x, 2)));
}

static Value *input_weights(Builder *b, Value *const *in) {
    return build_slice_axis(b, in[WEIGHTS], 0, 0, extent_of(in[X], 2));
}

static Value *lower_lstm(Op *op) {
    Builder *b = op->b;
    Value *in[LSTM_INPUTS], *loop[FORWARD_COUNT];
    if (!read_sequence(op, in, loop))
        return NULL;
    int64_t cells = extent_of(in[OLD_STATE], 1);
    Value *sums = affine(b, all_steps(b, in[X]), input_weights(b, in), in[BIAS]);
    loop[LOOP_TIME] = build_int64(b, 0);
    loop[LOOP_STATE] = in[OLD_STATE];
    loop[LOOP_OUTPUT] = in[OLD_OUTPUT];
    loop[LOOP_SUMS] = build_reshape(b, sums, over_time(in[X], 4 * cells).shape);
    for (int i = 0; i < LSTM_RESULTS; i++)
        loop[LOOP_HISTORIES + i] = build_full(b, over_time(in[X], cells), 0);
    build_while(b, build_above(b, loop[LOOP_LENGTH], 0), pass_forward, op,
                (Values){loop, FORWARD_COUNT}, LOOP_LENGTH);
    return output_all(op, (Values){loop + LOOP_HISTORIES, LSTM_RESULTS});
}

// What each step started from.
static Value *delayed(Builder *b, Value *first, Value *history) {
    Value *all = build_concatenate(b, VALUES(build_insert_axis(b, first, 0), history), 0);
    return build_slice_axis(b, all, 0, 0, extent_of(history, 0));
}

// Zeros beyond the length, where the histories may hold anything.
static Value *within_length(Builder *b, Value *x, Value *length) {
    Value *time = build_iota(b, (Type){DTYPE_I64, shape_of(x)}, 0);
    return all_steps(b, build_select(b, build_less(b, time, length), x, build_like(b, x, 0)));
}

static Value *lower_lstm_gradient(Op *op) {
    Builder *b = op->b;
    Value *in[LSTM_INPUTS], *loop[BACKWARD_COUNT];
    if (!read_sequence(op, in, loop))
        return NULL;
    int64_t cells = extent_of(in[OLD_STATE], 1);
    Dims shape = over_time(in[X], cells).shape;
    Value **histories = loop + LOOP_HISTORIES, *length = loop[LOOP_LENGTH];
    for (int i = 0; i < LSTM_RESULTS; i++)
        histories[i] = input_of_shape(op, 1 + LSTM_INPUTS + i, shape);
    loop[LOOP_D_STATES] = input_of_shape(op, -2, shape);
    loop[LOOP_D_OUTPUTS] = input_of_shape(op, -1, shape);
    loop[LOOP_OLD_STATES] = delayed(b, in[OLD_STATE], histories[STATE]);
    loop[LOOP_TIME] = length;
    loop[LOOP_STATE] = loop[LOOP_OUTPUT] = build_full_like(b, in[OLD_STATE], 0);
    loop[LOOP_SUMS] = build_full(b, over_time(in[X], 4 * cells), 0);
    build_while(b, build_above(b, length, 0), pass_back, op, (Values){loop, BACKWARD_COUNT},
                LOOP_HISTORIES);

    Value *d_sums = all_steps(b, loop[LOOP_SUMS]);
    Value *dx = build_dot(b, d_sums, input_weights(b, in), false, true);
    Value *seen = side_by_side(b, in[X], delayed(b, in[OLD_OUTPUT], histories[OUTPUT]));
    Value *d_weights = build_dot(b, within_length(b, seen, length), d_sums, true, false);
    output_all(op, VALUES(build_reshape(b, dx, shape_of(in[X])), loop[LOOP_STATE],
                          loop[LOOP_OUTPUT], d_weights));
    output_peephole_gradients(op, d_sums, within_length(b, loop[LOOP_OLD_STATES], length),
                              within_length(b, histories[STATE], length));
    return output_all(op, VALUES(build_sum(b, d_sums, DIMS(0))));
}

#define GRU "x h_prev w_ru w_c b_ru b_c"
#define LSTM "x cs_prev h_prev w wci wcf wco b"
#define RESULTS "i cs f o ci co h"
#define SETTINGS "forget_bias=1 cell_clip=3 use_peephole=false"
#define SEQUENCE_GRADIENT                                                                          \
    "seq_len_max " LSTM " " RESULTS " cs_grad h_grad",                                             \
        "x_grad cs_prev_grad h_prev_grad w_grad wci_grad wcf_grad wco_grad b_grad",                \
        "use_peephole", lower_lstm_gradient

const OpSpec recurrent_ops[] = {
    {"BlockLSTM", "seq_len_max " LSTM, RESULTS, SETTINGS, lower_lstm, .variant = SEQUENCE},
    {"BlockLSTMGrad", SEQUENCE_GRADIENT, .variant = SEQUENCE},
    {"BlockLSTMGradV2", SEQUENCE_GRADIENT, .variant = SEQUENCE | FORGET_FIRST},
    {"BlockLSTMV2", "seq_len_max " LSTM, RESULTS, "forget_bias=0 cell_clip=0 use_peephole=false",
     lower_lstm, .variant = SEQUENCE | FORGET_FIRST},
    {"GRUBlockCell", GRU, "r u c h", "", lower_gru},
    {"GRUBlockCellGrad", GRU " r u c d_h", "d_x d_h_prev d_c_bar d_r_bar_u_bar", "",
     lower_gru_gradient},
    {"LSTMBlockCell", LSTM, RESULTS, SETTINGS, lower_lstm_cell},
    {"LSTMBlockCellGrad", LSTM " i cs f o ci co cs_grad h_grad",
     "cs_prev_grad dicfo wci_grad wcf_grad wco_grad", "use_peephole", lower_lstm_cell_gradient},
    {NULL},
};
