"""A forward pass, a backward pass and Adam's update. The result is the last step's loss."""

from typing import ClassVar

import numpy as np

from bench.workloads.base import Workload

RATE, BETA1, BETA2, EPSILON = 1e-4, 0.9, 0.999, 1e-8
NORM_EPSILON = 1e-5


class Training(Workload):
    """A subclass fills `weights` and the feeds `x` and `labels`, and gives for each framework a
    function from weights and `x` to logits of shape [labels, classes]."""

    tolerance = 1e-3  # Adam takes a full step along a gradient that is all rounding

    def tensorflow(self):
        import tensorflow as tf

        weights = {name: tf.Variable(array) for name, array in self.weights.items()}
        moments = {
            name: [tf.Variable(tf.zeros(array.shape)) for _ in range(2)]
            for name, array in self.weights.items()
        }
        count = tf.Variable(0.0)

        def step(x, labels):
            with tf.GradientTape() as tape:
                logits = self.tensorflow_logits(weights, x)
                loss = tf.reduce_mean(
                    tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
                )
            gradients = tape.gradient(loss, weights)
            t = tf.identity(count.assign_add(1.0))
            powers = {"beta1_power": BETA1**t, "beta2_power": BETA2**t}
            # This op adds its epsilon before the bias correction; the other peers add it after.
            epsilon = EPSILON * tf.sqrt(1 - powers["beta2_power"])
            settings = {"lr": RATE, "beta1": BETA1, "beta2": BETA2, "epsilon": epsilon, **powers}
            updates = []
            for name, (m, v) in moments.items():
                handles = {"var": weights[name].handle, "m": m.handle, "v": v.handle}
                gradient = tf.convert_to_tensor(gradients[name])
                updates.append(tf.raw_ops.ResourceApplyAdam(grad=gradient, **handles, **settings))
            with tf.control_dependencies(updates):
                return {"loss": tf.identity(loss)}

        return step

    def jax(self):
        import jax
        import jax.numpy as jnp

        def mean_loss(weights, x, labels):
            scores = jax.nn.log_softmax(self.jax_logits(weights, x))
            return -jnp.take_along_axis(scores, labels[:, np.newaxis], axis=1).mean()

        def step(state, x, labels):
            weights, m, v, t = state
            loss, gradients = jax.value_and_grad(mean_loss)(weights, x, labels)
            t += 1

            def moved(weight, m, v):
                return weight - RATE / (1 - BETA1**t) * m / (jnp.sqrt(v / (1 - BETA2**t)) + EPSILON)

            m = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, m, gradients)
            v = jax.tree.map(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, v, gradients)
            return (jax.tree.map(moved, weights, m, v), m, v, t), {"loss": loss}

        m, v = (jax.tree.map(np.zeros_like, self.weights) for _ in range(2))
        return (self.weights, m, v, np.float32(0)), step

    def torch(self, optimise):
        import torch

        weights = {name: torch.tensor(w, requires_grad=True) for name, w in self.weights.items()}
        adam = torch.optim.Adam(weights.values(), RATE, (BETA1, BETA2), EPSILON, fused=True)

        @optimise
        def mean_loss(x, labels):
            return torch.nn.functional.cross_entropy(self.torch_logits(weights, x), labels.long())

        def step(x, labels):
            adam.zero_grad()
            loss = mean_loss(x, labels)
            loss.backward()
            adam.step()
            return {"loss": loss.detach()}

        return step


def affine(weights, name, x):
    return x @ weights[f"{name}_kernel"] + weights[f"{name}_bias"]


def tensorflow_affine(weights, name, x):
    """TensorFlow fuses BiasAdd into a product, but not Add."""
    import tensorflow as tf

    return tf.nn.bias_add(x @ weights[f"{name}_kernel"], weights[f"{name}_bias"])


def torch_affine(weights, name, x):
    return weights[f"{name}_bias"].addmm(x, weights[f"{name}_kernel"])


class Perceptron(Training):
    name = "mlp"
    sizes: ClassVar = {"small": (33, 100), "middle": (256, 1024), "large": (1000, 2048)}

    def __init__(self, rows, width):
        super().__init__()
        self.weights = self.layer("first", 784, width) | self.layer("second", width, width)
        self.weights |= self.layer("last", width, 10)
        self.feeds = {"x": self.normal(rows, 784), "labels": self.random.integers(0, 10, rows, "i")}

    @staticmethod
    def logits(weights, x, layer, relu):
        x = relu(layer(weights, "first", x))
        return layer(weights, "last", relu(layer(weights, "second", x)))

    def tensorflow_logits(self, weights, x):
        import tensorflow as tf

        return self.logits(weights, x, tensorflow_affine, tf.nn.relu)

    def jax_logits(self, weights, x):
        import jax

        return self.logits(weights, x, affine, jax.nn.relu)

    def torch_logits(self, weights, x):
        return self.logits(weights, x, torch_affine, lambda x: x.relu_())


class Transformer(Training):
    """A causal language model, with the norm before each block."""

    name = "transformer"
    sizes: ClassVar = {
        "small": (1, 64, 3, 17, 101),
        "middle": (2, 256, 8, 96, 2000),
        "large": (4, 512, 7, 250, 8000),
    }
    heads = 4

    def __init__(self, layers, width, rows, length, vocabulary):
        super().__init__()
        self.layers, self.width = layers, width
        self.by_head = (rows, length, self.heads, width // self.heads)
        self.weights = {
            "words": self.normal(vocabulary, width),
            "places": self.normal(length, width),
            **self.layer("last", width, vocabulary),
        }
        for i in range(layers):
            for name in ("query", "key", "value", "mix"):
                self.weights |= self.layer(f"{name}{i}", width, width)
            self.weights |= self.layer(f"up{i}", width, 4 * width)
            self.weights |= self.layer(f"down{i}", 4 * width, width)
            for name in (f"before_attention{i}", f"before_up{i}"):
                self.weights[f"{name}_scale"] = np.ones(width, np.float32)
                self.weights[f"{name}_shift"] = np.zeros(width, np.float32)
        text = self.random.integers(0, vocabulary, (rows, length + 1), "i")
        self.feeds = {"x": text[:, :-1].copy(), "labels": text[:, 1:].ravel()}

    def logits(self, weights, x, layer, norm, attend, gelu):
        """`x` is the embedded text. It and all that `attend` takes and gives is [tokens, width]."""

        def normed(name, x):
            return norm(x, weights[f"{name}_scale"], weights[f"{name}_shift"])

        for i in range(self.layers):
            h = normed(f"before_attention{i}", x)
            h = attend(*(layer(weights, f"{name}{i}", h) for name in ("query", "key", "value")))
            x = x + layer(weights, f"mix{i}", h)
            h = gelu(layer(weights, f"up{i}", normed(f"before_up{i}", x)))
            x = x + layer(weights, f"down{i}", h)
        return layer(weights, "last", x)

    def tensorflow_logits(self, weights, x):
        import tensorflow as tf

        _, length, _, depth = self.by_head
        future = np.triu(np.full((length, length), -1e9, np.float32), 1)

        def norm(x, scale, shift):
            mean, variance = tf.nn.moments(x, [1], keepdims=True)
            return (x - mean) * tf.math.rsqrt(variance + NORM_EPSILON) * scale + shift

        def attend(*parts):
            q, k, v = (tf.transpose(tf.reshape(p, self.by_head), (0, 2, 1, 3)) for p in parts)
            mixed = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * depth**-0.5 + future) @ v
            return tf.reshape(tf.transpose(mixed, (0, 2, 1, 3)), (-1, self.width))

        x = tf.reshape(tf.gather(weights["words"], x) + weights["places"], (-1, self.width))
        return self.logits(weights, x, tensorflow_affine, norm, attend, tf.nn.gelu)

    def jax_logits(self, weights, x):
        import jax

        def norm(x, scale, shift):
            return jax.nn.standardize(x, epsilon=NORM_EPSILON) * scale + shift

        def attend(*parts):
            q, k, v = (part.reshape(self.by_head) for part in parts)
            return jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(-1, self.width)

        def gelu(x):
            return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))  # far faster than jax.nn.gelu's erfc

        x = (weights["words"][x] + weights["places"]).reshape(-1, self.width)
        return self.logits(weights, x, affine, norm, attend, gelu)

    def torch_logits(self, weights, x):
        from torch.nn import functional

        def norm(x, scale, shift):
            return functional.layer_norm(x, (self.width,), scale, shift, NORM_EPSILON)

        def attend(*parts):
            q, k, v = (part.view(self.by_head).transpose(1, 2) for part in parts)
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            return mixed.transpose(1, 2).reshape(-1, self.width)

        x = (functional.embedding(x, weights["words"]) + weights["places"]).view(-1, self.width)
        return self.logits(weights, x, torch_affine, norm, attend, functional.gelu)
