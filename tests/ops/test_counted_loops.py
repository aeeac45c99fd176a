"""Loops with a known number of trips, whose lists and products the compiler rearranges."""

import numpy as np
import pytest
import tensorflow as tf

from ops.harness import agreement, case, reals, refusals
from support.graphs import trace

TIME, BATCH, WIDTH, CELLS = 7, 5, 3, 18


def recurrence(x, w, u, mask, order, sequences):
    """A gated cell over the rows of x that `order` gives, and all of its gradients."""
    first, step, trips = order

    def body(t, h, outputs):
        z = tf.nn.bias_add((x[t] if sequences is None else rows.read(t)) * mask @ w + h @ u, u[0])
        h = tf.tanh(z[:, :CELLS]) * tf.sigmoid(z[:, CELLS:]) + h / 2
        return t + step, h, outputs.write(t, h)

    with tf.GradientTape() as tape:
        tape.watch([x, w, u])
        rows = tf.TensorArray(x.dtype, TIME, element_shape=x.shape[1:]).unstack(x)
        rows.mark_used()
        outputs = tf.TensorArray(x.dtype, TIME, element_shape=[BATCH, CELLS])
        state = first, tf.zeros([BATCH, CELLS], x.dtype), outputs
        t, h, outputs = tf.while_loop(lambda *_: True, body, state, maximum_iterations=trips)
        y = outputs.stack() if sequences else h
        loss = tf.reduce_sum(tf.sin(y))
    return t, y, *tape.gradient(loss, [x, w, u])


def weights(dtype=np.float32):
    shapes = (TIME, BATCH, WIDTH), (WIDTH, 2 * CELLS), (CELLS, 2 * CELLS), (BATCH, WIDTH)
    return [reals(*shape, dtype=dtype) / 4 for shape in shapes]


ORDERS = (0, 1, TIME), (TIME - 1, -1, TIME), (2, 1, 3), (5, -2, 3), (3, 0, 4)

test_recurrences = agreement(
    *(
        case(recurrence, *weights(), order, sequences)
        for order in ORDERS
        for sequences in (True, False, None)
    ),
    case(recurrence, *weights(np.float64), ORDERS[0], True),
)


def collected(x, w, first, step, row):
    """Sets four rows of a list that has other contents."""
    rows = tf.TensorArray(x.dtype, TIME, clear_after_read=False).unstack(x)

    def body(t, done):
        return t + 1, done.write(first + step * t, row(rows, done, t, w))

    return tf.while_loop(lambda t, _: t < 4, body, (0, rows))[1].stack()


def totals(x, w):
    def body(t, twice, seen, read):
        product = tf.matmul(x[t], x[t + 1], transpose_a=True)
        twice = tf.matmul(tf.sin(x[t]), x[t], transpose_a=True) + twice + w
        return t + 1, twice + tf.matmul(x[t], x[t], transpose_a=True), seen + product, read + seen

    return tf.while_loop(lambda t, *_: t < TIME - 1, body, (0, w, w, w))


def wrapping(x):
    """The narrow counter wraps before the loop ends."""
    state = 0, tf.constant(100, tf.int8), x
    step = tf.constant(9, tf.int8)
    return tf.while_loop(
        lambda t, i, _: (t < 20) & (i < 127),
        lambda t, i, x: (t + 1, i + step, x + tf.cast(i, x.dtype)),
        state,
    )


ROWS = (
    lambda rows, done, t, w: rows.read(t) @ w,
    lambda rows, done, t, w: rows.read(6 - t),
    lambda rows, done, t, w: done.read(t) + 1,
    lambda rows, done, t, w: rows.read(0) * 2,
)

test_lists_and_counters = agreement(
    *(
        case(collected, reals(TIME, 2, 3), reals(3, 3), first, step, row)
        for first, step in ((0, 1), (1, 1), (5, -1), (0, 2))
        for row in ROWS
    ),
    case(totals, reals(TIME, 2, 3), reals(3, 3)),
    case(wrapping, reals(3)),
)


def wide(x, u):
    """Its weights are large enough to be packed, and do not fill their last strip."""
    with tf.GradientTape() as tape:
        tape.watch([x, u])
        y = tf.scan(lambda h, row: tf.tanh(h @ u + row), x, x[0], reverse=True)
    return y, *tape.gradient(y, [x, u])


test_packed_weights = agreement(
    case(wide, reals(4, 13, 200) / 4, reals(200, 200) / 40),
    case(wide, reals(3, 1, 130, dtype=float), reals(130, 130, dtype=float) / 40),
)

test_refusals = refusals(
    ("index 7 is", case(collected, reals(TIME, 2, 3), reals(3, 3), 4, 1, ROWS[0])),
    ("index -1 is", case(collected, reals(TIME, 2, 3), reals(3, 3), 2, -1, ROWS[0])),
)


def test_weights_are_not_saved_for_each_trip(shoal):
    trips, cells = 100, 128

    def gradient(x, u):
        with tf.GradientTape() as tape:
            tape.watch(u)
            h = tf.scan(lambda h, row: tf.tanh(h @ tf.sin(u) + row), x)
        return tape.gradient(h, u)

    x, u = reals(trips, 2, cells), reals(cells, cells)
    traced = trace(gradient, x, u)
    plan = shoal.plan(traced.graph, traced.feeds, traced.fetches)
    assert plan["peak_bytes_per_worker"] < trips * u.nbytes / 4


@pytest.mark.parametrize(("flags", "copies"), [([], 2), (["--reproducible"], 1)])
def test_weights_are_packed_at_most_once(shoal, flags, copies):
    def layers(x, u):
        return tf.scan(lambda h, row: tf.tanh(tf.tanh(h @ u + row) @ u) @ u, x)

    x, u = reals(3, 2, 1024), reals(1024, 1024)
    traced = trace(layers, x, u)
    plan = shoal.plan(traced.graph, traced.feeds, traced.fetches, *flags)
    assert plan["peak_bytes_per_worker"] < (copies + 0.5) * u.nbytes
