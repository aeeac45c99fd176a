"""Logging control and shoal status, as seen with no TensorFlow client."""

import json

import grpc
import pytest

HEALTH = "/grpc.health.v1.Health/Check"
LOGGING = "/tensorflow.WorkerService/Logging"
ENABLE, CLEAR, DISABLE = b"\x08\x01", b"\x10\x01", b"\x20\x01"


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
