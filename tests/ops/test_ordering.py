"""Sorting, searching, distinct values and order statistics."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_library

from ops.harness import (
    EDGES,
    FLOATS,
    SIGNED,
    UNSIGNED,
    agreement,
    booleans,
    case,
    integers,
    reals,
    refusals,
)
from support.graphs import trace

raw = tf.raw_ops
INF, NAN = np.inf, np.nan


def any_bits(*shape, dtype):
    return integers(
        *shape[:-1], shape[-1] * np.dtype(dtype).itemsize, dtype=np.uint8, high=256
    ).view(dtype)


def largest(x, k):
    """NaN first, and ties by the lower index."""
    order = np.lexsort((-x, ~np.isnan(x)))[:k]
    return x[order], order.astype(np.int32)


MIXED = np.tile(EDGES, 5)

test_sorting = agreement(
    *(case(tf.math.top_k, reals(3, 50, dtype=dtype), 30) for dtype in FLOATS),
    *(case(tf.math.top_k, any_bits(2, 300, dtype=dtype), 300) for dtype in SIGNED + UNSIGNED),
    *(
        case(tf.math.top_k, integers(9000, high=high), k)
        for high in (3, 10**6)
        for k in (100, 9000)
    ),
    *(case(tf.math.top_k, MIXED, k).gives(*largest(MIXED, k)) for k in (9, 55)),
    *(case(tf.math.top_k, reals(*shape), k) for shape, k in (([3, 0], 0), ([0, 40], 30))),
    case(tf.math.top_k, reals(2, 3, 40), 20, index_type=tf.int16),
    case(tf.sort, reals(40, 3), 0),
    case(tf.argsort, integers(2, 70), stable=True),
    *(case(raw.NthElement, input=reals(2, 2, 60), n=n, reverse=n == 25) for n in (0, 25, 30, 59)),
    *(
        case(raw.NthElement, input=any_bits(60, dtype=dtype), n=20)
        for dtype in (np.int8, np.int64, np.uint32, np.uint64)
    ),
    *(case(raw.NthElement, input=reals(3, 60, dtype=dtype), n=20) for dtype in FLOATS),
)

test_searching = agreement(
    *(
        case(
            tf.searchsorted,
            np.sort(integers(3, width, dtype=dtype)),
            integers(3, 8, dtype=dtype),
            side,
        )
        for width, dtype in ((7, np.float32), (16, np.int64), (1, np.uint8))
        for side in ("left", "right")
    ),
    *(
        case(tf.searchsorted, np.float32([-INF, 0, 0, 1]), EDGES, side, tf.int64)
        for side in ("left", "right")
    ),
    *(
        case(tf.unique_with_counts, x)
        for x in (integers(200, high=50), MIXED, booleans(5), integers(0), integers(1))
    ),
    *(
        case(tf.unique, integers(40, dtype=dtype), tf.int64)
        for dtype in (np.float16, np.float64, np.uint8, np.int64)
    ),
    *(
        case(raw.UniqueWithCountsV2, x=integers(9, 8, 1, high=2)[:a, :b], axis=[axis])
        for a, b, axis in ((9, 2, 0), (2, 8, 1), (2, 2, -1))
    ),
    case(lambda x: tf.unique_with_counts(tf.boolean_mask(x, x > 3)), integers(30)),
    case(lambda x: tf.reduce_sum(tf.unique(x).y), integers(30)),
    *(case(raw.ListDiff, x=integers(20), y=integers(count)) for count in (0, 6)),
    case(raw.ListDiff, x=EDGES, y=EDGES[1::3], out_idx=tf.int64),
)


def statistic(name, x, **attributes):
    """These ops have definitions, but no Python functions and no kernels."""
    return list(op_def_library._apply_op_helper(name, input=x, **attributes)[2].outputs)


def bits_of(name, x, **attributes):
    return [tf.bitcast(result, tf.uint32) for result in statistic(name, x, **attributes)]


def kth(x, k):
    """The bits of each row's k-th largest, by sign and then by magnitude."""
    if not 0 < k <= x.shape[1]:
        return np.full(len(x), 0xFFFFFFFF if k else 0x7FFFFFFF, np.uint32)
    rows = x.view(np.uint32).tolist()
    return np.uint32(
        [sorted(row, key=lambda b: b if b < 2**31 else 2**31 - 1 - b)[-k] for row in rows]
    )


def top_unique(x, k):
    values, indices = np.empty((len(x), k), np.float32), np.empty((len(x), k), np.int32)
    for r, row in enumerate(x):
        last = {0.0 if abs(v) < 2.0**-126 else v: i for i, v in enumerate(row.tolist()) if v == v}
        values[r] = (sorted(last, reverse=True) + [-INF] * k)[:k]
        indices[r] = [last.get(v, -1) for v in values[r].tolist()]
    return values.view(np.uint32), indices.view(np.uint32)


def make_unique(x):
    bits, width = x.view(np.uint32), x.shape[1]
    low = (width - 1).bit_length()
    return np.where(x == 0, bits | 0x800000, bits) >> low << low | np.arange(width, dtype=np.uint32)


def top_with_unique(x, k):
    values, _ = top_unique(make_unique(x).view(np.float32), k)
    return values, values % np.uint32(2 ** (x.shape[1] - 1).bit_length())


SHORT = np.float32([[3, 1, 2], [1, NAN, 2], [-INF, 1, -INF], [0, -0.0, -1], [1e-45, 3e-45, 0]])
WILD = any_bits(2, 500, dtype=np.float32)
REPEATS = integers(1, 700, low=-90, high=90, dtype=np.float32)
ORDINARY = [np.float32([[2, 5, 5, 1], [0, -0.0, -1, -1]]), np.float32([[7]]), REPEATS]

test_order_statistics = agreement(
    *(
        case(bits_of, "KthOrderStatistic", x, k=k).gives(kth(x, k))
        for x, ks in (
            (SHORT, range(5)),
            (WILD, (1, 17, 490)),
            (REPEATS, [350]),
            (MIXED[None], [28]),
            (reals(2, 0), [1]),
        )
        for k in ks
    ),
    *(
        case(bits_of, "TopKUnique", x, k=k).gives(*top_unique(x, k))
        for x, ks in (
            (SHORT, (0, 2, 4)),
            (WILD, (5, 500)),
            (REPEATS, (1, 9, 70, 200)),
            (reals(2, 0), [1]),
        )
        for k in ks
    ),
    *(case(bits_of, "MakeUnique", x).gives(make_unique(x)) for x in ORDINARY),
    *(case(bits_of, "TopKWithUnique", x, k=5).gives(*top_with_unique(x, 5)) for x in ORDINARY),
    case(bits_of, "MakeUnique", np.float32([[0, -0.0]])).gives(np.uint32([[0x800000, 0x80800001]])),
    case(statistic, "TopKUnique", np.float32([[-INF, 1, -INF]]), k=4).gives(
        np.float32([[1, -INF, -INF, -INF]]), np.int32([[1, 2, 2, 2]])
    ),
)


def awkward_rows(width):
    """Ascending, descending, tied, periodic, and with every kind of float."""
    ramp = np.sort(reals(width))
    special = EDGES[integers(width, high=len(EDGES))]
    rows = [reals(width), ramp, ramp[::-1], np.round(ramp * 9), np.round(reals(width) * 9), special]
    rows += [np.arange(width) % 16, integers(width, high=2), np.full(width, -INF), -abs(special)]
    return np.float32([*rows, np.where(integers(width, high=99), ramp, special)])


@pytest.mark.parametrize("vectors", ["", "avx2"])
def test_awkward_rows(shoal, vectors):
    arrays = [awkward_rows(width) for width in (49, 700, 20_011)]
    lists = [(i, k) for i, ks in enumerate([(1, 12), (7, 150, 699), (40, 1500)]) for k in ks]

    def select(*rows):
        return [
            result
            for i, k in lists
            for result in (
                *bits_of("KthOrderStatistic", rows[i], k=k),
                *bits_of("TopKUnique", rows[i], k=k),
                tf.math.top_k(rows[i], k).indices,
            )
        ]

    results = iter(shoal.call(select, *arrays, env={"SHOAL_VECTORS": vectors}))
    for i, k in lists:
        x = arrays[i]
        for expected in (kth(x, k), *top_unique(x, k), [largest(row, k)[1] for row in x]):
            np.testing.assert_array_equal(next(results), expected, f"{x.shape}, k={k}")


@pytest.mark.parametrize("name", ["KthOrderStatistic", "TopKUnique", "TopKWithUnique"])
def test_a_split_row_is_never_gathered(shoal, name):
    row = np.zeros((1, 2**20), np.float32)
    traced = trace(lambda x: statistic(name, x, k=100), row)
    plan = shoal.plan(traced.graph, traced.feeds, traced.fetches, "-n", 4, "--split", "always")
    assert 0 < plan["sent_bytes_per_worker"] < row.nbytes / 100
    assert plan["peak_bytes_per_worker"] < row.nbytes * 0.6


test_refusals = refusals(
    ("n is 3, but a row has 3", case(raw.NthElement, input=reals(3), n=3)),
    ("must have rank 1", case(tf.unique, reals(2, 2))),
    ("equally many rows", case(raw.LowerBound, sorted_inputs=reals(2, 2), values=reals(3, 2))),
    ("must have rank 2", case(statistic, "TopKUnique", reals(3), k=1)),
    ("cannot be negative", case(statistic, "KthOrderStatistic", reals(1, 3), k=-1)),
    (
        "at most 2^23",
        case(lambda x: statistic("MakeUnique", tf.tile(x, [1, 2**23 + 1])), reals(1, 1)),
    ),
)
