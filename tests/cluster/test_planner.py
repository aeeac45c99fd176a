"""The planner at full size, work too small to share, models beyond one worker's memory, and
measured rates. tests/unit/test_search.c checks its choices."""

import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from support import Cluster, live_processes, serving, trace
from support.processes import find_ranks
from support.transformer import giant_step

MIB, GIB = 1 << 20, 1 << 30


@pytest.mark.parametrize(("workers", "limit"), [(1024, 8), (512, 16)])
def test_seven_billion_parameters_on_many_workers(shoal, workers, limit):
    graph, flags = giant_step(48, f"{limit}G", workers)
    plan = shoal.plan(graph, {}, ["loss"], *flags)
    held = [port for port in plan["inputs"] if not re.search("Adam|power", port["name"])]
    parameters = sum(port["bytes"] for port in held if port["kind"] == "variable") / 4
    assert 7e9 < parameters < 7.2e9
    assert len(plan["mesh"]) == 2 and plan["peak_bytes_per_worker"] <= limit * GIB
    # Each token costs a multiplication and an addition for each parameter, forwards and twice back.
    ideal = 6 * parameters * 256 * 512 / workers / 1.2e11
    assert ideal * 0.95 < plan["predicted_step_seconds"] < ideal * 1.25


def test_the_plan_says_when_one_worker_is_alone(shoal):
    with tf.Graph().as_default() as graph:
        tf.tanh(tf.compat.v1.placeholder(tf.float32, name="x"), name="y")

    def alone(size, *flags):
        return shoal.plan(graph, {}, ["y"], "--shape", f"x={size}", "-n", 4, *flags)["alone"]

    assert alone(100) and not alone(10_000_000) and not alone(100, "--split", "never")


@pytest.mark.parametrize("window", ["0", "1"])
def test_small_steps_need_no_other_worker(shoal, window):
    """They go on while the others are stopped, which later get what they need of the results."""
    shoal.environment["SHOAL_WINDOW"] = window
    v1, size = tf.compat.v1, 3_000_000
    with (
        serving(shoal, on=Cluster(3)) as server,
        tf.Graph().as_default(),
        v1.Session(server.target) as session,
    ):
        x, total = v1.placeholder(tf.int32, ()), tf.Variable(0)
        [counted] = tf.while_loop(lambda i: i < x, lambda i: [i + 1], [0])
        small, large = total.assign_add(counted), tf.range(size) + total
        session.run(total.initializer)
        assert session.run(small, {x: 1}) == 1
        others = [pid for rank, pid in find_ranks(server.process.pid).items() if rank > 0]
        assert len(others) == 2
        try:
            for pid in others:
                os.kill(pid, signal.SIGSTOP)
            options = v1.RunOptions(timeout_in_ms=10_000)
            assert [session.run(small, {x: 3}, options) for _ in range(3)] == [4, 7, 10]
        finally:
            for pid in others:
                os.kill(pid, signal.SIGCONT)
        for expected in 10, 12, 14:
            assert np.array_equal(session.run(large), np.arange(size) + expected)
            session.run(small, {x: 2})


def test_a_step_that_splits_its_variables_is_compiled_once(shoal):
    with tf.Graph().as_default() as graph:
        v = tf.compat.v1.get_variable("v", [99, 999], initializer=tf.zeros_initializer())
        tf.reduce_max(v.assign(tf.math.erfinv(tf.math.erf(tf.math.erfc(v)))), name="y")
        tf.compat.v1.variables_initializer([v], "init")
    flags = ["--init", "init", "--steps", 3, "--threads", 1, "--trace", "trace.json"]
    shoal.run(graph, {}, ["y"], *flags, "--rates", "host-latency=5e-6", on=Cluster(2))
    events = json.loads((shoal.folder / "trace.json").read_text())["traceEvents"]
    names = [event["name"] for event in events if event["ph"] == "X" and event["pid"] == 0]
    orders = [name for name in names if name in ("load", "relayout", "step")]
    assert orders == ["load", "step", "load", "relayout", "step", "step", "step"]


def test_a_short_step_is_not_split_at_the_cost_of_a_merged_kernel(shoal):
    from examples.poisson import conjugate_gradients

    traced = trace(lambda x: conjugate_gradients(x, 40, 0.0), np.ones((127, 127), np.float32))
    flags = ["-n", 2, "--threads", 1, "--rates", "flops=2.4e11,host-latency=1e-6"]
    assert shoal.plan(traced.graph, traced.feeds, traced.fetches, *flags)["alone"]


def save_layers(folder, layers, width):
    """Each layer turns x into relu(x + 1), shifted by one place by a dense matrix."""
    model = tf.Module()
    model.weights = [tf.Variable(tf.roll(tf.eye(width), 1, 1)) for _ in range(layers)]

    def call(x):
        for weights in model.weights:
            x = tf.nn.relu(x @ weights + 1)
        return {"y": x}

    model.call = tf.function(call, input_signature=[tf.TensorSpec((None, width), name="x")])
    tf.saved_model.save(model, folder, model.call)


def watch_peaks(peaks):
    """For `meanwhile`: notes the most that each worker has had resident, until the job ends."""

    def watch(job):
        while job.poll() is None:
            for process in live_processes(job.pid):
                try:
                    status = Path(f"/proc/{process}/status").read_text()
                    environment = Path(f"/proc/{process}/environ").read_text()
                except OSError:
                    continue
                rank = re.search(r"OMPI_COMM_WORLD_RANK=(\d+)", environment)
                peak = re.search(r"VmHWM:\s*(\d+)", status)
                if rank and peak:
                    peaks[rank[1]] = max(peaks.get(rank[1], 0), 1024 * int(peak[1]))
            time.sleep(0.02)

    return watch


def test_speed_gives_way_to_the_memory_limit(shoal):
    """Winograd's transforms of these images would take 70 MiB."""
    random = np.random.default_rng(0)
    x = random.integers(-3, 4, (4, 128, 128, 32)).astype(np.float32)
    taps = random.integers(-3, 4, (3, 3, 32, 32)).astype(np.float32)
    traced = trace(lambda x: tf.nn.conv2d(x, taps, 1, "SAME"), x)
    [y] = shoal.run(traced.graph, traced.feeds, traced.fetches, "--memory-limit", "30M")
    np.testing.assert_array_equal(y, tf.nn.conv2d(x, taps, 1, "SAME"))


@pytest.mark.parametrize(("rows", "flags"), [(5, []), (620, ["--batch", 300])])
def test_strips_give_way_to_the_memory_limit(shoal, rows, flags):
    """The weights take 100 MiB, and one of them in strips would take 10 more."""
    save_layers(shoal.folder / "model", 10, 1620)
    x = np.random.default_rng(0).integers(0, 99, (rows, 1620)).astype(np.float32)
    limit = "112M" if flags else "106M"
    [y] = shoal.run("model", {"x": x}, ["y"], "--memory-limit", limit, "--threads", 1, *flags)
    np.testing.assert_array_equal(y, np.roll(x, 10, 1) + 10)


@pytest.mark.parametrize("flags", [[], ["--reproducible"]])
def test_a_transposed_factor_is_stored_again_only_if_there_is_room(shoal, flags):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, name="x")
        tf.matmul(x, tf.compat.v1.placeholder(tf.float32, name="w"), transpose_a=True, name="y")
    shapes = ["--shape", "x=65536x1024", "--shape", "w=65536x256"]
    plan = shoal.plan(graph, {}, ["y"], *shapes, "--memory-limit", "450M", *flags)
    assert plan["peak_bytes_per_worker"] < 400 * MIB


@pytest.mark.parametrize(
    ("layers", "width", "limit"),
    [(12, 2816, 190 * MIB), pytest.param(12, 8192, 1200 * MIB, marks=pytest.mark.long)],
    ids=["360M", "3G"],
)
def test_weights_beyond_one_worker(shoal, layers, width, limit):
    save_layers(shoal.folder / "model", layers, width)
    x = np.random.default_rng(0).integers(0, 99, (8, width)).astype(np.float32)
    flags, peaks = ["--memory-limit", limit, "--steps", 3], {}
    how = {"on": Cluster(4), "timeout": 300, "meanwhile": watch_peaks(peaks)}
    [y] = shoal.run("model", {"x": x}, ["y"], *flags, **how)
    np.testing.assert_array_equal(y, np.roll(x, layers, 1) + layers)
    assert len(peaks) == 4 and layers * width**2 < min(peaks.values())
    assert max(peaks.values()) < limit

    refused = shoal.attempt("model", {"x": x}, ["y"], "--memory-limit", limit)
    shutil.rmtree(shoal.folder / "model")
    enough = -(-4 * layers * width**2 // limit)
    assert (
        refused.status == 1 and f"{enough} workers with that much each would do" in refused.stderr
    )


def product(x, w):
    return tf.reduce_sum(tf.tanh(x @ w), 0)


@pytest.fixture
def measuring(shoal):
    """The folder of kept rates, which starts empty."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("workers that share a processor do not measure")
    shoal.environment |= {"SHOAL_MEASURE": "1", "XDG_CACHE_HOME": str(shoal.folder / "cache")}
    return shoal.folder / "cache/shoal/rates"


def test_rates_are_measured_once_and_only_for_several_workers(shoal, measuring):
    x, w = np.ones((999, 64), np.float32), np.ones((64, 64), np.float32)
    shoal.call(product, x, w)
    assert not measuring.exists()
    first = shoal.call(product, x, w, flags=["--threads", 1], on=Cluster(2))
    [kept] = measuring.iterdir()
    before = kept.stat().st_mtime_ns
    again = shoal.call(product, x, w, flags=["--threads", 1], on=Cluster(2))
    assert again.tobytes() == first.tobytes() and kept.stat().st_mtime_ns == before


def test_kept_and_given_rates_choose_the_plan(shoal, measuring):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, (99999, 64), name="x")
        tf.identity(product(x, tf.ones((64, 64))), name="y")

    def sends(*flags):
        flags = "--shape", "x=99999x64", "-n", 2, "--threads", 1, *flags
        return shoal.plan(graph, {}, ["y"], *flags)["sent_bytes_per_worker"] > 0

    assert sends() and not sends("--rates", "host-latency=9")
    measuring.mkdir(parents=True)
    kept = measuring / "cpu-2-workers-2-per-host-1-threads"
    kept.write_text("host-latency=9\n")
    assert not sends() and sends("--rates", "host-latency=1e-6")
    kept.write_text("host-latency=9,\xff")
    assert sends()


def test_a_kept_wire_that_is_too_good_is_doubted(shoal, measuring):
    with tf.Graph().as_default() as graph:
        a, b = (tf.compat.v1.placeholder(tf.float32, (4096, 4096), name) for name in "ab")
        tf.matmul(a, b, name="y")

    def sends(*flags):
        flags = "--shape", "a=4096x4096", "--shape", "b=4096x4096", "-n", 2, "--threads", 1, *flags
        return shoal.plan(graph, {}, ["y"], *flags)["sent_bytes_per_worker"] > 0

    fluke = "host-latency=2e-7,host-bandwidth=3e11"
    measuring.mkdir(parents=True)
    (measuring / "cpu-2-workers-2-per-host-1-threads").write_text(fluke)
    assert sends("--rates", fluke) and not sends()


@pytest.mark.parametrize("tcp", [False, True])
def test_the_rates_command(shoal, measuring, tcp):
    result = shoal.command("rates", "--threads", 1, on=Cluster(2, tcp=tcp))
    rates = {name: float(rate) for name, rate in re.findall(r"([-a-z]+)=([^,]+)", result.stdout)}
    wire = "network" if tcp else "host"
    assert list(rates) == ["flops", "memory", f"{wire}-latency", f"{wire}-bandwidth"]
    assert 1e8 < rates["flops"] < 1e13 and 1e-9 < rates[f"{wire}-latency"] < 1
    kept = [path.read_text() for path in measuring.glob("*")]
    assert kept == ([] if "not kept" in result.stderr else [result.stdout.strip()])
