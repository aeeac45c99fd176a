"""Fused recurrent cells."""

import numpy as np
import tensorflow as tf

from ops.harness import agreement, case, reals, refusals

ops = tf.raw_ops
BATCH, WIDTH, CELLS, TIME = 4, 3, 5, 6


def lstm_inputs(*time):
    states = {name: reals(BATCH, CELLS) for name in ("cs_prev", "h_prev")}
    peepholes = {name: reals(CELLS) for name in ("wci", "wcf", "wco")}
    weights = {"w": reals(WIDTH + CELLS, 4 * CELLS) / 2, "b": reals(4 * CELLS)}
    gradients = {name: reals(*time, BATCH, CELLS) for name in ("cs_grad", "h_grad")}
    return {"x": reals(*time, BATCH, WIDTH), **states, **peepholes, **weights, **gradients}


def cell(settings, cs_grad, h_grad, **inputs):
    results = ops.LSTMBlockCell(**inputs, **settings)._asdict()
    h = results.pop("h")
    gradients = ops.LSTMBlockCellGrad(**inputs, **results, cs_grad=cs_grad, h_grad=h_grad)
    return *results.values(), h, *gradients


def sequence(version, settings, cs_grad, h_grad, **inputs):
    """TensorFlow sets only the states and outputs beyond the length."""
    results = getattr(ops, f"BlockLSTM{version}")(**inputs, **settings)
    backward = getattr(ops, f"BlockLSTMGrad{version}")
    gradients = backward(**inputs, **results._asdict(), cs_grad=cs_grad, h_grad=h_grad)
    return results.cs, results.h, *(x[: inputs["seq_len_max"]] for x in results), *gradients


def gru(d_h, **inputs):
    r, u, c, h = ops.GRUBlockCell(**inputs)
    return r, u, c, h, *ops.GRUBlockCellGrad(**inputs, r=r, u=u, c=c, d_h=d_h)


GRU_INPUTS = {
    "x": reals(BATCH, WIDTH),
    "h_prev": reals(BATCH, CELLS),
    "w_ru": reals(WIDTH + CELLS, 2 * CELLS) / 2,
    "w_c": reals(WIDTH + CELLS, CELLS) / 2,
    "b_ru": reals(2 * CELLS),
    "b_c": reals(CELLS),
    "d_h": reals(BATCH, CELLS),
}

test_cells = agreement(
    case(gru, **GRU_INPUTS),
    case(cell, {}, use_peephole=False, **lstm_inputs()),
    case(cell, {"forget_bias": 0.3, "cell_clip": 0.5}, use_peephole=True, **lstm_inputs()),
    *(
        case(
            sequence, version, settings, seq_len_max=length, use_peephole=peep, **lstm_inputs(TIME)
        )
        for version, settings, length, peep in [
            ("", {}, TIME, False),
            ("", {"cell_clip": -1}, np.int64(4), True),
            ("V2", {}, TIME, True),
        ]
    ),
)

test_refusals = refusals(
    ("'w_c' must have the shape [8,5]", case(gru, **GRU_INPUTS | {"w_c": reals(8, 4)})),
    (
        "index 7 is not in [0, 7)",
        case(sequence, "", {}, seq_len_max=np.int64(7), use_peephole=False, **lstm_inputs(TIME)),
    ),
)
