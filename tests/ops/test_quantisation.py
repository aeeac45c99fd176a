"""Quantisation and its imitations."""

import numpy as np
import tensorflow as tf

from ops.harness import agreement, case, integers, reals, refusals

raw = tf.raw_ops
MODES = ["MIN_COMBINED", "MIN_FIRST", "SCALED"]
RANGES = [(np.float32(a), np.float32(b)) for a, b in [(-1.5, 1.25), (0.3, 1.7), (0, 0)]]
LOWS, HIGHS = np.float32([-1.5, 0, -0.3, 0]), np.float32([1, 1.9, 2, 0])
TYPES = {tf.qint8: np.int8, tf.quint8: np.uint8, tf.qint16: np.int16, tf.quint16: np.uint16}


def quantize(x, low, high, dtype, **attributes):
    return raw.QuantizeV2(input=x, min_range=low, max_range=high, T=dtype, **attributes)


def dequantize(levels, low, high, dtype, **attributes):
    x = tf.bitcast(levels, dtype)
    return raw.Dequantize(input=x, min_range=low, max_range=high, **attributes)


def with_gradient(function):
    def both(weights, *inputs, **attributes):
        y = function(*inputs, **attributes)
        return y, tf.gradients(y, list(inputs), weights)

    both.__name__ = function.__name__
    return both


# TensorFlow hands two 8-bit forms to oneDNN where it can, which rounds differently and ignores the
# lowest level: MIN_FIRST to quint8, and HALF_TO_EVEN. Those are compared in 16 bits.
test_quantize = agreement(
    *(
        case(quantize, reals(40), *ends, t, mode=mode)
        for t in TYPES
        for mode in MODES
        for ends in RANGES[: 3 if t is tf.qint8 else 1]
        if (t, mode) != (tf.quint8, "MIN_FIRST")
    ),
    *(
        case(quantize, reals(3, 4, 5), LOWS, HIGHS, tf.qint8, mode=mode, axis=1)
        for mode in ("MIN_COMBINED", "SCALED")
    ),
    *(
        case(
            quantize, np.arange(-130, 130, 0.5, np.float32), -32767, 32767, tf.qint16, **attributes
        )
        for attributes in (
            {"mode": "SCALED", "narrow_range": True},
            {"mode": "SCALED", "round_mode": "HALF_TO_EVEN"},
        )
    ),
    *(
        case(dequantize, integers(20, dtype=held, low=-999, high=999), *RANGES[0], t, mode=mode)
        for t, held in TYPES.items()
        for mode in MODES
    ),
    case(dequantize, integers(9, dtype=np.int8), -3, 1, tf.qint8, mode="SCALED", narrow_range=True),
    case(dequantize, integers(4, 3, dtype=np.uint8, high=256), LOWS, HIGHS, tf.quint8, axis=0),
)

q = tf.quantization
ROUND_TRIPS = [
    {},
    {"range_given": True},
    {"range_given": True, "signed_input": False, "num_bits": 3},
    {"range_given": True, "narrow_range": True, "round_mode": "HALF_UP", "num_bits": 4},
]

test_round_trip = agreement(
    *(
        case(with_gradient(q.quantize_and_dequantize_v2), reals(30), reals(30), *RANGES[0], **each)
        for each in ROUND_TRIPS
    ),
    case(q.quantize_and_dequantize_v2, reals(5, 4, 2), LOWS, HIGHS, axis=1),
    case(
        raw.QuantizeAndDequantizeV3,
        input=reals(5, 4, 2),
        input_min=LOWS,
        input_max=HIGHS + 1,
        num_bits=8,
        axis=1,
    ),
    case(
        raw.QuantizeAndDequantizeV3,
        input=reals(9, dtype=float),
        input_min=-1,
        input_max=1,
        num_bits=5,
    ),
)

fake_arguments = with_gradient(q.fake_quant_with_min_max_args)
fake_variables = with_gradient(q.fake_quant_with_min_max_vars)
fake_channels = with_gradient(q.fake_quant_with_min_max_vars_per_channel)

test_fake = agreement(
    case(fake_arguments, reals(30), reals(30) * 4),
    case(fake_arguments, reals(30), reals(30), min=-0.1, max=1.3, num_bits=3, narrow_range=True),
    *(case(fake_variables, reals(6, 5), reals(6, 5), *ends, num_bits=4) for ends in RANGES),
    case(fake_channels, reals(3, 5, 4), reals(3, 5, 4), LOWS, HIGHS),
)

test_refusals = refusals(
    ("below its start", case(quantize, reals(3), np.float32(1), np.float32(0), tf.qint8)),
    ("3 elements", case(q.fake_quant_with_min_max_vars_per_channel, reals(2, 3), LOWS, HIGHS)),
    ("between 2 and 16", case(q.fake_quant_with_min_max_args, reals(3), num_bits=17)),
)
