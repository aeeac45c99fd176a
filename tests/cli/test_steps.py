"""Variables across steps, and shapes that depend on data."""

import numpy as np
import tensorflow as tf

placeholder = tf.compat.v1.placeholder


def test_a_variable_lasts_from_init_through_the_steps(shoal, cluster):
    x = np.arange(35, dtype=np.float32).reshape(7, 5)
    with tf.Graph().as_default() as graph:
        fed = placeholder(tf.float32, x.shape, name="x")
        first = tf.Variable(fed, name="first")
        second = tf.Variable(2 * first.read_value(), name="second")
        tf.identity(second.assign_add(fed), name="y")
    flags = ["--init", "first/Assign", "--init", "second/Assign", "--steps", 4]
    [y] = shoal.run(graph, {"x": x}, ["y"], *flags, on=cluster)
    np.testing.assert_array_equal(y, 6 * x)


def test_variables_that_replace_each_other(shoal, cluster):
    with tf.Graph().as_default() as graph:
        a, b = tf.Variable(tf.zeros(5, tf.int64)), tf.Variable(tf.range(5, dtype=tf.int64))
        tf.compat.v1.global_variables_initializer()
        old_a, old_b = tf.identity(a.read_value(), name="a"), b.read_value()
        with tf.control_dependencies([old_a, old_b]):
            tf.group(a.assign(old_b), b.assign(old_a + old_b), name="advance")
    flags = ["--init", "init", "--target", "advance", "--steps", 11]
    [fibonacci] = shoal.run(graph, {}, ["a"], *flags, on=cluster)
    np.testing.assert_array_equal(fibonacci, 55 * np.arange(5))


def test_a_variable_needs_a_value(shoal, refusal):
    with tf.Graph().as_default() as graph:
        tf.identity(tf.Variable(1.0, name="weight"), name="y")
    assert "weight" in refusal(f"run {shoal.save_model(graph).name} --fetch y")


def test_a_shape_from_a_feed(shoal, cluster):
    x = np.arange(12.0)
    y = shoal.call(lambda x, shape: tf.reshape(x, shape) + 1, x, np.int32([4, 3]), on=cluster)
    np.testing.assert_array_equal(y, x.reshape(4, 3) + 1, strict=True)


def test_a_shape_that_changes_with_each_step(shoal, cluster):
    x = np.arange(12.0)
    with tf.Graph().as_default() as graph:
        step = tf.Variable(0, name="step")
        kept = tf.Variable(0.0, name="kept", dtype=tf.float64)
        tf.compat.v1.global_variables_initializer()
        rows = step.assign_add(1) % 3 + 1
        column = tf.identity(tf.reshape(x, [rows, -1])[:, 0], name="column")
        tf.identity(kept.assign_add(tf.reduce_sum(column)), name="total")
    flags = ["--init", "init", "--steps", 8]
    column, total = shoal.run(graph, {}, ["column", "total"], *flags, on=cluster)
    columns = [x.reshape(step % 3 + 1, -1)[:, 0] for step in range(1, 9)]
    np.testing.assert_array_equal(column, columns[-1], strict=True)
    assert total == sum(map(sum, columns))


def test_fetches_are_cut_to_their_run_time_sizes(shoal, cluster):
    x = np.float32([3, -1, 4, -1, -5, 9, 2])
    some, whole, none = shoal.call(lambda x: (tf.where(x > 0), -x, tf.where(x > 9)), x, on=cluster)
    np.testing.assert_array_equal(some, np.argwhere(x > 0), strict=True)
    np.testing.assert_array_equal(whole, -x, strict=True)
    assert none.shape == (0, 1)


def test_a_seed_chooses_the_random_numbers(shoal):
    def draw(x):
        return x + tf.raw_ops.RandomUniform(shape=[8], dtype=tf.float32)  # ignores a global seed

    draws = [
        shoal.call(draw, np.float32(0), flags=flags).tobytes()
        for flags in ([], ["--seed", 0], ["--seed", 1], ["--seed", 1])
    ]
    assert len(set(draws)) == 3 and draws[2] == draws[3]


def test_training_holds_little_more_than_its_activations(shoal):
    layers, rows, width = 12, 4096, 96
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, width), np.float32)
    first = [np.linalg.qr(random.standard_normal((width, width)))[0] for _ in range(layers)]
    first = np.float32(first)

    def step(weights, x):
        with tf.GradientTape() as tape:
            for w in weights:
                x = tf.tanh(x @ w)
            loss = tf.reduce_mean(x * x)
        gradients = tape.gradient(loss, weights)
        with tf.control_dependencies(gradients):
            return [w.assign_sub(g) for w, g in zip(weights, gradients, strict=True)]

    with tf.Graph().as_default() as graph:
        updated = step([tf.Variable(w) for w in first], placeholder(tf.float32, x.shape, name="x"))
        tf.group(*updated, name="step")
        tf.compat.v1.global_variables_initializer()
        tf.stack(updated, name="weights")
    # Each layer keeps its result. Its gradient is gone when the next is made.
    plan = shoal.plan(graph, {"x": x}, [], "--init", "init", "--target", "step")
    assert plan["peak_bytes_per_worker"] < (layers + 5) * x.nbytes

    weights = [tf.Variable(w) for w in first]
    for _ in range(2):
        step(weights, x)
    [result] = shoal.run(graph, {"x": x}, ["weights"], "--init", "init", "--steps", 2)
    np.testing.assert_allclose(result, np.stack(weights), atol=1e-5)
