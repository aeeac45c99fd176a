"""Servers that are private, guarded, slow, stopped or gone, and clients that are so too."""

import concurrent.futures
import contextlib
import json
import os
import random
import re
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from client.binding import BUILD, ROOT, failure, get, put, record, so
from serve.wire import connected, field, wait_until
from support import Cluster, serving
from support.processes import run_job

SPINNER = """
import os, sys, numpy as np
from client.binding import put, record, so
c = so.connect(sys.argv[1])
x = so.variable(put(c, np.ones(10**6)))
assert so.item(so.sum(x, 0)) == 10**6
print(so.address(c), flush=True)
one = np.float64(1)
so.item(so.while_(record(c, lambda x: so.greater(x, 0), one), record(c, so.sqrt, one), [2])[0])
"""


@contextlib.contextmanager
def spinner(where):
    """A client that holds 8 MB and waits for an endless loop. It is killed afterwards."""
    line = [sys.executable, "-c", SPINNER, where]
    with subprocess.Popen(line, cwd=ROOT / "tests", stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def workers(c):
    return json.loads(so.status(c, True))["workers"]


def is_alive(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def count_to(c, limit):
    one = np.float64(1)
    condition = record(c, lambda x: so.less(x, limit), one)
    return so.while_(condition, record(c, lambda x: so.add(x, 1), one), [0])[0]


@pytest.mark.parametrize("flags", ["", "-n 2"])
def test_a_private_cluster_ends_with_a_killed_program(flags):
    with spinner(flags) as address:
        c = so.connect(address)
        pids = [worker["pid"] for worker in workers(c)]
        wait_until(lambda: workers(c)[0]["busy"])
    wait_until(lambda: not any(map(is_alive, pids)))
    assert address in so.error(c) and not so.recover(c) and not so.close(c)


def test_a_private_cluster_outlives_the_thread_that_began_it(monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "3")  # as if the program ran under mpirun
    with concurrent.futures.ThreadPoolExecutor() as pool:
        c = pool.submit(so.connect, "-n 2").result()
    assert so.item(count_to(c, 5)) == 5
    pids = [worker["pid"] for worker in workers(c)]
    assert so.close(c) and len(pids) == 2 and not any(map(is_alive, pids))


@pytest.mark.parametrize(
    "where, complaint",
    [
        ("--threds 2", "--threads"),
        ("127.0.0.1", "HOST:PORT"),
        ("127.0.0.1:1 -n 2", "not '-n'"),
        ("--timeout soon", "--timeout takes"),
        ("--token-file token", "after an address"),
        ("127.0.0.1:1 --token-file=absent", "absent"),
        ("127.0.0.1:1 --tls-cert cert.pem", "needs --token-file"),
        ("'127.0.0.1:1", "not closed"),
    ],
)
def test_wrong_words(where, complaint):
    c = so.connect(where)
    assert np.isnan(so.item(put(c, np.zeros(10**5)))) and so.status(c, False) is None
    assert so.error(c).startswith("shoal_connect: ") and complaint in so.error(c)
    assert not so.close(c)


@pytest.mark.parametrize("listens", [False, True])
def test_nobody_answers(listens):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        start = time.monotonic()
        c = so.connect(f"{address} --timeout 1")
        assert address in so.error(c) and not so.close(c)
        assert time.monotonic() - start < 2


@pytest.mark.parametrize("uploads", [False, True])
def test_a_stopped_server_fails_within_the_timeout(shoal, uploads):
    with serving(shoal) as server:
        c = so.connect(f"{server.address} --timeout 1")
        assert so.wait(c)
        server.process.send_signal(signal.SIGSTOP)
        start = time.monotonic()
        put(c, np.zeros(10**7 if uploads else 1))
        error = so.error(c)
        closed = so.close(c)
        taken = time.monotonic() - start
        server.process.send_signal(signal.SIGCONT)
        assert server.address in error and not closed and taken < 2


def shortcuts(process="self"):
    maps = Path(f"/proc/{process}/maps").read_text()
    return set(re.findall(r"/memfd:([-0-9a-f]{36}) ", maps))


def test_local_clients_share_memory_with_the_server_and_keep_their_order(shoal):
    def count(step):
        c = so.connect(server.address)
        assert shortcuts() & shortcuts(server.process.pid)
        x, total = put(c, np.float64(0)), 0
        for additions in random.Random(step).choices([1, 2, 400], [20, 5, 1], k=300):
            for _ in range(additions):
                x = so.add(x, step)
            total += additions * step
            assert so.item(x) == total
        assert so.close(c)

    with serving(shoal) as server, concurrent.futures.ThreadPoolExecutor() as pool:
        count(1)
        list(pool.map(count, [2, 3, 4]))
        wait_until(lambda: not shortcuts(server.process.pid))


def test_a_long_step_outlasts_the_timeout_until_it_is_closed(shoal):
    with serving(shoal) as server, concurrent.futures.ThreadPoolExecutor() as pool:
        c = so.connect(f"{server.address} --timeout 1")
        waiting = pool.submit(so.item, count_to(c, 1e300))
        done, _ = concurrent.futures.wait([waiting], 2.5)
        assert workers(c)[0]["busy"]
        so.close(c)
        assert not done and np.isnan(waiting.result(10))
        other = so.connect(server.address)
        assert so.item(count_to(other, 5)) == 5 and so.close(other)


def test_a_killed_client_leaves_nothing_behind(shoal):
    with serving(shoal, on=Cluster(2)) as server:
        c = so.connect(server.address)
        with spinner(server.address):
            wait_until(lambda: workers(c)[0]["busy"])
            assert workers(c)[0]["tensor_bytes"] > 10**6
        wait_until(lambda: not any(w["busy"] or w["tensors"] for w in workers(c)))
        wait_until(lambda: len(json.loads(so.status(c, True))["sessions"]) == 1)
        wait_until(lambda: json.loads(so.status(c, True))["caches"]["programs"] == 0)
        assert so.close(c)


def test_tls_token_and_data_root(shoal, monkeypatch):
    monkeypatch.chdir(shoal.folder)
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x"
    request += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(request.split(), check=True, capture_output=True)
    for name in "token", "wrong":
        (shoal.folder / name).write_text(name * 5)
        (shoal.folder / name).chmod(0o600)
    (shoal.folder / "root").mkdir()
    access = ["--tls-cert", "cert.pem", "--token-file", "token"]
    with serving(shoal, *access, "--tls-key", "key.pem", "--data-root", "root") as server:
        c = so.connect(" ".join([server.target, *access]))
        x = np.arange(10**6)
        assert (get(c, put(c, x)) == x).all()
        assert so.to_file(put(c, x), "x.npy") and (np.load("root/x.npy") == x).all()
        assert not so.to_file(put(c, x), "../x.npy") and "--data-root" in failure(c)
        assert so.close(c)
        for words in "", "--token-file token", "--tls-cert cert.pem --token-file wrong":
            c = so.connect(f"{server.address} {words}")
            assert so.error(c) and ("wrong" not in words or "token" in so.error(c))
            assert not so.close(c)


def random_call(dice):
    """Well formed as a message, with handles that often exist, and otherwise arbitrary."""

    def handle():
        return struct.pack("<Q", dice.randrange(12))

    kind = dice.randrange(32)
    call = field(1, kind) + field(3, dice.randrange(2)) + field(6, dice.randrange(3))
    call += b"\x29" + handle() + field(9, b"".join(handle() for _ in range(dice.randrange(3))))
    operands = [
        handle() + struct.pack("<d", dice.random() * 3 // 1) for _ in range(dice.randrange(4))
    ]
    call += field(7, b"".join(operands)) + field(4, dice.randrange(2))
    for _ in range(dice.randrange(3)):
        array = field(1, dice.choice([5, 12, 12, 13, 40])) + field(
            2, bytes([2] * dice.randrange(2))
        )
        call += field(8, array + field(3, bytes(8)))
    call += field(10, dice.choice(["AddV2", "Exp", "ShoalScan", "ShoalMatMul", "Sum", "Pack", ""]))
    call += field(11, dice.choice(["", "", "by=function", "N=-1"]))
    call += field(12, dice.choice([0, 0, 12, 99])) + field(13, dice.randrange(3))
    return field(1, call) + field(1, field(1, 2)) * (dice.random() < 0.7)


def test_no_message_harms_the_server(shoal):
    dice = random.Random(0)
    upload = field(1, field(1, 5) + field(8, field(1, 12) + field(2, b"\xff\xff\x01")))
    streams = [[b"\xff" * 9], [upload, bytes(10)], [upload, bytes(10**6)], [upload * 2]]
    streams += [[random_call(dice) for _ in range(300)] for _ in range(10)]
    with serving(shoal) as server, connected(server) as channel:
        for messages in streams:
            replies = channel.stream_stream("/shoal.Library/Run")(iter(messages), timeout=60)
            with contextlib.suppress(type(replies)):
                list(replies)
            assert replies.code().name in ("OK", "INVALID_ARGUMENT")
        c = so.connect(server.address)
        assert so.wait(c) and workers(c)[0]["tensors"] == 0 and so.close(c)


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_eight_threads(shoal, sanitizer):
    # GLib's pools and gRPC's locks are hidden from the sanitizers, since neither is built for them.
    # So TSan must overlook the C library's functions where gRPC calls them.
    program = str(BUILD / f"bin/threads_{sanitizer}")
    loaded = subprocess.check_output(["ldd", program], text=True)
    names = re.findall(r"(lib(?:grpc|gpr|absl|upb|stdc)\S*\.so)\S* =>", loaded)
    suppressions = shoal.folder / "suppressions"
    suppressions.write_text("".join(f"called_from_lib:{name}\n" for name in names))
    environment = os.environ | {
        "G_SLICE": "always-malloc",
        "TSAN_OPTIONS": f"suppressions={suppressions}",
    }
    with serving(shoal) as server:
        result = run_job([program, server.address], shoal.folder, environment, 120)
    assert (result.status, result.stdout) == (0, "all threads agree\n"), result.stderr


@pytest.mark.long
def test_more_than_two_gigabytes():
    x = np.arange(2**29 + 2**20, dtype=np.uint32)
    c = so.connect(None)
    on_cluster = put(c, x)
    assert so.item(so.max(on_cluster, 0)) == x[-1]
    assert np.array_equal(get(c, on_cluster), x) and so.close(c)
