"""Graphs as text."""

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

BY_HAND = r"""# Every way to write a value.
node { name: 'f' "loats", op: "Const"; attr { key: "dtype" value: { type: 1 } }
  attr < key: "value" value { tensor { dtype: DT_FLOAT
    tensor_shape { dim [{ size: 0x8 name: "n" }] }
    float_val: [1.5f, -.5e-3, 1E+2, - inf, Infinity, nan, 3] float_val: 1e-3 } } > }
node { name: "integers" op: "Const" attr { key: "dtype" value { type: DT_INT64 } }
  attr { key: "value" value { tensor { dtype: DT_INT64 tensor_shape { dim { size: 3 } }
    int64_val: [-9223372036854775808, 9223372036854775807, 010] int_val: [] } } } }
node { name: "flags" op: "Const" attr { key: "dtype" value { type: DT_BOOL } }
  attr { key: "value" value { tensor { dtype: DT_BOOL tensor_shape { dim { size: 4 } }
    bool_val: [true, False, t, 0] } } } }
node { name: "text" op: "Const" attr { key: "dtype" value { type: DT_STRING } }
  attr { key: "value" value { tensor { dtype: DT_STRING
    string_val: "\0\101\x41\n\"#'\\é\u00e9\U0001F600" } } }
  experimental_debug_info { original_node_names: ["a", "b"] } }
versions { producer: 27 min_consumer: 12 }
"""


@pytest.mark.parametrize(
    "encode",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")],
    ids=["plain", "windows"],
)
def test_every_spelling(shoal, encode):
    names = ["floats:0", "integers:0", "flags:0", "text:0"]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        graph = text_format.Parse(BY_HAND.replace("- inf", "-inf"), tf.compat.v1.GraphDef())
        expected = session.run(tf.import_graph_def(graph, return_elements=names))
    (shoal.folder / "graph.pbtxt").write_bytes(encode(BY_HAND))
    for got, wanted in zip(shoal.run("graph.pbtxt", {}, names), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_functions_and_loops_under_the_binary_suffix(shoal):
    @tf.function
    def total(x):
        items = tf.TensorArray(tf.float32, 3)
        for i in tf.range(3):
            items = items.write(i, x * [0.1, 0.2] if i > 0 else x)
        return items.stack()

    x = np.float32([1, 2])
    concrete = total.get_concrete_function(x=tf.TensorSpec([2]))
    tf.io.write_graph(concrete.graph, str(shoal.folder), "graph.pb")
    (got,) = shoal.run("graph.pb", {"x": x}, [concrete.outputs[0].name])
    np.testing.assert_array_equal(got, total(x))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'node {\n name: "é" inputs: "a" }',
            "line 2, column 12: NodeDef has no field 'inputs'; did you",
        ),
        ("node { attr { value { type: DT_FLAOT } } }", "column 29: DataType has no value"),
        ('node {\r\n  name: "a\r\n}', "line 2, column 9: this string is not closed"),
        ('node { name: "a" }\nnode {', "line 2, column 6: the file ends before this '{'"),
        ('node { name: "a" name: "b" }', "column 18: this NodeDef has 'name' already"),
        ("node { attr { value { i: 1 f: 2 } } }", "this AttrValue has 'i' already"),
        ("node { attr { value { i: 1.5 } } }", "column 26: expected a whole number, not '1.5"),
        ("versions { producer: 2147483648 }", "out of range for 'producer'"),
        ("node { name: “a” }", "column 14: expected a string in straight quotes"),
        ("node {\0}", "column 7: expected a field's name, not the character U+0000"),
        ('node { name "a" }', "expected ':'"),
        (r'node { name: "C:\data" }', "column 17: this escape is invalid"),
        ("node { } }", "column 10: expected a field's name"),
        ("node { " + "attr { value { func { " * 100_000, "nested more than 100 deep"),
        ("debug_info " + "{ a " * 100_000, "nested more than 100 deep"),
        ("# nothing\n", "it has no nodes"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes(shoal, text, message):
    (shoal.folder / "graph.pbtxt").write_bytes(text.encode())
    result = shoal.command("show", "graph.pbtxt")
    assert result.status == 1 and "graph.pbtxt: " in result.stderr and message in result.stderr
