"""tf.data on the cluster, from eager clients and from sessions, beside TensorFlow's own results."""

import contextlib
import gzip
import os
import threading
import time
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow.python.eager import context

from serve.remote import DEVICE, in_client

Dataset = tf.data.Dataset
tf1 = tf.compat.v1
RANDOM = np.random.default_rng(8)
X = RANDOM.normal(size=(21, 4)).astype(np.float32)
Y = X.sum(1, keepdims=True)
WORDS = ["ant", "bee", "cat", "", "bee"]
TABLE = 'n,x,word\r\n1,2.5, a b \r\n2,,"c,""d""\ne\rf"\r\nNA,-1e3,NA\r\n4, 7 ,last'
FEATURES = {
    "n": tf.io.FixedLenFeature([], tf.int64),
    "x": tf.io.FixedLenFeature([2], tf.float32, [7.0, 8.0]),
    "word": tf.io.FixedLenFeature([], tf.string, "none"),
}
LISTS = {"tags": tf.io.VarLenFeature(tf.string), "ids": tf.io.VarLenFeature(tf.int64)}


def example(n):
    made = tf.train.Example()
    features = made.features.feature
    features["n"].int64_list.value.append(n - 3)
    features["ids"].int64_list.value.extend(range(n % 3))
    if n % 4:
        features["x"].float_list.value.extend([n / 2, -n])
        features["word"].bytes_list.value.append(WORDS[n % 5].encode())
        features["tags"].bytes_list.value.extend(word.encode() for word in WORDS[: n % 5])
    return made.SerializeToString()


def write_records(path, numbers, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for n in numbers:
            writer.write(example(n))


def write_files(folder):
    """Also makes the folder the current one, so that both sides know a file by one name."""
    os.chdir(folder)
    Path("table.csv").write_bytes(TABLE.encode())
    Path("table.csv.gz").write_bytes(gzip.compress(TABLE.encode()))
    for part in range(3):
        rows = "".join(f"{n},{n / 4},{WORDS[n % 5]}\n" for n in range(part, 14 + 9 * part, 2))
        Path(f"part{part}.csv").write_text("n,x,word\n" + rows)
        write_records(f"part{part}.rec", range(part, 9 + 5 * part))
    write_records("records.gz", range(9), "GZIP")
    write_records("records.z", range(9), "ZLIB")


def plain(element):
    return [np.asarray(x) for x in tf.nest.flatten(element, expand_composites=True)]


def assert_same(results, expected, name=""):
    assert len(results) == len(expected), name
    for element, wanted in zip(results, expected, strict=True):
        for x, y in zip(element, wanted, strict=True):
            assert (x.dtype, x.shape) == (y.dtype, y.shape), name
            if x.dtype.kind == "f":
                assert_allclose(x, y, rtol=1e-5, atol=1e-6, err_msg=name)
            else:
                assert_array_equal(x, y, name)


def compare(remote, pipelines):
    """Twice over, since a dataset may change from one iterator to the next."""

    def run(make):
        dataset = make()
        return [[dataset.cardinality().numpy()]] + [plain(x) for _ in range(2) for x in dataset]

    expected = {name: run(make) for name, make in pipelines.items()}
    with remote.connect()():
        assert "worker" in next(iter(Dataset.range(1))).device
        for name, make in pipelines.items():
            assert_same(run(make), expected[name], name)


def counts_up_to(n):
    return Dataset.range(10 * n, 10 * n + n % 4)


def uneven():
    return Dataset.range(7).map(lambda n: tf.range(n % 4))


def rows():
    return Dataset.from_tensor_slices((X, {"word": WORDS * 4 + ["z"]}))


def looked_up():
    numbers = tf.lookup.KeyValueTensorInitializer(["bee", "cat"], [5, 6])
    table = tf.lookup.StaticHashTable(numbers, -1)
    return Dataset.from_tensor_slices(WORDS).map(table.lookup)


def arithmetic(x, other):
    centred = tf.nn.softmax(x - tf.reduce_mean(x))
    grid = tf.transpose(tf.reshape(centred, [2, 2])) @ X[:2, :3]
    joined = tf.concat([tf.pad(x[::-2], [[1, 0]]), tf.cumsum(x), tf.gather(x, [3, 0])], 0)
    best = tf.argmax(x)
    return grid, joined, tf.gather(X, best), tf.one_hot(best, 4), x[best], other, 3, "same"


def on_text(x, other):
    word = tf.strings.upper(other["word"] + "!")
    number = tf.strings.as_string(tf.cast(x, tf.int32))
    return tf.expand_dims(word, 0), word == "BEE!", tf.strings.length(word) * 2, number + number


PIPELINES = {
    "ranges": lambda: Dataset.range(9, -4, -3).concatenate(Dataset.range(0)).prefetch(2),
    "slices": lambda: rows().skip(2).take(8).batch(3),
    "whole batches": lambda: rows().take(5).repeat(2).batch(4, True).unbatch().shard(3, 1),
    "zip": lambda: Dataset.zip(Dataset.range(3), Dataset.from_tensors(X).repeat()).enumerate(),
    "shuffle": lambda: Dataset.range(12).shuffle(5, 3).batch(6),
    "same shuffle": lambda: uneven().shuffle(9, 4, reshuffle_each_iteration=False).repeat(2),
    "epochs": lambda: Dataset.range(6).shuffle(4, 5).repeat(3).batch(9),
    "fused": lambda: (
        Dataset.range(6)
        .apply(tf.data.experimental.shuffle_and_repeat(4, 2, 5))
        .batch(6, num_parallel_calls=2)
    ),
    "asserted": lambda: Dataset.range(2).apply(tf.data.experimental.assert_cardinality(2)),
    "cache": lambda: Dataset.range(6).shuffle(6, 1).cache().batch(6),
    "padding": lambda: uneven().padded_batch(3, padding_values=np.int64(-1)),
    "arithmetic": lambda: rows().map(arithmetic, tf.data.AUTOTUNE).batch(8),
    "text": lambda: rows().map(on_text).batch(8),
    "broadcast": lambda: rows().take(4).map(lambda _, y: y["word"] + WORDS[:3]).batch(4),
    "split": lambda: Dataset.from_tensor_slices(["a b", "c", "d e f"]).map(
        lambda text: tf1.string_split([text]).values
    ),
    "branch": lambda: Dataset.range(7).map(lambda n: n * 2 if n % 3 > 0 else -n).batch(7),
    "random": lambda: Dataset.range(7).map(lambda n: tf.random.stateless_uniform([2], [n, 1])),
    "table": looked_up,
    "map and batch": lambda: Dataset.range(9).apply(
        tf.data.experimental.map_and_batch(tf.square, 4)
    ),
    "filter": lambda: Dataset.counter().take_while(lambda n: n < 20).filter(lambda k: k % 3 == 1),
    "flat map": lambda: Dataset.range(8).flat_map(counts_up_to).batch(5),
    "interleave": lambda: Dataset.range(12).interleave(counts_up_to, 3, 2).batch(5),
    "in parallel": lambda: Dataset.range(12).interleave(counts_up_to, 2, 1, 2).batch(5),
    "forgiving": lambda: (
        Dataset.from_tensor_slices(["1", "2", "x", "4", "5", "", "7"])
        .map(tf.strings.to_number)
        .map(lambda x: tf.debugging.check_numerics(1 / (x - 4), "pole"))
        .ignore_errors()
    ),
}


@in_client
def test_pipelines(remote):
    compare(remote, PIPELINES)


def ragged_rows():
    nested = tf.ragged.constant([[[1, 2], []], [], [[3], [4, 5, 6]]], row_splits_dtype=tf.int32)
    return Dataset.from_tensor_slices(nested)


def grouped():
    def reduce(key, window):
        return window.batch(9).map(lambda numbers: (key, numbers))

    return Dataset.range(11).group_by_window(lambda n: 2 - n % 3, reduce, None, lambda key: key + 1)


def windows(*arguments, **options):
    pairs = Dataset.zip(Dataset.range(9), rows().map(lambda _, other: other["word"]))
    made = pairs.window(*arguments, **options)
    return made.flat_map(lambda n, word: Dataset.zip(n.batch(9), word.batch(9)))


def chosen(**options):
    choices = Dataset.from_tensor_slices(np.int64([0, 1, 1, 1, 0, 1, 0]))
    return Dataset.choose_from_datasets(
        [Dataset.range(9), Dataset.range(20, 22)], choices, **options
    )


REGROUPINGS = {
    "windows": lambda: windows(3, 2),
    "whole windows": lambda: windows(2, 4, 2, drop_remainder=True),
    "count of windows": lambda: Dataset.range(9).window(3, 2, 2, True).map(Dataset.cardinality),
    "groups": grouped,
    "buckets": lambda: uneven().bucket_by_sequence_length(tf.size, [2], [3, 2]),
    "unique": lambda: Dataset.from_tensor_slices(WORDS).unique(),
    "random": lambda: Dataset.random(3, rerandomize_each_iteration=True).take(5).batch(5),
    "choices": lambda: chosen(stop_on_empty_dataset=False).batch(9),
    "choices that stop": lambda: chosen().batch(9),
    "samples": lambda: Dataset.sample_from_datasets(
        [Dataset.range(4), Dataset.range(7, 9)], seed=2
    ),
    "ragged batches": lambda: uneven().ragged_batch(3),
    "ragged rows": ragged_rows,
    "ragged twice": lambda: ragged_rows().repeat(2).batch(2).batch(2, True).unbatch(),
    "ragged words": lambda: Dataset.from_tensors(["a b", "", "c"]).map(tf.strings.split).unbatch(),
}


@pytest.mark.parametrize("which", ["few", pytest.param("all", marks=pytest.mark.long)])
@in_client
def test_regroupings(remote, which):
    few = ["windows", "groups", "unique", "random", "choices", "ragged twice"]
    compare(remote, {name: REGROUPINGS[name] for name in (few if which == "few" else REGROUPINGS)})
    options = tf.data.Options()
    options.deterministic = False
    with tf.device(DEVICE):
        assert Dataset.range(1).with_options(options).batch(1).options().deterministic is False


def csv(path, defaults, **options):
    return tf.data.experimental.CsvDataset(path, defaults, header=True, na_value="NA", **options)


FILE_PIPELINES = {
    "csv": lambda: csv("table.csv", [-1, 0.5, "?"]).batch(3),
    "selected": lambda: csv(["table.csv.gz"] * 2, [0.5], compression_type="GZIP", select_cols=[1]),
    "excluded": lambda: csv("table.csv", [tf.constant([0], tf.int64), ""], exclude_cols=[1]).batch(
        4
    ),
    "lines": lambda: tf.data.TextLineDataset("table.csv.gz", "GZIP").batch(6),
    "decoded": lambda: (
        Dataset.list_files("./part*.csv", shuffle=False)
        .flat_map(lambda path: tf.data.TextLineDataset(path).skip(1))
        .map(lambda line: tf.io.decode_csv(line, [[0], [0.0], ["none"]]))
        .batch(16)
    ),
    "single examples": lambda: (
        tf.data.TFRecordDataset("records.gz", "GZIP")
        .map(lambda record: tf.io.parse_single_example(record, FEATURES))
        .batch(4)
    ),
    "sparse": lambda: (
        tf.data.TFRecordDataset("records.z", "ZLIB")
        .map(lambda record: tf.io.parse_single_example(record, LISTS))
        .batch(4)
    ),
    "ragged": lambda: (
        tf.data.TFRecordDataset("part0.rec")
        .batch(4)
        .apply(tf.data.experimental.parse_example_dataset({"ids": tf.io.RaggedFeature(tf.int64)}))
    ),
    "fixed": lambda: tf.data.FixedLengthRecordDataset(["table.csv"] * 2, len(TABLE) - 7, 4, 3),
    "make_csv_dataset": lambda: tf.data.experimental.make_csv_dataset(
        "./part*.csv", 12, label_name="n", num_epochs=1, shuffle_seed=2, num_parallel_reads=2
    ),
    "make_batched_features_dataset": lambda: tf.data.experimental.make_batched_features_dataset(
        "./part*.rec", 16, FEATURES | LISTS, num_epochs=2, shuffle_seed=3, reader_num_threads=2
    ),
}


@in_client
def test_files(remote):
    write_files(remote.folder)
    compare(remote, FILE_PIPELINES)


def train(steps_per_execution):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.set_weights([X[:4, :1], X[0, :1]])
    model.compile("adam", "mse", steps_per_execution=steps_per_execution)
    history = model.fit(X, Y, 8, 2, verbose=0).history["loss"]
    history += model.fit(Dataset.from_tensor_slices((X, Y)).batch(8), verbose=0).history["loss"]
    return [plain([history, model.evaluate(X, Y, 8, verbose=0), model.predict(X, 8, verbose=0)])]


@pytest.mark.parametrize("steps_per_execution", [1, pytest.param(2, marks=pytest.mark.long)])
@in_client
def test_keras(remote, steps_per_execution):
    keras.utils.set_random_seed(1)
    expected = train(steps_per_execution)
    with remote.connect()():
        keras.utils.set_random_seed(1)
        assert_same(train(steps_per_execution), expected)


def train_on_a_file():
    rows = tf.data.experimental.make_csv_dataset(
        "./part0.csv", 4, label_name="n", select_columns=["n", "x"], shuffle_seed=1
    )
    rows = rows.map(lambda row, n: (row["x"][:, None], n % 2))
    model = keras.Sequential(
        [keras.Input((1,)), keras.layers.Dense(1, "sigmoid", kernel_initializer="ones")]
    )
    model.compile("sgd", "binary_crossentropy")
    history = model.fit(
        rows,
        epochs=2,
        steps_per_epoch=3,
        class_weight={0: 2.0, 1: 1.0},
        validation_data=(X[:, :1], Y > 0, np.abs(Y)),
        verbose=0,
    ).history
    return [plain([history["loss"], history["val_loss"], *model.get_weights()])]


@pytest.mark.long
@in_client
def test_keras_on_a_file(remote):
    write_files(remote.folder)
    expected = train_on_a_file()
    with remote.connect()():
        assert_same(train_on_a_file(), expected)


@in_client
def test_within_functions(remote):
    @tf.function
    def total(dataset, iterator):
        result = dataset.reduce(next(iterator), lambda before, n: before + n * n)
        for n in dataset:
            result += 10 * n
        for n in iterator:
            result += n
        return result

    with remote.connect()():
        assert total(Dataset.range(5), iter(Dataset.range(1, 4))) == 30 + 100 + 6
        assert Dataset.range(4).batch(4).get_single_element().numpy().tolist() == [0, 1, 2, 3]
        assert not iter(Dataset.range(0)).get_next_as_optional().has_value()


@in_client
def test_functions_take_many_elements_at_once(remote):
    count = 20000
    Path(remote.folder, "long.csv").write_text("".join(f"{n},1\n" for n in range(count)))
    with remote.connect()(), remote.counting() as rise:
        lines = tf.data.TextLineDataset("long.csv")
        sums = lines.map(lambda line: tf.add_n(tf.io.decode_csv(line, [0, 0])))
        assert_array_equal(next(iter(sums.batch(count))), np.arange(count) + 1)
        # Those that must go one by one are still imported once.
        noise = Dataset.range(300).map(lambda _: tf.random.uniform([])).batch(300)
        assert len(set(next(iter(noise)).numpy())) > 290
    assert rise["imports"] < 100
    for function in arithmetic, on_text:
        with tf.device(DEVICE), remote.counting() as rise:
            next(iter(rows().repeat(25).batch(525).unbatch().map(function).batch(525)))
        assert rise["ops"] < 50, function


@in_client
def test_faults(remote):
    write_files(remote.folder)
    whole = Path("part1.rec").read_bytes()
    Path("short.rec").write_bytes(whole[:-2])
    Path("flipped.rec").write_bytes(whole[:-9] + b"?" + whole[-8:])
    Path("short.gz").write_bytes(Path("records.gz").read_bytes()[:-20])
    Path("bad.csv").write_text('n,x\n1,2\n3,5" disk\n4\n,1\n1,one\n6,7\n8,"9\n')
    errors = tf.errors
    records, fixed = tf.data.TFRecordDataset, tf.data.FixedLengthRecordDataset
    with remote.connect()():
        weight = tf.Variable(1)
        for kind, message, make in [
            (errors.DataLossError, "short.rec: record 13: it is cut", lambda: records("short.rec")),
            (errors.DataLossError, "record 13: its data", lambda: records("flipped.rec")),
            (errors.DataLossError, "is the file compressed", lambda: records("records.gz")),
            (errors.DataLossError, "cut short", lambda: records("short.gz", "GZIP")),
            (errors.DataLossError, "not compressed", lambda: records("part1.rec", "GZIP")),
            (errors.InvalidArgumentError, "record 2: it is cut", lambda: fixed("bad.csv", 30)),
            (errors.NotFoundError, "absent.rec", lambda: records("absent.rec")),
            (errors.PermissionDeniedError, "data-root", lambda: records("../outside.rec")),
            (errors.PermissionDeniedError, "data-root", lambda: Dataset.list_files("../*")),
            (errors.InvalidArgumentError, r"int64\[0\] in one", lambda: uneven().batch(2)),
            (errors.UnimplementedError, "variable", lambda: rows().map(lambda *_: weight + 1)),
        ]:
            with pytest.raises(kind, match=message):
                list(make())
            # The ops that used the faulty one's result may still be on their way.
            with contextlib.suppress(kind):
                context.async_wait()
        iterator = iter(csv("bad.csv", [tf.int32, tf.float32]))
        assert plain(next(iterator)) == [1, 2]
        for message in ["row 3: .* quote", "row 4: it has 1", "required", "not a valid float32"]:
            with pytest.raises(errors.InvalidArgumentError, match=message):
                next(iterator)
        assert plain(next(iterator)) == [6, 7]
        with pytest.raises(errors.InvalidArgumentError, match=r"row 8: .* not closed"):
            next(iterator)
        with pytest.raises(errors.UnimplementedError, match="SerializeIterator"):
            tf.train.Checkpoint(iterator=iterator).write("position")


def barren():
    return Dataset.range(9).repeat().filter(lambda n: n < 0)


def open_files(server):
    folders = [Path(f"/proc/{pid}/fd") for pid in server.ranks()]
    return [link.resolve().name for folder in folders for link in folder.iterdir()]


def be_killed_in_a_search(remote):
    with remote.connect()():
        lines = iter(tf.data.TextLineDataset("held.txt"))
        assert next(lines) == b"line"
        threading.Thread(target=next, args=[iter(barren())], daemon=True).start()
    enough = remote.counts()["ops"] + 1000
    while remote.counts()["ops"] < enough:  # which the server answers in the search's pauses
        time.sleep(0.05)
    os._exit(9)


def wait_for_no_contexts(remote):
    deadline = time.monotonic() + 60
    while remote.counts()["contexts"]:
        assert time.monotonic() < deadline
        time.sleep(0.2)
    assert remote.counts()["values"] == 0


def test_a_killed_client_leaves_nothing(clients, eager_server):
    Path(eager_server.folder, "held.txt").write_text("line\n" * 100000)
    clients.run(eager_server, be_killed_in_a_search, ending=9)
    assert "held.txt" in open_files(eager_server)
    clients.run(eager_server, wait_for_no_contexts)
    assert "held.txt" not in open_files(eager_server)


def test_a_large_file_takes_little_memory(server, session):
    def peaks():
        texts = [Path(f"/proc/{pid}/status").read_text() for pid in server.ranks()]
        return np.array([int(text.partition("VmHWM:")[2].split()[0]) << 10 for text in texts])

    block = gzip.compress((b"x" * 999 + b"\n") * 1000)
    Path(server.folder, "large.gz").write_bytes(block * 400 + gzip.compress(b"last"))
    lines = tf.data.TextLineDataset("large.gz", "GZIP")
    assert len(session.run(lines.take(1).get_single_element())) == 999
    before = peaks()
    assert session.run(lines.skip(400_000).get_single_element()) == b"last"
    assert max(peaks() - before) < 20 << 20


def drain(session, element, feeds=None):
    results = []
    while True:
        try:
            results.append([np.asarray(x) for x in tf.nest.flatten(session.run(element, feeds))])
        except tf.errors.OutOfRangeError:
            return results


def use_iterators(session):
    scale = tf1.placeholder(tf.float32)
    scaled = rows().map(lambda x, other: (x * scale, other)).shuffle(8, 1).batch(6)
    restarted = tf1.data.make_initializable_iterator(scaled)
    total = tf1.Variable(0.0)
    x, other = restarted.get_next()
    step = total.assign_add(tf.reduce_sum(x))
    session.run(total.initializer)
    with pytest.raises(tf.errors.FailedPreconditionError):
        session.run(step)
    results = []
    for factor in 2, 3:
        session.run(restarted.initializer, {scale: factor})
        results += drain(session, [step, other])
    once = tf1.data.make_one_shot_iterator(Dataset.range(5).map(tf.square))
    handle = tf1.placeholder(tf.string, [])
    chosen = tf1.data.Iterator.from_string_handle(handle, tf.int64).get_next()
    return results + drain(session, chosen, {handle: session.run(once.string_handle())})


def test_sessions(session, graph):
    with tf1.Session(graph=graph) as local:
        expected = use_iterators(local)
    assert_same(use_iterators(session), expected)


def test_the_ops_of_older_graphs(server, session):
    Path(server.folder, "old.csv").write_text("1\n2\n")
    raw, types = tf.raw_ops, {"output_types": [tf.int32], "output_shapes": [[]]}
    rows = raw.CSVDataset(
        filenames="old.csv",
        compression_type="",
        buffer_size=1,
        header=False,
        field_delim=",",
        use_quote_delim=True,
        na_value="",
        select_cols=np.int64([]),
        record_defaults=[[0]],
        output_shapes=[[]],
    )
    rows = raw.CacheDataset(input_dataset=rows, filename="", **types)
    rows = raw.OptimizeDataset(input_dataset=rows, optimizations=["noop_elimination"], **types)
    rows = raw.ModelDataset(input_dataset=rows, **types)
    dataset = tf.data.experimental.from_variant(rows, tf.TensorSpec([], tf.int32))
    assert session.run(dataset.batch(9).get_single_element()).tolist() == [1, 2]


def test_an_endless_search_gives_way_and_times_out(session):
    never = tf1.data.make_one_shot_iterator(barren()).get_next()
    quick = tf.constant(2) + 3
    outcome = []

    def search():
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(never, options=tf1.RunOptions(timeout_in_ms=2000))
        outcome.append("timed out")

    thread = threading.Thread(target=search)
    thread.start()
    time.sleep(0.3)
    outcome.append(session.run(quick))
    thread.join()
    assert outcome == [5, "timed out"]


@in_client
def test_variables_are_restored_as_they_are_created(remote):
    def network():
        module = tf.Module()
        module.layer = keras.layers.Dense(3)
        return module

    saved = network()
    expected = saved.layer(X)
    saved.late = tf.Variable(X)
    path = tf.train.Checkpoint(model=saved).write(f"{remote.folder}/deferred")
    with remote.connect()():
        fresh = network()
        status = tf.train.Checkpoint(model=fresh).read(path)
        fresh.late = tf.Variable(tf.zeros_like(X))
        assert_array_equal(fresh.late, X)
        assert_allclose(fresh.layer(X), expected, rtol=1e-5, atol=1e-6)
        assert "worker" in fresh.late.device
        status.assert_existing_objects_matched()
