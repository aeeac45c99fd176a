"""Eager errors, and what becomes of memory."""

import os
import signal
import threading
import time

import grpc
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal
from tensorflow.core.framework.function_pb2 import FunctionDef

from serve.remote import in_client
from serve.wire import code_of, field, wait_until

SERVICE = "/tensorflow.eager.EagerService/"


def read_uninitialised(_):
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="empty")
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


def assert_negative(v):
    tf.raw_ops.Assert(condition=v[0] < 0, data=["it is positive"])
    return v + 1


MISTAKES = {
    "GatherV2": lambda v: tf.gather(v * 2, [5]) + 1,
    "Reshape": lambda v: tf.reshape(v, tf.cast(v, tf.int32) * 7),
    "CheckNumerics": lambda v: tf.debugging.check_numerics(v / 0, "v"),
    "FloorDiv": lambda v: 1 // tf.cast(v * 0, tf.int32),
    "ReadVariableOp": read_uninitialised,
    "Assert": assert_negative,
    "MatrixInverse": lambda v: tf.function(tf.linalg.inv)(tf.stack([v * 0, v * 0])),
}


@in_client
def test_errors_are_tensorflows(remote):
    classes = {}
    for op, mistake in MISTAKES.items():
        with pytest.raises(tf.errors.OpError) as caught:
            mistake(tf.Variable([1.0, 2.0])).numpy()
        classes[op] = caught.type
    with remote.connect()():
        v = tf.Variable([1.0, 2.0])
        for count, (op, mistake) in enumerate(MISTAKES.items(), 1):
            with pytest.raises(classes[op], match=op):
                mistake(v).numpy()
            assert_array_equal(v.assign_add([1.0, 1.0]).numpy(), [1 + count, 2 + count])


@in_client
def test_a_failure_spoils_only_what_depends_on_it(remote):
    with remote.connect()():
        v, other = tf.Variable([1.0, 2.0]), tf.Variable(0.0)
        v.assign_add([1.0, 1.0])
        bad = tf.gather(v * 1, [0, 9])
        v.assign_add(bad)
        other.assign_add(5.0)
        good = other * 2
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"GatherV2.*index 9"):
            (bad + 1).numpy()
        assert_array_equal(v.numpy(), [2, 3])
        assert good.numpy() == 10

        with pytest.raises(tf.errors.ResourceExhaustedError):
            (tf.fill([1 << 22, 1 << 22], other * 1) + 1).numpy()
        with pytest.raises(tf.errors.UnimplementedError, match="lacks the op DecodeJpeg"):
            tf.raw_ops.DecodeJpeg(contents="").numpy()
        assert other.numpy() == 5


@in_client
def test_a_variable_of_the_client(remote):
    scope = remote.connect()
    local = tf.Variable(2.0)
    with scope():
        assert (local * 3).numpy() == 6
        with pytest.raises(tf.errors.UnimplementedError, match=r"inside `with tf\.device"):
            tf.function(lambda: local * 3)().numpy()
        assert (tf.constant(1.0) + 1).numpy() == 2


def die_in_an_endless_loop(remote):
    @tf.function
    def spin(x):
        while x[0] > 0:
            x = tf.abs(x)
        return x

    def die():
        wait_until(lambda: remote.status()[0]["busy"])
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGKILL)

    with remote.connect()():
        v = tf.Variable(tf.ones([1 << 22]))
        assert tf.reduce_sum(v.assign_add(v)).numpy() == 1 << 23
        assert sum(worker["tensor_bytes"] for worker in remote.status()) >= 1 << 24
        endless = spin(v[:3])
        threading.Thread(target=die).start()
        endless.numpy()


def find_nothing_left(remote):
    wait_until(lambda: remote.counts()["contexts"] == 0)
    assert remote.counts()["values"] == 0
    wait_until(lambda: all(worker["tensors"] == 0 for worker in remote.status()))


def test_a_killed_client_is_forgotten(clients, eager_server):
    clients.run(eager_server, die_in_an_endless_loop, ending=-signal.SIGKILL)
    clients.run(eager_server, find_nothing_left)


def item(kind, body):
    return field(3, field(kind, body))


def operation(op, name, *inputs):
    operands = b"".join(field(10, field(1, field(1, each))) for each in inputs)
    return item(2, field(1, op) + field(2, name) + operands)


def upload(op, array):
    return item(3, field(1, op) + field(2, tf.make_tensor_proto(array)))


def release(op):
    return item(1, field(1, op))


WAIT = item(6, b"")


class Context:
    """Speaks the protocol itself, which is far quicker than Python's ops, and can be wrong."""

    def __init__(self, remote):
        self.remote, fixed64 = remote, os.urandom(8)
        self.id = bytes([1 << 3 | 1]) + fixed64
        remote.ask(SERVICE + "CreateContext", bytes([7 << 3 | 1]) + fixed64)

    def enqueue(self, items):
        self.remote.ask(SERVICE + "Enqueue", self.id + items)

    def close(self):
        self.remote.ask(SERVICE + "CloseContext", self.id)


@pytest.mark.parametrize("thousands", [100, pytest.param(1000, marks=pytest.mark.long)])
@in_client
def test_tensors_that_are_dropped(remote, thousands):
    """Each request uploads a tensor, and makes and drops a chain of 999 from it."""
    context = Context(remote)
    chain = b"".join(operation(i, "Neg", i - 1) + release(i - 1) for i in range(1, 1000))
    request = upload(0, np.ones(300, np.float32)) + chain + WAIT + release(999)

    def repeat(times):
        for _ in range(times):
            context.enqueue(request)
        return remote.status()

    before, after = repeat(20), repeat(thousands)
    wait_until(lambda: all(worker["tensors"] == 0 for worker in remote.status()))
    context.close()
    for old, new in zip(before, after, strict=True):
        assert new["resident_bytes"] < old["resident_bytes"] + (1 << 20)


@pytest.mark.long
@in_client
def test_many_tensors_from_python(remote):
    def churn(count):
        for i in range(count):
            y = x * float(i % 100) + 1
            if i % 50 == 0:
                assert y.numpy()[0] == i % 100 + 1
        return remote.status()

    with remote.connect()():
        x = tf.ones([1000])
        before, after = churn(5000), churn(100_000)
    for old, new in zip(before, after, strict=True):
        assert new["resident_bytes"] < old["resident_bytes"] + (16 << 20)


@in_client
def test_malformed_requests(remote):
    context = Context(remote)
    context.enqueue(upload(1, np.ones(2, np.float32)) + release(77))
    codes = grpc.StatusCode
    for wrong, code in [
        (operation(2, "Neg", 99), codes.INVALID_ARGUMENT),
        (operation(2, "Neg", 1, 1), codes.INVALID_ARGUMENT),
        (operation(2, "ReadVariableOp", 1), codes.INVALID_ARGUMENT),
        (operation(2, "Const"), codes.INVALID_ARGUMENT),
        (operation(2, "_Send"), codes.INVALID_ARGUMENT),
        (operation(2, "NoSuchOp"), codes.UNIMPLEMENTED),
        (item(4, b""), codes.INVALID_ARGUMENT),
        (field(3, b""), codes.UNIMPLEMENTED),
    ]:
        with pytest.raises(grpc.RpcError) as caught:
            context.enqueue(wrong)
        assert caught.value.code() == code, caught.value.details()
    context.enqueue(operation(2, "Neg", 1) + WAIT)
    context.close()
    with pytest.raises(grpc.RpcError) as caught:
        context.enqueue(WAIT)
    assert caught.value.code() == codes.ABORTED


@in_client
def test_fetching_a_failed_result_loses_no_later_op(remote):
    """TensorFlow may do so on a new stream, in the moment before it hears of the failure."""
    context = Context(remote)
    with pytest.raises(grpc.RpcError):
        context.enqueue(operation(1, "NoSuchOp"))
    name = field(5, field(1, "tensor_name") + field(2, field(2, "wire")))
    send = item(2, field(1, 2) + field(2, "_Send") + name + field(10, field(1, field(1, 1))))
    context.enqueue(send + upload(3, np.float32(1)))
    context.enqueue(operation(4, "Neg", 3) + WAIT)

    step = int.from_bytes(context.id[1:], "little")
    with pytest.raises(grpc.RpcError) as caught:
        remote.ask(
            "/tensorflow.WorkerService/RecvTensor", field(1, step) + field(2, "a;1;b;wire;0:0")
        )
    assert caught.value.code() == grpc.StatusCode.UNIMPLEMENTED
    assert "NoSuchOp" in caught.value.details()
    context.close()


def tangled_component(random):
    """A loop that sends its counter to the client, with a few of its ops and inputs changed."""
    nodes = {
        "enter": ["Enter", "x"],
        "merge": ["Merge", "enter:output:0", "next:output:0"],
        "test": ["IsFinite", "merge:output:0"],
        "goes": ["LoopCond", "test:y:0"],
        "switch": ["Switch", "merge:output:0", "goes:output:0"],
        "grown": ["Exp", "switch:output_true:0"],
        "send": ["_Send", "grown:y:0"],
        "next": ["NextIteration", "grown:y:0"],
        "exit": ["Exit", "switch:output_false:0"],
    }
    ops = [op for op, *_ in nodes.values()] + ["_SwitchN", "ControlTrigger", "_Recv", "Identity"]
    for _ in range(random.integers(4)):
        node, other = nodes[random.choice(list(nodes))], random.choice([*nodes, "x"])
        start = random.integers(len(node) + 1)
        change = [random.choice(ops)] if start == 0 else [other, f"^{other}"][random.integers(3) :]
        node[start : start + 1] = change
    function = FunctionDef(signature={"name": "f", "input_arg": [{"name": "x"}]}, ret={"y": "exit"})
    function.signature.output_arg.add(name="y")
    for name, (op, *inputs) in nodes.items():
        function.node_def.add(name=name, op=op, input=inputs).attr["frame_name"].s = b"loop"
    return function


@in_client
def test_tangled_components_get_an_answer(remote):
    context, random, codes = Context(remote), np.random.default_rng(0), set()
    context.enqueue(upload(1, np.float32(1)))
    run = remote.channel.unary_unary(SERVICE + "RunComponentFunction")
    for step in range(1, 300):
        context.enqueue(item(4, field(1, tangled_component(random))))
        call = field(1, 2) + field(2, "f") + field(8, step) + field(10, field(1, field(1, 1)))
        codes.add(code_of(run.future(context.id + field(2, call), timeout=0.1)))
        context.enqueue(item(5, field(1, step)))
    context.close()
    assert {grpc.StatusCode.OK, grpc.StatusCode.INVALID_ARGUMENT} <= codes
