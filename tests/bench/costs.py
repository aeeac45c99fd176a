"""What a job costs besides its steps' time: its start, its first step and its memory. Each gives a
figure for each engine, from fresh processes, and is a table of its own."""

import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.engines import EngineError
from bench.residents import peer

REPEATS = 3
SAMPLED_SECONDS = 0.4
# Freed memory goes back at once, so that TensorFlow is charged only for what it uses.
THRIFTY = {"MALLOC_MMAP_MAX_": "65536", "MALLOC_MMAP_THRESHOLD_": "65536", "GLIBC_TUNABLES": ""}


@contextlib.contextmanager
def fresh(name, **options):
    engine = peer(name, **options)
    try:
        yield engine
    finally:
        engine.end()


def peer_start(name, case, idle):
    start = time.perf_counter()
    with fresh(name) as engine:
        engine.ask("open", str(case.folder), 1)
        return time.perf_counter() - start


def shoal_start(shoal, case, idle):
    return statistics.median(shoal.measure(case, 1).seconds for _ in range(REPEATS))


def peer_first_step(name, case, idle):
    def once():
        with fresh("plain-jax", environment={"JAX_ENABLE_COMPILATION_CACHE": "false"}) as engine:
            return engine.ask("open", str(case.folder), 1)[0]

    return statistics.median(once() for _ in range(REPEATS))


def shoal_first_step(shoal, case, idle):
    """The cache is this run's own. It keeps the machine's rates, and loses the kernels."""

    def once():
        shutil.rmtree(Path(os.environ["XDG_CACHE_HOME"]) / "shoal" / "kernels")
        measurement = shoal.measure(case, 1)
        return measurement.set_up_seconds + measurement.first_seconds

    shoal.measure(case, 1)
    return statistics.median(once() for _ in range(REPEATS))


def peer_memory(name, case, idle):
    with fresh(name, environment=THRIFTY) as engine:
        engine.ask("peak_bytes", str(idle.folder))
        return engine.ask("peak_bytes", str(case.folder))[0]


def session_bytes(session):
    """What a session's processes have resident, without mapped files. Shared pages count once."""
    total = 0
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getsid(int(folder.name)) == session:
                text = (folder / "smaps_rollup").read_text()
                total += 1024 * sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): *(\d+)", text)))
    return total


def steady_bytes(shoal, case):
    """A later step allocates nothing, so samples from the end of a run find its peak."""
    steps = 4 + int(2 * SAMPLED_SECONDS / max(shoal.turn(case, 10), 1e-5))
    arguments, _, _ = json.loads((case.folder / "export.json").read_text())
    line, samples = shoal.command(case, arguments, steps), []
    with subprocess.Popen(line, stderr=subprocess.DEVNULL, start_new_session=True) as job:
        while job.poll() is None:
            samples.append((time.perf_counter(), session_bytes(job.pid)))
            time.sleep(0.01)
    if job.returncode != 0:
        raise EngineError(f"exit status {job.returncode}")
    return max(size for moment, size in samples if moment >= samples[-1][0] - SAMPLED_SECONDS)


def shoal_memory(shoal, case, idle):
    return steady_bytes(shoal, case) - steady_bytes(shoal, idle)


@dataclass(frozen=True)
class Cost:
    title: str
    unit: float
    workloads: tuple[str, ...]  # at the middle size
    peers: tuple[str, ...]
    of_peer: Callable
    of_shoal: Callable


COSTS = {
    "first-step": Cost(
        "Milliseconds to the end of a first step, with no compiled code at hand. JAX traces, "
        "compiles and runs. Shoal also starts, and reads and initialises the model.",
        1e-3,
        ("transformer",),
        ("jax",),
        peer_first_step,
        shoal_first_step,
    ),
    "memory": Cost(
        "The most MiB that later training steps hold, with the weights and Adam's state. That is "
        "resident memory, summed over the workers, less mapped files and what 2x + 1 needs.",
        1 << 20,
        ("mlp", "transformer", "cnn", "lstm"),
        ("tensorflow",),
        peer_memory,
        shoal_memory,
    ),
    "start": Cost(
        "Milliseconds from a process's start to its result, 2x + 1.",
        1e-3,
        ("start",),
        ("tensorflow", "jax", "torch"),
        peer_start,
        shoal_start,
    ),
}
