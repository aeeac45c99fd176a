"""Fixtures for every Python test. See support/__init__.py."""

import ctypes
import os
import signal
import zlib
from pathlib import Path

import pytest

from support import CLUSTERS, ONE, Cluster, Shoal

# Before anything imports TensorFlow.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Its oneDNN kernels run on only some processors, and give wrong shapes for some empty inputs.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
# It exports BoringSSL under OpenSSL's names, which libshoal's gRPC must not be bound to.
ctypes.CDLL("libgrpc.so")
# A script's background job ignores SIGINT, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The share of the tests on CUDA that run without --device.
SAMPLED_ON_CUDA = 0.05


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    """Stands for ~/.cache, so that tests neither use nor change the user's kernels."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def device_kind():
    """See pytest_generate_tests."""
    return "cpu"


@pytest.fixture
def shoal(tmp_path, kernel_cache, device_kind):
    return Shoal(tmp_path, kernel_cache, device_kind)


@pytest.fixture(params=["one", "split"])
def spread(request, device_kind):
    """Runs a test on one worker, and split among three CPUs or two GPUs."""
    return ONE if request.param == "one" else Cluster(3 if device_kind == "cpu" else 2, split=True)


@pytest.fixture(params=CLUSTERS, ids=str)
def cluster(request):
    """Runs a test on one worker, and on three through the window and over TCP."""
    return request.param


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests that take minutes")
    parser.addoption("--seed", type=int, default=0, help="which cases to run without --long")
    parser.addoption(
        "--record", type=Path, help="save cases in this folder for tests/cuda/replay.py"
    )
    parser.addoption(
        "--device",
        choices=["cpu", "cuda", "all"],
        help="run the tests for these devices (default: the CPU's, and a sample of CUDA's)",
    )


def pytest_configure(config):
    """The stand-in has ptxas check a sample of the kernels, or with --long all of them."""
    every = 1 if config.getoption("--long") else 11
    os.environ.setdefault("SHOAL_PTXAS_SAMPLE", f"{every}:{config.getoption('--seed')}")


def pytest_generate_tests(metafunc):
    """A test that runs on any cluster, or is marked any_device, runs on each device too."""
    test = metafunc.definition
    anywhere = {"cluster", "spread"} & {*metafunc.fixturenames} or test.get_closest_marker(
        "any_device"
    )
    if (
        anywhere
        and "device_kind" in metafunc.fixturenames
        and not test.get_closest_marker("cpu_only")
    ):
        metafunc.parametrize("device_kind", ["cpu", "cuda"])


def is_chosen(config, item):
    choice = config.getoption("--device")
    device = item.callspec.params.get("device_kind", "cpu") if hasattr(item, "callspec") else "cpu"
    if config.getoption("--record"):
        recordable = item.get_closest_marker("recordable")
        return recordable and device == "cpu" and item.callspec.params["spread"] == "one"
    if choice:
        return choice in (device, "all")
    draw = zlib.crc32(f"{config.getoption('--seed')} {item.nodeid}".encode()) / 2**32
    return device == "cpu" or draw < SAMPLED_ON_CUDA


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_chosen(config, item)])
    items[:] = [item for item in items if is_chosen(config, item)]
    for item in items:
        if item.get_closest_marker("long") and not config.getoption("--long"):
            item.add_marker(pytest.mark.skip(reason="needs --long"))
