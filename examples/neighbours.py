"""Writes neighbours.pb, an exact nearest-neighbour search, with sample queries and points.

The graph takes "queries" and "points", and gives the "indices" of each query's nearest points and
their squared "distances", nearest first.
"""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf


def nearest_neighbours(queries: tf.Tensor, points: tf.Tensor, k: int) -> dict[str, tf.Tensor]:
    # A query's own length does not change its ranking, so it is added to the k winners only.
    closeness = 2 * tf.matmul(queries, points, transpose_b=True)  # [queries, points]
    closeness -= tf.reduce_sum(tf.square(points), axis=1)
    best, indices = tf.math.top_k(closeness, k)
    distances = tf.reduce_sum(tf.square(queries), axis=1, keepdims=True) - best
    return {"distances": distances, "indices": indices}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write")
    parser.add_argument("--queries", type=int, default=64)
    parser.add_argument("--points", type=int, default=200_000)
    parser.add_argument("--width", type=int, default=96)
    parser.add_argument("-k", type=int, default=10, help="neighbours for each query")
    arguments = parser.parse_args()

    with tf.Graph().as_default() as graph:
        queries = tf.compat.v1.placeholder(tf.float32, (None, arguments.width), name="queries")
        points = tf.compat.v1.placeholder(tf.float32, (None, arguments.width), name="points")
        for name, result in nearest_neighbours(queries, points, arguments.k).items():
            tf.identity(result, name=name)
    tf.io.write_graph(graph, str(arguments.folder), "neighbours.pb", as_text=False)

    random = np.random.default_rng(0)
    for name, rows in (("queries", arguments.queries), ("points", arguments.points)):
        sample = random.standard_normal((rows, arguments.width), np.float32)
        np.save(arguments.folder / f"neighbours_{name}.npy", sample)


if __name__ == "__main__":
    main()
