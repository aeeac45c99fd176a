"""Times Shoal and its peers on the same work and cores, in turns, and checks that their answers
agree. Prints Markdown: a row for each case as it ends, and then a verdict on each speed target."""

import argparse
import dataclasses
import inspect
import json
import os
import re
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench import report, residents
from bench.costs import COSTS
from bench.engines import Case, EngineError, Library, Shoal, beside_shoal
from bench.residents import PAIRS, PEERS
from bench.rows import Row, disagreement, measure_row, peak, prepare
from bench.workloads import PRODUCTS, TEN, WORKLOADS

__all__ = ["disagreement", "format_cell", "parse_case", "print_line"]  # for the other benchmarks

INTERFACES = {"session": residents.session, "libshoal": lambda s: Library(s.workers, s.threads)}
SCRATCH_BYTES = 8 << 30

# What a run leaves out unless it has --everything: the engines, the reason, and the rows.
SPARED = [
    (
        "inductor",
        "it calls the one routine that eager PyTorch calls",
        "topk topk-unique kth cholesky product",
    ),
    (
        "inductor",
        "its code is slower there than eager PyTorch",
        "cg kmeans neighbours erfc erfinv",
    ),
    (
        "xla",
        "it takes long, and JAX has the same compiler",
        "transformer:large kmeans:large neighbours:large resnet50 mobilenet bert convolutional "
        "cholesky product",
    ),
    (
        "session libshoal",
        "they run the same graph as `shoal run`, and a call's cost is lost in so long a step",
        "transformer:large resnet50:middle bert:middle",
    ),
    (
        " ".join(PAIRS),
        "their targets are for the middle size",
        "mlp:large",
    ),
]


def usual_sizes(workload):
    if workload in TEN or workload is PRODUCTS[0]:
        return ["small", "middle", "large"]
    return ["one", "middle"]


def format_cell(seconds, speedup):
    if seconds is None:
        return "FAILED"
    return report.milliseconds(seconds) + (f" ({speedup:.2f})" if speedup else "")


def print_line(label, cells):
    print("|", " | ".join([label.ljust(34), *(cell.rjust(13) for cell in cells)]), "|", flush=True)


def parse_case(text):
    """NAME or NAME:SIZE, as a workload and its numbers. A missing size is None."""
    name, _, size = text.partition(":")
    if name not in WORKLOADS:
        raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(WORKLOADS)}")
    workload = WORKLOADS[name]
    if not size or size in workload.sizes:
        return workload, workload.sizes.get(size)
    numbers = size.split("x")
    if len(numbers) != len(inspect.signature(workload).parameters) or not all(
        map(str.isdecimal, numbers)
    ):
        raise argparse.ArgumentTypeError(f"'{size}' is not a size of {describe(workload)}")
    return workload, tuple(map(int, numbers))


def parse_names(known):
    def parse(text):
        names = [] if text == "none" else text.split(",")
        if unknown := set(names) - set(known):
            raise argparse.ArgumentTypeError(f"{', '.join(sorted(unknown))}: not in {list(known)}")
        return list(dict.fromkeys(names))

    return parse


def parse_shoals(text):
    if not re.fullmatch(r"none|\d+x\d+(,\d+x\d+)*", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not like 1x2,2x1")
    return [
        Shoal(int(workers), int(threads)) for workers, threads in re.findall(r"(\d+)x(\d+)", text)
    ]


def describe(workload):
    numbers = " x ".join(inspect.signature(workload).parameters)
    sizes = ", ".join(f"{name} {'x'.join(map(str, size))}" for name, size in workload.sizes.items())
    return f"{workload.name} ({numbers}): {sizes}"


def parse_choice(text):
    return text if text in COSTS else parse_case(text)


def parse_arguments():
    workloads = "\n".join(f"  {describe(w)}" for w in WORKLOADS.values() if w.name not in COSTS)
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description=__doc__,
        epilog=f"workloads:\n{workloads}\nother tables:\n  {', '.join(COSTS)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    peers = (*PEERS, *PAIRS)
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "shoal-bench"
    add = parser.add_argument
    add("chosen", nargs="*", type=parse_choice, metavar="NAME[:SIZE]", help="as topk:8x999x5 (all)")
    add("--sizes", help="for a NAME with no SIZE, as small,large (those of a whole run)")
    add("--peers", type=parse_names(peers), default=",".join(peers), help="or none (%(default)s)")
    add("--shoal", type=parse_shoals, help="WORKERSxTHREADS,... or none (1xCORES,CORESx1)")
    add("--also", type=parse_names(INTERFACES), help="or none (session,libshoal on the CPU)")
    add("--everything", action="store_true", help="also what is left out to save time")
    add("--cores", type=int, default=2, help="that every engine runs on (%(default)s)")
    add("--runs", type=int, default=3, help="the most turns for an engine in a row (%(default)s)")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="of every engine (%(default)s)")
    add("--json", type=Path, metavar="FILE", help="for every engine's times")
    add("--cache", type=Path, default=cache, metavar="DIR", help="of the peers' compilers")
    add("--graphs", type=Path, metavar="DIR", help="exported graphs, to do without TensorFlow")
    add("--keep", type=Path, metavar="DIR", help="leave Shoal's graphs and feeds here")
    arguments = parser.parse_args()

    cores, on_cpu = arguments.cores, arguments.device == "cpu"
    if not 1 <= cores <= len(os.sched_getaffinity(0)) or arguments.runs < 1:
        parser.error("--cores must be from 1 to the cores at hand, and --runs at least 1")
    if on_cpu and not Path(beside_shoal("bench_floor")).exists():
        parser.error("build the target `benchmark` beside SHOAL")
    if arguments.shoal is None:
        arguments.shoal = list(dict.fromkeys([Shoal(1, cores), Shoal(cores, 1)]))
    if arguments.also is None:
        arguments.also = list(INTERFACES) if on_cpu and arguments.shoal else []
    if cores == 1 or not on_cpu:
        arguments.peers = [name for name in arguments.peers if name not in PAIRS]
    chosen = arguments.chosen or [*((w, None) for w in WORKLOADS.values()), *COSTS]
    arguments.costs = [each for each in chosen if each in COSTS and on_cpu]
    names = arguments.sizes and arguments.sizes.split(",")
    arguments.cases = [
        (workload, size)
        for workload, given in (each for each in chosen if each not in COSTS)
        for size in ([given] if given else map(workload.sizes.get, names or usual_sizes(workload)))
        if size and workload.name not in COSTS
    ]
    if not (arguments.cases or arguments.costs) or not (arguments.peers or arguments.shoal):
        parser.error("that leaves nothing to run")
    return arguments


class Run:
    def __init__(self, arguments, scratch):
        self.arguments, self.scratch = arguments, scratch
        self.rows, self.costs = [], {}
        shoals = arguments.shoal
        self.engines = [residents.peer(name, arguments.device) for name in arguments.peers]
        self.engines += shoals + [INTERFACES[each](s) for each in arguments.also for s in shoals]
        self.exporter = residents.peer("tensorflow")
        self.table = report.Table([shoal.shape for shoal in shoals], arguments.also)

    @contextmanager
    def prepared(self, workload, size):
        """Gives the case and its workload."""
        arguments = self.arguments
        case = Case(workload, size, self.scratch, arguments.device, arguments.graphs)
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            case.folder = (arguments.keep or Path(folder)).resolve() / case.folder_name
            yield case, prepare(case, self.exporter if arguments.shoal else None)

    def left_out(self, workload, size_name):
        reasons, names = dict(workload.lacking), {workload.name, f"{workload.name}:{size_name}"}
        for engines, reason, rows in [] if self.arguments.everything else SPARED:
            if names & set(rows.split()):
                reasons |= dict.fromkeys(engines.split(), reason)
        families = {engine.name: engine.name.split()[0] for engine in self.engines}
        return {name: reasons[family] for name, family in families.items() if family in reasons}

    def add_row(self, workload, size):
        size_name = next((name for name, each in workload.sizes.items() if each == size), "")
        with self.prepared(workload, size) as (case, made):
            row = Row(workload.name, size_name, str(case))
            row.left_out = self.left_out(workload, size_name)
            measure_row(row, case, made, self.engines, self.arguments.runs)
        self.rows.append(row)
        self.table.print_row(row)
        self.save()

    def add_cost(self, name):
        cost, figures = COSTS[name], self.costs.setdefault(name, {})
        engines = [(p, p, cost.of_peer) for p in cost.peers if p in self.arguments.peers]
        engines += [(shoal.name, shoal, cost.of_shoal) for shoal in self.arguments.shoal]
        with self.prepared(WORKLOADS["start"], (16,)) as (idle, _):
            for workload in map(WORKLOADS.get, cost.workloads):
                with self.prepared(workload, workload.sizes["middle"]) as (case, _):
                    figures[str(case)] = by_engine = dict.fromkeys(each[0] for each in engines)
                    for label, engine, measure in engines:
                        try:
                            by_engine[label] = measure(engine, case, idle)
                        except (EngineError, OSError) as error:
                            print(f"{name} of {case}: {label}: {error}", file=sys.stderr)
        report.print_cost(cost, figures)
        self.save()

    def save(self):
        if self.arguments.json:
            saved = {"rows": list(map(dataclasses.asdict, self.rows)), **self.costs}
            self.arguments.json.write_text(json.dumps(saved, indent=1) + "\n")

    def measure(self):
        """Returns whether anything failed."""
        arguments = self.arguments
        if arguments.cases:
            report.print_legend(peak() if arguments.device == "cpu" else None)
            self.table.print_heading()
        try:
            for workload, size in arguments.cases:
                self.add_row(workload, size)
            report.print_omissions(self.rows)
            self.table.print_pairs(self.rows)
            for name in arguments.costs:
                self.add_cost(name)
        finally:  # a run that is interrupted has a verdict on what it did
            report.print_verdict(self.rows, self.costs, self.table)
        figures = [each for by_case in self.costs.values() for each in by_case.values()]
        return any(row.failures for row in self.rows) or any(None in f.values() for f in figures)


def main():
    arguments = parse_arguments()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # and so tidies up
    # In memory, no file is written back to a disk while an engine is timed.
    in_memory = "/dev/shm" if shutil.disk_usage("/dev/shm").free > SCRATCH_BYTES else None
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory("", "shoal-bench-", in_memory))
        # Shoal's cache is new, so that it measures the machine's rates as they are now.
        os.environ["XDG_CACHE_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.update(residents.compilers_caches(arguments.cache.resolve()))
        run = Run(arguments, Path(scratch))
        for engine in [*run.engines, run.exporter]:
            stack.callback(engine.end)
        return run.measure()


if __name__ == "__main__":
    sys.exit(main())
