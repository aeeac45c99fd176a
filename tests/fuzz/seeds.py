"""Writes valid inputs for each target to start from: seeds.py FOLDER SHOAL."""

import gzip
import io
import itertools
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import tensor_bundle_pb2

from fuzz import protocols
from ops.harness import Batch
from ops.variations.specimens import sightings
from serve.test_datasets import FEATURES, LISTS, example
from serve.wire import field

FOLDER, SHOAL = Path(sys.argv[1]), sys.argv[2]
NUMBERS = itertools.count()
LARGEST_GRAPH = 6000  # bytes
ARRAYS = [
    np.arange(6.0).reshape(2, 3).T,
    np.array([True, False]),
    np.array([1 + 2j], "c8"),
    np.array([3, 4], ">i2"),
    np.array([1.5], "f2"),
    np.array([b"a", b"bc"]),
    np.array([["a", "bç"]]),
]
TEXTS = {
    "csv": [
        '\x0c\nTitle\na;b\n1,5;"2"\n',
        "\x04a..b,#1\r\na,b\r\n1,\r\n",
        '\x40b\na\tb\nx\t"y""\n"',
        '\x0d"a, b",c\n\ufeffsep=|\r"a, b"|c\r1 234,5|1e-3\r||\rNA|true\rTotal|3\r',
    ],
    "equation": [
        "\xff\x03\x03abc,adc->bd",
        "\xfe\x03\x00...ii->...i",
        "\x0b\x04\x02a...b,b...->a...",
    ],
    "job_state": ['model_checkpoint_path: "/a/b-1"\nall_model_checkpoint_paths: "b-1"\n'],
    "cache": ["network-bandwidth=1e8,network-latency=2e-6"],
    "options": [
        "run\nm.pb\n--feed\nx=a.csv:a..b\n--fetch=y=y.npy\n-n\n2\n--batch\n8\n--shuffle\n1",
        "run\nm\n--checkpoint\nc\n--validate\nx=a.npy\n--minimise\nl\n--timeout\n1.5\n--empty\nnan",
        "plan\nm.pb\n--shape\nx=2x3\n--memory-limit\n8G\n--rates\nnetwork-bandwidth=1e8",
        "serve\n--listen\n[::1]:0\n--split\nalways",
        "log\ngrpc://localhost:1\nfetch\n--json",
    ],
}


def add(target, data):
    path = FOLDER / target / f"seed-{next(NUMBERS)}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def scratch():
    return FOLDER / "scratch" / str(next(NUMBERS))


def add_arrays():
    for array in ARRAYS:
        for version in (1, 0), (3, 0):
            file = io.BytesIO()
            np.lib.format.write_array(file, array, version)
            add("npy", file.getvalue())
        tensor = tf.make_tensor_proto(array.astype(array.dtype.newbyteorder("=")))
        add("message", field(2, field(1, "x") + field(2, tensor)) + field(3, "y"))
        entry = tensor_bundle_pb2.BundleEntryProto(
            dtype=tensor.dtype, shape=tensor.tensor_shape, size=array.nbytes
        )
        add("checkpoint", field(1, array.tobytes()) + field(2, field(1, "v") + field(2, entry)))
    add("message", field(2, field(2, tf.make_tensor_proto(np.ones(20000, "f")))))


def graph_of(case):
    """Only floats are fed, since other values often decide shapes."""
    batch = Batch([case])
    graph = batch.graph.as_graph_def()
    for node in graph.node:
        value = batch.feeds.get(f"{node.name}:0")
        if value is not None and value.dtype.kind not in "fc":
            node.op = "Const"
            del node.attr["shape"]
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value))
    return graph, batch


def add_graphs():
    """The first and the last of tests/ops' cases for each op."""
    cases = {id(seen[i].case): seen[i].case for seen in sightings().values() for i in (0, -1)}
    for number, (graph, batch) in enumerate(map(graph_of, cases.values())):
        if graph.ByteSize() > LARGEST_GRAPH:
            continue
        path = add("graph", graph.SerializeToString())
        if number % 8 == 0 or graph.library.function:
            add("eager", protocols.eager_requests(graph, batch.feeds))
        if number % 32 == 0:
            add("session", protocols.session_requests(graph, batch.feeds, batch.fetches[0][0]))
            add("graph", str(graph).encode())
        if number % 8 == 0:
            line = [
                SHOAL,
                "plan",
                path,
                "--fetch",
                batch.fetches[0][0],
                "--dump",
                dumps := scratch(),
            ]
            for name, value in batch.feeds.items():
                if value.dtype.kind in "fc":
                    line += ["--shape", f"{name}={'x'.join(map(str, value.shape))}"]
            subprocess.run(
                [*line, "-n", "3", "--split", "always"], capture_output=True, check=False
            )
            for dump in sorted(dumps.glob("*.txt"))[-1:]:
                add("program", dump.read_bytes())


def add_records():
    with tf.io.TFRecordWriter(str(path := FOLDER / "scratch" / "records")) as writer:
        for n in range(3):
            writer.write(example(n))
    records, table = path.read_bytes(), b'a,b,c\r\n1,2.5,"x,""y"""\n,-1e3,\n3,4,"a\nb"'
    features = FEATURES | LISTS | {"tags": tf.io.RaggedFeature(tf.string)}
    padded = {"ids": tf.io.FixedLenSequenceFeature([], tf.int64, True, -1)}
    defaults, data = [[7], [0.5], ["none"]], tf.data

    def vocabulary():
        file = tf.lookup.TextFileInitializer("data", tf.string, 0, tf.int64, 1, delimiter=",")
        return tf.lookup.StaticHashTable(file, -1).lookup(tf.constant(["a"]))

    def slices():
        names, parts = ["v", "v"], ["4 2 0,1:-", "4 2 1,3:-"]
        saved = tf.raw_ops.SaveV2(
            prefix="c",
            tensor_names=names,
            shape_and_slices=parts,
            tensors=[tf.ones([1, 2]), tf.ones([3, 2])],
        )
        tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, saved)
        tf.raw_ops.RestoreV2(
            prefix="c", tensor_names=["v"], shape_and_slices=x(), dtypes=["float32"]
        )

    def x():
        return tf.placeholder(tf.string, [1], "x")

    for contents, read in [
        (records, lambda: data.TFRecordDataset("data")),
        (records, lambda: data.TFRecordDataset("data.gz", "GZIP")),
        (gzip.compress(records), lambda: data.TFRecordDataset("data", "GZIP")),
        (zlib.compress(records), lambda: data.TFRecordDataset("data", "ZLIB")),
        (table, lambda: data.TextLineDataset("data.gz", "GZIP").batch(2)),
        (table, lambda: data.experimental.CsvDataset("data", defaults, header=True)),
        (table, lambda: data.experimental.CsvDataset("data", [""], select_cols=[2])),
        (example(3), lambda: tf.io.parse_example(x(), features)),
        (example(2), lambda: tf.io.parse_example(x(), padded)),
        (b'1,2.5,"x,""y"""', lambda: tf.io.decode_csv(x(), defaults)),
        (b"-1.5e3", lambda: tf.strings.to_number(x())),
        (b"12", lambda: tf.strings.to_number(x(), tf.int32)),
        (b"a,1\nb,2\n", vocabulary),
        (b"4 2 0,2:1,1", slices),
        (b"a\\1\\0", lambda: tf.strings.regex_replace(["xay"], "(a)", x()[0])),
    ]:
        with tf.Graph().as_default() as graph:
            if isinstance(made := read(), tf.data.Dataset | tf.compat.v2.data.Dataset):
                iterator = tf.data.make_initializable_iterator(made)
                iterator.get_next()
                tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, iterator.initializer)
            tf.tables_initializer("init")
        add("records", field(1, graph.as_graph_def()) + field(2, contents))


def add_saved_models():
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [2])
        y = x * tf.get_variable("v", [2], partitioner=tf.fixed_size_partitioner(2))
        tf.Variable(["a", "bc"], name="w")
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, str(first := scratch()), {"x": x}, {"y": y})
    module = tf.Module()
    module.v = tf.Variable([1.0, 2.0])
    module.asset = tf.saved_model.Asset(str(first / "saved_model.pb"))
    double = tf.function(lambda x: x * module.v, input_signature=[tf.TensorSpec([2])])
    tf.compat.v2.saved_model.save(module, str(second := scratch()), double)
    for folder in first, second:
        add("saved_model", (folder / "saved_model.pb").read_bytes())
        index = add("table", (folder / "variables/variables.index").read_bytes()).read_bytes()
        parts = field(1, (folder / "variables/variables.data-00000-of-00001").read_bytes())
        for key, value in table_entries(index)[1:]:
            parts += field(2, field(1, key) + field(2, value))
        add("checkpoint", parts)


def table_entries(index):
    """Of a table whose only block begins the file, and has lengths of one byte."""
    entries, at, key = [], 0, b""
    while not entries or index[at : at + 4] != bytes(4):
        shared, more, length = index[at : at + 3]
        key = key[:shared] + index[at + 3 : at + 3 + more]
        at += 3 + more + length
        entries.append((key, index[at - length : at]))
    return entries


for name, texts in TEXTS.items():
    for text in texts:
        add(name, text.encode("latin-1" if name == "equation" else "utf-8"))
add("csv", b"\x0c\n" + gzip.compress(b"a,b\n1,2\n"))
marks = field(10, 9) + field(14, field(1, 4) + b"\x15" + struct.pack("<I", zlib.crc32(b" {nam")))
add("job_state", field(3, 0) + field(9, "v") + marks + field(11, 1))
add("job_state", field(4, 0) + marks)
add("job_state", field(16, 1) + field(17, "shoal-1"))
for program in protocols.LIBRARY_PROGRAMS:
    add("library", program)
add_arrays()
add_saved_models()
add_records()
add_graphs()
