"""`--checkpoint`: what is written, and resuming from it."""

import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from support import BINARY, ONE, Cluster

RANDOM = np.random.default_rng(0)
FEEDS = {"x": RANDOM.normal(size=(37, 3)).astype("f"), "t": RANDOM.normal(size=37).astype("f")}
FLAGS = ["--init", "init", "--batch", 8, "--shuffle", 5, "--reproducible"]


def train(shoal, model, steps, *flags, feeds=FEEDS, **how):
    line = [*FLAGS, "--steps", steps, "--checkpoint", "saved", *flags]
    return shoal.attempt(model, feeds, ["trained=w.npy"], *line, **how)


def undisturbed(shoal, model, steps):
    return shoal.run(model, FEEDS, ["trained"], *FLAGS, "--steps", steps)[0].tobytes()


def trained(shoal):
    return np.load(shoal.folder / "w.npy").tobytes()


def test_resuming_on_other_workers_gives_the_same_bytes(shoal, regression):
    model = regression(dropout=True)
    for steps, cluster in [(1, ONE), (7, Cluster(3, split=True)), (10, Cluster(2)), (18, ONE)]:
        result = train(shoal, model, steps, on=cluster)
        assert result.status == 0, result.stderr
        assert trained(shoal) == undisturbed(shoal, model, steps)
    assert "resuming after step 10" in result.stderr
    assert "finished already" in train(shoal, model, 18).stderr


def test_tensorflow_reads_ours(shoal, regression):
    assert train(shoal, regression(), 9, "--checkpoint-every", 2).status == 0
    state = tf.train.get_checkpoint_state(shoal.folder / "saved")
    assert [path[-7:] for path in state.all_model_checkpoint_paths] == [
        "shoal-6",
        "shoal-8",
        "shoal-9",
    ]
    assert len(list((shoal.folder / "saved").iterdir())) == 3 * 2 + 1
    with tf.Graph().as_default(), tf.Session() as session:
        w = tf.get_variable("w", [3])
        tf.train.Saver().restore(session, state.model_checkpoint_path)
        assert session.run(w).tobytes() == trained(shoal)


@pytest.mark.parametrize("shape", [(700, 500), (3, 100001), (5, 7, 11)])
def test_every_worker_writes_its_part(shoal, cluster, shape):
    start = np.random.default_rng(1).normal(size=shape).astype("f")
    with tf.Graph().as_default() as graph:
        v = tf.Variable(tf.placeholder(tf.float32, shape, "start"), name="v", use_resource=True)
        tf.group(v.assign_add(tf.ones(shape)), name="add")
    for steps in (2, 3):
        flags = ["--init", v.initializer.name, "--target", "add", "--checkpoint", "saved"]
        result = shoal.attempt(graph, {"start": start}, [], *flags, "--steps", steps, on=cluster)
        assert result.status == 0, result.stderr
    saved = tf.train.load_variable(str(shoal.folder / "saved"), "v")
    np.testing.assert_array_equal(saved, start + 1 + 1 + 1)


@pytest.mark.parametrize("fails_first", [False, True])
def test_we_read_tensorflows(shoal, regression, fails_first):
    with tf.Graph().as_default(), tf.Session() as session:
        w = tf.get_variable("w", initializer=[1.0, 2, 3])
        session.run(w.initializer)
        tf.train.Saver().save(session, str(shoal.folder / "saved/model"), 500)
    x, t = np.eye(3, dtype="f"), np.zeros(3, "f")
    if fails_first:
        line = shoal.arguments(regression(), {"x": x, "t": t}, ["trained"])
        assert run_with_full_output(shoal, *line, *FLAGS, "--checkpoint", "saved").returncode == 1
    result = train(shoal, regression(), 1, feeds={"x": x, "t": t})
    assert "starting with the variables of saved/model-500" in result.stderr
    np.testing.assert_allclose(
        np.load(shoal.folder / "w.npy"), np.arange(1, 4) * (1 - 0.2 / 3), 1e-6
    )
    assert (shoal.folder / "saved/model-500.index").exists()


def flip(path):
    data = bytearray(path.read_bytes())
    data[3] = (data[3] + 1) % 256
    path.write_bytes(data)


@pytest.mark.parametrize("suffix", ["index", "data-00000-of-00001"])
@pytest.mark.parametrize("damage", [flip, lambda path: os.truncate(path, 5)], ids=["flip", "cut"])
def test_a_damaged_one_is_passed_over(shoal, regression, suffix, damage):
    model = regression(dropout=True)
    assert train(shoal, model, 6, "--checkpoint-every", 3).status == 0
    damage(shoal.folder / f"saved/shoal-6.{suffix}")
    result = train(shoal, model, 9)
    assert "passing over saved/shoal-6" in result.stderr and "after step 3" in result.stderr
    assert trained(shoal) == undisturbed(shoal, model, 9)

    for path in (shoal.folder / "saved").glob(f"*.{suffix}"):
        damage(path)
    result = train(shoal, model, 12)
    assert result.status == 1 and "every checkpoint in saved is damaged" in result.stderr


def test_another_models_is_refused(shoal, regression):
    assert train(shoal, regression(), 2).status == 0
    before = {path: path.read_bytes() for path in (shoal.folder / "saved").iterdir()}
    wider = train(shoal, regression(4), 4, feeds=FEEDS | {"x": np.ones((37, 4), "f")})
    assert wider.status == 1 and "'w' as float32[3], and the model as float32[4]" in wider.stderr
    other = train(shoal, regression(dropout=True), 4)
    assert other.status == 1 and "it is another model's" in other.stderr
    assert before == {path: path.read_bytes() for path in (shoal.folder / "saved").iterdir()}


def test_a_full_disk_loses_nothing(shoal, regression):
    model = regression()
    assert train(shoal, model, 3).status == 0
    line = ["run", *shoal.arguments(model, FEEDS, ["trained"]), *FLAGS, "--checkpoint", "saved"]
    result = subprocess.run(
        ONE.command(BINARY, [*line, "--steps", 6]),
        cwd=shoal.folder,
        env=shoal.environment,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert result.returncode == 1 and "checkpoint saved/shoal-6: cannot write" in result.stderr
    assert tf.train.latest_checkpoint(shoal.folder / "saved").endswith("shoal-3")
    assert "after step 3" in train(shoal, model, 6).stderr
    assert trained(shoal) == undisturbed(shoal, model, 6)


def run_with_full_output(shoal, *line):
    with Path("/dev/full").open("w") as full:
        how = {"cwd": shoal.folder, "env": shoal.environment, "text": True, "timeout": 30}
        command = ONE.command(BINARY, ["run", *line])
        return subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False, **how)


@pytest.mark.parametrize(
    ("every", "steps", "told"),
    [(9, 5, "passing over saved/shoal-5"), (2, 5, "after step 4"), (9, 7, "after step 5")],
    ids=["from the start", "from the one before", "further"],
)
def test_results_that_cannot_be_written_lose_no_training(shoal, regression, every, steps, told):
    model = regression(dropout=True)
    flags = [*FLAGS, "--steps", 5, "--checkpoint", "saved", "--checkpoint-every", every]
    result = run_with_full_output(shoal, *shoal.arguments(model, FEEDS, ["trained"]), *flags)
    assert result.returncode == 1 and "saved has a checkpoint of step 5" in result.stderr
    saved = tf.train.load_variable(str(shoal.folder / "saved"), "w")
    assert saved.tobytes() == undisturbed(shoal, model, 5)
    assert told in train(shoal, model, steps).stderr
    assert trained(shoal) == undisturbed(shoal, model, steps)
    assert "finished already" in train(shoal, model, steps).stderr


def test_a_bad_row_stops_with_a_checkpoint(shoal, regression):
    rows = "a,b,c,t\n" + "1,2,3,4\n" * 200000
    (shoal.folder / "in.csv").write_text(rows + "1,2,x,4\n")
    line = ["--init", "init", "--batch", 1000, "--checkpoint", "saved"]
    result = shoal.attempt(regression(), {"x": "in.csv:a..c", "t": "in.csv:t"}, ["trained"], *line)
    assert result.status == 1 and "line 200002: column 3" in result.stderr
    assert tf.train.latest_checkpoint(shoal.folder / "saved") is not None


def after_a_checkpoint(shoal, action):
    def meanwhile(process):
        state = shoal.folder / "saved/checkpoint"
        before = state.exists() and state.read_text()
        while process.poll() is None and (state.exists() and state.read_text()) == before:
            time.sleep(0.002)
        action(process)

    return meanwhile


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_writes_a_checkpoint(shoal, regression, number):
    model = regression(dropout=True)

    def interrupt(process):
        rival = train(shoal, model, 1)
        assert rival.status == 1 and "another job" in rival.stderr
        process.send_signal(number)

    meanwhile = after_a_checkpoint(shoal, interrupt)
    result = train(shoal, model, 10**9, "--checkpoint-every", 500, meanwhile=meanwhile)
    assert result.status == 4, result.stderr
    step = int(result.stderr.split("after step ")[1].split(";")[0])
    assert f"resuming after step {step}\n" in train(shoal, model, step + 3).stderr
    assert trained(shoal) == undisturbed(shoal, model, step + 3)


def test_inference_loses_and_repeats_no_row(shoal, echo):
    count = 60000
    (shoal.folder / "in.csv").write_text("id,a\n" + "".join(f"r{i},{i}\n" for i in range(count)))
    job = [echo("int32", (None,)), {"x": "in.csv:a"}, ["y=y.csv", "y=y.npy"], "--keep", "id"]
    job += ["--batch", 7, "--checkpoint", "saved", "--checkpoint-every", 100]

    def kill(process):
        time.sleep(0.003)
        process.kill()

    for _ in range(3):
        assert (
            shoal.attempt(*job, meanwhile=after_a_checkpoint(shoal, kill)).status == -signal.SIGKILL
        )
    assert not (shoal.folder / "y.csv").exists()
    assert "resuming after step" in shoal.attempt(*job).stderr
    expected = "id,y\n" + "".join(f"r{i},{i}\n" for i in range(count))
    assert (shoal.folder / "y.csv").read_text() == expected
    np.testing.assert_array_equal(np.load(shoal.folder / "y.npy"), np.arange(count))
    assert not list(shoal.folder.glob("*.partial"))

    assert "finished already" in shoal.attempt(*job).stderr
    (shoal.folder / "y.csv").unlink()
    assert "starting again" in shoal.attempt(*job).stderr
    assert (shoal.folder / "y.csv").read_text() == expected


def test_validation_keeps_the_best(shoal, regression):
    """Training takes w from 0 to 1, and validation wants 0.4."""
    x = np.eye(3, dtype="f")
    np.save(shoal.folder / "vx.npy", np.tile(x, (5, 1)))
    np.save(shoal.folder / "vt.npy", np.full(15, 0.4, "f"))
    flags = ["--validate", "x=vx.npy", "--validate", "t=vt.npy", "--minimise", "loss"]
    feeds = {"x": x, "t": np.ones(3, "f")}
    for steps in (10, 30):
        result = train(shoal, regression(), steps, *flags, feeds=feeds)
        assert result.status == 0, result.stderr
    weights = 1 - (1 - 0.2 / 3) ** np.arange(31)
    best = np.abs(weights - 0.4).argmin()
    prefix = tf.train.latest_checkpoint(shoal.folder / "saved", "best")
    assert prefix.endswith(f"shoal-{best}")
    np.testing.assert_allclose(tf.train.load_variable(prefix, "w"), weights[best], 1e-5)
    score = float(result.stderr.split("step 30: validation gives ")[1])
    assert score == pytest.approx((weights[30] - 0.4) ** 2, 1e-4)


def test_another_validation_scores_the_best_again(shoal, regression):
    """Training takes w from 0 to 1. The second validation's scores are all worse than the first's
    best, and yet its own best comes later."""
    x = np.eye(3, dtype="f")
    np.save(shoal.folder / "vx.npy", x)
    flags = ["--validate", "x=vx.npy", "--validate", "t=vt.npy", "--minimise", "loss"]
    feeds = {"x": x, "t": np.ones(3, "f")}
    for steps, wanted in (12, [0.4] * 3), (30, [-0.2, 0.8, 1.8]):
        np.save(shoal.folder / "vt.npy", np.array(wanted, "f"))
        result = train(shoal, regression(), steps, *flags, feeds=feeds)
        assert result.status == 0, result.stderr
    weights = 1 - (1 - 0.2 / 3) ** np.arange(31)
    old, new = (np.abs(weights - mean).argmin() for mean in (0.4, 0.8))
    told = result.stderr.split(f"step {old} was the best by another validation, and this one gives")
    score = float(told[1].split()[0])
    assert score == pytest.approx(np.mean((weights[old] - np.array(wanted)) ** 2), 1e-4)
    assert tf.train.latest_checkpoint(shoal.folder / "saved", "best").endswith(f"shoal-{new}")
    np.testing.assert_allclose(np.load(shoal.folder / "w.npy"), weights[30], 1e-5)
    assert "another" not in train(shoal, regression(), 31, *flags, feeds=feeds).stderr


@pytest.mark.parametrize("steps", [1, 3], ids=["at the end", "on the way"])
def test_a_failed_validation_loses_nothing(shoal, regression, steps):
    """Validation wants w to stay 0, so the step whose validation failed is the best."""
    rows = "a,b,c,t\n" + "1,1,1,0\n" * 100000
    (shoal.folder / "held.csv").write_text(rows + "1,1,1,x\n")
    job = [regression(), {"x": np.eye(3, dtype="f"), "t": np.ones(3, "f")}, ["trained"]]
    job += ["--init", "init", "--batch", 9999, "--steps", steps, "--checkpoint", "saved"]
    job += ["--validate", "x=held.csv:a..c", "--validate", "t=held.csv:t", "--minimise", "loss"]
    result = shoal.attempt(*job)
    assert result.status == 1 and "saved has a checkpoint of step 1" in result.stderr
    (shoal.folder / "held.csv").write_text(rows)
    assert shoal.attempt(*job).status == 0
    assert tf.train.latest_checkpoint(shoal.folder / "saved", "best").endswith("shoal-1")


def test_a_signal_ends_the_wait_for_a_shuffle(shoal, echo):
    """The links make a billion rows, which would take minutes to copy."""
    (shoal.folder / "rows.csv").write_text("a\n" + "1\n" * 10**6)
    for i in range(1000):
        (shoal.folder / f"part-{i}.csv").symlink_to("rows.csv")

    def interrupt(process):
        while process.poll() is None and not (shoal.folder / "saved").exists():
            time.sleep(0.002)
        process.terminate()

    job = [echo("int8"), {"x": "part-*.csv"}, ["y=y.npy"], "--batch", 8, "--shuffle", 1]
    result = shoal.attempt(*job, "--checkpoint", "saved", meanwhile=interrupt, timeout=10)
    assert result.status == 4 and "stopped by a signal while reading" in result.stderr


def test_published_rows_outlive_the_loss_of_the_last_checkpoint(shoal, regression):
    job = [regression(), FEEDS, ["trained=w.npy", "y=y.csv", "y=y.npy"], *FLAGS, "--steps", 5]
    job += ["--checkpoint", "saved", "--checkpoint-every", 3]
    assert shoal.attempt(*job).status == 0
    whole = {name: (shoal.folder / name).read_bytes() for name in ("y.csv", "y.npy")}
    assert np.load(shoal.folder / "y.npy").shape == (37,)
    flip(shoal.folder / "saved/shoal-5.index")
    assert "resuming after step 3" in shoal.attempt(*job).stderr
    assert {name: (shoal.folder / name).read_bytes() for name in whole} == whole


def test_a_stale_partial_file_is_not_continued(shoal, echo):
    (shoal.folder / "y.csv.partial").write_text("y\n" + "9\n" * 100)
    job = [echo("int32", (None,)), {"x": np.arange(3)}, ["y=y.csv"], "--batch", 2]
    assert shoal.attempt(*job, "--checkpoint", "saved").status == 0
    assert (shoal.folder / "y.csv").read_text() == "y\n0\n1\n2\n"


@pytest.mark.parametrize("name", ["y.csv", "y.npy"])
def test_a_partial_file_that_has_changed_is_not_continued(shoal, name):
    with tf.Graph().as_default() as graph:
        tf.floordiv(tf.constant(1, tf.int8), tf.placeholder(tf.int8, [None], "x"), "y")
    x = np.int8([1] * 6000 + [0])  # the last step fails
    job = [graph, {"x": x}, ["y=y.csv", "y=y.npy"], "--batch", 1000, "--checkpoint", "saved"]
    assert "has a checkpoint" in shoal.attempt(*job).stderr
    assert "resuming after" in shoal.attempt(*job).stderr
    with (shoal.folder / f"{name}.partial").open("r+b") as partial:
        partial.seek(5000)
        partial.write(b"7")
    told = shoal.attempt(*job).stderr
    assert f"{name}.partial no longer has the rows" in told and "starting again" in told
    assert b"7" not in (shoal.folder / f"{name}.partial").read_bytes()[128:]


def test_a_finished_job_is_not_taken_for_that_of_another_table(shoal, echo):
    job = [echo(), {"x": "in.csv"}, ["y=y.npy"], "--checkpoint", "saved"]
    for text, told in ("1,2", ""), ("1,2", "finished already"), ("1,3", "had other weights, feeds"):
        (shoal.folder / "in.csv").write_text(f"a,b\n{text}\n")
        assert told in shoal.attempt(*job).stderr


def test_the_first_format_still_resumes(shoal):
    """The stored job has run 3 steps of this command, and is in the middle of its second epoch.
    Never write it again: users have checkpoints like it."""
    shutil.copytree(Path(__file__).parent / "format_1", shoal.folder, dirs_exist_ok=True)
    job = ["run", "model.pbtxt", "--init", "init", "--feed", "x=rows.csv:a", "--batch", 2]
    job += ["--shuffle", 7, "--fetch", "sum=sum.npy", "--steps", 4, "--checkpoint", "saved"]
    result = shoal.command(*job)
    assert result.stderr == "shoal: resuming after step 3\n"
    assert np.load(shoal.folder / "sum.npy") == 2 * 1111  # each row twice


@pytest.mark.parametrize("folder", ["out", "out/saved"])
def test_checkpoints_may_lie_in_the_export(shoal, folder):
    with tf.Graph().as_default(), tf.Session() as session:
        x, total = tf.placeholder(tf.int32, []), tf.Variable(0, name="total", use_resource=True)
        sums = {"sum": tf.identity(total.assign_add(6 // x))}
        session.run(total.initializer)
        tf.saved_model.simple_save(session, str(shoal.folder / "model"), {"x": x}, sums)
    flags = ["--checkpoint", folder, "--export", "out"]
    assert shoal.attempt("model", {"x": np.int32(2)}, [], *flags[:2]).status == 0
    result = shoal.attempt("model", {"x": np.int32(3)}, [], *flags, "--steps", 2)
    assert result.status == 0, result.stderr
    assert tf.train.load_variable(str(shoal.folder / "out/variables/variables"), "total") == 3 + 2


def test_partitioned_variables_of_tensorflow_1(shoal):
    start = np.arange(14, dtype="f").reshape(7, 2)
    with tf.Graph().as_default(), tf.Session() as session:
        table = tf.get_variable(
            "table",
            start.shape,
            initializer=lambda shape, dtype, partition_info: start[partition_info.var_offset[0] :][
                : shape[0]
            ],
            partitioner=tf.fixed_size_partitioner(3),
        )
        ids = tf.placeholder(tf.int32, [None])
        loss = tf.reduce_sum(tf.nn.embedding_lookup(table, ids, "div"))
        tf.train.GradientDescentOptimizer(1.0).minimize(loss, name="descend")
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, str(shoal.folder / "model"), {"i": ids}, {"l": loss})
    job = ["model", {"i": np.array([0, 3, 3, 6, 5])}, [], "--target", "descend", "--batch", 2]
    job += ["--checkpoint", "saved", "--export", "trained"]
    for epochs, cluster in (1, Cluster(3, split=True)), (2, ONE):
        result = shoal.attempt(*job, "--epochs", epochs, on=cluster)
        assert result.status == 0, result.stderr
    expected = start - 2 * np.array([[1], [0], [0], [2], [0], [1], [1]])
    for prefix in ("saved", "trained/variables/variables"):
        saved = tf.train.load_variable(str(shoal.folder / prefix), "table")
        np.testing.assert_array_equal(saved, expected)
