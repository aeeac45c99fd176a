"""Sizes that depend on data: what needs no probe for them, and the work that they save."""

import re

import numpy as np
import pytest
import tensorflow as tf

from ops.harness import Batch, agreement, case, integers, reals, refusals
from support import trace

ROWS = 150


def len_of(x):
    return tf.shape(x)[0]


def mask(count):
    return np.random.default_rng(count).permutation(ROWS) < count


def trained(loss):
    """The loss of the kept rows, and its gradients."""

    def step(x, w, bias, keep):
        y = loss(tf.boolean_mask(x, keep), w, bias, keep)
        gradients = tf.gradients(y, [x, w, bias], unconnected_gradients="zero")
        return y, *map(tf.convert_to_tensor, gradients)

    step.__name__ = loss.__name__
    return step


def cross_entropy(x, w, bias, keep):
    labels = tf.boolean_mask(tf.range(ROWS) % 5, keep)
    return tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, x @ w + bias))


def squared_error(x, w, bias, keep):
    targets = tf.boolean_mask(tf.linspace(0.0, 1.0, ROWS), keep)
    errors = tf.reduce_sum(tf.tanh(tf.nn.bias_add(x @ w, bias)), 1) - targets
    return tf.reduce_sum(errors * errors) / 8


def normalised(x, w, bias, _):
    centred = x - tf.reduce_mean(x, 1, keepdims=True)
    scaled = centred * tf.math.rsqrt(tf.reduce_mean(tf.square(centred), 1, keepdims=True) + 1)
    return tf.reduce_sum(tf.reduce_max(tf.nn.relu(scaled @ w) * bias, 1))


def in_heads(x, w, bias, _):
    heads = tf.reshape(x, [len_of(x), 2, -1])
    pooled = tf.reshape(tf.nn.softmax(heads) * heads, [-1, 3])
    return tf.reduce_sum(tf.sigmoid(tf.reshape(pooled, tf.shape(x)) @ w + bias))


def mean_logarithm(x, w, bias, _):
    return tf.reduce_mean(tf.math.log(tf.exp(x @ w) + tf.exp(bias)))


def made_to_size(x, keep):
    rows = tf.boolean_mask(x, keep)
    count = len_of(rows)
    return (
        tf.fill([count, 3], 7),
        tf.ones(tf.shape(rows)) + rows,
        tf.zeros([2, count + 1], tf.int64),
        tf.range(count),
        tf.range(2, 3 * count + 2),
        tf.range(tf.size(rows, tf.int64)),
        tf.broadcast_to(x[0], tf.shape(rows)),
        tf.broadcast_to(rows[:, :1], [2, count, 4]),
        tf.tile(x[:1], [count, 1]),
        tf.reshape(rows, [1, count, 3, 2]),
        tf.reshape(rows, [count * 2, 3]),
        tf.reshape(tf.transpose(rows), [2, 3, -1]),
    )


def parted_and_joined(x, keep):
    rows = tf.boolean_mask(x, keep)
    left, right = tf.split(rows, 2, 1)
    first, rest = tf.split(rows, [1, -1], 1)
    clipped = tf.raw_ops.ClipByValue(t=left, clip_value_min=0.0, clip_value_max=1.0)
    return (
        tf.concat([rest, clipped, first], 1),
        tf.stack(tf.unstack(rows, axis=1)[::-2], 1),
        tf.stack([left, tf.add_n([left, right, left])]),
    )


def merged_duplicates(x, ids):
    distinct, places = tf.unique(ids)
    return distinct, tf.math.unsorted_segment_sum(x, places, len_of(distinct))


def experts(x, w, choices):
    parts = tf.dynamic_partition(x, choices, 4)
    places = tf.dynamic_partition(tf.range(len_of(x)), choices, 4)
    return tf.dynamic_stitch(places, [tf.tanh(part @ w[i]) for i, part in enumerate(parts)])


def without_probes(*counts):
    losses = [cross_entropy, squared_error, normalised, in_heads]
    for count in counts:
        for loss in [*losses, mean_logarithm] if count else losses:
            arrays = reals(ROWS, 6), reals(6, 5), reals(5), mask(count)
            yield case(trained(loss), *arrays).within(1e-4)
        yield case(made_to_size, reals(ROWS, 6), mask(count))
        yield case(parted_and_joined, reals(ROWS, 6), mask(count))
        yield case(merged_duplicates, reals(ROWS, 6), integers(ROWS, high=count + 1))


def kept(function):
    def of_kept_rows(x, keep):
        return function(tf.boolean_mask(x, tf.ensure_shape(keep, [None])))

    return case(of_kept_rows, reals(ROWS, 6), mask(40))


test_values = agreement(
    *without_probes(0, 1, 37, ROWS),
    *(case(experts, reals(ROWS, 6), reals(4, 6, 5), integers(ROWS, high=n)) for n in (1, 4)),
)

test_shapes_that_need_a_probe = agreement(
    kept(lambda rows: tf.reshape(rows, [2, -1])),
    kept(lambda rows: tf.reshape(rows, [-1, 12])),
    kept(lambda rows: tf.reshape(rows, [len_of(rows) * 2, -1])),
    kept(lambda rows: tf.reshape(rows, [6, len_of(rows)])),
    kept(lambda rows: tf.tile(rows, [2, 1])),
    kept(lambda rows: tf.split(rows, 4)),
    kept(lambda rows: tf.unstack(rows[:3], 3)),
    kept(lambda rows: tf.add_n([rows, tf.ones([40, 6])])),
    kept(lambda rows: tf.concat([rows, tf.ones([40, 2])], 1)),
    kept(lambda rows: tf.stack([rows[:7], tf.ones([7, 6])])),
    kept(lambda rows: tf.range(len_of(rows) - 3)),
    kept(lambda rows: tf.range(5, len_of(rows))),
    kept(lambda rows: tf.broadcast_to(tf.ones([40, 1]), tf.shape(rows))),
    kept(lambda rows: tf.broadcast_to(rows[len_of(rows) - 1 :], tf.shape(rows))),
)

test_refusals = refusals(
    (
        "meets one of another size",
        kept(lambda rows: tf.add_n([rows, tf.gather(rows, tf.where(rows[:, 0] > 0)[:, 0])])),
    ),
    ("do not fit", kept(lambda rows: tf.raw_ops.Reshape(tensor=rows, shape=tf.shape(rows[1:])))),
    (
        "segment id 40 is not below",
        kept(
            lambda rows: tf.math.unsorted_segment_sum(
                rows, tf.range(len_of(rows)) + 1, len_of(rows)
            )
        ),
    ),
)


@pytest.mark.parametrize("each", [*without_probes(37)], ids=lambda each: each.function.__name__)
def test_no_look_at_the_data(shoal, each):
    assert Batch([each]).plan_by_shapes(shoal)["workers"] == 1


def test_pairs_of_a_few_rows_among_many_get_room_for_the_few(shoal):
    def pairs(x):
        rows = tf.boolean_mask(x, x[:, 0] > 0)
        numbers = tf.range(len_of(rows))
        return rows @ tf.transpose(rows), numbers[:, None] - numbers, tf.ones([len_of(rows)] * 2)

    x = -np.ones((300_000, 2), np.float32)
    x[[5, 1000, 299_999]] = rows = np.float32([[1, 2], [3, 4], [5, 6]])
    products, gaps, ones = shoal.call(pairs, x, flags=["--memory-limit", "200M"])
    assert np.array_equal(products, rows @ rows.T)
    assert gaps.tolist() == [[0, -1, -2], [1, 0, -1], [2, 1, 0]]
    assert np.array_equal(ones, np.ones((3, 3)))


def test_products_stop_at_the_size(shoal):
    traced = trace(trained(cross_entropy), reals(ROWS, 6), reals(6, 5), reals(5), mask(37))
    shoal.plan(traced.graph, traced.feeds, traced.fetches, "--dump", "dump")
    program = max((shoal.folder / "dump").glob("*.txt")).read_text()
    products = re.findall(rf"= fusion .*shape=\[(?:{ROWS},\d,\d|\d,{ROWS},\d)\].*", program)
    assert len(products) == 3 and all(" limited" in product for product in products)
