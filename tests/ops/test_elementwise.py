"""Arithmetic, bits, casts and activations."""

import numpy as np
import tensorflow as tf

from ops.harness import (
    COMPLEX,
    EDGES,
    FLOATS,
    SIGNED,
    UNSIGNED,
    agreement,
    case,
    integers,
    reals,
    refusals,
)

raw = tf.raw_ops
HALVES = np.arange(-3, 3.25, 0.25, dtype=np.float32)
DIVISIONS = [raw.Div, raw.FloorDiv, raw.FloorMod, raw.TruncateDiv]
GUARDED = [raw.DivNoNan, raw.MulNoNan, raw.Xdivy, raw.Xlogy, raw.Xlog1py]
FROM_RESULT = [raw.InvGrad, raw.ReciprocalGrad, raw.SqrtGrad, raw.RsqrtGrad]
FROM_RESULT += [raw.SigmoidGrad, raw.TanhGrad]
ACTIVATIONS = [raw.Elu, raw.Selu, raw.Softplus, raw.Softsign, raw.LeakyRelu, raw.Relu6]
FROM_FEATURES = [raw.ReluGrad, raw.Relu6Grad, raw.LeakyReluGrad, raw.SoftplusGrad, raw.SoftsignGrad]


def extremes(dtype):
    ends = np.iinfo(dtype)
    return np.array([ends.min, ends.min + 1, 0, 1, 2, 7, 100, ends.max - 1, ends.max], dtype)


def divisors(dtype):
    return np.array([[1], [3], [7], [np.iinfo(dtype).max], [-4 if dtype in SIGNED else 4]], dtype)


test_integers = agreement(
    *(case(f, x=extremes(t), y=divisors(t)) for f in DIVISIONS for t in SIGNED + UNSIGNED),
    *(
        case(f, x=extremes(t), y=divisors(t))
        for f in (raw.Mod, raw.TruncateMod)
        for t in SIGNED[2:]
    ),
    *(case(tf.pow, integers(4, 1, dtype=t, low=-3), integers(9, dtype=t, high=70)) for t in SIGNED),
    *(case(tf.sign, extremes(t)) for t in SIGNED),
    case(raw.Round, x=extremes(np.int64)).gives(extremes(np.int64)),  # TensorFlow gives zeros
    case(tf.pow, integers(5, low=-9), 3),
)

test_bits = agreement(
    *(
        case(f, x=extremes(t), y=extremes(t)[:, None])
        for f in (raw.BitwiseAnd, raw.BitwiseOr, raw.BitwiseXor, raw.LeftShift, raw.RightShift)
        for t in (np.int8, np.uint16, np.int32, np.uint64)
    ),
    *(case(f, x=extremes(t)) for f in (raw.Invert, raw.PopulationCount) for t in SIGNED + UNSIGNED),
)

test_arithmetic = agreement(
    *(case(f, x=EDGES[:, None], y=EDGES) for f in [*GUARDED, raw.Pow]),
    *(
        case(f, x=reals(2, 1, dtype=t), y=reals(5, dtype=t, low=0.25))
        for f in GUARDED
        for t in (np.float16, np.float64, np.complex64)
    ),
    *(
        case(
            raw.TruncateMod, x=reals(999, dtype=t) * 7 ** integers(999, high=powers, dtype=t), y=y
        ).within(0)
        for t in (np.float32, np.float64)
        for powers in (7, 30)
        for y in (reals(999, dtype=t), t(0.1), np.resize(EDGES, 999).astype(t))
    ),
    *(case(f, x=HALVES, y=np.float32([[0.75], [-2]])) for f in [*DIVISIONS, raw.TruncateMod]),
    *(case(f, x=x) for f in (raw.Round, raw.Rint, raw.Sign, raw.Inv) for x in (HALVES, EDGES)),
    *(case(f, x=reals(7, dtype=t)) for f in (raw.Sign, raw.Inv) for t in FLOATS + COMPLEX),
    *(case(tf.pow, reals(7, dtype=t, low=0.1), reals(7, dtype=t)) for t in FLOATS + COMPLEX),
    *(case(tf.pow, EDGES, exponent) for exponent in (0, 0.5, 1, 2, 3, -1)),
    *(case(f, y=reals(7, dtype=t), dy=reals(7, dtype=t)) for f in FROM_RESULT for t in COMPLEX),
    *(case(f, y=reals(7), dy=reals(7)) for f in FROM_RESULT),
    *(
        case(tf.math.nextafter, x[:, None], x).gives(np.nextafter(x[:, None], x)).within(0)
        for x in (EDGES, EDGES.astype(float))
    ),
    case(raw.ClipByValue, t=reals(3, 4), clip_value_min=reals(3, 4), clip_value_max=np.float32(2)),
    case(raw.ClipByValue, t=integers(9), clip_value_min=2, clip_value_max=6),
    case(raw.AccumulateNV2, inputs=[reals(3), reals(3)], shape=[3]),
    case(tf.math.xlogy, reals(0, 3), reals()),
)

test_comparisons = agreement(
    *(
        case(f, np.float32([0, 1, np.inf, -np.inf, np.nan]).astype(t))
        for f in (tf.math.is_nan, tf.math.is_inf, tf.math.is_finite)
        for t in FLOATS
    ),
    case(raw.ApproximateEqual, x=reals(20), y=reals(20), tolerance=1),
    case(raw.ApproximateEqual, x=EDGES, y=EDGES + np.float32(1e-6)),
    *(
        case(raw.Bucketize, input=x, boundaries=boundaries)
        for x in (EDGES, HALVES.astype(float), integers(3, 4, low=-3, dtype=np.int64))
        for boundaries in ([], [0.5], [-1, 0, 0, 1, 2.5], np.linspace(-3, 3, 49).tolist())
    ),
)

PARTS = [tf.math.real, tf.math.imag, tf.math.conj, tf.math.angle, tf.abs]
TARGETS = [bool, np.uint8, np.int64, *FLOATS, np.complex64]

test_conversions = agreement(
    *(case(f, reals(5, dtype=t)) for f in PARTS for t in COMPLEX),
    case(tf.complex, reals(3, 1), reals(4)),
    *(
        case(tf.cast, (reals(9, low=0) * 50).astype(source), target).within(0)
        for source in [bool, np.int8, np.uint32, np.uint64, *FLOATS, np.complex128]
        for target in TARGETS
        if source != target
    ),
    *(
        case(raw.Cast, x=reals(9, dtype=source), DstT=target, Truncate=True).within(0)
        for source, target in [(np.float32, t) for t in FLOATS[:2]] + [(float, np.float32)]
    ),
    case(tf.bitcast, reals(5), tf.int32),
    case(tf.bitcast, reals(2, 3, dtype=float), tf.uint16),
    case(tf.bitcast, integers(5, 4, dtype=np.int8, low=-99), tf.int32),
)

test_activations = agreement(
    *(case(f, features=reals(9, dtype=t, low=-8, high=8)) for f in ACTIVATIONS for t in FLOATS),
    *(case(f, features=EDGES) for f in ACTIVATIONS),
    *(case(f, gradients=reals(25), features=HALVES * 3) for f in FROM_FEATURES),
    *(case(f, gradients=reals(25), outputs=HALVES / 3) for f in (raw.EluGrad, raw.SeluGrad)),
    case(raw.ReluGrad, gradients=integers(9), features=integers(9, low=-9)),
    case(raw.LeakyRelu, features=reals(9), alpha=3.0),
)

test_refusals = refusals(
    *(("division by zero", case(f, x=integers(3), y=np.int32([1, 0, 2]))) for f in DIVISIONS),
    ("negative integer powers", case(tf.pow, integers(2), np.int32([2, -1]))),
    ("must be sorted", case(raw.Bucketize, input=reals(3), boundaries=[1, 0])),
    ("a scalar", case(raw.ClipByValue, t=reals(3), clip_value_min=reals(2), clip_value_max=1.0)),
)
