"""A case, its graph, and Shoal as a command: `shoal run`, or a C program that calls libshoal."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

TIMEOUT_SECONDS = 180
CHECKED_STEPS = 3  # of a workload with state, so that its results show the updates


class EngineError(Exception):
    pass


@dataclass
class Case:
    """A workload at a size, with a folder for its files."""

    workload: type
    size: tuple[int, ...]
    folder: Path
    device: str = "cpu"
    graphs: Path | None = None  # what the job "export" left, for where there is no TensorFlow

    @property
    def folder_name(self):
        return str(self).replace(" ", "-")

    @property
    def checked_steps(self):
        """After how many steps the engines' results are compared."""
        return CHECKED_STEPS if self.workload.has_state else 1

    def __str__(self):
        return f"{self.workload.name} {'x'.join(map(str, self.size))}"


@dataclass
class Measurement:
    seconds: float  # of the median later step; with only one step, of the whole process
    results: dict
    set_up_seconds: float = 0
    first_seconds: float = 0


def beside_shoal(name):
    return str(Path(os.environ["SHOAL"]).with_name(name))


def timed(command, environment):
    """A command's standard error, and the seconds from its start to its exit."""
    start = time.perf_counter()
    with subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        try:
            stderr = process.communicate(timeout=TIMEOUT_SECONDS)[1].decode(errors="replace")
        except subprocess.TimeoutExpired:
            process.terminate()  # unlike a kill, this lets mpirun end its ranks
            raise EngineError(f"no end after {TIMEOUT_SECONDS} s") from None
    if process.returncode != 0:
        raise EngineError(f"exit status {process.returncode}\n{stderr[-2000:]}")
    return stderr, time.perf_counter() - start


def export_graph(make_step, arrays, steps, folder):
    """Writes the graph, the feeds, and export.json: `shoal run`'s arguments, results and steps."""
    import tensorflow as tf

    arguments = [str(folder / "graph.pb")]
    with tf.Graph().as_default() as graph:
        feeds = {}
        for name, array in arrays.items():
            feeds[name] = tf.compat.v1.placeholder(array.dtype, array.shape, name)
            np.save(folder / f"{name}.npy", array)
            arguments += ["--feed", f"{name}={folder / name}.npy"]
        results = make_step()(**feeds)
        for name, result in results.items():
            arguments += ["--fetch", f"{result.name}={folder / name}.npy"]
        if tf.compat.v1.global_variables():
            arguments += ["--init", tf.compat.v1.global_variables_initializer().name]
        if tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS):
            arguments += ["--init", tf.compat.v1.tables_initializer().name]
    (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    (folder / "export.json").write_text(json.dumps([arguments, list(results), steps]))


def adopt_graph(case, feeds):
    """As export_graph, from the graph and the export.json that it wrote elsewhere."""
    source = case.graphs / case.folder_name
    if not source.exists():
        raise EngineError(f"{case.graphs} has no graph for {case}")
    shutil.copy(source / "graph.pb", case.folder)
    for name, array in feeds.items():
        np.save(case.folder / f"{name}.npy", array)
    arguments, *rest = json.loads((source / "export.json").read_text())
    old = str(Path(arguments[0]).parent)
    arguments = [argument.replace(old, str(case.folder)) for argument in arguments]
    (case.folder / "export.json").write_text(json.dumps([arguments, *rest]))


def run_peer_job(job, case):
    """The job is "export"."""
    arguments = [job, "cpu", case.workload.name, case.folder, *case.size]
    environment = {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}
    timed([sys.executable, "-m", "bench.peer", *map(str, arguments)], environment)


@dataclass(frozen=True)
class Shoal:
    """Runs the graph that was exported to a case's folder, in a fresh process each time."""

    workers: int
    threads: int
    kind = "shoal"
    interface = "run"

    @property
    def shape(self):
        return f"{self.workers}x{self.threads}"

    @property
    def name(self):
        return f"{self.interface} {self.shape}"

    def options(self, case):
        workers = ["-n", str(self.workers)] * (self.workers > 1)
        return ["--threads", str(self.threads), "--device", case.device, *workers]

    def command(self, case, arguments, steps):
        timing = ["--steps", str(steps), "--time"]
        return [os.environ["SHOAL"], "run", *arguments, *timing, *self.options(case)]

    def measure(self, case, steps=None):
        arguments, names, usual_steps = json.loads((case.folder / "export.json").read_text())
        steps = steps or usual_steps
        paths = {name: case.folder / f"{name}.npy" for name in names}
        for path in paths.values():  # so that no engine gets credit for another's
            path.unlink(missing_ok=True)
        stderr, whole = timed(self.command(case, arguments, steps), {})
        results = {name: np.load(path, mmap_mode="r") for name, path in paths.items()}
        times = {
            name: float(ms) / 1000 for name, ms in re.findall(r"([\w-]+) ([0-9.]+) ms", stderr)
        }
        if steps > 1 and "steps" not in times:
            raise EngineError(f"no time was printed\n{stderr}")
        seconds = times.get("steps", whole)
        return Measurement(seconds, results, times.get("set-up", 0), times.get("step", 0))

    def first_turn(self, case, steps_for, guess):
        """The results to check, and a step's seconds. `steps_for` says how many more steps of so
        many seconds to time, and `guess` is another engine's seconds."""
        if not case.workload.has_state:
            measurement = self.measure(case, 1 + steps_for(guess))
            return measurement.results, measurement.seconds
        checked = self.measure(case, case.checked_steps)
        return checked.results, self.turn(case, steps_for(checked.seconds))

    def turn(self, case, steps):
        """The median step's seconds."""
        return self.measure(case, 1 + steps).seconds

    def close(self):
        pass

    def end(self):
        pass


class Library(Shoal):
    """The same through libshoal, on a private cluster."""

    interface = "libshoal"

    def command(self, case, arguments, steps):
        return [beside_shoal("library_steps"), " ".join(self.options(case)), str(steps), *arguments]
