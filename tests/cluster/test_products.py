"""Each way in which a product goes through panels, with ranges that start anywhere. Floats hold
small integers, so that sums are exact in any order."""

import numpy as np
import pytest
import tensorflow as tf

from support import Cluster

# Rows, depth, columns, and which factors are stored transposed.
SHAPES = [
    (53, 2301, 131, False, False),  # pieces, the last one short
    (53, 2301, 131, False, True),  # the same, turned as they are packed
    (211, 1409, 171, True, False),  # the left factor is stored turned
    (29, 2048, 64, True, True),  # whole pieces
    (13, 1100, 1001, False, False),  # few rows stream the factor
    (7, 301, 203, False, True),  # and have vectors along the depth
    (27, 40_001, 19, False, False),  # threads and workers divide the depth
]


def layer(transpose_a, transpose_b):
    def apply(x, w, bias, old):
        product = tf.matmul(x, w, transpose_a, transpose_b)
        return tf.nn.relu(product + bias) * 2 - old, product * old

    return apply


@pytest.mark.parametrize(
    ("dtype", "workers", "threads"), [(np.float32, 1, 1), (np.float32, 3, 2), (np.float64, 1, 3)]
)
def test_products_with_epilogues(shoal, dtype, workers, threads):
    random = np.random.default_rng(0)
    arguments, expected = [], []
    for rows, depth, columns, transpose_a, transpose_b in SHAPES:
        x, w, bias, old = (
            random.integers(-3, 4, shape).astype(dtype)
            for shape in [(rows, depth), (depth, columns), columns, (rows, columns)]
        )
        expected += [np.maximum(x @ w + bias, 0) * 2 - old, (x @ w) * old]
        arguments += [x.T.copy() if transpose_a else x, w.T.copy() if transpose_b else w, bias, old]

    def layers(*tensors):
        return [
            result
            for i, (*_, transpose_a, transpose_b) in enumerate(SHAPES)
            for result in layer(transpose_a, transpose_b)(*tensors[4 * i : 4 * i + 4])
        ]

    results = shoal.call(layers, *arguments, on=Cluster(workers), flags=["--threads", threads])
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)
