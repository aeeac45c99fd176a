"""Checks the op table against TensorFlow's registry, and against the manual."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from bench.op_cases import CASES
from ops.harness import families
from support import BINARY

OPS = Path(__file__).parents[2] / "master/ops"
STRINGS = r'\s*((?:"[^"]*"\s*)+),'


def entries():
    """The four strings of each entry, with macros expanded."""
    headers = "".join(path.read_text() for path in OPS.glob("*.h"))
    for path in sorted(OPS.glob("families/*.c")):
        source = re.sub(r"#(include|pragma).*", "", headers + path.read_text())
        expanded = subprocess.check_output(["cc", "-E", "-P", "-w", "-"], input=source, text=True)
        table = expanded[expanded.index(f"OpSpec {path.stem}_ops[]") :]
        for found in re.findall(r"\{" + STRINGS * 4, table):
            yield ["".join(re.findall('"([^"]*)"', strings)) for strings in found]


def spelling(argument):
    length = argument.number_attr or argument.type_list_attr
    return f"{argument.name}*{length}" if length else argument.name


def is_default(text, attribute):
    value = attribute.default_value
    kind = attribute.type.removeprefix("list(").removesuffix(")")
    if kind == "shape":
        return text == ""
    field, parse = {
        "int": ("i", int),
        "float": ("f", np.float32),
        "bool": ("b", {"true": True, "false": False}.get),
        "string": ("s", lambda source: source.encode().decode("unicode_escape").encode()),
        "type": ("type", lambda name: tf.as_dtype(name).as_datatype_enum),
    }[kind]
    if kind == attribute.type:
        return parse(text) == getattr(value, field)
    return [parse(item) for item in text.split(",") if item] == list(getattr(value.list, field))


def faults(name, inputs, outputs, attributes):
    definition = op_def_registry.get(name)
    if definition is None:
        return
    if len(inputs.split()) != len(definition.input_arg):
        yield f"{name}: the inputs are {[spelling(each) for each in definition.input_arg]}"
    wanted = [spelling(each) for each in definition.output_arg]
    if outputs.lstrip("&").split() != wanted:
        yield f"{name}: the outputs are {wanted}"
    known = {attribute.name: attribute for attribute in definition.attr}
    for word in attributes.split():
        key, has_default, text = word.partition("=")
        # A lowering that several ops share may read an attribute that only some of them have.
        if key not in known:
            if not has_default:
                yield f"{name}: there is no attribute {key}"
        elif known[key].HasField("default_value") and not (
            has_default and is_default(text, known[key])
        ):
            yield f"{name}: the default of {key} is {known[key].default_value}".strip()


def test_table_matches_registry():
    table = list(entries())
    assert len(table) > 100
    assert [fault for entry in table for fault in faults(*entry)] == []


def test_the_manual_lists_the_op_table():
    script = OPS.parents[1] / "tools/list_ops.py"
    page = subprocess.check_output([sys.executable, script, BINARY], text=True)
    assert (OPS.parents[1] / "docs/ops.md").read_text() == page, (
        "run tools/list_ops.py > docs/ops.md"
    )


def test_every_family_is_timed():
    timed = set()
    for function, make_arrays in CASES.values():
        with tf.Graph().as_default() as graph:
            function(*(tf.compat.v1.placeholder(x.dtype, x.shape) for x in make_arrays(4)))
        timed |= {node.type for node in graph.get_operations()}
    untimed = {name for name, ops in families().items() if not timed.intersection(ops)}
    assert not untimed
