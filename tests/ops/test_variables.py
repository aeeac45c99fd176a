"""Resource and reference variables."""

import numpy as np
import pytest
import tensorflow as tf

from ops.harness import agreement, case, reals, refusals

tf1 = tf.compat.v1


def variable(x, resource):
    return tf1.Variable(x, use_resource=resource)


def after(operation, read):
    with tf.control_dependencies(tf.nest.flatten(operation)):
        return read()


def snapshot(v):
    """A read that later updates in place cannot change."""
    return v.read_value() * 1


def ordered_updates(x, resource):
    v = variable(x, resource)
    before = snapshot(v)
    added = after(after(before, lambda: v.assign_add(x * x)), lambda: snapshot(v))
    assigned = after(added, lambda: v.assign(before - added))
    return before, added, after(after(assigned, lambda: v.assign_sub(x)), lambda: snapshot(v))


def updated_in_branch(x, p, resource):
    v = variable(x, resource)
    branch = tf.cond(p, lambda: after(v.assign_add(x), lambda: x + 1), lambda: x)
    return after(branch, lambda: snapshot(v))


def updated_in_loops(x, resource):
    v = variable(x, resource)

    def inner(j):
        update = tf.cond(j < 2, lambda: tf.identity(v.assign_add(snapshot(v))), lambda: x)
        return [after(update, lambda: j + 1)]

    def outer(i):
        done = tf.while_loop(lambda j: j < 3, inner, [i], parallel_iterations=1)
        return [after(done, lambda: i + 1)]

    loop = tf.while_loop(lambda i: i < 3, outer, [0], parallel_iterations=1)
    return after(loop, lambda: snapshot(v))


def updated_in_function(x):
    v = variable(x, True)

    @tf.function(autograph=False)
    def double():
        v.assign_add(v)
        return v + 1

    return after(double(), double)


def updated_in_predicate():
    v = variable(0, True)
    loop = tf.while_loop(lambda i: v.assign_add(1) < 4, lambda i: [i + 1], [0], None, 1)
    return loop, after(loop, v.read_value)


PREDICATES = [np.bool_(True), np.bool_(False)]

test_updates = agreement(
    *(case(ordered_updates, reals(4, 3), resource) for resource in (True, False)),
    *(case(updated_in_branch, reals(4), p, True) for p in PREDICATES),
    *(case(updated_in_branch, reals(4), p, r).with_switches() for p in PREDICATES for r in (0, 1)),
    case(updated_in_loops, reals(4), True),
    *(case(updated_in_loops, reals(4), resource).with_switches() for resource in (True, False)),
    case(updated_in_function, reals(4)),
    case(updated_in_predicate),
    case(lambda x: tf1.is_variable_initialized(variable(x, True)), reals(2)),
    case(lambda x: variable(x, True).sparse_read([2, 0]), reals(4, 2)),
)


def uninitialised(resource):
    return tf1.Variable(1.0, use_resource=resource, collections=[]) + 1


test_refusals = refusals(
    *(("is uninitialised", case(uninitialised, resource)) for resource in (True, False)),
    ("has the shape [2]", case(lambda x: tf1.assign(variable([1.0, 2.0], False), x), reals(3))),
    (
        "the variable is float32[2]",
        case(lambda x: variable([1.0, 2.0], True).assign_add(x), reals(1)),
    ),
)


@pytest.mark.parametrize("resource", [True, False])
def test_reads_come_before_unordered_updates(shoal, resource):
    with tf.Graph().as_default() as graph:
        v = variable(1.0, resource)
        step = tf.identity(v.assign_add(1.0))
        loss = v.read_value() * 10
        init = tf1.global_variables_initializer()
    results = shoal.run(graph, {}, [step.name, loss.name], "--init", init.name, "--steps", 3)
    assert results == [4, 30]
