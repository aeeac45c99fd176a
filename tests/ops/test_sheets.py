"""Batches of matrices that are each too large for a cache, which stages take in sheets."""

import numpy as np
import pytest
import tensorflow as tf

from ops.harness import agreement, case, integers, reals, with_gradients
from support.graphs import trace


def attention(q, k, v):
    """Causal, on [batch, time, heads, depth], with the ops of Keras's layer."""
    allowed = tf.linalg.band_part(tf.ones([q.shape[1], k.shape[1]], tf.bool), -1, 0)
    scores = tf.where(allowed, tf.einsum("bqhd,bkhd->bhqk", q, k) / 4, -1e9)
    return tf.einsum("bhqk,bkhd->bqhd", tf.nn.softmax(scores), v)


def nearest(a, b):
    """The minima along the blocks are accumulated, and those across them are not."""
    distances = tf.reduce_sum(b * b, -1)[:, tf.newaxis] - 2 * tf.matmul(a, b, transpose_b=True)
    return tf.reduce_min(distances, 1), tf.reduce_min(distances, 2), tf.math.top_k(distances, 3)


def sequences(batch, length, heads):
    return [reals(batch, length, heads, 16) for _ in range(3)]


def points(batch, count):
    return integers(batch, count, 5, high=50).astype(np.float32)


test_results = agreement(
    case(attention, *sequences(2, 1031, 3)),
    case(with_gradients(attention), *sequences(1, 1103, 5)).within(1e-4),
    case(nearest, points(3, 1501), points(3, 1409)),
)


@pytest.mark.parametrize("workers", [1, 2])
def test_attention_never_holds_a_whole_heads_scores(shoal, workers):
    length = 4096
    traced = trace(attention, *sequences(2, length, 3))
    plan = shoal.plan(traced.graph, traced.feeds, traced.fetches, "-n", str(workers), "--threads=2")
    assert any(stage["sheets"] == 2 * 3 for stage in plan["stages"])
    assert plan["peak_bytes_per_worker"] < 4 * length**2
