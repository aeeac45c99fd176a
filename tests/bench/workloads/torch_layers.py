"""The layers of layers.py in PyTorch. Images are channels_last, so a permutation moves no data."""

import torch
from torch.nn import functional

from bench.workloads.layers import NORM_EPSILON, Layers


def arrange(weights):
    """As tensors, with the kernels in PyTorch's order."""

    def arranged(name, weight):
        if weight.ndim == 4:
            return weight.permute(3, 2, 0, 1).clone(memory_format=torch.channels_last)
        return weight.T.contiguous() if name.endswith(("_kernel", "_recurrent")) else weight

    return {name: arranged(name, torch.tensor(array)) for name, array in weights.items()}


class TorchLayers(Layers):
    def activate(self, x, activation):
        if activation == "gelu":
            return functional.gelu(x)
        return getattr(functional, activation)(x, inplace=True) if activation else x

    def add(self, x, y, activation=None):
        """`x` is a layer's fresh result, which nothing else reads."""
        return self.activate(x.add_(y), activation)

    def dense(self, name, x, width, activation=None):
        return self.activate(functional.linear(x, *self.parts(name)), activation)

    def images(self, x):
        return x.permute(0, 3, 1, 2)

    def convolution(self, name, x, channels, size, stride=1, activation=None, normed=False):
        groups = 1 if channels else x.shape[1]
        x = functional.conv2d(x, *self.parts(name), stride, size // 2, groups=groups)
        return self.activate(x, activation)

    def max_pool(self, x, size, padding=0):
        return functional.max_pool2d(x, size, 2, padding)

    def average(self, x):
        return x.mean((2, 3))

    def flatten(self, x):
        return x.permute(0, 2, 3, 1).flatten(1)

    def embedding(self, x, vocabulary, width):
        words = functional.embedding(x, self.weights["words"])
        return (words + self.weights["places"]).view(-1, width)

    def norm(self, name, x):
        scale, shift = self.parts(name, "scale", "shift")
        return functional.layer_norm(x, x.shape[1:], scale, shift, NORM_EPSILON)

    def attention(self, q, k, v, length, heads, causal):
        by_head = (-1, length, heads, q.shape[1] // heads)
        parts = (part.view(by_head).transpose(1, 2) for part in (q, k, v))
        mixed = functional.scaled_dot_product_attention(*parts, is_causal=causal)
        return mixed.transpose(1, 2).reshape(q.shape)

    def lstm(self, name, x, length):
        """The op behind nn.LSTM, whose second bias stays zero."""
        weights = self.parts(name, "kernel", "recurrent", "bias")
        weights.append(torch.zeros_like(weights[-1]))
        by_row = x.view(-1, length, x.shape[1])
        zeros = x.new_zeros(1, len(by_row), x.shape[1])
        settings = {"num_layers": 1, "dropout": 0.0, "bidirectional": False, "batch_first": True}
        outputs, _, _ = torch.lstm(
            by_row, (zeros, zeros), weights, has_biases=True, train=True, **settings
        )
        return outputs.reshape(x.shape)
