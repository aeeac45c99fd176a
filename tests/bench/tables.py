"""Times Shoal's CSV input beside TensorFlow's CsvDataset and pyarrow's reader, on the same cores.

Each reads every cell of a file in the page cache, and sums each column, or its strings' lengths.
The sums must agree. No engine's start is counted: Shoal's time is that of the whole command, less
that of the same command on a file of ten rows. Prints a Markdown table."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import tensorflow as tf

BATCH = 16384
WORDS = np.array(["Oslo", "Lima", "Accra", "Hanoi", "Paris, Texas", "Wellington", "São Paulo"])
PHRASES = np.array([*WORDS, "the parcel came late,", "but it was", "a bargain", "all the same."])
TABLES = {  # how many columns of each dtype, how many rows, and how they differ from the usual
    "floats": ({"float32": 16}, 600_000, None),
    "integers": ({"int32": 16}, 1_000_000, None),
    "mixed": ({"float32": 6, "int32": 4, "string": 2}, 800_000, None),
    "doubles": ({"float64": 8, "int64": 2}, 300_000, None),
    "wide": ({"int32": 785}, 25_000, "pixels"),
    "narrow": ({"float32": 1}, 4_000_000, None),
    "quoted": ({"int32": 1, "string": 3}, 600_000, "sentences"),
    "escaped": ({"int32": 1, "string": 3}, 600_000, "quotations"),
    "crlf": ({"float32": 3, "int32": 2, "string": 1}, 800_000, "crlf"),
}
tf1 = tf.compat.v1


def column_dtypes(counts):
    return {f"{dtype}_{i}": dtype for dtype, count in counts.items() for i in range(count)}


def draw_sentences(random, rows, bargain):
    """Most have a comma, and one in three has the bargain."""
    sentences = [" ".join(random.choice(PHRASES, random.integers(1, 9))) for _ in range(1000)]
    return pa.array([each.replace("bargain", bargain) for each in sentences]).take(
        random.integers(0, 1000, rows)
    )


def write_table(path, counts, rows, style):
    random = np.random.default_rng(0)
    draw = {
        "float32": lambda: random.normal(1, 100, rows).astype(np.float32),
        "float64": lambda: random.normal(1, 100, rows),
        "int32": lambda: random.integers(-1000, 100000, rows),
        "int64": lambda: random.integers(0, 10**12, rows),
        "string": lambda: pa.array(WORDS).take(random.integers(0, len(WORDS), rows)),
    }
    if style == "pixels":
        draw["int32"] = lambda: random.integers(-400, 256, rows).clip(0)
    if style in ("sentences", "quotations"):
        bargain = '"bargain"' if style == "quotations" else "bargain"
        draw["string"] = lambda: draw_sentences(random, rows, bargain)
    table = pa.table({name: draw[dtype]() for name, dtype in column_dtypes(counts).items()})
    pyarrow.csv.write_csv(table, path)
    if style == "crlf":
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))


def sum_columns(cells):
    numbers = tf.strings.length(cells) if cells.dtype == tf.string else cells
    return tf.reduce_sum(tf.cast(numbers, tf.float64), 0)


def with_tensorflow(path, counts):
    dtypes = [tf.as_dtype(dtype) for dtype in column_dtypes(counts).values()]
    batches = tf.data.experimental.CsvDataset(str(path), dtypes, header=True).batch(BATCH)
    sums = batches.map(lambda *columns: tf.stack([sum_columns(cells) for cells in columns]))
    return sum(part.numpy() for part in sums.prefetch(2))


def with_pyarrow(path, counts):
    options = pyarrow.csv.ConvertOptions(column_types=column_dtypes(counts))
    columns = pyarrow.csv.read_csv(path, convert_options=options).columns
    numbers = [pa.compute.binary_length(c) if c.type == pa.string() else c for c in columns]
    return np.array([pa.compute.sum(column).as_py() for column in numbers])


def write_graph(folder, counts):
    with tf.Graph().as_default() as graph:
        feeds = [tf1.placeholder(dtype, [None, count], dtype) for dtype, count in counts.items()]
        sums = tf.Variable(tf.zeros(sum(counts.values()), tf.float64))
        tf.identity(sums.assign_add(tf.concat([sum_columns(feed) for feed in feeds], 0)), "sums")
        tf1.variables_initializer([sums], "init")
    tf.io.write_graph(graph, str(folder), "sums.pb", as_text=False)


def with_shoal(path, counts):
    line = [os.environ["SHOAL"], "run", "sums.pb", "--init=init", "--fetch=sums=sums.npy"]
    line += [f"--feed={dtype}={path}:{dtype}_0..{dtype}_{n - 1}" for dtype, n in counts.items()]
    subprocess.run([*line, f"--batch={BATCH}"], cwd=path.parent, check=True)
    return np.load(path.parent / "sums.npy")


def best_of(repeats, counts, *readings):
    """The least seconds and the sums of each (reader, path). They take turns."""
    best = [(float("inf"), None)] * len(readings)
    for _ in range(repeats):
        for i, (read, path) in enumerate(readings):
            start = time.perf_counter()
            sums = read(path, counts)
            best[i] = min(best[i][0], time.perf_counter() - start), sums
    return best


def compare(name, folder, repeats):
    """Prints the table's line, and returns whether the answers agree."""
    counts, rows, style = TABLES[name]
    path, tiny = folder / "table.csv", folder / "tiny.csv"
    write_table(path, counts, rows, style)
    write_table(tiny, counts, 10, style)
    write_graph(folder, counts)
    (start, _), (whole, ours), arrow = best_of(
        repeats, counts, (with_shoal, tiny), (with_shoal, path), (with_pyarrow, path)
    )
    peers = [*best_of(1, counts, (with_tensorflow, path)), arrow]
    agree = all(np.allclose(ours, sums, rtol=1e-9, atol=0) for _, sums in peers)
    cells = [name, f"{path.stat().st_size / 1e6:.0f}", f"{whole - start:.3f}", f"{start:.3f}"]
    cells += [f"{seconds:.3f} ({seconds / (whole - start):.2f}x)" for seconds, _ in peers]
    print("|", " | ".join([*cells, "same" if agree else "DIFFERENT"]), "|", flush=True)
    return agree


def main():
    parser = argparse.ArgumentParser("tests/bench/run csv", description=__doc__)
    parser.add_argument("--table", action="append", choices=TABLES, help="the default is all")
    parser.add_argument("--repeats", type=int, default=5, help="of which the fastest counts")
    options = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    pa.set_cpu_count(cores)
    print(f"Seconds on {cores} cores, and in brackets as a multiple of Shoal's.\n")
    print("| Table | MB | Shoal | Its start | CsvDataset | pyarrow | Answers |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        agreed = [compare(name, Path(folder), options.repeats) for name in options.table or TABLES]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
