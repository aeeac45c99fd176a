"""The frozen Keras classifiers of examples/ give TensorFlow's answers on any cluster."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from support import ONE, Cluster


@dataclass
class Classifier:
    graph: Path
    images: Path
    labels: np.ndarray
    expected: np.ndarray  # TensorFlow's probabilities

    def classify(self, shoal, images, *flags, **how):
        return shoal.run(self.graph, {"images": images}, ["probabilities"], *flags, **how)[0]


@pytest.fixture(scope="module", params=["dense", "convolutional"])
def classifier(request, example):
    folder = example("classifiers", "--epochs", 1, "--rows", 8192)
    path, images = folder / f"{request.param}.pb", folder / "images.npy"
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
        batches = np.split(np.load(images), 10)
        expected = [session.run("probabilities:0", {"images:0": batch}) for batch in batches]
    return Classifier(path, images, np.load(folder / "labels.npy"), np.concatenate(expected))


def assert_matches(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    "on", [Cluster(2, mpirun=True), Cluster(2, tcp=True), ONE, Cluster(3), Cluster(7)], ids=str
)
def test_the_test_images(shoal, classifier, on):
    probabilities = classifier.classify(shoal, classifier.images, on=on)
    assert probabilities.shape == (10_000, 10)
    assert_matches(probabilities, classifier.expected)
    assert np.mean(probabilities.argmax(axis=1) == classifier.labels) > 0.6


@pytest.mark.parametrize(
    "on", [Cluster(2, mpirun=True), ONE, Cluster(3, split=True), Cluster(7)], ids=str
)
def test_one_row(shoal, classifier, on):
    image = np.load(classifier.images)[:1]
    assert_matches(classifier.classify(shoal, image, on=on), classifier.expected[:1])


def test_the_plan_divides_the_work(shoal, classifier):
    job = classifier.graph, {"images": classifier.images}, ["probabilities"], "--threads", 1
    one, four = (shoal.plan(*job, "-n", workers) for workers in (1, 4))
    assert (one["workers"], four["workers"]) == (1, 4)
    assert four["predicted_step_seconds"] < one["predicted_step_seconds"] / 3
    assert four["peak_bytes_per_worker"] < one["peak_bytes_per_worker"] * 0.75
    assert four["sent_bytes_per_worker"] == 0, "rows are independent"


def test_reproducible_bits(shoal, classifier):
    images = np.load(classifier.images)[:1001]
    first, *others = (
        classifier.classify(shoal, images, "--reproducible", "--threads", threads, on=Cluster(n))
        for n, threads in [(1, 1), (2, 2), (3, 1)]
    )
    assert_matches(first, classifier.expected[:1001])
    assert [other.tobytes() == first.tobytes() for other in others] == [True, True]
