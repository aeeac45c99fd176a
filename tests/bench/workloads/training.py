"""A forward pass, a backward pass and Adam's update. The result is the last step's loss."""

from typing import ClassVar

import numpy as np

from bench.workloads.base import Workload
from bench.workloads.layers import Survey

RATE, BETA1, BETA2, EPSILON = 1e-4, 0.9, 0.999, 1e-8


class Training(Workload):
    """A subclass gives `network`, which ends in logits of shape [labels, classes]."""

    has_state = True

    def learn(self, x):
        """Makes the weights and the feeds."""
        survey = Survey(self.random)
        count, classes = self.network(survey, x.shape)
        self.weights = survey.weights
        self.feeds = {"x": x, "labels": self.random.integers(0, classes, count, "i")}
        # A product has two gradients, but data needs none.
        self.operations = 3 * sum(survey.products) - survey.products[0] * (x.dtype.kind == "f")
        self.state_bytes = 3 * sum(weight.nbytes for weight in self.weights.values())

    def tensorflow(self, combine=lambda values: values):
        """`combine` gives the means over the replicas of a list of tensors."""
        import tensorflow as tf

        from bench.workloads.tensorflow_layers import TensorFlowLayers

        weights = {name: tf.Variable(array) for name, array in self.weights.items()}
        moments = {
            name: [tf.Variable(tf.zeros(array.shape)) for _ in range(2)]
            for name, array in self.weights.items()
        }
        count = tf.Variable(0.0)

        def step(x, labels):
            with tf.GradientTape() as tape:
                logits = self.network(TensorFlowLayers(weights), x)
                loss = tf.reduce_mean(
                    tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
                )
            gradients = tape.gradient(loss, list(weights.values()))
            loss, *gradients = combine([loss, *map(tf.convert_to_tensor, gradients)])
            t = tf.identity(count.assign_add(1.0))
            powers = {"beta1_power": BETA1**t, "beta2_power": BETA2**t}
            # This op adds its epsilon before the bias correction; the other peers add it after.
            epsilon = EPSILON * tf.sqrt(1 - powers["beta2_power"])
            settings = {"lr": RATE, "beta1": BETA1, "beta2": BETA2, "epsilon": epsilon, **powers}
            updates = []
            for (name, (m, v)), gradient in zip(moments.items(), gradients, strict=True):
                handles = {"var": weights[name].handle, "m": m.handle, "v": v.handle}
                updates.append(tf.raw_ops.ResourceApplyAdam(grad=gradient, **handles, **settings))
            with tf.control_dependencies(updates):
                return {"loss": tf.identity(loss)}

        return step

    def jax(self):
        import jax
        import jax.numpy as jnp

        from bench.workloads.jax_layers import JaxLayers

        def mean_loss(weights, x, labels):
            scores = jax.nn.log_softmax(self.network(JaxLayers(weights), x))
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
        """What `optimise` gets is a module, so that it can also be DistributedDataParallel."""
        import torch

        from bench.workloads.torch_layers import TorchLayers, arrange

        model = torch.nn.Module()
        model.weights = torch.nn.ParameterDict(arrange(self.weights))
        layers = TorchLayers(dict(model.weights))
        model.forward = lambda x, labels: torch.nn.functional.cross_entropy(
            self.network(layers, x), labels.long()
        )
        adam = torch.optim.Adam(model.parameters(), RATE, (BETA1, BETA2), EPSILON, fused=True)
        mean_loss = optimise(model)

        def step(x, labels):
            adam.zero_grad()
            loss = mean_loss(x, labels)
            loss.backward()
            adam.step()
            return {"loss": loss.detach()}

        return step


class Perceptron(Training):
    name = "mlp"
    sizes: ClassVar = {"small": (33, 100), "middle": (256, 1024), "large": (1000, 2048)}

    def __init__(self, rows, width):
        super().__init__()
        self.width = width
        self.learn(self.normal(rows, 784))

    def network(self, layers, x):
        x = layers.dense("first", x, self.width, "relu")
        return layers.dense("last", layers.dense("second", x, self.width, "relu"), 10)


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
        self.blocks, self.width, self.length, self.vocabulary = layers, width, length, vocabulary
        self.learn(self.random.integers(0, vocabulary, (rows, length), "i"))

    def network(self, layers, x):
        x = layers.embedding(x, self.vocabulary, self.width)
        for i in range(self.blocks):
            h = layers.norm(f"before_attention{i}", x)
            parts = [layers.dense(f"{n}{i}", h, self.width) for n in ("query", "key", "value")]
            h = layers.attention(*parts, self.length, self.heads, causal=True)
            x = layers.add(layers.dense(f"mix{i}", h, self.width), x)
            h = layers.dense(f"up{i}", layers.norm(f"before_up{i}", x), 4 * self.width, "gelu")
            x = layers.add(layers.dense(f"down{i}", h, self.width), x)
        return layers.dense("last", x, self.vocabulary)


class Convolutional(Training):
    """Two pairs of 3 x 3 convolutions, each pair pooled, and two dense layers."""

    name = "cnn"
    sizes: ClassVar = {"small": (7, 15, 12), "middle": (64, 32, 32), "large": (129, 63, 48)}

    def __init__(self, rows, side, channels):
        super().__init__()
        self.channels = channels
        self.learn(self.normal(rows, side, side, 3))

    def network(self, layers, x):
        x = layers.images(x)
        for channels in (self.channels, 2 * self.channels):
            x = layers.convolution(f"first{channels}", x, channels, 3, 1, "relu")
            x = layers.convolution(f"second{channels}", x, channels, 3, 1, "relu")
            x = layers.max_pool(x, 2)
        return layers.dense("last", layers.dense("hidden", layers.flatten(x), 256, "relu"), 10)


class Recurrent(Training):
    """A language model of one LSTM. Shoal's graph has a while loop, as Keras's has."""

    name = "lstm"
    sizes: ClassVar = {
        "small": (33, 5, 9, 101),
        "middle": (256, 32, 64, 1000),
        "large": (650, 63, 100, 5000),
    }
    lacking: ClassVar = {"inductor": "torch.compile leaves nn.LSTM to eager PyTorch"}

    def __init__(self, width, rows, length, vocabulary):
        super().__init__()
        self.width, self.length, self.vocabulary = width, length, vocabulary
        self.learn(self.random.integers(0, vocabulary, (rows, length), "i"))

    def network(self, layers, x):
        x = layers.lstm("lstm", layers.embedding(x, self.vocabulary, self.width), self.length)
        return layers.dense("last", x, self.vocabulary)
