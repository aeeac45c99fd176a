"""Sizes and errors that depend on the data, and so differ from one worker to the next."""

import numpy as np
import pytest
import tensorflow as tf

from support import trace

MASKS = {
    "scattered": np.random.default_rng(0).random(101) < 0.3,
    "on the last worker only": np.arange(101) > 95,
    "all": np.ones(101, bool),
    "none": np.zeros(101, bool),
}


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
def test_a_run_time_size(shoal, cluster, mask):
    def select(x, mask):
        kept = tf.boolean_mask(x, mask)
        return tf.where(mask), 2 * kept, tf.shape(kept), tf.reduce_sum(kept, axis=0)

    x = np.arange(303, dtype=np.float32).reshape(101, 3)
    places, doubled, shape, total = shoal.call(select, x, mask, on=cluster)
    np.testing.assert_array_equal(places, np.argwhere(mask), strict=True)
    np.testing.assert_array_equal(doubled, 2 * x[mask], strict=True)
    assert tuple(shape) == x[mask].shape
    np.testing.assert_array_equal(total, x[mask].sum(axis=0), strict=True)


def test_a_run_time_size_that_follows_another(shoal, cluster):
    def trimmed_mean(x):
        positive = tf.boolean_mask(x, x > 0)
        return tf.reduce_mean(tf.boolean_mask(positive, positive < tf.reduce_mean(positive)))

    x = np.random.default_rng(1).normal(size=1001)
    positive = x[x > 0]
    expected = positive[positive < positive.mean()].mean()
    assert shoal.call(trimmed_mean, x, on=cluster) == pytest.approx(expected, rel=1e-12)


def look_up(table, indices):
    return tf.reduce_sum(tf.gather(table, indices, name="culprit"))


def add_up(table, indices):
    return tf.math.unsorted_segment_sum(tf.cast(indices, table.dtype), indices, 10, name="culprit")


def look_up_for_ever(table, indices):
    """Only the error ends this loop, and only from its fourth iteration on."""

    def body(count, total):
        return count + 1, total + look_up(table, tf.minimum(indices, count + 7))

    return tf.while_loop(lambda count, total: total >= 0, body, (0, 0.0))[1]


@pytest.mark.parametrize("function", [look_up, add_up, look_up_for_ever])
def test_an_index_out_of_range_on_one_worker(shoal, cluster, function):
    indices = np.arange(300, dtype=np.int32) % 10
    indices[-1] = 10
    traced = trace(function, np.ones(10, np.float32), indices)
    fetch = f"{traced.fetches[0]}=result.npy"
    result = shoal.attempt(traced.graph, traced.feeds, [fetch], on=cluster, timeout=30)
    assert result.status == 1
    messages = [line for line in result.stderr.splitlines() if "culprit" in line]
    assert len(messages) == 1 and " 10 is not " in messages[0], result.stderr
    assert not list(shoal.folder.glob("*result*"))
