import re

import numpy as np
import pytest
import tensorflow as tf

from support import trace

SPLIT = ["--shape", "images=3000000x4", "-n", 3]


def test_json(shoal, dense):
    plan = shoal.plan("dense.pb", {}, ["scores", "total"], *SPLIT, "--threads", 2)
    assert (plan["workers"], plan["threads"]) == (3, 2)
    [images] = [port for port in plan["inputs"] if port["kind"] == "feed"]
    assert (images["name"], images["dtype"], images["shape"]) == ("images", "float32", [3e6, 4])
    assert images["layout"].startswith("split(0")
    assert 16e6 <= images["bytes_per_worker"] < 17e6
    assert [port["name"] for port in plan["outputs"]] == ["scores", "total"]
    assert "scores" in [tensor["name"] for tensor in plan["tensors"]]
    [collective] = plan["collectives"]
    wanted = {"kind": "all_reduce", "name": "total", "from": "partial(sum)", "bytes": 4}
    assert wanted.items() <= collective.items()
    assert 28e6 <= plan["peak_bytes_per_worker"] < 84e6
    assert 0 < plan["sent_bytes_per_worker"] < 1000
    assert plan["predicted_step_seconds"] > 0


def test_text(shoal, dense):
    text = shoal.command("plan", "dense.pb", "--fetch", "total", *SPLIT).stdout
    assert text.startswith("Plan for 3 workers")
    for line in [
        r"feed +images +float32\[3000000,4\] +split\(0\S* +15\.\d MiB a worker",
        r"stage +3000000 in blocks of \d+",
        r"all_reduce +total +float32\[\] +replicated +4 bytes, from partial\(sum\)",
        r"peak memory +[\d.]+ MiB",
    ]:
        assert re.search(f"^  {line}$", text, re.M), text


def test_loops_are_indented(shoal):
    traced = trace(lambda x: tf.while_loop(lambda x: x[0] < 9, lambda x: [2 * x], [x]), np.ones(3))
    text = shoal.command(
        "plan", *shoal.arguments(traced.graph, traced.feeds, traced.fetches)
    ).stdout
    assert re.search(r"^  while .*\n(    .*\n)*    +kernel .*Mul", text, re.M), text


def test_it_starts_nothing_and_needs_no_memory(shoal, dense):
    huge = ["--shape", "images=10000000000x4", "-n", 1024]
    plan = shoal.plan("dense.pb", {}, ["scores"], *huge, env={"PATH": str(shoal.folder)})
    assert plan["workers"] == 1024 and plan["peak_bytes_per_worker"] < 1e9


def test_memory_limit(shoal, dense):
    line = ["plan", "dense.pb", "--fetch", "scores", *SPLIT, "--memory-limit"]
    assert shoal.command(*line, "1G").status == 0
    result = shoal.command(*line, "1.5MiB")
    assert result.status == 1 and "the memory limit is 1.5 MiB" in result.stderr


def test_variables_keep_the_layout_that_init_gives_them(shoal):
    with tf.Graph().as_default() as graph:
        weights = tf.Variable(tf.compat.v1.placeholder(tf.float32, (9, 2), name="x"), name="w")
        tf.group(weights.assign(weights * 2), name="double")
    flags = ["--shape", "x=9x2", "-n", 3, "--split", "always"]
    [made] = shoal.plan(graph, {}, [], "--target", "w/Assign", *flags)["outputs"]
    plan = shoal.plan(graph, {}, [], "--init", "w/Assign", "--target", "double", *flags)
    assert plan["inputs"] == plan["outputs"] == [made]


def test_a_shape_that_depends_on_a_feed_needs_its_file(shoal):
    traced = trace(tf.reshape, np.ones(12), np.int32([4, 3]))
    assert shoal.plan(traced.graph, traced.feeds, traced.fetches)["outputs"][0]["shape"] == [4, 3]
    shapes = [f"--shape={name}={len(array)}" for name, array in traced.feeds.items()]
    result = shoal.command("plan", *shoal.arguments(traced.graph, {}, traced.fetches), *shapes)
    assert result.status == 1 and "feed it from a file" in result.stderr


def test_dump(shoal, dense):
    shoal.plan("dense.pb", {"images": "images.npy"}, ["total"], "--dump", "new/folder")
    programs = sorted((shoal.folder / "new/folder").glob("*.txt"))
    assert programs[0].name == "00-import.txt"
    assert "fusion" not in programs[0].read_text() and "fusion" in programs[-1].read_text()
    kernels = list((shoal.folder / "new/folder").glob("*.ll"))
    assert kernels and all("define" in kernel.read_text() for kernel in kernels)


@pytest.mark.parametrize(
    ("function", "streams"),
    [
        (lambda x, ids: x + 1, True),
        (lambda x, ids: tf.math.unsorted_segment_sum(x, ids, 48), False),
    ],
)
def test_only_a_result_that_is_written_once_passes_the_caches(shoal, function, streams):
    traced = trace(function, np.zeros((200_000, 32), np.float32), np.zeros(200_000, np.int32))
    shoal.plan(traced.graph, traced.feeds, traced.fetches, "--dump", "dump")
    kernels = [path.read_text() for path in (shoal.folder / "dump").glob("*.ll")]
    assert any("nontemporal" in kernel for kernel in kernels) == streams


def test_a_convolution_of_one_large_image_holds_its_transforms_a_block_at_a_time(shoal):
    x, w = np.zeros((1, 255, 255, 32), np.float32), np.ones((3, 3, 32, 32), np.float32)
    traced = trace(lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), x, w)
    plan = shoal.plan(traced.graph, traced.feeds, traced.fetches)
    assert plan["peak_bytes_per_worker"] < 5 * x.nbytes  # each whole transform takes 4


def test_a_pooled_activation_is_not_kept_for_its_gradient(shoal):
    def gradient(x, w):
        pooled = tf.nn.max_pool(tf.nn.relu(tf.nn.conv2d(x, w, 1, "SAME")), 4, 4, "VALID")
        return tf.gradients(tf.reduce_sum(pooled) ** 2, w)[0]

    x, w = np.zeros((256, 32, 32, 1), np.float32), np.ones((3, 3, 1, 64), np.float32)
    traced = trace(gradient, x, w)
    plan = shoal.plan(traced.graph, traced.feeds, traced.fetches, "--threads", 1)
    assert plan["peak_bytes_per_worker"] < 64 * x.nbytes / 2
