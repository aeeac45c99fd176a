"""Keras models with random weights. Each function gives a model and feeds for it."""

import keras
import numpy as np
from keras import layers

from support.saved import randomise


def calibrate(model, images):
    """Gives each batch norm the statistics of its input. Without that, a deep random network's
    output hardly depends on its images."""
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model([images], training=True)


def application(name):
    images = np.random.default_rng(0).uniform(0, 255, (4, 224, 224, 3)).astype(np.float32)
    inputs = keras.Input(images.shape[1:], name="images")
    build = getattr(keras.applications, name)
    model = randomise(build(weights=None, input_tensor=inputs, classifier_activation=None))
    calibrate(model, images)
    return model, {"images": images}


def small_convolutional():
    """The large ones' kinds of block, with weights on both sides of the size that workers read."""
    images = keras.Input((12, 12, 3), name="images")
    x = layers.Conv2D(48, 3, strides=2, padding="same")(layers.Rescaling(1 / 255)(images))
    skip = x = layers.ReLU()(layers.BatchNormalization()(x))
    x = layers.ReLU(6)(layers.BatchNormalization()(layers.Conv2D(400, 1, use_bias=False)(x)))
    x = layers.BatchNormalization()(layers.DepthwiseConv2D(5, padding="same", use_bias=False)(x))
    x = layers.Activation("swish")(x)
    pooled = layers.GlobalAveragePooling2D(keepdims=True)(x)
    x *= layers.Conv2D(400, 1, activation="sigmoid")(layers.Conv2D(8, 1)(pooled))
    x = layers.BatchNormalization()(layers.Conv2D(48, 3, padding="same")(x)) + skip
    x = layers.Flatten()(layers.MaxPool2D(3, 2)(layers.ZeroPadding2D()(x)))
    scores = layers.Dense(10)(layers.BatchNormalization()(layers.Dense(64)(x)))
    feed = np.random.default_rng(0).uniform(0, 255, (5, 12, 12, 3)).astype(np.float32)
    return randomise(keras.Model(images, scores)), {"images": feed}


def random_tokens(rows, length, vocabulary):
    return {"tokens": np.random.default_rng(0).integers(0, vocabulary, (rows, length), np.int32)}


def lstm(rows=5, length=9, width=64, vocabulary=200):
    tokens = keras.Input((length,), dtype="int32", name="tokens")
    x = layers.LSTM(width, return_sequences=True)(layers.Embedding(vocabulary, width)(tokens))
    model = keras.Model(tokens, layers.Dense(10)(layers.LSTM(width)(x)))
    return randomise(model), random_tokens(rows, length, vocabulary)


def transformer(rows=5, length=9, width=96, blocks=1, vocabulary=200):
    tokens = keras.Input((length,), dtype="int32", name="tokens")
    x = layers.Embedding(vocabulary, width)(tokens)
    x += np.sin(np.outer(np.arange(length), 0.9 ** np.arange(width)), dtype=np.float32)
    for _ in range(blocks):
        attended = layers.MultiHeadAttention(4, width // 4, dropout=0.1)(x, x)
        x = layers.LayerNormalization()(x + attended)
        hidden = layers.Dense(4 * width, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(width)(layers.Dropout(0.1)(hidden)))
    model = keras.Model(tokens, layers.Dense(10)(layers.GlobalAveragePooling1D()(x)))
    return randomise(model), random_tokens(rows, length, vocabulary)


SMALL = {"convolutional": small_convolutional, "lstm": lstm, "transformer": transformer}
LARGE = {
    "ResNet50": lambda: application("ResNet50"),
    "MobileNetV2": lambda: application("MobileNetV2"),
    "EfficientNetB0": lambda: application("EfficientNetB0"),
    "LSTM": lambda: lstm(32, 128, 256, 10_000),
    "Transformer": lambda: transformer(16, 128, 256, 4, 10_000),
}
