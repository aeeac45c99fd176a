"""Pooling, grey-scale dilation and patches."""

import numpy as np
import tensorflow as tf

from ops.harness import FLOATS, agreement, case, integers, reals, refusals, with_gradients

ops = tf.raw_ops
max_pool, average_pool = with_gradients(tf.nn.max_pool), with_gradients(tf.nn.avg_pool)
WINDOWS = [
    (2, 2, "VALID"),
    (3, 2, "SAME"),
    (3, 1, "SAME"),
    (2, 3, "SAME"),
    ([5, 2], [2, 1], "VALID"),
]
HALVING = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}


def ties(*shape):
    return integers(*shape, dtype=np.float32, high=3)


def channels_first(pool, x):
    """Not all of TensorFlow's CPU kernels take this format, so the other gives the answer."""
    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant(x))
        y = pool(x, 3, 2, "SAME")
        squares = y * y

    def both(x):
        y = pool(x, 3, 2, "SAME", "NCHW")
        return y, *tf.gradients(y * y, x)

    x, y, dx = (np.moveaxis(array, 3, 1).copy() for array in (x, y, tape.gradient(squares, x)))
    return case(both, x).gives(y, dx)


def second_gradient(pool):
    def function(x, dy):
        return tf.gradients(tf.gradients(pool(x), x, dy), dy, x)

    return function


def with_argmax_gradients(x, dy, **flags):
    y, argmax = ops.MaxPoolWithArgmax(input=x, **HALVING, **flags)
    return y, argmax, ops.MaxPoolGradWithArgmax(input=x, grad=dy, argmax=argmax, **HALVING, **flags)


test_pools = agreement(
    *(case(pool, reals(3, 9, 8, 5), *w) for pool in (max_pool, average_pool) for w in WINDOWS),
    *(case(max_pool, reals(1, 4, 4, 2, dtype=t), 2, 2, "SAME") for t in FLOATS),
    *(case(average_pool, reals(1, 4, 4, 2, dtype=t), 3, 2, "SAME") for t in FLOATS),
    *(channels_first(pool, reals(2, 5, 6, 3)) for pool in (tf.nn.max_pool, tf.nn.avg_pool)),
    *(case(pool, reals(0, 4, 4, 2), 2, 2, "SAME") for pool in (max_pool, average_pool)),
    *(
        case(pool, reals(2, 5, 4, 6, 3), *window)
        for pool in (max_pool, average_pool)
        for window in [(2, 2, "VALID"), ([3, 2, 3], [2, 1, 2], "SAME")]
    ),
    *(case(pool, reals(2, 4, 5, 3), 3, 10**6, "SAME") for pool in (max_pool, average_pool)),
    case(max_pool, ties(2, 7, 7, 3), 3, 2, "SAME"),
    case(max_pool, reals(2, 6, 7, 3), 3, 2, [[0, 0], [2, 1], [0, 2], [0, 0]]),
    case(tf.nn.max_pool, integers(2, 5, 5, 3, dtype=np.int8, low=-9, high=0), 2, 2, "SAME"),
    case(tf.nn.max_pool, reals(2, 3, 3, 6, dtype=float), [1, 1, 1, 3], [1, 1, 1, 3], "VALID"),
    case(with_gradients(ops.MaxPoolV2), input=reals(2, 5, 6, 3), **HALVING),
)


@with_gradients
def activate_and_pool(x, activation, *window):
    return tf.nn.max_pool(activation(x), *window)


@with_gradients
def pool_and_skip(x):
    y = tf.nn.relu(x)
    return tf.nn.max_pool(y, 3, 1, "SAME") + y


test_pooled_activations = agreement(
    *(
        case(activate_and_pool, reals(3, 9, 8, 5, low=-20, high=8), activation, *window)
        for activation in (tf.nn.relu, tf.nn.relu6)
        for window in WINDOWS
    ),
    case(activate_and_pool, 6 * ties(2, 7, 7, 3) - 6, tf.nn.relu6, 3, 2, "SAME"),
    case(activate_and_pool, reals(2, 6, 7, 3), tf.nn.relu, 3, 2, [[0, 0], [2, 1], [0, 2], [0, 0]]),
    case(pool_and_skip, reals(2, 6, 7, 3, low=-9)),
)

test_argmax = agreement(
    case(with_argmax_gradients, ties(3, 5, 6, 4), reals(3, 3, 3, 4)),
    case(with_argmax_gradients, reals(3, 5, 6, 4), reals(3, 3, 3, 4), include_batch_in_index=True),
    case(
        second_gradient(lambda x: ops.MaxPool(input=x, **HALVING)),
        ties(2, 5, 6, 4),
        reals(2, 3, 3, 4),
    ),
    case(
        second_gradient(lambda x: tf.nn.max_pool(x, 2, 2, "SAME")),
        reals(2, 3, 4, 4, 2),
        reals(2, 2, 2, 2, 2),
    ),
    case(
        ops.MaxPoolGradGradWithArgmax,
        input=reals(1, 2, 4, 1),
        grad=np.float32([10, 11, 12, 13, 14, 15, 16, 17]).reshape(1, 2, 4, 1),
        argmax=np.int64([5, 2]).reshape(1, 1, 2, 1),
        **HALVING,
    ).gives(np.float32([15, 12]).reshape(1, 1, 2, 1)),
)

SLIDES = [
    {"strides": [1, 1, 1, 1], "rates": [1, 2, 1, 1], "padding": "SAME"},
    {"strides": [1, 2, 3, 1], "rates": [1, 2, 3, 1], "padding": "VALID"},
    {"strides": [1, 2, 2, 1], "rates": [1, 1, 1, 1], "padding": "SAME"},
]
dilation = with_gradients(ops.Dilation2D)

test_dilation_and_patches = agreement(
    *(case(dilation, input=reals(2, 9, 8, 3), filter=reals(3, 2, 3), **s) for s in SLIDES),
    case(dilation, input=ties(2, 5, 5, 2), filter=ties(2, 2, 2), **SLIDES[0]),
    case(ops.Dilation2D, input=integers(1, 5, 5, 2), filter=-integers(3, 3, 2), **SLIDES[0]),
    *(
        case(ops.ExtractImagePatches, images=reals(2, 9, 8, 3), ksizes=[1, 3, 2, 1], **s)
        for s in SLIDES
    ),
    case(ops.ExtractImagePatches, images=integers(0, 4, 4, 1), ksizes=[1, 2, 2, 1], **SLIDES[0]),
    case(tf.extract_volume_patches, reals(2, 4, 5, 3, 2), [1, 2, 3, 2, 1], [1, 2, 1, 2, 1], "SAME"),
)

test_refusals = refusals(
    ("must have rank 4", case(ops.MaxPool, input=reals(4, 4), **HALVING)),
    (
        "divide the channels",
        case(tf.nn.max_pool2d, reals(1, 2, 2, 4), *[[1, 1, 1, 3]] * 2, "VALID"),
    ),
    (
        "'grad' must be float32[1,2,2,1]",
        case(ops.AvgPoolGrad, orig_input_shape=[1, 4, 4, 1], grad=reals(1, 3, 2, 1), **HALVING),
    ),
    (
        "index 8 is not in [0, 8)",
        case(
            ops.MaxPoolGradWithArgmax,
            input=reals(1, 2, 4, 1),
            grad=reals(1, 1, 2, 1),
            argmax=np.int64([0, 8]).reshape(1, 1, 2, 1),
            **HALVING,
        ),
    ),
    (
        "same channels",
        case(ops.Dilation2D, input=reals(1, 4, 4, 2), filter=reals(1, 1, 3), **SLIDES[0]),
    ),
)
