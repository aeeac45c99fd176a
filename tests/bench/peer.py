"""python -m bench.peer JOB DEVICE WORKLOAD FOLDER NUMBER...

A peer's job leaves its last results and each step's seconds in FOLDER/peer.npz. The job "export"
leaves the graph and the feeds for Shoal instead. The numbers are the workload's size.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from bench.engines import export_graph
from bench.workloads import WORKLOADS

# Each of these returns a function that does one step on feeds that are already on the device, and
# waits for its results.


def with_tensorflow(workload, cores, device, xla):
    assert device == "cpu", "TensorFlow is a peer on the CPU only"
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(cores)
    tf.config.threading.set_inter_op_parallelism_threads(cores)
    feeds = {name: tf.constant(array) for name, array in workload.feeds.items()}
    step = tf.function(workload.tensorflow(), jit_compile=xla, autograph=False)
    return partial(step, **feeds)


def with_jax(workload, cores, device):
    import jax  # sizes its pool by the process's cores

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if device == "cuda":
        jax.config.update("jax_default_matmul_precision", "highest")  # and not TF32
    state, step = workload.jax()
    state, feeds = jax.tree.map(jax.numpy.array, (state, workload.feeds))
    shapes = jax.eval_shape(step, state, **feeds)[1]
    carried = (
        state,
        {name: jax.device_put(np.zeros(s.shape, s.dtype)) for name, s in shapes.items()},
    )
    # The last results are donated along with the state, so that a step allocates neither.
    compiled = jax.jit(lambda old, feeds: step(old[0], **feeds), donate_argnums=0, keep_unused=True)

    def run():
        nonlocal carried
        carried = jax.block_until_ready(compiled(carried, feeds))
        return carried[1]

    return run


def with_torch(workload, cores, device, compiled):
    import torch

    torch.set_num_threads(cores)
    torch.set_flush_denormal(True)
    if device == "cuda":
        torch.set_default_device(device)
        torch.backends.cudnn.allow_tf32 = False
    feeds = {name: torch.tensor(array) for name, array in workload.feeds.items()}
    step = partial(workload.torch(torch.compile if compiled else lambda step: step), **feeds)
    if device == "cpu":
        return step

    def run():
        results = step()
        torch.cuda.synchronize()
        return results

    # The hook that redirects constructors would slow every other call too.
    torch.set_default_device(None)
    return run


PEERS = {
    "tensorflow": partial(with_tensorflow, xla=False),
    "xla": partial(with_tensorflow, xla=True),
    "jax": with_jax,
    "torch": partial(with_torch, compiled=False),
    "inductor": partial(with_torch, compiled=True),
}


def measure(peer, device, workload, folder):
    step = PEERS[peer](workload, len(os.sched_getaffinity(0)), device)
    seconds = []
    for _ in range(workload.steps):
        start = time.perf_counter()
        results = step()
        seconds.append(time.perf_counter() - start)
    results = {name: r.cpu() if hasattr(r, "cpu") else r for name, r in results.items()}
    np.savez(folder / "peer.npz", seconds=seconds, **results)


def main(job, device, name, folder, *size):
    workload = WORKLOADS[name](*map(int, size))
    if job == "export":
        export_graph(workload.graph, workload.feeds, workload.steps, Path(folder))
    else:
        measure(job, device, workload, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
