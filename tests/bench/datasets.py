"""Elements for each second of CPU time, through pipelines on a server and in TensorFlow itself.

python -m pytest -s tests/bench/datasets.py -k n1
"""

import os
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

from serve.conftest import clients, eager_server  # noqa: F401
from serve.test_datasets import FEATURES, Dataset, example

COUNT, BATCH = 1 << 17, 1024
SECONDS = 1.5  # after which a slow pipeline is left
COLUMNS = [0.0] * 8

PIPELINES = {
    "range, map": lambda: Dataset.range(COUNT).map(lambda n: n * n + 1),
    "slices, shuffle, map": lambda: (
        Dataset.from_tensor_slices(tf.ones([COUNT, 16])).shuffle(10000).map(tf.nn.softmax)
    ),
    "CsvDataset": lambda: tf.data.experimental.CsvDataset("rows.csv", COLUMNS),
    "lines, map(decode_csv)": lambda: tf.data.TextLineDataset("rows.csv").map(
        lambda line: tf.stack(tf.io.decode_csv(line, COLUMNS))
    ),
    "lines, map(split)": lambda: tf.data.TextLineDataset("rows.csv").map(
        lambda line: tf.strings.split(line, ",")
    ),
    "records, map(parse_single_example)": lambda: tf.data.TFRecordDataset("rows.rec").map(
        lambda record: tf.io.parse_single_example(record, FEATURES)
    ),
    "records, batch, map(parse_example)": lambda: (
        tf.data.TFRecordDataset("rows.rec")
        .batch(BATCH)
        .map(lambda records: tf.io.parse_example(records, FEATURES))
        .unbatch()
    ),
    "range, map(random)": lambda: Dataset.range(COUNT).map(lambda _: tf.random.uniform([4])),
}


def cpu_seconds(pids):
    """Of this process, and of those."""
    stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    ticks = sum(int(stat[11]) + int(stat[12]) for stat in stats)
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def rate(make, pids=()):
    iterator = iter(make().batch(BATCH))
    next(iterator)
    start = cpu_seconds(pids)
    deadline, batches = time.monotonic() + SECONDS, 0
    while batches < COUNT // BATCH - 1 and time.monotonic() < deadline:
        next(iterator)
        batches += 1
    return batches * BATCH / (cpu_seconds(pids) - start)


def measure(remote, pids):
    os.chdir(remote.folder)
    np.savetxt("rows.csv", np.random.default_rng(0).normal(size=(COUNT, 8)), "%.6f", ",")
    records = [example(n) for n in range(BATCH)]
    with tf.io.TFRecordWriter("rows.rec") as writer:
        for n in range(COUNT):
            writer.write(records[n % BATCH])
    theirs = {name: rate(make) for name, make in PIPELINES.items()}
    with remote.connect()():
        for name, make in PIPELINES.items():
            print(f"| {name} | {rate(make, pids):,.0f} | {theirs[name]:,.0f} |")


def test_rates(clients, eager_server):  # noqa: F811
    clients.run(eager_server, measure, pids=eager_server.ranks())
