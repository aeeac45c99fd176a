"""The inference layers of layers.py as ONNX nodes, with ONNX Runtime's fused attention. A value is
its name. Tokens keep the shape [rows, length, width], which that runtime's fusions look for."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from bench.workloads.layers import NORM_EPSILON, Layers

OPERATOR_SETS = {"": 20, "com.microsoft": 1}
FILE_VERSION = 10


class OnnxLayers(Layers):
    def __init__(self, weights):
        super().__init__(weights)
        self.nodes, self.constants = [], []

    def node(self, op, *inputs, **attributes):
        """An input is a value or an array."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        result = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [result], **attributes))
        return result

    def constant(self, array):
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def model(self, feeds, result):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        output = helper.make_tensor_value_info(result, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "network", inputs, [output], self.constants)
        sets = [helper.make_opsetid(*each) for each in OPERATOR_SETS.items()]
        return helper.make_model(graph, opset_imports=sets, ir_version=FILE_VERSION)

    def activate(self, x, activation):
        if activation == "relu6":
            return self.node("Clip", x, np.float32(0), np.float32(6))
        if activation == "gelu":
            return self.node("Gelu", x, domain="com.microsoft")
        return self.node("Relu", x) if activation else x

    def add(self, x, y, activation=None):
        return self.activate(self.node("Add", x, y), activation)

    def dense(self, name, x, width, activation=None):
        kernel, bias = self.parts(name)
        return self.add(self.node("MatMul", x, kernel), bias, activation)

    def images(self, x):
        return self.node("Transpose", x, perm=(0, 3, 1, 2))

    def convolution(self, name, x, channels, size, stride=1, activation=None, normed=False):
        kernel, bias = self.parts(name)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        groups = 1 if channels else len(bias)
        x = self.node("Conv", x, kernel.transpose(3, 2, 0, 1), bias, group=groups, **window)
        return self.activate(x, activation)

    def max_pool(self, x, size, padding=0):
        return self.node("MaxPool", x, kernel_shape=[size] * 2, strides=[2, 2], pads=[padding] * 4)

    def average(self, x):
        return self.node("Flatten", self.node("GlobalAveragePool", x))

    def embedding(self, x, vocabulary, width):
        return self.add(self.node("Gather", self.weights["words"], x), self.weights["places"])

    def norm(self, name, x):
        scale, shift = self.parts(name, "scale", "shift")
        return self.node("LayerNormalization", x, scale, shift, epsilon=NORM_EPSILON)

    def attention(self, q, k, v, length, heads, causal):
        settings = {"num_heads": heads, "unidirectional": int(causal)}
        return self.node("MultiHeadAttention", q, k, v, domain="com.microsoft", **settings)
