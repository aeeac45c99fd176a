"""Results that need the workers' parts joined, through the shared window and over TCP."""

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

from support import Cluster, trace

REDUCING = {"all_reduce", "reduce_scatter"}

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
COMPLEX = [np.complex64, np.complex128]


@pytest.fixture(params=[False, True], ids=["window", "tcp"])
def tcp(request):
    return request.param


@pytest.fixture
def random():
    return np.random.default_rng(0)


def plan_of(shoal, workers, function, *arguments):
    traced = trace(function, *arguments)
    return shoal.plan(traced.graph, traced.feeds, traced.fetches, "-n", workers)


def collectives(plan):
    return {collective["kind"] for collective in plan["collectives"]}


@pytest.mark.parametrize("workers", [2, 3])
def test_a_product_split_along_its_summed_axis(shoal, random, workers, tcp):
    # Small whole numbers make every order of summing exact.
    a = random.integers(-3, 4, (13, 200_003)).astype(np.float32)
    b = random.integers(-3, 4, (200_003, 11)).astype(np.float32)
    plan = plan_of(shoal, workers, tf.matmul, a, b)
    assert collectives(plan) & REDUCING
    assert plan["peak_bytes_per_worker"] < 1.2 * (a.nbytes + b.nbytes) / workers
    assert 0 < plan["sent_bytes_per_worker"] <= 2 * 13 * 11 * 4
    product = shoal.call(tf.matmul, a, b, on=Cluster(workers, tcp=tcp))
    np.testing.assert_array_equal(product, a @ b, strict=True)


def test_columns_and_then_rows_with_panels(shoal, random):
    """Each worker's part of the second product is packed from another depth."""

    def layers(x, u, v):
        return tf.nn.relu(x @ u) @ v

    x, u, v = (random.integers(-3, 4, s).astype("f") for s in [(31, 199), (199, 2401), (2401, 203)])
    assert collectives(plan_of(shoal, 3, layers, x, u, v)) & REDUCING
    result = shoal.call(layers, x, u, v, on=Cluster(3))
    np.testing.assert_array_equal(result, np.maximum(x @ u, 0) @ v, strict=True)


@pytest.mark.parametrize("workers", [2, 3])
def test_a_mean_over_a_split_axis(shoal, random, workers, tcp):
    def mean(x):
        return tf.reduce_mean(x, axis=0)

    # The trend gives each share a mean of its own, so a mean of the shares' means is caught.
    x = random.normal(size=(400_001, 5)) + np.linspace(0, 100, 400_001)[:, np.newaxis]
    plan = plan_of(shoal, workers, mean, x)
    assert collectives(plan) & REDUCING
    assert plan["peak_bytes_per_worker"] < 1.2 * x.nbytes / workers
    result = shoal.call(mean, x, on=Cluster(workers, tcp=tcp))
    np.testing.assert_allclose(result, x.mean(axis=0), rtol=1e-12)


def test_the_plan_shows_layouts_and_collectives(shoal):
    with tf.Graph().as_default() as graph:
        samples = tf.compat.v1.placeholder(tf.float32, (None, 8), name="samples")
        tf.matmul(samples, samples, transpose_a=True, name="gram")
    flags = ["--shape", "samples=1000000x8", "--fetch", "gram", "-n", 4]
    result = shoal.command("plan", shoal.save_model(graph), *flags)
    assert result.status == 0, result.stderr

    def has_line(*words):
        return any(all(word in line for word in words) for line in result.stdout.splitlines())

    assert has_line("samples", "float32[1000000,8]", "split"), result.stdout
    assert has_line("gram", "float32[8,8]", "partial"), result.stdout
    assert has_line("all_reduce", "replicated") or has_line("reduce_scatter", "split")


def test_a_large_partial_result(shoal, random, tcp):
    def gram(x):
        return tf.matmul(x, x, transpose_a=True)

    x = random.integers(-3, 4, (20_011, 301)).astype(np.float32)
    assert collectives(plan_of(shoal, 3, gram, x)) & REDUCING
    np.testing.assert_array_equal(shoal.call(gram, x, on=Cluster(3, tcp=tcp)), x.T @ x)


@pytest.mark.parametrize("rows", [1, 2, 3, 10])
def test_uneven_and_empty_shares(shoal, random, tcp, rows):
    def summarise(x):
        mean = tf.reduce_mean(x)
        return x - mean, tf.reduce_max(x), tf.reduce_prod(x), tf.argmin(x)

    x = random.uniform(-3, -1, rows)
    results = shoal.call(summarise, x, on=Cluster(3, split=True, tcp=tcp))
    for result, expected in zip(
        results, (x - x.mean(), x.max(), x.prod(), x.argmin()), strict=True
    ):
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-10, strict=True)


def test_work_along_one_axis_and_then_the_other(shoal, random, tcp):
    def both_ways(x):
        by_rows = tf.math.top_k(x, x.shape[1]).values
        return tf.math.top_k(tf.transpose(by_rows), x.shape[0]).values, x + tf.transpose(x)

    x = random.normal(size=(29, 29))
    ordered, symmetric = shoal.call(both_ways, x, on=Cluster(3, split=True, tcp=tcp))
    np.testing.assert_array_equal(ordered, -np.sort(np.sort(-x).T))
    np.testing.assert_array_equal(symmetric, x + x.T)


def sample(random, dtype, shape):
    """Integers span their range, so sums wrap. Floats are small and whole, so sums are exact."""
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    real, imaginary = random.integers(-9, 10, (2, *shape))
    return (real + 1j * imaginary if dtype in COMPLEX else real).astype(dtype)


def assert_all_equal(results, expected):
    for name, result, wanted in zip(expected, results, expected.values(), strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape), name
        assert np.array_equal(result, wanted), f"{name}: {result} is not {wanted}"


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS + COMPLEX, ids=lambda dtype: dtype.__name__)
def test_every_number_through_an_uneven_split(shoal, random, tcp, dtype):
    def work(x, order):
        results = [x + tf.transpose(x), tf.gather(x, order), tf.reduce_sum(x)]
        return results if dtype in COMPLEX else [*results, tf.reduce_max(x)]

    x, order = sample(random, dtype, (5, 5)), random.permutation(5)
    expected = {"addition": x + x.T, "gather": x[order], "sum": x.sum(dtype=dtype)}
    expected |= {} if dtype in COMPLEX else {"maximum": x.max()}
    assert_all_equal(shoal.call(work, x, order, on=Cluster(3, split=True, tcp=tcp)), expected)


def test_booleans_through_an_uneven_split(shoal, random, tcp):
    def work(x, order):
        return x & tf.transpose(x), tf.gather(x, order), tf.reduce_any(x), tf.reduce_all(x)

    x, order = random.random((7, 7)) < 0.5, random.permutation(7)
    expected = {"and": x & x.T, "gather": x[order], "any": x.any(), "all": x.all()}
    assert_all_equal(shoal.call(work, x, order, on=Cluster(3, split=True, tcp=tcp)), expected)
