"""Holds the planner to account on the benchmark's workloads, over shared memory and over TCP.
Prints a Markdown table: the chosen plan's predicted and measured time and memory, and the times of
the forced plans."""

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

from bench.compare import parse_case, print_line
from bench.engines import TIMEOUT_SECONDS, Case, run_peer_job
from bench.workloads import TEN, WORKLOADS
from support.processes import BINARY, Cluster, live_processes

TIME_ERROR, MEMORY_ERROR = 0.3, 0.1
NOISE = 0.1  # between two runs of one plan
MIB = 1 << 20

HEADINGS = ["predicted ms", "measured ms", "data", "never", "predicted MiB", "measured MiB"]
LEGEND = """
"data" and "never" are the times of the forced plans, and "same" says that the planner chose that
one. Memory is the most that the last worker has resident, less its code and what it holds for a
graph of 16 numbers. "!" marks a time more than 30% from the prediction, a forced plan that is more
than 10% faster, or memory more than 10% and half a MiB from the prediction."""


def data_bytes(session, rank):
    """A worker's resident memory, without mapped files, and with its share of what is shared."""
    for process in live_processes(session):
        folder = Path(f"/proc/{process}")
        try:
            if f"OMPI_COMM_WORLD_RANK={rank}\0" in (folder / "environ").read_text():
                sizes = re.findall(
                    r"Pss_(?:Anon|Shmem): *(\d+)", (folder / "smaps_rollup").read_text()
                )
                return 1024 * sum(map(int, sizes))
        except OSError:
            pass
    return 0


@dataclass
class Bench:
    cluster: Cluster
    environment: dict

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
        said = self.shoal("run", *arguments, "--steps", steps, "--time", "--split", split).stderr
        return float(re.search(r"later steps ([0-9.]+) ms", said)[1]) / 1000

    def peak_bytes(self, arguments, seconds):
        """In a run of its own, with kernels that are cached already, since looking takes time."""
        steps = 3 + int(0.15 / seconds)
        line = self.cluster.command(BINARY, ["run", *arguments, "--threads", 1, "--steps", steps])
        peak = 0
        with subprocess.Popen(line, env=self.environment, start_new_session=True) as job:
            while job.poll() is None:
                peak = max(peak, data_bytes(job.pid, self.cluster.workers - 1))
                time.sleep(0.02)
        return peak


def exported(case):
    if not (case.folder / "export.json").exists():
        case.folder.mkdir(parents=True, exist_ok=True)
        run_peer_job("export", case)
    arguments, _, steps = json.loads((case.folder / "export.json").read_text())
    return arguments, steps


def cell(value, is_wrong=False):
    return f"{value:.3g}{' !' * is_wrong}"


def measure_row(bench, case, idle_bytes, runs):
    arguments, steps = exported(case)
    plans = {split: bench.plan(arguments, split) for split in ("auto", "data", "never")}
    chosen = plans["auto"]
    distinct = [s for s in plans if s == "auto" or plans[s]["tensors"] != chosen["tensors"]]
    # Many more steps for one that is short, and fewer for one that is long.
    steps = max(4, min(20 * steps, int(0.1 / chosen["predicted_step_seconds"])))
    times = [
        {split: bench.seconds(arguments, steps, split) for split in distinct} for _ in range(runs)
    ]
    fastest = {split: min(run[split] for run in times) for split in distinct}
    seconds = fastest["auto"]
    held = bench.peak_bytes(arguments, seconds) - idle_bytes
    predicted_seconds, predicted_bytes = (
        chosen[key] for key in ("predicted_step_seconds", "peak_bytes_per_worker")
    )
    forced = [
        cell(1000 * fastest[s], fastest[s] < seconds * (1 - NOISE)) if s in fastest else "same"
        for s in ("data", "never")
    ]
    return [
        cell(1000 * predicted_seconds),
        cell(1000 * seconds, abs(predicted_seconds - seconds) > TIME_ERROR * seconds),
        *forced,
        cell(predicted_bytes / MIB),
        cell(held / MIB, abs(predicted_bytes - held) > max(MEMORY_ERROR * held, MIB / 2)),
    ]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tests/bench/run plans", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", type=parse_case, metavar="NAME[:SIZE]", help="as topk:8x999x5 (all)")
    add("--workers", type=int, default=2, help="of one thread each (%(default)s)")
    add("--over", choices=["memory", "tcp"], help="only one of the two")
    add("--runs", type=int, default=3, help="of which the fastest counts (%(default)s)")
    add("--keep", type=Path, metavar="DIR", help="leave the graphs here, and use them again")
    arguments = parser.parse_args()
    if arguments.workers < 2 or arguments.runs < 1:
        parser.error("--workers must be at least 2, and --runs at least 1")
    everything = [(each, None) for each in (WORKLOADS["dense"], WORKLOADS["convolutional"], *TEN)]
    arguments.cases = [
        (workload, size)
        for workload, chosen in arguments.cases or everything
        for size in (
            [chosen] if chosen else filter(None, map(workload.sizes.get, ("one", "middle")))
        )
    ]
    return arguments


def compare_plans(arguments, folder, cache):
    def case_of(workload, size):
        return Case(workload, size, folder / f"{workload.name}-{'x'.join(map(str, size))}")

    idle, _ = exported(case_of(WORKLOADS["start"], (16,)))
    wrong = False
    for over in [arguments.over] if arguments.over else ["memory", "tcp"]:
        cluster = Cluster(arguments.workers, mpirun=True, tcp=over == "tcp")
        bench = Bench(cluster, os.environ | {"XDG_CACHE_HOME": cache})
        print(f"\nOver {over}: {bench.shoal('rates').stdout}")
        idle_bytes = bench.peak_bytes(idle, bench.seconds(idle, 100, "auto"))
        print_line("workload", HEADINGS)
        print_line("-" * 34, ["-" * 12 + ":"] * len(HEADINGS))
        for case in (case_of(*pair) for pair in arguments.cases):
            row = measure_row(bench, case, idle_bytes, arguments.runs)
            print_line(str(case), row)
            wrong |= any("!" in text for text in row)
    print(LEGEND)
    return wrong


def main():
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="shoal-bench-") as scratch:
        return compare_plans(arguments, (arguments.keep or Path(scratch)).resolve(), scratch)


if __name__ == "__main__":
    sys.exit(main())
