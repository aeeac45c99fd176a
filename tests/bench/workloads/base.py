"""What a workload is."""

from typing import ClassVar

import numpy as np


class Workload:
    """One step of work, for each framework. A step takes the feeds as keywords, and returns its
    results by name. Shoal runs the graph of TensorFlow's step.

    A subclass's constructor takes a size's numbers, and fills `feeds` with the same arrays in
    every process. Each method imports its own framework, so that a process loads only one.
    """

    name: ClassVar[str]
    sizes: ClassVar[dict[str, tuple[int, ...]]]
    steps = 13  # the first is not timed
    tolerance = 1e-4  # as a fraction of a result's largest magnitude

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.feeds = {}

    def normal(self, *shape, scale=1.0):
        return self.random.standard_normal(shape, np.float32) * np.float32(scale)

    def layer(self, name, *shape):
        """A kernel and its bias, scaled so that activations keep their size."""
        return {
            f"{name}_kernel": self.normal(*shape, scale=np.prod(shape[:-1]) ** -0.5),
            f"{name}_bias": self.normal(shape[-1], scale=0.1),
        }

    def tensorflow(self):
        """Makes any variables, and returns the step. Its results depend on its updates."""
        raise NotImplementedError

    def jax(self):
        """Returns the first state, and a step that takes a state and returns (state, results)."""
        raise NotImplementedError

    def torch(self, optimise):
        """Returns the step. `optimise` wraps the part that an expert would compile."""
        raise NotImplementedError
