"""shoal run --trace."""

import json

import numpy as np
import tensorflow as tf

from support import Cluster


def slices(shoal, category=None):
    events = json.loads((shoal.folder / "trace.json").read_text())["traceEvents"]
    return [e for e in events if e["ph"] == "X" and category in (None, e["cat"])]


def within(inner, outer):
    slack = 0.002  # times are printed to the nanosecond
    return (
        inner["pid"] == outer["pid"]
        and outer["ts"] - slack <= inner["ts"]
        and inner["ts"] + inner["dur"] <= outer["ts"] + outer["dur"] + slack
    )


def test_each_worker_has_a_lane_on_one_clock(shoal, dense):
    flags = ["--trace", "trace.json", "--steps", 2]
    feeds = {"images": "images.npy"}
    (total,) = shoal.run("dense.pb", feeds, ["total"], *flags, on=Cluster(3, split=True))
    assert total == dense.sum()
    events = json.loads((shoal.folder / "trace.json").read_text())["traceEvents"]
    assert [e["args"]["name"] for e in events if e["ph"] == "M"] == [
        f"worker {rank}" for rank in range(3)
    ]
    steps = [e for e in slices(shoal, "order") if e["name"] == "step"]
    assert sorted((e["pid"], e["args"]["step"]) for e in steps) == [
        (rank, step) for rank in range(3) for step in (1, 2)
    ]
    kernels, collectives = slices(shoal, "kernel"), slices(shoal, "collective")
    assert all(any(within(e, step) for step in steps) for e in kernels + collectives)
    for rank in range(3):
        computed = " ".join(e["args"]["detail"] for e in kernels if e["pid"] == rank)
        assert all(name in computed for name in ("product", "scores", "total"))
    assert {(e["name"], e["args"]["bytes"]) for e in collectives} == {("total", 4)}
    # No worker can have the sum before the last has given its share.
    for step in (1, 2):
        halves = [e for e in collectives if e["args"]["step"] == step]
        starts = [e["ts"] for e in halves if e["args"]["op"] == "all_reduce start"]
        ends = [e["ts"] + e["dur"] for e in halves if e["args"]["op"] == "all_reduce finish"]
        assert len(starts) == len(ends) == 3 and max(starts) <= min(ends)


def test_a_stage_shows_the_time_of_each_of_its_nodes(shoal):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, name="x")
        tf.math.top_k(tf.matmul(x, x, transpose_b=True, name="scores"), 3, name="best")
    points = np.random.default_rng(0).random((3000, 16), np.float32)
    shoal.run(graph, {"x": points}, ["best"], "--trace", "trace.json", "--threads", 2)
    (stage,) = slices(shoal, "stage")
    inside = [e for e in slices(shoal) if e is not stage and "busy_us" in e["args"]]
    assert {("scores", "kernel"), ("best", "library")} <= {(e["name"], e["cat"]) for e in inside}
    assert all(within(e, stage) for e in inside)
    assert 0 < sum(e["args"]["busy_us"] for e in inside) <= 2 * stage["dur"]


def test_names_stay_text(shoal):
    name = '"}],\\</script>\x1b\né'
    with tf.Graph().as_default() as graph:
        tf.square(tf.compat.v1.placeholder(tf.float32, name="x"), name="inner")
        tf.identity(graph.get_tensor_by_name("inner:0"), name="y")
    model = graph.as_graph_def()
    model.node[1].name = model.node[2].input[0] = name
    shoal.run(model, {"x": np.ones(3, np.float32)}, ["y"], "--trace", "trace.json")
    assert [e["name"] for e in slices(shoal, "kernel")] == [name]


def test_a_failed_job_leaves_the_older_trace(shoal, dense, refusal):
    (shoal.folder / "trace.json").write_text("older")
    assert "images" in refusal("run dense.pb --fetch total --trace trace.json")
    job = "run dense.pb --feed images=images.npy --fetch total"
    assert "missing/t.json" in refusal(f"{job} --trace missing/t.json")
    assert "JSON" in refusal(f"{job} --trace dense.pb", status=2)
