"""Parsing records, and datasets within a job's graph."""

import numpy as np
import pytest
import tensorflow as tf

from ops.harness import agreement, case, reals, refusals
from serve.test_datasets import FEATURES, LISTS, example, write_records

raw, tf1 = tf.raw_ops, tf.compat.v1

LINES = np.array([b"1,2.5,a b", b',-1e3,"x,""y"""', b' 3 ,"4",'])
# NumPy would drop the NULs at a record's end.
EXAMPLES = np.array([example(n) + b"\x78\x01" for n in range(6)])
# Numbers in a field each, and a later example that is joined on and has the same key.
UNPACKED = np.array([example(1) + b"\n\x13\n\x11\n\1x\x12\x0c\x12\n\r\0\0\x80?\r\0\0\0@"])
PADDED = {"ids": tf.io.FixedLenSequenceFeature([], tf.int64, True, -1)}
RAGGED = {"tags": tf.io.RaggedFeature(tf.string)}
NONE = tf.io.FixedLenFeature([], tf.int64)


def parse(records, features):
    return tf.nest.flatten(tf.io.parse_example(records, features), expand_composites=True)


def parse_as_before(op, records, **more):
    return op(
        serialized=records,
        sparse_keys=["ids"],
        dense_keys=["x"],
        dense_defaults=[[1.0, 2.0]],
        sparse_types=[tf.int64],
        dense_shapes=[[2]],
        **more,
    )


test_records = agreement(
    case(tf.io.decode_csv, LINES, [[7], [0.5], ["none"]]),
    case(tf.io.decode_csv, LINES[None], [0.0], select_cols=[1]),
    case(tf.io.decode_csv, np.array(b'a";-;2'), ["", "?", 0], ";", False, na_value="-"),
    case(tf.io.decode_raw, np.array([b"abcd", b"efgh"]), tf.int16),
    case(tf.io.decode_raw, np.array([b"abcd", b"efgh"]), tf.float32, False),
    case(parse, EXAMPLES, FEATURES | LISTS),
    case(parse, EXAMPLES, PADDED | RAGGED),
    case(parse, EXAMPLES[2], FEATURES | LISTS),
    case(parse, UNPACKED, FEATURES),
    case(parse, EXAMPLES[:0], FEATURES | LISTS),
    case(lambda x: parse_as_before(raw.ParseExample, x, names=[]), EXAMPLES),
    case(lambda x: parse_as_before(raw.ParseSingleExample, x, num_sparse=1), EXAMPLES[5]),
)

test_refusals = refusals(
    ("field 1 is not a valid int32", case(tf.io.decode_csv, LINES, [0, 0, ""])),
    ("record 0: it has 3 fields", case(tf.io.decode_csv, LINES, [0, 0.0])),
    ("example 0 lacks it", case(parse, EXAMPLES, {"absent": NONE})),
    ("is string, and not int64", case(parse, EXAMPLES[1:], {"word": NONE})),
    ("do not fit the shape", case(parse, EXAMPLES[2:], {"ids": NONE})),
    ("not a serialised tf.Example", case(parse, LINES, FEATURES)),
)


def test_a_job_takes_an_element_in_each_step(shoal, spread):
    path = shoal.new_path(".rec")
    write_records(path, range(12))
    with tf.Graph().as_default() as graph:
        records = tf.data.TFRecordDataset(str(path)).batch(2)
        dataset = records.map(lambda batch: tf.io.parse_example(batch, FEATURES)["n"])
        total = tf1.Variable(np.int64(0))
        numbers = tf1.data.make_one_shot_iterator(dataset).get_next()
        tf.identity(total.assign_add(tf.reduce_sum(numbers)), "running")
    flags = ["--init", total.initializer.name, "--steps"]
    result = shoal.attempt(graph, {}, ["running"], *flags, "5", on=spread)
    assert (result.status, result.stdout.split()[-1]) == (0, str(sum(range(-3, 7)))), result.stderr
    result = shoal.attempt(graph, {}, ["running"], *flags, "7", on=spread)
    assert result.status == 1
    assert "End of sequence" in result.stderr


def test_a_signature_takes_examples(shoal):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def predict(examples):
        return {"y": tf.io.parse_example(examples, FEATURES)["x"] @ weights}

    module = tf.Module()
    module.weights = weights = tf.Variable(reals(2, 3))
    folder, given, taken = (shoal.new_path(suffix) for suffix in ("", ".npy", ".npy"))
    tf.saved_model.save(module, folder, predict)
    np.save(given, EXAMPLES)
    shoal.command("run", folder, "--feed", f"examples={given}", "--fetch", f"y={taken}")
    assert np.load(taken) == pytest.approx(predict(EXAMPLES)["y"].numpy(), rel=1e-5)
