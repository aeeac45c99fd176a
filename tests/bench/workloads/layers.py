"""A network is written once, as a function of `layers` and its input. Survey makes its weights,
and each other class here computes the same layers as that framework's experts would.

Images are [rows, height, width, channels], kernels end in [inputs, outputs], and tokens are
[rows * length, width]. An activation is None, "relu", "relu6" or "gelu". A convolution pads by half
its size. An LSTM's gates are in the order input, forget, cell, output.
"""

import math

import numpy as np

NORM_EPSILON = 1e-5
BATCH_NORM = ("mean", "variance", "shift", "scale")


class Survey:
    """Runs a network on shapes: makes random weights that keep activations near 1, and counts
    the arithmetic of its products."""

    def __init__(self, random):
        self.random, self.weights = random, {}
        self.products = []  # each one's operations
        self.unread_bytes = 0  # rows of embeddings that a step cannot touch

    def make(self, name, shape, middle=0.0, spread=0.1):
        values = self.random.random(shape, np.float32)
        values *= 2 * spread
        values += middle - spread
        self.weights[name] = values

    def kernel(self, name, shape, uses, bias=None):
        self.make(f"{name}_kernel", shape, spread=(3 / math.prod(shape[:-1])) ** 0.5)
        self.make(f"{name}_bias", bias or shape[-1])
        self.products.append(2 * uses * math.prod(shape))

    def dense(self, name, x, width, activation=None):
        self.kernel(name, (x[1], width), x[0])
        return x[0], width

    def convolution(self, name, x, channels, size, stride=1, activation=None, normed=False):
        """With `channels` None it is depthwise."""
        image = (x[0], *(-(-side // stride) for side in x[1:3]))
        self.kernel(name, (size, size, x[3] if channels else 1, channels or x[3]), math.prod(image))
        for part in BATCH_NORM * normed:
            self.make(f"{name}_{part}", channels or x[3], middle=part in ("variance", "scale"))
        return *image, channels or x[3]

    def max_pool(self, x, size, padding=0):
        """Of stride 2. Only what is not negative may be padded."""
        return x[0], *((side + 2 * padding - size) // 2 + 1 for side in x[1:3]), x[3]

    def embedding(self, x, vocabulary, width):
        """Of the words and their places."""
        self.make("words", (vocabulary, width), spread=1.0)
        self.make("places", (x[1], width), spread=1.0)
        self.unread_bytes += 4 * width * max(0, vocabulary - math.prod(x))
        return math.prod(x), width

    def norm(self, name, x):
        self.make(f"{name}_scale", x[1], middle=1.0)
        self.make(f"{name}_shift", x[1])
        return x

    def attention(self, q, k, v, length, heads, causal):
        self.products.append((2 if causal else 4) * length * math.prod(q))
        return q

    def lstm(self, name, x, length):
        self.kernel(name, (x[1], 4 * x[1]), x[0])
        self.make(f"{name}_recurrent", (x[1], 4 * x[1]), spread=(3 / x[1]) ** 0.5)
        self.products.append(self.products[-1])
        return x

    def images(self, x):
        return x

    def add(self, x, y, activation=None):
        return x

    def average(self, x):
        return x[0], x[3]

    def flatten(self, x):
        return x[0], math.prod(x[1:])


def fold_batch_norms(weights):
    """The same network's weights, with each batch norm in its convolution's kernel and bias."""
    weights = dict(weights)
    for name in [key.removesuffix("_mean") for key in weights if key.endswith("_mean")]:
        mean, variance, shift, scale = (weights.pop(f"{name}_{part}") for part in BATCH_NORM)
        factor = scale / np.sqrt(variance + np.float32(NORM_EPSILON))
        weights[f"{name}_kernel"] = weights[f"{name}_kernel"] * factor
        weights[f"{name}_bias"] = (weights[f"{name}_bias"] - mean) * factor + shift
    return weights


class Layers:
    """What the frameworks share. Only TensorFlow's layers take batch norms that are not folded."""

    def __init__(self, weights):
        self.weights = weights

    def parts(self, name, *parts):
        return [self.weights[f"{name}_{part}"] for part in parts or ("kernel", "bias")]

    def images(self, x):
        return x

    def add(self, x, y, activation=None):
        return self.activate(x + y, activation)
