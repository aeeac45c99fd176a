import numpy as np
import pytest
import tensorflow as tf

from support import ONE, Cluster


@pytest.fixture
def dense(shoal):
    """Writes dense.pb, where scores = relu(images @ weights), and images.npy. Gives the scores."""
    random = np.random.default_rng(0)
    images = random.integers(-4, 5, (7, 4)).astype(np.float32)
    weights = random.integers(-4, 5, (4, 3)).astype(np.float32)
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, (None, 4), name="images")
        scores = tf.nn.relu(tf.matmul(x, weights, name="product"), name="scores")
        tf.reduce_sum(scores, name="total")
    tf.io.write_graph(graph, str(shoal.folder), "dense.pb", as_text=False)
    np.save(shoal.folder / "images.npy", images)
    return np.maximum(images @ weights, 0)


@pytest.fixture(
    params=[ONE, Cluster(3, split=True), Cluster(2, split=True, mpirun=True)],
    ids=str,
)
def launch(request):
    """Each way to start a job: alone, by -n, and under the user's mpirun."""
    return request.param


@pytest.fixture
def refusal(shoal):
    """Runs a command that must fail with one message and change no file. Gives the message."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in shoal.folder.rglob("*")}

    def run(line, status=1, **how):
        before = contents()
        # Otherwise mpirun waits two seconds to kill ranks that have already ended.
        env = {"OMPI_MCA_odls_base_sigkill_timeout": "0"} | how.pop("env", {})
        result = shoal.command(*line.split(), env=env, **how)
        assert (result.status, result.stdout) == (status, ""), result.stderr
        assert contents() == before
        lines = result.stderr.splitlines()
        if how.get("on", ONE).mpirun:  # which has its own say about a rank that fails
            lines = [line for line in lines if line.startswith("shoal")]
        if status == 2:
            assert lines.pop().endswith("--help'")
        assert len(lines) == 1 and lines[0].startswith("shoal: "), result.stderr
        return lines[0]

    return run
