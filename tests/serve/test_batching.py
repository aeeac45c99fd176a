"""Steps that wait together run as one, but only where that cannot change their results."""

import json

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from grpc import StatusCode

from serve.wire import RawSession, code_of, connected, held_up, tensors
from support import serving

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(size=(4, 4)).astype(np.float32)
ROWS = [1, 1, 3, 1, 2]


def batching(shoal, server):
    return json.loads(shoal.command("status", server.address, "--json").stdout)["batching"]


def together(server, graph, requests):
    """Each from a session of its own. Returns the futures."""
    with connected(server) as channel:
        sessions = [RawSession(channel, graph) for _ in requests]
        with held_up(server, channel):
            steps = [s.start(*request) for s, request in zip(sessions, requests, strict=True)]
        for step, session in zip(steps, sessions, strict=True):
            step.exception()
            session.call("CloseSession").result()
    return steps


def rows(x):
    return tf.shape(x)[0]


INDEPENDENT = {
    "mlp": lambda x: tf.nn.softmax(tf.nn.relu(tf.nn.bias_add(x @ WEIGHTS, WEIGHTS[0])) @ WEIGHTS),
    "shapes": lambda x: tf.concat(
        [tf.reshape(tf.reshape(x, [-1, 2]) @ WEIGHTS[:2], [rows(x), -1]), tf.ones([rows(x), 1])], 1
    ),
    "image": lambda x: tf.nn.conv2d(
        tf.reshape(x, [-1, 2, 2, 1]), WEIGHTS.reshape(2, 2, 1, 4), padding="SAME"
    ),
}
DEPENDENT = {
    "centred": lambda x: x - tf.reduce_mean(x, 0),
    "running": lambda x: tf.cumsum(x),
    "reversed": lambda x: x[::-1],
    "counted": lambda x: x / tf.cast(rows(x), tf.float32),
    "summed": lambda x: x * tf.reduce_sum(tf.ones_like(x)),
    "numbered": lambda x: x + tf.cast(tf.range(rows(x)), tf.float32)[:, None],
    "pairs": lambda x: tf.matmul(x, x, transpose_b=True),
    "scrambled": lambda x: tf.reshape(tf.transpose(x), [-1, 4]),
}


@pytest.mark.parametrize("cases", [INDEPENDENT, DEPENDENT], ids=["independent", "dependent"])
def test_each_client_gets_its_own_answer(shoal, server, graph, cases):
    """All of the cases wait at once, and so must also be kept apart from one another."""
    x = tf.placeholder(tf.float32, [None, 4])
    outputs = [tf.identity(function(x), name) for name, function in cases.items()]
    requests = [
        ([y, x], {x: RANDOM.normal(size=(n, 4)).astype(np.float32)}) for n in ROWS for y in outputs
    ]
    before = batching(shoal, server)
    steps = together(server, graph, requests)
    with tf.Session() as local:
        for step, request in zip(steps, requests, strict=True):
            for got, wanted in zip(tensors(step.result()), local.run(*request), strict=True):
                np.testing.assert_allclose(
                    got, wanted, 1e-5, 1e-6, err_msg=request[0][0].name, strict=True
                )
    merged = batching(shoal, server)["merged_steps"] - before["merged_steps"]
    assert merged == (len(requests) if cases is INDEPENDENT else 0)


def test_a_bad_request_fails_alone(server, graph):
    index = tf.placeholder(tf.int32, [None])
    y = tf.gather(WEIGHTS, index)
    first, bad, last = together(server, graph, [([y], {index: np.int32([i])}) for i in (1, 9, 2)])
    assert code_of(bad) == StatusCode.INVALID_ARGUMENT
    np.testing.assert_array_equal(tensors(first.result())[0], WEIGHTS[1:2])
    np.testing.assert_array_equal(tensors(last.result())[0], WEIGHTS[2:3])


def test_an_assertion_judges_each_request(server, graph):
    x = tf.placeholder(tf.float32, [None])
    with tf.control_dependencies([tf.Assert(tf.reduce_sum(x) > 0, [x])]):
        y = x + 1
    steps = together(server, graph, [([y], {x: np.float32([v])}) for v in (5, -1)])
    assert [code_of(step) for step in steps] == [StatusCode.OK, StatusCode.INVALID_ARGUMENT]


def test_the_limit_keeps_to_its_lower_bound(shoal, graph):
    x = tf.placeholder(tf.float32, [None])
    y = x + 1
    with serving(shoal, "--min-batches-in-flight", 5) as server, connected(server) as channel:
        raw = RawSession(channel, graph)
        limits = [batching(shoal, server)["limit"]]
        for _ in range(3):
            with held_up(server, channel):
                steps = [raw.start([y], {x: np.full(128, i, "f")}) for i in range(128)]
            assert [tensors(step.result())[0][-1] for step in steps] == list(range(1, 129))
            limits.append(batching(shoal, server)["limit"])
    assert min(limits) == 5 < max(limits)
