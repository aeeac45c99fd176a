"""Logging control, FULL_TRACE and shoal status."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework.step_stats_pb2 import StepStats
from tensorflow.python.client import timeline

from serve.remote import in_client
from serve.wire import field, fields, wait_until

v1 = tf.compat.v1
HEALTH = "/grpc.health.v1.Health/Check"
LOGGING = "/tensorflow.WorkerService/Logging"
ENABLE, CLEAR, DISABLE = b"\x08\x01", b"\x10\x01", b"\x20\x01"
FETCH_ALL = b"\xc0\x3e\x01"
X = np.arange(24, dtype=np.float32).reshape(6, 4)


class Operator:
    """Someone at a terminal."""

    def __init__(self, shoal, server):
        self.shoal, self.server = shoal, server

    def say(self, command, *words):
        result = self.shoal.command(command, self.server.address, *words)
        assert result.status == 0, result.stderr
        return result

    def log(self, *actions):
        for action in actions:
            assert self.say("log", action).stdout == ""

    def records(self, kind=None):
        lines = self.say("log", "fetch", "--json").stdout.splitlines()
        return [record for record in map(json.loads, lines) if kind in (None, record["kind"])]

    def status(self):
        return json.loads(self.say("status", "--json").stdout)

    def logging(self):
        """Whether it is on, about which all workers must agree."""
        (state,) = {worker["logging"] for worker in self.status()["workers"]}
        return state


@pytest.fixture
def operator(shoal, server):
    yield Operator(shoal, server)
    server.ask(LOGGING, DISABLE + CLEAR)


def test_enable_and_disable_are_separate_fields(server, operator):
    for request, expected in [
        (b"", False),
        (ENABLE, True),
        (ENABLE, True),
        (b"", True),
        (CLEAR, True),
        (b"\x08\x00\x20\x00", True),
        (DISABLE, False),
        (DISABLE, False),
        (ENABLE, True),
    ]:
        server.ask(LOGGING, request)
        assert operator.logging() == expected


@pytest.mark.parametrize("state", ["enable", "disable"])
def test_both_at_once_is_an_error_that_changes_nothing(server, operator, state):
    operator.log("enable")
    server.ask(HEALTH)
    operator.log(state)
    with pytest.raises(grpc.RpcError) as caught:
        server.ask(LOGGING, ENABLE + DISABLE + CLEAR)
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert operator.logging() == (state == "enable")
    assert len(operator.records()) == 1


def test_calls_are_recorded_only_while_it_is_on(server, operator):
    server.ask(HEALTH)
    operator.log("enable")
    server.ask(HEALTH)
    with pytest.raises(grpc.RpcError):
        server.ask(HEALTH, b"\x0a\x04none")
    operator.log("disable")
    server.ask(HEALTH)
    found = [(r["kind"], r["node"], r["bytes"], r["detail"]) for r in operator.records()]
    assert found == [("rpc", "Check", 2, ""), ("rpc", "Check", 6, "status 5")]
    assert operator.say("log", "fetch").stdout.count("Check") == 2
    operator.log("clear")
    assert operator.records() == []


@pytest.fixture
def session(server):
    """`total` sums the squares of `x`. `looped` takes `trips` sums in a loop."""
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, X.shape, name="x")
        trips = v1.placeholder(tf.int64, (), name="trips")
        tf.reduce_sum(tf.square(x, name="squares"), axis=0, name="total")
        _, last = tf.while_loop(
            lambda i, _: i < trips,
            lambda i, y: (i + 1, tf.reduce_max(tf.sin(x + y), name="peak")),
            (tf.constant(0, tf.int64), 0.0),
        )
        tf.identity(last, name="looped")
        with tf.device("/job:rank/task:0"):
            there = tf.negative(x, name="there")
        with tf.device(f"/job:rank/task:{server.cluster.workers - 1}"):
            tf.identity(there, name="moved")
        with v1.Session(server.target) as opened:
            yield opened


def steps_in(response):
    """From a LoggingResponse: each step's number, and the names and sizes that it has."""
    steps = {}
    for labelled in [dict(fields(data)) for number, data in fields(response) if number == 1]:
        devices = StepStats.FromString(labelled[2]).dev_stats
        steps[labelled.get(1, 0)] = {
            (node.node_name, output.tensor_description.allocation_description.requested_bytes)
            for device in devices
            for node in device.node_stats
            for output in node.output
        }
    return steps


def fetch_step(number):
    return field(3, number)


def test_a_step_has_records_of_its_call_transfers_and_collectives(server, operator, session):
    session.run("total:0", {"x:0": X})
    operator.log("enable")
    before = time.time_ns()
    session.run("total:0", {"x:0": X})
    after = time.time_ns()
    records = operator.records()
    assert {record["step"] for record in records} == {operator.status()["steps"]}
    assert all(before < r["start_ns"] < after and r["duration_ns"] > 0 for r in records)
    call, *moves = records
    assert (call["kind"], call["node"]) == ("rpc", "RunStep") and call["bytes"] > X.nbytes
    assert [r["op"] for r in moves if r["kind"] == "transfer"] == ["put", "get"]
    assert (moves[0]["node"], moves[0]["from"], moves[0]["to"], moves[0]["bytes"]) == (
        "x:0",
        0,
        "all",
        X.nbytes,
    )
    assert (moves[-1]["node"], moves[-1]["to"], moves[-1]["bytes"]) == ("total:0", 0, 16)


def test_only_its_two_ends_record_a_send(server, operator, session):
    operator.log("enable")
    np.testing.assert_array_equal(session.run("moved:0", {"x:0": X}), -X)
    found = [
        (r["rank"], r["op"], r["node"], r["from"], r["to"], r["bytes"])
        for r in operator.records("collective")
        if r["node"] == "there"
    ]
    ends = [0, 2] if server.cluster.workers == 3 else []
    assert sorted(found) == [(rank, "send", "there", 0, 2, X.nbytes) for rank in ends]


def test_fetching_by_step_takes_those_records(server, operator, session):
    session.run("total:0", {"x:0": X})
    server.ask(LOGGING, ENABLE)
    for _ in range(3):
        session.run("total:0", {"x:0": X})
    last = operator.status()["steps"]
    steps = steps_in(server.ask(LOGGING, fetch_step(last - 1) + fetch_step(last + 9)))
    assert steps.keys() == {last - 1} and {("x:0", X.nbytes), ("total:0", 16)} < steps[last - 1]
    assert server.ask(LOGGING, fetch_step(last - 1)) == b""
    assert steps_in(server.ask(LOGGING, fetch_step(last) + CLEAR)).keys() == {last}
    session.run("total:0", {"x:0": X})
    assert steps_in(server.ask(LOGGING, FETCH_ALL)).keys() == {last + 1}
    assert operator.records() == []


def test_control_reaches_every_worker_in_an_endless_step(server, operator, session):
    senders = range(3) if server.cluster.workers == 3 else []
    with ThreadPoolExecutor() as pool:
        session.run("looped:0", {"x:0": X, "trips:0": 1})
        endless = pool.submit(session.run, "looped:0", {"x:0": X, "trips:0": 2**62})
        try:
            wait_until(lambda: all(worker["busy"] for worker in operator.status()["workers"]))
            operator.log("enable")
            assert operator.logging()
            wait_until(lambda: not senders or operator.status()["log"]["records"] > 30)
            operator.log("disable")
            records = operator.records("collective")
            assert {(r["rank"], r["node"][:10], r["op"]) for r in records} == {
                (rank, "while/peak", "all_reduce") for rank in senders
            }
            operator.log("clear")
            assert operator.records() == [] and not endless.done()
        finally:
            session.close()
        assert isinstance(endless.exception(), tf.errors.CancelledError)


def test_a_full_log_drops_its_oldest_records_and_counts_them(server, operator):
    """Long names fill it soon. Each call has a record, and so has each of its fetches."""
    fetches, calls = 50, 90
    with tf.Graph().as_default(), v1.Session(server.target) as session:
        run = session.make_callable([tf.constant(i, name="y" * 1000) for i in range(fetches)])
        run()
        operator.log("enable")
        for _ in range(calls):
            run()
        operator.log("disable")
    status = operator.status()
    assert status["log"]["dropped"] > 0
    assert status["log"]["dropped"] + status["log"]["records"] == (1 + fetches) * calls
    assert operator.records()[-1]["step"] == status["steps"]
    assert f"dropped {status['log']['dropped']} " in operator.say("log", "fetch").stderr
    assert (1000, status["log"]["dropped"]) in fields(server.ask(LOGGING, FETCH_ALL + CLEAR))
    assert operator.status()["log"] == {"enabled": False, "records": 0, "dropped": 0}


def test_full_trace_fills_run_metadata(server, operator, session):
    options, metadata = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE), v1.RunMetadata()
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run("total:0", options=options)
    session.run("moved:0", {"x:0": X})
    before = time.time() * 1e6
    total = session.run("total:0", {"x:0": X}, options, metadata)
    np.testing.assert_array_equal(total, (X * X).sum(0))
    devices = metadata.step_stats.dev_stats
    assert [device.device for device in devices] == [
        f"/job:rank/replica:0/task:{rank}/device:CPU:0" for rank in range(server.cluster.workers)
    ]
    for device in devices:
        names = {node.node_name for node in device.node_stats}
        assert "total" in names and "there" not in names
        assert all(before < n.all_start_micros < time.time() * 1e6 for n in device.node_stats)
    drawn = json.loads(timeline.Timeline(metadata.step_stats).generate_chrome_trace_format())
    assert any(e["name"] == "Sum" and e["args"]["name"] == "total" for e in drawn["traceEvents"])
    assert operator.records() == []


def test_status_follows_sessions_memory_and_caches(server, operator):
    before = operator.status()
    with tf.Graph().as_default():
        v = tf.Variable(tf.random.uniform((3000, 100)))
        config = v1.ConfigProto(isolate_session_state=True)
        with v1.Session(server.target, config=config) as session:
            session.run(v.initializer)
            session.run(v.initializer)
            during = operator.status()
    after = operator.status()
    mine = during["sessions"][-1]
    assert (mine["kind"], mine["runs"]) == ("graph", 2) and mine["compilations"] >= 1
    assert len(during["sessions"]) == len(after["sessions"]) + 1
    assert during["steps"] == before["steps"] + 2
    assert during["caches"]["programs"] > after["caches"]["programs"]
    assert during["caches"]["kernels"] > 0
    held = [sum(w["tensor_bytes"] for w in status["workers"]) for status in (during, after)]
    assert held[0] - held[1] >= 3000 * 100 * 4


@in_client
def test_an_eager_client_is_listed_and_logged(remote):
    def control(method, *numbers):
        request = b"".join(field(number, True) for number in (1, *numbers))
        return dict(fields(remote.ask(f"/shoal.Control/{method}", request))).get(1, b"")

    @tf.function
    def relay(x):
        with tf.device("/job:rank/task:0"):
            there = tf.negative(x, name="there")
        with tf.device(f"/job:rank/task:{remote.workers - 1}"):
            return 2 * there

    with remote.connect()():
        control("Log", 2)
        np.testing.assert_array_equal(relay(tf.constant(X)).numpy(), -2 * X)
        # A call is recorded when it closes, which is just after its answer has gone.
        wait_until(lambda: b"RecvTensor" in control("Log", 4))
        records = [json.loads(line) for line in control("Log", 3, 4, 5).splitlines()]
    found = {(record["op"], record["node"]) for record in records}
    assert {("request", "StreamingEnqueue"), ("call", "RecvTensor")} <= found
    sends = [(r["from"], r["to"]) for r in records if r["node"].endswith("there")]
    assert sends == [(0, remote.workers - 1)] * 2 * (remote.workers > 1)
    assert json.loads(control("Status"))["sessions"][-1]["kind"] == "eager"


def test_status_names_the_workers(server, operator):
    workers = operator.status()["workers"]
    assert [worker["rank"] for worker in workers] == list(range(server.cluster.workers))
    assert sorted(worker["pid"] for worker in workers) == sorted(server.ranks())
    assert all(worker["resident_bytes"] > 1 << 20 and worker["threads"] for worker in workers)
    text = operator.say("status").stdout
    assert all(str(worker["pid"]) in text for worker in workers)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("status", "no ADDR"),
        ("status nowhere", "HOST:PORT"),
        ("log 127.0.0.1:0", "no action"),
        ("log 127.0.0.1:0 on", "unknown action"),
        ("log 127.0.0.1:0 enable disable", "unexpected argument"),
    ],
)
def test_wrong_usage(shoal, line, said):
    result = shoal.command(*line.split())
    assert result.status == 2 and said in result.stderr
