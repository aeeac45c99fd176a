"""Compares ops with TensorFlow. A test file lists cases, one to a line:

    test_values = agreement(
        case(tf.nn.relu, reals(3, 4)),
        case(lambda x: tf.reduce_sum(x, 1), reals(5, 0, dtype=np.float64)),
        case(tf.raw_ops.MatMul, a=reals(2, 3), b=reals(2, 3), transpose_b=True),
    )
    test_refusals = refusals(
        ("axis 2 is not in", case(lambda x: tf.reduce_sum(x, 2), reals(3, 4))),
    )

NumPy arrays and scalars are fed; any other argument is passed as it is. A test's cases make one
graph, which runs once on each cluster, after its variables' initialisers. Without --long, each test
runs only a sample of its cases, which --seed chooses.
"""

import functools
import inspect
import math
import re
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

from support import ONE
from support.recording import record
from support.runner import load

tf1 = tf.compat.v1

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
COMPLEX = [np.complex64, np.complex128]
EDGES = np.float32([0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e30, -1e30, np.inf, -np.inf, np.nan])

# Relative and absolute. Other dtypes must be equal.
TOLERANCES = {
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float32": 1e-5,
    "complex64": 1e-5,
    "float64": 1e-12,
    "complex128": 1e-12,
}

# The share of a test's cases that run without --long.
SAMPLED = 0.1

_generators = {}


def _generator():
    """One for each test file, so that its numbers do not depend on which other files are run."""
    name = _caller().partition(":")[0]
    return _generators.setdefault(name, np.random.default_rng(zlib.crc32(name.encode())))


def _caller():
    frame = inspect.currentframe()
    while frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


def families():
    """The names of the ops in each, from the manual."""
    page = (Path(__file__).parents[2] / "docs/ops.md").read_text().partition("## Refused")[0]
    rows = re.findall(r"^\| (\w+) \| (`.*) \|$", page, re.MULTILINE)
    return {family: re.findall(r"`(\w+)`", ops) for family, ops in rows}


def reals(*shape, dtype=np.float32, low=-2.0, high=2.0):
    """Uniform floats or complex numbers."""
    values = _generator().uniform(low, high, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * _generator().uniform(low, high, shape)
    return np.asarray(values).astype(dtype)


def integers(*shape, dtype=np.int32, low=0, high=10):
    """From low to high - 1."""
    return np.asarray(_generator().integers(low, high, shape)).astype(dtype)


def booleans(*shape):
    return integers(*shape, dtype=bool, high=2)


@dataclass(frozen=True)
class Case:
    function: object
    arguments: tuple
    keywords: dict
    place: str  # file:line
    tolerance: float | None = None
    expected: object = None
    old_control_flow: bool = False

    def within(self, tolerance):
        """For a result that rounds more than one operation does."""
        return replace(self, tolerance=tolerance)

    def gives(self, *expected):
        """For where TensorFlow cannot be the reference."""
        return replace(self, expected=expected)

    def with_switches(self):
        """Builds control flow as TensorFlow 1 did."""
        return replace(self, old_control_flow=True)

    def __str__(self):
        def brief(value):
            return f"{value.dtype}{list(value.shape)}" if is_fed(value) else f"{value!r:.40}"

        words = [brief(value) for value in self.arguments]
        words += [f"{name}={brief(value)}" for name, value in self.keywords.items()]
        return f"{self.place} {getattr(self.function, '__name__', '')}({', '.join(words)})"


def case(function, /, *arguments, **keywords):
    return Case(function, arguments, keywords, _caller())


def with_gradients(function):
    """A function that also gives, for its float tensors, the gradients of a sum of its first result
    with uneven weights."""

    @functools.wraps(function)
    def both(*arguments, **keywords):
        results = tf.nest.flatten(function(*arguments, **keywords))
        counts = tf.reshape(tf.range(tf.size(results[0])), tf.shape(results[0]))
        weights = tf.cast((counts * 7 % 17 - 8) / 8, results[0].dtype)
        inputs = [*arguments, *keywords.values()]
        floats = [x for x in inputs if tf.is_tensor(x) and x.dtype.is_floating]
        return results + [g for g in tf.gradients(results[0], floats, weights) if g is not None]

    return both


def is_fed(value):
    return isinstance(value, np.ndarray | np.generic | ml_dtypes.bfloat16)


class Batch:
    """One graph for some cases. Without shapes, TensorFlow lets wrong ones into the graph."""

    def __init__(self, cases, with_shapes=True):
        self.cases = cases
        self.with_shapes = with_shapes
        self.feeds = {}
        self.graph = tf.Graph()
        with self.graph.as_default():
            self.fetches = [self._add(case) for case in cases]
            self.init = tf1.global_variables_initializer().name

    def _argument(self, value):
        if isinstance(value, list) and any(map(is_fed, value)):
            return [self._argument(item) for item in value]
        if not is_fed(value):
            return value
        array = np.asarray(value)
        placeholder = tf1.placeholder(array.dtype, array.shape if self.with_shapes else None)
        self.feeds[placeholder.name] = array
        return placeholder

    def _add(self, case):
        if case.old_control_flow:
            tf1.disable_control_flow_v2()
        try:
            with tf.name_scope(case.place.replace(".py:", "_")):
                arguments = [self._argument(value) for value in case.arguments]
                keywords = {name: self._argument(value) for name, value in case.keywords.items()}
                results = tf.nest.flatten(case.function(*arguments, **keywords))
                return [tf.convert_to_tensor(result).name for result in results]
        finally:
            tf1.enable_control_flow_v2()

    def copied_feeds(self):
        """Some kernels write into the arrays that they are fed."""
        return {name: array.copy() for name, array in self.feeds.items()}

    def start_session(self):
        config = tf1.ConfigProto(inter_op_parallelism_threads=1)
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.place_pruned_graph = True  # a case may have no kernel in TensorFlow
        session = tf1.Session(graph=self.graph, config=config)
        session.run(self.init, self.copied_feeds())
        return session

    def expected(self):
        pairs = zip(self.cases, self.fetches, strict=True)
        with self.start_session() as session:
            fetches = [[] if c.expected else names for c, names in pairs]
            values = session.run(fetches, self.copied_feeds())
        return [c.expected or value for c, value in zip(self.cases, values, strict=True)]

    @property
    def flags(self):
        return ["--init", self.init] if self.graph.get_collection("variables") else []

    def record(self, request, expected):
        results = [
            (name, array := _plain(value), _tolerance(case, array))
            for case, names, values in zip(self.cases, self.fetches, expected, strict=True)
            for name, value in zip(names, values, strict=True)
        ]
        record(request, self.graph, self.feeds, self.flags, results)

    def plan_by_shapes(self, shoal):
        """With only the feeds' shapes, nothing can be probed."""
        flags = []
        for name, array in self.feeds.items():
            flags += ["--shape", f"{name}={'x'.join(map(str, array.shape))}"]
        fetches = [name for names in self.fetches for name in names]
        return shoal.plan(self.graph, {}, fetches, *flags)

    def attempt(self, shoal, cluster):
        """Returns the Result, and each case's arrays if the run succeeded."""
        paths = {name: shoal.new_path(".npy") for names in self.fetches for name in names}
        fetches = [f"{name}={path}" for name, path in paths.items()]
        result = shoal.attempt(
            self.graph, self.feeds, fetches, *self.flags, on=cluster, timeout=120
        )
        if result.status != 0:
            return result, None
        return result, [[load(paths[name]) for name in names] for names in self.fetches]


def mismatches(got, expected, tolerance):
    """Where two arrays of one shape differ."""
    if tolerance is None or got.dtype.kind in "OSiub":
        return np.asarray(got != expected)
    wide = (array.astype(complex if got.dtype.kind == "c" else float) for array in (got, expected))
    return ~np.isclose(*wide, rtol=tolerance, atol=tolerance, equal_nan=True)


def _plain(value):
    """An array, with integers in place of a quantised dtype."""
    array = np.asarray(value)
    return array.view(array.dtype[0]) if array.dtype.names else array


def _tolerance(case, array):
    return TOLERANCES.get(array.dtype.name) if case.tolerance is None else case.tolerance


def _difference(case, got, expected):
    """What is wrong with one result, or None."""
    expected = _plain(expected)
    if expected.dtype.kind in "OS" and got.dtype.kind == "S":
        got, expected = got.astype(object), expected.astype(object)
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"got {got.dtype}{list(got.shape)}, not {expected.dtype}{list(expected.shape)}"
    wrong = mismatches(got, expected, _tolerance(case, got))
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0])
    return (
        f"{wrong.sum()} of {wrong.size} differ; at {first} got {got[first]}, not {expected[first]}"
    )


def _faults(batch, expected, shoal, cluster):
    result, arrays = batch.attempt(shoal, cluster)
    if arrays is None and len(batch.cases) == 1:
        return [f"{batch.cases[0]}: status {result.status}: {result.stderr.strip()}"]
    if arrays is None:
        middle = len(batch.cases) // 2
        faults = []
        for half in (slice(middle), slice(middle, None)):
            faults += _faults(Batch(batch.cases[half]), expected[half], shoal, cluster)
        return faults or [f"the cases fail only together: {result.stderr.strip()}"]
    return [
        f"{case}, result {index}: {difference}"
        for case, results, wanted in zip(batch.cases, arrays, expected, strict=True)
        for index, pair in enumerate(zip(results, wanted, strict=True))
        if (difference := _difference(case, *pair))
    ]


def _sample(request, items):
    """In their order, and the same for a test whichever others are run."""
    if request.config.getoption("--long"):
        return items
    name = f"{request.path.name}:{request.node.originalname}"
    random = np.random.default_rng([request.config.getoption("--seed"), zlib.crc32(name.encode())])
    chosen = random.choice(len(items), math.ceil(SAMPLED * len(items)), replace=False)
    return [items[index] for index in sorted(chosen)]


def agreement(*cases):
    """A test that every case gives TensorFlow's results, on one worker and split among several."""
    reference = []

    @pytest.mark.recordable
    def test(request, shoal, spread):
        if not reference:
            batch = Batch(_sample(request, cases))
            reference.extend([batch, batch.expected()])
        if request.config.getoption("--record"):
            return reference[0].record(request, reference[1])
        if faults := _faults(*reference, shoal, spread):
            pytest.fail("\n".join(faults), pytrace=False)

    test.cases = cases
    return test


def refusals(*pairs):
    """A test that each (words, case) fails with those words, and with the name of its node."""

    @pytest.mark.any_device
    def test(request, shoal):
        faults = []
        for words, case in _sample(request, pairs):
            result, _ = Batch([case], with_shapes=False).attempt(shoal, ONE)
            node = case.place.replace(".py:", "_")
            if result.status not in (1, 3) or not (
                words in result.stderr and node in result.stderr
            ):
                faults.append(f"{case}: status {result.status}: {result.stderr.strip()}")
        if faults:
            pytest.fail("\n".join(faults), pytrace=False)

    return test
