"""With --reproducible, no bit of a result depends on the workers, the threads or the transport."""

import numpy as np
import pytest
import tensorflow as tf

from support import Cluster, trace


def sums(x, weights):
    return {
        "total": tf.reduce_sum(x),
        "column means": tf.reduce_mean(x, axis=0),
        "gram": tf.matmul(x, x, transpose_a=True),
        "softmax": tf.nn.softmax(x @ weights),
        "segments": tf.math.unsorted_segment_sum(x, tf.range(x.shape[0]) % 7, 7),
    }


def power_iteration(x, weights):
    def body(count, vector):
        vector = tf.matmul(x, x @ vector, transpose_a=True)
        return count + 1, vector * tf.math.rsqrt(tf.reduce_sum(vector * vector))

    return tf.while_loop(lambda count, _: count < 5, body, (0, weights[:, :1]))[1]


@pytest.mark.parametrize("function", [sums, power_iteration])
@pytest.mark.parametrize(("rows", "split"), [(101, True), (100_003, False)])
def test_the_same_bits(shoal, function, rows, split):
    random = np.random.default_rng(0)
    x, weights = (random.normal(0.5, size=shape).astype("f") for shape in [(rows, 37), (37, 19)])
    traced = trace(function, x, weights)
    graph = shoal.save_model(traced.graph)
    feeds = {name: shoal.save_array(array) for name, array in traced.feeds.items()}

    def run(workers, threads, tcp=False):
        flags = ["--reproducible", "--threads", threads]
        return shoal.run(graph, feeds, traced.fetches, *flags, on=Cluster(workers, split, tcp=tcp))

    first = run(1, 1)
    exact = function(tf.constant(x, tf.float64), tf.constant(weights, tf.float64))
    for result, expected in zip(first, tf.nest.flatten(exact), strict=True):
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5 * np.abs(expected).max())

    for setting in [(1, 2), (2, 1), (2, 2), (3, 1), (3, 2), (3, 1, True)]:
        for name, result, expected in zip(traced.fetches, run(*setting), first, strict=True):
            assert result.tobytes() == expected.tobytes(), f"{name} differs with {setting}"
