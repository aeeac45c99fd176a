"""A process that runs one framework, and lasts for many workloads.

python -m bench.peer export DEVICE WORKLOAD FOLDER NUMBER...
    leaves the graph and the feeds for Shoal in FOLDER. The numbers are the workload's size.
python -m bench.peer
    reads a request on each line, [METHOD, ARGUMENT...] of Server in JSON, and answers it.
"""

import ctypes
import gc
import json
import os
import pickle
import re
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bench.drivers import DRIVERS, Place
from bench.engines import export_graph
from bench.workloads import WORKLOADS


def load(folder):
    with (Path(folder) / "workload.pickle").open("rb") as file:
        return pickle.load(file)


def data_bytes(field):
    """This process's resident memory, now or at its peak, without mapped files."""
    sizes = dict(re.findall(r"(\w+):\s*(\d+) kB", Path("/proc/self/status").read_text()))
    return 1024 * (int(sizes[field]) - int(sizes["RssFile"]))


def release_memory():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)


class Server:
    def __init__(self):
        self.stack = ExitStack()

    def become(self, driver, place, settings):
        self.place = Place(cores=len(os.sched_getaffinity(0)), **place)
        self.driver = lambda workload: DRIVERS[driver](workload, self.place, **settings)

    def export(self, folder):
        workload = load(folder)
        export_graph(workload.graph, workload.feeds, workload.steps, Path(folder))

    def open(self, folder, steps):
        """Leaves the results of so many steps in peer.npz. Gives the first one's seconds."""
        self.step, read = self.stack.enter_context(self.driver(load(folder)))
        start = time.perf_counter()
        results = self.step()
        seconds = time.perf_counter() - start
        for _ in range(steps - 1):
            results = self.step()
        results = read(results)
        if self.place.rank == 0:
            np.savez(Path(folder) / "peer.npz", **results)
        return seconds

    def time(self, steps):
        """The median step's seconds."""
        seconds = []
        gc.disable()
        for _ in range(steps):
            start = time.perf_counter()
            self.step()
            seconds.append(time.perf_counter() - start)
        gc.enable()
        return statistics.median_low(seconds)

    def peak_bytes(self, folder):
        """The most that later steps hold, beyond what the process held before."""
        workload = load(folder)
        release_memory()
        before = data_bytes("VmRSS")
        with self.driver(workload) as (step, _):
            step()
            release_memory()
            Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
            for _ in range(3):
                step()
            return data_bytes("VmHWM") - before

    def close(self):
        self.step = None
        self.stack.close()
        release_memory()


def serve():
    """Any exception ends the process, since the framework's state is then in doubt."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # for what the frameworks print
    server = Server()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(server, method)(*arguments)), file=answers, flush=True)


def export(job, device, name, folder, *size):
    assert job == "export"
    workload = WORKLOADS[name](*map(int, size))
    export_graph(workload.graph, workload.feeds, workload.steps, Path(folder))


if __name__ == "__main__":
    export(*sys.argv[1:]) if sys.argv[1:] else serve()
