"""One or more ops of each family, as functions of random arrays. `n` is 8 for the small size and
64 for the large one."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_library

R = tf.raw_ops
RANDOM = np.random.default_rng(0)


def reals(*shape, dtype="float32"):
    return RANDOM.uniform(0.1, 0.9, shape).astype(dtype)


def integers(limit, *shape):
    return RANDOM.integers(0, limit, shape, "int32")


def matrix(n, dtype="float32"):
    return reals(32 * n, 16 * n, dtype=dtype)


def matrices(n, dtype="float32"):
    return matrix(n, dtype), matrix(n, dtype)


def one_matrix(n):
    return (matrix(n),)


def complex_matrices(n):
    return [x + 1j * x[::-1] for x in matrices(n)]


def integer_matrices(n):
    return integers(1000, 32 * n, 16 * n), 1 + integers(30, 32 * n, 16 * n)


def images(n, channels=64):
    return reals(8, n, n, channels)


def one_image(n):
    return (images(n),)


def squares(n, dtype="float32"):
    return reals(16 * n, 16 * n, dtype=dtype), reals(16 * n, 16 * n, dtype=dtype)


def definite(n):
    x = reals(8 * n, 8 * n) - 0.5
    return x @ x.T + np.eye(8 * n, dtype="float32") * n, reals(8 * n, n)


def rows_and_indices(n):
    return reals(n * 512, 64), integers(n * 64, n * 512)


def filtered(*filter_shape):
    return lambda n: (images(n), reals(*filter_shape) - 0.5)


def gradient(function, position):
    """The gradient of the sum of the function's squares, with its forward pass."""

    def differentiate(*inputs):
        return tf.gradients(tf.nn.l2_loss(function(*inputs)), inputs[position])[0]

    return differentiate


def convolve(stride):
    return lambda x, w: tf.nn.conv2d(x, w, stride, "SAME")


def depthwise(x, w):
    return tf.nn.depthwise_conv2d(x, w, [1, 1, 1, 1], "SAME")


def max_pool(x):
    return tf.nn.max_pool2d(x, 3, 2, "SAME")


def average_pool(x):
    return tf.nn.avg_pool2d(x, 3, 2, "SAME")


def batch_norm(x):
    ones = tf.ones(x.shape[-1])
    return tf.compat.v1.nn.fused_batch_norm(x, ones, ones)[0]


def count_up(x):
    return tf.while_loop(lambda i, _: i < 100, lambda i, y: (i + 1, y * 0.5 + x), (0, x))[1]


def look_up(keys):
    entries = tf.lookup.KeyValueTensorInitializer(
        tf.range(0, 30_000, 3, dtype=tf.int64), tf.range(10_000, dtype=tf.int64)
    )
    return tf.lookup.StaticHashTable(entries, -1).lookup(tf.cast(keys, tf.int64))


def adam(gradients):
    var, m, v = (tf.Variable(tf.ones(gradients.shape)).handle for _ in range(3))
    rates = {"lr": 0.01, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-7}
    powers = {"beta1_power": 0.9, "beta2_power": 0.999}
    with tf.control_dependencies(
        [R.ResourceApplyAdam(var=var, m=m, v=v, grad=gradients, **rates, **powers)]
    ):
        return R.ReadVariableOp(resource=var, dtype=tf.float32)[0, :8] + 0


def sparse_update(updates, indices):
    table = tf.Variable(tf.zeros([updates.shape[0] * 4, 64])).handle
    with tf.control_dependencies(
        [R.ResourceScatterAdd(resource=table, indices=indices, updates=updates)]
    ):
        return R.ResourceGather(resource=table, indices=[0, 1], dtype=tf.float32)


def decomposed(function):
    """The matrix again, since the signs of its vectors are open."""

    def recomposed(a, _):
        values, *vectors = function(a)
        return tf.matmul(vectors[0] * values, vectors[-1], transpose_b=True)

    return recomposed


def fused_dense(x, w):
    inputs = {"a": x, "b": w, "args": [w[0]], "fused_ops": ["BiasAdd", "Relu"]}
    defaults = dict.fromkeys(["transpose_a", "transpose_b", "epsilon", "leakyrelu_alpha"])
    return op_def_library.apply_op("_FusedMatMul", "dense", **inputs, **defaults)


def crop(x, corners, numbers):
    boxes = tf.concat([corners / 2, corners / 2 + 0.5], 1)
    return tf.image.crop_and_resize(x, boxes, numbers, [x.shape[1] // 2] * 2)


def lstm(x, w):
    state, none = tf.zeros([x.shape[1], x.shape[2]]), tf.zeros(x.shape[2])
    peepholes = dict.fromkeys(["wci", "wcf", "wco"], none)
    inputs = {"x": x, "cs_prev": state, "h_prev": state, "w": w, "b": w[0], **peepholes}
    return R.BlockLSTM(seq_len_max=np.int64(x.shape[0]), **inputs).h


def ragged_rows(n):
    splits = np.cumsum([0, *integers(32, n * n * 4)])
    return reals(splits[-1]), splits


def padded_rows(values, splits):
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False).to_tensor()


def sparse_product(indices, values, dense):
    shape = [dense.shape[0]] * 2
    return tf.sparse.sparse_dense_matmul(tf.SparseTensor(indices, values, shape), dense)


def sparse_and_dense(n):
    places = np.unique(integers(64 * n, 16 * n * n, 2).astype("int64"), axis=0)
    return places, reals(len(places)), reals(64 * n, 64)


def through_tensor_array(x):
    handle, flow = R.TensorArrayV3(size=x.shape[0], dtype=x.dtype)
    rows = tf.range(x.shape[0])
    flow = R.TensorArrayScatterV3(handle=handle, indices=rows, value=x, flow_in=flow)
    return R.TensorArrayGatherV3(handle=handle, indices=rows[::-1], flow_in=flow, dtype=x.dtype)


def accumulate(x):
    total = tf.Variable(tf.zeros(x.shape)).handle
    with tf.control_dependencies([R.AssignAddVariableOp(resource=total, value=x)]):
        return R.ResourceGather(resource=total, indices=[0, 1], dtype=tf.float32)


def words(n):
    return (integers(10**6, n * n * 256).astype("S"),)


def lines(n):
    rows = zip(reals(n * n * 16), integers(10**5, n * n * 16), strict=True)
    return (np.array([f'{x},{i},{-x},"{i}, or so",word' for x, i in rows], "S"),)


def decode_lines(texts):
    return tf.io.decode_csv(texts, [0.0, 0, 0.0, "", ""])[2]


FIXED = {"x": tf.io.FixedLenFeature([8], tf.float32), "n": tf.io.FixedLenFeature([], tf.int64)}
LISTED = {"ids": tf.io.VarLenFeature(tf.int64)}


def examples(n):
    def serialise(i):
        example = tf.train.Example()
        features = example.features.feature
        features["x"].float_list.value.extend(reals(8))
        features["n"].int64_list.value.append(i + 1)
        features["ids"].int64_list.value.extend(1 + integers(10**5, 1 + i % 9))
        features["word"].bytes_list.value.append(b"word %d" % i)
        return example.SerializeToString() + b"\x10\x01"  # NumPy would drop a last byte of 0

    return (np.array([serialise(i) for i in range(n * n)], "S"),)


def at_first(op):
    tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS, op)


def next_batch(transform):
    """Each step takes as many elements as there are rows, from a dataset of the rows."""

    def take(rows):
        endless = tf.data.Dataset.from_tensor_slices(rows).repeat()
        iterator = tf.compat.v1.data.make_initializable_iterator(transform(endless, rows.shape[0]))
        at_first(iterator.initializer)
        return tf.nest.flatten(iterator.get_next(), expand_composites=True)[0]

    return take


def batch_sparse(rows, count):
    return rows.map(lambda row: tf.SparseTensor([[0], [5]], row[:2], [9])).batch(count)


def parse_each(features):
    return lambda records, count: records.map(
        lambda record: tf.io.parse_single_example(record, features)
    ).batch(count)


def batch_ragged(rows, count):
    return rows.map(
        lambda row: tf.RaggedTensor.from_row_splits(row, [0, 5, 32], validate=False)
    ).batch(count)


def slices(n):
    return (reals(n * n, 32),)


SAVED = {"tensor_names": ["x", "y"], "shape_and_slices": ["", ""]}


def save(x, y):
    with tf.control_dependencies([R.SaveV2(prefix="saved", tensors=[x, y], **SAVED)]):
        return x[0] + y[0]


def restore(prefixes):
    """From the first, which is another way to name one file at each step."""
    n = prefixes.shape[0] // 16
    at_first(
        R.SaveV2(
            prefix="saved",
            tensors=[tf.fill([32 * n, 16 * n], value) for value in (1.0, 2.0)],
            **SAVED,
        )
    )
    return tf.add_n(R.RestoreV2(prefix=prefixes[0], dtypes=[tf.float32] * 2, **SAVED))


# name: (function, its arrays)
CASES = {
    "add": (tf.add, matrices),
    "add-float16": (tf.add, lambda n: matrices(n, "float16")),
    "add-broadcast": (lambda x: x + x[:, :1], one_matrix),
    "multiply-complex": (tf.multiply, complex_matrices),
    "divide-integers": (tf.math.floordiv, integer_matrices),
    "modulo": (tf.math.floormod, matrices),
    "power": (tf.pow, matrices),
    "bitwise": (tf.bitwise.left_shift, integer_matrices),
    "compare-select": (lambda x, y: tf.where(x < y, x, 0.0), matrices),
    "cast": (lambda x: tf.cast(x * 100, tf.int32), one_matrix),
    "activation": (tf.nn.elu, one_matrix),
    "sine": (tf.sin, one_matrix),
    "exp-float64": (tf.exp, lambda n: (matrix(n, "float64"),)),
    "lgamma": (tf.math.lgamma, one_matrix),
    "igamma": (tf.math.igamma, lambda n: matrices(n // 4)),
    "quantise": (lambda x: tf.quantization.fake_quant_with_min_max_args(x, 0, 1), one_matrix),
    "bucketize": (
        lambda x: R.Bucketize(input=x, boundaries=[i / 32 for i in range(32)]),
        one_matrix,
    ),
    "random-uniform": (
        lambda x, s: tf.random.stateless_uniform(x.shape, s),
        lambda n: (matrix(n), integers(9, 2)),
    ),
    "random-normal": (
        lambda x, s: tf.random.stateless_normal(x.shape, s),
        lambda n: (matrix(n), integers(9, 2)),
    ),
    "transpose": (tf.transpose, one_matrix),
    "transpose-images": (lambda x: tf.transpose(x, [0, 3, 1, 2]), one_image),
    "concatenate": (lambda x, y: tf.concat([x, y], 1), matrices),
    "stack-last": (lambda x, y: tf.stack([x, y], -1), matrices),
    "slice": (lambda x: x[1:, 3::2], one_matrix),
    "pad": (lambda x: tf.pad(x, [[1, 2], [3, 4]]), one_matrix),
    "mirror-pad": (lambda x: tf.pad(x, [[1, 2], [3, 4]], "REFLECT"), one_matrix),
    "tile": (lambda x: tf.tile(x, [2, 2]), one_matrix),
    "reverse": (lambda x: tf.reverse(x, [1]), one_matrix),
    "roll": (lambda x: tf.roll(x, 5, 1), one_matrix),
    "space-to-depth": (lambda x: tf.nn.space_to_depth(x, 2), one_image),
    "band": (lambda x: tf.linalg.band_part(x, 3, -1), one_matrix),
    "one-hot": (lambda i: tf.one_hot(i, 100), lambda n: (integers(100, n * n * 8),)),
    "gather-rows": (tf.gather, rows_and_indices),
    "gather-elements": (
        lambda x, i: tf.gather(tf.reshape(x, [-1]), i),
        lambda n: (matrix(n), integers(n * n, n * n * 256)),
    ),
    "scatter": (lambda x, i: tf.tensor_scatter_nd_add(x, i[:, None], x), rows_and_indices),
    "segment-sum": (
        lambda x, i: tf.math.unsorted_segment_sum(x, i, x.shape[0] // 8),
        rows_and_indices,
    ),
    "partition": (lambda x, i: tf.dynamic_partition(x, i % 2, 2)[0], rows_and_indices),
    "bincount": (
        lambda i: tf.math.bincount(i, minlength=1000, maxlength=1000),
        lambda n: (integers(1000, n * n * 256),),
    ),
    "where": (lambda x: tf.where(x > 0.5), one_matrix),
    "unique": (lambda i: tf.unique(i)[1], lambda n: (integers(n * n, n * n * 64),)),
    "broadcast": (lambda x: tf.broadcast_to(x[:, :1], x.shape), one_matrix),
    "range": (lambda x: tf.range(x[0, 0] * 0, x.shape.num_elements()), one_matrix),
    "check-numerics": (lambda x: tf.debugging.check_numerics(x, "") * 2, one_matrix),
    "unravel": (
        lambda i: tf.unravel_index(i, [99, 9, 12]),
        lambda n: (integers(9999, n * n * 64),),
    ),
    "ragged": (padded_rows, ragged_rows),
    "sum-all": (tf.reduce_sum, one_matrix),
    "sum-columns": (lambda x: tf.reduce_sum(x, 0), one_matrix),
    "max-rows": (lambda x: tf.reduce_max(x, 1), one_matrix),
    "sum-short-rows": (lambda x: tf.reduce_sum(x, 1), lambda n: (reals(n * n * 128, 3),)),
    "argmax": (lambda x: tf.argmax(x, 1), one_matrix),
    "cumsum-rows": (lambda x: tf.cumsum(x, 1), one_matrix),
    "cumsum-columns": (lambda x: tf.cumsum(x, 0), one_matrix),
    "top-k": (lambda x: tf.math.top_k(x, 10)[0], one_matrix),
    "sort": (tf.sort, one_matrix),
    "search-sorted": (
        lambda x, y: tf.searchsorted(tf.cumsum(tf.round(x * 4), 1), y * 99),
        matrices,
    ),
    "matmul": (tf.matmul, squares),
    "matmul-float64": (tf.matmul, lambda n: squares(n, "float64")),
    "matmul-transposed": (lambda x, y: tf.matmul(x, y, True, True), squares),
    "matvec": (lambda x, y: tf.linalg.matvec(x, y[0]), matrices),
    "einsum": (
        lambda x, y: tf.einsum("bqhd,bkhd->bhqk", x, y),
        lambda n: (reals(8, 2 * n, 8, 64), reals(8, 2 * n, 8, 64)),
    ),
    "fused-dense": (fused_dense, squares),
    "sparse-product": (sparse_product, sparse_and_dense),
    "cholesky": (lambda a, _: tf.linalg.cholesky(a), definite),
    "triangular-solve": (tf.linalg.triangular_solve, definite),
    "inverse": (lambda a, _: tf.linalg.inv(a), definite),
    "solve": (tf.linalg.solve, definite),
    "qr": (lambda a, _: tf.linalg.qr(a)[1], definite),
    "svd": (decomposed(tf.linalg.svd), definite),
    "singular-values": (lambda a, _: tf.linalg.svd(a, compute_uv=False), definite),
    "eigenvectors": (decomposed(tf.linalg.eigh), definite),
    "eigenvalues": (lambda a, _: tf.linalg.eigvalsh(a), definite),
    "convolution": (convolve(1), filtered(3, 3, 64, 64)),
    "convolution-wide": (convolve(2), filtered(3, 3, 64, 256)),
    "convolution-input-gradient": (gradient(convolve(2), 0), filtered(3, 3, 64, 64)),
    "convolution-filter-gradient": (gradient(convolve(1), 1), filtered(3, 3, 64, 64)),
    "depthwise": (depthwise, filtered(3, 3, 64, 1)),
    "depthwise-filter-gradient": (gradient(depthwise, 1), filtered(3, 3, 64, 1)),
    "max-pool": (max_pool, one_image),
    "max-pool-gradient": (gradient(max_pool, 0), one_image),
    "average-pool-gradient": (gradient(average_pool, 0), one_image),
    "batch-norm": (batch_norm, one_image),
    "softmax": (tf.nn.softmax, one_matrix),
    "cross-entropy": (tf.nn.softmax_cross_entropy_with_logits, matrices),
    "resize": (lambda x: tf.image.resize(x, [x.shape[1] * 3 // 2] * 2), one_image),
    "crop": (crop, lambda n: (images(n), reals(32, 2), integers(8, 32))),
    "lstm": (lstm, lambda n: (reals(32, n, 4 * n), (reals(8 * n, 16 * n) - 0.5) / n)),
    "suppression": (
        lambda x, y: tf.image.non_max_suppression(tf.concat([x, x + 0.2], 1), y, 100),
        lambda n: (reals(n * n * 4, 2), reals(n * n * 4)),
    ),
    "colour": (tf.image.rgb_to_hsv, lambda n: (images(4 * n, 3),)),
    "adam": (adam, one_matrix),
    "assign-add": (accumulate, one_matrix),
    "sparse-update": (sparse_update, rows_and_indices),
    "while": (count_up, lambda n: (reals(n, n * 4),)),
    "tensor-list": (lambda x: tf.scan(lambda total, row: total * 0.5 + row, x), one_matrix),
    "tensor-array": (through_tensor_array, one_matrix),
    "lookup": (look_up, lambda n: (integers(30_000, n * n * 64),)),
    "hash-strings": (lambda s: tf.strings.to_hash_bucket_fast(s, 1000), words),
    "parse-numbers": (lambda s: tf.strings.to_number(s, tf.int32), words),
    "match-strings": (lambda s: tf.strings.regex_full_match(s, "[1-4]+0.*"), words),
    "split-strings": (lambda s: R.StringSplitV2(input=s, sep="7").indices, words),
    "join-strings": (lambda s: tf.strings.length(tf.strings.join([s, s], "-")), words),
    "decode-csv": (decode_lines, lines),
    "parse-example": (lambda s: tf.io.parse_example(s, FIXED)["x"], examples),
    "parse-example-sparse": (lambda s: tf.io.parse_example(s, LISTED)["ids"].indices, examples),
    "dataset-batch": (next_batch(lambda rows, count: rows.batch(count)), slices),
    "dataset-shuffle-map": (
        next_batch(lambda rows, count: rows.shuffle(count, 1).map(tf.nn.softmax).batch(count)),
        slices,
    ),
    "dataset-sparse": (next_batch(batch_sparse), slices),
    "dataset-examples": (next_batch(parse_each(FIXED)), examples),
    "dataset-examples-sparse": (next_batch(parse_each(LISTED)), examples),
    "dataset-ragged": (next_batch(batch_ragged), slices),
    "save": (save, matrices),
    "restore": (restore, lambda n: (np.array([b"./" * i + b"saved" for i in range(16 * n)]),)),
}
