"""The training step of a language model of any size, as a graph that holds no weights."""

import tensorflow as tf

v1 = tf.compat.v1


def variable(name, *shape):
    return v1.get_variable(name, shape, initializer=v1.random_normal_initializer(0, 0.02))


def filled(name, width, initializer):
    return v1.get_variable(name, [width], initializer=initializer())


def affine(name, x, width):
    bias = filled(f"{name}_bias", width, v1.zeros_initializer)
    return tf.nn.bias_add(x @ variable(name, x.shape[1], width), bias)


def norm(name, x):
    mean, variance = tf.nn.moments(x, [1], keepdims=True)
    scale = filled(f"{name}_scale", x.shape[1], v1.ones_initializer)
    shift = filled(f"{name}_shift", x.shape[1], v1.zeros_initializer)
    return (x - mean) * tf.math.rsqrt(variance + 1e-5) * scale + shift


def layer(x, by_head, future):
    width = x.shape[1]
    h = norm("before_attention", x)
    q, k, v = (
        tf.transpose(tf.reshape(affine(name, h, width), by_head), (0, 2, 1, 3))
        for name in ("query", "key", "value")
    )
    scores = tf.matmul(q, k, transpose_b=True, name="scores")
    mixed = tf.nn.softmax(scores * by_head[3] ** -0.5 + future) @ v
    x += affine("mix", tf.reshape(tf.transpose(mixed, (0, 2, 1, 3)), x.shape), width)
    return x + affine("down", tf.nn.gelu(affine("up", norm("before_up", x), 4 * width)), width)


def training_graph(layers, width, heads, sequences, length, vocabulary):
    """Feeds: `tokens` and `labels`. Targets: `init` and `train`, an Adam step. Fetch: `loss`."""
    with tf.Graph().as_default() as graph:
        v1.set_random_seed(1)
        tokens = v1.placeholder(tf.int32, (sequences, length), "tokens")
        labels = v1.placeholder(tf.int32, (sequences * length,), "labels")
        x = tf.gather(variable("words", vocabulary, width), tokens)
        x = tf.reshape(x + variable("places", length, width), (-1, width))
        future = tf.cast(tf.range(length) > tf.range(length)[:, None], tf.float32) * -1e9
        for i in range(layers):
            with v1.variable_scope(f"layer{i}"):
                x = layer(x, (sequences, length, heads, width // heads), future)
        logits = affine("last", x, vocabulary)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        weights = v1.trainable_variables()
        gradients = tf.gradients(tf.reduce_mean(losses, name="loss"), weights)
        rows = gradients[0]  # of the table of words; a sparse update's shapes depend on the text
        gradients[0] = tf.math.unsorted_segment_sum(rows.values, rows.indices, vocabulary)
        pairs = zip(gradients, weights, strict=True)
        v1.train.AdamOptimizer(1e-4).apply_gradients(pairs, name="train")
        v1.global_variables_initializer()
    return graph


def giant_step(layers, memory_limit, workers=1024):
    """With 48 layers it has 7 billion parameters. Also gives `plan`'s flags."""
    graph = training_graph(layers, 3456, heads=32, sequences=256, length=512, vocabulary=32000)
    flags = ["--shape", "tokens=256x512", "--shape", "labels=131072", "--init", "init"]
    return graph, [*flags, "--target", "train", "-n", workers, "--memory-limit", memory_limit]
