"""Every optimiser op that TensorFlow has, and sparse updates of large tables."""

import re

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from ops.harness import COMPLEX, FLOATS, agreement, case, reals, refusals

tf1 = tf.compat.v1
NAMES = [name for name in dir(tf.raw_ops) if re.match("(Resource)?(Sparse)?Apply", name)]
SCALARS = {"lr_power": -0.5, "l1": 0.2, "epsilon": 0.01}


def updated(name, **given):
    """The variables after the update."""
    variables = {
        argument.name: tf1.Variable(
            given.pop(argument.name), use_resource=not argument.is_ref, validate_shape=False
        )
        for argument in op_def_registry.get(name).input_arg
        if is_variable(argument)
    }
    handles = {key: v.handle if "Resource" in name else v for key, v in variables.items()}
    with tf.control_dependencies([getattr(tf.raw_ops, name)(**handles, **given)]):
        return [v.read_value() for v in variables.values()]


def is_variable(argument):
    return argument.is_ref or argument.type == tf.resource


def update(name, shape=(7, 5), dtype=np.float32, rows=(4, 1, 4, 6, 1, 4), **given):
    """A case with plausible values for all inputs that are not given."""
    gradient = (len(rows), *shape[1:]) if "Sparse" in name else shape
    for argument in op_def_registry.get(name).input_arg:
        key = argument.name
        if is_variable(argument):
            value = reals(*shape, dtype=dtype, low=-0.5, high=0.5) + dtype(key in POSITIVE) * 2
        elif key in ("grad", "delta"):
            value = reals(*gradient, dtype=dtype)
        elif key in ("indices", "global_step"):
            value = np.array(rows if key == "indices" else 3, np.int64)
        else:
            value = np.array(SCALARS.get(key, reals(low=0.3, high=0.9))).astype(dtype)
        given.setdefault(key, value)
    return case(updated, name, **given)


POSITIVE = {"accum", "accum_update", "gradient_squared_accumulator", "ms", "v", "vhat"}


def deduplicated(table, accumulator, gradient, indices):
    """As TensorFlow's optimisers call these ops: the number of rows depends on data."""
    rows, positions = tf.unique(indices)
    sums = tf.math.unsorted_segment_sum(gradient, positions, tf.size(rows))
    inputs = {"var": table, "accum": accumulator, "grad": sums, "indices": rows}
    return updated("ResourceSparseApplyAdagrad", lr=0.1, **inputs)


test_dense = agreement(
    *(update(name) for name in NAMES if "Sparse" not in name),
    *(
        update(f"ResourceApply{n}", use_nesterov=True)
        for n in ("Adam", "Momentum", "KerasMomentum")
    ),
    *(update("ResourceApplyAdam", dtype=dtype) for dtype in FLOATS + COMPLEX[:1]),
    *(update("ResourceApplyRMSProp", shape) for shape in [(), (0, 3)]),
    update("ApplyAdagrad", update_slots=False),
    update("ApplyFtrlV2", multiply_linear_by_lr=True, lr_power=np.float32(-0.3)),
    update("ApplyProximalAdagrad", l1=np.float32(0)),
)

test_sparse = agreement(
    *(update(name) for name in NAMES if name.startswith("ResourceSparse")),
    *(update(name, rows=(2, 0)) for name in NAMES if name.startswith("Sparse")),
    *(update("SparseApplyMomentum", s, use_nesterov=True) for s in [(7,), (7, 2, 3)]),
    update("ResourceSparseApplyAdagrad", rows=()),
    update("ResourceSparseApplyMomentum", dtype=np.float16),
    case(deduplicated, reals(7, 3), reals(7, 3, low=1), reals(5, 3), np.int32([3, 0, 3, 5, 0])),
)

test_refusals = refusals(
    ("'grad' must be float32[7,5]", update("ResourceApplyAdam", grad=reals(5, 7))),
    ("'lr' must have rank 0", update("ResourceApplyAdam", lr=reals(1))),
    ("index 7 is not in [0, 7)", update("ResourceSparseApplyAdagrad", rows=(1, 7))),
    ("'grad' must be float32[6,5]", update("ResourceSparseApplyAdagrad", grad=reals(2, 5))),
)


@pytest.mark.parametrize("workers", [1, 3])
def test_sparse_updates_copy_no_table(shoal, workers):
    shape = (1_000_000, 32)
    with tf.Graph().as_default() as graph:
        table, accumulator = (tf.Variable(tf.ones(shape)) for _ in range(2))
        halves = tf.Variable(tf.ones(shape, tf.float16))
        rows = tf1.placeholder(tf.int32, [256], "rows")
        gradient = tf.gather(table, rows) * 2
        update = tf.raw_ops.ResourceSparseApplyAdagrad(
            var=table.handle, accum=accumulator.handle, lr=0.1, grad=gradient, indices=rows
        )
        with tf.control_dependencies([update]):
            tf.group(
                table.scatter_add(tf.IndexedSlices(gradient, rows)).op,
                accumulator.scatter_div(tf.IndexedSlices(gradient, rows)).op,
                halves.scatter_sub(tf.IndexedSlices(tf.cast(gradient, tf.float16), rows)).op,
                name="step",
            )
        init = tf1.global_variables_initializer().name
    flags = "--init", init, "--target", "step", "-n", workers
    plan = shoal.plan(graph, {"rows": np.arange(256, dtype=np.int32)}, [], *flags)
    tables = np.prod(shape) * (4 + 4 + 2)
    assert plan["peak_bytes_per_worker"] < 1.05 * tables
    assert plan["sent_bytes_per_worker"] < 0.01 * tables
