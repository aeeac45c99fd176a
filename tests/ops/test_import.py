"""Reading graphs: their structure, their limits, and what can be fed and fetched."""

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

tf1 = tf.compat.v1

FLOAT = 'attr { key: "dtype" value { type: DT_FLOAT } }'


def node(name, op, *inputs, more=""):
    return f'name: "{name}" op: "{op}" input: {list(inputs)} {more}'


def constant(name, tensor="dtype: DT_FLOAT float_val: 2"):
    return node(name, "Const", more=f'attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }}')


def function(name, *nodes, result):
    """From the argument x to the result y."""
    signature = f'name: "{name}" input_arg {{ name: "x" }} output_arg {{ name: "y" }}'
    body = " ".join(f"node_def {{ {each} }}" for each in nodes)
    return f'function {{ signature {{ {signature} }} {body} ret {{ key: "y" value: "{result}" }} }}'


def graph(*nodes, functions=()):
    text = " ".join(f"node {{ {each} }}" for each in nodes)
    return text_format.Parse(f"{text} library {{ {' '.join(functions)} }}", tf1.GraphDef())


def shape(*sizes):
    return "tensor_shape { " + " ".join(f"dim {{ size: {size} }}" for size in sizes) + " }"


def doubling(depth):
    """Functions that each call the next twice."""
    yield function(f"f{depth}", result="x")
    for i in range(depth):
        calls = node("a", f"f{i + 1}", "x"), node("b", f"f{i + 1}", "a:y:0")
        yield function(f"f{i}", *calls, result="b:y:0")


X = constant("x")
TRUE = constant("p", "dtype: DT_BOOL bool_val: true")

FAULTS = {
    "two nodes are named 'y'": graph(constant("y"), constant("y")),
    "has the input 'x', which does not exist": graph(node("y", "Neg", "x")),
    "has the input 'x:1', which does not exist": graph(X, node("y", "Neg", "x:1")),
    "cycle: 'a' -> 'b' -> 'y' -> 'a'": graph(
        node("a", "Neg", "y"), node("b", "Neg", "a"), node("y", "Neg", "b")
    ),
    "control input before": graph(X, node("y", "Neg", "^x", "x")),
    "it takes 2 inputs, not 1": graph(X, node("y", "Mul", "x")),
    "the attribute 'DstT' is missing": graph(X, node("y", "Cast", "x")),
    "the attribute 'DstT' is of the wrong kind": graph(
        X, node("y", "Cast", "x", more='attr { key: "DstT" value { i: 1 } }')
    ),
    "takes 8 bytes, but 4 are given": graph(
        constant("y", f'dtype: DT_FLOAT {shape(2)} tensor_content: "1234"')
    ),
    "incomplete shape [?]": graph(constant("y", f"dtype: DT_FLOAT {shape(-1)}")),
    "larger than the limit": graph(constant("y", f"dtype: DT_FLOAT {shape(2**40, 2**40)}")),
    "do not match their lengths": graph(
        constant("y", f'dtype: DT_STRING {shape(2)} tensor_content: "\\001\\005ab"')
    ),
    "run it with --target": graph(node("y", "NoOp")),
    "is a function recursive?": graph(
        X, node("y", "f", "x"), functions=[function("f", node("a", "f", "x"), result="a:y:0")]
    ),
    "too large once its functions": graph(X, node("y", "f0", "x"), functions=doubling(40)),
    "function 'f': no tensor is given for its result 'y'": graph(
        X, node("y", "f", "x"), functions=[function("f", result="nothing")]
    ),
    "does not join the two branches": graph(X, node("y", "Merge", "x", "x")),
    "has inputs from different branches": graph(
        X, TRUE, node("s", "Switch", "x", "p"), node("y", "Mul", "s:0", "s:1")
    ),
    "inside a loop or a branch": graph(X, TRUE, node("y", "Switch", "x", "p")),
}


@pytest.mark.parametrize("words", FAULTS)
def test_faults_are_explained(shoal, words):
    result = shoal.attempt(FAULTS[words], {}, ["y"])
    assert result.status == 1
    assert words in result.stderr


def test_all_that_is_lacking_is_named_if_it_is_needed(shoal):
    float8 = 'attr { key: "DstT" value { type: DT_FLOAT8_E5M2 } }'
    model = graph(
        X,
        node("a", "f", "x"),
        node("b", "CollectiveReduceV2", "a"),
        node("y", "Cast", "b", more=float8),
        node("unused", "Spare", "x"),
        functions=[function("f", node("n", "Within", "x"), result="n:out:0")],
    )
    result = shoal.attempt(model, {}, ["y"])
    assert result.status == 3
    assert "ops CollectiveReduceV2, Within and the dtype float8_e5m2" in result.stderr
    assert "leave the distribution to Shoal" in result.stderr
    assert shoal.run(model, {}, ["x"]) == [2]


def test_a_long_chain(shoal):
    model = graph(constant("n0"))
    for i in reversed(range(100_000)):
        model.node.add(name=f"n{i + 1}", op="Identity", input=[f"n{i}"])
    assert shoal.run(model, {}, ["n100000"], timeout=20) == [2]


def test_a_function_takes_its_callers_attributes(shoal):
    cast = node("c", "Cast", "x", more='attr { key: "DstT" value { placeholder: "inner" } }')
    call = node("g", "g", "x", more='attr { key: "inner" value { placeholder: "outer" } }')
    model = graph(
        X,
        node("y", "f", "x", more='attr { key: "outer" value { type: DT_INT8 } }'),
        functions=[function("f", call, result="g:y:0"), function("g", cast, result="c:y:0")],
    )
    (y,) = shoal.run(model, {}, ["y"])
    assert (y.dtype, y) == (np.int8, 2)


def test_any_tensor_can_be_fed(shoal):
    with tf.Graph().as_default() as model:
        x = tf1.placeholder(tf.float32, [4], "x")
        left, right = tf.split(x, 2, name="halves")
        scale = tf1.placeholder_with_default(10.0, [], "scale")
        with tf.control_dependencies([scale]):
            tf.identity(left * scale + right, "y")
    pair, whole = np.float32([1, 2]), np.float32([3, 4, 5, 6])
    for feeds, expected in [
        ({"x": whole}, [35, 46]),
        ({"x:0": whole, "scale": np.float32(2)}, [11, 14]),
        ({"x": whole, "halves:1": pair}, [31, 42]),
        ({"halves": pair, "halves:1": pair}, [11, 22]),
    ]:
        assert shoal.run(model, feeds, ["y"])[0].tolist() == expected
    assert shoal.run(model, {"x": whole}, ["x"])[0].tolist() == [3, 4, 5, 6]
    assert "'x' (float32[4])" in shoal.attempt(model, {"halves": pair}, ["y"]).stderr
    assert "has 2 outputs" in shoal.attempt(model, {"halves:2": pair}, ["y"]).stderr
    assert "fed twice" in shoal.attempt(model, {"x": whole, "x:0": whole}, ["y"]).stderr


def test_old_writers_gave_unknown_shapes_as_scalars(shoal):
    model = graph(node("x", "Placeholder", more=FLOAT + 'attr { key: "shape" value { shape {} } }'))
    model.versions.producer = 21
    assert shoal.run(model, {"x": np.float32([1, 2])}, ["x"])[0].tolist() == [1, 2]
    model.versions.producer = 22
    assert "takes float32[]" in shoal.attempt(model, {"x": np.float32([1, 2])}, ["x"]).stderr
