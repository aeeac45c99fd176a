"""The ops that nearly every model has."""

import numpy as np
import tensorflow as tf

from ops.harness import (
    COMPLEX,
    EDGES,
    FLOATS,
    SIGNED,
    agreement,
    booleans,
    case,
    integers,
    reals,
    refusals,
)

raw = tf.raw_ops
BINARY = [tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum, tf.math.squared_difference]
COMPARISONS = [tf.equal, tf.not_equal, tf.less, tf.less_equal, tf.greater, tf.greater_equal]
REDUCTIONS = [tf.reduce_sum, tf.reduce_prod, tf.reduce_mean, tf.reduce_max, tf.reduce_min]

test_elementwise = agreement(
    *(case(f, reals(5, 1, 3), reals(4, 1)) for f in [*BINARY, tf.divide, tf.math.floormod]),
    *(case(f, integers(7, low=-9), integers(2, 7, low=-9)) for f in BINARY + COMPARISONS),
    *(case(f, EDGES[:, None], EDGES) for f in [*COMPARISONS, tf.math.divide_no_nan]),
    *(case(f, integers(9, low=-9), np.int32([[4], [-4]])) for f in (tf.math.floordiv, tf.math.mod)),
    *(case(f, EDGES) for f in (tf.abs, tf.negative, tf.sqrt, tf.math.rsqrt, tf.floor, tf.tanh)),
    *(case(f, reals(3, 5)) for f in (tf.nn.relu, tf.nn.softmax, tf.nn.log_softmax, tf.sigmoid)),
    *(case(tf.cast, reals(5) * 20, dtype) for dtype in [*FLOATS, *SIGNED, *COMPLEX, bool]),
    case(tf.add_n, [reals(2, 3), reals(2, 3), reals(2, 3)]),
    case(tf.where, booleans(4, 1), reals(3), reals()),
    case(raw.Select, condition=booleans(4), x=reals(4, 4), y=reals(4, 4)),
    case(tf.nn.bias_add, reals(2, 3, 4), reals(4)),
    case(raw.BiasAdd, value=reals(2, 3, 4, 5), bias=reals(3), data_format="NCHW"),
    case(raw.Equal, x=reals(2), y=reals(3), incompatible_shape_error=False),
)

test_reductions = agreement(
    *(case(f, reals(4, 5, 3), axis) for f in REDUCTIONS for axis in (None, -1, [0, 2], [])),
    *(case(f, reals(0, 3), 0, True) for f in REDUCTIONS),
    *(case(f, integers(4, 3, low=-5), 0) for f in REDUCTIONS),
    *(case(f, booleans(5, 2), 1) for f in (tf.reduce_all, tf.reduce_any)),
    *(case(f, integers(7, 5, high=3), axis) for f in (tf.argmax, tf.argmin) for axis in (0, -1)),
    case(tf.math.top_k, integers(3, 9, high=4), 4),
    case(tf.math.unsorted_segment_sum, reals(9, 2), integers(9, low=-1, high=4), 5),
)

test_products = agreement(
    case(tf.matmul, reals(5, 4), reals(4, 3)),
    case(tf.matmul, reals(4, 5), reals(3, 4), transpose_a=True, transpose_b=True),
    case(tf.matmul, reals(2, 0), reals(0, 3)),
    case(tf.matmul, reals(2, 3, 5, 4), reals(4, 3)),
    case(tf.matmul, reals(2, 1, 5, 4), reals(3, 2, 4), adjoint_b=True),
    case(tf.matmul, reals(2, 4, 5, dtype=complex), reals(2, 4, 3, dtype=complex), adjoint_a=True),
    *(
        case(tf.nn.conv2d, reals(3, 7, 6, 2), reals(3, 2, 2, 4), strides, padding)
        for strides in (1, [2, 3])
        for padding in ("SAME", "VALID", [[0, 0], [1, 2], [0, 3], [0, 0]])
    ),
    case(tf.nn.conv2d, reals(1, 9, 9, 2), reals(3, 3, 2, 3), 1, "SAME", dilations=2),
    *(
        case(pool, reals(3, 7, 6, 2), [3, 2], 2, padding)
        for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)
        for padding in ("SAME", "VALID")
    ),
)


def short_constant(values, shape, dtype):
    """A constant whose last value fills the rest."""
    tensor = tf.make_tensor_proto(values, dtype, shape)
    attributes = {
        "value": tf.compat.v1.AttrValue(tensor=tensor),
        "dtype": tf.compat.v1.AttrValue(type=tensor.dtype),
    }
    graph = tf.compat.v1.get_default_graph()
    return graph.create_op("Const", [], [dtype], attrs=attributes).outputs[0]


DTYPES = [tf.bool, tf.int8, tf.uint16, tf.uint32, tf.int64, tf.uint64, tf.half, tf.bfloat16]
DTYPES += [tf.float32, tf.float64, tf.complex64, tf.complex128]

test_sources = agreement(
    *(
        case(short_constant, np.array(values).astype(dtype.as_numpy_dtype).tolist(), [2, 3], dtype)
        for dtype in DTYPES
        for values in ([1], [0, 3], [1, 0, 3, 4, 5, 6])
    ),
    case(lambda: short_constant([2.0], [2**20, 2**20], tf.float32)[5, :3]).gives(
        np.float32([2] * 3)
    ),
    case(tf.fill, [2, 3], reals()),
    case(tf.fill, np.int32([4, 0]), 7),
    case(tf.range, 10, -3, -4),
    case(tf.range, 0.0, 1.0, 0.1),
    case(tf.range, np.int64(5)),
    case(raw.ZerosLike, x=EDGES),
    case(raw.OnesLike, x=integers(2, 3)),
    case(tf.identity_n, [reals(2), integers(3)]),
)

test_shapes = agreement(
    *(case(f, input=reals(2, n, 3)) for f in (raw.Shape, raw.Rank, raw.Size) for n in (0, 4)),
    case(raw.ShapeN, input=[reals(), reals(4, 1)], out_type=tf.int64),
    *(case(tf.reshape, reals(4, 6), shape) for shape in ([-1], [3, -1, 2], np.int32([2, 12]))),
    case(tf.reshape, reals(0, 6), [-1, 3]),
    *(case(tf.expand_dims, reals(4, 3), axis) for axis in (0, 2, -1, -3)),
    *(case(tf.squeeze, reals(1, 4, 1), axes) for axes in (None, [-1], [0, 0])),
    case(tf.broadcast_to, reals(3, 1), [2, 3, 4]),
    case(tf.transpose, reals(2, 3, 4), [1, 2, 0]),
    case(tf.stack, [reals(2, 3), reals(2, 3)], -1),
    case(tf.unstack, reals(4, 3), axis=1),
    case(tf.concat, [reals(2, 3), reals(2, 0), reals(2, 1)], -1),
    case(tf.split, reals(4, 6), 3, 1),
    case(tf.pad, reals(2, 3), [[1, 0], [2, 3]], constant_values=4),
    case(tf.tile, reals(2, 1, 3), [2, 3, 1]),
    case(tf.tile, reals(2, 3), [0, 2]),
    case(tf.one_hot, integers(4, 2, low=-1, high=6), 5, axis=1),
    case(tf.gather, reals(4, 5, 2), integers(3, 2, high=5), axis=1),
    case(tf.gather, reals(4, 5, 2), integers(4, 3, high=5), batch_dims=1),
    case(tf.gather, reals(0, 2), integers(0)),
)

SLICES = np.s_[1, -1, 1:, ::-1, 4:0:-2, 9:, -9:9, (..., 1), (None, 1, ..., None), (0, 1, 2)]

test_slices = agreement(
    *(case(lambda x, key=key: x[key], reals(5, 4, 3)) for key in SLICES),
    *(case(lambda x, i: x[:, i], reals(5, 4), np.int32(i)) for i in (0, 3, -4)),
    *(
        case(lambda x, i, j: (x[i:j], x[j:i:-2], x[i : i + 2]), reals(7, 2), *np.int32(bounds))
        for bounds in ((1, 5), (-3, 99), (4, 2), (-1, -9), (6, 7))
    ),
    case(tf.slice, reals(5, 4), [1, 2], [3, -1]),
    case(tf.slice, reals(5, 4), np.int32([1, 2]), [3, 2]),
    case(tf.slice, reals(5, 4), np.int32([1, 2]), np.int32([-1, 1])),
)


def positive_rows(x):
    return tf.boolean_mask(x, x[:, 0] > 0)


def steps_of(h, w):
    return tf.while_loop(lambda t, _: t < 3, lambda t, h: (t + 1, tf.tanh(h @ w)), (0, h))[1]


THREE_POSITIVE = np.float32([[1, 2], [-3, 4], [5, -6], [7, 8]]) / 8

test_run_time_sizes = agreement(
    *(case(tf.where, booleans(*shape)) for shape in ([9], [3, 4], [2, 0])),
    case(tf.where, np.zeros(4)),
    case(positive_rows, reals(11, 3)),
    *(case(lambda x, f=f: f(positive_rows(x), 0), reals(11, 3)) for f in [*REDUCTIONS, tf.argmin]),
    case(lambda x: tf.shape(positive_rows(x)), reals(11, 3)),
    case(lambda x: tf.nn.softmax(tf.transpose(positive_rows(x))), reals(11, 3)),
    case(lambda x: tf.matmul(positive_rows(x), positive_rows(x), True), reals(11, 3)),
    case(lambda x: tf.concat([positive_rows(x), x, positive_rows(-x)], 0), reals(11, 3)),
    case(lambda x: tf.reshape(positive_rows(x), [-1])[::-2], reals(11, 3)),
    case(lambda x: positive_rows(x)[-1], reals(11, 3)),
    case(lambda x: tf.where(positive_rows(x) < 0), reals(11, 3)),
    case(lambda x: tf.tile(positive_rows(x), [2, 1]), reals(11, 3)),
    case(lambda x, y: tf.matmul(positive_rows(x), y, True), THREE_POSITIVE, reals(3, 2)),
    case(lambda x: tf.gather(positive_rows(x), [1, 0, 1], batch_dims=1), THREE_POSITIVE),
    case(lambda x: tf.gradients(steps_of(positive_rows(x), x[:2]), x), THREE_POSITIVE),
)

test_refusals = refusals(
    ("do not broadcast", case(tf.add, reals(2), reals(3))),
    ("float32[2,3], float32[2,3]", case(raw.MatMul, a=reals(2, 3), b=reals(2, 3))),
    ("axis 2 is not in [-2, 2)", case(tf.reduce_sum, reals(2, 3), 2)),
    ("axis 0 is empty", case(tf.argmax, reals(0), 0)),
    ("6 elements do not fit the shape [4,-1]", case(tf.reshape, reals(2, 3), [4, -1])),
    ("axis 1 has size 3", case(tf.squeeze, reals(1, 3), [1])),
    ("index 5 is out of range", case(lambda x: x[5], reals(5))),
    ("index 5 is not in [0, 5)", case(lambda x, i: x[i], reals(5), np.int32(5))),
    ("index -1 is not in [0, 5)", case(raw.Gather, params=reals(5), indices=np.int32([1, -1]))),
    ("segment id 2", case(tf.math.unsorted_segment_sum, reals(2), np.int32([0, 2]), 2)),
    ("division by zero", case(tf.math.floordiv, integers(2), np.int32([1, 0]))),
    ("k is 4", case(tf.math.top_k, reals(3), 4)),
    ("does not fit", case(tf.nn.conv2d, reals(1, 2, 2, 1), reals(5, 5, 1, 1), 1, "VALID")),
    ("does not lie within", case(tf.slice, reals(5), np.int32([4]), [2])),
    ("mine: the tensor has NaN", case(tf.debugging.check_numerics, EDGES, "mine")),
)
