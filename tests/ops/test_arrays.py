"""Ops that rearrange arrays, and scans."""

import numpy as np
import tensorflow as tf

from ops.harness import COMPLEX, EDGES, FLOATS, agreement, booleans, case, integers, reals, refusals

raw = tf.raw_ops
SOME = [reals(4, 5, dtype=np.float16), reals(4, 5, dtype=complex), integers(4, 5), booleans(4, 5)]
ALIGNMENTS = ["LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"]
BANDS = [0, 2, -3, (-1, 2), (1, 4), (-3, -1), (-3, 4)]


def positive_rows(x):
    return tf.boolean_mask(x, x[:, 0] > 0)


def gradient(function):
    """The gradient of half the sum of the squares of a function's result."""

    def of(x, *rest):
        y = function(x, *rest)
        return tf.gradients(y, x, y)

    return of


test_joining = agreement(
    *(case(tf.split, reals(4, 7), sizes, -1) for sizes in ([2, 0, 5], [1, -1, 3], [7])),
    case(tf.parallel_stack, [np.int32([1, 2]), np.int32([3, 4])]).gives(np.int32([[1, 2], [3, 4]])),
    case(tf.transpose, reals(2, 3, 4, dtype=complex), [2, 0, 1], conjugate=True),
    *(case(raw.LinSpace, start=reals(), stop=reals(), num=count) for count in (1, 2, 7)),
    case(raw.Empty, shape=[2, 3], dtype=tf.int32, init=True),
    *(
        case(op, s0=left, s1=right)
        for op in (raw.BroadcastArgs, raw.BroadcastGradientArgs)
        for left, right in [
            ([2, 1, 3], [4, 1]),
            ([1, 3], [1, 3]),
            ([1, 1, 3], [1, 3]),
            (integers(0), [0, 1]),
            (np.int64([5, 1, 1]), np.int64([5, 1, 2])),
        ]
    ),
    case(raw.ConcatOffset, concat_dim=-1, shape=[[2, 3], [2, 0], [2, 4]]),
    *(case(tf.math.invert_permutation, x) for x in (np.int64([3, 0, 4, 2, 1]), integers(0))),
    *(case(tf.unravel_index, at, [2, 3, 4]) for at in (np.int32(17), integers(7, high=24))),
)

test_reversal = agreement(
    *(case(tf.reverse, x, [0, -1]) for x in [*SOME, reals(0, 3)]),
    case(tf.reverse, reals(), integers(0)),
    case(raw.Reverse, tensor=reals(2, 3, 4), dims=[True, False, True]),
    case(lambda x: tf.reverse(positive_rows(x), [0, 1]), reals(11, 3)),
    *(
        case(tf.reverse_sequence, reals(4, 4, 4), np.int64([0, 4, 1, 3]), time, batch)
        for time, batch in ((1, 0), (0, 1), (0, 2), (2, 1))
    ),
    *(case(tf.roll, x, [1, -7, 2], [0, 1, 0]) for x in [*SOME, reals(0, 3)]),
    *(case(tf.roll, reals(7, 3), np.int64(shift), 0) for shift in (0, 3, -7, -9)),
    case(tf.roll, np.arange(7), np.int64(2**40), 0).gives(np.roll(np.arange(7), 2**40)),
    *(
        case(function, x, paddings, mode)
        for function, x in [(tf.pad, integers(4, 5)), (gradient(tf.pad), reals(4, 5))]
        for mode, most in (("REFLECT", 3), ("SYMMETRIC", 4))
        for paddings in ([[most, 1], [0, most]], [[0, 0], [2, 0]])
    ),
    case(raw.MirrorPad, input=reals(0, 3), paddings=[[0, 0], [1, 1]], mode="SYMMETRIC"),
)

test_blocks = agreement(
    case(tf.space_to_batch, reals(2, 5, 4, 3), [2, 3], [[1, 0], [0, 2]]),
    case(tf.space_to_batch, integers(3, 4), [2], [[1, 1]]),
    case(tf.space_to_batch, reals(1, 2, 3, 4, 2, 2), [2, 1, 2], [[0, 0]] * 3),
    case(tf.space_to_batch, reals(0, 4, 2), [2], [[0, 0]]),
    case(tf.batch_to_space, reals(12, 3, 2, 3), [2, 3], [[1, 0], [0, 2]]),
    case(tf.batch_to_space, integers(4, 3), [2], [[3, 3]]),
    case(raw.SpaceToBatch, input=reals(2, 3, 4, 2), paddings=[[1, 0], [0, 2]], block_size=2),
    case(raw.BatchToSpace, input=reals(8, 3, 4, 2), crops=[[1, 0], [0, 2]], block_size=2),
    case(tf.nn.space_to_depth, reals(2, 6, 3, 2), 3),
    case(tf.nn.depth_to_space, integers(2, 3, 4, 12), 2),
    case(tf.nn.space_to_depth, np.arange(8.0).reshape(1, 2, 2, 2), 2, "NCHW").gives(
        np.float64([0, 4, 1, 5, 2, 6, 3, 7]).reshape(1, 8, 1, 1)
    ),
    case(tf.nn.depth_to_space, np.arange(8.0).reshape(1, 8, 1, 1), 2, "NCHW").gives(
        np.float64([0, 2, 4, 6, 1, 3, 5, 7]).reshape(1, 2, 2, 2)
    ),
)


def band_and_back(x, other, k, align):
    band = tf.linalg.diag_part(x, k=k, padding_value=9, align=align)
    return (
        band,
        tf.linalg.diag(band, k=k, padding_value=7, align=align),
        tf.linalg.diag(band, k=k, num_rows=4, num_cols=5, align=align),
        tf.linalg.set_diag(other, band, k=k, align=align),
    )


test_diagonals = agreement(
    *(case(band_and_back, reals(2, 4, 5), reals(2, 4, 5), k, "RIGHT_LEFT") for k in BANDS),
    *(case(band_and_back, integers(4, 5), integers(4, 5), (-2, 3), way) for way in ALIGNMENTS),
    case(raw.MatrixDiagPartV2, input=reals(4, 3), k=[-2, 1], padding_value=0.0),
    case(tf.linalg.diag, reals(3), k=1, num_rows=6),
    *(case(raw.MatrixDiag, diagonal=x) for x in [*SOME, EDGES, reals(2, 0)]),
    *(case(raw.MatrixDiagPart, input=x) for x in [*SOME, reals(0, 3), reals(0, 3, 3)]),
    *(
        case(raw.MatrixSetDiag, input=reals(2, n, 3), diagonal=reals(2, min(n, 3)))
        for n in (0, 2, 5)
    ),
    *(case(tf.linalg.band_part, x, 1, 0) for x in [*SOME, np.tile(EDGES, (2, 5, 1))]),
    *(case(tf.linalg.band_part, reals(2, 4, 5), *reach) for reach in ((-1, 2), (0, -1), (4, 5))),
    *(case(raw.Diag, diagonal=x) for x in (EDGES, integers(2, 3), reals(0))),
    *(case(raw.DiagPart, input=x) for x in (reals(3, 3), integers(2, 3, 2, 3))),
)

KEYS = np.s_[
    1, 1:, ::-1, 4:0:-2, 3:3, (..., 1), (None, 1, ..., None), (0, 1, 2), (slice(1, 4, 2), -1), ...
]


def updated(x, key):
    """A variable that starts as x, with the slice doubled."""
    variable = tf.Variable(x)
    with tf.control_dependencies([variable[key].assign(2 * x[key])]):
        return tf.identity(variable)


def set_rows(x, start, end):
    rows = 2 * x[start:end]
    return raw.TensorStridedSliceUpdate(input=x, begin=[start], end=[end], strides=[1], value=rows)


test_slice_updates = agreement(
    *(case(gradient(lambda x, key=key: x[key]), reals(5, 4, 3)) for key in KEYS),
    *(case(updated, reals(5, 4, 3), key) for key in KEYS),
    case(gradient(lambda x, i: x[:, i]), reals(5, 4, 3), np.int32(-1)),
    *(
        case(function, reals(7, 2), *np.int32(bounds))
        for function in (set_rows, gradient(lambda x, i, j: x[j:i:-2]))
        for bounds in ((1, 5), (-3, 99), (4, 2))
    ),
    case(
        raw.TensorStridedSliceUpdate,
        input=reals(4, 3),
        begin=[1],
        end=[3],
        strides=[1],
        value=reals(3),
    ),
)

SCANS = [tf.cumsum, tf.math.cumprod, tf.math.cumulative_logsumexp]

test_scans = agreement(
    *(
        case(scan, reals(3, 7), axis, exclusive, reverse)
        for scan in SCANS
        for axis, exclusive, reverse in ((0, False, False), (-1, True, False), (1, True, True))
    ),
    *(case(tf.cumsum, reals(2, 5, dtype=dtype), 1, reverse=True) for dtype in FLOATS + COMPLEX),
    case(tf.math.cumprod, reals(5, dtype=complex), 0, True),
    case(tf.math.cumprod, integers(9, dtype=np.int8, low=1)),
    *(case(scan, reals(0, 3), 0, True) for scan in SCANS),
    *(case(lambda x, f=f: f(positive_rows(x), 0, True, True), reals(11, 2)) for f in SCANS),
    case(tf.math.cumulative_logsumexp, np.float32([-np.inf, -np.inf, -200, 0, 200, np.inf])),
    *(case(tf.math.reduce_euclidean_norm, x, 1) for x in [*SOME[:3], reals(3, 0)]),
    *(case(gradient(tf.reduce_prod), x, 1) for x in (np.float32([[2, 0, 3], [0, 0, 1]]), SOME[1])),
)

test_refusals = refusals(
    ("must add up to 7", case(raw.SplitV, value=reals(7), size_splits=[3, 5], axis=0, num_split=2)),
    ("only one size", case(raw.SplitV, value=reals(7), size_splits=[-1, -1], axis=0, num_split=2)),
    ("listed twice", case(tf.reverse, reals(2, 3), [1, -1])),
    ("a length of 4", case(tf.reverse_sequence, reals(2, 3), np.int32([1, 4]), 1, 0)),
    ("equally long", case(tf.roll, reals(3), np.int32([1, 2]), np.int32([0]))),
    ("cannot be mirrored", case(tf.pad, reals(3), [[3, 0]], "REFLECT")),
    ("not a multiple", case(tf.space_to_batch, reals(1, 5), [2], [[0, 0]])),
    (
        "a block cannot be [0]",
        case(
            lambda x, n: tf.batch_to_space(x, tf.reshape(n, [1]), [[0, 0]]),
            reals(4, 5),
            np.int32(0),
        ),
    ),
    ("crops are larger", case(tf.batch_to_space, reals(4, 1), [2], [[2, 1]])),
    ("not a multiple", case(tf.nn.depth_to_space, reals(1, 2, 2, 6), 2)),
    ("lacks the diagonals", case(tf.linalg.diag_part, reals(3, 3), k=3)),
    ("must ascend", case(tf.linalg.diag, reals(2, 3), k=np.int32([1, 0]))),
    ("do not fit a matrix", case(tf.linalg.diag, reals(3), num_rows=4, num_cols=4)),
    ("must have the shape [3]", case(tf.linalg.set_diag, reals(3, 3), reals(2))),
    ("at most 3", case(tf.linalg.band_part, reals(3, 3), 4, 0)),
    ("repeats an element", case(tf.math.invert_permutation, np.int32([1, 1, 0]))),
    ("index 24 is not in", case(tf.unravel_index, np.int32(24), [2, 3, 4])),
    ("do not broadcast", case(raw.BroadcastArgs, s0=np.int32([2]), s1=np.int32([3]))),
    (
        "the slice's shape",
        case(raw.StridedSliceGrad, shape=[5], begin=[0], end=[2], strides=[1], dy=reals(3)),
    ),
)
