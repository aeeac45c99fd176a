"""Turns Python functions into GraphDefs."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Traced:
    graph: object  # a GraphDef
    feeds: dict  # arrays by tensor name
    fetches: list  # tensor names
    structure: object  # how the function nests its results


def trace(function, *arguments):
    """The graph of a function, with a placeholder for each array. Captured tensors are fed too."""
    import tensorflow as tf  # slow, and some tests do without it

    arrays = [np.asarray(argument) for argument in arguments]
    specs = [tf.TensorSpec(array.shape, array.dtype) for array in arrays]
    if not hasattr(function, "get_concrete_function"):
        plain = function
        function = tf.function(lambda *inputs: plain(*inputs), autograph=False)
    concrete = function.get_concrete_function(*specs)
    arrays += [np.asarray(tensor) for tensor in concrete.captured_inputs]
    return Traced(
        concrete.graph.as_graph_def(),
        {tensor.name: array for tensor, array in zip(concrete.inputs, arrays, strict=True)},
        [tensor.name for tensor in concrete.outputs],
        concrete.structured_outputs,
    )
