"""Inference with the two frozen classifiers of examples/classifiers.py, on random weights."""

from math import prod
from typing import ClassVar

from bench.workloads.base import Workload


class Classifier(Workload):
    sizes: ClassVar = {"one": (1,), "small": (37,), "middle": (10_000,), "large": (30_001,)}
    layers: ClassVar[list[tuple[int, ...]]]  # each kernel's shape
    places = (1, 1, 1)  # in an image, at which each kernel is applied

    def __init__(self, rows):
        super().__init__()
        self.steps = 501 if rows < 100 else self.steps
        self.feeds["images"] = self.random.random((rows, 28, 28, 1), "float32")
        self.weights = [  # scaled so that activations keep their size
            (self.normal(*shape, scale=prod(shape[:-1]) ** -0.5), self.normal(shape[-1], scale=0.1))
            for shape in self.layers
        ]
        self.weight_bytes = sum(4 * prod(shape) for shape in self.layers)
        pairs = zip(self.layers, self.places, strict=True)
        self.operations = sum(2 * rows * places * prod(shape) for shape, places in pairs)

    def tensorflow(self):
        import tensorflow as tf

        from examples import classifiers

        with tf.__internal__.eager_context.eager_mode():  # also while a graph is built
            model = getattr(classifiers, self.name)()
            model.set_weights([array for layer in self.weights for array in layer])
            frozen = classifiers.freeze(model)
        # XLA refuses a placeholder, even one that nothing uses.
        frozen.node.remove(next(node for node in frozen.node if node.name == "images"))

        def step(images):
            (result,) = tf.import_graph_def(frozen, {"images": images}, ["probabilities:0"])
            return {"probabilities": result}

        return step

    def jax(self):
        import jax

        def step(state, images):
            x = images
            for kernel, bias in self.weights[:-1]:
                if kernel.ndim == 2:
                    x = jax.nn.relu(x.reshape(len(x), -1) @ kernel + bias)
                    continue
                layouts = ("NHWC", "HWIO", "NHWC")
                x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "VALID", None, None, layouts)
                x, window = jax.nn.relu(x + bias), (1, 2, 2, 1)
                x = jax.lax.reduce_window(x, -float("inf"), jax.lax.max, window, window, "VALID")
            kernel, bias = self.weights[-1]
            return state, {"probabilities": jax.nn.softmax(x.reshape(len(x), -1) @ kernel + bias)}

        return (), step

    def torch(self, optimise):
        import torch
        from torch.nn import functional

        def arrange(kernel):
            if kernel.ndim == 2:
                return kernel.T.contiguous()
            return kernel.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)

        weights = [(arrange(torch.tensor(k)), torch.tensor(b)) for k, b in self.weights]

        def step(images):
            x = images
            for kernel, bias in weights[:-1]:
                if kernel.ndim == 2:
                    x = functional.linear(x.flatten(1), kernel, bias).relu_()
                    continue
                # Between NHWC and channels_last, a permutation moves no data.
                x = functional.conv2d(x.permute(0, 3, 1, 2), kernel, bias).relu_()
                x = functional.max_pool2d(x, 2).permute(0, 2, 3, 1)
            return {"probabilities": functional.linear(x.flatten(1), *weights[-1]).softmax(1)}

        return torch.inference_mode()(optimise(step))


class Dense(Classifier):
    name = "dense"
    layers: ClassVar = [(784, 1024), (1024, 1024), (1024, 10)]


class Convolutional(Classifier):
    name = "convolutional"
    layers: ClassVar = [(3, 3, 1, 32), (3, 3, 32, 64), (1600, 10)]
    places = (26 * 26, 10 * 10, 1)  # the second pool drops an edge
