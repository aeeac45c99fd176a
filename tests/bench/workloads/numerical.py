"""Solvers and searches. Their TensorFlow forms are the examples'."""

from typing import ClassVar

import numpy as np

from bench.workloads.base import Workload


class ConjugateGradients(Workload):
    name = "cg"
    sizes: ClassVar = {"small": (127, 40), "middle": (1000, 40), "large": (2501, 40)}
    tolerance = 1e-3  # every iteration multiplies by the rounding of two long sums

    def __init__(self, side, iterations):
        super().__init__()
        self.iterations = iterations
        self.feeds["source"] = self.normal(side, side)
        self.operations = 15 * side**2 * iterations  # 5 in the stencil, and 5 multiply-adds

    def traffic(self, result_bytes):
        """An iteration needs the last one's sums, so each moves the state: three grids."""
        return (0, 0, 3 * self.feeds["source"].nbytes), self.iterations

    def tensorflow(self):
        from examples.poisson import conjugate_gradients

        return lambda source: conjugate_gradients(source, self.iterations, tolerance=0.0)

    def jax(self):
        import jax
        import jax.numpy as jnp

        def iterate(carried):
            count, error, x, residual, direction = carried
            p = jnp.pad(direction, 1)
            image = 4 * direction - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]
            length = error / jnp.vdot(direction, image)
            x, residual = x + length * direction, residual - length * image
            next_error = jnp.vdot(residual, residual)
            return count + 1, next_error, x, residual, residual + next_error / error * direction

        def step(state, source):
            start = (0, jnp.vdot(source, source), jnp.zeros_like(source), source, source)
            count, _, x, _, _ = jax.lax.while_loop(
                lambda carried: (carried[0] < self.iterations) & (carried[1] > 0), iterate, start
            )
            return state, {"solution": x, "iterations": count}

        return (), step

    def torch(self, optimise):
        import torch

        @optimise
        def iterate(error, x, residual, direction):
            image = 4 * direction
            image[1:] -= direction[:-1]
            image[:-1] -= direction[1:]
            image[:, 1:] -= direction[:, :-1]
            image[:, :-1] -= direction[:, 1:]
            length = error / direction.ravel().dot(image.ravel())
            x.addcmul_(direction, length)
            residual.addcmul_(image, -length)
            next_error = residual.ravel().dot(residual.ravel())
            return next_error, residual.addcmul(direction, next_error / error)

        @torch.inference_mode()
        def step(source):
            x, residual, direction = torch.zeros_like(source), source.clone(), source.clone()
            count, error = 0, source.ravel().dot(source.ravel())
            while count < self.iterations and error > 0:
                error, direction = iterate(error, x, residual, direction)
                count += 1
            return {"solution": x, "iterations": torch.tensor(count)}

        return step


class KMeans(Workload):
    name = "kmeans"
    sizes: ClassVar = {
        "small": (5003, 17, 7),
        "middle": (200_000, 32, 48),
        "large": (1_000_003, 64, 250),
    }
    has_state = True

    def __init__(self, points, width, clusters):
        super().__init__()
        # With one centre in each of several distant blobs, rounding changes no assignment.
        self.start = self.normal(clusters, width, scale=5)
        blobs = self.start[self.random.integers(clusters, size=points)]
        self.feeds["points"] = blobs + self.normal(points, width)
        self.operations, self.state_bytes = 2 * points * width * clusters, self.start.nbytes

    def tensorflow(self):
        import tensorflow as tf

        from examples.kmeans import kmeans_step

        centres = tf.Variable(self.start)
        return lambda points: {"centres": tf.identity(kmeans_step(points, centres))}

    def jax(self):
        import jax
        import jax.numpy as jnp

        def step(centres, points):
            nearest = jnp.argmin((centres**2).sum(1) - 2 * points @ centres.T, axis=1)
            sums = jax.ops.segment_sum(points, nearest, len(centres))
            counts = jnp.bincount(nearest, length=len(centres))[:, np.newaxis]
            centres = jnp.where(counts > 0, sums / jnp.maximum(counts, 1), centres)
            return centres, {"centres": centres}

        return self.start, step

    def torch(self, optimise):
        import torch

        centres = torch.tensor(self.start)

        def step(points):
            # min finds the index several times faster than argmin does.
            _, nearest = torch.addmm(centres.square().sum(1), points, centres.T, alpha=-2).min(1)
            sums = torch.zeros_like(centres).index_add_(0, nearest, points)
            counts = torch.bincount(nearest, minlength=len(centres)).unsqueeze(1)
            centres.copy_(torch.where(counts > 0, sums / counts.clamp(min=1), centres))
            return {"centres": centres}

        return torch.no_grad()(optimise(step))


class Neighbours(Workload):
    name = "neighbours"
    sizes: ClassVar = {
        "small": (7, 5003, 33, 5),
        "middle": (64, 200_000, 96, 10),
        "large": (250, 1_000_003, 128, 20),
    }
    replicated = ("queries",)

    def __init__(self, queries, points, width, k):
        super().__init__()
        self.k = k
        self.feeds = {"queries": self.normal(queries, width), "points": self.normal(points, width)}
        self.operations = 2 * queries * points * width

    def tensorflow(self):
        from examples.neighbours import nearest_neighbours

        return lambda queries, points: nearest_neighbours(queries, points, self.k)

    def jax(self):
        import jax

        def step(state, queries, points):
            best, indices = jax.lax.top_k(2 * queries @ points.T - (points**2).sum(1), self.k)
            distances = (queries**2).sum(1, keepdims=True) - best
            return state, {"distances": distances, "indices": indices}

        return (), step

    def torch(self, optimise):
        import torch

        def step(queries, points):
            lengths = torch.linalg.vector_norm(points, dim=1).square()
            best, indices = torch.addmm(lengths, queries, points.T, beta=-1, alpha=2).topk(self.k)
            return {"distances": queries.square().sum(1, keepdim=True) - best, "indices": indices}

        return torch.inference_mode()(optimise(step))


class Product(Workload):
    name = "product"
    sizes: ClassVar = {"middle": (1999,), "large": (4096,)}

    def __init__(self, side):
        super().__init__()
        self.feeds = {"a": self.normal(side, side), "b": self.normal(side, side)}
        self.operations = 2 * side**3

    def tensorflow(self):
        return lambda a, b: {"c": a @ b}

    def jax(self):
        return (), lambda state, a, b: (state, {"c": a @ b})

    def torch(self, optimise):
        return optimise(lambda a, b: {"c": a @ b})


class Cholesky(Workload):
    name = "cholesky"
    sizes: ClassVar = {"small": (257,), "middle": (2048,), "large": (4001,)}

    def __init__(self, side):
        super().__init__()
        noise = self.normal(side, side, scale=side**-0.5)  # its eigenvalues lie within 3 of 0
        self.feeds["a"] = noise + noise.T + 4 * np.eye(side, dtype=np.float32)
        self.operations = side**3 // 3

    def tensorflow(self):
        import tensorflow as tf

        return lambda a: {"factor": tf.linalg.cholesky(a)}

    def jax(self):
        from jax.lax.linalg import cholesky

        return (), lambda state, a: (state, {"factor": cholesky(a, symmetrize_input=False)})

    def torch(self, optimise):
        import torch

        # The matrix is symmetric, and its transpose is in LAPACK's order already.
        return torch.inference_mode()(optimise(lambda a: {"factor": torch.linalg.cholesky(a.T)}))
