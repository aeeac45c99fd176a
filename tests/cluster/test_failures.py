"""Lost workers and signals end the whole job, with one message.

The `shoal` fixture fails any test whose job leaves a process behind.
"""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from support import BINARY, Cluster, find_ranks, live_processes, trace
from support.processes import run_job

THREE = Cluster(3, split=True)
TRANSPORTS = [THREE, Cluster(3, split=True, tcp=True)]
X = np.ones((64, 64), np.float32)


def count_to(x, limit):
    """A loop with a collective in every iteration. Gives limit times the mean of x."""
    return tf.while_loop(
        lambda i, _: i < limit,
        lambda i, total: (i + 1, total + tf.reduce_mean(x + total * 0)),
        (tf.constant(0, tf.int64), tf.constant(0, tf.float32)),
    )[1]


def status_fields(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def processor_seconds(pid):
    user, system = status_fields(pid)[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def ranks_at_work(process):
    """The ranks' process ids, once each has computed for longer than starting takes."""
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline and process.poll() is None:
        ranks = find_ranks(process.pid)
        if len(ranks) == 3 and min(map(processor_seconds, ranks.values())) > 0.4:
            return ranks
        time.sleep(0.02)
    pytest.fail("the workers never got to work")


@pytest.fixture
def disturb(shoal):
    """Runs an endless loop, and calls action(launcher, ranks) once it is under way."""
    traced = trace(count_to, X, np.int64(2**62))

    def run(action, *flags, on=THREE):
        result = shoal.attempt(
            traced.graph,
            traced.feeds,
            [f"{traced.fetches[0]}=out.npy"],
            *flags,
            on=on,
            timeout=15,
            meanwhile=lambda process: action(process, ranks_at_work(process)),
        )
        assert not [*shoal.folder.glob("out.npy"), *shoal.folder.glob(".shoal-*")]
        return result

    return run


def only_line(result):
    [line] = result.stderr.splitlines()
    assert result.status == 1 and line.startswith("shoal: ")
    return line


@pytest.mark.parametrize("rank", [0, 2])
def test_a_killed_worker(disturb, rank):
    line = only_line(disturb(lambda _, ranks: os.kill(ranks[rank], signal.SIGKILL)))
    host = socket.gethostname().partition(".")[0]
    assert f"worker {rank} on {host}, last seen at node 'while/" in line and "signal 9" in line


def test_a_terminated_worker(disturb):
    line = only_line(disturb(lambda _, ranks: os.kill(ranks[1], signal.SIGTERM)))
    assert "worker 1" in line and "signal 15" in line


@pytest.mark.parametrize("on", TRANSPORTS, ids=str)
@pytest.mark.parametrize("rank", [0, 2])
def test_a_stopped_worker(disturb, rank, on):
    result = disturb(lambda _, ranks: os.kill(ranks[rank], signal.SIGSTOP), "--timeout", 1, on=on)
    [line] = [line for line in result.stderr.splitlines() if line.startswith("shoal: ")]
    assert result.status == 1 and (on.tcp or result.stderr == line + "\n")
    assert f"worker {rank} on {socket.gethostname()}" in line and "not responded for 1 s" in line


@pytest.mark.parametrize(("paused", "seconds", "timeout"), [([1], 0.5, 3), ([0, 1, 2], 1.5, 1)])
def test_a_short_pause_or_one_of_the_whole_job_is_no_fault(disturb, paused, seconds, timeout):
    def pause(launcher, ranks):
        for number in (signal.SIGSTOP, signal.SIGCONT):
            for rank in paused:
                os.kill(ranks[rank], number)
            before = processor_seconds(ranks[0])
            time.sleep(seconds)
        assert processor_seconds(ranks[0]) > before
        launcher.terminate()

    result = disturb(pause, "--timeout", timeout)
    assert (result.status, result.stderr) == (-signal.SIGTERM, "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_to_the_launcher_ends_every_rank(disturb, number):
    result = disturb(lambda launcher, _: os.killpg(launcher.pid, number))
    assert (result.status, result.stderr) == (-number, "")


def test_killing_mpirun_ends_every_rank(disturb):
    result = disturb(lambda _, ranks: os.kill(int(status_fields(ranks[0])[1]), signal.SIGKILL))
    assert "mpirun was ended by signal 9" in only_line(result)


def test_nothing_listens_beyond_loopback(disturb):
    loopback = {"0100007F", "00000000000000000000000001000000"}  # as /proc writes them
    addresses = set()

    def look(launcher, _):
        sockets = {
            str(descriptor.readlink())
            for pid in live_processes(launcher.pid)
            for descriptor in Path(f"/proc/{pid}/fd").iterdir()
        }
        for table in Path("/proc/net").glob("tcp*"):
            for fields in map(str.split, table.read_text().splitlines()[1:]):
                if f"socket:[{fields[9]}]" in sockets:
                    addresses.add(fields[1].partition(":")[0])
        launcher.terminate()

    disturb(look)
    assert addresses and addresses <= loopback


def test_a_master_that_is_blocked_between_steps(shoal):
    """A pipe that nobody reads stands for a dead file server."""
    os.mkfifo(shoal.folder / "y.npy.partial")
    traced = trace(tf.square, np.ones((64, 1000), "f"))
    flags = ["--batch", 64, "--checkpoint", "saved", "--timeout", 0.5]
    result = shoal.attempt(
        traced.graph, traced.feeds, ["Identity=y.npy"], *flags, on=THREE, timeout=15
    )
    assert f"worker 0 on {socket.gethostname()} has waited for a file" in only_line(result)


@pytest.mark.long
@pytest.mark.parametrize("on", [Cluster(), THREE, Cluster(2, mpirun=True)], ids=str)
def test_a_model_that_never_comes(shoal, on):
    os.mkfifo(shoal.folder / "model.pb")
    result = shoal.attempt("model.pb", {}, ["y"], "--timeout", 0.5, on=on, timeout=20)
    assert result.status == 1 and "has waited for a file for 0.5 s" in result.stderr


@pytest.mark.long
def test_a_slow_reader_of_the_output_is_no_fault(shoal):
    traced = trace(tf.square, np.ones((64, 1000), "f"))
    line = [BINARY, "run", *shoal.arguments(traced.graph, traced.feeds, traced.fetches)]
    line += ["--batch", "64", "--timeout", "0.5"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, env=shoal.environment) as job:
        time.sleep(5)
        assert len(job.communicate()[0].splitlines()) == 1 + 64 and job.returncode == 0


def test_a_long_kernel_is_no_fault(shoal):
    a = np.ones((2048, 2048), np.float64)
    total = shoal.call(
        lambda a: tf.reduce_max(a @ a @ a), a, flags=["--timeout", 0.3], on=Cluster(2)
    )
    assert total == 2048**2


def test_without_mpirun_on_the_path(shoal):
    traced = trace(tf.square, X)
    result = shoal.attempt(traced.graph, traced.feeds, traced.fetches, on=THREE, env={"PATH": "/-"})
    assert "needs Open MPI's mpirun" in only_line(result)


def test_srun_without_pmix_is_refused(shoal):
    traced = trace(tf.square, X)
    environment = {"SLURM_STEP_NUM_TASKS": "4"}
    result = shoal.attempt(traced.graph, traced.feeds, traced.fetches, env=environment)
    assert "--mpi=pmix" in only_line(result)


def test_output_that_cannot_be_written(shoal):
    traced = trace(tf.square, X)
    line = THREE.command(
        BINARY, ["run", *shoal.arguments(traced.graph, traced.feeds, traced.fetches)]
    )
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            line,
            stdout=full,
            stderr=subprocess.PIPE,
            env=shoal.environment,
            timeout=30,
            check=False,
        )
    assert result.returncode == 1 and b"cannot write to standard output" in result.stderr


def test_no_room_for_a_window(shoal):
    """The window's folder reports no free space, so all data goes by messages."""
    environment = {"OMPI_MCA_osc_sm_backing_directory": "/proc"}
    assert shoal.call(count_to, X, np.int64(5), on=THREE, env=environment) == 5


def test_a_signal_cancels_an_endless_loop_that_has_checkpoints(disturb):
    result = disturb(lambda launcher, _: launcher.terminate(), "--checkpoint", "saved")
    assert result.status == 4 and "cancelled" in result.stderr


def two_programs(shoal, first, second):
    """One job, in which two ranks have command lines of their own."""
    line = Cluster(1, mpirun=True).command(first[0], first[1:])
    line += [":", "-n", "1", *map(str, second)]
    return run_job(line, shoal.folder, shoal.environment, 30)


def test_ranks_with_different_files_are_refused(shoal):
    square, cosine = (shoal.save_model(trace(f, X).graph) for f in (tf.square, tf.cos))
    (feed,), fetch = trace(tf.square, X).feeds, "Identity"
    ours, theirs = shoal.save_array(X), shoal.save_array(2 * X)

    def line(model, array):
        return [BINARY, "run", model, "--feed", f"{feed}={array}", "--fetch", fetch]

    assert two_programs(shoal, line(square, ours), line(square, ours)).status == 0
    for other, message in [
        (line(cosine, ours), f"the model, {cosine}, is not the file that worker 0 has"),
        (line(square, theirs), f"the feed '{feed}', {theirs}, is not the file"),
    ]:
        result = two_programs(shoal, line(square, ours), other)
        assert (result.status, result.stdout) == (1, "")
        assert "worker 1 on " in result.stderr and message in result.stderr


def test_ranks_of_different_builds_are_refused(shoal):
    notes = subprocess.check_output(["readelf", "--notes", BINARY], text=True)
    build = bytes.fromhex(notes.split("Build ID: ")[1].split()[0])
    other = shoal.folder / "shoal"
    other.write_bytes(BINARY.read_bytes().replace(build, bytes(len(build)), 1))
    other.chmod(0o700)
    traced = trace(tf.square, X)
    line = ["run", *shoal.arguments(traced.graph, traced.feeds, traced.fetches)]
    result = two_programs(shoal, [BINARY, *line], [other, *line])
    assert result.status == 1 and "(build 000000000000), but worker 0 is" in result.stderr


STOP_AT_EXIT = """
#include <signal.h>
#include <stdlib.h>
__attribute__((destructor)) static void stop(void) {
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    for (int again = 0; rank && *rank == '2' && again < 2; again++)
        raise(SIGSTOP);
}
"""


@pytest.mark.parametrize("on", [THREE, Cluster(3, mpirun=True)], ids=["-n", "mpirun"])
def test_a_worker_that_is_stopped_as_the_job_ends(shoal, on):
    library = shoal.folder / "stop.so"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=STOP_AT_EXIT, text=True, check=True)
    traced = trace(tf.reduce_sum, X)
    job = [BINARY, "run", *shoal.arguments(traced.graph, traced.feeds, traced.fetches)]
    line = on.command("env", [f"LD_PRELOAD={library}", *job])
    result = run_job(line, shoal.folder, shoal.environment, 15)
    assert result.status == 0 and result.stdout.endswith(f" = {X.size}\n")


def test_arguments_that_mpirun_could_not_pass_on(shoal):
    """It takes a colon for the start of another program, and has room for 128 KiB."""
    traced = trace(tf.reduce_sum, X)
    shoal.save_model(traced.graph).rename(shoal.folder / ":")
    flags = ["--reproducible"] * 10000
    assert shoal.run(":", traced.feeds, traced.fetches, *flags, on=THREE) == [X.size]
