"""Writes poisson.pb, conjugate gradients in a while loop, and a sample as poisson_source.npy.

The graph solves Poisson's equation on a grid that is zero beyond its edges. It takes the "source",
and gives the "solution" and the number of "iterations" that it took.
"""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf


def laplacian(grid: tf.Tensor) -> tf.Tensor:
    """The five-point stencil, with the sign that makes it positive definite."""
    padded = tf.pad(grid, [[1, 1], [1, 1]])
    return 4 * grid - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]


def conjugate_gradients(source: tf.Tensor, limit: int, tolerance: float) -> dict[str, tf.Tensor]:
    """Stops after `limit` iterations, or when the residual has shrunk by `tolerance`."""
    first_error = tf.reduce_sum(source * source)

    def unfinished(count: tf.Tensor, error: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
        return tf.logical_and(count < limit, error > tolerance**2 * first_error)

    def iterate(
        count: tf.Tensor, error: tf.Tensor, x: tf.Tensor, residual: tf.Tensor, direction: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        image = laplacian(direction)
        length = error / tf.reduce_sum(direction * image)
        x += length * direction
        residual -= length * image
        next_error = tf.reduce_sum(residual * residual)
        return count + 1, next_error, x, residual, residual + next_error / error * direction

    start = (tf.constant(0), first_error, tf.zeros_like(source), source, source)
    count, _, solution, _, _ = tf.while_loop(unfinished, iterate, start)
    return {"solution": solution, "iterations": count}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write")
    parser.add_argument("--side", type=int, default=1000, help="of the sample's grid")
    parser.add_argument("--limit", type=int, default=5000, help="the most iterations")
    parser.add_argument("--tolerance", type=float, default=1e-4)
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float32")
    arguments = parser.parse_args()

    with tf.Graph().as_default() as graph:
        source = tf.compat.v1.placeholder(arguments.dtype, (None, None), name="source")
        results = conjugate_gradients(source, arguments.limit, arguments.tolerance)
        for name, result in results.items():
            tf.identity(result, name=name)
    tf.io.write_graph(graph, str(arguments.folder), "poisson.pb", as_text=False)

    sample = np.random.default_rng(0).normal(size=(arguments.side, arguments.side))
    np.save(arguments.folder / "poisson_source.npy", sample.astype(arguments.dtype))


if __name__ == "__main__":
    main()
