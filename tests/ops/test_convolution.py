"""Convolutions and their gradients."""

import numpy as np
import tensorflow as tf

from ops.harness import FLOATS, agreement, case, integers, reals, refusals, with_gradients

ops = tf.raw_ops
conv2d = with_gradients(tf.nn.conv2d)
conv3d = with_gradients(tf.nn.conv3d)
depthwise = with_gradients(tf.compat.v1.nn.depthwise_conv2d_native)


def small(*shape, dtype=np.float32):
    return reals(*shape, dtype=dtype, low=-0.5, high=0.5)


def by_sums(x, w, strides, padding, dilations=(1, 1), first=False):
    """Conv2D with its gradients in NumPy, for what TensorFlow's CPU kernels lack."""
    padded = np.pad(x, padding).astype(float)
    groups = x.shape[3] // w.shape[2]
    spans = [(w.shape[i] - 1) * dilations[i] + 1 for i in range(2)]
    size = [(padded.shape[1 + i] - spans[i]) // strides[i] + 1 for i in range(2)]
    y = np.zeros((len(x), *size, groups, w.shape[3] // groups))
    dy = (np.arange(y.size) * 7 % 17 - 8) / 8
    if first:
        dy = dy.reshape(len(x), -1, *size).transpose(0, 2, 3, 1)
    dy = dy.reshape(y.shape)
    dx, dw = np.zeros_like(padded), np.zeros(w.shape)
    for tap in np.ndindex(w.shape[:2]):
        rows, columns = (
            slice(t * d, t * d + (n - 1) * s + 1, s)
            for t, d, n, s in zip(tap, dilations, size, strides, strict=True)
        )
        seen = padded[:, rows, columns].reshape(*y.shape[:4], -1)
        weights = w[tap].reshape(w.shape[2], groups, -1)
        y += np.einsum("nhwgc,cgo->nhwgo", seen, weights)
        dx[:, rows, columns] += np.einsum("nhwgo,cgo->nhwgc", dy, weights).reshape(*y.shape[:3], -1)
        dw[tap] = np.einsum("nhwgc,nhwgo->cgo", seen, dy).reshape(w.shape[2:])
    dx = dx[tuple(slice(low, low + n) for (low, _), n in zip(padding, x.shape, strict=True))]
    order = (0, 3, 1, 2) if first else (0, 1, 2, 3)
    results = y.reshape(*y.shape[:3], -1).transpose(order), dx.transpose(order), dw
    if first:
        x, padding = x.transpose(order).copy(), [padding[i] for i in order]
    data_format = "NCHW" if first else "NHWC"
    test = case(conv2d, x, w, list(strides), padding, data_format, list(dilations))
    return test.gives(*(result.astype(x.dtype) for result in results))


UNEVEN = [[0, 0], [3, 1], [0, 4], [0, 0]]

test_plane = agreement(
    *(
        case(conv2d, small(3, 9, 8, 3), small(*window, 3, 5), strides, padding)
        for window, strides, padding in [
            ((3, 3), 1, "SAME"),
            ((3, 3), 2, "SAME"),
            ((1, 1), 1, "VALID"),
            ((1, 1), 2, "VALID"),
            ((2, 5), [3, 2], "SAME"),
            ((4, 4), 4, "VALID"),
            ((7, 7), 2, "SAME"),
            ((9, 8), 1, "VALID"),
            ((3, 2), [2, 1], UNEVEN),
        ]
    ),
    *(
        case(conv2d, small(2, 4, 4, 2, dtype=t), small(2, 2, 2, 3, dtype=t), 2, "SAME")
        for t in FLOATS
    ),
    case(conv2d, small(2, 6, 6, 96), small(3, 3, 96, 96), 1, "SAME").within(1e-4),
    case(conv2d, small(2, 7, 7, 160), small(3, 3, 160, 160), 2, "SAME").within(1e-4),
    case(conv2d, small(0, 5, 5, 2), small(3, 3, 2, 4), 1, "SAME"),
    case(tf.nn.conv2d, integers(2, 5, 5, 2), integers(2, 2, 2, 3), 1, "SAME"),
    case(with_gradients(tf.nn.conv1d), small(2, 11, 3), small(4, 3, 2), 3, "SAME"),
    by_sums(small(2, 9, 8, 3), small(3, 2, 3, 4), (1, 1), UNEVEN, dilations=(2, 3)),
    by_sums(small(2, 9, 8, 3), small(3, 2, 3, 4), (2, 1), UNEVEN, dilations=(2, 3)),
    by_sums(small(2, 9, 8, 6), small(3, 4, 2, 9), (2, 2), UNEVEN),
    by_sums(small(2, 9, 8, 4), small(3, 3, 2, 2), (1, 3), UNEVEN, first=True),
    by_sums(small(1, 9, 8, 4, dtype=float), small(3, 2, 2, 6, dtype=float), (2, 1), UNEVEN, (2, 3)),
)

test_many_small_groups = agreement(
    *(
        by_sums(small(2, 7, 6, groups * inputs), small(3, 2, inputs, groups * outputs), *sliding)
        for groups, inputs, outputs in [(32, 4, 4), (19, 3, 2), (17, 1, 3), (16, 9, 4)]
        for sliding in [((1, 1), UNEVEN), ((2, 3), UNEVEN), ((1, 1), UNEVEN, (2, 3))]
    )
)

test_transposed = agreement(
    *(
        case(with_gradients(tf.nn.conv2d_transpose), small(2, 3, 4, 5), small(k, k, 2, 5), *rest)
        for k, *rest in [(3, [2, 6, 8, 2], 2), (4, [2, 5, 7, 2], 2), (2, [2, 9, 12, 2], 3, "VALID")]
    ),
    case(
        ops.Conv2DBackpropInput,
        input_sizes=[6, 8],
        filter=small(3, 3, 2, 5),
        out_backprop=small(2, 3, 4, 5),
        strides=[1, 2, 2, 1],
        padding="SAME",
    ),
    case(tf.nn.conv3d_transpose, small(1, 2, 3, 2, 2), small(3, 2, 3, 4, 2), [1, 4, 6, 4, 4], 2),
)

test_depthwise_and_volume = agreement(
    *(
        case(depthwise, small(2, 9, 8, 19), small(k, k, 19, multiplier), [1, s, s, 1], padding)
        for k, multiplier, s, padding in [
            (3, 1, 1, "SAME"),
            (5, 1, 2, "SAME"),
            (4, 2, 2, "VALID"),
            (3, 3, 1, UNEVEN),
        ]
    ),
    case(depthwise, small(0, 4, 4, 2), small(3, 3, 2, 2), [1] * 4, "SAME").gives(
        *(np.zeros(shape, np.float32) for shape in [(0, 4, 4, 4), (0, 4, 4, 2), (3, 3, 2, 2)])
    ),
    case(conv3d, small(2, 5, 4, 6, 2), small(3, 3, 3, 2, 3), [1] * 5, "SAME"),
    case(conv3d, small(2, 5, 7, 6, 2), small(2, 3, 4, 2, 3), [1, 1, 2, 2, 1], "VALID"),
    case(
        conv3d,
        small(1, 5, 4, 3, 2, dtype=float),
        small(3, 2, 1, 2, 3, dtype=float),
        [1] * 5,
        "SAME",
    ),
)


def backward(op, strides=(1, 1, 1, 1), **inputs):
    return case(op, strides=list(strides), padding="VALID", **inputs)


test_refusals = refusals(
    ("do not make groups", backward(ops.Conv2D, input=small(1, 4, 4, 5), filter=small(1, 1, 2, 2))),
    (
        "do not divide among",
        backward(ops.Conv2D, input=small(1, 4, 4, 4), filter=small(1, 1, 2, 3)),
    ),
    ("must have rank 4", backward(ops.Conv2D, input=small(1, 4, 4, 2), filter=small(1, 2, 2))),
    ("does not fit", backward(ops.Conv2D, input=small(1, 2, 2, 1), filter=small(5, 5, 1, 1))),
    (
        "the filter is for 2",
        backward(ops.DepthwiseConv2dNative, input=small(1, 4, 4, 4), filter=small(1, 1, 2, 1)),
    ),
    (
        "'out_backprop' must be float32[1,3,3,2]",
        backward(
            ops.Conv2DBackpropInput,
            input_sizes=[1, 4, 4, 1],
            filter=small(2, 2, 1, 2),
            out_backprop=small(1, 4, 4, 2),
        ),
    ),
)
