"""What clients send, as seeds. See protos/library.proto and protos/tensorflow/eager.proto."""

import re
import struct
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from serve.wire import field

PROTOCOL = (Path(__file__).parents[2] / "protos/library.proto").read_text()
KINDS = {name: int(number) for name, number in re.findall(r" ([A-Z_]+) = (\d+);", PROTOCOL)}
FLOAT32, INT32 = 12, 4


def array(*shape, dtype=FLOAT32, data=None):
    values = np.arange(np.prod(shape), dtype="f" if dtype == FLOAT32 else "i").tobytes()
    sizes = b"".join(field(2, size) for size in shape)
    return field(8, field(1, dtype) + sizes + field(3, values if data is None else data))


def integers(*values):
    return array(len(values), dtype=INT32, data=np.int32(values).tobytes())


def operand(value):
    """A float is a number, a list of one integer is an index, and an integer is a handle."""
    if isinstance(value, float):
        return struct.pack("<Qd", KINDS["IMMEDIATE_NUMBER"], value)
    if isinstance(value, list):
        return struct.pack("<Qq", KINDS["IMMEDIATE_INDEX"], *value)
    return struct.pack("<Qq", value, 0)


def call(kind, result=0, operands=(), text="", details="", objects=(), more=b""):
    parts = [field(1, KINDS[kind]), field(4, 1), more]
    if result:
        parts += [b"\x29" + struct.pack("<Q", result), field(6, 1)]
    given = {7: b"".join(map(operand, operands)), 10: text, 11: details}
    given[9] = b"".join(struct.pack("<Q", each) for each in objects)
    return field(1, b"".join(parts + [field(*pair) for pair in given.items() if pair[1]]))


def stream(*messages):
    return b"".join(field(1, message) for message in messages)


def on_a_matrix(*calls):
    """The matrix is 10, and 11 is shown."""
    return stream(call("UPLOAD", 10, more=array(2, 3)) + b"".join(calls) + call("FORMAT", 0, [11]))


def function(handle, op, *operands, parameters=(30,)):
    scalars = b"".join(call("PARAMETER", each, more=array(data=b"")) for each in parameters)
    return call("RECORD") + scalars + call("OP", 31, operands, op) + call("RETURN", handle, [31])


SUM = call("OP", 12, [10, KINDS["IMMEDIATE_ALL_AXES"]], "Sum", "keep_dims=false")
ASSIGN = call("OP", 0, [11, 10], "AssignAddVariableOp")
LIBRARY_PROGRAMS = [
    on_a_matrix(call("OP", 11, [10, 10], "MatMul", "transpose_b=true"), call("TYPE", 0, [11])),
    on_a_matrix(call("OP", 11, [10, 10], "Einsum", "equation='ab,cb->ac'")),
    on_a_matrix(
        call("OP", 11, [10, 10, [0]], "ConcatV2"), call("SPLIT", 0, [11], more=field(13, 1))
    ),
    on_a_matrix(call("OP", 11, [10], "Cast", "DstT=int32"), call("PIN", 0, [11])),
    on_a_matrix(call("OP", 11, [10], "Transpose", more=array(2, dtype=INT32))),
    on_a_matrix(call("OP", 11, [10], "EnsureShape", "shape=-1,3"), call("REPLICATE", 0, [11])),
    on_a_matrix(call("OP", 11, [10], "AsString", "precision=2 width=8 fill='0'")),
    on_a_matrix(
        call("UPLOAD", 12, more=array(1, 4, 4, 1)),
        call("OP", 11, [12], "MaxPool", "ksize=1,2,2,1 strides=1,2,2,1 padding=SAME"),
    ),
    on_a_matrix(call("OP", 11, [10], "ShoalArgMax", more=array(1, dtype=INT32))),
    on_a_matrix(
        call("OP", 11, [], "ShoalIota", "dtype=float32 axis=1", more=array(2, dtype=INT32))
    ),
    on_a_matrix(call("OP", 12, [10], "ShoalTranspose"), call("OP", 11, [10, 12], "ShoalMatMul")),
    on_a_matrix(call("OP", 11, [10], "ShoalPolynomial", more=array(3))),
    *(
        on_a_matrix(
            function(20, "Maximum", 30, 29, parameters=(30, 29)),
            call("OP", 11, [10, 0.0], op, "by=function", [20], b"".join(lists)),
        )
        for op, lists in [
            ("ShoalReduce", [integers(1)]),
            ("ShoalScan", [array(dtype=INT32)]),
            ("ShoalReduceWindow", [integers(1, 2)] * 2 + [integers(0, 1)] * 2),
        ]
    ),
    on_a_matrix(call("TRACK"), SUM, call("GRADIENTS", 11, [12, 10]), call("FREE", objects=[12])),
    on_a_matrix(
        call("VARIABLE", 11, [10]),
        ASSIGN,
        call("SAVE", 0, [11], "saved", "v"),
        call("RESTORE", 0, [11], "saved", "v"),
    ),
    on_a_matrix(call("WRITE_FILE", 0, [10], "x.npy"), call("READ_FILE", 11, text="x.npy")),
    on_a_matrix(
        function(20, "Less", 30, 5.0),
        function(21, "AddV2", 30, 1.0),
        call("WHILE", 12, [0.0], objects=[20, 21]),
        call("CALL", 13, [12], objects=[20]),
        call("IF", 11, [13, 12], objects=[21, 21]),
    ),
    on_a_matrix(
        call("LOAD_MODEL", 20, text="graph.pbtxt"),
        call("SUBGRAPH", 21, objects=[20], more=field(14, "x") + field(14, "y") + field(14, "")),
        call("CALL", 11, [10], objects=[21]),
        call("SIGNATURE", 22, objects=[20]),
        call("RECOVER"),
        call("MODEL_VARIABLE", 23, text="v", objects=[20]),
    ),
    stream(
        call("HELLO", more=field(13, 1)) + call("UPLOAD", 10, more=array(4, data=b"")),
        bytes(16),
        call("FETCH", 0, [10], more=field(12, INT32) + field(13, 4)),
        call("STRINGS", 11, more=array(1, data=b"") + field(14, "a b")) + call("FORMAT", 0, [11]),
        call("REFUSE", text="no") + call("RECOVER") + call("WAIT"),
    ),
]


def eager_requests(graph, feeds):
    """The graph's nodes as ops, one after another."""
    library = graph.library
    items = [field(4, field(1, each) + field(3, library)) for each in library.function[:1]]
    numbers = {node.name: number for number, node in enumerate(graph.node, 1)}
    for node in graph.node:
        number = field(1, numbers[node.name])
        if node.op == "Placeholder":
            items.append(field(3, number + field(2, tf.make_tensor_proto(feeds[f"{node.name}:0"]))))
            continue
        parts = [field(5, field(1, key) + field(2, value)) for key, value in node.attr.items()]
        for name, _, output in (each.partition(":") for each in node.input if each[0] != "^"):
            parts.append(field(10, field(1, field(1, numbers[name]) + field(2, int(output or 0)))))
        items.append(field(2, number + field(2, node.op) + b"".join(parts)))
    items += [field(1, field(1, 1)), field(6, b"")]
    return stream(b"".join(field(3, item) for item in items))


def session_requests(graph, feeds, fetch):
    """A step, a callable and a partial run, numbered as in targets/session.c."""
    tensors = {name: tf.make_tensor_proto(array) for name, array in feeds.items()}
    step = b"".join(field(2, field(1, name) + field(2, x)) for name, x in tensors.items())
    step += field(3, fetch)
    callable_options = b"".join(field(1, name) for name in feeds) + field(2, fetch)
    requests = [
        (1, field(1, graph)),
        (2, field(2, field(1, field(1, "more") + field(2, "NoOp")))),
        (3, step + field(4, "more") + field(5, field(1, 3))),
        (5, field(2, callable_options)),
        (6, field(2, 1) + b"".join(field(3, x) for x in tensors.values())),
        (7, field(2, 1)),
        (4, b"".join(field(2, name) for name in feeds) + field(3, fetch)),
        (11, step),
    ]
    return b"".join(field(*request) for request in requests)
