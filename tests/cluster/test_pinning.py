"""/job:rank/task:K pins a node to worker K."""

import json

import numpy as np
import pytest
import tensorflow as tf

from support import Cluster

THREE = Cluster(3)
X = np.arange(-12, 12, dtype=np.float32).reshape(6, 4)


def task(number):
    return tf.device(f"/job:rank/task:{number}")


def placeholder():
    return tf.compat.v1.placeholder(tf.float32, X.shape, name="x")


def layouts(plan):
    return {entry["name"]: entry["layout"] for entry in plan["tensors"] if entry["kind"] != "copy"}


@pytest.fixture(scope="module")
def relay():
    with tf.Graph().as_default() as graph:
        x = placeholder()
        with task(1):
            gram = tf.matmul(x, x, transpose_b=True, name="gram")
        with tf.device("/job:rank/replica:0/task:2/device:CPU:0"):
            total = tf.reduce_sum(gram, name="total")
        with task(0):
            tf.identity(total, name="moved")
            tf.identity(tf.complex(gram, total), name="pairs")
    return graph


def test_a_node_runs_only_on_its_worker(shoal, relay):
    fetches = ["gram", "total", "moved", "pairs"]
    gram, total, moved, pairs = shoal.run(relay, {"x": X}, fetches, "--trace", "t.json", on=THREE)
    np.testing.assert_array_equal(gram, X @ X.T)
    assert total == moved == (X @ X.T).sum()
    np.testing.assert_array_equal(pairs, gram + 1j * total)
    events = json.loads((shoal.folder / "t.json").read_text())["traceEvents"]
    ran = {(e["name"], e["pid"]) for e in events if e.get("cat") in ("kernel", "library")}
    assert {pair for pair in ran if pair[0] in ("gram", "total")} == {("gram", 1), ("total", 2)}


def test_the_plan_shows_it(shoal, relay):
    plan = shoal.plan(relay, {"x": X}, ["moved"], "-n", 3)
    assert plan["inputs"][0]["layout"] == "worker(1)"
    assert [(c["kind"], c["name"], c["from"], c["layout"]) for c in plan["collectives"]] == [
        ("send", "gram", "worker(1)", "worker(2)"),
        ("send", "total", "worker(2)", "worker(0)"),
    ]
    assert plan["sent_bytes_per_worker"] == 6 * 6 * 4 + 4


def test_a_body_inherits_its_callers_device(shoal):
    @tf.function
    def body(x):
        with tf.device("/device:CPU:0"):
            inherited = tf.square(x, name="inherited")
        with task(0):
            own = tf.abs(x, name="own")
        with tf.device("/job:worker/task:0"):
            return inherited, own, tf.negative(x, name="free")

    with tf.Graph().as_default() as graph:
        x = placeholder()
        body.get_concrete_function(x)
        with task(2):
            fetches = [result.name for result in body(x)]
    plan = shoal.plan(graph, {"x": X}, fetches, "-n", 3, "--split", "always")
    found = {name.split("/")[-1]: layout for name, layout in layouts(plan).items()}
    assert (found["inherited"], found["own"], found["free"]) == (
        "worker(2)",
        "worker(0)",
        "split(0)",
    )


def test_variables_and_loops(shoal):
    with tf.Graph().as_default() as graph:
        x = placeholder()
        with task(2):
            v = tf.Variable(tf.zeros(X.shape), name="v")
        with task(1):
            _, grown = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, 2 * y), (0, x))
        v.assign_add(grown, name="update")
        init = tf.compat.v1.global_variables_initializer()
    flags = ["--init", init.name]
    (final,) = shoal.run(
        graph, {"x": X}, ["v"], *flags, "--target", "update", "--steps", 2, on=THREE
    )
    np.testing.assert_array_equal(final, 16 * X)
    plan = shoal.plan(graph, {"x": X}, [], *flags, "--target", "update", "-n", 3)
    assert [p["layout"] for p in plan["inputs"] if p["kind"] == "variable"] == ["worker(2)"]


def test_a_checkpoint_is_read_by_the_worker_that_needs_it(shoal):
    prefix = str(shoal.folder / "weights")
    tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=["x", "k"],
        shape_and_slices=["", ""],
        tensors=[np.tile(X, (99, 1)), 3.0],
    )
    with tf.Graph().as_default() as graph, task(1):
        x, k = tf.raw_ops.RestoreV2(
            prefix=prefix,
            tensor_names=["x", "k"],
            shape_and_slices=["", ""],
            dtypes=[tf.float32] * 2,
        )
        tf.matmul(x, k * placeholder(), transpose_b=True, name="y")
    (y,) = shoal.run(graph, {"x": X}, ["y"], on=THREE)
    np.testing.assert_array_equal(y, 3 * np.tile(X, (99, 1)) @ X.T)


@pytest.mark.parametrize(
    ("device", "workers", "said"),
    [
        ("/job:rank/task:3", 3, "/job:rank/task:3, but the last worker is task 2"),
        ("/job:rank/task:1", 1, "/job:rank/task:1, but the last worker is task 0"),
        ("/job:rank/task:99999999999", 1, "names no worker"),
        ("/job:rank/task:-1", 1, "names no worker"),
    ],
)
def test_a_worker_that_does_not_exist(shoal, device, workers, said):
    with tf.Graph().as_default() as graph:
        tf.identity(placeholder(), name="y")
    model = graph.as_graph_def()
    model.node[1].device = device
    result = shoal.command("plan", *shoal.arguments(model, {"x": X}, ["y"]), "-n", workers)
    assert result.status == 1 and "node 'y'" in result.stderr and said in result.stderr


@pytest.mark.parametrize(
    "device", ["/job:worker/task:7", "/job:ranks/task:7", "/job:rank", "/gpu:0"]
)
def test_any_other_name_is_the_whole_cluster(shoal, device):
    with tf.Graph().as_default() as graph, tf.device(device):
        tf.square(placeholder(), name="y")
    assert layouts(shoal.plan(graph, {"x": X}, ["y"], "-n", 3, "--split", "always")) == {
        "y": "split(0)"
    }
