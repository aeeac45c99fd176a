"""Shapes that are large enough for libraries, panels, shuffles and filters to take over. Floats
hold small integers, so that sums are exact in any order."""

import ml_dtypes
import numpy as np
import tensorflow as tf

from ops.harness import agreement, case, integers, reals, with_gradients


def whole(*shape, dtype=np.float32):
    return integers(*shape, low=-4, high=5).astype(dtype)


def product(rows, depth, columns, transpose_a=False, transpose_b=False, dtype=np.float32):
    a = whole(*((depth, rows) if transpose_a else (rows, depth)), dtype=dtype)
    b = whole(*((columns, depth) if transpose_b else (depth, columns)), dtype=dtype)
    return case(lambda x, y: tf.nn.relu(tf.matmul(x, y, transpose_a, transpose_b)), a, b)


CONSTANT_WEIGHTS = whole(9001, 131)
CONSTANT_FILTER = whole(3, 3, 1000, 70)

test_products = agreement(
    *(product(131, 301, 517, a, b) for a in (False, True) for b in (False, True)),
    *(product(131, 9001, 77, a, b) for a in (False, True) for b in (False, True)),
    *(product(50, 301, 517, dtype=dtype) for dtype in (np.float64, np.int32)),
    product(3, 301, 517),
    product(50, 9001, 50, transpose_b=True),
    product(3, 301, 517, transpose_b=True),
    case(tf.matmul, whole(3, 41, 300), whole(3, 300, 333)),
    case(lambda x: tf.matmul(x, CONSTANT_WEIGHTS), whole(150, 9001)),
)


def halves(a, b, transposes=(False, False), is_constant=False, dtype=ml_dtypes.bfloat16):
    """A product of bfloat16, which TensorFlow's CPU kernel does not round to nearest."""
    factors = [whole(*shape, dtype=ml_dtypes.bfloat16) for shape in (a, b)]
    exact = factors[0].astype(float) @ factors[1].astype(float)
    x, w = (f.swapaxes(-1, -2).copy() if t else f for f, t in zip(factors, transposes, strict=True))

    def multiply(x, w=w):
        return tf.cast(tf.matmul(x, w, *transposes), dtype)

    test = case(multiply, x) if is_constant else case(multiply, x, w)
    return test.gives(exact.astype(ml_dtypes.bfloat16).astype(dtype)).within(0)


test_products_of_bfloat16 = agreement(
    *(
        halves((37, depth), (depth, 83), (a, b))
        for depth in (64, 301)
        for a in (False, True)
        for b in (False, True)
    ),
    halves((131, 9001), (9001, 77)),
    halves((3, 20, 33), (3, 33, 17)),
    halves((2, 3, 20, 33), (3, 33, 17)),
    halves((1, 301), (301, 77), is_constant=True),
    halves((9, 301), (301, 77), (False, True), is_constant=True, dtype=np.float64),
)

test_panels_of_a_divided_depth = agreement(product(25, 4000, 80))

test_convolutions = agreement(
    *(
        case(tf.nn.conv2d, whole(batch, 13, 9, depth), whole(3, 3, depth, 100), stride, padding)
        for batch, stride, padding in [(1, 1, "SAME"), (2, 2, "SAME"), (5, 2, "VALID")]
        for depth in (90, 1000)
    ),
    case(lambda x: tf.nn.conv2d(x, CONSTANT_FILTER, 1, "SAME"), whole(1, 20, 7, 1000)),
)


def spoiled(x):
    """With NaNs and infinities at and near the edges, each in a channel of its own."""
    places = [(0, 0), (4, 5), (9, 1), (13, 9), (12, 8), (5, 9)]
    for channel, place in enumerate(places):
        x[(0, *place, channel)] = [np.nan, np.inf, -np.inf][channel % 3]
    return x


def finite_parts(y):
    return tf.math.is_finite(y), tf.where(tf.math.is_finite(y), y, 0)


def filter_gradient(x, dy, padding):
    return finite_parts(
        tf.compat.v1.nn.conv2d_backprop_filter(x, [3, 3, 33, 40], dy, [1] * 4, padding)
    )


ODD_WEIGHTS, EVEN_WEIGHTS = whole(1301, 530), whole(1024, 1024)


def tied_layers(x, weights):
    hidden = tf.nn.relu(x @ weights + weights[0]) % 4
    return tf.matmul(hidden, weights, transpose_b=True), (x + 1) @ weights


test_constant_weights_in_strips = agreement(
    *(
        case(lambda x, w=weights: tied_layers(x, w), whole(rows, len(weights)))
        for weights in (ODD_WEIGHTS, EVEN_WEIGHTS)
        for rows in (1, 5, 67)
    ),
    case(lambda x: x @ ODD_WEIGHTS.astype(np.float64), whole(2, 3, 1301).astype(np.float64)),
)

WIDE_FILTER = whole(3, 3, 33, 40)
LARGE_FILTER = whole(3, 3, 100, 192)
FAINT_FILTER = WIDE_FILTER / 2**14
depthwise = with_gradients(tf.nn.depthwise_conv2d)

test_winograd = agreement(
    *(
        case(lambda x, p=padding: tf.nn.conv2d(x, WIDE_FILTER, 1, p), whole(batch, *image, 33))
        for batch, image in [(1, (14, 10)), (3, (9, 15))]
        for padding in ("SAME", "VALID", [[0, 0], [3, 0], [1, 4], [0, 0]])
    ),
    *(
        case(
            with_gradients(tf.nn.conv2d), whole(6, 15, 16, 33), whole(3, 3, 33, outputs), 1, padding
        )
        for outputs, padding in [(40, "SAME"), (128, "VALID")]
    ),
    case(lambda x: tf.nn.conv2d(x, LARGE_FILTER, 1, "SAME"), whole(2, 7, 7, 100)),
)

# Images this large are taken as one tall one, in which none may see its neighbours.
test_winograd_keeps_large_images_apart = agreement(
    case(with_gradients(tf.nn.conv2d), whole(3, 46, 43, 33), WIDE_FILTER, 1, "SAME"),
    case(lambda x: tf.nn.conv2d(x, WIDE_FILTER, 1, "SAME"), whole(5, 2, 1001, 33)),
    *(
        case(
            lambda x, rows=rows: tf.nn.conv2d(x, WIDE_FILTER, 1, [[0, 0], rows, [1, 0], [0, 0]]),
            whole(3, height, 110, 33),
        )
        for height in (20, 21)
        for rows in ([0, 0], [1, 1], [2, 2], [0, 1], [0, 3], [2, 0], [3, 1])
    ),
    case(
        lambda x: finite_parts(tf.nn.conv2d(x, WIDE_FILTER, 1, "SAME")),
        spoiled(whole(3, 14, 150, 33)),
    ),
)

test_winograd_confines_what_is_not_finite = agreement(
    case(
        lambda x: finite_parts(tf.nn.conv2d(x, WIDE_FILTER, 1, "SAME")),
        spoiled(whole(2, 14, 10, 33)),
    ),
    *(
        case(filter_gradient, spoiled(whole(11, 14, 10, 33)), whole(11, *image, 40), padding)
        for image, padding in [((14, 10), "SAME"), ((12, 8), "VALID")]
    ),
)

test_winograd_takes_the_largest_inputs = agreement(
    case(lambda x: tf.nn.conv2d(x, FAINT_FILTER, 1, "SAME"), whole(1, 8, 8, 33) * 2.0**125),
)


test_depthwise_convolutions = agreement(
    *(
        case(
            depthwise, whole(2, 9, 17, channels), whole(taps, taps, channels, each), strides, "SAME"
        )
        for channels, taps, each in [(40, 3, 1), (67, 5, 1), (16, 7, 1), (20, 3, 2)]
        for strides in ([1, 1, 1, 1], [1, 2, 2, 1])
    ),
)


test_depthwise_convolutions_of_colours = agreement(
    *(
        case(depthwise, whole(2, 19, 23, channels), whole(3, 4, channels, 1), [1] * 4, padding)
        for channels in (2, 3, 8)
        for padding in ("SAME", "VALID")
    ),
    case(
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME", dilations=[2, 3]),
        whole(1, 30, 21, 3),
        whole(3, 3, 3, 1),
    ),
    case(lambda x, w: tf.nn.conv2d(x, w, [2, 1], "SAME"), whole(2, 21, 9, 3), whole(3, 2, 1, 3)),
)


test_convolutions_with_few_outputs = agreement(
    *(
        case(
            with_gradients(tf.nn.conv2d),
            whole(2, 14, 11, depth),
            whole(*taps, depth, outputs),
            strides,
            padding,
        )
        for taps, depth, outputs in [
            ((3, 3), 24, 3),
            ((5, 4), 32, 6),
            ((3, 5), 70, 1),
            ((3, 3), 3, 40),
        ]
        for strides, padding in [
            (1, "SAME"),
            ([2, 1], "VALID"),
            (1, [[0, 0], [0, 5], [6, 1], [0, 0]]),
        ]
    ),
    case(
        lambda x, w: tf.raw_ops.Conv2D(
            input=x, filter=w, strides=[1] * 4, padding="SAME", dilations=[1, 2, 3, 1]
        ),
        whole(1, 14, 11, 64),
        whole(3, 3, 64, 2),
    ),
    case(tf.nn.conv1d, whole(3, 50, 40), whole(7, 40, 2), 1, "SAME"),
    case(tf.nn.conv3d, whole(1, 5, 6, 7, 64), whole(3, 3, 3, 64, 1), [1] * 5, "SAME"),
    case(
        lambda x, w: finite_parts(tf.nn.conv2d(x, w, 1, "SAME")),
        spoiled(whole(2, 14, 10, 33)),
        whole(3, 3, 33, 3),
    ),
)


def thinned(x, first, second, stride):
    """Only some places of the first layer are read, by two layers."""
    padded = tf.pad(x, [[0, 0], [1, 2], [2, 1], [0, 0]])
    y = tf.nn.relu(tf.nn.conv2d(padded, first, 1, "VALID") + first[0, 0, 0] + x)
    return [tf.nn.conv2d(y, filter, stride, "VALID") for filter in (second, -second)]


def cropped(x, filter, stride, padding):
    """The pool leaves out the last rows and columns of two layers."""
    for _ in range(2):
        x = tf.nn.relu(tf.nn.conv2d(x, filter, stride, padding) + filter[0, 0, 0])
    return tf.nn.max_pool2d(x, 4, 4, "VALID")


test_thinned_layers = agreement(
    *(
        case(cropped, whole(2, 27, 23, 5), whole(3, 2, 5, 5), stride, padding)
        for stride, padding in [(1, "SAME"), (2, "VALID"), (1, [[0, 0], [9, 1], [0, 5], [0, 0]])]
    ),
    case(
        lambda x, w: tf.nn.conv2d(x, w, 1, [[0, 0], [5, 0], [0, 0], [0, 0]])[:, :2],
        whole(1, 3, 3, 2),
        whole(2, 2, 2, 2),
    ),
    *(
        case(thinned, whole(2, *image, 5), whole(4, 4, 5, 5), whole(1, 1, 5, 3), stride)
        for image, stride in [((8, 6), 2), ((7, 9), [3, 2]), ((2, 5), [4, 1])]
    ),
)

test_movements = agreement(
    *(case(tf.transpose, whole(83, 131, dtype=dtype)) for dtype in (np.int8, np.float32, float)),
    *(case(lambda x, n=n: tf.stack([x + i for i in range(n)], -1), whole(301)) for n in (2, 3, 4)),
    *(case(lambda x, n=n: x[1::n], whole(1001)) for n in (2, 3, 4, 5)),
    case(tf.add, whole(301, 3), whole(3)),
    case(tf.roll, whole(3, 2000), 700, 1),
    case(tf.pad, whole(3, 2000), [[1, 0], [64, 333]]),
    case(lambda x: tf.pad(x, [[1, 1]])[:-2] - tf.pad(x, [[1, 1]])[2:], whole(3000)),
    case(tf.math.floordiv, integers(999, low=-(2**31), high=2**31), integers(999, low=1, high=99)),
)


def put_short_rows(update, base, x, index):
    return update(base, [[index]], tf.transpose(x)[None])


test_short_rows_at_one_index = agreement(
    *(
        case(put_short_rows, update, whole(3, 300, width), whole(width, 300), np.int32(index))
        for update in (tf.tensor_scatter_nd_update, tf.tensor_scatter_nd_add)
        for width, index in ((2, 0), (3, 1), (4, 2))
    ),
    case(
        lambda x, i: tf.math.unsorted_segment_max(tf.transpose(x), i, 3),
        whole(2, 300),
        np.int32(-1),
    ),
    case(
        lambda x, i: tf.math.unsorted_segment_sum(tf.transpose(x), i, 3), whole(2, 300), np.int32(2)
    ),
)


def sum_rows_again(x, w, ids):
    """The sums have the type of a temporary, which their own stage is the last to read."""
    return tf.cumsum(tf.math.unsorted_segment_sum(w @ tf.cumsum(x, 1), ids, x.shape[0]), 1)


def scatter_and_scan(x, ids):
    """The first scan's buffer is the scatter's too, which is still needed after the second."""
    scattered = tf.tensor_scatter_nd_add(tf.cumsum(x, 1), ids, x)
    scanned = tf.cumsum(scattered, 0)
    return scattered * scanned, tf.cumsum(scanned, 1) > 0


test_results_overwrite_only_what_is_dead = agreement(
    case(sum_rows_again, whole(8, 20_000), whole(64, 8), integers(64, high=8)),
    case(scatter_and_scan, integers(8, 20_000, low=-2, high=3), integers(8, 1, high=8)),
)

test_results_that_pass_the_caches = agreement(
    case(lambda x: (x + 1, x > 0, tf.cast(x, tf.float64)[::-1]), whole(7_000_003)),
    case(lambda x: (x * x[:, :1], tf.reduce_sum(x * x[:, :1], 1)), whole(2601, 2603)),
    case(lambda x: tf.broadcast_to(x, [2601, 2603]), whole(2601, 1)),
)

test_searches = agreement(
    *(case(tf.math.top_k, reals(3, 70_001), k) for k in (1, 20, 64, 100)),
    case(tf.math.top_k, whole(3, 5000), 10),
    case(tf.math.top_k, integers(3, 5000, low=-500, high=500), 10),
    *(case(tf.unique, integers(50_000, high=high)) for high in (100, 10**9)),
)
