"""Keras exports, run straight from their folders."""

import keras
import numpy as np
import pytest
from keras import layers

from models.architectures import LARGE, SMALL
from support import Cluster
from support.saved import exported


def export(build, folder):
    keras.utils.set_random_seed(0)
    model, feeds = build()
    return exported(model, folder, feeds)


@pytest.fixture(scope="module", params=SMALL)
def small(request, tmp_path_factory):
    return export(SMALL[request.param], tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module", params=LARGE)
def large(request, tmp_path_factory):
    return export(LARGE[request.param], tmp_path_factory.mktemp(request.param, numbered=False))


def test_small(shoal, small, workers):
    small.check(shoal, on=workers)


@pytest.mark.long
@pytest.mark.parametrize(
    "on", [Cluster(1), Cluster(2), Cluster(3), Cluster(3, split=True)], ids=str
)
def test_large(shoal, large, on):
    (scores,) = large.expected.values()
    assert np.abs(scores[0] - scores[1]).max() > 0.01 * np.abs(scores).max()
    large.check(shoal, tolerance=1e-4, on=on, timeout=300)


@pytest.fixture(scope="module")
def preprocessing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preprocessing")
    (folder / "colours.txt").write_text("red\ngreen\nblå\n")
    words = keras.Input((2,), dtype="string", name="words")
    text = keras.Input((1,), dtype="string", name="text")
    ids = keras.Input((1,), dtype="int64", name="ids")
    sizes = keras.Input((1,), name="sizes")
    colours = ["red", "green", "blå"]
    adapted = layers.StringLookup()
    adapted.adapt(["pink", "red", "pink"])
    vectoriser = layers.TextVectorization(output_sequence_length=5)
    vectoriser.adapt(["the cat sat", "the dog"])
    ranks = layers.IntegerLookup(vocabulary=[7, -3, 2**40, 0], num_oov_indices=3)(ids)
    from_file = layers.StringLookup(vocabulary=str(folder / "colours.txt"), output_mode="multi_hot")
    outputs = {
        "looked_up": layers.StringLookup(vocabulary=colours, num_oov_indices=2, mask_token="")(
            words
        ),
        "from_file": from_file(words),
        "adapted": adapted(words),
        "ranks": ranks,
        "embedded": layers.Embedding(7, 3)(ranks),
        "names": layers.StringLookup(vocabulary=colours, invert=True)(ranks - 3),
        "hashed": layers.Hashing(1000)(words),
        "salted": layers.Hashing(1000, mask_value=0, salt=[133, 137])(ids),
        "crossed": layers.HashedCrossing(1000)([ids, text]),
        "bins": layers.Discretization([0.0, 1.5, 2.0])(sizes),
        "tokens": vectoriser(text),
    }
    feeds = {
        "words": np.array([["red", "blå"], ["", "pink"], ["green", "mauve"], ["red", "red"]]),
        "text": np.array([["The cat, the DOG!"], [""], ["a b c d e f g"], ["  sat\tdog"]]),
        "ids": np.array([[2**40], [0], [-11], [7]]),
        "sizes": np.float32([[-1], [0], [1.7], [9]]),
    }
    model = keras.Model({"words": words, "text": text, "ids": ids, "sizes": sizes}, outputs)
    served = exported(model, folder / "model", feeds)
    (folder / "colours.txt").unlink()
    return served


def test_preprocessing_layers(shoal, preprocessing, workers):
    preprocessing.check(shoal, on=workers)


def test_a_word_outside_a_closed_vocabulary_is_named(shoal, tmp_path):
    words = keras.Input((1,), dtype="string", name="words")
    model = keras.Model(words, layers.StringLookup(vocabulary=["a", "b"], num_oov_indices=0)(words))
    exported(model, tmp_path / "model", {"words": np.array([["b"], ["a"]])}).check(shoal)
    result = shoal.attempt("model", {"words": np.array([["b"], ["zebra"]])}, [])
    assert result.status == 1 and "zebra" in result.stderr
