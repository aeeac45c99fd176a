"""Measures one row: every engine on one case, in turns, with the answers compared."""

import os
import pickle
import re
import subprocess
import sys
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from bench.engines import EngineError, adopt_graph, beside_shoal
from bench.workloads import SIX
from bench.workloads.training import Training

# Rounding may swap indices whose values all but tie. The values themselves are always compared.
SWAPPED_INDICES = 0.01

TURN_SECONDS = 0.12  # of steps
MOST_STEPS = 1000  # in a turn
ROW_SECONDS = 4  # that a row's later turns may take together
FREE_MEMORY = 0.4  # with a smaller share left, engines do not stay open for later turns
OUTRUN = 1.5  # a peer that takes this many times as long as the best gets no further turn


@dataclass
class Row:
    workload: str
    size: str  # its name, or "" for any other
    label: str
    kinds: dict = field(default_factory=dict)  # each of these is by engine
    turns: dict = field(default_factory=dict)  # each one's median seconds
    failures: dict = field(default_factory=dict)
    left_out: dict = field(default_factory=dict)  # with the reason
    spent: dict = field(default_factory=dict)  # seconds of the benchmark's time
    arithmetic_floor: float = 0
    memory_floor: float = 0

    @property
    def floor(self):
        return max(self.arithmetic_floor, self.memory_floor)

    def seconds(self, engine):
        return min(self.turns[engine]) if engine in self.turns else None

    def best(self, kind):
        """The name of the fastest engine of a kind, or None."""
        names = [name for name in self.turns if self.kinds[name] == kind]
        return min(names, key=self.seconds, default=None)

    def speedup(self, engine, kind="peer"):
        own, best = self.seconds(engine), self.seconds(self.best(kind))
        return own and best and best / own

    def share(self, engine):
        """The floor's share of the engine's time, which is its share of the peak or bandwidth."""
        return self.floor / self.seconds(engine) if engine in self.turns and self.floor else None


def disagreement(results, reference, tolerance):
    """Why two engines' results differ, or None."""
    for name, expected in reference.items():
        actual = results[name]
        if actual.shape != expected.shape:
            return f"{name} has shape {actual.shape}, not {expected.shape}"
        if expected.dtype.kind in "fc":
            error, limit = np.abs(actual - expected).max() / np.abs(expected).max(), tolerance
        else:
            error, limit = np.mean(actual != expected), SWAPPED_INDICES
        if not error <= limit:
            return f"{name} is off by {error:.2g}, and the limit is {limit:g}"
    return None


def hardware(*byte_counts):
    """See floor.c."""
    return float(subprocess.check_output([beside_shoal("bench_floor"), *map(str, byte_counts)]))


@cache
def peak():
    """Operations a second."""
    return max(hardware() for _ in range(3))


def memory_is_short():
    sizes = dict(re.findall(r"(\w+):\s*(\d+)", Path("/proc/meminfo").read_text()))
    return int(sizes["MemAvailable"]) < int(sizes["MemTotal"]) * FREE_MEMORY


def prepare(case, exporter):
    """Makes the workload once, and leaves it and its graph in the folder for every engine."""
    workload = case.workload(*case.size)
    case.folder.mkdir(parents=True, exist_ok=True)
    with (case.folder / "workload.pickle").open("wb") as file:
        pickle.dump(workload, file, pickle.HIGHEST_PROTOCOL)
    if case.graphs:
        adopt_graph(case, workload.feeds)
    elif exporter:
        try:
            exporter.ask("export", str(case.folder))
            exporter.close()
        except EngineError as error:  # Shoal's engines will fail in this row
            print(f"{case}: export: {error}", file=sys.stderr)
    return workload


def applies(engine, workload):
    if engine.name == "onnxruntime":
        return hasattr(workload, "onnx")
    if engine.kind != "pair":
        return True
    cores = len(os.sched_getaffinity(0))
    divided = [feed for name, feed in workload.feeds.items() if name not in workload.replicated]
    if type(workload) not in SIX or any(len(feed) % cores for feed in divided):
        return False
    return engine.name == "jax-gloo" or isinstance(workload, Training)


class Turns:
    def __init__(self, row, case):
        self.row, self.case = row, case
        self.reference = None  # the first engine to answer, and its results

    def is_outrun(self, engine, seconds):
        best = self.row.seconds(self.row.best(engine.kind))
        return engine.kind != "shoal" and best is not None and seconds > OUTRUN * best

    def steps_for(self, engine, seconds, done=0):
        steps = min(MOST_STEPS, int(TURN_SECONDS / max(seconds, 1e-6)))
        return max(steps, (1 if self.is_outrun(engine, seconds) else 2) - done)

    def first(self, engine):
        guess = min(map(self.row.seconds, self.row.turns), default=TURN_SECONDS / 10)
        results, seconds = engine.first_turn(
            self.case, lambda *given, **more: self.steps_for(engine, *given, **more), guess
        )
        self.reference = self.reference or (engine.name, results)
        if why := disagreement(results, self.reference[1], self.case.workload.tolerance):
            raise EngineError(f"differs from {self.reference[0]}: {why}")
        return seconds

    def later(self, engine):
        return engine.turn(self.case, self.steps_for(engine, self.row.seconds(engine.name)))

    def take(self, engine, action):
        """Records the seconds that the action gives, or its failure."""
        start, name = time.perf_counter(), engine.name
        try:
            if (seconds := action(engine)) is not None:
                self.row.turns.setdefault(name, []).append(seconds)
        except (EngineError, OSError) as error:
            print(f"{self.case}: {name}: {error}", file=sys.stderr)
            self.row.failures[name] = str(error)
            self.row.turns.pop(name, None)
        self.row.spent[name] = self.row.spent.get(name, 0) + time.perf_counter() - start

    def close(self, engine):
        self.take(engine, lambda engine: engine.close())

    def keep_contenders(self, engines):
        """Closes the others, which frees their memory."""
        times = {engine: self.row.seconds(engine.name) for engine in engines}
        kept = [e for e, seconds in times.items() if seconds and not self.is_outrun(e, seconds)]
        for engine in times.keys() - kept:
            self.close(engine)
        return kept

    def cost(self, engine):
        """About how long a later turn takes. A command starts afresh, as it did the first time."""
        seconds = self.row.seconds(engine.name)
        if hasattr(engine, "command"):
            return self.row.spent[engine.name]
        return seconds * self.steps_for(engine, seconds)


def measure_row(row, case, workload, engines, most_turns):
    """Engines take turns, so that a slow spell of the machine falls on all of them."""
    turns, contenders = Turns(row, case), []
    for engine in engines:
        if applies(engine, workload) and engine.name not in row.left_out:
            row.kinds[engine.name] = engine.kind
            turns.take(engine, turns.first)
            contenders = turns.keep_contenders([*contenders, engine])
            if memory_is_short():  # then nobody gets a later turn
                most_turns = 1
            while most_turns == 1 and contenders:
                turns.close(contenders.pop())
    affordable = int(ROW_SECONDS / (sum(map(turns.cost, contenders)) or 1))
    for engine in contenders * min(most_turns - 1, affordable):
        if engine.name not in row.failures:
            turns.take(engine, turns.later)
    for engine in contenders:
        turns.close(engine)
    if turns.reference and case.device == "cpu":
        counts, repeats = workload.traffic(sum(r.nbytes for r in turns.reference[1].values()))
        row.memory_floor = repeats * hardware(*counts)
        row.arithmetic_floor = workload.operations / peak()
