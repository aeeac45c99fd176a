"""Trains a dense and a convolutional classifier on Fashion-MNIST, and freezes them.

Writes dense.pb and convolutional.pb, which take "images" and give "probabilities", and the
10,000 test images and their labels as images.npy and labels.npy.
"""

import argparse
import gzip
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

IMAGE_SHAPE = (28, 28, 1)
CLASSES = 10
BATCH_ROWS = 128


def dense() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input(IMAGE_SHAPE),
            keras.layers.Flatten(),
            keras.layers.Dense(1024, activation="relu"),
            keras.layers.Dense(1024, activation="relu"),
            keras.layers.Dense(CLASSES, activation="softmax"),
        ],
        name="dense",
    )


def convolutional() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input(IMAGE_SHAPE),
            keras.layers.Conv2D(32, 3, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Conv2D(64, 3, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Flatten(),
            keras.layers.Dense(CLASSES, activation="softmax"),
        ],
        name="convolutional",
    )


def freeze(model: keras.Model) -> tf.compat.v1.GraphDef:
    """The model's graph for any number of rows, with its weights as constants."""

    def classify(images: tf.Tensor) -> tf.Tensor:
        return tf.identity(model(images, training=False), name="probabilities")

    images = tf.TensorSpec((None, *IMAGE_SHAPE), tf.float32, name="images")
    traced = tf.function(classify).get_concrete_function(images)
    return convert_variables_to_constants_v2(traced).graph.as_graph_def()


def read_idx(path: Path) -> NDArray[np.uint8]:
    """An IDX file has its rank in the fourth byte, then its dimensions, then its elements."""
    content = gzip.decompress(path.read_bytes())
    rank = content[3]
    shape = np.frombuffer(content, ">u4", count=rank, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


def read_split(folder: Path, split: str) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    pixels = read_idx(folder / f"{split}-images-idx3-ubyte.gz").reshape(-1, *IMAGE_SHAPE)
    labels = read_idx(folder / f"{split}-labels-idx1-ubyte.gz")
    return np.divide(pixels, 255, dtype=np.float32), labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rows", type=int, help="train on only the first ROWS images")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is missing: install dataset-fashion-mnist, or give --data")

    images, labels = (part[: arguments.rows] for part in read_split(arguments.data, "train"))
    test_images, test_labels = read_split(arguments.data, "t10k")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    np.save(arguments.folder / "images.npy", test_images)
    np.save(arguments.folder / "labels.npy", test_labels)

    keras.utils.set_random_seed(0)
    for model in (dense(), convolutional()):
        print(f"Training the {model.name} classifier")
        model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
        model.fit(images, labels, batch_size=BATCH_ROWS, epochs=arguments.epochs, verbose=2)
        tf.io.write_graph(freeze(model), str(arguments.folder), f"{model.name}.pb", as_text=False)


if __name__ == "__main__":
    main()
