"""Holds the planner to account on the benchmark's workloads, over shared memory and over TCP.
Prints Markdown tables: the chosen plan's predicted and measured time and memory beside the times of
the forced plans, and then how long it takes to plan a very large model."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench import peer
from bench.compare import parse_case, print_line
from bench.engines import TIMEOUT_SECONDS, Case
from support.processes import BINARY, Cluster, find_ranks
from support.transformer import giant_step

TIME_ERROR, MEMORY_ERROR = 0.3, 0.1
NOISE = 0.1  # between two runs of one plan
MIB = 1 << 20
MEMORY_NOISE = MIB // 8  # between two runs, from the allocator
SECONDS_OF_STEPS = 0.06  # in a run
MOST_PLANNING_SECONDS, MOST_GROWTH = 1, 13  # at ten times the nodes

CASES = """dense:one dense:middle convolutional:one convolutional:middle mlp transformer cg kmeans
neighbours topk erf erfc erfinv softplus dense:500 convolutional:37 mlp:64x2048 mlp:2000x256
transformer:3x128x5x64x500 cg:400x40 kmeans:50001x100x20 neighbours:1x300000x64x10
topk:2x2000000x50"""

HEADINGS = ["predicted ms", "measured ms", "data", "never", "predicted MiB", "measured MiB"]
LEGEND = """
"data" and "never" are the times of the forced plans, and "same" says that the planner chose that
one. Memory is what the last worker has resident during steps, less its mapped files and what it
holds for a graph of 16 numbers. "!" marks a time more than 30% from the prediction, a forced plan
that is more than 10% faster, or memory more than 10% and 128 KiB from the prediction."""


def data_bytes(process):
    """Resident memory, without mapped files, and with the process's share of what is shared."""
    sizes = Path(f"/proc/{process}/smaps_rollup").read_text()
    return 1024 * sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): *(\d+)", sizes)))


@dataclass
class Bench:
    cluster: Cluster
    environment: dict
    run_seconds: float = 0  # from the start of the latest timed run to its exit

    def shoal(self, *arguments, on=None):
        line = (on or self.cluster).command(BINARY, [*arguments, "--threads", 1])
        return subprocess.run(
            line,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=True,
        )

    def plan(self, arguments, split):
        hosts = ["-n", self.cluster.workers, "--per-host", 1 if self.cluster.tcp else 1024]
        line = ["plan", *arguments, "--json", "--split", split, *hosts]
        return json.loads(self.shoal(*line, on=Cluster()).stdout)

    def seconds(self, arguments, steps, split):
        start = time.perf_counter()
        said = self.shoal("run", *arguments, "--steps", steps, "--time", "--split", split).stderr
        self.run_seconds = time.perf_counter() - start
        return float(re.search(r"later steps ([0-9.]+) ms", said)[1]) / 1000

    def step_bytes(self, arguments, split):
        """In a run of its own, with cached kernels, once that has had the time for a few steps."""
        flags = ["--threads", 1, "--steps", 10**9, "--split", split]
        line = self.cluster.command(BINARY, ["run", *arguments, *flags])
        how = {"env": self.environment, "stderr": subprocess.DEVNULL, "start_new_session": True}
        with subprocess.Popen(line, **how) as job:
            try:
                while not (last := find_ranks(job.pid).get(self.cluster.workers - 1)):
                    assert job.poll() is None, f"{line} has ended early"
                    time.sleep(0.01)
                time.sleep(self.run_seconds)
                return data_bytes(last)
            finally:
                job.terminate()


def exported(case):
    """`shoal run`'s arguments."""
    if not (case.folder / "export.json").exists():
        case.folder.mkdir(parents=True, exist_ok=True)
        peer.export("export", "cpu", case.workload.name, case.folder, *case.size)
    return json.loads((case.folder / "export.json").read_text())[0]


def cell(value, is_wrong=False):
    return f"{value:.3g}{' !' * is_wrong}"


def steps_for(plan):
    return max(4, min(int(SECONDS_OF_STEPS / plan["predicted_step_seconds"]), 20_000))


def time_cells(predicted, seconds, fastest):
    forced = [
        cell(1000 * fastest[s], fastest[s] < fastest["auto"] * (1 - NOISE))
        if s in fastest
        else "same"
        for s in ("data", "never")
    ]
    is_wrong = abs(predicted - seconds) > TIME_ERROR * seconds
    return [cell(1000 * predicted), cell(1000 * seconds, is_wrong), *forced]


def has_miss(cells):
    return any("!" in text for text in cells)


def time_plans(bench, arguments):
    """The chosen plan, and the seconds of each that differs. The rates are measured anew, since on
    a virtual machine they change as its processors move."""
    bench.shoal("rates")
    plans = {split: bench.plan(arguments, split) for split in ("auto", "data", "never")}
    chosen = plans["auto"]
    return chosen, {
        split: bench.seconds(arguments, steps_for(plan), split)
        for split, plan in plans.items()
        if split == "auto" or any(plan[key] != chosen[key] for key in ("tensors", "alone"))
    }


def measure_row(bench, case, idle_bytes, runs):
    """A miss gets further runs. Then the one with the median error counts, and each plan's best."""
    arguments = exported(case)
    pairs, fastest = [], {}
    for run in range(runs):
        chosen, times = time_plans(bench, arguments)
        pairs.append((chosen["predicted_step_seconds"], times["auto"]))
        fastest |= {split: min(x, fastest.get(split, x)) for split, x in times.items()}
        median = sorted(pairs, key=lambda pair: pair[0] / pair[1])[len(pairs) // 2]
        cells = time_cells(*median, fastest)
        if run == 0 and not has_miss(cells):
            break
    # Worker 0 also holds the master's graph, so the last one does what it would do alone.
    held = bench.step_bytes(arguments, "never" if chosen["alone"] else "auto") - idle_bytes
    predicted = chosen["peak_bytes_per_worker"]
    is_wrong = abs(predicted - held) > max(MEMORY_ERROR * held, MEMORY_NOISE)
    return [*cells, cell(predicted / MIB), cell(held / MIB, is_wrong)]


def print_headings(first, headings):
    print_line(first, headings)
    print_line("-" * 34, ["-" * 12 + ":"] * len(headings))


def compare_plans(arguments, folder, environment):
    def case_of(workload, size):
        return Case(workload, size, folder / f"{workload.name}-{'x'.join(map(str, size))}")

    idle = exported(case_of(*parse_case("start:16")))
    wrong = False
    for over in [arguments.over] if arguments.over else ["memory", "tcp"]:
        bench = Bench(Cluster(arguments.workers, mpirun=True, tcp=over == "tcp"), environment)
        print(f"\nOver {over}: {bench.shoal('rates').stdout}")
        bench.seconds(idle, 1000, "never")
        idle_bytes = bench.step_bytes(idle, "never")
        print_headings("workload", HEADINGS)
        for case in (case_of(*pair) for pair in arguments.cases):
            row = measure_row(bench, case, idle_bytes, arguments.runs)
            print_line(str(case), row)
            wrong |= has_miss(row)
    print(LEGEND)
    return wrong


def planning_cost(folder, layers, environment, runs):
    """The least seconds and MiB of `shoal plan`, from its start to its exit, and the nodes."""
    graph, flags = giant_step(layers, f"{layers // 6}G")
    model, definition = folder / "giant.pb", graph.as_graph_def()
    model.write_bytes(definition.SerializeToString())
    plan = Cluster().command(BINARY, ["plan", model, "--fetch", "loss", "--json", *flags])
    # A child of this process would start with all of this one's memory counted as its own.
    line = ["/usr/bin/time", "--format", "%e %M", *plan]
    how = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    costs = [subprocess.run(line, **how, check=True).stderr.split()[-2:] for _ in range(runs)]
    seconds, kib = min((float(seconds), int(kib)) for seconds, kib in costs)
    return seconds, kib / 1024, len(definition.node)


def time_planning(folder, environment, runs):
    print("\nPlanning the transformer's training step for 1,024 workers\n")
    print_headings("layers", ["nodes", "seconds", "MiB"])
    most, wrong = (MOST_PLANNING_SECONDS, float("inf")), False
    for layers in 48, 480:
        *costs, nodes = planning_cost(folder, layers, environment, runs)
        row = [f"{x:.4g}{' !' * (x > limit)}" for x, limit in zip(costs, most, strict=True)]
        print_line(str(layers), [str(nodes), *row])
        most, wrong = [MOST_GROWTH * x for x in costs], wrong or has_miss(row)
    return wrong


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tests/bench/run plans", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", type=parse_case, metavar="NAME[:SIZE]", help="as topk:8x999x5")
    add("--only", choices=["steps", "planning"], help="only one of the two parts")
    add("--workers", type=int, default=2, help="of one thread each (%(default)s)")
    add("--over", choices=["memory", "tcp"], help="only one of the two")
    add("--runs", type=int, default=5, help="after a miss (%(default)s)")
    add("--keep", type=Path, metavar="DIR", help="leave the graphs here, and use them again")
    arguments = parser.parse_args()
    if arguments.workers < 2 or arguments.runs < 1:
        parser.error("--workers must be at least 2, and --runs at least 1")
    arguments.only = arguments.only or ("steps" if arguments.cases else None)
    arguments.cases = [
        (workload, size)
        for workload, chosen in arguments.cases or map(parse_case, CASES.split())
        for size in ([chosen] if chosen else workload.sizes.values())
    ]
    return arguments


def main():
    arguments = parse_arguments()
    wrong = False
    with tempfile.TemporaryDirectory(prefix="shoal-bench-") as scratch:
        environment = os.environ | {"XDG_CACHE_HOME": scratch}
        if arguments.only != "planning":
            wrong |= compare_plans(
                arguments, (arguments.keep or Path(scratch)).resolve(), environment
            )
        if arguments.only != "steps":
            wrong |= time_planning(Path(scratch), environment, arguments.runs)
    return wrong


if __name__ == "__main__":
    sys.exit(main())
