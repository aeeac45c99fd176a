"""Top-k, and the four order statistics. No peer has a kernel for those, so each does the least
that gives the same answer."""

from typing import ClassVar

import numpy as np

from bench.workloads.base import Workload

SIGN, SMALLEST_NORMAL = -(1 << 31), 1 << 23  # as the bits of a float32


def tensorflow_op(name, x, **attributes):
    """These ops are registered, but have no Python function."""
    from tensorflow.python.framework import op_def_library

    return op_def_library.apply_op(name, input=x, **attributes)


def unique_bits(x, bits, columns, where):
    """The bits of MakeUnique's result, from those of `x`, in any framework's int32."""
    low = (1 << (x.shape[1] - 1).bit_length()) - 1
    return where(x == 0, bits & SIGN | SMALLEST_NORMAL, bits) & ~low | columns


class TopK(Workload):
    name = "topk"
    sizes: ClassVar = {
        "small": (33, 1001, 5),
        "middle": (256, 50_000, 20),
        "large": (1023, 100_003, 100),
    }

    def __init__(self, rows, width, k):
        super().__init__()
        self.k = k
        self.feeds["x"] = self.normal(rows, width)

    def select(self, x, top_k, make_unique):
        return dict(zip(("values", "indices"), top_k(x, self.k), strict=True))

    def tensorflow(self):
        import tensorflow as tf

        def make_unique(x):
            bits = unique_bits(x, tf.bitcast(x, tf.int32), tf.range(x.shape[1]), tf.where)
            return tf.bitcast(bits, tf.float32)

        return lambda x: self.select(x, tf.math.top_k, make_unique)

    def jax(self):
        import jax
        import jax.numpy as jnp

        def make_unique(x):
            return unique_bits(x, x.view("int32"), jnp.arange(x.shape[1]), jnp.where).view(x.dtype)

        return (), lambda state, x: (state, self.select(x, jax.lax.top_k, make_unique))

    def torch(self, optimise):
        import torch

        def make_unique(x):
            columns = torch.arange(x.shape[1], dtype=torch.int32, device=x.device)
            return unique_bits(x, x.view(torch.int32), columns, torch.where).view(x.dtype)

        return torch.inference_mode()(optimise(lambda x: self.select(x, torch.topk, make_unique)))


class TopKUnique(TopK):
    """No row repeats a value, so the peers' plain top-k is right. Shoal cannot know that."""

    name, op = "topk-unique", "TopKUnique"
    tolerance = 0

    def __init__(self, rows, width, k):
        super().__init__(rows, width, k)
        x, columns = self.feeds["x"], np.arange(width, dtype=np.int32)
        self.feeds["x"] = unique_bits(x, x.view(np.int32), columns, np.where).view(x.dtype)

    def graph(self):
        return lambda x: self.select(x, lambda x, k: tensorflow_op(self.op, x, k=k), None)


class TopKWithUnique(TopK):
    name, op = "topk-with-unique", "TopKWithUnique"
    tolerance = 0

    def select(self, x, top_k, make_unique):
        return super().select(make_unique(x), top_k, None)

    def graph(self):
        return lambda x: self.select(x, lambda x, k: tensorflow_op(self.op, x, k=k), lambda x: x)


class MakeUnique(TopK):
    name = "make-unique"
    sizes: ClassVar = {name: size[:2] for name, size in TopK.sizes.items()}
    tolerance = 0

    def __init__(self, rows, width):
        super().__init__(rows, width, None)

    def select(self, x, top_k, make_unique):
        return {"y": make_unique(x)}

    def graph(self):
        return lambda x: {"y": tensorflow_op("MakeUnique", x)}


class Kth(TopK):
    name = "kth"
    sizes: ClassVar = {name: (*size[:2], size[1] // 2) for name, size in TopK.sizes.items()}
    lacking: ClassVar = {"xla": "XLA has no NthElement"}
    tolerance = 0

    def graph(self):
        return lambda x: {"y": tensorflow_op("KthOrderStatistic", x, k=self.k)}

    def tensorflow(self):
        import tensorflow as tf

        return lambda x: {"y": tf.raw_ops.NthElement(input=x, n=self.k - 1, reverse=True)}

    def jax(self):
        """Finds the answer's bits one by one, which is many times faster than JAX's sort."""
        import jax
        import jax.numpy as jnp

        def as_float(rank):  # ranks are unsigned, and in the order of their floats
            return jnp.where(rank >> 31, rank ^ jnp.uint32(1 << 31), ~rank).view("float32")

        def step(state, x):
            def refine(bit, rank):
                tried = rank | jnp.uint32(1 << 31) >> bit.astype("uint32")
                above = (x >= as_float(tried)[:, np.newaxis]).sum(1)
                return jnp.where(above >= self.k, tried, rank)

            rank = jax.lax.fori_loop(0, 32, refine, jnp.zeros(len(x), "uint32"))
            return state, {"y": as_float(rank)}

        return (), step

    def torch(self, optimise):
        import torch

        def step(x):
            return {"y": x.kthvalue(x.shape[1] + 1 - self.k).values}

        return torch.inference_mode()(optimise(step))
