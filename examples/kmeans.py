"""Writes kmeans.pb, one step of Lloyd's algorithm, and sample points as kmeans_points.npy.

The centres live in a variable. "init" sets it to the first few "points"; each fetch of "centres"
moves it one step.
"""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf


def kmeans_step(points: tf.Tensor, centres: tf.Variable) -> tf.Tensor:
    """Moves each centre to the mean of the points nearest to it. One with no points stays."""
    clusters = centres.shape[0]
    distances = (  # squared, [points, clusters]
        tf.reduce_sum(tf.square(points), axis=1, keepdims=True)
        - 2 * tf.matmul(points, centres, transpose_b=True)
        + tf.reduce_sum(tf.square(centres), axis=1)
    )
    nearest = tf.argmin(distances, axis=1)
    sums = tf.math.unsorted_segment_sum(points, nearest, clusters)
    ones = tf.ones_like(nearest, dtype=points.dtype)
    counts = tf.math.unsorted_segment_sum(ones, nearest, clusters)[:, tf.newaxis]
    return centres.assign(tf.where(counts > 0, sums / tf.maximum(counts, 1), centres))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write")
    parser.add_argument("--points", type=int, default=200_000)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--clusters", type=int, default=48)
    arguments = parser.parse_args()
    width, clusters = arguments.width, arguments.clusters

    with tf.Graph().as_default() as graph:
        points = tf.compat.v1.placeholder(tf.float32, (None, width), name="points")
        centres = tf.Variable(tf.reshape(points[:clusters], (clusters, width)), name="state")
        tf.group(centres.initializer, name="init")
        tf.identity(kmeans_step(points, centres), name="centres")
    tf.io.write_graph(graph, str(arguments.folder), "kmeans.pb", as_text=False)

    random = np.random.default_rng(0)
    blobs = random.normal(scale=3, size=(clusters, width))
    noise = random.normal(size=(arguments.points, width))
    sample = blobs[random.integers(clusters, size=arguments.points)] + noise
    np.save(arguments.folder / "kmeans_points.npy", sample.astype(np.float32))


if __name__ == "__main__":
    main()
