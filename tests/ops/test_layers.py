"""Normalisation, biases, and the losses and metrics of classifiers."""

import numpy as np
import tensorflow as tf

from ops.harness import FLOATS, agreement, case, integers, reals, refusals, with_gradients

ops = tf.raw_ops
lrn = with_gradients(tf.nn.local_response_normalization)


def batch_norm(op, x, channels=3, **attributes):
    """Without the reserves that TensorFlow may leave unset."""
    count = 5 if attributes.get("is_training", True) else 3
    vectors = {name: reals(channels, low=0.5) for name in ("scale", "offset", "mean", "variance")}
    return case(with_gradients(lambda **given: op(**given)[:count]), x=x, **vectors, **attributes)


test_normalisation = agreement(
    *(
        batch_norm(op, reals(4, 2, 5, 3), is_training=training)
        for op in (ops.FusedBatchNorm, ops.FusedBatchNormV2, ops.FusedBatchNormV3)
        for training in (False, True)
    ),
    batch_norm(ops.FusedBatchNormV3, reals(4, 2, 5, 3), exponential_avg_factor=0.3, epsilon=0.1),
    batch_norm(ops.FusedBatchNormV3, reals(4, 3, 5, 2), data_format="NCHW"),
    batch_norm(ops.FusedBatchNormV3, reals(2, 3, 2, 2, 4), data_format="NCDHW"),
    batch_norm(ops.FusedBatchNormV3, reals(2, 2, 2, 4, 3), data_format="NDHWC", is_training=False),
    batch_norm(ops.FusedBatchNormV3, reals(1, 1, 1, 3), epsilon=0.5),
    *(batch_norm(ops.FusedBatchNormV3, reals(4, 2, 2, 3, dtype=t)) for t in FLOATS[:2]),
    case(
        lambda x, v: ops.FusedBatchNormV3(x=x, scale=v, offset=v, mean=[], variance=[])[:3],
        reals(0, 2, 2, 3),
        reals(3),
    ),
    case(lrn, reals(2, 3, 2, 19)),
    case(lrn, reals(2, 3, 2, 19), 2, 2.0, 0.1, 0.75),
    case(lrn, reals(2, 3, 2, 4), 0, 0.5, 0.3, 1.3),
    case(lrn, reals(1, 2, 2, 3), 100),
    case(tf.nn.local_response_normalization, reals(1, 2, 2, 7, dtype=np.float16), 1),
    case(ops.BiasAddGrad, out_backprop=reals(5, 3)),
    case(ops.BiasAddGrad, out_backprop=reals(0, 3)),
    case(ops.BiasAddGrad, out_backprop=integers(2, 3, 4)),
    case(ops.BiasAddGrad, out_backprop=reals(2, 3, 4, 5), data_format="NCHW"),
    case(ops.BiasAddV1, value=reals(2, 3), bias=reals(3)),
)

dense, sparse = ops.SoftmaxCrossEntropyWithLogits, ops.SparseSoftmaxCrossEntropyWithLogits
EXTREME = np.float32([[1e4, -1e4, 0], [-np.inf, 1, 2], [np.nan, 0, 0], [3, 3, 3], [np.inf, 0, 1]])


def masked_loss(x, labels):
    kept = labels >= 0
    return sparse(features=x[kept], labels=labels[kept])


test_classification = agreement(
    *(
        case(dense, features=reals(5, 7, dtype=t), labels=reals(5, 7, dtype=t, low=0, high=0.3))
        for t in FLOATS
    ),
    *(case(sparse, features=reals(5, 19, dtype=t), labels=integers(5, high=19)) for t in FLOATS),
    case(dense, features=reals(1, 4), labels=reals(3, 4)),
    case(dense, features=reals(3, 4), labels=reals(4)),
    case(dense, features=reals(0, 4), labels=reals(0, 4)),
    case(sparse, features=reals(0, 4), labels=integers(0)),
    case(sparse, features=EXTREME, labels=np.int64([1, 2, 1, 0, 1])),
    case(tf.nn.log_softmax, EXTREME[:4]),
    case(tf.nn.softmax, reals(2, 0)),
    case(masked_loss, reals(6, 4), np.int32([1, -1, 3, 0, -1, 2])),
    *(case(tf.nn.l2_loss, reals(*shape)) for shape in [(), (0, 2), (5, 7)]),
    *(
        case(
            tf.math.in_top_k,
            integers(9, low=-1, high=6),
            integers(9, 5, dtype="f", high=4),
            np.int32(k),
        )
        for k in (0, 1, 3, 9)
    ),
    case(ops.InTopK, predictions=EXTREME, targets=np.int64([2, 2, 1, 2, 2]), k=2),
)

test_refusals = refusals(
    ("index 4 is not in [0, 4)", case(sparse, features=reals(2, 4), labels=np.int32([0, 4]))),
    ("each of the 2 rows", case(sparse, features=reals(2, 4), labels=integers(3))),
    ("broadcast to a matrix", case(dense, features=reals(4), labels=reals(4))),
    ("each of the 5 channels", batch_norm(ops.FusedBatchNormV3, reals(1, 2, 2, 5))),
    ("must have rank 4", case(ops.LRN, input=reals(3, 3))),
)
