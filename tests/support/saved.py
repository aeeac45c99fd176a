"""SavedModels: exporting them, and comparing their signatures' results with TensorFlow's."""

import numpy as np
import tensorflow as tf


def randomise(model, seed=0):
    """Keras starts biases and batch norms at values that would hide a mistake in folding them."""
    random = np.random.default_rng(seed)
    for weight in model.weights:
        if weight.name in ("gamma", "moving_variance"):
            weight.assign(random.uniform(0.5, 1.5, weight.shape))
        elif weight.name in ("beta", "moving_mean", "bias"):
            weight.assign(random.normal(0, 0.1, weight.shape))
    return model


class Served:
    """A folder, feeds by key, and what TensorFlow makes of them."""

    def __init__(self, folder, feeds, signature="serving_default"):
        self.folder, self.feeds, self.signature = folder, feeds, signature
        loaded = tf.saved_model.load(str(folder))
        results = loaded.signatures[signature](**{k: tf.constant(v) for k, v in feeds.items()})
        self.expected = {key: np.asarray(value.numpy()) for key, value in results.items()}

    def check(self, shoal, *flags, tolerance=1e-5, **how):
        """The tolerance is relative to each output's largest element."""
        keys = list(self.expected)
        flags = "--signature", self.signature, *flags
        results = shoal.run(self.folder, self.feeds, keys, *flags, **how)
        for key, got in zip(keys, results, strict=True):
            expected = self.expected[key]
            if expected.dtype.kind in "OS":
                assert got.tolist() == expected.tolist(), key
            elif expected.dtype.kind in "fc":
                scale = np.abs(expected).max(initial=0)
                np.testing.assert_allclose(
                    got, expected, 0, tolerance * scale, err_msg=key, strict=True
                )
            else:
                np.testing.assert_array_equal(got, expected, key, strict=True)


def exported(model, folder, feeds):
    """A Keras model whose inputs are named as the feeds are."""
    model.export(str(folder), verbose=False)
    return Served(folder, feeds)
