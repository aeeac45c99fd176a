"""Well-known networks, frozen, on random weights. Shoal's graph keeps its batch norms, as a user's
does, and the peers get them folded."""

from typing import ClassVar

import numpy as np

from bench.workloads.base import Workload
from bench.workloads.layers import Survey, fold_batch_norms


class Inference(Workload):
    """A subclass gives `network`, which ends in a matrix."""

    sizes: ClassVar = {"one": (1,), "middle": (32,)}
    steps = 4

    def __init__(self, rows):
        super().__init__()
        self.feeds["x"] = self.example(rows)
        survey = Survey(self.random)
        self.result_shape = self.network(survey, self.feeds["x"].shape)
        self.weights, self.operations = survey.weights, sum(survey.products)
        self.weight_bytes = sum(w.nbytes for w in self.weights.values()) - survey.unread_bytes

    def example(self, rows):
        return self.normal(rows, 224, 224, 3)

    def step_with(self, layers):
        return lambda x: {"y": self.network(layers, x)}

    def graph(self):
        from bench.workloads.tensorflow_layers import TensorFlowLayers

        return self.step_with(TensorFlowLayers(self.weights))

    def tensorflow(self):
        from bench.workloads.tensorflow_layers import TensorFlowLayers

        return self.step_with(TensorFlowLayers(fold_batch_norms(self.weights)))

    def xla(self):
        """XLA packs no weights, so as constants they would only slow its compiler."""
        import tensorflow as tf

        from bench.workloads.tensorflow_layers import TensorFlowLayers

        weights = tf.nest.map_structure(tf.Variable, fold_batch_norms(self.weights))
        return self.step_with(TensorFlowLayers(weights))

    def jax(self):
        from bench.workloads.jax_layers import JaxLayers

        def step(weights, x):
            return weights, self.step_with(JaxLayers(weights))(x)

        return fold_batch_norms(self.weights), step

    def torch(self, optimise):
        import torch

        from bench.workloads.torch_layers import TorchLayers, arrange

        # Only a module's parameters are frozen, and so packed once.
        weights = torch.nn.ParameterDict(arrange(fold_batch_norms(self.weights)))
        step = self.step_with(TorchLayers(weights.requires_grad_(False)))
        return torch.inference_mode()(optimise(step))

    def onnx(self):
        from bench.workloads.onnx_layers import OnnxLayers

        layers = OnnxLayers(fold_batch_norms(self.weights))
        y = layers.node("Reshape", self.network(layers, "x"), np.int64(self.result_shape))
        return layers.model(self.feeds, y)


class ResNet50(Inference):
    """As Keras has it, with a stage's stride in its first 1 x 1 convolution."""

    name = "resnet50"
    stages = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))  # channels, blocks, stride

    def network(self, layers, x):
        def convolution(*arguments):
            return layers.convolution(*arguments, normed=True)

        x = layers.max_pool(convolution("stem", layers.images(x), 64, 7, 2, "relu"), 3, 1)
        for channels, blocks, stride in self.stages:
            for i in range(blocks):
                name = f"block{channels}_{i}"
                h = convolution(f"{name}a", x, channels, 1, 1 if i else stride, "relu")
                h = convolution(f"{name}b", h, channels, 3, 1, "relu")
                h = convolution(f"{name}c", h, 4 * channels, 1)
                skip = x if i else convolution(f"{name}skip", x, 4 * channels, 1, stride)
                x = layers.add(h, skip, "relu")
        return layers.dense("last", layers.average(x), 1000)


class MobileNetV2(Inference):
    name = "mobilenet"
    stages = ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))
    expansion = 6

    def network(self, layers, x):
        def convolution(*arguments):
            return layers.convolution(*arguments, normed=True)

        x = convolution("stem", layers.images(x), 32, 3, 2, "relu6")
        width = 16
        x = convolution("stem_out", convolution("stem_depth", x, None, 3, 1, "relu6"), width, 1)
        for channels, blocks, stride in self.stages:
            for i in range(blocks):
                name = f"block{channels}_{i}"
                h = convolution(f"{name}in", x, self.expansion * width, 1, 1, "relu6")
                h = convolution(f"{name}depth", h, None, 3, 1 if i else stride, "relu6")
                h = convolution(f"{name}out", h, channels, 1)
                x, width = layers.add(h, x) if i else h, channels
        x = convolution("top", x, 1280, 1, 1, "relu6")
        return layers.dense("last", layers.average(x), 1000)


class Bert(Inference):
    """An encoder of BERT-base's size, which gives every token's state."""

    name = "bert"
    blocks, width, heads, length, vocabulary = 12, 768, 12, 128, 30_522

    def example(self, rows):
        return self.random.integers(0, self.vocabulary, (rows, self.length), "i")

    def network(self, layers, x):
        x = layers.norm("embedded", layers.embedding(x, self.vocabulary, self.width))
        for i in range(self.blocks):
            parts = [layers.dense(f"{n}{i}", x, self.width) for n in ("query", "key", "value")]
            h = layers.attention(*parts, self.length, self.heads, causal=False)
            x = layers.norm(f"attended{i}", layers.add(layers.dense(f"mix{i}", h, self.width), x))
            h = layers.dense(f"up{i}", x, 4 * self.width, "gelu")
            x = layers.norm(f"fed{i}", layers.add(layers.dense(f"down{i}", h, self.width), x))
        return x
