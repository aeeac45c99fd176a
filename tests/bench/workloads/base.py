"""What a workload is."""

from typing import ClassVar

import numpy as np


class Workload:
    """One step of work, for each framework. A step takes the feeds as keywords, and returns its
    results by name.

    A subclass's constructor takes a size's numbers, and fills `feeds` with the same arrays in
    every process. Each method imports its own framework, so that a process loads only one.
    """

    name: ClassVar[str]
    sizes: ClassVar[dict[str, tuple[int, ...]]]
    lacking: ClassVar[dict[str, str]] = {}  # the peers that cannot run it, with the reason
    replicated = ()  # the feeds that two processes do not divide by rows
    has_state = False  # whether a step's results depend on the steps before it
    steps = 13  # of an exported command
    tolerance = 1e-4  # as a fraction of a result's largest magnitude

    # What no engine can avoid in a step, besides reading the feeds and writing the results.
    operations = 0  # a multiply-add is two
    weight_bytes = 0  # that it only reads
    state_bytes = 0  # that it reads and writes

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.feeds = {}

    def normal(self, *shape, scale=1.0):
        values = self.random.standard_normal(shape, np.float32)
        values *= scale
        return values

    def traffic(self, result_bytes):
        """The bytes that a step must read, write and update, and how many times."""
        read = sum(feed.nbytes for feed in self.feeds.values()) + self.weight_bytes
        return (read, result_bytes, self.state_bytes), 1

    def tensorflow(self):
        """Makes any variables, and returns the step. Its results depend on its updates."""
        raise NotImplementedError

    def xla(self):
        """The same, where XLA needs another form."""
        return self.tensorflow()

    def graph(self):
        """The same for Shoal, where a user's graph is not what an expert gives TensorFlow."""
        return self.tensorflow()

    def jax(self):
        """Returns the first state, and a step that takes a state and returns (state, results)."""
        raise NotImplementedError

    def torch(self, optimise):
        """Returns the step. `optimise` wraps the part that an expert would compile."""
        raise NotImplementedError
