"""Times `shoal serve` beside TensorFlow's own servers. Start it through tests/bench/serve."""

import argparse
import contextlib
import itertools
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow.compat.v1 as tf

from serve.wire import field
from support import BINARY, Cluster, Shoal, serving

ELEMENTS = 16 << 20  # 64 MB of float32
FETCHED_ELEMENTS = 32 << 20  # 128 MB of int32

STOCK = """
import sys, tensorflow as tf
server = tf.distribute.Server({"worker": sys.argv[2:]}, "worker", int(sys.argv[1]))
print("listening", flush=True)
server.join()
"""


@contextlib.contextmanager
def stock_servers(count):
    """Gives the first one's address."""
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        sys.exit("TensorFlow's servers listen on every interface: run tests/bench/serve")
    addresses = [f"127.0.0.1:{20000 + 10 * count + task}" for task in range(count)]
    with contextlib.ExitStack() as stack:
        for task in range(count):
            line = [sys.executable, "-c", STOCK, str(task), *addresses]
            process = stack.enter_context(
                subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            assert process.stdout.readline()
        yield addresses[0]


def medians(runs, seconds):
    """Each run's median time. They take turns, so that drift affects all alike. Their sessions end
    here, since closing one whose server has gone waits for ever."""
    actions = [action for _, action in runs]
    times = [[] for _ in actions]
    for _ in range(5):
        for action, taken in zip(actions, times, strict=True):
            action()
            end = time.perf_counter() + seconds / 5
            while (start := time.perf_counter()) < end:
                action()
                taken.append(time.perf_counter() - start)
    for session, _ in runs:
        session.close()
    return [statistics.median(taken) for taken in times]


def checked(address, fetch, feeds, expected, setup=()):
    # Otherwise TensorFlow would fold or move the work that is to be timed.
    config = tf.ConfigProto()
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    session = tf.Session(f"grpc://{address}", fetch.graph, config)
    session.run(setup)
    np.testing.assert_allclose(session.run(fetch, feeds), expected)
    return session, lambda: session.run(fetch, feeds)


def tiny_run(address):
    with tf.Graph().as_default():
        x = tf.placeholder(tf.float32, [])
        return checked(address, x + 1, {x: 2}, 3)


def tiny_sum(address):
    """With a collective, if the server splits it."""
    with tf.Graph().as_default():
        x = tf.placeholder(tf.float32, [4])
        return checked(address, tf.reduce_sum(x), {x: np.ones(4, np.float32)}, 4)


def large_feed(address):
    with tf.Graph().as_default():
        x = tf.placeholder(tf.float32, [ELEMENTS])
        return checked(address, x[-1], {x: np.arange(ELEMENTS, dtype=np.float32)}, ELEMENTS - 1)


def large_fetch(address):
    with tf.Graph().as_default():
        start = tf.placeholder(tf.int32, [])
        numbers = tf.range(FETCHED_ELEMENTS) + start
        return checked(address, numbers, {start: 0}, np.arange(FETCHED_ELEMENTS, dtype=np.int32))


def socket_copy():
    """As many bytes, over a bare loopback connection and into memory that is there already."""
    sent, received = (np.ones(FETCHED_ELEMENTS, np.int32) for _ in range(2))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sender = socket.create_connection(listener.getsockname())
        receiver = listener.accept()[0]
    ends = contextlib.ExitStack()
    ends.enter_context(sender)
    ends.enter_context(receiver)

    def copy():
        threading.Thread(target=sender.sendall, args=[sent]).start()
        assert receiver.recv_into(received, sent.nbytes, socket.MSG_WAITALL) == sent.nbytes

    return ends, copy


def new_batch_sizes(address):
    """Each run of a small MLP has a number of rows that the server has not seen."""
    with tf.Graph().as_default():
        x = tf.placeholder(tf.float32, [None, 64])
        y = tf.nn.relu(x @ np.eye(64, 32, dtype=np.float32)) @ np.eye(32, 16, dtype=np.float32)
        session, _ = checked(address, y, {x: np.ones((1, 64))}, 1)
    rows = itertools.count(2)
    return session, lambda: session.run(y, {x: np.ones((next(rows), 64), np.float32)})


def large_move(address, job):
    """From a variable on one worker into a variable on another."""
    with tf.Graph().as_default():
        with tf.device(f"/job:{job}/task:0"):
            source = tf.Variable(tf.range(ELEMENTS, dtype=tf.float32))
        with tf.device(f"/job:{job}/task:1"):
            copy = tf.Variable(tf.zeros([ELEMENTS]))
            with tf.control_dependencies([copy.assign(source, read_value=False)]):
                last = copy.sparse_read(ELEMENTS - 1)
        return checked(address, last, {}, ELEMENTS - 1, tf.global_variables_initializer())


EAGER = """
import statistics, sys, time, numpy as np, tensorflow as tf
tf.config.experimental_connect_to_host(sys.argv[1])

def add(additions):
    total = x
    for _ in range(additions):
        total += x
    return total.numpy() == 3 + 3 * additions

def upload(array):
    return tf.constant(array)[-1].numpy() == array[-1]

with tf.device("/job:worker/task:0"):
    x = tf.constant(2.0) + 1
    for run, size in (add, 1), (add, 1000), (upload, np.arange(16 << 20, dtype=np.float32)):
        times = []
        end = time.perf_counter() + float(sys.argv[2])
        while (start := time.perf_counter()) < end:
            assert run(size)
            times.append(time.perf_counter() - start)
        print(statistics.median(times))
"""


def eager_times(address, seconds):
    """The times of one addition, of 1,000 and of a 64 MB upload, each with a fetch. A process
    connects to one cluster, so each gets its own."""
    line = [sys.executable, "-c", EAGER, address, str(seconds)]
    result = subprocess.run(line, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return [*map(float, result.stdout.split())]


def library_times(address, seconds):
    """The same three through libshoal, then a training step, eager and recorded, and a fetch."""
    line = [BINARY.with_name("library_times"), address, str(seconds)]
    return [*map(float, subprocess.check_output(line).split()[1::2])]


def compare_eager(stock, server, seconds):
    theirs, ours = (eager_times(address, seconds) for address in (stock, server))
    report("Eager round trip", theirs[0], ours[0], 1.5)
    report("1,000 chained eager additions", theirs[1], ours[1], "")
    report("64 MB eager upload", theirs[2], ours[2], "")
    trip, chain, upload, eager_step, recorded_step, fetch = library_times(server, seconds)
    report("libshoal: an op and a fetch", theirs[0], trip, 8)
    report("libshoal: 1,000 chained additions", theirs[1], chain, 30)
    report("libshoal: 64 MB upload", theirs[2], upload, 5)
    return (recorded_step, eager_step), fetch


def mlp_throughput(shoal, seconds):
    """Steps per second, for 32 clients that each send one row at a time."""
    with tf.Graph().as_default() as graph:
        y = x = tf.placeholder(tf.float32, [None, 784])
        for width in (1024, 1024, 10):
            weights = tf.Variable(tf.random.normal([y.shape[1], width], stddev=0.03))
            y = y @ weights + tf.Variable(tf.zeros([width]))
            y = tf.nn.relu(y) if width > 10 else tf.nn.softmax(y)
        start = tf.global_variables_initializer()
    row = tf.make_tensor_proto(np.ones((1, 784), np.float32))
    request = shoal.folder / "request"
    request.write_bytes(field(2, field(1, x.name) + field(2, row)) + field(3, y.name))
    with serving(shoal) as server, tf.Session(server.target, graph) as session:
        session.run(start)
        line = [BINARY.with_name("many_clients"), server.address, shoal.save_model(graph), request]
        return float(subprocess.check_output([*line, "32", str(seconds)]))


def logging_costs(shoal, cluster, run, seconds):
    """The time of a tiny step on three servers: never logging, no longer logging, and logging."""
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(serving(shoal, on=cluster)) for _ in range(3)]
        for server, verbs in zip(servers, [[], ["enable", "disable"], ["enable"]], strict=True):
            for verb in verbs:
                assert shoal.command("log", server.address, verb).status == 0
        return medians([run(server.address) for server in servers], seconds)


def report(name, other, ours, goal):
    print(
        f"{name:<36}{other * 1e3:>10.3f}{ours * 1e3:>10.3f}{other / ours:>8.2f}{goal:>7}",
        flush=True,
    )


def heading(other, ours):
    print(f"\n{'Milliseconds':<36}{other:>10}{ours:>10}{'Speed':>8}{'Goal':>7}")


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/serve", description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="for each figure (default 3)")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder:
        shoal = Shoal(Path(folder), Path(folder))
        heading("Stock", "Shoal")
        with stock_servers(1) as stock, serving(shoal) as server:
            both = [stock, server.address]
            report("Tiny Session.run", *medians([tiny_run(a) for a in both], seconds), 2)
            steps, library_fetch = compare_eager(*both, seconds)
            report("64 MB feed", *medians([large_feed(a) for a in both], seconds), 1.5)
            bare, *fetches = medians([socket_copy(), *map(large_fetch, both)], seconds)
            report("128 MB fetch", *fetches, "")
            [new_size] = medians([new_batch_sizes(server.address)], seconds / 3)
        with stock_servers(2) as stock, serving(shoal, on=Cluster(2)) as server:
            moves = [large_move(stock, "worker"), large_move(server.address, "rank")]
            report("64 MB move between workers", *medians(moves, seconds), 3)

        heading("Socket", "Shoal")
        report("128 MB fetch by libshoal", bare, library_fetch, 0.5)
        report("128 MB fetch by TensorFlow", bare, fetches[1], 0.5)
        print(f"A Session.run at a new batch size takes {new_size * 1e3:.1f} ms.")

        heading("Recorded", "Eager")
        report("libshoal: a training step", *steps, 0.83)

        heading("Off", "On")
        unbatched = Shoal(Path(folder), Path(folder))
        unbatched.environment["SHOAL_BATCHING"] = "0"
        rates = [mlp_throughput(each, seconds) for each in (unbatched, shoal)]
        report("Batching, for each row of 32 clients", *(1 / rate for rate in rates), 2)
        never, disabled, enabled = logging_costs(shoal, Cluster(), tiny_run, seconds)
        report("Logging, once disabled again", never, disabled, 1)
        report("Logging", never, enabled, 0.95)
        never, _, enabled = logging_costs(shoal, Cluster(2, split=True), tiny_sum, seconds)
        report("Logging, with a collective", never, enabled, 0.95)


if __name__ == "__main__":
    main()
