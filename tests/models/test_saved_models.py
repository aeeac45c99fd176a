"""Signatures, assets, init ops and checkpoints, from TensorFlow 1 and 2."""

import re
import shutil

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2

from support import Cluster
from support.saved import Served

tf1 = tf.compat.v1
random = np.random.default_rng(0)
X = random.normal(size=(7, 101)).astype(np.float32)
WEIGHTS = random.normal(size=(101, 203)).astype(np.float32)
DATA = "variables/variables.data-00000-of-00001"


def signature(**specs):
    return tf.function(input_signature=[tf.TensorSpec(*s, name=n) for n, s in specs.items()])


class Classifier(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(WEIGHTS)
        self.bias = tf.Variable(WEIGHTS[0])
        self.labels = tf.Variable([f"class {i}" for i in range(203)])
        self.steps = tf.Variable(5)

    @signature(x=((None, 101), tf.float32))
    def predict(self, x):
        scores = (x @ self.weights + self.bias) * self.bias
        return {"scores": scores, "label": tf.gather(self.labels, tf.argmax(scores, 1))}

    @signature(x=((None, 101), tf.float32))
    def train(self, x):
        self.weights.assign_sub(1e-3 * tf.matmul(x, x @ self.weights, transpose_a=True))
        return {"weights": self.weights.read_value(), "steps": self.steps.assign_add(1)}


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("classifier"), Classifier()
    tf.saved_model.save(model, folder, {"serving_default": model.predict, "train": model.train})
    return Served(folder, {"x": X})


@pytest.fixture
def copy(shoal, classifier):
    return shutil.copytree(classifier.folder, shoal.folder / "model")


def test_a_signature_gives_scores_and_labels(shoal, classifier, cluster):
    classifier.check(shoal, on=cluster)


def test_the_outputs_are_printed_by_default(shoal, classifier):
    label = classifier.expected["label"][0].decode()
    for model in (classifier.folder, classifier.folder / "saved_model.pb"):
        lines = shoal.attempt(model, {"x": X[:1]}, []).stdout.splitlines()
        assert lines[:3] == ["label: string[1]", f'["{label}"]', "scores: float32[1,203]"]


def test_show_lists_the_signatures_and_not_what_saving_needs(shoal, classifier):
    text = shoal.command("show", classifier.folder).stdout
    assert re.search(r"Signature serving_default\n +x +input +float32\[\?,101\]\n", text)
    assert re.search(r"Signature train\n.*\n +steps +output +int32\[\]\n", text)
    assert "lacks" not in text and "__saved_model_init_op" not in text


def test_restored_variables_can_be_trained(shoal, classifier, cluster):
    model = Classifier()
    expected = [model.train(X) for _ in range(3)][-1]
    flags = "--signature", "train", "--steps", 3
    weights, steps = shoal.run(
        classifier.folder, {"x": X}, ["weights", "steps"], *flags, on=cluster
    )
    np.testing.assert_allclose(weights, expected["weights"], atol=1e-5)
    assert steps == 8


def test_a_step_does_no_work_on_the_weights(shoal, copy):
    """And a plan, as the master, does not look at them: here their bytes are wrong."""
    flip_byte(copy / DATA, WEIGHTS[50].tobytes())
    result = shoal.command(
        "plan", copy, "--shape", "x=7x101", "--fetch", "scores", "--dump", "dump"
    )
    assert result.status == 0, result.stderr
    (program,) = (shoal.folder / "dump").glob("*precompute*")
    text = program.read_text()
    assert re.search(r"input constant .* float32\[101,203\]", text) and "multiply" not in text


@pytest.mark.parametrize(
    ("feeds", "flags", "words"),
    [
        (
            {"x": X},
            ["--signature", "trian"],
            "no signature 'trian'; it has 'serving_default', 'train'",
        ),
        ({"y": X}, [], "nor an input of the signature 'serving_default', which has 'x'"),
        ({"x": X}, ["--fetch", "score"], "which has 'label', 'scores'"),
        ({}, [], "missing for the placeholder 'x' (float32[?,101])"),
        ({"x": np.array(["a"])}, [], "feed 'x': it is string[1]"),
    ],
)
def test_mistakes_are_told_in_the_signatures_terms(shoal, classifier, feeds, flags, words):
    result = shoal.attempt(classifier.folder, feeds, [], *flags)
    assert result.status == 1 and words in result.stderr


def as_text(folder):
    """TensorFlow's own as_text=True leaves the quotation marks in bytes unescaped."""
    binary = folder / "saved_model.pb"
    saved = saved_model_pb2.SavedModel.FromString(binary.read_bytes())
    binary.with_suffix(".pbtxt").write_text(text_format.MessageToString(saved))
    binary.unlink()


def flip_byte(path, within):
    contents = bytearray(path.read_bytes())
    contents[contents.index(within)] ^= 1
    path.write_bytes(contents)


def cut(path):
    path.write_bytes(path.read_bytes()[:-100] if "data" not in path.name else b"1234")


@pytest.mark.parametrize(
    ("file", "damage", "words"),
    [
        (DATA, lambda path: flip_byte(path, WEIGHTS[-1, -2:].tobytes()), "'weights/.ATTRIBUTES"),
        (DATA, lambda path: flip_byte(path, b"class 7"), "'labels/.ATTRIBUTES"),
        (DATA, cut, "is truncated"),
        (DATA, lambda path: path.unlink(), "No such file"),
        ("variables/variables.index", lambda path: flip_byte(path, b"bias"), "checksum"),
        ("variables/variables.index", cut, "truncated"),
        ("variables/variables.index", lambda path: path.unlink(), "No such file"),
        ("saved_model.pb", cut, "truncated"),
    ],
)
def test_a_damaged_file_is_named(shoal, copy, file, damage, words):
    damage(copy / file)
    result = shoal.attempt("model", {"x": X}, [], on=Cluster(3, split=True))
    assert result.status == 1 and f"model/{file}" in result.stderr and words in result.stderr


def test_tensorflow_2_as_text(shoal, classifier, copy):
    as_text(copy)
    results = shoal.run(copy, {"x": X}, ["label"])
    assert results[0].tolist() == classifier.expected["label"].tolist()


def test_a_folder_that_is_no_model(shoal, copy):
    assert "but ./model is" in shoal.command("show", ".").stderr
    assert "no saved_model.pb" in shoal.command("show", copy / "variables").stderr


def test_every_dtype_is_restored(shoal, workers):
    dtypes = [bool, np.int8, np.uint16, np.int64, np.float16, ml_dtypes.bfloat16, np.complex128]
    shapes = [(), (0, 3), (3,), (2, 4099, 5)]
    arrays = [random.integers(0, 99, shape).astype(dtype) for dtype in dtypes for shape in shapes]
    model = tf.Module()
    model.held = [tf.Variable(array) for array in arrays]
    model.read = signature()(lambda: {f"v{i}": v.read_value() for i, v in enumerate(model.held)})
    tf.saved_model.save(model, shoal.folder / "model", model.read)
    results = shoal.run("model", {}, [f"v{i}" for i in range(len(arrays))], on=workers)
    for got, array in zip(results, arrays, strict=True):
        np.testing.assert_array_equal(got, array, strict=True)


def test_no_worker_holds_all_of_a_large_variable(shoal):
    weights = random.normal(size=(2048, 2048)).astype(np.float32)  # 16 MiB
    model = tf.Module()
    model.weights = tf.Variable(weights)
    model.call = signature(x=((1, 2048), tf.float32))(lambda x: {"y": x @ model.weights * 3})
    tf.saved_model.save(model, shoal.folder / "model", model.call)
    served = Served(shoal.folder / "model", {"x": weights[:1]})
    served.check(shoal, "--memory-limit", "14M", on=Cluster(3))
    assert "limit" in shoal.attempt("model", served.feeds, [], "--memory-limit", "14M").stderr


def build_first_generation(folder):
    """Partitioned variables in two shards, a table from an asset, a sparse input and a main op."""
    vocabulary = folder / "words.txt"
    vocabulary.write_bytes(b"x\t11\r\ny\t150\r\nz\t2")
    with tf.Graph().as_default() as graph:
        initialiser = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, 0, tf.int64, 1)
        table = tf1.lookup.StaticHashTable(initialiser, 0)
        assets = graph.get_collection(tf1.GraphKeys.ASSET_FILEPATHS)
        with tf.device("/cpu:0"):
            partitioner = tf1.fixed_size_partitioner(2)
            embeddings = tf1.get_variable("embeddings", (203, 101), partitioner=partitioner)
        with tf.device("/cpu:1"):
            weights = tf1.get_variable("weights", initializer=WEIGHTS, use_resource=False)
        local = tf1.Variable(2.0, collections=[tf1.GraphKeys.LOCAL_VARIABLES])
        words = tf1.sparse_placeholder(tf.string)
        y = (
            tf.gather(tf.convert_to_tensor(embeddings), table.lookup(words.values))
            @ weights
            * local
        )
        with tf1.Session(config=tf1.ConfigProto(device_count={"CPU": 2})) as session:
            session.run(tf1.global_variables_initializer())
            builder = tf1.saved_model.Builder(str(folder / "model"))
            predict = tf1.saved_model.predict_signature_def({"words": words}, {"y": y})
            builder.add_meta_graph_and_variables(
                session,
                ["serve"],
                {"predict": predict},
                assets_collection=assets,
                main_op=tf.group(tf1.tables_initializer(), local.initializer),
            )
            builder.add_meta_graph(["train"], assets_collection=assets)
            builder.save()
            session.run([tf1.tables_initializer(), local.initializer])
            expected = session.run(y, {words.values: ["y", "w", "x"]})
    vocabulary.unlink()
    return expected


@pytest.mark.parametrize("in_text", [False, True])
def test_tensorflow_1(shoal, in_text):
    expected = build_first_generation(shoal.folder)
    if in_text:
        as_text(shoal.folder / "model")
    assert len(list(shoal.folder.glob("model/variables/*.data-*-of-00002"))) == 2
    feeds = {"words/values": np.array([b"y", b"w", b"x"])}
    (y,) = shoal.run("model", feeds, ["y"], on=Cluster(3, split=in_text))
    np.testing.assert_allclose(y, expected, atol=1e-5)
    (shoal.folder / "model/assets/words.txt").unlink()
    assert "model/assets/words.txt: cannot open" in shoal.attempt("model", feeds, []).stderr


def test_any_slice_of_a_tensor_that_was_saved_in_pieces(shoal, workers):
    prefix = str(shoal.folder / "checkpoint")
    big = np.arange(9000 * 6, dtype=np.int32).reshape(9000, 6)
    text = np.array([b"a", b"", b"c\0d", b"e" * 300])
    pieces = [
        ("big", "9000 6 0,70:0,2", big[:70, :2]),
        ("big", "9000 6 70,8930:-", big[70:]),
        ("big", "9000 6 0,70:2,4", big[:70, 2:]),
        ("text", "4 0,1", text[:1]),
        ("text", "4 1,3", text[1:]),
        ("gap", "3 0,1", big[0, :1]),
    ]
    names, slices, arrays = zip(*pieces, strict=True)
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=slices, tensors=arrays)
    with tf.Graph().as_default() as graph:

        def restore(name, part, dtype):
            return tf.raw_ops.RestoreV2(
                prefix=prefix, tensor_names=[name], shape_and_slices=[part], dtypes=[dtype]
            )[0].name

        whole, middle = restore("big", "", tf.int32), restore("big", "9000 6 60,20:1,3", tf.int32)
        joined = restore("text", "", tf.string)
        faults = {
            "do not cover": restore("gap", "", tf.int32),
            "saved as int32, not float32": restore("big", "", tf.float32),
            "has no slice": restore("big", "9001 6 8999,2:-", tf.int32),
            "lacks the tensor 'bog'; the nearest is 'big'": restore("bog", "", tf.int32),
        }
    results = shoal.run(graph, {}, [whole, middle, joined], on=workers)
    assert [result.tolist() for result in results] == [
        a.tolist() for a in (big, big[60:80, 1:4], text)
    ]
    for words, name in faults.items():
        assert words in shoal.attempt(graph, {}, [name]).stderr


def test_a_graph_restores_through_its_saver(shoal):
    with tf.Graph().as_default() as graph:
        weights = tf1.get_variable("weights", initializer=WEIGHTS)
        table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
        tf.matmul(X, weights, name="y")
        tf.identity(table.lookup(tf.constant(["b", "c"])), name="found")
        saver = tf1.train.Saver()
        with tf1.Session() as session:
            session.run([weights.assign(-WEIGHTS), table.insert(["a", "b"], np.int64([3, 4]))])
            prefix = saver.save(session, str(shoal.folder / "saved"))
    feeds = {saver.saver_def.filename_tensor_name: np.array(prefix)}
    y, found = shoal.run(graph, feeds, ["y", "found"], "--init", saver.saver_def.restore_op_name)
    np.testing.assert_allclose(y, X @ -WEIGHTS, atol=1e-4)
    assert found.tolist() == [4, -1]
