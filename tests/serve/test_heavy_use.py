"""What users of other distributed runtimes have run into with many or large tensors."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from serve.remote import in_client
from serve.wire import field, fields, wait_until
from support import Cluster, serving

v1 = tf.compat.v1
MB = 1_000_000


def status_of(server):
    return json.loads(dict(fields(server.ask("/shoal.Control/Status", field(1, True))))[1])


@in_client
def test_ten_thousand_additions_are_not_ten_thousand_steps(remote):
    with remote.connect()(), remote.counting() as counts:
        x, one = tf.zeros([]), tf.ones([])
        for _ in range(10_000):
            x = tf.raw_ops.AddV2(x=x, y=one)
        assert x.numpy() == 10_000
    assert counts["batches"] <= 50


def churn(remote, count):
    with remote.connect()():
        one = tf.ones([10])
        for _ in range(count):
            tf.raw_ops.Neg(x=one)
        kept = tf.Variable(tf.random.stateless_uniform([25 * MB], [1, 2]))
        assert 0 <= tf.reduce_max(kept).numpy() < 1
    assert sum(worker["tensor_bytes"] for worker in remote.status()) >= 100 * MB


@pytest.mark.parametrize("count", [2000, pytest.param(100_000, marks=pytest.mark.long)])
def test_a_client_that_leaves_takes_its_tensors_along(clients, eager_server, count):
    clients.run(eager_server, note_holdings)
    clients.run(eager_server, churn, count=count)
    clients.run(eager_server, await_holdings)


def holdings(remote):
    return [[worker["tensors"], worker["tensor_bytes"]] for worker in remote.status()]


def note_holdings(remote):
    Path(remote.folder, "holdings").write_text(json.dumps(holdings(remote)))


def await_holdings(remote):
    before = json.loads(Path(remote.folder, "holdings").read_text())
    wait_until(lambda: np.all(np.array(holdings(remote)) <= before))


def counter(pid, file, name):
    return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text())[1])


@pytest.mark.parametrize("rows", [4_000, pytest.param(25_000, marks=pytest.mark.long)])
def test_each_worker_reads_its_own_share_of_a_weight(shoal, rows):
    weights = np.tile(np.arange(4000, dtype=np.float32), (rows, 1))
    saved = {"prefix": str(shoal.folder / "w"), "tensor_names": ["w"], "shape_and_slices": [""]}
    tf.raw_ops.SaveV2(**saved, tensors=[weights])
    with (
        serving(shoal, "--data-root", shoal.folder, on=Cluster(4)) as server,
        tf.Graph().as_default(),
        v1.Session(server.target) as session,
    ):
        x = v1.placeholder(tf.float32, (4000, 1))
        y = tf.raw_ops.RestoreV2(**saved, dtypes=[tf.float32])[0] @ x
        session.run(tf.exp(x), {x: np.ones((4000, 1))})  # brings the compiler into memory
        before = {
            pid: (counter(pid, "io", "rchar"), counter(pid, "status", "VmHWM"))
            for pid in server.ranks()
        }
        assert np.all(session.run(y, {x: np.eye(4000, 1, -7)}) == 7)
        for pid, (read, peak) in before.items():
            assert 0.24 < (counter(pid, "io", "rchar") - read) / weights.nbytes < 0.3
            assert (counter(pid, "status", "VmHWM") - peak) * 1024 < 0.6 * weights.nbytes


@pytest.mark.parametrize("sizes", [100, pytest.param(500, marks=pytest.mark.long)])
def test_every_batch_size_runs_and_the_cache_is_bounded(shoal, graph, sizes):
    first, second = (np.eye(n, dtype=np.float32)[:, : n // 2] for n in (64, 32))
    x = v1.placeholder(tf.float32, (None, 64))
    y = tf.nn.relu(x @ first) @ second
    with serving(shoal) as server, v1.Session(server.target) as session:
        for rows in range(1, sizes + 1):
            assert np.array_equal(session.run(y, {x: np.ones((rows, 64))}), np.ones((rows, 16)))
        assert status_of(server)["caches"]["programs"] <= 64


def test_the_server_holds_a_large_fetch_only_once(shoal, graph):
    """It is sent from where the step made it."""
    start = v1.placeholder(tf.int32, ())
    small, large = (tf.range(count) + start for count in (1000, 32 * MB))
    with serving(shoal) as server, v1.Session(server.target) as session:
        session.run(small, {start: 0})  # brings the compiler into memory
        [pid] = server.ranks()
        before = counter(pid, "status", "VmHWM")
        got = session.run(large, {start: 5})
        assert (counter(pid, "status", "VmHWM") - before) * 1024 < 1.25 * got.nbytes
    assert np.array_equal(got, np.arange(5, 32 * MB + 5, dtype=np.int32))
