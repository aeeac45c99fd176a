"""How each framework runs a workload's step, as its experts would. These run in bench.peer.

A driver is a context manager, given the workload and a Place. It gives a function that does one
step on feeds that are already in place and waits for it, and one that reads that step's results.
"""

import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

A_DAY = 86_400  # a stopped process sends no heartbeats


@dataclass(frozen=True)
class Place:
    device: str
    cores: int  # of this process
    rank: int
    processes: int
    port: int  # the first of `processes`, on loopback

    def share(self, feeds):
        return {name: np.split(array, self.processes)[self.rank] for name, array in feeds.items()}


def as_arrays(results):
    return {
        name: np.asarray(r.cpu() if hasattr(r, "is_cuda") else r) for name, r in results.items()
    }


@cache
def load_tensorflow(place):
    assert place.device == "cpu", "TensorFlow is a peer on the CPU only"
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(place.cores)
    # A collective holds a thread while it waits.
    tf.config.threading.set_inter_op_parallelism_threads(max(2, place.cores))
    return tf


@contextmanager
def with_tensorflow(workload, place, xla=False):
    tf = load_tensorflow(place)
    feeds = {name: tf.constant(array) for name, array in workload.feeds.items()}
    step = workload.xla() if xla else workload.tensorflow()
    function = tf.function(step, jit_compile=xla, autograph=False)
    yield partial(function.get_concrete_function(**feeds), **feeds), as_arrays


@contextmanager
def with_mirrored(workload, place):
    """TensorFlow allows one such strategy in a process's life."""
    tf = load_tensorflow(place)
    workers = [f"127.0.0.1:{place.port + rank}" for rank in range(place.processes)]
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec({"worker": workers}), "", "worker", place.rank, rpc_layer="grpc"
    )
    strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
    feeds = {name: tf.constant(array) for name, array in place.share(workload.feeds).items()}
    step = workload.tensorflow(
        lambda values: tf.distribute.get_replica_context().all_reduce("MEAN", values)
    )
    function = tf.function(lambda feeds: strategy.run(step, kwargs=feeds), autograph=False)
    yield partial(function, feeds), as_arrays


@cache
def load_jax(place):
    import jax  # sizes its pool by the process's cores

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if place.device == "cuda":
        jax.config.update("jax_default_matmul_precision", "highest")  # and not TF32
    if place.processes > 1:
        jax.config.update("jax_cpu_collectives_implementation", "gloo")
        jax.distributed.initialize(
            f"127.0.0.1:{place.port}", place.processes, place.rank, heartbeat_timeout_seconds=A_DAY
        )
    return jax


def jax_step(jax, step, state, feeds, results=None):
    """The last results, if given, are donated along with the state, so a step allocates neither."""
    compiled = jax.jit(lambda old, feeds: step(old[0], **feeds), donate_argnums=0, keep_unused=True)
    carried = state, results

    def run():
        nonlocal carried
        state, latest = jax.block_until_ready(compiled(carried, feeds))
        carried = state, results and latest
        return latest

    return run


@contextmanager
def with_jax(workload, place, recycle=True):
    """Recycling the results traces the step twice, which would be unfair to a first step."""
    jax = load_jax(place)
    state, step = workload.jax()
    state, feeds = jax.tree.map(jax.numpy.array, (state, workload.feeds))
    results = None
    if recycle:
        shapes = jax.eval_shape(step, state, **feeds)[1]
        results = jax.tree.map(lambda shape: jax.numpy.zeros(shape.shape, shape.dtype), shapes)
    yield jax_step(jax, step, state, feeds, results), as_arrays
    jax.clear_caches()


@contextmanager
def with_gloo(workload, place):
    jax = load_jax(place)
    from jax.experimental.multihost_utils import process_allgather

    mesh = jax.sharding.Mesh(jax.devices(), "rows")

    def put(array, *axes):
        sharding = jax.NamedSharding(mesh, jax.P(*axes))
        return jax.make_array_from_callback(array.shape, sharding, lambda i: np.array(array[i]))

    state, step = workload.jax()
    feeds = {
        name: put(array) if name in workload.replicated else put(array, "rows")
        for name, array in workload.feeds.items()
    }
    run = jax_step(jax, step, jax.tree.map(put, state), feeds)
    yield run, partial(process_allgather, tiled=True)


@cache
def load_torch(place):
    import torch

    torch.set_flush_denormal(True)
    torch.set_num_threads(place.cores)
    torch.backends.cudnn.allow_tf32 = False
    if place.processes > 1:
        where = f"tcp://127.0.0.1:{place.port}"
        torch.distributed.init_process_group(
            "gloo", where, world_size=place.processes, rank=place.rank
        )
    return torch


@contextmanager
def with_torch(workload, place, compiled=False):
    torch = load_torch(place)
    optimise = partial(torch.compile, dynamic=False) if compiled else lambda step: step
    with torch.device(place.device):
        feeds = {name: torch.tensor(array) for name, array in workload.feeds.items()}
        step = partial(workload.torch(optimise), **feeds)

    def step_and_wait():
        results = step()
        torch.cuda.synchronize()
        return results

    yield step if place.device == "cpu" else step_and_wait, as_arrays
    if compiled:
        torch.compiler.reset()


@contextmanager
def with_ddp(workload, place):
    torch = load_torch(place)
    feeds = {name: torch.tensor(array) for name, array in place.share(workload.feeds).items()}
    parallel = partial(torch.nn.parallel.DistributedDataParallel, gradient_as_bucket_view=True)

    def read(results):
        torch.distributed.all_reduce(results["loss"])
        return as_arrays({"loss": results["loss"] / place.processes})

    yield partial(workload.torch(parallel), **feeds), read


@contextmanager
def with_onnx_runtime(workload, place):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = place.cores
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    model = workload.onnx().SerializeToString()
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    del model
    yield partial(session.run, None, workload.feeds), lambda results: {"y": results[0]}


@contextmanager
def shoal_server(workers, threads):
    """Gives its address. In a session of its own, it is not stopped with its client."""
    line = [os.environ["SHOAL"], "serve", "--listen", "127.0.0.1:0", "--threads", str(threads)]
    line += ["-n", str(workers)] * (workers > 1)
    line = ["setpriv", "--pdeathsig", "TERM", *line]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}  # mpirun would read requests
    with subprocess.Popen(line, **pipes, text=True, start_new_session=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


@contextmanager
def with_session(workload, place, workers, threads):
    """A stock TensorFlow client of `shoal serve`. Variables hold the feeds and the results."""
    tf = load_tensorflow(place)
    tf1 = tf.compat.v1
    with tf.Graph().as_default() as graph:
        given = {name: tf1.placeholder(x.dtype, x.shape) for name, x in workload.feeds.items()}
        feeds = {name: tf.convert_to_tensor(tf.Variable(x)) for name, x in given.items()}
        results = workload.graph()(**feeds)
        kept = {name: tf.Variable(tf.zeros(r.shape, r.dtype)) for name, r in results.items()}
        step = tf.group([kept[name].assign(r, read_value=False) for name, r in results.items()])
        start = tf1.global_variables_initializer()
    with shoal_server(workers, threads) as address, tf1.Session(address, graph) as session:
        session.run(start, {given[name]: array for name, array in workload.feeds.items()})
        yield session.make_callable(step), lambda _: session.run(kept)


DRIVERS = {
    "tensorflow": with_tensorflow,
    "xla": partial(with_tensorflow, xla=True),
    "jax": with_jax,
    "plain-jax": partial(with_jax, recycle=False),
    "torch": with_torch,
    "inductor": partial(with_torch, compiled=True),
    "onnxruntime": with_onnx_runtime,
    "jax-gloo": with_gloo,
    "torch-ddp": with_ddp,
    "tf-mirrored": with_mirrored,
    "session": with_session,
}
