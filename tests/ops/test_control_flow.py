"""Functions, branches, loops and lists, as TensorFlow 2 and as TensorFlow 1 spell them."""

import json

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import function
from tensorflow.python.ops import list_ops

from ops.harness import Batch, agreement, case, integers, reals, refusals

tf1 = tf.compat.v1
YES, NO = np.bool_(True), np.bool_(False)


def in_both_forms(*cases):
    return agreement(*cases), agreement(*(each.with_switches() for each in cases))


def with_gradient(f):
    def value_and_gradient(x, *others):
        y = f(x, *others)
        return y, tf.convert_to_tensor(tf.gradients(tf.reduce_sum(y * y), x)[0])

    return value_and_gradient


def repeat(count, step, *initial, **options):
    """`count` times values = step(i, *values)."""

    def body(i, *values):
        return i + 1, *tf.nest.flatten(step(i, *values))

    if "shapes" in options:
        options["shape_invariants"] = [tf.TensorShape(s) for s in [[], *options.pop("shapes")]]
    return tf.while_loop(lambda i, *_: i < count, body, [0, *initial], **options)[1:]


def nested_calls(x):
    @tf.function(autograph=False)
    def inner(a):
        return a * 2, tf.reduce_sum(a)

    return tf.function(lambda a: inner(inner(a)[0] + 1), autograph=False)(x)


def direct_calls(x):
    @function.Defun(tf.float32, noinline=True)
    def parts(a):
        return tf.nn.top_k(a, 2).indices, tf.split(a, 2)[1]

    return tf.cond(x[0] > -9, lambda: parts(x), lambda: parts(-x))


test_functions = agreement(case(nested_calls, reals(4, 3)), case(direct_calls, reals(6)))


def simple_branch(x, p):
    return tf.cond(p, lambda: x * x, lambda: tf.tanh(x) + 1)


def nested_branches(x, p, q):
    return tf.cond(p, lambda: simple_branch(x + 1, q), lambda: simple_branch(-x, p))


def same_predicate_twice(x, p):
    return simple_branch(simple_branch(x, p) * 0.5, p)


def guarded_gather(x, i):
    return tf.cond(i < 4, lambda: tf.gather(x, i), lambda: -x[0])


def guarded_assertion(x, p):
    def fail():
        with tf.control_dependencies([tf.raw_ops.Assert(condition=p, data=["no"])]):
            return x + 1

    return tf.cond(p, fail, lambda: x)


def impossible_branch(x, p):
    shapeless = tf1.placeholder_with_default(x, None)
    return tf.cond(p, lambda: x, lambda: tf.matmul(shapeless, shapeless))


def probing_branch(x, p, sizes):
    return tf.cond(
        p, lambda: x * sum(tf.reduce_sum(tf.ones([sizes[i]])) for i in range(3)), lambda: -x
    )


def switch(x, i):
    return tf.switch_case(i, [lambda: x, lambda: x * 2, lambda: x - 1])


test_branches, test_switched_branches = in_both_forms(
    *(case(with_gradient(simple_branch), reals(5, 2), p) for p in (YES, NO)),
    *(case(with_gradient(nested_branches), reals(5), p, q) for p in (YES, NO) for q in (YES, NO)),
    *(case(with_gradient(same_predicate_twice), reals(5), p) for p in (YES, NO)),
    *(case(lambda x, p=p: simple_branch(x, tf.constant(p)), reals(3)) for p in (True, False)),
    *(case(guarded_gather, reals(4, 2), np.int32(i)) for i in (2, 7)),
    *(case(lambda x, p: tf.cond(p, lambda: x[1:], lambda: x), reals(4), p) for p in (YES, NO)),
    *(case(lambda x, p: tf.cond(p, lambda: x[0], lambda: x), reals(4), p) for p in (YES, NO)),
    *(case(switch, reals(4), np.int32(i)) for i in (0, 1, 5, -1)),
    case(guarded_assertion, reals(3), NO),
    case(impossible_branch, reals(2, 3), YES),
    *(case(probing_branch, reals(4), p, np.int32([2, 5, 3])) for p in (YES, NO)),
)


def test_a_branch_that_is_not_taken_makes_no_probes(shoal):
    shoal.call(probing_branch, reals(4), NO, np.int32([2, 5, 3]), flags=["--trace", "trace.json"])
    events = json.loads((shoal.folder / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events].count("step") == 2  # one for the predicate


def power(x, n):
    return repeat(n, lambda i, y: tf.tanh(y * x), x)[0]


def nested_loops(x):
    return repeat(3, lambda i, y: power(y, 2) + x, x)[0]


def triangular_loops(x):
    return repeat(4, lambda i, y: power(y, i) + x, x)[0]


def branch_in_loop(x):
    return repeat(4, lambda i, y: simple_branch(y * 0.5, i % 2 < 1), x)[0]


def loop_in_branch(x, p):
    return tf.cond(p, lambda: power(x, 3), lambda: x)


def until_large(x):
    return tf.while_loop(lambda y: tf.reduce_sum(y * y) < 1e4, lambda y: [y * 1.2], [x])


def conjugate_gradients(a, b):
    def step(x, r, p):
        q = tf.linalg.matvec(a, p)
        alpha = tf.reduce_sum(r * r) / tf.reduce_sum(p * q)
        s = r - alpha * q
        return x + alpha * p, s, s + tf.reduce_sum(s * s) / tf.reduce_sum(r * r) * p

    return tf.while_loop(lambda x, r, p: tf.reduce_sum(r * r) > 1e-20, step, [b * 0, b, b])[0]


def shared_with_predicate(x):
    """Only TensorFlow 1 lets the body use what the predicate computed."""
    held = []

    def predicate(y):
        held.append(y * 2)
        return tf.reduce_sum(tf.abs(held[0])) < 100

    return tf.while_loop(predicate, lambda y: [held[0] + y], [x])


MATRIX = np.eye(7) * 4 - np.eye(7, k=1) - np.eye(7, k=-1)

test_loops, test_switched_loops = in_both_forms(
    *(case(with_gradient(power), reals(4, 2), n) for n in (0, 1, 5, np.int32(0), np.int32(20))),
    *(case(with_gradient(f), reals(4)) for f in (nested_loops, triangular_loops, branch_in_loop)),
    *(case(with_gradient(loop_in_branch), reals(4), p) for p in (YES, NO)),
    case(with_gradient(lambda x: tf.nest.flatten(until_large(x))[0]), reals(4, dtype=float)),
    case(conjugate_gradients, MATRIX, reals(7, dtype=float)),
    case(lambda x: repeat(5, lambda i, s: s + x[i], x[0]), reals(5, 3)),
    case(lambda x: repeat(5, lambda i, s: s + tf.reduce_sum(x[:i], 0), x[0]), reals(5, 3)),
    case(lambda x: repeat(4, lambda i, s: s + x[i : i + 2], x[:2], shapes=[None]), reals(5, 3)),
    case(
        lambda x, n: repeat(3, lambda i, y: y + tf.ones([n]), x, shapes=[None]),
        reals(4),
        np.int32(4),
    ),
    case(lambda: repeat(4, lambda i, s: s + tf.reduce_sum(tf.range(i)), 0)),
)

test_predicate_values = agreement(case(shared_with_predicate, reals(3)).with_switches())


def append_rows(x, count):
    def step(i, rows):
        return tf.concat([rows, tf.reduce_sum(rows, 0, True) + x], 0)

    return repeat(count, step, x[:0], shapes=[[None, 3]])


def keep_positive(x):
    def step(i, kept):
        return tf.cond(x[i] > 0, lambda: tf.concat([kept, [x[i]]], 0), lambda: kept)

    return repeat(9, step, x[:0], shapes=[[None]])


test_growth, test_switched_growth = in_both_forms(
    *(case(append_rows, reals(2, 3) / 8, count) for count in (0, 1, 6, np.int32(17))),
    case(keep_positive, reals(9)),
    case(lambda x: repeat(4, lambda i, y: tf.concat([y, -y], 0), x, shapes=[[None]]), reals(3)),
    case(lambda x: repeat(3, lambda i, y: y[1:], x, shapes=[[None]]), reals(5)),
    case(lambda x: repeat(3, lambda i, y: y[None], x, shapes=[None]), reals(2)),
)


def recurrent(x, w):
    return tf.scan(lambda state, row: tf.tanh(state @ w + row), x)


def written_in_loop(x, count):
    array = tf.TensorArray(x.dtype, 0, dynamic_size=True, element_shape=x.shape)
    (array,) = repeat(count, lambda i, a: a.write(i, x * tf.cast(i, x.dtype)), array)
    return array.stack()


def ragged(x):
    array = tf.TensorArray(x.dtype, 3, infer_shape=False, clear_after_read=False).split(
        x, [1, 4, 2]
    )
    return array.concat(), array.read(1), array.size()


def prefixes(x):
    array = tf.TensorArray(x.dtype, 4, infer_shape=False)
    return repeat(4, lambda i, a: a.write(i, x[:i]), array)[0].concat()


def map_twice(x):
    return tf.map_fn(lambda row: tf.map_fn(tf.square, row), x)


def shuffled(x):
    return tf.TensorArray(x.dtype, 4).scatter([2, 0, 3, 1], x).gather([3, 0])


test_arrays, test_switched_arrays = in_both_forms(
    case(with_gradient(recurrent), reals(5, 4, 3), reals(3, 3) / 2),
    case(map_twice, reals(3, 2)),
    *(case(with_gradient(written_in_loop), reals(3), n) for n in (1, 4, np.int32(18))),
    case(written_in_loop, integers(3), np.int32(0)),
    case(ragged, reals(7, 2)),
    case(prefixes, reals(4, 2)),
    case(with_gradient(shuffled), reals(4, 2)),
)


def stack_of(items):
    return list_ops.tensor_list_stack(items, tf.float32)


def rows_of(x):
    return list_ops.tensor_list_from_tensor(x, x.shape[1:])


def push_and_pop(x):
    items, last = list_ops.tensor_list_pop_back(rows_of(x), x.dtype)
    items = list_ops.tensor_list_push_back(items, last * 2)
    return stack_of(items), list_ops.tensor_list_length(items)


def regrown(x):
    return stack_of(list_ops.tensor_list_resize(list_ops.tensor_list_resize(rows_of(x), 1), 5))


test_lists = agreement(
    case(with_gradient(map_twice), reals(3, 2)),
    case(push_and_pop, reals(4, 2)),
    case(regrown, reals(4, 2)),
    case(lambda x: stack_of(tf.raw_ops.ZerosLike(x=rows_of(x))), reals(4, 2)),
    case(lambda x: stack_of(tf.add_n([rows_of(x), rows_of(x * x)])), reals(4, 2)),
    case(lambda x: stack_of(rows_of(tf.boolean_mask(x, x[:, 0] > 0))), reals(9, 2)),
    case(lambda: stack_of(list_ops.tensor_list_reserve([2], 3, tf.float32))),
)


@pytest.mark.parametrize("switches", [False, True])
def test_loops_need_no_look_at_the_data(shoal, switches):
    cases = [
        case(with_gradient(recurrent), reals(5, 4, 3), reals(3, 3)),
        case(with_gradient(triangular_loops), reals(4)),
        case(append_rows, reals(2, 3), 20_000),
        case(conjugate_gradients, MATRIX, reals(7, dtype=float)),
    ]
    batch = Batch([each.with_switches() if switches else each for each in cases])
    assert batch.plan_by_shapes(shoal)["workers"] == 1


def set_wrong_shape(x):
    return stack_of(
        list_ops.tensor_list_set_item(list_ops.tensor_list_reserve([2], 3, x.dtype), 0, x)
    )


def assert_in_loop(x):
    def step(i, y):
        with tf.control_dependencies([tf.Assert(i < 2, ["third trip", y])]):
            return y + 1

    return repeat(4, step, x)


test_refusals = refusals(
    (
        "index 7 is not in [0, 3)",
        case(lambda i: tf.TensorArray("int32", 3).write(i, 1).stack(), np.int32(7)),
    ),
    ("cannot hold a float32[3]", case(set_wrong_shape, reals(3))),
    ("assertion failed: [third trip]", case(assert_in_loop, reals(3))),
    ("assertion failed: [third trip]", case(assert_in_loop, reals(3)).with_switches()),
    ("float32[2,3], float32[2,3]", case(impossible_branch, reals(2, 3), NO)),
    ("index 3 is not in", case(lambda x: repeat(4, lambda i, s: s + x[i], x[0]), reals(3))),
)


def ever_flatter(x, trips):
    """Its value changes rank, so the loop must be written out."""

    def step(_, y):
        return tf.reshape(y, tf.concat([[-1], tf.ones(2 - tf.rank(y), tf.int32)], 0))

    return repeat(trips, step, x, shapes=[None])


def filled_by_data(x, trips):
    """Each trip needs a probe, although the predicate does not."""
    return repeat(trips, lambda _, n: tf.reduce_max(tf.fill([n], n)), x)


def probes_in_some_trips(x, sizes):
    """What its branch probes for is the same in each trip, so the loop is not written out."""
    return repeat(20_000, lambda i, y: probing_branch(y, tf.equal(i % 7000, 0), sizes), x)


test_written_out = agreement(
    case(ever_flatter, reals(3), 101),
    case(filled_by_data, np.int32(3), 5),
    case(probes_in_some_trips, reals(3), np.int32([2, 5, 3])),
)
test_too_long_to_write_out = pytest.mark.long(
    refusals(
        ("limit of 10000 trips", case(ever_flatter, reals(3), 2**30)),
        ("limit of 500 probes", case(ever_flatter, reals(3), np.int32(2**30))),
        ("limit of 500 probes", case(filled_by_data, np.int32(3), 9999)),
    )
)
