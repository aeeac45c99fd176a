"""The layers of layers.py in JAX."""

import jax
import jax.numpy as jnp

from bench.workloads.layers import NORM_EPSILON, Layers


class JaxLayers(Layers):
    def activate(self, x, activation):
        if activation == "gelu":
            return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))  # far faster than jax.nn.gelu's erfc
        return getattr(jax.nn, activation)(x) if activation else x

    def dense(self, name, x, width, activation=None):
        kernel, bias = self.parts(name)
        return self.activate(x @ kernel + bias, activation)

    def convolution(self, name, x, channels, size, stride=1, activation=None, normed=False):
        kernel, bias = self.parts(name)
        margins, groups = [(size // 2, size // 2)] * 2, 1 if channels else x.shape[3]
        layouts = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), margins, None, None, layouts, groups
        )
        return self.activate(x + bias, activation)

    def max_pool(self, x, size, padding=0):
        margins = [(0, 0), (padding, padding), (padding, padding), (0, 0)]
        window = (1, size, size, 1)
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, (1, 2, 2, 1), margins)

    def average(self, x):
        return x.mean((1, 2))

    def flatten(self, x):
        return x.reshape(len(x), -1)

    def embedding(self, x, vocabulary, width):
        return (self.weights["words"][x] + self.weights["places"]).reshape(-1, width)

    def norm(self, name, x):
        scale, shift = self.parts(name, "scale", "shift")
        return jax.nn.standardize(x, epsilon=NORM_EPSILON) * scale + shift

    def attention(self, q, k, v, length, heads, causal):
        parts = (part.reshape(-1, length, heads, q.shape[1] // heads) for part in (q, k, v))
        return jax.nn.dot_product_attention(*parts, is_causal=causal).reshape(q.shape)

    def lstm(self, name, x, length):
        kernel, recurrent, bias = self.parts(name, "kernel", "recurrent", "bias")

        def advance(carried, inputs):
            h, c = carried
            i, f, g, o = jnp.split(inputs + h @ recurrent, 4, axis=1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        by_time = x.reshape(-1, length, x.shape[1]).swapaxes(0, 1)
        zeros = jnp.zeros_like(by_time[0])
        _, outputs = jax.lax.scan(advance, (zeros, zeros), by_time @ kernel + bias)
        return outputs.swapaxes(0, 1).reshape(x.shape)
