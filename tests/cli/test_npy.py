"""Feeds as NumPy saves them, and fetches as NumPy loads them."""

import io
import os
import pickle

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

from support import ONE, Cluster

DTYPES = [*"?bhiqBHIQefdFD", ml_dtypes.bfloat16]
CLUSTERS = pytest.mark.parametrize("on", [ONE, Cluster(3, split=True)], ids=str)


def sample(dtype, shape):
    values = np.arange(np.prod(shape, dtype=int)).reshape(shape) % 101
    return (values - 2j * values if np.dtype(dtype).kind == "c" else values).astype(dtype)


def saved(array, **how):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), **how)
    return file.getvalue()


def echo_graph(dtypes):
    with tf.Graph().as_default() as graph:
        for i, dtype in enumerate(dtypes):
            tf.identity(tf.compat.v1.placeholder(np.dtype(dtype), name=f"x{i}"), name=f"y{i}")
    return graph


def check_echoes(shoal, cases, on):
    """Each case is a file's bytes and the array that it should be read as."""
    feeds = {f"x{i}": shoal.new_path(".npy") for i in range(len(cases))}
    for path, (contents, _) in zip(feeds.values(), cases, strict=True):
        path.write_bytes(contents)
    graph = echo_graph([want.dtype for _, want in cases])
    results = shoal.run(graph, feeds, [f"y{i}" for i in range(len(cases))], on=on)
    for got, (_, want) in zip(results, cases, strict=True):
        assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())


@CLUSTERS
def test_every_dtype_in_either_byte_order_and_either_axis_order(shoal, on):
    cases = []
    for dtype in DTYPES:
        array = sample(dtype, (5, 2, 7))
        swapped = array if dtype is ml_dtypes.bfloat16 else array.astype(">" + dtype)
        cases += [(saved(form), array) for form in (array, swapped, np.asfortranarray(swapped))]
    check_echoes(shoal, cases, on)


@CLUSTERS
def test_versions_and_odd_shapes(shoal, on):
    array = sample("f", (4, 3))
    cases = [(saved(array, version=(version, 0)), array) for version in (1, 2, 3)]
    for shape in [(), (1,), (0,), (3, 0), (1, 1, 5), (2,) * 10]:
        cases.append((saved(sample("f", shape)), sample("f", shape)))
    large = np.random.default_rng(0).random((1201, 517), np.float32)
    check_echoes(shoal, [*cases, (saved(np.asfortranarray(large)), large)], on)


def test_headers_of_other_writers(shoal):
    array = sample("i", (2, 3))
    headers = [
        b"{'descr': '<i4', 'fortran_order': False, 'shape': (2L, 3L), }\n",
        b'{"shape":(2,3),"fortran_order":False,"descr":"=i4"}',
    ]
    files = [b"\x93NUMPY\1\0" + bytes([len(text), 0]) + text + array.tobytes() for text in headers]
    check_echoes(shoal, [(file, array) for file in files], ONE)


def test_any_nonzero_byte_is_true(shoal):
    loose = np.uint8([0, 1, 2, 255]).view(bool)
    check_echoes(shoal, [(saved(loose), np.array([False, True, True, True]))], ONE)


@CLUSTERS
def test_feeds_take_the_graphs_dtype(shoal, on):
    thirds = np.asfortranarray(np.arange(35).reshape(5, 7) / 3)
    pairs = [(thirds, "f"), (thirds, "e"), (thirds, "D"), (thirds * 1j, "F"), (sample("B", 9), "f")]
    pairs += [(np.int64([-(2**31), 5]), "i"), (np.array([3.0, -0.0]), "q"), (np.arange(2), "?")]
    check_echoes(shoal, [(saved(array), array.astype(dtype)) for array, dtype in pairs], on)


def test_rounding_is_noted_once(shoal, launch):
    feeds = {"x0": np.array(0.1), "x1": np.array(7)}
    result = shoal.attempt(echo_graph("ff"), feeds, ["y0", "y1"], on=launch)
    assert result.stdout == "y0: float32[] = 0.1\ny1: float32[] = 7\n"
    [note] = result.stderr.splitlines()
    assert note.startswith("shoal: note: feed 'x0'") and note.endswith("from float64 to float32")


@pytest.mark.parametrize(
    ("last", "dtype", "message", "on"),
    [
        (1e39, "f", "float32 cannot hold the float64 value 1e+39", Cluster(3, split=True)),
        (2**31, "i", "int32 cannot hold the int64 value 2147483648", ONE),
        (2.5, "q", "int64 cannot hold the float64 value 2.5", ONE),
        (1j, "d", "complex128", ONE),
    ],
)
def test_a_feed_is_never_changed_beyond_rounding(shoal, refusal, last, dtype, message, on):
    np.save(shoal.folder / "x.npy", np.array([0] * 8 + [last]))
    model = shoal.save_model(echo_graph(dtype)).name
    said = refusal(f"run {model} --feed x0=x.npy --fetch y0=y.npy", on=on)
    assert "'x0'" in said and message in said


def zipped():
    file = io.BytesIO()
    np.savez(file, images=np.ones(3))
    return file.getvalue()


GOOD = saved(np.ones((7, 4), np.float32))
BAD_FILES = {
    ".npz": zipped(),
    "a Python pickle": pickle.dumps(np.ones(3)),
    "pickled Python objects": saved(np.array([[1], [2, 3]], object)),
    "named fields": saved(np.zeros(3, [("a", "f"), ("b", "f")])),
    "it is text": b"1,2,3,4\n5,6,7,8\n",
    "is empty": b"",
    "truncated within its header": GOOD[:40],
    "truncated: float32[7,4] takes 112 bytes, but 111": GOOD[:-1],
    "more than one array": GOOD + GOOD,
    "header is damaged": GOOD.replace(b"(7, 4)", b"(7,-4)"),
    "larger than the limit": GOOD.replace(b"4), }" + b" " * 20, b"4" * 21 + b"), }"),
    "version 9": GOOD.replace(b"NUMPY\1", b"NUMPY\x09"),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_files_are_explained(shoal, dense, refusal, cause):
    (shoal.folder / "images.npy").write_bytes(BAD_FILES[cause])
    message = refusal("run dense.pb --feed images=images.npy --fetch scores=out.npy")
    assert "feed 'images': images.npy: " in message and cause in message


def test_dates_are_a_dtype_that_shoal_lacks(shoal, dense, refusal):
    np.save(shoal.folder / "images.npy", np.array(["2024-01-02"], "datetime64"))
    assert "dates" in refusal("run dense.pb --feed images=images.npy --fetch scores", status=3)


@pytest.mark.parametrize(("make", "cause"), [(os.mkdir, "folder"), (os.mkfifo, "pipe")])
def test_what_is_no_file(shoal, dense, refusal, make, cause):
    make(shoal.folder / "other")
    assert cause in refusal("run dense.pb --feed images=other --fetch scores")
