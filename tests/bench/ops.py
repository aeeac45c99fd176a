"""Times each family of ops, small and large, in TensorFlow and in Shoal on the same cores, and
checks that the answers agree. Prints a Markdown table of milliseconds per step."""

import argparse
import contextlib
import json
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

from bench.compare import disagreement, format_cell, print_line
from bench.engines import Case, EngineError, Shoal, export_graph, timed
from bench.op_cases import CASES

SIZES = {"small": 8, "large": 64}
STEPS = 16
STRING_STEPS = 100  # so that the median is of a full program cache
MEMORY = "/dev/shm"  # on a disk, Shoal waits until a checkpoint is safe, and TensorFlow does not
TOLERANCE = 1e-3
tf1 = tf.compat.v1


def with_tensorflow(function, arrays, cores):
    """Seconds for a step that neither feeds nor fetches, and the last result."""
    config = tf1.ConfigProto(intra_op_parallelism_threads=cores, inter_op_parallelism_threads=cores)
    # Otherwise a result that nothing reads is not computed.
    config.graph_options.rewrite_options.dependency_optimization = 2
    config.graph_options.rewrite_options.disable_model_pruning = True
    with tf.Graph().as_default(), tf1.Session(config=config) as session:
        feeds = {tf1.placeholder(array.dtype, array.shape): array for array in arrays}
        result = function(*(tf.convert_to_tensor(tf.Variable(feed)) for feed in feeds))
        session.run(tf1.global_variables_initializer(), feeds)
        session.run(tf1.tables_initializer())
        step = session.make_callable(result.op)
        seconds = []
        for _ in range(STEPS - 1):
            start = time.perf_counter()
            step()
            seconds.append(time.perf_counter() - start)
        return statistics.median(seconds[1:]), session.run(result)


def with_new_strings(cores, folder):
    """Seconds for a step that must run its string ops again, and so import its graph again."""
    (graph, _, feed, _, fetch, *_), _, _ = json.loads((folder / "export.json").read_text())
    program = Path(os.environ["SHOAL"]).with_name("new_strings")
    line = [program, graph, *feed.split("=", 1), fetch.partition("=")[0], cores, STRING_STEPS]
    stderr, _ = timed(list(map(str, line)), {})
    return float(re.search(r"later steps ([0-9.]+) ms", stderr)[1]) / 1000


def with_shoal(function, arrays, cores, folder):
    feeds = {f"x{i}": array for i, array in enumerate(arrays)}
    export_graph(lambda: lambda **x: {"y": function(*x.values())}, feeds, STEPS, folder)
    measurement = Shoal(1, cores).measure(Case(None, (), folder))
    # A step that takes an iterator's next element has new strings as it is.
    is_cached = (
        arrays[0].dtype.kind == "S" and b"Iterator" not in (folder / "graph.pb").read_bytes()
    )
    seconds = with_new_strings(cores, folder) if is_cached else measurement.seconds
    return seconds, measurement.results["y"]


def measure(name, size, cores, folder):
    """Both engines' seconds. Shoal's is None if it failed or differed."""
    function, make_arrays = CASES[name]
    arrays = make_arrays(SIZES[size])
    peer, expected = with_tensorflow(function, arrays, cores)
    try:
        own, actual = with_shoal(function, arrays, cores, folder)
        if why := disagreement({"y": actual}, {"y": np.asarray(expected)}, TOLERANCE):
            raise EngineError(why)
    except EngineError as error:
        print(f"{name} {size}: {error}", file=sys.stderr)
        return peer, None
    return peer, own


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/run ops", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the graphs and feeds here")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    columns = [f"{engine} {size}" for size in arguments.sizes for engine in ("tf", "shoal")]
    print_line("op", columns)
    print_line("-" * 34, ["-" * 12 + ":"] * len(columns))
    ratios = {size: [] for size in arguments.sizes}
    for name in arguments.names or CASES:
        cells = []
        for size in arguments.sizes:
            with tempfile.TemporaryDirectory(prefix="shoal-bench-", dir=MEMORY) as temporary:
                folder = arguments.keep / f"{name}-{size}" if arguments.keep else Path(temporary)
                folder.mkdir(parents=True, exist_ok=True)
                with contextlib.chdir(folder):  # for checkpoints
                    peer, own = measure(name, size, arguments.cores, Path.cwd())
            ratios[size].append(own and peer / own)
            cells += [format_cell(peer, None), format_cell(own, ratios[size][-1])]
        print_line(name, cells)
    for label, summarise in (("geometric mean", statistics.geometric_mean), ("least", min)):
        figures = [f"({summarise(each):.2f})" if all(each) else "" for each in ratios.values()]
        print_line(label, [cell for figure in figures for cell in ("", figure)])
    return any(None in each for each in ratios.values())


if __name__ == "__main__":
    sys.exit(main())
