"""Network namespaces. A TensorFlow client that connects to a cluster starts a server of its own,
on every interface, so it and the cluster run where there is only loopback."""

import ctypes
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.processes import Cluster

CLONE_NEWNET = 0x40000000
LOOPBACK_UP = "PATH=$PATH:/usr/sbin ip link set lo up"
libc = ctypes.CDLL(None, use_errno=True)


def isolated(command):
    """The command, in a new namespace and with the same process id."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", "--net", *user, "sh", "-c", f'{LOOPBACK_UP} && exec "$@"', "sh", *command]


@dataclass(frozen=True)
class IsolatedCluster(Cluster):
    def command(self, binary, arguments):
        return isolated(super().command(binary, arguments))


def check(status):
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def join_network(pid):
    """Moves this thread to the network of an isolated process."""
    for kind in ["net"] if os.geteuid() == 0 else ["user", "net"]:
        with Path(f"/proc/{pid}/ns/{kind}").open() as namespace:
            check(libc.setns(namespace.fileno(), 0))


def leave_network():
    """Moves this thread, and those that it starts, to a network of its own."""
    check(libc.unshare(CLONE_NEWNET))
    subprocess.run(LOOPBACK_UP, shell=True, check=True)
