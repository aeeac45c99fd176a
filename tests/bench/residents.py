"""The engines that are Python processes: the peers, and the TensorFlow client of Shoal. Each starts
once, and is stopped by a signal between requests, so that none of its threads spins meanwhile."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np

from bench.engines import TIMEOUT_SECONDS, EngineError, beside_shoal

ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "1",
    "TORCHINDUCTOR_FREEZING": "1",  # packs constant weights once
    "TORCHINDUCTOR_COMPILE_THREADS": "1",  # leaves no pool of processes
    "TORCHINDUCTOR_VEC_ISA_OK": "1",  # trusts the processor's flags, which saves many seconds
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.2",
    "GLOO_SOCKET_IFNAME": "lo",
    # glibc keeps freed memory, in huge pages, so that a peer's large results cost no page faults.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
DEVICE_ENVIRONMENTS = {
    "cpu": {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"},
    "cuda": {"JAX_PLATFORMS": "cuda"},
}
PEERS = ("torch", "onnxruntime", "jax", "tensorflow", "xla", "inductor")
PAIRS = ("jax-gloo", "torch-ddp", "tf-mirrored")  # a process on each core
USE_MKL = ("torch", "inductor", "torch-ddp")
PORTS = count(20_000, 256)  # in the benchmark's own network


def has_only_loopback():
    return len(Path("/proc/self/net/route").read_text().splitlines()) <= 1


def compilers_caches(folder):
    """The variables that keep the peers' compiled code from one run to the next."""
    return {
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        "JAX_COMPILATION_CACHE_DIR": str(folder / "jax"),
    }


@dataclass(eq=False)
class Resident:
    name: str
    kind: str  # "peer", "pair" or "shoal"
    driver: str
    device: str = "cpu"
    settings: dict = field(default_factory=dict)  # the driver's own
    environment: dict = field(default_factory=dict)
    processes: list = field(default_factory=list)

    def start(self):
        if self.kind == "pair" and not has_only_loopback():
            raise EngineError("it would listen on every interface: use tests/bench/run")
        environment = os.environ | DEVICE_ENVIRONMENTS[self.device]
        environment |= {"TF_CPP_MIN_LOG_LEVEL": "3"} if self.kind == "shoal" else ENVIRONMENT
        if self.driver in USE_MKL and self.device == "cpu":
            environment["LD_PRELOAD"] = beside_shoal("libmkl_any_vendor.so")
        cores = sorted(os.sched_getaffinity(0))
        shares = cores if self.kind == "pair" else [",".join(map(str, cores))]
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        for share in shares:
            line = ["setpriv", "--pdeathsig", "KILL", "taskset", "--cpu-list", str(share)]
            process = subprocess.Popen(
                [*line, sys.executable, "-m", "bench.peer"],
                env=environment | self.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.log,
                bufsize=0,
                start_new_session=True,
            )
            self.processes.append(process)
        place = {"device": self.device, "processes": len(shares), "port": next(PORTS)}
        ranks = range(len(shares))
        self.exchange([["become", self.driver, place | {"rank": i}, self.settings] for i in ranks])

    def send_signal(self, number):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)

    def exchange(self, requests):
        """Gives each process its request. Returns their answers."""
        self.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            for process, request in zip(self.processes, requests, strict=True):
                process.stdin.write(f"{json.dumps(request)}\n".encode())
        answers, waiting = [], [process.stdout for process in self.processes]
        while waiting:
            ready = select.select(waiting, [], [], TIMEOUT_SECONDS)[0]
            if not (line := ready and ready[0].readline()):
                self.log.seek(0)
                said = self.log.read()[-2000:].decode(errors="replace")
                self.end()
                raise EngineError(f"it {'ended' if ready else 'gave no answer'}\n{said}")
            waiting.remove(ready[0])
            answers.append(json.loads(line))
        self.send_signal(signal.SIGSTOP)
        return answers

    def ask(self, *request):
        if not self.processes:
            self.start()
        return self.exchange([request] * len(self.processes))

    def end(self):
        self.send_signal(signal.SIGKILL)
        for process in self.processes:
            process.communicate()
        self.processes = []

    def first_turn(self, case, steps_for, guess):
        """As engines.Shoal's."""
        self.ask("open", str(case.folder), case.checked_steps)
        with np.load(case.folder / "peer.npz") as saved:
            results = dict(saved)
        seconds = self.turn(case, 1)
        if steps := steps_for(seconds, done=1):
            seconds = min(seconds, self.turn(case, steps)) if steps < 3 else self.turn(case, steps)
        return results, seconds

    def turn(self, case, steps):
        return max(self.ask("time", steps))

    def close(self):
        if self.driver == "tf-mirrored":
            self.end()
        elif self.processes:
            self.ask("close")


def peer(name, device="cpu", **options):
    return Resident(name, "pair" if name in PAIRS else "peer", name, device, **options)


def session(shoal):
    settings = {"workers": shoal.workers, "threads": shoal.threads}
    return Resident(f"session {shoal.shape}", "shoal", "session", settings=settings)
