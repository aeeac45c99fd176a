"""The layers of layers.py in TensorFlow, with the ops that Keras would use."""

import numpy as np
import tensorflow as tf

from bench.workloads.layers import BATCH_NORM, NORM_EPSILON, Layers


def padded(x, margin):
    return tf.pad(x, [[0, 0], [margin, margin], [margin, margin], [0, 0]]) if margin else x


class TensorFlowLayers(Layers):
    def activate(self, x, activation):
        return getattr(tf.nn, activation)(x) if activation else x

    def dense(self, name, x, width, activation=None):
        kernel, bias = self.parts(name)
        # TensorFlow fuses BiasAdd into a product, but not Add.
        return self.activate(tf.nn.bias_add(tf.matmul(x, kernel), bias), activation)

    def convolution(self, name, x, channels, size, stride=1, activation=None, normed=False):
        kernel, bias = self.parts(name)
        x, padding = (x, "SAME") if stride == 1 else (padded(x, size // 2), "VALID")
        if channels:
            x = tf.nn.conv2d(x, kernel, stride, padding)
        else:
            kernel = tf.reshape(kernel, (size, size, -1, 1))
            x = tf.nn.depthwise_conv2d(x, kernel, (1, stride, stride, 1), padding)
        x = tf.nn.bias_add(x, bias)
        if f"{name}_mean" in self.weights:
            statistics = map(tf.convert_to_tensor, self.parts(name, *BATCH_NORM))
            x = tf.nn.batch_normalization(x, *statistics, NORM_EPSILON)
        return self.activate(x, activation)

    def max_pool(self, x, size, padding=0):
        return tf.nn.max_pool2d(padded(x, padding), size, 2, "VALID")

    def average(self, x):
        return tf.reduce_mean(x, (1, 2))

    def flatten(self, x):
        return tf.reshape(x, (x.shape[0], -1))

    def embedding(self, x, vocabulary, width):
        return tf.reshape(tf.gather(self.weights["words"], x) + self.weights["places"], (-1, width))

    def norm(self, name, x):
        scale, shift = self.parts(name, "scale", "shift")
        mean, variance = tf.nn.moments(x, [1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + NORM_EPSILON) * scale + shift

    def attention(self, q, k, v, length, heads, causal):
        shape, depth = q.shape, q.shape[1] // heads
        q, k, v = (
            tf.transpose(tf.reshape(part, (-1, length, heads, depth)), (0, 2, 1, 3))
            for part in (q, k, v)
        )
        scores = tf.matmul(q, k, transpose_b=True) * depth**-0.5
        if causal:
            scores += np.triu(np.full((length, length), -1e9, np.float32), 1)
        return tf.reshape(tf.transpose(tf.nn.softmax(scores) @ v, (0, 2, 1, 3)), shape)

    def lstm(self, name, x, length):
        """A loop, which is faster than BlockLSTM."""
        kernel, recurrent, bias = map(
            tf.convert_to_tensor, self.parts(name, "kernel", "recurrent", "bias")
        )
        rows, width = x.shape[0] // length, x.shape[1]
        by_time = tf.reshape(tf.transpose(tf.reshape(x, (rows, length, width)), (1, 0, 2)), x.shape)
        inputs = tf.reshape(tf.nn.bias_add(by_time @ kernel, bias), (length, rows, -1))
        inputs = tf.TensorArray(x.dtype, length).unstack(inputs)

        def advance(time, h, c, outputs):
            i, f, g, o = tf.split(inputs.read(time) + h @ recurrent, 4, axis=1)
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            h = tf.sigmoid(o) * tf.tanh(c)
            return time + 1, h, c, outputs.write(time, h)

        zeros = tf.zeros((rows, width))
        start = (0, zeros, zeros, tf.TensorArray(x.dtype, length, element_shape=zeros.shape))
        end = tf.while_loop(lambda t, *_: t < length, advance, start, maximum_iterations=length)
        return tf.reshape(tf.transpose(end[-1].stack(), (1, 0, 2)), x.shape)
